//! Sends that never return, and calls from where no thread may wait.

use std::error::Error as _;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};

use batchwright::accumulator::Scratch;
use batchwright::partitioner::{Partitioner, Partitioning};
use batchwright::transaction::{ConsumerGroup, NextOffset};
use batchwright::{Error, ErrorKind, TransactionError};
use futures_executor::block_on;
use futures_util::FutureExt;

use super::*;

struct Panics;

impl Partitioner for Panics {
    fn partition(&self, _: &str, _: &Record<'_>, _: u32) -> Option<u32> {
        panic!("as this test intends")
    }
}

fn panics(_: &mut Scratch) -> std::io::Result<()> {
    panic!("as this test intends")
}

#[test]
fn a_send_that_panics_fails_the_commit() {
    let cluster = &crate::broker(2);
    let producer = start(config(cluster).partitioning(Partitioning::Custom(Arc::new(Panics))));
    let (keyed, placed) = (Record::new("v").key("k"), Record::default().partition(0));
    let offsets =
        || std::iter::from_fn(|| -> Option<NextOffset> { panic!("as this test intends") });
    let sends: [&dyn Fn(&Transaction); 8] = [
        &|it| drop(it.enqueue("t", keyed)),
        &|it| drop(it.send_many("t", &[keyed], None)),
        &|it| drop(block_on(it.send_async("t", keyed))),
        &|it| drop(it.lane("t").send(keyed)),
        &|it| drop(it.writer("t").send_with(placed, panics)),
        &|it| drop(it.writer("t").enqueue_with(placed, panics)),
        &|it| drop(block_on(it.writer("t").send_with_async(placed, panics))),
        &|it| drop(it.send_offsets(&ConsumerGroup::new("g"), offsets())),
    ];
    for send in sends {
        let transaction = holding(&producer, "half");
        catch_unwind(AssertUnwindSafe(|| send(&transaction))).unwrap_err();
        assert_fails!(transaction.commit(), Abort, "a send panicked");
    }
    holding(&producer, "whole").commit().unwrap();
    assert_eq!(committed(cluster), ["whole"]);
}

#[test]
fn a_send_that_is_cancelled_fails_the_commit() {
    let cluster = &crate::broker(1);
    let transaction = holding(&start(config(cluster)), "half");
    let mut writer = transaction.writer("missing");
    assert_eq!(writer.topic(), "missing");
    // They are parked until they fill their share of the pool.
    while let Some(sent) = writer
        .enqueue_async(Record::new(&crate::LARGE))
        .now_or_never()
    {
        sent.unwrap();
    }
    let error = assert_fails!(transaction.commit(), Abort, "a send was cancelled");
    assert_eq!(
        error.source().unwrap().downcast_ref::<Error>(),
        Some(error.cause())
    );
    assert!(committed(cluster).is_empty());
}

#[test]
fn a_callback_is_not_told_to_wait_or_try_again() {
    let cluster = &crate::broker(1);
    let producer = start(config(cluster));
    let (transaction, (answer, answered)) = (holding(&producer, "first"), mpsc::channel());
    cluster.hold_writes(true);
    let delivery = transaction.send("t", Record::new("last")).unwrap();
    let inside = producer.clone();
    delivery.on_result(move |_| answer.send((transaction.commit(), inside.begin())).unwrap());
    cluster.hold_writes(false);
    let (commit, begun) = answered.recv().unwrap();
    let begun = begun.unwrap_err();
    assert!(matches!(
        begun,
        TransactionError::Stuck { ending: None, .. }
    ));
    assert_eq!(begun.cause().kind(), ErrorKind::WouldDeadlock);
    let commit = commit.unwrap_err();
    assert!(commit.may_be_committed());
    let TransactionError::Stuck { ending, .. } = commit else {
        panic!("{commit:?}")
    };
    ending.unwrap().wait().unwrap();
    holding(&producer, "next").commit().unwrap();
    assert_eq!(committed(cluster), ["first", "last", "next"]);
}
