//! Building a Kafka batch on one thread.
#![forbid(unsafe_code)]

use bytes::Bytes;

use super::format::{BOUNDS, KafkaV2, Records};
use crate::accumulator::batch::OwnedBatch;
use crate::pool::Buffer;
use crate::record::{BatchHeader, Codec, HEADER_LEN, Record, Stamp};

/// Encodes records into a pooled buffer, with no synchronisation: for Kafka batches of your own,
/// outside any accumulator.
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
pub struct BatchBuilder(OwnedBatch<KafkaV2>);

impl BatchBuilder {
    /// An empty batch that grows to `limit` bytes, header included, or to the buffer's capacity.
    pub fn new(buffer: Buffer, limit: usize) -> Self {
        Self(OwnedBatch::new(buffer, limit, BOUNDS))
    }

    /// Appends as many of the leading `records` as fit, and returns how many. Those with no
    /// timestamp get `unix_ms`. A record with a negative timestamp never fits.
    #[inline(always)]
    pub fn append(&mut self, records: &[Record<'_>], unix_ms: i64) -> usize {
        match Records::new(records, unix_ms) {
            Some(run) => self.0.append(&run) as usize,
            None => 0,
        }
    }

    /// The number of records so far.
    #[inline]
    pub fn record_count(&self) -> u32 {
        self.0.count()
    }

    /// Writes the header and checksum, and returns the whole batch; `None` if it is empty.
    /// The buffer goes back to its pool when the last clone of the bytes is dropped.
    pub fn finish(self, stamp: Stamp) -> Option<Bytes> {
        let Self(mut batch) = self;
        if batch.count() == 0 {
            return None;
        }
        let header = BatchHeader {
            stamp,
            ..header_of(&batch)
        };
        let len = batch.len();
        header.write_into(&mut batch.buffer.bytes_mut()[..len]);
        Some(Bytes::from_owner(Finished(batch)))
    }
}

pub(crate) fn header_of(batch: &OwnedBatch<KafkaV2>) -> BatchHeader {
    BatchHeader {
        codec: Codec::None,
        record_count: batch.count(),
        base_timestamp: batch.first_mark,
        max_timestamp: batch.top_mark,
        stamp: Stamp::NONE,
        body_len: batch.len() - HEADER_LEN,
    }
}

struct Finished(OwnedBatch<KafkaV2>);

impl AsRef<[u8]> for Finished {
    fn as_ref(&self) -> &[u8] {
        &self.0.buffer.bytes()[..self.0.len()]
    }
}
