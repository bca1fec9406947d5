//! A batch that has left the accumulator and waits for its result.
#![forbid(unsafe_code)]

use std::fmt;
use std::time::Instant;

use bytes::Bytes;

use super::builder;
use super::format::KafkaV2;
use crate::accumulator::batch::{OwnedBatch, SealReason};
use crate::accumulator::drain::duty::Duty;
use crate::accumulator::results::Delivered;
use crate::accumulator::storage::Storage;
use crate::accumulator::topics::partition::TopicPartition;
use crate::error::{Error, ErrorKind, Result};
use crate::pool::Overdraft;
use crate::record::{BatchHeader, Codec, Compressor, DecodedBatch, HEADER_LEN, Stamp};
use crate::sync::wait;

pub type Observer = std::sync::Arc<dyn Fn(&SealedBatch, &Result<Delivered>) + Send + Sync>;

/// One partition's records, in Kafka's v2 format, and the duty to give them a result.
///
/// End it with [`complete`](Self::complete) or [`fail`](Self::fail). Dropping it fails its records
/// as [`Abandoned`](ErrorKind::Abandoned). Its buffer returns to the pool once the batch and all
/// the `Bytes` taken from it are gone, so a slow socket never sees recycled memory.
pub struct SealedBatch {
    /// `None` once the records have their result, or live on elsewhere.
    storage: Option<Storage>,
    finished: bool,
    header: BatchHeader,
    uncompressed_len: usize,
    limit: usize,
    pub(crate) duty: Duty,
    /// Whether the bytes have been handed out, and so may have reached a broker.
    exposed: bool,
    observer: Option<Observer>,
}

impl SealedBatch {
    #[inline(always)]
    pub(crate) fn new(batch: OwnedBatch<KafkaV2>, duty: Duty, observer: Option<Observer>) -> Self {
        let len = batch.len();
        Self {
            header: builder::header_of(&batch),
            uncompressed_len: len,
            limit: match duty.reason {
                SealReason::Memory => batch.limit(),
                _ => batch.ceiling(),
            },
            storage: Some(Storage::pooled(batch.buffer, len)),
            duty,
            finished: false,
            exposed: false,
            observer,
        }
    }

    /// The partition that it is for.
    pub fn partition(&self) -> &TopicPartition {
        &self.duty.partition
    }

    /// Its number within the partition, as in a [`Receipt`](crate::accumulator::Receipt). Pieces of a split keep it.
    /// Batches are numbered as they are opened, and only lanes hand them over in another order.
    pub fn number(&self) -> u64 {
        self.duty.results.number
    }

    /// The [`Receipt`](crate::accumulator::Receipt) index of each of its records, in order. That is
    /// `0..record_count`, unless the batch has been split or [merged](crate::accumulator::MergeAccumulator).
    pub fn receipt_indexes(&self) -> impl Iterator<Item = u32> {
        let order = self.duty.results.order();
        (self.duty.positions(self.record_count()))
            .map(move |at| order.map_or(at, |order| order.index_at(at)))
    }

    /// The number of records, at least one.
    pub fn record_count(&self) -> u32 {
        self.header.record_count
    }

    /// Its size on the wire in bytes, header included.
    pub fn size(&self) -> usize {
        HEADER_LEN + self.header.body_len
    }

    /// Its size before any compression.
    pub fn uncompressed_size(&self) -> usize {
        self.uncompressed_len
    }

    /// The size to which it could have grown.
    pub fn size_limit(&self) -> usize {
        self.limit
    }

    /// How its body is compressed.
    pub fn codec(&self) -> Codec {
        self.header.codec
    }

    /// The largest timestamp of its records.
    pub fn max_timestamp(&self) -> i64 {
        self.header.max_timestamp
    }

    /// When its first record was appended.
    pub fn opened_at(&self) -> Instant {
        self.duty.opened_at()
    }

    /// Why it took no more records.
    pub fn seal_reason(&self) -> SealReason {
        self.duty.reason
    }

    /// Its records, decompressed if need be.
    pub fn records(&self) -> Result<DecodedBatch<'_>> {
        if self.storage.is_none() {
            let message =
                "the batch's records are no longer in memory: they were written to the spool";
            return Err(Error::new(ErrorKind::Spool, message));
        }
        DecodedBatch::new(&self.header, self.body())
    }

    /// The whole batch under this stamp, checksummed and contiguous. The header is written in
    /// place, unless bytes from an earlier call are still alive: then the batch is copied first, and
    /// the copy is charged to the pool even if that takes it past its budget.
    pub fn stamp(&mut self, stamp: Stamp) -> Bytes {
        let header = BatchHeader {
            stamp,
            ..self.header
        };
        self.exposed = true;
        let storage = self
            .storage
            .as_mut()
            .expect("the batch still has its bytes");
        storage.edit(|bytes| header.write_into(bytes));
        storage.share()
    }

    /// The header under this stamp, and the body to write after it. This never copies, so it
    /// suits vectored writes and retries.
    pub fn stamp_parts(&mut self, stamp: Stamp) -> ([u8; HEADER_LEN], Bytes) {
        let header = self.expose_header(stamp);
        (header, self.storage().share().slice(HEADER_LEN..))
    }

    /// The header under this stamp, for a caller that will send it.
    pub(crate) fn expose_header(&mut self, stamp: Stamp) -> [u8; HEADER_LEN] {
        self.exposed = true;
        BatchHeader {
            stamp,
            ..self.header
        }
        .encode(self.body())
    }

    /// Compresses the body, unless it is compressed already or would not shrink. The only scratch
    /// space is the compressor's. On an error the batch is unchanged.
    pub fn compress(&mut self, compressor: &mut Compressor) -> Result<()> {
        let codec = compressor.codec();
        if self.header.codec != Codec::None || codec == Codec::None {
            return Ok(());
        }
        let body = compressor.compress(self.body())?;
        let len = HEADER_LEN + body.len();
        if len >= self.size() {
            return Ok(());
        }
        let mut storage = self.storage.take().expect("the batch still has its bytes");
        storage.truncate(len);
        storage.edit(|bytes| bytes[HEADER_LEN..].copy_from_slice(body));
        self.storage = Some(storage);
        self.header.codec = codec;
        self.header.body_len = body.len();
        Ok(())
    }

    /// Moves the records that `choose` picks, by index in this batch, to a batch of their own.
    /// Both keep their order and their records' results, and both are uncompressed.
    ///
    /// `Ok(None)`, with nothing changed, if it picks all or none. To halve a batch that a broker
    /// finds too large: `batch.split_off(|index| index >= count / 2)`.
    pub fn split_off(&mut self, choose: impl FnMut(u32) -> bool) -> Result<Option<Self>> {
        let chosen: Vec<bool> = (0..self.record_count()).map(choose).collect();
        let records = self.records()?;
        let piece = |side: bool| {
            let (header, bytes) = records.select(|index| chosen[index as usize] == side)?;
            Some((header, self.storage().piece(bytes)))
        };
        let (Some(kept), Some((header, storage))) = (piece(false), piece(true)) else {
            return Ok(None);
        };
        let moved = Self {
            uncompressed_len: HEADER_LEN + header.body_len,
            header,
            storage: Some(storage),
            duty: self.duty.split_off(&chosen),
            observer: self.observer.clone(),
            ..*self
        };
        (self.header, self.storage) = (kept.0, Some(kept.1));
        self.uncompressed_len = self.size();
        Ok(Some(moved))
    }

    /// Acknowledges the records: the first is at `base_offset`, and the rest follow. A negative
    /// one, a broker's way to give none, counts as `None`. Callbacks run here, on this thread.
    #[inline]
    pub fn complete(mut self, base_offset: Option<i64>, log_append_time: Option<i64>) {
        self.finish(Ok(Delivered::Acknowledged {
            partition: self.partition().index(),
            offset: base_offset.filter(|offset| *offset >= 0),
            log_append_time,
        }));
    }

    /// Gives the buffer back while the result is still to come, as when the bytes are on disk and
    /// wait for a sync.
    pub fn release(mut self) -> ReleasedBatch {
        ReleasedBatch {
            bookkeeping: self.storage.take().map(Storage::into_bookkeeping),
            batch: self,
        }
    }

    /// Reports the records as safely on disk, though not acknowledged.
    pub fn spooled(mut self) {
        let partition = self.partition().index();
        self.finish(Ok(Delivered::Spooled { partition }));
    }

    /// Fails the records. Say with [`Error::with_may_be_written`] if they may be in the log anyway.
    pub fn fail(mut self, error: Error) {
        self.finish(Err(error));
    }

    /// Memory goes back before callbacks run, so that they can send; flushes are released last.
    #[inline]
    fn finish(&mut self, first: Result<Delivered>) {
        if let Some(observer) = &self.observer {
            wait::isolate(|| observer(self, &first));
        }
        self.storage = None;
        self.finished = true;
        (self.duty).discharge(self.record_count(), |results, members| {
            results.resolve(members, &first)
        });
    }

    pub(crate) fn storage(&self) -> &Storage {
        self.storage
            .as_ref()
            .expect("the batch still has its bytes")
    }

    pub(crate) fn body(&self) -> &[u8] {
        &self.storage().as_ref()[HEADER_LEN..]
    }
}

/// A [`SealedBatch`] that has given its buffer back, and still owes its records their result.
pub struct ReleasedBatch {
    bookkeeping: Option<Overdraft>,
    batch: SealedBatch,
}

impl ReleasedBatch {
    /// As [`SealedBatch::spooled`].
    pub fn spooled(self) {
        drop(self.bookkeeping);
        self.batch.spooled();
    }

    /// As [`SealedBatch::fail`].
    pub fn fail(self, error: Error) {
        drop(self.bookkeeping);
        self.batch.fail(error);
    }
}

impl fmt::Debug for ReleasedBatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ReleasedBatch").field(&self.batch).finish()
    }
}

impl Drop for SealedBatch {
    fn drop(&mut self) {
        if !self.finished {
            let message = format!(
                "a batch for {} was dropped before it had a result",
                self.partition()
            );
            self.finish(Err(
                Error::new(ErrorKind::Abandoned, message).with_may_be_written(self.exposed)
            ));
        }
    }
}

impl fmt::Debug for SealedBatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SealedBatch")
            .field("partition", self.partition())
            .field("number", &self.number())
            .field("records", &self.record_count())
            .field("size", &self.size())
            .finish_non_exhaustive()
    }
}
