//! Those who wait for memory. No step here costs more than a logarithm of their number.
#![forbid(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::task::Waker;
use std::time::Instant;

use super::account::Account;
use super::budget::{Denied, Shortfall, Size};
use crate::sync::Arc;

/// Later requests have higher ones.
pub(super) type WaiterId = u64;

/// Keeps an account alive.
pub(super) type Holder = Arc<dyn AsRef<Account> + Send + Sync>;

pub(super) enum Turn {
    Waiting(Waker),
    /// It has been charged for this capacity.
    Granted(usize),
    /// The grant went uncollected. The waiter keeps its place, should it ever be polled again.
    Lapsed,
    Denied(Denied),
}

pub(super) struct Waiter {
    pub holder: Holder,
    pub size: Size,
    pub refusal: Shortfall,
    pub turn: Turn,
    /// When it was woken, if it has not been polled since. A grant's time starts at the next tick.
    pub woken_at: Option<Instant>,
}

impl Waiter {
    pub fn account(&self) -> &Account {
        (*self.holder).as_ref()
    }

    fn is_live(&self) -> bool {
        matches!(self.turn, Turn::Waiting(_) | Turn::Granted(_))
    }
}

/// Every change to a waiter is a `remove` and an `insert`, which keep the indexes.
#[derive(Default)]
pub(super) struct Line {
    waiters: BTreeMap<WaiterId, Waiter>,
    /// Those still waiting, by account.
    waiting: BTreeSet<(usize, WaiterId)>,
    /// Each account's first, by the free bytes that it is worth trying at: zero, unless it is over
    /// its share. So those that must be passed over are never walked over.
    fronts: BTreeSet<(usize, WaiterId)>,
    /// By when each was woken.
    grants: BTreeSet<(Option<Instant>, WaiterId)>,
    live: usize,
}

impl Line {
    /// Those who wait, or have a grant to collect.
    pub fn live(&self) -> usize {
        self.live
    }

    pub fn get(&self, id: WaiterId) -> &Waiter {
        &self.waiters[&id]
    }

    pub fn insert(&mut self, id: WaiterId, waiter: Waiter) {
        let account = waiter.account().id();
        self.withdraw_front(account);
        match waiter.turn {
            Turn::Waiting(_) => drop(self.waiting.insert((account, id))),
            Turn::Granted(_) => drop(self.grants.insert((waiter.woken_at, id))),
            Turn::Lapsed | Turn::Denied(_) => {}
        }
        self.live += usize::from(waiter.is_live());
        self.waiters.insert(id, waiter);
        self.fronts.extend(self.front_key(account));
    }

    pub fn remove(&mut self, id: WaiterId) -> Waiter {
        let account = self.get(id).account().id();
        self.withdraw_front(account);
        let waiter = (self.waiters.remove(&id)).expect("it was there a moment ago");
        self.waiting.remove(&(account, id));
        self.grants.remove(&(waiter.woken_at, id));
        self.live -= usize::from(waiter.is_live());
        self.fronts.extend(self.front_key(account));
        waiter
    }

    pub fn edit<T>(&mut self, id: WaiterId, change: impl FnOnce(&mut Waiter) -> T) -> T {
        let mut waiter = self.remove(id);
        let result = change(&mut waiter);
        self.insert(id, waiter);
        result
    }

    pub fn first_of(&self, account: usize) -> Option<WaiterId> {
        let mut of_account = self.waiting.range((account, 0)..=(account, WaiterId::MAX));
        of_account.next().map(|(_, id)| *id)
    }

    /// The next who may be served when `available` bytes are free: the first in line, or one that
    /// came before it and was passed over until now.
    pub fn next_within(&self, available: usize) -> Option<WaiterId> {
        let candidates = [self.fronts.first(), self.fronts.range((1, 0)..).next()];
        let worth_trying = candidates
            .into_iter()
            .flatten()
            .filter(|(at, _)| *at <= available);
        worth_trying.map(|(_, id)| *id).min()
    }

    /// The holder of a grant who was woken longest ago, and when.
    pub fn oldest_grant(&mut self, now: Instant) -> Option<(Instant, WaiterId)> {
        loop {
            match *self.grants.first()? {
                (Some(woken_at), id) => return Some((woken_at, id)),
                (None, id) => self.edit(id, |waiter| waiter.woken_at = Some(now)),
            }
        }
    }

    /// The first of each account that is being passed over.
    pub fn passed_over(&self) -> impl Iterator<Item = WaiterId> {
        self.fronts.range((1, 0)..).map(|(_, id)| *id)
    }

    pub fn is_anyone_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn all_waiting(&self) -> impl Iterator<Item = WaiterId> {
        self.waiting.iter().map(|(_, id)| *id)
    }

    fn front_key(&self, account: usize) -> Option<(usize, WaiterId)> {
        let id = self.first_of(account)?;
        match self.get(id).refusal {
            Shortfall::NoRoom => Some((0, id)),
            Shortfall::OverShare { until_available } => Some((until_available, id)),
        }
    }

    fn withdraw_front(&mut self, account: usize) {
        if let Some(key) = self.front_key(account) {
            self.fronts.remove(&key);
        }
    }
}
