//! A result arriving against those who come to wait for it.

use loom::sync::atomic::{AtomicUsize, Ordering};
use loom::thread;

use super::world::*;
use crate::accumulator::{Accumulator, SealedBatch};
use crate::error::{Error, ErrorKind};
use crate::pool::BufferPool;
use crate::record::Record;
use crate::sync::Arc;

on_all!([
    an_acknowledgement_against_its_waiter,
    a_watched_acknowledgement_against_a_look,
    a_failure_against_its_waiter,
    a_result_against_its_callback,
    the_pieces_of_a_split_against_a_flush,
    the_pieces_of_a_split_against_a_waiter,
    an_early_release_of_memory_against_a_waiting_writer,
]);

fn take_all<A: Accumulator>(world: &mut World<A>) -> SealedBatch {
    world.drainer.take(&world.writer.partitions()[0]).unwrap()
}

/// Whoever sees the result must also see the observer's work, which nothing else orders.
fn an_acknowledgement_against_its_waiter<A: Accumulator>() {
    check(3, || {
        let mut world = World::<A>::new(2);
        let observed = Arc::new(AtomicUsize::new(0));
        let counter = observed.clone();
        let observer = move |_: &_, _: &_| counter.store(1, Ordering::Relaxed);
        world.drainer.observe(observer);
        let delivery = world.send("ab");
        let batch = take_all(&mut world);
        let waiter = thread::spawn(move || {
            assert_eq!(delivery.wait().unwrap().offset(), Some(1));
            assert_eq!(observed.load(Ordering::Relaxed), 1);
        });
        deliver(batch);
        waiter.join().unwrap();
    });
}

/// With a callback in place the result is given under the lock, and still read without it.
fn a_watched_acknowledgement_against_a_look<A: Accumulator>() {
    check(3, || {
        let mut world = World::<A>::new(2);
        let observed = Arc::new(AtomicUsize::new(0));
        let counter = observed.clone();
        let observer = move |_: &_, _: &_| counter.store(1, Ordering::Relaxed);
        world.drainer.observe(observer);
        let delivery = world.send("a");
        world.send("b").on_result(|_| ());
        let batch = take_all(&mut world);
        let sender = thread::spawn(|| deliver(batch));
        if delivery.try_result().is_some() {
            assert_eq!(observed.load(Ordering::Relaxed), 1);
        }
        sender.join().unwrap();
    });
}

fn a_failure_against_its_waiter<A: Accumulator>() {
    check(3, || {
        let mut world = World::<A>::new(2);
        let delivery = world.send("ab");
        let batch = take_all(&mut world);
        let sender = thread::spawn(|| batch.fail(Error::new(ErrorKind::Broker, "refused")));
        assert_eq!(delivery.wait().unwrap_err().kind(), ErrorKind::Broker);
        assert_all_returned(&world.pool);
        sender.join().unwrap();
    });
}

/// The callback runs once, on either thread, and a flush begun after it was given waits for it.
fn a_result_against_its_callback<A: Accumulator>() {
    check_with(TICKETS, 3, || {
        let mut world = World::<A>::new(2);
        let delivery = world.send("ab");
        let batch = take_all(&mut world);
        let sender = thread::spawn(|| deliver(batch));
        let offsets = Arc::new(AtomicUsize::new(0));
        let sum = offsets.clone();
        delivery.on_result(move |result| {
            let offset = result.unwrap().offset().unwrap();
            sum.fetch_add(offset as usize, Ordering::Relaxed);
        });
        world.accumulator.flush().wait(FOREVER).unwrap();
        assert_eq!(offsets.load(Ordering::Relaxed), 1);
        sender.join().unwrap();
        assert_eq!(offsets.load(Ordering::Relaxed), 1);
    });
}

fn the_pieces_of_a_split_against_a_flush<A: Accumulator>() {
    check_with(TICKETS, 3, || {
        let mut world = World::<A>::new(2);
        let deliveries = [world.send("a"), world.send("b")];
        let mut head = take_all(&mut world);
        let tail = head.split_off(|index| index == 1).unwrap().unwrap();
        let senders = [head, tail].map(|piece| thread::spawn(|| deliver(piece)));
        world.accumulator.flush().wait(FOREVER).unwrap();
        assert_eq!(world.accumulator.queued_records(), 0);
        assert!(deliveries.iter().all(|d| d.try_result().is_some()));
        assert_eq!(join_all(senders), ["a", "b"]);
        assert_all_returned(&world.pool);
    });
}

/// The first piece to finish must leave the other's waiter in place.
fn the_pieces_of_a_split_against_a_waiter<A: Accumulator>() {
    check(3, || {
        let mut world = World::<A>::new(2);
        let delivery = world.send("ab");
        let mut head = take_all(&mut world);
        let tail = head.split_off(|index| index == 1).unwrap().unwrap();
        let sender = thread::spawn(|| {
            head.complete(Some(5), None);
            tail.complete(Some(9), None);
        });
        assert_eq!(delivery.wait().unwrap().offset(), Some(9));
        sender.join().unwrap();
    });
}

/// As when a batch is written to the spool and fails later: its buffer goes to a waiting writer
/// first, and the result follows.
fn an_early_release_of_memory_against_a_waiting_writer<A: Accumulator>() {
    check_with(POOL, 3, || {
        // The released batch still pays for its bookkeeping.
        let mut world = World::<A>::sized((BUFFER, BUFFER), 1, BufferPool::new(COST + BUFFER));
        let delivery = world.send("a");
        let batch = take_all(&mut world);
        let writer = world.spawn(|writer, now| {
            let record = Record::new("b");
            writer.append(0, &record, &now, FOREVER).unwrap();
        });
        let batch = batch.release();
        writer.join().unwrap();
        assert!(delivery.try_result().is_none());
        batch.fail(Error::new(ErrorKind::Spool, "full"));
        assert_eq!(delivery.wait().unwrap_err().kind(), ErrorKind::Spool);
        assert_eq!(world.rest(), ["b"]);
    });
}
