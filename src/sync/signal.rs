//! Wakes the drainer, only when it sleeps and only for events that it asked about.

use std::task::Waker;

use crate::sync::{Arc, ArcSwap, AtomicU64, Ordering, wait};

/// A batch was opened. A drainer already timing an older batch's linger need not wake for it.
pub(crate) const OPENED: u64 = 1;
/// A batch was sealed, or its last writer left.
pub(crate) const SEALED: u64 = 2;
/// The pool refused or queued a request.
pub(crate) const SHORTAGE: u64 = 4;
/// The accumulator is closed.
pub(crate) const CLOSED: u64 = 8;
/// A flush has begun.
pub(crate) const FLUSHED: u64 = 16;
/// A batch that was counted will not be opened after all.
pub(crate) const WITHDRAWN: u64 = 32;
pub(crate) const ANY: u64 = 63;

const WANTED_SHIFT: u32 = 8;
/// A call to the waker has returned during this sleep.
const WOKEN: u64 = 1 << 15;
/// Tells one sleep from the next.
const SLEEP: u64 = 0xffff << SLEEP_SHIFT;
const SLEEP_SHIFT: u32 = 16;
/// The bits from here up are passed on with the events, and wake nobody.
pub(crate) const NOTES_SHIFT: u32 = 32;

/// Events and interest share one word, so raising and arming are ordered by that word alone:
/// whichever comes second sees the first, and no wake-up is lost.
pub(crate) struct Signal {
    word: AtomicU64,
    /// It is never taken out, so that no raiser depends on another.
    waker: ArcSwap<Waker>,
}

impl Signal {
    pub fn new() -> Self {
        Self {
            word: AtomicU64::new(0),
            waker: ArcSwap::from_pointee(Waker::noop().clone()),
        }
    }

    #[inline]
    pub fn raise(&self, events: u64) {
        // Release shows the event's cause to `take`. Acquire pairs with `arm`.
        let before = self.word.fetch_or(events, Ordering::AcqRel);
        let wanted = before >> WANTED_SHIFT & ANY;
        // Each raiser wakes it until one is known to have got through, as the first may have been
        // paused. The first always does, even if the sleeps' numbers have wrapped.
        if wanted & events != 0 && (wanted & before == 0 || before & WOKEN == 0) {
            self.wake(before & SLEEP);
        }
    }

    #[inline(never)]
    fn wake(&self, sleep: u64) {
        // Our reference may be the last, and a waker's clone and drop are foreign code too.
        let waker = wait::isolate(|| Waker::clone(&self.waker.load_full()));
        if !waker.is_some_and(wait::wake) {
            return;
        }
        // Relaxed: it only spares others a call.
        let mark = |word| (word & SLEEP == sleep).then_some(word | WOKEN);
        let _ = self
            .word
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, mark);
    }

    /// The events and notes since the last call, or at least those that happened before this one.
    /// Also withdraws any interest.
    #[inline]
    pub fn take(&self) -> u64 {
        match self.word.load(Ordering::Relaxed) {
            0 => 0,
            // Acquire pairs with `raise`.
            _ => self.word.swap(0, Ordering::Acquire),
        }
    }

    /// A store visits every thread that has used an `ArcSwap`, so call this only for a new waker.
    pub fn set_waker(&self, waker: Waker) {
        self.waker.store(Arc::new(waker));
    }

    /// Asks for a wake-up on `wanted`. Returns `false` if such an event has already come. It follows a
    /// `take`, and `sleep` differs from the last time's.
    pub fn arm(&self, wanted: u64, sleep: u16) -> bool {
        // Release: a `raise` that reads this finds the waker.
        self.word.fetch_or(
            wanted << WANTED_SHIFT | u64::from(sleep) << SLEEP_SHIFT,
            Ordering::Release,
        ) & wanted
            == 0
    }
}
