//! Where records go that may go anywhere.

use std::collections::BTreeSet;
use std::time::Duration;

use batchwright::Record;
use batchwright::accumulator::{Accumulator, Settings};

use crate::rig::*;

on_all!([
    a_flush_after_each_record_spreads_them_evenly,
    each_writer_fills_a_batch_of_its_own,
    short_lived_writers_still_batch_and_spread,
    a_slow_partition_gets_no_more_than_its_share,
    a_backlog_is_kept_in_few_partitions,
    a_short_pool_does_not_keep_a_writer_at_a_slow_partition,
    a_writer_moves_on_rather_than_be_refused_its_share,
    stalled_partitions_are_avoided_while_another_will_do,
    the_partition_count_is_followed_up_and_down,
]);

fn partition_of<A: Accumulator>(rig: &mut Rig<A>) -> usize {
    let appended = rig
        .writer
        .try_append(None, &Record::new(&[0; 50]), &rig.now);
    appended.unwrap().receipt().partition as usize
}

fn a_flush_after_each_record_spreads_them_evenly<A: Accumulator>() {
    let settings = Settings {
        first_keyless_partition: 6,
        ..long_linger()
    };
    let mut rig = Rig::<A>::with(settings, MIB, 4);
    for n in 0..400 {
        assert_eq!(partition_of(&mut rig), (6 + n) % 4);
        acknowledge(rig.flushed());
    }
}

fn each_writer_fills_a_batch_of_its_own<A: Accumulator>() {
    let mut rig = Rig::<A>::new(8);
    let mut other = rig.writer.clone();
    for _ in 0..50 {
        rig.put(None, "a");
        other.try_append(None, &Record::new("b"), &rig.now).unwrap();
    }
    let found: Vec<_> = rig.flushed().iter_mut().map(texts).collect();
    assert_eq!(found, [["a"; 50], ["b"; 50]]);
}

fn short_lived_writers_still_batch_and_spread<A: Accumulator>() {
    // Sixteen of these records fill a batch.
    let mut rig = Rig::<A>::with(fixed_size(1024), MIB, 4);
    for _ in 0..16 * 40 {
        let record = Record::new(&[0; 50]);
        let accumulator = &rig.accumulator;
        drop(
            accumulator
                .try_append(TOPIC, None, &record, &rig.now)
                .unwrap(),
        );
    }
    let mut batches = [0; 4];
    for batch in rig.flushed() {
        assert_eq!(batch.record_count(), 16);
        batches[batch.partition().index() as usize] += 1;
    }
    assert_eq!(batches, [10; 4]);
}

fn a_slow_partition_gets_no_more_than_its_share<A: Accumulator>() {
    let mut rig = Rig::<A>::with(Settings::default(), 32 * MIB, 4);
    let mut records = [0; 4];
    for millisecond in 1..=4000 {
        records[partition_of(&mut rig)] += 1;
        rig.pass(Duration::from_millis(1));
        let mut batches = Vec::new();
        let slow_is_free = millisecond % 200 == 0;
        rig.drainer.drain(
            rig.now.instant,
            MIB,
            |partition| partition.index() != 0 || slow_is_free,
            &mut batches,
        );
        acknowledge(batches);
    }
    assert!((1..=1000).contains(&records[0]), "{records:?}");
    assert!(records[1..].iter().all(|n| *n >= 1000), "{records:?}");
}

fn a_backlog_is_kept_in_few_partitions<A: Accumulator>() {
    let mut rig = Rig::<A>::with(Settings::default(), MIB, 100);
    let _backlog = rig.pool.try_take(MIB / 8 * 5).unwrap();
    // They take 20 lingers, and several buffers.
    let used = BTreeSet::from_iter((0..1000).map(|_| {
        rig.pass(Duration::from_micros(100));
        partition_of(&mut rig)
    }));
    assert_eq!(used.len(), 1, "{used:?}");
    rig.pass(Duration::from_millis(100));
    assert!(!used.contains(&partition_of(&mut rig)));
}

fn a_short_pool_does_not_keep_a_writer_at_a_slow_partition<A: Accumulator>() {
    let mut rig = Rig::<A>::with(Settings::default(), MIB, 4);
    let _backlog = rig.pool.try_take(MIB / 8 * 5).unwrap();
    let first = partition_of(&mut rig);
    let _unanswered = rig.flushed();
    assert_ne!(partition_of(&mut rig), first);
}

fn a_writer_moves_on_rather_than_be_refused_its_share<A: Accumulator>() {
    let mut rig = Rig::<A>::with(Settings::default(), MIB, 4);
    let _backlog = rig.pool.try_take(MIB / 16 * 15).unwrap();
    // One partition may not have all of the 64 KiB that are left.
    let mut append = || {
        let appended = (rig.writer).try_append(None, &Record::new(&[0; 1000]), &rig.now);
        appended.unwrap().receipt().partition
    };
    let first = append();
    let stayed = (1..).take_while(|_| append() == first).count();
    assert!(stayed > 20, "{stayed}");
}

fn stalled_partitions_are_avoided_while_another_will_do<A: Accumulator>() {
    let mut rig = Rig::<A>::new(20);
    let partitions = rig.writer.partitions();
    partitions[..18].iter().for_each(|p| p.set_stalled(true));
    for n in 0..10 {
        assert_eq!(partition_of(&mut rig), 18 + n % 2);
        acknowledge(rig.flushed());
    }
    partitions.iter().for_each(|p| p.set_stalled(true));
    rig.put(None, "accepted all the same");
    assert_eq!(rig.flushed().len(), 1);
}

fn the_partition_count_is_followed_up_and_down<A: Accumulator>() {
    let mut rig = Rig::<A>::new(1);
    partition_of(&mut rig);
    acknowledge(rig.flushed());
    rig.accumulator.add_topic(TOPIC, 3).unwrap();
    assert_eq!(partition_of(&mut rig), 1);
    rig.accumulator.set_partition_count(TOPIC, 1).unwrap();
    assert_eq!(partition_of(&mut rig), 0);
    assert_eq!(rig.flushed().len(), 2);
}
