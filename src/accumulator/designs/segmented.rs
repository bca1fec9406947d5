//! The segmented-lock design: a mutex round each partition's deque, as in the Java client.
#![forbid(unsafe_code)]

use std::time::Duration;

use super::deque::{Deque, LastUsed};
use super::queue::{Appender, Attempt, Front, NotTaken, Opening, Queue, Taken};
use crate::accumulator::format::Format;
use crate::accumulator::results::Completion;
use crate::sync::{AppendLock, Arc};

pub struct SegmentedQueue<F>(AppendLock<Deque<F>>);

impl<F: Format> Queue for SegmentedQueue<F> {
    type Format = F;
    type Common = ();
    type Local = ();
    type Cache = LastUsed;
    type Cursor = ();

    fn new((): &(), _linger: Duration) -> Self {
        Self(AppendLock::new(Deque::new()))
    }

    #[inline(always)]
    fn join_cached(&self, cache: &mut LastUsed, run: &F::Run<'_>) -> Attempt {
        self.0.lock().join(cache, run)
    }

    fn open(&self, appender: Appender<'_, Self>, opening: Opening, run: &F::Run<'_>) -> Attempt {
        let mut opening = Some(opening);
        self.0.lock().open(appender.cache, &mut opening, run)
    }

    #[inline(always)]
    fn completion(cache: &LastUsed) -> Option<&Arc<Completion>> {
        cache.as_ref()
    }

    fn seal(&self) -> u64 {
        self.0.lock().seal()
    }

    fn appended(&self) -> u64 {
        self.0.lock().appended()
    }

    fn front(&self, (): &mut ()) -> Front {
        self.0.lock().front()
    }

    fn take(&self, (): &mut (), max_bytes: usize) -> Result<Taken<F>, NotTaken> {
        self.0.lock().take(max_bytes)
    }
}
