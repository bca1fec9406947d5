//! What a writer keeps for one partition: three words.
#![allow(unsafe_code)]

use std::marker::PhantomData;

use super::claims::Claims;
use super::header::Hold;
use super::outcome::{Attempt, Events, Span};
use super::seat::Seat;
use super::shared::SharedBatch;
use super::striping::Striping;
use crate::accumulator::format::{Format, Run};

/// The writer has come back to one batch, and has missed none since.
const IS_REGULAR: u64 = 1;

/// The batch that a writer last used in a partition. It pins no pool memory. If it is stale, it is
/// closed and refuses any claim.
pub struct LastBatch<F> {
    /// If it is a shared batch, it is in the format `F`.
    hold: Option<Hold>,
    /// Only while it is in the set of that shared batch, which is not striped, and may add.
    seat: Option<&'static Seat>,
    /// Over [`IS_REGULAR`], one more than the batch's number, which outlasts the hold. Or zero.
    visit: u64,
    format: PhantomData<F>,
}

impl<F> Default for LastBatch<F> {
    fn default() -> Self {
        Self {
            hold: None,
            seat: None,
            visit: 0,
            format: PhantomData,
        }
    }
}

impl<F: Format> LastBatch<F> {
    #[inline(always)]
    pub fn hold(&self) -> Option<&Hold> {
        self.hold.as_ref()
    }

    /// The number of the batch that took the writer's last append.
    #[inline(always)]
    pub fn number(&self) -> Option<u64> {
        (self.visit >> 1).checked_sub(1)
    }

    /// Whether a hold is likely to save the writer's next append any work.
    #[inline(always)]
    pub fn is_regular(&self) -> bool {
        self.visit & IS_REGULAR != 0
    }

    #[inline(always)]
    pub fn is_seated(&self) -> bool {
        self.seat.is_some()
    }

    /// After an append that did not take the steady path.
    #[inline(always)]
    pub fn note_visit(&mut self) {
        if let Some(number) = self.hold.as_ref().map(Hold::number) {
            let is_regular = (self.number())
                .is_some_and(|last| last == number || (self.is_regular() && last + 1 == number));
            self.visit = (number + 1) << 1 | u64::from(is_regular);
        }
    }

    #[inline(always)]
    pub fn release(&mut self) {
        (self.seat, self.hold) = (None, None);
    }

    pub fn release_with_results(self) {
        drop(self.hold.map(Hold::into_results));
    }

    /// For a batch that is kept under a lock.
    #[inline(always)]
    pub fn move_to_locked(&mut self, hold: Hold) {
        assert!(hold.0.shared.is_none());
        (self.seat, self.hold) = (None, Some(hold));
    }

    #[inline(always)]
    pub fn move_to(&mut self, batch: SharedBatch<F>) {
        (self.seat, self.hold) = (None, Some(batch.0));
    }

    #[inline(always)]
    pub fn shared(&self) -> Option<&SharedBatch<F>> {
        let hold = self.hold.as_ref().filter(|hold| hold.0.shared.is_some())?;
        // SAFETY: a `SharedBatch` is transparent over its hold, and this one is in its format.
        Some(unsafe { &*std::ptr::from_ref(hold).cast() })
    }

    /// Takes a seat in the shared batch, so that the next append can take the steady path.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn sit(&mut self) {
        Seat::with_own(|seat| self.admit(seat));
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn admit(&mut self, seat: &'static Seat) -> Option<Claims<'_, F>> {
        let claims = Claims::of(&self.hold.as_ref()?.0).filter(|claims| claims.admit(seat));
        let takes_additions = claims.is_some_and(|claims| claims.segment.stripes.is_none());
        self.seat = Some(seat).filter(|seat| takes_additions && seat.may_add());
        claims
    }

    /// As [`append`](Self::append), but it gives up on anything out of the ordinary.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn append_steady(&mut self, run: &F::Run<'_>) -> Attempt {
        let Some(seat) = self.seat.filter(|seat| seat.is_own()) else {
            return Attempt::default();
        };
        // SAFETY: there is a seat only with a shared batch. A check would read the line that the claim
        // is about to write, and so fetch it twice.
        let hold = unsafe { self.hold.as_ref().unwrap_unchecked() };
        // SAFETY: the same.
        let claims = unsafe { Claims::<F>::of(&hold.0).unwrap_unchecked() };
        match run.is_single() {
            // SAFETY: the seat is this thread's, is in the set, and may add.
            true => unsafe { claims.add_single(seat, run) }.unwrap_or_default(),
            // SAFETY: the same.
            false => unsafe { claims.append_run(seat, run) },
        }
    }

    /// The steady path to a striped batch. It gives up on any other.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn append_striped(&mut self, run: &F::Run<'_>) -> Attempt {
        if let Some(claims) = self.hold.as_ref().and_then(|hold| Claims::<F>::of(&hold.0))
            && let Some(striping) = Striping::of(claims)
            && let Some(seat) = Seat::own().filter(|seat| claims.has_admitted(seat))
        {
            // SAFETY: the seat is this thread's, and is in the set.
            return unsafe { striping.append(seat, run) };
        }
        Attempt::default()
    }

    /// Appends to the shared batch the leading records that fit. If none does, it is closed on return.
    #[inline]
    pub fn append(&mut self, run: &F::Run<'_>, events: &mut Events) -> Option<Span> {
        self.hold.as_ref()?;
        let attempt = Seat::with_own(|seat| {
            // SAFETY: the seat is this thread's, and has just been admitted.
            (self.admit(seat)).map(|claims| unsafe { append_cold(claims, seat, run) })
        })?;
        *events |= attempt.events;
        attempt.has_appended().then_some(attempt.place)
    }
}

/// # Safety
/// `seat` is this thread's, and is in the set.
#[inline(never)]
unsafe fn append_cold<F: Format>(claims: Claims<'_, F>, seat: &Seat, run: &F::Run<'_>) -> Attempt {
    match Striping::of(claims) {
        // SAFETY: the caller's promise.
        Some(striping) => unsafe { striping.append(seat, run) },
        // SAFETY: the same, and it is not striped.
        None => unsafe { claims.append_run(seat, run) },
    }
}
