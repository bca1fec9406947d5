//! Real threads, more of them than cores: order, exactly once, and the budget.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use batchwright::accumulator::{Accumulator, Drainer, Settings, Writer};
use batchwright::pool::BufferPool;
use batchwright::record::{DecodedBatch, Stamp};
use batchwright::{Now, Record};

use crate::rig::*;

on_all!([
    records_arrive_once_and_in_order_in_a_cramped_pool,
    records_arrive_once_and_in_order_in_a_roomy_pool,
    order_holds_between_threads_that_name_no_writer,
]);
on!(segmented_order: SegmentedAccumulator, [ order_holds_between_writers]);
on!(merge_order: MergeAccumulator, [ order_holds_between_writers]);
on!(cas_order: CasAccumulator, [ order_holds_between_writers]);

const PARTITIONS: usize = 4;
/// Records that may go anywhere are numbered as if for one more partition.
const STREAMS: usize = PARTITIONS + 1;

/// It runs dry, so waits are common, and lanes share.
const CRAMPED: usize = 128 << 10;

/// Small batches, so that rotations are common.
fn hurried<A: Accumulator>(budget: usize, partitions: u32) -> Rig<A> {
    let settings = Settings {
        batch_size: 4096,
        linger: Duration::from_micros(200),
        ..Settings::default()
    };
    Rig::with(settings, budget, partitions)
}

/// Closes the accumulator even on a panic, so that a failure does not hang the other threads.
struct CloseOnDrop<A: Accumulator>(A);

impl<A: Accumulator> Drop for CloseOnDrop<A> {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// Shows `check` each record's partition and value, in order, and gives out offsets.
fn consume<A: Accumulator>(
    mut drainer: Drainer<A>,
    pool: &BufferPool,
    mut check: impl FnMut(usize, &[u8]),
) {
    let mut offsets = [0; PARTITIONS];
    while let Some(mut batch) = drainer.next_batch() {
        let stats = pool.stats();
        assert!(stats.in_use + stats.cached <= stats.budget, "{stats:?}");
        let partition = batch.partition().index() as usize;
        let bytes = batch.stamp(Stamp::NONE);
        for record in DecodedBatch::parse(&bytes).unwrap().iter() {
            check(partition, record.value.unwrap());
        }
        let base_offset = offsets[partition];
        offsets[partition] += i64::from(batch.record_count());
        batch.complete(Some(base_offset), None);
    }
}

/// Sends at least `count` records, singly and in runs, and returns how many each stream got.
fn produce<A: Accumulator>(mut writer: Writer<A>, id: u8, count: u32) -> [u32; STREAMS] {
    let mut random = fastrand::Rng::with_seed(id.into());
    let mut sent = [0u32; STREAMS];
    while sent.iter().sum::<u32>() < count {
        let stream = random.usize(..STREAMS);
        let mut values = [[id; 60]; 8];
        let values = &mut values[..random.usize(..16).saturating_sub(7).max(1)];
        for value in &mut *values {
            value[..4].copy_from_slice(&sent[stream].to_le_bytes());
            value[4] = stream as u8;
            sent[stream] += 1;
        }
        let len = random.usize(6..=60);
        let records: Vec<_> = values.iter().map(|v| Record::new(&v[..len])).collect();
        let partition = (stream < PARTITIONS).then_some(stream as u32);
        let mut rest = &records[..];
        while !rest.is_empty() {
            let appended = writer.append_run(partition, rest, &Now::read(), PATIENCE);
            let appended = appended.unwrap();
            rest = &rest[appended.count()..];
            if random.u32(..4096) == 0 {
                appended.delivery().wait().unwrap();
            }
        }
    }
    sent
}

fn records_arrive_once_and_in_order_in_a_cramped_pool<A: Accumulator>() {
    records_arrive_once_and_in_order::<A>(CRAMPED);
}

/// Lanes are private, and batches grow.
fn records_arrive_once_and_in_order_in_a_roomy_pool<A: Accumulator>() {
    records_arrive_once_and_in_order::<A>(2 * MIB);
}

fn records_arrive_once_and_in_order<A: Accumulator>(budget: usize) {
    let cores = thread::available_parallelism().unwrap().get();
    let threads = (2 * cores).clamp(8, 255);
    let each = STRESS_RECORDS.div_ceil(threads as u32);
    let rig = hurried::<A>(budget, PARTITIONS as u32);
    let mut received = vec![[0u32; STREAMS]; threads];
    let mut keyless = vec![vec![false; each as usize]; threads];
    let check = |partition: usize, value: &[u8]| {
        let number = u32::from_le_bytes(*value.first_chunk().unwrap());
        let (stream, id) = (usize::from(value[4]), value[5]);
        assert!(value[5..].iter().all(|byte| *byte == id), "{value:?}");
        let next = &mut received[usize::from(id)][stream];
        if stream < PARTITIONS {
            assert_eq!((stream, number), (partition, *next));
        } else {
            let seen = &mut keyless[usize::from(id)][number as usize];
            assert!(!std::mem::replace(seen, true), "repeated");
        }
        *next += 1;
    };
    let done = AtomicBool::new(false);
    let sent: Vec<_> = thread::scope(|scope| {
        let _close = CloseOnDrop(rig.accumulator.clone());
        scope.spawn(|| consume(rig.drainer, &rig.pool, check));
        scope.spawn(|| {
            for other in 0.. {
                let _ = rig.accumulator.add_topic("growing", 1 + other % 64);
                rig.accumulator.flush().wait(PATIENCE).unwrap();
                if done.load(Ordering::Relaxed) {
                    break;
                }
                thread::sleep(Duration::from_millis(1));
            }
        });
        let producers: Vec<_> = (0..threads as u8)
            .map(|id| (id, rig.writer.clone()))
            .map(|(id, writer)| scope.spawn(move || produce(writer, id, each)))
            .collect();
        let sent: Vec<_> = producers.into_iter().map(|thread| thread.join()).collect();
        done.store(true, Ordering::Relaxed);
        sent.into_iter().map(Result::unwrap).collect()
    });
    assert_eq!(received, sent);
    assert_eq!(rig.accumulator.queued_records(), 0);
    let stats = rig.pool.stats();
    assert_eq!((stats.in_use, stats.waiters), (0, 0));
}

fn order_holds_between_writers<A: Accumulator>() {
    order_holds_between_threads::<A>(|_, writer, record| {
        writer.append(0, record, &Now::read(), PATIENCE).unwrap();
    });
}

fn order_holds_between_threads_that_name_no_writer<A: Accumulator>() {
    order_holds_between_threads::<A>(|accumulator, _, record| {
        wait_for(|| {
            accumulator
                .try_append(TOPIC, 0, record, &Now::read())
                .is_ok()
        });
    });
}

/// Each record names one whose append had returned before its own began, and must follow it.
fn order_holds_between_threads<A: Accumulator>(append: fn(&A, &mut Writer<A>, &Record<'_>)) {
    let rig = hurried::<A>(CRAMPED, 1);
    let each = (STRESS_RECORDS as usize / 100).max(40);
    let latest_returned = AtomicU64::new(0);
    let mut seen = std::collections::HashSet::from([0]);
    let check = |_, value: &[u8]| {
        let [id, after] = [0, 8].map(|at| u64::from_le_bytes(*value[at..].first_chunk().unwrap()));
        assert!(seen.contains(&after), "{id} came before {after}");
        assert!(seen.insert(id));
    };
    thread::scope(|scope| {
        let _close = CloseOnDrop(rig.accumulator.clone());
        scope.spawn(|| consume(rig.drainer, &rig.pool, check));
        thread::scope(|scope| {
            for thread in 1..=8u64 {
                let (mut writer, latest_returned) = (rig.writer.clone(), &latest_returned);
                let accumulator = &rig.accumulator;
                scope.spawn(move || {
                    for id in (thread << 32..).take(each) {
                        let after = latest_returned.load(Ordering::Acquire);
                        let value = [id.to_le_bytes(), after.to_le_bytes()];
                        let record = Record::new(value.as_flattened());
                        append(accumulator, &mut writer, &record);
                        latest_returned.store(id, Ordering::Release);
                    }
                });
            }
        });
    });
    assert_eq!(seen.len(), 1 + 8 * each);
}
