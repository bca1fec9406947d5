//! The settings that decide one topic's partitions.

use std::sync::Arc;

use crate::config::Config;
use crate::error::{Error, ErrorKind, Result};
use crate::partitioner::Partitioning;
use crate::record::Record;

pub(super) struct Routing {
    pub topic: Arc<str>,
    partitioning: Partitioning,
    pinned: Option<u32>,
    keys_refused: Option<Error>,
}

/// Why a record has no partition.
pub(super) enum Unroutable {
    /// It needs the topic to have this many partitions. Newer metadata may show that it does.
    NeedsPartitions(u32),
    Refused(Error),
}

impl Routing {
    pub fn new(config: &Config, topic: &str) -> Self {
        Self {
            topic: topic.into(),
            partitioning: config.partitioning.clone(),
            pinned: config.pinned_partitions.get(topic).copied(),
            keys_refused: config.keyed_records_refused.clone(),
        }
    }

    /// Refuses a key that the settings give no agreed way to hash.
    #[inline(always)]
    pub fn check_key(&self, record: &Record<'_>) -> Result<()> {
        match &self.keys_refused {
            Some(error) if record.key.is_some() && record.partition.is_none() => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// The record's partition out of `count`, or `None` if any will do.
    #[inline(always)]
    pub fn target(&self, record: &Record<'_>, count: u32) -> Result<Option<u32>, Unroutable> {
        if let Some(partition) = record.partition {
            if partition >= count {
                return Err(Unroutable::NeedsPartitions(partition.saturating_add(1)));
            }
            return Ok(Some(partition));
        }
        self.check_key(record).map_err(Unroutable::Refused)?;
        let count = match self.pinned.filter(|_| record.key.is_some()) {
            Some(pinned) if pinned > count => return Err(Unroutable::NeedsPartitions(pinned)),
            pinned => pinned.unwrap_or(count),
        };
        match self.partitioning.route(&self.topic, record, count) {
            Some(chosen) if chosen >= count => {
                Err(Unroutable::Refused(self.out_of_range(chosen, count)))
            }
            target => Ok(target),
        }
    }

    /// The share of keys that go to another partition once the count has changed.
    pub fn share_of_keys_moved(&self, old_count: u32, new_count: u32) -> Option<f64> {
        match self.pinned {
            Some(_) => Some(0.0),
            None => self.partitioning.share_of_keys_moved(old_count, new_count),
        }
    }

    /// The error once it is clear that the topic has only `count` of the `needed` partitions.
    pub fn too_few_partitions(&self, needed: u32, count: u32) -> Error {
        let (topic, last) = (&self.topic, count - 1);
        let message = if self.pinned == Some(needed) {
            format!(
                "partitioner.pinned.partitions hashes the keys of {topic} over {needed} partitions, but it has {count}"
            )
        } else {
            format!(
                "topic {topic} has no partition {}: it has 0 to {last}",
                needed - 1
            )
        };
        Error::new(ErrorKind::UnknownPartition, message)
    }

    #[cold]
    fn out_of_range(&self, chosen: u32, count: u32) -> Error {
        let message = format!(
            "the partitioner chose partition {chosen} of {}, out of {count}",
            self.topic
        );
        Error::new(ErrorKind::UnknownPartition, message)
    }
}
