//! A broker or a bootstrap address, and how it has been behaving.

use std::fmt;
use std::time::{Duration, Instant};

use super::channel::Channel;
use super::pace::Pace;
use super::purpose::BrokerId;
use crate::config::BrokerAddress;
use crate::error::{Error, ErrorKind};
use crate::sender::backoff::{self, Retry};
use crate::sender::context::Context;
use crate::sender::interface::{Action, BrokerState, BrokerStatus, ConnectionId};

/// How long a broker may keep us waiting before other work is steered around it.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long a cluster that has worked must keep rejecting us before records fail. A broker that is
/// starting can refuse a good login until it has loaded the credentials.
const REJECTION_GRACE: Duration = Duration::from_secs(5);

pub(super) enum State {
    Down,
    Connecting(ConnectionId, Instant),
    Up(Box<Channel>),
}

pub(in crate::sender) struct Broker {
    pub(super) id: BrokerId,
    pub(super) address: BrokerAddress,
    pub(super) state: State,
    /// The latest metadata names it. Others stay only to finish their requests.
    pub(super) is_listed: bool,
    pub(super) has_connected: bool,
    /// With `partitioner.rack.aware`, it is in `client.rack`.
    pub is_in_own_rack: bool,
    /// It has failed, or is keeping us waiting.
    pub(super) is_stalled: bool,
    /// Failed attempts and timeouts since it last connected.
    pub(super) retry: Retry,
    pub(super) last_error: Option<Error>,
    pub(super) rejections: Option<Rejections>,
    /// Connections in a row that have led to another broker.
    pub(super) misroutings: u32,
    /// As the last connection left it.
    pub(super) pace: Pace,
}

/// An unbroken run of failures that waiting is unlikely to cure.
#[derive(Clone, Copy)]
pub(super) struct Rejections {
    since: Instant,
    /// They come after set-up, so connecting again does not end the run.
    pub after_setup: bool,
    /// The run has lasted long enough to be believed.
    is_conclusive: bool,
}

pub(super) fn is_rejection(error: &Error) -> bool {
    use ErrorKind::{Authentication, Protocol, Tls};
    matches!(error.kind(), Tls | Authentication | Protocol)
}

impl Broker {
    pub(super) fn new(id: BrokerId, address: BrokerAddress) -> Self {
        Self {
            id,
            address,
            state: State::Down,
            is_listed: matches!(id, BrokerId::Node(_)),
            has_connected: false,
            is_in_own_rack: false,
            is_stalled: false,
            retry: Retry::default(),
            last_error: None,
            rejections: None,
            misroutings: 0,
            pace: Pace::UNTRIED,
        }
    }

    pub(super) fn is_bootstrap(&self) -> bool {
        matches!(self.id, BrokerId::Bootstrap(_))
    }

    pub(super) fn connection(&self) -> Option<ConnectionId> {
        match &self.state {
            State::Down => None,
            State::Connecting(connection, _) => Some(*connection),
            State::Up(channel) => Some(channel.id()),
        }
    }

    pub fn channel(&self) -> Option<&Channel> {
        match &self.state {
            State::Up(channel) => Some(channel),
            _ => None,
        }
    }

    pub(super) fn channel_mut(&mut self) -> Option<&mut Channel> {
        match &mut self.state {
            State::Up(channel) => Some(channel),
            _ => None,
        }
    }

    pub fn is_stalled(&self) -> bool {
        self.is_stalled
    }

    pub fn works(&self) -> bool {
        self.channel().is_some() && !self.is_stalled
    }

    pub fn has_failed(&self) -> bool {
        self.retry.failures > 0 || self.misroutings > 0
    }

    /// Why it is stalled.
    pub fn trouble(&self) -> Error {
        match &self.last_error {
            Some(error) if !self.has_connected && error.kind() == ErrorKind::Unreachable => {
                let hint = "the cluster gave that address (advertised.listeners)";
                error.with_message(format!("{}; {hint}", error.message()))
            }
            Some(error) => error.clone(),
            None => Error::new(ErrorKind::TimedOut, format!("{self} has not answered")),
        }
    }

    /// The error with which it keeps turning us away.
    pub fn conclusive_rejection(&self) -> Option<&Error> {
        let is_conclusive = self.rejections.is_some_and(|run| run.is_conclusive);
        self.last_error.as_ref().filter(|_| is_conclusive)
    }

    pub(super) fn can_connect(&self, now: Instant) -> bool {
        matches!(self.state, State::Down) && self.retry.is_due(now)
    }

    pub(super) fn connect(&mut self, cx: &mut Context) {
        let connection = ConnectionId(cx.serial());
        self.state = State::Connecting(connection, cx.now);
        cx.actions.push_back(Action::Connect {
            connection,
            address: self.address.clone(),
            timeout: backoff::doubled(cx.config.connection_setup_timeout, self.retry.failures),
        });
    }

    /// Notes that the connection or the attempt has failed, and returns the error with its name.
    pub(super) fn note_failure(
        &mut self,
        cause: &Error,
        has_cluster_worked: bool,
        cx: &mut Context,
    ) -> Error {
        let error = cause.with_message(format!("{self}: {}", cause.message()));
        let (now, was_up, failures) = (cx.now, self.channel().is_some(), self.retry.failures);
        // Brokers close idle connections, which is no news.
        if failures == 0 && self.channel().is_none_or(Channel::is_busy) {
            tracing::warn!("{error}");
        } else {
            tracing::debug!("{error}");
        }
        (self.retry).fail(&mut cx.jitter, cx.config.reconnect_backoff, now);
        if was_up && cause.kind() == ErrorKind::Unreachable {
            self.retry.failures = failures;
        }
        let earlier = self.rejections.map(|run| run.since);
        let is_believed = |since| !has_cluster_worked || since + REJECTION_GRACE <= now;
        self.rejections = is_rejection(&error).then(|| Rejections {
            since: earlier.unwrap_or(now),
            after_setup: was_up,
            is_conclusive: earlier.is_some_and(is_believed),
        });
        self.last_error.insert(error).clone()
    }

    pub(super) fn is_stalled_at(&self, now: Instant) -> bool {
        self.has_failed() || self.patience_ends().is_some_and(|end| end <= now)
    }

    fn patience_ends(&self) -> Option<Instant> {
        let waiting_since = match &self.state {
            State::Down => None,
            State::Connecting(_, since) => Some(*since),
            State::Up(channel) => channel.waiting_since(),
        };
        waiting_since.map(|since| since + PATIENCE)
    }

    /// Every time at which something about it changes by itself. Some may have passed.
    pub(super) fn deadlines(&self, cx: &Context) -> impl Iterator<Item = Instant> + use<> {
        let of_channel = self.channel().map(|it| it.deadlines(cx));
        let own = [self.retry.at, self.patience_ends()].into_iter();
        own.chain(of_channel.unwrap_or_default()).flatten()
    }

    pub(super) fn status(&self) -> BrokerStatus {
        BrokerStatus {
            id: self.id.node(),
            host: self.address.host.clone(),
            port: self.address.port,
            state: match self.state {
                State::Up(_) => BrokerState::Connected,
                _ if self.last_error.is_some() => BrokerState::Failed,
                State::Connecting(..) => BrokerState::Connecting,
                State::Down => BrokerState::Idle,
            },
            last_error: self.last_error.clone(),
        }
    }
}

impl fmt::Display for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.id {
            BrokerId::Node(id) | BrokerId::Reader(id) => {
                write!(f, "broker {id} at {}", self.address)
            }
            BrokerId::Bootstrap(_) => write!(f, "{} (bootstrap.servers)", self.address),
        }
    }
}
