//! What a design is: the queue of one partition's batches.
#![forbid(unsafe_code)]

use std::time::Duration;

use crate::accumulator::batch::{
    Attempt, Events, Front, LastBatch, Need, NotTaken, Opening, Span, Taken,
};
use crate::accumulator::format::Format;

/// A partition's batches. They are numbered from zero as they are opened, with no gaps.
///
/// An append leaves the writer's [`LastBatch`] at the batch that took it.
pub trait Queue: Sized + Send + Sync + 'static {
    type Format: Format;
    /// What all the queues of one accumulator share.
    type Common: Default + Send + Sync;
    /// What a writer keeps for all its partitions.
    type Local: Default + Send + Sync;
    /// What the one drainer keeps for this partition.
    type Cursor: Default + Send + Sync;

    fn new(common: &Self::Common, linger: Duration) -> Self;

    /// The steady path, which is inlined into callers: it appends to the writer's last batch, or
    /// gives up.
    fn join_cached(&self, last: &mut LastBatch<Self::Format>, run: &RunOf<'_, Self>) -> Attempt;

    /// Appends leading records to an open batch. A batch that cannot grow to take even one is sealed,
    /// and so is one that now has as many records as it may.
    fn join(&self, appender: Appender<'_, Self>, run: &RunOf<'_, Self>) -> Result<Span, Need>;

    /// As `join`, but if there is no room it grows the open batch or opens another. It fails only
    /// where the opening does.
    fn open(
        &self,
        appender: Appender<'_, Self>,
        opening: &mut Opening<'_>,
        run: &RunOf<'_, Self>,
    ) -> Result<Span, Need>;

    /// Has every later append come after every earlier one, in a design where they might not.
    /// Returns whether that has sealed a batch.
    fn order_writers(&self) -> bool {
        false
    }

    /// How many records have ever been appended. While a buffer is being closed the figure may be
    /// wrong, until the next batch is taken.
    fn appended(&self) -> u64;

    /// Asks the processor for what [`take`](Self::take) will touch beyond the queue itself.
    fn prefetch(_cursor: &Self::Cursor) {}

    /// The state of the batch that is next to leave.
    fn front(&self, cursor: &mut Self::Cursor) -> Front;

    /// Seals and removes the batch that is next to leave, which `front` has shown to exist.
    fn take(
        &self,
        cursor: &mut Self::Cursor,
        max_bytes: usize,
    ) -> Result<Taken<Self::Format>, NotTaken>;
}

pub type RunOf<'r, Q> = <<Q as Queue>::Format as Format>::Run<'r>;
pub type InputOf<'r, Q> = <<Q as Queue>::Format as Format>::Input<'r>;

/// A writer, as one partition's queue sees it.
pub struct Appender<'w, Q: Queue> {
    pub local: &'w mut Q::Local,
    pub last: &'w mut LastBatch<Q::Format>,
    /// The queue adds what it does, even for an append that then fails.
    pub events: &'w mut Events,
    pub sharing: Sharing,
}

impl<'w, Q: Queue> Appender<'w, Q> {
    /// The same writer, for a queue that this one is made of.
    #[inline(always)]
    pub fn with<Inner: Queue<Format = Q::Format>>(
        self,
        local: impl FnOnce(&'w mut Q::Local) -> &'w mut Inner::Local,
    ) -> Appender<'w, Inner> {
        Appender {
            local: local(self.local),
            last: self.last,
            events: self.events,
            sharing: self.sharing,
        }
    }
}

/// Whether an append may have a batch to itself. Only lanes make use of the freedom.
#[derive(Clone, Copy, PartialEq)]
pub enum Sharing {
    /// It must come after every shared append that has returned, on any thread.
    Shared,
    /// It need only come after its own writer's.
    Private,
}
