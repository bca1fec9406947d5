//! Delivery: metadata, sequences, retries and deadlines.
//!
//! The sender has no socket, thread or clock. It is told [`Event`]s and the time, and answers with
//! [`Action`]s; given the same seed and inputs it does the same thing. One turn of its owner's loop
//! is [`handle`](Sender::handle) for each event, [`advance`](Sender::advance),
//! [`next_action`](Sender::next_action) until there is none, and then sleep, unless
//! [`poll_changed`](Sender::poll_changed) is ready, until [`next_deadline`](Sender::next_deadline).
//!
//! [`Sender`] only routes between the owners of the state. Each imports only those before it:
//!
//! | Module | Owns |
//! |---|---|
//! | `sequencer` | The rules that keep records once and in order. Start reading here. |
//! | `brokers` | Connections, and the requests that await replies |
//! | `producer_id` | The identity under which a numbering begins |
//! | `health` | The health checks that await an answer |
//! | `transactions` | In its place, a transactional producer's identity and its coordinators |
//! | `numbering` | Which of those two a producer has |
//! | `partition` | One partition's batches, leader, search of the log and backlog on disk |
//! | `partition_set` | The accumulator, timers, and turns at each leader |
//! | `metadata` | The cluster's id and the topics |
//! | `spooler` | When the spool is used and synced |

mod backoff;
mod brokers;
mod context;
mod health;
mod interface;
mod metadata;
#[cfg(all(test, feature = "testing"))]
mod model_check;
mod numbering;
mod partition;
mod partition_set;
#[cfg(all(test, feature = "testing"))]
pub(crate) mod probe;
mod producer_id;
mod sequencer;
mod spooler;
mod transactions;
mod verdict;

use std::sync::Arc;
use std::task::{self, Poll};
use std::time::Instant;

use bytes::Bytes;

pub(crate) use health::HealthCheck;
pub(crate) use interface::{Action, Chunk, CompressionJob, ConnectionId, Event, Notice, Traffic};
pub use interface::{BrokerState, BrokerStatus};
pub(crate) use transactions::{Command, Fate, GroupOffsets, Phase, Progress};

use crate::accumulator::{Accumulator, Drainer};
use crate::config::Config;
use crate::error::{Error, ErrorKind, Result};
use crate::metrics::Meter;
use crate::protocol::{
    BrokerCheck, InitProducerIdResponse, LogResponse, MetadataResponse, ProduceResponse,
    TransactionResponse,
};
use crate::spool::{Recovered, Reply};
use crate::stops::Stops;
use crate::time::Now;
use brokers::{BrokerEvent, BrokerId, Brokers, Lookup, Purpose, Question, Request};
use context::Context;
use health::Health;
use metadata::Metadata;
use numbering::Numbering;
use partition::{Outcome, Scope, Stop};
use partition_set::PartitionSet;
use spooler::Spooler;
use transactions::Transactions;

/// Takes an accumulator's batches to their leaders, and gives each its result.
pub(crate) struct Sender<A: Accumulator> {
    scope: Scope,
    partitions: PartitionSet<A>,
    metadata: Metadata,
    health: Health,
    spooler: Option<Spooler>,
}

impl<A: Accumulator> Sender<A> {
    /// `spooled` is what the spool holds, if the settings have one. Topics must reach the
    /// accumulator only through this sender.
    pub(crate) fn new(
        config: &Config,
        (accumulator, drainer): (A, Drainer<A>),
        (meter, partition_stops): (Meter, Option<Arc<Stops>>),
        spooled: Option<Recovered>,
        seed: u64,
        now: Now,
    ) -> Self {
        let mut cx = Context::new(config, meter, seed, now);
        Self {
            partitions: PartitionSet::new(accumulator, drainer, cx.now),
            metadata: Metadata::new(&cx),
            health: Health::default(),
            spooler: spooled.map(|found| Spooler::new(found, cx.now)),
            scope: Scope {
                brokers: Brokers::new(&mut cx),
                numbering: Numbering::new(config),
                stop: None,
                partition_stops,
                stale: Vec::new(),
                compressing: 0,
                outputs: Vec::new(),
                cx,
            },
        }
    }

    fn set_time(&mut self, now: Instant) {
        self.scope.cx.set_time(now);
        self.partitions.time_transaction_out(&mut self.scope);
    }

    /// Takes in what has happened. Batches get their results here, so callbacks run.
    pub(crate) fn handle(&mut self, event: Event, now: Instant) {
        self.set_time(now);
        let (scope, table) = (&mut self.scope, &mut self.partitions.table);
        scope.cx.has_work = true;
        // A connection that has no owner has been closed, and its news is ignored.
        let Scope { cx, brokers, .. } = scope;
        let owner = event.connection().and_then(|it| brokers.owner_of(it));
        match (event, owner) {
            (Event::Compressed(job), _) => {
                (table.edit(job.batch.partition().slot())).on_compressed(job, scope);
            }
            (Event::Spool(reply), _) => self.on_spool_reply(reply),
            (_, None) => {}
            (
                Event::Connected {
                    versions, renew_at, ..
                },
                Some(id),
            ) => brokers.on_connected(id, versions, renew_at, cx),
            (Event::Disconnected { error, .. }, Some(id)) => {
                brokers.on_disconnected(id, &error, cx)
            }
            (Event::Written { .. }, Some(id)) => {
                for sent in brokers
                    .channel(id)
                    .map_or(Vec::new(), |it| it.on_written(cx.now))
                {
                    (table.edit(sent.slot)).end_attempt(&sent, Outcome::Written, scope);
                }
            }
            (Event::Gauged { traffic, .. }, Some(id)) => {
                (brokers.channel(id).into_iter()).for_each(|it| it.on_gauged(traffic, cx.now));
            }
            (Event::Reply { frame, .. }, Some(id)) => {
                if let Err(error) = self.on_reply(id, &frame) {
                    self.scope.brokers.fail(id, &error, &mut self.scope.cx);
                }
            }
        }
        self.route();
    }

    fn on_reply(&mut self, id: BrokerId, frame: &Bytes) -> Result<()> {
        let Scope { cx, brokers, .. } = &mut self.scope;
        let Some(request) = brokers
            .channel(id)
            .map_or(Ok(None), |it| it.take_request(frame, cx))?
        else {
            return Ok(());
        };
        self.read_reply(id, &request, frame).inspect_err(|_| {
            // So that it is retried with the others when the connection is closed over this.
            let channel = self.scope.brokers.channel(id);
            channel.expect("it has answered").put_back(request);
        })
    }

    /// Fails, with nothing changed, if the reply cannot be decoded.
    fn read_reply(&mut self, id: BrokerId, request: &Request, frame: &Bytes) -> Result<()> {
        let (scope, partitions) = (&mut self.scope, &mut self.partitions);
        let Scope { cx, brokers, .. } = scope;
        match &request.purpose {
            Purpose::Produce(sent) => {
                let reply = ProduceResponse::decode(frame, request.version)?;
                brokers.on_answered(id, request, reply.throttle_ms, cx);
                partition_set::on_produced(sent, reply, &mut partitions.table, scope);
            }
            Purpose::ProducerId => {
                let reply = InitProducerIdResponse::decode(frame, request.version)?;
                brokers.on_answered(id, request, reply.throttle_ms, cx);
                let producer_id = scope.numbering.producer_id_mut().expect("it has asked");
                let result = producer_id.on_reply(id, brokers, reply, cx);
                self.after_producer_id(result);
                self.partitions.table.review(&mut self.scope);
            }
            &Purpose::Transaction { serial, api } => {
                let reply = TransactionResponse::decode(api, frame, request.version)?;
                brokers.on_answered(id, request, reply.throttle_ms, cx);
                let transactions = scope.numbering.transactions_mut().expect("they have asked");
                transactions.on_reply(serial, reply, brokers, cx);
            }
            Purpose::Log {
                lookup,
                serial,
                slots,
            } => {
                let reply = match lookup {
                    Lookup::Batches => LogResponse::of_fetch(frame, request.version)?,
                    _ => LogResponse::of_list_offsets(frame, request.version)?,
                };
                brokers.on_answered(id, request, reply.throttle_ms, cx);
                partition_set::on_looked_up((*serial, slots), &reply, &mut partitions.table, scope);
            }
            Purpose::CheckBroker => match BrokerCheck::is_denied(frame, request.version)? {
                true => brokers.on_misrouted(id, cx),
                false => brokers.on_answered(id, request, 0, cx),
            },
            Purpose::Metadata(question, asked) => {
                let mut reply = MetadataResponse::decode(frame, request.version)?;
                if self.metadata.is_misrouted(id, &reply, cx) {
                    brokers.on_misrouted(id, cx);
                    return Ok(());
                }
                reply.topics.sort_unstable_by(|a, b| a.name.cmp(&b.name));
                brokers.on_answered(id, request, reply.throttle_ms, cx);
                let spooler = self.spooler.as_mut().zip(reply.cluster_id.as_ref());
                if let Some(Err(error)) =
                    spooler.map(|(it, cluster)| it.accept_cluster(cluster, cx))
                {
                    self.lose_spool(error);
                } else if let Question::Health(serial) = *question {
                    self.health.on_reply(serial, &reply, brokers, cx);
                } else {
                    (self.metadata).on_reply(id, *question, asked, reply, partitions, scope);
                }
            }
        }
        Ok(())
    }

    fn after_producer_id(&mut self, result: Result<()>) {
        if let Err(error) = result {
            (self.partitions).fail_where(Some(&error), &mut self.scope, |it, scope| {
                it.lacks_producer_id(scope)
            });
        }
    }

    fn on_spool_reply(&mut self, reply: Reply) {
        let spooler = self.spooler.as_mut().expect("the spool is on");
        if let Err(error) =
            spooler.on_reply(reply, &self.metadata, &mut self.partitions, &mut self.scope)
        {
            self.lose_spool(error.clone());
            let table = &mut self.partitions.table;
            for slot in table.slots(|it| it.uses_spool()) {
                table.edit(slot).on_spool_failed(&error, &mut self.scope);
            }
        }
    }

    fn lose_spool(&mut self, error: Error) {
        (self.scope.cx.notices).push_back(Notice::Stopped(error.clone()));
        self.abort(error);
    }

    /// Passes on what each owner has found out to those that it concerns.
    fn route(&mut self) {
        let Self {
            scope,
            partitions,
            metadata,
            health,
            spooler,
        } = self;
        while let Some(event) = scope.brokers.next_event() {
            match event {
                BrokerEvent::Unanswered(batches, cause) => {
                    for sent in &batches {
                        let partition = partitions.table.edit(sent.slot);
                        partition.end_attempt(sent, Outcome::Unanswered(&cause), scope);
                    }
                }
                BrokerEvent::Failed(id) => {
                    metadata.refresh_everything(scope.cx.now);
                    // If it or the whole cluster keeps rejecting us, nobody should wait.
                    let broker = scope.brokers.listed(id);
                    if let Some(error) = broker.and_then(|it| it.conclusive_rejection().cloned()) {
                        partitions.fail_where(Some(&error), scope, |it, _| {
                            it.leadership().leader == Some(id)
                        });
                    }
                    if let Some(error) = scope.brokers.rejection(&scope.cx) {
                        metadata.refuse_wants(&error, &mut scope.cx);
                        health.fail_all(&error);
                        partitions.fail_where(Some(&error), scope, |it, _| {
                            it.leadership().leader.is_none()
                        });
                    }
                    (spooler.iter()).for_each(|it| it.recall(None, metadata, partitions, scope));
                }
            }
        }
        while let Some(name) = metadata.next_resized() {
            if let Some((spooler, topic)) = spooler.as_mut().zip(metadata.topic(&name))
                && let Some(count) = topic.count()
            {
                spooler.on_resized(&name, &topic.slots()[..count as usize], partitions, scope);
            }
        }
        partitions.table.refresh(scope);
        for partition in scope.stale.drain(..) {
            metadata.refresh_soon(partition.topic(), scope.cx.now);
            scope.cx.has_work = true;
        }
    }

    /// Does all that is due: timeouts first, then metadata, then a request for each connection
    /// that can take one.
    pub(crate) fn advance(&mut self, now: Now) {
        self.set_time(now.instant);
        let scope = &mut self.scope;
        scope.cx.clocks = now;
        (self.metadata).forget_idle_topics(&mut self.partitions, scope);
        scope.brokers.advance(&mut scope.cx);
        self.route();
        let scope = &mut self.scope;
        if scope.brokers.take_changed() {
            self.partitions.table.review(scope);
        }
        self.partitions.advance(scope);
        if let Some(spooler) = self.spooler.as_mut().filter(|_| scope.stop.is_none()) {
            spooler.feed(&mut self.metadata, &mut self.partitions, scope);
        }
        self.route();
        let scope = &mut self.scope;
        scope.cx.has_work = false;
        if scope.stop.is_none() {
            self.metadata.request(scope);
            self.health.advance(&mut scope.brokers, &mut scope.cx);
            if let Some(producer_id) = scope.numbering.producer_id_mut() {
                let result = producer_id.request(&mut scope.brokers, &mut scope.cx);
                self.after_producer_id(result);
            }
            // Before the batches, which could keep the coordinator's connection full.
            self.partitions.advance_transactions(&mut self.scope);
            self.route();
            self.partitions.dispatch(&mut self.scope);
            self.route();
        }
        self.partitions.note_if_drained();
        if self.partitions.is_finished() {
            self.confirm_writes();
        }
        if let Some(spooler) = &mut self.spooler
            && spooler.advance(&self.partitions, &mut self.scope)
            && !self.scope.brokers.has_unconfirmed()
        {
            self.abort(Error::new(ErrorKind::Closed, "the producer is closed"));
            (self.spooler.iter_mut()).for_each(|it| it.close(&mut self.scope.cx));
        }
    }

    /// `None` without a `transactional.id`.
    pub(crate) fn transactions(&self) -> Option<&Progress> {
        self.scope
            .numbering
            .transactions()
            .map(Transactions::progress)
    }

    pub(crate) fn transact(&mut self, command: Command, now: Instant) {
        self.set_time(now);
        let Scope { cx, numbering, .. } = &mut self.scope;
        if let Some(transactions) = numbering.transactions_mut() {
            transactions.command(command, cx);
        }
    }

    /// What a transaction's begin or end is waiting for.
    pub(crate) fn transaction_trouble(&self) -> Error {
        self.scope.stamp_trouble()
    }

    pub(crate) fn next_action(&mut self) -> Option<Action> {
        self.scope.cx.actions.pop_front()
    }

    pub(crate) fn next_notice(&mut self) -> Option<Notice> {
        self.scope.cx.notices.pop_front()
    }

    pub(crate) fn has_notices(&self) -> bool {
        !self.scope.cx.notices.is_empty()
    }

    /// Ready if another turn is needed now. Otherwise writers wake `cx` when it is.
    pub(crate) fn poll_changed(&mut self, cx: &mut task::Context<'_>) -> Poll<()> {
        let changed = self.partitions.poll_changed(cx, &self.scope);
        match self.scope.cx.has_work || !self.scope.cx.actions.is_empty() {
            true => Poll::Ready(()),
            false => changed,
        }
    }

    /// When to advance even if nothing happens. It may have passed.
    pub(crate) fn next_deadline(&mut self, now: Instant) -> Option<Instant> {
        let (scope, cx) = (&self.scope, &self.scope.cx);
        // One of these that the last turn has passed is waiting for an event, not for the clock.
        let conditions = (scope.brokers.deadlines(cx))
            .chain(self.metadata.deadlines(cx))
            .chain(self.health.deadlines())
            .chain(scope.numbering.deadlines())
            .filter(|at| *at > cx.clocks.instant && scope.stop.is_none());
        let of_spool = self.spooler.as_ref().and_then(Spooler::deadline);
        let of_partitions = self.partitions.deadline(now, scope);
        conditions.chain(of_spool).chain(of_partitions).min()
    }

    /// Whether the accumulator is closed, every batch has its result, and nothing is left to learn.
    pub(crate) fn is_finished(&self) -> bool {
        self.partitions.is_finished()
            && !self.scope.brokers.has_unconfirmed()
            && self.spooler.as_ref().is_none_or(Spooler::is_closed)
            && (self.scope.numbering.transactions()).is_none_or(Transactions::is_finished)
    }

    /// If the sender stops or finishes first, the check is not answered.
    pub(crate) fn check_health(&mut self, check: HealthCheck) {
        self.scope.cx.has_work = true;
        self.health.add(check, &mut self.scope.cx);
    }

    /// The brokers in the latest metadata, or the bootstrap addresses while there is none.
    pub(crate) fn brokers(&self) -> Vec<BrokerStatus> {
        self.scope.brokers.statuses()
    }

    /// Keeps asking for the topic until it has `partitions` partitions, or until `until`. The
    /// answer is a [`Notice`]. Asking again only extends the want.
    pub(crate) fn want_topic(&mut self, name: &str, partitions: u32, until: Instant, now: Instant) {
        self.scope.cx.set_time(now);
        self.scope.cx.has_work = true;
        self.metadata.want(name, partitions, until, &mut self.scope);
        if let Some(spooler) = &self.spooler {
            let (metadata, partitions) = (&mut self.metadata, &mut self.partitions);
            spooler.recall(Some(name), metadata, partitions, &mut self.scope);
        }
        self.route();
    }

    /// The error for a send whose wait for the topic, or for one of its partitions, has run out.
    pub(crate) fn why_unknown(&self, name: &str, limit: &str) -> Error {
        self.metadata.why_unknown(name, limit, &self.scope)
    }

    /// With `acks=0`, has each broker show that it has read all that has been written so far. If
    /// one hangs up instead, that is a [`Notice::Unconfirmed`].
    pub(crate) fn confirm_writes(&mut self) {
        self.scope.brokers.confirm_writes(&mut self.scope.cx);
    }

    pub(crate) fn are_writes_confirmed(&self) -> bool {
        !self.scope.brokers.awaits_confirmation()
    }

    /// Says who is waiting for results, for the sake of the spool.
    pub(crate) fn set_waiters(&mut self, is_flushing: bool, is_closing: bool, now: Instant) {
        if let Some(spooler) = &mut self.spooler {
            self.scope.cx.set_time(now);
            spooler.set_waiters(is_flushing, is_closing, &mut self.scope.cx);
        }
    }

    /// Whether a close should keep the accumulator open, for records that are on disk.
    pub(crate) fn awaits_spooled_topics(&self) -> bool {
        (self.spooler.as_ref()).is_some_and(|it| it.awaits_topics(&self.scope))
    }

    /// Closes the accumulator and every connection, and fails all that has no result. A batch that
    /// a writer or a compressor is still inside fails as soon as it is handed over.
    pub(crate) fn abort(&mut self, error: Error) {
        self.stop(error, false);
    }

    /// The same, but only what the spool cannot take fails.
    pub(crate) fn give_up(&mut self, error: Error) {
        self.stop(error, true);
    }

    fn stop(&mut self, error: Error, spools_first: bool) {
        let scope = &mut self.scope;
        let stop = scope.stop.get_or_insert(Stop {
            error,
            spools_first,
        });
        stop.spools_first &= spools_first;
        self.metadata.refuse_wants(&stop.error, &mut scope.cx);
        self.partitions.accumulator().close();
        self.partitions.fail_where(None, scope, |_, _| true);
        (scope.brokers).close_all("the producer has stopped", &mut scope.cx);
        if let Some((transactions, stop)) =
            scope.numbering.transactions_mut().zip(scope.stop.as_ref())
        {
            transactions.stop(&stop.error, &mut scope.brokers, &mut scope.cx);
        }
        scope.cx.has_work = true;
        self.route();
        self.partitions.note_if_drained();
    }
}
