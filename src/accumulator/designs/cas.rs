//! The CAS design: writers claim bytes in a shared batch, and any of them can grow it or open the next.
//!
//! A partition is a pointer to its newest buffer, and each links to the one before. A buffer is
//! replaced only once it is closed, so a writer's stale one simply refuses the claim. Whether a batch
//! grows or leaves is decided on that pointer too: by a continuation, or by the drainer emptying it.
#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::time::Duration;

use super::deque::pop_and_shrink;
use super::queue::{Appender, Queue};
use crate::accumulator::batch::{
    Attempt, Draft, Events, Front, LastBatch, Need, Newest, NotTaken, Opening, SharedBatch, Span,
    Taken,
};
use crate::accumulator::format::Format;
use crate::sync::Gauge;

/// Each batch counts the records before it. That is wrong if an earlier one was replaced before it
/// had said where it ends, since nobody waits for that.
pub struct CasQueue<F> {
    newest: Newest<F>,
    /// The count for the next batch, set before the pointer is emptied.
    records_before_next: Gauge,
    /// By how much the count is too high in the batch last taken.
    miscount: Gauge,
}

/// The batches that the drainer has unlinked and not yet taken.
pub struct Cursor<F> {
    front: Option<SharedBatch<F>>,
    /// While there are any, `front` cannot grow.
    later: VecDeque<SharedBatch<F>>,
    next_number: u64,
    ever_taken_records: u64,
    /// What the next batch counts from, if the pointer was emptied for `front`.
    counted_through_front: Option<u64>,
}

impl<F> Default for Cursor<F> {
    fn default() -> Self {
        Self {
            front: None,
            later: VecDeque::new(),
            next_number: 0,
            ever_taken_records: 0,
            counted_through_front: None,
        }
    }
}

impl<F> Cursor<F> {
    pub(super) fn front(&self) -> Option<&SharedBatch<F>> {
        self.front.as_ref()
    }
}

#[inline]
fn records_through<F: Format>(batch: &SharedBatch<F>) -> u64 {
    batch.records_before().wrapping_add(batch.count().into())
}

impl<F: Format> CasQueue<F> {
    /// Follows the pointer until a batch takes a record. Otherwise the writer is left at the newest,
    /// which is closed, or else is given the next one's number.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn join_newest(
        &self,
        last: &mut LastBatch<F>,
        run: &F::Run<'_>,
        events: &mut Events,
    ) -> Result<Span, Option<u64>> {
        let mut has_refused = false;
        loop {
            match self.newest.load_unless(last.shared()) {
                Some(Ok(newer)) => last.move_to(newer),
                Some(Err(number)) => return Err(Some(number)),
                None if has_refused => return Err(None),
                None => {}
            }
            match last.append(run, events) {
                Some(place) => return Ok(place),
                None => has_refused = true,
            }
        }
    }

    /// As [`Queue::open`]. `prepare` sees each draft before it is published, with the buffer that it
    /// follows unless that has been taken.
    #[inline]
    pub(super) fn open_with(
        &self,
        appender: Appender<'_, Self>,
        opening: &mut Opening<'_>,
        run: &F::Run<'_>,
        prepare: impl Fn(&mut Draft<F>, Option<&SharedBatch<F>>),
    ) -> Result<Span, Need> {
        let Appender { last, events, .. } = appender;
        loop {
            let (expected, mut draft) = match self.join_newest(last, run, events) {
                Ok(place) => return Ok(place),
                Err(Some(number)) => {
                    let records_before = self.records_before_next.get();
                    (
                        Err(number),
                        Draft::new(number, records_before, opening, run)?,
                    )
                }
                Err(None) => {
                    let newest = last.shared().expect("it has just refused us");
                    let draft = match newest.grows_by(opening, run, events)? {
                        true => Draft::continuing(newest, opening, run),
                        false => {
                            Draft::new(newest.number() + 1, records_through(newest), opening, run)?
                        }
                    };
                    (Ok(newest), draft)
                }
            };
            prepare(&mut draft, expected.ok());
            match self.newest.replace(expected, draft) {
                Ok(unwritten) => return Ok(unwritten.write(run, last, events)),
                Err(lost) => lost.discard(opening),
            }
        }
    }

    /// Brings `front` up to date, and returns whether the pointer still has it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn catch_up(&self, cursor: &mut Cursor<F>) -> bool {
        if cursor.front.is_none() {
            cursor.front = pop_and_shrink(&mut cursor.later);
        }
        if !cursor.later.is_empty() {
            return false;
        }
        let mut oldest = match self.newest.load_unless(cursor.front.as_ref()) {
            Some(Ok(newest)) => newest,
            Some(Err(_)) => return false,
            None => return true,
        };
        let mut link = oldest.unlink();
        while let Some(earlier) = link {
            link = earlier.unlink();
            // One with the same number is an outgrown buffer.
            if (cursor.next_number..oldest.number()).contains(&earlier.number()) {
                (cursor.later).push_front(std::mem::replace(&mut oldest, earlier));
            }
        }
        match &cursor.front {
            Some(front) if front.number() < oldest.number() => cursor.later.push_front(oldest),
            _ => cursor.front = Some(oldest),
        }
        cursor.later.is_empty()
    }
}

impl<F: Format> Queue for CasQueue<F> {
    type Format = F;
    type Common = ();
    type Local = ();
    type Cursor = Cursor<F>;

    fn new((): &(), _linger: Duration) -> Self {
        Self {
            newest: Newest::new(),
            records_before_next: Gauge::default(),
            miscount: Gauge::default(),
        }
    }

    #[inline(always)]
    fn join_cached(&self, last: &mut LastBatch<F>, run: &F::Run<'_>) -> Attempt {
        last.append_steady(run)
    }

    #[inline]
    fn join(&self, appender: Appender<'_, Self>, run: &F::Run<'_>) -> Result<Span, Need> {
        let Appender { last, events, .. } = appender;
        (self.join_newest(last, run, events)).map_err(|vacancy| match (vacancy, last.shared()) {
            (None, Some(newest)) => newest.need_of(run, events),
            _ => Need::NewBatch,
        })
    }

    #[inline]
    fn open(
        &self,
        appender: Appender<'_, Self>,
        opening: &mut Opening<'_>,
        run: &F::Run<'_>,
    ) -> Result<Span, Need> {
        self.open_with(appender, opening, run, |_, _| ())
    }

    #[inline]
    fn prefetch(cursor: &Cursor<F>) {
        cursor.front.iter().for_each(SharedBatch::prefetch);
    }

    fn appended(&self) -> u64 {
        // First, so that it is part of what is counted.
        let miscount = self.miscount.get();
        let counted = match self.newest.load_unless(None) {
            Some(Ok(newest)) => records_through(&newest),
            _ => self.records_before_next.get(),
        };
        counted.wrapping_sub(miscount)
    }

    #[inline]
    fn front(&self, cursor: &mut Cursor<F>) -> Front {
        self.catch_up(cursor);
        (cursor.front.as_ref()).map_or(Front::Empty, SharedBatch::front)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn take(&self, cursor: &mut Cursor<F>, max_bytes: usize) -> Result<Taken<F>, NotTaken> {
        loop {
            let is_newest = self.catch_up(cursor);
            let front = cursor.front.as_ref().expect("`front` showed a batch");
            if front.is_beyond(max_bytes) {
                return Err(NotTaken::TooLarge);
            }
            // Before the pointer is emptied, or a writer could go on here after another had moved on.
            front.seal(None);
            let count = front.final_count().ok_or(NotTaken::Occupied)?;
            if !is_newest {
                break;
            }
            let counted = front.records_before().wrapping_add(count.into());
            self.records_before_next.set(counted);
            if self.newest.vacate(front) {
                cursor.counted_through_front = Some(counted);
                break;
            }
        }
        let front = cursor.front.take().expect("it was there a moment ago");
        let records_before = front.records_before();
        let taken = front.take(max_bytes).map_err(|(front, why)| {
            cursor.front = Some(front);
            why
        })?;
        let count = u64::from(taken.batch.count());
        let counted =
            (cursor.counted_through_front.take()).unwrap_or(records_before.wrapping_add(count));
        cursor.ever_taken_records += count;
        (self.miscount).set(counted.wrapping_sub(cursor.ever_taken_records));
        cursor.next_number += 1;
        Ok(taken)
    }
}
