//! The one consumer of an accumulator's batches.
#![forbid(unsafe_code)]

use std::fmt;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use super::duty::Duty;
use super::schedule::Status;
use super::watch::Watch;
use crate::accumulator::batch::{NotTaken, OwnedBatch};
use crate::accumulator::designs::Queue;
use crate::accumulator::topics::partition::TopicPartition;
use crate::accumulator::topics::table::Core;
use crate::error::Result;
use crate::sync::{self, Arc};
use crate::sync::{signal, wait};

/// How soon to look again at a batch that has a writer inside. The writer nearly always wakes us
/// as it leaves; this bounds the delay when its leaving and our asking cross.
const SET_ASIDE_TICK: Duration = Duration::from_millis(1);

/// Which batches a drainer's owner is woken for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Interest {
    AnyBatch,
    /// It will look again within a linger of its own accord.
    ReadyBatch,
    /// It can take none now.
    Nothing,
}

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
    pub(super) watch: Watch<A::Queue>,
    pub(crate) context: A::Context,
    /// The start of the linger that the owner was last told to look at.
    reported_linger: Option<Instant>,
    /// The one that the signal has.
    waker: Waker,
    sleeps: u16,
}

impl<A: Drainable> Drainer<A> {
    pub(crate) fn new(core: Arc<Core<A::Queue>>, context: A::Context) -> Self {
        Self {
            watch: Watch::new(core),
            context,
            reported_linger: None,
            waker: Waker::noop().clone(),
            sleeps: 0,
        }
    }

    /// Blocks until a batch is ready. `None` once the accumulator is closed and empty, or at once
    /// if it would have to wait inside a callback.
    pub fn next_batch(&mut self) -> Option<A::Batch> {
        loop {
            if let Some(batch) = self.take_ready(self.now()) {
                return Some(batch);
            }
            if self.is_finished() {
                return None;
            }
            let deadline = self.real_deadline();
            wait::block_until(deadline, |cx| self.poll_changed(cx)).ok()?;
        }
    }

    /// A batcher's batches are timed by its pool's clock, and Kafka's by their writers' readings of the real one.
    fn now(&self) -> Instant {
        match self.core().stream_limits {
            Some(_) => self.core().pool.now(),
            None => Instant::now(),
        }
    }

    /// The [`next_deadline`](Self::next_deadline), on the clock that a thread sleeps by.
    fn real_deadline(&mut self) -> Option<Instant> {
        let now = self.now();
        wait::deadline_after(self.next_deadline(now)?.saturating_duration_since(now))
    }

    /// A ready batch from the partition whose turn it is.
    pub fn take_ready(&mut self, now: Instant) -> Option<A::Batch> {
        self.take_turn(now, |watch, slot| watch.examine(slot, None))
    }

    /// The oldest batch of one partition, ready or not. `None` too while a writer is inside it.
    pub fn take(&mut self, partition: &TopicPartition) -> Option<A::Batch> {
        self.watch.look_again_at_set_aside();
        self.watch.collect(None);
        let slot = partition.slot();
        if matches!(
            self.watch.schedule.status(slot),
            Status::Idle | Status::SetAside(_)
        ) || !Arc::ptr_eq(&self.watch.id(slot).0, &partition.0)
        {
            return None;
        }
        let taken = self.take_front(slot, usize::MAX);
        self.watch.examine(slot, None);
        taken.ok()
    }

    /// Adds to `out` every batch opened at or before `cutoff`, for you to fail. Lanes hand
    /// over full batches first, so there an older one may be found up to a linger late.
    pub fn take_expired(&mut self, cutoff: Instant, out: &mut Vec<A::Batch>) {
        self.watch.look_again_at_set_aside();
        self.watch.collect(None);
        for (slot, ..) in Vec::from_iter(self.watch.schedule.pending()) {
            while let Status::Ready(opened_at, _) | Status::Lingering(opened_at) =
                self.watch.schedule.status(slot)
                && opened_at <= cutoff
            {
                out.extend(self.take_front(slot, usize::MAX));
                self.watch.examine(slot, None);
            }
        }
    }

    /// The partitions that have a batch to take, each with the time its oldest was opened and
    /// whether that one is ready.
    pub fn pending(
        &mut self,
        now: Instant,
    ) -> impl Iterator<Item = (&TopicPartition, Instant, bool)> {
        self.watch.catch_up(now);
        let watch = &self.watch;
        (watch.schedule.pending()).map(|(slot, at, is_ready)| (watch.id(slot), at, is_ready))
    }

    /// As [`pending`](Self::pending), without a look at each partition.
    #[cfg(any(feature = "producer", test))]
    pub(crate) fn pending_slots(
        &mut self,
        now: Instant,
    ) -> impl Iterator<Item = (usize, Instant, bool)> {
        self.watch.catch_up(now);
        self.watch.schedule.pending()
    }

    /// When to look again even if nothing [`changed`](Self::changed): the end of the next linger,
    /// or sooner while a writer is inside a sealed batch. Batches
    /// that you have already seen ready and left do not count.
    pub fn next_deadline(&mut self, now: Instant) -> Option<Instant> {
        if self.watch.advance(self.watch.due_by(now)) {
            return Some(now);
        }
        let linger_end = (self.watch.schedule.oldest_lingering())
            .map(|since| since + self.watch.core.settings.linger);
        let second_look = (self.watch.schedule.set_aside().first()).map(|_| now + SET_ASIDE_TICK);
        let deadlines = [linger_end, second_look];
        deadlines.into_iter().flatten().min()
    }

    /// Ready if, since it was last ready, a batch became ready or was taken, the deadline moved,
    /// or the accumulator closed or finished.
    ///
    /// Make it the last call before you sleep, `next_deadline` aside: the others withdraw the waker.
    /// Sleep no longer than that deadline, as a writer that leaves a sealed batch can fail to wake you.
    pub fn poll_changed(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.poll_for(cx, Interest::AnyBatch)
    }

    pub(crate) fn poll_for(&mut self, cx: &Context<'_>, interest: Interest) -> Poll<()> {
        loop {
            self.watch.collect(None);
            let oldest_lingering = self.watch.schedule.oldest_lingering();
            self.watch.news |=
                std::mem::replace(&mut self.reported_linger, oldest_lingering) != oldest_lingering;
            if std::mem::take(&mut self.watch.news) {
                return Poll::Ready(());
            }
            // A batch opened from now on lingers past the deadline that is already running, unless it
            // had its ticket before a flush.
            let (hub, is_flushing) = (
                &self.watch.core.hub,
                self.watch.core.hub.tickets.is_flushing(),
            );
            // While the pool has waiters, a batch is ready as it opens.
            let has_deadline = oldest_lingering.is_some()
                || (interest == Interest::ReadyBatch && !self.watch.core.pool.has_waiters());
            let of_batches = match interest {
                Interest::Nothing => signal::OPENED | signal::SEALED | signal::FLUSHED,
                _ if has_deadline && !is_flushing => signal::OPENED,
                _ => 0,
            };
            let withdrawn = if self.watch.closed || is_flushing {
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
            let wanted = signal::ANY & !withdrawn & !of_batches;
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
            .real_deadline()
            .into_iter()
            .chain(wait::deadline_after(timeout))
            .min();
        wait::block_until(deadline, |cx| self.poll_changed(cx)).map(drop)
    }

    /// Whether the accumulator is closed and its last batch has been taken.
    pub fn is_finished(&mut self) -> bool {
        self.watch.collect(None);
        self.watch.closed && self.watch.ever_taken == self.watch.core.hub.tickets.batches()
    }

    /// Forgets a topic, and returns `true`, unless a record of it has no result or waits to be appended. Its
    /// writers then get [`UnknownTopic`](crate::ErrorKind::UnknownTopic); it can be added again.
    pub fn retire_topic(&mut self, name: &str) -> bool {
        self.watch.reschedule();
        let is_retired = self.watch.core.retire(name);
        self.watch.collect(None);
        is_retired
    }

    pub(crate) fn core(&self) -> &Arc<Core<A::Queue>> {
        &self.watch.core
    }

    /// Whether it has heard of the close.
    pub(crate) fn is_closed(&self) -> bool {
        self.watch.closed
    }

    pub(crate) fn has_ready(&self) -> bool {
        self.watch.schedule.ready().next().is_some()
    }

    /// As [`take_ready`](Self::take_ready), and the partition gives no more until it is [released](Self::release).
    pub(crate) fn take_ready_and_hold(&mut self, now: Instant) -> Option<A::Batch> {
        self.take_turn(now, Watch::hold)
    }

    /// Call it before the held batch has its results. Returns whether the partition has another.
    pub(crate) fn release(&mut self, partition: &TopicPartition) -> bool {
        self.watch.examine(partition.slot(), None);
        self.watch.schedule.status(partition.slot()) != Status::Idle
    }

    /// `then` must not panic, as nothing would yet give the batch's records a result.
    #[inline(always)]
    fn take_turn(
        &mut self,
        now: Instant,
        then: impl FnOnce(&mut Watch<A::Queue>, usize),
    ) -> Option<A::Batch> {
        self.watch.catch_up(now);
        loop {
            let slot = self.watch.schedule.next_turn()?;
            if let Ok((batch, duty)) = self.watch.take_front(slot, usize::MAX) {
                then(&mut self.watch, slot);
                // Last, so that it is built where the caller has it.
                return Some(A::batch(batch, duty, &self.context));
            }
            self.watch.examine(slot, None);
        }
    }

    #[inline]
    pub(super) fn take_front(
        &mut self,
        slot: usize,
        max_bytes: usize,
    ) -> Result<A::Batch, NotTaken> {
        let (batch, duty) = self.watch.take_front(slot, max_bytes)?;
        Ok(A::batch(batch, duty, &self.context))
    }
}

impl<A: Drainable> Drop for Drainer<A> {
    fn drop(&mut self) {
        self.watch.core.close();
        self.watch.release_all();
        while !self.is_finished() {
            // Nothing is ready only while a writer finishes an append begun before the close.
            if self.take_ready(Instant::now()).is_none() {
                sync::yield_now();
            }
        }
        self.watch.core.hub.signal.take();
        self.watch.core.hub.signal.set_waker(Waker::noop().clone());
        self.watch.core.discarded.empty();
    }
}

impl<A: Drainable> fmt::Debug for Drainer<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Drainer")
            .field("closed", &self.watch.closed)
            .finish_non_exhaustive()
    }
}
