//! `stop.on.failure`, for the sends that fail before they reach a batch.

use std::pin::pin;

use batchwright::OwnedRecord;
use futures_util::{FutureExt, SinkExt, StreamExt};

use super::asynchronous::is_pending;
use super::*;

static TOO_LARGE: [u8; 2 << 20] = [0; 2 << 20];

fn stopping(broker: &FakeCluster) -> ConfigBuilder {
    config(broker).stop_on_failure(true)
}

fn to(partition: u32, value: &str) -> Record<'_> {
    Record::new(value).partition(partition)
}

#[test]
fn a_refused_send_stops_later_records_of_its_partition_and_no_others() {
    let broker = broker(2);
    let producer = start(stopping(&broker).linger(PATIENCE));
    let mut writer = producer.writer("t");
    let before = writer.send(to(0, "before")).unwrap();
    let too_large = producer.send("t", Record::new(&TOO_LARGE).partition(0));
    assert_eq!(too_large.unwrap_err().kind(), ErrorKind::RecordTooLarge);

    let later = to(0, "later");
    for refused in [
        writer.enqueue(later),
        writer.try_enqueue(later),
        producer.enqueue("t", later),
        producer.lane("t").enqueue(later),
        producer.enqueue_async("t", later).now_or_never().unwrap(),
        producer
            .send_many("t", &[later], None)
            .map_err(|it| it.error),
    ] {
        assert_error(
            &refused.unwrap_err(),
            ErrorKind::Stopped,
            "t-0 takes no records",
        );
    }
    writer.enqueue(to(1, "elsewhere")).unwrap();
    // It could go to either partition.
    assert!(writer.enqueue(Record::new("keyless")).is_err());
    writer.enqueue(to(1, "likewise")).unwrap();

    producer.resume("t").unwrap();
    before.try_result().expect("a resume flushes").unwrap();
    writer.enqueue(to(0, "after")).unwrap();
    producer.flush().unwrap();
    assert_eq!(values(&broker, "t", 0), ["before", "after"]);
    assert_eq!(values(&broker, "t", 1), ["elsewhere", "likewise"]);
}

#[test]
fn a_refusal_spares_the_records_that_were_parked_before_it() {
    let broker = broker(1);
    let producer = start(stopping(&broker));
    let parked = producer
        .try_send("new", Record::new("parked").key("k"))
        .unwrap();
    assert!(
        producer
            .try_send("new", Record::new(&TOO_LARGE).key("k"))
            .is_err()
    );
    let later = producer.try_send("new", Record::new("later").key("k"));
    assert_error(&later.unwrap_err(), ErrorKind::Stopped, "topic new");
    broker.create_topic("new", 1);
    parked.wait().unwrap();
    assert_eq!(values(&broker, "new", 0), ["parked"]);
}

#[test]
fn a_bulk_send_that_stops_part_way_stops_every_partition() {
    let broker = broker(2);
    let producer = start(stopping(&broker));
    let records = [to(0, "a"), Record::new(&TOO_LARGE).partition(0), to(1, "b")];
    assert_eq!(
        producer
            .send_many("t", &records, None)
            .unwrap_err()
            .accepted,
        1
    );
    let later = producer.enqueue("t", to(1, "c"));
    assert_error(&later.unwrap_err(), ErrorKind::Stopped, "topic t");
}

/// A producer whose pool is full of batches that `broker` is holding, with nothing stopped.
fn with_no_room(broker: &FakeCluster, config: ConfigBuilder) -> (Producer, usize) {
    let producer = start(cramped(config));
    producer.partitions_for("t", PATIENCE).unwrap();
    broker.hold_writes(true);
    // A wait that is dropped is no failure.
    let send = || {
        producer
            .enqueue_async("t", Record::new(&LARGE))
            .now_or_never()
    };
    let accepted = std::iter::from_fn(send).map(Result::unwrap).count();
    (producer, accepted)
}

#[tokio::test]
async fn nothing_passes_a_send_that_has_run_out_of_time_and_has_not_been_polled() {
    let broker = broker(1);
    let config = stopping(&broker).max_block(Duration::from_millis(50));
    let (producer, accepted) = with_no_room(&broker, config);
    let mut first = pin!(producer.enqueue_async("t", Record::new(&LARGE)));
    assert!(is_pending(first.as_mut()));
    // By the time that this has waited as long, the first is overdue.
    assert!(
        producer
            .enqueue_async("t", Record::new("second"))
            .await
            .is_err()
    );
    broker.hold_writes(false);
    producer.flush().unwrap();
    producer.resume("t").unwrap();

    assert!(producer.enqueue("t", Record::new("third")).is_err());
    assert_eq!(
        first.now_or_never().unwrap().unwrap_err().kind(),
        ErrorKind::PoolFull
    );
    producer.flush().unwrap();
    assert_eq!(values(&broker, "t", 0).len(), accepted);
}

#[test]
fn nothing_passes_a_send_whose_topic_came_too_late_for_it() {
    let broker = broker(1);
    let limit = Duration::from_millis(50);
    let producer = start(stopping(&broker).max_block(limit).buffer_memory(32 << 10));
    // With the pool half full of parked records, the next has no room to be parked.
    let half = [0; 10 << 10];
    for topic in ["one", "other"] {
        producer.try_enqueue(topic, Record::new(&half)).unwrap();
    }
    let mut first = pin!(producer.enqueue_async("new", Record::new("first")));
    assert!(is_pending(first.as_mut()));
    broker.create_topic("one", 1);
    broker.create_topic("other", 1);
    producer.flush().unwrap();
    let second = producer.try_send("new", Record::new("second"));
    assert!(producer.partitions_for("new", limit).is_err());
    broker.create_topic("new", 1);
    let second = second.and_then(|it| it.wait());
    assert_error(&second.unwrap_err(), ErrorKind::Stopped, "max.block.ms");
    assert!(first.now_or_never().unwrap().is_err());
    assert!(broker.records("new").is_empty());
}

#[tokio::test]
async fn a_send_that_waits_through_a_failure_and_a_resume_is_still_refused() {
    let broker = broker(1);
    let (producer, _) = with_no_room(&broker, stopping(&broker));
    let mut waiting = pin!(producer.enqueue_async("t", Record::new(&LARGE)));
    assert!(is_pending(waiting.as_mut()));
    broker.inject("t", 0, Fault::Refuse(ErrorCode::POLICY_VIOLATION), 1);
    broker.hold_writes(false);
    producer.resume_async("t").await.unwrap();
    assert_error(
        &waiting.await.unwrap_err(),
        ErrorKind::Stopped,
        "POLICY_VIOLATION",
    );
    let again = producer.send_async("t", Record::new("again")).await;
    again.unwrap().await.unwrap();
    assert_eq!(values(&broker, "t", 0), ["again"]);
}

#[tokio::test]
async fn a_tracked_send_that_waits_for_room_through_a_resume_is_still_refused() {
    let broker = broker(1);
    let producer = start(stopping(&broker));
    let (mut sender, mut results) = producer.tracked(1);
    broker.inject("t", 0, Fault::Refuse(ErrorCode::POLICY_VIOLATION), 1);
    sender.enqueue("t", to(0, "0"), ()).unwrap();
    let mut waiting = pin!(sender.enqueue_async("t", to(0, "1"), ()));
    assert!(is_pending(waiting.as_mut()));
    producer.resume_async("t").await.unwrap();
    results.next().await.unwrap().1.unwrap_err();
    assert_eq!(waiting.await.unwrap_err().error.kind(), ErrorKind::Stopped);
    producer.send("t", to(0, "0")).unwrap().await.unwrap();
    assert_eq!(values(&broker, "t", 0), ["0"]);
}

#[tokio::test]
async fn a_sink_that_waits_for_room_through_a_resume_leaves_no_gap() {
    let broker = broker(2);
    let producer = start(stopping(&broker));
    let (sender, mut results) = producer.tracked(1);
    let mut sink = sender.into_sink();
    let row = |value: &'static str| (OwnedRecord::new("t", value).partition(0), ());
    broker.inject("t", 0, Fault::Refuse(ErrorCode::POLICY_VIOLATION), 1);
    sink.send(row("0")).await.unwrap();
    assert!(sink.send(row("1")).now_or_never().is_none());
    producer.resume_async("t").await.unwrap();
    results.next().await.unwrap().1.unwrap_err();
    // The sink cannot tell whether the first is the record that waited, or one sent again.
    for value in ["1", "2"] {
        let refused = sink.send(row(value)).await.unwrap_err();
        assert_eq!(refused.error.kind(), ErrorKind::Stopped);
    }
    producer.enqueue("t", to(1, "elsewhere")).unwrap();
    producer.resume_async("t").await.unwrap();
    sink.send(row("0")).await.unwrap();
    results.next().await.unwrap().1.unwrap();
    assert_eq!(values(&broker, "t", 0), ["0"]);
}

#[tokio::test]
async fn nothing_passes_a_record_that_was_refused_because_its_stream_was_dropped() {
    let broker = broker(1);
    let producer = start(stopping(&broker));
    let sender = || producer.tracked(1).0;
    for form in 0..4 {
        let (record, owned) = (to(0, "x"), OwnedRecord::new("t", "x"));
        let error: Error = match form {
            0 => sender().enqueue("t", record, ()).unwrap_err().into(),
            1 => sender().try_enqueue("t", record, ()).unwrap_err().into(),
            2 => (sender().enqueue_async("t", record, ()).await)
                .unwrap_err()
                .into(),
            _ => (sender().into_sink().send((owned, ())).await)
                .unwrap_err()
                .into(),
        };
        assert_eq!(error.kind(), ErrorKind::Closed);
        let later = producer.enqueue("t", record).unwrap_err();
        assert_error(&later, ErrorKind::Stopped, "stream has been dropped");
        producer.resume_async("t").await.unwrap();
    }
}

#[test]
fn threads_that_race_a_failure_leave_no_gap() {
    let broker = broker(1);
    let producer = start(stopping(&broker).batch_size(256).buffer_memory(4096));
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let mut writer = producer.writer("t");
            let mut send = move |number| writer.enqueue(Record::new(&format!("{thread} {number}")));
            scope.spawn(move || (0..).filter(|it| send(*it).is_err()).nth(100));
        }
        wait_until(|| producer.metrics().records_acknowledged > 500);
        broker.inject("t", 0, Fault::Refuse(ErrorCode::POLICY_VIOLATION), 1);
    });
    assert!(producer.flush().is_err());
    let stored = values(&broker, "t", 0);
    for thread in 0..4 {
        let own = stored
            .iter()
            .filter_map(|it| it.strip_prefix(&format!("{thread} ")));
        let own = Vec::from_iter(own);
        assert_eq!(own, numbers(own.len()));
    }
}

#[test]
fn settings_that_could_not_keep_it_are_refused() {
    let broker = broker(1);
    for (name, value) in [
        ("acks", "0"),
        ("spool.dir", "unused"),
        ("max.in.flight.batches.per.partition", "2"),
    ] {
        let config = config(&broker)
            .set("stop.on.failure", "true")
            .set(name, value);
        assert_error(&config.build().unwrap_err(), ErrorKind::Config, name);
    }
    let error = start(config(&broker)).resume("t").unwrap_err();
    assert_error(&error, ErrorKind::Config, "stop.on.failure is not set");
}
