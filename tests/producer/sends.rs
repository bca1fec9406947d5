//! Every form of send, routing, and metrics.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, mpsc};

use batchwright::accumulator::{
    Accumulator, CasAccumulator, LaneAccumulator, SegmentedAccumulator,
};
use batchwright::partitioner::Partitioner;
use batchwright::producer::BrokerState;
use futures_executor::block_on;

use super::*;

fn every_form_keeps_one_order<A: Accumulator>() {
    let broker = broker(1);
    let producer = Producer::builder(config(&broker).build().unwrap())
        .accumulator::<A>()
        .build()
        .unwrap();
    let mut writer = producer.writer("t");
    let sent = numbers(24);
    let records: Vec<_> = sent.iter().map(Record::new).collect();
    let mut deliveries = Vec::new();

    producer.try_enqueue("t", records[0]).unwrap();
    writer.try_enqueue(records[1]).unwrap();
    producer.enqueue("t", records[2]).unwrap();
    writer.enqueue(records[3]).unwrap();
    block_on(producer.enqueue_async("t", records[4])).unwrap();
    block_on(writer.enqueue_async(records[5])).unwrap();
    deliveries.push(producer.send("t", records[6]).unwrap());
    deliveries.push(writer.send(records[7]).unwrap());
    deliveries.push(producer.try_send("t", records[8]).unwrap());
    deliveries.push(writer.try_send(records[9]).unwrap());
    deliveries.push(block_on(producer.send_async("t", records[10])).unwrap());
    deliveries.push(block_on(writer.send_async(records[11])).unwrap());
    producer
        .send_many("t", &records[12..14], Some(&mut deliveries))
        .unwrap();
    writer
        .send_many(&records[14..16], Some(&mut deliveries))
        .unwrap();
    producer
        .try_send_many("t", &records[16..18], Some(&mut deliveries))
        .unwrap();
    writer
        .try_send_many(&records[18..20], Some(&mut deliveries))
        .unwrap();
    assert_eq!(
        block_on(producer.send_some_async("t", &records[20..22], Some(&mut deliveries))),
        Ok(2)
    );
    assert_eq!(
        block_on(writer.send_some_async(&records[22..], Some(&mut deliveries))),
        Ok(2)
    );
    producer.send_many("t", &[], None).unwrap();

    let offsets: Vec<_> = deliveries
        .into_iter()
        .map(|delivery| delivery.wait().unwrap().offset().unwrap())
        .collect();
    assert_eq!(offsets, Vec::from_iter(6..24));
    assert_eq!(values(&broker, "t", 0), sent);
}

#[test]
fn every_form_keeps_one_order_with_cas() {
    every_form_keeps_one_order::<CasAccumulator>();
}

#[test]
fn every_form_keeps_one_order_with_lanes() {
    every_form_keeps_one_order::<LaneAccumulator>();
}

/// Its first records are parked, and go on by another writer than its own.
#[test]
fn a_lane_keeps_its_order_from_a_cold_topic_on_and_has_batches_of_its_own() {
    let broker = broker(1);
    let config = config(&broker).linger(PATIENCE).batch_size(1024);
    let builder = Producer::builder(config.build().unwrap());
    let producer = builder.accumulator::<LaneAccumulator>().build().unwrap();
    let (mut lane, sent) = (producer.lane("t"), numbers(1000));
    let mut other = lane.clone();
    lane.try_enqueue(Record::new(&sent[0])).unwrap();
    other.enqueue(Record::new("other")).unwrap();
    for value in &sent[1..] {
        lane.enqueue(Record::new(value)).unwrap();
    }
    producer.flush().unwrap();
    let (others, own): (Vec<_>, Vec<_>) =
        (values(&broker, "t", 0).into_iter()).partition(|value| value == "other");
    assert_eq!((others.len(), own), (1, sent));

    let batches = || producer.metrics().batches_acknowledged;
    let before = batches();
    for _ in 0..10 {
        lane.enqueue(Record::new("a")).unwrap();
        lane.try_enqueue(Record::new("lost").partition(9))
            .unwrap_err();
        other.enqueue(Record::new("b")).unwrap();
    }
    producer.flush().unwrap();
    assert_eq!(batches(), before + 2);
}

#[test]
fn every_form_keeps_one_order_with_the_segmented_lock() {
    every_form_keeps_one_order::<SegmentedAccumulator>();
}

#[test]
fn a_bulk_send_stops_at_the_first_refusal_and_says_where() {
    let broker = broker(2);
    let producer = start(config(&broker).max_request_size(2000));
    let records = [
        Record::new("a"),
        Record::new("b"),
        Record::new(&LARGE),
        Record::new("d"),
    ]
    .map(|record| record.partition(1));
    let mut deliveries = Vec::new();
    let stopped = producer
        .send_many("t", &records, Some(&mut deliveries))
        .unwrap_err();
    assert_eq!((stopped.accepted, deliveries.len()), (2, 2));
    assert_error(
        &stopped.into(),
        ErrorKind::RecordTooLarge,
        "after accepting 2 records",
    );
    producer.flush().unwrap();
    assert_eq!(values(&broker, "t", 1), ["a", "b"]);
}

struct Counting(Arc<AtomicU32>);

impl Partitioner for Counting {
    fn partition(&self, _: &str, _: &Record<'_>, count: u32) -> Option<u32> {
        Some(self.0.fetch_add(1, Ordering::Relaxed) % count)
    }
}

#[test]
fn a_partitioner_is_called_once_a_record_even_through_waits() {
    let broker = broker(4);
    let calls = Arc::new(AtomicU32::new(0));
    let producer = start(
        config(&broker)
            .buffer_memory(32 << 10)
            .partitioner(Counting(calls.clone())),
    );
    let records = [Record::new(&LARGE); 100];
    producer.try_enqueue("t", records[0]).unwrap();
    producer.send_many("t", &records[1..], None).unwrap();
    for record in records {
        producer.enqueue("t", record).unwrap();
        block_on(producer.enqueue_async("t", record)).unwrap();
    }
    producer.flush().unwrap();
    assert_eq!(calls.load(Ordering::Relaxed), 300);
    assert!((0..4).all(|partition| values(&broker, "t", partition).len() == 75));
}

#[test]
fn keyless_records_spread_evenly_when_each_is_flushed() {
    let broker = broker(4);
    let producer = start(config(&broker));
    for _ in 0..400 {
        producer.clone().enqueue("t", Record::new("x")).unwrap();
        producer.flush().unwrap();
    }
    assert_eq!(
        [0, 1, 2, 3].map(|partition| values(&broker, "t", partition).len()),
        [100; 4]
    );
}

#[test]
fn one_thread_keeps_many_topics_and_producers_apart() {
    let brokers = [
        FakeCluster::start(1).unwrap(),
        FakeCluster::start(1).unwrap(),
    ];
    let topics = numbers(100);
    let producers = brokers.each_ref().map(|broker| {
        topics
            .iter()
            .for_each(|topic| broker.create_topic(topic, 1));
        start(config(broker))
    });
    for _ in 0..2 {
        for topic in &topics {
            for (side, producer) in producers.iter().enumerate() {
                producer
                    .enqueue(topic, Record::new(&format!("{side} {topic}")))
                    .unwrap();
            }
        }
    }
    for (side, producer) in producers.iter().enumerate() {
        producer.flush().unwrap();
        for topic in &topics {
            assert_eq!(
                values(&brokers[side], topic, 0),
                vec![format!("{side} {topic}"); 2]
            );
        }
    }
}

#[test]
fn a_new_partition_can_be_named_at_once_and_the_change_is_announced() {
    let broker = broker(2);
    let (changes, changed) = mpsc::channel();
    let producer = Producer::builder(config(&broker).build().unwrap())
        .on_partition_change(move |change| changes.send(change.clone()).unwrap())
        .build()
        .unwrap();
    assert_eq!(producer.partitions_for("t", PATIENCE), Ok(2));
    broker.create_topic("t", 4);
    let delivered = producer
        .send("t", Record::new("x").partition(3))
        .unwrap()
        .wait()
        .unwrap();
    assert_eq!(delivered.partition(), 3);
    let change = changed.recv_timeout(PATIENCE).unwrap();
    assert_eq!(
        change.to_string(),
        "topic t went from 2 to 4 partitions: about 50% of keys move to another partition"
    );
}

#[test]
fn metrics_and_broker_states_follow_the_records() {
    let broker = broker(1);
    let (producer, accepted) = with_full_pool(&broker, config(&broker));
    let held = producer.metrics();
    assert_eq!(
        (held.records_queued, held.records_acknowledged),
        (accepted as u64, 0)
    );
    assert!(held.pool.in_use >= accepted * LARGE.len() && held.pool.refusals == 1);
    assert_eq!(held.batch_fill(), None);

    broker.hold_writes(false);
    producer.flush().unwrap();
    wait_until(|| producer.metrics().replies == producer.metrics().requests);
    let done = producer.metrics();
    assert_eq!(
        (
            done.records_queued,
            done.records_acknowledged,
            done.pool.in_use
        ),
        (0, accepted as u64, 0)
    );
    assert_eq!(done.compression_ratio(), Some(1.0));
    assert!(done.batch_fill().unwrap() > 0.9);
    assert_eq!(done.request_latency.count(), done.replies);
    let states: Vec<_> = producer
        .brokers()
        .iter()
        .map(|status| {
            (
                status.id,
                format!("{}:{}", status.host, status.port),
                status.state,
            )
        })
        .collect();
    assert_eq!(
        states,
        [(Some(0), broker.bootstrap_servers(), BrokerState::Connected)]
    );
}

#[test]
fn the_setting_chooses_the_design() {
    let broker = broker(1);
    for (design, batches) in [("cas", 1), ("segmented", 1), ("Lanes", 2)] {
        let producer = start(config(&broker).set("accumulator", design).linger(PATIENCE));
        producer.partitions_for("t", PATIENCE).unwrap();
        let mut lanes = [(); 2].map(|()| producer.lane("t"));
        for lane in &mut lanes {
            lane.enqueue(Record::new("x").partition(0)).unwrap();
        }
        producer.flush().unwrap();
        assert_eq!(producer.metrics().batches_acknowledged, batches, "{design}");
    }
}

#[test]
fn a_setting_and_a_type_must_name_the_same_design() {
    let broker = broker(1);
    let builder =
        |design| Producer::builder(config(&broker).set("accumulator", design).build().unwrap());
    builder("lanes")
        .accumulator::<LaneAccumulator>()
        .build()
        .unwrap();
    let refused = builder("lanes").accumulator::<CasAccumulator>().build();
    assert_error(&refused.unwrap_err(), ErrorKind::Config, "CasAccumulator");
    let unknown = config(&broker).set("accumulator", "fast").build();
    assert_error(
        &unknown.unwrap_err(),
        ErrorKind::Config,
        "cas, segmented, lanes",
    );
}

#[test]
fn a_list_says_whether_all_were_acknowledged_and_gives_each_records_result() {
    let broker = broker(3);
    let producer = start(config(&broker));
    let mut writer = producer.writer("t");
    // Single records by turns, and then a run.
    let partitions = [0, 1, 2, 0, 1, 2, 1, 1, 1, 1, 1];
    let records = partitions.map(|it| Record::new("x").partition(it));
    let mut send = || {
        let mut list = batchwright::producer::DeliveryList::default();
        writer.send_many_into(&records, &mut list).unwrap();
        list
    };
    let offsets_of = |list: batchwright::producer::DeliveryList| {
        Vec::from_iter(list.into_deliveries().map(|it| it.wait().ok()?.offset()))
    };

    broker.hold_writes(true);
    let list = send();
    assert_eq!((list.len(), list.is_acknowledged()), (11, None));
    broker.hold_writes(false);
    producer.flush().unwrap();
    assert_eq!(list.is_acknowledged(), Some(true));
    assert_eq!(
        offsets_of(list),
        [0, 0, 0, 1, 1, 1, 2, 3, 4, 5, 6].map(Some)
    );

    let refusal = Fault::Refuse(ErrorCode::POLICY_VIOLATION);
    broker.inject("t", 2, refusal, usize::MAX);
    let list = send();
    producer.flush().unwrap_err();
    assert_eq!(list.is_acknowledged(), Some(false));
    let has_failed = offsets_of(list).into_iter().map(|it| it.is_none());
    assert!(has_failed.eq(partitions.map(|it| it == 2)));
}
