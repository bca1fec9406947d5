//! How many writers fill one buffer at once.
//!
//! A writer takes its [`Seat`], claims bytes on the state word, copies, and commits by leaving the
//! seat. The claim is a `fetch_add`, and so wait-free, for a record or for a run. Only what has no
//! nominal length, or is too large to add, is claimed by compare-and-swap.
//!
//! A claim is *within the limit* if the word was open, and its bytes and count are. Both only rise
//! until the word is closed, so after one claim that is not, none is.
//!
//! Who may touch the buffer:
//! 1. Its maker, for the range that the word starts with, until it clears `is_maker_inside`.
//! 2. Each writer, from its claim to its commit, and only that part of its claim which is within the
//!    limit. Claims come from one word and only raise its position, so the ranges are disjoint.
//! 3. Once the word is closed, with its maker gone and no seat of its set inside, whoever clears the
//!    buffer's bit in `untaken`. No later claim is within the limit, so rule 2 never applies again.
//!
//! A batch *grows* when a writer publishes a continuation: a larger buffer whose word carries on from
//! this one's end. The records so far are copied in front when the batch is taken.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

use super::header::{Header, Segment};
use super::outcome::{Attempt, Events, SealReason, Span};
use super::owned::OwnedBatch;
use super::seat::Seat;
use super::state_word::{
    CLOSED, FOR_MEMORY, FOR_PAUSE, FOR_SIZE, MAX_ADDED_COUNT, MAX_ADDED_LEN, SEALED, StateWord,
};
use crate::accumulator::format::{Fit, Format, Ordinal, Plan, Run};
use crate::pool::Buffer;
use crate::sync::counted::Counted;
use crate::sync::{Backoff, Ordering, fence};

/// No word is zero, since a batch has a record.
pub(super) const NOT_ENDED: u64 = 0;
/// The bits of [`Segment::untaken`].
pub(super) const BUFFER: u8 = 1;
pub(super) const PREVIOUS: u8 = 2;
/// A claim by compare-and-swap that is larger does not pause after a loss, or it could lose for ever.
const MAX_YIELDING_LEN: usize = 128;

/// The steps on one buffer of a batch that was drafted in the format `F`.
#[derive(Clone, Copy)]
pub(super) struct Claims<'h, F> {
    pub segment: &'h Segment,
    /// For seats.
    pub name: usize,
    format: PhantomData<F>,
}

impl<'h, F: Format> Claims<'h, F> {
    #[inline(always)]
    pub fn of(header: &'h Counted<Header>) -> Option<Self> {
        Some(Self {
            segment: header.shared.as_ref()?,
            name: header.address(),
            format: PhantomData,
        })
    }

    #[inline(always)]
    pub fn outgrown(self) -> Option<Self> {
        Self::of(self.segment.outgrown.as_ref()?)
    }

    /// Relaxed: it gives no access to the buffer.
    #[inline(always)]
    pub fn word(self) -> StateWord<F> {
        StateWord::of(self.segment.word.load(Ordering::Relaxed))
    }

    #[inline(always)]
    pub fn end(self) -> Option<StateWord<F>> {
        Some(StateWord::of(self.segment.end.load(Ordering::Relaxed)))
            .filter(|end| end.0 != NOT_ENDED)
    }

    #[inline(always)]
    pub fn is_open(self, word: StateWord<F>) -> bool {
        !word.has(CLOSED) && word.position() <= self.limit() && self.allows(word.count())
    }

    #[inline(always)]
    fn limit(self) -> u64 {
        self.segment.limit.into()
    }

    #[inline(always)]
    fn allows(self, count: u32) -> bool {
        !F::LIMITS_COUNT || count <= self.segment.max_count
    }

    #[inline(always)]
    pub fn ordinal(self, word: StateWord<F>) -> Ordinal {
        Ordinal {
            index: word.count(),
            max_count: self.segment.max_count,
            first_mark: self.segment.first_mark,
        }
    }

    /// The leading records that fit after an open word.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn fit(self, word: StateWord<F>, run: &F::Run<'_>) -> Fit {
        let room = (self.limit() - word.position()) as usize;
        let fit = run.fit(self.ordinal(word), room);
        assert!(fit.len <= room);
        fit
    }

    /// Puts the seat in the set, unless the word is closed.
    #[inline(always)]
    pub fn admit(self, seat: &Seat) -> bool {
        let is_open = self.is_open(self.word());
        if is_open && !self.has_admitted(seat) {
            self.segment.seats.fetch_or(seat.bit(), Ordering::Relaxed);
        }
        is_open
    }

    #[inline(always)]
    pub fn has_admitted(self, seat: &Seat) -> bool {
        self.segment.seats.load(Ordering::Relaxed) & seat.bit() != 0
    }

    /// The seats in the set. Past 64, some count as one.
    #[inline]
    pub fn threads(self) -> u32 {
        self.segment.seats.load(Ordering::Relaxed).count_ones()
    }

    /// Appends one record by addition. `None` if it cannot be claimed so.
    ///
    /// # Safety
    /// `seat` is this thread's, is in the set, and may add. The batch is not striped.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn add_single(self, seat: &Seat, run: &F::Run<'_>) -> Option<Attempt> {
        let plan = run.plan(self.segment.first_mark);
        let nominal_len = plan.nominal_len().filter(|len| *len <= MAX_ADDED_LEN)?;
        let before = self.add(seat, StateWord::<F>::addend(1, nominal_len));
        let (index, range) = (before.count(), before.next_range(nominal_len));
        if before.has(CLOSED) || range.end > self.limit() || !self.allows(index + 1) {
            return Some(self.back_out(seat, before));
        }
        self.note_mark(run.mark());
        // SAFETY: the claim made the range ours, and it is within the limit.
        plan.write(index, unsafe { self.claimed(range) });
        Some(self.commit(seat, Span { index, count: 1 }))
    }

    #[inline(always)]
    fn add(self, seat: &Seat, addend: u64) -> StateWord<F> {
        seat.enter(self.name);
        // Release: whoever sees this claim, or any later word, sees the seat taken and in the set.
        StateWord::of(self.segment.word.fetch_add(addend, Ordering::Release))
    }

    #[cold]
    fn back_out(self, seat: &Seat, before: StateWord<F>) -> Attempt {
        if self.is_open(before) {
            self.segment.end.store(before.0, Ordering::Relaxed);
        }
        if !before.has(CLOSED) {
            self.close(CLOSED);
        }
        Attempt::refused(Events::VACATED.only_if(seat.leave(self.name)))
    }

    /// Appends the leading records that fit. If none does, the word is closed on return.
    ///
    /// # Safety
    /// `seat` is this thread's, and is in the set. The batch is not striped.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn append_run(self, seat: &Seat, run: &F::Run<'_>) -> Attempt {
        let word = self.word();
        if !self.is_open(word) {
            return Attempt::default();
        }
        let mut fit = self.fit(word, run);
        let is_addable = (1..=MAX_ADDED_COUNT).contains(&fit.count)
            && fit.len <= MAX_ADDED_LEN
            && fit.has_nominal_len
            && seat.may_add();
        let before = if is_addable {
            let nominal_len = fit.len - word.surplus_of_next(fit.count);
            let before = self.add(seat, StateWord::<F>::addend(fit.count, nominal_len));
            fit.len = nominal_len + before.surplus_of_next(fit.count);
            if !self.is_open(before) {
                return self.back_out(seat, before);
            }
            if before.position() + fit.len as u64 > self.limit()
                || !self.allows(before.count() + fit.count)
            {
                fit = self.keep_prefix(before, run);
            }
            before
        } else {
            match self.exchange(seat, run, word, fit) {
                Ok((before, claimed)) => {
                    fit = claimed;
                    before
                }
                Err(events) => return Attempt::refused(events),
            }
        };
        self.note_mark(fit.top_mark);
        // SAFETY: the claim made the range ours, and it is within the limit.
        let bytes = unsafe { self.claimed(before.position()..before.position() + fit.len as u64) };
        run.write(self.ordinal(before), bytes);
        self.commit(
            seat,
            Span {
                index: before.count(),
                count: fit.count,
            },
        )
    }

    /// For the claim that crossed the limit. No later one is within it, so the rest is ours.
    #[cold]
    fn keep_prefix(self, before: StateWord<F>, run: &F::Run<'_>) -> Fit {
        let fit = self.fit(before, run);
        (self.segment.end).store(before.with(fit.count, fit.len).0, Ordering::Relaxed);
        self.close(CLOSED);
        fit
    }

    /// Claims by compare-and-swap, and stays in the seat. `fit` is for `word`. A retry takes no longer
    /// for a long run than for a short one, unless the records' sizes have changed with their indexes.
    #[inline(never)]
    fn exchange(
        self,
        seat: &Seat,
        run: &F::Run<'_>,
        mut word: StateWord<F>,
        mut fit: Fit,
    ) -> Result<(StateWord<F>, Fit), Events> {
        let (mut backoff, mut events) = (Backoff::new(), Events::NONE);
        while fit.count > 0 {
            let claimed = word.with(fit.count, fit.len);
            seat.enter(self.name);
            // Release: as in `add`.
            let outcome = (self.segment.word).compare_exchange(
                word.0,
                claimed.0,
                Ordering::Release,
                Ordering::Relaxed,
            );
            let Err(mut newer) = outcome.map_err(StateWord::<F>::of) else {
                return Ok((word, fit));
            };
            events |= Events::VACATED.only_if(seat.leave(self.name));
            if fit.len <= MAX_YIELDING_LEN {
                backoff.pause();
                newer = self.word();
            }
            if !self.is_open(newer) {
                return Err(events);
            }
            let last = newer.count() + fit.count;
            let still_fits = F::index_extra(word.count()) == F::index_extra(last)
                && newer.position() + fit.len as u64 <= self.limit()
                && self.allows(last);
            (word, fit) = (
                newer,
                if still_fits {
                    fit
                } else {
                    self.fit(newer, run)
                },
            );
        }
        self.close(CLOSED);
        Err(events)
    }

    /// From here to the commit nothing can fail and no foreign code runs.
    ///
    /// # Safety
    /// The range is the caller's by rule 1 or 2, and it uses the slice only until it commits.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn claimed(self, range: Range<u64>) -> &'h mut [u8] {
        let (start, len) = (range.start as usize, (range.end - range.start) as usize);
        // SAFETY: nobody takes the buffer until the caller commits (rule 3).
        let buffer = self.segment.buffer.with(|buffer| unsafe { &*buffer });
        // SAFETY: the same.
        let buffer = unsafe { buffer.as_ref().unwrap_unchecked() };
        buffer.shadow().touch(start..start + len);
        // SAFETY: the draft checked the limit against the capacity, every byte of a buffer is
        // initialised, and the range is the caller's alone.
        unsafe { std::slice::from_raw_parts_mut(buffer.start().wrapping_add(start), len) }
    }

    /// The writer of a batch's last item seals it, so that it need not linger.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn commit(self, seat: &Seat, place: Span) -> Attempt {
        let vacated = Events::VACATED.only_if(seat.leave(self.name));
        let is_last = !self.allows(place.index + place.count + 1);
        let events = vacated | Events::SEALED.only_if(is_last && self.seal(None));
        Attempt { place, events }
    }

    /// Relaxed: the commit publishes it. The two tests spare most records the shared line.
    /// It comes before the copy, whose cache misses it would otherwise wait for.
    #[inline(always)]
    pub fn note_mark(self, mark: i64) {
        let top_mark = &self.segment.top_mark;
        if mark > self.segment.first_mark && mark > top_mark.load(Ordering::Relaxed) {
            top_mark.fetch_max(mark, Ordering::Relaxed);
        }
    }

    #[inline]
    pub fn seal(self, reason: Option<SealReason>) -> bool {
        !self.word().has(SEALED) && !self.close(seal_flags(reason)).has(SEALED)
    }

    /// Sets flags, `CLOSED` among them, and returns the word as it was.
    #[inline]
    fn close(self, flags: u64) -> StateWord<F> {
        // Relaxed: closing only has to be ordered against claims, and those are on this word.
        let before = StateWord::of(self.segment.word.fetch_or(flags, Ordering::Relaxed));
        if self.is_open(before) {
            self.segment.end.store(before.0, Ordering::Relaxed);
        }
        before
    }

    /// Where it ends, if rule 3 lets this buffer and every outgrown one be taken.
    #[inline]
    pub fn vacant_end(self) -> Option<StateWord<F>> {
        let end_of = |claims: Self| {
            let Segment {
                word,
                seats,
                is_maker_inside,
                ..
            } = claims.segment;
            // Acquire pairs with every claim.
            let is_closed = !claims.is_open(StateWord::of(word.load(Ordering::Acquire)));
            if claims.segment.stripes.is_some() {
                // SeqCst pairs with the fence in `Striping::append_entry`.
                fence(Ordering::SeqCst);
            }
            claims.end().filter(|_| {
                // Acquire pairs with the maker's commit.
                is_closed
                    && !is_maker_inside.load(Ordering::Acquire)
                    && Seat::have_all_left(seats.load(Ordering::Relaxed), claims.name)
            })
        };
        let mut outgrown = std::iter::successors(self.outgrown(), |it| it.outgrown());
        end_of(self).filter(|_| outgrown.all(|it| end_of(it).is_some()))
    }

    /// # Safety
    /// [`vacant_end`](Self::vacant_end) has given an end for it.
    #[inline(always)]
    pub unsafe fn take_buffer(self, end: StateWord<F>) -> Buffer {
        let untaken = self.segment.untaken.fetch_and(!BUFFER, Ordering::Relaxed);
        assert!(untaken & BUFFER != 0, "a batch is taken once");
        // SAFETY: rule 3.
        let buffer = self
            .segment
            .buffer
            .with_mut(|buffer| unsafe { (*buffer).take() });
        let buffer = buffer.expect("its bit was set");
        buffer.shadow().touch(0..end.position() as usize);
        buffer
    }

    /// Copies the records of this outgrown buffer, and of those before it, to their places.
    ///
    /// # Safety
    /// [`vacant_end`](Self::vacant_end) has given an end for it.
    #[inline(never)]
    pub unsafe fn copy_into(self, batch: &mut OwnedBatch<F>) {
        let end_of = |claims: Self| claims.end().expect("it was continued from its end");
        for claims in std::iter::successors(Some(self), |it| it.outgrown()) {
            let start = claims.outgrown().map_or(0, |it| end_of(it).position());
            let range = start as usize..end_of(claims).position() as usize;
            // SAFETY: the caller's promise covers them all.
            let buffer = unsafe { claims.take_buffer(end_of(claims)) };
            batch.buffer.bytes_mut()[range.clone()].copy_from_slice(&buffer.bytes()[range]);
            batch.top_mark = (batch.top_mark).max(claims.segment.top_mark.load(Ordering::Relaxed));
        }
    }
}

/// The count shows by itself that a batch was sealed for it.
#[inline(always)]
pub(super) fn seal_flags(reason: Option<SealReason>) -> u64 {
    match reason {
        Some(SealReason::Size) => SEALED | FOR_SIZE,
        Some(SealReason::Memory) => SEALED | FOR_MEMORY,
        Some(SealReason::PausedWriter) => SEALED | FOR_PAUSE,
        _ => SEALED,
    }
}
