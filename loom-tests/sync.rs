//! The twin of `src/sync/`.
//!
//! Loom cannot see inside other crates, so they have stand-ins here. None orders more than the
//! real thing does, lest it hide a missing ordering in the code under test. Std's locks below are
//! only storage: a model's threads take turns on one real thread, and loom does not see them.
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::{Deref, Range};
use std::time::{Duration, Instant};

pub(crate) use loom::sync::atomic::{AtomicU8, Ordering, fence};
pub(crate) use loom::thread::yield_now;
/// Std's, so that its counts neither multiply the schedules nor order anything.
pub(crate) use std::sync::Arc;

pub(crate) use crate::atomics::{AtomicBool, AtomicI64, AtomicU32, AtomicU64, AtomicUsize};
use crate::parts::{self, COUNTS};
use crate::record::HEADER_LEN;
pub(crate) use crate::shipped_sync::{
    Blocked, Gauge, counted, fork, pile, signal, thread_slots, timer, wait, watermark,
};

/// All threads share one shard, which is where they can race.
pub(crate) const POOL_SHARDS: usize = 1;
pub(crate) const WORDS_PER_PAGE: usize = 1;

/// Any batch will do.
pub(crate) const CONTENDED_BATCH: (u32, u32) = (0, 0);

/// A model's threads run one at a time, so a count of the readings is a perfect clock.
pub(crate) mod clock {
    thread_local! {
        static READINGS: std::cell::Cell<u64> = const { std::cell::Cell::new(0) };
    }

    pub(crate) fn is_trusted() -> bool {
        true
    }

    pub(crate) fn read() -> u64 {
        READINGS.replace(READINGS.get() + 1)
    }
}

pub(crate) fn own_shard() -> usize {
    0
}

/// One more look stands for any number.
pub(crate) fn spin_for<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    look()
}

pub(crate) use spin_for as yield_for;

thread_local! {
    /// The thread, not yet started, whose values the main thread is using.
    pub(crate) static STANDING_IN_FOR: Cell<Option<usize>> = const { Cell::new(None) };
    static STATICS: RefCell<Vec<Arc<dyn Any>>> = RefCell::default();
}

/// Loom drops its own statics too late for them to use its atomics.
pub(crate) fn until_the_end<T>(value: T) -> &'static T {
    let value = Arc::new(value);
    STATICS.with_borrow_mut(|all| all.push(value.clone()));
    // SAFETY: it is dropped only by `end_execution`, after its last use.
    unsafe { &*Arc::as_ptr(&value) }
}

pub(crate) fn end_execution() {
    drop(STATICS.take());
}

/// Each of a model's threads has its value from the start.
macro_rules! declare_per_thread {
    (mod $name:ident: $type:ident) => {
        #[allow(dead_code, reason = "no user needs all of these")]
        mod $name {
            use super::$type;
            use $crate::atomics::{THREADS, Threads};

            loom::lazy_static! {
                static ref ALL: (&'static [$type; THREADS], Threads) = (
                    $crate::sync::until_the_end(std::array::from_fn($type::new)),
                    Threads::default(),
                );
            }

            pub(super) fn own() -> Option<&'static $type> {
                let own = ALL.1.own_index();
                get($crate::sync::STANDING_IN_FOR.get().unwrap_or(own))
            }

            pub(super) fn peek() -> Option<&'static $type> {
                own()
            }

            pub(super) fn with_own<R>(work: impl FnOnce(&'static $type) -> R) -> R {
                work(own().unwrap())
            }

            pub(super) fn get(index: usize) -> Option<&'static $type> {
                ALL.0.get(index)
            }

            pub(super) fn len() -> usize {
                THREADS
            }
        }
    };
}

pub(crate) use declare_per_thread;

/// It makes only what is asked for, and orders nothing.
pub(crate) struct Table<T>(std::sync::Mutex<BTreeMap<usize, Arc<T>>>);

impl<T> Table<T> {
    pub fn new() -> Self {
        Self(Default::default())
    }

    pub fn get(&self, index: usize) -> Option<&T> {
        let value = Arc::as_ptr(self.0.lock().unwrap().get(&index)?);
        // SAFETY: nothing is ever removed.
        Some(unsafe { &*value })
    }

    pub fn get_or_make(&self, index: usize, make: impl Fn(usize) -> T) -> &T {
        (self.0.lock().unwrap().entry(index)).or_insert_with(|| make(index).into());
        self.get(index).unwrap()
    }
}

pub(crate) struct ReferenceCount(AtomicU32);

impl ReferenceCount {
    pub fn new(count: u32) -> Self {
        Self(AtomicU32::searched_if(parts::is_searched(COUNTS), count))
    }
}

impl Deref for ReferenceCount {
    type Target = AtomicU32;

    fn deref(&self) -> &AtomicU32 {
        &self.0
    }
}

/// Loom reports a read and a write of it unless one happens before the other.
pub(crate) struct Witness(Option<std::sync::Mutex<loom::cell::UnsafeCell<()>>>);

impl Default for Witness {
    fn default() -> Self {
        Self::checked_if(parts::is_searched(COUNTS))
    }
}

impl Witness {
    fn checked_if(is_checked: bool) -> Self {
        Self(is_checked.then(|| loom::cell::UnsafeCell::new(()).into()))
    }

    pub fn read(&self) {
        (self.0.iter()).for_each(|cell| cell.lock().unwrap().with(|_| ()));
    }

    pub fn write(&self) {
        (self.0.iter()).for_each(|cell| cell.lock().unwrap().with_mut(|_| ()));
    }
}

/// Loom's, but for `get_mut`, whose `&mut` may rest on a count that is not modelled.
pub(crate) struct UnsafeCell<T>(Witness, std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    #[track_caller]
    pub fn new(value: T) -> Self {
        Self(
            Witness::checked_if(parts::is_caller_searched()),
            value.into(),
        )
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.1.get_mut()
    }

    pub fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        self.0.read();
        read(self.1.get())
    }

    pub fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        self.0.write();
        write(self.1.get())
    }
}

pub(crate) fn give_way(_looks: &mut u32) {
    yield_now();
}

/// A model must take the same path each time it is replayed, so it cannot read a clock.
pub(crate) fn has_passed(_time: Duration, _since: Instant) -> bool {
    true
}

/// The models tell their pools the time themselves.
pub(crate) fn wake_at(_: Instant, _: std::task::Waker) -> crate::error::Result<()> {
    Ok(())
}

pub(crate) struct Mutex<T> {
    mutex: loom::sync::Mutex<T>,
    /// A try that fails is only a load, which may be stale. Loom's never is.
    seems_held: AtomicBool,
}

/// The shipped one is `spin`'s mutex, and adds only what to do between tries.
pub(crate) type AppendLock<T> = Mutex<T>;

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self {
            mutex: loom::sync::Mutex::new(value),
            seems_held: AtomicBool::searched_if(parts::is_searched(parts::STALE_TRIES), false),
        }
    }

    pub fn lock(&self) -> Guard<'_, T> {
        self.hold(self.mutex.lock().unwrap())
    }

    pub fn into_inner(self) -> T {
        self.mutex.into_inner().unwrap()
    }

    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        let guard = (!self.seems_held.load(Ordering::Relaxed)).then(|| self.mutex.try_lock());
        Some(self.hold(guard?.ok()?))
    }

    fn hold<'m>(&'m self, guard: loom::sync::MutexGuard<'m, T>) -> Guard<'m, T> {
        self.seems_held.store(true, Ordering::Relaxed);
        Guard(guard, &self.seems_held)
    }
}

pub(crate) struct Guard<'m, T>(loom::sync::MutexGuard<'m, T>, &'m AtomicBool);

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> std::ops::DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        self.1.store(false, Ordering::Relaxed);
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
    pub fn with<T>(wait: impl FnOnce(&Arc<Self>) -> T) -> T {
        wait(&Arc::default())
    }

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
    pub(crate) static BLOCKED: Cell<Blocked> = Cell::new(Blocked::NOT);
}

/// Loom reports two touches of a cell unless one happens before the other.
#[derive(Clone)]
pub(crate) struct Shadow {
    /// The bytes that have a cell each. Those before share one, and those after another.
    tracked: Range<usize>,
    /// Each is made when it is first touched.
    cells: Arc<std::sync::Mutex<Vec<Option<loom::cell::UnsafeCell<()>>>>>,
}

impl Shadow {
    pub fn new(len: usize) -> Self {
        Self {
            tracked: HEADER_LEN..len.clamp(HEADER_LEN, 224),
            cells: Arc::default(),
        }
    }

    /// A pool that is not searched orders nothing, so its buffers start afresh.
    #[track_caller]
    pub fn touch(&self, bytes: Range<usize>) {
        let cell_of =
            |byte: usize| (byte.min(self.tracked.end) + 1).saturating_sub(self.tracked.start);
        let mut cells = self.cells.lock().unwrap();
        if !parts::is_caller_searched() {
            cells.clear();
        } else if !bytes.is_empty() {
            let end = cell_of(bytes.end - 1) + 1;
            if cells.len() < end {
                cells.resize_with(end, || None);
            }
            for cell in &mut cells[cell_of(bytes.start)..end] {
                cell.get_or_insert_with(|| loom::cell::UnsafeCell::new(()))
                    .with_mut(|_| ());
            }
        }
    }
}
