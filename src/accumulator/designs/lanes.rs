//! The lane design: each writer fills a batch of its own, so appends share no cache line.
//!
//! A lock is taken once or twice a batch, never for a record. Under it, batches move from the open
//! list to the sealed queue, and they leave in that queue's order. Two rules keep order:
//! 1. A writer queues its last batch before it uses another. That orders each lane.
//! 2. A shared append goes to the oldest open batch, which stays the oldest until it is queued.
//!    That orders shared appends with one another.
//!
//! The batches are the CAS design's, so any writer can join any of them when memory is short.
#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::time::Duration;

use super::queue::{Appender, Attempt, Events, Front, NotTaken, Opening, Queue, Sharing, Taken};
use super::shared_batch::{Access, Seat, SharedBatch};
use crate::accumulator::format::{Format, Run};
use crate::accumulator::results::Completion;
use crate::sync::{Arc, Mutex};

/// Further writers on one partition share a batch, which keeps the open list short.
const MAX_OPEN: usize = 256;

type Batch<F> = SharedBatch<F, ()>;

pub struct LaneQueue<F>(Mutex<Batches<F>>);

struct Batches<F> {
    /// Oldest first. One that has just filled is here until a writer comes for another.
    open: Vec<Arc<Batch<F>>>,
    sealed: VecDeque<Arc<Batch<F>>>,
    ever_opened: u64,
    ever_taken_records: u64,
    linger: Duration,
}

impl<F: Format> Batches<F> {
    /// Rule 1, for the batch that has refused a writer.
    fn leave(&mut self, refusing: Option<&Arc<Batch<F>>>) {
        let Some(refusing) = refusing else { return };
        let Some(at) = (self.open.iter()).position(|open| Arc::ptr_eq(open, refusing)) else {
            return;
        };
        let refusing = self.open.remove(at);
        // Or busy lanes could keep an idle one's batch from the front for ever.
        let is_overdue = |open: &&Arc<Batch<F>>| open.opened_at + self.linger < refusing.opened_at;
        self.seal_oldest(self.open[..at].iter().take_while(is_overdue).count());
        self.sealed.push_back(refusing);
    }

    fn seal_oldest(&mut self, count: usize) {
        for batch in self.open.drain(..count) {
            batch.seal();
            self.sealed.push_back(batch);
        }
    }

    /// The batch that an append should join rather than open one.
    fn to_join(&self, sharing: Sharing, is_newcomer: bool) -> Option<&Arc<Batch<F>>> {
        if sharing == Sharing::Shared || self.open.len() >= MAX_OPEN {
            return self.open.first();
        }
        // One whose writer is gone, so that short-lived writers still fill batches. The count is
        // only a hint, as joining any batch is right.
        is_newcomer.then(|| self.open.iter().find(|open| Arc::strong_count(open) == 1))?
    }
}

impl<F: Format> LaneQueue<F> {
    /// Before the drainer is told of it, or it would find only another lane's open batch.
    #[cold]
    fn queue_filled(&self, access: &Access<F, ()>) {
        self.0.lock().leave(access.batch());
    }

    /// Appends, or returns `or_else` of the locked batches once there is none to join.
    fn join_or(
        &self,
        appender: Appender<'_, Self>,
        run: &F::Run<'_>,
        or_else: impl FnOnce(&mut Batches<F>, &mut Access<F, ()>) -> Attempt,
    ) -> Attempt {
        let Appender {
            local,
            cache,
            sharing,
        } = appender;
        let is_newcomer = cache.batch().is_none();
        let mut events = Events::NONE;
        let attempt = loop {
            let attempt = cache.append(run);
            if attempt.count > 0 {
                if attempt.events.has_any(Events::AT_MAX_COUNT) {
                    self.queue_filled(cache);
                }
                break attempt.after(events);
            }
            events |= attempt.events;
            let mut batches = self.0.lock();
            batches.leave(cache.batch());
            match batches.to_join(sharing, is_newcomer) {
                Some(open) => cache.move_to(open.clone()),
                None => break or_else(&mut batches, cache).after(events),
            }
        };
        if !is_newcomer && run.is_single() && attempt.count > 0 {
            cache.sit(local);
        }
        attempt
    }
}

impl<F: Format> Queue for LaneQueue<F> {
    type Format = F;
    type Common = ();
    type Local = Option<Seat>;
    type Cache = Access<F, ()>;
    type Cursor = ();

    fn new((): &(), linger: Duration) -> Self {
        Self(Mutex::new(Batches {
            open: Vec::new(),
            sealed: VecDeque::new(),
            ever_opened: 0,
            ever_taken_records: 0,
            linger,
        }))
    }

    #[inline(always)]
    fn join_cached(&self, access: &mut Access<F, ()>, run: &F::Run<'_>) -> Attempt {
        let attempt = access.append_steady(run);
        if attempt.events.has_any(Events::SEALED) {
            self.queue_filled(access);
        }
        attempt
    }

    fn join(&self, appender: Appender<'_, Self>, run: &F::Run<'_>) -> Attempt {
        self.join_or(appender, run, |_, _| Attempt::default())
    }

    fn open(&self, appender: Appender<'_, Self>, opening: Opening, run: &F::Run<'_>) -> Attempt {
        self.join_or(appender, run, |batches, access| {
            let (taken, attempt) = opening.fill(run, batches.ever_opened);
            let batch = Arc::new(Batch::new(taken, ()));
            batches.ever_opened += 1;
            batches.open.push(batch.clone());
            access.move_to(batch);
            if attempt.events.has_any(Events::SEALED) {
                batches.leave(access.batch());
            }
            attempt
        })
    }

    #[inline(always)]
    fn completion(access: &Access<F, ()>) -> Option<&Arc<Completion>> {
        access.batch().map(|batch| &batch.completion)
    }

    fn seal(&self) -> u64 {
        let mut batches = self.0.lock();
        let all = batches.open.len();
        batches.seal_oldest(all);
        batches.ever_opened
    }

    fn appended(&self) -> u64 {
        let batches = self.0.lock();
        let inside = (batches.open.iter().chain(&batches.sealed)).map(|batch| batch.count());
        batches.ever_taken_records + inside.map(u64::from).sum::<u64>()
    }

    fn front(&self, (): &mut ()) -> Front {
        let batches = self.0.lock();
        (batches.sealed.front().or(batches.open.first())).map_or(Front::Empty, |next| next.front())
    }

    fn take(&self, (): &mut (), max_bytes: usize) -> Result<Taken<F>, NotTaken> {
        let mut batches = self.0.lock();
        if batches.sealed.is_empty() {
            let oldest = batches.open.first().expect("`front` showed a batch");
            if oldest.is_open_beyond(max_bytes) {
                return Err(NotTaken::TooLarge);
            }
            batches.seal_oldest(1);
        }
        let taken = batches.sealed[0].take(max_bytes)?;
        batches.sealed.pop_front();
        batches.ever_taken_records += u64::from(taken.batch.count());
        Ok(taken)
    }
}
