//! Everything under the pool's lock: who gets the budget's bytes next.
#![forbid(unsafe_code)]

use std::collections::BTreeSet;
use std::task::{Poll, Waker};
use std::time::Instant;

use super::account::Account;
use super::budget::{Asker, Budget, Denied, Pressure, Shortfall, Size};
use super::line::{Holder, Line, Turn, Waiter, WaiterId};
use crate::sync::wait::{GRACE, ROLL_CALL_AFTER};

/// The capacity that has been charged for, or why none has.
pub(super) type Outcome = Result<usize, Denied>;

pub(super) struct State {
    /// Wakers run foreign code, so they are collected here and woken after the lock is released.
    pub woken: Vec<Waker>,
    pub waits: u64,
    /// The open accumulators.
    accumulators: BTreeSet<u64>,
    last_accumulator: u64,
    line: Line,
    last_roll_call: Option<Instant>,
    /// What the budget's word says.
    pressure: Pressure,
    closed: bool,
}

impl State {
    pub fn new() -> Self {
        Self {
            woken: Vec::new(),
            waits: 0,
            accumulators: BTreeSet::new(),
            last_accumulator: 0,
            line: Line::default(),
            last_roll_call: None,
            pressure: Pressure::None,
            closed: false,
        }
    }

    pub fn waiter_count(&self) -> usize {
        self.line.live()
    }

    /// After every change.
    pub fn publish_pressure(&mut self, budget: &Budget) {
        let pressure = match self.line.next_within(0) {
            Some(_) => Pressure::NoRoom,
            None if self.line.is_anyone_waiting() => Pressure::OverShare,
            None => Pressure::None,
        };
        self.set_pressure(budget, pressure);
    }

    fn set_pressure(&mut self, budget: &Budget, pressure: Pressure) {
        if pressure != self.pressure {
            budget.change_pressure(std::mem::replace(&mut self.pressure, pressure), pressure);
        }
    }

    /// Before a try that may end in a wait, so that any refund which it misses serves the line.
    fn watch_refunds(&mut self, budget: &Budget) {
        if self.pressure == Pressure::None {
            self.set_pressure(budget, Pressure::OverShare);
        }
    }

    /// Charges the waiter, or puts it in the line. It never passes its own account's waiter, nor
    /// anyone who waits for room.
    pub fn enter(
        &mut self,
        budget: &Budget,
        (holder, size): (Holder, Size),
        waker: &mut Waker,
    ) -> Result<Outcome, WaiterId> {
        self.watch_refunds(budget);
        let account = (*holder).as_ref();
        let outcome = match (self.line.first_of(account.id())).or(self.line.next_within(0)) {
            _ if self.is_closed_to(account) => Err(Denied::Closed),
            // It is judged when it comes to the front.
            Some(_) => Err(Denied::Refused(Shortfall::NoRoom)),
            None => budget.charge(account, size, Asker::Waiter),
        };
        let Err(Denied::Refused(refusal)) = outcome else {
            return Ok(outcome);
        };
        let waiter = Waiter {
            holder,
            size,
            refusal,
            turn: waiting(waker),
            woken_at: None,
        };
        self.waits += 1;
        self.line.insert(self.waits, waiter);
        Err(self.waits)
    }

    /// Takes back a grant that never became a buffer.
    pub fn refund(&mut self, budget: &Budget, account: &Account, capacity: usize) {
        budget.refund(account, budget.cost(account, capacity));
        self.reconsider(budget, account);
    }

    /// Serves the line after a change in what `account` may have.
    pub fn reconsider(&mut self, budget: &Budget, account: &Account) {
        if account.is_stream() && account.is_stalled() {
            // Stalled streams share a limit.
            return self.reconsider_all(budget);
        }
        self.forget_thresholds(self.line.first_of(account.id()));
        self.serve(budget);
    }

    /// The same, when it is not known whose account has changed.
    pub fn reconsider_all(&mut self, budget: &Budget) {
        self.forget_thresholds(Vec::from_iter(self.line.passed_over()));
        self.serve(budget);
    }

    fn forget_thresholds(&mut self, ids: impl IntoIterator<Item = WaiterId>) {
        for id in ids {
            (self.line).edit(id, |waiter| waiter.refusal.forget_threshold());
        }
    }

    /// A ready result takes the id out of the line. `waker` is swapped with the one that is no
    /// longer needed, which may own a task that owns a buffer, and so must outlive the lock.
    pub fn poll(&mut self, budget: &Budget, id: WaiterId, waker: &mut Waker) -> Poll<Outcome> {
        let closed = self.is_closed_to(self.line.get(id).account());
        self.line.edit(id, |waiter| {
            waiter.woken_at = None;
            match &mut waiter.turn {
                Turn::Waiting(known) => std::mem::swap(known, waker),
                Turn::Lapsed if closed => waiter.turn = Turn::Denied(Denied::Closed),
                Turn::Lapsed => {
                    waiter.refusal.forget_threshold();
                    waiter.turn = waiting(waker);
                }
                Turn::Granted(_) | Turn::Denied(_) => {}
            }
        });
        self.serve(budget);
        match self.line.get(id).turn {
            Turn::Waiting(_) => Poll::Pending,
            _ => Poll::Ready(self.leave(budget, id)),
        }
    }

    /// Leaves the line with whatever the id has earned so far.
    pub fn leave(&mut self, budget: &Budget, id: WaiterId) -> Outcome {
        let waiter = self.line.remove(id);
        match waiter.turn {
            Turn::Granted(capacity) => return Ok(capacity),
            Turn::Denied(denied) => return Err(denied),
            Turn::Waiting(waker) => self.woken.push(waker),
            Turn::Lapsed => {}
        }
        self.serve(budget);
        Err(Denied::Refused(waiter.refusal))
    }

    /// Grants memory in id order, passing over only those who have had their share.
    fn serve(&mut self, budget: &Budget) {
        if self.line.is_anyone_waiting() {
            self.watch_refunds(budget);
        }
        while let Some(id) = self.line.next_within(budget.available()) {
            let waiter = self.line.get(id);
            match budget.charge(waiter.account(), waiter.size, Asker::Waiter) {
                Ok(capacity) => self.end_wait(id, Turn::Granted(capacity)),
                Err(Denied::Closed) => self.end_wait(id, Turn::Denied(Denied::Closed)),
                Err(Denied::Refused(refusal)) => {
                    self.line.edit(id, |waiter| waiter.refusal = refusal);
                    if refusal == Shortfall::NoRoom {
                        return;
                    }
                }
            }
        }
    }

    /// Takes back grants that nobody collects.
    pub fn tick(&mut self, budget: &Budget, now: Instant) {
        while let Some((woken_at, id)) = self.line.oldest_grant(now) {
            if woken_at + ROLL_CALL_AFTER <= now && self.last_roll_call < Some(woken_at) {
                self.call_roll(now);
            }
            if now < woken_at + GRACE {
                return;
            }
            let (holder, turn) = self.line.edit(id, |waiter| {
                (
                    waiter.holder.clone(),
                    std::mem::replace(&mut waiter.turn, Turn::Lapsed),
                )
            });
            if let Turn::Granted(capacity) = turn {
                self.refund(budget, (*holder).as_ref(), capacity);
            }
        }
    }

    /// Wakes all who wait, so that those who are never polled again do not each hold a grant in turn.
    fn call_roll(&mut self, now: Instant) {
        self.last_roll_call = Some(now);
        for id in Vec::from_iter(self.line.all_waiting()) {
            self.line.edit(id, |waiter| {
                if let Turn::Waiting(waker) = &mut waiter.turn {
                    self.woken
                        .push(std::mem::replace(waker, Waker::noop().clone()));
                    waiter.woken_at.get_or_insert(now);
                }
            });
        }
    }

    pub fn close(&mut self, budget: &Budget) {
        self.closed = true;
        budget.close();
        self.turn_away();
    }

    pub fn admit(&mut self) -> u64 {
        self.last_accumulator += 1;
        self.accumulators.insert(self.last_accumulator);
        self.last_accumulator
    }

    /// Removes an accumulator that has closed, and turns its waiters away. The pool may serve others.
    pub fn dismiss(&mut self, budget: &Budget, accumulator: u64) {
        self.accumulators.remove(&accumulator);
        self.turn_away();
        self.serve(budget);
    }

    fn turn_away(&mut self) {
        let is_shut_out = |id: &_| self.is_closed_to(self.line.get(*id).account());
        for id in Vec::from_iter(self.line.all_waiting().filter(is_shut_out)) {
            self.end_wait(id, Turn::Denied(Denied::Closed));
        }
    }

    fn end_wait(&mut self, id: WaiterId, turn: Turn) {
        let before = (self.line).edit(id, |waiter| std::mem::replace(&mut waiter.turn, turn));
        if let Turn::Waiting(waker) = before {
            self.woken.push(waker);
        }
    }

    fn is_closed_to(&self, account: &Account) -> bool {
        self.closed
            || (account.accumulator)
                .is_some_and(|accumulator| !self.accumulators.contains(&accumulator))
    }
}

fn waiting(waker: &mut Waker) -> Turn {
    Turn::Waiting(std::mem::replace(waker, Waker::noop().clone()))
}
