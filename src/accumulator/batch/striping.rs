//! How many writers fill one batch with no cache line in common.
//!
//! Each thread claims a *stripe* of the buffer, fills it alone, and stamps each entry with the clock.
//! The taker merges the stripes by stamp, into a second buffer. Nobody adds to the state word: it only
//! says whether the batch is open, so its line is only read.
//!
//! That word orders one batch after another, and the clock orders the records within a batch.
//!
//! `claims.rs` has the rules of who may touch the buffer. Here, rule 2 reads: each writer, in a stripe
//! that it has claimed, from finding the word open until it leaves its seat. It takes the seat before
//! it reads the word, and the taker reads the word before the seats, each with a fence between. So
//! either the writer finds the word closed, or the taker finds the writer.
#![allow(unsafe_code)]

use super::claims::Claims;
use super::layout::{ENTRY_HEAD, Entry, STRIPE_HEAD, StripeHead};
use super::merging;
use super::outcome::{Attempt, Events, SealReason, Span};
use super::owned::OwnedBatch;
use super::seat::Seat;
use super::state_word::CLOSED;
use super::stripes::{Cursor, Reserve, Slot, Stripes};
use crate::accumulator::format::{Format, Plan, Run};
use crate::accumulator::results::{Completion, PROVISIONAL};
use crate::record::prefetch;
use crate::sync::{CachePadded, Ordering, clock, fence};

/// Of a new stripe. Each record then fetches for those after it.
const FETCHED_AT_ONCE: u32 = 512;

/// The steps on a striped batch.
#[derive(Clone, Copy)]
pub(super) struct Striping<'h, F> {
    claims: Claims<'h, F>,
    stripes: &'h Stripes,
}

impl<'h, F: Format> Striping<'h, F> {
    #[inline(always)]
    pub fn of(claims: Claims<'h, F>) -> Option<Self> {
        let stripes = claims.segment.stripes.as_deref()?;
        Some(Self { claims, stripes })
    }

    /// Appends leading records. If it appends none, the batch is sealed on return.
    ///
    /// # Safety
    /// `seat` is this thread's, and is in the set.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn append(self, seat: &Seat, run: &F::Run<'_>) -> Attempt {
        if !run.is_single() {
            // SAFETY: the caller's promise.
            return unsafe { self.append_run(seat, run) };
        }
        let ordinal = self.stripes.layout.ordinal(self.claims.segment.first_mark);
        let sizes = (run.first_len(ordinal), 1, run.mark());
        // SAFETY: the same.
        unsafe {
            self.append_entry(
                seat,
                sizes,
                #[inline(always)]
                |out| run.plan(ordinal.first_mark).write(ordinal.index, out),
            )
        }
    }

    /// A run is one entry, so that its records stay together.
    ///
    /// # Safety
    /// As for [`append`](Self::append).
    #[inline(never)]
    unsafe fn append_run(self, seat: &Seat, run: &F::Run<'_>) -> Attempt {
        let layout = self.stripes.layout;
        let ordinal = layout.ordinal(self.claims.segment.first_mark);
        let fit = run.fit(ordinal, layout.longest_run().max(run.first_len(ordinal)));
        let write = |out: &mut [u8]| _ = run.write(ordinal, out);
        // SAFETY: the caller's promise.
        unsafe { self.append_entry(seat, (fit.len, fit.count, fit.top_mark), write) }
    }

    /// # Safety
    /// As for [`append`](Self::append).
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn append_entry(
        self,
        seat: &Seat,
        (len, count, top_mark): (usize, u32, i64),
        write: impl FnOnce(&mut [u8]),
    ) -> Attempt {
        // Any moment of the append will do, and outside the seat it keeps no taker waiting.
        let stamp = clock::read();
        let (claims, slot) = (self.claims, self.stripes.slots.get(seat.index()));
        seat.enter(claims.name);
        // SeqCst pairs with the fence in `Claims::vacant_end`.
        fence(Ordering::SeqCst);
        if claims.word().has(CLOSED) {
            return self.leave(seat, Span::default(), Events::NONE);
        }
        // SAFETY: the slot is this thread's, since the seat is.
        let own = |slot: &'h CachePadded<Slot>| slot.cursor.with_mut(|it| unsafe { &mut *it });
        let mut without_slot = Cursor::default();
        let cursor = slot.map_or(&mut without_slot, own);
        let entry = Entry {
            // So a thread with a slot keeps its own records' order, whatever the clock does.
            stamp: stamp.max(cursor.stamp.saturating_add(1)),
            len: len as u32,
            count,
        };
        let has_room = ENTRY_HEAD + len <= (cursor.end - cursor.at) as usize
            && count <= cursor.end_index - cursor.index;
        // SAFETY: we found the word open from our seat.
        if !has_room && !unsafe { self.claim_stripe(cursor, entry, slot.is_some()) } {
            let sealed = Events::SEALED.only_if(claims.seal(Some(SealReason::Size)));
            return self.leave(seat, Span::default(), sealed);
        }
        let Cursor {
            start, at, index, ..
        } = *cursor;
        let (cells, end) = (cursor.cells, at + entry.size() as u32);
        (cursor.stamp, cursor.at, cursor.index) = (entry.stamp, end, index + count);
        if let Some(slot) = slot {
            slot.records.set(slot.records.get() + u64::from(count));
        }
        claims.note_mark(top_mark);
        // SAFETY: it is in our stripe, and we found the word open from our seat.
        let head = unsafe { claims.claimed(start.into()..u64::from(start) + STRIPE_HEAD as u64) };
        StripeHead { cells, end }.write(head);
        // SAFETY: the same.
        let bytes = unsafe { claims.claimed(at.into()..end.into()) };
        entry.write_head(bytes);
        write(&mut bytes[ENTRY_HEAD..]);
        // The batch cannot reach its limit on records without its last cell's.
        let is_last = F::LIMITS_COUNT && index + count == self.stripes.layout.cells;
        let sealed = Events::SEALED.only_if(is_last && claims.seal(Some(SealReason::Count)));
        let index = PROVISIONAL | index;
        self.leave(seat, Span { index, count }, sealed)
    }

    /// Moves the cursor to a new stripe with room for the entry, if the stage has one.
    ///
    /// # Safety
    /// The thread has found the word open from its seat, and has not left.
    #[cold]
    unsafe fn claim_stripe(self, cursor: &mut Cursor, entry: Entry, has_slot: bool) -> bool {
        let layout = self.stripes.layout;
        let least = layout.cells_for(entry);
        let wanted = match has_slot {
            true => least.max(layout.stripe_after(cursor.cells, self.claims.threads())),
            false => least,
        };
        let Some(stripe) = self.stripes.claim(least, wanted) else {
            return false;
        };
        *cursor = stripe;
        let first_lines = stripe.start..stripe.end.min(stripe.start + FETCHED_AT_ONCE);
        // SAFETY: we have just claimed it, and the caller promises the rest.
        prefetch::whole(unsafe {
            self.claims
                .claimed(first_lines.start.into()..first_lines.end.into())
        });
        if !has_slot {
            self.stripes.count_without_slot(entry.count);
        }
        true
    }

    #[inline(always)]
    fn leave(self, seat: &Seat, place: Span, events: Events) -> Attempt {
        let events = events | Events::VACATED.only_if(seat.leave(self.claims.name));
        Attempt { place, events }
    }

    /// Puts the merged records in the place of the stage, and tells the results where each one went.
    ///
    /// # Safety
    /// `batch` has the buffer that was taken from this header, by rule 3.
    pub unsafe fn merge(self, batch: &mut OwnedBatch<F>, results: &Completion) {
        // SAFETY: it goes to whoever has taken the buffer.
        let reserve = (self.stripes.reserve).with_mut(|it| unsafe { (*it).take() });
        let Reserve { spare, charge } = reserve.expect("the buffer is taken once");
        let mut stage = spare.lock();
        std::mem::swap(&mut *stage, &mut batch.buffer);
        stage.shadow().touch(0..self.stripes.len_bound());
        batch.buffer.shadow().touch(0..batch.limit());
        let merged = merging::merge::<F>(stage.bytes(), self.stripes, batch.buffer.bytes_mut());
        (batch.len, batch.count) = (merged.len, merged.staged_indexes.len() as u32);
        results.set_order(merged.staged_indexes, charge);
    }
}
