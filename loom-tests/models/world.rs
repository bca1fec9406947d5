//! A tiny accumulator: records of one letter, and batches of a few records.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Waker};
use std::time::Duration;

use loom::thread::{self, JoinHandle};

use crate::accumulator::{Accumulator, Delivery, Drainer, SealedBatch, Settings, Writer, host};
use crate::atomics;
use crate::error::Result;
use crate::parts::{self, Parts};
pub use crate::parts::{COUNTS, POOL, TICKETS};
use crate::pool::{BOOKKEEPING, BufferPool};
use crate::record::{HEADER_LEN, Record};
use crate::sync::{self, wait};
use crate::time::Now;

pub const TOPIC: &str = "t";
pub const LINGER: Duration = Duration::from_secs(3600);
/// A wait that only a wake-up ends. Any shorter one may time out at once.
pub const FOREVER: Duration = Duration::MAX;
/// The pool's smallest buffer, which is the only size in most models.
pub const BUFFER: usize = 128;
/// What a batch in such a buffer is charged.
pub const COST: usize = BUFFER + BOOKKEEPING;
/// The encoded size of a one-letter record.
pub const RECORD: usize = 8;

/// Runs `model` in every schedule with at most this many preemptions, or `LOOM_MAX_PREEMPTIONS`, and
/// one stale load, or `LOOM_MAX_STALE_LOADS`.
pub fn check(preemptions: usize, model: fn()) {
    check_with(0, preemptions, model);
}

/// As [`check`], searching these parts too.
pub fn check_with(parts: Parts, preemptions: usize, model: fn()) {
    parts::search(parts);
    let mut builder = loom::model::Builder::new();
    builder.max_branches = 4000;
    let bound = *builder.preemption_bound.get_or_insert(preemptions);
    let stale_loads = std::env::var("LOOM_MAX_STALE_LOADS").map_or(1, |most| most.parse().unwrap());
    let executions = Arc::new(AtomicUsize::new(0));
    let counter = executions.clone();
    builder.check(move || {
        counter.fetch_add(1, Ordering::Relaxed);
        atomics::allow_stale_loads(stale_loads);
        model();
        sync::end_execution();
    });
    let executions = executions.load(Ordering::Relaxed);
    assert!(executions > 1, "the model has no race in it");
    println!("{executions} executions at preemption bound {bound}");
}

pub struct World<A: Accumulator> {
    pub accumulator: A,
    pub drainer: Drainer<A>,
    pub writer: Writer<A>,
    pub pool: BufferPool,
    pub now: Now,
}

impl<A: Accumulator> World<A> {
    /// One partition, and memory to spare. Writers keep order across threads, in lanes too.
    pub fn new(records_per_batch: usize) -> Self {
        Self::with(records_per_batch, 1, 16)
    }

    pub fn with(records_per_batch: usize, partitions: u32, buffers: usize) -> Self {
        let size = HEADER_LEN + records_per_batch * RECORD;
        Self::sized((size, size), partitions, BufferPool::new(buffers * COST))
    }

    /// Batches grow from the first size to the second.
    pub fn sized(
        (min_batch_size, batch_size): (usize, usize),
        partitions: u32,
        pool: BufferPool,
    ) -> Self {
        if !parts::is_searched(POOL) {
            // So that no race is for the reservation's lock.
            drop([(); 4].map(|()| pool.try_take(min_batch_size)));
        }
        let settings = Settings {
            batch_size,
            min_batch_size,
            linger: LINGER,
            ..Settings::default()
        };
        let (accumulator, drainer) = host::new_ordered::<A>(settings, pool.clone(), None).unwrap();
        Self {
            writer: accumulator.add_topic(TOPIC, partitions).unwrap(),
            accumulator,
            drainer,
            pool,
            now: Now::read(),
        }
    }

    /// Appends each letter to partition 0, and returns the last one's delivery.
    pub fn send(&mut self, letters: &str) -> Delivery {
        send(&mut self.writer, 0, letters, self.now).unwrap()
    }

    pub fn put(&mut self, letters: &str) {
        drop(self.send(letters));
    }

    /// Runs `work` on a thread with a new writer.
    pub fn spawn<T: 'static>(
        &self,
        work: impl FnOnce(&mut Writer<A>, Now) -> T + 'static,
    ) -> JoinHandle<T> {
        let (mut writer, now) = (self.writer.clone(), self.now);
        thread::spawn(move || work(&mut writer, now))
    }

    pub fn spawn_sending(&self, letters: &'static str) -> JoinHandle<Delivery> {
        self.spawn(move |writer, now| send(writer, 0, letters, now).unwrap())
    }

    /// Runs `work` on a thread with the writer that has cached the batches so far.
    pub fn spawn_with_cache<T: 'static>(
        &mut self,
        work: impl FnOnce(&mut Writer<A>, Now) -> T + 'static,
    ) -> JoinHandle<T> {
        let fresh = self.writer.clone();
        let (mut writer, now) = (std::mem::replace(&mut self.writer, fresh), self.now);
        thread::spawn(move || work(&mut writer, now))
    }

    pub fn spawn_sending_by(&self, mut writer: Writer<A>, letters: &'static str) -> JoinHandle<()> {
        let now = self.now;
        thread::spawn(move || drop(send(&mut writer, 0, letters, now).unwrap()))
    }

    /// Sleeps until a batch is ready. `None` once closed and empty.
    pub fn next_batch(&mut self) -> Option<SealedBatch> {
        next_batch(&mut self.drainer, self.now)
    }

    /// Once the other threads have ended: the letters of each batch left. They must all come out
    /// by lingering, with no flush or close to point at them, and leave nothing behind.
    pub fn rest(&mut self) -> Vec<String> {
        let much_later = self.now.instant + 2 * LINGER;
        let batches = std::iter::from_fn(|| self.drainer.take_ready(much_later));
        let rest = batches.map(deliver).collect();
        assert_eq!(self.accumulator.queued_records(), 0, "a batch is orphaned");
        assert_all_returned(&self.pool);
        rest
    }
}

pub fn join_all<T, const N: usize>(threads: [JoinHandle<T>; N]) -> [T; N] {
    threads.map(|thread| thread.join().unwrap())
}

pub fn is_ready(future: &mut (impl Future + Unpin)) -> bool {
    let mut context = Context::from_waker(Waker::noop());
    Pin::new(future).poll(&mut context).is_ready()
}

pub fn send<A: Accumulator>(
    writer: &mut Writer<A>,
    partition: impl Into<Option<u32>> + Copy,
    letters: &str,
    now: Now,
) -> Result<Delivery> {
    let mut last = None;
    for letter in letters.as_bytes().chunks(1) {
        let appended = writer.try_append(partition, &Record::new(letter), &now)?;
        last = Some(appended.delivery());
    }
    Ok(last.expect("there is a letter"))
}

pub fn put<A: Accumulator>(
    writer: &mut Writer<A>,
    partition: impl Into<Option<u32>> + Copy,
    letters: &str,
    now: Now,
) {
    drop(send(writer, partition, letters, now).unwrap());
}

pub fn next_batch<A: Accumulator>(drainer: &mut Drainer<A>, now: Now) -> Option<SealedBatch> {
    loop {
        if let Some(batch) = drainer.take_ready(now.instant) {
            return Some(batch);
        }
        if drainer.is_finished() {
            return None;
        }
        sleep(drainer, now);
    }
}

/// The only timer that ever fires is the short one for a batch that has been set aside.
pub fn sleep<A: Accumulator>(drainer: &mut Drainer<A>, now: Now) {
    match drainer.next_deadline(now.instant) {
        Some(soon) if soon <= now.instant + Duration::from_millis(1) => thread::yield_now(),
        _ => wait::block(|cx| drainer.poll_changed(cx)).unwrap(),
    }
}

/// Reads the batch's values, and acknowledges it at ten times its number.
pub fn deliver(batch: SealedBatch) -> String {
    let records = batch.records().unwrap();
    let values = records.iter().flat_map(|record| record.value.unwrap());
    let letters = values.map(|byte| char::from(*byte)).collect();
    let base_offset = 10 * batch.number() as i64;
    batch.complete(Some(base_offset), None);
    letters
}

pub fn assert_all_returned(pool: &BufferPool) {
    let stats = pool.stats();
    assert_eq!((stats.in_use, stats.waiters), (0, 0));
    assert!(stats.cached <= stats.budget);
}

/// The batches hold exactly the letters of `sequences`, and each sequence in its order.
#[track_caller]
pub fn assert_interleaves(batches: &[String], sequences: &[&str]) {
    let found = batches.concat();
    for sequence in sequences {
        let of_sequence = found.chars().filter(|letter| sequence.contains(*letter));
        assert_eq!(String::from_iter(of_sequence), *sequence, "{batches:?}");
    }
    let is_known = |letter| sequences.iter().any(|sequence| sequence.contains(letter));
    assert!(found.chars().all(is_known), "{batches:?}");
}
