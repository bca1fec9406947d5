//! One pool: the budget and the blocks, which need no lock, and the line of waiters, which has one.
#![forbid(unsafe_code)]

use std::time::Instant;

use super::account::Account;
use super::blocks::Blocks;
use super::budget::{Afterwards, Budget};
use super::state::State;
use super::timer::{Ticked, Ticker};
use crate::error::{Error, ErrorKind};
use crate::sync::{self, Arc, ArcSwap, AtomicBool, CachePadded, Gauge, Mutex, Ordering, wait};

/// What errors call the budget and the limit on a wait.
#[derive(Clone, Copy)]
pub(crate) struct Names {
    pub budget: &'static str,
    pub wait: &'static str,
}

impl Names {
    pub const PLAIN: Self = Self {
        budget: "the pool's budget",
        wait: "the time allowed",
    };
}

/// An open accumulator.
pub(crate) trait Listener: Send + Sync {
    fn on_shortage(&self);
    fn tick(&self, now: Instant);
}

/// Made in advance, so that a refusal does not go near the allocator's locks.
pub(super) struct Refusals {
    pub no_room: Error,
    pub over_share: Error,
    pub behind_waiters: Error,
}

#[derive(Default)]
pub(super) struct Figures {
    /// Appends that wait behind another of their partition, and so are not in the line yet.
    pub queued: Gauge,
    pub refusals: Gauge,
}

pub(super) struct Shared {
    pub budget: Budget,
    pub blocks: Blocks,
    pub names: Names,
    ticker: Ticker,
    pub refusals: Refusals,
    pub figures: CachePadded<Figures>,
    /// By accumulator. It is replaced under the lock.
    pub listeners: ArcSwap<Vec<(u64, Arc<dyn Listener>)>>,
    /// Copies the line's state. Relaxed: a drainer is told of a new waiter by its signal, which is
    /// raised after the store and carries it.
    has_waiters: AtomicBool,
    /// Memory came back, and whoever holds the lock or comes next must serve the line.
    is_service_due: AtomicBool,
    state: CachePadded<Mutex<State>>,
}

/// A pool, and the account that is charged.
pub(super) struct Handle {
    pub shared: Arc<Shared>,
    pub account: Account,
}

impl AsRef<Account> for Handle {
    fn as_ref(&self) -> &Account {
        &self.account
    }
}

impl Shared {
    pub fn new(budget: usize, names: Names, ticker: Ticker) -> Self {
        let refusal = |cause: &str| {
            let name = names.budget;
            let message = format!("{cause} {name} ({budget} bytes), and this call does not wait");
            Error::new(ErrorKind::PoolFull, message)
        };
        Self {
            budget: Budget::new(budget),
            blocks: Blocks::new(budget),
            names,
            ticker,
            refusals: Refusals {
                no_room: refusal("undelivered batches fill"),
                over_share: refusal("this partition's undelivered batches fill its share of"),
                behind_waiters: refusal(
                    "earlier sends to this partition still wait for its share of",
                ),
            },
            figures: CachePadded::new(Figures::default()),
            listeners: ArcSwap::from_pointee(Vec::new()),
            has_waiters: AtomicBool::new(false),
            is_service_due: AtomicBool::new(false),
            state: CachePadded::new(Mutex::new(State::new())),
        }
    }

    #[inline]
    pub fn has_waiters(&self) -> bool {
        self.has_waiters.load(Ordering::Relaxed)
    }

    pub fn announce_shortage(&self) {
        for (_, listener) in self.listeners.load_full().iter() {
            listener.on_shortage();
        }
    }

    /// Runs `change` under the lock, and wakes those it has served once the lock is released.
    pub fn update<T>(&self, change: impl FnOnce(&mut State, &Budget) -> T) -> T {
        let result = self.update_locked(self.state.lock(), change);
        self.serve_if_due();
        result
    }

    fn update_locked<T>(
        &self,
        mut state: impl std::ops::DerefMut<Target = State>,
        change: impl FnOnce(&mut State, &Budget) -> T,
    ) -> T {
        let had_waiters = state.waiter_count() > 0;
        let result = change(&mut state, &self.budget);
        state.publish_pressure(&self.budget);
        if (state.waiter_count() > 0) != had_waiters {
            self.has_waiters.store(!had_waiters, Ordering::Relaxed);
        }
        let woken = std::mem::take(&mut state.woken);
        drop(state);
        wait::wake_all(woken);
        result
    }

    /// After every release of the lock, and for a drainer that hears of a shortage.
    pub fn serve_if_due(&self) {
        // Release: a thread that sets the flag after this finds the lock free, or in other hands.
        // Acquire shows the refund of one that set it before.
        while self.is_service_due.swap(false, Ordering::AcqRel) {
            if !self.try_to_serve_all() {
                return;
            }
        }
    }

    fn leave_service_to_others(&self) {
        // It pairs both ways with `serve_if_due`.
        self.is_service_due.swap(true, Ordering::AcqRel);
    }

    /// Returns `false` if it has left that to the lock's holder.
    fn try_to_serve_all(&self) -> bool {
        let locked = self.state.try_lock().or_else(|| {
            self.leave_service_to_others();
            self.state.try_lock()
        });
        (locked.map(|state| self.update_locked(state, State::reconsider_all))).is_some()
    }
}

impl Ticked for Shared {
    fn ticker(&self) -> &Ticker {
        &self.ticker
    }

    fn tick(&self, now: Instant) {
        self.update(|state, budget| state.tick(budget, now));
        (self.listeners.load_full().iter()).for_each(|(_, listener)| listener.tick(now));
    }
}

impl Handle {
    /// It never waits for the pool's lock.
    #[inline(always)]
    pub fn refund(&self, cost: usize) {
        let afterwards = self.shared.budget.refund(&self.account, cost);
        if afterwards != Afterwards::Nothing {
            self.follow_up(afterwards);
        }
    }

    pub fn refund_without_waking(&self, cost: usize) {
        match self.shared.budget.refund(&self.account, cost) {
            Afterwards::Nothing => {}
            Afterwards::ServeLine => {
                self.shared.leave_service_to_others();
                self.shared.announce_shortage();
            }
            Afterwards::FreeAll => self.follow_up(Afterwards::FreeAll),
        }
    }

    #[cold]
    fn follow_up(&self, afterwards: Afterwards) {
        let (shared, lock) = (&*self.shared, || self.shared.state.try_lock());
        if afterwards == Afterwards::FreeAll {
            // Again, to see what the others have returned.
            shared.budget.close();
            return shared.blocks.trim();
        }
        match lock().or_else(|| sync::spin_for(lock)) {
            Some(state) => {
                shared.update_locked(state, |state, budget| {
                    state.reconsider(budget, &self.account)
                });
            }
            None if shared.try_to_serve_all() => {}
            None => return,
        }
        shared.serve_if_due();
    }
}
