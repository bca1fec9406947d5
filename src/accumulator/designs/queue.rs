//! What a design is: the queue of one partition's batches.
#![forbid(unsafe_code)]

use std::ops::{BitOr, BitOrAssign};
use std::time::{Duration, Instant};

use super::owned_batch::OwnedBatch;
use crate::accumulator::format::{Format, Run};
use crate::accumulator::results::Completion;
use crate::pool::Buffer;
use crate::sync::Arc;

/// A partition's batches. They are numbered from zero as they are opened, with no gaps.
pub trait Queue: Sized + Send + Sync + 'static {
    type Format: Format;
    /// What all the queues of one accumulator share.
    type Common: Default + Send + Sync;
    /// What a writer keeps for all its partitions.
    type Local: Default + Send + Sync;
    /// What a writer keeps for this partition. It must pin no pool memory.
    type Cache: Default + Send + Sync;
    /// What the one drainer keeps for this partition.
    type Cursor: Default + Send + Sync;

    fn new(common: &Self::Common, linger: Duration) -> Self;

    /// The steady path, which is inlined into callers: as `join`, but it may give up.
    fn join_cached(&self, cache: &mut Self::Cache, run: &RunOf<'_, Self>) -> Attempt;

    /// Appends leading records to an open batch. A batch in which not even one fits is sealed, and
    /// so is one that now has as many records as it may.
    fn join(&self, appender: Appender<'_, Self>, run: &RunOf<'_, Self>) -> Attempt {
        self.join_cached(appender.cache, run)
    }

    /// Appends at least one record: to a batch that another writer opened meanwhile if `join`
    /// would, or else to a new one.
    fn open(
        &self,
        appender: Appender<'_, Self>,
        opening: Opening,
        run: &RunOf<'_, Self>,
    ) -> Attempt;

    /// The results of the batch that took the last append made with `cache`.
    fn completion(cache: &Self::Cache) -> Option<&Arc<Completion>>;

    /// Seals every batch, and returns how many there have ever been.
    fn seal(&self) -> u64;

    /// How many records have ever been appended. It may count some that are about to be refused a
    /// place in a full batch, until that batch's successor is taken.
    fn appended(&self) -> u64;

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
    pub cache: &'w mut Q::Cache,
    pub sharing: Sharing,
}

impl<Q: Queue> Appender<'_, Q> {
    pub fn reborrow(&mut self) -> Appender<'_, Q> {
        Appender {
            local: self.local,
            cache: self.cache,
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

/// What one try at appending did.
#[derive(Clone, Copy, Default)]
pub struct Attempt {
    /// The first appended record's index in its batch.
    pub index: u32,
    /// Zero if another batch is needed.
    pub count: u32,
    pub events: Events,
}

impl Attempt {
    #[inline(always)]
    pub fn refused(events: Events) -> Self {
        Self::default().after(events)
    }

    /// With the events of the tries that came before it.
    #[inline(always)]
    pub fn after(mut self, earlier: Events) -> Self {
        self.events |= earlier;
        self
    }
}

/// What an append did that the drainer must hear of.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Events(u8);

impl Events {
    pub const NONE: Self = Self(0);
    /// It opened a batch.
    pub const OPENED: Self = Self(1);
    /// It sealed a batch that had no more room.
    pub const FILLED: Self = Self(2);
    /// It left a sealed batch that could not be taken with it inside.
    pub const VACATED: Self = Self(4);
    /// It sealed a batch that has as many records as it may, whatever room is left.
    pub const AT_MAX_COUNT: Self = Self(8);
    /// Either way of sealing.
    pub const SEALED: Self = Self(Self::FILLED.0 | Self::AT_MAX_COUNT.0);

    #[inline(always)]
    pub fn has_any(self, of: Self) -> bool {
        self.0 & of.0 != 0
    }

    #[inline(always)]
    pub fn only_if(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }
}

impl BitOr for Events {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Events {
    #[inline(always)]
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

/// What a new batch is made from. The buffer and the limit have room for the first record.
pub struct Opening {
    pub buffer: Buffer,
    pub limit: usize,
    pub partition: u32,
    pub at: Instant,
}

impl Opening {
    /// A batch with the run's leading records already in it, so that no batch is ever empty. If
    /// the attempt says `SEALED`, the caller must treat the batch so.
    pub fn fill<F: Format>(self, run: &F::Run<'_>, number: u64) -> (Taken<F>, Attempt) {
        let mut batch = OwnedBatch::new(self.buffer, self.limit, run.bounds());
        let count = batch.append(run);
        let sealed = match batch.is_at_max_count() {
            true => Events::AT_MAX_COUNT,
            false => Events::FILLED.only_if(batch.is_full()),
        };
        let attempt = Attempt {
            index: 0,
            count,
            events: Events::OPENED | sealed,
        };
        let taken = Taken {
            opened_at: self.at,
            completion: Arc::new(Completion::new(self.partition, number)),
            batch,
        };
        (taken, attempt)
    }
}

/// The batch that is next to leave, with the time that it was opened.
#[derive(Clone, Copy)]
pub enum Front {
    Empty,
    Open(Instant),
    Sealed(Instant),
    /// Sealed, with a writer still inside.
    Occupied,
}

/// A batch that one thread has to itself, with its results. What an append changes comes last,
/// next to the segmented design's lock.
#[repr(C)]
pub struct Taken<F> {
    pub opened_at: Instant,
    pub completion: Arc<Completion>,
    pub batch: OwnedBatch<F>,
}

pub enum NotTaken {
    TooLarge,
    Occupied,
}
