//! Those who wait for memory. No step here costs more than a logarithm of their number.
#![forbid(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::task::Waker;
use std::time::{Duration, Instant};

use super::account::Account;
use super::budget::{Denied, Refusal, Size};
use crate::sync::Arc;

/// How long a woken waiter may leave its grant uncollected before the next in line gets it.
const GRANT_LIFETIME: Duration = Duration::from_millis(100);

/// Later requests have higher ones.
pub(super) type Ticket = u64;

/// Keeps an account alive.
pub(super) type Holder = Arc<dyn AsRef<Account> + Send + Sync>;

pub(super) enum Turn {
    Waiting(Waker),
    /// It has been charged for this capacity. The pool has no clock, so the grant's time starts at
    /// the next tick.
    Granted {
        capacity: usize,
        lapses_at: Option<Instant>,
    },
    /// The grant went uncollected. The waiter keeps its place, should it ever be polled again.
    Lapsed,
    Denied(Denied),
}

pub(super) struct Waiter {
    pub holder: Holder,
    pub size: Size,
    pub refusal: Refusal,
    pub turn: Turn,
}

impl Waiter {
    pub fn account(&self) -> &Account {
        (*self.holder).as_ref()
    }

    fn lapses_at(&self) -> Option<Instant> {
        match self.turn {
            Turn::Granted { lapses_at, .. } => lapses_at,
            Turn::Waiting(_) | Turn::Lapsed | Turn::Denied(_) => None,
        }
    }

    fn is_live(&self) -> bool {
        matches!(self.turn, Turn::Waiting(_) | Turn::Granted { .. })
    }
}

/// Every change to a waiter is a `remove` and an `insert`, which keep the indexes.
#[derive(Default)]
pub(super) struct Line {
    waiters: BTreeMap<Ticket, Waiter>,
    /// Those still waiting, by account.
    waiting: BTreeSet<(usize, Ticket)>,
    /// Each account's first, by the free bytes that it is worth trying at: zero, unless it is over
    /// its share. So those that must be passed over are never walked over.
    fronts: BTreeSet<(usize, Ticket)>,
    lapses: BTreeSet<(Instant, Ticket)>,
    untimed_grants: BTreeSet<Ticket>,
    live: usize,
}

impl Line {
    /// Those who wait, or have a grant to collect.
    pub fn live(&self) -> usize {
        self.live
    }

    pub fn get(&self, ticket: Ticket) -> &Waiter {
        &self.waiters[&ticket]
    }

    pub fn insert(&mut self, ticket: Ticket, waiter: Waiter) {
        let account = waiter.account().id();
        self.withdraw_front(account);
        match waiter.turn {
            Turn::Waiting(_) => drop(self.waiting.insert((account, ticket))),
            Turn::Granted {
                lapses_at: None, ..
            } => drop(self.untimed_grants.insert(ticket)),
            _ => {}
        }
        self.lapses
            .extend(waiter.lapses_at().map(|at| (at, ticket)));
        self.live += usize::from(waiter.is_live());
        self.waiters.insert(ticket, waiter);
        self.fronts.extend(self.front_key(account));
    }

    pub fn remove(&mut self, ticket: Ticket) -> Waiter {
        let account = self.get(ticket).account().id();
        self.withdraw_front(account);
        let waiter = (self.waiters.remove(&ticket)).expect("it was there a moment ago");
        self.waiting.remove(&(account, ticket));
        self.untimed_grants.remove(&ticket);
        if let Some(at) = waiter.lapses_at() {
            self.lapses.remove(&(at, ticket));
        }
        self.live -= usize::from(waiter.is_live());
        self.fronts.extend(self.front_key(account));
        waiter
    }

    pub fn edit<T>(&mut self, ticket: Ticket, change: impl FnOnce(&mut Waiter) -> T) -> T {
        let mut waiter = self.remove(ticket);
        let result = change(&mut waiter);
        self.insert(ticket, waiter);
        result
    }

    pub fn first_of(&self, account: usize) -> Option<Ticket> {
        let mut of_account = self.waiting.range((account, 0)..=(account, Ticket::MAX));
        of_account.next().map(|(_, ticket)| *ticket)
    }

    /// The next who may be served when `available` bytes are free: the first in line, or one that
    /// came before it and was passed over until now.
    pub fn next_within(&self, available: usize) -> Option<Ticket> {
        let candidates = [self.fronts.first(), self.fronts.range((1, 0)..).next()];
        let worth_trying = candidates
            .into_iter()
            .flatten()
            .filter(|(at, _)| *at <= available);
        worth_trying.map(|(_, ticket)| *ticket).min()
    }

    /// The next whose grant has lapsed.
    pub fn next_lapsed(&mut self, now: Instant) -> Option<Ticket> {
        while let Some(ticket) = self.untimed_grants.pop_first() {
            self.edit(ticket, |waiter| {
                if let Turn::Granted { lapses_at, .. } = &mut waiter.turn {
                    *lapses_at = Some(now + GRANT_LIFETIME);
                }
            });
        }
        let (at, ticket) = self.lapses.first()?;
        (*at <= now).then_some(*ticket)
    }

    /// The first of each account that is being passed over.
    pub fn passed_over(&self) -> impl Iterator<Item = Ticket> {
        self.fronts.range((1, 0)..).map(|(_, ticket)| *ticket)
    }

    pub fn is_anyone_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn all_waiting(&self) -> impl Iterator<Item = Ticket> {
        self.waiting.iter().map(|(_, ticket)| *ticket)
    }

    fn front_key(&self, account: usize) -> Option<(usize, Ticket)> {
        let ticket = self.first_of(account)?;
        match self.get(ticket).refusal {
            Refusal::NoRoom => Some((0, ticket)),
            Refusal::OverShare { until_available } => Some((until_available, ticket)),
        }
    }

    fn withdraw_front(&mut self, account: usize) {
        if let Some(key) = self.front_key(account) {
            self.fronts.remove(&key);
        }
    }
}
