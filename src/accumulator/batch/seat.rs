//! How a thread shows that it is inside a batch without writing to a line that others use.
#![forbid(unsafe_code)]

use super::state_word::MAX_ADDERS;
use crate::sync::{self, AtomicUsize, CachePadded, Ordering};

const NO_BATCH: usize = 0;

sync::declare_per_thread!(mod seats: Seat);

/// One thread's cache line. A thread is inside one batch at a time, since no foreign code runs
/// there. Batches are named by their addresses, which stay theirs while the thread has a hold.
pub(super) struct Seat(CachePadded<Marks>);

struct Marks {
    /// Only its thread stores here.
    inside: AtomicUsize,
    /// The batch that the drainer is waiting for it to leave. Relaxed: it is only a request.
    awaited: AtomicUsize,
    index: usize,
}

impl Seat {
    fn new(index: usize) -> Self {
        Self(CachePadded::new(Marks {
            inside: AtomicUsize::new(NO_BATCH),
            awaited: AtomicUsize::new(NO_BATCH),
            index,
        }))
    }

    /// Runs `work` with a seat that no other thread has.
    #[inline(always)]
    pub fn with_own<R>(work: impl FnOnce(&'static Self) -> R) -> R {
        seats::with_own(work)
    }

    /// This thread's, if it has one already.
    #[inline(always)]
    pub fn own() -> Option<&'static Self> {
        seats::peek()
    }

    #[inline(always)]
    pub fn is_own(&self) -> bool {
        Self::own().is_some_and(|own| std::ptr::eq(own, self))
    }

    /// No other seat has it. It is below [`count`](Self::count).
    #[inline(always)]
    pub fn index(&self) -> usize {
        self.0.index
    }

    /// How many there are so far.
    pub fn count() -> usize {
        seats::len()
    }

    /// Stands for it in a set of seats. Past 64 threads, seats share bits.
    #[inline(always)]
    pub fn bit(&self) -> u64 {
        1 << (self.0.index % 64)
    }

    /// Whether its thread may claim by addition.
    #[inline(always)]
    pub fn may_add(&self) -> bool {
        self.0.index < MAX_ADDERS
    }

    #[inline(always)]
    pub fn enter(&self, batch: usize) {
        // Release: whoever sees us here knows that we have left every earlier batch.
        self.0.inside.store(batch, Ordering::Release);
    }

    /// The commit. Returns whether the drainer asked to be told.
    ///
    /// The load may pass the store, so the request can be missed while the drainer still sees us
    /// inside. A fence here would cost what the seat saves; the drainer looks again instead.
    #[inline(always)]
    pub fn leave(&self, batch: usize) -> bool {
        // Release publishes the writer's bytes to `has_left`.
        self.0.inside.store(NO_BATCH, Ordering::Release);
        self.0.awaited.load(Ordering::Relaxed) != NO_BATCH && self.take_request() == batch
    }

    #[cold]
    fn take_request(&self) -> usize {
        self.0.awaited.swap(NO_BATCH, Ordering::Relaxed)
    }

    /// For the drainer, once `batch` is closed: whether no seat in the set is inside it.
    #[inline(always)]
    pub fn have_all_left(mut set: u64, batch: usize) -> bool {
        while set != 0 {
            let mut sharing_a_bit = (set.trailing_zeros() as usize..seats::len()).step_by(64);
            if !sharing_a_bit.all(|index| seats::get(index).is_none_or(|it| it.has_left(batch))) {
                return false;
            }
            set &= set - 1;
        }
        true
    }

    /// If the thread is inside, it is asked to tell when it leaves, and is given the moment that a
    /// running thread would need.
    fn has_left(&self, batch: usize) -> bool {
        // Acquire pairs with `enter` and `leave`.
        let has_left = || self.0.inside.load(Ordering::Acquire) != batch;
        has_left()
            || (self.0.awaited.swap(batch, Ordering::Relaxed) != batch
                && sync::spin_for(|| has_left().then_some(())).is_some())
    }
}
