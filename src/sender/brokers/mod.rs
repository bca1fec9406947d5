//! The brokers and the connections to them: opening, watching and closing those, choosing one to
//! ask, and going back to the bootstrap list.

mod broker;
mod channel;
mod pace;
mod purpose;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Index;
use std::time::Instant;

pub(super) use broker::Broker;
pub(super) use channel::{Channel, Request};
#[cfg(all(test, feature = "testing"))]
pub(super) use pace::Pace;
pub(super) use purpose::{BrokerId, Lookup, Purpose, Question, SentBatch};

use super::context::Context;
use super::interface::{Action, BrokerStatus, ConnectionId, Notice};
use crate::config::BrokerAddress;
use crate::error::{Error, ErrorKind};
use crate::protocol::{self, Versions};
use broker::{State, is_rejection};

/// How many brokers' errors go into one message.
const MAX_CAUSES: usize = 3;
/// How often in a row a broker may disown what the cluster says is its, before its address is doubted.
const DISOWNINGS_TO_DOUBT: u32 = 3;

/// What the other parts of the sender must act on.
pub(super) enum BrokerEvent {
    /// A connection has ended with these batches unanswered.
    Unanswered(Vec<SentBatch>, Error),
    /// A connection or an attempt has failed.
    Failed(BrokerId),
}

/// What has become of earlier connections. A cluster can be replaced only while we have none.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Continuity {
    Unbroken,
    SomeClosed,
    SomeLost,
}

pub(super) struct Brokers {
    by_id: BTreeMap<BrokerId, Broker>,
    last_asked: BrokerId,
    continuity: Continuity,
    /// How often the last connection has ended.
    breaks: u64,
    /// Some broker has named the cluster's brokers.
    has_worked: bool,
    /// A broker has come, gone, stalled or recovered since this was last taken.
    has_changed: bool,
    events: VecDeque<BrokerEvent>,
}

impl Index<BrokerId> for Brokers {
    type Output = Broker;

    fn index(&self, id: BrokerId) -> &Broker {
        &self.by_id[&id]
    }
}

fn announce(cx: &mut Context) {
    if cx.notices.back() != Some(&Notice::BrokersChanged) {
        cx.notices.push_back(Notice::BrokersChanged);
    }
}

impl Brokers {
    pub fn new(cx: &mut Context) -> Self {
        // So that a fleet of producers does not descend on the first address.
        let mut addresses = cx.config.bootstrap.clone();
        cx.jitter.shuffle(&mut addresses);
        let ids = (0..).map(BrokerId::Bootstrap).zip(addresses);
        Self {
            by_id: ids.map(|(id, at)| (id, Broker::new(id, at))).collect(),
            last_asked: BrokerId::Bootstrap(0),
            continuity: Continuity::Unbroken,
            breaks: 0,
            has_worked: false,
            has_changed: false,
            events: VecDeque::new(),
        }
    }

    pub fn next_event(&mut self) -> Option<BrokerEvent> {
        self.events.pop_front()
    }

    pub fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }

    /// The broker, if the latest metadata names it.
    pub fn listed(&self, id: BrokerId) -> Option<&Broker> {
        self.by_id.get(&id).filter(|it| it.is_listed)
    }

    pub fn breaks(&self) -> u64 {
        self.breaks
    }

    pub fn knows_cluster(&self) -> bool {
        self.by_id.values().any(|it| it.is_listed)
    }

    pub fn owner_of(&self, connection: ConnectionId) -> Option<BrokerId> {
        let mut brokers = self.by_id.values();
        Some(brokers.find(|it| it.connection() == Some(connection))?.id)
    }

    pub fn channel(&mut self, id: BrokerId) -> Option<&mut Channel> {
        self.by_id.get_mut(&id)?.channel_mut()
    }

    pub fn channels(&mut self) -> impl Iterator<Item = &mut Channel> {
        self.by_id.values_mut().filter_map(Broker::channel_mut)
    }

    /// The brokers in the latest metadata, or the bootstrap addresses while there is none.
    pub fn statuses(&self) -> Vec<BrokerStatus> {
        let knows_cluster = self.knows_cluster();
        let is_shown = |it: &&Broker| it.is_listed || (it.is_bootstrap() && !knows_cluster);
        (self.by_id.values().filter(is_shown).map(Broker::status)).collect()
    }

    pub fn deadlines(&self, cx: &Context) -> impl Iterator<Item = Instant> {
        self.by_id.values().flat_map(|it| it.deadlines(cx))
    }

    /// Applies the passing of time to every broker.
    pub fn advance(&mut self, cx: &mut Context) {
        use std::ops::Bound::{Excluded, Unbounded};
        let now = cx.now;
        let is_due = |at: Option<Instant>| at.is_some_and(|at| at <= now);
        let has_working_broker = self.by_id.values().any(|it| it.is_listed && it.works());
        let mut from = Unbounded;
        while let Some((&id, broker)) = self.by_id.range_mut((from, Unbounded)).next() {
            from = Excluded(id);
            let (is_bootstrap, is_stalled) = (broker.is_bootstrap(), broker.is_stalled);
            let has_left = !broker.is_listed && matches!(id, BrokerId::Node(_));
            let mut is_done = broker.channel().is_none();
            if let Some(channel) = broker.channel_mut() {
                let reason = match () {
                    _ if has_left => Some("it has left the cluster"),
                    _ if is_due(channel.idles_out_at(cx)) => Some("it is idle"),
                    _ if is_bootstrap && has_working_broker => Some("bootstrapping is over"),
                    _ => channel.reason_to_renew(now),
                };
                // The next connection must not pass records that the broker has yet to read.
                if reason.is_some() {
                    channel.await_confirmation();
                }
                channel.ask_for_confirmation(cx);
                is_done = !channel.is_busy() || (has_left && is_stalled);
                channel.gauge_if_due(cx);
                if is_due(channel.times_out_at(cx)) {
                    channel.on_timed_out();
                    let limit = cx.config.request_timeout;
                    let message = format!("no reply within request.timeout.ms ({limit:?})");
                    self.fail(id, &Error::new(ErrorKind::TimedOut, message), cx);
                } else if let Some(reason) = reason.filter(|_| is_done) {
                    self.close(id, reason, cx);
                }
            }
            let broker = self.by_id.get_mut(&id).expect("it has just been seen");
            let is_stalled = broker.is_stalled_at(now);
            self.has_changed |= std::mem::replace(&mut broker.is_stalled, is_stalled) != is_stalled;
            if has_left && is_done {
                self.close(id, "it has left the cluster", cx);
                self.by_id.remove(&id);
                self.drop_reader(id, cx);
            }
        }
    }

    /// Starts connecting, unless it is connected or must wait.
    pub fn connect(&mut self, id: BrokerId, cx: &mut Context) {
        if let Some(broker) = self.by_id.get_mut(&id).filter(|it| it.can_connect(cx.now)) {
            broker.connect(cx);
            announce(cx);
        }
    }

    /// The second connection to `leader`, which is opened if need be.
    pub fn connect_reader(&mut self, leader: BrokerId, cx: &mut Context) -> BrokerId {
        let id = BrokerId::Reader(leader.node().expect("a leader is a node"));
        let address = self[leader].address.clone();
        (self.by_id.entry(id)).or_insert_with(|| Broker::new(id, address));
        self.connect(id, cx);
        id
    }

    fn drop_reader(&mut self, of: BrokerId, cx: &mut Context) {
        if let Some(id) = (of.node().map(BrokerId::Reader)).filter(|it| self.by_id.contains_key(it))
        {
            self.close(id, "the broker is no longer there", cx);
            self.by_id.remove(&id);
        }
    }

    /// The broker has denied, this many times in a row, leading or coordinating what it should.
    pub fn on_disowned(&mut self, id: BrokerId, times: u32, cx: &mut Context) {
        if times.is_multiple_of(DISOWNINGS_TO_DOUBT) {
            self.doubt_address(id, cx);
        }
    }

    /// Has its connections replaced once their requests are answered.
    pub fn doubt_address(&mut self, id: BrokerId, cx: &mut Context) {
        for id in [id].into_iter().chain(id.node().map(BrokerId::Reader)) {
            if let Some(channel) = self.channel(id) {
                channel.renew("it may lead to another broker", cx.now);
                cx.has_work = true;
            }
        }
    }

    /// The connection leads to another broker or cluster. It counts as failed until one has shown
    /// otherwise, so that the bootstrap addresses are asked if all do.
    pub fn on_misrouted(&mut self, id: BrokerId, cx: &mut Context) {
        let broker = self.by_id.get_mut(&id).expect("the broker is known");
        broker.retry.failures = broker.misroutings;
        broker.misroutings = broker.misroutings.saturating_add(1);
        let message = "that address now leads to another broker or cluster";
        self.fail(id, &Error::new(ErrorKind::Unreachable, message), cx);
    }

    /// The connection leads to the cluster that we know.
    pub fn on_identified(&mut self, id: BrokerId) {
        let broker = self.by_id.get_mut(&id).expect("the broker is known");
        broker.misroutings = 0;
        broker
            .channel_mut()
            .expect("it has answered")
            .is_unidentified = false;
    }

    pub fn on_connected(
        &mut self,
        id: BrokerId,
        versions: Versions,
        renew_at: Option<Instant>,
        cx: &mut Context,
    ) {
        let broker = self.by_id.get_mut(&id).expect("the broker is known");
        let State::Connecting(connection, _) = broker.state else {
            return;
        };
        tracing::debug!(?versions, "connected to {broker}");
        let mut channel = Channel::new(id, connection, versions, renew_at, broker.pace, cx);
        channel.is_unidentified = match self.continuity {
            Continuity::Unbroken => false,
            Continuity::SomeClosed => cx.config.idempotent && !versions.produces_by_id(),
            Continuity::SomeLost => true,
        };
        (broker.state, broker.retry.failures) = (State::Up(Box::new(channel)), 0);
        broker.last_error.take_if(|_| broker.misroutings == 0);
        broker.rejections.take_if(|run| !run.after_setup);
        let is_again = std::mem::replace(&mut broker.has_connected, true);
        cx.meter.lock().reconnects += u64::from(is_again && !id.is_reader());
        announce(cx);
    }

    /// The reply to `request` has been read.
    pub fn on_answered(
        &mut self,
        id: BrokerId,
        request: &Request,
        throttle_ms: i32,
        cx: &mut Context,
    ) {
        let broker = self.by_id.get_mut(&id).expect("the broker is known");
        broker.rejections = None;
        let channel = broker.channel_mut().expect("it has answered");
        channel.on_answered(request, throttle_ms, cx);
    }

    /// Closes a connection through no fault of its own. It can be opened again at once.
    fn close(&mut self, id: BrokerId, reason: &str, cx: &mut Context) {
        let broker = &self[id];
        if let Some(connection) = broker.connection() {
            let message = format!("the connection to {broker} was closed, as {reason}");
            tracing::debug!("{message}");
            if matches!(id, BrokerId::Node(_)) && self.continuity == Continuity::Unbroken {
                self.continuity = Continuity::SomeClosed;
            }
            cx.actions.push_back(Action::Close { connection });
            self.take_down(id, Error::new(ErrorKind::Unreachable, message), cx);
        }
    }

    pub fn close_all(&mut self, reason: &str, cx: &mut Context) {
        for id in Vec::from_iter(self.by_id.keys().copied()) {
            self.close(id, reason, cx);
        }
        self.continuity = Continuity::SomeLost;
    }

    pub fn fail(&mut self, id: BrokerId, cause: &Error, cx: &mut Context) {
        (cx.actions).extend((self[id].connection()).map(|connection| Action::Close { connection }));
        self.on_disconnected(id, cause, cx);
    }

    pub fn on_disconnected(&mut self, id: BrokerId, cause: &Error, cx: &mut Context) {
        let broker = self.by_id.get_mut(&id).expect("the broker is known");
        if let Some(channel) = broker.channel_mut() {
            channel.on_lost(cx.now);
            self.continuity = Continuity::SomeLost;
        }
        let error = broker.note_failure(cause, self.has_worked, cx);
        self.take_down(id, error, cx);
        self.events.push_back(BrokerEvent::Failed(id));
    }

    fn take_down(&mut self, id: BrokerId, cause: Error, cx: &mut Context) {
        announce(cx);
        let broker = self.by_id.get_mut(&id).expect("the broker is known");
        let State::Up(channel) = std::mem::replace(&mut broker.state, State::Down) else {
            return;
        };
        broker.pace = channel.pace;
        self.breaks += u64::from(self.by_id.values().all(|it| it.channel().is_none()));
        if let records @ 1.. = channel.unconfirmed() {
            let message = format!(
                "the broker may have refused or never read records sent with acks=0, where hanging \
                 up is its only way to say so; its log gives the reason: {}",
                cause.message()
            );
            let error = cause.with_message(message).with_may_be_written(true);
            cx.notices.push_back(Notice::Unconfirmed { records, error });
        }
        (self.events).push_back(BrokerEvent::Unanswered(channel.into_batches(), cause));
    }

    /// With `acks=0`, has each broker show that it has read all that has been written so far.
    pub fn confirm_writes(&mut self, cx: &mut Context) {
        for channel in self.channels() {
            channel.await_confirmation();
            channel.ask_for_confirmation(cx);
        }
    }

    pub fn awaits_confirmation(&self) -> bool {
        (self.by_id.values().filter_map(Broker::channel)).any(Channel::awaits_confirmation)
    }

    pub fn has_unconfirmed(&self) -> bool {
        (self.by_id.values().filter_map(Broker::channel)).any(|it| it.unconfirmed() > 0)
    }

    /// Those that may be connected to for metadata: the brokers, and the bootstrap addresses if no
    /// broker is known or, with rebootstrapping on, none works.
    fn candidates(&self, cx: &Context) -> impl Iterator<Item = &Broker> + Clone + use<'_> {
        let may_return = cx.config.rebootstrap_after.is_some();
        let mut listed = self.by_id.values().filter(|it| it.is_listed);
        let is_bootstrapping = listed.all(|it| may_return && it.is_stalled);
        (self.by_id.values())
            .filter(move |it| it.is_listed || (is_bootstrapping && it.is_bootstrap()))
    }

    /// A connection for a question that any broker can answer, unless a responsive one has been
    /// asked it already. If no broker is responsive, this starts connecting to another.
    pub fn choose(&mut self, is_same: fn(&Purpose) -> bool, cx: &mut Context) -> Option<BrokerId> {
        let was_asked = |it: &Broker| it.channel().is_some_and(|it| it.awaited().any(is_same));
        let askable = || self.by_id.values().filter(|it| !it.id.is_reader());
        let responsive = || askable().filter(|it| !it.is_stalled);
        if responsive().any(was_asked) {
            return None;
        }
        // Ties go round, so that one broker's stale view is not the only one ever seen.
        let rank = |it: &&Broker| {
            let load = it.channel().map(|channel| channel.awaited().len());
            (it.is_stalled, load, it.id <= self.last_asked)
        };
        let is_free = |it: &&Broker| it.channel().is_some_and(|it| it.can_take_request(cx));
        let free = askable().filter(is_free);
        let chosen = (free.filter(|it| !was_asked(it)).min_by_key(rank)).map(|it| it.id);
        if responsive().all(|it| matches!(it.state, State::Down)) {
            let next = (self.candidates(cx).filter(|it| it.can_connect(cx.now)))
                .min_by_key(|it| (it.retry.failures, it.retry.at));
            if let Some(id) = next.map(|it| it.id) {
                self.connect(id, cx);
                // The one after may be free to try as well.
                cx.has_work = true;
            }
        }
        self.last_asked = chosen.unwrap_or(self.last_asked);
        chosen
    }

    /// Makes `brokers` the cluster.
    pub fn set_cluster(&mut self, brokers: &[protocol::Broker], cx: &mut Context) {
        let mut ids: Vec<_> = (brokers.iter().map(|it| BrokerId::Node(it.node_id))).collect();
        ids.sort_unstable();
        for broker in self.by_id.values_mut() {
            if broker.is_listed && ids.binary_search(&broker.id).is_err() {
                tracing::debug!("{broker} has left the cluster");
                (broker.is_listed, self.has_changed) = (false, true);
                announce(cx);
            }
        }
        brokers.iter().for_each(|broker| self.add(broker, cx));
        self.has_worked = true;
        let is_listed = |&id: &i32, _: &mut _| self.listed(BrokerId::Node(id)).is_some();
        cx.meter.lock().brokers.retain(is_listed);
    }

    /// Whether a broker that a hint names is listed, or can be from the addresses beside the hint.
    /// One that has left may still be finishing requests, and is left to the next refresh.
    pub fn learn(&mut self, node_id: i32, hinted: &[protocol::Broker], cx: &mut Context) -> bool {
        let id = BrokerId::Node(node_id);
        if let Some(broker) = hinted.iter().find(|it| it.node_id == node_id)
            && !self.by_id.contains_key(&id)
        {
            self.add(broker, cx);
        }
        self.listed(id).is_some()
    }

    fn add(&mut self, described: &protocol::Broker, cx: &mut Context) {
        let id = BrokerId::Node(described.node_id);
        let address = BrokerAddress {
            host: described.host.clone(),
            port: described.port,
        };
        let is_in_own_rack = described.rack.is_some() && described.rack == cx.config.preferred_rack;
        match self.by_id.get_mut(&id) {
            Some(known) if known.address == address => {
                if known.is_listed && known.is_in_own_rack == is_in_own_rack {
                    return;
                }
                (known.is_listed, known.is_in_own_rack) = (true, is_in_own_rack);
            }
            known => {
                if known.is_some() {
                    self.close(id, "the broker has moved", cx);
                    self.drop_reader(id, cx);
                }
                let mut broker = Broker::new(id, address);
                broker.is_in_own_rack = is_in_own_rack;
                tracing::debug!("found {broker}");
                // Saves a second handshake and login when its address is the one we came in by.
                let is_same = |it: &&mut Broker| {
                    it.is_bootstrap() && it.address == broker.address && it.channel().is_some()
                };
                if let Some(bootstrap) = self.by_id.values_mut().find(is_same) {
                    broker.state = std::mem::replace(&mut bootstrap.state, State::Down);
                    broker.has_connected = true;
                    broker.channel_mut().expect("it is connected").broker = id;
                }
                self.by_id.insert(id, broker);
            }
        }
        self.has_changed = true;
        announce(cx);
    }

    /// Forgets every broker, as if the producer had just started.
    pub fn rebootstrap(&mut self, reason: &str, cx: &mut Context) {
        tracing::info!("going back to bootstrap.servers, as {reason}");
        self.close_all(reason, cx);
        self.by_id.retain(|_, it| it.is_bootstrap());
        (self.has_changed, cx.has_work) = (true, true);
        announce(cx);
    }

    /// Whether every broker, and every bootstrap address that may be tried, has failed.
    pub fn are_down(&self, cx: &Context) -> bool {
        (self.candidates(cx)).all(|it| it.has_failed() && it.rejections.is_none())
    }

    /// The error with which the whole cluster keeps turning us away.
    pub fn rejection(&self, cx: &Context) -> Option<Error> {
        if !self.candidates(cx).all(|it| it.is_stalled_at(cx.now)) {
            return None;
        }
        // Credentials and trust are the same for every broker. One port that is not Kafka's says
        // nothing about the others, which may only be restarting.
        let rejections = self.candidates(cx).map(Broker::conclusive_rejection);
        let shared = (rejections.clone().flatten()).find(|it| it.kind() != ErrorKind::Protocol);
        let unanimous = || rejections.reduce(Option::and).flatten();
        shared.or_else(unanimous).cloned()
    }

    /// Why no broker can be asked, if none can.
    pub fn unreachable(&self, cx: &Context) -> Option<Error> {
        let works = |it: &Broker| it.channel().is_some() && !it.is_stalled_at(cx.now);
        if self.by_id.values().any(works) {
            return None;
        }
        let errors = || self.candidates(cx).filter_map(|it| it.last_error.as_ref());
        let rejection = errors().find(|error| is_rejection(error));
        let causes = self.candidates(cx).map(|it| match &it.last_error {
            Some(error) => error.message().to_owned(),
            None => format!("{it}: no answer yet"),
        });
        let causes: Vec<_> = causes.take(MAX_CAUSES).collect();
        let kind = rejection.map_or(ErrorKind::Unreachable, Error::kind);
        let error = Error::new(kind, causes.join("; "));
        let telling = rejection.or_else(|| errors().next());
        Some(telling.into_iter().fold(error, Error::with_source_of))
    }
}
