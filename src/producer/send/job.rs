//! How far a send has got, so that it can carry on after a wait.

use std::time::{Duration, Instant};

use crate::accumulator::{Appended, Delivery};
use crate::producer::routing::{Routing, Unroutable};
use crate::record::Record;

/// Records are accepted strictly in order, so what has been accepted is always a prefix.
pub(super) struct Job<'r> {
    records: &'r [Record<'r>],
    pub accepted: usize,
    /// Every key of one send is hashed over the count that the first one saw.
    partition_count: Option<u32>,
    /// The target of the records from `accepted` up to this index.
    run: Option<(Option<u32>, usize)>,
    /// The routing of the record that ended the run: a partitioner is called once for each record.
    after_run: Option<Result<Option<u32>, Unroutable>>,
    /// Set by the first wait for the next record, so that its waits share one `max.block.ms`.
    deadline: Option<Instant>,
}

type Run<'r> = (Option<u32>, &'r [Record<'r>]);

impl<'r> Job<'r> {
    #[inline]
    pub fn new(records: &'r [Record<'r>]) -> Self {
        Self {
            records,
            accepted: 0,
            partition_count: None,
            run: None,
            after_run: None,
            deadline: None,
        }
    }

    #[inline]
    pub fn routed_to(mut self, target: Option<u32>) -> Self {
        self.run = Some((target, 1));
        self
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.accepted == self.records.len()
    }

    pub fn rest(&self) -> &'r [Record<'r>] {
        &self.records[self.accepted..]
    }

    /// The records that have been routed and not yet accepted.
    #[inline]
    pub fn run(&self) -> Option<Run<'r>> {
        let (target, end) = self.run.filter(|(_, end)| *end > self.accepted)?;
        Some((target, &self.records[self.accepted..end]))
    }

    /// The next records that share a target, routing more if need be.
    #[inline(always)]
    pub fn next_run(
        &mut self,
        routing: &Routing,
        current_count: u32,
    ) -> Result<Option<Run<'r>>, Unroutable> {
        if self.is_done() || self.run().is_some() {
            return Ok(self.run());
        }
        let count = *self.partition_count.get_or_insert(current_count);
        // A named partition is no hash, and may be one that the send has just waited for.
        let route = |record: &Record<'_>| {
            routing.target(
                record,
                if record.partition.is_some() {
                    current_count
                } else {
                    count
                },
            )
        };
        let first = self
            .after_run
            .take()
            .unwrap_or_else(|| route(&self.records[self.accepted]));
        let target = first.inspect_err(|_| {
            // Pinned keys needed more partitions. They do not depend on the count, so none moves.
            if self.records[self.accepted].partition.is_none() {
                self.partition_count = None;
            }
        })?;
        let mut end = self.accepted + 1;
        while let Some(record) = self.records.get(end) {
            match route(record) {
                Ok(next) if next == target => end += 1,
                other => {
                    self.after_run = Some(other);
                    break;
                }
            }
        }
        self.run = Some((target, end));
        Ok(self.run())
    }

    #[inline]
    pub fn accept(&mut self, count: usize) {
        self.accepted += count;
        self.deadline = None;
    }

    pub fn forget_routing(&mut self) {
        (self.partition_count, self.run, self.after_run) = (None, None, None);
    }

    pub fn deadline(&mut self, now: Instant, max_block: Duration) -> Instant {
        *self.deadline.get_or_insert(now + max_block)
    }

    #[inline]
    pub fn time_left(&self, now: Instant, max_block: Duration) -> Duration {
        self.deadline.map_or(max_block, |deadline| {
            deadline.saturating_duration_since(now)
        })
    }
}

/// Where a send puts its records' deliveries: nowhere, in one slot, or in the caller's list.
pub(super) trait Results {
    fn wanted(&self) -> bool;
    fn add(&mut self, appended: &Appended<'_>);
    fn add_parked(&mut self, delivery: Option<Delivery>);
}

impl Results for () {
    fn wanted(&self) -> bool {
        false
    }

    #[inline(always)]
    fn add(&mut self, _: &Appended<'_>) {}

    fn add_parked(&mut self, _: Option<Delivery>) {}
}

impl Results for Option<Delivery> {
    fn wanted(&self) -> bool {
        true
    }

    #[inline(always)]
    fn add(&mut self, appended: &Appended<'_>) {
        *self = Some(appended.delivery());
    }

    fn add_parked(&mut self, delivery: Option<Delivery>) {
        *self = delivery;
    }
}

impl Results for Option<&mut Vec<Delivery>> {
    fn wanted(&self) -> bool {
        self.is_some()
    }

    #[inline(always)]
    fn add(&mut self, appended: &Appended<'_>) {
        if let Some(list) = self {
            list.extend(appended.deliveries());
        }
    }

    fn add_parked(&mut self, delivery: Option<Delivery>) {
        if let Some(list) = self {
            list.extend(delivery);
        }
    }
}
