//! The topics in use: who wants them, and forgetting them when nobody does.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::failure::reworded;
use super::partition::Partition;
use super::{Notice, Sender};
use crate::accumulator::Accumulator;
use crate::accumulator::admission::check_topic_name;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::TopicId;

/// How many times in `metadata.max.idle.ms` idle topics are looked for.
const SWEEPS_PER_IDLE_LIMIT: u32 = 4;

pub(super) type Topics = BTreeMap<Arc<str>, Topic>;

pub(super) struct Topic {
    pub id: Option<TopicId>,
    /// `None` until the accumulator has the topic.
    pub count: Option<u32>,
    /// The count is the spool's memory of it, which yields to the first word from the cluster.
    pub is_recalled: bool,
    /// By partition index. Longer than `count` if the topic was created again with fewer.
    pub slots: Vec<usize>,
    pub want: Option<Want>,
    wanted_at: Instant,
    /// What the latest reply said, if it was not the topic's partitions.
    pub problem: Option<Error>,
    pub refresh_at: Option<Instant>,
    /// The end of the backoff after the latest reply.
    pub refresh_not_before: Instant,
    /// Replies in quick succession that have changed nothing.
    pub fruitless_refreshes: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Want {
    pub partitions: u32,
    pub until: Instant,
}

impl Topic {
    pub fn new(now: Instant) -> Self {
        Self {
            id: None,
            count: None,
            is_recalled: false,
            slots: Vec::new(),
            want: None,
            wanted_at: now,
            problem: None,
            refresh_at: None,
            refresh_not_before: now,
            fruitless_refreshes: 0,
        }
    }

    pub fn is_in_use(&self, now: Instant) -> bool {
        self.count.is_some() || self.want.is_some_and(|want| now < want.until)
    }
}

impl<A: Accumulator> Sender<A> {
    /// Keeps asking for the topic until it has `partitions` partitions, or until `until`. The
    /// answer is a [`Notice`]. Asking again only extends the want.
    pub(crate) fn want_topic(&mut self, name: &str, partitions: u32, until: Instant, now: Instant) {
        self.set_time(now);
        self.has_work = true;
        if let Some(error) = self.aborted.clone().or(check_topic_name(name).err()) {
            let topic = name.into();
            return self
                .notices
                .push_back(Notice::TopicRefused { topic, error });
        }
        let topic = self.topic(name);
        topic.wanted_at = now;
        if let Some(count) = topic.count.filter(|count| *count >= partitions) {
            return self.notices.push_back(Notice::TopicKnown {
                topic: name.into(),
                partitions: count,
                previous: Some(count),
            });
        }
        let earlier = topic.want.filter(|want| now < want.until);
        // Even a caller that cannot wait gets one request made, for the sake of its next call.
        let until = until.max(now + self.config.retry_backoff.max);
        self.topic(name).want = Some(Want {
            partitions: earlier.map_or(partitions, |want| want.partitions.max(partitions)),
            until: earlier.map_or(until, |want| want.until.max(until)),
        });
        self.refresh.soon(&mut self.topics, name);
        #[cfg(feature = "spool")]
        self.recall_partition_counts(Some(name));
    }

    /// The error for a send whose wait for the topic, or for one of its partitions, has run out.
    pub(crate) fn why_unknown(&self, name: &str, limit: &str) -> Error {
        let within = format!("within {limit}");
        let topic = self.topics.get(name);
        if let Some(cause) = self.unreachable() {
            let message = format!(
                "no broker could be reached {within} to look up topic {name}; \
                 check bootstrap.servers: {}",
                cause.message()
            );
            return reworded(&cause, cause.kind(), message);
        }
        if let Some(cause) = topic.and_then(|topic| topic.problem.as_ref()) {
            let message = format!("{}, and that did not change {within}", cause.message());
            return reworded(cause, cause.kind(), message);
        }
        match topic.and_then(|topic| topic.count) {
            Some(count) => Error::new(
                ErrorKind::UnknownPartition,
                format!(
                    "topic {name} has only partitions 0 to {}, and got no more {within}",
                    count - 1
                ),
            ),
            None => Error::new(
                ErrorKind::TimedOut,
                format!("the cluster did not describe topic {name} {within}"),
            ),
        }
    }

    /// The topic's state, made if need be.
    pub(super) fn topic(&mut self, name: &str) -> &mut Topic {
        if !self.topics.contains_key(name) {
            self.topics.insert(name.into(), Topic::new(self.now));
            let first_sweep = self.now + self.config.metadata_max_idle;
            self.sweep_at.get_or_insert(first_sweep);
        }
        self.topics.get_mut(name).expect("it has just been added")
    }

    /// Gives the accumulator the topic with this many partitions, and tells the producer.
    pub(super) fn set_partition_count(&mut self, name: &Arc<str>, count: u32) -> Result<()> {
        let previous = self.topic(name).count;
        if previous == Some(count) {
            return Ok(());
        }
        let ids = (self.accumulator.set_partition_count(name, count)?).partitions();
        tracing::debug!(topic = %name, ?previous, count, "partition count changed");
        let topic = self.topics.get_mut(name).expect("it has just been added");
        topic.count = Some(count);
        for id in ids.into_iter().skip(topic.slots.len()) {
            topic.slots.push(id.slot());
            self.partitions.insert(Partition::new(id, self.now));
        }
        self.notices.push_back(Notice::TopicKnown {
            topic: name.clone(),
            partitions: count,
            previous,
        });
        #[cfg(feature = "spool")]
        self.note_partition_count(name, count);
        Ok(())
    }

    pub(super) fn refuse_wants(&mut self, error: &Error) {
        for (name, topic) in &mut self.topics {
            if topic.want.take().is_some() {
                let (topic, error) = (name.clone(), error.clone());
                self.notices
                    .push_back(Notice::TopicRefused { topic, error });
            }
        }
    }

    pub(super) fn forget_idle_topics(&mut self) {
        let (now, limit) = (self.now, self.config.metadata_max_idle);
        if self.sweep_at.is_none_or(|at| now < at) {
            return;
        }
        // A request refers to its partitions by slot, even after its batches have expired.
        let is_idle = |it: &Partition| it.used_at + limit <= now && it.queue.in_flight == 0;
        #[cfg(feature = "spool")]
        let is_idle = |it: &Partition| is_idle(it) && it.lane.is_none();
        let idle = self.topics.iter().filter(|(_, topic)| {
            topic.wanted_at + limit <= now
                && topic.want.is_none_or(|want| want.until <= now)
                && (topic.slots.iter()).all(|&slot| is_idle(&self.partitions[slot]))
        });
        for name in idle.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.forget(name);
        }
        let interval = (limit / SWEEPS_PER_IDLE_LIMIT).max(Duration::from_millis(1));
        self.sweep_at = (!self.topics.is_empty()).then_some(now + interval);
    }

    fn forget(&mut self, name: Arc<str>) {
        if !self.drainer.retire_topic(&name) {
            return;
        }
        let topic = self.topics.remove(&name).expect("the topic is known");
        for slot in topic.slots {
            // Brokers remember its sequences for longer than we do.
            if let Some(spent) = (self.partitions.remove(slot)).and_then(|it| it.queue.next_stamp) {
                self.identity.move_past(spent);
            }
        }
        if topic.count.is_some() {
            tracing::debug!(topic = %name, "forgot an idle topic");
            self.review_due = true;
            self.notices
                .push_back(Notice::TopicForgotten { topic: name });
        }
    }
}
