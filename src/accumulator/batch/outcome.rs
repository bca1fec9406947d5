//! What appends and takes report.
#![forbid(unsafe_code)]

use std::ops::{BitOr, BitOrAssign};
use std::time::Instant;

/// Why a batch took no more records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SealReason {
    /// The next record would have taken it past its limit in bytes.
    Size,
    /// It has as many items as it may.
    Count,
    /// Its linger ended.
    Linger,
    /// A flush began.
    Flush,
    /// The accumulator was closed.
    Close,
    /// The pool was too short of memory to let it grow or linger.
    Memory,
    /// The drainer's owner took it before it was ready, as when a request had room for it.
    Taken,
    /// It could not grow, because the thread that filled its buffer was paused at that moment.
    /// Only CAS and lanes give this, rather than make another writer wait.
    PausedWriter,
}

/// Where appended records went in their batch.
#[derive(Clone, Copy, Default)]
pub struct Span {
    /// The first one's.
    pub index: u32,
    pub count: u32,
}

/// What one try at appending did.
#[derive(Clone, Copy, Default)]
pub struct Attempt {
    /// Its count is zero if nothing was appended.
    pub place: Span,
    pub events: Events,
}

impl Attempt {
    #[inline(always)]
    pub fn refused(events: Events) -> Self {
        let place = Span::default();
        Self { place, events }
    }

    #[inline(always)]
    pub fn has_appended(&self) -> bool {
        self.place.count > 0
    }

    /// With the events of the tries that came before it.
    #[inline(always)]
    pub fn after(mut self, earlier: Events) -> Self {
        self.events |= earlier;
        self
    }
}

/// What a record that found no room needs.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    NewBatch,
    /// The open batch can grow to take it, in a buffer of at least this many bytes.
    Growth(usize),
}

/// What an append did that others must hear of. It is wide so that an [`Attempt`] has no padding to copy.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Events(u32);

impl Events {
    pub const NONE: Self = Self(0);
    /// It opened a batch.
    pub const OPENED: Self = Self(1);
    /// It sealed a batch.
    pub const SEALED: Self = Self(2);
    /// It left a batch that could not be taken with it inside.
    pub const VACATED: Self = Self(4);
    /// It moved a batch to a larger buffer.
    pub const GREW: Self = Self(8);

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

/// When a batch was opened: by the clock, and among all of its accumulator's batches.
#[derive(Clone, Copy)]
pub struct Opened {
    pub at: Instant,
    pub ticket: u64,
}

/// The batch that is next to leave.
#[derive(Clone, Copy)]
pub enum Front {
    Empty,
    Open(Opened),
    Sealed(Instant),
    /// Sealed, with a writer still inside.
    Occupied,
}

/// It is a whole word, or the batch that shares a `Result` with it would be copied in odd pieces.
#[repr(usize)]
pub enum NotTaken {
    TooLarge,
    Occupied,
}
