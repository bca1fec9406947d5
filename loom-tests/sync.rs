//! The twin of `src/sync/`.
//!
//! Loom cannot see inside other crates, so they have stand-ins here. None orders more than the
//! real thing does, lest it hide a missing ordering in the code under test. Std's locks below are
//! only storage: a model's threads take turns on one real thread, and loom does not see them.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::{Deref, Range};
use std::task::Waker;
use std::time::{Duration, Instant};

use loom::cell::UnsafeCell;
pub(crate) use loom::sync::atomic::{AtomicU8, AtomicU16, Ordering};
pub(crate) use loom::thread::yield_now;
/// Std's, so that reference counts neither multiply the schedules nor order anything.
pub(crate) use std::sync::Arc;

pub(crate) use crate::atomics::{
    AtomicBool, AtomicI64, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize,
};
use crate::record::HEADER_LEN;
pub(crate) use crate::shipped_sync::{AtomicArc, Gauge, signal, wait, watermark};

/// All threads share one small shard, which is where they can race.
pub(crate) const POOL_SHARDS: usize = 1;
pub(crate) const SHARD_SLOTS: usize = 1;

pub(crate) fn own_shard() -> usize {
    0
}

/// One more look stands for any number.
pub(crate) fn spin_until(is_done: impl Fn() -> bool) -> bool {
    is_done()
}

/// A model must take the same path each time it is replayed, so it cannot read a clock.
pub(crate) fn has_passed(_time: Duration, _since: Instant) -> bool {
    true
}

pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

/// The shipped one is `spin`'s mutex, and adds only what to do between tries.
pub(crate) type AppendLock<T> = Mutex<T>;

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }

    pub fn try_lock(&self) -> Option<loom::sync::MutexGuard<'_, T>> {
        self.0.try_lock().ok()
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap()
    }
}

/// The real `try_lock` begins with a Relaxed load, so it can fail on a hold that has ended.
/// Loom's always sees the latest.
pub(crate) struct WakerLock {
    is_held: AtomicBool,
    waker: Mutex<Option<Waker>>,
}

impl WakerLock {
    pub fn new(waker: Option<Waker>) -> Self {
        Self {
            is_held: AtomicBool::new(false),
            waker: Mutex::new(waker),
        }
    }

    pub fn lock(&self) -> loom::sync::MutexGuard<'_, Option<Waker>> {
        let guard = self.waker.lock();
        self.is_held.store(true, Ordering::Relaxed);
        self.is_held.store(false, Ordering::Relaxed);
        guard
    }

    pub fn try_lock(&self) -> Option<loom::sync::MutexGuard<'_, Option<Waker>>> {
        let seems_free = !self.is_held.load(Ordering::Relaxed);
        seems_free.then(|| self.waker.try_lock()).flatten()
    }
}

/// An index into every value that it has held. Release and Acquire, where the real one is
/// sequentially consistent, so a load may be stale.
pub(crate) struct ArcSwap<T> {
    current: AtomicUsize,
    values: std::sync::Mutex<Vec<Arc<T>>>,
}

impl<T> ArcSwap<T> {
    pub fn from_pointee(value: T) -> Self {
        Self {
            current: AtomicUsize::new(0),
            values: vec![Arc::new(value)].into(),
        }
    }

    pub fn load_full(&self) -> Arc<T> {
        let index = self.current.load(Ordering::Acquire);
        self.values.lock().unwrap()[index].clone()
    }

    pub fn store(&self, value: Arc<T>) {
        let mut values = self.values.lock().unwrap();
        values.push(value);
        let index = values.len() - 1;
        drop(values);
        self.current.store(index, Ordering::Release);
    }
}

pub(crate) struct AtomicOptionBox<T>(AtomicU8, std::sync::Mutex<Option<Box<T>>>);

impl<T> AtomicOptionBox<T> {
    pub fn none() -> Self {
        Self(AtomicU8::new(0), None.into())
    }

    pub fn swap(&self, value: Option<Box<T>>, order: Ordering) -> Option<Box<T>> {
        self.0.swap(0, order);
        std::mem::replace(&mut self.1.lock().unwrap(), value)
    }
}

/// No epoch ends before the model does.
pub(crate) mod epoch {
    use std::cell::RefCell;

    thread_local! {
        static DEFERRED: RefCell<Vec<Box<dyn FnOnce()>>> = RefCell::default();
    }

    pub struct Guard;

    pub fn pin() -> Guard {
        Guard
    }

    impl Guard {
        pub fn defer(&self, work: impl FnOnce() + 'static) {
            DEFERRED.with_borrow_mut(|deferred| deferred.push(Box::new(work)));
        }
    }

    pub fn end() {
        DEFERRED.take().into_iter().for_each(|work| work());
    }
}

/// For one consumer, which may miss a push that does not happen before its look.
pub(crate) struct SegQueue<T> {
    pushed: AtomicUsize,
    /// How many were ever popped, and the rest.
    items: std::sync::Mutex<(usize, VecDeque<T>)>,
}

impl<T> SegQueue<T> {
    pub fn new() -> Self {
        Self {
            pushed: AtomicUsize::new(0),
            items: (0, VecDeque::new()).into(),
        }
    }

    pub fn push(&self, item: T) {
        self.pushed.fetch_add(1, Ordering::Release);
        self.items.lock().unwrap().1.push_back(item);
    }

    pub fn len(&self) -> usize {
        let pushed = self.pushed.load(Ordering::Acquire);
        pushed - self.items.lock().unwrap().0
    }

    /// Only for items that `len` has counted.
    pub fn pop(&self) -> Option<T> {
        let mut items = self.items.lock().unwrap();
        let item = items.1.pop_front()?;
        items.0 += 1;
        Some(item)
    }
}

pub(crate) struct CachePadded<T>(T);

impl<T> CachePadded<T> {
    pub fn new(value: T) -> Self {
        Self(value)
    }
}

impl<T> Deref for CachePadded<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// A lost compare-and-swap means that another thread advanced, so there is no need to yield.
pub(crate) struct Backoff;

impl Backoff {
    pub fn new() -> Self {
        Self
    }

    pub fn pause(&mut self) {}
}

#[derive(Default)]
pub(crate) struct Parker {
    woken: loom::sync::Mutex<bool>,
    changed: loom::sync::Condvar,
}

impl Parker {
    /// Loom has no clock, so any deadline is due at once. Its schedules then put the time-out
    /// before and after the wake-up. With no deadline, a lost wake-up is reported as a deadlock.
    pub fn park(&self, deadline: Option<Instant>) -> bool {
        let mut woken = self.woken.lock().unwrap();
        while !*woken && deadline.is_none() {
            woken = self.changed.wait(woken).unwrap();
        }
        std::mem::take(&mut *woken)
    }

    pub fn unpark(&self) {
        *self.woken.lock().unwrap() = true;
        self.changed.notify_one();
    }
}

loom::thread_local! {
    pub(crate) static MUST_NOT_BLOCK: Cell<bool> = Cell::new(false);
}

/// How many bytes of a body have a cell each. The header shares one, and the rest another.
const TRACKED_BYTES: usize = 48;

/// Loom reports two touches of a cell unless one happens before the other.
#[derive(Clone)]
pub(crate) struct Shadow(Arc<std::sync::Mutex<Vec<UnsafeCell<()>>>>);

fn cell_of(byte: usize) -> usize {
    (byte + 1).saturating_sub(HEADER_LEN).min(TRACKED_BYTES + 1)
}

impl Shadow {
    pub fn new(len: usize) -> Self {
        let count = len.checked_sub(1).map_or(0, |last| cell_of(last) + 1);
        let cells = (0..count).map(|_| UnsafeCell::new(()));
        Self(Arc::new(Vec::from_iter(cells).into()))
    }

    pub fn touch(&self, bytes: Range<usize>) {
        if !bytes.is_empty() {
            let cells = self.0.lock().unwrap();
            for cell in &cells[cell_of(bytes.start)..=cell_of(bytes.end - 1)] {
                cell.with_mut(|_| ());
            }
        }
    }
}
