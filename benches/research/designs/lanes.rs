//! A lane for each writer: a segmented accumulator of its own, over the common pool.
//!
//! A lane's locks stay in its writer's cache. They remain so that a drainer can visit any lane,
//! and so linger, flush and results work as usual. A partition's stream is its lanes' batches in
//! the order that they are taken, so records keep their order only within a writer.

use batchwright::accumulator::SegmentedAccumulator;
use batchwright::pool::BufferPool;
use batchwright::{Delivery, Now, Record};

use crate::harness::designs::shipped::{Shipped, ShippedWriter};
use crate::harness::drive::{Design, Step, Writer};
use crate::harness::load::Load;
use crate::harness::slice::Tally;

type Lane = Shipped<SegmentedAccumulator>;
type LaneWriter<'a> = ShippedWriter<'a, SegmentedAccumulator>;

pub struct Lanes(Vec<Lane>);

pub struct LanesWriter<'a> {
    own: LaneWriter<'a>,
    /// For draining only, when the pool is empty.
    others: Vec<LaneWriter<'a>>,
    was_refused: bool,
}

impl Design for Lanes {
    type Writer<'a> = LanesWriter<'a>;

    fn new(load: &Load) -> Self {
        let pool = BufferPool::new(load.budget);
        Self(Vec::from_iter(
            (0..load.threads).map(|_| Lane::over(pool.clone(), load)),
        ))
    }

    fn writer(&self, thread: usize) -> LanesWriter<'_> {
        let mut others = Vec::from_iter(self.0.iter().map(|lane| lane.writer(thread)));
        LanesWriter {
            own: others.remove(thread),
            others,
            was_refused: false,
        }
    }

    fn flush(&self) -> Tally {
        self.0.iter().map(Lane::flush).sum()
    }

    fn memory(&self) -> usize {
        self.0[0].memory()
    }
}

impl Writer for LanesWriter<'_> {
    type Handle = Delivery;

    #[inline(always)]
    fn append(
        &mut self,
        partition: Option<u32>,
        records: &[Record<'_>],
        now: &Now,
        handle: Option<&mut Option<Delivery>>,
    ) -> Step {
        let step = self.own.append(partition, records, now, handle);
        if step.count == 0 {
            self.was_refused = true;
        }
        step
    }

    fn drain(&mut self, now: &Now) {
        if std::mem::take(&mut self.was_refused) {
            self.others.iter_mut().for_each(|lane| lane.drain(now));
        }
        self.own.drain(now);
    }

    fn offset(delivery: &Delivery) -> Option<i64> {
        LaneWriter::offset(delivery)
    }

    fn finish(self) -> Tally {
        let lanes = self.others.into_iter().chain([self.own]);
        lanes.map(Writer::finish).sum()
    }
}
