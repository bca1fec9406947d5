//! Passes news between the sender and the callers, and takes a close through its stages. Like the
//! sender it has no socket, thread or clock, so the simulation runs it too.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Instant;

use super::transactions::TransactionTurns;
use crate::accumulator::Accumulator;
use crate::error::{Error, ErrorKind};
use crate::producer::report::outcome::PartitionChange;
use crate::producer::send::ThreadCaches;
use crate::producer::shared::Shared;
use crate::producer::shared::pending;
use crate::producer::shared::routing::Routing;
use crate::sender::{Notice, Sender};
use crate::sync::wait;

/// How many forgotten topics keep their partition count, so that growth meanwhile is still reported.
const MAX_REMEMBERED_COUNTS: usize = 10_000;

pub(crate) type PartitionHandler = Box<dyn Fn(&PartitionChange) + Send>;

pub(crate) struct Exchange<A: Accumulator> {
    shared: Arc<Shared<A>>,
    pub(crate) thread_caches: Weak<ThreadCaches<A>>,
    on_partition_change: Vec<PartitionHandler>,
    partition_counts: HashMap<Arc<str>, u32>,
    serve_pending_at: Option<Instant>,
    /// The latest of the flushes for which the sender is having its writes confirmed.
    confirming: Option<u64>,
    stage: Stage,
    transactions: Option<TransactionTurns<A>>,
}

#[derive(PartialEq)]
enum Stage {
    Open,
    /// Closing, while parked or spooled records still wait for their topics.
    Unparking,
    Draining,
    Stopped,
}

impl<A: Accumulator> Exchange<A> {
    pub fn new(
        shared: Arc<Shared<A>>,
        sender: &Sender<A>,
        on_partition_change: Vec<PartitionHandler>,
    ) -> Self {
        shared.status.lock().brokers = sender.brokers();
        Self {
            transactions: sender
                .transactions()
                .map(|_| TransactionTurns::new(shared.clone())),
            shared,
            on_partition_change,
            thread_caches: Weak::new(),
            partition_counts: HashMap::new(),
            serve_pending_at: None,
            confirming: None,
            stage: Stage::Open,
        }
    }

    /// To be called between the sender's turns. Returns when it must next be called.
    pub fn exchange(&mut self, sender: &mut Sender<A>, now: Instant) -> Option<Instant> {
        let mut must_serve_pending = self.serve_pending_at.is_some_and(|at| at <= now);
        if let Some(asks) = self.shared.pending.take_asks() {
            must_serve_pending = true;
            for (topic, (partitions, until)) in asks {
                sender.want_topic(&topic, partitions, until, now);
            }
        }
        while let Some(notice) = sender.next_notice() {
            must_serve_pending = true;
            self.handle(notice, sender, now);
        }
        self.report(sender);
        let shared = &*self.shared;
        sender.set_waiters(shared.is_flushing(), shared.is_closing(), now);
        if must_serve_pending {
            self.serve_pending_at = shared.pending.serve(
                &shared.accumulator,
                &shared.config,
                &shared.ledger,
                |topic, limit| sender.why_unknown(topic, limit),
                now,
            );
        }
        let close_deadline = shared.is_closing().then(|| self.close(sender, now));
        let of_transactions = self
            .transactions
            .as_mut()
            .and_then(|it| it.exchange(sender, now));
        close_deadline
            .flatten()
            .into_iter()
            .chain(self.serve_pending_at)
            .chain(of_transactions)
            .min()
    }

    /// Passes health checks on, and answers the flushes that wait for their writes to be confirmed.
    /// A hang-up is a notice, so it is on record by now.
    fn report(&mut self, sender: &mut Sender<A>) {
        let mut status = self.shared.status.lock();
        (status.health_checks.drain(..)).for_each(|check| sender.check_health(check));
        let asked = status.confirmations_asked;
        drop(status);
        let mut done = self.shared.confirmed.read(|done, ()| done);
        while done < asked {
            let flush = *self.confirming.get_or_insert_with(|| {
                sender.confirm_writes();
                asked
            });
            if !sender.are_writes_confirmed() {
                break;
            }
            (done, self.confirming) = (flush, None);
            self.shared.confirmed.raise(|_, ()| done);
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
                (self.thread_caches.upgrade()).inspect(|caches| caches.forget(&topic));
                shared
                    .pending
                    .ask_again(&topic, now + shared.config.delivery_timeout);
                if self.partition_counts.len() > MAX_REMEMBERED_COUNTS {
                    self.partition_counts.remove(&topic);
                }
            }
            // The transactions looks at every exchange.
            Notice::TransactionChanged => {}
            Notice::Stopped(error) => self.abort(sender, &error),
            Notice::Unconfirmed { records, error } => {
                shared.ledger.record_unconfirmed(records, &error)
            }
            Notice::BrokersChanged => shared.status.lock().brokers = sender.brokers(),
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

    /// Takes a close one step on, and returns when it must next be looked at.
    fn close(&mut self, sender: &mut Sender<A>, now: Instant) -> Option<Instant> {
        let shared = &self.shared;
        if self.stage == Stage::Open {
            self.stage = Stage::Unparking;
            // Seeing `closing` is not yet seeing the door shut on parking, so shut it here too.
            shared.refuse_sends(pending::closed());
            shared.accumulator.flush();
        }
        if self.stage == Stage::Unparking
            && !sender.awaits_spooled_topics()
            && !shared.pending.has_parked()
        {
            self.stage = Stage::Draining;
            (shared.pending).fail(None, &shared.pending.closed_error(), &shared.ledger);
            shared.accumulator.close();
        }
        let deadline =
            (shared.status.lock().close_deadline).filter(|_| self.stage != Stage::Stopped)?;
        if now < deadline {
            return Some(deadline);
        }
        let message = "the producer was closed, and its time limit passed before delivery";
        let error = Error::new(ErrorKind::Closed, message);
        self.stage = Stage::Stopped;
        shared.pending.fail(None, &error, &shared.ledger);
        sender.give_up(error);
        None
    }

    /// Fails all that has no result, and every later send.
    pub fn abort(&mut self, sender: &mut Sender<A>, error: &Error) {
        self.stage = Stage::Stopped;
        self.shared.refuse_sends(error.clone());
        self.shared.pending.fail(None, error, &self.shared.ledger);
        sender.abort(error.clone());
    }
}
