//! What one partition has taken from the pool.
#![forbid(unsafe_code)]

use crate::sync::{AtomicUsize, Gauge, Ordering};

const STALLED: usize = 1;
const HELD_SHIFT: u32 = 1;

/// Only partitions are held to a share, and charged for their batches' bookkeeping. Everyone else
/// has one account together, in which nothing is counted.
///
/// Relaxed throughout. The budget's word orders a return before the judging of a waiter's share, and
/// other readers use these as hints.
pub(super) struct Account {
    /// A partition's accumulator.
    pub accumulator: Option<u64>,
    /// The most that it may hold. Only a stream has one.
    quota: Option<Gauge>,
    /// The bytes held, over [`STALLED`]. In one word, each change knows whether it was a stalled one's.
    word: AtomicUsize,
}

/// An account just before a change.
#[derive(Clone, Copy)]
pub(super) struct Before {
    pub held: usize,
    pub is_stalled: bool,
}

impl Before {
    #[inline(always)]
    fn of(word: usize) -> Self {
        Self {
            held: word >> HELD_SHIFT,
            is_stalled: word & STALLED != 0,
        }
    }
}

impl Account {
    pub fn new(accumulator: Option<u64>) -> Self {
        Self {
            accumulator,
            quota: None,
            word: AtomicUsize::new(0),
        }
    }

    pub fn of_stream(accumulator: u64, quota: usize) -> Self {
        let account = Self {
            quota: Some(Gauge::default()),
            ..Self::new(Some(accumulator))
        };
        account.set_quota(quota);
        account
    }

    /// Tells it from every other that is alive.
    pub fn id(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    #[inline]
    pub fn is_partition(&self) -> bool {
        self.accumulator.is_some()
    }

    #[inline]
    pub fn is_stream(&self) -> bool {
        self.quota.is_some()
    }

    #[inline]
    pub fn quota(&self) -> Option<usize> {
        self.quota.as_ref().map(|quota| quota.get() as usize)
    }

    pub fn set_quota(&self, bytes: usize) {
        self.quota.iter().for_each(|quota| quota.set(bytes as u64));
    }

    #[inline]
    pub fn held(&self) -> usize {
        self.word.load(Ordering::Relaxed) >> HELD_SHIFT
    }

    #[inline]
    pub fn add(&self, bytes: usize) -> Option<Before> {
        let add = || self.word.fetch_add(bytes << HELD_SHIFT, Ordering::Relaxed);
        self.is_partition().then(add).map(Before::of)
    }

    #[inline]
    pub fn subtract(&self, bytes: usize) -> Option<Before> {
        let subtract = || self.word.fetch_sub(bytes << HELD_SHIFT, Ordering::Relaxed);
        self.is_partition().then(subtract).map(Before::of)
    }

    #[inline]
    pub fn is_stalled(&self) -> bool {
        self.word.load(Ordering::Relaxed) & STALLED != 0
    }

    pub fn set_stalled(&self, stalled: bool) -> Before {
        Before::of(match stalled {
            true => self.word.fetch_or(STALLED, Ordering::Relaxed),
            false => self.word.fetch_and(!STALLED, Ordering::Relaxed),
        })
    }
}
