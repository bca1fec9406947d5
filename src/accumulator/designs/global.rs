//! The global-lock design: one mutex round every partition's deque.
#![forbid(unsafe_code)]

use std::time::Duration;

use super::deque::Deque;
use super::queue::{Appender, Queue};
use crate::accumulator::batch::{Attempt, Front, LastBatch, Need, NotTaken, Opening, Span, Taken};
use crate::accumulator::format::Format;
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
    fn join_cached(&self, last: &mut LastBatch<F>, run: &F::Run<'_>) -> Attempt {
        match last.hold() {
            Some(hold) => self.all.0.lock().deques[self.slot].join_cached(hold, run),
            None => Attempt::default(),
        }
    }

    fn join(&self, appender: Appender<'_, Self>, run: &F::Run<'_>) -> Result<Span, Need> {
        self.all.0.lock().deques[self.slot].join(appender.last, run, appender.events)
    }

    fn open(
        &self,
        appender: Appender<'_, Self>,
        opening: &mut Opening<'_>,
        run: &F::Run<'_>,
    ) -> Result<Span, Need> {
        self.all.0.lock().deques[self.slot].open(appender.last, opening, run, appender.events)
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
