//! What the drainer knows: it hears the writers' announcements, and keeps the schedule true to the queues.
#![forbid(unsafe_code)]

use std::time::Instant;

use super::duty::Duty;
use super::schedule::{Schedule, Status};
use crate::accumulator::batch::{Front, NotTaken, OwnedBatch, SealReason};
use crate::accumulator::designs::Queue;
use crate::accumulator::topics::partition::{SharedPartition, TopicPartition};
use crate::accumulator::topics::table::Core;
use crate::record::prefetch;
use crate::sync::{Arc, signal};

pub(super) struct Watch<Q: Queue> {
    pub core: Arc<Core<Q>>,
    /// By slot.
    sources: Vec<Option<Source<Q>>>,
    pub schedule: Schedule,
    /// Something has happened that the owner must look at before it sleeps.
    pub news: bool,
    pub closed: bool,
    /// Batches with lower tickets have been flushed.
    flushed_below: u64,
    pub ever_taken: u64,
    /// The slots that a request has taken off the schedule. They are kept here, not on the stack,
    /// so that a panic in the caller's `choose` cannot lose them.
    pub passed: Vec<usize>,
    pub served: Vec<usize>,
    announced: Vec<usize>,
}

/// A partition that has had a batch.
struct Source<Q: Queue> {
    partition: SharedPartition<Q>,
    cursor: Q::Cursor,
}

impl<Q: Queue> Watch<Q> {
    pub fn new(core: Arc<Core<Q>>) -> Self {
        Self {
            core,
            sources: Vec::new(),
            schedule: Schedule::default(),
            news: false,
            closed: false,
            flushed_below: 0,
            ever_taken: 0,
            passed: Vec::new(),
            served: Vec::new(),
            announced: Vec::new(),
        }
    }

    /// For a slot whose batch has just been taken.
    pub fn hold(&mut self, slot: usize) {
        self.core.announcements.mute(slot);
        self.schedule.set(slot, Status::Held);
    }

    pub fn release_all(&mut self) {
        for slot in 0..self.sources.len() {
            if self.schedule.status(slot) == Status::Held {
                self.examine(slot, None);
            }
        }
    }

    /// Puts back on the schedule what a request took off it.
    #[inline]
    pub fn reschedule(&mut self) {
        if !(self.passed.is_empty() && self.served.is_empty()) {
            self.schedule.restore_turns(&mut self.passed);
            let mut served = std::mem::take(&mut self.served);
            served.drain(..).for_each(|slot| self.examine(slot, None));
            self.served = served;
        }
    }

    pub fn id(&self, slot: usize) -> &TopicPartition {
        &self.sources[slot]
            .as_ref()
            .expect("a scheduled slot has a source")
            .partition
            .id
    }

    /// The lingers that began by this time have ended.
    pub fn due_by(&self, now: Instant) -> Option<Instant> {
        now.checked_sub(self.core.settings.linger)
    }

    #[inline]
    pub fn catch_up(&mut self, now: Instant) {
        let due_by = self.due_by(now);
        self.look_again_at_set_aside();
        self.collect(due_by);
        self.advance(due_by);
    }

    /// Catches up with what writers have announced.
    #[inline]
    pub fn collect(&mut self, due_by: Option<Instant>) {
        self.reschedule();
        self.core.discarded.empty();
        self.core.forget_idle_streams();
        for slot in self.core.free_retired_slots() {
            self.sources[slot] = None;
        }
        let events = self.core.hub.signal.take();
        if events != 0 {
            self.hear(events, due_by);
        }
        if self.closed {
            self.news |= self.schedule.promote(SealReason::Close, |_| true);
        } else if (events & signal::SHORTAGE != 0 || self.core.pool.has_waiters())
            && self.may_lack_memory()
        {
            self.news |= self.schedule.promote(SealReason::Memory, |_| true);
        }
    }

    /// A stream that has met its own limit is no reason to cut the others' batches short.
    fn may_lack_memory(&self) -> bool {
        self.core.stream_limits.is_none()
            || self.core.pool.may_lack(self.core.settings.max_request_size)
    }

    fn hear(&mut self, events: u64, due_by: Option<Instant>) {
        self.closed |= events & signal::CLOSED != 0;
        self.news |= events & (signal::CLOSED | signal::SHORTAGE) != 0
            || (self.closed && events & signal::WITHDRAWN != 0);
        if events & signal::WITHDRAWN != 0 {
            self.core.hub.tickets.end_withdrawn();
        }
        if events & signal::SHORTAGE != 0 {
            self.core.pool.serve_if_due();
        }
        let mut slots = std::mem::take(&mut self.announced);
        if events & signal::FLUSHED != 0 {
            self.flushed_below = self.core.hub.tickets.flushed_below();
            slots.extend(self.schedule.lingering().map(|(slot, _)| slot));
        }
        self.core.announcements.collect(events, &mut slots);
        for (at, &slot) in slots.iter().enumerate() {
            self.prefetch_ahead(&slots[at..]);
            if !matches!(self.schedule.status(slot), Status::Ready(..) | Status::Held)
                && self.find_source(slot)
            {
                self.examine(slot, due_by);
            }
        }
        slots.clear();
        self.announced = slots;
    }

    /// For a loop that is at the first of `slots`: asks for what it will touch a few steps on, which
    /// writers have in their own caches.
    #[inline]
    pub fn prefetch_ahead(&self, slots: &[usize]) {
        let ahead = slots.get(4).and_then(|&slot| self.sources.get(slot));
        if let Some(Some(Source { partition, cursor })) = ahead {
            prefetch::whole(&**partition);
            Q::prefetch(cursor);
        }
    }

    /// Returns `false` if the slot's topic has been retired.
    #[inline]
    fn find_source(&mut self, slot: usize) -> bool {
        if self.sources.len() <= slot {
            self.sources.resize_with(slot + 1, || None);
        }
        if self.sources[slot].is_none() {
            self.sources[slot] = (self.core.announced_partition(slot)).map(|partition| Source {
                partition,
                cursor: Default::default(),
            });
        }
        self.sources[slot].is_some()
    }

    /// Applies the passing of time. Returns whether a batch became ready.
    #[inline]
    pub fn advance(&mut self, due_by: Option<Instant>) -> bool {
        let promoted = self
            .schedule
            .promote(SealReason::Linger, |since| Some(since) <= due_by);
        self.news |= promoted;
        promoted
    }

    #[inline]
    pub fn look_again_at_set_aside(&mut self) {
        if !self.schedule.set_aside().is_empty() {
            for slot in self.schedule.set_aside().to_vec() {
                self.examine(slot, None);
            }
        }
    }

    /// Schedules a partition by the state of its oldest batch.
    pub fn examine(&mut self, slot: usize, due_by: Option<Instant>) {
        let Source { partition, cursor } = self.sources[slot]
            .as_mut()
            .expect("an announced slot has a source");
        let mut front = partition.queue.front(cursor);
        // Behind a ready batch the announcements stay set, so that writers need not wake us: taking it
        // brings us back here. Otherwise clear them first and then look again.
        if !matches!(front, Front::Sealed(_)) && self.core.announcements.clear(slot) {
            front = partition.queue.front(cursor);
        }
        let status = match front {
            Front::Empty => Status::Idle,
            Front::Open(opened) if opened.ticket < self.flushed_below => {
                Status::Ready(opened.at, SealReason::Flush)
            }
            Front::Open(opened) if Some(opened.at) <= due_by => {
                Status::Ready(opened.at, SealReason::Linger)
            }
            Front::Open(opened)
                if self.core.stream_limits.is_some() && partition.id.has_waitlist() =>
            {
                Status::Ready(opened.at, SealReason::Memory)
            }
            Front::Open(opened) => Status::Lingering(opened.at),
            Front::Sealed(opened_at) => Status::Ready(opened_at, self.schedule.reason(slot)),
            Front::Occupied => Status::SetAside(self.schedule.reason(slot)),
        };
        self.news |= match status {
            Status::Ready(..) => true,
            Status::SetAside(_) => status != self.schedule.status(slot),
            Status::Idle | Status::Lingering(_) | Status::Held => false,
        };
        self.schedule.set(slot, status);
    }

    /// The caller must `examine` the slot afterwards, unless the batch was too large.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn take_front(
        &mut self,
        slot: usize,
        max_bytes: usize,
    ) -> Result<(OwnedBatch<Q::Format>, Duty), NotTaken> {
        let Source { partition, cursor } = self.sources[slot]
            .as_mut()
            .expect("a scheduled slot has a source");
        let taken = partition.queue.take(cursor, max_bytes)?;
        self.ever_taken += 1;
        self.news = true;
        partition.note_taken(
            taken.batch.len(),
            taken.batch.buffer.capacity(),
            &self.core.settings,
        );
        Ok(Duty::new(
            taken,
            partition.id.clone(),
            self.schedule.reason(slot),
        ))
    }
}
