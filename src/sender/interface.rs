//! What the sender is told, and what it asks for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::accumulator::SealedBatch;
use crate::config::BrokerAddress;
use crate::error::Error;
use crate::protocol::Versions;
use crate::spool;

/// One attempt to connect, and the connection that comes of it. Never used twice, so an event
/// about a connection that the sender has closed is recognised and ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ConnectionId(pub u64);

/// A piece of a request. Drop it as soon as it is written: it may pin pool memory.
#[derive(Debug)]
pub(crate) enum Chunk {
    Bytes(Bytes),
    /// A spooled batch's body, only for a plaintext connection on Linux.
    File(spool::FileRange),
}

impl Chunk {
    pub fn len(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::File(range) => range.len,
        }
    }
}

impl From<Bytes> for Chunk {
    fn from(bytes: Bytes) -> Self {
        Self::Bytes(bytes)
    }
}

/// A batch on its way to a compressor and back.
#[derive(Debug)]
pub(crate) struct CompressionJob {
    pub batch: SealedBatch,
    /// Finds the batch's place in its partition again.
    pub(super) id: u64,
}

/// Work for whoever owns the sockets and threads, to be started in the order given.
#[derive(Debug)]
pub(crate) enum Action {
    /// Resolve, connect, negotiate versions and log in. Answered within `timeout` by
    /// [`Event::Connected`] or [`Event::Disconnected`].
    Connect {
        connection: ConnectionId,
        address: BrokerAddress,
        timeout: Duration,
    },
    /// Write one whole frame. Answered by [`Event::Written`], and no other write is asked of this
    /// connection before that.
    Write {
        connection: ConnectionId,
        chunks: Vec<Chunk>,
    },
    /// Find out how far the connection's traffic has got. Answered by [`Event::Gauged`].
    Gauge { connection: ConnectionId },
    /// Close the connection or give up the attempt, and drop what is unwritten. Not answered.
    Close { connection: ConnectionId },
    /// Answered by [`Event::Compressed`], in any order. A batch that could not be compressed comes
    /// back as it was.
    Compress(CompressionJob),
    /// Answered, where the request says so, by [`Event::Spool`].
    Spool(spool::Request),
}

/// What came of an [`Action`].
#[derive(Debug)]
pub(crate) enum Event {
    Connected {
        connection: ConnectionId,
        versions: Versions,
        /// When to stop writing and connect again, because the SASL session is about to end.
        renew_at: Option<Instant>,
    },
    /// The connection, or the attempt, is over and needs no [`Action::Close`].
    ///
    /// The kinds `Tls`, `Authentication` and `Protocol` say that waiting will not help, and can
    /// fail records. Whatever a restarting broker can cause must have another kind.
    Disconnected {
        connection: ConnectionId,
        error: Error,
    },
    /// The socket has taken the last byte of the frame.
    Written {
        connection: ConnectionId,
    },
    Gauged {
        connection: ConnectionId,
        traffic: Traffic,
    },
    /// One reply, without its length.
    Reply {
        connection: ConnectionId,
        frame: Bytes,
    },
    Compressed(CompressionJob),
    Spool(spool::Reply),
}

/// How far a connection's bytes have got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Traffic {
    /// Of all that it has been asked to write, what is known to have reached the peer.
    pub delivered: u64,
    /// What has come of the next reply.
    pub received: usize,
}

impl Event {
    pub(super) fn connection(&self) -> Option<ConnectionId> {
        match self {
            Self::Connected { connection, .. }
            | Self::Disconnected { connection, .. }
            | Self::Written { connection }
            | Self::Gauged { connection, .. }
            | Self::Reply { connection, .. } => Some(*connection),
            Self::Compressed(_) | Self::Spool(_) => None,
        }
    }
}

/// News for the producer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Notice {
    /// The accumulator has the topic with this many partitions. `previous` is `None` the first
    /// time, and equals `partitions` when this only answers a want.
    TopicKnown {
        topic: Arc<str>,
        partitions: u32,
        previous: Option<u32>,
    },
    /// Whoever waits for the topic should fail now. The want is dropped.
    TopicRefused { topic: Arc<str>, error: Error },
    /// The topic was idle, and has been retired from the accumulator.
    TopicForgotten { topic: Arc<str> },
    /// The list of brokers, or the state of one, is different.
    BrokersChanged,
    /// The transactions are in another [`Phase`](super::Phase).
    TransactionChanged,
    /// The sender has stopped by itself, and sends should fail with this error.
    Stopped(Error),
    /// With `acks=0`, a connection ended before the broker had shown that it read these records.
    Unconfirmed { records: u64, error: Error },
}

/// One broker, as the producer sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BrokerStatus {
    /// Its node id. `None` for an entry of `bootstrap.servers`, listed until a broker has answered.
    pub id: Option<i32>,
    /// Its host name or address.
    pub host: String,
    /// Its port.
    pub port: u16,
    /// The state of the connection to it.
    pub state: BrokerState,
    /// Why the last connection or attempt failed, unless one has succeeded since.
    pub last_error: Option<Error>,
}

/// The state of the connection to a broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BrokerState {
    /// There is no connection, because none has been needed.
    Idle,
    /// A connection is being set up.
    Connecting,
    /// It can take requests.
    Connected,
    /// The last connection or attempt failed.
    Failed,
}
