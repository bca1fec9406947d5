//! The merging design: CAS, but where threads contend, each fills stripes of the batch that are its own.
//!
//! How a batch is filled is settled as it opens, by how those before were used. So a sole writer, a
//! quiet partition, a pool that is short and a clock that cannot be trusted all get CAS's batches,
//! which a shared counter orders, and which need no merge.
#![forbid(unsafe_code)]

use std::time::Duration;

use super::cas::{CasQueue, Cursor};
use super::queue::{Appender, Queue};
use crate::accumulator::batch::{
    Attempt, Draft, Front, LastBatch, Need, NotTaken, Opening, SharedBatch, Span, Taken,
};
use crate::accumulator::format::Format;
use crate::sync::{CONTENDED_BATCH, Gauge, clock};

/// Stripes cost a sole writer far less than their lack costs two, so they outlast a lull.
const STRIPED_AFTER_CONTENTION: u64 = 8;

pub struct MergeQueue<F> {
    batches: CasQueue<F>,
    has_clock: bool,
    /// How many more batches to stripe. It is a guess, so a lost update is harmless.
    stripes_due: Gauge,
}

impl<F: Format> MergeQueue<F> {
    #[inline]
    fn note_use_of(&self, batch: Option<&SharedBatch<F>>) {
        let (threads, records) = CONTENDED_BATCH;
        if self.has_clock
            && batch.is_some_and(|it| it.threads() >= threads && it.count() >= records)
        {
            self.stripes_due.set(STRIPED_AFTER_CONTENTION);
        }
    }

    #[inline]
    fn prepare(&self, draft: &mut Draft<F>, previous: Option<&SharedBatch<F>>, run: &F::Run<'_>) {
        self.note_use_of(previous);
        if let Some(fewer) = self.stripes_due.get().checked_sub(1) {
            self.stripes_due.set(fewer);
            draft.stripe(previous, run);
        }
    }
}

impl<F: Format> Queue for MergeQueue<F> {
    type Format = F;
    type Common = ();
    type Local = ();
    type Cursor = Cursor<F>;

    fn new((): &(), linger: Duration) -> Self {
        Self {
            batches: CasQueue::new(&(), linger),
            has_clock: clock::is_trusted(),
            stripes_due: Gauge::default(),
        }
    }

    #[inline(always)]
    fn join_cached(&self, last: &mut LastBatch<F>, run: &F::Run<'_>) -> Attempt {
        match last.is_seated() {
            true => last.append_steady(run),
            false => last.append_striped(run),
        }
    }

    #[inline]
    fn join(&self, appender: Appender<'_, Self>, run: &F::Run<'_>) -> Result<Span, Need> {
        self.batches.join(appender.with(|it| it), run)
    }

    #[inline]
    fn open(
        &self,
        appender: Appender<'_, Self>,
        opening: &mut Opening<'_>,
        run: &F::Run<'_>,
    ) -> Result<Span, Need> {
        (self.batches).open_with(appender.with(|it| it), opening, run, |draft, previous| {
            self.prepare(draft, previous, run);
        })
    }

    fn appended(&self) -> u64 {
        self.batches.appended()
    }

    #[inline]
    fn prefetch(cursor: &Cursor<F>) {
        CasQueue::prefetch(cursor);
    }

    #[inline]
    fn front(&self, cursor: &mut Cursor<F>) -> Front {
        self.batches.front(cursor)
    }

    #[inline]
    fn take(&self, cursor: &mut Cursor<F>, max_bytes: usize) -> Result<Taken<F>, NotTaken> {
        self.note_use_of(cursor.front());
        self.batches.take(cursor, max_bytes)
    }
}
