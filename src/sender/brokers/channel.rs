//! One established connection: what it is writing, what it waits for, and whether it can take more.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::pace::Pace;
use super::purpose::{BrokerId, Lookup, Purpose, Question, SentBatch};
use crate::config::Acks;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{self, BrokerCheck, MetadataRequest, RequestHeader, Versions};
use crate::sender::context::Context;
use crate::sender::interface::{Action, Chunk, ConnectionId, Traffic};

/// A bound on a broker's request to pause, against a nonsensical one.
const MAX_THROTTLE: Duration = Duration::from_secs(300);
/// How long the quickest reply stays the standard, as a route may lengthen.
const QUICKEST_LASTS: Duration = Duration::from_secs(30);
/// However short its session, a connection gets time to carry a request.
const MIN_SESSION: Duration = Duration::from_millis(50);

/// How often a connection that keeps us waiting is looked at for progress, at the least.
const GAUGE_INTERVAL: Duration = Duration::from_millis(500);
/// How long a connection for reading is kept for the next search.
const READER_IDLE: Duration = Duration::from_secs(5);
/// The most requests that are put in flight to fill a long link.
const MAX_DEEP_PIPELINE: usize = 64;
const MAX_FETCH_BYTES: i32 = 1 << 20;

pub(in crate::sender) struct Request {
    pub purpose: Purpose,
    pub version: i16,
    /// `None` if it was made of a bootstrap address, which may since have turned out to be a broker's.
    node: Option<i32>,
    sent_at: Instant,
    len: usize,
    /// `Channel::sent_bytes` with this request.
    ends_at_byte: u64,
    correlation_id: i32,
    /// `Unanswered::written` when it was made.
    written_before: u64,
}

/// Counts of the records sent with `acks=0`, each from the start of the connection.
#[derive(Default)]
struct Unanswered {
    written: u64,
    /// The broker has read this many without hanging up.
    confirmed: u64,
    /// Someone waits until this many are confirmed.
    awaited: u64,
}

pub(in crate::sender) struct Channel {
    pub versions: Versions,
    /// It may lead to another cluster or topic than the one that we know, which would take our
    /// producer id for someone else's. No batch is sent until metadata has shown otherwise.
    pub is_unidentified: bool,
    pub pace: Pace,
    pub(super) broker: BrokerId,
    id: ConnectionId,
    has_checked_broker: bool,
    /// When it stops taking requests, so as to be replaced, and why.
    renewal: Option<(Instant, &'static str)>,
    throttled_until: Option<Instant>,
    /// While a frame is being written, those of its batches that will get no reply.
    writing: Option<Vec<SentBatch>>,
    /// Oldest first, which is the order of the replies.
    requests: VecDeque<Request>,
    unanswered: Unanswered,
    next_correlation_id: i32,
    sent_bytes: u64,
    /// When it last became busy or had a reply.
    active_at: Instant,
    /// When its traffic was last asked about, and when that last showed the oldest request moving.
    gauged_at: Instant,
    moved_at: Instant,
    /// The latest reading since the last reply.
    traffic: Option<Traffic>,
    /// The least time that any request has taken.
    distance: Duration,
    /// It has had more requests in flight than the usual limit.
    has_gone_deep: bool,
    fetch_bytes: i32,
    /// A serial from before its last answer, or from before it connected.
    heard_after: u64,
    /// How long the quickest and the latest Produce requests took.
    quickest: Duration,
    latest: Duration,
    quickest_until: Instant,
    /// For how many more replies new batches may be left to fill.
    replies_to_fill_for: usize,
}

impl Channel {
    pub(super) fn new(
        broker: BrokerId,
        id: ConnectionId,
        versions: Versions,
        renew_at: Option<Instant>,
        pace: Pace,
        cx: &Context,
    ) -> Self {
        let session = |end: Instant| match cx.config.acks {
            // No reply holds the writer back, so the broker may be a socket's buffers behind, and
            // it drops what it reads after the session's end.
            Acks::None => end.saturating_duration_since(cx.now) / 2,
            _ => end.saturating_duration_since(cx.now),
        };
        Self {
            versions,
            is_unidentified: false,
            // With no replies there is nothing to go by.
            pace: match cx.config.acks {
                Acks::None => Pace::UNLIMITED,
                _ => pace,
            },
            broker,
            id,
            has_checked_broker: false,
            renewal: renew_at.map(|end| {
                let at = cx.now + session(end).max(MIN_SESSION);
                (at, "its SASL session is ending")
            }),
            throttled_until: None,
            writing: None,
            requests: VecDeque::new(),
            unanswered: Unanswered::default(),
            next_correlation_id: 0,
            sent_bytes: 0,
            active_at: cx.now,
            gauged_at: cx.now,
            moved_at: cx.now,
            traffic: None,
            distance: Duration::MAX,
            has_gone_deep: false,
            fetch_bytes: MAX_FETCH_BYTES,
            heard_after: id.0,
            quickest: Duration::MAX,
            latest: Duration::ZERO,
            quickest_until: cx.now,
            replies_to_fill_for: 0,
        }
    }

    pub(super) fn id(&self) -> ConnectionId {
        self.id
    }

    pub fn is_busy(&self) -> bool {
        self.writing.is_some() || !self.requests.is_empty()
    }

    pub fn awaited(&self) -> impl ExactSizeIterator<Item = &Purpose> {
        self.requests.iter().map(|request| &request.purpose)
    }

    /// Why it is to be replaced as soon as its requests are answered, if it is.
    pub(super) fn reason_to_renew(&self, now: Instant) -> Option<&'static str> {
        self.renewal.filter(|it| it.0 <= now).map(|it| it.1)
    }

    pub(super) fn renew(&mut self, reason: &'static str, now: Instant) {
        self.renewal = Some((now, reason));
    }

    pub fn can_take_request(&self, cx: &Context) -> bool {
        self.writing.is_none()
            && (self.requests.len() < cx.config.max_in_flight_per_connection
                || self.is_short_of_full(cx))
            && self.throttled_until <= Some(cx.now)
            && self.reason_to_renew(cx.now).is_none()
    }

    /// Whether large requests are in flight, and none has yet waited behind another for as long as
    /// the way there and back takes. On a short link they soon have.
    fn is_short_of_full(&self, cx: &Context) -> bool {
        let (full, count) = (cx.config.max_request_size, self.requests.len());
        let is_travelling = |oldest: &Request| {
            let bytes = self.sent_bytes - oldest.ends_at_byte + oldest.len as u64;
            bytes / count as u64 >= full as u64 / 8
                && (self.distance.checked_mul(2)).is_some_and(|it| cx.now < oldest.sent_at + it)
        };
        cx.config.fills_long_links
            && count < MAX_DEEP_PIPELINE
            && self.pace.may_go_deep(full, cx.now)
            && self.requests.front().is_some_and(is_travelling)
    }

    pub fn fetch_bytes(&self) -> i32 {
        self.fetch_bytes
    }

    /// Batches have been taken for its next request. If they had room, those that follow may be
    /// left to fill until that is answered, and no longer, whatever else keeps it busy.
    pub fn note_intake(&mut self, had_room: bool) {
        self.replies_to_fill_for = if had_room { self.requests.len() + 1 } else { 0 };
    }

    /// A broker serves a connection's requests one at a time. While its replies are late, a new
    /// request would only wait there, and its records do better to wait here and share a later one.
    /// Distance slows the quickest reply too, so a long link is kept full.
    pub fn should_let_batches_fill(&self) -> bool {
        let is_late = self.latest.saturating_sub(self.quickest) > self.quickest / 2;
        is_late && self.replies_to_fill_for > 0 && !self.requests.is_empty()
    }

    /// Since when the broker has owed us something. It serves one request at a time, and reads
    /// nothing while it throttles, so neither counts against the next request.
    pub(super) fn waiting_since(&self) -> Option<Instant> {
        self.is_busy()
            .then(|| self.served_from().max(self.moved_at))
    }

    fn served_from(&self) -> Instant {
        (self.throttled_until).map_or(self.active_at, |it| it.max(self.active_at))
    }

    fn gauges_at(&self, cx: &Context) -> Option<Instant> {
        let interval = GAUGE_INTERVAL.min(cx.config.request_timeout / 4);
        Some(self.waiting_since()?.max(self.gauged_at) + interval)
    }

    pub(super) fn gauge_if_due(&mut self, cx: &mut Context) {
        if self.gauges_at(cx).is_some_and(|at| at <= cx.now) {
            self.gauged_at = cx.now;
            let connection = self.id;
            cx.actions.push_back(Action::Gauge { connection });
        }
    }

    /// Only the oldest request and its reply count: the system of a frozen broker goes on taking
    /// later ones. One that has arrived by the first reading may have done so at once.
    pub fn on_gauged(&mut self, traffic: Traffic, now: Instant) {
        let end = (self.requests.front()).map_or(self.sent_bytes, |it| it.ends_at_byte);
        let has_moved = match self.traffic.replace(traffic) {
            Some(last) => {
                traffic.delivered.min(end) > last.delivered || traffic.received > last.received
            }
            None => {
                let start = end - self.requests.front().map_or(0, |it| it.len as u64);
                (start + 1..end).contains(&traffic.delivered) || traffic.received > 0
            }
        };
        if has_moved {
            self.moved_at = now;
        }
    }

    pub(super) fn on_timed_out(&mut self) {
        (self.pace).on_timed_out(self.requests.front().map_or(0, |it| it.len));
    }

    pub(super) fn on_lost(&mut self, now: Instant) {
        if self.has_gone_deep && self.is_busy() {
            self.pace.on_deep_pipeline_lost(now);
        }
    }

    pub(super) fn times_out_at(&self, cx: &Context) -> Option<Instant> {
        Some(self.waiting_since()? + cx.config.request_timeout)
    }

    pub(super) fn idles_out_at(&self, cx: &Context) -> Option<Instant> {
        let at = match self.broker.is_reader() {
            true => self.served_from() + READER_IDLE,
            false => self.active_at + cx.config.connection_max_idle?,
        };
        (!self.is_busy()).then_some(at)
    }

    pub(super) fn deadlines(&self, cx: &Context) -> [Option<Instant>; 5] {
        let (timeout, idle) = (self.times_out_at(cx), self.idles_out_at(cx));
        let renewal = self.renewal.map(|it| it.0);
        [
            timeout,
            idle,
            self.throttled_until,
            renewal,
            self.gauges_at(cx),
        ]
    }

    /// Writes the request that `encode` makes.
    pub fn send(
        &mut self,
        version: i16,
        purpose: Purpose,
        cx: &mut Context,
        encode: impl FnOnce(RequestHeader<'_>) -> Vec<Chunk>,
    ) {
        if !self.is_busy() {
            (self.active_at, self.traffic) = (cx.now, None);
        }
        self.has_gone_deep |= self.requests.len() >= cx.config.max_in_flight_per_connection;
        let correlation_id = self.next_correlation_id;
        self.next_correlation_id = correlation_id.wrapping_add(1) & i32::MAX;
        let chunks = encode(RequestHeader {
            version,
            correlation_id,
            client_id: &cx.config.client_id,
        });
        let len = chunks.iter().map(Chunk::len).sum();
        self.sent_bytes += len as u64;
        let mut metrics = cx.meter.lock();
        metrics.requests += u64::from(matches!(purpose, Purpose::Produce(_)));
        if let Some(broker) = metrics.broker(self.broker.node()) {
            broker.request_total += 1;
            broker.outgoing_byte_total += len as u64;
        }
        self.writing = Some(match purpose {
            Purpose::Produce(batches) if cx.config.acks == Acks::None => batches,
            purpose => {
                self.requests.push_back(Request {
                    purpose,
                    version,
                    node: self.broker.node(),
                    sent_at: cx.now,
                    len,
                    ends_at_byte: self.sent_bytes,
                    correlation_id,
                    written_before: self.unanswered.written,
                });
                Vec::new()
            }
        });
        let connection = self.id;
        cx.actions.push_back(Action::Write { connection, chunks });
    }

    pub fn send_metadata(&mut self, question: Question, topics: Vec<Arc<str>>, cx: &mut Context) {
        let request = MetadataRequest {
            topics: &topics.iter().map(|name| &**name).collect::<Vec<_>>(),
            allow_auto_create: cx.config.allow_auto_create_topics
                && !matches!(question, Question::Health(_) | Question::BeforeCommit(_)),
        };
        let encode = |header: RequestHeader<'_>| vec![request.encode(header).into()];
        let purpose = Purpose::Metadata(question, topics.clone());
        self.send(self.versions.metadata, purpose, cx, encode);
    }

    /// Asks once, of a broker that can say, whether it is the one that its address stands for.
    /// Nothing waits for the answer: such a broker takes batches by topic id.
    pub fn check_broker(&mut self, cluster_id: &str, cx: &mut Context) {
        if let Some((version, node_id)) = self.versions.broker_check.zip(self.broker.node())
            && !self.has_checked_broker
            && self.can_take_request(cx)
        {
            self.has_checked_broker = true;
            let check = BrokerCheck {
                cluster_id,
                node_id,
            };
            self.send(version, Purpose::CheckBroker, cx, |header| {
                vec![check.encode(header).into()]
            });
        }
    }

    /// Returns the batches that have now been sent, and will get no reply.
    pub fn on_written(&mut self, now: Instant) -> Vec<SentBatch> {
        if self.requests.is_empty() {
            self.active_at = now;
        }
        let batches = self.writing.take().unwrap_or_default();
        self.unanswered.written += batches.iter().map(|it| u64::from(it.records)).sum::<u64>();
        batches
    }

    /// Takes the request that `frame` answers.
    pub fn take_request(&mut self, frame: &Bytes, cx: &Context) -> Result<Option<Request>> {
        let id = protocol::correlation_id(frame)?;
        match self.requests.front() {
            Some(oldest) if oldest.correlation_id == id => {
                if let Some(broker) = cx.meter.lock().broker(oldest.node) {
                    broker.response_total += 1;
                    // With the length that came before the frame.
                    broker.incoming_byte_total += (size_of::<i32>() + frame.len()) as u64;
                }
                Ok(self.requests.pop_front())
            }
            // Some Kafka-like services answer even with `acks=0`.
            _ if cx.config.acks == Acks::None => Ok(None),
            _ => {
                let message = format!("the reply numbered {id} answers no request");
                Err(Error::new(ErrorKind::Protocol, message))
            }
        }
    }

    pub fn put_back(&mut self, request: Request) {
        self.requests.push_front(request);
    }

    pub(super) fn on_answered(&mut self, request: &Request, throttle_ms: i32, cx: &mut Context) {
        let pause = Duration::from_millis(throttle_ms.max(0) as u64).min(MAX_THROTTLE);
        let service = (cx.now).saturating_duration_since(self.served_from().max(request.sent_at));
        self.distance = (self.distance).min(cx.now.saturating_duration_since(request.sent_at));
        if request.purpose.lookup() == Some(Lookup::Batches) {
            // A reply that is larger than a quota's whole window would never come.
            self.fetch_bytes = match pause.is_zero() {
                true => (self.fetch_bytes + self.fetch_bytes / 4 + 1).min(MAX_FETCH_BYTES),
                false => (self.fetch_bytes / 4).max(1),
            };
        }
        if !pause.is_zero() {
            self.throttled_until = self.throttled_until.max(Some(cx.now + pause));
            cx.meter.lock().throttle_time += pause;
        }
        if let Purpose::Produce(_) = request.purpose {
            self.latest = cx.now.saturating_duration_since(request.sent_at);
            if self.latest <= self.quickest || self.quickest_until <= cx.now {
                (self.quickest, self.quickest_until) = (self.latest, cx.now + QUICKEST_LASTS);
            }
            cx.meter.lock().count_latency(request.node, self.latest);
            (self.pace).on_answered(request.len, service, cx.config.request_timeout);
        }
        self.traffic = None;
        (self.active_at, self.unanswered.confirmed) = (cx.now, request.written_before);
        self.heard_after = cx.serial();
        self.replies_to_fill_for = self.replies_to_fill_for.saturating_sub(1);
    }

    /// Whether the broker has answered since `serial`. If not, and no answer is due, this asks for one.
    pub fn shows_life_since(&mut self, serial: u64, cx: &mut Context) -> bool {
        if self.heard_after < serial && self.requests.is_empty() && self.can_take_request(cx) {
            self.send_metadata(Question::Confirm, Vec::new(), cx);
        }
        self.heard_after > serial
    }

    /// The records sent with `acks=0` that the broker may not have read.
    pub(super) fn unconfirmed(&self) -> u64 {
        self.unanswered.written - self.unanswered.confirmed
    }

    pub(super) fn await_confirmation(&mut self) {
        self.unanswered.awaited = self.unanswered.written;
    }

    pub(super) fn awaits_confirmation(&self) -> bool {
        self.unanswered.confirmed < self.unanswered.awaited
    }

    pub(super) fn ask_for_confirmation(&mut self, cx: &mut Context) {
        let asked = self.requests.back().map_or(0, |it| it.written_before);
        if self.awaits_confirmation() && asked < self.unanswered.awaited && self.writing.is_none() {
            self.send_metadata(Question::Confirm, Vec::new(), cx);
        }
    }

    /// The batches that are left with no outcome when it closes, oldest first.
    pub(super) fn into_batches(self) -> Vec<SentBatch> {
        let awaited = (self.requests.into_iter()).filter_map(|request| match request.purpose {
            Purpose::Produce(batches) => Some(batches),
            _ => None,
        });
        awaited.chain(self.writing).flatten().collect()
    }
}

#[cfg(all(test, feature = "testing"))]
impl Channel {
    pub fn trust_address(&mut self) {
        (self.has_checked_broker, self.renewal) = (true, None);
    }

    pub fn ignore_throttling(&mut self) {
        self.throttled_until = None;
    }
}
