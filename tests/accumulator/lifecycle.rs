//! Flush, close, retiring a topic, and dropping things.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use batchwright::accumulator::Accumulator;
use batchwright::{ErrorKind, Now, Record};

use crate::rig::*;

on_all!([
    a_flush_waits_for_earlier_records_only,
    a_flush_waits_for_batches_that_finish_out_of_order,
    a_flush_waits_for_every_piece_of_a_split,
    flushes_cost_no_batch_and_no_list,
    idle_topics_cost_a_flush_and_a_drop_nothing,
    close_refuses_records_and_hands_over_the_rest,
    the_first_send_to_a_topic_may_race_with_close,
    dropping_the_drainer_fails_what_is_inside,
    a_backlog_of_100_000_batches_can_be_dropped,
    a_topic_is_retired_only_once_its_records_have_results,
    lost_partitions_still_give_up_their_batches,
]);

fn a_flush_waits_for_earlier_records_only<A: Accumulator>() {
    let mut rig = Rig::<A>::new(2);
    rig.accumulator.flush().wait(Duration::ZERO).unwrap();
    rig.put(0, "before");
    rig.put(1, "before");
    let (task, mut flush) = (Task::new(), rig.accumulator.flush());
    let mut batches = rig.ready();
    rig.put(0, "after");
    assert!(rig.ready().is_empty());
    batches.pop().unwrap().complete(Some(0), None);
    assert!(task.poll(&mut flush).is_pending());
    drop(batches); // A failure is a result too.
    assert_eq!(task.wakes(), 1);
    task.finish(&mut flush);
    assert_eq!(rig.accumulator.queued_records(), 1);
    let late = rig.accumulator.flush().wait(Duration::from_millis(1));
    assert_error(late, ErrorKind::TimedOut, "flush");
}

fn a_flush_waits_for_batches_that_finish_out_of_order<A: Accumulator>() {
    let mut rig = Rig::<A>::with(fixed_size(256), MIB, 1);
    for _ in 0..3 {
        rig.put(0, [0; 180]);
    }
    let (task, mut flush) = (Task::new(), rig.accumulator.flush());
    for batch in rig.ready().into_iter().rev() {
        assert!(task.poll(&mut flush).is_pending());
        batch.complete(Some(0), None);
    }
    assert_eq!(task.wakes(), 1);
    task.finish(&mut flush);
}

fn a_flush_waits_for_every_piece_of_a_split<A: Accumulator>() {
    let mut rig = Rig::<A>::new(1);
    let deliveries: Vec<_> = (0..100).map(|_| rig.send(0, "x")).collect();
    let (task, mut flush) = (Task::new(), rig.accumulator.flush());
    let mut pieces = rig.ready();
    while let Some(mut piece) = pieces.pop() {
        assert!(task.poll(&mut flush).is_pending());
        let half = piece.record_count() / 2;
        match piece.split_off(|index| index >= half).unwrap() {
            Some(tail) => pieces.extend([tail, piece]),
            None => {
                let offset = piece.receipt_indexes().next().map(i64::from);
                piece.complete(offset, None);
            }
        }
    }
    task.finish(&mut flush);
    assert!(deliveries.iter().map(offset_of).eq((0..100).map(Some)));
}

fn flushes_cost_no_batch_and_no_list<A: Accumulator>() {
    let mut rig = Rig::<A>::new(5000);
    let mut flushes = Vec::with_capacity(10_000);
    (0..5000).for_each(|partition| rig.put(partition, "x"));
    let in_use = rig.pool.stats().in_use;
    let allocated = allocation_counter::measure(|| {
        for task in 0..10_000 {
            rig.put(task % 5000, "x");
            flushes.push(rig.accumulator.flush());
        }
    });
    assert!(allocated.bytes_max < 4096, "{allocated:?}");
    assert_eq!(rig.pool.stats().in_use, in_use);
    let (task, mut batches) = (Task::new(), rig.ready());
    assert_eq!(batches.len(), 5000);
    let last = batches.swap_remove(1234);
    acknowledge(batches);
    assert!(
        flushes
            .iter_mut()
            .all(|flush| task.poll(flush).is_pending())
    );
    drop(last);
    assert_eq!(task.wakes(), 10_000);
}

/// A visit to each topic for each call would take minutes.
fn idle_topics_cost_a_flush_and_a_drop_nothing<A: Accumulator>() {
    let mut rig = Rig::<A>::with(fixed_size(0), 32 * MIB, 1);
    for topic in 0..10_000 {
        rig.accumulator.add_topic(&topic.to_string(), 1).unwrap();
    }
    for _ in 0..30_000 {
        rig.put(0, "x");
        drop(rig.accumulator.flush());
    }
    drop(rig.drainer);
    assert_eq!(rig.pool.stats().in_use, 0);
}

fn close_refuses_records_and_hands_over_the_rest<A: Accumulator>() {
    let mut rig = Rig::<A>::new(2);
    rig.put(0, "accepted");
    rig.accumulator.close();
    rig.accumulator.close();
    for partition in [Some(0), Some(1), None] {
        assert_error(rig.try_send(partition, "x"), ErrorKind::Closed, "closed");
    }
    let refused = rig.accumulator.add_topic("other", 1);
    assert_error(refused, ErrorKind::Closed, "closed");
    assert!(!rig.drainer.is_finished());
    assert_eq!(texts(&mut rig.drainer.next_batch().unwrap()), ["accepted"]);
    assert!(rig.drainer.is_finished() && rig.drainer.next_batch().is_none());
}

fn the_first_send_to_a_topic_may_race_with_close<A: Accumulator>() {
    for _ in 0..200 {
        let mut rig = Rig::<A>::new(1);
        let start = Barrier::new(2);
        let (sent, drained) = thread::scope(|scope| {
            let sender = scope.spawn(|| {
                start.wait();
                let mut writer = rig.accumulator.add_topic("new", 1)?;
                let appended = writer.try_append(0, &Record::new("x"), &Now::read())?;
                Ok(appended.delivery())
            });
            start.wait();
            rig.accumulator.close();
            let drained: Vec<_> = std::iter::from_fn(|| rig.drainer.next_batch()).collect();
            (sender.join().unwrap(), drained)
        });
        assert_eq!(drained.len(), usize::from(sent.is_ok()));
        acknowledge(drained);
        match sent {
            Ok(delivery) => assert_eq!(offset_of(&delivery), Some(0)),
            refused => assert_error(refused, ErrorKind::Closed, "closed"),
        }
        assert_eq!(rig.pool.stats().in_use, 0);
    }
}

fn dropping_the_drainer_fails_what_is_inside<A: Accumulator>() {
    let mut rig = Rig::<A>::new(2);
    let deliveries = [rig.send(0, "a"), rig.send(1, "b")];
    let flush = rig.accumulator.flush();
    drop(rig.drainer);
    for delivery in deliveries {
        assert_error(delivery.wait(), ErrorKind::Abandoned, TOPIC);
    }
    flush.wait(Duration::ZERO).unwrap();
    let refused = rig.writer.try_append(0, &Record::new("x"), &rig.now);
    assert_error(refused, ErrorKind::Closed, "closed");
    assert_eq!(rig.pool.stats().in_use, 0);
}

fn a_backlog_of_100_000_batches_can_be_dropped<A: Accumulator>() {
    let mut rig = Rig::<A>::with(fixed_size(0), 80 * MIB, 1);
    let last = (0..100_000)
        .map(|_| rig.send(0, "x"))
        .reduce(|_, next| next);
    let pool = rig.pool.clone();
    drop(rig);
    assert_error(last.unwrap().wait(), ErrorKind::Abandoned, TOPIC);
    assert_eq!(pool.stats().in_use, 0);
}

fn a_topic_is_retired_only_once_its_records_have_results<A: Accumulator>() {
    let mut rig = Rig::<A>::new(2);
    let slots = |writer: &batchwright::accumulator::Writer<A>| {
        let mut slots: Vec<_> = writer.partitions().iter().map(|p| p.slot()).collect();
        slots.sort_unstable();
        slots
    };
    rig.put(1, "x");
    assert!(!rig.drainer.retire_topic(TOPIC));
    let batch = rig.only_batch();
    assert!(!rig.drainer.retire_topic(TOPIC));
    batch.complete(Some(0), None);
    assert!(rig.drainer.retire_topic(TOPIC) && rig.drainer.retire_topic(TOPIC));
    assert_error(rig.try_send(1, "x"), ErrorKind::UnknownTopic, "retired");

    let fresh = rig.accumulator.add_topic(TOPIC, 2).unwrap();
    assert_eq!(slots(&fresh), slots(&rig.writer));
    rig.writer = fresh;
    rig.put(0, "a");
    rig.put(1, "b");
    let mut found: Vec<_> = rig.flushed().iter_mut().flat_map(texts).collect();
    found.sort();
    assert_eq!(found, ["a", "b"]);
}

fn lost_partitions_still_give_up_their_batches<A: Accumulator>() {
    let mut rig = Rig::<A>::new(4);
    rig.put(3, "stranded");
    rig.accumulator.set_partition_count(TOPIC, 2).unwrap();
    assert_eq!(rig.writer.partitions().len(), 2);
    assert_error(rig.try_send(3, "x"), ErrorKind::UnknownPartition, "0 to 1");
    assert_eq!(texts(&mut rig.only_batch()), ["stranded"]);
}
