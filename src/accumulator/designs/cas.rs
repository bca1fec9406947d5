//! The CAS design: writers claim bytes in a shared batch, and any of them can open the next.
//!
//! A partition is a pointer to its newest batch, and each batch links to the one before. A batch
//! is replaced only once sealed, so a writer's stale cached batch simply refuses the claim.
#![forbid(unsafe_code)]

use std::time::Duration;

use super::queue::{Appender, Attempt, Events, Front, NotTaken, Opening, Queue, Taken};
use super::shared_batch::{Access, Seat, SharedBatch};
use crate::accumulator::format::{Format, Run};
use crate::accumulator::results::Completion;
use crate::sync::{Arc, AtomicArc, Gauge, Mutex};

type Batch<F> = SharedBatch<F, Link<F>>;

pub struct CasQueue<F> {
    newest: AtomicArc<Batch<F>>,
    /// By how much `records_before` is too high in the batches taken so far.
    overcount: Gauge,
}

pub struct Link<F> {
    /// A little too high if an earlier batch was replaced while it was still being sealed, since
    /// nobody waits for that.
    records_before: u64,
    /// Only the drainer takes this lock, once, to cut the link.
    previous: Mutex<Option<Arc<Batch<F>>>>,
}

impl<F> Drop for Link<F> {
    /// Unlinks in a loop: dropping a long backlog recursively would overflow the stack.
    fn drop(&mut self) {
        let mut link = self.previous.get_mut().take();
        while let Some(mut batch) = link.and_then(Arc::into_inner) {
            link = batch.link.previous.get_mut().take();
        }
    }
}

fn records_through<F: Format>(batch: &Batch<F>) -> u64 {
    batch.link.records_before + u64::from(batch.count())
}

pub struct Cursor<F> {
    /// Unlinked and not yet taken, newest first.
    unlinked: Vec<Arc<Batch<F>>>,
    ever_unlinked: u64,
    /// What the next batch's `records_before` is if it has no new error.
    records_before_next: u64,
}

impl<F> Default for Cursor<F> {
    fn default() -> Self {
        Self {
            unlinked: Vec::new(),
            ever_unlinked: 0,
            records_before_next: 0,
        }
    }
}

impl<F: Format> Queue for CasQueue<F> {
    type Format = F;
    type Common = ();
    type Local = Option<Seat>;
    type Cache = Access<F, Link<F>>;
    type Cursor = Cursor<F>;

    fn new((): &(), _linger: Duration) -> Self {
        Self {
            newest: AtomicArc::empty(),
            overcount: Gauge::default(),
        }
    }

    #[inline(always)]
    fn join_cached(&self, access: &mut Self::Cache, run: &F::Run<'_>) -> Attempt {
        access.append_steady(run)
    }

    /// Follows `newest` until a batch takes a record. Otherwise the writer is left at the newest
    /// batch, which is sealed.
    fn join(&self, appender: Appender<'_, Self>, run: &F::Run<'_>) -> Attempt {
        let Appender { local, cache, .. } = appender;
        // A writer that appends only once should not cost the drainer a look at its seat.
        let wants_seat = cache.batch().is_some() && run.is_single();
        let mut events = Events::NONE;
        loop {
            if wants_seat {
                cache.sit(local);
            }
            let attempt = cache.append(run).after(events);
            if attempt.count > 0 {
                return attempt;
            }
            match self.newest.load_unless(cache.batch()) {
                Some(newer) => cache.move_to(newer),
                None => return attempt,
            }
            events = attempt.events;
        }
    }

    fn open(
        &self,
        mut appender: Appender<'_, Self>,
        opening: Opening,
        run: &F::Run<'_>,
    ) -> Attempt {
        let (mut opening, mut events) = (opening, Events::NONE);
        loop {
            let joined = self.join(appender.reborrow(), run).after(events);
            if joined.count > 0 {
                return joined;
            }
            events = joined.events;
            // The successor is built in private, so publishing it is the append.
            let sealed = appender.cache.batch();
            let number = sealed.map_or(0, |sealed| sealed.completion.number + 1);
            let (limit, partition, at) = (opening.limit, opening.partition, opening.at);
            let (taken, attempt) = opening.fill(run, number);
            let link = Link {
                records_before: sealed.map_or(0, |sealed| records_through(sealed)),
                previous: Mutex::new(sealed.cloned()),
            };
            let successor = Arc::new(Batch::new(taken, link));
            if self.newest.replace_if_same(sealed, successor.clone()) {
                let wants_seat = sealed.is_some() && run.is_single();
                appender.cache.move_to(successor);
                if wants_seat {
                    appender.cache.sit(appender.local);
                }
                return attempt.after(events);
            }
            successor.seal();
            let lost = successor.take(usize::MAX).ok();
            opening = Opening {
                buffer: lost.expect("nobody else saw the losing batch").batch.buffer,
                limit,
                partition,
                at,
            };
        }
    }

    #[inline(always)]
    fn completion(access: &Self::Cache) -> Option<&Arc<Completion>> {
        access.batch().map(|batch| &batch.completion)
    }

    fn seal(&self) -> u64 {
        self.newest.load().map_or(0, |newest| {
            newest.seal();
            newest.completion.number + 1
        })
    }

    fn appended(&self) -> u64 {
        // In this order, so that any error is on the high side.
        let overcount = self.overcount.get();
        (self.newest.load()).map_or(0, |newest| {
            records_through(&newest).saturating_sub(overcount)
        })
    }

    fn front(&self, cursor: &mut Cursor<F>) -> Front {
        if cursor.unlinked.is_empty() {
            let is_new = |batch: &Arc<Batch<F>>| batch.completion.number >= cursor.ever_unlinked;
            let mut link = self.newest.load();
            while let Some(batch) = link.filter(is_new) {
                link = batch.link.previous.lock().take();
                cursor.unlinked.push(batch);
            }
            cursor.ever_unlinked += cursor.unlinked.len() as u64;
        }
        (cursor.unlinked.last()).map_or(Front::Empty, |oldest| oldest.front())
    }

    fn take(&self, cursor: &mut Cursor<F>, max_bytes: usize) -> Result<Taken<F>, NotTaken> {
        let oldest = (cursor.unlinked.last()).expect("`front` showed a batch");
        if oldest.is_open_beyond(max_bytes) {
            return Err(NotTaken::TooLarge);
        }
        oldest.seal();
        let taken = oldest.take(max_bytes)?;
        if oldest.link.records_before > cursor.records_before_next {
            (self.overcount).add(oldest.link.records_before - cursor.records_before_next);
        }
        cursor.records_before_next = oldest.link.records_before + u64::from(taken.batch.count());
        cursor.unlinked.pop();
        Ok(taken)
    }
}
