//! What an append returns.
#![forbid(unsafe_code)]

use std::fmt;

use super::delivery::Delivery;
use crate::accumulator::batch::{Attempt, Events, Hold, Span};

/// Where the records of one append went: for keeping state of your own, to be matched with
/// [`SealedBatch::number`](crate::accumulator::SealedBatch::number).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Receipt {
    /// The partition.
    pub partition: u32,
    /// The batch's number within the partition, from zero.
    pub batch: u64,
    /// The index in that batch of the first record appended. The others of a run follow it. In a
    /// [merged](crate::accumulator::MergeAccumulator) batch it names the record, but is not its position.
    pub index: u32,
}

/// A successful append. Ignoring it costs nothing.
pub struct Appended<'w> {
    /// Always there. It is unwrapped only when asked for, so that other appends skip the check.
    pub(crate) hold: Option<&'w Hold>,
    pub(crate) attempt: Attempt,
}

impl Appended<'_> {
    #[inline(always)]
    pub(crate) fn hold(&self) -> &Hold {
        self.hold
            .expect("an append has left its batch in the writer's cache")
    }

    /// How many records were appended: one, or the leading part of a run.
    #[inline]
    pub fn count(&self) -> usize {
        self.attempt.place.count as usize
    }

    /// Where they went.
    #[inline]
    pub fn receipt(&self) -> Receipt {
        Receipt {
            partition: self.hold().partition(),
            batch: self.hold().number(),
            index: self.attempt.place.index,
        }
    }

    /// The result to come of the first, or only, record.
    #[inline]
    pub fn delivery(&self) -> Delivery {
        Delivery::new(self.hold().results(), self.attempt.place.index)
    }

    /// The result to come of each record.
    pub fn deliveries(&self) -> impl Iterator<Item = Delivery> {
        let Span { index, count } = self.attempt.place;
        (index..index + count).map(|index| Delivery::new(self.hold().results(), index))
    }

    /// Whether this append made a batch ready to take: it sealed a full one, or was the last
    /// writer out of one that the [`Drainer`](crate::accumulator::Drainer) could not take. This is for callers
    /// that take turns at draining. A writer that leaves just as the drainer asks may not know it;
    /// the drainer's next call finds that batch, and its `next_deadline` says when to make one.
    #[inline]
    pub fn filled_batch(&self) -> bool {
        (self.attempt.events).has_any(Events::SEALED | Events::VACATED)
    }

    /// Whether this append opened a batch, and so started a linger.
    #[inline]
    pub fn opened_batch(&self) -> bool {
        self.attempt.events.has_any(Events::OPENED)
    }
}

impl fmt::Debug for Appended<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Appended")
            .field("receipt", &self.receipt())
            .field("count", &self.count())
            .finish()
    }
}
