//! A partition's batches, for the designs that keep them under a lock.
#![forbid(unsafe_code)]

use std::collections::VecDeque;

use super::queue::{Attempt, Events, Front, NotTaken, Opening, Taken};
use crate::accumulator::format::Format;
use crate::accumulator::results::Completion;
use crate::sync::Arc;

/// The results of the batch that a writer last used.
pub type LastUsed = Option<Arc<Completion>>;

/// In this order, all that an append writes shares one cache line with a lock that follows it.
#[repr(C)]
pub struct Deque<F> {
    sealed: VecDeque<Taken<F>>,
    ever_opened: u64,
    /// Records in every batch before the open one.
    ever_sealed_records: u64,
    open: Option<Taken<F>>,
}

impl<F: Format> Deque<F> {
    pub fn new() -> Self {
        Self {
            sealed: VecDeque::new(),
            ever_opened: 0,
            ever_sealed_records: 0,
            open: None,
        }
    }

    #[inline(always)]
    pub fn join(&mut self, cache: &mut LastUsed, run: &F::Run<'_>) -> Attempt {
        let Some(open) = &mut self.open else {
            return Attempt::default();
        };
        let index = open.batch.count();
        let count = open.batch.append(run);
        if count == 0 {
            self.seal();
            return Attempt::refused(Events::FILLED);
        }
        // Once a batch, not once a record: the reference count is a contended cache line too.
        if !(cache.as_ref()).is_some_and(|cached| Arc::ptr_eq(cached, &open.completion)) {
            remember(cache, open);
        }
        let is_last = open.batch.is_at_max_count();
        if is_last {
            self.seal();
        }
        Attempt {
            index,
            count,
            events: Events::AT_MAX_COUNT.only_if(is_last),
        }
    }

    /// An opening that is not needed is left to the caller, to drop with the lock released.
    pub fn open(
        &mut self,
        cache: &mut LastUsed,
        opening: &mut Option<Opening>,
        run: &F::Run<'_>,
    ) -> Attempt {
        // The lock was released to get the buffer, so another writer may have opened a batch.
        let second_try = self.join(cache, run);
        let Some(opening) = opening.take_if(|_| second_try.count == 0) else {
            return second_try;
        };
        let (open, attempt) = opening.fill(run, self.ever_opened);
        remember(cache, &open);
        self.ever_opened += 1;
        self.open = Some(open);
        if attempt.events.has_any(Events::SEALED) {
            self.seal();
        }
        attempt.after(second_try.events)
    }

    /// Returns how many batches there have ever been.
    #[cold]
    pub fn seal(&mut self) -> u64 {
        if let Some(open) = self.open.take() {
            self.ever_sealed_records += u64::from(open.batch.count());
            self.sealed.push_back(open);
        }
        self.ever_opened
    }

    pub fn appended(&self) -> u64 {
        let in_open = (self.open.as_ref()).map_or(0, |open| open.batch.count());
        self.ever_sealed_records + u64::from(in_open)
    }

    pub fn front(&self) -> Front {
        match (self.sealed.front(), &self.open) {
            (Some(sealed), _) => Front::Sealed(sealed.opened_at),
            (None, Some(open)) => Front::Open(open.opened_at),
            (None, None) => Front::Empty,
        }
    }

    pub fn take(&mut self, max_bytes: usize) -> Result<Taken<F>, NotTaken> {
        let oldest = self.sealed.front().or(self.open.as_ref());
        if oldest.is_some_and(|oldest| oldest.batch.len() > max_bytes) {
            return Err(NotTaken::TooLarge);
        }
        if self.sealed.is_empty() {
            self.seal();
        }
        let oldest = self.sealed.pop_front();
        Ok(oldest.expect("`front` showed a batch, and only the drainer takes"))
    }
}

#[cold]
fn remember<F>(cache: &mut LastUsed, open: &Taken<F>) {
    *cache = Some(open.completion.clone());
}
