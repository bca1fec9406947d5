//! Appends in a partition's waitlist, against returned memory, cancellation and time limits.

use std::pin::Pin;
use std::time::Duration;

use loom::thread::{self, JoinHandle};

use super::world::*;
use crate::accumulator::Accumulator;
use crate::error::{ErrorKind, Result};
use crate::pool::Buffer;
use crate::record::Record;
use crate::sync::wait;

on_all!([
    two_waiters_against_a_return,
    a_newcomer_against_a_waiter_that_is_served,
    a_served_writers_next_record_against_the_next_waiter,
    a_cancelled_first_against_a_return,
    a_time_limit_against_a_return,
    a_thread_that_gives_up_against_a_return,
    the_limit_on_an_unpolled_future_against_its_poll,
    a_roll_call_against_the_polls,
    close_against_a_waitlist,
]);

/// It gives its letter if it is accepted.
type Send = Pin<Box<dyn Future<Output = Result<&'static str>>>>;

/// The pool's one buffer is taken, and has room for every letter.
fn exhausted<A: Accumulator>() -> (World<A>, Buffer) {
    let world = World::<A>::with(4, 1, 1);
    let everything = world.pool.try_take(COST).unwrap();
    (world, everything)
}

/// A future that has been polled once, and so has its place.
fn queued<A: Accumulator>(world: &World<A>, letter: &'static str, timeout: Duration) -> Send {
    let (mut writer, now) = (world.writer.clone(), world.now);
    let mut send: Send = Box::pin(async move {
        let record = [Record::new(letter)];
        writer
            .append_async(0, &record, || now, timeout)
            .await
            .map(|_| letter)
    });
    assert!(!is_ready(&mut send));
    send
}

fn finish(mut send: Send) -> Result<&'static str> {
    wait::block(|cx| send.as_mut().poll(cx)).unwrap()
}

fn spawn_finishing(send: Send) -> JoinHandle<Result<&'static str>> {
    thread::spawn(move || finish(send))
}

fn unless(refusal: ErrorKind, sent: Result<&'static str>) -> String {
    sent.unwrap_or_else(|error| {
        assert_eq!(error.kind(), refusal);
        ""
    })
    .into()
}

/// By then it has the open batch cached.
fn a_served_writers_next_record_against_the_next_waiter<A: Accumulator>() {
    check(2, || {
        let (mut world, everything) = exhausted::<A>();
        let (mut writer, now) = (world.writer.clone(), world.now);
        let mut first: Send = Box::pin(async move {
            let record = [Record::new("a")];
            writer.append_async(0, &record, || now, FOREVER).await?;
            writer.try_append(0, &Record::new("c"), &now).map(|_| "c")
        });
        assert!(!is_ready(&mut first));
        let b = queued(&world, "b", FOREVER);
        drop(everything);
        let b = spawn_finishing(b);
        let c = unless(ErrorKind::PoolFull, finish(first));
        b.join().unwrap().unwrap();
        assert_eq!(world.rest(), [format!("ab{c}")]);
    });
}

fn two_waiters_against_a_return<A: Accumulator>() {
    check_with(POOL, 3, || {
        let (mut world, everything) = exhausted::<A>();
        let [a, b] = ["a", "b"].map(|letter| queued(&world, letter, FOREVER));
        let sends = [b, a].map(spawn_finishing);
        drop(everything);
        assert!(join_all(sends).iter().all(Result::is_ok));
        assert_eq!(world.rest(), ["ab"]);
    });
}

/// The newcomer finds the first waiter's batch open, with the second still to come.
fn a_newcomer_against_a_waiter_that_is_served<A: Accumulator>() {
    check_with(POOL, 3, || {
        let (mut world, everything) = exhausted::<A>();
        let [a, b] = ["a", "b"].map(|letter| queued(&world, letter, FOREVER));
        drop(everything);
        finish(a).unwrap();
        let b = spawn_finishing(b);
        let tried = send(&mut world.writer, 0, "x", world.now).map(|_| "x");
        world
            .writer
            .append(0, &Record::new("y"), &world.now, FOREVER)
            .unwrap();
        b.join().unwrap().unwrap();
        assert_eq!(
            world.rest(),
            [format!("ab{}y", unless(ErrorKind::PoolFull, tried))]
        );
    });
}

fn a_cancelled_first_against_a_return<A: Accumulator>() {
    check_with(POOL, 3, || {
        let (mut world, everything) = exhausted::<A>();
        let [a, b] = ["a", "b"].map(|letter| queued(&world, letter, FOREVER));
        let (b, returner) = (spawn_finishing(b), thread::spawn(move || drop(everything)));
        drop(a);
        b.join().unwrap().unwrap();
        returner.join().unwrap();
        assert_eq!(world.rest(), ["b"]);
    });
}

/// The first may be in the middle of its append when its time is up.
fn a_time_limit_against_a_return<A: Accumulator>() {
    check_with(POOL, 3, || {
        let (mut world, everything) = exhausted::<A>();
        let (a, b) = (queued(&world, "a", LINGER), queued(&world, "b", FOREVER));
        let a = thread::spawn(move || {
            drop(everything);
            finish(a)
        });
        world.pool.tick(world.now.instant + 2 * LINGER);
        finish(b).unwrap();
        let a = unless(ErrorKind::PoolFull, a.join().unwrap());
        assert_eq!(world.rest(), [a + "b"]);
    });
}

fn a_thread_that_gives_up_against_a_return<A: Accumulator>() {
    check_with(POOL, 3, || {
        let (mut world, everything) = exhausted::<A>();
        let a = queued(&world, "a", FOREVER);
        let hasty = world.spawn(|writer, now| {
            writer
                .append(0, &Record::new("b"), &now, Duration::ZERO)
                .map(|_| "b")
        });
        drop(everything);
        finish(a).unwrap();
        let b = unless(ErrorKind::PoolFull, hasty.join().unwrap());
        assert_eq!(world.rest(), [format!("a{b}")]);
    });
}

fn the_limit_on_an_unpolled_future_against_its_poll<A: Accumulator>() {
    check_with(POOL, 3, || {
        let (mut world, everything) = exhausted::<A>();
        let a = queued(&world, "a", FOREVER);
        drop(everything);
        world.pool.tick(world.now.instant);
        world.pool.tick(world.now.instant + wait::ROLL_CALL_AFTER);
        let b = queued(&world, "b", FOREVER);
        let a = spawn_finishing(a);
        world.pool.tick(world.now.instant + LINGER);
        finish(b).unwrap();
        let a = unless(ErrorKind::TimedOut, a.join().unwrap());
        assert_eq!(world.rest(), [a + "b"]);
    });
}

/// It takes their wakers, so each must leave another.
fn a_roll_call_against_the_polls<A: Accumulator>() {
    check_with(POOL, 2, || {
        let (mut world, everything) = exhausted::<A>();
        let [a, b] = ["a", "b"].map(|letter| queued(&world, letter, FOREVER));
        drop(everything);
        world.pool.tick(world.now.instant);
        let sends = [b, a].map(spawn_finishing);
        world.pool.tick(world.now.instant + wait::ROLL_CALL_AFTER);
        assert!(join_all(sends).iter().all(Result::is_ok));
        assert_eq!(world.rest(), ["ab"]);
    });
}

/// Nobody polls the first, so only the close can end the second's wait.
fn close_against_a_waitlist<A: Accumulator>() {
    check_with(POOL, 3, || {
        let (mut world, everything) = exhausted::<A>();
        let unpolled = queued(&world, "a", FOREVER);
        let second = world.spawn(|writer, now| {
            writer
                .append(0, &Record::new("b"), &now, FOREVER)
                .map(|_| "b")
        });
        world.accumulator.close();
        assert_eq!(unless(ErrorKind::Closed, second.join().unwrap()), "");
        drop((unpolled, everything));
        assert!(world.rest().is_empty());
    });
}
