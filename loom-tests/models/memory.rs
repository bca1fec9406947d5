//! The pool at its budget. A lost wake-up is a deadlock, and a buffer with two owners a data race.

use std::time::{Duration, Instant};

use loom::thread::{self, JoinHandle};

use super::world::*;
use crate::accumulator::Accumulator;
use crate::error::{ErrorKind, Result};
use crate::parts::STALE_TRIES;
use crate::pool::{Buffer, BufferPool, Listener, Take};
use crate::record::Record;
use crate::sync::Arc;

on_all!([close_against_a_writer_waiting_for_memory]);

fn exhausted(buffers: usize) -> (BufferPool, Buffer) {
    let pool = BufferPool::new(buffers * BUFFER);
    let everything = pool.try_take(buffers * BUFFER).unwrap();
    (pool, everything)
}

fn spawn_taking(pool: &BufferPool, timeout: Duration) -> JoinHandle<Result<Buffer>> {
    let pool = pool.clone();
    thread::spawn(move || pool.take(BUFFER, timeout))
}

/// A future that is first in line.
fn queued(pool: &BufferPool) -> Take {
    let mut take = pool.take_async(BUFFER);
    assert!(!is_ready(&mut take));
    take
}

#[test]
fn one_return_against_two_waiters_that_both_fit() {
    check_with(POOL, 2, || {
        let (pool, everything) = exhausted(2);
        let waiters = [(); 2].map(|()| spawn_taking(&pool, FOREVER));
        drop(everything);
        let buffers = waiters.map(|thread| thread.join().unwrap().unwrap());
        let stats = pool.stats();
        assert_eq!((stats.in_use, stats.cached), (2 * BUFFER, 0));
        drop(buffers);
        assert_all_returned(&pool);
    });
}

#[test]
fn one_buffer_passes_between_three_threads() {
    check_with(POOL, 2, || {
        let (pool, everything) = exhausted(1);
        let waiters = [pool.clone(), pool.clone()]
            .map(|pool| thread::spawn(move || drop(pool.take(BUFFER, FOREVER).unwrap())));
        drop(everything);
        join_all(waiters);
        assert_all_returned(&pool);
    });
}

#[test]
fn a_time_out_against_a_return() {
    check_with(POOL, 2, || {
        let (pool, everything) = exhausted(1);
        let hasty = pool.clone();
        let hasty = thread::spawn(move || hasty.take(BUFFER, Duration::ZERO).map(drop));
        let patient = pool.clone();
        let patient = thread::spawn(move || drop(patient.take(BUFFER, FOREVER).unwrap()));
        drop(everything);
        patient.join().unwrap();
        if let Err(error) = hasty.join().unwrap() {
            assert_eq!(error.kind(), ErrorKind::PoolFull);
        }
        assert_all_returned(&pool);
    });
}

#[test]
fn a_dropped_future_against_a_return() {
    check_with(POOL, 2, || {
        let (pool, everything) = exhausted(1);
        let first = queued(&pool);
        let second = spawn_taking(&pool, FOREVER);
        let canceller = thread::spawn(move || drop(first));
        drop(everything);
        canceller.join().unwrap();
        drop(second.join().unwrap().unwrap());
        assert_all_returned(&pool);
    });
}

/// Nothing is freed: the small request can proceed only because the large one stops blocking it.
#[test]
fn a_large_waiter_giving_up_against_a_small_one_arriving() {
    check_with(POOL, 3, || {
        let pool = BufferPool::new(2 * BUFFER);
        let half = pool.try_take(BUFFER).unwrap();
        let small = spawn_taking(&pool, FOREVER);
        pool.take(2 * BUFFER, Duration::ZERO).unwrap_err();
        drop((small.join().unwrap().unwrap(), half));
        assert_all_returned(&pool);
    });
}

#[test]
fn a_newcomer_against_a_return_to_a_waiter() {
    check_with(POOL, 3, || {
        let (pool, everything) = exhausted(1);
        let first = queued(&pool);
        let returner = thread::spawn(move || drop(everything));
        assert_eq!(
            pool.try_take(BUFFER).unwrap_err().kind(),
            ErrorKind::PoolFull
        );
        drop(first.wait(None).unwrap());
        returner.join().unwrap();
        assert_all_returned(&pool);
    });
}

#[test]
fn a_lapsing_grant_against_its_collection() {
    check_with(POOL, 2, || {
        let (pool, everything) = exhausted(1);
        let late = queued(&pool);
        drop(everything);
        let start = Instant::now();
        pool.tick(start);
        let next = pool.clone();
        let next = thread::spawn(move || drop(next.take(BUFFER, FOREVER).unwrap()));
        let late = thread::spawn(move || drop(late.wait(None).unwrap()));
        pool.tick(start + LINGER);
        join_all([next, late]);
        assert_all_returned(&pool);
    });
}

#[test]
fn close_against_a_return_and_a_waiter() {
    check_with(POOL, 3, || {
        let (pool, everything) = exhausted(1);
        let waiter = spawn_taking(&pool, FOREVER);
        let returner = thread::spawn(move || drop(everything));
        pool.close();
        returner.join().unwrap();
        if let Err(error) = waiter.join().unwrap() {
            assert_eq!(error.kind(), ErrorKind::Closed);
        }
        assert_all_returned(&pool);
        assert_eq!(pool.stats().cached, 0);
    });
}

/// The lock's holder only looks, so the return must leave it the serving of the line.
fn against_the_locks_holder(give_back: fn(&BufferPool, Buffer)) {
    let (pool, everything) = exhausted(1);
    let woken = std::sync::Arc::new(Woken(std::sync::Once::new()));
    let (mut first, waker) = (Box::pin(pool.take_async(BUFFER)), woken.clone().into());
    let mut context = std::task::Context::from_waker(&waker);
    assert!(first.as_mut().poll(&mut context).is_pending());
    let other = pool.clone();
    let holder = thread::spawn(move || other.stats());
    give_back(&pool, everything);
    holder.join().unwrap();
    // Any call to the pool would serve it.
    assert!(woken.0.is_completed(), "the waiter has no grant");
    drop(first);
    assert_all_returned(&pool);
}

#[test]
fn a_return_against_the_locks_holder() {
    check_with(POOL | STALE_TRIES, 3, || {
        against_the_locks_holder(|_, buffer| drop(buffer))
    });
}

/// As when a try-append turns out not to need its buffer.
#[test]
fn a_return_that_wakes_nobody_against_the_locks_holder() {
    check_with(POOL | STALE_TRIES, 3, || {
        against_the_locks_holder(|pool, buffer| {
            buffer.drop_without_waking();
            pool.serve_if_due();
        })
    });
}

struct Woken(std::sync::Once);

impl std::task::Wake for Woken {
    fn wake(self: std::sync::Arc<Self>) {
        self.0.call_once(|| ());
    }
}

/// Enough is free, but the waiter's partition has had its share until its own buffer comes back.
#[test]
fn a_partitions_return_against_its_waiter() {
    check_with(POOL, 3, || {
        let pool = BufferPool::new(8 * COST);
        let share = pool.partition_share(pool.admit(Arc::new(Deaf)));
        let most = share.try_take(6 * COST).unwrap();
        let returner = thread::spawn(move || drop(most));
        drop(share.take(BUFFER, FOREVER).unwrap());
        returner.join().unwrap();
        assert_all_returned(&pool);
    });
}

struct Deaf;

impl Listener for Deaf {
    fn on_shortage(&self) {}

    fn tick(&self, _: Instant) {}
}

fn close_against_a_writer_waiting_for_memory<A: Accumulator>() {
    check_with(POOL, 3, || {
        let mut world = World::<A>::with(2, 2, 1);
        world.put("a");
        let writer = world.spawn(|writer, now| {
            let refused = writer.append(1, &Record::new("b"), &now, FOREVER);
            assert_eq!(refused.unwrap_err().kind(), ErrorKind::Closed);
        });
        world.accumulator.close();
        writer.join().unwrap();
        assert_eq!(world.rest(), ["a"]);
    });
}
