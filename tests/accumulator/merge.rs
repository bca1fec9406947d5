//! What only the merging design does: striped batches, through the public API.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Instant;

use batchwright::accumulator::framed::{Batcher, Limits, Lines};
use batchwright::accumulator::{
    Accumulator, AccumulatorKind, AnyAccumulator, MergeAccumulator, SealReason, SealedBatch, Writer,
};
use batchwright::pool::BufferPool;
use batchwright::{Delivery, Error, ErrorKind, Now, Record};
use crossbeam::utils::CachePadded;

use crate::rig::*;

const BATCH: usize = 64 << 10;

/// Enough of one thread's records for a batch to count as contended, if another adds as many.
const BUSY: usize = 40;

fn elsewhere<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join().unwrap())
}

fn is_merged(batch: &SealedBatch) -> bool {
    batch.receipt_indexes().ne(0..batch.record_count())
}

/// Two threads have contended for its partition, so the next batch is striped if any can be.
fn after_contention<A: Accumulator>(mut rig: Rig<A>) -> Rig<A> {
    (0..BUSY).for_each(|_| rig.put(0, "here"));
    elsewhere(|| (0..BUSY).for_each(|_| rig.put(0, "there")));
    let batch = rig.only_batch();
    assert!(!is_merged(&batch));
    batch.complete(Some(0), None);
    rig
}

fn contended() -> Rig<MergeAccumulator> {
    after_contention(Rig::with(fixed_size(BATCH), 32 * MIB, 1))
}

/// Sends the numbers below `count`, from two threads by turns.
fn send_by_turns<A: Accumulator>(rig: &mut Rig<A>, count: usize) -> Vec<Delivery> {
    let send = |number: usize| match number % 2 {
        0 => rig.send(0, number.to_string()),
        _ => elsewhere(|| rig.send(0, number.to_string())),
    };
    (0..count).map(send).collect()
}

fn only_merged_batch<A: Accumulator>(rig: &mut Rig<A>) -> SealedBatch {
    let batch = rig.only_batch();
    assert_eq!(is_merged(&batch), MergeAccumulator::uses_clock());
    batch
}

#[test]
fn results_and_the_count_of_queued_records_are_exact() {
    let mut rig = contended();
    let mut deliveries = send_by_turns(&mut rig, 100);
    assert_eq!(rig.accumulator.queued_records(), 100);
    let task = Task::new();
    assert!(task.poll(&mut deliveries[7]).is_pending());
    let mut batch = only_merged_batch(&mut rig);
    let expected = Vec::from_iter((0..100).map(|number| number.to_string()));
    assert_eq!(texts(&mut batch), expected);
    assert_eq!(deliveries[7].try_result(), None);
    batch.complete(Some(500), None);
    assert_eq!(task.wakes(), 1);
    assert!(deliveries.iter().map(offset_of).eq((500..600).map(Some)));
    assert_eq!(rig.accumulator.queued_records(), 0);
    assert_eq!(rig.pool.stats().in_use, 0);
}

#[test]
fn the_setting_gives_the_same_design() {
    let (kind, pool) = (AccumulatorKind::Merge, BufferPool::new(32 * MIB));
    let (accumulator, drainer) = AnyAccumulator::of_kind(kind, fixed_size(BATCH), pool.clone());
    let mut rig = after_contention(Rig {
        writer: accumulator.add_topic(TOPIC, 1).unwrap(),
        accumulator,
        drainer,
        pool,
        now: Now::read(),
    });
    drop(send_by_turns(&mut rig, 6));
    let found = texts(&mut only_merged_batch(&mut rig));
    assert_eq!(found, ["0", "1", "2", "3", "4", "5"]);
}

#[test]
fn the_pieces_of_a_merged_batch_keep_their_records_results_and_receipts() {
    let mut rig = contended();
    let deliveries = send_by_turns(&mut rig, 12);
    let mut kept = only_merged_batch(&mut rig);
    let receipts = Vec::from_iter(kept.receipt_indexes());
    let moved = kept.split_off(|index| index % 3 == 0).unwrap().unwrap();
    assert!(moved.receipt_indexes().eq(receipts.into_iter().step_by(3)));
    moved.fail(Error::new(ErrorKind::InvalidRecord, "every third"));
    kept.complete(Some(0), None);
    let mut offsets = 0..;
    for (number, delivery) in deliveries.iter().enumerate() {
        match number % 3 {
            0 => assert_error(
                delivery.try_result().unwrap(),
                ErrorKind::InvalidRecord,
                "third",
            ),
            _ => assert_eq!(offset_of(delivery), offsets.next()),
        }
    }
    assert_eq!(rig.pool.stats().in_use, 0);
}

#[test]
fn stripes_end_once_one_thread_has_the_partition_to_itself() {
    let mut rig = contended();
    let merged = Vec::from_iter((0..20).map(|_| {
        (0..2 * BUSY).for_each(|_| rig.put(0, "alone"));
        is_merged(&rig.only_batch())
    }));
    assert_eq!(merged[0], MergeAccumulator::uses_clock());
    assert_eq!(merged[10..], [false; 10]);
}

#[test]
fn a_full_pool_still_merges_and_is_never_overdrawn() {
    let mut rig = after_contention::<MergeAccumulator>(Rig::with(fixed_size(BATCH), 8 * BATCH, 1));
    let accepted = rig.fill(0, &[7; 100]);
    let rest = Vec::from_iter(std::iter::from_fn(|| rig.pool.try_take(128).ok()));
    assert!(rig.pool.stats().in_use <= rig.pool.budget());
    let mut batches = rig.flushed();
    assert!(rig.pool.stats().in_use <= rig.pool.budget());
    assert_eq!(is_merged(&batches[0]), MergeAccumulator::uses_clock());
    assert_eq!(batches[0].seal_reason(), SealReason::Size);
    assert!((BATCH * 3 / 4..=BATCH).contains(&batches[0].size()));
    let decoded = batches.iter_mut().map(|batch| decode(batch).len());
    assert_eq!(decoded.sum::<usize>(), accepted);
    drop((batches, rest));
    assert_eq!(rig.pool.stats().in_use, 0);
}

#[test]
fn a_pool_that_is_short_gives_no_second_buffer() {
    let mut rig = contended();
    let _most = rig.pool.try_take(20 * MIB).unwrap();
    drop(send_by_turns(&mut rig, 4));
    assert!(!is_merged(&rig.only_batch()));
}

#[test]
fn a_request_leaves_a_striped_batch_that_may_not_fit() {
    let mut rig = after_contention::<MergeAccumulator>(Rig::with(fixed_size(BATCH), 32 * MIB, 2));
    rig.put(1, "first");
    drop(rig.accumulator.flush());
    let mut request = Vec::new();
    drop(send_by_turns(&mut rig, 100));
    (rig.drainer).drain(rig.now.instant, 500, |_| true, &mut request);
    assert_eq!(partitions_of(&request), [1]);
    rig.put(0, "it is still open");
    assert_eq!(only_merged_batch(&mut rig).record_count(), 101);
}

#[test]
fn a_striped_batch_that_reaches_its_limit_on_items_is_ready_at_once() {
    let limits = Limits {
        batch_bytes: 4096,
        batch_items: 80,
        linger: 60 * MINUTE,
        ..Limits::default()
    };
    let (batcher, mut drainer): (Batcher<_, (), MergeAccumulator>, _) =
        Batcher::over(Lines, limits, BufferPool::new(MIB));
    let mut writer = batcher.writer("lines").unwrap();
    let mut send = |count| (0..count).for_each(|_| _ = writer.try_append("x".repeat(20)).unwrap());
    send(BUSY);
    elsewhere(|| send(BUSY));
    for _ in 0..4 {
        let batch = drainer.take_ready(Instant::now()).expect("it is full");
        assert_eq!(batch.item_count(), 80);
        batch.complete(());
        send(80);
    }
}

#[test]
fn framed_items_keep_their_order_their_own_results_and_the_limit_on_their_count() {
    let limits = Limits {
        batch_bytes: 4096,
        batch_items: 100,
        linger: 60 * MINUTE,
        ..Limits::default()
    };
    let (batcher, mut drainer): (Batcher<_, String, MergeAccumulator>, _) =
        Batcher::over(Lines, limits, BufferPool::new(MIB));
    let mut writer = batcher.writer("lines").unwrap();
    let mut send = |number: usize| {
        let item = format!("{number:030}");
        writer.try_append(&item).unwrap().delivery()
    };
    let deliveries = Vec::from_iter((0..1000).map(|number| match number % 2 {
        0 => send(number),
        _ => elsewhere(|| send(number)),
    }));
    drop(batcher.flush());
    let (mut all, mut counts) = (Vec::new(), Vec::new());
    while let Some(mut batch) = drainer.take_ready(Instant::now()) {
        let text = String::from_utf8(batch.bytes().into()).unwrap();
        let lines = Vec::from_iter(text.lines().map(String::from));
        counts.push(batch.item_count());
        batch.complete_each(|index| lines[index].clone());
        all.extend(lines);
    }
    let expected = Vec::from_iter((0..1000).map(|number| format!("{number:030}")));
    assert_eq!(all, expected);
    let results = deliveries.into_iter().map(|it| it.wait().unwrap());
    assert_eq!(Vec::from_iter(results), expected);
    assert!(counts.iter().all(|count| *count <= 100));
    // Only a striped batch leaves short of its limit.
    assert_eq!(counts[1] < 100, MergeAccumulator::uses_clock());
}

/// Runs `write` on several threads, shows `check` each record's two numbers, and returns how many
/// records were merged. The pool holds them all, since a short one would end the striping.
fn race(
    write: impl Fn(&mut dyn FnMut([u64; 2]), u64) + Sync,
    mut check: impl FnMut([u64; 2]),
) -> usize {
    let Rig {
        accumulator,
        mut drainer,
        writer,
        now,
        ..
    } = after_contention(Rig::with(
        fixed_size(BATCH),
        RECORDS as usize * 200 + MIB,
        1,
    ));
    let mut merged = 0;
    let run = |mut writer: Writer<MergeAccumulator>, thread| {
        let mut append = |numbers: [u64; 2]| {
            let value = numbers.map(u64::to_le_bytes);
            let record = Record::new(value.as_flattened());
            writer.append(0, &record, &now, PATIENCE).unwrap();
        };
        write(&mut append, thread);
    };
    thread::scope(|scope| {
        for thread in 0..4 {
            let writer = writer.clone();
            scope.spawn(move || run(writer, thread));
        }
    });
    accumulator.close();
    while let Some(batch) = drainer.next_batch() {
        merged += usize::from(is_merged(&batch)) * batch.record_count() as usize;
        for record in batch.records().unwrap().iter() {
            let (numbers, _) = record.value.unwrap().as_chunks();
            check([numbers[0], numbers[1]].map(u64::from_le_bytes));
        }
        batch.complete(Some(0), None);
    }
    merged
}

const RECORDS: u64 = STRESS_RECORDS as u64;

#[test]
fn a_counter_that_threads_hand_on_comes_out_in_order() {
    let (counter, mut next) = (Mutex::new(0), 0);
    let write = |append: &mut dyn FnMut([u64; 2]), thread| {
        for _ in 0..RECORDS / 4 {
            let mut counter = counter.lock().unwrap();
            append([*counter, thread]);
            *counter += 1;
        }
    };
    let merged = race(write, |[number, _]| {
        assert_eq!(number, next);
        next += 1;
    });
    assert_eq!(next, RECORDS);
    assert_eq!(merged > 0, MergeAccumulator::uses_clock());
}

/// A plain load is the quickest way to hear from another thread, and nothing but the clock's own
/// fence keeps the reading behind it. Every other load's address comes late, so that the processor
/// would run further ahead in one thread than in the next.
#[test]
fn a_record_follows_the_one_that_its_thread_last_heard_of() {
    let latest: [CachePadded<AtomicU64>; 4] = Default::default();
    let one = std::hint::black_box(1.0);
    let write = |append: &mut dyn FnMut([u64; 2]), thread| {
        for id in (1..=RECORDS / 4).map(|turn| 4 * turn + thread) {
            let (delays, other) = (0..id / 4 % 2 * 48, (thread + 1 + id / 4 % 3) % 4);
            let other = delays.fold(other as f64, |other, _| other / one);
            append([id, latest[other as usize].load(Ordering::Acquire)]);
            latest[thread as usize].store(id, Ordering::Release);
        }
    };
    let (mut last_of_thread, mut early, mut all) = ([0; 4], 0, 0);
    let merged = race(write, |[id, heard_of]| {
        early += u64::from(last_of_thread[heard_of as usize % 4] < heard_of);
        last_of_thread[id as usize % 4] = id;
        all += 1;
    });
    assert_eq!((early, all), (0, RECORDS));
    assert_eq!(merged > 0, MergeAccumulator::uses_clock());
}
