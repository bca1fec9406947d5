//! Each bad input gets its own kind of error, naming the cause and the setting.

use batchwright::partitioner::Partitioner;

use super::*;

const BRIEF: Duration = Duration::from_millis(200);

#[test]
fn what_no_topic_could_take_is_refused_without_waiting_for_one() {
    let broker = FakeCluster::start(1).unwrap();
    let producer = start(config(&broker).max_request_size(1000).buffer_memory(3000));
    let refusal = |topic, record| {
        let error = producer.send(topic, record).unwrap_err();
        assert_eq!(producer.try_send(topic, record).unwrap_err(), error);
        error
    };
    assert_error(
        &refusal("t", Record::new(&LARGE[..1000])),
        ErrorKind::RecordTooLarge,
        "max.request.size (1000",
    );
    assert_error(
        &refusal("t", Record::new(&LARGE)),
        ErrorKind::RecordTooLarge,
        "buffer.memory (3000",
    );
    assert_error(
        &refusal("t", Record::new("x").timestamp(-1)),
        ErrorKind::InvalidRecord,
        "negative",
    );
    for (name, cause) in [
        ("", "empty"),
        (".", "reserved"),
        ("..", "reserved"),
        ("a b", "' '"),
        ("user:events", "':'"),
        ("a\nb", "'\\n'"),
        ("caf\u{e9}", "ASCII"),
        (&"x".repeat(250), "249"),
    ] {
        assert_error(
            &refusal(name, Record::new("x")),
            ErrorKind::InvalidTopic,
            cause,
        );
    }
    assert_eq!(producer.flush().unwrap().acknowledged, 0);
}

#[test]
fn a_missing_topic_or_partition_fails_after_the_block_limit() {
    let broker = broker(2);
    let producer = start(config(&broker).max_block(BRIEF).pin_partitions("t", 3));
    producer.partitions_for("t", PATIENCE).unwrap();
    assert_error(
        &producer.send("other", Record::new("x")).unwrap_err(),
        ErrorKind::UnknownTopic,
        "max.block.ms",
    );
    for record in [
        Record::new("x").partition(99),
        Record::new("x").partition(u32::MAX),
    ] {
        assert_error(
            &producer.send("t", record).unwrap_err(),
            ErrorKind::UnknownPartition,
            "it has 0 to 1",
        );
        assert_error(
            &producer.try_send("t", record).unwrap_err(),
            ErrorKind::UnknownPartition,
            "it has 0 to 1",
        );
    }
    let keyed = producer.send("t", Record::new("x").key("k")).unwrap_err();
    assert_error(
        &keyed,
        ErrorKind::UnknownPartition,
        "partitioner.pinned.partitions",
    );
}

#[test]
fn a_partitioner_that_overshoots_is_named() {
    struct Overshoot;
    impl Partitioner for Overshoot {
        fn partition(&self, _: &str, _: &Record<'_>, count: u32) -> Option<u32> {
            Some(count)
        }
    }
    let broker = broker(2);
    let producer = start(config(&broker).partitioner(Overshoot));
    assert_error(
        &producer.send("t", Record::new("x")).unwrap_err(),
        ErrorKind::UnknownPartition,
        "the partitioner chose",
    );
}

#[test]
fn keys_are_refused_when_the_settings_leave_the_hash_open() {
    let broker = broker(2);
    let producer = start(config(&broker).set("queue.buffering.max.ms", "1"));
    assert_error(
        &producer
            .try_send("t", Record::new("x").key("k"))
            .unwrap_err(),
        ErrorKind::Config,
        "partitioner=",
    );
    producer
        .send("t", Record::new("x"))
        .unwrap()
        .wait()
        .unwrap();
    assert_error(
        &producer.send("t", Record::new("x").key("k")).unwrap_err(),
        ErrorKind::Config,
        "partitioner=",
    );
}

#[test]
fn a_full_pool_refuses_a_try_at_once_and_a_send_after_the_block_limit() {
    let broker = broker(1);
    let (producer, accepted) = with_full_pool(&broker, config(&broker).max_block(BRIEF));
    assert_error(
        &producer.try_send("t", Record::new(&LARGE)).unwrap_err(),
        ErrorKind::PoolFull,
        "buffer.memory",
    );
    assert_error(
        &producer.send("t", Record::new(&LARGE)).unwrap_err(),
        ErrorKind::PoolFull,
        "max.block.ms",
    );
    broker.hold_writes(false);
    producer.flush().unwrap();
    assert_eq!(
        values(&broker, "t", 0).len(),
        accepted,
        "a refused record must never be written"
    );
}

#[test]
fn nobody_listening_names_the_address_and_the_setting() {
    // A connected socket holds its port, so that no other test can start listening there.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let holder = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let address = holder.local_addr().unwrap().to_string();
    let producer = start(
        Config::builder()
            .bootstrap_servers(&address)
            .max_block(BRIEF),
    );
    wait_until(|| producer.brokers()[0].last_error.is_some());
    let error = producer.send("t", Record::new("x")).unwrap_err();
    assert_error(&error, ErrorKind::Unreachable, &address);
    assert_error(&error, ErrorKind::Unreachable, "bootstrap.servers");
    let error = producer.partitions_for("t", BRIEF / 2).unwrap_err();
    assert_error(&error, ErrorKind::Unreachable, "within 100ms");
}
