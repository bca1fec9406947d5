//! The library's accumulators as a producer uses them: a drainer on a thread of its own, a linger
//! that ends, batches that grow, and appends that wait when the pool is full.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use batchwright::accumulator::{self, Accumulator, Drainer, Settings};
use batchwright::pool::BufferPool;
use batchwright::record::Stamp;
use batchwright::{Delivery, Now, Record};
use parking_lot::Mutex;

use super::private_batch::pool_memory;
use super::shipped::{ShippedWriter, TOPIC};
use crate::harness::design::{Design, Step, Writer};
use crate::harness::load::Load;
use crate::harness::slice::Tally;

const PATIENCE: Duration = Duration::from_secs(60);
/// How soon an idle drainer sees that its slice is over. That wait is not timed.
const TICK: Duration = Duration::from_millis(5);

pub struct Live<A: Accumulator> {
    accumulator: A,
    drainer: Mutex<Drainer<A>>,
    drained: Mutex<Tally>,
}

pub struct LiveWriter<A: Accumulator>(accumulator::Writer<A>);

/// Relaxed: it publishes nothing. It is raised even if a writer panics.
struct RaiseOnDrop<'a>(&'a AtomicBool);

impl Drop for RaiseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl<A: Accumulator> Live<A> {
    fn drain_until(&self, is_over: &AtomicBool) {
        let mut drainer = self.drainer.lock();
        while !is_over.load(Ordering::Relaxed) {
            while let Some(mut batch) = drainer.take_ready(Instant::now()) {
                black_box(batch.stamp(Stamp::NONE));
                *self.drained.lock() += Tally::batch_of(batch.record_count());
                batch.complete(Some(0), None);
            }
            drainer.wait(TICK).expect("this is no callback");
        }
    }
}

impl<A: Accumulator> Design for Live<A> {
    type Writer<'a> = LiveWriter<A>;

    fn new(load: &Load) -> Self {
        let settings = Settings {
            batch_size: load.batch_size,
            linger: load.linger.expect("the load has a drainer"),
            ..Settings::default()
        };
        let (accumulator, drainer) = A::new(settings, BufferPool::new(load.budget));
        (accumulator.add_topic(TOPIC, load.partitions)).expect("a valid topic");
        Self {
            accumulator,
            drainer: Mutex::new(drainer),
            drained: Mutex::default(),
        }
    }

    fn writer(&self, _thread: usize) -> LiveWriter<A> {
        LiveWriter(self.accumulator.writer(TOPIC).expect("it was added"))
    }

    fn during<T>(&self, slice: impl FnOnce() -> T) -> T {
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            let _at_the_end = RaiseOnDrop(&is_over);
            scope.spawn(|| self.drain_until(&is_over));
            slice()
        })
    }

    fn flush(&self) -> Tally {
        (self.accumulator.flush().wait(PATIENCE)).expect("the drainer runs");
        std::mem::take(&mut self.drained.lock())
    }

    fn memory(&self) -> usize {
        pool_memory(self.accumulator.pool())
    }
}

impl<A: Accumulator> Writer for LiveWriter<A> {
    type Handle = Delivery;

    #[inline(always)]
    fn append(
        &mut self,
        partition: Option<u32>,
        records: &[Record<'_>],
        now: &Now,
        handle: Option<&mut Option<Delivery>>,
    ) -> Step {
        let appended = self.0.append_run(partition, records, now, PATIENCE);
        let appended = appended.expect("the drainer runs");
        if let Some(handle) = handle {
            *handle = Some(appended.delivery());
        }
        Step {
            count: appended.count(),
            must_drain: false,
        }
    }

    fn drain(&mut self, _: &Now) {}

    #[inline(always)]
    fn offset(delivery: &Delivery) -> Option<i64> {
        ShippedWriter::<A>::offset(delivery)
    }

    fn finish(self) -> Tally {
        Tally::default()
    }
}
