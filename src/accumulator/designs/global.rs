//! The global-lock design: one mutex round every partition's deque.
#![forbid(unsafe_code)]

use std::time::Duration;

use super::deque::{Deque, LastUsed};
use super::queue::{Appender, Attempt, Front, NotTaken, Opening, Queue, Taken};
use crate::accumulator::format::Format;
use crate::accumulator::results::Completion;
use crate::sync::{AppendLock, Arc, CachePadded};

pub struct GlobalQueue<F: Format> {
    all: Deques<F>,
    slot: usize,
}

#[derive(Clone)]
pub struct Deques<F>(Arc<CachePadded<AppendLock<Slots<F>>>>);

struct Slots<F> {
    deques: Vec<Deque<F>>,
    free: Vec<usize>,
}

impl<F> Default for Deques<F> {
    fn default() -> Self {
        let (deques, free) = Default::default();
        Self(Arc::new(CachePadded::new(AppendLock::new(Slots {
            deques,
            free,
        }))))
    }
}

impl<F: Format> Queue for GlobalQueue<F> {
    type Format = F;
    type Common = Deques<F>;
    type Local = ();
    type Cache = LastUsed;
    type Cursor = ();

    fn new(all: &Deques<F>, _linger: Duration) -> Self {
        let mut slots = all.0.lock();
        let slot = slots.free.pop().unwrap_or_else(|| {
            slots.deques.push(Deque::new());
            slots.deques.len() - 1
        });
        let all = all.clone();
        Self { all, slot }
    }

    #[inline(always)]
    fn join_cached(&self, cache: &mut LastUsed, run: &F::Run<'_>) -> Attempt {
        self.all.0.lock().deques[self.slot].join(cache, run)
    }

    fn open(&self, appender: Appender<'_, Self>, opening: Opening, run: &F::Run<'_>) -> Attempt {
        let mut opening = Some(opening);
        self.all.0.lock().deques[self.slot].open(appender.cache, &mut opening, run)
    }

    #[inline(always)]
    fn completion(cache: &LastUsed) -> Option<&Arc<Completion>> {
        cache.as_ref()
    }

    fn seal(&self) -> u64 {
        self.all.0.lock().deques[self.slot].seal()
    }

    fn appended(&self) -> u64 {
        self.all.0.lock().deques[self.slot].appended()
    }

    fn front(&self, (): &mut ()) -> Front {
        self.all.0.lock().deques[self.slot].front()
    }

    fn take(&self, (): &mut (), max_bytes: usize) -> Result<Taken<F>, NotTaken> {
        self.all.0.lock().deques[self.slot].take(max_bytes)
    }
}

impl<F: Format> Drop for GlobalQueue<F> {
    fn drop(&mut self) {
        let mut slots = self.all.0.lock();
        // It is empty: a partition outlives its batches.
        slots.deques[self.slot] = Deque::new();
        slots.free.push(self.slot);
    }
}
