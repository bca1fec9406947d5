//! An accumulator on a clock that the test moves, and ways to look at what comes out.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use batchwright::accumulator::{Accumulator, Drainer, SealedBatch, Settings, Writer};
use batchwright::pool::{BufferPool, Timer};
use batchwright::record::Stamp;
use batchwright::{Delivery, Error, ErrorKind, Now, Record};
use kafka_protocol::records::{self, RecordBatchDecoder};

/// How many a stress test sends. Miri is thousands of times slower.
pub const STRESS_RECORDS: u32 = match (cfg!(miri), cfg!(feature = "testing")) {
    (true, _) => 800,
    (false, false) => 200_000,
    (false, true) => 1_000_000,
};
pub const TOPIC: &str = "events";
pub const MIB: usize = 1 << 20;
/// What the pool is charged for a batch beside its buffer.
pub const BOOKKEEPING: usize = 384;
pub const MINUTE: Duration = Duration::from_secs(60);
/// For waits that must end by themselves: reaching it means a lost wake-up.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct Rig<A: Accumulator> {
    pub accumulator: A,
    pub drainer: Drainer<A>,
    pub writer: Writer<A>,
    pub pool: BufferPool,
    pub now: Now,
}

/// Batches that never become ready by waiting.
pub fn long_linger() -> Settings {
    Settings {
        linger: 60 * MINUTE,
        ..Settings::default()
    }
}

/// What this many batches cost the pool, in buffers of this size.
pub const fn cost_of(batches: usize, size: usize) -> usize {
    batches * (size + BOOKKEEPING)
}

/// As [`long_linger`], with every buffer the same size.
pub fn fixed_size(size: usize) -> Settings {
    Settings {
        batch_size: size,
        min_batch_size: size,
        ..long_linger()
    }
}

/// Its time passes only when the test calls `tick`.
pub fn untimed_pool(budget: usize) -> BufferPool {
    struct Stopped(Instant);

    impl Timer for Stopped {
        fn now(&self) -> Instant {
            self.0
        }

        fn wake_at(&self, _: Instant, _: Waker) {}
    }

    BufferPool::with_timer(budget, Stopped(Instant::now()))
}

impl<A: Accumulator> Rig<A> {
    pub fn new(partitions: u32) -> Self {
        Self::with(long_linger(), 32 * MIB, partitions)
    }

    pub fn with(settings: Settings, budget: usize, partitions: u32) -> Self {
        Self::on(settings, untimed_pool(budget), partitions)
    }

    pub fn on(settings: Settings, pool: BufferPool, partitions: u32) -> Self {
        let (accumulator, drainer) = A::new(settings, pool.clone());
        Self {
            writer: accumulator.add_topic(TOPIC, partitions).unwrap(),
            accumulator,
            drainer,
            pool,
            now: Now::read(),
        }
    }

    pub fn try_send(
        &mut self,
        partition: impl Into<Option<u32>>,
        value: impl AsRef<[u8]>,
    ) -> Result<Delivery, Error> {
        let record = Record::new(value.as_ref());
        let appended = self.writer.try_append(partition, &record, &self.now)?;
        Ok(appended.delivery())
    }

    pub fn send(&mut self, partition: impl Into<Option<u32>>, value: impl AsRef<[u8]>) -> Delivery {
        self.try_send(partition, value).unwrap()
    }

    pub fn put(&mut self, partition: impl Into<Option<u32>>, value: impl AsRef<[u8]>) {
        drop(self.send(partition, value));
    }

    /// Sends until the pool refuses, and returns how many records it took.
    pub fn fill(&mut self, partition: u32, value: &[u8]) -> usize {
        let mut accepted = 0;
        loop {
            match self.try_send(partition, value) {
                Ok(_) => accepted += 1,
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::PoolFull);
                    return accepted;
                }
            }
        }
    }

    pub fn pass(&mut self, time: Duration) {
        self.now = self.now.after(time);
    }

    pub fn ready(&mut self) -> Vec<SealedBatch> {
        std::iter::from_fn(|| self.drainer.take_ready(self.now.instant)).collect()
    }

    pub fn flushed(&mut self) -> Vec<SealedBatch> {
        drop(self.accumulator.flush());
        self.ready()
    }

    pub fn only_batch(&mut self) -> SealedBatch {
        let mut batches = self.flushed();
        assert_eq!(batches.len(), 1, "{batches:?}");
        batches.remove(0)
    }

    /// Polls the drainer until it would sleep, and returns the task to be woken.
    pub fn put_drainer_to_sleep(&mut self) -> Task {
        let task = Task::new();
        let mut context = Context::from_waker(&task.waker);
        while self.drainer.poll_changed(&mut context).is_ready() {}
        task
    }
}

/// Reads a batch with `kafka-protocol`, which checks its lengths and checksum.
pub fn decode(batch: &mut SealedBatch) -> Vec<records::Record> {
    let mut bytes = batch.stamp(Stamp::NONE);
    assert_eq!(bytes.len(), batch.size());
    let records = RecordBatchDecoder::decode(&mut bytes).unwrap().records;
    assert!(bytes.is_empty());
    assert_eq!(records.len(), batch.record_count() as usize);
    records
}

pub fn texts(batch: &mut SealedBatch) -> Vec<String> {
    let text = |record: records::Record| String::from_utf8(record.value.unwrap().into()).unwrap();
    decode(batch).into_iter().map(text).collect()
}

pub fn partitions_of(batches: &[SealedBatch]) -> Vec<u32> {
    let index = |batch: &SealedBatch| batch.partition().index();
    batches.iter().map(index).collect()
}

pub fn acknowledge(batches: Vec<SealedBatch>) {
    for batch in batches {
        batch.complete(Some(0), None);
    }
}

pub fn offset_of(delivery: &Delivery) -> Option<i64> {
    delivery.try_result()?.unwrap().offset()
}

#[track_caller]
pub fn assert_error<T>(result: Result<T, Error>, kind: ErrorKind, mentions: &str) {
    let error = result.err().expect("it should have failed");
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(mentions), "{error}");
}

#[track_caller]
pub fn wait_for(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::yield_now();
    }
}

/// Polls futures by hand, and counts the wake-ups.
pub struct Task {
    wakes: Arc<Wakes>,
    waker: Waker,
}

#[derive(Default)]
struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Ordering::SeqCst);
    }
}

impl Task {
    pub fn new() -> Self {
        let wakes = Arc::new(Wakes::default());
        let waker = Waker::from(wakes.clone());
        Self { wakes, waker }
    }

    pub fn poll<F: Future + Unpin>(&self, future: &mut F) -> Poll<F::Output> {
        Pin::new(future).poll(&mut Context::from_waker(&self.waker))
    }

    #[track_caller]
    pub fn finish<F: Future + Unpin>(&self, future: &mut F) -> F::Output {
        match self.poll(future) {
            Poll::Ready(output) => output,
            Poll::Pending => panic!("it is still pending"),
        }
    }

    pub fn wakes(&self) -> usize {
        self.wakes.0.load(Ordering::SeqCst)
    }
}
