//! Try-sends that come before their topic's metadata.

use std::sync::mpsc;

use batchwright::Header;

use super::*;

#[test]
fn parked_records_keep_their_order_and_are_not_overtaken() {
    let broker = FakeCluster::start(1).unwrap();
    let producer = start(config(&broker));
    let sent = numbers(5001);
    let deliveries: Vec<_> = sent[..5000]
        .iter()
        .map(|value| producer.try_send("t", Record::new(value)).unwrap())
        .collect();
    let metrics = producer.metrics();
    assert!(metrics.records_queued == 5000 && metrics.pool.in_use > 5000 * 8);

    broker.create_topic("t", 1);
    producer.enqueue("t", Record::new(&sent[5000])).unwrap();
    producer.flush().unwrap();
    assert_eq!(values(&broker, "t", 0), sent);
    for (delivery, offset) in deliveries.iter().zip(0..) {
        assert_eq!(
            delivery.try_result().unwrap().unwrap().offset(),
            Some(offset)
        );
    }
}

#[test]
fn a_parked_record_keeps_every_field() {
    let broker = FakeCluster::start(1).unwrap();
    let producer = start(config(&broker));
    let headers = [Header::new("h", "v")];
    let record = Record::tombstone("")
        .headers(&headers)
        .timestamp(42)
        .partition(2);
    let delivery = producer.try_send("t", record).unwrap();
    broker.create_topic("t", 3);
    assert_eq!(delivery.wait().unwrap().partition(), 2);

    let read = broker.records("t").remove(0);
    assert_eq!(
        (
            read.key.as_deref(),
            read.value,
            read.timestamp,
            read.headers.len()
        ),
        (Some(&[][..]), None, 42, 1)
    );
}

#[test]
fn a_topic_that_never_appears_takes_only_its_share_and_fails_with_its_records() {
    let broker = broker(1);
    let (lost, saved) = mpsc::channel();
    let settings = config(&broker)
        .buffer_memory(256 << 10)
        .delivery_timeout(Duration::from_secs(2));
    let producer = Producer::builder(settings.build().unwrap())
        .on_batch(move |batch| {
            if batch.result().is_err() {
                assert_eq!((batch.topic(), batch.partition()), ("missing", None));
                batch
                    .records()
                    .unwrap()
                    .iter()
                    .for_each(|record| lost.send(record.value.unwrap().to_vec()).unwrap());
            }
        })
        .build()
        .unwrap();
    let parked = (0..)
        .take_while(|number: &usize| {
            producer
                .try_enqueue("missing", Record::new(&number.to_string()))
                .is_ok()
        })
        .count();
    assert!(parked > 1000 && producer.metrics().pool.in_use <= 80 << 10);
    producer
        .try_send("t", Record::new("x"))
        .unwrap()
        .wait()
        .unwrap();

    let undelivered = producer.flush().unwrap_err();
    assert_eq!(
        (undelivered.kind(), undelivered.report().failed()),
        (ErrorKind::UnknownTopic, parked as u64)
    );
    assert_eq!(
        saved
            .try_iter()
            .map(|value| String::from_utf8(value).unwrap())
            .collect::<Vec<_>>(),
        numbers(parked)
    );
    assert_eq!(producer.metrics().pool.in_use, 0);
}

#[test]
fn a_parked_record_for_a_missing_partition_fails_alone() {
    let broker = FakeCluster::start(1).unwrap();
    let producer = start(config(&broker));
    let [before, bad, after] = [0, 9, 0].map(|partition| {
        producer
            .try_send("t", Record::new("x").partition(partition))
            .unwrap()
    });
    broker.create_topic("t", 1);
    assert_error(
        &bad.wait().unwrap_err(),
        ErrorKind::UnknownPartition,
        "no partition 9",
    );
    assert_eq!(
        [before, after].map(|delivery| delivery.wait().unwrap().offset()),
        [Some(0), Some(1)]
    );
}

#[test]
fn a_parked_record_may_be_most_of_the_budget() {
    let broker = FakeCluster::start(1).unwrap();
    let producer = start(config(&broker).buffer_memory(5000));
    let delivery = producer.try_send("t", Record::new(&LARGE)).unwrap();
    broker.create_topic("t", 1);
    assert_eq!(delivery.wait().unwrap().offset(), Some(0));
}

#[test]
fn old_writers_of_a_forgotten_topic_keep_working_and_see_it_grow() {
    let broker = broker(1);
    let producer = start(
        config(&broker)
            .set("metadata.max.idle.ms", "5000")
            .metadata_max_age(Duration::from_millis(100)),
    );
    let mut writer = producer.writer("t");
    writer.enqueue(Record::new("0")).unwrap();
    producer
        .send("t", Record::new("1"))
        .unwrap()
        .wait()
        .unwrap();
    let mut idle_writer = producer.writer("t");
    assert!(
        idle_writer
            .try_enqueue(Record::new("x").partition(1))
            .is_err()
    );
    // With the broker's answers held back, only a producer that has forgotten the topic fails to name it.
    broker.set_latency(PATIENCE);
    wait_until(|| producer.partitions_for("t", Duration::ZERO).is_err());

    writer.try_enqueue(Record::new("2")).unwrap();
    producer.try_enqueue("t", Record::new("3")).unwrap();
    broker.set_latency(Duration::ZERO);
    producer.flush().unwrap();
    assert_eq!(values(&broker, "t", 0), numbers(4));

    broker.create_topic("t", 2);
    let delivery = idle_writer.send(Record::new("x").partition(1)).unwrap();
    assert_eq!(delivery.wait().unwrap().partition(), 1);
}

#[test]
fn parked_records_that_fail_alike_are_reported_together() {
    let broker = FakeCluster::start(1).unwrap();
    let producer = start(config(&broker));
    for partition in [0, 9].repeat(100) {
        producer
            .try_enqueue("t", Record::new("x").partition(partition))
            .unwrap();
    }
    broker.create_topic("t", 1);
    assert_eq!(producer.flush().unwrap_err().report().failed(), 100);
    assert_eq!(producer.metrics().batches_failed, 1);
}
