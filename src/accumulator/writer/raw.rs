//! A writer of any format: choosing a partition, and what to do when its open batch has no room.

use std::task::Waker;
use std::time::{Duration, Instant};

use super::appended::Appended;
use super::view::{Offer, View};
use super::waiting::{Limit, Waiting};
use crate::accumulator::batch::{Attempt, Events, Need, Span};
use crate::accumulator::designs::{InputOf, Queue, RunOf, Sharing};
use crate::accumulator::format::Format;
use crate::accumulator::topics::keyless::{self, KeylessTarget};
use crate::accumulator::topics::table::{Core, TopicEntry};
use crate::error::Result;
use crate::sync::Arc;
use crate::sync::wait::{self, Wait};
use crate::time::Now;

/// How often a writer goes back for a larger buffer, when others have filled a batch meanwhile.
const MAX_OFFERS: u32 = 8;

pub(crate) struct RawWriter<Q: Queue> {
    pub(crate) view: View<Q>,
    keyless: Option<KeylessTarget>,
}

/// A partition, and how far an append to it got.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub partition: u32,
    pub attempt: Attempt,
}

/// How an append waits and, if the writer is to block for it, for how long.
pub(crate) type Waits = (Wait, Option<Duration>);

impl<Q: Queue> RawWriter<Q> {
    pub fn new(core: Arc<Core<Q>>, topic: Arc<TopicEntry<Q>>) -> Self {
        let sharing = core.sharing;
        Self {
            view: View::new(core, topic, sharing),
            keyless: None,
        }
    }

    pub fn with_sharing(mut self, sharing: Sharing) -> Self {
        self.view.sharing = sharing;
        self
    }

    pub fn topic(&self) -> &str {
        &self.view.topic.name
    }

    pub fn max_batch_len(&self) -> usize {
        self.view.core.settings.max_request_size
    }

    /// For a format with no timestamps: it appends if an open batch has room, and reads no clock.
    pub fn join_untimed(
        &mut self,
        partition: u32,
        input: InputOf<'_, Q>,
        mut events: Events,
    ) -> Attempt {
        let run = Q::Format::run(input, 0, self.max_batch_len())
            .filter(|_| self.view.topic.open_count() > 0);
        match run.map(|run| self.join(partition, &run, &mut events)) {
            Some(Ok(Ok(place))) => Attempt { place, events },
            _ => Attempt::refused(events),
        }
    }

    pub async fn append_async(
        &mut self,
        target: Option<u32>,
        input: InputOf<'_, Q>,
        clock: impl Fn() -> Now,
        timeout: Duration,
    ) -> Result<Appended<'_>> {
        let now = clock();
        let mut step = (self.steady_step(target, input, &now))
            .or_else(|events| self.slow_step((Wait::Async, None), target, input, &now, events))?;
        if !step.attempt.has_appended() {
            let deadline = self.view.core.pool.now().checked_add(timeout);
            let mut waiting = self.begin_wait(step.partition, Wait::Async, deadline)?;
            let polled =
                std::future::poll_fn(|cx| waiting.poll(&mut self.view, cx, input, &clock()));
            step.attempt = polled.await?.after(step.attempt.events);
        }
        Ok(self.appended(step))
    }

    fn begin_wait(&self, partition: u32, wait: Wait, deadline: Option<Instant>) -> Result<Waiting> {
        let on_refusal = None;
        let limit = Limit {
            wait,
            deadline,
            on_refusal,
        };
        Waiting::begin(&self.view, partition, limit, Waker::noop())
    }

    fn wait_while_list_moves(&mut self, target: Option<u32>) {
        if let Some(partition) = target.or(self.keyless.map(|it| it.partition))
            && self.view.reach(partition).is_ok()
        {
            (self.view.core.waitlists).wait_while_list_moves(&self.view.partition(partition).id);
        }
    }

    #[inline(always)]
    pub(crate) fn appended(&self, step: Step) -> Appended<'_> {
        Appended {
            hold: self.view.hold(step.partition),
            attempt: step.attempt,
        }
    }

    /// Where it would have to wait, it blocks if `how` has a timeout, and otherwise appends nothing.
    #[inline(always)]
    pub(crate) fn append(
        &mut self,
        how: Waits,
        target: Option<u32>,
        input: InputOf<'_, Q>,
        now: &Now,
    ) -> Result<Appended<'_>> {
        // The steady path returns by itself: merged with the cold one, its step would go through
        // memory, at a seventh of the append's cost.
        match self.steady_step(target, input, now) {
            Ok(step) => Ok(self.appended(step)),
            Err(events) => {
                let step = self.slow_step(how, target, input, now, events)?;
                Ok(self.appended(step))
            }
        }
    }

    /// If it appends nothing, it returns the events that it has reported.
    #[inline(always)]
    fn steady_step(
        &mut self,
        target: Option<u32>,
        input: InputOf<'_, Q>,
        now: &Now,
    ) -> Result<Step, Events> {
        let partition = match target {
            Some(partition) => partition,
            None => self.current_target(now.instant).ok_or(Events::NONE)?,
        };
        match self.view.join_cached(partition, input, now.unix_ms) {
            Attempt {
                place: Span { count: 0, .. },
                events,
            } => Err(events),
            attempt => Ok(Step { partition, attempt }),
        }
    }

    /// If nothing is appended, the step names the partition to wait for.
    #[cold]
    #[inline(never)]
    fn slow_step(
        &mut self,
        (wait, timeout): Waits,
        target: Option<u32>,
        input: InputOf<'_, Q>,
        now: &Now,
        mut events: Events,
    ) -> Result<Step> {
        let run = &self.view.admit(input, now)?;
        if wait == Wait::Block {
            self.wait_while_list_moves(target);
        }
        let (partition, joined) = match target {
            Some(partition) => (partition, self.join(partition, run, &mut events)?),
            None => self.join_anywhere(run, now, &mut events)?,
        };
        let placed = match joined {
            Ok(place) => Some(place),
            Err(need) => self.make_room(wait, (partition, need), (run, now), &mut events)?,
        };
        let attempt = match (placed, timeout) {
            (Some(place), _) => Attempt { place, events },
            (None, Some(timeout)) => self.block(partition, timeout, input, now)?.after(events),
            (None, None) => Attempt::refused(events),
        };
        Ok(Step { partition, attempt })
    }

    /// Opens or grows a batch, if the pool has the memory now and no append waits for it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn make_room(
        &mut self,
        wait: Wait,
        (partition, mut need): (u32, Need),
        (run, now): (&RunOf<'_, Q>, &Now),
        events: &mut Events,
    ) -> Result<Option<Span>> {
        let mut offers = 0;
        loop {
            let (chosen, size) = (
                self.view.partition(partition),
                self.view.buffer_size(partition, run, need),
            );
            let has_waitlist = chosen.id.has_waitlist();
            if has_waitlist {
                chosen.id.set_was_blocked(true);
            }
            let buffer = match (wait, has_waitlist) {
                (Wait::Never, true) => return Err(chosen.pool().refuse_behind_waiters()),
                (Wait::Never, false) => Some(chosen.pool().try_take_sized(size)?),
                (_, true) => None,
                (_, false) => chosen.pool().take_spare(size),
            };
            let Some(buffer) = buffer else {
                return Ok(None);
            };
            offers += 1;
            let is_last = buffer.capacity() < size.preferred || offers == MAX_OFFERS;
            match self.view.open(
                partition,
                Offer {
                    buffer,
                    is_last,
                    may_wait: wait == Wait::Block,
                },
                (run, now),
                events,
            )? {
                Ok(place) => return Ok(Some(place)),
                Err(larger) => need = larger,
            }
        }
    }

    fn block(
        &mut self,
        partition: u32,
        timeout: Duration,
        input: InputOf<'_, Q>,
        now: &Now,
    ) -> Result<Attempt> {
        let started = Instant::now();
        let mut waiting = self.begin_wait(partition, Wait::Block, started.checked_add(timeout))?;
        wait::block(|cx| {
            // The batch's linger and delivery time start now; the record's timestamp stays the call's.
            let instant = now.instant + started.elapsed();
            waiting.poll(&mut self.view, cx, input, &Now { instant, ..*now })
        })?
    }

    /// Tries an open batch, unless that would pass an append that waits.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn join(
        &mut self,
        partition: u32,
        run: &RunOf<'_, Q>,
        events: &mut Events,
    ) -> Result<Result<Span, Need>> {
        self.view.reach(partition)?;
        Ok(match self.view.partition(partition).id.has_waitlist() {
            true => Err(Need::NewBatch),
            false => self.view.join(partition, run, events),
        })
    }

    /// Finds keyless records their partition: where this writer or a dropped one was, or the next.
    #[inline(never)]
    fn join_anywhere(
        &mut self,
        run: &RunOf<'_, Q>,
        now: &Now,
        events: &mut Events,
    ) -> Result<(u32, Result<Span, Need>)> {
        self.keyless = self.keyless.or_else(|| self.view.topic.rotation.resume());
        let mut filled_capacity = 0;
        // A partition that the topic has lost is no error here.
        if let Some(partition) = self.current_target(now.instant)
            && let Ok(joined) = self.join(partition, run, events)
        {
            let Err(need) = joined else {
                return Ok((partition, joined));
            };
            let (current, has_filled) = (
                self.view.partition(partition),
                events.has_any(Events::SEALED),
            );
            if has_filled || need != Need::NewBatch {
                filled_capacity = current.capacity();
            }
            if (need != Need::NewBatch
                || (has_filled && keyless::stays_on(current, &self.view.core.settings)))
                && let Some(place) =
                    self.make_room(Wait::Async, (partition, need), (run, now), events)?
            {
                return Ok((partition, Ok(place)));
            }
        }
        let partition = self.next_target(now.instant);
        let joined = self.join(partition, run, events)?;
        // The traffic moves with the writer.
        let next = self.view.partition(partition);
        next.note_capacity(
            next.capacity().max(filled_capacity),
            &self.view.core.settings,
        );
        Ok((partition, joined))
    }

    #[inline(always)]
    pub(crate) fn current_target(&self, now: Instant) -> Option<u32> {
        self.keyless
            .filter(|keyless| now < keyless.until)
            .map(|keyless| keyless.partition)
    }

    pub(crate) fn next_target(&mut self, now: Instant) -> u32 {
        self.keyless.insert(self.view.next_target(now)).partition
    }
}

impl<Q: Queue> Clone for RawWriter<Q> {
    fn clone(&self) -> Self {
        Self::new(self.view.core.clone(), self.view.topic.clone()).with_sharing(self.view.sharing)
    }
}

impl<Q: Queue> Drop for RawWriter<Q> {
    fn drop(&mut self) {
        if let Some(keyless) = self.keyless {
            self.view.topic.rotation.leave(keyless);
        }
    }
}
