//! A batch that moves to a larger buffer, against other writers and the drainer.

use super::world::*;
use crate::accumulator::{Accumulator, SealReason};
use crate::pool::BufferPool;
use crate::record::Record;

on_all!([
    two_writers_outgrow_a_buffer,
    growth_against_a_take,
    a_run_against_the_last_place_in_a_buffer,
    a_writer_in_the_outgrown_buffer_against_a_take,
]);

/// The first buffer has room for eight letters, and has these.
fn holding<A: Accumulator>(letters: &str) -> World<A> {
    let mut world = World::<A>::sized((BUFFER, 2 * BUFFER), 1, BufferPool::new(16 * COST));
    world.put(letters);
    world
}

fn two_writers_outgrow_a_buffer<A: Accumulator>() {
    check(2, || {
        let mut world = holding::<A>("abcdefgh");
        let other = world.spawn_sending("x");
        let deliveries = [(b'i', world.send("i")), (b'x', other.join().unwrap())];
        let first = world.drainer.take(&world.writer.partitions()[0]).unwrap();
        let is_whole = first.record_count() == 10;
        assert_eq!(is_whole, first.seal_reason() != SealReason::PausedWriter);
        let batches = [vec![deliver(first)], world.rest()].concat();
        assert_interleaves(&batches, &["abcdefghi", "hx"]);
        for (letter, delivery) in deliveries {
            let offset = delivery.wait().unwrap().offset().unwrap() as usize;
            assert_eq!(batches[offset / 10].as_bytes()[offset % 10], letter);
        }
    });
}

fn growth_against_a_take<A: Accumulator>() {
    check(2, || {
        let mut world = holding::<A>("abcdefgh");
        let writer = world.spawn_sending("i");
        let due = world.drainer.take_ready(world.now.instant + LINGER);
        let mut batches = Vec::from_iter(due.map(deliver));
        let offset = writer.join().unwrap();
        batches.extend(world.rest());
        assert_eq!(batches.concat(), "abcdefghi");
        assert_eq!(
            offset.wait().unwrap().offset(),
            Some(if batches.len() == 1 { 8 } else { 10 })
        );
    });
}

/// The run is sized for the last place, and may lose it before its claim.
fn a_run_against_the_last_place_in_a_buffer<A: Accumulator>() {
    check(2, || {
        let mut world = holding::<A>("abcdefg");
        let other = world.spawn_sending("x");
        let run = ["h", "i"].map(Record::new);
        let count = world
            .writer
            .try_append_run(0, &run, &world.now)
            .unwrap()
            .count();
        drop(other.join().unwrap());
        assert_interleaves(&world.rest(), &[&"abcdefghi"[..7 + count], "gx"]);
    });
}

/// Its record must be there to be copied, though the newest buffer has nobody inside.
fn a_writer_in_the_outgrown_buffer_against_a_take<A: Accumulator>() {
    check(2, || {
        let mut world = holding::<A>("abcdefg");
        let other = world.spawn_sending("x");
        world.put("h");
        let due = world.drainer.take_ready(world.now.instant + LINGER);
        let mut batches = Vec::from_iter(due.map(deliver));
        drop(other.join().unwrap());
        batches.extend(world.rest());
        assert_interleaves(&batches, &["abcdefgh", "gx"]);
    });
}
