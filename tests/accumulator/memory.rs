//! How partitions share the pool.

use batchwright::accumulator::Accumulator;
use batchwright::pool::BufferPool;
use batchwright::{ErrorKind, Record};

use crate::rig::*;

on_all!([
    five_thousand_partitions_fit_in_32_mib,
    one_partition_cannot_take_the_pool,
    stalled_partitions_leave_a_reserve,
    a_stalled_waiter_is_served_before_a_later_one_that_does_not_fit,
    a_waiter_that_missed_its_grant_is_judged_afresh,
    idle_writers_and_unread_results_pin_no_memory,
    accumulators_share_a_pool,
]);

fn five_thousand_partitions_fit_in_32_mib<A: Accumulator>() {
    let mut rig = Rig::<A>::with(long_linger(), 32 * MIB, 5000);
    for _ in 0..2 {
        for n in 0..5 * 5000 {
            rig.put(n % 5000, [0; 100]);
        }
        assert!(rig.ready().is_empty(), "a batch left before its linger");
        let batches = rig.flushed();
        assert!(batches.iter().all(|batch| batch.record_count() == 5));
        assert_eq!(batches.len(), 5000);
    }
}

fn one_partition_cannot_take_the_pool<A: Accumulator>() {
    let mut rig = Rig::<A>::with(long_linger(), MIB, 2);
    rig.fill(0, &[0; 1000]);
    let held = rig.pool.stats().in_use;
    assert!((MIB / 2..MIB * 9 / 10).contains(&held), "{held}");
    assert_error(rig.try_send(0, [0; 1000]), ErrorKind::PoolFull, "its share");
    assert!(rig.fill(1, &[0; 1000]) > 50);
}

fn stalled_partitions_leave_a_reserve<A: Accumulator>() {
    let mut rig = Rig::<A>::with(long_linger(), MIB, 101);
    let partitions = rig.writer.partitions();
    for stalled in &partitions[..100] {
        stalled.set_stalled(true);
        rig.fill(stalled.index(), &[0; 1000]);
    }
    assert!(rig.pool.stats().in_use <= MIB - MIB / 8);

    // One that waits holds nobody up, and proceeds as soon as it is no longer stalled.
    let (task, mut waiter, now) = (Task::new(), rig.writer.clone(), rig.now);
    let record = [Record::new(&[0; 50_000])];
    let mut waiting = Box::pin(waiter.append_async(99, &record, || now, PATIENCE));
    assert!(task.poll(&mut waiting).is_pending());
    for _ in 0..2000 {
        rig.put(100, [0; 1000]);
        let batch = rig.drainer.take(&partitions[100]).unwrap();
        batch.complete(Some(0), None);
    }
    assert_eq!(task.wakes(), 0);
    partitions[99].set_stalled(false);
    assert_eq!(task.wakes(), 1);
    task.finish(&mut waiting).unwrap();
}

fn a_stalled_waiter_is_served_before_a_later_one_that_does_not_fit<A: Accumulator>() {
    let mut rig = Rig::<A>::with(long_linger(), MIB, 1);
    let [_half, rest] = [(); 2].map(|()| rig.pool.try_take(MIB / 2).unwrap());
    rig.writer.partitions()[0].set_stalled(true);
    let (task, record, now) = (Task::new(), [Record::new("x")], rig.now);
    let mut first = Box::pin(rig.writer.append_async(0, &record, || now, PATIENCE));
    let mut later = rig.pool.take_async(MIB * 5 / 8);
    assert!(task.poll(&mut first).is_pending() && task.poll(&mut later).is_pending());
    drop(rest);
    task.finish(&mut first).unwrap();
}

fn a_waiter_that_missed_its_grant_is_judged_afresh<A: Accumulator>() {
    let mut rig = Rig::<A>::with(long_linger(), MIB, 1);
    let (everything, partition) = (rig.pool.try_take(MIB), rig.writer.partitions().remove(0));
    partition.set_stalled(true);
    let (task, record, now) = (Task::new(), [Record::new("x")], rig.now);
    let mut waiting = Box::pin(rig.writer.append_async(0, &record, || now, PATIENCE));
    assert!(task.poll(&mut waiting).is_pending());
    drop(everything);
    rig.pool.tick(now.instant);
    rig.pool.tick(now.instant + MINUTE);
    let _most = rig.pool.try_take(MIB - MIB / 16).unwrap();
    partition.set_stalled(false);
    task.finish(&mut waiting).unwrap();
}

fn idle_writers_and_unread_results_pin_no_memory<A: Accumulator>() {
    const BUDGET: usize = 16 << 10;
    let mut rig = Rig::<A>::with(long_linger(), BUDGET, 3);
    let mut kept = Vec::new();
    while kept.len() < 100 * BUDGET / 1000 {
        let mut writer = rig.writer.clone();
        let sent = writer.try_append(None, &Record::new(&[0; 1000]), &rig.now);
        match sent.map(|appended| appended.delivery()) {
            Ok(delivery) => kept.push((writer, delivery)),
            Err(_) => {
                let batches = rig.ready();
                assert!(!batches.is_empty(), "the pool is full of nothing");
                acknowledge(batches);
            }
        }
    }
    acknowledge(rig.flushed());
    assert_eq!(rig.accumulator.queued_records(), 0);
    assert_eq!(rig.pool.stats().in_use, 0);
}

fn accumulators_share_a_pool<A: Accumulator>() {
    let pool = BufferPool::new(1024);
    let [mut first, mut second] = [(); 2].map(|()| Rig::<A>::on(fixed_size(1024), pool.clone(), 1));
    first.put(0, "lingers");
    let drainer = first.put_drainer_to_sleep();
    assert_error(second.try_send(0, "x"), ErrorKind::PoolFull, "1024 bytes");
    assert_eq!(drainer.wakes(), 1);
    assert_eq!(first.ready().len(), 1);

    drop(first);
    second.put(0, "outlives its neighbour");
    assert_eq!(second.accumulator.pool().stats().in_use, 1024);
}
