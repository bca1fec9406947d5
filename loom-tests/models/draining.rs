//! Writers against the drainer and against flushes.

use loom::sync::atomic::{AtomicBool, Ordering};
use loom::thread;

use super::world::*;
use crate::accumulator::Accumulator;
use crate::error::ErrorKind;
use crate::pool::BufferPool;
use crate::record::HEADER_LEN;
use crate::sync::Arc;

on_all!([
    appends_against_the_end_of_a_linger,
    two_writers_against_a_take,
    a_new_batch_against_the_taking_of_the_last,
    an_append_against_a_requests_byte_limit,
    an_append_against_expiry,
    a_stale_writer_against_the_reuse_of_its_buffer,
    a_flush_against_an_append_that_joins,
    a_flush_against_an_append_that_opens,
    a_flush_against_the_last_result,
    a_flush_against_an_opener_that_loses,
]);

fn appends_against_the_end_of_a_linger<A: Accumulator>() {
    check(2, || {
        let mut world = World::<A>::new(2);
        world.put("a");
        let writer = world.spawn_sending("bc");
        let due = world.drainer.take_ready(world.now.instant + LINGER);
        let mut batches = Vec::from_iter(due.map(deliver));
        drop(writer.join().unwrap());
        batches.extend(world.rest());
        assert_eq!(batches.concat(), "abc");
    });
}

/// There is no buffer for another batch, so each writer gets into this one or is refused.
fn two_writers_against_a_take<A: Accumulator>() {
    check(1, || {
        let mut world = World::<A>::with(3, 1, 1);
        world.put("a");
        let partition = world.writer.partitions().remove(0);
        let writers = ["b", "c"].map(|letter| {
            world.spawn(move |writer, now| send(writer, 0, letter, now).map_or("", |_| letter))
        });
        let taken = world.drainer.take(&partition);
        let accepted = join_all(writers).map(|letter| format!("a{letter}"));
        let mut batches = Vec::from_iter(taken.map(deliver));
        batches.extend(world.rest());
        assert_interleaves(&batches, &[&accepted[0], &accepted[1]]);
    });
}

/// The first batch's announcement is still set, so the writer may add none of its own.
fn a_new_batch_against_the_taking_of_the_last<A: Accumulator>() {
    check(3, || {
        let mut world = World::<A>::new(1);
        world.put("a");
        let writer = world.spawn_sending("b");
        let first = world.drainer.take_ready(world.now.instant).unwrap();
        drop(writer.join().unwrap());
        assert_eq!(deliver(first), "a");
        assert_eq!(world.rest(), ["b"]);
    });
}

fn an_append_against_a_requests_byte_limit<A: Accumulator>() {
    const LIMIT: usize = 2 * HEADER_LEN + 3 * RECORD;
    check(2, || {
        let mut world = World::<A>::with(2, 2, 16);
        // A full batch, and a lingering one that fits beside it unless it grows.
        put(&mut world.writer, 1, "xyz", world.now);
        world.put("a");
        let writer = world.spawn_sending("b");
        let mut request = Vec::new();
        let now = world.now.instant;
        world.drainer.drain(now, LIMIT, |_| true, &mut request);
        assert!(request.iter().map(|batch| batch.size()).sum::<usize>() <= LIMIT);
        let mut batches = Vec::from_iter(request.into_iter().map(deliver));
        drop(writer.join().unwrap());
        batches.extend(world.rest());
        assert_interleaves(&batches, &["xyz", "ab"]);
    });
}

fn an_append_against_expiry<A: Accumulator>() {
    check(2, || {
        let mut world = World::<A>::new(2);
        world.put("abc");
        let writer = world.spawn_sending("d");
        let mut expired = Vec::new();
        world.drainer.take_expired(world.now.instant, &mut expired);
        let mut batches = Vec::from_iter(expired.into_iter().map(deliver));
        drop(writer.join().unwrap());
        batches.extend(world.rest());
        assert_eq!(batches.concat(), "abcd");
    });
}

/// The pool has one buffer, which moves to another partition under a writer's cached batch.
fn a_stale_writer_against_the_reuse_of_its_buffer<A: Accumulator>() {
    check_with(POOL, 2, || {
        let mut world = World::<A>::with(3, 2, 1);
        world.put("a");
        let partition = world.writer.partitions().remove(0);
        let stale = world.spawn_with_cache(|writer, now| send(writer, 0, "b", now));
        let mut batches = Vec::from_iter(world.drainer.take(&partition).map(deliver));
        let reused = send(&mut world.writer, 1, "xy", world.now);
        let [first, second] = [(stale.join().unwrap(), "ab", "a"), (reused, "xy", "")].map(
            |(sent, if_accepted, if_refused)| match sent {
                Ok(_) => if_accepted,
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::PoolFull);
                    if_refused
                }
            },
        );
        batches.extend(world.rest());
        assert_interleaves(&batches, &[first, second]);
    });
}

fn a_flush_against_an_append_that_joins<A: Accumulator>() {
    check_with(TICKETS, 2, || flush_against_an_append(World::<A>::new(2)));
}

fn a_flush_against_an_append_that_opens<A: Accumulator>() {
    check_with(TICKETS, 2, || {
        // A byte short of a second record, so that the append seals one batch and opens the next.
        let size = HEADER_LEN + 2 * RECORD - 1;
        flush_against_an_append(World::<A>::sized(
            (size, size),
            1,
            BufferPool::new(16 * COST),
        ));
    });
}

/// The batches are only delivered as the flush makes them ready, so it must both seal and cover them.
fn flush_against_an_append<A: Accumulator>(mut world: World<A>) {
    let first = world.send("a");
    let returned = Arc::new(AtomicBool::new(false));
    let flag = returned.clone();
    let writer = world.spawn(move |writer, now| {
        put(writer, 0, "b", now);
        flag.store(true, Ordering::Release);
    });
    let covered = match returned.load(Ordering::Acquire) {
        true => "ab",
        false => "a",
    };
    let mut flush = world.accumulator.flush();
    let mut delivered = String::new();
    while !is_ready(&mut flush) {
        delivered += &deliver(world.next_batch().unwrap());
    }
    assert!(delivered.starts_with(covered) && first.try_result().is_some());
    writer.join().unwrap();
    assert_eq!(delivered + &world.rest().concat(), "ab");
}

/// The loser has a ticket that no batch will end.
fn a_flush_against_an_opener_that_loses<A: Accumulator>() {
    check_with(TICKETS, 2, || {
        let mut world = World::<A>::new(2);
        let other = world.spawn_sending("x");
        world.put("a");
        let mut flush = world.accumulator.flush();
        drop(other.join().unwrap());
        let mut batches = Vec::new();
        while let Some(batch) = world.drainer.take_ready(world.now.instant) {
            batches.push(deliver(batch));
        }
        assert!(is_ready(&mut flush));
        assert_interleaves(&batches, &["a", "x"]);
    });
}

/// Two batches finish on two threads, in either order, as a flush begins and sleeps.
fn a_flush_against_the_last_result<A: Accumulator>() {
    check_with(TICKETS, 2, || {
        let mut world = World::<A>::new(1);
        let deliveries = [world.send("a"), world.send("b")];
        let batches = [(); 2].map(|()| world.next_batch().unwrap());
        let senders = batches.map(|batch| thread::spawn(|| deliver(batch)));
        world.accumulator.flush().wait(FOREVER).unwrap();
        assert!(deliveries.iter().all(|d| d.try_result().is_some()));
        assert_all_returned(&world.pool);
        join_all(senders);
    });
}
