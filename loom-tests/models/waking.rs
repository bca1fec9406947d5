//! The drainer going to sleep against whatever should wake it. No linger ends here, so a lost
//! wake-up is a deadlock.

use loom::thread;

use super::world::*;
use crate::accumulator::Accumulator;
use crate::record::Record;

on_all!([
    sleep_against_the_start_of_a_linger,
    sleep_on_a_linger_against_a_batch_filling,
    sleep_against_the_last_writer_out_of_a_sealed_batch,
    sleep_against_a_flush,
    sleep_on_a_linger_against_a_flush_that_overtakes_an_opener,
    sleep_against_two_partitions_filling,
    sleep_against_a_writer_waiting_for_memory,
]);

fn sleep_against_the_start_of_a_linger<A: Accumulator>() {
    check(3, || {
        let mut world = World::<A>::new(2);
        let writer = world.spawn_sending("a");
        let deadline = loop {
            match world.drainer.next_deadline(world.now.instant) {
                Some(deadline) => break deadline,
                None => sleep(&mut world.drainer, world.now),
            }
        };
        assert_eq!(deadline, world.now.instant + LINGER);
        drop(writer.join().unwrap());
        assert_eq!(world.rest(), ["a"]);
    });
}

fn sleep_on_a_linger_against_a_batch_filling<A: Accumulator>() {
    check(2, || {
        let mut world = World::<A>::new(2);
        world.put("ab");
        let writer = world.spawn_sending("c");
        assert_eq!(deliver(world.next_batch().unwrap()), "ab");
        drop(writer.join().unwrap());
        assert_eq!(world.rest(), ["c"]);
    });
}

/// The drainer may seal the flushed batch with the writer still inside.
fn sleep_against_the_last_writer_out_of_a_sealed_batch<A: Accumulator>() {
    check(2, || {
        let mut world = World::<A>::new(3);
        world.put("a");
        let writer = world.spawn_sending("b");
        drop(world.accumulator.flush());
        let first = deliver(world.next_batch().unwrap());
        drop(writer.join().unwrap());
        assert_eq!(first + &world.rest().concat(), "ab");
    });
}

fn sleep_against_a_flush<A: Accumulator>() {
    check_with(TICKETS, 3, || {
        let mut world = World::<A>::new(2);
        let delivery = world.send("a");
        let accumulator = world.accumulator.clone();
        let flusher = thread::spawn(move || {
            accumulator.flush().wait(FOREVER).unwrap();
            assert!(delivery.try_result().is_some());
        });
        assert_eq!(deliver(world.next_batch().unwrap()), "a");
        flusher.join().unwrap();
    });
}

/// The opener may have its ticket before the flush, and announce its batch after the drainer has dealt
/// with the flush and gone to sleep on a later batch's linger.
fn sleep_on_a_linger_against_a_flush_that_overtakes_an_opener<A: Accumulator>() {
    check_with(TICKETS, 2, || {
        let mut world = World::<A>::with(2, 2, 16);
        let opener = world.spawn_sending("a");
        let mut flush = world.accumulator.flush();
        put(&mut world.writer, 1, "z", world.now);
        let mut batches = Vec::new();
        while !is_ready(&mut flush) {
            batches.push(deliver(world.next_batch().unwrap()));
        }
        drop(opener.join().unwrap());
        batches.extend(world.rest());
        assert_interleaves(&batches, &["a", "z"]);
    });
}

/// The second event finds the first still unread, or the drainer already woken.
fn sleep_against_two_partitions_filling<A: Accumulator>() {
    check(2, || {
        let mut world = World::<A>::with(1, 2, 16);
        let writer = world.spawn(|writer, now| {
            put(writer, 0, "a", now);
            put(writer, 1, "b", now);
        });
        let batches = [(); 2].map(|()| deliver(world.next_batch().unwrap()));
        writer.join().unwrap();
        assert_interleaves(&batches, &["a", "b"]);
    });
}

/// The only buffer lingers in another partition. The shortage must make it ready, and its return
/// must wake the writer.
fn sleep_against_a_writer_waiting_for_memory<A: Accumulator>() {
    check_with(POOL, 2, || {
        let mut world = World::<A>::with(2, 2, 1);
        world.put("a");
        let writer = world.spawn(|writer, now| {
            writer.append(1, &Record::new("b"), &now, FOREVER).unwrap();
        });
        assert_eq!(deliver(world.next_batch().unwrap()), "a");
        writer.join().unwrap();
        assert_eq!(world.rest(), ["b"]);
    });
}
