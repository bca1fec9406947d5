//! What a batch that has left the accumulator still owes: a result for each record.
#![forbid(unsafe_code)]

use std::ops::Range;
use std::time::Instant;

use crate::accumulator::batch::{Opened, OwnedBatch, Results, SealReason, Taken};
use crate::accumulator::results::Completion;
use crate::accumulator::topics::partition::{Identity, TopicPartition};

pub struct Duty {
    pub(crate) partition: TopicPartition,
    pub(crate) results: Results,
    pub(crate) reason: SealReason,
    opened: Opened,
    /// After a split, the positions that these records had in the original batch.
    members: Option<Vec<Range<u32>>>,
}

impl Duty {
    /// `reason` is the drainer's, for a batch that no writer sealed.
    #[inline(always)]
    pub(crate) fn new<F>(
        taken: Taken<F>,
        partition: TopicPartition,
        reason: SealReason,
    ) -> (OwnedBatch<F>, Self) {
        let duty = Self {
            partition,
            results: taken.hold.into_results(),
            reason: taken.reason.unwrap_or(reason),
            opened: taken.opened,
            members: None,
        };
        (taken.batch, duty)
    }

    pub(crate) fn opened_at(&self) -> Instant {
        self.opened.at
    }

    /// Where its `count` records were in the batch as it was taken.
    pub(crate) fn positions(&self, count: u32) -> impl Iterator<Item = u32> {
        let whole = self.members.is_none().then_some(0..count);
        (whole.into_iter())
            .chain(self.members.iter().flatten().cloned())
            .flatten()
    }

    /// Hands on the duty to the records that are `chosen`, which are some and not all.
    pub(crate) fn split_off(&mut self, chosen: &[bool]) -> Self {
        let side = |side: bool| {
            let positions = self.positions(chosen.len() as u32).zip(chosen);
            runs_of(positions.filter_map(|(at, chosen)| (*chosen == side).then_some(at)))
        };
        let (kept, moved) = (side(false), side(true));
        self.results.add_piece();
        self.members = Some(kept);
        Self {
            partition: self.partition.clone(),
            results: self.results.clone(),
            members: Some(moved),
            ..*self
        }
    }

    /// Has `resolve` give its `count` records their results. Flushes are released last.
    #[inline]
    pub(crate) fn discharge(
        &self,
        count: u32,
        resolve: impl FnOnce(&Completion, Option<&[Range<u32>]>),
    ) {
        let Identity {
            gate,
            hub,
            discarded,
            ..
        } = &*self.partition.0;
        resolve(&self.results, self.members.as_deref());
        self.results.discard_into(discarded);
        gate.finished_records.add(count.into());
        if self.members.is_none() || self.results.finish_piece() {
            gate.leave(hub);
            hub.tickets.end(self.opened.ticket);
        }
    }
}

fn runs_of(indexes: impl Iterator<Item = u32>) -> Vec<Range<u32>> {
    let mut runs: Vec<Range<u32>> = Vec::new();
    for index in indexes {
        match runs.last_mut() {
            Some(run) if run.end == index => run.end += 1,
            _ => runs.push(index..index + 1),
        }
    }
    runs
}
