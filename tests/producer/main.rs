//! The producer's face, against the fake cluster.

mod asynchronous;
mod bad_input;
mod callbacks;
mod cold_topics;
mod errors;
mod fake_cluster;
mod flushes;
#[cfg(unix)]
mod forked;
mod lifecycle;
mod memory;
mod order;
mod polling;
mod reports;
mod sends;
mod serializing;
mod stops;
mod time_limits;
mod tracked;
mod transactions;
mod user_code;

use std::time::{Duration, Instant};

use batchwright::testing::{ErrorCode, FakeCluster, Fault};
use batchwright::{Config, ConfigBuilder, Error, ErrorKind, Producer, Record};

/// Long enough that only a hang reaches it.
const PATIENCE: Duration = Duration::from_secs(60);

/// One broker, which has topic `t`.
fn broker(partitions: u32) -> FakeCluster {
    let broker = FakeCluster::start(1).unwrap();
    broker.create_topic("t", partitions);
    broker
}

fn config(broker: &FakeCluster) -> ConfigBuilder {
    Config::builder()
        .bootstrap_servers(broker.bootstrap_servers())
        .retry_backoff(Duration::from_millis(5), Duration::from_millis(20))
}

fn start(config: ConfigBuilder) -> Producer {
    Producer::new(config.build().unwrap()).unwrap()
}

fn values(cluster: &FakeCluster, topic: &str, partition: u32) -> Vec<String> {
    let records = cluster.records(topic).into_iter();
    (records.filter(|record| record.partition == partition))
        .map(|record| String::from_utf8(record.value.unwrap().into()).unwrap())
        .collect()
}

/// Until `clear_faults`, every batch for the topic's first partition fails for good.
fn refuse_all(cluster: &FakeCluster, topic: &str) {
    let refusal = Fault::Refuse(ErrorCode::POLICY_VIOLATION);
    cluster.inject(topic, 0, refusal, usize::MAX);
}

fn numbers(count: usize) -> Vec<String> {
    (0..count).map(|number| number.to_string()).collect()
}

/// A producer whose small pool is full of batches that `broker` is holding, and how many records that took.
fn with_full_pool(broker: &FakeCluster, config: ConfigBuilder) -> (Producer, usize) {
    let producer = start(cramped(config));
    producer.partitions_for("t", PATIENCE).unwrap();
    broker.hold_writes(true);
    let accepted = (0..)
        .take_while(|_| producer.try_enqueue("t", Record::new(&LARGE)).is_ok())
        .count();
    (producer, accepted)
}

/// Parks records for a topic that is not known, until no more may be. Returns how many.
fn fill_parking(producer: &Producer, topic: &str) -> usize {
    (0..)
        .take_while(|_| producer.try_enqueue(topic, Record::new("parked")).is_ok())
        .count()
}

/// A small pool that stays full: a batch that had grown would give back a buffer when it was taken.
fn cramped(config: ConfigBuilder) -> ConfigBuilder {
    config.buffer_memory(32 << 10).batch_size(LARGE.len() + 100)
}

/// A value that needs a buffer of its own in the small pool.
const LARGE: [u8; 4000] = [b'x'; 4000];

#[track_caller]
fn assert_error(error: &Error, kind: ErrorKind, words: &str) {
    assert_eq!(error.kind(), kind, "{error}");
    assert!(
        error.to_string().contains(words),
        "{words:?} is not in: {error}"
    );
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never held");
        std::thread::sleep(Duration::from_millis(1));
    }
}
