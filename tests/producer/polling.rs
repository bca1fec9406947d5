//! With room in the pool, no way of polling makes a send wait or fail.

use std::pin::pin;

use futures_util::{FutureExt, StreamExt, stream};

use super::asynchronous::is_pending;
use super::*;

/// While its body runs, the loop polls none of the futures that it has begun.
async fn buffered_loop(producer: &Producer, partition: u32) -> Vec<String> {
    let sent = numbers(300);
    let send = |value| producer.enqueue_async("t", Record::new(value).partition(partition));
    let mut sends = stream::iter(sent.iter().map(String::as_str))
        .map(send)
        .buffered(100);
    while let Some(accepted) = sends.next().await {
        accepted.unwrap();
        send("body")
            .now_or_never()
            .expect("it does not wait")
            .unwrap();
    }
    drop(sends);
    sent
}

#[tokio::test]
async fn a_buffered_loop_that_sends_in_its_body_meets_no_wait() {
    for is_partition_new in [false, true] {
        let broker = broker(1);
        let (producer, partition) = (start(config(&broker)), u32::from(is_partition_new));
        if is_partition_new {
            producer.partitions_for("t", PATIENCE).unwrap();
            broker.create_topic("t", 2);
        }
        let sent = buffered_loop(&producer, partition).await;
        assert_eq!(producer.flush().unwrap().acknowledged, 600);
        let mut stored = values(&broker, "t", partition);
        stored.retain(|value| value != "body");
        assert_eq!((stored, producer.metrics().send_waits), (sent, 0));
    }
}

/// A place in a waitlist for each of the threads would make the futures wait behind them.
#[test]
fn futures_do_not_wait_behind_threads_whose_topic_has_just_come() {
    let broker = FakeCluster::start(1).unwrap();
    let producer = &start(config(&broker));
    std::thread::scope(|scope| {
        let threads =
            [(); 4].map(|()| scope.spawn(|| producer.enqueue("t", Record::new("thread"))));
        wait_until(|| producer.metrics().send_waits == 4);
        broker.create_topic("t", 1);
        wait_until(|| {
            let future = producer.enqueue_async("t", Record::new("future"));
            future.now_or_never().expect("it does not wait").unwrap();
            producer.try_enqueue("t", Record::new("try")).unwrap();
            threads.iter().all(|thread| thread.is_finished())
        });
    });
    producer.flush().unwrap();
    assert_eq!(values(&broker, "t", 0)[..4], ["thread"; 4]);
}

#[tokio::test]
async fn a_missing_topic_or_partition_is_the_records_result() {
    let (broker, limit) = (broker(1), Duration::from_millis(300));
    let config = config(&broker).max_block(limit).request_timeout(limit);
    let producer = start(config.delivery_timeout(2 * limit));
    producer.partitions_for("t", PATIENCE).unwrap();
    let sends = [("misspelt", 0), ("t", 9)].map(|(topic, partition)| {
        let send = producer.send_async(topic, Record::new("x").partition(partition));
        send.now_or_never().unwrap().unwrap()
    });
    let [topic, partition] = futures_util::future::join_all(sends)
        .await
        .try_into()
        .unwrap();
    assert_error(&topic.unwrap_err(), ErrorKind::UnknownTopic, "misspelt");
    assert_error(
        &partition.unwrap_err(),
        ErrorKind::UnknownPartition,
        "no partition 9",
    );
    assert_eq!(producer.flush().unwrap_err().report().failed(), 2);
}

#[test]
fn past_the_limit_on_parking_futures_wait_and_a_stalled_runtime_holds_no_thread_up() {
    let broker = FakeCluster::start(1).unwrap();
    let producer = start(config(&broker).buffer_memory(1 << 20));
    let parked = fill_parking(&producer, "t");
    let send = |_| Box::pin(producer.enqueue_async("t", Record::new(&LARGE)));
    let mut stalled = Vec::from_iter((0..100).map(send));
    assert!(stalled.iter_mut().all(|send| is_pending(send.as_mut())));
    broker.create_topic("t", 1);
    // A grace for each would take longer than `max.block.ms`.
    producer
        .send("t", Record::new("thread"))
        .unwrap()
        .wait()
        .unwrap();
    for send in stalled {
        assert_error(
            &send.now_or_never().unwrap().unwrap_err(),
            ErrorKind::TimedOut,
            "not polled",
        );
    }
    assert_eq!(values(&broker, "t", 0)[parked..], ["thread"]);
}

#[test]
fn with_stop_on_failure_an_unpolled_future_stops_those_behind_it() {
    let broker = broker(1);
    let producer = start(cramped(config(&broker).stop_on_failure(true)));
    producer.partitions_for("t", PATIENCE).unwrap();
    broker.hold_writes(true);
    let mut unpolled = pin!(async {
        loop {
            producer.enqueue_async("t", Record::new(&LARGE)).await?;
        }
        #[expect(unreachable_code, reason = "it gives the type")]
        Ok::<(), Error>(())
    });
    assert!(is_pending(unpolled.as_mut()));
    broker.hold_writes(false);
    let refused = producer.enqueue("t", Record::new("behind")).unwrap_err();
    assert_error(&refused, ErrorKind::Stopped, "not polled");
}
