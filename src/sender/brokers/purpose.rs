//! Which broker a request goes to, and why it is made.

use std::sync::Arc;

use crate::protocol::{TopicId, TransactionApi};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::sender) enum BrokerId {
    Node(i32),
    Bootstrap(usize),
    /// A second connection to a node, for reading its logs. A quota silences the whole connection
    /// that a read came on, and a read can be slow.
    Reader(i32),
}

impl BrokerId {
    pub fn node(self) -> Option<i32> {
        match self {
            Self::Node(id) | Self::Reader(id) => Some(id),
            Self::Bootstrap(_) => None,
        }
    }

    pub fn is_reader(self) -> bool {
        matches!(self, Self::Reader(_))
    }
}

/// Why a request was made, which says who gets its reply.
pub(in crate::sender) enum Purpose {
    Metadata(Question, Vec<Arc<str>>),
    /// Whether the connection leads to the broker that its address stands for.
    CheckBroker,
    ProducerId,
    Transaction {
        serial: u64,
        api: TransactionApi,
    },
    Produce(Vec<SentBatch>),
    Log {
        lookup: Lookup,
        serial: u64,
        slots: Vec<usize>,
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
    /// Whether a transaction's topics are still those that took its records.
    BeforeCommit(u64),
    /// Any reply shows that the broker is alive, and has read all that came before.
    Confirm,
    /// Whether the topics have leaders, for the health checks older than the serial.
    Health(u64),
}

/// What a partition wants to know of its log.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::sender) enum Lookup {
    /// The high watermark, before a batch is sent.
    Floor,
    /// This and the rest are the steps of a search.
    End,
    Start,
    Timestamp,
    Batches,
    Topic,
}

impl Lookup {
    /// The later steps first, so that a search ends before others begin.
    pub const ALL: [Self; 6] = [
        Self::Topic,
        Self::Batches,
        Self::Timestamp,
        Self::Start,
        Self::End,
        Self::Floor,
    ];

    pub fn reads_records(self) -> bool {
        matches!(self, Self::Timestamp | Self::Batches)
    }
}

impl Purpose {
    pub fn question(&self) -> Option<Question> {
        match self {
            Self::Metadata(question, _) => Some(*question),
            _ => None,
        }
    }

    pub fn lookup(&self) -> Option<Lookup> {
        match self {
            Self::Log { lookup, .. } => Some(*lookup),
            Self::Metadata(Question::SameTopic, _) => Some(Lookup::Topic),
            _ => None,
        }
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
