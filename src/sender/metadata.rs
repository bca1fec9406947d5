//! Applying a Metadata reply, which may be stale, to what is known.

use std::sync::Arc;
use std::time::Duration;

use super::node::NodeId;
use super::partition::Obstacle;
use super::{Notice, Sender};
use crate::accumulator::Accumulator;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{ErrorCode, MetadataResponse, TopicMetadata};

/// How soon a topic with a leaderless partition is asked about again. Keyless records avoid that
/// partition, so no batch will prompt it.
const LEADERLESS_RECHECK: Duration = Duration::from_secs(5);

impl<A: Accumulator> Sender<A> {
    pub(super) fn apply_metadata(
        &mut self,
        serial: u64,
        asked: &[Arc<str>],
        reply: MetadataResponse,
    ) {
        if serial < self.refresh.applied {
            return;
        }
        let backoff = self.config.retry_backoff;
        if reply.error != ErrorCode::NONE || reply.brokers.is_empty() {
            tracing::debug!(error = %reply.error, "a Metadata reply named no broker");
            self.refresh.retry_at =
                Some(self.now + self.jitter.wait(backoff, self.refresh.failures));
            self.refresh.failures = self.refresh.failures.saturating_add(1);
            if reply.error == ErrorCode::REBOOTSTRAP_REQUIRED
                && self.config.rebootstrap_after.is_some()
            {
                self.rebootstrap("a broker asked for it");
            }
            return;
        }
        #[cfg(feature = "spool")]
        if !self.accept_cluster(reply.cluster_id.as_deref()) {
            return;
        }
        let not_before = self.now + self.jitter.wait(backoff, 0);
        self.refresh.note_success(serial, not_before);
        self.set_brokers(&reply.brokers);

        let mut described = reply.topics;
        described.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        for name in asked {
            // It may have been forgotten meanwhile.
            if self.topics.contains_key(name) {
                let found = described.binary_search_by(|topic| topic.name.as_str().cmp(name));
                self.apply_topic(name, found.ok().map(|index| &described[index]));
            }
        }
        self.recount_due_topics();
    }

    fn apply_topic(&mut self, name: &Arc<str>, reply: Option<&TopicMetadata>) {
        let outcome = match reply {
            Some(reply) if reply.error == ErrorCode::NONE && !reply.partitions.is_empty() => {
                self.apply_partitions(name, reply)
            }
            Some(reply) if reply.error != ErrorCode::NONE => Err(topic_error(name, reply.error)),
            _ => Err(topic_error(name, ErrorCode::LEADER_NOT_AVAILABLE)),
        };

        let (now, backoff) = (self.now, self.config.retry_backoff);
        let topic = self.topics.get_mut(name).expect("the topic is known");
        if outcome == Ok(true) || topic.refresh_not_before + backoff.max < now {
            topic.fruitless_refreshes = 0;
        }
        topic.refresh_not_before = now + self.jitter.wait(backoff, topic.fruitless_refreshes);
        topic.fruitless_refreshes = topic.fruitless_refreshes.saturating_add(1);
        topic.refresh_at = None;
        if topic.problem.as_ref() != outcome.as_ref().err() {
            topic.problem = outcome.err();
            tracing::debug!(topic = %name, problem = ?topic.problem, "topic state changed");
        }
        let refusal = (topic.problem.clone()).filter(|it| it.kind() != ErrorKind::UnknownTopic);
        let count = topic.count.unwrap_or(0);
        (topic.want).take_if(|want| want.until <= now || want.partitions.max(1) <= count);
        if let Some(error) = refusal.clone() {
            topic.want = None;
            let topic = name.clone();
            self.notices
                .push_back(Notice::TopicRefused { topic, error });
        } else if topic.want.is_some() {
            self.refresh.schedule(topic, topic.refresh_not_before);
        }

        let (has_problem, has_id) = (topic.problem.is_some(), topic.id.is_some());
        let is_leaderless = |slot: &usize| {
            self.partitions[*slot].obstacle(&self.nodes, &self.identity) == Some(Obstacle::NoLeader)
        };
        if !has_problem && topic.slots.iter().take(count as usize).any(is_leaderless) {
            self.refresh.schedule(topic, now + LEADERLESS_RECHECK);
        }
        for (index, slot) in (0..).zip(topic.slots.clone()) {
            let partition = &mut self.partitions[slot];
            partition.awaits_metadata = false;
            if has_problem || index >= count {
                partition.set_leader(None, None);
            }
            match &refusal {
                Some(error) => self.fail_partition(slot, error),
                // Only an id is proof. Without one the partition may be back, so its batches wait.
                None if index >= count && !has_problem && has_id => {
                    self.fail_partition(slot, &vanished(name, count, index));
                }
                None => self.settle(slot),
            }
        }
    }

    /// Returns whether anything changed. The caller settles the partitions.
    fn apply_partitions(&mut self, name: &Arc<str>, reply: &TopicMetadata) -> Result<bool> {
        let topic = &self.topics[name];
        let (known, count) = (topic.count.unwrap_or(0), reply.partitions.len() as u32);
        let is_recreated = match (topic.id, reply.id) {
            (Some(old), Some(new)) => old != new,
            // With no ids, fewer partitions may just be stale news. Believe it once the topic has
            // been missed, or a leader has denied knowing a partition that it leaves out.
            _ => {
                let mut lost = topic.slots.iter().take(known as usize).skip(count as usize);
                let is_denied = |&slot: &usize| {
                    let error = self.partitions[slot].last_error.as_ref();
                    error.and_then(Error::broker_code)
                        == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.0)
                };
                count < known
                    && (topic.is_recalled || topic.problem.is_some() || lost.any(is_denied))
            }
        };
        if is_recreated {
            tracing::debug!(topic = %name, "the topic has been created again");
        }
        if is_recreated || count > known {
            match self.set_partition_count(name, count) {
                // A closed accumulator takes no new partitions, but its batches still need leaders.
                Err(error) if error.kind() == ErrorKind::Closed && known > 0 => {
                    self.topic(name).count = Some(known.min(count));
                }
                result => result?,
            }
        }

        let mut changed = is_recreated || count > known;
        let topic = self.topic(name);
        (topic.id, topic.is_recalled) = (reply.id, false);
        for (slot, described) in self.topics[name]
            .slots
            .clone()
            .into_iter()
            .zip(&reply.partitions)
        {
            let is_suspect = self.is_route_suspect(slot);
            let partition = &mut self.partitions[slot];
            partition.topic_id = reply.id;
            // Sequences carry on: a new log takes any, and a batch that reached it by name while
            // we knew no better is still recognised.
            partition.queue.trusted &= !is_recreated;
            let is_older =
                described.leader_epoch.is_some() && described.leader_epoch < partition.leader_epoch;
            // Epochs start again in a new topic, which without ids looks just like stale news.
            // So the newer epoch is held on to only while its leader works.
            if !is_older || is_recreated || is_suspect {
                let leader = described.leader.map(NodeId::Broker);
                changed |= leader != partition.leader;
                self.review_due |= leader != partition.leader && partition.leader.is_some();
                partition.set_leader(leader, described.leader_epoch);
            }
        }
        Ok(changed)
    }

    fn is_route_suspect(&self, slot: usize) -> bool {
        let partition = &self.partitions[slot];
        let obstacle = partition.obstacle(&self.nodes, &self.identity);
        partition.failures > 0 || obstacle.is_some_and(|it| it != Obstacle::NoProducerId)
    }
}

/// Of kind `UnknownTopic` if it is worth asking again.
fn topic_error(name: &str, code: ErrorCode) -> Error {
    let (kind, state) = match code {
        ErrorCode::TOPIC_AUTHORIZATION_FAILED => {
            (ErrorKind::Authorization, "is denied to this user")
        }
        ErrorCode::INVALID_TOPIC_EXCEPTION => (ErrorKind::InvalidTopic, "is not allowed"),
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => (ErrorKind::UnknownTopic, "does not exist"),
        _ => (ErrorKind::UnknownTopic, "is not available"),
    };
    Error::new(kind, format!("topic {name} {state}: {code}")).with_broker_code(code.0)
}

pub(super) fn vanished(name: &str, count: u32, index: u32) -> Error {
    let message = format!(
        "topic {name} was created again with {count} partitions, and no longer has partition {index}"
    );
    Error::new(ErrorKind::UnknownPartition, message)
}
