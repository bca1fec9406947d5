//! A value for each live thread, which others can reach by a small index.
//!
//! Values are never freed: one that an ended thread leaves goes to the next thread that starts.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::LocalKey;

use super::Table;

pub(crate) struct Registry<T> {
    entries: Table<(AtomicBool, T)>,
    /// Relaxed: whoever has heard from a thread has seen its index counted.
    len: AtomicUsize,
    make: fn(usize) -> T,
}

/// While it lives, no other thread has this value for its own.
pub(crate) struct Lease<T: 'static> {
    entry: &'static (AtomicBool, T),
    shortcut: Option<&'static LocalKey<Cell<Option<&'static T>>>>,
}

impl<T> Registry<T> {
    pub const fn new(make: fn(usize) -> T) -> Self {
        Self {
            entries: Table::new(),
            len: AtomicUsize::new(0),
            make,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&T> {
        self.entries.get(index).map(|(_, value)| value)
    }

    /// The free value with the lowest index. `shortcut` holds it for as long as the lease lives.
    #[cold]
    pub fn lease(
        &'static self,
        shortcut: Option<&'static LocalKey<Cell<Option<&'static T>>>>,
    ) -> Lease<T> {
        let make = |index| (AtomicBool::new(false), (self.make)(index));
        let (index, entry) = (0..)
            .map(|index| (index, self.entries.get_or_make(index, make)))
            // Acquire pairs with the drop of the last lease.
            .find(|(_, (is_leased, _))| {
                !is_leased.load(Ordering::Relaxed) && !is_leased.swap(true, Ordering::Acquire)
            })
            .expect("the indexes have no end");
        self.len.fetch_max(index + 1, Ordering::Relaxed);
        shortcut.inspect(|shortcut| shortcut.set(Some(&entry.1)));
        Lease { entry, shortcut }
    }
}

impl<T> Lease<T> {
    pub fn value(&self) -> &'static T {
        &self.entry.1
    }
}

impl<T> Drop for Lease<T> {
    fn drop(&mut self) {
        self.shortcut.inspect(|shortcut| shortcut.set(None));
        self.entry.0.store(false, Ordering::Release);
    }
}

/// Declares a private module whose functions reach the threads' values of a type with `new(index)`.
macro_rules! declare_per_thread {
    (mod $name:ident: $type:ident) => {
        #[allow(dead_code, reason = "no user needs all of these")]
        mod $name {
            use std::cell::Cell;

            use super::$type;
            use $crate::sync::per_thread::{Lease, Registry};

            static ALL: Registry<$type> = Registry::new($type::new);

            thread_local! {
                static SHORTCUT: Cell<Option<&'static $type>> = const { Cell::new(None) };
                static LEASE: Lease<$type> = ALL.lease(Some(&SHORTCUT));
            }

            /// This thread's, if it has one already.
            #[inline(always)]
            pub(super) fn peek() -> Option<&'static $type> {
                SHORTCUT.get()
            }

            /// This thread's, unless the thread is ending.
            #[inline(always)]
            pub(super) fn own() -> Option<&'static $type> {
                peek().or_else(|| LEASE.try_with(Lease::value).ok())
            }

            /// Runs `work` on this thread's, or on one that is borrowed if the thread is ending.
            #[inline(always)]
            pub(super) fn with_own<R>(work: impl FnOnce(&'static $type) -> R) -> R {
                let mut borrowed = None;
                work(own().unwrap_or_else(|| borrowed.insert(ALL.lease(None)).value()))
            }

            #[inline]
            pub(super) fn get(index: usize) -> Option<&'static $type> {
                ALL.get(index)
            }

            /// The most threads that have had one at the same time.
            #[inline]
            pub(super) fn len() -> usize {
                ALL.len()
            }
        }
    };
}

pub(crate) use declare_per_thread;
