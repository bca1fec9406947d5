//! A producer, a cluster and the network between them, on one clock.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use super::client::Client;
use super::disk::Spool;
use super::faults::Faults;
use super::ledger::{Ledger, RecordId, Sent, Turn, value_of};
use super::network::{Dial, Network};
use super::settings::secs;
use crate::accumulator::{Accumulator, Delivery, Writer};
use crate::config::Config;
use crate::error::{Error, ErrorKind, Result};
use crate::producer::{Arrival, Parking, Readiness};
use crate::record::{Compressor, Record, Stamp};
use crate::sender::probe::Sabotage;
use crate::sender::{Action, Chunk, Event, Notice};
use crate::stops::Ticket;
use crate::sync::wait::Wait;
use crate::testing::cluster::Cluster;
use crate::time::Now;

/// More steps than this at one instant is a sender that spins.
const MAX_STEPS_AT_ONE_TIME: u32 = 20_000;
const START_UNIX_MS: i64 = 1_700_000_000_000;

pub struct World<A: Accumulator> {
    pub now: Instant,
    pub started_at: Instant,
    /// Added to the wall clock.
    pub clock_step_ms: i64,
    /// How far the brokers' clock is ahead of the producer's.
    pub skew_ms: i64,
    /// How much older than the wall clock the records' timestamps are.
    pub record_age_ms: i64,
    pub cluster: Cluster,
    pub network: Network,
    pub faults: Faults,
    pub client: Client<A>,
    pub ledger: Ledger,
    pub spool: Option<Spool>,
    pub sabotage: Option<Sabotage>,
    /// Prints every event and action.
    pub is_traced: bool,
    steps_at_this_time: u32,
}

impl<A: Accumulator> World<A> {
    pub fn new(cluster: Cluster, config: Config, mut faults: Faults) -> Self {
        let now = Instant::now();
        let mut network = Network::default();
        network.compressor = Some(Compressor::new(config.compression).unwrap());
        Self {
            now,
            started_at: now,
            clock_step_ms: 0,
            skew_ms: 0,
            record_age_ms: 0,
            cluster,
            network,
            client: Client::new(
                config,
                None,
                faults.rng.u64(..),
                Now {
                    instant: now,
                    unix_ms: START_UNIX_MS,
                },
            ),
            faults,
            ledger: Ledger::new(),
            spool: None,
            sabotage: None,
            is_traced: false,
            steps_at_this_time: 0,
        }
    }

    /// Replaces the producer. The old one's unfinished records fail as abandoned.
    pub fn restart_producer(&mut self, config: Config, spooled: Option<crate::spool::Recovered>) {
        let (shared, killed) = (
            &self.client.shared,
            Error::new(ErrorKind::Abandoned, "killed"),
        );
        shared.pending.fail(None, &killed, &shared.ledger);
        self.network.drop_client();
        self.network.compressor = Some(Compressor::new(config.compression).unwrap());
        self.client = Client::new(config, spooled, self.faults.rng.u64(..), self.clock());
        self.ledger.collect(self.now);
    }

    pub fn trace(&self, what: std::fmt::Arguments<'_>) {
        if self.is_traced {
            println!("{:>12.3?} {what}", self.now - self.started_at);
        }
    }

    pub fn clock(&self) -> Now {
        let elapsed = (self.now - self.started_at).as_millis() as i64;
        Now {
            instant: self.now,
            unix_ms: START_UNIX_MS + elapsed + self.clock_step_ms,
        }
    }

    /// As a send does when it cannot go ahead.
    pub fn want(&mut self, topic: &str, partitions: u32) {
        let until = self.now + self.client.config.max_block;
        (self.client.sender).want_topic(topic, partitions, until, self.now);
        self.client.wake();
    }

    /// Appends without waiting. `None` for the partition leaves the choice to the accumulator.
    pub fn try_send(
        &mut self,
        topic: &str,
        partition: Option<u32>,
        len: usize,
        has_key: bool,
    ) -> Result<RecordId> {
        // No record passes those that are parked. Only partition 0 is sure to exist.
        let Client {
            shared,
            accumulator,
            ..
        } = &self.client;
        if shared.pending.has_parked()
            && !matches!(
                shared.pending.readiness(accumulator, topic),
                Readiness::Ready(_)
            )
        {
            return self.park(topic, 0, len);
        }
        let (value, clock) = (value_of(self.ledger.records.len(), len), self.clock());
        let mut record = Record::new(&value).timestamp(clock.unix_ms - self.record_age_ms);
        record.key = has_key.then_some(b"k");
        let ticket = self.client.ticket();
        let Some(writer) = self.client.writers.get_mut(topic) else {
            self.want(topic, 1);
            return Err(Error::new(ErrorKind::UnknownTopic, "no metadata yet"));
        };
        let appended = append(writer, ticket.as_ref(), partition, &record, &clock);
        self.accept(topic, partition, len, ticket, appended)
    }

    /// As a send that cannot wait does, with a topic that may not be known yet.
    pub fn park(&mut self, topic: &str, partition: u32, len: usize) -> Result<RecordId> {
        let (value, clock) = (value_of(self.ledger.records.len(), len), self.clock());
        let mut record = Record::new(&value)
            .key("k")
            .timestamp(clock.unix_ms - self.record_age_ms);
        record.partition = Some(partition);
        let (shared, ticket) = (&self.client.shared, self.client.ticket());
        let park = || {
            let (ticket, name) = (ticket.as_ref(), &topic.into());
            ticket.map_or(Ok(()), |it| it.admit(topic, Some(partition), || ()))?;
            let arrival = Arrival {
                record: &record,
                routed: None,
                ticket,
                now: &clock,
                wait: Wait::Never,
                wants_result: true,
            };
            match shared.pending.park(&shared.accumulator, name, &arrival)? {
                Parking::Parked(delivery) => {
                    Ok((partition, delivery.expect("a result was asked for")))
                }
                Parking::NoRoom(error) => Err(error),
                Parking::NotNeeded(mut clear) => {
                    append(&mut clear.writer, ticket, Some(partition), &record, &clock)
                }
            }
        };
        let parked = park();
        self.accept(topic, Some(partition), len, ticket, parked)
    }

    /// Enters a record in the ledger, or its refusal.
    fn accept(
        &mut self,
        topic: &str,
        target: Option<u32>,
        len: usize,
        ticket: Option<Ticket>,
        outcome: Result<(u32, Delivery)>,
    ) -> Result<RecordId> {
        let (partition, delivery) = outcome.inspect_err(|error| {
            ticket.inspect(|it| it.refuse(topic, target, error));
            self.ledger.note(topic, Turn::Refused(target));
        })?;
        let sent = Sent {
            topic: topic.into(),
            partition,
            len,
            accepted_at: self.now,
            result: None,
        };
        Ok(self.ledger.accept(sent, delivery))
    }

    /// Runs until a call of the producer's returns, or for `limit`.
    fn run_call<T>(&mut self, limit: Duration, call: impl Future<Output = T>) -> Option<T> {
        let (mut call, mut polled) = (pin!(call), Poll::Pending);
        self.run_until(limit, |_| {
            polled = call.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            polled.is_ready()
        });
        match polled {
            Poll::Ready(result) => Some(result),
            Poll::Pending => None,
        }
    }

    /// `false` if `limit` was not enough.
    pub fn resume(&mut self, topic: &str, limit: Duration) -> bool {
        let shared = self.client.shared.clone();
        let result = self.run_call(limit, shared.resume(topic));
        result
            .map(|it| it.unwrap())
            .inspect(|()| self.ledger.note(topic, Turn::Resumed))
            .is_some()
    }

    pub fn check_health(&mut self, topics: &[&str], timeout: Duration) -> Result<()> {
        let shared = self.client.shared.clone();
        let check = shared.check_health(topics, timeout, self.now);
        self.run_call(timeout, check)
            .expect("the health check is late")
    }

    /// Flushes as the producer does, for at most `limit`. `false` if that was not enough.
    pub fn flush(&mut self, limit: Duration) -> bool {
        let shared = self.client.shared.clone();
        let is_done = self.run_call(limit, shared.flush()).is_some();
        assert!(
            !is_done || self.ledger.unresolved == 0,
            "the flush was early"
        );
        is_done
    }

    /// Closes as the producer does, and returns how long that took.
    pub fn close(&mut self, limit: Duration) -> Duration {
        let started = self.now;
        self.client.shared.begin_close(Some(started + limit));
        let has_stopped = self.run_until(limit + secs(1), |world| world.client.has_stopped());
        assert!(has_stopped, "the close is stuck");
        assert_eq!(
            self.ledger.unresolved, 0,
            "the close left records with no result"
        );
        for notice in &self.client.notices {
            if let Notice::Unconfirmed { records, .. } = notice {
                self.ledger.may_be_lost += records;
            }
        }
        self.now - started
    }

    pub fn expire_producers(&mut self) {
        (self.cluster).expire_producers(self.clock().unix_ms + self.skew_ms);
    }

    /// Every broker is formatted anew, and the topics are created again. Another producer gets the
    /// id that ours had, and sends batches that ours could be taken to repeat.
    pub fn format_cluster(&mut self, id: &str) {
        self.network.drop_stragglers();
        (0..self.cluster.view.brokers.len()).for_each(|id| self.network.cut(id, self.now));
        self.cluster.tend_transactions(self.now, true);
        self.cluster.transactions.by_id.clear();
        let (now, cluster) = (self.clock().unix_ms, &mut self.cluster);
        for (name, topic) in cluster.view.topics.clone() {
            cluster.create_topic(&name, topic.leaders.len());
            for partition in 0..topic.leaders.len() as u32 {
                let mut arrivals = cluster.arrivals.iter();
                let last = arrivals.rfind(|it| it.topic == name && it.partition == partition);
                let Some(last) = last
                    .map(|it| it.stamp)
                    .filter(|it| *it != Stamp::NONE && !it.transactional)
                else {
                    continue;
                };
                for sequence in last.sequence..last.sequence + 5 {
                    cluster
                        .log(&name, partition)
                        .append_foreign(Stamp { sequence, ..last }, now);
                }
            }
        }
        cluster.id = id.into();
        cluster.formatted_at = cluster.history.len();
    }

    pub fn stop_broker(&mut self, id: usize) {
        self.cluster.edit().brokers[id].is_up = false;
        self.network.cut(id, self.now);
        // The services that report duplicates are not Kafka, and have no such snapshot.
        if !self.cluster.reports_duplicates {
            self.cluster.logs.values_mut().for_each(|log| log.reload());
        }
    }

    pub fn start_broker(&mut self, id: usize) {
        self.cluster.edit().brokers[id].is_up = true;
    }

    pub fn run_for(&mut self, time: Duration) {
        self.run_until(time, |_| false);
    }

    /// Runs until `is_done`, and returns `true`, or until `limit` has passed.
    pub fn run_until(&mut self, limit: Duration, mut is_done: impl FnMut(&Self) -> bool) -> bool {
        let end = self.now + limit;
        while !is_done(self) {
            let network = self.network.next_time(&self.cluster);
            let times = network.into_iter().chain(self.client.next_time(self.now));
            let spool = self.spool.as_ref().and_then(|spool| spool.next_time());
            let times = times.chain(spool);
            let Some(next) = times.min().filter(|next| *next <= end) else {
                self.set_time(end);
                return false;
            };
            self.set_time(next);
            if spool.is_some_and(|at| at <= self.now) {
                self.step_spool();
                self.ledger.collect(self.now);
                continue;
            }
            // Events of one instant arrive together, as they do from a poll.
            if network.is_some_and(|at| at <= self.now) {
                self.step_network();
            } else {
                self.turn();
            }
            self.ledger.collect(self.now);
        }
        true
    }

    fn set_time(&mut self, time: Instant) {
        self.steps_at_this_time += 1;
        if time > self.now {
            (self.now, self.steps_at_this_time) = (time, 0);
        }
        assert!(
            self.steps_at_this_time < MAX_STEPS_AT_ONE_TIME,
            "the sender spins"
        );
    }

    fn step_network(&mut self) {
        let arrived = self.cluster.arrivals.len();
        let event = (self.network).step(&mut self.cluster, &mut self.faults, self.now);
        for arrival in &self.cluster.arrivals[arrived..] {
            self.trace(format_args!("{arrival}"));
        }
        if let Some(event) = event {
            self.trace(format_args!("{:.150}", Brief(&event)));
            self.client.sender.handle(event, self.now);
            self.client.wake();
        }
    }

    fn step_spool(&mut self) {
        let work = self.faults.short_time() / 2;
        let spool = self.spool.as_mut().expect("the spool is on");
        if let Some(reply) = spool.step(self.now, work) {
            self.trace(format_args!("{:.230}", Brief(&reply)));
            self.client.sender.handle(Event::Spool(reply), self.now);
            self.client.wake();
        }
    }

    fn turn(&mut self) {
        if let Some(sabotage) = self.sabotage {
            self.client.sender.sabotage(sabotage);
        }
        self.client.advance(self.clock());
        while let Some(action) = self.client.sender.next_action() {
            self.trace(format_args!("{:.230}", Brief(&action)));
            self.carry_out(action);
        }
        self.client.sleep(self.now);
        let pool = self.client.accumulator.pool().stats();
        assert!(pool.in_use + pool.cached <= pool.budget, "{pool:?}");
    }

    fn carry_out(&mut self, action: Action) {
        let now = self.now;
        match action {
            Action::Connect {
                connection,
                address,
                timeout,
            } => {
                let dial = Dial {
                    cluster: &self.cluster,
                    faults: &mut self.faults,
                    now,
                };
                self.network
                    .connect(connection, address.port, timeout, dial);
            }
            Action::Write { connection, chunks } => {
                if let (Some(Sabotage::LeakBuffers), Some(Chunk::Bytes(body))) =
                    (self.sabotage, chunks.get(1))
                {
                    std::mem::forget(body.clone());
                }
                let time = if self.faults.jitter {
                    self.faults.short_time() / 4
                } else {
                    Duration::ZERO
                };
                self.network.write(connection, chunks, now + time);
            }
            Action::Spool(request) => {
                let at = now + self.faults.short_time() / 2;
                self.spool
                    .as_mut()
                    .expect("the spool is on")
                    .ask(request, at);
            }
            Action::Gauge { connection } => {
                let is_blind = self.sabotage == Some(Sabotage::IgnoreProgress);
                if let Some(event) = self.network.gauge(connection, now).filter(|_| !is_blind) {
                    self.client.sender.handle(event, now);
                }
            }
            Action::Close { connection } => self.network.close(connection, now),
            Action::Compress(job) => self.network.compress(job, now + self.faults.short_time()),
        }
    }

    /// Closes the producer, waits for it, and checks the guarantee and that all memory is back.
    pub fn close_and_check(&mut self) -> Result<(), String> {
        let config = self.client.config.clone();
        self.close(config.delivery_timeout + config.request_timeout + secs(1));
        self.network.drop_client();
        // What is still on its way must not break the guarantee either.
        while let Some(at) = self.network.next_time(&self.cluster) {
            self.set_time(at);
            self.step_network();
        }
        self.ledger.check(&self.cluster, &config)?;
        match self.client.accumulator.pool().stats() {
            pool if pool.in_use > 0 || pool.waiters > 0 => Err(format!("leaked: {pool:?}")),
            _ => Ok(()),
        }
    }
}

/// Returns the record's partition, and its result to come.
fn append<A: Accumulator>(
    writer: &mut Writer<A>,
    ticket: Option<&Ticket>,
    partition: Option<u32>,
    record: &Record<'_>,
    now: &Now,
) -> Result<(u32, Delivery)> {
    ticket.map_or(Ok(()), |it| it.admit(writer.topic(), partition, || ()))?;
    let appended = writer.try_append(partition, record, now)?;
    Ok((appended.receipt().partition, appended.delivery()))
}

/// Shows a value's `Debug` form, cut to the precision asked for.
struct Brief<'a, T>(&'a T);

impl<T: std::fmt::Debug> std::fmt::Display for Brief<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{:?}", self.0))
    }
}
