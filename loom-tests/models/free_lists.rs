//! The pool's paths with no lock. A stranded block is a deadlock, and one with two owners a race.

use loom::thread;

use super::world::*;
use crate::pool::BufferPool;

const BUDGET: usize = 8 * BUFFER;

/// A pool with one free block.
fn warm() -> BufferPool {
    let pool = BufferPool::new(BUDGET);
    drop(pool.try_take(BUFFER).unwrap());
    pool
}

#[test]
fn two_threads_take_and_return_one_cached_block() {
    check_with(POOL, 3, || {
        let pool = warm();
        let other = pool.clone();
        let other = thread::spawn(move || drop(other.try_take(BUFFER).unwrap()));
        drop(pool.try_take(BUFFER).unwrap());
        other.join().unwrap();
        assert_all_returned(&pool);
        assert!([BUFFER, 2 * BUFFER].contains(&pool.stats().cached));
    });
}

/// The top block comes back while the one that was under it is still out.
#[test]
fn a_take_against_two_takes_and_a_return() {
    check_with(POOL, 3, || {
        let pool = BufferPool::new(BUDGET);
        drop([(); 2].map(|()| pool.try_take(BUFFER).unwrap()));
        let other = pool.clone();
        let other = thread::spawn(move || [(); 2].map(|()| other.try_take(BUFFER).unwrap()));
        let [first, second] = [(); 2].map(|()| pool.try_take(BUFFER).unwrap());
        drop(first);
        let [third, fourth] = other.join().unwrap();
        assert!(second.start() != third.start() && second.start() != fourth.start());
        drop((second, third, fourth));
        assert_all_returned(&pool);
    });
}

/// Once the budget allows the larger block, the smaller ones must be there to be joined.
#[test]
fn a_join_against_the_return_of_its_parts() {
    check_with(POOL, 3, || {
        let pool = BufferPool::new(2 * BUFFER);
        let parts = [(); 2].map(|()| pool.try_take(BUFFER).unwrap());
        let start = parts[0].start();
        let returner = thread::spawn(move || drop(parts));
        if let Ok(whole) = pool.try_take(2 * BUFFER) {
            assert_eq!(whole.start(), start);
        }
        returner.join().unwrap();
        assert_all_returned(&pool);
    });
}

#[test]
fn a_take_against_the_return_of_another_size() {
    check_with(POOL, 3, || {
        let pool = warm();
        let larger = pool.try_take(2 * BUFFER).unwrap();
        let returner = thread::spawn(move || drop(larger));
        assert_eq!(pool.try_take(BUFFER).unwrap().capacity(), BUFFER);
        returner.join().unwrap();
        assert_all_returned(&pool);
        drop(pool.try_take(BUDGET).unwrap());
    });
}

#[test]
fn a_return_against_a_waiter_that_needs_every_byte() {
    check_with(POOL, 3, || {
        let pool = BufferPool::new(BUDGET);
        let small = pool.try_take(BUFFER).unwrap();
        let returner = thread::spawn(move || drop(small));
        drop(pool.take(BUDGET, FOREVER).unwrap());
        returner.join().unwrap();
        assert_all_returned(&pool);
    });
}

#[test]
fn a_cached_take_against_a_waiter_that_needs_every_byte() {
    check_with(POOL, 3, || {
        let pool = warm();
        let other = pool.clone();
        let other = thread::spawn(move || drop(other.try_take(BUFFER)));
        let everything = pool.take(BUDGET, FOREVER).unwrap();
        other.join().unwrap();
        let stats = pool.stats();
        assert_eq!((stats.in_use, stats.cached), (everything.capacity(), 0));
    });
}

#[test]
fn a_return_against_close() {
    check_with(POOL, 3, || {
        let pool = BufferPool::new(BUDGET);
        let small = pool.try_take(BUFFER).unwrap();
        let returner = thread::spawn(move || drop(small));
        pool.close();
        returner.join().unwrap();
        let stats = pool.stats();
        assert_eq!((stats.in_use, stats.cached), (0, 0));
    });
}
