//! The lane design: each writer fills a batch of its own, so appends share no cache line.
//!
//! A lock is taken a few times a batch, never for a record. Under it, batches move from the open
//! list to the sealed queue, and they leave in that queue's order. Two rules keep order:
//! 1. A writer queues its last batch before it uses another. That orders each lane.
//! 2. A shared append goes to the oldest open batch, which stays the oldest until it is queued.
//!    That orders shared appends with one another.
//!
//! The batches are the CAS design's, so any writer can join any of them when memory is short.
#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::deque::pop_and_shrink;
use super::queue::{Appender, Queue, Sharing};
use crate::accumulator::batch::{
    Attempt, Draft, Events, Front, Hold, LastBatch, Need, NotTaken, Opening, SealReason,
    SharedBatch, Span, Taken, Unwritten,
};
use crate::accumulator::format::Format;
use crate::sync::AppendLock;

/// Further writers on one partition share a batch, which keeps the open list short.
const MAX_OPEN: usize = 256;

pub struct LaneQueue<F>(AppendLock<Batches<F>>);

/// Shows that a writer is alive. It is made when first needed.
type Life = Option<Arc<()>>;

struct Lane<F> {
    batch: SharedBatch<F>,
    number: u64,
    writer: Weak<()>,
}

struct Batches<F> {
    /// Oldest first.
    open: Vec<Lane<F>>,
    /// Each with the reason, if only this queue knows it.
    sealed: VecDeque<(SharedBatch<F>, Option<SealReason>)>,
    ever_opened: u64,
    ever_taken_records: u64,
    linger: Duration,
}

impl<F: Format> Batches<F> {
    fn find(&self, number: u64) -> Option<usize> {
        self.open.iter().position(|lane| lane.number == number)
    }

    /// Rule 1, for a batch that takes no more of a writer's records.
    fn queue(&mut self, at: usize) {
        let batch = self.open.remove(at).batch;
        // Or busy lanes could keep an idle one's batch from the front for ever.
        let is_overdue = |lane: &&Lane<F>| lane.batch.opened().at + self.linger < batch.opened().at;
        self.queue_oldest(
            self.open[..at].iter().take_while(is_overdue).count(),
            SealReason::Linger,
        );
        self.push_sealed(batch, None);
    }

    fn queue_oldest(&mut self, count: usize, reason: SealReason) {
        for _ in 0..count {
            let batch = self.open.remove(0).batch;
            self.push_sealed(batch, Some(reason));
        }
    }

    fn push_sealed(&mut self, batch: SharedBatch<F>, reason: Option<SealReason>) {
        batch.seal(None);
        self.sealed.push_back((batch, reason));
    }

    /// The batch that a writer with none should join rather than open one.
    fn lane_to_join(&mut self, appender: &mut Appender<'_, LaneQueue<F>>) -> Option<usize> {
        if appender.sharing == Sharing::Shared || self.open.len() >= MAX_OPEN {
            return (!self.open.is_empty()).then_some(0);
        }
        // One whose writer is gone, so that short-lived writers still fill batches.
        let is_free =
            |lane: &Lane<F>| appender.last.number().is_none() && lane.writer.strong_count() == 0;
        let at = self.open.iter().position(is_free)?;
        self.open[at].writer = writer_of(appender);
        Some(at)
    }
}

fn writer_of<F: Format>(appender: &mut Appender<'_, LaneQueue<F>>) -> Weak<()> {
    match appender.sharing {
        Sharing::Private => Arc::downgrade(appender.local.get_or_insert_default()),
        Sharing::Shared => Weak::new(),
    }
}

impl<F: Format> LaneQueue<F> {
    /// Queues a batch that the attempt has sealed. That comes before the drainer is told of it, or it
    /// would find only another lane's open batch.
    #[inline(always)]
    pub(super) fn note(&self, attempt: Attempt, last: &LastBatch<F>) {
        if attempt.events.has_any(Events::SEALED) {
            self.queue_last(last);
        }
    }

    #[cold]
    fn queue_last(&self, last: &LastBatch<F>) {
        let mut batches = self.0.lock();
        if let Some(at) = last.hold().and_then(|hold| batches.find(hold.number())) {
            batches.queue(at);
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn append(
        &self,
        mut appender: Appender<'_, Self>,
        mut opening: Option<&mut Opening<'_>>,
        run: &F::Run<'_>,
    ) -> Result<Span, Need> {
        loop {
            let mut events = Events::NONE;
            let place = match appender.last.append(run, &mut events) {
                Some(place) => Some(place),
                None => {
                    *appender.events |= std::mem::take(&mut events);
                    let locked = self.find_room(&mut appender, opening.as_deref_mut(), run)?;
                    locked.map(|unwritten| unwritten.write(run, appender.last, &mut events))
                }
            };
            if let Some(place) = place {
                *appender.events |= events;
                self.note(Attempt { place, events }, appender.last);
                return Ok(place);
            }
        }
    }

    /// For a writer that its last batch has refused. It is given a draft, or else another batch to
    /// try.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn find_room(
        &self,
        appender: &mut Appender<'_, Self>,
        opening: Option<&mut Opening<'_>>,
        run: &F::Run<'_>,
    ) -> Result<Option<Unwritten<F>>, Need> {
        let mut batches = self.0.lock();
        let own = (appender.last.hold().map(Hold::number)).or(appender.last.number());
        let mut growing = None;
        if let Some(at) = own.and_then(|number| batches.find(number)) {
            let batch = &batches.open[at].batch;
            if !appender
                .last
                .hold()
                .is_some_and(|hold| hold.is(batch.hold()))
            {
                appender.last.move_to(batch.clone());
                return Ok(None);
            }
            let grows = match &opening {
                Some(opening) => batch.grows_by(opening, run, appender.events)?,
                None => match batch.need_of(run, appender.events) {
                    Need::NewBatch => false,
                    growth => return Err(growth),
                },
            };
            match grows {
                true => growing = Some(at),
                false => batches.queue(at),
            }
        }
        if let Some(at) = growing
            .is_none()
            .then(|| batches.lane_to_join(appender))
            .flatten()
        {
            appender.last.move_to(batches.open[at].batch.clone());
            return Ok(None);
        }
        let (opening, number) = (opening.ok_or(Need::NewBatch)?, batches.ever_opened);
        let draft = match growing {
            Some(at) => Draft::continuing(&batches.open[at].batch, opening, run),
            None => Draft::new(number, 0, opening, run)?,
        };
        let (batch, unwritten) = draft.share();
        match growing {
            Some(at) => batches.open[at].batch = batch,
            None => {
                let writer = writer_of(appender);
                batches.open.push(Lane {
                    batch,
                    number,
                    writer,
                });
                batches.ever_opened += 1;
            }
        }
        Ok(Some(unwritten))
    }
}

impl<F: Format> Queue for LaneQueue<F> {
    type Format = F;
    type Common = ();
    type Local = Life;
    type Cursor = ();

    fn new((): &(), linger: Duration) -> Self {
        Self(AppendLock::new(Batches {
            open: Vec::new(),
            sealed: VecDeque::new(),
            ever_opened: 0,
            ever_taken_records: 0,
            linger,
        }))
    }

    #[inline(always)]
    fn join_cached(&self, last: &mut LastBatch<F>, run: &F::Run<'_>) -> Attempt {
        let attempt = last.append_steady(run);
        // Only a limit on the count seals a batch on the steady path.
        if F::LIMITS_COUNT {
            self.note(attempt, last);
        }
        attempt
    }

    fn join(&self, appender: Appender<'_, Self>, run: &F::Run<'_>) -> Result<Span, Need> {
        self.append(appender, None, run)
    }

    fn open(
        &self,
        appender: Appender<'_, Self>,
        opening: &mut Opening<'_>,
        run: &F::Run<'_>,
    ) -> Result<Span, Need> {
        self.append(appender, Some(opening), run)
    }

    fn order_writers(&self) -> bool {
        let mut batches = self.0.lock();
        let all = batches.open.len();
        batches.queue_oldest(all, SealReason::Flush);
        all > 0
    }

    fn appended(&self) -> u64 {
        let batches = self.0.lock();
        let inside = batches
            .open
            .iter()
            .map(|lane| &lane.batch)
            .chain(batches.sealed.iter().map(|(batch, _)| batch));
        batches.ever_taken_records + inside.map(|batch| u64::from(batch.count())).sum::<u64>()
    }

    fn front(&self, (): &mut ()) -> Front {
        let batches = self.0.lock();
        let next = batches
            .sealed
            .front()
            .map(|(batch, _)| batch)
            .or(batches.open.first().map(|lane| &lane.batch));
        next.map_or(Front::Empty, SharedBatch::front)
    }

    fn take(&self, (): &mut (), max_bytes: usize) -> Result<Taken<F>, NotTaken> {
        let mut batches = self.0.lock();
        let (next, reason) = match pop_and_shrink(&mut batches.sealed) {
            Some(sealed) => sealed,
            None if batches.open[0].batch.is_beyond(max_bytes) => return Err(NotTaken::TooLarge),
            None => (batches.open.remove(0).batch, None),
        };
        next.seal(None);
        let counted = u64::from(next.count());
        batches.ever_taken_records += counted;
        // Taking a batch that has grown copies it, and returns buffers, which may wake their waiters.
        drop(batches);
        match next.take(max_bytes) {
            Ok(taken) => {
                let count = u64::from(taken.batch.count());
                if count != counted {
                    let ever_taken = &mut self.0.lock().ever_taken_records;
                    *ever_taken = *ever_taken - counted + count;
                }
                Ok(Taken {
                    reason: taken.reason.or(reason),
                    ..taken
                })
            }
            Err((next, why)) => {
                let mut batches = self.0.lock();
                batches.ever_taken_records -= counted;
                batches.sealed.push_front((next, reason));
                Err(why)
            }
        }
    }
}
