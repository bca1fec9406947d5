//! When a batch is ready, whose turn it is, and when the drainer is woken.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use batchwright::accumulator::{Accumulator, Settings, TopicPartition};
use batchwright::{Now, Record};

use crate::rig::*;

on_all!([
    linger_runs_from_the_first_record_on_the_steady_clock,
    a_ready_batch_keeps_filling,
    a_shortage_of_memory_ends_every_linger,
    backlogged_partitions_take_turns,
    a_muted_partition_is_asked_about_once_and_keeps_its_turn,
    lingering_batches_ride_along_within_the_byte_limit,
    one_partition_or_the_expired_batches_can_be_taken_early,
    a_sleeping_drainer_is_woken_only_on_edges,
    a_blocked_drainer_needs_no_timer_to_notice_a_record,
    a_panic_while_choosing_loses_no_batch,
]);

const LINGER: Duration = Duration::from_millis(5);
const MILLISECOND: Duration = Duration::from_millis(1);

fn short_linger<A: Accumulator>(partitions: u32) -> Rig<A> {
    let settings = Settings {
        linger: LINGER,
        ..Settings::default()
    };
    Rig::with(settings, MIB, partitions)
}

/// Three full batches in each partition.
fn backlogged<A: Accumulator>(partitions: u32) -> Rig<A> {
    let mut rig = Rig::<A>::with(fixed_size(256), MIB, partitions);
    for partition in 0..partitions {
        for _ in 0..3 {
            rig.put(partition, [0; 185]);
        }
    }
    rig
}

fn request<A: Accumulator>(
    rig: &mut Rig<A>,
    max_bytes: usize,
    choose: impl FnMut(&TopicPartition) -> bool,
) -> Vec<u32> {
    let mut batches = Vec::new();
    rig.drainer
        .drain(rig.now.instant, max_bytes, choose, &mut batches);
    partitions_of(&batches)
}

fn linger_runs_from_the_first_record_on_the_steady_clock<A: Accumulator>() {
    let mut rig = short_linger::<A>(1);
    assert_eq!(rig.drainer.next_deadline(rig.now.instant), None);
    let opened_at = rig.now.instant;
    for wall_clock_step in [0, 3_600_000, -7_200_000, 0, 0] {
        rig.now.unix_ms += wall_clock_step;
        rig.put(0, "x");
        assert!(rig.ready().is_empty());
        let deadline = rig.drainer.next_deadline(rig.now.instant);
        assert_eq!(deadline, Some(opened_at + LINGER));
        rig.pass(MILLISECOND);
    }
    let batch = rig.ready().remove(0);
    assert_eq!((batch.record_count(), batch.opened_at()), (5, opened_at));
    assert_eq!(rig.drainer.next_deadline(rig.now.instant), None);
}

fn a_ready_batch_keeps_filling<A: Accumulator>() {
    let mut rig = short_linger::<A>(1);
    rig.put(0, "a");
    rig.pass(LINGER);
    let (_, _, is_ready) = rig.drainer.pending(rig.now.instant).next().unwrap();
    assert!(is_ready && request(&mut rig, MIB, |_| false).is_empty());
    // A batch that was seen ready and left must not make the drainer spin.
    assert_eq!(rig.drainer.next_deadline(rig.now.instant), None);
    rig.put(0, "b");
    assert_eq!(texts(&mut rig.ready()[0]), ["a", "b"]);
}

fn a_shortage_of_memory_ends_every_linger<A: Accumulator>() {
    let mut rig = Rig::<A>::with(fixed_size(1024), cost_of(4, 1024), 5);
    for partition in 0..4 {
        rig.put(partition, "x");
    }
    assert!(rig.ready().is_empty());
    let drainer = rig.put_drainer_to_sleep();
    rig.try_send(4, "x").unwrap_err();
    assert_eq!(drainer.wakes(), 1);
    assert_eq!(rig.ready().len(), 4);

    rig.put(4, "x");
    assert!(rig.ready().is_empty(), "the shortage is over");
    let mut waiter = rig.pool.take_async(rig.pool.budget());
    assert!(Task::new().poll(&mut waiter).is_pending());
    assert_eq!(rig.ready().len(), 1);
}

fn backlogged_partitions_take_turns<A: Accumulator>() {
    let mut rig = backlogged::<A>(4);
    let mut served = [Vec::new(), Vec::new()];
    for _ in 0..6 {
        for broker in [0, 1] {
            // A limit below one batch: the first is taken all the same.
            let batches = request(&mut rig, 1, |partition| partition.index() % 2 == broker);
            served[broker as usize].extend(batches);
        }
    }
    assert_eq!(served, [[0, 2, 0, 2, 0, 2], [1, 3, 1, 3, 1, 3]]);
}

fn a_muted_partition_is_asked_about_once_and_keeps_its_turn<A: Accumulator>() {
    let mut rig = backlogged::<A>(3);
    let mut asked = Vec::new();
    let served = request(&mut rig, MIB, |partition| {
        asked.push(partition.index());
        partition.index() != 1
    });
    assert_eq!((asked, served), (vec![0, 1, 2], vec![0, 2]));
    assert_eq!(request(&mut rig, MIB, |_| true), [1, 0, 2]);
}

fn lingering_batches_ride_along_within_the_byte_limit<A: Accumulator>() {
    let mut rig = Rig::<A>::with(fixed_size(256), MIB, 4);
    for partition in 1..4 {
        rig.put(partition, [0; 32]); // 100 bytes as a batch.
    }
    assert!(request(&mut rig, MIB, |_| true).is_empty());
    rig.put(0, [0; 186]); // 256 bytes, and full.
    let served = request(&mut rig, 456, |_| true);
    assert_eq!((served[0], served.len()), (0, 3));
    assert!(rig.ready().is_empty());
    assert_eq!(rig.flushed().len(), 1);
}

fn one_partition_or_the_expired_batches_can_be_taken_early<A: Accumulator>() {
    let mut rig = backlogged::<A>(2);
    let cutoff = rig.now.instant;
    rig.pass(MILLISECOND);
    rig.put(1, "young");
    let mut expired = Vec::new();
    rig.drainer.take_expired(cutoff, &mut expired);
    assert_eq!(partitions_of(&expired), [0, 0, 0, 1, 1, 1]);

    let partitions = rig.writer.partitions();
    let of_another_accumulator = &Rig::<A>::new(2).writer.partitions()[1];
    assert!(rig.drainer.take(&partitions[0]).is_none());
    assert!(rig.drainer.take(of_another_accumulator).is_none());
    let mut young = rig.drainer.take(&partitions[1]).unwrap();
    assert_eq!(texts(&mut young), ["young"]);
}

fn a_sleeping_drainer_is_woken_only_on_edges<A: Accumulator>() {
    let mut rig = Rig::<A>::with(fixed_size(256), MIB, 2);
    let drainer = rig.put_drainer_to_sleep();
    rig.put(0, "starts a linger");
    assert_eq!(drainer.wakes(), 1);

    let drainer = rig.put_drainer_to_sleep();
    rig.put(0, "joins a batch");
    rig.put(1, "lingers until after the running deadline");
    assert_eq!(drainer.wakes(), 0);
    rig.put(0, [0; 170]);
    assert_eq!(drainer.wakes(), 1);
    assert_eq!(partitions_of(&rig.ready()), [0]);

    let drainer = rig.put_drainer_to_sleep();
    drop(rig.accumulator.flush());
    assert_eq!((drainer.wakes(), rig.ready().len()), (1, 2));

    let drainer = rig.put_drainer_to_sleep();
    rig.accumulator.close();
    assert_eq!(drainer.wakes(), 1);
}

/// Each record is sent as the drainer goes to sleep with no deadline, so a lost wake-up is for good.
fn a_blocked_drainer_needs_no_timer_to_notice_a_record<A: Accumulator>() {
    let linger = Duration::from_micros(200);
    let settings = Settings {
        linger,
        ..Settings::default()
    };
    let mut rig = Rig::<A>::with(settings, MIB, 2);
    let drainer = std::thread::spawn(move || {
        while let Some(batch) = rig.drainer.next_batch() {
            assert!(batch.opened_at().elapsed() >= linger);
            batch.complete(Some(0), None);
        }
    });
    let mut random = fastrand::Rng::with_seed(1);
    for n in 0..300 {
        (0..random.u32(..2000)).for_each(|_| std::hint::spin_loop());
        let appended = rig
            .writer
            .try_append(n % 2, &Record::new("x"), &Now::read());
        let result = appended.unwrap().delivery().wait_timeout(PATIENCE);
        result.expect("the drainer slept on").unwrap();
    }
    rig.accumulator.close();
    drainer.join().unwrap();
}

fn a_panic_while_choosing_loses_no_batch<A: Accumulator>() {
    let mut rig = backlogged::<A>(4);
    let choose = |partition: &TopicPartition| match partition.index() {
        2 => panic!("a bug in the caller"),
        other => other == 1,
    };
    catch_unwind(AssertUnwindSafe(|| request(&mut rig, MIB, choose))).unwrap_err();
    let mut left = std::mem::ManuallyDrop::new(rig); // Its drop would wait for a lost batch.
    assert_eq!(left.ready().len(), 11);
    drop(std::mem::ManuallyDrop::into_inner(left));
}
