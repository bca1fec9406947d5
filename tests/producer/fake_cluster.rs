//! The fake cluster's controls. `tests/kafka/fidelity` compares its answers with Kafka's.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::*;

fn send(producer: &Producer, value: &str) -> batchwright::Result<Option<i64>> {
    Ok(producer.send("t", Record::new(value))?.wait()?.offset())
}

#[test]
fn each_fault_strikes_as_often_as_asked_and_only_idempotence_hides_a_repeat() {
    let timed_out = Fault::FailAfterStoring(ErrorCode::REQUEST_TIMED_OUT);
    let refused = Fault::Refuse(ErrorCode::NOT_ENOUGH_REPLICAS);
    for (fault, idempotent, copies) in [
        (refused, false, 1),
        (timed_out, false, 3),
        (timed_out, true, 1),
        (Fault::LoseReply, false, 3),
        (Fault::LoseReply, true, 1),
    ] {
        let broker = broker(1);
        let producer = start(config(&broker).set("enable.idempotence", idempotent.to_string()));
        broker.inject("t", 0, fault, 2);
        send(&producer, "x").unwrap();
        producer.close(PATIENCE).unwrap();
        let seen = (broker.records("t").len(), producer.metrics().retries);
        // With idempotence the log shows the first attempt.
        assert_eq!(seen, (copies, if idempotent { 0 } else { 2 }), "{fault:?}");
    }
}

#[test]
fn a_producer_gives_up_an_address_that_leads_to_another_broker() {
    let cluster = FakeCluster::start(2).unwrap();
    cluster.create_topic("t", 1);
    cluster.misroute(0, 1);
    let producer = start(config(&cluster));
    let delivery = producer.send("t", Record::new("x")).unwrap();
    crate::wait_until(|| producer.brokers().iter().any(|it| it.last_error.is_some()));
    cluster.misroute(0, 0);
    assert_eq!(delivery.wait().unwrap().offset(), Some(0));
}

#[test]
fn brokers_judge_timestamps_by_their_own_clock() {
    let broker = broker(1);
    let producer = start(config(&broker));
    broker.set_clock_offset_ms(-2 * 3_600_000);
    assert_eq!(send(&producer, "x").unwrap_err().broker_code(), Some(32));
    broker.set_clock_offset_ms(0);
    assert_eq!(send(&producer, "x"), Ok(Some(0)));
}

#[test]
fn records_outlast_leader_moves_stopped_brokers_and_an_outage() {
    let cluster = FakeCluster::start(3).unwrap();
    cluster.create_topic("t", 1);
    let producer = start(config(&cluster));
    assert_eq!(send(&producer, "0"), Ok(Some(0)));
    cluster.move_leader("t", 0, Some(2));
    assert_eq!(send(&producer, "1"), Ok(Some(1)));
    cluster.stop_broker(2);
    assert_eq!(send(&producer, "2"), Ok(Some(2)));

    (0..3).for_each(|broker| cluster.stop_broker(broker));
    for address in cluster.bootstrap_servers().split(',') {
        let refusal = TcpStream::connect(address).unwrap_err();
        assert_eq!(refusal.kind(), std::io::ErrorKind::ConnectionRefused);
    }
    let delivery = producer.send("t", Record::new("3")).unwrap();
    cluster.start_broker(1);
    assert_eq!(delivery.wait().unwrap().offset(), Some(3));

    cluster.move_leader("t", 0, None);
    let mut delivery = producer.send("t", Record::new("4")).unwrap();
    assert_eq!(delivery.wait_timeout(Duration::from_millis(100)), None);
    cluster.move_leader("t", 0, Some(1));
    delivery.wait().unwrap();
    assert_eq!(values(&cluster, "t", 0), numbers(5));
}

#[test]
fn latency_delays_the_reply_and_not_the_write() {
    let broker = broker(1);
    let producer = start(config(&broker));
    send(&producer, "0").unwrap();
    broker.set_latency(Duration::MAX);
    let delivery = producer.send("t", Record::new("1")).unwrap();
    wait_until(|| broker.records("t").len() == 2);
    assert_eq!(delivery.try_result(), None);
    broker.set_latency(Duration::from_millis(50));
    delivery.wait().unwrap();
    let start = Instant::now();
    send(&producer, "2").unwrap();
    assert!(start.elapsed() >= Duration::from_millis(50));
}

#[test]
fn a_topic_can_be_denied_and_deleted_and_made_again() {
    let broker = broker(1);
    let producer = start(config(&broker));
    send(&producer, "old").unwrap();
    broker.set_denied("t", true);
    assert_eq!(
        send(&producer, "x").unwrap_err().kind(),
        ErrorKind::Authorization
    );
    broker.set_denied("t", false);
    broker.delete_topic("t");
    broker.create_topic("t", 1);
    wait_until(|| send(&producer, "new").is_ok());
    assert_eq!(values(&broker, "t", 0), ["new"]);
}

#[test]
fn dropping_it_ends_held_requests() {
    let broker = broker(1);
    let producer = start(config(&broker));
    broker.hold_writes(true);
    producer.enqueue("t", Record::new("x")).unwrap();
    wait_until(|| producer.metrics().requests > 0);
    drop(broker);
    wait_until(|| producer.brokers().iter().all(|it| it.last_error.is_some()));
    producer.close(Duration::ZERO).unwrap_err();
}

#[test]
fn it_hangs_up_on_what_is_no_request_and_serves_the_next_client() {
    let broker = broker(1);
    let unknown_kind = [0, 0, 0, 10, 0x7f, 0, 0, 0, 0, 0, 0, 1, 0, 0];
    let cut_short = [0, 0, 0, 10, 0, 0, 0, 7, 0, 0, 0, 1, 0, 0];
    // Produce version 7, claiming two billion topics.
    let boastful = [
        &[0, 0, 0, 22],
        &cut_short[4..],
        &[255, 255, 0, 1, 0, 0, 0, 0, 127, 255, 255, 255],
    ]
    .concat();
    for bytes in [&b"GET "[..], &[0; 4], &unknown_kind, &cut_short, &boastful] {
        let mut client = TcpStream::connect(broker.bootstrap_servers()).unwrap();
        client.write_all(bytes).unwrap();
        assert_eq!(client.read(&mut [0]).unwrap(), 0, "{bytes:?}");
    }
    send(&start(config(&broker)), "x").unwrap();
}

#[test]
fn a_mistake_in_a_test_is_named() {
    let broker = broker(2);
    let mistakes: [(&dyn Fn(), _); 6] = [
        (&|| drop(broker.records("u")), "no topic u"),
        (
            &|| broker.inject("t", 2, Fault::LoseReply, 1),
            "no partition 2",
        ),
        (&|| broker.stop_broker(1), "no broker 1"),
        (&|| broker.create_topic("t", 1), "down to 1 partitions"),
        (&|| broker.create_topic("u", 0), "down to 0 partitions"),
        (&|| broker.create_topic("a b", 1), "invalid topic name"),
    ];
    for (mistake, words) in mistakes {
        let panic = catch_unwind(AssertUnwindSafe(mistake)).unwrap_err();
        let message = panic.downcast_ref::<String>().unwrap();
        assert!(message.contains(words), "{message}");
    }
    assert!(FakeCluster::start(0).is_err());
}
