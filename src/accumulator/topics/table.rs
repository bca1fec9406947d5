//! The copy-on-write tables of topics and partitions, and the state that an accumulator's handles share.
//!
//! Readers take a snapshot and never wait. Changes are rare, and take turns under one lock. Copies
//! share their partitions, so a stale snapshot only lacks the newest ones.
#![forbid(unsafe_code)]

use rpds::RedBlackTreeMapSync;

use super::announcements::Announcements;
use super::keyless::Rotation;
use super::partition::{Identity, Partition, SharedPartition};
use super::waitlist::Waitlists;
use crate::accumulator::designs::{Queue, Sharing};
use crate::accumulator::lifecycle::gate::Gate;
use crate::accumulator::lifecycle::hub::Hub;
use crate::accumulator::results::Discarded;
use crate::accumulator::settings::Settings;
use crate::error::{Error, ErrorKind, Result};
use crate::pool::BufferPool;
use crate::sync::signal;
use crate::sync::{Arc, ArcSwap, AtomicBool, AtomicU32, CachePadded, Mutex, Ordering};

const MAX_PARTITIONS: u32 = 200_000;

pub(crate) type Partitions<Q> = Arc<Vec<SharedPartition<Q>>>;
/// A copy shares all but a logarithm of its nodes, so an edit does not cost in proportion to it.
type Topics<Q> = RedBlackTreeMapSync<std::sync::Arc<str>, Arc<TopicEntry<Q>>>;

pub struct Core<Q: Queue> {
    pub(crate) settings: Settings,
    pub(crate) pool: BufferPool,
    pub(crate) topics: ArcSwap<Topics<Q>>,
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
    editor: Mutex<Editor>,
}

#[derive(Default)]
struct Editor {
    closed: bool,
}

struct Slots<Q> {
    partitions: Vec<Option<SharedPartition<Q>>>,
    free: Vec<usize>,
}

pub(crate) struct TopicEntry<Q> {
    pub name: std::sync::Arc<str>,
    /// Never shrinks: partitions that a re-created topic has lost may still hold batches.
    pub partitions: ArcSwap<Vec<SharedPartition<Q>>>,
    count: AtomicU32,
    /// The count, or zero once the topic is closed or retired: all that an append has to check.
    /// Only the editor stores to it, so unlike the gate it stays in every core's cache.
    open_count: AtomicU32,
    pub gate: Arc<CachePadded<Gate>>,
    pub rotation: CachePadded<Rotation>,
}

impl<Q> TopicEntry<Q> {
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
        sharing: Sharing,
        common: Q::Common,
    ) -> Self {
        let hub = Arc::new(Hub::new());
        let waitlists = Arc::new(Waitlists::new(hub.clone()));
        Self {
            settings: settings.fitted_to(pool.budget()),
            id_in_pool: pool.admit(waitlists.clone()),
            pool,
            topics: ArcSwap::from_pointee(Topics::new_sync()),
            announcements: Announcements::new(),
            slots: Mutex::new(Slots {
                partitions: Vec::new(),
                free: Vec::new(),
            }),
            waitlists,
            hub,
            discarded: Arc::default(),
            sharing,
            common,
            editor: Mutex::new(Editor::default()),
        }
    }

    pub(crate) fn find(&self, name: &str) -> Option<Arc<TopicEntry<Q>>> {
        self.topics.load_full().get(name).cloned()
    }

    /// Creates the topic if need be, and gives it the count that `resize` makes of the current one.
    pub(crate) fn set_topic(
        &self,
        name: &str,
        resize: impl FnOnce(u32) -> u32,
    ) -> Result<Arc<TopicEntry<Q>>> {
        let editor = self.editor.lock();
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
        let topic = known.unwrap_or_else(|| {
            Arc::new(TopicEntry {
                name: name.into(),
                partitions: ArcSwap::from_pointee(Vec::new()),
                count: AtomicU32::new(0),
                open_count: AtomicU32::new(0),
                gate: Arc::new(CachePadded::new(Gate::new())),
                rotation: CachePadded::new(Rotation::new(
                    self.settings.first_keyless_partition as usize,
                )),
            })
        });
        let existing = topic.partitions.load_full();
        if existing.len() < count as usize {
            let added =
                (existing.len() as u32..count).map(|index| self.new_partition(&topic, index));
            topic
                .partitions
                .store(Arc::new(existing.iter().cloned().chain(added).collect()));
        }
        // Release pairs with `TopicEntry::count`.
        topic.count.store(count, Ordering::Release);
        topic.open_count.store(count, Ordering::Relaxed);
        if is_new {
            self.edit_topics(|topics| topics.insert_mut(topic.name.clone(), topic.clone()));
        }
        Ok(topic)
    }

    fn new_partition(&self, topic: &TopicEntry<Q>, index: u32) -> SharedPartition<Q> {
        let queue = Q::new(&self.common, self.settings.linger);
        let mut slots = self.slots.lock();
        let slot = slots.free.pop().unwrap_or_else(|| {
            slots.partitions.push(None);
            slots.partitions.len() - 1
        });
        self.announcements.provide_for(slot);
        let id = Identity {
            topic: topic.name.clone(),
            index,
            slot,
            pool: self.pool.partition_share(self.id_in_pool),
            gate: topic.gate.clone(),
            hub: self.hub.clone(),
            discarded: self.discarded.clone(),
            has_waitlist: AtomicBool::new(false),
            was_blocked: Default::default(),
            is_preferred: Default::default(),
        };
        slots.partitions[slot]
            .insert(Partition::new(queue, id))
            .clone()
    }

    /// The partition that has an announced slot. If none has, the announcement is cleared, before one can.
    pub(crate) fn announced_partition(&self, slot: usize) -> Option<SharedPartition<Q>> {
        let slots = self.slots.lock();
        slots.partitions[slot].clone().or_else(|| {
            self.announcements.clear(slot);
            None
        })
    }

    /// The caller holds the editor's lock.
    fn edit_topics(&self, edit: impl FnOnce(&mut Topics<Q>)) {
        let mut topics = Topics::clone(&self.topics.load_full());
        edit(&mut topics);
        self.topics.store(Arc::new(topics));
    }

    /// Removes the topic if all of its batches have their results, and returns its partitions.
    pub(crate) fn retire(&self, topic: &TopicEntry<Q>) -> Option<Partitions<Q>> {
        let _editor = self.editor.lock();
        if !topic.gate.try_retire() {
            return None;
        }
        // Release pairs with `TopicEntry::open_count`.
        topic.open_count.store(0, Ordering::Release);
        self.edit_topics(|topics| _ = topics.remove_mut(&topic.name));
        let partitions = topic.partitions.load_full();
        let mut slots = self.slots.lock();
        for slot in partitions.iter().map(|partition| partition.id.slot()) {
            slots.partitions[slot] = None;
            slots.free.push(slot);
        }
        Some(partitions)
    }

    pub(crate) fn close(&self) {
        let mut editor = self.editor.lock();
        if std::mem::replace(&mut editor.closed, true) {
            return;
        }
        self.hub.tickets.close();
        for topic in self.topics.load_full().values() {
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
            let (finished, partitions) = (
                topic.gate.finished_records.get(),
                topic.partitions.load_full(),
            );
            let appended = partitions
                .iter()
                .map(|partition| partition.queue.appended());
            appended.fold(0, u64::wrapping_add).saturating_sub(finished)
        };
        self.topics
            .load_full()
            .values()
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
