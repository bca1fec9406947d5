//! Batches that start small and grow, and why each is sealed.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Wake, Waker};
use std::thread;
use std::time::{Duration, Instant};

use batchwright::accumulator::framed::{Batcher, Limits, Lines};
use batchwright::accumulator::{Accumulator, BatchBuilder, SealReason, Settings};
use batchwright::pool::BufferPool;
use batchwright::record::Stamp;
use batchwright::{Now, Record};

use crate::rig::*;

on_all!([
    a_grown_batch_has_the_bytes_of_one_that_was_large_from_the_start,
    a_hot_partition_opens_at_its_full_size_and_a_quiet_one_small,
    a_stream_fills_its_first_batch_and_its_first_after_a_quiet_spell,
    quiet_streams_do_not_shrink_a_busy_ones_batches,
    a_batch_as_large_as_the_budget_fits,
    a_waiter_that_an_outgrown_buffer_wakes_may_call_the_accumulator,
    each_batch_says_why_it_was_sealed,
    threads_that_grow_a_batch_together_lose_nothing,
]);

fn limits(batch_items: u32) -> Limits {
    crate::framed_rig::limits(MIB, batch_items)
}

/// The highest timestamp is in the first buffer, and the indexes pass from one byte to two.
fn a_grown_batch_has_the_bytes_of_one_that_was_large_from_the_start<A: Accumulator>() {
    let (mut rig, value) = (Rig::<A>::new(1), [b'v'; 300]);
    let record = |index: usize| Record::new(&value[..index]).timestamp([5, 9000, 70][index.min(2)]);
    let (records, opened_at) = (Vec::from_iter((0..300).map(record)), rig.now.instant);
    let mut deliveries = Vec::new();
    while deliveries.len() < records.len() {
        let run = &records[deliveries.len()..];
        let run = &run[..run.len().min(1 + deliveries.len() % 3)];
        let appended = rig.writer.try_append_run(0, run, &rig.now).unwrap();
        let receipt = appended.receipt();
        assert_eq!(
            (receipt.batch, receipt.index as usize),
            (0, deliveries.len())
        );
        assert_eq!(appended.opened_batch(), deliveries.is_empty());
        deliveries.extend(appended.deliveries());
        rig.pass(Duration::from_millis(1));
    }
    assert_eq!(rig.accumulator.queued_records(), 300);
    let mut batch = rig.only_batch();
    assert_eq!(rig.pool.stats().in_use, cost_of(1, 64 << 10));
    assert_eq!((batch.number(), batch.opened_at()), (0, opened_at));
    let mut plain = BatchBuilder::new(rig.pool.try_take(MIB).unwrap(), MIB);
    plain.append(&records, 0);
    assert_eq!(Some(batch.stamp(Stamp::NONE)), plain.finish(Stamp::NONE));
    batch.complete(Some(0), None);
    assert!(deliveries.iter().map(offset_of).eq((0..300).map(Some)));
}

fn a_hot_partition_opens_at_its_full_size_and_a_quiet_one_small<A: Accumulator>() {
    let mut rig = Rig::<A>::new(1);
    let held_by_one_record = |rig: &mut Rig<A>| {
        rig.put(0, [0; 100]);
        let held = rig.pool.stats().in_use;
        acknowledge(rig.flushed());
        held
    };
    assert_eq!(held_by_one_record(&mut rig), cost_of(1, 256));
    (0..500).for_each(|_| rig.put(0, [0; 1000]));
    assert_eq!(rig.flushed().len(), 2);
    let held = [(); 6].map(|()| held_by_one_record(&mut rig));
    assert_eq!(held[0], cost_of(1, 256 << 10));
    assert!(
        held.is_sorted_by(|a, b| a >= b) && held[5] < 1000,
        "{held:?}"
    );
}

fn a_stream_fills_its_first_batch_and_its_first_after_a_quiet_spell<A: Accumulator>() {
    let (batcher, mut drainer) =
        Batcher::<_>::over::<A>(Lines, limits(500), BufferPool::new(8 * MIB));
    let mut writer = batcher.writer("s").unwrap();
    for _ in 0..2 {
        (0..500).for_each(|_| drop(writer.try_append([b'x'; 1000]).unwrap().delivery()));
        let mut batch = drainer.take_ready(Instant::now()).unwrap();
        assert_eq!(
            (batch.item_count(), batch.seal_reason()),
            (500, SealReason::Count)
        );
        assert!(
            batch
                .bytes()
                .chunks(1001)
                .all(|line| line[..1000] == [b'x'; 1000])
        );
        drop(batch);
        for _ in 0..20 {
            writer.try_append("quiet").unwrap();
            drop(drainer.take_ready(Instant::now() + 61 * MINUTE).unwrap());
        }
    }
}

fn quiet_streams_do_not_shrink_a_busy_ones_batches<A: Accumulator>() {
    let pool = BufferPool::new(64 * MIB);
    let (batcher, mut drainer) = Batcher::<_>::over::<A>(Lines, limits(u32::MAX), pool.clone());
    for stream in 0..5000 {
        let mut writer = batcher.writer(&stream.to_string()).unwrap();
        writer.try_append("one item").unwrap();
    }
    assert_eq!(pool.stats().in_use, cost_of(5000, 256));
    let mut busy = batcher.writer("busy").unwrap();
    (0..20_000).for_each(|_| drop(busy.try_append([b'x'; 1023]).unwrap().delivery()));
    let ready = std::iter::from_fn(|| drainer.take_ready(Instant::now()));
    let found = Vec::from_iter(ready.map(|batch| (batch.item_count(), batch.seal_reason())));
    assert_eq!(found, [(1024, SealReason::Size); 19]);
}

fn a_waiter_that_an_outgrown_buffer_wakes_may_call_the_accumulator<A: Accumulator>() {
    struct Counts<A>(A, AtomicU64);

    impl<A: Accumulator> Wake for Counts<A> {
        fn wake(self: Arc<Self>) {
            self.1.store(1 + self.0.queued_records(), Ordering::Relaxed);
        }
    }

    let mut rig = Rig::<A>::with(long_linger(), MIB, 1);
    (0..3).for_each(|_| rig.put(0, [0; 80]));
    let rest = std::iter::from_fn(|| rig.pool.try_take(128).ok());
    let (_rest, mut take) = (Vec::from_iter(rest), rig.pool.take_async(256));
    let counts = Arc::new(Counts(rig.accumulator.clone(), AtomicU64::new(0)));
    let waker = Waker::from(counts.clone());
    assert!(
        Pin::new(&mut take)
            .poll(&mut Context::from_waker(&waker))
            .is_pending()
    );
    acknowledge(rig.ready());
    assert_eq!(counts.1.load(Ordering::Relaxed), 1 + 3);
}

fn a_batch_as_large_as_the_budget_fits<A: Accumulator>() {
    let mut rig = Rig::<A>::with(long_linger(), 100_000, 1);
    rig.put(0, "first");
    acknowledge(rig.flushed());
    rig.put(0, vec![0; 100_000 - 72]);
    assert_eq!(rig.only_batch().size(), 100_000);
    assert_eq!(rig.pool.stats().in_use, 0);
}

fn each_batch_says_why_it_was_sealed<A: Accumulator>() {
    let reason_after = |budget, cause: fn(&mut Rig<A>)| {
        let mut rig = Rig::<A>::with(long_linger(), budget, 1);
        rig.put(0, "x");
        cause(&mut rig);
        let first = rig.drainer.take_ready(rig.now.instant);
        (first
            .or_else(|| rig.drainer.take(&rig.writer.partitions()[0]))
            .unwrap())
        .seal_reason()
    };
    let roomy = |cause| reason_after(32 * MIB, cause);
    assert_eq!(roomy(|_| ()), SealReason::Taken);
    assert_eq!(roomy(|rig| rig.put(0, vec![0; 300_000])), SealReason::Size);
    assert_eq!(roomy(|rig| rig.pass(61 * MINUTE)), SealReason::Linger);
    assert_eq!(
        roomy(|rig| drop(rig.accumulator.flush())),
        SealReason::Flush
    );
    assert_eq!(roomy(|rig| rig.accumulator.close()), SealReason::Close);
    assert_eq!(
        roomy(|rig| drop(rig.pool.try_take(32 * MIB))),
        SealReason::Memory
    );
    let cannot_grow = |rig: &mut Rig<A>| {
        let _most = rig.pool.try_take(2560).unwrap();
        (0..3).for_each(|_| rig.put(0, [0; 80]));
    };
    assert_eq!(reason_after(4096, cannot_grow), SealReason::Memory);
}

/// Each topic is new, so that its batch goes through every size.
fn threads_that_grow_a_batch_together_lose_nothing<A: Accumulator>() {
    let (topics, each) = if cfg!(miri) { (1, 40) } else { (100, 1000u16) };
    let mut rig = Rig::<A>::new(1);
    for topic in 0..topics {
        let writer = rig.accumulator.add_topic(&topic.to_string(), 1).unwrap();
        thread::scope(|scope| {
            for mut writer in vec![writer; 4].into_iter().zip(0u8..) {
                scope.spawn(move || {
                    for number in 0..each {
                        let value = [[writer.1; 2], number.to_le_bytes()].concat().repeat(5);
                        (writer.0.try_append(0, &Record::new(&value), &Now::read())).unwrap();
                    }
                });
            }
        });
        let mut next = [0; 4];
        for mut batch in rig.flushed() {
            let reason = batch.seal_reason();
            assert!(
                matches!(reason, SealReason::Flush | SealReason::PausedWriter),
                "{reason:?}"
            );
            for value in decode(&mut batch)
                .into_iter()
                .map(|record| record.value.unwrap())
            {
                let expected = &mut next[usize::from(value[0])];
                assert_eq!(value[18..], u16::to_le_bytes(*expected));
                *expected += 1;
            }
        }
        assert_eq!(next, [each; 4]);
    }
    assert_eq!(rig.accumulator.queued_records(), 0);
}

#[test]
fn no_buffer_is_below_the_least_size() {
    let settings = Settings {
        min_batch_size: 4096,
        ..long_linger()
    };
    let mut rig = Rig::<batchwright::accumulator::CasAccumulator>::with(settings, MIB, 1);
    rig.put(0, "x");
    assert_eq!(rig.pool.stats().in_use, cost_of(1, 4096));
}
