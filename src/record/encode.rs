//! Sizing and writing records. Sizing comes first and is exact, so that bytes can be claimed
//! before they are written. Sizes are `u64` so that no input can overflow them on any target.

use super::{HEADER_LEN, Header, Record, varint};

/// The smallest encoded record: no key, value or header.
pub(crate) const MIN_RECORD_LEN: usize = 7;

/// Where the next record goes in a batch. A record's size depends on all three.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub index: u32,
    pub base_timestamp: i64,
    /// For records that carry no timestamp.
    pub default_timestamp: i64,
}

/// The leading records of a run that fit a batch.
#[derive(Clone, Copy)]
pub(crate) struct Fit {
    pub count: usize,
    pub bytes: usize,
    pub max_timestamp: i64,
}

#[inline(always)]
fn field_len(field: Option<&[u8]>) -> u64 {
    field.map_or(1, |bytes| {
        varint::len(bytes.len() as i64) + bytes.len() as u64
    })
}

fn headers_len(headers: &[Header<'_>]) -> u64 {
    let each =
        |header: &Header<'_>| field_len(Some(header.name.as_bytes())) + field_len(header.value);
    let total = headers.iter().map(each).fold(0, u64::saturating_add);
    // Past any batch already; the cap keeps later sums from overflowing.
    varint::len(headers.len() as i64) + total.min(1 << 40)
}

#[inline(always)]
fn body_len(record: &Record<'_>, timestamp_delta: i64, index: u32) -> u64 {
    let headers = match record.headers {
        [] => 1,
        headers => headers_len(headers),
    };
    let attributes = 1;
    attributes
        + varint::len(timestamp_delta)
        + varint::len(index.into())
        + field_len(record.key)
        + field_len(record.value)
        + headers
}

#[inline(always)]
fn record_len(record: &Record<'_>, timestamp_delta: i64, index: u32) -> u64 {
    let body = body_len(record, timestamp_delta, index);
    varint::len(body as i64) + body
}

/// The size of a batch that holds only `record`.
#[inline(always)]
pub(crate) fn lone_batch_len(record: &Record<'_>) -> u64 {
    HEADER_LEN as u64 + record_len(record, 0, 0)
}

/// How many of `records` fit in `room` bytes, in a batch of at most `max_count` records.
/// A negative timestamp ends the run as well.
#[inline(always)]
pub(crate) fn fit(records: &[Record<'_>], slot: Slot, room: usize, max_count: u32) -> Fit {
    let mut fit = Fit {
        count: 0,
        bytes: 0,
        max_timestamp: i64::MIN,
    };
    for record in records {
        let timestamp = record.timestamp.unwrap_or(slot.default_timestamp);
        let delta = timestamp.wrapping_sub(slot.base_timestamp);
        let index = slot.index + fit.count as u32;
        let len = record_len(record, delta, index);
        if len > (room - fit.bytes) as u64 || timestamp < 0 || index >= max_count {
            break;
        }
        fit.count += 1;
        fit.bytes += len as usize;
        fit.max_timestamp = fit.max_timestamp.max(timestamp);
    }
    fit
}

/// Fills `out`, which has exactly the size that [`fit`] gave for these records and this slot.
#[inline(always)]
pub(crate) fn write(records: &[Record<'_>], slot: Slot, mut out: &mut [u8]) {
    for (record, index) in records.iter().zip(slot.index..) {
        let timestamp = record.timestamp.unwrap_or(slot.default_timestamp);
        let delta = timestamp.wrapping_sub(slot.base_timestamp);
        out = varint::put(out, body_len(record, delta, index) as i64);
        out = varint::put(out, 0); // The attributes byte, always zero.
        out = varint::put(out, delta);
        out = varint::put(out, index.into());
        out = put_field(out, record.key);
        out = put_field(out, record.value);
        out = match record.headers {
            [] => varint::put(out, 0),
            headers => put_headers(out, headers),
        };
    }
    debug_assert!(
        out.is_empty(),
        "a byte left unwritten would expose old data"
    );
}

#[inline(always)]
fn put_field<'a>(out: &'a mut [u8], field: Option<&[u8]>) -> &'a mut [u8] {
    let Some(bytes) = field else {
        return varint::put(out, -1);
    };
    let (target, rest) = varint::put(out, bytes.len() as i64).split_at_mut(bytes.len());
    target.copy_from_slice(bytes);
    rest
}

fn put_headers<'a>(mut out: &'a mut [u8], headers: &[Header<'_>]) -> &'a mut [u8] {
    out = varint::put(out, headers.len() as i64);
    for header in headers {
        out = put_field(out, Some(header.name.as_bytes()));
        out = put_field(out, header.value);
    }
    out
}
