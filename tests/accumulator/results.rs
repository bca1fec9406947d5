//! Each record's result: waited for, polled, or called back.

use std::sync::mpsc;
use std::time::Duration;

use batchwright::accumulator::Accumulator;
use batchwright::{Delivered, Error, ErrorKind, Record};

use crate::rig::*;

on_all!([
    each_record_gets_its_own_offset_or_the_batchs_error,
    a_result_may_have_no_offset_or_the_brokers_time,
    only_the_latest_waker_is_woken,
    callbacks_run_once_in_order_after_the_observer,
    a_panicking_callback_stops_nothing,
    a_callback_that_would_wait_gets_an_error,
    a_callback_can_use_its_batchs_memory_and_close,
]);

fn each_record_gets_its_own_offset_or_the_batchs_error<A: Accumulator>() {
    let mut rig = Rig::<A>::new(2);
    let run = [Record::new("x"); 3];
    rig.put(1, "x");
    let appended = rig.writer.try_append_run(1, &run, &rig.now).unwrap();
    let mut deliveries: Vec<_> = appended.deliveries().collect();
    assert!(deliveries[0].wait_timeout(Duration::ZERO).is_none());
    rig.only_batch().complete(Some(40), None);
    for (delivery, offset) in deliveries.into_iter().zip(41..) {
        let delivered = futures_executor::block_on(delivery).unwrap();
        assert_eq!(
            (delivered.partition(), delivered.offset()),
            (1, Some(offset))
        );
    }

    let deliveries = [rig.send(0, "x"), rig.send(0, "x")];
    let error = Error::new(ErrorKind::TimedOut, "no reply").with_may_be_written(true);
    rig.only_batch().fail(error.clone());
    for delivery in deliveries {
        assert_eq!(delivery.wait(), Err(error.clone()));
    }
}

fn a_result_may_have_no_offset_or_the_brokers_time<A: Accumulator>() {
    let mut rig = Rig::<A>::new(1);
    // A broker that knows no offset sends -1, which must not count up to a real one.
    for (base_offset, log_append_time, offset) in [
        (None, None, None),
        (Some(-1), None, None),
        (Some(7), Some(99), Some(8)),
    ] {
        let [_, second] = [rig.send(0, "x"), rig.send(0, "x")];
        rig.only_batch().complete(base_offset, log_append_time);
        let expected = Delivered::Acknowledged {
            partition: 0,
            offset,
            log_append_time,
        };
        assert_eq!(second.wait(), Ok(expected));
    }
    let delivery = rig.send(0, "x");
    rig.only_batch().spooled();
    assert_eq!(delivery.wait(), Ok(Delivered::Spooled { partition: 0 }));
}

fn only_the_latest_waker_is_woken<A: Accumulator>() {
    let mut rig = Rig::<A>::new(1);
    let mut delivery = rig.send(0, "x");
    let (old, new) = (Task::new(), Task::new());
    for task in [&old, &old, &new, &new] {
        assert!(task.poll(&mut delivery).is_pending());
    }
    acknowledge(rig.flushed());
    assert_eq!((old.wakes(), new.wakes()), (0, 1));
    new.finish(&mut delivery).unwrap();
}

fn callbacks_run_once_in_order_after_the_observer<A: Accumulator>() {
    let mut rig = Rig::<A>::new(1);
    let (log, logged) = mpsc::channel();
    let observed = log.clone();
    rig.drainer.observe(move |batch, _| {
        let records = batch.records().unwrap().iter().count();
        observed.send(format!("{records} records")).unwrap();
    });
    let callback = || {
        let log = log.clone();
        move |result: Result<Delivered, Error>| {
            let offset = result.unwrap().offset().unwrap();
            log.send(format!("offset {offset}")).unwrap();
        }
    };
    rig.send(0, "x").on_result(callback());
    rig.send(0, "x").on_result(callback());
    let late = rig.send(0, "x");
    acknowledge(rig.flushed());
    late.on_result(callback());
    let expected = ["3 records", "offset 0", "offset 1", "offset 2"];
    assert_eq!(logged.try_iter().collect::<Vec<_>>(), expected);
}

fn a_panicking_callback_stops_nothing<A: Accumulator>() {
    let mut rig = Rig::<A>::new(1);
    rig.drainer.observe(|_, _| panic!("a bug in the observer"));
    rig.send(0, "x")
        .on_result(|_| panic!("a bug in the callback"));
    let (log, logged) = mpsc::channel();
    rig.send(0, "x").on_result(move |r| log.send(r).unwrap());
    let flush = rig.accumulator.flush();
    acknowledge(rig.ready());
    assert_eq!(logged.try_recv().unwrap().unwrap().offset(), Some(1));
    flush.wait(Duration::ZERO).unwrap();

    // The thread may wait again afterwards.
    rig.put(0, "x");
    let waited = rig.accumulator.flush().wait(Duration::ZERO);
    assert_error(waited, ErrorKind::TimedOut, "flush");
}

fn a_callback_that_would_wait_gets_an_error<A: Accumulator>() {
    let mut rig = Rig::<A>::with(fixed_size(1024), cost_of(2, 1024), 3);
    let (first, unfinished) = (rig.send(0, "x"), rig.send(1, "x"));
    let (accumulator, mut writer, now) = (rig.accumulator.clone(), rig.writer.clone(), rig.now);
    let (log, logged) = mpsc::channel();
    first.on_result(move |_| {
        let too_large_for_now = Record::new(&[0; 1500]);
        let errors = [
            accumulator.flush().wait(Duration::MAX).err(),
            unfinished.wait().err(),
            writer
                .append(2, &too_large_for_now, &now, Duration::MAX)
                .err(),
        ];
        log.send(errors).unwrap();
    });
    let batch = rig.drainer.take(&rig.writer.partitions()[0]).unwrap();
    batch.complete(Some(0), None);
    for error in logged.try_recv().unwrap() {
        assert_eq!(error.unwrap().kind(), ErrorKind::WouldDeadlock);
    }
    assert_eq!(rig.pool.stats().waiters, 0);
    assert_eq!(partitions_of(&rig.flushed()), [1]);
}

fn a_callback_can_use_its_batchs_memory_and_close<A: Accumulator>() {
    let mut rig = Rig::<A>::with(fixed_size(1024), 1024, 1);
    let (accumulator, now) = (rig.accumulator.clone(), rig.now);
    rig.send(0, "x").on_result(move |_| {
        let record = Record::new("from the callback");
        drop(accumulator.try_append(TOPIC, 0, &record, &now).unwrap());
        accumulator.close();
    });
    acknowledge(rig.flushed());
    assert_eq!(texts(&mut rig.only_batch()), ["from the callback"]);
    assert!(rig.drainer.is_finished());
}
