//! A batch that one writer fills.
#![forbid(unsafe_code)]

use bytes::Bytes;

use crate::pool::Buffer;
use crate::record::encode::{MIN_RECORD_LEN, Plan, Slot};
use crate::record::{BatchHeader, Codec, HEADER_LEN, MAX_BATCH_LEN, Record, Stamp};

/// The most records in a batch, as the CAS design's state word can count no higher.
pub(super) const MAX_RECORDS: u32 = (1 << 22) - 1;

/// Encodes records into a pooled buffer, with no synchronisation. The segmented accumulator is
/// these behind locks; use it alone to build batches of your own.
///
/// ```
/// use batchwright::accumulator::BatchBuilder;
/// use batchwright::record::{DecodedBatch, Record, Stamp};
///
/// let pool = batchwright::pool::BufferPool::new(1 << 20);
/// let mut batch = BatchBuilder::new(pool.try_take(1024)?, 1024);
/// assert_eq!(batch.append(&[Record::new("a"), Record::new("b")], 1_700_000_000_000), 2);
/// let bytes = batch.finish(Stamp::NONE).expect("it has records");
/// assert_eq!(DecodedBatch::parse(&bytes)?.iter().count(), 2);
/// # Ok::<(), batchwright::Error>(())
/// ```
#[derive(Debug)]
pub struct BatchBuilder {
    pub(super) buffer: Buffer,
    pub(super) limit: usize,
    /// Every byte from the end of the header up to here has been written.
    pub(super) len: usize,
    pub(super) count: u32,
    pub(super) base_timestamp: i64,
    pub(super) max_timestamp: i64,
}

impl BatchBuilder {
    /// An empty batch that grows to `limit` bytes, header included, or to the buffer's capacity.
    pub fn new(buffer: Buffer, limit: usize) -> Self {
        Self {
            limit: limit
                .min(buffer.capacity())
                .clamp(HEADER_LEN, MAX_BATCH_LEN),
            buffer,
            len: HEADER_LEN,
            count: 0,
            base_timestamp: 0,
            max_timestamp: 0,
        }
    }

    /// Appends as many of the leading `records` as fit, and returns how many. Those with no
    /// timestamp get `unix_ms`. A record with a negative timestamp never fits.
    #[inline(always)]
    pub fn append(&mut self, records: &[Record<'_>], unix_ms: i64) -> usize {
        if self.count == 0 {
            self.base_timestamp = records
                .first()
                .and_then(|first| first.timestamp)
                .unwrap_or(unix_ms);
        }
        let mut slot = Slot {
            index: self.count,
            base_timestamp: self.base_timestamp,
            default_timestamp: unix_ms,
        };
        let (mut len, mut max_timestamp) = (self.len, self.max_timestamp);
        let shadow = self.buffer.shadow().clone();
        let bytes = &mut self.buffer.bytes_mut()[..self.limit];
        for record in records {
            let plan = Plan::new(record, slot);
            let room = &mut bytes[len..];
            if !plan.fits(room.len(), MAX_RECORDS) {
                break;
            }
            shadow.touch(len..len + plan.len as usize);
            plan.write(record, &mut room[..plan.len as usize]);
            len += plan.len as usize;
            slot.index += 1;
            max_timestamp = max_timestamp.max(plan.timestamp);
        }
        let appended = slot.index - self.count;
        (self.len, self.count, self.max_timestamp) = (len, slot.index, max_timestamp);
        appended as usize
    }

    /// The number of records so far.
    #[inline]
    pub fn record_count(&self) -> u32 {
        self.count
    }

    /// Writes the header and checksum, and returns the whole batch; `None` if it is empty.
    /// The buffer goes back to its pool when the last clone of the bytes is dropped.
    pub fn finish(mut self, stamp: Stamp) -> Option<Bytes> {
        if self.count == 0 {
            return None;
        }
        let header = BatchHeader {
            stamp,
            ..self.header()
        };
        header.write_into(&mut self.buffer.bytes_mut()[..self.len]);
        Some(Bytes::from_owner(Finished(self)))
    }

    pub(super) fn is_full(&self) -> bool {
        self.limit - self.len < MIN_RECORD_LEN
    }

    pub(super) fn header(&self) -> BatchHeader {
        BatchHeader {
            codec: Codec::None,
            record_count: self.count,
            base_timestamp: self.base_timestamp,
            max_timestamp: self.max_timestamp,
            stamp: Stamp::NONE,
            body_len: self.len - HEADER_LEN,
        }
    }
}

struct Finished(BatchBuilder);

impl AsRef<[u8]> for Finished {
    fn as_ref(&self) -> &[u8] {
        &self.0.buffer.bytes()[..self.0.len]
    }
}
