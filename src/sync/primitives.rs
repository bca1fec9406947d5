//! The primitives that the loom models replace.

use std::cell::Cell;
use std::ops::Range;
use std::time::{Duration, Instant};

pub(crate) use arc_swap::ArcSwap;
// crossbeam's `AtomicCell` would pass the box through an integer, which loses its provenance.
pub(crate) use atomicbox::AtomicOptionBox;
pub(crate) use crossbeam::epoch;
pub(crate) use crossbeam::queue::SegQueue;
pub(crate) use crossbeam::utils::CachePadded;
pub(crate) use parking_lot::Mutex;

/// Named apart because a failed `try_lock` on it matters, which the models must know.
pub(crate) type WakerLock = Mutex<Option<std::task::Waker>>;
pub(crate) use std::sync::Arc;
pub(crate) use std::sync::atomic::{
    AtomicBool, AtomicI64, AtomicPtr, AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize,
    Ordering,
};
pub(crate) use std::thread::yield_now;

/// How many caches a pool has for its threads, and how many blocks each holds.
pub(crate) const POOL_SHARDS: usize = 16;
pub(crate) const SHARD_SLOTS: usize = 32;

/// This thread's shard. Threads that start at about the same time get different ones.
#[inline]
pub(crate) fn own_shard() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    thread_local! {
        // Relaxed: any shard will do.
        static SHARD: usize = NEXT.fetch_add(1, Ordering::Relaxed);
    }
    SHARD.with(|shard| *shard % POOL_SHARDS)
}

/// A running total, for reports and for sizing buffers. Nothing is ordered by it, so it is Relaxed
/// and the models do not search its interleavings. It wraps.
#[derive(Default)]
pub(crate) struct Gauge(AtomicU64);

impl Gauge {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Ordering::Relaxed);
    }

    pub fn subtract(&self, amount: u64) {
        self.0.fetch_sub(amount, Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// Waits a few microseconds at most for what a running thread is about to do.
pub(crate) fn spin_until(is_done: impl Fn() -> bool) -> bool {
    (0..256).any(|_| {
        std::hint::spin_loop();
        is_done()
    })
}

pub(crate) fn has_passed(time: Duration, since: Instant) -> bool {
    since.elapsed() > time
}

/// Puts one thread to sleep until another wakes it. A wake-up that comes first is kept.
#[derive(Default)]
pub(crate) struct Parker {
    woken: Mutex<bool>,
    changed: parking_lot::Condvar,
}

impl Parker {
    /// Returns `false` if the deadline came first.
    pub fn park(&self, deadline: Option<Instant>) -> bool {
        let mut woken = self.woken.lock();
        match deadline {
            Some(deadline) => drop(self.changed.wait_while_until(
                &mut woken,
                |woken| !*woken,
                deadline,
            )),
            None => self.changed.wait_while(&mut woken, |woken| !*woken),
        }
        std::mem::take(&mut *woken)
    }

    pub fn unpark(&self) {
        *self.woken.lock() = true;
        self.changed.notify_one();
    }
}

thread_local! {
    /// Set while this thread runs callbacks or delivers batches.
    pub(crate) static MUST_NOT_BLOCK: Cell<bool> = const { Cell::new(false) };
}

/// Stands for a buffer's bytes. Nothing here; in the models, a checked cell for each byte.
#[derive(Clone)]
pub(crate) struct Shadow;

impl Shadow {
    #[inline(always)]
    pub fn new(_len: usize) -> Self {
        Self
    }

    /// Declares that this thread has sole access to these bytes now.
    #[inline(always)]
    pub fn touch(&self, _bytes: Range<usize>) {}
}
