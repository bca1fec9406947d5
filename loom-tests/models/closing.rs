//! Writers against close and retirement. A record is refused, or else it comes out.

use loom::thread;

use super::world::*;
use crate::accumulator::{Accumulator, Delivery};
use crate::error::{ErrorKind, Result};

on_all!([
    close_against_joining_and_opening,
    close_against_two_writers_that_open_at_once,
    close_against_a_writer_that_joins_after_all,
    close_against_a_sleeping_drainer,
    close_against_the_first_send_to_a_topic,
    dropping_the_drainer_against_an_append,
    retirement_against_an_append,
]);

/// The letter if it was accepted, in which case it must have its result by now.
fn if_accepted(sent: Result<Delivery>, letter: &str, refusal: ErrorKind) -> &str {
    match sent {
        Ok(delivery) => {
            assert!(delivery.try_result().is_some(), "{letter} is stranded");
            letter
        }
        Err(error) => {
            assert_eq!(error.kind(), refusal);
            ""
        }
    }
}

fn drain_to_the_end<A: Accumulator>(world: &mut World<A>) -> Vec<String> {
    std::iter::from_fn(|| world.next_batch().map(deliver)).collect()
}

fn close_against_joining_and_opening<A: Accumulator>() {
    check_with(TICKETS, 2, || {
        let mut world = World::<A>::new(2);
        world.put("a");
        let writer = world.spawn(|writer, now| ["b", "c"].map(|l| send(writer, 0, l, now)));
        world.accumulator.close();
        let batches = drain_to_the_end(&mut world);
        let [b, c] = writer.join().unwrap();
        let b = if_accepted(b, "b", ErrorKind::Closed);
        let c = if_accepted(c, "c", ErrorKind::Closed);
        assert_eq!(batches.concat(), ["a", b, c].concat());
        assert!(c.is_empty() || !b.is_empty(), "accepted after a refusal");
        assert_all_returned(&world.pool);
    });
}

fn close_against_two_writers_that_open_at_once<A: Accumulator>() {
    check_with(TICKETS, 1, || {
        let mut world = World::<A>::new(2);
        let accumulator = world.accumulator.clone();
        let loser = world.spawn(|writer, now| send(writer, 0, "b", now));
        let closer = world.spawn(move |writer, now| {
            put(writer, 0, "a", now);
            accumulator.close();
        });
        let batches = drain_to_the_end(&mut world);
        closer.join().unwrap();
        let b = if_accepted(loser.join().unwrap(), "b", ErrorKind::Closed);
        assert_interleaves(&batches, &["a", b]);
        assert_all_returned(&world.pool);
    });
}

/// A writer gets its buffer only after another has opened a batch. It is counted at the gate but
/// opens nothing, so only it can tell the drainer of the end.
fn close_against_a_writer_that_joins_after_all<A: Accumulator>() {
    check_with(TICKETS, 2, || {
        let mut world = World::<A>::with(2, 1, 2);
        let late = world.spawn(|writer, now| send(writer, 0, "b", now));
        world.put("a");
        world.accumulator.close();
        let batches = drain_to_the_end(&mut world);
        let b = if_accepted(late.join().unwrap(), "b", ErrorKind::Closed);
        assert_interleaves(&batches, &["a", b]);
        assert_all_returned(&world.pool);
    });
}

fn close_against_a_sleeping_drainer<A: Accumulator>() {
    check_with(TICKETS, 3, || {
        let mut world = World::<A>::new(2);
        let accumulator = world.accumulator.clone();
        let closer = thread::spawn(move || accumulator.close());
        assert!(world.next_batch().is_none());
        closer.join().unwrap();
    });
}

fn close_against_the_first_send_to_a_topic<A: Accumulator>() {
    check_with(TICKETS, 3, || {
        let mut world = World::<A>::new(2);
        let (accumulator, now) = (world.accumulator.clone(), world.now);
        let writer =
            thread::spawn(move || send(&mut accumulator.add_topic("new", 1)?, 0, "a", now));
        world.accumulator.close();
        let batches = drain_to_the_end(&mut world);
        let a = if_accepted(writer.join().unwrap(), "a", ErrorKind::Closed);
        assert_eq!(batches.concat(), a);
        assert!(world.accumulator.add_topic("late", 1).is_err());
        assert_all_returned(&world.pool);
    });
}

fn dropping_the_drainer_against_an_append<A: Accumulator>() {
    check_with(TICKETS, 2, || {
        let mut world = World::<A>::new(2);
        let first = world.send("a");
        let writer = world.spawn(|writer, now| send(writer, 0, "b", now));
        drop(world.drainer);
        assert_eq!(first.wait().unwrap_err().kind(), ErrorKind::Abandoned);
        if_accepted(writer.join().unwrap(), "b", ErrorKind::Closed);
        assert_all_returned(&world.pool);
    });
}

fn retirement_against_an_append<A: Accumulator>() {
    check_with(TICKETS, 3, || {
        let mut world = World::<A>::new(2);
        let writer = world.spawn(|writer, now| send(writer, 0, "a", now));
        let retired = world.drainer.retire_topic(TOPIC);
        let sent = writer.join().unwrap();
        let batches = world.rest();
        let a = if_accepted(sent, "a", ErrorKind::UnknownTopic);
        assert_eq!(retired, a.is_empty());
        assert_eq!(batches.concat(), a);
    });
}
