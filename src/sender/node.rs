//! A broker or a bootstrap address, and how it has been behaving.

use std::collections::VecDeque;
use std::fmt;
use std::time::{Duration, Instant};

use super::link::Link;
use super::{BrokerState, BrokerStatus, ConnectionId};
use crate::config::{BrokerAddress, Config};
use crate::error::{Error, ErrorKind};

/// How long a node may keep us waiting before other work is steered around it.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum NodeId {
    Broker(i32),
    Bootstrap(usize),
}

pub(super) enum State {
    Down,
    Connecting(ConnectionId, Instant),
    Up(Link),
}

pub(super) struct Node {
    pub id: NodeId,
    pub address: BrokerAddress,
    pub state: State,
    /// A broker that the latest metadata names. Others stay only to finish their requests.
    pub listed: bool,
    pub has_connected: bool,
    /// Failed attempts and timeouts since it last connected.
    pub failures: u32,
    pub retry_at: Option<Instant>,
    pub last_error: Option<Error>,
    pub rejections: Option<Rejections>,
    /// It has failed, or is keeping us waiting.
    pub stalled: bool,
    /// It leads a partition of ours.
    pub leads: bool,
    /// At the last survey, the accumulator had a batch for it.
    pub needed: bool,
    /// Such a batch was ready, and its partition could take it.
    pub has_intake: bool,
    /// The slots of partitions whose queue has an entry to send, in turn.
    pub sendable: VecDeque<usize>,
}

/// An unbroken run of failures that waiting is unlikely to cure.
#[derive(Clone, Copy)]
pub(super) struct Rejections {
    pub since: Instant,
    /// They come after set-up, so connecting again does not end the run.
    pub after_setup: bool,
    /// The run has lasted long enough to be believed.
    pub conclusive: bool,
}

pub(super) fn is_rejection(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::Tls | ErrorKind::Authentication | ErrorKind::Protocol
    )
}

impl Node {
    pub fn new(id: NodeId, address: BrokerAddress) -> Self {
        Self {
            id,
            address,
            state: State::Down,
            listed: matches!(id, NodeId::Broker(_)),
            has_connected: false,
            failures: 0,
            retry_at: None,
            last_error: None,
            rejections: None,
            stalled: false,
            leads: false,
            needed: false,
            has_intake: false,
            sendable: VecDeque::new(),
        }
    }

    pub fn is_bootstrap(&self) -> bool {
        matches!(self.id, NodeId::Bootstrap(_))
    }

    pub fn connection(&self) -> Option<ConnectionId> {
        match &self.state {
            State::Down => None,
            State::Connecting(connection, _) => Some(*connection),
            State::Up(link) => Some(link.connection),
        }
    }

    pub fn link(&self) -> Option<&Link> {
        match &self.state {
            State::Up(link) => Some(link),
            _ => None,
        }
    }

    pub fn can_connect(&self, now: Instant) -> bool {
        matches!(self.state, State::Down) && self.retry_at <= Some(now)
    }

    pub fn can_take_request(&self, config: &Config, now: Instant) -> bool {
        let max_in_flight = config.max_in_flight_per_connection;
        (self.link()).is_some_and(|link| link.can_take_request(max_in_flight, now))
    }

    /// The error with which it keeps turning us away.
    pub fn conclusive_rejection(&self) -> Option<&Error> {
        let conclusive = self.rejections.is_some_and(|run| run.conclusive);
        self.last_error.as_ref().filter(|_| conclusive)
    }

    pub fn is_stalled_at(&self, now: Instant) -> bool {
        self.failures > 0 || self.patience_ends().is_some_and(|end| end <= now)
    }

    fn patience_ends(&self) -> Option<Instant> {
        let waiting_since = match &self.state {
            State::Down => None,
            State::Connecting(_, since) => Some(*since),
            State::Up(link) => link.waiting_since(),
        };
        waiting_since.map(|since| since + PATIENCE)
    }

    pub fn times_out_at(&self, config: &Config) -> Option<Instant> {
        Some(self.link()?.waiting_since()? + config.request_timeout)
    }

    pub fn idles_out_at(&self, config: &Config) -> Option<Instant> {
        let link = self.link().filter(|link| !link.is_busy())?;
        Some(link.active_at + config.connection_max_idle?)
    }

    /// Every time at which something about it changes by itself. Some may have passed.
    pub fn deadlines(&self, config: &Config) -> impl Iterator<Item = Instant> {
        let link = self.link();
        let deadlines = [
            self.retry_at,
            self.patience_ends(),
            self.times_out_at(config),
            self.idles_out_at(config),
            link.and_then(|link| link.throttled_until),
            link.and_then(|link| link.renew_at),
        ];
        deadlines.into_iter().flatten()
    }

    pub fn status(&self) -> BrokerStatus {
        BrokerStatus {
            id: match self.id {
                NodeId::Broker(id) => Some(id),
                NodeId::Bootstrap(_) => None,
            },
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

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.id {
            NodeId::Broker(id) => write!(f, "broker {id} at {}", self.address),
            NodeId::Bootstrap(_) => write!(f, "{} (bootstrap.servers)", self.address),
        }
    }
}
