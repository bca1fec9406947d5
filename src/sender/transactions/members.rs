//! What a transaction holds: each partition is new, asked for or added, and each group's offsets
//! wait their turn.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use crate::accumulator::TopicPartition;
use crate::protocol::{ConsumerGroup, NextOffset};

/// One group's offsets, by topic and partition.
#[derive(Clone, Debug)]
pub(crate) struct GroupOffsets {
    pub group: ConsumerGroup,
    pub offsets: BTreeMap<(String, u32), NextOffset>,
}

/// Partitions go by slot. Only protocol 1 has to add them.
#[derive(Default)]
pub(super) struct Members {
    added: BTreeMap<usize, TopicPartition>,
    wanted: BTreeMap<usize, TopicPartition>,
    /// Those of `wanted` that the latest request names.
    asked: Vec<usize>,
    offsets: VecDeque<GroupOffsets>,
    /// The group of the first `offsets` has been added.
    is_group_added: bool,
}

impl Members {
    pub fn has(&self, slot: usize) -> bool {
        self.added.contains_key(&slot)
    }

    pub fn topics(&self) -> Vec<Arc<str>> {
        let topics = BTreeSet::from_iter(self.added.values().map(TopicPartition::topic));
        topics.into_iter().map(Into::into).collect()
    }

    pub fn has_partitions(&self) -> bool {
        !self.added.is_empty()
    }

    pub fn want(&mut self, partition: &TopicPartition) {
        (self.wanted.entry(partition.slot())).or_insert_with(|| partition.clone());
    }

    pub fn wants_partitions(&self) -> bool {
        !self.wanted.is_empty()
    }

    /// The partitions for a request, in order of topic.
    pub fn ask(&mut self) -> Vec<(&str, i32)> {
        self.asked = self.wanted.keys().copied().collect();
        let named = (self.wanted.values()).map(|it| (it.topic(), it.index() as i32));
        let mut named: Vec<_> = named.collect();
        named.sort_unstable();
        named
    }

    pub fn on_partitions_added(&mut self) {
        for slot in self.asked.drain(..) {
            self.added.extend(self.wanted.remove_entry(&slot));
        }
    }

    pub fn add_offsets(&mut self, offsets: Vec<GroupOffsets>) {
        self.offsets.extend(offsets);
    }

    /// The next offsets to commit, and whether their group has been added.
    pub fn next_offsets(&self) -> Option<(&GroupOffsets, bool)> {
        Some((self.offsets.front()?, self.is_group_added))
    }

    pub fn on_group_added(&mut self) {
        self.is_group_added = true;
    }

    pub fn on_offsets_committed(&mut self) {
        self.offsets.pop_front();
        self.is_group_added = false;
    }
}
