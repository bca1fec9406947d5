//! When to ask for metadata, and about which topics. Each topic has its own backoff, so that one
//! that is missing does not slow the news of the others.

use std::time::{Duration, Instant};

use super::Sender;
use super::link::Awaited;
use super::topics::{Topic, Topics};
use crate::accumulator::Accumulator;
use crate::protocol::MetadataRequest;

pub(super) struct Refresh {
    /// No topic's `refresh_at` is earlier, so they need not be looked at before this.
    topics_due_at: Option<Instant>,
    /// When to ask for the brokers even if no topic is due.
    brokers_due_at: Option<Instant>,
    /// When everything is too old.
    pub stale_at: Instant,
    /// The end of the backoff after the latest reply, for questions that name no topic.
    pub not_before: Instant,
    /// Replies in a row that were of no use, and the end of the backoff after the last.
    pub failures: u32,
    pub retry_at: Option<Instant>,
    /// Since when a refresh has been due with no good reply.
    pub overdue_since: Option<Instant>,
    sent: u64,
    /// The latest request whose reply was applied.
    pub applied: u64,
}

impl Refresh {
    pub fn new(now: Instant, stale_at: Instant) -> Self {
        Self {
            topics_due_at: None,
            brokers_due_at: Some(now),
            stale_at,
            not_before: now,
            failures: 0,
            retry_at: None,
            overdue_since: None,
            sent: 0,
            applied: 0,
        }
    }

    pub fn has_succeeded(&self) -> bool {
        self.applied > 0
    }

    /// Has the topic asked for as soon as its backoff allows.
    pub fn soon(&mut self, topics: &mut Topics, name: &str) {
        if let Some(topic) = topics.get_mut(name) {
            self.schedule(topic, topic.refresh_not_before);
        }
    }

    pub fn schedule(&mut self, topic: &mut Topic, at: Instant) {
        topic.refresh_at = Some(topic.refresh_at.map_or(at, |known| known.min(at)));
        self.topics_due_at = Some(self.topics_due_at.map_or(at, |known| known.min(at)));
    }

    pub fn note_success(&mut self, serial: u64, not_before: Instant) {
        (self.applied, self.not_before) = (serial, not_before);
        (self.failures, self.retry_at) = (0, None);
        (self.brokers_due_at, self.overdue_since) = (None, None);
    }

    fn due_at(&self) -> Option<Instant> {
        let due_at = self.topics_due_at.into_iter().chain(self.brokers_due_at);
        Some(due_at.min()?).max(self.retry_at)
    }
}

impl<A: Accumulator> Sender<A> {
    pub(super) fn refresh_everything(&mut self) {
        let refresh = &mut self.refresh;
        refresh.brokers_due_at.get_or_insert(refresh.not_before);
        for topic in self.topics.values_mut() {
            refresh.schedule(topic, topic.refresh_not_before);
        }
    }

    pub(super) fn refresh_deadlines(&self) -> impl Iterator<Item = Instant> {
        let refresh = &self.refresh;
        [
            refresh.due_at(),
            Some(refresh.stale_at),
            self.rebootstrap_at(),
        ]
        .into_iter()
        .flatten()
    }

    fn rebootstrap_at(&self) -> Option<Instant> {
        Some(self.refresh.overdue_since? + self.config.rebootstrap_after?)
    }

    pub(super) fn request_metadata(&mut self) {
        let now = self.now;
        if self.refresh.stale_at <= now {
            let age = (self.config.metadata_max_age).max(self.config.retry_backoff.initial);
            self.refresh.stale_at = now + age.max(Duration::from_millis(1));
            self.refresh_everything();
        }
        if self.rebootstrap_at().is_some_and(|at| at <= now) {
            self.refresh.overdue_since = None;
            if self.nodes.values().any(|node| node.listed) {
                self.rebootstrap("metadata.recovery.rebootstrap.trigger.ms has passed");
            }
        }
        if self.refresh.due_at().is_none_or(|at| now < at) {
            return;
        }
        self.refresh.overdue_since.get_or_insert(now);
        let Some(node) = self.node_to_ask(|asked| matches!(asked, Awaited::Metadata { .. })) else {
            return;
        };

        // Topics stay due until a reply is applied, so a lost request needs no bookkeeping.
        for topic in self.topics.values_mut() {
            topic.refresh_at = topic.refresh_at.filter(|_| topic.is_in_use(now));
        }
        self.recount_due_topics();
        if self.refresh.due_at().is_none_or(|at| now < at) {
            self.refresh.overdue_since = None;
            return;
        }
        // Those nearly due go along, or jitter would give each topic a request of its own.
        let horizon = now + self.config.retry_backoff.initial / 2;
        let due =
            (self.topics.iter()).filter(|(_, it)| it.refresh_at.is_some_and(|at| at <= horizon));
        let topics: Vec<_> = due.map(|(name, _)| name.clone()).collect();
        let names: Vec<&str> = topics.iter().map(|name| &**name).collect();
        let request = MetadataRequest {
            topics: &names,
            allow_auto_create: self.config.allow_auto_create_topics,
        };
        let version = self.link(node).versions.metadata;
        let chunks = vec![request.encode(self.next_header(node, version)).into()];
        self.refresh.sent += 1;
        let serial = self.refresh.sent;
        self.write(node, version, Awaited::Metadata { serial, topics }, chunks);
    }

    pub(super) fn recount_due_topics(&mut self) {
        let due_times = self.topics.values().filter_map(|topic| topic.refresh_at);
        self.refresh.topics_due_at = due_times.min();
    }
}
