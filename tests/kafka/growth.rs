//! Topics that grow, are created again, or are very wide.

use std::collections::{BTreeSet, HashMap};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use batchwright::accumulator::{Accumulator, CasAccumulator, SegmentedAccumulator};
use batchwright::producer::PartitionChange;
use batchwright::{Config, ConfigBuilder, Producer, Record};
use testbed::{Cluster, wait_until};

const OLD_COUNT: u32 = 12;
const NEW_COUNT: u32 = 16;
const MINUTE: Duration = Duration::from_secs(60);

fn keys(count: usize) -> Vec<String> {
    (0..count)
        .map(|number| format!("customer-{number}"))
        .collect()
}

fn config(kafka: &Cluster) -> ConfigBuilder {
    Config::builder().bootstrap_servers(kafka.bootstrap())
}

fn watching<A: Accumulator>(config: ConfigBuilder) -> (Producer<A>, Receiver<PartitionChange>) {
    let (events, changes) = mpsc::channel();
    let producer = Producer::builder(config.build().unwrap())
        .accumulator::<A>()
        .on_partition_change(move |change| events.send(change.clone()).unwrap());
    (producer.build().unwrap(), changes)
}

/// Where Kafka's consumer found each of 10,000 keys before and after their topic grew.
struct Growth {
    keys: Vec<String>,
    before: Vec<u32>,
    after: Vec<u32>,
    change: PartitionChange,
}

impl Growth {
    /// `docs/internals/measurements.md` has what this prints.
    fn run<A: Accumulator>(topic: &str, setting: &str, value: &str) -> Self {
        let kafka = testbed::shared();
        kafka.create_topic(topic, OLD_COUNT, &[]);
        let config = config(kafka).metadata_max_age(Duration::from_millis(200));
        let (producer, changes) = watching::<A>(config.set(setting, value));
        let keys = keys(10_000);
        // One writer throughout, which must notice the growth by itself.
        let mut writer = producer.writer(topic);
        let mut send_keys = |value| {
            keys.iter()
                .for_each(|key| writer.enqueue(Record::new(value).key(key)).unwrap());
            producer.flush().unwrap();
        };
        send_keys("before");
        kafka.grow_topic(topic, NEW_COUNT);
        let change = changes.recv_timeout(MINUTE).unwrap();
        send_keys("after");
        let mut keyless_partitions = BTreeSet::new();
        wait_until("keyless records have used every partition", || {
            keyless_partitions.insert(
                writer
                    .send(Record::new("keyless"))
                    .unwrap()
                    .wait()
                    .unwrap()
                    .partition(),
            );
            keyless_partitions.len() == NEW_COUNT as usize
        });
        producer.close(MINUTE).unwrap();
        assert_eq!(
            (&*change.topic, change.old_count, change.new_count),
            (topic, OLD_COUNT, NEW_COUNT)
        );
        assert_eq!(changes.try_iter().count(), 0, "one change is one event");

        let log = kafka.read(topic);
        let [before, after] = ["before", "after"].map(|value| {
            let records = log
                .iter()
                .filter(|record| record.value.as_deref() == Some(value.as_bytes()));
            assert_eq!(records.clone().count(), keys.len());
            let places: HashMap<_, _> = records
                .map(|r| (r.key.as_deref().unwrap(), r.partition))
                .collect();
            keys.iter().map(|key| places[key.as_bytes()]).collect()
        });
        let growth = Self {
            keys,
            before,
            after,
            change,
        };
        let moved = growth.moves().count();
        println!(
            "{setting}={value}\n  {}\n  {moved} of {} keys moved, {} of them to an old partition; keys now use {} partitions",
            growth.change,
            growth.keys.len(),
            growth.moves().filter(|to| *to < OLD_COUNT).count(),
            BTreeSet::from_iter(&growth.after).len(),
        );
        let error =
            growth.change.share_of_keys_moved.unwrap() - moved as f64 / growth.keys.len() as f64;
        assert!(error.abs() < 0.02, "the event's share is off by {error}");
        growth
    }

    /// The new partition of each key that moved.
    fn moves(&self) -> impl Iterator<Item = u32> {
        self.after
            .iter()
            .zip(&self.before)
            .filter(|(to, from)| to != from)
            .map(|(to, _)| *to)
    }
}

#[test]
fn keys_follow_the_java_client_by_default() {
    let growth = Growth::run::<CasAccumulator>("grown-orders", "partitioner", "murmur2_random");
    let kafka = testbed::shared();
    assert_eq!(
        growth.before,
        kafka.java_partitions(&growth.keys, OLD_COUNT)
    );
    assert_eq!(growth.after, kafka.java_partitions(&growth.keys, NEW_COUNT));
}

#[test]
fn keys_stay_where_they_were_when_pinned() {
    let growth = Growth::run::<SegmentedAccumulator>(
        "pinned-orders",
        "partitioner.pinned.partitions",
        "pinned-orders:12",
    );
    assert_eq!(
        growth.before,
        testbed::shared().java_partitions(&growth.keys, OLD_COUNT)
    );
    assert_eq!(growth.after, growth.before);
}

#[test]
fn keys_move_only_to_new_partitions_with_jump() {
    let growth = Growth::run::<SegmentedAccumulator>("jump-orders", "partitioner", "jump");
    assert_eq!(
        BTreeSet::from_iter(growth.moves()),
        BTreeSet::from_iter(OLD_COUNT..NEW_COUNT)
    );
}

#[test]
fn naming_a_new_partition_finds_it_without_waiting_for_the_next_refresh() {
    let kafka = testbed::shared();
    let topic = kafka.new_topic("named", 2, &[]);
    let (producer, changes) = watching::<CasAccumulator>(config(kafka));
    assert_eq!(producer.partitions_for(&topic, MINUTE), Ok(2));
    kafka.grow_topic(&topic, 4);
    producer
        .send(&topic, Record::new("new").partition(3))
        .unwrap()
        .wait()
        .unwrap();
    assert_eq!(kafka.end_offsets(&topic), [0, 0, 0, 1]);
    assert_eq!(changes.recv_timeout(MINUTE).unwrap().new_count, 4);
}

#[test]
fn a_topic_that_is_deleted_and_created_again_keeps_working() {
    created_again::<CasAccumulator>();
    created_again::<SegmentedAccumulator>();
}

fn created_again<A: Accumulator>() {
    let kafka = testbed::shared();
    let topic = kafka.new_topic("again", 4, &[]);
    // With the default refresh interval, only the broker's errors can tell the producer.
    let (producer, changes) = watching::<A>(config(kafka));
    let keys = keys(1_000);
    let mut writer = producer.writer(&topic);
    let mut send_keys = || {
        keys.iter()
            .for_each(|key| writer.enqueue(Record::new(key).key(key)).unwrap());
    };
    let assert_log_has_keys = |count| {
        producer.flush().unwrap();
        let mut expected: Vec<_> = kafka
            .java_partitions(&keys, count)
            .into_iter()
            .zip(keys.iter().map(String::as_bytes))
            .collect();
        expected.sort_by_key(|(partition, _)| *partition);
        let log = kafka.read(&topic);
        let found = log
            .iter()
            .map(|record| (record.partition, record.key.as_deref().unwrap()));
        assert_eq!(found.collect::<Vec<_>>(), expected);
    };
    send_keys();
    assert_log_has_keys(4);

    // Behind the producer's back.
    kafka.delete_topic(&topic);
    kafka.create_topic(&topic, 4, &[]);
    send_keys();
    assert_log_has_keys(4);

    // With records waiting while it is gone.
    kafka.delete_topic(&topic);
    let replies = producer.metrics().replies;
    send_keys();
    wait_until("the broker has refused a batch", || {
        producer.metrics().replies > replies
    });
    kafka.create_topic(&topic, 4, &[]);
    assert_log_has_keys(4);

    // With fewer partitions: a record for a lost one fails, and keys use those that are left.
    kafka.delete_topic(&topic);
    kafka.create_topic(&topic, 2, &[]);
    let lost = producer
        .send(&topic, Record::new("lost").partition(3))
        .unwrap();
    let error = lost.wait().unwrap_err();
    assert_eq!(
        error.kind(),
        batchwright::ErrorKind::UnknownPartition,
        "{error}"
    );
    assert_eq!(producer.flush().unwrap_err().report().failed(), 1);
    assert_eq!(changes.recv_timeout(MINUTE).unwrap().new_count, 2);
    send_keys();
    assert_log_has_keys(2);
}

#[test]
fn five_thousand_partitions_work_on_the_default_budget() {
    const COUNT: u32 = 5_000;
    // The benchmark's log is in memory, where this many directories and files cost little.
    let kafka = Cluster::builder().benchmark().start();
    let topic = kafka.new_topic("wide", COUNT, &[]);
    // Together more than the budget, so that buffers must be recycled.
    let keys = keys(50_000);
    fn send_keys<A: Accumulator>(kafka: &Cluster, topic: &str, keys: &[String], value: u8) {
        let (producer, _changes) = watching::<A>(config(kafka));
        let mut writer = producer.writer(topic);
        keys.iter().for_each(|key| {
            writer
                .enqueue(Record::new(&[value; 1_000]).key(key))
                .unwrap()
        });
        assert_eq!(
            producer.close(MINUTE).unwrap().acknowledged,
            keys.len() as u64
        );
    }
    send_keys::<CasAccumulator>(&kafka, &topic, &keys, 0);
    send_keys::<SegmentedAccumulator>(&kafka, &topic, &keys, 1);

    let partitions = kafka.java_partitions(&keys, COUNT);
    let round = |value| {
        partitions
            .iter()
            .zip(&keys)
            .map(move |(partition, key)| (*partition, key.as_bytes(), value))
    };
    let mut expected: Vec<_> = round(0).chain(round(1)).collect();
    expected.sort_by_key(|(partition, ..)| *partition);
    let log = kafka.read(&topic);
    let found = log.iter().map(|r| {
        (
            r.partition,
            r.key.as_deref().unwrap(),
            r.value.as_ref().unwrap()[999],
        )
    });
    assert!(found.eq(expected), "the log differs from what was sent");
}
