//! Appends that wait for memory, blocking and async.

use std::thread;
use std::time::Duration;

use batchwright::accumulator::Accumulator;
use batchwright::{ErrorKind, Now, Record};

use crate::rig::*;

on_all!([
    one_acknowledgement_frees_every_blocked_sender,
    close_turns_waiting_senders_away,
    a_cancelled_send_is_never_delivered,
    a_waiter_that_is_never_polled_again_is_passed_over,
    a_woken_future_that_is_not_polled_fails_and_lets_the_next_go,
    appends_that_wait_are_accepted_in_order_however_they_are_polled,
    threads_and_futures_wait_in_one_line,
    the_drainer_enforces_an_async_time_limit,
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

/// Sleeps as an embedder's loop would, from deadline to deadline, until `task` is woken.
fn run_until_woken<A: Accumulator>(rig: &mut Rig<A>, task: &Task) -> Duration {
    let start = rig.now.instant;
    while task.wakes() == 0 {
        let deadline = rig.drainer.next_deadline(rig.now.instant);
        if task.wakes() == 0 {
            rig.pass(deadline.expect("it would sleep for ever") - rig.now.instant);
            assert!(rig.now.instant < start + MINUTE);
        }
    }
    rig.now.instant - start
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
    assert!(run_until_woken(&mut rig, &task) <= Duration::from_millis(150));
    task.finish(&mut next).unwrap();
    assert!(rig.ready().is_empty(), "it still counts as a shortage");

    // Polled after all, it is back in line.
    assert!(task.poll(&mut forgotten).is_pending());
    assert_eq!(texts(&mut rig.ready()[0]), ["next"]);
    task.finish(&mut forgotten).unwrap();
    assert_eq!(texts(&mut rig.only_batch()), ["forgotten"]);
}

fn the_drainer_enforces_an_async_time_limit<A: Accumulator>() {
    let mut rig = exhausted::<A>();
    let (mut writer, now, limit) = (rig.writer.clone(), rig.now, Duration::from_secs(1));
    let (task, record) = (Task::new(), [Record::new("x")]);
    let mut waiting = Box::pin(writer.append_async(1, &record, || now, limit));
    assert!(task.poll(&mut waiting).is_pending());
    let _in_flight = rig.ready();
    let waited = run_until_woken(&mut rig, &task);
    assert!((limit..=limit + Duration::from_millis(25)).contains(&waited));
    assert_error(
        task.finish(&mut waiting),
        ErrorKind::PoolFull,
        "the time allowed",
    );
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

fn a_woken_future_that_is_not_polled_fails_and_lets_the_next_go<A: Accumulator>() {
    let mut rig = exhausted::<A>();
    let (mut one, mut two, now) = (rig.writer.clone(), rig.writer.clone(), rig.now);
    let records = [Record::new("forgotten"), Record::new("next")];
    let mut forgotten = Box::pin(one.append_async(1, &records[..1], || now, PATIENCE));
    let mut next = Box::pin(two.append_async(1, &records[1..], || now, PATIENCE));
    let task = Task::new();
    assert!(Task::new().poll(&mut forgotten).is_pending() && task.poll(&mut next).is_pending());
    acknowledge(rig.ready());
    assert_eq!(run_until_woken(&mut rig, &task).as_secs(), 5);
    task.finish(&mut next).unwrap();
    assert_error(
        task.finish(&mut forgotten),
        ErrorKind::TimedOut,
        "not polled",
    );
    assert_eq!(texts(&mut rig.only_batch()), ["next"]);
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
