//! Numbers an accumulator's batches as they are opened, so that a flush or a close can name them all
//! by one number, however many partitions there are.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;

use crate::sync::pile::{Link, Pile};
use crate::sync::watermark::Watermark;
use crate::sync::{AtomicU64, Ordering};

/// Each count stands over one flag.
const ONE: u64 = 2;
/// No more tickets are given.
const CLOSED: u64 = 1;
/// A flush is waiting, and tickets must end under the lock.
const WATCHED: u64 = 1;

#[repr(C)]
pub(crate) struct Tickets {
    /// A flush's Release pairs with the Acquire in `give`: whoever opens a batch that a flush has missed
    /// sees what came before that flush. Otherwise the word's own order is all that is needed.
    given: AtomicU64,
    ended: AtomicU64,
    /// Those that ended with no batch. Relaxed, as is the next: the drainer's signal carries them.
    withdrawn: AtomicU64,
    flushed_below: AtomicU64,
    to_withdraw: Pile<u64>,
    /// A flush is over once the level is at its end.
    pub flushes: Watermark<Awaited>,
}

#[derive(Default)]
pub(crate) struct Awaited {
    /// By each flush's end, how many tickets below it are left, beside those of earlier flushes.
    left: BTreeMap<u64, u64>,
    left_in_all: u64,
}

impl Tickets {
    pub fn new() -> Self {
        Self {
            given: AtomicU64::new(0),
            ended: AtomicU64::new(0),
            withdrawn: AtomicU64::new(0),
            flushed_below: AtomicU64::new(0),
            to_withdraw: Pile::default(),
            flushes: Watermark::default(),
        }
    }

    /// For a batch about to be opened, unless the accumulator is closed.
    #[inline]
    pub fn give(&self) -> Option<u64> {
        let give = |word| (word & CLOSED == 0).then_some(word + ONE);
        let before = self
            .given
            .fetch_update(Ordering::Acquire, Ordering::Relaxed, give);
        before.ok().map(|word| word / ONE)
    }

    pub fn close(&self) {
        self.given.fetch_or(CLOSED, Ordering::Relaxed);
    }

    /// For the drainer, once it has heard of the close: how many batches there will ever have been.
    /// The figure is too high while a ticket has yet to be withdrawn.
    pub fn batches(&self) -> u64 {
        self.given.load(Ordering::Relaxed) / ONE - self.withdrawn.load(Ordering::Relaxed)
    }

    /// For a ticket whose batch was not opened after all. An append must not take the flushes' lock, so
    /// while one waits the ticket is left for the drainer, whom the caller must tell.
    pub fn withdraw(&self, ticket: u64) {
        match self.end_unwatched() {
            true => drop(self.withdrawn.fetch_add(1, Ordering::Relaxed)),
            false => self.to_withdraw.push(Link::new(ticket)),
        }
    }

    /// For the drainer.
    pub fn end_withdrawn(&self) {
        let mut tickets = self.to_withdraw.take_all();
        while let Some(ticket) = tickets.pop() {
            self.withdrawn.fetch_add(1, Ordering::Relaxed);
            self.end(ticket.value);
        }
    }

    /// For a ticket whose batch has its results.
    #[inline]
    pub fn end(&self, ticket: u64) {
        if !self.end_unwatched() {
            self.end_watched(ticket);
        }
    }

    #[inline]
    fn end_unwatched(&self) -> bool {
        let count = |word| (word & WATCHED == 0).then_some(word + ONE);
        // Release shows a later flush the results, and that the ticket was given.
        (self
            .ended
            .fetch_update(Ordering::Release, Ordering::Relaxed, count))
        .is_ok()
    }

    #[inline(never)]
    fn end_watched(&self, ticket: u64) {
        self.flushes.raise(|level, awaited| {
            // Relaxed: the lock orders it.
            self.ended.fetch_add(ONE, Ordering::Relaxed);
            let Some((&end, left)) = awaited.left.range_mut(ticket + 1..).next() else {
                return level;
            };
            *left -= 1;
            awaited.left_in_all -= 1;
            if *left == 0 {
                awaited.left.remove(&end);
            }
            self.level(awaited)
        });
    }

    /// Returns the level to wait for.
    pub fn begin_flush(&self) -> u64 {
        let mut end = 0;
        self.flushes.raise(|_, awaited| {
            // Acquire pairs with `end_unwatched`.
            let ended = self.ended.fetch_or(WATCHED, Ordering::Acquire) / ONE;
            end = self.given.fetch_add(0, Ordering::Release) / ONE;
            self.flushed_below.store(end, Ordering::Relaxed);
            let left = end - ended - awaited.left_in_all;
            if left > 0 {
                awaited.left.insert(end, left);
                awaited.left_in_all += left;
            }
            self.level(awaited)
        });
        end
    }

    /// Under the lock.
    fn level(&self, awaited: &Awaited) -> u64 {
        match awaited.left.first_key_value() {
            Some((end, _)) => end - 1,
            None => {
                self.ended.fetch_and(!WATCHED, Ordering::Relaxed);
                self.flushed_below()
            }
        }
    }

    /// Whether a flush has batches to wait for. Relaxed: the drainer's signal carries its start.
    #[inline]
    pub fn is_flushing(&self) -> bool {
        self.ended.load(Ordering::Relaxed) & WATCHED != 0
    }

    /// A batch with a lower ticket has been flushed.
    #[inline]
    pub fn flushed_below(&self) -> u64 {
        self.flushed_below.load(Ordering::Relaxed)
    }
}
