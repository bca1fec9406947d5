//! What the producer tells its handlers.

use std::fmt;

use crate::accumulator::{Delivered, SealedBatch};
use crate::error::Result;
use crate::record::{BatchHeader, DecodedBatch};

/// How one batch ended, as given to the [batch handler](crate::ProducerBuilder::on_batch).
pub struct BatchOutcome<'a> {
    pub(crate) source: Source<'a>,
    pub(crate) result: &'a Result<Delivered>,
}

pub(crate) enum Source<'a> {
    Batch(&'a SealedBatch),
    /// Records that failed before they had a partition.
    Unbatched {
        topic: &'a str,
        header: &'a BatchHeader,
        body: &'a [u8],
    },
}

impl<'a> BatchOutcome<'a> {
    /// The topic.
    pub fn topic(&self) -> &'a str {
        match self.source {
            Source::Batch(batch) => batch.partition().topic(),
            Source::Unbatched { topic, .. } => topic,
        }
    }

    /// The partition; `None` for records that failed while waiting for the topic's metadata.
    pub fn partition(&self) -> Option<u32> {
        match self.source {
            Source::Batch(batch) => Some(batch.partition().index()),
            Source::Unbatched { .. } => None,
        }
    }

    /// The number of records.
    pub fn record_count(&self) -> u32 {
        match self.source {
            Source::Batch(batch) => batch.record_count(),
            Source::Unbatched { header, .. } => header.record_count,
        }
    }

    /// The first record's result. The others have the same error, or the following offsets.
    pub fn result(&self) -> &'a Result<Delivered> {
        self.result
    }

    /// The records, to save or send again. Nothing keeps them once the handler returns. It fails
    /// only for a batch that has already moved to the spool.
    pub fn records(&self) -> Result<DecodedBatch<'a>> {
        match self.source {
            Source::Batch(batch) => batch.records(),
            Source::Unbatched { header, body, .. } => DecodedBatch::new(header, body),
        }
    }
}

impl fmt::Debug for BatchOutcome<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BatchOutcome")
            .field("topic", &self.topic())
            .field("partition", &self.partition())
            .field("record_count", &self.record_count())
            .field("result", self.result)
            .finish()
    }
}

/// A topic's partition count has changed, which can send a key to another partition than before.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PartitionChange {
    /// The topic.
    pub topic: String,
    /// The count until now.
    pub old_count: u32,
    /// The count from now on.
    pub new_count: u32,
    /// The expected share of keys that move, from 0 to 1. `None` with a custom partitioner.
    pub share_of_keys_moved: Option<f64>,
}

impl fmt::Display for PartitionChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "topic {} went from {} to {} partitions: ",
            self.topic, self.old_count, self.new_count
        )?;
        match self.share_of_keys_moved {
            Some(0.0) => f.write_str("no key moves"),
            Some(share) => write!(
                f,
                "about {:.0}% of keys move to another partition",
                share * 100.0
            ),
            None => f.write_str("the custom partitioner may move keys"),
        }
    }
}
