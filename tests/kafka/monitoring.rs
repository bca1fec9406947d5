//! The health check and the metrics, against a real broker.

use std::time::Duration;

use batchwright::{Config, ErrorKind, Producer, Record};
use testbed::{Cluster, DENIED_TOPIC, Listener, PASSWORD, USER, secured};

const PATIENCE: Duration = Duration::from_secs(60);

#[test]
fn a_health_check_follows_the_broker_and_creates_no_topic() {
    let kafka = Cluster::builder()
        .property("auto.create.topics.enable", "true")
        .start();
    let topic = kafka.new_topic("health", 3, &[]);
    let producer = Producer::new(Config::new(kafka.bootstrap()).unwrap()).unwrap();
    producer.check_health(&[&topic], PATIENCE).unwrap();

    let missing = producer.check_health(&[&topic, "checked"], PATIENCE);
    assert_eq!(missing.unwrap_err().kind(), ErrorKind::UnknownTopic);
    // This broker does create the topics that it may, in the order in which it is asked.
    producer.partitions_for("sent-to", PATIENCE).unwrap();
    let topics = kafka.topics();
    assert!(topics.contains(&"sent-to".into()) && !topics.contains(&"checked".into()));

    let short = Duration::from_millis(500);
    kafka.node(1).pause();
    let frozen = producer.check_health(&[&topic], short).unwrap_err();
    assert!(matches!(
        frozen.kind(),
        ErrorKind::TimedOut | ErrorKind::Unreachable
    ));
    kafka.node(1).resume();
    producer.check_health(&[&topic], PATIENCE).unwrap();

    kafka.node(1).kill();
    let down = producer.check_health(&[], short).unwrap_err();
    assert_eq!(down.kind(), ErrorKind::Unreachable, "{down}");
    let waiting = std::thread::scope(|scope| {
        let waiting = scope.spawn(|| producer.check_health(&[], Duration::MAX));
        producer.close(PATIENCE).unwrap();
        waiting.join().unwrap()
    });
    assert_eq!(waiting.unwrap_err().kind(), ErrorKind::Closed);
}

#[tokio::test]
async fn a_health_check_reports_a_bad_login_and_a_denied_topic() {
    let check = async |password, topic| {
        let config = Config::builder()
            .bootstrap_servers(secured().address(Listener::SaslPlaintext))
            .set("security.protocol", "SASL_PLAINTEXT")
            .sasl_plain(USER, password);
        let producer = Producer::new(config.build().unwrap()).unwrap();
        let result = producer.check_health_async(&[topic], PATIENCE).await;
        result.map_err(|error| error.kind())
    };
    let topic = secured().new_topic("health", 1, &[]);
    assert_eq!(check(PASSWORD, &topic).await, Ok(()));
    assert_eq!(check("wrong", &topic).await, Err(ErrorKind::Authentication));
    assert_eq!(
        check(PASSWORD, DENIED_TOPIC).await,
        Err(ErrorKind::Authorization)
    );
    assert_eq!(
        check(PASSWORD, "no spaces").await,
        Err(ErrorKind::InvalidTopic)
    );
}

#[test]
fn metrics_by_topic_agree_with_what_the_consumer_reads() {
    let kafka = testbed::shared();
    let config = Config::builder().bootstrap_servers(kafka.bootstrap());
    let producer = Producer::new(config.set("compression.type", "zstd").build().unwrap()).unwrap();
    let topics = [100, 250].map(|count| (kafka.new_topic("metrics", 2, &[]), count));
    for (topic, count) in &topics {
        (0..*count).for_each(|_| producer.enqueue(topic, Record::new(&[7; 500])).unwrap());
    }
    producer.flush().unwrap();

    let metrics = producer.metrics();
    for (topic, count) in &topics {
        let figures = &metrics.topics[topic];
        assert_eq!(kafka.read(topic).len() as u64, *count);
        assert_eq!(
            figures.record_send_total - figures.record_retry_total,
            *count
        );
        assert!(figures.compression_ratio().unwrap() < 0.5);
    }
    let broker = &metrics.brokers[&1];
    assert_eq!(broker.request_latency, metrics.request_latency);
    assert_eq!(broker.request_latency.count(), metrics.requests);
    assert!(broker.outgoing_byte_total > metrics.bytes_acknowledged);
    assert_eq!(
        metrics.record_queue_time.count(),
        metrics.batches_acknowledged
    );
}
