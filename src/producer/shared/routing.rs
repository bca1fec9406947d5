//! The settings that decide one topic's partitions.

use std::sync::Arc;

use crate::config::Config;
use crate::error::{Error, ErrorKind, Result};
use crate::partitioner::Partitioning;
use crate::record::Record;
use crate::sync::wait;

pub(crate) struct Routing {
    pub topic: Arc<str>,
    partitioning: Partitioning,
    pinned: Option<u32>,
    keys_refused: Option<Error>,
}

/// A record's partition, or `None` if any will do.
pub(crate) type Routed = Result<Option<u32>, Unroutable>;

/// Why a record has no partition.
#[derive(Clone)]
pub(crate) enum Unroutable {
    /// It needs more partitions than `count`. Newer metadata may show that the topic has them.
    NeedsPartitions {
        needed: u32,
        count: u32,
    },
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

    /// The record's partition out of `count`.
    #[inline(always)]
    pub fn target(&self, record: &Record<'_>, count: u32) -> Routed {
        if let Some(partition) = record.partition {
            if partition >= count {
                let needed = partition.saturating_add(1);
                return Err(Unroutable::NeedsPartitions { needed, count });
            }
            return Ok(Some(partition));
        }
        self.check_key(record).map_err(Unroutable::Refused)?;
        let count = match self.pinned.filter(|_| record.key.is_some()) {
            Some(needed) if needed > count => {
                return Err(Unroutable::NeedsPartitions { needed, count });
            }
            pinned => pinned.unwrap_or(count),
        };
        match self.partitioning.route(&self.topic, record, count) {
            Some(chosen) if chosen >= count => Err(self.out_of_range(chosen, count)),
            target => Ok(target),
        }
    }

    /// As [`target`](Self::target), on the I/O thread, which the partitioner must not stop or stall.
    pub fn target_for_another(&self, record: &Record<'_>, count: u32) -> Routed {
        wait::isolate(|| self.target(record, count)).unwrap_or_else(|| {
            let error = Error::new(ErrorKind::Abandoned, "the partitioner panicked");
            Err(Unroutable::Refused(error))
        })
    }

    /// If so, it must not route under any lock.
    pub fn runs_user_code(&self) -> bool {
        matches!(self.partitioning, Partitioning::Custom(_))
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
    fn out_of_range(&self, chosen: u32, count: u32) -> Unroutable {
        if matches!(&self.partitioning, Partitioning::Custom(it) if it.may_know_newer_partitions())
        {
            let needed = chosen.saturating_add(1);
            return Unroutable::NeedsPartitions { needed, count };
        }
        let message = format!(
            "the partitioner chose partition {chosen} of {}, out of {count}",
            self.topic
        );
        Unroutable::Refused(Error::new(ErrorKind::UnknownPartition, message))
    }
}
