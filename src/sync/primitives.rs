//! The primitives that the loom models replace.

use std::cell::Cell;
use std::ops::Range;
use std::sync::{MutexGuard, PoisonError, TryLockError};
use std::time::{Duration, Instant};

pub(crate) use arc_swap::ArcSwap;
pub(crate) use crossbeam_utils::CachePadded;
pub(crate) use std::sync::Arc;
pub(crate) use std::sync::atomic::{
    AtomicBool, AtomicI64, AtomicU8, AtomicU32, AtomicU64, AtomicUsize, Ordering, fence,
};
pub(crate) use std::thread::yield_now;

/// A count of references. Most models leave its interleavings out.
pub(crate) type ReferenceCount = AtomicU32;

/// How many sets of free lists a pool has for its threads.
pub(crate) const POOL_SHARDS: usize = 16;
/// How many words of announcements share one word that sums them up.
pub(crate) const WORDS_PER_PAGE: usize = 64;

/// After a batch with this many threads and records, the next is worth striping.
pub(crate) const CONTENDED_BATCH: (u32, u32) = (2, 64);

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

/// It is never poisoned: no foreign code runs under one, so a panic there is a bug to report once.
pub(crate) struct Mutex<T>(std::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(value.into())
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn into_inner(self) -> T {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }
}

/// With loom's interface, so that the models see every access.
pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    #[inline(always)]
    pub fn new(value: T) -> Self {
        Self(value.into())
    }

    #[inline(always)]
    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut()
    }

    #[inline(always)]
    pub fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    #[inline(always)]
    pub fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}

/// A figure for reports and for choosing sizes. Nothing is ordered by it, so it is Relaxed and the
/// models do not search its interleavings. It wraps.
#[derive(Default)]
pub(crate) struct Gauge(AtomicU64);

impl Gauge {
    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Ordering::Relaxed);
    }

    #[inline]
    pub fn subtract(&self, amount: u64) {
        self.0.fetch_sub(amount, Ordering::Relaxed);
    }

    #[inline]
    pub fn set(&self, value: u64) {
        self.0.store(value, Ordering::Relaxed);
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// Waits a few microseconds at most for what a running thread is about to do.
pub(crate) fn spin_for<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    (0..256).find_map(|_| {
        std::hint::spin_loop();
        look()
    })
}

/// Before a sleep that may be short: it lets other threads run a few times, and looks after each.
pub(crate) fn yield_for<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    const YIELDS: u32 = 12;
    look().or_else(|| {
        (0..YIELDS).find_map(|_| {
            std::thread::yield_now();
            look()
        })
    })
}

pub(crate) fn has_passed(time: Duration, since: Instant) -> bool {
    since.elapsed() > time
}

/// What a thread that blocks on a future knows of that future's deadlines.
#[derive(Clone, Copy)]
pub(crate) struct Blocked {
    /// The address in the thread's waker.
    pub waker: usize,
    /// The earliest that the current poll has met.
    pub next: Option<Instant>,
    /// The latest that it has slept until.
    pub reached: Option<Instant>,
}

impl Blocked {
    pub const NOT: Self = Self {
        waker: usize::MAX,
        next: None,
        reached: None,
    };
}

thread_local! {
    /// Set while this thread runs callbacks or delivers batches.
    pub(crate) static MUST_NOT_BLOCK: Cell<bool> = const { Cell::new(false) };
    pub(crate) static BLOCKED: Cell<Blocked> = const { Cell::new(Blocked::NOT) };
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

/// Stands for a value under a [`ReferenceCount`]. Nothing here; in the models, a checked cell.
#[derive(Default)]
pub(crate) struct Witness(());

impl Witness {
    #[inline(always)]
    pub fn read(&self) {}

    #[inline(always)]
    pub fn write(&self) {}
}

/// Between two looks at what other threads must do. A yield returns at once if those wait on another
/// core, so after the first few this sleeps, which frees its own core for them.
pub(crate) fn give_way(looks: &mut u32) {
    const YIELDS: u32 = 2;
    *looks += 1;
    match *looks {
        ..=YIELDS => yield_now(),
        _ => std::thread::sleep(Duration::from_micros(100)),
    }
}
