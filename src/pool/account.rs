//! What one partition has taken from the pool.
#![forbid(unsafe_code)]

use crate::sync::{AtomicBool, AtomicUsize, Ordering};

/// Only partitions are held to a share, and charged for their batches' bookkeeping. Everyone else
/// has one account together, in which nothing is counted.
///
/// Relaxed throughout. The budget's word orders a return before the judging of a waiter's share, and
/// other readers use these as hints.
pub(super) struct Account {
    /// A partition's accumulator.
    pub accumulator: Option<u64>,
    held: AtomicUsize,
    stalled: AtomicBool,
}

impl Account {
    pub fn new(accumulator: Option<u64>) -> Self {
        Self {
            accumulator,
            held: AtomicUsize::new(0),
            stalled: AtomicBool::new(false),
        }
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
    pub fn held(&self) -> usize {
        self.held.load(Ordering::Relaxed)
    }

    /// Returns whether a partition held nothing before.
    #[inline]
    pub fn add(&self, bytes: usize) -> bool {
        self.is_partition() && self.held.fetch_add(bytes, Ordering::Relaxed) == 0
    }

    /// Returns whether a partition holds nothing now.
    #[inline]
    pub fn subtract(&self, bytes: usize) -> bool {
        self.is_partition() && self.held.fetch_sub(bytes, Ordering::Relaxed) == bytes
    }

    #[inline]
    pub fn is_stalled(&self) -> bool {
        self.stalled.load(Ordering::Relaxed)
    }

    pub fn set_stalled(&self, stalled: bool) {
        self.stalled.store(stalled, Ordering::Relaxed);
    }
}
