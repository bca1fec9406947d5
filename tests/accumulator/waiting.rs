//! Appends that wait for memory, blocking and async.

use std::pin::Pin;
use std::task::Poll;
use std::thread;
use std::time::{Duration, Instant};

use batchwright::accumulator::Accumulator;
use batchwright::pool::BufferPool;
use batchwright::{ErrorKind, Now, Record};

use crate::rig::*;

on_all!([
    one_acknowledgement_frees_every_blocked_sender,
    close_turns_waiting_senders_away,
    a_cancelled_send_is_never_delivered,
    a_waiter_that_is_never_polled_again_is_passed_over,
    unpolled_futures_cost_the_others_one_grace_in_all,
    a_stalled_runtime_that_is_in_nobodys_way_loses_nothing,
    an_unpolled_future_does_not_refuse_try_appends_for_ever,
    a_short_wait_behind_an_unpolled_future_does_not_blame_the_pool,
    a_large_append_that_is_polled_slowly_gets_its_turn,
    appends_that_wait_are_accepted_in_order_however_they_are_polled,
    threads_and_futures_wait_in_one_line,
    the_timer_thread_keeps_an_async_time_limit,
    an_async_time_limit_is_by_the_pools_timer,
    a_partitions_waiter_is_not_passed_by_its_newcomers,
    those_behind_the_first_share_its_buffer,
]);

/// One batch holds the whole pool.
fn exhausted<A: Accumulator>() -> Rig<A> {
    let mut rig = Rig::<A>::with(fixed_size(1024), 1024, 3);
    rig.put(0, "first");
    rig
}

fn one_acknowledgement_frees_every_blocked_sender<A: Accumulator>() {
    let mut rig = Rig::<A>::with(fixed_size(1024), cost_of(4, 1024), 5);
    rig.put(4, [0; 5000]);
    thread::scope(|scope| {
        for partition in 0..4 {
            let mut writer = rig.writer.clone();
            scope.spawn(move || {
                let sent = writer.append(partition, &Record::new("x"), &Now::read(), PATIENCE);
                sent.unwrap();
            });
        }
        wait_for(|| rig.pool.stats().waiters == 4);
        rig.drainer.next_batch().unwrap().complete(Some(0), None);
    });
    assert_eq!(rig.flushed().len(), 4);
}

fn close_turns_waiting_senders_away<A: Accumulator>() {
    let mut rig = exhausted::<A>();
    thread::scope(|scope| {
        scope.spawn(|| {
            let refused = rig
                .writer
                .append(1, &Record::new("x"), &rig.now, Duration::MAX);
            assert_error(refused, ErrorKind::Closed, "closed");
        });
        wait_for(|| rig.pool.stats().waiters == 1);
        rig.accumulator.close();
    });
    assert_eq!(texts(&mut rig.only_batch()), ["first"]);
}

fn a_cancelled_send_is_never_delivered<A: Accumulator>() {
    for after_its_grant in [false, true] {
        let mut rig = exhausted::<A>();
        let (mut one, mut two, now) = (rig.writer.clone(), rig.writer.clone(), rig.now);
        let records = [Record::new("cancelled"), Record::new("kept")];
        let mut cancelled = Box::pin(one.append_async(1, &records[..1], || now, PATIENCE));
        let mut kept = Box::pin(two.append_async(2, &records[1..], || now, PATIENCE));
        let task = Task::new();
        assert!(Task::new().poll(&mut cancelled).is_pending() && task.poll(&mut kept).is_pending());
        let first = rig.ready();
        if after_its_grant {
            acknowledge(first);
            drop(cancelled);
        } else {
            drop(cancelled);
            acknowledge(first);
        }
        assert_eq!(task.wakes(), 1);
        assert!(rig.flushed().is_empty(), "accepted before it was polled");
        task.finish(&mut kept).unwrap();
        assert_eq!(texts(&mut rig.only_batch()), ["kept"]);
        let stats = rig.pool.stats();
        assert_eq!((stats.in_use, stats.waiters), (0, 0));
    }
}

const GRACE: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(10);

/// Lets time pass, and polls the future whenever it has been woken, until it is ready.
fn run_until_ready<A: Accumulator, F: Future + Unpin>(
    rig: &mut Rig<A>,
    future: &mut F,
) -> (Duration, F::Output) {
    let (start, task, mut wakes) = (rig.now.instant, Task::new(), None);
    loop {
        if wakes.replace(task.wakes()) != wakes
            && let Poll::Ready(output) = task.poll(future)
        {
            return (rig.now.instant - start, output);
        }
        rig.pass(TICK);
        rig.pool.tick(rig.now.instant);
        assert!(rig.now.instant < start + MINUTE);
    }
}

type Append = Pin<Box<dyn Future<Output = batchwright::Result<()>>>>;

/// It has been polled once, and so has its place.
fn queued<A: Accumulator>(
    rig: &Rig<A>,
    partition: u32,
    value: impl Into<Vec<u8>>,
    timeout: Duration,
) -> Append {
    let (mut writer, now, value) = (rig.writer.clone(), rig.now, value.into());
    let mut append: Append = Box::pin(async move {
        let record = [Record::new(&value)];
        (writer
            .append_async(partition, &record, || now, timeout)
            .await)
            .map(drop)
    });
    assert!(Task::new().poll(&mut append).is_pending());
    append
}

/// In one partition they are in the way in its waitlist, and in many they are in the pool's line.
fn unpolled_futures_cost_the_others_one_grace_in_all<A: Accumulator>() {
    for partitions in [1, 50] {
        let mut rig = Rig::<A>::with(fixed_size(1024), 1024, partitions);
        let everything = rig.pool.try_take(1024).unwrap();
        let unpolled =
            Vec::from_iter((0..200).map(|at| queued(&rig, at % partitions, "x", PATIENCE)));
        let mut live = queued(&rig, 0, "live", PATIENCE);
        drop(everything);
        let (waited, appended) = run_until_ready(&mut rig, &mut live);
        assert!((GRACE..GRACE * 3 / 2).contains(&waited), "{waited:?}");
        appended.unwrap();
        for mut passed in unpolled.into_iter().step_by(partitions as usize) {
            assert_error(
                Task::new().finish(&mut passed),
                ErrorKind::TimedOut,
                "not polled",
            );
        }
        assert_eq!(texts(&mut rig.only_batch()), ["live"]);
    }
}

fn a_stalled_runtime_that_is_in_nobodys_way_loses_nothing<A: Accumulator>() {
    let mut rig = Rig::<A>::with(fixed_size(1024), 1024, 1);
    let everything = rig.pool.try_take(1024).unwrap();
    let mut stalled = ["a", "b", "c"].map(|value| queued(&rig, 0, value, PATIENCE));
    drop(everything);
    (0..60).for_each(|second| rig.pool.tick(rig.now.instant + GRACE * second));
    (stalled.iter_mut()).for_each(|append| Task::new().finish(append).unwrap());
    assert_eq!(texts(&mut rig.only_batch()), ["a", "b", "c"]);
}

fn an_unpolled_future_does_not_refuse_try_appends_for_ever<A: Accumulator>() {
    let mut rig = Rig::<A>::with(fixed_size(1024), 4096, 1);
    let everything = rig.pool.try_take(4096).unwrap();
    let (_unpolled, start) = (queued(&rig, 0, "x", PATIENCE), rig.now.instant);
    drop(everything);
    while rig.try_send(0, "tried").is_err() {
        rig.pass(TICK);
        rig.pool.tick(rig.now.instant);
        assert!(rig.now.instant < start + GRACE * 3 / 2);
    }
    assert_eq!(texts(&mut rig.only_batch()), ["tried"]);
}

fn a_short_wait_behind_an_unpolled_future_does_not_blame_the_pool<A: Accumulator>() {
    let mut rig = Rig::<A>::with(fixed_size(1024), MIB, 1);
    let everything = rig.pool.try_take(MIB).unwrap();
    let _unpolled = queued(&rig, 0, "x", PATIENCE);
    drop(everything);
    let mut hasty = queued(&rig, 0, "y", 5 * TICK);
    let words = "has not been polled";
    assert_error(
        run_until_ready(&mut rig, &mut hasty).1,
        ErrorKind::TimedOut,
        words,
    );
    let blocked = rig
        .writer
        .append(0, &Record::new("z"), &rig.now, Duration::ZERO);
    assert_error(blocked, ErrorKind::TimedOut, words);
}

fn a_large_append_that_is_polled_slowly_gets_its_turn<A: Accumulator>() {
    let mut rig = Rig::<A>::with(long_linger(), MIB, 2);
    rig.fill(0, &[0; 1000]);
    let mut large = queued(&rig, 1, vec![0; 900_000], PATIENCE);
    for _ in 0..GRACE.div_duration_f64(TICK) as u32 / 2 {
        acknowledge(rig.ready());
        rig.fill(0, &[0; 1000]);
        rig.pass(TICK);
        rig.pool.tick(rig.now.instant);
    }
    Task::new().finish(&mut large).unwrap();
}

/// Nobody calls the drainer, as when the sink is in a slow write.
fn the_timer_thread_keeps_an_async_time_limit<A: Accumulator>() {
    let mut rig = Rig::<A>::on(fixed_size(1024), BufferPool::new(1024), 2);
    rig.put(0, "first");
    let (start, limit) = (Instant::now(), 5 * TICK);
    let late = futures_executor::block_on(queued(&rig, 1, "x", limit));
    assert_error(late, ErrorKind::PoolFull, "the time allowed");
    assert!(start.elapsed() >= limit);
}

fn a_waiter_that_is_never_polled_again_is_passed_over<A: Accumulator>() {
    let mut rig = exhausted::<A>();
    let (mut one, mut two, now) = (rig.writer.clone(), rig.writer.clone(), rig.now);
    let records = [Record::new("forgotten"), Record::new("next")];
    let mut forgotten = Box::pin(one.append_async(1, &records[..1], || now, PATIENCE));
    let mut next = Box::pin(two.append_async(2, &records[1..], || now, PATIENCE));
    let task = Task::new();
    assert!(Task::new().poll(&mut forgotten).is_pending() && task.poll(&mut next).is_pending());
    acknowledge(rig.ready());
    let (waited, appended) = run_until_ready(&mut rig, &mut next);
    assert!(waited <= GRACE + 2 * TICK && appended.is_ok());
    assert!(rig.ready().is_empty(), "it still counts as a shortage");

    // Polled after all, it is back in line.
    assert!(task.poll(&mut forgotten).is_pending());
    assert_eq!(texts(&mut rig.ready()[0]), ["next"]);
    task.finish(&mut forgotten).unwrap();
    assert_eq!(texts(&mut rig.only_batch()), ["forgotten"]);
}

fn an_async_time_limit_is_by_the_pools_timer<A: Accumulator>() {
    let mut rig = exhausted::<A>();
    let mut waiting = queued(&rig, 1, "x", MINUTE / 2);
    let (waited, appended) = run_until_ready(&mut rig, &mut waiting);
    assert!((MINUTE / 2 - GRACE..=MINUTE / 2).contains(&waited));
    assert_error(appended, ErrorKind::PoolFull, "the time allowed");
    assert_eq!(rig.pool.stats().waiters, 0);
}

/// A large record is judged more leniently than a small one, which must not let it jump the line.
fn a_partitions_waiter_is_not_passed_by_its_newcomers<A: Accumulator>() {
    let mut rig = Rig::<A>::with(long_linger(), MIB, 1);
    rig.fill(0, &[0; 1000]);
    let (mut writer, now) = (rig.writer.clone(), rig.now);
    let (task, record) = (Task::new(), [Record::new(&[0; 1000])]);
    let mut waiting = Box::pin(writer.append_async(0, &record, || now, PATIENCE));
    assert!(task.poll(&mut waiting).is_pending());
    let newcomer = rig.try_send(0, vec![0; 100_000]);
    assert_error(newcomer, ErrorKind::PoolFull, "its share");
    acknowledge(rig.ready());
    task.finish(&mut waiting).unwrap();
    rig.put(0, vec![0; 100_000]);
}

fn those_behind_the_first_share_its_buffer<A: Accumulator>() {
    let mut rig = Rig::<A>::with(fixed_size(1024), 2048, 1);
    let everything = rig.pool.try_take(2048).unwrap();
    let (mut one, mut two, now) = (rig.writer.clone(), rig.writer.clone(), rig.now);
    let (task, record) = (Task::new(), [Record::new("x")]);
    let mut sends = [&mut one, &mut two]
        .map(|writer| Box::pin(writer.append_async(0, &record, move || now, PATIENCE)));
    assert!(sends.iter_mut().all(|send| task.poll(send).is_pending()));
    drop(everything);
    for send in &mut sends {
        task.finish(send).unwrap();
    }
    assert_eq!(rig.pool.stats().in_use, cost_of(1, 1024));
    assert_eq!(texts(&mut rig.only_batch()), ["x", "x"]);
}

/// A walk over the line for each of them would take minutes.
fn appends_that_wait_are_accepted_in_order_however_they_are_polled<A: Accumulator>() {
    let mut rig = Rig::<A>::with(fixed_size(MIB), MIB, 1);
    let (everything, now) = (rig.pool.try_take(MIB).unwrap(), rig.now);
    let sent = Vec::from_iter((0..30_000).map(|n| n.to_string()));
    let mut sends = Vec::from_iter(sent.iter().map(|value| {
        let mut writer = rig.writer.clone();
        Box::pin(async move {
            let record = [Record::new(value)];
            writer
                .append_async(0, &record, || now, PATIENCE)
                .await
                .map(drop)
        })
    }));
    let task = Task::new();
    assert!(sends.iter_mut().all(|send| task.poll(send).is_pending()));
    assert_eq!(rig.pool.stats().waiters, sent.len());
    drop(everything);
    task.finish(&mut sends[0]).unwrap();
    assert_error(
        rig.try_send(0, "pushes in"),
        ErrorKind::PoolFull,
        "earlier sends",
    );
    assert!(
        sends[2..]
            .iter_mut()
            .rev()
            .all(|send| task.poll(send).is_pending())
    );
    (sends[1..].iter_mut()).for_each(|send| task.finish(send).unwrap());
    assert_eq!(task.wakes(), sent.len());
    assert_eq!(texts(&mut rig.only_batch()), sent);
}

fn threads_and_futures_wait_in_one_line<A: Accumulator>() {
    let mut rig = Rig::<A>::with(fixed_size(1024), 1024, 1);
    let everything = rig.pool.try_take(1024).unwrap();
    let sent = ["a", "b", "c", "d", "e"];
    thread::scope(|scope| {
        for (waiting, value) in sent.into_iter().enumerate() {
            let (mut writer, record) = (rig.writer.clone(), [Record::new(value)]);
            scope.spawn(move || match waiting % 2 {
                0 => writer
                    .append_run(0, &record, &Now::read(), PATIENCE)
                    .unwrap()
                    .count(),
                _ => {
                    futures_executor::block_on(writer.append_async(0, &record, Now::read, PATIENCE))
                        .unwrap()
                        .count()
                }
            });
            wait_for(|| rig.pool.stats().waiters == waiting + 1);
        }
        drop(everything);
    });
    assert_eq!(texts(&mut rig.only_batch()), sent);
}
