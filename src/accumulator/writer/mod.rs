//! The append path, and the writer that gives it Kafka records.
#![forbid(unsafe_code)]

mod last_batches;
mod raw;
mod view;
mod waiting;

use std::fmt;
use std::time::Duration;
#[cfg(any(feature = "producer", test))]
use std::{task::Waker, time::Instant};

pub(crate) use raw::{Otherwise, RawWriter};
#[cfg(any(feature = "producer", test))]
pub(crate) use waiting::Waiting;

use super::Accumulator;
use super::appended::Appended;
use super::partition::TopicPartition;
#[cfg(any(feature = "producer", test))]
use super::{
    designs::{Queue, Sharing},
    waitlist::Patience,
};
use crate::error::Result;
use crate::record::Record;
use crate::time::Now;

/// One thread's way into one topic. It caches the partition table and each partition's open
/// batch, so that an append costs one atomic operation and a copy.
///
/// Clone it for each thread. An idle writer pins no pool memory, holds up nothing, and sees new
/// partitions when it next appends. In a [`LaneAccumulator`](super::LaneAccumulator) each writer is
/// a lane: its records keep their order, but not their order with a clone's.
///
/// Every append takes a partition, or `None` for a record that may go anywhere: the writer then
/// fills one batch at a time, on a partition that other writers are not using. It does not look at
/// the record's key or `partition` field; [`Partitioning::route`](crate::partitioner::Partitioning::route) does.
///
/// Appends that wait for a partition are accepted in the order in which they began, which for a
/// future is its first poll. No later append passes them: a try-append is refused instead.
pub struct Writer<A: Accumulator>(pub(super) RawWriter<A::Queue>);

impl<A: Accumulator> Writer<A> {
    /// Lets it have batches of its own, in a design that can give them.
    #[cfg(any(feature = "producer", test))]
    pub(crate) fn into_lane(self) -> Self {
        Self(self.0.with_sharing(Sharing::Private))
    }

    /// Has nothing that is appended from now on pass the topic's batches, whichever lane it is in.
    #[cfg(any(feature = "producer", test))]
    pub(crate) fn order_lanes(&self) {
        for partition in self.0.view.topic.partitions.load_full().iter() {
            if partition.queue.order_writers() {
                (self.0.view.core).announce(partition, crate::sync::signal::SEALED);
            }
        }
    }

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
        self.0.view.topic.partitions.load_full()[..count]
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
            .append_or(Otherwise::Refuse, partition.into(), records, now)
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
            .append_or(Otherwise::Block(timeout), partition.into(), records, now)
    }

    /// As [`try_append_run`](Self::try_append_run), waiting for pool memory without blocking.
    /// `clock` is read at the start and after a wait. The drainer enforces `timeout`, so no
    /// runtime's timer is needed.
    ///
    /// Safe to cancel: records are appended only in the poll that returns `Ready`. A future that is
    /// woken and then not polled for five seconds fails, so that those behind it can go on.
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

    /// As [`try_append_run`](Self::try_append_run), but where that would be refused for want of
    /// memory this appends none, for the caller to [wait](Self::begin_wait).
    #[cfg(any(feature = "producer", test))]
    #[inline(always)]
    pub(crate) fn append_if_free(
        &mut self,
        target: Option<u32>,
        records: &[Record<'_>],
        now: &Now,
    ) -> Result<Appended<'_>> {
        self.0.append_or(Otherwise::Return, target, records, now)
    }

    /// Takes a place for an append to come. `waker` is woken when its turn comes, or for
    /// the error.
    #[cfg(any(feature = "producer", test))]
    pub(crate) fn begin_wait(
        &mut self,
        target: Option<u32>,
        patience: Patience,
        waker: Waker,
        now: Instant,
    ) -> Result<Waiting> {
        let partition = target
            .or(self.0.current_stay(now))
            .unwrap_or_else(|| self.0.next_stay(now));
        if let Err(error) = self.0.view.reach(partition) {
            crate::sync::wait::wake_all([waker]);
            return Err(error);
        }
        Ok(Waiting::begin(&self.0.view, partition, patience, waker))
    }

    #[cfg(feature = "producer")]
    pub(crate) fn can_serve(&mut self, waiting: &Waiting) -> bool {
        waiting.is_in(&mut self.0.view)
    }

    #[cfg(feature = "producer")]
    pub(crate) fn pool(&self) -> &crate::pool::BufferPool {
        &self.0.view.core.pool
    }

    /// Whether the topic is still open, with `count` partitions.
    #[cfg(feature = "producer")]
    #[inline(always)]
    pub(crate) fn is_current(&self, count: u32) -> bool {
        self.0.view.topic.open_count() == count
    }

    /// Appends when the wait allows. Once this is ready, `waiting` must be dropped.
    #[cfg(any(feature = "producer", test))]
    pub(crate) fn poll_append(
        &mut self,
        waiting: &mut Waiting,
        cx: &std::task::Context<'_>,
        records: &[Record<'_>],
        now: &Now,
    ) -> std::task::Poll<Result<Appended<'_>>> {
        let partition = waiting.partition();
        let polled = waiting.poll(&mut self.0.view, cx, records, now);
        polled.map_ok(|attempt| self.0.appended(raw::Step { partition, attempt }))
    }

    /// For a thread that is about to wait, and would do better to try again in a moment.
    #[cfg(feature = "producer")]
    pub(crate) fn stand_back(&mut self, target: Option<u32>) {
        self.0.stand_back(target);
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
