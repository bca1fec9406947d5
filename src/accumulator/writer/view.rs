//! One writer's view of a topic: its cached table and batches, and the steps of an append to a
//! partition that has been chosen.

use std::time::Instant;

use crate::accumulator::designs::{
    Appender, Attempt, Events, InputOf, Opening, Queue, RunOf, Sharing,
};
use crate::accumulator::format::{Format, Run};
use crate::accumulator::partition::Partition;
use crate::accumulator::results::Completion;
use crate::accumulator::sticky::Stay;
use crate::accumulator::table::{self, Core, Partitions, TopicEntry};
use crate::accumulator::waitlist::Waitlists;
use crate::error::{Error, ErrorKind, Result};
use crate::pool::{Buffer, Size};
use crate::sync::{Arc, signal};
use crate::time::Now;

pub(super) struct View<Q: Queue> {
    pub core: Arc<Core<Q>>,
    pub topic: Arc<TopicEntry<Q>>,
    pub sharing: Sharing,
    partitions: Partitions<Q>,
    /// Grown on demand, and never longer than `partitions`.
    caches: Vec<Q::Cache>,
    local: Q::Local,
    /// These two are the core's, one step nearer for the steady path.
    waitlists: Arc<Waitlists>,
    max_request_size: usize,
}

impl<Q: Queue> View<Q> {
    pub fn new(core: Arc<Core<Q>>, topic: Arc<TopicEntry<Q>>, sharing: Sharing) -> Self {
        Self {
            partitions: topic.partitions.load_full(),
            caches: Vec::new(),
            local: Default::default(),
            waitlists: core.waitlists.clone(),
            max_request_size: core.settings.max_request_size,
            sharing,
            core,
            topic,
        }
    }

    /// The steady path, and all that is inlined into callers. If anything is out of the ordinary
    /// it appends nothing.
    #[inline(always)]
    pub fn join_cached(&mut self, partition: u32, input: InputOf<'_, Q>, unix_ms: i64) -> Attempt {
        let at = partition as usize;
        let run = Q::Format::run(input, unix_ms, self.max_request_size);
        let (Some(run), Some(cache)) = (run, self.caches.get_mut(at)) else {
            return Attempt::default();
        };
        let target = &self.partitions[at];
        if partition >= self.topic.open_count()
            || (self.waitlists.any() && target.id.has_waitlist())
        {
            return Attempt::default();
        }
        let attempt = target.queue.join_cached(cache, &run);
        self.reported(at, attempt)
    }

    /// The results of the batch that took the last append to `partition`.
    #[inline(always)]
    pub fn completion(&self, partition: u32) -> Option<&Arc<Completion>> {
        Q::completion(self.caches.get(partition as usize)?)
    }

    /// The input as a run, unless its first record or the topic must refuse it.
    pub fn admit<'r>(&self, input: InputOf<'r, Q>, now: &Now) -> Result<RunOf<'r, Q>> {
        let run = Q::Format::admit(input, now, self.max_request_size, self.core.pool.budget())?;
        match self.topic.open_count() {
            0 => Err(self.shut_out()),
            _ => Ok(run),
        }
    }

    /// How many partitions the topic has now. All of them are then in the cached table.
    fn refresh(&mut self) -> usize {
        let count = self.topic.count() as usize;
        if count > self.partitions.len() {
            self.partitions = self.topic.partitions.load_full();
        }
        count
    }

    /// Where keyless records should go next.
    pub fn next_stay(&mut self, now: Instant) -> Stay {
        let count = self.refresh();
        (self.topic.rotation).next(&self.partitions[..count], now, self.core.settings.linger)
    }

    /// Checks that the topic has this partition, and readies it for the steps below.
    pub fn reach(&mut self, partition: u32) -> Result<()> {
        let (at, count) = (partition as usize, self.refresh());
        if at >= count {
            let (topic, last) = (&self.topic.name, count - 1);
            let message = format!("topic {topic} has no partition {partition}: it has 0 to {last}");
            return Err(Error::new(ErrorKind::UnknownPartition, message));
        }
        if at >= self.caches.len() {
            self.caches.resize_with(at + 1, Default::default);
        }
        Ok(())
    }

    pub fn partition(&self, partition: u32) -> &Partition<Q> {
        &self.partitions[partition as usize]
    }

    /// Tries an open batch, whoever waits.
    pub fn join(&mut self, partition: u32, run: &RunOf<'_, Q>) -> Attempt {
        let (queue, appender) = self.appender(partition);
        let attempt = queue.join(appender, run);
        self.reported(partition as usize, attempt)
    }

    /// The buffer to ask the partition's pool for.
    pub fn buffer_size(&self, partition: u32, run: &RunOf<'_, Q>) -> Size {
        let needed = run.lone_batch_len();
        (self.partition(partition)).next_buffer(needed, &self.core.settings)
    }

    /// Appends at least one record, in `buffer` if no open batch takes it.
    pub fn open(
        &mut self,
        partition: u32,
        buffer: Buffer,
        run: &RunOf<'_, Q>,
        now: &Now,
    ) -> Result<Attempt> {
        if !self.topic.gate.enter() {
            return Err(self.shut_out());
        }
        let settings = &self.core.settings;
        (self.partition(partition)).note_granted(buffer.capacity(), settings);
        let opening = Opening {
            limit: settings.batch_size.max(run.lone_batch_len()),
            buffer,
            partition,
            at: now.instant,
        };
        let (queue, appender) = self.appender(partition);
        let attempt = queue.open(appender, opening, run);
        if !attempt.events.has_any(Events::OPENED) && self.topic.gate.leave() {
            self.core.signal.raise(signal::CLOSED);
        }
        Ok(self.reported(partition as usize, attempt))
    }

    fn appender(&mut self, partition: u32) -> (&Q, Appender<'_, Q>) {
        let appender = Appender {
            local: &mut self.local,
            cache: &mut self.caches[partition as usize],
            // Batches of its own would leave half empty if they had to compete for memory.
            sharing: match self.core.pool.is_plentiful() {
                true => self.sharing,
                false => Sharing::Shared,
            },
        };
        (&self.partitions[partition as usize].queue, appender)
    }

    #[inline(always)]
    fn reported(&self, at: usize, attempt: Attempt) -> Attempt {
        if attempt.events != Events::NONE {
            self.report(at, attempt.events);
        }
        attempt
    }

    #[cold]
    fn report(&self, at: usize, events: Events) {
        let partition = &self.partitions[at];
        if events.has_any(Events::FILLED) {
            partition.note_filled(&self.core.settings);
        }
        let event = match events {
            Events::OPENED => signal::OPENED,
            _ => signal::SEALED,
        };
        self.core.announce(partition, event);
    }

    #[cold]
    fn shut_out(&self) -> Error {
        match self.topic.gate.is_retired() {
            true => table::unknown_topic(&self.topic.name),
            false => table::closed(),
        }
    }
}
