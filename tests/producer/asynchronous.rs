//! Async sends never block their executor, and are safe to cancel.

use std::pin::pin;
use std::task::{Context, Waker};

use super::*;

/// In a small pool that is full.
static TOO_LARGE_TO_PARK: [u8; 20_000] = [0; _];

pub fn is_pending(future: std::pin::Pin<&mut impl Future>) -> bool {
    future
        .poll(&mut Context::from_waker(Waker::noop()))
        .is_pending()
}

#[tokio::test(flavor = "multi_thread")]
async fn many_tasks_share_a_small_pool_and_keep_their_own_order() {
    let broker = broker(1);
    let producer = start(config(&broker).buffer_memory(16 << 10));
    let tasks = (0..200).map(|task| {
        let producer = producer.clone();
        tokio::spawn(async move {
            for step in 0..50 {
                producer
                    .enqueue_async("t", Record::new(&format!("{task} {step:0100}")))
                    .await
                    .unwrap();
            }
        })
    });
    for task in tasks.collect::<Vec<_>>() {
        task.await.unwrap();
    }
    assert_eq!(
        producer.close_async(PATIENCE).await.unwrap().acknowledged,
        10_000
    );
    let mut next = [0; 200];
    for value in values(&broker, "t", 0) {
        let (task, step) = value.split_once(' ').unwrap();
        let next = &mut next[task.parse::<usize>().unwrap()];
        assert_eq!(step.parse(), Ok(*next));
        *next += 1;
    }
}

#[tokio::test]
async fn a_single_threaded_executor_runs_on_while_sends_wait() {
    let broker = broker(1);
    let (mut producer, _) = with_full_pool(&broker, config(&broker));
    let (cold, full, ()) = tokio::join!(
        biased;
        async { producer.send_async("later", Record::new(&TOO_LARGE_TO_PARK)).await?.await },
        async { producer.send_async("t", Record::new(&LARGE)).await?.await },
        async {
            broker.create_topic("later", 1);
            broker.hold_writes(false);
        },
    );
    assert!(cold.is_ok() && full.is_ok());
    producer.flush_async().await.unwrap();
}

#[test]
fn waits_time_out_on_an_executor_with_no_timer() {
    let broker = broker(1);
    let (producer, _) = with_full_pool(
        &broker,
        config(&broker).max_block(Duration::from_millis(100)),
    );
    futures_executor::block_on(async {
        assert_error(
            &producer
                .send_async("t", Record::new(&LARGE))
                .await
                .unwrap_err(),
            ErrorKind::PoolFull,
            "max.block.ms",
        );
        let missing = producer
            .send_async("missing", Record::new(&TOO_LARGE_TO_PARK))
            .await;
        assert_error(&missing.unwrap_err(), ErrorKind::TimedOut, "max.block.ms");
        broker.hold_writes(false);
        producer.close_async(PATIENCE).await.unwrap();
    });
}

#[test]
fn a_cancelled_send_is_never_delivered() {
    let broker = broker(1);
    let (producer, accepted) = with_full_pool(&broker, config(&broker));
    let mut writer = producer.writer("t");
    assert!(is_pending(pin!(
        producer.send_async("t", Record::new(&LARGE))
    )));
    assert!(is_pending(pin!(
        writer.send_some_async(&[Record::new(&LARGE); 2], None)
    )));
    assert!(is_pending(pin!(
        producer.send_async("later", Record::new(&TOO_LARGE_TO_PARK))
    )));
    broker.create_topic("later", 1);
    broker.hold_writes(false);
    producer.partitions_for("later", PATIENCE).unwrap();
    assert_eq!(producer.flush().unwrap().acknowledged, accepted as u64);
    assert_eq!(
        (
            producer.metrics().pool.waiters,
            producer.metrics().pool.in_use
        ),
        (0, 0)
    );
}

#[test]
fn a_bulk_send_returns_early_rather_than_wait_with_records_accepted() {
    let broker = broker(1);
    let producer = start(config(&broker).buffer_memory(32 << 10));
    producer.partitions_for("t", PATIENCE).unwrap();
    broker.hold_writes(true);
    let accepted = futures_executor::block_on(producer.send_some_async(
        "t",
        &[Record::new(&LARGE); 100],
        None,
    ))
    .unwrap();
    assert!((1..100).contains(&accepted));
    broker.hold_writes(false);
    assert_eq!(producer.flush().unwrap().acknowledged, accepted as u64);
}

#[test]
fn a_send_that_is_never_polled_again_holds_up_no_other_partition_and_then_fails() {
    let broker = broker(2);
    let producer = start(cramped(config(&broker)));
    let to = |partition| Record::new(&LARGE).partition(partition);
    producer.partitions_for("t", PATIENCE).unwrap();
    broker.hold_writes(true);
    let filled = (0..)
        .take_while(|_| producer.try_enqueue("t", to(0)).is_ok())
        .count();
    let mut forgotten = pin!(producer.send_async("t", to(0)));
    assert!(is_pending(forgotten.as_mut()));
    broker.hold_writes(false);
    producer.send("t", to(1)).unwrap().wait().unwrap();
    let refused = producer.try_enqueue("t", to(0)).unwrap_err();
    assert_error(&refused, ErrorKind::PoolFull, "earlier sends");

    producer.send("t", to(0)).unwrap().wait().unwrap();
    let error = futures_executor::block_on(forgotten).unwrap_err();
    assert_error(&error, ErrorKind::TimedOut, "not polled");
    assert_eq!(values(&broker, "t", 0).len(), filled + 1);
}
