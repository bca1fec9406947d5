//! Allocation follows batches, not records.

use batchwright::accumulator::Accumulator;
use batchwright::record::Stamp;
use batchwright::{Header, Record};

use crate::rig::*;

on_all!([
    joining_a_batch_allocates_nothing,
    a_batch_costs_a_few_small_allocations,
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
    rig.put(None, "makes the writer's seat, once in its life");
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

fn a_batch_costs_a_few_small_allocations<A: Accumulator>() {
    let mut rig = Rig::<A>::with(fixed_size(16 << 10), MIB, 4);
    let mut pump = || {
        let mut batches = 0;
        for n in 0..20_000 {
            let appended = rig
                .writer
                .try_append(n % 4, &Record::new(&[0; 100]), &rig.now);
            if appended.unwrap().filled_batch() {
                let mut batch = rig.drainer.take_ready(rig.now.instant).unwrap();
                batch.stamp(Stamp::NONE);
                batch.complete(Some(0), None);
                batches += 1;
            }
        }
        batches
    };
    pump();
    let mut batches = 0;
    let (count, bytes) = allocated_by(|| batches = pump());
    assert!(batches > 100);
    assert!(count <= 5 * batches, "{count} for {batches} batches");
    assert!(bytes <= 1024 * batches, "{bytes} for {batches} batches");
}
