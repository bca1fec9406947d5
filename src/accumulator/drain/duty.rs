//! What a batch that has left the accumulator still owes: a result for each record.
#![forbid(unsafe_code)]

use std::ops::Range;
use std::time::Instant;

use crate::accumulator::batch::{Opened, OwnedBatch, Results, SealReason, Taken};
use crate::accumulator::results::Delivered;
use crate::accumulator::topics::partition::{Identity, TopicPartition};
use crate::error::Result;

#[derive(Clone)]
pub struct Duty {
    pub(crate) partition: TopicPartition,
    pub(crate) results: Results,
    pub(crate) reason: SealReason,
    opened: Opened,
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
        };
        (taken.batch, duty)
    }

    pub(crate) fn opened_at(&self) -> Instant {
        self.opened.at
    }

    /// Gives `count` records their results, of which `first` is the first's. `members` are their
    /// indexes if they are a piece of a split batch. Flushes are released last.
    #[inline]
    pub(crate) fn discharge(
        &self,
        count: u32,
        members: Option<&[Range<u32>]>,
        first: &Result<Delivered>,
    ) {
        let Identity {
            gate,
            hub,
            discarded,
            ..
        } = &*self.partition.0;
        self.results.resolve(members, first);
        self.results.discard_into(discarded);
        gate.finished_records.add(count.into());
        if members.is_none() || self.results.finish_piece() {
            gate.leave();
            hub.tickets.end(self.opened.ticket);
        }
    }
}
