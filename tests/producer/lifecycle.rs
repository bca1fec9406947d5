//! Flush, close and drop.

use super::*;

#[test]
fn dropping_the_last_handle_delivers_lingering_and_parked_records() {
    let broker = broker(1);
    broker.create_topic("cold", 1);
    let producer = start(config(&broker).linger(PATIENCE));
    producer.enqueue("t", Record::new("lingering")).unwrap();
    let mut writer = producer.writer("cold");
    drop(producer);
    writer.try_enqueue(Record::new("parked")).unwrap();
    drop(writer);
    assert_eq!(
        [values(&broker, "t", 0), values(&broker, "cold", 0)],
        [["lingering"], ["parked"]]
    );
}

#[test]
fn close_fails_what_it_cannot_deliver_in_time_and_refuses_later_sends() {
    let broker = broker(1);
    let producer = start(config(&broker));
    producer.partitions_for("t", PATIENCE).unwrap();
    broker.hold_writes(true);
    let in_flight = producer.send("t", Record::new("x")).unwrap();
    wait_until(|| producer.metrics().requests == 1);
    let parked = producer.try_send("missing", Record::new("y")).unwrap();

    assert_eq!(
        producer
            .close(Duration::from_millis(50))
            .unwrap_err()
            .report()
            .failed(),
        2
    );
    assert!(
        in_flight
            .try_result()
            .unwrap()
            .unwrap_err()
            .may_be_written()
    );
    assert!(!parked.try_result().unwrap().unwrap_err().may_be_written());
    for topic in ["t", "missing"] {
        assert_error(
            &producer.send(topic, Record::new("z")).unwrap_err(),
            ErrorKind::Closed,
            "closed",
        );
        assert_error(
            &producer.try_send(topic, Record::new("z")).unwrap_err(),
            ErrorKind::Closed,
            "closed",
        );
    }
    assert!(producer.flush().is_ok() && producer.close(Duration::ZERO).is_ok());
    let pool = producer.metrics().pool;
    assert_eq!((pool.in_use, pool.cached), (0, 0));
}

#[test]
fn close_releases_sends_that_wait_for_metadata_or_memory() {
    let broker = broker(1);
    let (producer, accepted) = with_full_pool(
        &broker,
        config(&broker).max_block(Duration::from_secs(3600)),
    );
    std::thread::scope(|scope| {
        let waiting =
            ["missing", "t"].map(|topic| scope.spawn(|| producer.send(topic, Record::new(&LARGE))));
        wait_until(|| producer.metrics().pool.waiters == 1);
        let closing = scope.spawn(|| producer.close(PATIENCE));
        for send in waiting {
            assert_eq!(send.join().unwrap().unwrap_err().kind(), ErrorKind::Closed);
        }
        broker.hold_writes(false);
        assert_eq!(
            closing.join().unwrap().unwrap().acknowledged,
            accepted as u64
        );
    });
}

#[test]
fn a_first_send_racing_close_is_refused_or_delivered() {
    let broker = broker(1);
    let mut acknowledged = 0;
    for round in 0..200 {
        let producer = start(config(&broker));
        let sent = std::thread::scope(|scope| {
            let blocking = scope.spawn(|| producer.send("t", Record::new("x")));
            let trying = scope.spawn(|| producer.try_send("t", Record::new("x")));
            (0..round % 20).for_each(|_| std::thread::yield_now());
            producer.close(PATIENCE).unwrap();
            [blocking.join().unwrap(), trying.join().unwrap()]
        });
        for send in sent {
            match send {
                Ok(delivery) => {
                    acknowledged +=
                        usize::from(delivery.try_result().expect("close waits for it").is_ok())
                }
                Err(error) => assert_eq!(error.kind(), ErrorKind::Closed),
            }
        }
    }
    assert_eq!(values(&broker, "t", 0).len(), acknowledged);
}

#[test]
fn memory_is_freed_whether_or_not_results_are_read() {
    let broker = broker(4);
    let producer = start(config(&broker).buffer_memory(64 << 10));
    let mut unread = Vec::new();
    while unread.len() < 100 * (64 << 10) / 1000 {
        match producer.try_send("t", Record::new(&LARGE[..1000])) {
            Ok(delivery) => unread.push(delivery),
            Err(error) => assert_eq!(error.kind(), ErrorKind::PoolFull),
        }
    }
    assert_eq!(producer.flush().unwrap().acknowledged, unread.len() as u64);
    assert_eq!(
        (
            producer.metrics().records_queued,
            producer.metrics().pool.in_use
        ),
        (0, 0)
    );
}

#[test]
fn a_long_linger_yields_to_a_flush_and_to_a_short_pool() {
    let broker = broker(64);
    let producer = start(
        config(&broker)
            .linger(Duration::from_secs(3600))
            .delivery_timeout(Duration::from_secs(7200))
            .buffer_memory(8 << 10),
    );
    for partition in 0..64 {
        producer
            .enqueue("t", Record::new("x").partition(partition))
            .unwrap();
    }
    assert!(producer.metrics().pool.waits > 0);
    assert_eq!(producer.flush().unwrap().acknowledged, 64);
}
