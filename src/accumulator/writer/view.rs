//! One writer's view of a topic: its cached table and batches, and the steps of an append to a
//! partition that has been chosen.

use std::time::Instant;

use super::last_batches::LastBatches;
use crate::accumulator::batch::{Attempt, Events, Hold, Need, Opening, Span};
use crate::accumulator::designs::{Appender, InputOf, Queue, RunOf, Sharing};
use crate::accumulator::format::{Format, Ordinal, Run};
use crate::accumulator::lifecycle::gate::Admission;
use crate::accumulator::topics::keyless::KeylessTarget;
use crate::accumulator::topics::partition::Partition;
use crate::accumulator::topics::table::{self, Core, Partitions, TopicEntry};
use crate::accumulator::topics::waitlist::Waitlists;
use crate::error::{Error, ErrorKind, Result};
use crate::pool::{Buffer, Size};
use crate::sync::{Arc, signal};
use crate::time::Now;

pub(crate) struct View<Q: Queue> {
    pub core: Arc<Core<Q>>,
    pub topic: Arc<TopicEntry<Q>>,
    pub sharing: Sharing,
    partitions: Partitions<Q>,
    /// For none but partitions in that table.
    last_batches: LastBatches<Q::Format>,
    local: Q::Local,
    /// These two are the core's, one step nearer for the steady path.
    waitlists: Arc<Waitlists>,
    max_request_size: usize,
}

/// A buffer for an append that found no room.
pub(crate) struct Offer {
    pub buffer: Buffer,
    /// Whether to seal a batch that it is too small to grow.
    pub is_last: bool,
    /// Whether the append may take the locks of those who wait for a buffer that it has left over.
    pub may_wait: bool,
}

impl<Q: Queue> View<Q> {
    pub fn new(core: Arc<Core<Q>>, topic: Arc<TopicEntry<Q>>, sharing: Sharing) -> Self {
        Self {
            partitions: topic.partitions(),
            last_batches: LastBatches::default(),
            local: Default::default(),
            waitlists: core.waitlists.clone(),
            max_request_size: core.settings.max_request_size,
            sharing,
            core,
            topic,
        }
    }

    /// Makes it a new view of another topic, in the same memory.
    pub fn move_to(&mut self, topic: Arc<TopicEntry<Q>>) {
        self.last_batches.forget();
        self.local = Default::default();
        self.partitions = topic.partitions();
        self.topic = topic;
    }

    /// The steady path, and all that is inlined into callers. If anything is out of the ordinary
    /// it appends nothing.
    #[inline(always)]
    pub fn join_cached(&mut self, partition: u32, input: InputOf<'_, Q>, unix_ms: i64) -> Attempt {
        let run = Q::Format::run(input, unix_ms, self.max_request_size);
        let (Some(run), Some(last)) = (run, self.last_batches.get_mut(partition)) else {
            return Attempt::default();
        };
        let target = &self.partitions[partition as usize];
        if partition >= self.topic.open_count()
            || (self.waitlists.any() && target.id.has_waitlist())
        {
            return Attempt::default();
        }
        let attempt = target.queue.join_cached(last, &run);
        if attempt.events != Events::NONE {
            self.report(partition, attempt.events);
        }
        attempt
    }

    /// The batch that took the last append, if that was to `partition`.
    #[inline(always)]
    pub fn hold(&self, partition: u32) -> Option<&Hold> {
        self.last_batches.get(partition)?.hold()
    }

    /// The input as a run, unless its first record or the topic must refuse it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn admit<'r>(&self, input: InputOf<'r, Q>, now: &Now) -> Result<RunOf<'r, Q>> {
        let run = Q::Format::admit(input, now, self.max_request_size, self.core.pool.budget())?;
        match self.topic.open_count() {
            0 => Err(self.shut_out()),
            _ => Ok(run),
        }
    }

    /// How many partitions the topic has now. All of them are then in the cached table.
    #[inline(always)]
    fn refresh(&mut self) -> usize {
        let count = self.topic.count() as usize;
        if count > self.partitions.len() {
            self.partitions = self.topic.partitions();
        }
        count
    }

    /// Where keyless records should go next.
    pub fn next_target(&mut self, now: Instant) -> KeylessTarget {
        let count = self.refresh();
        (self.topic.rotation).next(&self.partitions[..count], now, self.core.settings.linger)
    }

    /// Checks that the topic has this partition, and readies it for the steps below.
    #[inline(always)]
    pub fn reach(&mut self, partition: u32) -> Result<()> {
        let count = self.refresh();
        if partition as usize >= count {
            return Err(self.no_such_partition(partition, count));
        }
        self.last_batches.reach(partition);
        Ok(())
    }

    #[cold]
    fn no_such_partition(&self, partition: u32, count: usize) -> Error {
        let (topic, last) = (&self.topic.name, count - 1);
        let message = format!("topic {topic} has no partition {partition}: it has 0 to {last}");
        Error::new(ErrorKind::UnknownPartition, message)
    }

    #[inline(always)]
    pub fn partition(&self, partition: u32) -> &Partition<Q> {
        &self.partitions[partition as usize]
    }

    /// Tries an open batch, whoever waits. It adds to `all` the events that it has reported.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn join(
        &mut self,
        partition: u32,
        run: &RunOf<'_, Q>,
        all: &mut Events,
    ) -> Result<Span, Need> {
        let (mut events, sharing) = (Events::NONE, self.sharing_now());
        let appender = Appender {
            local: &mut self.local,
            last: self.last_batches.visit(partition),
            events: &mut events,
            sharing,
        };
        let joined = (self.partitions[partition as usize].queue).join(appender, run);
        self.conclude(partition, joined.is_ok(), events, all);
        joined
    }

    /// The buffer to ask the partition's pool for.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn buffer_size(&self, partition: u32, run: &RunOf<'_, Q>, need: Need) -> Size {
        let (settings, lone_len) = (&self.core.settings, run.lone_batch_len());
        let rest_len = match run.is_single() {
            true => 0,
            false => run.fit(Ordinal::first_of(run), settings.batch_size).len,
        };
        Size {
            min: lone_len.max(settings.min_batch_size),
            preferred: self
                .partition(partition)
                .wanted_capacity(need, lone_len, rest_len, settings),
        }
    }

    /// Appends at least one record, in the offered buffer if no open batch takes it. The inner error
    /// asks for a larger one.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn open(
        &mut self,
        partition: u32,
        offer: Offer,
        (run, now): (&RunOf<'_, Q>, &Now),
        all: &mut Events,
    ) -> Result<Result<Span, Need>> {
        let (mut events, sharing, capacity) =
            (Events::NONE, self.sharing_now(), offer.buffer.capacity());
        let (settings, target) = (&self.core.settings, &self.partitions[partition as usize]);
        let mut opening = Opening {
            buffer: Some(offer.buffer),
            max_len: settings.batch_size.max(run.lone_batch_len()),
            is_last_offer: offer.is_last,
            partition,
            at: now.instant,
            admission: Admission::new(&self.topic.gate, &self.core.hub),
        };
        let appender = Appender {
            local: &mut self.local,
            last: self.last_batches.visit(partition),
            events: &mut events,
            sharing,
        };
        let placed = target.queue.open(appender, &mut opening, run);
        if events.has_any(Events::OPENED | Events::GREW) {
            target.note_capacity(capacity, settings);
        }
        let is_shut_out = !events.has_any(Events::OPENED) && opening.admission.withdraw();
        if let Some(left_over) = opening.buffer.filter(|_| !offer.may_wait) {
            left_over.drop_without_waking();
        }
        self.conclude(partition, placed.is_ok(), events, all);
        match is_shut_out {
            true => Err(self.shut_out()),
            false => Ok(placed),
        }
    }

    /// Batches of its own would leave half empty if they had to compete for memory.
    #[inline(always)]
    fn sharing_now(&self) -> Sharing {
        match self.sharing == Sharing::Private && self.core.pool.is_plentiful() {
            true => Sharing::Private,
            false => Sharing::Shared,
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn conclude(&mut self, partition: u32, has_appended: bool, events: Events, all: &mut Events) {
        if has_appended {
            self.last_batches.note_append(partition);
        }
        if events != Events::NONE {
            self.report(partition, events);
        }
        *all |= events;
    }

    #[cold]
    fn report(&self, partition: u32, events: Events) {
        let is_urgent = events.has_any(Events::SEALED | Events::VACATED);
        let event = if is_urgent {
            signal::SEALED
        } else {
            signal::OPENED
        };
        self.core.announce(self.partition(partition), event);
    }

    #[cold]
    fn shut_out(&self) -> Error {
        match self.topic.gate.is_retired() {
            true => table::unknown_topic(&self.topic.name),
            false => table::closed(),
        }
    }
}

impl<Q: Queue> Drop for View<Q> {
    /// The drainer may be asleep, or gone.
    fn drop(&mut self) {
        if self.last_batches.release_with_results() && self.topic.open_count() == 0 {
            self.core.discarded.empty();
        }
    }
}
