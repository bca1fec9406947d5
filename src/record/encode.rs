//! Sizing and writing records. Sizing comes first and is exact, so that bytes can be claimed
//! before they are written. Sizes are `u64` so that no input can overflow them on any target.
//!
//! Most records are *plain*: no headers, a few kilobytes at most, and a timestamp within seconds
//! of their batch's. Their varints are short, and are sized and written inline without branching
//! on their values, which change unpredictably from one partition to the next.

use super::{HEADER_LEN, Header, Record, varint};

/// The smallest encoded record: no key, value or header.
pub(crate) const MIN_RECORD_LEN: usize = 7;
/// The most that the varints and the attributes byte add to a record with no headers.
const MAX_FRAMING: u64 = 48;

/// What a plain record can write ahead of its key: length, attributes, two deltas, key length.
const HEAD_LEN: usize = 2 + 1 + 2 + 3 + 2;
/// The key and value bytes of a plain record: enough that [`HEAD_LEN`] lies within the record,
/// and few enough that its length is a short varint.
const PLAIN_PAYLOADS: std::ops::Range<u64> = (HEAD_LEN - MIN_RECORD_LEN) as u64..8000;

/// Where the next record goes in a batch. A record's size depends on all three.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub index: u32,
    pub base_timestamp: i64,
    /// For records that carry no timestamp.
    pub default_timestamp: i64,
}

impl Slot {
    #[inline(always)]
    fn after(self, records: usize) -> Self {
        Self {
            index: self.index + records as u32,
            ..self
        }
    }
}

/// One record, sized for one slot.
#[derive(Clone, Copy, Default)]
pub(crate) struct Plan {
    /// All its bytes.
    pub len: u64,
    pub timestamp: i64,
    /// Its bytes after the length.
    body_len: u64,
    timestamp_delta: i64,
    index: u32,
    is_plain: bool,
}

impl Plan {
    #[inline(always)]
    pub fn new(record: &Record<'_>, slot: Slot) -> Self {
        let timestamp = record.timestamp.unwrap_or(slot.default_timestamp);
        let timestamp_delta = timestamp.wrapping_sub(slot.base_timestamp);
        let delta_bits = varint::zigzag(timestamp_delta);
        let (key_len, value_len) = (len_of(record.key), len_of(record.value));
        let is_plain = record.headers.is_empty()
            && PLAIN_PAYLOADS.contains(&(key_len + value_len))
            && delta_bits < varint::SHORT_END
            && slot.index < varint::INDEX_END;
        let (body_len, len) = if is_plain {
            // Attributes and header count, then the rest. A null's length is as long as a zero.
            let body_len = 2
                + varint::short_len(delta_bits)
                + varint::index_len(slot.index)
                + varint::short_len(2 * key_len)
                + varint::short_len(2 * value_len)
                + (key_len + value_len);
            (body_len, varint::short_len(2 * body_len) + body_len)
        } else {
            let body_len = any_body_len(record, timestamp_delta, slot.index);
            (body_len, varint::len(body_len as i64) + body_len)
        };
        Self {
            len,
            timestamp,
            body_len,
            timestamp_delta,
            index: slot.index,
            is_plain,
        }
    }

    /// Whether it can go in `room` bytes of a batch of at most `max_count` records.
    #[inline(always)]
    pub fn fits(&self, room: usize, max_count: u32) -> bool {
        self.len <= room as u64 && self.timestamp >= 0 && self.index < max_count
    }

    /// Writes the record that it was made from over all of `out`, which is `len` bytes long.
    #[inline(always)]
    pub fn write(&self, record: &Record<'_>, out: &mut [u8]) {
        // The next append's atomic operation waits for its stores, and the hardware cannot fetch
        // ahead for hundreds of partitions at once. A prefetch past the buffer's end is harmless.
        for line in 1..=2 {
            prefetch_index::prefetch_index(&*out, out.len() + 64 * line);
        }
        if !self.is_plain {
            return write_any(record, self.body_len, self.timestamp_delta, self.index, out);
        }
        // A varint may spill into the bytes after it, which are this record's and written later.
        let head = &mut out[..HEAD_LEN];
        let mut at = varint::put_short(head, 0, 2 * self.body_len);
        head[at] = 0; // The attributes.
        at = varint::put_short(head, at + 1, varint::zigzag(self.timestamp_delta));
        at = varint::put_index(head, at, self.index);
        at = put_short_field(out, at, record.key);
        at = put_short_field(out, at, record.value);
        out[at] = 0; // The header count.
        debug_assert_eq!(at + 1, out.len(), "an unwritten byte would expose old data");
    }
}

/// The leading records of a run that fit a batch.
#[derive(Clone, Copy)]
pub(crate) struct Fit {
    pub count: usize,
    pub bytes: usize,
    pub max_timestamp: i64,
    /// Kept so that a lone record is sized only once.
    last: Plan,
}

impl Fit {
    /// As [`write`], for the `records` and `slot` that it was made from.
    #[inline(always)]
    pub fn write(&self, records: &[Record<'_>], slot: Slot, out: &mut [u8]) {
        match records {
            [only] => self.last.write(only, out),
            _ => write(&records[..self.count], slot, out),
        }
    }
}

/// How many of `records` fit in `room` bytes, in a batch of at most `max_count` records.
/// A negative timestamp ends the run as well.
#[inline(always)]
pub(crate) fn fit(records: &[Record<'_>], slot: Slot, room: usize, max_count: u32) -> Fit {
    let mut fit = Fit {
        count: 0,
        bytes: 0,
        max_timestamp: i64::MIN,
        last: Plan::default(),
    };
    for record in records {
        fit.last = Plan::new(record, slot.after(fit.count));
        if !fit.last.fits(room - fit.bytes, max_count) {
            break;
        }
        fit.count += 1;
        fit.bytes += fit.last.len as usize;
        fit.max_timestamp = fit.max_timestamp.max(fit.last.timestamp);
    }
    fit
}

/// Fills `out`, which has exactly the size that [`fit`] gave for these records and this slot.
#[inline(always)]
pub(crate) fn write(records: &[Record<'_>], slot: Slot, mut out: &mut [u8]) {
    for (done, record) in records.iter().enumerate() {
        let plan = Plan::new(record, slot.after(done));
        let (own, rest) = out.split_at_mut(plan.len as usize);
        plan.write(record, own);
        out = rest;
    }
    debug_assert!(out.is_empty(), "an unwritten byte would expose old data");
}

/// The size of a batch that holds only `record`.
pub(crate) fn lone_batch_len(record: &Record<'_>) -> u64 {
    let body_len = any_body_len(record, 0, 0);
    HEADER_LEN as u64 + varint::len(body_len as i64) + body_len
}

/// Whether [`lone_batch_len`] is within `limit`. Most records need no exact size to tell.
#[inline(always)]
pub(crate) fn fits_alone(record: &Record<'_>, limit: usize) -> bool {
    let at_most = HEADER_LEN as u64 + MAX_FRAMING + len_of(record.key) + len_of(record.value);
    (record.headers.is_empty() && at_most <= limit as u64) || lone_batch_len(record) <= limit as u64
}

#[inline(always)]
fn len_of(field: Option<&[u8]>) -> u64 {
    field.map_or(0, <[u8]>::len) as u64
}

#[inline(always)]
fn put_short_field(out: &mut [u8], at: usize, field: Option<&[u8]>) -> usize {
    let Some(bytes) = field else {
        out[at] = varint::zigzag(-1) as u8;
        return at + 1;
    };
    let at = varint::put_short(out, at, 2 * bytes.len() as u64);
    copy(&mut out[at..at + bytes.len()], bytes);
    at + bytes.len()
}

/// For the sizes of most keys, two moves that overlap cost less than the call to `memcpy`.
#[inline(always)]
fn copy(target: &mut [u8], bytes: &[u8]) {
    #[inline(always)]
    fn both_ends<const N: usize>(target: &mut [u8], bytes: &[u8]) {
        // Through arrays, or the compiler merges these with the general copy.
        if let (Some(&front), Some(&back)) = (bytes.first_chunk::<N>(), bytes.last_chunk::<N>()) {
            let tail = bytes.len() - N;
            *target.first_chunk_mut().expect("as long as `bytes`") = front;
            *(target[tail..].first_chunk_mut()).expect("as long as `bytes`") = back;
        }
    }
    match bytes.len() {
        33.. | ..8 => target.copy_from_slice(bytes),
        16.. => both_ends::<16>(target, bytes),
        8.. => both_ends::<8>(target, bytes),
    }
}

fn field_len(field: Option<&[u8]>) -> u64 {
    varint::len(len_of(field) as i64) + len_of(field)
}

#[inline(never)]
fn any_body_len(record: &Record<'_>, timestamp_delta: i64, index: u32) -> u64 {
    let header_len =
        |header: &Header<'_>| field_len(Some(header.name.as_bytes())) + field_len(header.value);
    let headers = (record.headers.iter().map(header_len)).fold(0, u64::saturating_add);
    let attributes = 1;
    attributes
        + varint::len(timestamp_delta)
        + varint::len(index.into())
        + field_len(record.key)
        + field_len(record.value)
        + varint::len(record.headers.len() as i64)
        // Past any batch already; the cap keeps sums from overflowing.
        + headers.min(1 << 40)
}

#[inline(never)]
fn write_any(record: &Record<'_>, body_len: u64, delta: i64, index: u32, mut out: &mut [u8]) {
    out = varint::put(out, body_len as i64);
    out = varint::put(out, 0); // The attributes.
    out = varint::put(out, delta);
    out = varint::put(out, index.into());
    out = put_field(out, record.key);
    out = put_field(out, record.value);
    out = varint::put(out, record.headers.len() as i64);
    for header in record.headers {
        out = put_field(out, Some(header.name.as_bytes()));
        out = put_field(out, header.value);
    }
    debug_assert!(out.is_empty(), "an unwritten byte would expose old data");
}

#[inline(always)]
fn put_field<'a>(out: &'a mut [u8], field: Option<&[u8]>) -> &'a mut [u8] {
    let Some(bytes) = field else {
        return varint::put(out, -1);
    };
    let (target, rest) = varint::put(out, bytes.len() as i64).split_at_mut(bytes.len());
    copy(target, bytes);
    rest
}
