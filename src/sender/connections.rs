//! Opening, watching and closing connections, and matching replies to requests.

use std::time::{Duration, Instant};

use super::link::{Awaited, Link, Request};
use super::node::{Node, NodeId, Rejections, State, is_rejection};
use super::{Action, Chunk, ConnectionId, Notice, Sender, backoff};
use crate::accumulator::Accumulator;
use crate::config::Acks;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{
    self, InitProducerIdResponse, MetadataResponse, ProduceResponse, RequestHeader, Versions,
};

/// How long a cluster that has worked must keep rejecting us before records fail. A broker that is
/// starting can refuse a good login until it has loaded the credentials.
const REJECTION_GRACE: Duration = Duration::from_secs(5);
/// However short its session, a connection gets time to carry a request.
const MIN_SESSION: Duration = Duration::from_millis(50);

impl<A: Accumulator> Sender<A> {
    pub(super) fn node_of(&self, connection: ConnectionId) -> Option<NodeId> {
        let mut nodes = self.nodes.values();
        Some(nodes.find(|it| it.connection() == Some(connection))?.id)
    }

    pub(super) fn node(&mut self, id: NodeId) -> &mut Node {
        self.nodes.get_mut(&id).expect("the node is known")
    }

    pub(super) fn link(&mut self, id: NodeId) -> &mut Link {
        match &mut self.node(id).state {
            State::Up(link) => link,
            _ => unreachable!("the node is connected"),
        }
    }

    /// Applies the passing of time to every node, and connects to those that are needed.
    pub(super) fn tend_nodes(&mut self) {
        let now = self.now;
        let has_working_broker =
            (self.nodes.values()).any(|it| it.listed && it.link().is_some() && !it.stalled);
        self.for_each_node(|this, id| {
            let node = &this.nodes[&id];
            let is_due = |at: Option<Instant>| at.is_some_and(|at| at <= now);
            let is_busy = node.link().is_some_and(Link::is_busy);
            let is_departed = !node.listed && !node.is_bootstrap();
            if is_due(node.times_out_at(&this.config)) {
                let limit = this.config.request_timeout;
                let message = format!("no reply within request.timeout.ms ({limit:?})");
                this.fail_connection(id, Error::new(ErrorKind::TimedOut, message));
            } else if is_departed && (!is_busy || node.stalled) {
                this.close(id, "it has left the cluster");
                this.nodes.remove(&id);
                this.review_due = true;
                return;
            } else if is_due(node.idles_out_at(&this.config)) {
                this.close(id, "it is idle");
            } else if !is_busy && node.link().is_some_and(|link| link.is_expiring(now)) {
                this.close(id, "its SASL session is ending");
            } else if !is_busy && node.is_bootstrap() && has_working_broker {
                this.close(id, "bootstrapping is over");
            }
            let node = this.node(id);
            if node.stalled != node.is_stalled_at(now) {
                node.stalled = !node.stalled;
                this.review_due = true;
            }
        });
    }

    pub(super) fn connect_where_needed(&mut self) {
        self.for_each_node(|this, id| {
            let node = &this.nodes[&id];
            // Keyless records avoid a stalled leader, so they cannot be what finds it recovered.
            let needed = node.needed || !node.sendable.is_empty() || (node.stalled && node.leads);
            if needed && node.can_connect(this.now) {
                this.connect(id);
            }
        });
    }

    /// `visit` may add and remove nodes.
    pub(super) fn for_each_node(&mut self, mut visit: impl FnMut(&mut Self, NodeId)) {
        use std::ops::Bound::{Excluded, Unbounded};
        let mut from = Unbounded;
        while let Some((&id, _)) = self.nodes.range((from, Unbounded)).next() {
            visit(self, id);
            from = Excluded(id);
        }
    }

    pub(super) fn connect(&mut self, id: NodeId) {
        self.connections_opened += 1;
        let (connection, now) = (ConnectionId(self.connections_opened), self.now);
        let limits = self.config.connection_setup_timeout;
        let node = self.node(id);
        node.state = State::Connecting(connection, now);
        let action = Action::Connect {
            connection,
            address: node.address.clone(),
            timeout: backoff::doubled(limits, node.failures),
        };
        self.actions.push_back(action);
        self.note_brokers_changed();
    }

    pub(super) fn on_connected(&mut self, id: NodeId, versions: Versions, renew: Option<Instant>) {
        let now = self.now;
        let node = self.node(id);
        let State::Connecting(connection, _) = node.state else {
            return;
        };
        tracing::debug!(?versions, "connected to {node}");
        let renew_at = renew.map(|at| at.max(now + MIN_SESSION));
        node.state = State::Up(Link::new(connection, versions, renew_at, now));
        (node.failures, node.last_error) = (0, None);
        node.rejections.take_if(|run| !run.after_setup);
        let is_reconnect = std::mem::replace(&mut node.has_connected, true);
        self.counters.reconnects += u64::from(is_reconnect);
        self.note_brokers_changed();
    }

    /// Closes a connection through no fault of its own. It can be opened again at once.
    pub(super) fn close(&mut self, id: NodeId, reason: &str) {
        let node = &self.nodes[&id];
        if let Some(connection) = node.connection() {
            let message = format!("the connection to {node} was closed, as {reason}");
            tracing::debug!("{message}");
            self.actions.push_back(Action::Close { connection });
            self.take_down(id, &Error::new(ErrorKind::Unreachable, message));
        }
    }

    pub(super) fn fail_connection(&mut self, id: NodeId, cause: Error) {
        let connection = self.nodes[&id].connection();
        (self.actions).extend(connection.map(|connection| Action::Close { connection }));
        self.on_disconnected(id, cause);
    }

    pub(super) fn on_disconnected(&mut self, id: NodeId, cause: Error) {
        let (now, has_worked) = (self.now, self.refresh.has_succeeded());
        let node = self.nodes.get_mut(&id).expect("the node is known");
        let mut error = Error::new(cause.kind(), format!("{node}: {}", cause.message()));
        if let Some(code) = cause.broker_code() {
            error = error.with_broker_code(code);
        }
        let was_up = node.link().is_some();
        // Brokers close idle connections, which is no news.
        if node.failures == 0 && node.link().is_none_or(Link::is_busy) {
            tracing::warn!("{error}");
        } else {
            tracing::debug!("{error}");
        }
        let wait = (self.jitter).wait(self.config.reconnect_backoff, node.failures);
        node.retry_at = Some(now + wait);
        if !was_up || cause.kind() != ErrorKind::Unreachable {
            node.failures = node.failures.saturating_add(1);
        }
        node.rejections = is_rejection(&error).then(|| {
            let earlier = node.rejections.map(|run| run.since);
            let is_believed = |since| !has_worked || since + REJECTION_GRACE <= now;
            Rejections {
                since: earlier.unwrap_or(now),
                after_setup: was_up,
                conclusive: earlier.is_some_and(is_believed),
            }
        });
        node.last_error = Some(error.clone());
        self.take_down(id, &error);
        self.refresh_everything();
        self.fail_if_rejected(id);
        #[cfg(feature = "spool")]
        self.recall_partition_counts(None);
    }

    fn take_down(&mut self, id: NodeId, error: &Error) {
        self.note_brokers_changed();
        if let State::Up(link) = std::mem::replace(&mut self.node(id).state, State::Down) {
            for attempt in link.into_attempts() {
                self.on_unanswered(id, &attempt, error);
            }
        }
    }

    pub(super) fn note_brokers_changed(&mut self) {
        if self.notices.back() != Some(&Notice::BrokersChanged) {
            self.notices.push_back(Notice::BrokersChanged);
        }
    }

    /// Writes a request on a connection that can take one.
    pub(super) fn send(
        &mut self,
        id: NodeId,
        version: i16,
        awaited: Awaited,
        encode: impl FnOnce(RequestHeader<'_>) -> Vec<Chunk>,
    ) {
        let chunks = encode(self.next_header(id, version));
        self.write(id, version, awaited, chunks);
    }

    pub(super) fn next_header(&self, id: NodeId, version: i16) -> RequestHeader<'_> {
        let link = self.nodes[&id].link().expect("the node is connected");
        RequestHeader {
            version,
            correlation_id: link.next_correlation_id,
            client_id: &self.config.client_id,
        }
    }

    /// `chunks` must start with [`next_header`](Self::next_header).
    pub(super) fn write(&mut self, id: NodeId, version: i16, awaited: Awaited, chunks: Vec<Chunk>) {
        let (now, acks) = (self.now, self.config.acks);
        let link = self.link(id);
        if !link.is_busy() {
            link.active_at = now;
        }
        link.writing = true;
        let correlation_id = link.next_correlation_id;
        link.next_correlation_id = correlation_id.wrapping_add(1) & i32::MAX;
        match awaited {
            Awaited::Produce(attempts) if acks == Acks::None => link.unacknowledged = attempts,
            awaited => link.requests.push_back(Request {
                correlation_id,
                version,
                sent_at: now,
                awaited,
            }),
        }
        let connection = link.connection;
        self.actions.push_back(Action::Write { connection, chunks });
    }

    pub(super) fn on_written(&mut self, id: NodeId) {
        let now = self.now;
        let State::Up(link) = &mut self.node(id).state else {
            return;
        };
        link.writing = false;
        if link.requests.is_empty() {
            link.active_at = now;
        }
        for attempt in std::mem::take(&mut link.unacknowledged) {
            self.on_sent_without_acks(id, &attempt);
        }
    }

    pub(super) fn on_reply(&mut self, id: NodeId, frame: &[u8]) {
        if self.nodes[&id].link().is_some()
            && let Err(error) = self.apply_reply(id, frame)
        {
            self.fail_connection(id, error);
        }
    }

    /// After an error the request is still awaited, so that closing the connection retries it.
    fn apply_reply(&mut self, id: NodeId, frame: &[u8]) -> Result<()> {
        let correlation_id = protocol::correlation_id(frame)?;
        let acks = self.config.acks;
        let oldest = self.link(id).requests.front();
        let Some(request) = oldest.filter(|it| it.correlation_id == correlation_id) else {
            // Some Kafka-like services answer even with `acks=0`.
            if acks == Acks::None {
                return Ok(());
            }
            let message = format!("the reply numbered {correlation_id} answers no request");
            return Err(Error::new(ErrorKind::Protocol, message));
        };
        match request.awaited {
            Awaited::ProducerId => {
                let reply = InitProducerIdResponse::decode(frame, request.version)?;
                self.take_answered(id, reply.throttle_ms);
                self.apply_identity(id, reply);
            }
            Awaited::Metadata { .. } => {
                let reply = MetadataResponse::decode(frame, request.version)?;
                if let Awaited::Metadata { serial, topics } =
                    self.take_answered(id, reply.throttle_ms).awaited
                {
                    self.apply_metadata(serial, &topics, reply);
                }
            }
            Awaited::Produce(_) => {
                let reply = ProduceResponse::decode(frame, request.version)?;
                let request = self.take_answered(id, reply.throttle_ms);
                let latency = self.now.saturating_duration_since(request.sent_at);
                let counters = &mut self.counters;
                counters.request_latency_sum += latency;
                counters.request_latency_count += 1;
                counters.request_latency_max = counters.request_latency_max.max(latency);
                if let Awaited::Produce(attempts) = request.awaited {
                    self.apply_produce(id, &attempts, reply);
                }
            }
        }
        Ok(())
    }

    fn take_answered(&mut self, id: NodeId, throttle_ms: i32) -> Request {
        let now = self.now;
        self.node(id).rejections = None;
        let link = self.link(id);
        link.active_at = now;
        let pause = link.throttle(throttle_ms, now);
        let request = link.requests.pop_front().expect("a request is awaited");
        self.counters.throttle_time += pause;
        request
    }
}
