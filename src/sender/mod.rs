//! Delivery: metadata, sequences, retries and deadlines.
//!
//! The sender has no socket, thread or clock. It is told [`Event`]s and the time, and answers with
//! [`Action`]s; given the same seed and inputs it does the same thing. One turn of its owner's loop
//! is [`handle`](Sender::handle) for each event, [`advance`](Sender::advance),
//! [`next_action`](Sender::next_action) until there is none, and then sleep, unless
//! [`poll_changed`](Sender::poll_changed) is ready, until [`next_deadline`](Sender::next_deadline).
//!
//! `queue` has the rules that keep records once and in order, and is the place to start reading.

mod backoff;
mod cluster;
mod connections;
mod dispatch;
mod entry;
mod failure;
mod identity;
mod interface;
mod link;
mod metadata;
mod node;
mod outcome;
mod partition;
#[cfg(test)]
pub(crate) mod probe;
mod queue;
mod refresh;
#[cfg(feature = "spool")]
mod spooling;
mod survey;
mod topics;
mod verdict;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::task::{Context, Poll};
use std::time::Instant;

pub(crate) use interface::{Action, Chunk, CompressionJob, ConnectionId, Counters, Event, Notice};
pub use interface::{BrokerState, BrokerStatus};

use crate::accumulator::{Accumulator, Drainer, SealedBatch};
use crate::config::Config;
use crate::error::Error;
use crate::record::Codec;
use backoff::Jitter;
use identity::Identity;
use node::{Node, NodeId};
use partition::Partitions;
use refresh::Refresh;
use survey::Backlog;
use topics::Topics;

/// Takes an accumulator's batches to their leaders, and gives each its result.
pub(crate) struct Sender<A: Accumulator> {
    config: Config,
    compresses: bool,
    jitter: Jitter,
    /// The latest time told.
    now: Instant,
    /// The time of the last `advance`, up to which every deadline has been acted on.
    advanced_to: Instant,

    nodes: BTreeMap<NodeId, Node>,
    connections_opened: u64,
    last_asked: NodeId,
    identity: Identity,
    refresh: Refresh,
    topics: Topics,
    sweep_at: Option<Instant>,

    partitions: Partitions,
    /// The next expiry or end of a backoff of each partition that has entries, with its slot.
    timers: BTreeSet<(Instant, usize)>,
    /// Entries in all the queues.
    unfinished: usize,
    compressing: usize,
    drafts: u64,
    /// Every partition must be settled again.
    review_due: bool,

    accumulator: A,
    drainer: Drainer<A>,
    /// When the oldest batch still in the accumulator was opened.
    oldest_waiting: Option<Instant>,
    backlog: Backlog,
    /// The accumulator is closed and empty.
    is_drained: bool,
    /// Scratch space for the drainer, kept for its capacity.
    taken: Vec<SealedBatch>,

    #[cfg(feature = "spool")]
    spooling: Option<spooling::Spooling>,
    aborted: Option<Error>,
    /// Something has happened that `advance` has not seen.
    has_work: bool,
    actions: VecDeque<Action>,
    notices: VecDeque<Notice>,
    counters: Counters,
}

impl<A: Accumulator> Sender<A> {
    /// Starts connecting at once. Topics must reach the accumulator only through this sender.
    pub(crate) fn new(
        config: &Config,
        accumulator: A,
        drainer: Drainer<A>,
        seed: u64,
        now: Instant,
    ) -> Self {
        let mut jitter = Jitter::new(seed);
        // So that a fleet of producers does not descend on the first address.
        let mut addresses = config.bootstrap.clone();
        jitter.shuffle(&mut addresses);
        let nodes = (0..).map(NodeId::Bootstrap).zip(addresses);
        let mut sender = Self {
            config: config.clone(),
            compresses: config.compression.codec != Codec::None,
            jitter,
            now,
            advanced_to: now,
            nodes: nodes.map(|(id, at)| (id, Node::new(id, at))).collect(),
            connections_opened: 0,
            last_asked: NodeId::Bootstrap(0),
            identity: Identity::new(config.idempotent),
            refresh: Refresh::new(now, now + config.metadata_max_age),
            topics: Topics::new(),
            sweep_at: None,
            partitions: Partitions::default(),
            timers: BTreeSet::new(),
            unfinished: 0,
            compressing: 0,
            drafts: 0,
            review_due: false,
            accumulator,
            drainer,
            oldest_waiting: None,
            backlog: Backlog::seen_at(now),
            is_drained: false,
            taken: Vec::new(),
            #[cfg(feature = "spool")]
            spooling: None,
            aborted: None,
            has_work: false,
            actions: VecDeque::new(),
            notices: VecDeque::new(),
            counters: Counters::default(),
        };
        sender.advance(now);
        sender
    }

    /// Takes in what has happened. Batches get their results here, so callbacks run.
    pub(crate) fn handle(&mut self, event: Event, now: Instant) {
        self.set_time(now);
        self.has_work = true;
        let connection = match event {
            Event::Compressed(job) => return self.on_compressed(job),
            Event::Connected { connection, .. }
            | Event::Disconnected { connection, .. }
            | Event::Written { connection }
            | Event::Reply { connection, .. } => connection,
        };
        let Some(node) = self.node_of(connection) else {
            return;
        };
        match event {
            Event::Connected {
                versions, renew_at, ..
            } => self.on_connected(node, versions, renew_at),
            Event::Disconnected { error, .. } => self.on_disconnected(node, error),
            Event::Written { .. } => self.on_written(node),
            Event::Reply { frame, .. } => self.on_reply(node, &frame),
            Event::Compressed(_) => {}
        }
    }

    /// Does all that is due: timeouts first, then metadata, then a Produce request for each
    /// connection that can take one.
    pub(crate) fn advance(&mut self, now: Instant) {
        self.set_time(now);
        (self.advanced_to, self.has_work) = (self.now, false);
        self.forget_idle_topics();
        self.tend_nodes();
        if std::mem::take(&mut self.review_due) {
            self.review_partitions();
        }
        self.fire_timers();
        self.survey_if_due();
        #[cfg(feature = "spool")]
        self.feed_spool();
        self.expire_waiting();
        if self.aborted.is_none() {
            self.request_metadata();
            self.request_identity();
            self.connect_where_needed();
            self.dispatch();
        }
        self.is_drained = self.is_drained || self.drainer.is_finished();
        #[cfg(feature = "spool")]
        self.tend_spool();
    }

    pub(crate) fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub(crate) fn next_notice(&mut self) -> Option<Notice> {
        self.notices.pop_front()
    }

    pub(crate) fn has_notices(&self) -> bool {
        !self.notices.is_empty()
    }

    /// Ready if another turn is needed now. Otherwise writers wake `cx` when it is.
    pub(crate) fn poll_changed(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let changed = self.drainer.poll_changed(cx);
        if self.has_work || self.review_due || !self.actions.is_empty() {
            return Poll::Ready(());
        }
        changed
    }

    /// When to advance even if nothing happens. It may have passed.
    pub(crate) fn next_deadline(&mut self, now: Instant) -> Option<Instant> {
        let linger = self.drainer.next_deadline(now);
        let linger = self.survey_deadline(linger);
        #[cfg(feature = "spool")]
        let linger = linger
            .into_iter()
            .chain(self.spooling.as_ref().and_then(|it| it.deadline()))
            .min();
        if self.aborted.is_some() {
            return linger;
        }
        let expiry = (self.oldest_waiting).map(|opened| opened + self.config.delivery_timeout);
        let timer = self.timers.first().map(|(at, _)| *at);
        // One of these that has passed is waiting for an event, not for the clock.
        let conditions = (self.nodes.values())
            .flat_map(|node| node.deadlines(&self.config))
            .chain(self.refresh_deadlines())
            .chain(self.identity.retry_at)
            .filter(|at| *at > self.advanced_to);
        let certain = [linger, expiry, timer, self.sweep_at];
        certain.into_iter().flatten().chain(conditions).min()
    }

    /// Whether the accumulator is closed and every batch has its result.
    pub(crate) fn is_finished(&self) -> bool {
        #[cfg(feature = "spool")]
        if let Some(spool) = &self.spooling
            && !spool.is_closed()
        {
            return false;
        }
        self.is_drained && self.unfinished == 0
    }

    pub(crate) fn counters(&self) -> Counters {
        self.counters
    }

    fn set_time(&mut self, now: Instant) {
        if now > self.now {
            self.now = now;
            self.jitter.note_time_passed();
        }
    }
}
