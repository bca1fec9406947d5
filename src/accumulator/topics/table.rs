//! The tables of topics and partitions, and the state that an accumulator's handles share.
//!
//! Changes take turns under one lock. Readers of a topic's partitions take a snapshot and never wait.
//! Copies share their partitions, so a stale snapshot only lacks the newest ones.
#![forbid(unsafe_code)]

use std::collections::VecDeque;

use super::announcements::Announcements;
use super::directory::Directory;
use super::keyless::Rotation;
use super::partition::{Identity, Partition, SharedPartition};
use super::waitlist::Waitlists;
use crate::accumulator::designs::{Queue, Sharing};
use crate::accumulator::format::Bounds;
use crate::accumulator::lifecycle::gate::Gate;
use crate::accumulator::lifecycle::hub::Hub;
use crate::accumulator::results::Discarded;
use crate::accumulator::settings::Settings;
use crate::error::{Error, ErrorKind, Result};
use crate::pool::BufferPool;
use crate::sync::signal;
use crate::sync::{Arc, ArcSwap, AtomicBool, AtomicU32, Gauge, Mutex, Ordering};

const MAX_PARTITIONS: u32 = 200_000;

pub(crate) type Partitions<Q> = Arc<[SharedPartition<Q>]>;

pub struct Core<Q: Queue> {
    pub(crate) settings: Settings,
    pub(crate) pool: BufferPool,
    topics: Directory<Arc<TopicEntry<Q>>>,
    /// If its topics are streams.
    pub(crate) stream_limits: Option<StreamLimits>,
    pub(crate) announcements: Announcements,
    /// The drainer looks here when it first hears of a slot.
    slots: Mutex<Slots<Q>>,
    pub(crate) hub: Arc<Hub>,
    pub(crate) discarded: Arc<Discarded>,
    pub(crate) waitlists: Arc<Waitlists>,
    /// What its writers are, until they are told otherwise.
    pub(crate) sharing: Sharing,
    common: Q::Common,
    id_in_pool: u64,
    pub(super) editor: Mutex<Editor>,
    /// Whether `Slots::retired` has any. It is only a hint.
    has_retired_slots: Gauge,
}

#[derive(Clone, Copy)]
pub(crate) struct StreamLimits {
    pub most: usize,
    pub most_idle: usize,
    pub quota: usize,
}

#[derive(Default)]
pub(super) struct Editor {
    pub closed: bool,
    pub topics: usize,
    /// Streams that were idle when last heard of, oldest first.
    pub idle: VecDeque<std::sync::Arc<str>>,
}

struct Slots<Q> {
    /// Each with whether the drainer has seen it.
    partitions: Vec<Option<(SharedPartition<Q>, bool)>>,
    /// These are free once the drainer has let go of their last partitions.
    retired: Vec<usize>,
    free: Vec<usize>,
}

/// In this order, one cache line has what appends read, and the next what keyless writers change.
#[repr(C, align(64))]
pub(crate) struct TopicEntry<Q> {
    pub name: std::sync::Arc<str>,
    table: PartitionTable<Q>,
    count: AtomicU32,
    /// The count, or zero once the topic is closed or retired: all that an append has to check.
    /// Only the editor stores to it, so unlike the gate it stays in every core's cache.
    open_count: AtomicU32,
    pub gate: Arc<Gate>,
    pub rotation: Rotation,
}

enum PartitionTable<Q> {
    /// Never shrinks: partitions that a re-created topic has lost may still hold batches.
    OfTopic(ArcSwap<Partitions<Q>>),
    /// It never changes, which spares a stream an allocation, and its drop a visit to every thread.
    OfStream(Partitions<Q>),
}

impl<Q> TopicEntry<Q> {
    pub fn partitions(&self) -> Partitions<Q> {
        match &self.table {
            PartitionTable::OfTopic(table) => Arc::clone(&table.load_full()),
            PartitionTable::OfStream(only) => only.clone(),
        }
    }

    #[inline(always)]
    pub fn count(&self) -> u32 {
        // Acquire pairs with `set_topic`: a snapshot loaded after this has that many partitions.
        self.count.load(Ordering::Acquire)
    }

    #[inline(always)]
    pub fn open_count(&self) -> u32 {
        // Acquire pairs with `retire`: whoever is refused for that finds the gate retired.
        self.open_count.load(Ordering::Acquire)
    }
}

impl<Q: Queue> Core<Q> {
    pub(crate) fn new(
        settings: Settings,
        pool: BufferPool,
        (sharing, common): (Sharing, Q::Common),
        stream_limits: Option<StreamLimits>,
    ) -> Self {
        let hub = Arc::new(Hub::new());
        let waitlists = Arc::new(Waitlists::new(hub.clone()));
        Self {
            settings: settings.fitted_to(pool.budget()),
            id_in_pool: pool.admit(waitlists.clone()),
            pool,
            topics: stream_limits.map_or_else(Directory::of_topics, |_| Directory::of_streams()),
            stream_limits,
            announcements: Announcements::new(),
            slots: Mutex::new(Slots {
                partitions: Vec::new(),
                retired: Vec::new(),
                free: Vec::new(),
            }),
            waitlists,
            hub,
            discarded: Arc::default(),
            sharing,
            common,
            editor: Mutex::new(Editor::default()),
            has_retired_slots: Gauge::default(),
        }
    }

    pub(crate) fn find(&self, name: &str) -> Option<Arc<TopicEntry<Q>>> {
        self.topics.find(name)
    }

    /// Creates the topic if need be, and gives it the count that `resize` makes of the current one.
    pub(crate) fn set_topic(
        &self,
        name: &str,
        resize: impl FnOnce(u32) -> u32,
    ) -> Result<Arc<TopicEntry<Q>>> {
        let mut editor = self.editor.lock();
        if editor.closed {
            return Err(closed());
        }
        let known = self.find(name);
        let count = resize(known.as_ref().map_or(0, |topic| topic.count()));
        if !(1..=MAX_PARTITIONS).contains(&count) {
            let message = format!(
                "topic {name} cannot have {count} partitions: the range is 1 to {MAX_PARTITIONS}"
            );
            return Err(Error::new(ErrorKind::UnknownPartition, message));
        }
        let is_new = known.is_none();
        let topic = known.unwrap_or_else(|| self.new_topic(name, None));
        self.set_count(&topic, count);
        if is_new {
            self.publish(&mut editor, &topic);
        }
        Ok(topic)
    }

    /// It has its first partition, which is all that a stream has.
    pub(super) fn new_topic(
        &self,
        name: &str,
        stream_bounds: Option<Bounds>,
    ) -> Arc<TopicEntry<Q>> {
        let name = std::sync::Arc::<str>::from(name);
        let gate = Arc::new(Gate::new(stream_bounds.map(|_| name.clone())));
        let first = Partitions::from([self.new_partition(&name, &gate, 0, stream_bounds)]);
        Arc::new(TopicEntry {
            name,
            table: match stream_bounds {
                Some(_) => PartitionTable::OfStream(first),
                None => PartitionTable::OfTopic(ArcSwap::from_pointee(first)),
            },
            count: AtomicU32::new(1),
            open_count: AtomicU32::new(1),
            gate,
            rotation: Rotation::new(self.settings.first_keyless_partition as usize),
        })
    }

    /// The caller holds the editor's lock.
    fn set_count(&self, topic: &TopicEntry<Q>, count: u32) {
        let (existing, PartitionTable::OfTopic(table)) = (topic.partitions(), &topic.table) else {
            unreachable!("a batcher sets no count");
        };
        if existing.len() < count as usize {
            let added = (existing.len() as u32..count)
                .map(|index| self.new_partition(&topic.name, &topic.gate, index, None));
            table.store(Arc::new(existing.iter().cloned().chain(added).collect()));
        }
        // Release pairs with `TopicEntry::count`.
        topic.count.store(count, Ordering::Release);
        topic.open_count.store(count, Ordering::Relaxed);
    }

    pub(super) fn publish(&self, editor: &mut Editor, topic: &Arc<TopicEntry<Q>>) {
        editor.topics += 1;
        self.topics.insert(topic.name.clone(), topic.clone());
    }

    fn new_partition(
        &self,
        name: &std::sync::Arc<str>,
        gate: &Arc<Gate>,
        index: u32,
        stream_bounds: Option<Bounds>,
    ) -> SharedPartition<Q> {
        let queue = Q::new(&self.common, self.settings.linger);
        let mut slots = self.slots.lock();
        let slot = slots.free.pop().unwrap_or_else(|| {
            slots.partitions.push(None);
            slots.partitions.len() - 1
        });
        self.announcements.provide_for(slot);
        let id = Identity {
            topic: name.clone(),
            index,
            slot,
            pool: match self.stream_limits {
                Some(limits) => self.pool.stream_share(self.id_in_pool, limits.quota),
                None => self.pool.partition_share(self.id_in_pool),
            },
            stream_bounds,
            gate: gate.clone(),
            hub: self.hub.clone(),
            discarded: self.discarded.clone(),
            has_waitlist: AtomicBool::new(false),
            was_blocked: Default::default(),
            is_preferred: Default::default(),
        };
        let partition = Partition::new(queue, id);
        slots.partitions[slot] = Some((partition.clone(), false));
        partition
    }

    /// The partition that has an announced slot. If none has, the announcement is cleared, before one can.
    pub(crate) fn announced_partition(&self, slot: usize) -> Option<SharedPartition<Q>> {
        let mut slots = self.slots.lock();
        let Some((partition, is_seen)) = &mut slots.partitions[slot] else {
            self.announcements.clear(slot);
            return None;
        };
        *is_seen = true;
        Some(partition.clone())
    }

    /// For the drainer: slots that may be given out again. It must let go of their partitions before it
    /// next looks at an announcement.
    #[inline]
    pub(crate) fn free_retired_slots(&self) -> Vec<usize> {
        if self.has_retired_slots.get() == 0 {
            return Vec::new();
        }
        let mut slots = self.slots.lock();
        self.has_retired_slots.set(0);
        let retired = std::mem::take(&mut slots.retired);
        slots.free.extend(&retired);
        retired
    }

    /// Removes the topic if all of its batches have their results, and no append to it waits.
    pub(crate) fn retire(&self, name: &str) -> bool {
        let mut editor = self.editor.lock();
        let Some(topic) = self.find(name) else {
            return true;
        };
        let has_waiters = (topic.partitions().iter()).any(|it| it.id.has_waitlist());
        let is_retired = !has_waiters && topic.gate.try_retire();
        if is_retired {
            self.remove(&mut editor, &topic);
        }
        is_retired
    }

    /// For a topic whose gate has been retired.
    pub(super) fn remove(&self, editor: &mut Editor, topic: &TopicEntry<Q>) {
        // Release pairs with `TopicEntry::open_count`.
        topic.open_count.store(0, Ordering::Release);
        editor.topics -= 1;
        self.topics.remove(&topic.name);
        let (partitions, mut slots) = (topic.partitions(), self.slots.lock());
        for slot in partitions.iter().map(|partition| partition.id.slot()) {
            if let Some((_, true)) = slots.partitions[slot].take() {
                slots.retired.push(slot);
                self.has_retired_slots.set(1);
            } else {
                slots.free.push(slot);
            }
        }
    }

    pub(crate) fn close(&self) {
        let mut editor = self.editor.lock();
        if std::mem::replace(&mut editor.closed, true) {
            return;
        }
        self.hub.tickets.close();
        for topic in self.topics.all() {
            topic.open_count.store(0, Ordering::Relaxed);
        }
        drop(editor);
        self.waitlists.close(closed());
        self.pool.dismiss(self.id_in_pool);
        self.hub.signal.raise(signal::CLOSED);
    }

    /// How many accepted records have no result yet.
    pub(crate) fn queued_records(&self) -> u64 {
        let of_topic = |topic: &Arc<TopicEntry<Q>>| {
            let (finished, partitions) = (topic.gate.finished_records.get(), topic.partitions());
            let appended = partitions
                .iter()
                .map(|partition| partition.queue.appended());
            appended.fold(0, u64::wrapping_add).saturating_sub(finished)
        };
        self.topics
            .all()
            .iter()
            .map(of_topic)
            .fold(0, u64::saturating_add)
    }

    /// Makes sure that the drainer looks at `partition`, with the urgency of `event`.
    #[inline]
    pub(crate) fn announce(&self, partition: &Partition<Q>, event: u64) {
        (self.announcements).announce(partition.id.slot(), event, &self.hub.signal);
    }
}

pub(crate) fn closed() -> Error {
    Error::new(ErrorKind::Closed, "closed: no more records are accepted")
}

pub(crate) fn unknown_topic(name: &str) -> Error {
    Error::new(
        ErrorKind::UnknownTopic,
        format!("topic {name:?} is not in the accumulator: it was never added, or was retired"),
    )
}
