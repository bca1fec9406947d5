//! The segmented-lock design: a mutex round each partition's deque, as in the Java client.
#![forbid(unsafe_code)]

use std::time::Duration;

use super::deque::Deque;
use super::queue::{Appender, Queue};
use crate::accumulator::batch::{Attempt, Front, LastBatch, Need, NotTaken, Opening, Span, Taken};
use crate::accumulator::format::Format;
use crate::sync::AppendLock;

pub struct SegmentedQueue<F>(AppendLock<Deque<F>>);

impl<F: Format> Queue for SegmentedQueue<F> {
    type Format = F;
    type Common = ();
    type Local = ();
    type Cursor = ();

    fn new((): &(), _linger: Duration) -> Self {
        Self(AppendLock::new(Deque::new()))
    }

    #[inline(always)]
    fn join_cached(&self, last: &mut LastBatch<F>, run: &F::Run<'_>) -> Attempt {
        match last.hold() {
            Some(hold) => self.0.lock().join_cached(hold, run),
            None => Attempt::default(),
        }
    }

    #[inline]
    fn join(&self, appender: Appender<'_, Self>, run: &F::Run<'_>) -> Result<Span, Need> {
        self.0.lock().join(appender.last, run, appender.events)
    }

    #[inline]
    fn open(
        &self,
        appender: Appender<'_, Self>,
        opening: &mut Opening<'_>,
        run: &F::Run<'_>,
    ) -> Result<Span, Need> {
        (self.0.lock()).open(appender.last, opening, run, appender.events)
    }

    fn appended(&self) -> u64 {
        self.0.lock().appended()
    }

    #[inline]
    fn front(&self, (): &mut ()) -> Front {
        self.0.lock().front()
    }

    #[inline]
    fn take(&self, (): &mut (), max_bytes: usize) -> Result<Taken<F>, NotTaken> {
        self.0.lock().take(max_bytes)
    }
}
