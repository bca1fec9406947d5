//! One established connection: what it is writing, what it waits for, and whether it can take more.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::config::Acks;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{self, MetadataRequest, RequestHeader, TopicId, TransactionApi, Versions};
use crate::sender::context::Context;
use crate::sender::interface::{Action, Chunk, ConnectionId};

/// A bound on a broker's request to pause, against a nonsensical one.
const MAX_THROTTLE: Duration = Duration::from_secs(300);
/// How long the quickest reply stays the standard, as a route may lengthen.
const QUICKEST_LASTS: Duration = Duration::from_secs(30);
/// However short its session, a connection gets time to carry a request.
const MIN_SESSION: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::sender) enum BrokerId {
    Node(i32),
    Bootstrap(usize),
}

impl BrokerId {
    pub fn node(self) -> Option<i32> {
        match self {
            Self::Node(id) => Some(id),
            Self::Bootstrap(_) => None,
        }
    }
}

/// Why a request was made, which says who gets its reply.
pub(in crate::sender) enum Purpose {
    Metadata(Question, Vec<Arc<str>>),
    ProducerId,
    Transaction {
        serial: u64,
        api: TransactionApi,
    },
    Produce(Vec<SentBatch>),
    /// These two are steps of a partition's search of its log.
    ListOffsets {
        slot: usize,
        serial: u64,
    },
    Fetch {
        slot: usize,
        serial: u64,
    },
}

/// What a Metadata request is to show.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::sender) enum Question {
    /// The topics' leaders. Of two replies, the one with the higher serial counts.
    Refresh(u64),
    /// Which cluster and topics a new connection leads to.
    Identify,
    /// Whether a log that has been searched was still that of the topic that we know.
    SameTopic,
    /// Any reply shows that the broker is alive, and has read all that came before.
    Confirm,
    /// Whether the topics have leaders, for the health checks older than the serial.
    Health(u64),
}

impl Purpose {
    pub fn question(&self) -> Option<Question> {
        match self {
            Self::Metadata(question, _) => Some(*question),
            _ => None,
        }
    }

    pub fn is_search(&self) -> bool {
        matches!(self, Self::ListOffsets { .. } | Self::Fetch { .. })
            || self.question() == Some(Question::SameTopic)
    }
}

/// One batch in one request.
pub(in crate::sender) struct SentBatch {
    pub broker: BrokerId,
    pub slot: usize,
    pub id: u64,
    pub records: u32,
    pub topic_id: Option<TopicId>,
}

pub(in crate::sender) struct Request {
    pub purpose: Purpose,
    pub version: i16,
    /// `None` if it was made of a bootstrap address, which may since have turned out to be a broker's.
    node: Option<i32>,
    sent_at: Instant,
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
    pub(super) broker: BrokerId,
    id: ConnectionId,
    renew_at: Option<Instant>,
    throttled_until: Option<Instant>,
    /// While a frame is being written, those of its batches that will get no reply.
    writing: Option<Vec<SentBatch>>,
    /// Oldest first, which is the order of the replies.
    requests: VecDeque<Request>,
    unanswered: Unanswered,
    next_correlation_id: i32,
    /// When it last became busy or made progress.
    active_at: Instant,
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
            broker,
            id,
            renew_at: renew_at.map(|end| cx.now + session(end).max(MIN_SESSION)),
            throttled_until: None,
            writing: None,
            requests: VecDeque::new(),
            unanswered: Unanswered::default(),
            next_correlation_id: 0,
            active_at: cx.now,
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

    pub(super) fn is_expiring(&self, now: Instant) -> bool {
        self.renew_at.is_some_and(|at| at <= now)
    }

    pub fn can_take_request(&self, cx: &Context) -> bool {
        self.writing.is_none()
            && self.requests.len() < cx.config.max_in_flight_per_connection
            && self.throttled_until <= Some(cx.now)
            && !self.is_expiring(cx.now)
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
        let since = self.throttled_until.max(Some(self.active_at));
        since.filter(|_| self.is_busy())
    }

    pub(super) fn times_out_at(&self, cx: &Context) -> Option<Instant> {
        Some(self.waiting_since()? + cx.config.request_timeout)
    }

    pub(super) fn idles_out_at(&self, cx: &Context) -> Option<Instant> {
        (!self.is_busy()).then_some(self.active_at + cx.config.connection_max_idle?)
    }

    pub(super) fn deadlines(&self, cx: &Context) -> [Option<Instant>; 4] {
        let (timeout, idle) = (self.times_out_at(cx), self.idles_out_at(cx));
        [timeout, idle, self.throttled_until, self.renew_at]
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
            self.active_at = cx.now;
        }
        let correlation_id = self.next_correlation_id;
        self.next_correlation_id = correlation_id.wrapping_add(1) & i32::MAX;
        let chunks = encode(RequestHeader {
            version,
            correlation_id,
            client_id: &cx.config.client_id,
        });
        let mut metrics = cx.meter.lock();
        metrics.requests += u64::from(matches!(purpose, Purpose::Produce(_)));
        if let Some(broker) = metrics.broker(self.broker.node()) {
            broker.request_total += 1;
            broker.outgoing_byte_total += chunks.iter().map(Chunk::len).sum::<usize>() as u64;
        }
        self.writing = Some(match purpose {
            Purpose::Produce(batches) if cx.config.acks == Acks::None => batches,
            purpose => {
                self.requests.push_back(Request {
                    purpose,
                    version,
                    node: self.broker.node(),
                    sent_at: cx.now,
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
                && !matches!(question, Question::Health(_)),
        };
        let encode = |header: RequestHeader<'_>| vec![request.encode(header).into()];
        let purpose = Purpose::Metadata(question, topics.clone());
        self.send(self.versions.metadata, purpose, cx, encode);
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
        }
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
