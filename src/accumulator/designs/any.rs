//! One of four designs, chosen when the accumulator is made.
#![forbid(unsafe_code)]

use std::time::Duration;

use super::cas::CasQueue;
use super::lanes::LaneQueue;
use super::merge::MergeQueue;
use super::queue::{Appender, Queue};
use super::segmented::SegmentedQueue;
use crate::accumulator::batch::{Attempt, Front, LastBatch, Need, NotTaken, Opening, Span, Taken};
use crate::accumulator::format::Format;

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
    /// That of [`MergeAccumulator`](crate::accumulator::MergeAccumulator).
    Merge,
}

impl AccumulatorKind {
    /// Every kind.
    pub const ALL: &[Self] = &[Self::Cas, Self::Segmented, Self::Lanes, Self::Merge];

    /// Its name in the `accumulator` setting: `cas`, `segmented`, `lanes` or `merge`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cas => "cas",
            Self::Segmented => "segmented",
            Self::Lanes => "lanes",
            Self::Merge => "merge",
        }
    }
}

pub enum AnyQueue<F: Format> {
    Cas(CasQueue<F>),
    Segmented(SegmentedQueue<F>),
    Lanes(LaneQueue<F>),
    Merge(MergeQueue<F>),
}

impl<F: Format> Queue for AnyQueue<F> {
    type Format = F;
    type Common = AccumulatorKind;
    type Local = ((), <LaneQueue<F> as Queue>::Local);
    type Cursor = <CasQueue<F> as Queue>::Cursor;

    fn new(kind: &AccumulatorKind, linger: Duration) -> Self {
        match kind {
            AccumulatorKind::Cas => Self::Cas(Queue::new(&(), linger)),
            AccumulatorKind::Segmented => Self::Segmented(Queue::new(&(), linger)),
            AccumulatorKind::Lanes => Self::Lanes(Queue::new(&(), linger)),
            AccumulatorKind::Merge => Self::Merge(Queue::new(&(), linger)),
        }
    }

    #[inline(always)]
    fn join_cached(&self, last: &mut LastBatch<F>, run: &F::Run<'_>) -> Attempt {
        // The seat tells first: with many partitions, a look at the queue is one more cache miss.
        if last.is_seated() {
            let attempt = last.append_steady(run);
            if F::LIMITS_COUNT
                && let Self::Lanes(queue) = self
            {
                queue.note(attempt, last);
            }
            return attempt;
        }
        match self {
            Self::Segmented(queue) => queue.join_cached(last, run),
            Self::Merge(_) => last.append_striped(run),
            Self::Cas(_) | Self::Lanes(_) => Attempt::default(),
        }
    }

    #[inline]
    fn join(&self, appender: Appender<'_, Self>, run: &F::Run<'_>) -> Result<Span, Need> {
        match self {
            Self::Cas(queue) => queue.join(appender.with(|it| &mut it.0), run),
            Self::Segmented(queue) => queue.join(appender.with(|it| &mut it.0), run),
            Self::Lanes(queue) => queue.join(appender.with(|it| &mut it.1), run),
            Self::Merge(queue) => queue.join(appender.with(|it| &mut it.0), run),
        }
    }

    #[inline]
    fn open(
        &self,
        appender: Appender<'_, Self>,
        opening: &mut Opening<'_>,
        run: &F::Run<'_>,
    ) -> Result<Span, Need> {
        match self {
            Self::Cas(queue) => queue.open(appender.with(|it| &mut it.0), opening, run),
            Self::Segmented(queue) => queue.open(appender.with(|it| &mut it.0), opening, run),
            Self::Lanes(queue) => queue.open(appender.with(|it| &mut it.1), opening, run),
            Self::Merge(queue) => queue.open(appender.with(|it| &mut it.0), opening, run),
        }
    }

    fn order_writers(&self) -> bool {
        matches!(self, Self::Lanes(queue) if queue.order_writers())
    }

    fn appended(&self) -> u64 {
        match self {
            Self::Cas(queue) => queue.appended(),
            Self::Segmented(queue) => queue.appended(),
            Self::Lanes(queue) => queue.appended(),
            Self::Merge(queue) => queue.appended(),
        }
    }

    fn prefetch(cursor: &Self::Cursor) {
        CasQueue::<F>::prefetch(cursor);
    }

    fn front(&self, cursor: &mut Self::Cursor) -> Front {
        match self {
            Self::Cas(queue) => queue.front(cursor),
            Self::Segmented(queue) => queue.front(&mut ()),
            Self::Lanes(queue) => queue.front(&mut ()),
            Self::Merge(queue) => queue.front(cursor),
        }
    }

    fn take(&self, cursor: &mut Self::Cursor, max_bytes: usize) -> Result<Taken<F>, NotTaken> {
        match self {
            Self::Cas(queue) => queue.take(cursor, max_bytes),
            Self::Segmented(queue) => queue.take(&mut (), max_bytes),
            Self::Lanes(queue) => queue.take(&mut (), max_bytes),
            Self::Merge(queue) => queue.take(cursor, max_bytes),
        }
    }
}
