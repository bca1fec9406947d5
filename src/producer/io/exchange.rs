//! Passes news between the sender and the callers. Like the sender it has no socket, thread or
//! clock, so the simulation runs it too.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use super::closing::CloseStage;
use super::transactions::TransactionTurns;
use crate::accumulator::Accumulator;
use crate::error::Error;
use crate::producer::report::outcome::PartitionChange;
use crate::producer::shared::promise::Promise;
use crate::producer::shared::routing::Routing;
use crate::producer::shared::{Request, Shared};
use crate::sender::{Notice, Sender};
use crate::sync::wait;

/// How many forgotten topics keep their partition count, so that growth meanwhile is still reported.
const MAX_REMEMBERED_COUNTS: usize = 10_000;

pub(crate) type PartitionHandler = Box<dyn Fn(&PartitionChange) + Send>;

pub(crate) struct Exchange<A: Accumulator> {
    shared: Arc<Shared<A>>,
    pub on_topic_forgotten: Box<dyn Fn(&str) + Send>,
    pub on_partition_change: Vec<PartitionHandler>,
    partition_counts: HashMap<Arc<str>, u32>,
    serve_pending_at: Option<Instant>,
    /// The flushes for which the sender is having its writes confirmed, and those that came later.
    confirming: Vec<Promise<()>>,
    to_confirm: Vec<Promise<()>>,
    stage: CloseStage,
    transactions: Option<TransactionTurns<A>>,
}

impl<A: Accumulator> Exchange<A> {
    pub fn new(shared: Arc<Shared<A>>, sender: &Sender<A>) -> Self {
        *shared.brokers.lock() = sender.brokers();
        Self {
            transactions: (sender.transactions()).map(|_| TransactionTurns::new(shared.clone())),
            shared,
            on_topic_forgotten: Box::new(|_| ()),
            on_partition_change: Vec::new(),
            partition_counts: HashMap::new(),
            serve_pending_at: None,
            confirming: Vec::new(),
            to_confirm: Vec::new(),
            stage: CloseStage::Open,
        }
    }

    /// To be called between the sender's turns. Returns when it must next be called.
    pub fn exchange(&mut self, sender: &mut Sender<A>, now: Instant) -> Option<Instant> {
        // Read first, so that a commit which was asked for before the close is seen before it.
        let is_closing = self.shared.lifecycle.is_closing();
        for request in self.shared.inbox.take(is_closing) {
            self.serve(request, sender, now);
        }
        while let Some(notice) = sender.next_notice() {
            self.serve_pending_at = Some(now);
            self.handle(notice, sender, now);
        }
        self.confirm_writes(sender);
        let shared = &*self.shared;
        sender.set_waiters(shared.is_flushing(), is_closing, now);
        if self.serve_pending_at.is_some_and(|at| at <= now) {
            self.serve_pending_at = shared.pending.serve(
                &shared.accumulator,
                &shared.config,
                &shared.ledger,
                |topic, limit| sender.why_unknown(topic, limit),
                now,
            );
        }
        let of_close = is_closing.then(|| self.stage.advance(shared, sender, now));
        let of_transactions =
            (self.transactions.as_mut()).map(|it| it.advance(is_closing, sender, now));
        let deadlines = [
            of_close.flatten(),
            of_transactions.flatten(),
            self.serve_pending_at,
        ];
        deadlines.into_iter().flatten().min()
    }

    fn serve(&mut self, request: Request, sender: &mut Sender<A>, now: Instant) {
        match request {
            Request::ServePending => {
                self.serve_pending_at = Some(now);
                for (topic, (partitions, until)) in self.shared.pending.take_asks() {
                    sender.want_topic(&topic, partitions, until, now);
                }
            }
            Request::CheckHealth(check) => sender.check_health(check),
            Request::ConfirmWrites(promise) => self.to_confirm.push(promise),
            Request::Transaction((transaction, call)) => {
                let turns = self
                    .transactions
                    .as_mut()
                    .expect("it has a transactional id");
                turns.serve(transaction, call, sender, now);
            }
        }
    }

    /// A hang-up is a notice, so it is on record by now.
    fn confirm_writes(&mut self, sender: &mut Sender<A>) {
        loop {
            if !self.confirming.is_empty() && !sender.are_writes_confirmed() {
                return;
            }
            self.confirming = std::mem::take(&mut self.to_confirm);
            if self.confirming.is_empty() {
                return;
            }
            sender.confirm_writes();
        }
    }

    fn handle(&mut self, notice: Notice, sender: &mut Sender<A>, now: Instant) {
        let shared = &self.shared;
        match notice {
            Notice::TopicKnown {
                topic,
                partitions,
                previous,
            } => {
                shared.pending.note_change(&topic);
                let remembered = self.partition_counts.insert(topic.clone(), partitions);
                if let Some(old_count) = previous.or(remembered).filter(|old| *old != partitions) {
                    self.announce(&topic, old_count, partitions);
                }
            }
            Notice::TopicRefused { topic, error } => {
                shared.pending.fail(Some(&topic), &error, &shared.ledger)
            }
            Notice::TopicForgotten { topic } => {
                (self.on_topic_forgotten)(&topic);
                shared
                    .pending
                    .ask_again(&topic, now + shared.config.delivery_timeout);
                if self.partition_counts.len() > MAX_REMEMBERED_COUNTS {
                    self.partition_counts.remove(&topic);
                }
            }
            // Transactions are looked at every exchange.
            Notice::TransactionChanged => {}
            Notice::Stopped(error) => self.abort(sender, &error),
            Notice::Unconfirmed { records, error } => {
                shared.ledger.record_unconfirmed(records, &error)
            }
            Notice::BrokersChanged => *shared.brokers.lock() = sender.brokers(),
        }
    }

    fn announce(&self, topic: &str, old_count: u32, new_count: u32) {
        let share_of_keys_moved =
            Routing::new(&self.shared.config, topic).share_of_keys_moved(old_count, new_count);
        let change = PartitionChange {
            topic: topic.into(),
            old_count,
            new_count,
            share_of_keys_moved,
        };
        tracing::warn!(topic, old_count, new_count, share_of_keys_moved, "{change}");
        for handler in &self.on_partition_change {
            wait::isolate(|| handler(&change));
        }
    }

    /// Fails all that has no result, and every later send.
    pub fn abort(&mut self, sender: &mut Sender<A>, error: &Error) {
        self.stage = CloseStage::Stopped;
        self.shared.refuse_sends(error.clone());
        self.shared.pending.fail(None, error, &self.shared.ledger);
        sender.abort(error.clone());
    }
}

impl<A: Accumulator> Drop for Exchange<A> {
    /// Each transaction has its outcome before the calls that ask for it are dropped.
    fn drop(&mut self) {
        self.transactions = None;
        self.shared.inbox.close();
    }
}
