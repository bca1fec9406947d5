//! What must hold in either protocol: commits, aborts, offsets, fencing, kills and timeouts.

use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use batchwright::transaction::{ConsumerGroup, NextOffset};
use batchwright::{Producer, Record, Transaction, TransactionError, TransactionalProducer};
use testbed::{Cluster, wait_until};

use super::{command, config, start, texts};

/// How far four transactions raise the epoch, which shows the protocol that they used.
pub const EPOCH_FOR_EACH: i32 = 4;
pub const EPOCH_FOR_ALL: i32 = 0;

pub fn check(kafka: &Cluster, epochs: i32) {
    only_commits_show(kafka, epochs);
    thread::scope(|scope| {
        scope.spawn(|| a_successor_fences(kafka));
        scope.spawn(|| command::the_next_run_aborts_what_a_kill_leaves_open(kafka));
        scope.spawn(|| the_brokers_timeout_is_outlived_only_in_protocol_2(kafka, epochs));
        scope.spawn(|| a_producer_that_timed_out_leaves_its_successor_alone(kafka));
    });
}

/// A transaction in which the leader has acknowledged `value`.
pub fn holding(producer: &TransactionalProducer, topic: &str, value: &str) -> Transaction {
    let transaction = producer.begin().unwrap();
    transaction
        .send(topic, Record::new(value))
        .unwrap()
        .wait()
        .unwrap();
    transaction
}

#[track_caller]
pub fn assert_fenced(outcome: Result<(), TransactionError>, words: &str) {
    match outcome {
        Err(TransactionError::Fenced(cause)) => assert!(cause.message().contains(words), "{cause}"),
        other => panic!("{other:?}"),
    }
}

fn only_commits_show(kafka: &Cluster, epochs: i32) {
    let topic = kafka.new_topic("commits", 1, &[]);
    let (producer, group) = (start(config(kafka, &topic)), ConsumerGroup::new(&topic));
    producer.begin().unwrap().commit().unwrap();
    for (offset, value) in (1..).zip(["aborted", "kept", "also kept", "dropped"]) {
        let transaction = holding(&producer, &topic, value);
        let offsets = [NextOffset::new(&topic, 0, offset).metadata(value)];
        transaction.send_offsets(&group, offsets).unwrap();
        match value {
            "aborted" => transaction.abort().unwrap(),
            "dropped" => drop(transaction),
            _ => transaction.commit().unwrap(),
        }
    }
    assert_eq!(texts(kafka.read_committed(&topic)), ["kept", "also kept"]);
    assert_eq!(kafka.transaction(&topic).epoch, epochs);
    assert_eq!(kafka.read(&topic).len(), 4);

    let transaction = holding(&producer, &topic, "of a stranger");
    let stranger = group.member("stranger", 3);
    transaction
        .send_offsets(&stranger, [NextOffset::new(&topic, 0, 9)])
        .unwrap();
    let outcome = transaction.commit();
    assert!(
        matches!(outcome, Err(TransactionError::Abort(_))),
        "{outcome:?}"
    );
    assert_eq!(kafka.read_committed(&topic).len(), 2);
    assert_eq!(
        kafka.group_offsets(&topic),
        [(topic.clone(), 0, 3, "also kept".into())]
    );
}

fn a_successor_fences(kafka: &Cluster) {
    let topic = kafka.new_topic("fencing", 1, &[]);
    let first = holding(&start(config(kafka, &topic)), &topic, "first");
    let second = holding(&start(config(kafka, &topic)), &topic, "second");
    let third = holding(&start(config(kafka, &topic)), &topic, "third");
    // One finds out from a leader, and the other from the coordinator.
    first.enqueue(&topic, Record::new("late")).unwrap();
    for outcome in [first.commit(), second.commit()] {
        assert!(
            matches!(outcome, Err(TransactionError::Fenced(_))),
            "{outcome:?}"
        );
    }
    third.commit().unwrap();
    assert_eq!(texts(kafka.read_committed(&topic)), ["third"]);
    assert_eq!(texts(kafka.read(&topic)), ["first", "second", "third"]);
}

/// A producer whose I/O thread has stood still until the coordinator aborted its transaction, and
/// goes on when the third value is dropped.
fn frozen(kafka: &Cluster, topic: &str) -> (TransactionalProducer, Transaction, mpsc::Sender<()>) {
    let (thaw, thawed) = mpsc::channel();
    let thawed = Mutex::new(thawed);
    let config = config(kafka, topic).transaction_timeout(Duration::from_secs(5));
    let builder = Producer::builder(config.build().unwrap());
    let builder = builder.on_batch(move |_| _ = thawed.lock().unwrap().recv());
    let producer = builder.build_transactional().unwrap();
    let transaction = producer.begin().unwrap();
    transaction.enqueue(topic, Record::new("slow")).unwrap();
    wait_until("it has timed out", || {
        kafka.transaction(topic).state == "CompleteAbort"
    });
    (producer, transaction, thaw)
}

fn the_brokers_timeout_is_outlived_only_in_protocol_2(kafka: &Cluster, epochs: i32) {
    let topic = kafka.new_topic("timeout", 1, &[]);
    let (producer, slow, thaw) = frozen(kafka, &topic);
    drop(thaw);
    if epochs == EPOCH_FOR_ALL {
        return assert_fenced(slow.commit(), "transaction.timeout.ms=5000");
    }
    match slow.commit() {
        Err(TransactionError::Abort(cause)) => {
            assert!(
                cause.message().contains("transaction.timeout.ms=5000"),
                "{cause}"
            );
        }
        other => panic!("{other:?}"),
    }
    holding(&producer, &topic, "next").commit().unwrap();
    assert_eq!(texts(kafka.read_committed(&topic)), ["next"]);
}

fn a_producer_that_timed_out_leaves_its_successor_alone(kafka: &Cluster) {
    let topic = kafka.new_topic("successor", 1, &[]);
    let (producer, slow, thaw) = frozen(kafka, &topic);
    let successor = start(config(kafka, &topic));
    let open = holding(&successor, &topic, "open meanwhile");
    drop(thaw);
    for outcome in [slow.commit(), producer.begin().map(drop)] {
        assert!(
            matches!(outcome, Err(TransactionError::Fenced(_))),
            "{outcome:?}"
        );
    }
    open.commit().unwrap();
    assert_eq!(texts(kafka.read_committed(&topic)), ["open meanwhile"]);
}
