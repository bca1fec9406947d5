//! One of three designs, chosen when the accumulator is made.
#![forbid(unsafe_code)]

use std::time::Duration;

use super::cas::CasQueue;
use super::lanes::LaneQueue;
use super::queue::{Appender, Attempt, Front, NotTaken, Opening, Queue, Taken};
use super::segmented::SegmentedQueue;
use super::shared_batch::Seat;
use crate::accumulator::format::Format;
use crate::accumulator::results::Completion;
use crate::sync::Arc;

/// The design that an [`AnyAccumulator`](crate::accumulator::AnyAccumulator) follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AccumulatorKind {
    /// That of [`CasAccumulator`](crate::accumulator::CasAccumulator).
    #[default]
    Cas,
    /// That of [`SegmentedAccumulator`](crate::accumulator::SegmentedAccumulator).
    Segmented,
    /// That of [`LaneAccumulator`](crate::accumulator::LaneAccumulator).
    Lanes,
}

impl AccumulatorKind {
    /// Every kind.
    pub const ALL: &[Self] = &[Self::Cas, Self::Segmented, Self::Lanes];

    /// Its name in the `accumulator` setting: `cas`, `segmented` or `lanes`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cas => "cas",
            Self::Segmented => "segmented",
            Self::Lanes => "lanes",
        }
    }
}

pub enum AnyQueue<F: Format> {
    Cas(CasQueue<F>),
    Segmented(SegmentedQueue<F>),
    Lanes(LaneQueue<F>),
}

/// Only one of the three is ever used.
pub struct Caches<F: Format> {
    cas: <CasQueue<F> as Queue>::Cache,
    segmented: <SegmentedQueue<F> as Queue>::Cache,
    lanes: <LaneQueue<F> as Queue>::Cache,
}

impl<F: Format> Default for Caches<F> {
    fn default() -> Self {
        let (cas, segmented, lanes) = Default::default();
        Self {
            cas,
            segmented,
            lanes,
        }
    }
}

/// Evaluates `$call` with the queue inside, and an appender for it.
macro_rules! with_appender {
    ($any:expr, $outer:expr, |$queue:ident, $appender:ident| $call:expr) => {{
        let Appender {
            local,
            cache,
            sharing,
        } = $outer;
        match $any {
            AnyQueue::Cas($queue) => {
                let $appender = Appender {
                    local,
                    cache: &mut cache.cas,
                    sharing,
                };
                $call
            }
            AnyQueue::Segmented($queue) => {
                let $appender = Appender {
                    local: &mut (),
                    cache: &mut cache.segmented,
                    sharing,
                };
                $call
            }
            AnyQueue::Lanes($queue) => {
                let $appender = Appender {
                    local,
                    cache: &mut cache.lanes,
                    sharing,
                };
                $call
            }
        }
    }};
}

impl<F: Format> Queue for AnyQueue<F> {
    type Format = F;
    type Common = AccumulatorKind;
    type Local = Option<Seat>;
    type Cache = Caches<F>;
    type Cursor = <CasQueue<F> as Queue>::Cursor;

    fn new(kind: &AccumulatorKind, linger: Duration) -> Self {
        match kind {
            AccumulatorKind::Cas => Self::Cas(Queue::new(&(), linger)),
            AccumulatorKind::Segmented => Self::Segmented(Queue::new(&(), linger)),
            AccumulatorKind::Lanes => Self::Lanes(Queue::new(&(), linger)),
        }
    }

    #[inline(always)]
    fn join_cached(&self, cache: &mut Caches<F>, run: &F::Run<'_>) -> Attempt {
        // The cache tells first: with many partitions, a look at the queue is one more cache miss.
        if cache.cas.batch().is_some() {
            return cache.cas.append_steady(run);
        }
        match self {
            Self::Cas(_) => Attempt::default(),
            Self::Segmented(queue) => queue.join_cached(&mut cache.segmented, run),
            Self::Lanes(queue) => queue.join_cached(&mut cache.lanes, run),
        }
    }

    fn join(&self, appender: Appender<'_, Self>, run: &F::Run<'_>) -> Attempt {
        with_appender!(self, appender, |queue, appender| queue.join(appender, run))
    }

    fn open(&self, appender: Appender<'_, Self>, opening: Opening, run: &F::Run<'_>) -> Attempt {
        with_appender!(self, appender, |queue, appender| queue
            .open(appender, opening, run))
    }

    #[inline(always)]
    fn completion(cache: &Caches<F>) -> Option<&Arc<Completion>> {
        (CasQueue::completion(&cache.cas))
            .or(cache.segmented.as_ref())
            .or_else(|| LaneQueue::completion(&cache.lanes))
    }

    fn seal(&self) -> u64 {
        match self {
            Self::Cas(queue) => queue.seal(),
            Self::Segmented(queue) => queue.seal(),
            Self::Lanes(queue) => queue.seal(),
        }
    }

    fn appended(&self) -> u64 {
        match self {
            Self::Cas(queue) => queue.appended(),
            Self::Segmented(queue) => queue.appended(),
            Self::Lanes(queue) => queue.appended(),
        }
    }

    fn front(&self, cursor: &mut Self::Cursor) -> Front {
        match self {
            Self::Cas(queue) => queue.front(cursor),
            Self::Segmented(queue) => queue.front(&mut ()),
            Self::Lanes(queue) => queue.front(&mut ()),
        }
    }

    fn take(&self, cursor: &mut Self::Cursor, max_bytes: usize) -> Result<Taken<F>, NotTaken> {
        match self {
            Self::Cas(queue) => queue.take(cursor, max_bytes),
            Self::Segmented(queue) => queue.take(&mut (), max_bytes),
            Self::Lanes(queue) => queue.take(&mut (), max_bytes),
        }
    }
}
