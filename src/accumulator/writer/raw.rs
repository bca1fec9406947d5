//! A writer of any format: choosing a partition, and what to do when its open batch has no room.

use std::task::Waker;
use std::time::{Duration, Instant};

use super::view::View;
use super::waiting::Waiting;
use crate::accumulator::appended::Appended;
use crate::accumulator::designs::{Attempt, Events, InputOf, Queue, RunOf, Sharing};
use crate::accumulator::sticky::{self, Stay};
use crate::accumulator::table::{Core, TopicEntry};
use crate::accumulator::waitlist::{Caller, Patience};
use crate::error::Result;
use crate::sync::{Arc, wait};
use crate::time::Now;

pub(crate) struct RawWriter<Q: Queue> {
    pub(super) view: View<Q>,
    stay: Option<Stay>,
}

/// A partition, and how far an append to it got.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub partition: u32,
    pub attempt: Attempt,
}

/// What an append does if it cannot be made at once.
#[derive(Clone, Copy)]
pub(crate) enum Otherwise {
    Refuse,
    Block(Duration),
    /// It appends nothing, and the caller begins a wait.
    Return,
}

impl<Q: Queue> RawWriter<Q> {
    pub fn new(core: Arc<Core<Q>>, topic: Arc<TopicEntry<Q>>) -> Self {
        let sharing = core.sharing;
        Self {
            view: View::new(core, topic, sharing),
            stay: None,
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

    /// For a format with no timestamps: the clock is read only when a batch has to be found.
    #[inline(always)]
    pub fn append_untimed(
        &mut self,
        otherwise: Otherwise,
        partition: u32,
        input: InputOf<'_, Q>,
    ) -> Result<Appended<'_>> {
        match self.view.join_cached(partition, input, 0) {
            Attempt {
                count: 0, events, ..
            } => {
                let step = self.step_or(otherwise, Some(partition), input, &Now::read(), events)?;
                Ok(self.appended(step))
            }
            attempt => Ok(self.appended(Step { partition, attempt })),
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
            .or_else(|events| self.step_or(Otherwise::Return, target, input, &now, events))?;
        if step.attempt.count == 0 {
            let patience = Patience {
                deadline: now.instant.checked_add(timeout),
                caller: Caller::Future,
            };
            let mut waiting =
                Waiting::begin(&self.view, step.partition, patience, Waker::noop().clone());
            let polled =
                std::future::poll_fn(|cx| waiting.poll(&mut self.view, cx, input, &clock()));
            step.attempt = polled.await?.after(step.attempt.events);
        }
        Ok(self.appended(step))
    }

    /// For a thread that is about to wait, and would do better to try again in a moment.
    pub fn stand_back(&mut self, target: Option<u32>) {
        if let Some(partition) = target.or(self.stay.map(|stay| stay.partition))
            && self.view.reach(partition).is_ok()
        {
            (self.view.core.waitlists).stand_back(&self.view.partition(partition).id);
        }
    }

    #[inline(always)]
    pub(super) fn appended(&self, step: Step) -> Appended<'_> {
        Appended {
            completion: self.view.completion(step.partition),
            attempt: step.attempt,
        }
    }

    #[inline(always)]
    pub(super) fn append_or(
        &mut self,
        otherwise: Otherwise,
        target: Option<u32>,
        input: InputOf<'_, Q>,
        now: &Now,
    ) -> Result<Appended<'_>> {
        // The steady path returns by itself: merged with the cold one, its step would go through
        // memory, at a seventh of the append's cost.
        match self.steady_step(target, input, now) {
            Ok(step) => Ok(self.appended(step)),
            Err(events) => {
                let step = self.step_or(otherwise, target, input, now, events)?;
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
            None => self.current_stay(now.instant).ok_or(Events::NONE)?,
        };
        match self.view.join_cached(partition, input, now.unix_ms) {
            Attempt {
                count: 0, events, ..
            } => Err(events),
            attempt => Ok(Step { partition, attempt }),
        }
    }

    /// If nothing is appended, the step names the partition to wait for.
    #[cold]
    #[inline(never)]
    fn step_or(
        &mut self,
        otherwise: Otherwise,
        target: Option<u32>,
        input: InputOf<'_, Q>,
        now: &Now,
        events: Events,
    ) -> Result<Step> {
        let run = &self.view.admit(input, now)?;
        if let Otherwise::Block(_) = otherwise {
            self.stand_back(target);
        }
        let Step { partition, attempt } = match target {
            Some(partition) => self.join(partition, run)?,
            None => self.join_anywhere(run, now, events)?,
        };
        let attempt = attempt.after(events);
        if attempt.count > 0 {
            return Ok(Step { partition, attempt });
        }
        let chosen = self.view.partition(partition);
        let size = self.view.buffer_size(partition, run);
        let buffer = match (otherwise, chosen.id.has_waitlist()) {
            (Otherwise::Refuse, true) => return Err(chosen.pool().refuse_behind_waiters()),
            (Otherwise::Refuse, false) => Some(chosen.pool().try_take_sized(size)?),
            (_, true) => None,
            (_, false) => chosen.pool().take_spare(size),
        };
        let last = match (buffer, otherwise) {
            (Some(buffer), _) => self.view.open(partition, buffer, run, now)?,
            (None, Otherwise::Block(timeout)) => self.block(partition, timeout, input, now)?,
            (None, _) => Attempt::default(),
        };
        let attempt = last.after(attempt.events);
        Ok(Step { partition, attempt })
    }

    fn block(
        &mut self,
        partition: u32,
        timeout: Duration,
        input: InputOf<'_, Q>,
        now: &Now,
    ) -> Result<Attempt> {
        // This thread keeps its own time, which need not be the drainer's.
        let patience = Patience {
            deadline: None,
            caller: Caller::Thread,
        };
        let started = Instant::now();
        let mut waiting = Waiting::begin(&self.view, partition, patience, Waker::noop().clone());
        let appended = wait::block_until(started.checked_add(timeout), |cx| {
            // The batch's linger and delivery time start now; the record's timestamp stays the call's.
            let instant = now.instant + started.elapsed();
            waiting.poll(&mut self.view, cx, input, &Now { instant, ..*now })
        });
        appended?.unwrap_or_else(|| Err(self.view.core.pool.out_of_time()))
    }

    /// Tries an open batch, unless that would pass an append that waits.
    fn join(&mut self, partition: u32, run: &RunOf<'_, Q>) -> Result<Step> {
        self.view.reach(partition)?;
        let attempt = match self.view.partition(partition).id.has_waitlist() {
            true => Attempt::default(),
            false => self.view.join(partition, run),
        };
        Ok(Step { partition, attempt })
    }

    /// Finds keyless records their partition: where this writer or a dropped one was, or the next.
    fn join_anywhere(&mut self, run: &RunOf<'_, Q>, now: &Now, mut events: Events) -> Result<Step> {
        self.stay = self.stay.or_else(|| self.view.topic.rotation.resume());
        // A partition that the topic has lost is no error here.
        if let Some(Ok(step)) = (self.current_stay(now.instant)).map(|at| self.join(at, run)) {
            if step.attempt.count > 0 {
                return Ok(step);
            }
            events |= step.attempt.events;
            let Step { partition, .. } = step;
            let current = self.view.partition(partition);
            if events.has_any(Events::FILLED)
                && sticky::stays_on(current, &self.view.core.settings)
                && let Some(buffer) =
                    (current.pool()).take_spare(self.view.buffer_size(partition, run))
            {
                let attempt = self.view.open(partition, buffer, run, now)?.after(events);
                return Ok(Step { partition, attempt });
            }
        }
        let partition = self.next_stay(now.instant);
        let attempt = self.join(partition, run)?.attempt.after(events);
        Ok(Step { partition, attempt })
    }

    #[inline(always)]
    pub(super) fn current_stay(&self, now: Instant) -> Option<u32> {
        self.stay
            .filter(|stay| now < stay.until)
            .map(|stay| stay.partition)
    }

    pub(super) fn next_stay(&mut self, now: Instant) -> u32 {
        self.stay.insert(self.view.next_stay(now)).partition
    }
}

impl<Q: Queue> Clone for RawWriter<Q> {
    fn clone(&self) -> Self {
        Self::new(self.view.core.clone(), self.view.topic.clone()).with_sharing(self.view.sharing)
    }
}

impl<Q: Queue> Drop for RawWriter<Q> {
    fn drop(&mut self) {
        if let Some(stay) = self.stay {
            self.view.topic.rotation.leave(stay);
        }
    }
}
