//! Changes to the copy-on-write tables, against each other and against writers.

use loom::thread::{self, JoinHandle};

use super::world::*;
use crate::accumulator::Accumulator;

on_all!([
    two_threads_create_one_partition_beside_a_stale_writer,
    two_threads_create_different_partitions_beside_a_stale_writer,
    two_threads_create_topics,
    a_writer_against_the_growth_of_its_topic,
]);

/// Makes sure that the partition exists, and sends to it.
fn create<A: Accumulator>(
    world: &World<A>,
    (topic, partition): (&'static str, u32),
    letter: &'static str,
) -> JoinHandle<()> {
    let (accumulator, now) = (world.accumulator.clone(), world.now);
    thread::spawn(move || {
        let mut writer = accumulator.add_topic(topic, partition + 1).unwrap();
        put(&mut writer, partition, letter, now);
    })
}

/// Sends "a" through the first table while two threads create these partitions and send "x" and
/// "y" to them. Returns each batch's letters, all sorted.
fn race<A: Accumulator>(first: (&'static str, u32), second: (&'static str, u32)) -> Vec<String> {
    let mut world = World::<A>::new(3);
    world.put("a");
    let creators = [create(&world, first, "x"), create(&world, second, "y")];
    world.put("a");
    join_all(creators);
    for (topic, partition) in [first, second] {
        assert!(world.accumulator.writer(topic).unwrap().partition_count() > partition);
    }
    let mut batches = Vec::from_iter(world.rest().iter().map(|b| b.replace("yx", "xy")));
    batches.sort();
    batches
}

fn two_threads_create_one_partition_beside_a_stale_writer<A: Accumulator>() {
    check(2, || {
        assert_eq!(race::<A>((TOPIC, 1), (TOPIC, 1)), ["aa", "xy"])
    });
}

fn two_threads_create_different_partitions_beside_a_stale_writer<A: Accumulator>() {
    check(2, || {
        assert_eq!(race::<A>((TOPIC, 1), (TOPIC, 2)), ["aa", "x", "y"])
    });
}

fn two_threads_create_topics<A: Accumulator>() {
    check(2, || {
        assert_eq!(race::<A>(("u", 0), ("u", 0)), ["aa", "xy"])
    });
    check(2, || {
        assert_eq!(race::<A>(("u", 0), ("v", 0)), ["aa", "x", "y"])
    });
}

/// A writer that sees the new count must find the new partition in the table.
fn a_writer_against_the_growth_of_its_topic<A: Accumulator>() {
    check(3, || {
        let mut world = World::<A>::new(2);
        let writer = world.spawn(|writer, now| {
            let last = writer.partition_count() - 1;
            put(writer, last, "a", now);
        });
        world.accumulator.add_topic(TOPIC, 2).unwrap();
        writer.join().unwrap();
        assert_eq!(world.rest(), ["a"]);
    });
}
