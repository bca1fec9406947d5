//! A producer, a cluster and the network between them, on one clock.

use std::time::{Duration, Instant};

use super::client::Client;
use super::cluster::Cluster;
use super::faults::Faults;
use super::ledger::{Ledger, RecordId, Sent, value_of};
use super::network::{Dial, Network};
use crate::accumulator::Accumulator;
use crate::config::Config;
use crate::error::{Error, ErrorKind, Result};
use crate::record::{Compressor, Record};
use crate::sender::probe::Sabotage;
use crate::sender::{Action, Chunk};
use crate::time::Now;

/// More steps than this at one instant is a sender that spins.
const MAX_STEPS_AT_ONE_TIME: u32 = 20_000;
const START_UNIX_MS: i64 = 1_700_000_000_000;

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// `settings` are `name=value`, separated by white space.
pub fn config(cluster: &Cluster, settings: &str) -> Config {
    let mut builder = Config::builder();
    if !settings.contains("bootstrap.servers") {
        builder = builder.bootstrap_servers(cluster.bootstrap_servers());
    }
    for setting in settings.split_whitespace() {
        let (name, value) = setting.split_once('=').unwrap();
        builder = builder.set(name, value);
    }
    builder.build().unwrap()
}

pub struct World<A: Accumulator> {
    pub now: Instant,
    pub started_at: Instant,
    /// Added to the wall clock.
    pub clock_step_ms: i64,
    pub cluster: Cluster,
    pub network: Network,
    pub faults: Faults,
    pub client: Client<A>,
    pub ledger: Ledger,
    #[cfg(feature = "spool")]
    pub spool: Option<super::spool::Spool>,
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
            cluster,
            network,
            client: Client::new(config, faults.rng.u64(..), now),
            faults,
            ledger: Ledger::new(),
            #[cfg(feature = "spool")]
            spool: None,
            sabotage: None,
            is_traced: false,
            steps_at_this_time: 0,
        }
    }

    /// Replaces the producer. The old one's unfinished records fail as abandoned.
    #[cfg(feature = "spool")]
    pub fn restart_producer(&mut self, config: Config) {
        self.network.drop_client();
        self.network.compressor = Some(Compressor::new(config.compression).unwrap());
        self.client = Client::new(config, self.faults.rng.u64(..), self.now);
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
        let (value, clock) = (value_of(self.ledger.records.len(), len), self.clock());
        let mut record = Record::new(&value);
        record.key = has_key.then_some(b"k");
        let Some(writer) = self.client.writers.get_mut(topic) else {
            self.want(topic, 1);
            return Err(Error::new(ErrorKind::UnknownTopic, "no metadata yet"));
        };
        let appended = writer.try_append(partition, &record, &clock)?;
        let sent = Sent {
            topic: topic.into(),
            partition: appended.receipt().partition,
            len,
            accepted_at: self.now,
            result: None,
        };
        Ok(self.ledger.accept(sent, appended.delivery()))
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
    pub fn run_until(&mut self, limit: Duration, is_done: impl Fn(&Self) -> bool) -> bool {
        let end = self.now + limit;
        while !is_done(self) {
            let network = self.network.next_time(&self.cluster);
            let times = network.into_iter().chain(self.client.next_time(self.now));
            #[cfg(feature = "spool")]
            let spool = self.spool.as_ref().and_then(|spool| spool.next_time());
            #[cfg(feature = "spool")]
            let times = times.chain(spool);
            let Some(next) = times.min().filter(|next| *next <= end) else {
                self.set_time(end);
                return false;
            };
            self.set_time(next);
            #[cfg(feature = "spool")]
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

    fn turn(&mut self) {
        if let Some(sabotage) = self.sabotage {
            self.client.sender.sabotage(sabotage);
        }
        self.client.advance(self.now);
        while let Some(action) = self.client.sender.next_action() {
            self.trace(format_args!("{:.150}", Brief(&action)));
            self.carry_out(action);
        }
        #[cfg(feature = "spool")]
        self.ask_spool();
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
            Action::Close { connection } => self.network.close(connection),
            Action::Compress(job) => self.network.compress(job, now + self.faults.short_time()),
        }
    }

    /// Closes the producer, waits for it, and checks the guarantee and that all memory is back.
    pub fn close_and_check(&mut self) -> Result<(), String> {
        self.client.accumulator.close();
        let config = self.client.config.clone();
        let is_finished = |world: &Self| world.client.sender.is_finished();
        let finished = self.run_until(config.delivery_timeout + secs(1), is_finished);
        self.network.drop_client();
        // What is still on its way must not break the guarantee either.
        while let Some(at) = self.network.next_time(&self.cluster) {
            self.set_time(at);
            self.step_network();
        }
        self.ledger.check(&self.cluster, &config)?;
        if !finished {
            return Err(
                "stuck: every record has its result, but the sender is not finished".into(),
            );
        }
        match self.client.accumulator.pool().stats() {
            pool if pool.in_use > 0 || pool.waiters > 0 => Err(format!("leaked: {pool:?}")),
            _ => Ok(()),
        }
    }
}

/// Shows a value's `Debug` form, cut to the precision asked for.
struct Brief<'a, T>(&'a T);

impl<T: std::fmt::Debug> std::fmt::Display for Brief<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{:?}", self.0))
    }
}
