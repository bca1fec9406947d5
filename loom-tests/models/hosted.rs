//! The accumulators as the producer uses them: a wait that one thread begins and another carries on.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::world::*;
use crate::accumulator::host::{Limit, OnRefusal, Waiting};
use crate::accumulator::{Accumulator, Writer};
use crate::error::Result;
use crate::record::Record;
use crate::sync::wait::{self, Wait};
use crate::sync::{AtomicBool, Ordering};
use crate::time::Now;

on_all!([
    a_place_that_changes_hands_against_a_return,
    a_parked_record_against_a_waiter_that_is_served,
    a_refusal_is_noted_before_the_next_can_pass,
    an_append_that_a_flush_misses_has_seen_it_begin,
]);

fn place<A: Accumulator>(
    world: &mut World<A>,
    wait: Wait,
    on_refusal: Option<OnRefusal>,
) -> Waiting {
    let limit = Limit {
        wait,
        deadline: None,
        on_refusal,
    };
    (world
        .writer
        .begin_wait(Some(0), limit, Waker::noop(), world.now.instant))
    .unwrap()
}

fn finish<A: Accumulator>(
    writer: &mut Writer<A>,
    mut waiting: Waiting,
    letter: &str,
    now: Now,
) -> Result<()> {
    let record = [Record::new(letter)];
    wait::block(|cx| (writer.poll_append(&mut waiting, cx, &record, &now)).map_ok(drop))?
}

/// The I/O thread gives out both places, and knows neither caller's waker.
fn a_place_that_changes_hands_against_a_return<A: Accumulator>() {
    check_with(POOL, 2, || {
        let mut world = World::<A>::with(4, 1, 1);
        let everything = world.pool.try_take(COST).unwrap();
        let [a, b] = [Wait::Async, Wait::Block].map(|wait| place(&mut world, wait, None));
        let b = world.spawn(|writer, now| finish(writer, b, "b", now).unwrap());
        let a = world.spawn(|writer, now| finish(writer, a, "a", now).unwrap());
        drop(everything);
        join_all([a, b]);
        assert_eq!(world.rest(), ["ab"]);
    });
}

fn a_parked_record_against_a_waiter_that_is_served<A: Accumulator>() {
    check_with(POOL, 3, || {
        let mut world = World::<A>::with(4, 1, 1);
        let a = place(&mut world, Wait::Block, None);
        let a = world.spawn(|writer, now| finish(writer, a, "a", now).unwrap());
        let record = [Record::new("b")];
        let appended = (world.writer).append_now(Wait::Async, Some(0), &record, &world.now);
        let b = "b".repeat(appended.unwrap().count());
        a.join().unwrap();
        assert_eq!(world.rest(), [format!("a{b}")]);
    });
}

/// `stop.on.failure` rests on this. The pool has room, so only the unpolled future holds the next back.
fn a_refusal_is_noted_before_the_next_can_pass<A: Accumulator>() {
    check_with(POOL, 3, || {
        let mut world = World::<A>::with(4, 1, 1);
        let is_noted = Arc::new(AtomicBool::new(false));
        let flag = is_noted.clone();
        let note: OnRefusal = Arc::new(move |_| flag.store(true, Ordering::Relaxed));
        let unpolled = place(&mut world, Wait::Async, Some(note));
        let next = place(&mut world, Wait::Block, None);
        for waited in [Duration::ZERO, wait::ROLL_CALL_AFTER] {
            world.pool.tick(world.now.instant + waited);
        }
        let next = world.spawn(move |writer, now| {
            finish(writer, next, "b", now).unwrap();
            assert!(is_noted.load(Ordering::Relaxed));
        });
        world.pool.tick(world.now.instant + wait::GRACE);
        next.join().unwrap();
        drop(unpolled);
        assert_eq!(world.rest(), ["b"]);
    });
}

/// A clone's knowledge of what was sent through its parent rests on this.
fn an_append_that_a_flush_misses_has_seen_it_begin<A: Accumulator>() {
    check_with(TICKETS, 3, || {
        let mut world = World::<A>::new(2);
        let has_begun = Arc::new(AtomicBool::new(false));
        let flag = has_begun.clone();
        let sender = world.spawn(move |writer, now| {
            put(writer, 0, "a", now);
            flag.load(Ordering::Relaxed)
        });
        has_begun.store(true, Ordering::Relaxed);
        let mut flush = world.accumulator.flush();
        let has_seen_it = sender.join().unwrap();
        assert!(has_seen_it || !is_ready(&mut flush));
        assert_eq!(world.rest(), ["a"]);
    });
}
