//! What the sender asks of the spool, and what it hears back. Requests are handled in order.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::{FileRange, SharedStatus, StoredBatch};
use crate::error::{Error, Result};
use crate::record::{BatchHeader, HEADER_LEN, Stamp};

/// Names one partition's queue on disk.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PartitionKey {
    pub topic: Arc<str>,
    pub partition: u32,
}

impl fmt::Display for PartitionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.partition)
    }
}

/// What earlier producers left in the directory.
#[derive(Debug)]
pub(crate) struct Recovered {
    pub cluster_id: Option<String>,
    pub partition_counts: Vec<(Arc<str>, u32)>,
    /// The spool offsets between which each partition has records waiting.
    pub backlog: Vec<(PartitionKey, Range<u64>)>,
    pub status: SharedStatus,
}

#[derive(Debug)]
pub(crate) enum Request {
    /// Writes headers and bodies, oldest first. Answered by [`Reply::Appended`]. Only one may be
    /// unanswered for a partition, or a later batch could pass one that is refused.
    Append(PartitionKey, Vec<(BatchHeader, Bytes)>),
    /// Answered by [`Reply::Synced`].
    Sync,
    /// Looks up about `limit` batches from a spool offset on. Answered by [`Reply::Read`].
    Read {
        key: PartitionKey,
        from: u64,
        limit: usize,
    },
    /// Writes down the stamp that a batch is about to be sent under, and gets its body ready.
    /// Answered by [`Reply::Prepared`].
    Prepare {
        key: PartitionKey,
        /// Comes back in the reply.
        ticket: u64,
        batch: StoredBatch,
        stamp: Stamp,
        /// Check the body here, because the broker has found it corrupt.
        verify: bool,
    },
    /// The records are in the log.
    Acknowledge(PartitionKey, StoredBatch),
    /// The records are damaged, or the broker will never take them.
    SetAside(PartitionKey, StoredBatch, Error),
    RememberCluster(String),
    RememberPartitionCount(Arc<str>, u32),
    /// The last request: syncs, and frees the directory. Answered by [`Reply::Closed`].
    Close,
}

#[derive(Debug)]
pub(crate) enum Reply {
    Appended {
        key: PartitionKey,
        /// One for each of the first batches of the request.
        stored: Vec<StoredBatch>,
        /// Why the others were not written.
        refusal: Option<Error>,
    },
    /// Covers every [`Reply::Appended`] since the last one of these.
    Synced(Result<()>),
    /// Batches, and the offset to read from next.
    Read(PartitionKey, Result<(Vec<StoredBatch>, u64)>),
    Prepared {
        key: PartitionKey,
        ticket: u64,
        outcome: Prepared,
    },
    /// Nothing is waiting below this offset, where the queue ended, and the disk says so too.
    Drained(PartitionKey, u64),
    Closed,
    /// The spool's thread has died. Nothing more will be answered.
    Failed(Error),
}

#[derive(Debug)]
pub(crate) enum Prepared {
    Ready(Outgoing),
    /// The batch can only be set aside.
    Damaged(Error),
    /// The disk gave an error. A later attempt may succeed.
    Unreadable(Error),
}

/// A spooled batch as it goes on the wire.
#[derive(Debug)]
pub(crate) struct Outgoing {
    pub header: [u8; HEADER_LEN],
    pub body: Body,
}

#[derive(Debug)]
pub(crate) enum Body {
    Bytes(Bytes),
    File(FileRange),
}

impl Body {
    pub fn len(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::File(range) => range.len,
        }
    }
}
