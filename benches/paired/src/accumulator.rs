//! Keyed 100-byte values, from append to result. The writers take turns as the drainer.

use std::hint::black_box;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::library::accumulator::{
    Accumulator, CasAccumulator, Drainer, LaneAccumulator, SealedBatch, SegmentedAccumulator,
    Settings, Writer,
};
use super::library::partitioner::Partitioning;
use super::library::pool::BufferPool;
use super::library::record::Stamp;
use super::library::{Now, Record};
use crate::{KEYS, Load, Round, VALUE};

/// Threads, partitions, and the records in a run.
const SHAPES: [(usize, u32, usize); 8] = [
    (1, 1, 1),
    (1, 16, 1),
    (2, 1, 1),
    (2, 16, 1),
    (8, 1, 1),
    (8, 16, 1),
    (1, 16, 16),
    (8, 16, 16),
];
/// Each thread goes through the keys this often in a round.
const LAPS: usize = 5;

pub fn loads() -> Vec<Load> {
    let designs = [
        of::<CasAccumulator>("cas"),
        of::<SegmentedAccumulator>("segmented"),
        of::<LaneAccumulator>("lanes"),
    ];
    designs.into_iter().flatten().collect()
}

fn of<A: Accumulator>(design: &str) -> Vec<Load> {
    let mut loads: Vec<Load> = vec![(
        format!("{design}, one record a batch"),
        Box::new(one_record_a_batch::<A>),
    )];
    for (threads, partitions, run) in SHAPES {
        let name = format!("{design}, {threads}x{partitions}, runs of {run}");
        loads.push((
            name,
            Box::new(move || full_batches::<A>(threads, partitions, run)),
        ));
    }
    loads
}

fn records() -> Vec<Record<'static>> {
    KEYS.iter()
        .map(|key| Record::new(&VALUE).key(key))
        .collect()
}

fn deliver(mut batch: SealedBatch) {
    black_box(batch.stamp(Stamp::NONE));
    batch.complete(Some(0), None);
}

fn one_record_a_batch<A: Accumulator>() -> Round {
    let settings = Settings {
        linger: Duration::ZERO,
        ..Settings::default()
    };
    let (accumulator, mut drainer) = A::new(settings, BufferPool::new(32 << 20));
    let (mut writer, records) = (accumulator.add_topic("t", 1000).unwrap(), records());
    Box::new(move || {
        let now = Now::read();
        for records in records.chunks(1000) {
            for (partition, record) in (0..).zip(records) {
                writer.try_append(partition, record, &now).unwrap();
            }
            std::iter::from_fn(|| drainer.take_ready(now.instant)).for_each(deliver);
        }
        assert_eq!(accumulator.pool().stats().in_use, 0);
        now.instant.elapsed().as_nanos() as f64 / records.len() as f64
    })
}

fn full_batches<A: Accumulator>(threads: usize, partitions: u32, run: usize) -> Round {
    let settings = Settings {
        batch_size: 16 << 10,
        min_batch_size: 16 << 10,
        linger: Duration::from_secs(3600),
        ..Settings::default()
    };
    let (accumulator, drainer) = A::new(settings, BufferPool::new(32 << 20));
    let mut writers = vec![accumulator.add_topic("t", partitions).unwrap(); threads];
    let (drainer, records) = (Mutex::new(drainer), records());
    Box::new(move || {
        let start = Barrier::new(threads);
        let times = std::thread::scope(|scope| {
            let (start, drainer, records) = (&start, &drainer, &records);
            let threads = Vec::from_iter(writers.iter_mut().map(|writer| {
                scope.spawn(move || {
                    start.wait();
                    let now = Now::read();
                    (0..LAPS).for_each(|_| lap(writer, drainer, (records, run), &now));
                    [now.instant, Instant::now()]
                })
            }));
            Vec::from_iter(threads.into_iter().flat_map(|it| it.join().unwrap()))
        });
        let elapsed = *times.iter().max().unwrap() - *times.iter().min().unwrap();
        elapsed.as_nanos() as f64 / (threads * LAPS * records.len()) as f64
    })
}

#[inline(never)]
fn lap<A: Accumulator>(
    writer: &mut Writer<A>,
    drainer: &Mutex<Drainer<A>>,
    (records, run): (&[Record<'_>], usize),
    now: &Now,
) {
    let (partitioning, count) = (Partitioning::default(), writer.partition_count());
    for mut rest in records.chunks(run) {
        let partition = partitioning.route("t", &rest[0], count);
        while let [first, more @ ..] = rest {
            let appended = match more {
                [] => writer.try_append(partition, first, now),
                _ => writer.try_append_run(partition, rest, now),
            };
            // A refusal means that a thread which is not running has the memory.
            let (count, must_drain) =
                appended.map_or((0, true), |it| (it.count(), it.filled_batch()));
            rest = &rest[count..];
            if must_drain {
                drain(drainer, now);
            }
        }
    }
}

#[cold]
fn drain<A: Accumulator>(drainer: &Mutex<Drainer<A>>, now: &Now) {
    let take = || drainer.lock().take_ready(now.instant);
    std::iter::from_fn(take).for_each(deliver);
}
