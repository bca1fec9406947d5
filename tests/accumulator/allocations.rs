//! Allocation follows batches, not records.

use batchwright::accumulator::{Accumulator, Settings};
use batchwright::record::Stamp;
use batchwright::{Header, Record};

use crate::rig::*;

on_all!([
    joining_a_batch_allocates_nothing,
    a_batch_allocates_only_for_its_bytes,
    an_append_that_names_no_writer_allocates_a_few_words,
]);

/// This thread's allocations, and their bytes.
fn allocated_by(work: impl FnOnce()) -> (u64, u64) {
    let counted = allocation_counter::measure(work);
    (counted.count_total, counted.bytes_total)
}

fn joining_a_batch_allocates_nothing<A: Accumulator>() {
    let mut rig = Rig::<A>::with(fixed_size(MIB), 32 * MIB, 1);
    let headers = [Header::new("trace", "7f3a")];
    let run = [Record::new(&[0; 100]).key("key").headers(&headers); 4];
    assert_ne!(allocated_by(|| drop(rig.send(None, "opens"))), (0, 0));
    rig.put(None, "makes the thread's seat, once in its life");
    let allocated = allocated_by(|| {
        for partition in [Some(0), None] {
            for _ in 0..500 {
                rig.put(partition, "with a result");
                let appended = rig.writer.append_run(partition, &run, &rig.now, PATIENCE);
                assert_eq!(appended.unwrap().deliveries().count(), 4);
            }
        }
    });
    assert_eq!(allocated, (0, 0));
}

/// With one record each, and with many.
fn a_batch_allocates_only_for_its_bytes<A: Accumulator>() {
    for (partitions, records_each) in [(200, 1), (4, 300)] {
        let mut rig = Rig::<A>::with(Settings::default(), 32 * MIB, partitions);
        let mut round = || {
            for n in 0..partitions * records_each {
                rig.put(n % partitions, [0; 100]);
            }
            rig.pass(MINUTE);
            while let Some(mut batch) = rig.drainer.take_ready(rig.now.instant) {
                batch.stamp(Stamp::NONE);
                batch.complete(Some(0), None);
            }
        };
        (0..4).for_each(|_| round());
        let (count, _) = allocated_by(|| (0..10).for_each(|_| round()));
        assert_eq!(count, 10 * u64::from(partitions));
    }
}

/// Its cost must not follow the partition's number.
fn an_append_that_names_no_writer_allocates_a_few_words<A: Accumulator>() {
    let rig = Rig::<A>::new(10_000);
    let append = || {
        drop(
            rig.accumulator
                .try_append(TOPIC, 9_999, &Record::new("x"), &rig.now),
        )
    };
    (0..2).for_each(|_| append());
    let (_, bytes) = allocated_by(append);
    assert!((1..100).contains(&bytes), "{bytes}");
}
