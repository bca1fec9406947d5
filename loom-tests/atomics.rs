//! Loom's atomics, with a gap in its search closed.
//!
//! Loom finds new schedules by setting each write against the last access to that atomic. A thread
//! that loads and then writes, as every compare-and-swap loop does, thereby hides another thread's
//! earlier load, and the schedule with the write first is never tried. So here each load also
//! marks a witness of its thread's, and a write marks the witnesses of the loads hidden from it.
//! The marks are Relaxed, and order nothing.
//!
//! Loom also tries each load with every old value that it may see, which multiplies the schedules of
//! code that looks at a word several times. So a model may bound the stale loads in one schedule.

use std::cell::Cell;
use std::sync::Mutex;

use loom::sync::atomic::{self, Ordering};
use loom::thread::{self, ThreadId};

use crate::parts;

/// The most that a model may have, its main one included.
pub(crate) const THREADS: usize = 3;

thread_local! {
    static STALE_LOADS_LEFT: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// At the start of each schedule. Past the bound, the schedule runs to its end with no more choices.
pub(crate) fn allow_stale_loads(most: usize) {
    STALE_LOADS_LEFT.set(most);
}

fn note_stale_load() {
    match STALE_LOADS_LEFT.get().checked_sub(1) {
        Some(left) => STALE_LOADS_LEFT.set(left),
        None => loom::skip_branch(),
    }
}

/// Numbers a model's threads as they come.
#[derive(Default)]
pub(crate) struct Threads(Mutex<Vec<ThreadId>>);

impl Threads {
    pub fn own_index(&self) -> usize {
        let (me, mut known) = (thread::current().id(), self.0.lock().unwrap());
        known
            .iter()
            .position(|other| *other == me)
            .unwrap_or_else(|| {
                known.push(me);
                known.len() - 1
            })
    }
}

#[derive(Default)]
struct Witnesses {
    marks: [atomic::AtomicBool; THREADS],
    /// Whose each mark is.
    owners: Threads,
    /// The marks of those who have loaded since the last write, the latest last.
    since_write: Mutex<Vec<usize>>,
}

impl Witnesses {
    fn around_load<T>(&self, load: impl FnOnce() -> T) -> T {
        let own = self.owners.own_index();
        self.marks[own].store(true, Ordering::Relaxed);
        let value = load();
        let since_write = &mut *self.since_write.lock().unwrap();
        since_write.retain(|mark| *mark != own);
        since_write.push(own);
        value
    }

    fn before_write(&self) {
        let own = self.owners.own_index();
        let mut hidden = std::mem::take(&mut *self.since_write.lock().unwrap());
        hidden.pop(); // Loom sees the latest for itself.
        for mark in hidden.into_iter().filter(|mark| *mark != own) {
            self.marks[mark].store(true, Ordering::Relaxed);
        }
    }
}

macro_rules! writes {
    ($value:ty: $($method:ident),*) => {$(
        pub fn $method(&self, value: $value, ordering: Ordering) -> $value {
            let old = self.for_writing().map(|atomic| atomic.$method(value, ordering));
            let latest = self.latest.$method(value, ordering);
            old.unwrap_or(latest)
        }
    )*};
}

macro_rules! atomics {
    ($($name:ident($value:ty): $($write:ident),*;)*) => {$(
        pub(crate) struct $name {
            searched: Option<(atomic::$name, Witnesses)>,
            /// Every write is made here too.
            latest: std::sync::atomic::$name,
        }

        #[allow(dead_code, reason = "not every type needs every operation")]
        impl $name {
            #[track_caller]
            pub fn new(value: $value) -> Self {
                Self::searched_if(parts::is_caller_searched(), value)
            }

            pub fn searched_if(is_searched: bool, value: $value) -> Self {
                Self {
                    searched: is_searched.then(|| (value.into(), Witnesses::default())),
                    latest: value.into(),
                }
            }

            fn for_writing(&self) -> Option<&atomic::$name> {
                let (atomic, witnesses) = self.searched.as_ref()?;
                witnesses.before_write();
                Some(atomic)
            }

            pub fn load(&self, ordering: Ordering) -> $value {
                let Some((atomic, witnesses)) = &self.searched else {
                    return self.latest.load(ordering);
                };
                let value = witnesses.around_load(|| atomic.load(ordering));
                if value != self.latest.load(ordering) {
                    note_stale_load();
                }
                value
            }

            pub fn store(&self, value: $value, ordering: Ordering) {
                self.for_writing().inspect(|atomic| atomic.store(value, ordering));
                self.latest.store(value, ordering);
            }

            pub fn compare_exchange(
                &self,
                old: $value,
                new: $value,
                set: Ordering,
                fetch: Ordering,
            ) -> Result<$value, $value> {
                let outcome = self.for_writing().map(|atomic| atomic.compare_exchange(old, new, set, fetch));
                let latest = self.latest.compare_exchange(old, new, set, fetch);
                outcome.unwrap_or(latest)
            }

            /// Loom's own loop would load unwitnessed.
            pub fn fetch_update(
                &self,
                set: Ordering,
                fetch: Ordering,
                update: impl Fn($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                let mut old = self.load(fetch);
                while let Some(new) = update(old) {
                    match self.compare_exchange(old, new, set, fetch) {
                        Ok(_) => return Ok(old),
                        Err(changed) => old = changed,
                    }
                }
                Err(old)
            }

            writes!($value: swap $(, $write)*);
        }
    )*};
}

atomics! {
    AtomicBool(bool):;
    AtomicI64(i64): fetch_max;
    AtomicU32(u32): fetch_add, fetch_sub;
    AtomicU64(u64): fetch_add, fetch_sub, fetch_and, fetch_or, fetch_xor;
    AtomicUsize(usize): fetch_add, fetch_sub, fetch_and, fetch_or;
}

/// With loom's plain atomics this fails.
#[test]
fn a_load_is_also_tried_after_another_threads_load_and_store() {
    static SAW_THE_STORE: std::sync::Once = std::sync::Once::new();
    loom::model(|| {
        let shared = std::sync::Arc::new(AtomicU64::new(0));
        let other = shared.clone();
        thread::spawn(move || {
            let old = other.load(Ordering::Relaxed);
            other.store(old + 1, Ordering::Relaxed);
        });
        if shared.load(Ordering::Relaxed) == 1 {
            SAW_THE_STORE.call_once(|| ());
        }
    });
    assert!(SAW_THE_STORE.is_completed());
}
