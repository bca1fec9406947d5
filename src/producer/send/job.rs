//! How far a send has got, so that it can carry on after a wait.

use std::ops::Range;
use std::time::Instant;

use crate::accumulator::Accumulator;
use crate::accumulator::host::Waiting;
use crate::error::{Error, ErrorKind, Result};
use crate::producer::shared::Shared;
use crate::producer::shared::pending::{Served, TopicWait};
use crate::producer::shared::routing::{Routed, Routing, Unroutable};
use crate::record::Record;
use crate::stops::Ticket;

/// How many records are routed at a time, to find runs, and how many share a reading of the clock.
const WINDOW: usize = 32;
/// Fewer neighbours than this go quicker one by one than as a run.
const SHORTEST_RUN: usize = 4;

/// Records are accepted strictly in order, so what has been accepted is always a prefix.
pub(super) struct Job<'r> {
    records: &'r [Record<'r>],
    pub accepted: usize,
    /// Every key of one send is hashed over the count that the first one saw.
    partition_count: Option<u32>,
    /// The records whose partitions are in `targets`: a partitioner is called once for each.
    routed: Range<usize>,
    targets: [Option<u32>; WINDOW],
    /// Why the record after those has none.
    unroutable: Option<Unroutable>,
    /// Set by the first wait for the next record, so that its waits share one `max.block.ms`.
    deadline: Option<Instant>,
    pub queued: Option<Queued<'r>>,
    /// With `stop.on.failure`.
    pub ticket: Option<Ticket>,
}

/// The next record's place in a line. Dropping it gives the place up.
pub(super) enum Queued<'r> {
    Topic(TopicWait<'r, Served>),
    Partition(Waiting),
}

type Run<'r> = (Option<u32>, &'r [Record<'r>]);

impl<'r> Job<'r> {
    pub fn new(records: &'r [Record<'r>]) -> Self {
        Self {
            records,
            accepted: 0,
            partition_count: None,
            routed: 0..0,
            targets: [None; WINDOW],
            unroutable: None,
            deadline: None,
            queued: None,
            ticket: None,
        }
    }

    pub fn of_one(record: &'r Record<'r>, routed: Option<Routed>) -> Self {
        let mut job = Self::new(std::slice::from_ref(record));
        routed.into_iter().for_each(|routed| job.set_routed(routed));
        job
    }

    /// For a next record that was routed elsewhere.
    pub fn set_routed(&mut self, routed: Routed) {
        self.forget_routing();
        match routed {
            Ok(target) => (self.routed.end, self.targets[0]) = (self.accepted + 1, target),
            // It is routed again, as the topic may have grown since.
            Err(Unroutable::NeedsPartitions { .. }) => {}
            Err(refused) => self.unroutable = Some(refused),
        }
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.accepted == self.records.len()
    }

    #[inline]
    pub fn rest(&self) -> &'r [Record<'r>] {
        &self.records[self.accepted..]
    }

    /// The next records that have been routed, if any, and their one target.
    #[inline(always)]
    pub fn run(&self) -> Option<Run<'r>> {
        let targets = &self.targets[self.accepted - self.routed.start..self.routed.len()];
        let target = targets.first()?;
        let len = match starts_run(targets) {
            true => targets.iter().take_while(|it| *it == target).count(),
            false => 1,
        };
        Some((*target, &self.rest()[..len]))
    }

    /// Has `append` route and append the next records over `count` partitions, unless some are routed
    /// already. It returns how many it has. This returns whether that was all that it was given.
    #[inline(always)]
    pub fn append_unrouted(
        &mut self,
        count: u32,
        append: impl FnOnce(&[Record<'r>]) -> usize,
    ) -> bool {
        let rest = self.rest();
        if rest.len() < 2
            || self.accepted < self.routed.end
            || self.unroutable.is_some()
            || *self.partition_count.get_or_insert(count) != count
        {
            return false;
        }
        let window = &rest[..rest.len().min(WINDOW)];
        let appended = append(window);
        if appended > 0 {
            (self.accepted, self.deadline) = (self.accepted + appended, None);
            self.routed = self.accepted..self.accepted;
        }
        appended == window.len()
    }

    /// As [`run`](Self::run), routing more if need be. The job is not done.
    #[inline(always)]
    pub fn next_run(&mut self, routing: &Routing, count: u32) -> Result<Run<'r>, Unroutable> {
        if self.accepted == self.routed.end {
            self.route(routing, count)?;
        }
        Ok(self.run().expect("a record has just been routed"))
    }

    /// Routes at least one record, or says why the next cannot be.
    #[inline(never)]
    fn route(&mut self, routing: &Routing, current_count: u32) -> Result<(), Unroutable> {
        let count = *self.partition_count.get_or_insert(current_count);
        let (rest, mut len) = (self.rest(), 0);
        if self.unroutable.is_none() {
            for (record, target) in rest.iter().zip(&mut self.targets) {
                // A named partition is no hash, and may be one that the send has just waited for.
                let count = record.partition.map_or(count, |_| current_count);
                match routing.target(record, count) {
                    Ok(chosen) => *target = chosen,
                    Err(unroutable) => {
                        self.unroutable = Some(unroutable);
                        break;
                    }
                }
                len += 1;
            }
        }
        self.routed = self.accepted..self.accepted + len;
        let Some(unroutable) = self.unroutable.take_if(|_| len == 0) else {
            return Ok(());
        };
        // Pinned keys needed more partitions. They do not depend on the count, so none moves.
        if rest[0].partition.is_none() {
            self.partition_count = None;
        }
        Err(unroutable)
    }

    #[inline]
    pub fn accept(&mut self, count: usize) {
        self.accepted += count;
        self.deadline = None;
        if self.accepted > self.routed.end {
            // It went by its topic's line, with no partition.
            self.forget_routing();
        }
    }

    /// For the next record's waits.
    pub fn deadline<A>(&mut self, shared: &Shared<A>) -> Instant {
        *(self.deadline).get_or_insert_with(|| Instant::now() + shared.config.max_block)
    }

    /// The next record's, if it is known. The job is not done.
    pub fn next_partition(&self) -> Option<u32> {
        (self.run().and_then(|(target, _)| target)).or(self.rest()[0].partition)
    }

    /// Stops the partitions of the records that are left. It still has its place in line, so no
    /// later send has passed it.
    pub fn note_refusal(&self, topic: &str, error: &Error) {
        if let Some(ticket) = &self.ticket {
            let partition = match self.rest() {
                // The stop that has barred it bars all that must not pass it.
                [_] if error.kind() == ErrorKind::Stopped => return,
                [_] => self.next_partition(),
                _ => None,
            };
            ticket.refuse(topic, partition, error);
        }
    }

    /// Readies it to start again if the error is one that the caller need not see.
    #[cold]
    pub fn recover<A: Accumulator>(&mut self, shared: &Shared<A>, error: Error) -> Result<()> {
        match error.kind() {
            ErrorKind::Closed => Err(shared.lifecycle.closed_error()),
            // The topic was forgotten, or has lost partitions since the record was routed.
            ErrorKind::UnknownTopic | ErrorKind::UnknownPartition if self.run().is_some() => {
                self.forget_routing();
                Ok(())
            }
            _ => Err(error),
        }
    }

    fn forget_routing(&mut self) {
        (self.partition_count, self.unroutable) = (None, None);
        self.routed = self.accepted..self.accepted;
    }
}

/// Whether the first target's neighbours are worth appending with it.
#[inline(always)]
fn starts_run(targets: &[Option<u32>]) -> bool {
    targets
        .first_chunk::<SHORTEST_RUN>()
        .is_some_and(|[first, rest @ ..]| rest.iter().fold(true, |all, it| all & (it == first)))
}
