//! Sizing and writing records. Sizing comes first and is exact, so that bytes can be claimed
//! before they are written. Sizes are `u64` so that no input can overflow them on any target.
//!
//! A record is *measured* once, before any lock or claim. It is then *planned* for a batch, which
//! settles its timestamp's varint. Only its index is left, which changes unpredictably from one
//! partition to the next, and so is sized and written without branching on it.
//!
//! The larger steps are inlined only when optimising: otherwise each copy takes kilobytes of stack.

use super::{HEADER_LEN, Header, Record, prefetch, varint};

/// The smallest encoded record: no key, value or header.
pub(crate) const MIN_RECORD_LEN: usize = 7;
/// How many bytes an index can take beyond its first, in a batch of any size.
const MAX_INDEX_EXTRA: u64 = 3;

/// A record, with the size of all that does not depend on its batch or index.
#[derive(Clone, Copy)]
pub struct Measured<'r> {
    record: &'r Record<'r>,
    pub timestamp: i64,
    fields_len: u64,
}

impl<'r> Measured<'r> {
    /// `unix_ms` is for a record that carries no timestamp.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn new(record: &'r Record<'r>, unix_ms: i64) -> Self {
        let headers = match record.headers {
            [] => 1,
            headers => headers_len(headers),
        };
        Self {
            record,
            timestamp: record.timestamp.unwrap_or(unix_ms),
            fields_len: field_len(record.key) + field_len(record.value) + headers,
        }
    }

    /// The size of a batch that holds only this record.
    #[inline(always)]
    pub fn lone_batch_len(&self) -> u64 {
        HEADER_LEN as u64 + self.plan(self.timestamp).len_at(0)
    }

    /// At least [`lone_batch_len`](Self::lone_batch_len), and quicker to tell.
    #[inline(always)]
    pub fn lone_batch_bound(&self) -> u64 {
        self.fields_len + (HEADER_LEN as u64 + varint::MAX_LEN + 3)
    }

    #[inline(always)]
    pub fn plan(&self, base_timestamp: i64) -> Plan<'r> {
        let delta = self.timestamp.wrapping_sub(base_timestamp);
        let (delta_bits, delta_len) = if (0..varint::STEPS[0].into()).contains(&delta) {
            (2 * delta as u64, 1)
        } else {
            varint::unlikely();
            (varint::zigzag(delta), varint::len(varint::zigzag(delta)))
        };
        Plan {
            record: self.record,
            fields_len: self.fields_len,
            delta_bits,
            delta_len,
        }
    }
}

/// How many bytes an index takes beyond one.
#[inline(always)]
pub(crate) fn index_extra(index: u32) -> usize {
    varint::size_len(index.into()) as usize - 1
}

/// The sum of [`index_extra`] over a batch's first `count` records.
#[inline(always)]
pub(crate) fn index_surplus(count: u32) -> usize {
    let [two_bytes, three_bytes, four_bytes] = varint::STEPS;
    let mut surplus = count.saturating_sub(two_bytes);
    if count >= three_bytes {
        varint::unlikely();
        surplus += (count - three_bytes) + count.saturating_sub(four_bytes);
    }
    surplus as usize
}

/// One record, sized for one batch.
pub struct Plan<'r> {
    record: &'r Record<'r>,
    fields_len: u64,
    delta_bits: u64,
    delta_len: u64,
}

impl Plan<'_> {
    /// Its bytes after the length.
    #[inline(always)]
    fn body_len(&self, index: u32) -> u64 {
        let attributes = 1;
        self.fields_len + attributes + self.delta_len + varint::size_len(index.into())
    }

    #[inline(always)]
    pub fn len_at(&self, index: u32) -> u64 {
        varint::size_len(self.body_len(index)) + self.body_len(index)
    }

    /// Its size at index 0, if any other index adds just [`index_extra`]. That fails if a longer
    /// index can lengthen the record's own length too.
    #[inline(always)]
    pub fn nominal_len(&self) -> Option<usize> {
        let [two_bytes, three_bytes, _] = varint::STEPS.map(u64::from);
        match self.body_len(0) {
            body if (two_bytes..three_bytes - MAX_INDEX_EXTRA).contains(&body) => {
                Some(2 + body as usize)
            }
            body if body < two_bytes - MAX_INDEX_EXTRA => Some(1 + body as usize),
            body => {
                let len_len = varint::size_len(body);
                let len = usize::try_from(len_len + body).ok();
                len.filter(|_| len_len == varint::size_len(body + MAX_INDEX_EXTRA))
            }
        }
    }

    /// Writes the record over all of `out`, which is [`len_at`](Self::len_at) bytes long.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn write(&self, index: u32, out: &mut [u8]) {
        prefetch::after(out);
        match (self.packed_head(index), out.first_chunk_mut()) {
            // It may spill into the fields, which are written next.
            (Some(head), Some(start)) => *start = head.to_le_bytes(),
            _ => put_head(out, self.body_len(index), self.delta_bits, index),
        }
        let fields_at = out.len() - self.fields_len as usize;
        let out = put_field(&mut out[fields_at..], self.record.key);
        let out = put_field(out, self.record.value);
        match self.record.headers {
            [] => out.copy_from_slice(&[0]),
            headers => put_headers(out, headers),
        }
    }

    /// The length, the attributes (zero) and both deltas, if they fit in one word.
    #[inline(always)]
    fn packed_head(&self, index: u32) -> Option<u64> {
        let (index_bits, body_bits) = (2 * u64::from(index), 2 * self.body_len(index));
        let deltas = if index_bits < 1 << 14 && self.delta_bits < 1 << 7 {
            varint::packed_short(index_bits) << 8 | self.delta_bits
        } else {
            let index_len = varint::size_len(index.into());
            if index_len.max(self.delta_len) > 3 || index_len + self.delta_len > 5 {
                return None;
            }
            varint::packed(index_bits, index_len) << (8 * self.delta_len)
                | varint::packed(self.delta_bits, self.delta_len)
        };
        match body_bits {
            ..0x80 => Some(deltas << 16 | body_bits),
            0x80..0x4000 => Some(deltas << 24 | varint::packed_short(body_bits)),
            _ => None,
        }
    }
}

/// The size of a batch that holds only `record`.
pub(crate) fn lone_batch_len(record: &Record<'_>) -> u64 {
    Measured::new(record, 0).lone_batch_len()
}

/// Copies whole records to `out`, with the indexes from `index` on. Returns their length there.
#[inline(always)]
pub(crate) fn renumber(records: &[u8], index: u32, out: &mut [u8]) -> usize {
    // Nearly always there is one, whose length and index take two bytes and whose timestamp takes one.
    if let [
        low @ 0x80..=0xff,
        high @ 0..0x80,
        _,
        0..0x80,
        0x80..=0xff,
        0..0x80,
        ..,
    ] = *records
        && records.len() == 2 + (usize::from(low & 0x7f) >> 1 | usize::from(high) << 6)
        && index_extra(index) == 1
    {
        let out = &mut out[..records.len()];
        out.copy_from_slice(records);
        let index = varint::packed_short(2 * u64::from(index)) as u16;
        out[4..6].copy_from_slice(&index.to_le_bytes());
        return records.len();
    }
    renumber_each(records, index, out)
}

#[inline(never)]
fn renumber_each(mut records: &[u8], mut index: u32, out: &mut [u8]) -> usize {
    let take = |bytes: &mut &[u8]| varint::take(bytes).expect("it was encoded here");
    let mut len = 0;
    while !records.is_empty() {
        let body_len = take(&mut records) as usize;
        let mut fields = &records[1..body_len];
        records = &records[body_len..];
        let delta_bits = varint::zigzag(take(&mut fields));
        take(&mut fields);
        let deltas_len = varint::len(delta_bits) + varint::size_len(index.into());
        let body_len = 1 + deltas_len + fields.len() as u64;
        let fields_at = len + (varint::size_len(body_len) + 1 + deltas_len) as usize;
        put_head(&mut out[len..], body_len, delta_bits, index);
        len = fields_at + fields.len();
        copy(&mut out[fields_at..len], fields);
        index += 1;
    }
    len
}

#[cold]
fn put_head(out: &mut [u8], body_len: u64, delta_bits: u64, index: u32) {
    let varints = [2 * body_len, 0, delta_bits, 2 * u64::from(index)];
    varints.into_iter().fold(out, varint::put);
}

/// A null's length is as long as a zero.
#[inline(always)]
fn field_len(field: Option<&[u8]>) -> u64 {
    let len = field.map_or(0, <[u8]>::len) as u64;
    varint::size_len(len) + len
}

#[cfg_attr(not(debug_assertions), inline(always))]
fn put_field<'a>(out: &'a mut [u8], field: Option<&[u8]>) -> &'a mut [u8] {
    let Some(bytes) = field else {
        return varint::put(out, varint::zigzag(-1));
    };
    let out = varint::put(out, 2 * bytes.len() as u64);
    let (target, rest) = out.split_at_mut(bytes.len());
    copy(target, bytes);
    rest
}

/// The count's size is included.
#[inline(never)]
fn headers_len(headers: &[Header<'_>]) -> u64 {
    // Usually every length takes one byte.
    let (mut bytes, mut any_len) = (0usize, headers.len());
    for header in headers {
        let (name, value) = (header.name.len(), header.value.map_or(0, <[u8]>::len));
        (bytes, any_len) = (bytes.wrapping_add(name + value), any_len | name | value);
    }
    if any_len < varint::STEPS[0] as usize {
        return (1 + 2 * headers.len() + bytes) as u64;
    }
    let lens = (headers.iter())
        .map(|header| field_len(Some(header.name.as_bytes())) + field_len(header.value));
    // Past any batch already; the cap keeps sums from overflowing.
    let capped = lens.fold(0, u64::saturating_add).min(1 << 40);
    varint::size_len(headers.len() as u64) + capped
}

#[inline(never)]
fn put_headers(out: &mut [u8], headers: &[Header<'_>]) {
    let mut out = varint::put(out, 2 * headers.len() as u64);
    for header in headers {
        out = put_field(out, Some(header.name.as_bytes()));
        out = put_field(out, header.value);
    }
    debug_assert!(out.is_empty(), "an unwritten byte would expose old data");
}

/// For a short field, two moves that overlap cost less than the call to `memcpy`.
#[inline(always)]
pub(crate) fn copy(target: &mut [u8], bytes: &[u8]) {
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
        33.. => target.copy_from_slice(bytes),
        16.. => both_ends::<16>(target, bytes),
        8.. => both_ends::<8>(target, bytes),
        4.. => both_ends::<4>(target, bytes),
        2.. => both_ends::<2>(target, bytes),
        1 => target[0] = bytes[0],
        0 => {}
    }
}
