//! The cluster's identity and the topics in use: when to ask about which, and forgetting those that
//! nobody wants. Each topic has its own backoff, so that one that is missing does not slow the news
//! of the others.

mod topic;
mod topics;

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::backoff::Retry;
use super::brokers::{BrokerId, Purpose, Question};
use super::context::Context;
use super::interface::Notice;
use super::partition::Scope;
use super::partition_set::PartitionSet;
use crate::accumulator::Accumulator;
use crate::accumulator::host::check_topic_name;
use crate::error::{Error, ErrorKind};
use crate::protocol::{ErrorCode, MetadataResponse};
use topic::Topic;
use topics::Topics;

/// How many times in `metadata.max.idle.ms` idle topics are looked for.
const SWEEPS_PER_IDLE_LIMIT: u32 = 4;
/// How many topics a sweep looks at before it lets the sender get on with its batches.
const TOPICS_PER_SWEEP_STEP: usize = 256;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);

pub(super) struct Metadata {
    cluster_id: Option<String>,
    topics: Topics,
    /// The topics whose partition count has changed since this was last emptied.
    resized: Vec<Arc<str>>,
    /// When to ask for the brokers even if no topic is due, and the earliest time for that.
    brokers_due_at: Option<Instant>,
    brokers_not_before: Instant,
    /// When everything is too old.
    stale_at: Instant,
    sweep_at: Option<Instant>,
    /// The last topic that the sweep has looked at, or empty between sweeps.
    swept: Arc<str>,
    /// Replies in a row that were of no use.
    retry: Retry,
    /// Since when a refresh has been due with no good reply.
    overdue_since: Option<Instant>,
    /// The serial of the latest request whose reply was applied.
    applied: u64,
}

impl Metadata {
    pub fn new(cx: &Context) -> Self {
        Self {
            cluster_id: None,
            topics: Topics::default(),
            resized: Vec::new(),
            brokers_due_at: Some(cx.now),
            brokers_not_before: cx.now,
            stale_at: cx.now + cx.config.metadata_max_age,
            sweep_at: None,
            swept: Arc::default(),
            retry: Retry::default(),
            overdue_since: None,
            applied: 0,
        }
    }

    pub fn topic(&self, name: &str) -> Option<&Topic> {
        self.topics.get(name)
    }

    pub fn next_resized(&mut self) -> Option<Arc<str>> {
        self.resized.pop()
    }

    /// Some may have passed, and be waiting for an event.
    pub fn deadlines(&self, cx: &Context) -> impl Iterator<Item = Instant> + use<> {
        let rebootstrap_at = self.rebootstrap_at(cx);
        let deadlines = [
            self.due_at(),
            self.retry.at,
            Some(self.stale_at),
            self.sweep_at,
            rebootstrap_at,
        ];
        deadlines.into_iter().flatten()
    }

    fn due_at(&self) -> Option<Instant> {
        let topics_due_at = self.topics.due().next().map(|(at, _)| *at);
        let due_at = topics_due_at.into_iter().chain(self.brokers_due_at);
        Some(due_at.min()?).max(self.retry.at)
    }

    fn rebootstrap_at(&self, cx: &Context) -> Option<Instant> {
        Some(self.overdue_since? + cx.config.rebootstrap_after?)
    }

    /// Keeps asking for the topic until it has `partitions` partitions, or until `until`.
    pub fn want(&mut self, name: &str, partitions: u32, until: Instant, scope: &mut Scope) {
        let (cx, stopped) = (&mut scope.cx, scope.stop.clone().map(|it| it.error));
        if let Some(error) = stopped.or(check_topic_name(name).err()) {
            let topic = name.into();
            return cx.notices.push_back(Notice::TopicRefused { topic, error });
        }
        self.topics.add_if_new(name, cx.now);
        (self.sweep_at).get_or_insert(cx.now + cx.config.metadata_max_idle);
        (self.topics).update(name, |topic| topic.want(partitions, until, cx));
    }

    pub fn refuse_wants(&mut self, error: &Error, cx: &mut Context) {
        self.topics.update_all(|topic| topic.refuse_want(error, cx));
    }

    /// Answers a want from the spool's memory of the topic's partition count.
    pub fn recall<A: Accumulator>(
        &mut self,
        name: &Arc<str>,
        count: u32,
        partitions: &mut PartitionSet<A>,
        cx: &mut Context,
    ) {
        if self.topics.get(name).is_some_and(|it| it.count().is_none()) {
            (self.topics).update(name, |topic| topic.recall(count, partitions, cx));
            self.resized.push(name.clone());
        }
    }

    /// The error for a send whose wait for the topic, or for one of its partitions, has run out.
    pub fn why_unknown(&self, name: &str, limit: &str, scope: &Scope) -> Error {
        let topic = self.topics.get(name);
        if let Some(cause) = scope.brokers.unreachable(&scope.cx) {
            return cause.with_message(format!(
                "no broker could be reached within {limit} to look up topic {name}; \
                 check bootstrap.servers: {}",
                cause.message()
            ));
        }
        if let Some(cause) = topic.and_then(Topic::problem) {
            let message = format!(
                "{}, and that did not change within {limit}",
                cause.message()
            );
            return cause.with_message(message);
        }
        match topic.and_then(Topic::count).map(|count| count - 1) {
            Some(last) => Error::new(
                ErrorKind::UnknownPartition,
                format!(
                    "topic {name} has only partitions 0 to {last}, and got no more within {limit}"
                ),
            ),
            None => Error::new(
                ErrorKind::TimedOut,
                format!("the cluster did not describe topic {name} within {limit}"),
            ),
        }
    }

    /// Has the topic asked about as soon as its backoff allows.
    pub fn refresh_soon(&mut self, name: &str, now: Instant) {
        self.topics.update(name, |topic| topic.refresh_soon(now));
    }

    pub fn refresh_everything(&mut self, now: Instant) {
        self.brokers_due_at.get_or_insert(self.brokers_not_before);
        self.topics.update_all(|topic| topic.refresh_soon(now));
    }

    /// The cluster that every broker's address must lead to. Only the bootstrap addresses can show
    /// that it has been replaced, so there is none if they are never gone back to.
    fn expected_cluster(&self, cx: &Context) -> Option<&str> {
        (cx.config.rebootstrap_after).and(self.cluster_id.as_deref())
    }

    pub fn is_misrouted(&self, from: BrokerId, reply: &MetadataResponse, cx: &Context) -> bool {
        let ids = self.expected_cluster(cx).zip(reply.cluster_id.as_deref());
        from.node().is_some() && ids.is_some_and(|(ours, theirs)| ours != theirs)
    }

    /// Makes the requests that are due.
    pub fn request(&mut self, scope: &mut Scope) {
        let Scope { cx, brokers, .. } = scope;
        let now = cx.now;
        if self.stale_at <= now {
            let age = (cx.config.metadata_max_age).max(cx.config.retry_backoff.initial);
            self.stale_at = now + age.max(SHORTEST_INTERVAL);
            self.refresh_everything(now);
        }
        if self.rebootstrap_at(cx).is_some_and(|at| at <= now) {
            self.overdue_since = None;
            if brokers.knows_cluster() {
                brokers.rebootstrap("metadata.recovery.rebootstrap.trigger.ms has passed", cx);
                self.refresh_everything(now);
            }
        }
        if let Some(id) = self.expected_cluster(cx) {
            brokers.channels().for_each(|it| it.check_broker(id, cx));
        }
        for channel in brokers.channels().filter(|it| it.is_unidentified) {
            let is_asked = (channel.awaited()).any(|it| it.question() == Some(Question::Identify));
            if !is_asked && self.retry.is_due(now) && channel.can_take_request(cx) {
                let in_use = self.topics.iter().filter(|it| it.is_in_use(now));
                let topics = in_use.map(|it| it.name().clone()).collect();
                channel.send_metadata(Question::Identify, topics, cx);
            }
        }
        if self.due_at().is_none_or(|at| now < at) {
            return;
        }
        self.overdue_since.get_or_insert(now);
        let is_same = |it: &Purpose| {
            matches!(
                it.question(),
                Some(Question::Refresh(_) | Question::Identify)
            )
        };
        let Some(id) = brokers.choose(is_same, cx) else {
            return;
        };

        // Those nearly due go along, or jitter would give each topic a request of its own.
        let horizon = now + cx.config.retry_backoff.initial / 2;
        let due = self.topics.due().take_while(|(at, _)| *at <= horizon);
        let (names, unused): (Vec<_>, Vec<_>) = (due.map(|(_, name)| name.clone()))
            .partition(|name| self.topics.get(name).is_some_and(|it| it.is_in_use(now)));
        // The others stay due until a reply is applied, so a lost request needs no bookkeeping.
        for name in unused {
            self.topics.update(&name, |topic| topic.refresh_at = None);
        }
        if self.due_at().is_none_or(|at| now < at) {
            return self.overdue_since = None;
        }

        let channel = brokers.channel(id).expect("it can take a request");
        channel.send_metadata(Question::Refresh(cx.serial()), names, cx);
    }

    pub fn on_reply<A: Accumulator>(
        &mut self,
        from: BrokerId,
        question: Question,
        asked: &[Arc<str>],
        mut reply: MetadataResponse,
        partitions: &mut PartitionSet<A>,
        scope: &mut Scope,
    ) {
        let Scope { cx, brokers, .. } = scope;
        if reply.error != ErrorCode::NONE || reply.brokers.is_empty() {
            tracing::debug!(error = %reply.error, "a Metadata reply named no broker");
            cx.back_off(&mut self.retry);
            if reply.error == ErrorCode::REBOOTSTRAP_REQUIRED
                && cx.config.rebootstrap_after.is_some()
            {
                brokers.rebootstrap("a broker asked for it", cx);
                self.refresh_everything(cx.now);
            }
            return;
        }
        if let Some(id) = reply.cluster_id.take()
            && let Some(old) = self.cluster_id.replace(id.clone()).filter(|old| *old != id)
        {
            tracing::warn!("the cluster's id was {old:?}, and is now {id:?}");
            brokers.close_all("the cluster has been replaced", cx);
            brokers.set_cluster(&reply.brokers, cx);
            if let Some(id) = scope.numbering.producer_id_mut() {
                id.discard();
            }
            (self.topics).update_all(|it| it.on_cluster_replaced(partitions, scope));
            return self.refresh_everything(scope.cx.now);
        }
        match question {
            Question::Refresh(serial) if serial > self.applied => self.applied = serial,
            Question::Identify => brokers.on_identified(from),
            Question::SameTopic | Question::BeforeCommit(_) => {}
            Question::Refresh(_) | Question::Confirm | Question::Health(_) => return,
        }
        let confirms = (question == Question::SameTopic).then_some(from);
        self.brokers_not_before = cx.now + cx.jitter.wait(cx.config.retry_backoff, 0);
        (self.retry, self.brokers_due_at, self.overdue_since) = (Retry::default(), None, None);
        brokers.set_cluster(&reply.brokers, cx);

        for name in asked {
            // It may have been forgotten meanwhile.
            self.topics.update(name, |topic| {
                let count = topic.count();
                topic.apply(reply.topic(name), confirms, partitions, scope);
                (self.resized).extend((topic.count() != count).then(|| name.clone()));
            });
        }
        if let (Question::BeforeCommit(serial), Some(it)) =
            (question, scope.numbering.transactions_mut())
        {
            it.on_topics_checked(serial);
        }
    }

    /// Takes the sweep one step on.
    pub fn forget_idle_topics<A: Accumulator>(
        &mut self,
        partitions: &mut PartitionSet<A>,
        scope: &mut Scope,
    ) {
        let (now, limit) = (scope.cx.now, scope.cx.config.metadata_max_idle);
        if self.sweep_at.is_none_or(|at| now < at) {
            return;
        }
        let since = now - limit;
        let step = Vec::from_iter(self.topics.after(&self.swept).take(TOPICS_PER_SWEEP_STEP));
        let interval = match step.get(TOPICS_PER_SWEEP_STEP - 1) {
            Some(last) => {
                self.swept = last.name().clone();
                SHORTEST_INTERVAL
            }
            None => {
                self.swept = Arc::default();
                (limit / SWEEPS_PER_IDLE_LIMIT).max(SHORTEST_INTERVAL)
            }
        };
        let mut forgotten = Vec::new();
        for topic in step {
            let is_unused = |&slot: &usize| partitions.table[slot].is_unused_since(since);
            if topic.is_unwanted_since(since, now)
                && topic.slots().iter().all(is_unused)
                && partitions.retire(topic.name(), topic.slots(), scope)
            {
                forgotten.push((topic.name().clone(), topic.count()));
            }
        }
        for (topic, count) in forgotten {
            self.topics.remove(&topic);
            if count.is_some() {
                tracing::debug!(%topic, "forgot an idle topic");
                scope.cx.notices.push_back(Notice::TopicForgotten { topic });
            }
        }
        if self.swept.is_empty() {
            (scope.cx.meter.lock()).retain_topics(|name| self.topics.get(name).is_some());
        }
        self.sweep_at = (!self.topics.is_empty()).then_some(now + interval);
    }
}
