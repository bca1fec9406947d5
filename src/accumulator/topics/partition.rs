//! One partition: its queue, and what every design keeps beside it.
#![forbid(unsafe_code)]

use std::fmt;
use std::hash::{Hash, Hasher};

use crate::accumulator::batch::Need;
use crate::accumulator::format::Bounds;
use crate::accumulator::lifecycle::gate::Gate;
use crate::accumulator::lifecycle::hub::Hub;
use crate::accumulator::results::Discarded;
use crate::accumulator::settings::Settings;
use crate::pool::BufferPool;
use crate::sync::{Arc, AtomicBool, Gauge, Ordering};

/// A partition of a topic in an accumulator. Cheap to clone; compares by name and index.
#[derive(Clone)]
pub struct TopicPartition(pub(crate) Arc<Identity>);

pub(crate) struct Identity {
    pub topic: std::sync::Arc<str>,
    pub index: u32,
    pub slot: usize,
    pub pool: BufferPool,
    /// For a stream: those of all its batches.
    pub stream_bounds: Option<Bounds>,
    pub gate: Arc<Gate>,
    pub hub: Arc<Hub>,
    pub discarded: Arc<Discarded>,
    /// See [`Waitlists`](super::waitlist::Waitlists) for its ordering.
    pub has_waitlist: AtomicBool,
    /// An append that does not wait has met the waitlist. Relaxed: it is a hint, and each repeats it.
    pub was_blocked: std::sync::atomic::AtomicBool,
    /// By keyless records. Relaxed: one thread sets it, and any partition is a right choice.
    pub is_preferred: std::sync::atomic::AtomicBool,
}

impl Identity {
    pub fn is_preferred(&self) -> bool {
        self.is_preferred.load(Ordering::Relaxed)
    }

    pub fn set_preferred(&self, is_preferred: bool) {
        if self.is_preferred() != is_preferred {
            self.is_preferred.store(is_preferred, Ordering::Relaxed);
            match is_preferred {
                true => self.gate.preferred_partitions.add(1),
                false => self.gate.preferred_partitions.subtract(1),
            }
        }
    }
}

impl TopicPartition {
    /// The topic's name.
    pub fn topic(&self) -> &str {
        &self.0.topic
    }

    /// The partition's number within the topic.
    pub fn index(&self) -> u32 {
        self.0.index
    }

    /// A small number that no other partition of this accumulator has, for keeping your own
    /// state in a `Vec`. It is used again after the topic is retired.
    pub fn slot(&self) -> usize {
        self.0.slot
    }

    /// Says whether the partition cannot be delivered to for now. Keyless records avoid a stalled
    /// partition, and it cannot take the last eighth of the pool. Stalled streams get no memory while
    /// together they hold half of it.
    pub fn set_stalled(&self, stalled: bool) {
        self.0.pool.set_stalled(stalled);
    }

    pub(crate) fn is_stalled(&self) -> bool {
        self.0.pool.is_stalled()
    }

    #[inline]
    pub(crate) fn has_waitlist(&self) -> bool {
        self.0.has_waitlist.load(Ordering::Relaxed)
    }

    pub(crate) fn set_has_waitlist(&self, has_waitlist: bool) {
        self.0.has_waitlist.store(has_waitlist, Ordering::Relaxed);
    }

    pub(crate) fn was_blocked(&self) -> bool {
        self.0.was_blocked.load(Ordering::Relaxed)
    }

    pub(crate) fn set_was_blocked(&self, was_blocked: bool) {
        if self.was_blocked() != was_blocked {
            self.0.was_blocked.store(was_blocked, Ordering::Relaxed);
        }
    }
}

impl PartialEq for TopicPartition {
    fn eq(&self, other: &Self) -> bool {
        (self.index(), self.topic()) == (other.index(), other.topic())
    }
}

impl Eq for TopicPartition {}

impl Hash for TopicPartition {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.index(), self.topic()).hash(state);
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic(), self.index())
    }
}

impl fmt::Debug for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// How many times larger a batch's next buffer is. The copies add up to a third of the last at most.
const GROWTH_FACTOR: usize = 4;
/// The most by which one small batch shrinks the next one's buffer.
const SHRINKING_FACTOR: usize = 8;

pub(crate) type SharedPartition<Q> = Arc<Partition<Q>>;

/// What appends only read comes first, and the queue's busiest words last. The line of its
/// `Arc`'s counts lies between it and any other.
#[repr(C, align(64))]
pub(crate) struct Partition<Q> {
    pub id: TopicPartition,
    /// That of the last buffer, or less if its batch left it mostly unused. It is only a guess at the
    /// next, so a lost update is harmless.
    capacity: Gauge,
    pub queue: Q,
}

impl<Q> Partition<Q> {
    pub fn new(queue: Q, id: Identity) -> SharedPartition<Q> {
        Arc::new(Self {
            queue,
            id: TopicPartition(Arc::new(id)),
            capacity: Gauge::default(),
        })
    }

    #[inline(always)]
    pub fn pool(&self) -> &BufferPool {
        &self.id.0.pool
    }

    #[inline(always)]
    pub fn capacity(&self) -> usize {
        self.capacity.get() as usize
    }

    /// For a run whose first record takes `lone_len` bytes in a batch, and all of which take `run_len`.
    #[inline(always)]
    pub fn wanted_capacity(
        &self,
        need: Need,
        lone_len: usize,
        run_len: usize,
        settings: &Settings,
    ) -> usize {
        let guess = self.capacity();
        let (guess, needed) = match need {
            Need::NewBatch => (guess, lone_len),
            Need::Growth(len) => (guess * GROWTH_FACTOR, len),
        };
        (guess.max(needed + run_len).next_power_of_two()).min(settings.batch_size.max(needed))
    }

    /// The guess follows what the pool gave, or a partition that is kept small would wish for ever
    /// more, and take it the moment that the others pause.
    #[inline(always)]
    pub fn note_capacity(&self, capacity: usize, settings: &Settings) {
        let capacity = capacity.min(settings.batch_size) as u64;
        if self.capacity.get() != capacity {
            self.capacity.set(capacity);
        }
    }

    #[inline(always)]
    pub fn note_taken(&self, len: usize, capacity: usize, settings: &Settings) {
        if len < capacity / GROWTH_FACTOR {
            self.note_capacity((2 * len).max(capacity / SHRINKING_FACTOR), settings);
        }
    }
}
