//! Writers that claim by addition and commit by a store, against each other and the drainer.

use loom::thread;

use super::world::*;
use crate::accumulator::{Accumulator, Writer};
use crate::pool::BufferPool;
use crate::record::{BatchHeader, Record, Stamp};
use crate::sync::STANDING_IN_FOR;

macro_rules! on_shared_batches {
    ($($model:ident),* $(,)?) => {
        on!(cas: CasAccumulator, [ $($model),*]);
        on!(lanes: LaneAccumulator, [ $($model),*]);
    };
}

on_shared_batches!(
    two_seated_writers_cross_the_limit,
    a_seated_writer_against_a_run,
    a_seated_writer_against_a_take,
    taking_a_seat_against_a_take,
    a_writer_that_has_moved_on_against_the_take_of_its_last_batch,
    a_seated_writer_against_a_sleeping_drainer,
    a_seated_writer_against_a_seal_that_wakes_the_drainer,
    the_claim_that_seals_against_a_take,
    two_seated_writers_raise_the_maximum_timestamp,
    a_claim_by_exchange_against_an_addition_and_a_take,
    an_opener_against_a_take,
);

/// Writers on the steady path into the open batch, to which each has sent its letter. The last one's
/// seat is that of the first thread to be spawned.
fn seated<A: Accumulator, const N: usize>(
    world: &mut World<A>,
    letters: [&str; N],
) -> [Writer<A>; N] {
    let mut writers = letters.map(|_| world.writer.clone());
    for writer in &mut writers {
        put(writer, 0, "..", world.now);
        assert_eq!(world.rest(), [".."]);
    }
    for (at, (writer, letter)) in writers.iter_mut().zip(letters).enumerate() {
        STANDING_IN_FOR.set((at == N - 1).then_some(1));
        put(writer, 0, letter, world.now);
    }
    STANDING_IN_FOR.set(None);
    writers
}

fn take<A: Accumulator>(world: &mut World<A>) -> Vec<String> {
    let partition = world.writer.partitions().remove(0);
    Vec::from_iter(world.drainer.take(&partition).map(deliver))
}

/// One claim fits, the next seals the batch, and the last only overshoots.
fn two_seated_writers_cross_the_limit<A: Accumulator>() {
    check(2, || {
        let mut world = World::<A>::new(3);
        let [mut own, other] = seated(&mut world, ["a", "x"]);
        let other = world.spawn_sending_by(other, "y");
        put(&mut own, 0, "bc", world.now);
        assert!(world.accumulator.queued_records() >= 4);
        other.join().unwrap();
        let batches = world.rest();
        assert_interleaves(&batches, &["abc", "axy"]);
        assert_eq!((batches[0].len(), batches[1].len()), (3, 2));
    });
}

fn a_seated_writer_against_a_run<A: Accumulator>() {
    check(3, || {
        let mut world = World::<A>::new(3);
        let [other] = seated(&mut world, ["a"]);
        let other = world.spawn_sending_by(other, "x");
        let run = ["b", "c"].map(Record::new);
        let count = world
            .writer
            .try_append_run(0, &run, &world.now)
            .unwrap()
            .count();
        other.join().unwrap();
        let expected: &[&str] = if count == 2 { &["abc", "x"] } else { &["axb"] };
        assert_eq!(world.rest(), expected);
    });
}

fn a_seated_writer_against_a_take<A: Accumulator>() {
    check(2, || {
        let mut world = World::<A>::new(3);
        let [writer] = seated(&mut world, ["a"]);
        let writer = world.spawn_sending_by(writer, "bc");
        let mut batches = take(&mut world);
        writer.join().unwrap();
        batches.extend(world.rest());
        assert_eq!(batches.concat(), "abc");
    });
}

fn taking_a_seat_against_a_take<A: Accumulator>() {
    check(2, || {
        let mut world = World::<A>::new(3);
        let writer = world.writer.clone();
        world.put("a");
        let writer = world.spawn_sending_by(writer, "bc");
        let mut batches = take(&mut world);
        writer.join().unwrap();
        batches.extend(world.rest());
        assert_eq!(batches.concat(), "abc");
    });
}

/// The drainer may learn that the writer has left only by finding it in another partition.
fn a_writer_that_has_moved_on_against_the_take_of_its_last_batch<A: Accumulator>() {
    check(2, || {
        let mut world = World::<A>::with(3, 2, 16);
        let [mut writer] = seated(&mut world, ["a"]);
        STANDING_IN_FOR.set(Some(1));
        put(&mut writer, 1, "xy", world.now);
        STANDING_IN_FOR.set(None);
        let now = world.now;
        let writer = thread::spawn(move || {
            put(&mut writer, 0, "b", now);
            put(&mut writer, 1, "z", now);
        });
        let mut batches = take(&mut world);
        writer.join().unwrap();
        batches.extend(world.rest());
        assert_interleaves(&batches, &["ab", "xyz"]);
    });
}

/// The writer's leaving and the drainer's asking may cross, and then only the timer is left.
fn a_seated_writer_against_a_sleeping_drainer<A: Accumulator>() {
    check(2, || {
        let mut world = World::<A>::new(3);
        let [writer] = seated(&mut world, ["a"]);
        let writer = world.spawn_sending_by(writer, "b");
        drop(world.accumulator.flush());
        let first = deliver(world.next_batch().unwrap());
        writer.join().unwrap();
        assert_eq!(first + &world.rest().concat(), "ab");
    });
}

/// The drainer sets the batch aside after it has asked for its deadline, which another partition's
/// linger leaves as it was.
fn a_seated_writer_against_a_seal_that_wakes_the_drainer<A: Accumulator>() {
    check(1, || {
        let mut world = World::<A>::with(2, 2, 8);
        let [writer] = seated(&mut world, ["a"]);
        put(&mut world.writer, 1, "z", world.now);
        let seated = world.spawn_sending_by(writer, "b");
        let sealer = world.spawn(|writer, now| put(writer, 0, "c", now));
        let mut batches = vec![deliver(world.next_batch().unwrap())];
        seated.join().unwrap();
        sealer.join().unwrap();
        batches.extend(world.rest());
        assert_interleaves(&batches, &["ab", "c", "z"]);
    });
}

/// The batch is sealed before its final size is known.
fn the_claim_that_seals_against_a_take<A: Accumulator>() {
    check(2, || {
        let mut world = World::<A>::new(2);
        let [writer] = seated(&mut world, ["a"]);
        world.put("b");
        let writer = world.spawn_sending_by(writer, "c");
        let mut batches = take(&mut world);
        writer.join().unwrap();
        batches.extend(world.rest());
        assert_eq!(batches, ["ab", "c"]);
    });
}

fn two_seated_writers_raise_the_maximum_timestamp<A: Accumulator>() {
    check(2, || {
        let mut world = World::<A>::new(4);
        let [mut own, mut other] = seated(&mut world, ["a", "x"]);
        let now = world.now;
        let later = move |by| Record::new("t").timestamp(now.unix_ms + by);
        let other = thread::spawn(move || other.try_append(0, &later(2), &now).unwrap().count());
        own.try_append(0, &later(1), &now).unwrap();
        if let Some(mut batch) = world.drainer.take(&own.partitions()[0]) {
            let header = BatchHeader::verify(&batch.stamp(Stamp::NONE)).unwrap();
            assert_eq!(
                header.max_timestamp - now.unix_ms,
                i64::from(header.record_count) - 2
            );
        }
        other.join().unwrap();
        world.rest();
    });
}

/// A value of 55 bytes has no nominal length.
fn a_claim_by_exchange_against_an_addition_and_a_take<A: Accumulator>() {
    check(2, || {
        let mut world = World::<A>::sized((256, 256), 1, BufferPool::new(16 * COST));
        world.put("abcdefg");
        let large = "L".repeat(55);
        let other = world.spawn(|writer, now| {
            writer
                .try_append(0, &Record::new(&[b'L'; 55]), &now)
                .unwrap();
        });
        world.put("h");
        let mut batches = take(&mut world);
        other.join().unwrap();
        batches.extend(world.rest());
        assert_interleaves(&batches, &["abcdefgh", &large]);
    });
}

/// The drainer comes for the sealed batch, and finds the next published with its record unwritten.
fn an_opener_against_a_take<A: Accumulator>() {
    check(2, || {
        let mut world = World::<A>::new(2);
        world.put("ab");
        let opener = world.spawn_sending("c");
        let mut batches = [take(&mut world), take(&mut world)].concat();
        drop(opener.join().unwrap());
        batches.extend(world.rest());
        assert_eq!(batches, ["ab", "c"]);
    });
}
