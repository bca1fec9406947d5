//! The one consumer of an accumulator's batches.
#![forbid(unsafe_code)]

use std::fmt;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use super::duty::Duty;
use super::schedule::{Schedule, Status};
use crate::accumulator::batch::{Front, NotTaken, OwnedBatch, SealReason};
use crate::accumulator::designs::Queue;
use crate::accumulator::topics::partition::{SharedPartition, TopicPartition};
use crate::accumulator::topics::table::Core;
use crate::error::Result;
use crate::sync::{self, Arc};
use crate::sync::{signal, wait};

/// How soon to look again at a batch that has a writer inside. The writer nearly always wakes us
/// as it leaves; this bounds the delay when its leaving and our asking cross.
const SET_ASIDE_TICK: Duration = Duration::from_millis(1);

/// What has a [`Drainer`]: an [`Accumulator`](crate::accumulator::Accumulator), or a
/// [`Batcher`](crate::accumulator::framed::Batcher). It cannot be implemented outside this crate.
pub trait Drainable {
    /// What the drainer hands over.
    type Batch;
    #[doc(hidden)]
    type Queue: Queue;
    #[doc(hidden)]
    type Context: Send + Sync + Unpin;
    #[doc(hidden)]
    fn batch(
        batch: OwnedBatch<<Self::Queue as Queue>::Format>,
        duty: Duty,
        context: &Self::Context,
    ) -> Self::Batch;
}

/// Takes batches out of an accumulator, each partition's in order. There is one for each
/// accumulator; put it in a mutex for threads to take turns.
///
/// A batch is *ready* once it is full or flushed, its linger has passed, the pool is short of
/// memory, or the accumulator is closed. A ready batch keeps filling until it is taken.
/// The work of every call follows the partitions that have batches, not the idle ones.
///
/// A loop of your own has three steps: take what you can, ask for
/// [`next_deadline`](Self::next_deadline), and sleep until then or until
/// [`changed`](Self::changed). [`next_batch`](Self::next_batch) does all three for a thread.
///
/// Dropping it closes the accumulator and fails every batch still inside.
pub struct Drainer<A: Drainable> {
    core: Arc<Core<A::Queue>>,
    /// By slot.
    sources: Vec<Option<Source<A::Queue>>>,
    schedule: Schedule,
    pub(crate) context: A::Context,
    /// Something has happened that the owner must look at before it sleeps.
    news: bool,
    /// The start of the linger that the owner was last told to look at.
    reported_linger: Option<Instant>,
    closed: bool,
    /// Batches with lower tickets have been flushed.
    flushed_below: u64,
    ever_taken: u64,
    /// The one that the signal has.
    waker: Waker,
    sleeps: u16,
    /// The slots that `fill_request` has taken off the schedule. They are kept here, not on the stack,
    /// so that a panic in the caller's `choose` cannot lose them.
    passed: Vec<usize>,
    served: Vec<usize>,
    announced: Vec<usize>,
}

/// A partition that has had a batch.
struct Source<Q: Queue> {
    partition: SharedPartition<Q>,
    cursor: Q::Cursor,
}

impl<A: Drainable> Drainer<A> {
    pub(crate) fn new(core: Arc<Core<A::Queue>>, context: A::Context) -> Self {
        Self {
            core,
            sources: Vec::new(),
            schedule: Schedule::default(),
            context,
            news: false,
            reported_linger: None,
            closed: false,
            flushed_below: 0,
            ever_taken: 0,
            waker: Waker::noop().clone(),
            sleeps: 0,
            passed: Vec::new(),
            served: Vec::new(),
            announced: Vec::new(),
        }
    }

    /// Blocks until a batch is ready. `None` once the accumulator is closed and empty, or at once
    /// if it would have to wait inside a callback.
    pub fn next_batch(&mut self) -> Option<A::Batch> {
        loop {
            if let Some(batch) = self.take_ready(Instant::now()) {
                return Some(batch);
            }
            if self.is_finished() {
                return None;
            }
            let deadline = self.next_deadline(Instant::now());
            wait::block_until(deadline, |cx| self.poll_changed(cx)).ok()?;
        }
    }

    /// A ready batch from the partition whose turn it is.
    pub fn take_ready(&mut self, now: Instant) -> Option<A::Batch> {
        self.catch_up(now);
        loop {
            let slot = self.schedule.next_turn()?;
            let taken = self.take_front(slot, usize::MAX);
            self.examine(slot, None);
            if let Ok(batch) = taken {
                return Some(batch);
            }
        }
    }

    /// The oldest batch of one partition, ready or not. `None` too while a writer is inside it.
    pub fn take(&mut self, partition: &TopicPartition) -> Option<A::Batch> {
        self.look_again_at_set_aside();
        self.collect(None);
        let slot = partition.slot();
        if matches!(
            self.schedule.status(slot),
            Status::Idle | Status::SetAside(_)
        ) || !Arc::ptr_eq(&self.id(slot).0, &partition.0)
        {
            return None;
        }
        let taken = self.take_front(slot, usize::MAX);
        self.examine(slot, None);
        taken.ok()
    }

    /// Adds to `out` every batch opened at or before `cutoff`, for you to fail. Lanes hand
    /// over full batches first, so there an older one may be found up to a linger late.
    pub fn take_expired(&mut self, cutoff: Instant, out: &mut Vec<A::Batch>) {
        self.look_again_at_set_aside();
        self.collect(None);
        let slots: Vec<_> = self
            .schedule
            .ready()
            .chain(self.schedule.lingering())
            .collect();
        for (slot, _) in slots {
            while let Status::Ready(opened_at, _) | Status::Lingering(opened_at) =
                self.schedule.status(slot)
                && opened_at <= cutoff
            {
                out.extend(self.take_front(slot, usize::MAX));
                self.examine(slot, None);
            }
        }
    }

    /// The partitions that have a batch to take, each with the time its oldest was opened and
    /// whether that one is ready.
    pub fn pending(
        &mut self,
        now: Instant,
    ) -> impl Iterator<Item = (&TopicPartition, Instant, bool)> {
        self.catch_up(now);
        let this = &*self;
        let ready = this
            .schedule
            .ready()
            .map(|(slot, at)| (this.id(slot), at, true));
        ready.chain(
            this.schedule
                .lingering()
                .map(|(slot, at)| (this.id(slot), at, false)),
        )
    }

    /// When to look again even if nothing [`changed`](Self::changed): the end of the next linger,
    /// or sooner while a writer is inside a sealed batch. Batches
    /// that you have already seen ready and left do not count.
    pub fn next_deadline(&mut self, now: Instant) -> Option<Instant> {
        if self.advance(self.due_by(now)) {
            return Some(now);
        }
        let linger_end =
            (self.schedule.oldest_lingering()).map(|since| since + self.core.settings.linger);
        let second_look = (self.schedule.set_aside().first()).map(|_| now + SET_ASIDE_TICK);
        let deadlines = [linger_end, second_look];
        deadlines.into_iter().flatten().min()
    }

    /// Ready if, since it was last ready, a batch became ready or was taken, the deadline moved,
    /// or the accumulator closed or finished.
    ///
    /// Make it the last call before you sleep, `next_deadline` aside: the others withdraw the waker.
    /// Sleep no longer than that deadline, as a writer that leaves a sealed batch can fail to wake you.
    pub fn poll_changed(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        loop {
            self.collect(None);
            let oldest_lingering = self.schedule.oldest_lingering();
            self.news |=
                std::mem::replace(&mut self.reported_linger, oldest_lingering) != oldest_lingering;
            if std::mem::take(&mut self.news) {
                return Poll::Ready(());
            }
            // A batch opened from now on lingers past the deadline that is already running, unless it
            // had its ticket before a flush.
            let (hub, is_flushing) = (&self.core.hub, self.core.hub.tickets.is_flushing());
            let opened = match oldest_lingering.is_some() && !is_flushing {
                true => signal::OPENED,
                false => 0,
            };
            let withdrawn = if self.closed || is_flushing {
                0
            } else {
                signal::WITHDRAWN
            };
            if !self.waker.will_wake(cx.waker()) {
                self.waker.clone_from(cx.waker());
                hub.signal.set_waker(self.waker.clone());
            }
            // Never zero, which is what the signal has while we are awake.
            self.sleeps = self.sleeps.checked_add(1).unwrap_or(1);
            let wanted = signal::ANY & !opened & !withdrawn;
            if hub.signal.arm(wanted, self.sleeps) {
                return Poll::Pending;
            }
        }
    }

    /// [`poll_changed`](Self::poll_changed) as a future. Safe to cancel.
    pub async fn changed(&mut self) {
        std::future::poll_fn(|cx| self.poll_changed(cx)).await;
    }

    /// Blocks until [`changed`](Self::changed), [`next_deadline`](Self::next_deadline) or `timeout`.
    pub fn wait(&mut self, timeout: Duration) -> Result<()> {
        let deadline = self
            .next_deadline(Instant::now())
            .into_iter()
            .chain(wait::deadline_after(timeout))
            .min();
        wait::block_until(deadline, |cx| self.poll_changed(cx)).map(drop)
    }

    /// Whether the accumulator is closed and its last batch has been taken.
    pub fn is_finished(&mut self) -> bool {
        self.collect(None);
        self.closed && self.ever_taken == self.core.hub.tickets.batches()
    }

    /// Forgets a topic, and returns `true`, unless a record of it has no result or waits to be appended. Its
    /// writers then get [`UnknownTopic`](crate::ErrorKind::UnknownTopic); it can be added again.
    pub fn retire_topic(&mut self, name: &str) -> bool {
        self.reschedule();
        let Some(topic) = self.core.find(name) else {
            return true;
        };
        if (topic.partitions.load_full().iter()).any(|partition| partition.id.has_waitlist()) {
            return false;
        }
        let Some(partitions) = self.core.retire(&topic) else {
            return false;
        };
        for partition in partitions.iter() {
            self.sources.get_mut(partition.id.slot()).map(Option::take);
        }
        true
    }

    /// Gives `keep` the batches for one request. It returns each one's size.
    pub(crate) fn fill_request(
        &mut self,
        now: Instant,
        max_bytes: usize,
        mut choose: impl FnMut(&TopicPartition) -> bool,
        mut keep: impl FnMut(A::Batch) -> usize,
    ) {
        self.catch_up(now);
        let mut taken_bytes = 0;
        let mut try_slot = |this: &mut Self, slot: usize, taken_bytes: &mut usize| {
            if !choose(this.id(slot)) {
                return Fill::Declined;
            }
            let room = if *taken_bytes == 0 {
                usize::MAX
            } else {
                max_bytes.saturating_sub(*taken_bytes)
            };
            match this.take_front(slot, room) {
                Ok(batch) => {
                    *taken_bytes += keep(batch);
                }
                Err(NotTaken::Occupied) => {}
                Err(NotTaken::TooLarge) => return Fill::NoRoom,
            }
            this.served.push(slot);
            Fill::Served
        };
        let mut outcome = Fill::Declined;
        while outcome != Fill::NoRoom
            && let Some(slot) = self.schedule.next_turn()
        {
            self.passed.push(slot);
            outcome = try_slot(self, slot, &mut taken_bytes);
            if outcome == Fill::Served {
                self.passed.pop();
            }
        }
        self.schedule.restore_turns(&mut self.passed);
        if taken_bytes > 0 && outcome != Fill::NoRoom {
            let mut lingering = std::mem::take(&mut self.passed);
            lingering.extend(self.schedule.lingering().map(|(slot, _)| slot));
            for slot in lingering.drain(..) {
                if try_slot(self, slot, &mut taken_bytes) == Fill::NoRoom {
                    // The take may have sealed it before finding that it had grown.
                    self.examine(slot, None);
                    break;
                }
            }
            self.passed = lingering;
        }
        self.reschedule();
    }

    /// Just after [`fill_request`](Self::fill_request), that means one which can grow no more.
    pub(crate) fn is_ready(&self, partition: &TopicPartition) -> bool {
        matches!(self.schedule.status(partition.slot()), Status::Ready(..))
    }

    fn id(&self, slot: usize) -> &TopicPartition {
        &self.sources[slot]
            .as_ref()
            .expect("a scheduled slot has a source")
            .partition
            .id
    }

    /// Puts back on the schedule what `fill_request` took off it.
    #[inline]
    fn reschedule(&mut self) {
        if !(self.passed.is_empty() && self.served.is_empty()) {
            self.schedule.restore_turns(&mut self.passed);
            let mut served = std::mem::take(&mut self.served);
            served.drain(..).for_each(|slot| self.examine(slot, None));
            self.served = served;
        }
    }

    /// The lingers that began by this time have ended.
    fn due_by(&self, now: Instant) -> Option<Instant> {
        now.checked_sub(self.core.settings.linger)
    }

    #[inline]
    fn catch_up(&mut self, now: Instant) {
        let due_by = self.due_by(now);
        self.look_again_at_set_aside();
        self.collect(due_by);
        self.advance(due_by);
    }

    /// Catches up with what writers have announced.
    #[inline]
    fn collect(&mut self, due_by: Option<Instant>) {
        self.reschedule();
        self.core.discarded.empty();
        let events = self.core.hub.signal.take();
        if events != 0 {
            self.hear(events, due_by);
        }
        if self.closed {
            self.news |= self.schedule.promote(SealReason::Close, |_| true);
        } else if events & signal::SHORTAGE != 0 || self.core.pool.has_waiters() {
            self.news |= self.schedule.promote(SealReason::Memory, |_| true);
        }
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
        for slot in slots.drain(..) {
            if !matches!(self.schedule.status(slot), Status::Ready(..)) && self.find_source(slot) {
                self.examine(slot, due_by);
            }
        }
        self.announced = slots;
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
    fn advance(&mut self, due_by: Option<Instant>) -> bool {
        let promoted = self
            .schedule
            .promote(SealReason::Linger, |since| Some(since) <= due_by);
        self.news |= promoted;
        promoted
    }

    #[inline]
    fn look_again_at_set_aside(&mut self) {
        if !self.schedule.set_aside().is_empty() {
            for slot in self.schedule.set_aside().to_vec() {
                self.examine(slot, None);
            }
        }
    }

    /// Schedules a partition by the state of its oldest batch.
    fn examine(&mut self, slot: usize, due_by: Option<Instant>) {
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
            Front::Open(opened) => Status::Lingering(opened.at),
            Front::Sealed(opened_at) => Status::Ready(opened_at, self.schedule.reason(slot)),
            Front::Occupied => Status::SetAside(self.schedule.reason(slot)),
        };
        self.news |= match status {
            Status::Ready(..) => true,
            Status::SetAside(_) => status != self.schedule.status(slot),
            Status::Idle | Status::Lingering(_) => false,
        };
        self.schedule.set(slot, status);
    }

    /// The caller must `examine` the slot afterwards, unless the batch was too large.
    #[inline]
    fn take_front(&mut self, slot: usize, max_bytes: usize) -> Result<A::Batch, NotTaken> {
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
        let (batch, duty) = Duty::new(taken, partition.id.clone(), self.schedule.reason(slot));
        Ok(A::batch(batch, duty, &self.context))
    }
}

#[derive(PartialEq)]
enum Fill {
    Declined,
    Served,
    NoRoom,
}

impl<A: Drainable> Drop for Drainer<A> {
    fn drop(&mut self) {
        self.core.close();
        while !self.is_finished() {
            // Nothing is ready only while a writer finishes an append begun before the close.
            if self.take_ready(Instant::now()).is_none() {
                sync::yield_now();
            }
        }
        self.core.hub.signal.take();
        self.core.hub.signal.set_waker(Waker::noop().clone());
        self.core.discarded.empty();
    }
}

impl<A: Drainable> fmt::Debug for Drainer<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Drainer")
            .field("closed", &self.closed)
            .finish_non_exhaustive()
    }
}
