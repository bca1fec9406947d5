//! A number that only rises, and those who wait for it to reach theirs.
//!
//! They are kept in order, so a rise wakes only those that it satisfies. A list that wakes all its
//! listeners would cost each rise in proportion to their number.

use std::collections::BTreeMap;
use std::task::{Poll, Waker};

use crate::sync::{Mutex, wait};

/// A waiter's level, and a number of its own.
type Key = (u64, u64);

/// `T` is whatever else changes with the level, under the same lock.
pub(crate) struct Watermark<T = ()>(Mutex<State<T>>);

struct State<T> {
    level: u64,
    beside: T,
    waiters: BTreeMap<Key, Waker>,
    arrivals: u64,
}

/// One wait. Its owner must [`withdraw`](Watermark::withdraw) it if it gives up.
#[derive(Debug)]
pub(crate) struct Target {
    level: u64,
    arrival: Option<u64>,
}

impl Target {
    pub fn new(level: u64) -> Self {
        let arrival = None;
        Self { level, arrival }
    }
}

impl<T: Default> Default for Watermark<T> {
    fn default() -> Self {
        Self(Mutex::new(State {
            level: 0,
            beside: T::default(),
            waiters: BTreeMap::new(),
            arrivals: 0,
        }))
    }
}

impl<T> Watermark<T> {
    pub fn read<R>(&self, look: impl FnOnce(u64, &T) -> R) -> R {
        let state = self.0.lock();
        look(state.level, &state.beside)
    }

    /// `change` returns the new level.
    pub fn raise(&self, change: impl FnOnce(u64, &mut T) -> u64) {
        let mut guard = self.0.lock();
        let state = &mut *guard;
        state.level = state.level.max(change(state.level, &mut state.beside));
        let mut woken = Vec::new();
        while let Some(first) = state.waiters.first_entry()
            && first.key().0 <= state.level
        {
            woken.push(first.remove());
        }
        drop(guard);
        wait::wake_all(woken);
    }

    pub fn poll(&self, target: &mut Target, waker: &Waker) -> Poll<()> {
        // Cloning and dropping a waker run foreign code, so both happen outside the lock.
        let waker = waker.clone();
        let mut state = self.0.lock();
        if state.level >= target.level {
            target.arrival = None;
            return Poll::Ready(());
        }
        state.arrivals += 1;
        let key = (target.level, *target.arrival.get_or_insert(state.arrivals));
        let _replaced = state.waiters.insert(key, waker);
        drop(state);
        Poll::Pending
    }

    pub fn withdraw(&self, target: &Target) {
        if let Some(arrival) = target.arrival {
            let _dropped_after_the_lock = self.0.lock().waiters.remove(&(target.level, arrival));
        }
    }

    pub async fn reaches(&self, level: u64) {
        struct Wait<'w, T>(&'w Watermark<T>, Target);

        impl<T> Drop for Wait<'_, T> {
            fn drop(&mut self) {
                self.0.withdraw(&self.1);
            }
        }

        let mut wait = Wait(self, Target::new(level));
        std::future::poll_fn(|cx| self.poll(&mut wait.1, cx.waker())).await;
    }
}
