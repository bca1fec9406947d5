//! One topic: who wants it, and applying a description of it that may be stale.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::accumulator::Accumulator;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{ErrorCode, TopicId, TopicMetadata};
use crate::sender::backoff::Retry;
use crate::sender::brokers::BrokerId;
use crate::sender::context::Context;
use crate::sender::interface::Notice;
use crate::sender::partition::Scope;
use crate::sender::partition_set::PartitionSet;
use crate::sender::verdict;

/// How soon a topic with a leaderless partition is asked about again. Keyless records avoid that
/// partition, so no batch will prompt it.
const LEADERLESS_RECHECK: Duration = Duration::from_secs(5);

pub(in crate::sender) struct Topic {
    name: Arc<str>,
    id: Option<TopicId>,
    /// `None` until the accumulator has the topic.
    count: Option<u32>,
    /// The count is the spool's memory of it, which yields to the first word from the cluster.
    is_recalled: bool,
    /// By partition index. Longer than `count` if the topic was created again with fewer.
    slots: Vec<usize>,
    want: Option<Want>,
    wanted_at: Instant,
    /// What the latest reply said, if it was not the topic's partitions.
    problem: Option<Error>,
    pub(super) refresh_at: Option<Instant>,
    /// Replies in quick succession that have changed nothing, and the backoff after the latest.
    fruitless: Retry,
}

#[derive(Clone, Copy)]
struct Want {
    partitions: u32,
    until: Instant,
}

impl Topic {
    pub(super) fn new(name: Arc<str>, now: Instant) -> Self {
        Self {
            name,
            id: None,
            count: None,
            is_recalled: false,
            slots: Vec::new(),
            want: None,
            wanted_at: now,
            problem: None,
            refresh_at: None,
            fruitless: Retry::default(),
        }
    }

    pub(super) fn name(&self) -> &Arc<str> {
        &self.name
    }

    pub fn count(&self) -> Option<u32> {
        self.count
    }

    pub fn slots(&self) -> &[usize] {
        &self.slots
    }

    pub fn problem(&self) -> Option<&Error> {
        self.problem.as_ref()
    }

    pub(super) fn is_in_use(&self, now: Instant) -> bool {
        self.count.is_some() || self.want.is_some_and(|want| now < want.until)
    }

    pub(super) fn is_unwanted_since(&self, time: Instant, now: Instant) -> bool {
        self.wanted_at <= time && self.want.is_none_or(|want| want.until <= now)
    }

    /// Has it asked about as soon as its backoff allows.
    pub(super) fn refresh_soon(&mut self, now: Instant) {
        let at = self.fruitless.at.unwrap_or(now);
        self.refresh_at = Some(self.refresh_at.map_or(at, |it| it.min(at)));
    }

    pub(super) fn want(&mut self, partitions: u32, until: Instant, cx: &mut Context) {
        self.wanted_at = cx.now;
        if let Some(count) = self.count.filter(|count| *count >= partitions) {
            return self.announce(count, Some(count), cx);
        }
        let earlier = self.want.filter(|want| cx.now < want.until);
        // Even a caller that cannot wait gets one request made, for the sake of its next call.
        let until = until.max(cx.now + cx.config.retry_backoff.max);
        self.want = Some(Want {
            partitions: earlier.map_or(partitions, |want| want.partitions.max(partitions)),
            until: earlier.map_or(until, |want| want.until.max(until)),
        });
        self.refresh_soon(cx.now);
    }

    pub(super) fn refuse_want(&mut self, error: &Error, cx: &mut Context) {
        if self.want.take().is_some() {
            let (topic, error) = (self.name.clone(), error.clone());
            cx.notices.push_back(Notice::TopicRefused { topic, error });
        }
    }

    fn announce(&self, partitions: u32, previous: Option<u32>, cx: &mut Context) {
        cx.notices.push_back(Notice::TopicKnown {
            topic: self.name.clone(),
            partitions,
            previous,
        });
    }

    /// Answers a want from the spool's memory.
    pub(super) fn recall<A: Accumulator>(
        &mut self,
        count: u32,
        partitions: &mut PartitionSet<A>,
        cx: &mut Context,
    ) {
        if self.count.is_none() && self.want.is_some() {
            // It fails only once the accumulator is closed, when the topic is of no more use.
            self.is_recalled = self.resize(count, partitions, cx).is_ok();
        }
    }

    fn resize<A: Accumulator>(
        &mut self,
        count: u32,
        partitions: &mut PartitionSet<A>,
        cx: &mut Context,
    ) -> Result<()> {
        if self.count != Some(count) {
            partitions.resize(&self.name, count, &mut self.slots, cx.now)?;
            let previous = self.count.replace(count);
            tracing::debug!(topic = %self.name, ?previous, count, "partition count changed");
            self.announce(count, previous, cx);
        }
        Ok(())
    }

    /// Applies what a reply says of it. `confirms` is the broker, if it was asked for a search.
    pub(super) fn apply<A: Accumulator>(
        &mut self,
        reply: Result<&TopicMetadata, ErrorCode>,
        confirms: Option<BrokerId>,
        partitions: &mut PartitionSet<A>,
        scope: &mut Scope,
    ) {
        let outcome = match reply {
            Ok(reply) => self.describe(reply, partitions, scope),
            Err(code) => Err(verdict::of_topic(&self.name, code)),
        };
        let (now, longest) = (scope.cx.now, scope.cx.config.retry_backoff.max);
        if outcome == Ok(true) || self.fruitless.at.is_none_or(|at| at + longest < now) {
            self.fruitless.failures = 0;
        }
        scope.cx.back_off(&mut self.fruitless);
        (self.refresh_at, self.problem) = (None, outcome.err());

        let refusal = (self.problem.clone()).filter(|it| it.kind() != ErrorKind::UnknownTopic);
        let count = self.count.unwrap_or(0);
        (self.want).take_if(|want| want.until <= now || want.partitions.max(1) <= count);
        if let Some(error) = refusal.clone() {
            let topic = self.name.clone();
            self.want = None;
            (scope.cx.notices).push_back(Notice::TopicRefused { topic, error });
        }
        for (index, &slot) in (0..).zip(&self.slots) {
            let vanished = (index >= count).then(|| self.vanished(count, index));
            let missing = self.problem.clone().or(vanished);
            partitions.table.note_metadata(slot);
            let partition = partitions.table.edit(slot);
            match (missing.clone(), confirms) {
                (Some(cause), _) => partition.set_missing(cause, scope),
                (None, Some(broker)) => partition.on_topic_confirmed(broker, scope),
                (None, None) => {}
            }
            let has_leader = partition.leadership().broker(scope).is_some();
            // Only an id is proof. Without one a partition may be back, so its batches wait.
            let is_final = refusal.is_some() || (self.problem.is_none() && self.id.is_some());
            match missing {
                Some(cause) if is_final => partitions.fail(slot, Some(&cause), scope),
                None if !has_leader => self.refresh_at = Some(now + LEADERLESS_RECHECK),
                _ => {}
            }
        }
        if self.want.is_some() {
            self.refresh_soon(now);
        }
    }

    /// Returns whether anything changed.
    fn describe<A: Accumulator>(
        &mut self,
        reply: &TopicMetadata,
        partitions: &mut PartitionSet<A>,
        scope: &mut Scope,
    ) -> Result<bool> {
        let (known, count) = (self.count.unwrap_or(0), reply.partitions.len() as u32);
        let is_denied = |&slot: &usize| {
            let error = partitions.table[slot].leadership().last_error.as_ref();
            error.and_then(Error::broker_code) == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.0)
        };
        let mut lost = self.slots.iter().take(known as usize).skip(count as usize);
        let is_recreated = match (self.id, reply.id) {
            (Some(old), Some(new)) => old != new,
            // With no ids, fewer partitions may just be stale news. Believe it once the topic has
            // been missed, or a leader has denied knowing a partition that it leaves out.
            _ => {
                count < known && (self.is_recalled || self.problem.is_some() || lost.any(is_denied))
            }
        };
        // Producer ids are unique only in one cluster's life, and a cluster can keep its own id
        // when it is formatted anew.
        let is_new_log = is_recreated && self.id.is_some();
        if is_new_log {
            tracing::debug!(topic = %self.name, "the topic has been created again");
            if let Some(id) = scope.numbering.producer_id_mut() {
                id.discard();
            }
        } else if (self.count.is_none() || self.is_recalled)
            && let Some(id) = scope.numbering.producer_id_mut()
        {
            id.discard_if_broken(&scope.brokers);
        }
        let mut has_changed = is_recreated || count > known;
        if has_changed {
            match self.resize(count, partitions, &mut scope.cx) {
                // A closed accumulator takes no new partitions, but its batches still need leaders.
                Err(error) if error.kind() == ErrorKind::Closed && known > 0 => {
                    self.count = Some(known.min(count));
                }
                result => result?,
            }
        }
        (self.id, self.is_recalled) = (reply.id, false);
        for (index, &slot) in self.slots.iter().enumerate() {
            let partition = partitions.table.edit(slot);
            partition.set_topic(reply.id, is_new_log, scope);
            let (Some(described), route) = (reply.partitions.get(index), partition.leadership())
            else {
                continue;
            };
            let epoch = described.leader_epoch;
            // Epochs start again in a new topic, which without ids looks just like stale news.
            // So the newer epoch is held on to only while its leader works.
            if epoch.is_none()
                || epoch >= route.leader_epoch
                || is_recreated
                || route.is_suspect(scope)
            {
                let leader = described.leader.map(BrokerId::Node);
                has_changed |= leader != route.leader;
                partition.set_leader(leader, epoch, scope);
            }
        }
        Ok(has_changed)
    }

    /// The cluster is another, in which nothing that we know of the topic holds.
    pub(super) fn on_cluster_replaced<A: Accumulator>(
        &mut self,
        partitions: &mut PartitionSet<A>,
        scope: &mut Scope,
    ) {
        (self.id, self.is_recalled) = (None, true);
        for &slot in &self.slots {
            partitions.table.edit(slot).set_topic(None, true, scope);
        }
    }

    fn vanished(&self, count: u32, index: u32) -> Error {
        let message = format!(
            "topic {} was created again with {count} partitions, and no longer has partition {index}",
            self.name
        );
        Error::new(ErrorKind::UnknownPartition, message)
    }
}
