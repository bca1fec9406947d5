//! The buffer pool alone.

use std::thread;
use std::time::Duration;

use batchwright::ErrorKind;

use crate::rig::*;

#[test]
fn freed_memory_is_joined_for_other_sizes() {
    let pool = untimed_pool(4096);
    let small: Vec<_> = (0..32).map(|_| pool.try_take(128).unwrap()).collect();
    drop(small);
    assert_eq!(pool.stats().cached, 4096);
    let large = pool.try_take(3000).unwrap();
    assert!((3000..3000 * 9 / 8).contains(&large.capacity()));
    let stats = pool.stats();
    assert_eq!((stats.in_use, stats.cached), (large.capacity(), 0));
}

#[test]
fn small_buffers_all_over_the_pool_keep_out_nothing_that_fits() {
    let pool = untimed_pool(4 * MIB);
    let mut small = Vec::from_iter(std::iter::from_fn(|| pool.try_take(1024).ok()));
    assert_eq!(small.len(), 4096);
    let mut turn = (0..4).cycle();
    small.retain(|_| turn.next() == Some(0));
    for _ in 0..3 {
        let large = [2 * MIB, MIB].map(|size| pool.try_take(size).unwrap());
        assert_eq!(pool.stats().in_use, pool.budget());
        drop(large);
    }
    drop(small);
    assert_eq!(pool.try_take(4 * MIB).unwrap().capacity(), 4 * MIB);
}

#[test]
fn a_budget_far_beyond_the_machine_costs_nothing_until_it_is_used() {
    let pool = untimed_pool(usize::MAX);
    assert_eq!(pool.try_take(MIB).unwrap().capacity(), MIB);
}

#[test]
fn what_can_never_fit_is_refused_at_once() {
    let pool = untimed_pool(4096);
    for size in [4097, usize::MAX] {
        for refused in [
            pool.try_take(size),
            pool.take(size, Duration::MAX),
            Task::new().finish(&mut pool.take_async(size)),
        ] {
            assert_error(refused, ErrorKind::RecordTooLarge, "the pool's budget");
        }
    }
}

#[test]
fn waiters_are_served_in_order_and_newcomers_do_not_pass_them() {
    let pool = untimed_pool(4096);
    let _half = pool.try_take(2048).unwrap();
    let quarter = pool.try_take(1024).unwrap();
    let (first, second) = (Task::new(), Task::new());
    let (mut large, mut small) = (pool.take_async(2048), pool.take_async(128));
    assert!(first.poll(&mut large).is_pending() && second.poll(&mut small).is_pending());
    assert_error(pool.try_take(128), ErrorKind::PoolFull, "does not wait");
    drop(quarter);
    assert_eq!((first.wakes(), second.wakes()), (1, 0));
    drop(first.finish(&mut large));
    assert_eq!(second.wakes(), 1);
    second.finish(&mut small).unwrap();
    let stats = pool.stats();
    assert_eq!((stats.waiters, stats.waits, stats.refusals), (0, 2, 1));
}

#[test]
fn a_waiter_that_moves_to_another_task_wakes_that_one() {
    let pool = untimed_pool(128);
    let held = pool.try_take(128).unwrap();
    let (task, mut waiter) = (Task::new(), pool.take_async(128));
    assert!(Task::new().poll(&mut waiter).is_pending() && task.poll(&mut waiter).is_pending());
    drop(held);
    assert_eq!(task.wakes(), 1);
}

#[test]
fn a_waiter_that_times_out_as_memory_is_freed_leaks_nothing() {
    let pool = untimed_pool(4096);
    for round in 0..100 {
        let held = pool.try_take(4096).unwrap();
        let waits = pool.stats().waits;
        let take = |timeout| pool.take(2048, timeout);
        thread::scope(|scope| {
            let hasty = scope.spawn(move || take(Duration::from_micros(round * 5)).map(drop));
            wait_for(|| pool.stats().waits > waits);
            let patient = [(); 2].map(|()| scope.spawn(move || take(PATIENCE)));
            wait_for(|| pool.stats().waits == waits + 3);
            drop(held);
            let _both_at_once = patient.map(|waiter| waiter.join().unwrap().unwrap());
            if let Err(error) = hasty.join().unwrap() {
                assert_eq!(error.kind(), ErrorKind::PoolFull);
            }
        });
        let stats = pool.stats();
        assert_eq!((stats.in_use, stats.waiters), (0, 0));
    }
}

#[test]
fn close_fails_waiters_and_frees_memory_as_it_returns() {
    let pool = untimed_pool(4096);
    let held = pool.try_take(2048).unwrap();
    drop(pool.try_take(1024));
    let (task, mut waiter) = (Task::new(), pool.take_async(4096));
    assert!(task.poll(&mut waiter).is_pending());
    pool.close();
    assert_eq!(task.wakes(), 1);
    assert_error(task.finish(&mut waiter), ErrorKind::Closed, "closed");
    assert_error(pool.try_take(128), ErrorKind::Closed, "closed");
    drop(held);
    let stats = pool.stats();
    assert_eq!((stats.in_use, stats.cached), (0, 0));
}

#[test]
fn spare_buffers_of_idle_threads_count_against_the_budget_and_are_taken_back() {
    let pool = untimed_pool(MIB);
    for _ in 0..4 {
        let take_four = || drop([(); 4].map(|()| pool.try_take(16 << 10).unwrap()));
        thread::scope(|scope| drop(scope.spawn(take_four)));
    }
    let stats = pool.stats();
    assert!(stats.in_use == 0 && stats.cached >= 64 << 10, "{stats:?}");
    let _everything = pool.try_take(MIB).unwrap();
    let stats = pool.stats();
    assert_eq!((stats.in_use, stats.cached), (MIB, 0));
}

#[test]
fn a_buffer_returned_by_another_thread_is_used_again() {
    let pool = untimed_pool(32 * MIB);
    for _ in 0..100 {
        let buffer = pool.try_take(4096).unwrap();
        thread::spawn(|| drop(buffer)).join().unwrap();
    }
    assert_eq!(pool.stats().cached, 4096);
}

/// A walk over the line for each of them would take minutes.
#[test]
fn a_hundred_thousand_waiters_are_served_in_order() {
    let pool = untimed_pool(128);
    let (task, held) = (Task::new(), pool.try_take(128).unwrap());
    let mut line = Vec::from_iter((0..100_000).map(|_| pool.take_async(128)));
    assert!(line.iter_mut().all(|take| task.poll(take).is_pending()));
    drop(held);
    for (served, take) in line.iter_mut().enumerate() {
        assert_eq!(task.wakes(), served + 1);
        task.finish(take).unwrap();
    }
}
