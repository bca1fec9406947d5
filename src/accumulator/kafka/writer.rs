//! Appending Kafka records to one topic.
#![forbid(unsafe_code)]

use std::fmt;
use std::time::Duration;

use crate::accumulator::Accumulator;
use crate::accumulator::topics::partition::TopicPartition;
use crate::accumulator::writer::RawWriter;
use crate::accumulator::writer::appended::Appended;
use crate::error::Result;
use crate::record::Record;
use crate::sync::wait::Wait;
use crate::time::Now;

/// One thread's way into one topic. It caches the partition table and each partition's open
/// batch, so that an append costs one atomic operation and a copy.
///
/// Clone it for each thread. An idle writer pins no pool memory, holds up nothing, and sees new
/// partitions when it next appends. In a [`LaneAccumulator`](crate::accumulator::LaneAccumulator) each writer is
/// a lane: its records keep their order, but not their order with a clone's.
///
/// Every append takes a partition, or `None` for a record that may go anywhere: the writer then
/// fills one batch at a time, on a partition that other writers are not using. It does not look at
/// the record's key or `partition` field; [`Partitioning::route`](crate::partitioner::Partitioning::route) does.
///
/// Appends that wait for a partition are accepted in the order in which they began, which for a
/// future is its first poll. No later append passes them: a try-append is refused instead.
pub struct Writer<A: Accumulator>(pub(crate) RawWriter<A::Queue>);

impl<A: Accumulator> Writer<A> {
    /// The topic's name.
    #[inline]
    pub fn topic(&self) -> &str {
        &self.0.view.topic.name
    }

    /// The topic's partition count now.
    #[inline]
    pub fn partition_count(&self) -> u32 {
        self.0.view.topic.count()
    }

    /// The topic's partitions now.
    pub fn partitions(&self) -> Vec<TopicPartition> {
        let count = self.partition_count() as usize;
        self.0.view.topic.partitions()[..count]
            .iter()
            .map(|partition| partition.id.clone())
            .collect()
    }

    /// Appends a record, or fails with [`PoolFull`](crate::ErrorKind::PoolFull) rather than wait.
    #[inline(always)]
    pub fn try_append(
        &mut self,
        partition: impl Into<Option<u32>>,
        record: &Record<'_>,
        now: &Now,
    ) -> Result<Appended<'_>> {
        self.try_append_run(partition, std::slice::from_ref(record), now)
    }

    /// Appends a record, waiting up to `timeout` for pool memory.
    #[inline(always)]
    pub fn append(
        &mut self,
        partition: impl Into<Option<u32>>,
        record: &Record<'_>,
        now: &Now,
        timeout: Duration,
    ) -> Result<Appended<'_>> {
        self.append_run(partition, std::slice::from_ref(record), now, timeout)
    }

    /// Appends as many of the leading `records` as a batch has room for, at least one, with a single
    /// claim or lock. Call again with the rest. It fails rather than wait, and if `records` is empty.
    #[inline(always)]
    pub fn try_append_run(
        &mut self,
        partition: impl Into<Option<u32>>,
        records: &[Record<'_>],
        now: &Now,
    ) -> Result<Appended<'_>> {
        self.0
            .append((Wait::Never, None), partition.into(), records, now)
    }

    /// As [`try_append_run`](Self::try_append_run), waiting up to `timeout` for pool memory.
    #[inline(always)]
    pub fn append_run(
        &mut self,
        partition: impl Into<Option<u32>>,
        records: &[Record<'_>],
        now: &Now,
        timeout: Duration,
    ) -> Result<Appended<'_>> {
        self.0
            .append((Wait::Block, Some(timeout)), partition.into(), records, now)
    }

    /// As [`try_append_run`](Self::try_append_run), waiting for pool memory without blocking.
    /// `clock` is read at the start and after a wait. The pool's [`Timer`](crate::pool::Timer) keeps
    /// `timeout`, so no runtime's is needed.
    ///
    /// Safe to cancel: records are appended only in the poll that returns `Ready`. A future that is
    /// woken and then not polled for a second fails, if others wait behind it.
    pub async fn append_async(
        &mut self,
        partition: impl Into<Option<u32>>,
        records: &[Record<'_>],
        clock: impl Fn() -> Now,
        timeout: Duration,
    ) -> Result<Appended<'_>> {
        (self
            .0
            .append_async(partition.into(), records, clock, timeout))
        .await
    }
}

impl<A: Accumulator> Clone for Writer<A> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<A: Accumulator> fmt::Debug for Writer<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer")
            .field("topic", &self.topic())
            .finish_non_exhaustive()
    }
}
