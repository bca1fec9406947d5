//! The spool as a whole: which partitions start to use it, when it syncs, what it remembers of the
//! cluster, and when a close stops waiting for replay. Each partition's own part is its backlog.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::context::Context;

use super::metadata::Metadata;
use super::partition::{Partition, Scope};
use super::partition_set::PartitionSet;
use crate::accumulator::{Accumulator, ReleasedBatch};
use crate::config::SpoolSync;
use crate::error::{Error, ErrorKind, Result};
use crate::spool::{PartitionKey, Recovered, Reply, Request, SharedStatus};

/// How often the pool is looked at while it holds batches. Writers do not say when it is half full.
const REVIEW_INTERVAL: Duration = Duration::from_millis(10);
/// How often the reason for a paused replay is looked for, and a missing topic asked for again.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// A leader whose batches wait less than this, after their linger, is keeping up.
const LAG_LIMIT: Duration = Duration::from_millis(200);
/// How long a close waits for a partition that makes no progress and has not failed outright.
const CLOSE_PATIENCE: Duration = Duration::from_secs(5);
const MAX_REMEMBERED_REPORTS: usize = 4;

pub(super) struct Spooler {
    status: SharedStatus,
    /// The latest faults that were logged, newest first.
    reported: VecDeque<Error>,
    /// Written, and waiting for a sync to give them their result.
    unsynced: Vec<ReleasedBatch>,
    sync_at: Option<Instant>,
    cluster_id: Option<String>,
    partition_counts: BTreeMap<Arc<str>, u32>,
    /// What was found on disk for partitions that the sender does not have yet.
    unclaimed: BTreeMap<PartitionKey, (Range<u64>, Vec<u8>)>,
    check_at: Option<Instant>,
    review_at: Option<Instant>,
    pool_refusals: u64,
    is_flushing: bool,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Open,
    /// The producer has been closing since then.
    Draining(Instant),
    /// The spool has been told to close.
    Closing,
    Closed,
}

impl Spooler {
    pub fn new(found: Recovered, now: Instant) -> Self {
        Self {
            status: found.status,
            reported: VecDeque::new(),
            unsynced: Vec::new(),
            sync_at: None,
            cluster_id: found.cluster_id,
            partition_counts: found.partition_counts.into_iter().collect(),
            unclaimed: (found.backlog.into_iter().map(|it| (it.0, (it.1, it.2)))).collect(),
            check_at: Some(now),
            review_at: None,
            pool_refusals: 0,
            is_flushing: false,
            stage: Stage::Open,
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        let deadlines = [self.sync_at, self.review_at, self.check_at].into_iter();
        deadlines.flatten().min().filter(|_| self.is_running())
    }

    fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Open | Stage::Draining(_))
    }

    pub fn is_closed(&self) -> bool {
        self.stage == Stage::Closed
    }

    /// Says who is waiting for results. They wait neither for a sync interval nor for an outage.
    pub fn set_waiters(&mut self, is_flushing: bool, is_closing: bool, cx: &mut Context) {
        let begins_closing = is_closing && self.stage == Stage::Open;
        if begins_closing {
            self.stage = Stage::Draining(cx.now);
        }
        if (is_flushing && !self.is_flushing) || begins_closing {
            (self.review_at, cx.has_work) = (Some(cx.now), true);
        }
        self.is_flushing = is_flushing;
    }

    /// Whether a close should keep the accumulator open, because the spool holds records for a
    /// topic whose metadata may yet come.
    pub fn awaits_topics(&self, scope: &Scope) -> bool {
        let patience = CLOSE_PATIENCE.min(scope.cx.config.delivery_timeout);
        let is_late =
            matches!(self.stage, Stage::Draining(since) if since + patience <= scope.cx.now);
        !self.unclaimed.is_empty() && !is_late && !scope.brokers.are_down(&scope.cx)
    }

    fn sync_soon(&mut self, cx: &Context) {
        if let Some(SpoolSync::Interval(wait)) = cx.config.spool.as_ref().map(|it| it.sync) {
            self.sync_at.get_or_insert(cx.now + wait);
        }
    }

    /// Fails if this is not the cluster that the spool belongs to.
    pub fn accept_cluster(&mut self, id: &str, cx: &mut Context) -> Result<()> {
        let id = id.trim_end();
        match &self.cluster_id {
            Some(known) if known != id => {
                let dir = cx.config.spool_dir().unwrap_or("".as_ref()).display();
                let message = format!(
                    "spool.dir: {dir} belongs to cluster {known:?}, but bootstrap.servers leads to \
                     cluster {id:?}; use another directory, or delete its file `cluster-id` to \
                     send what it holds to this cluster"
                );
                return Err(self.refuse(Error::new(ErrorKind::Spool, message)));
            }
            None if !id.is_empty() => {
                self.cluster_id = Some(id.into());
                cx.ask_spool(Request::RememberCluster(id.into()));
            }
            _ => {}
        }
        Ok(())
    }

    /// Notes the error that stops the producer, which cannot keep its order without the spool.
    fn refuse(&mut self, error: Error) -> Error {
        tracing::error!("{error}");
        let mut status = self.status.lock();
        (status.refused, status.last_error) = (true, Some(error.clone()));
        error
    }

    /// If no broker can be asked, answers the want for `only`, or for every topic, from memory.
    pub fn recall<A: Accumulator>(
        &self,
        only: Option<&str>,
        metadata: &mut Metadata,
        partitions: &mut PartitionSet<A>,
        scope: &mut Scope,
    ) {
        if scope.brokers.are_down(&scope.cx) {
            let one = only.and_then(|name| self.partition_counts.get_key_value(name));
            let all = only.is_none().then_some(&self.partition_counts);
            for (name, &count) in one.into_iter().chain(all.into_iter().flatten()) {
                metadata.recall(name, count, partitions, &mut scope.cx);
            }
        }
    }

    /// Saves a topic's count, and puts what the disk has for it ahead of any new record.
    pub fn on_resized<A: Accumulator>(
        &mut self,
        name: &Arc<str>,
        slots: &[usize],
        partitions: &mut PartitionSet<A>,
        scope: &mut Scope,
    ) {
        let count = slots.len() as u32;
        if self.partition_counts.insert(name.clone(), count) != Some(count) {
            (scope.cx).ask_spool(Request::RememberPartitionCount(name.clone(), count));
            self.sync_soon(&scope.cx);
        }
        for (partition, &slot) in (0..).zip(slots) {
            let topic = name.clone();
            if let Some((offsets, journalled)) =
                self.unclaimed.remove(&PartitionKey { topic, partition })
            {
                partitions.table.edit(slot).inherit(offsets, journalled);
            }
        }
    }

    /// Batches get their results here, so callbacks run. After an error the producer must stop.
    pub fn on_reply<A: Accumulator>(
        &mut self,
        reply: Reply,
        metadata: &Metadata,
        partitions: &mut PartitionSet<A>,
        scope: &mut Scope,
    ) -> Result<()> {
        match reply {
            Reply::Partition(key, reply) => {
                reply.fault().inspect(|&error| self.report(error.clone()));
                let slots = metadata.topic(&key.topic).map_or(&[][..], |it| it.slots());
                if let Some(&slot) = slots.get(key.partition as usize) {
                    let written = partitions.table.edit(slot).on_spool_reply(reply, scope);
                    self.unsynced.extend(written);
                }
                if !self.unsynced.is_empty() {
                    self.sync_soon(&scope.cx);
                }
            }
            Reply::Synced(result) => self.on_synced(&result),
            Reply::Closed => self.stage = Stage::Closed,
            Reply::Failed(error) => {
                self.stage = Stage::Closed;
                self.on_synced(&Err(error.clone()));
                return Err(self.refuse(error));
            }
        }
        Ok(())
    }

    fn on_synced(&mut self, result: &Result<()>) {
        if let Err(error) = result {
            self.report(error.clone());
        }
        for batch in self.unsynced.drain(..) {
            match result {
                Ok(()) => batch.spooled(),
                // They are in a segment, and will be replayed if they last.
                Err(error) => batch.fail(error.clone().with_may_be_written(true)),
            }
        }
    }

    /// Makes `error` the spool's latest, and logs it unless it has been logged lately.
    fn report(&mut self, error: Error) {
        if !self.reported.contains(&error) {
            tracing::warn!("{error}");
            self.reported.truncate(MAX_REMEMBERED_REPORTS - 1);
            self.reported.push_front(error.clone());
        }
        self.status.lock().last_error = Some(error);
    }

    /// Decides which partitions spool, and takes their batches.
    pub fn feed<A: Accumulator>(
        &mut self,
        metadata: &mut Metadata,
        partitions: &mut PartitionSet<A>,
        scope: &mut Scope,
    ) {
        let now = scope.cx.now;
        if self.review_at.is_none_or(|at| at <= now) {
            let is_needed = self.stage != Stage::Open || partitions.has_batches();
            self.review_at = is_needed.then(|| now + REVIEW_INTERVAL);
            if is_needed {
                self.review_pressure(partitions, scope);
            }
        }
        partitions.take_for_spool(scope);
        if self.check_at.take_if(|at| *at <= now).is_some() {
            self.check_backlog(metadata, partitions, scope);
        }
        if !self.unclaimed.is_empty() || partitions.table.using_spool().next().is_some() {
            self.check_at.get_or_insert(now + CHECK_INTERVAL);
        }
    }

    fn review_pressure<A: Accumulator>(
        &mut self,
        partitions: &mut PartitionSet<A>,
        scope: &mut Scope,
    ) {
        let (now, pool) = (scope.cx.now, partitions.accumulator().pool().stats());
        let has_refused =
            std::mem::replace(&mut self.pool_refusals, pool.refusals) != pool.refusals;
        let is_short = pool.in_use >= pool.budget / 2 || pool.waiters > 0 || has_refused;
        let is_flush_stuck = self.is_flushing && scope.brokers.are_down(&scope.cx);
        if !is_short && !is_flush_stuck && self.stage == Stage::Open {
            return;
        }
        for (slot, opened_at) in partitions.waiting(now) {
            let partition = &partitions.table[slot];
            let lags = opened_at + scope.cx.config.linger + LAG_LIMIT <= now
                || has_leader_failed(partition, scope);
            if !partition.is_spooling()
                && ((is_short && lags) || is_flush_stuck || self.is_hopeless(partition, scope))
            {
                partitions.table.edit(slot).start_spooling();
            }
        }
        partitions.table.refresh(scope);
    }

    /// Says why replay is paused, has the disk try again, and asks for the topics that it lacks.
    fn check_backlog<A: Accumulator>(
        &mut self,
        metadata: &mut Metadata,
        partitions: &PartitionSet<A>,
        scope: &mut Scope,
    ) {
        let why_missing = self.unclaimed.keys().find_map(|key| {
            let topic = metadata.topic(&key.topic)?;
            let message = format!("topic {} has no partition {}", key.topic, key.partition);
            let too_few = (topic.count()).map(|_| Error::new(ErrorKind::UnknownPartition, message));
            let unreachable = scope.brokers.unreachable(&scope.cx);
            unreachable.or(topic.problem().cloned()).or(too_few)
        });
        let is_paused = |it: &&Partition| {
            it.has_backlog() && (it.leadership().is_suspect(scope) || it.lacks_producer_id(scope))
        };
        let mut paused = partitions.table.using_spool().filter(is_paused);
        let why_paused = || Some(paused.next()?.trouble(scope));
        if let Some(cause) = why_missing.or_else(why_paused) {
            self.report(cause.with_message(format!("replay is paused: {}", cause.message())));
        }
        scope.cx.ask_spool(Request::Retry);
        let until = scope.cx.now + 2 * CHECK_INTERVAL;
        for key in self.unclaimed.keys() {
            metadata.want(&key.topic, key.partition.saturating_add(1), until, scope);
        }
    }

    /// Asks for a sync if one is due. Returns whether every record has left memory, and replay is
    /// over or not worth waiting for: the sender should then stop, and [`close`](Self::close) this.
    pub fn advance<A: Accumulator>(
        &mut self,
        partitions: &PartitionSet<A>,
        scope: &mut Scope,
    ) -> bool {
        if scope.stop.is_some() {
            (self.review_at, self.check_at) = (None, None);
        }
        let is_awaited =
            (self.is_flushing || self.stage != Stage::Open) && !self.unsynced.is_empty();
        if (self.sync_at.take_if(|at| is_awaited || *at <= scope.cx.now)).is_some() {
            scope.cx.ask_spool(Request::Sync);
        }
        let is_over = |it| scope.stop.is_some() || self.is_hopeless(it, scope);
        self.is_running() && partitions.is_finished() && partitions.table.using_spool().all(is_over)
    }

    pub fn close(&mut self, cx: &mut Context) {
        self.stage = Stage::Closing;
        cx.ask_spool(Request::Close);
    }

    /// Whether a close is under way, and should not wait for this partition.
    fn is_hopeless(&self, partition: &Partition, scope: &Scope) -> bool {
        let Stage::Draining(since) = self.stage else {
            return false;
        };
        let patience_ends = since.max(partition.served_at()) + CLOSE_PATIENCE;
        // Replay must not make a close longer than it could be with no spool.
        patience_ends.min(since + scope.cx.config.delivery_timeout) <= scope.cx.now
            || has_leader_failed(partition, scope)
    }
}

fn has_leader_failed(partition: &Partition, scope: &Scope) -> bool {
    match partition.leadership().broker(scope) {
        Some(leader) => leader.has_failed(),
        None => scope.brokers.are_down(&scope.cx),
    }
}
