//! A forked child has its parent's producer, and not its I/O thread.
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};

use futures_executor::block_on;

use super::*;

/// Returns whether `child` ended without a panic.
fn in_child<T>(inherited: T, child: impl FnOnce(T)) -> (bool, T) {
    // SAFETY: the child runs only `child`, and ends without returning.
    let pid = unsafe { libc::fork() };
    if pid == 0 {
        // SAFETY: it only sets a timer, whose signal ends a child that hangs.
        unsafe { libc::alarm(PATIENCE.as_secs() as u32) };
        let has_failed = catch_unwind(AssertUnwindSafe(|| child(inherited))).is_err();
        // SAFETY: nothing of the parent's may be run or flushed.
        unsafe { libc::_exit(has_failed.into()) };
    }
    let mut status = -1;
    // SAFETY: it writes only to `status`.
    assert_eq!(unsafe { libc::waitpid(pid, &mut status, 0) }, pid);
    (status == 0, inherited)
}

#[test]
fn every_call_in_the_child_says_why_it_fails_and_the_parent_goes_on() {
    let broker = broker(1);
    let producer = start(config(&broker));
    let mut writer = producer.writer("t");
    producer.partitions_for("t", PATIENCE).unwrap();
    broker.hold_writes(true);
    let delivery = writer.send(Record::new("parent")).unwrap();
    producer.enqueue("t", Record::new("parent")).unwrap();
    let (is_ok, (producer, _, delivery)) = in_child(
        (producer, writer, delivery),
        |(mut producer, mut writer, delivery)| {
            let record = Record::new("child");
            for error in [
                writer.try_enqueue(record).unwrap_err(),
                producer.enqueue("t", record).unwrap_err(),
                block_on(producer.enqueue_async("new", record)).unwrap_err(),
                delivery.wait().unwrap_err(),
                producer.partitions_for("t", PATIENCE).unwrap_err(),
                producer.check_health(&[], PATIENCE).unwrap_err(),
                producer.flush().unwrap_err().into(),
                block_on(producer.flush_async()).unwrap_err().into(),
                producer.close(PATIENCE).unwrap_err().into(),
            ] {
                assert_error(&error, ErrorKind::Closed, "forked");
            }
        },
    );
    assert!(is_ok);
    broker.hold_writes(false);
    delivery.wait().unwrap();
    producer.close(PATIENCE).unwrap();
    assert_eq!(values(&broker, "t", 0), ["parent"; 2]);
}
