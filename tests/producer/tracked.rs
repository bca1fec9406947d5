//! Results as a stream, owned records, and the sink.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::TryRecvError;
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake, Waker};
use std::thread;

use batchwright::producer::{Refused, ResultStream, TrackedSender, TrackedSink};
use batchwright::{Header, OwnedRecord};
use futures_executor::block_on;
use futures_util::{FutureExt, SinkExt, StreamExt, future, stream};

use super::*;

const _: () = {
    const fn is_shareable<T: Send + Sync + Unpin + std::fmt::Debug>() {}
    is_shareable::<(TrackedSender<u8>, TrackedSink<u8>, ResultStream<u8>)>();
    is_shareable::<(OwnedRecord, Refused<u8>, FakeCluster)>();
};

#[test]
fn every_value_comes_back_in_order_with_the_place_of_its_own_record() {
    for capacity in [1, 7, 5000] {
        let broker = FakeCluster::start(3).unwrap();
        let topics = ["t", "u"];
        topics.iter().for_each(|it| broker.create_topic(it, 5));
        broker.inject("t", 2, Fault::LoseReply, 2);
        // Batches that are split share a result among several pieces.
        broker.set_max_message_bytes(400);
        let producer = start(config(&broker).linger(Duration::ZERO));
        let (mut sender, mut results) = producer.tracked(capacity);
        let count = 300.max(capacity * 3);
        let sending = thread::spawn(move || {
            for (row, text) in numbers(count).iter().enumerate() {
                let record = Record::new(text).key(text);
                match row % 3 {
                    0 => block_on(sender.enqueue_async(topics[row % 2], record, row)).unwrap(),
                    _ => sender.enqueue(topics[row % 2], record, row).unwrap(),
                }
            }
        });
        let results = Vec::from_iter(results.blocking_iter());
        sending.join().unwrap();

        let mut places = vec![None; count];
        for record in topics.iter().flat_map(|topic| broker.records(topic)) {
            let row: usize = str::from_utf8(&record.value.unwrap())
                .unwrap()
                .parse()
                .unwrap();
            let earlier = places[row].replace((record.partition, record.offset));
            assert_eq!(earlier, None);
        }
        let reported = results.into_iter().map(|(row, result)| {
            let delivered = result.unwrap();
            (
                row,
                delivered.offset().map(|it| (delivered.partition(), it)),
            )
        });
        assert!(
            reported.eq(places.into_iter().enumerate()),
            "capacity {capacity}"
        );
    }
}

#[test]
fn a_record_that_the_broker_refuses_fails_alone_even_if_it_was_parked() {
    let broker = broker(1);
    broker.set_compacted("t", true);
    let producer = start(config(&broker).linger(PATIENCE));
    let (mut sender, mut results) = producer.tracked(10);
    // The first round finds the topic unknown.
    for round in [0, 2] {
        let keyed = Record::new("x").key("k");
        for (record, name) in [(keyed, "a"), (Record::new("x"), "b"), (keyed, "c")] {
            sender.try_enqueue("t", record, name).unwrap();
        }
        assert_eq!(results.try_recv(), Err(TryRecvError::Empty));
        producer.flush().unwrap_err();
        let read = std::iter::from_fn(|| results.try_recv().ok())
            .map(|(name, result)| (name, result.map(|it| it.offset()).map_err(|it| it.kind())));
        let expected = [
            ("a", Ok(Some(round))),
            ("b", Err(ErrorKind::InvalidRecord)),
            ("c", Ok(Some(round + 1))),
        ];
        assert_eq!(Vec::from_iter(read), expected);
    }
    drop(sender);
    assert_eq!(results.try_recv(), Err(TryRecvError::Disconnected));
}

#[test]
fn unread_results_push_back_until_one_is_read() {
    let broker = broker(1);
    let producer = start(config(&broker).max_block(Duration::from_millis(200)));
    let (mut sender, mut results) = producer.tracked(2);
    let record = Record::new("x");
    (0..2).for_each(|row| sender.try_enqueue("t", record, row).unwrap());
    producer.flush().unwrap();

    let refused = sender.try_enqueue("t", record, 2).unwrap_err();
    assert_error(&refused.error, ErrorKind::ResultsFull, "capacity is 2");
    assert!(refused.unsent == 2 && refused.error.is_retriable());
    let refused = sender.enqueue("t", record, 2).unwrap_err();
    assert_error(&refused.error, ErrorKind::ResultsFull, "max.block.ms");
    assert!(
        sender
            .enqueue_async("t", record, 2)
            .now_or_never()
            .is_none()
    );

    thread::scope(|scope| {
        let (waiting, is_waiting) = mpsc::channel();
        let sending = scope.spawn(move || {
            let mut send = pin!(sender.enqueue_async("t", record, 3));
            block_on(future::poll_fn(|cx| {
                let poll = send.poll_unpin(cx);
                waiting.send(poll.is_pending()).unwrap();
                poll
            }))
        });
        assert!(is_waiting.recv().unwrap());
        assert_eq!(results.try_recv().unwrap().0, 0);
        sending.join().unwrap().unwrap();
    });
    assert_eq!(
        Vec::from_iter(results.blocking_iter().map(|it| it.0)),
        [1, 3]
    );
    assert_eq!(broker.records("t").len(), 3);
}

#[test]
fn a_reader_that_has_to_wait_first_wakes_the_sender_for_the_little_room_that_it_has_made() {
    struct Flag(AtomicBool);
    impl Wake for Flag {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let broker = broker(1);
    let producer = start(config(&broker).linger(PATIENCE));
    let ((mut sender, mut results), record) = (producer.tracked(1000), Record::new("x"));
    sender.enqueue("t", record, ()).unwrap();
    producer.flush().unwrap();
    while sender.try_enqueue("t", record, ()).is_ok() {}
    let flag = Arc::new(Flag(false.into()));
    let waker = Waker::from(flag.clone());
    let mut send = pin!(sender.enqueue_async("t", record, ()));
    assert!(
        send.poll_unpin(&mut Context::from_waker(&waker))
            .is_pending()
    );
    assert!(results.try_recv().is_ok() && results.try_recv().is_err());
    assert!(flag.0.load(Ordering::Relaxed));
    block_on(send).unwrap();
}

#[test]
fn a_blocking_send_takes_the_room_that_was_too_little_to_wake_it_for() {
    let broker = broker(1);
    let producer = start(config(&broker).max_block(Duration::from_millis(300)));
    producer.partitions_for("t", PATIENCE).unwrap();
    let ((mut sender, mut results), record) = (producer.tracked(1000), Record::new("x"));
    while sender.try_enqueue("t", record, ()).is_ok() {}
    producer.flush().unwrap();
    thread::scope(|scope| {
        let (begun, has_begun) = mpsc::channel();
        let sending = scope.spawn(move || {
            begun.send(Instant::now()).unwrap();
            sender.enqueue("t", record, ())
        });
        let begun = has_begun.recv().unwrap();
        // Nothing shows that it waits. If it does not yet, it finds the room at once.
        wait_until(|| begun.elapsed() > Duration::from_millis(30));
        results.try_recv().unwrap().1.unwrap();
        let is_in_time = begun.elapsed() < Duration::from_millis(300);
        assert!(sending.join().unwrap().is_ok() || !is_in_time);
    });
}

#[test]
fn dropping_the_stream_frees_its_values_and_a_waiting_sender_and_cancels_nothing() {
    let broker = broker(1);
    let producer = start(config(&broker).linger(PATIENCE));
    let ((mut sender, results), value) = (producer.tracked(1), Arc::new(()));
    sender
        .enqueue("t", Record::new("kept"), value.clone())
        .unwrap();
    let send = sender.enqueue_async("t", Record::new("refused"), value.clone());
    let refused = block_on(future::join(send, async { drop(results) }))
        .0
        .unwrap_err();
    assert_error(
        &refused.into(),
        ErrorKind::Closed,
        "stream has been dropped",
    );
    assert_eq!(Arc::strong_count(&value), 1);
    producer.flush().unwrap();
    assert_eq!(values(&broker, "t", 0), ["kept"]);
}

#[test]
fn a_close_gives_every_record_its_result() {
    let broker = broker(1);
    let producer = start(config(&broker));
    let (mut sender, mut results) = producer.tracked(10);
    broker.hold_writes(true);
    sender.enqueue("t", Record::new("x"), 0).unwrap();
    sender.try_enqueue("unknown", Record::new("x"), 1).unwrap();
    producer.close(Duration::ZERO).unwrap_err();
    let refused = sender.enqueue("t", Record::new("x"), 2).unwrap_err();
    assert_eq!(
        (refused.unsent, refused.error.kind()),
        (2, ErrorKind::Closed)
    );
    drop(sender);
    let kinds = (results.blocking_iter()).map(|(row, result)| (row, result.unwrap_err().kind()));
    assert_eq!(
        Vec::from_iter(kinds),
        [0, 1].map(|row| (row, ErrorKind::Closed))
    );
}

#[test]
fn a_record_and_its_result_allocate_nothing_in_any_form() {
    const BURST: usize = 3000;
    for stops in [false, true] {
        let broker = broker(4);
        let producer = start(config(&broker).linger(PATIENCE).stop_on_failure(stops));
        let (mut sender, mut results) = producer.tracked(2 * BURST);
        let (sink, mut sink_results) = producer.tracked(BURST);
        let (mut sink, owned) = (sink.into_sink(), OwnedRecord::new("t", "x").key("k"));
        let mut round = || {
            for row in 0..BURST {
                let key = row.to_be_bytes();
                let record = Record::new("x").key(&key);
                sender.enqueue("t", record, row).unwrap();
                block_on(sender.enqueue_async("t", record, row)).unwrap();
                block_on(sink.send((owned.clone(), row))).unwrap();
            }
            producer.flush().unwrap();
            let all = (results.blocking_iter().take(2 * BURST))
                .chain(sink_results.blocking_iter().take(BURST));
            assert_eq!(all.filter(|it| it.1.is_ok()).count(), 3 * BURST);
        };
        // Each of a queue's two chunks grows once.
        let [.., warm] = [(); 3].map(|()| allocation_counter::measure(&mut round).count_total);
        assert!(
            warm < BURST as u64 / 20,
            "{warm} allocations for a few batches"
        );
    }
}

#[test]
fn with_stop_on_failure_no_record_passes_one_that_was_refused() {
    let broker = broker(1);
    let producer = start(config(&broker).stop_on_failure(true).max_request_size(1000));
    let (mut sender, mut results) = producer.tracked(1);
    sender.enqueue("t", Record::new("0"), ()).unwrap();
    let refused = sender.try_enqueue("t", Record::new("1"), ()).unwrap_err();
    assert_eq!(refused.error.kind(), ErrorKind::ResultsFull);
    results.blocking_iter().next().unwrap().1.unwrap();

    let mut sink = sender.into_sink();
    let mut feed = |value: &str| {
        let fed = block_on(sink.feed((OwnedRecord::new("t", value.to_owned()), ())));
        fed.map_err(|refused| refused.error.kind())
    };
    assert_eq!(feed("2"), Err(ErrorKind::Stopped));
    producer.resume("t").unwrap();
    assert_eq!(feed(&"x".repeat(2000)), Err(ErrorKind::RecordTooLarge));
    assert_eq!(feed("2"), Err(ErrorKind::Stopped));
    producer.resume("t").unwrap();
    assert_eq!(feed("1"), Ok(()));
    producer.flush().unwrap();
    assert_eq!(values(&broker, "t", 0), numbers(2));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sink_keeps_order_through_a_cold_topic_a_small_pool_and_a_small_stream() {
    let broker = broker(1);
    let producer = start(config(&broker).buffer_memory(16 << 10));
    let (sender, results) = producer.tracked(500);
    let texts = Vec::from_iter((0..3000).map(|row| format!("{row:0100}")));
    let rows = (texts.clone().into_iter().zip(0..))
        .map(|(text, row)| Ok((OwnedRecord::new("t", text), row)));
    let sending = tokio::spawn(stream::iter(rows).forward(sender.into_sink()));
    let offsets = results.map(|(row, result)| (row, result.unwrap().offset().unwrap()));
    let offsets: Vec<(i64, i64)> = tokio::spawn(offsets.collect()).await.unwrap();
    sending.await.unwrap().unwrap();
    assert!(offsets.into_iter().eq((0..3000).zip(0..)));
    assert!(values(&broker, "t", 0) == texts);
    assert!(producer.metrics().send_waits > 1);
}

#[tokio::test]
async fn a_sink_hands_back_what_is_refused_and_goes_on() {
    let broker = broker(1);
    let producer = start(config(&broker).max_request_size(1000));
    let (sender, results) = producer.tracked(10);
    let mut sink = sender.into_sink();
    let [small, large] = [1, 2000].map(|len| OwnedRecord::new("t", vec![b'x'; len]));
    sink.send((small.clone(), 0)).await.unwrap();
    let refused = sink.send((large.clone(), 1)).await.unwrap_err();
    assert_eq!(refused.error.kind(), ErrorKind::RecordTooLarge);
    assert_eq!(refused.unsent, [(large, 1)]);
    sink.send((small.clone(), 2)).await.unwrap();
    sink.close().await.unwrap();
    let refused = sink.send((small.clone(), 3)).await.unwrap_err();
    assert_eq!(
        (refused.error.kind(), refused.unsent),
        (ErrorKind::Closed, vec![(small, 3)])
    );
    let rows: Vec<_> = results.map(|it| (it.0, it.1.is_ok())).collect().await;
    assert_eq!(rows, [(0, true), (2, true)]);
}

#[tokio::test]
async fn a_sink_hands_back_the_record_that_brings_the_news_of_an_earlier_refusal() {
    let broker = broker(1);
    let config = config(&broker).max_block(Duration::from_millis(500));
    let producer = start(cramped(config));
    producer.partitions_for("t", PATIENCE).unwrap();
    fill_parking(&producer, "unknown");
    let (sender, results) = producer.tracked(10);
    let mut sink = sender.into_sink();
    let items = [("unknown", 0), ("t", 1)].map(|(topic, row)| (OwnedRecord::new(topic, "x"), row));
    let mut rows = stream::iter(items.clone().map(Ok));
    let refused = sink.send_all(&mut rows).await.unwrap_err();
    assert_eq!(refused.unsent, items);
    assert!(refused.error.to_string().contains("unknown"));
    sink.send(items[1].clone()).await.unwrap();
    drop(sink);
    assert_eq!(results.map(|it| it.0).collect::<Vec<_>>().await, [1]);
    assert_eq!(values(&broker, "t", 0), ["x"]);
    broker.create_topic("unknown", 1);
}

#[tokio::test]
async fn an_owned_record_crosses_tasks_with_every_field() {
    let broker = broker(2);
    let producer = start(config(&broker));
    let null = Header {
        name: "null",
        value: None,
    };
    let owned = OwnedRecord::tombstone(String::from("t"), String::from("key"))
        .headers(&[Header::new("trace", &String::from("7f3a")), null])
        .timestamp(42)
        .partition(1);
    let send = async move {
        producer
            .send_async(owned.topic(), owned.as_record())
            .await?
            .await
    };
    tokio::spawn(send).await.unwrap().unwrap();
    let stored = broker.records("t").remove(0);
    assert_eq!((stored.partition, stored.timestamp), (1, 42));
    assert_eq!((stored.key, stored.value), (Some("key".into()), None));
    let headers = [("trace".into(), Some("7f3a".into())), ("null".into(), None)];
    assert_eq!(stored.headers, headers);
}
