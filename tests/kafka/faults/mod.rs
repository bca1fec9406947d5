//! Delivery while real brokers fail, and when they refuse batches.

mod doubt;
mod limits;
mod links;
pub mod proxy;
mod refusals;
mod searches;
mod stops;
pub mod traffic;
mod unacknowledged;

use std::time::{Duration, Instant};

use batchwright::{Config, ErrorKind, Producer, Record};
use testbed::{Cluster, wait_until};

use self::traffic::Traffic;

#[test]
fn each_record_arrives_once_and_in_order_while_three_brokers_fail_in_turn() {
    let kafka = Cluster::builder().nodes(3).start();
    let start = Instant::now();
    let step = |what: &str| println!("{:5.1} s: {what}", start.elapsed().as_secs_f64());
    // Shorter than the three seconds for which a paused follower holds up its leaders. Batches
    // that are in the log therefore time out and are sent again, and must not be repeated.
    let request_timeout = Duration::from_millis(1_500);
    let config = Config::builder()
        .bootstrap_servers(kafka.bootstrap())
        .request_timeout(request_timeout)
        // Fewer requests, so that three brokers keep up on two cores.
        .linger(Duration::from_millis(20));
    let traffic = Traffic::with_each_accumulator(&kafka, 6, &config.build().unwrap());
    let topics = traffic.each_ref().map(|traffic| traffic.topic.as_str());
    let wait_for_progress = || traffic.iter().for_each(Traffic::wait_for_progress);
    let wait_for_new_leaders = |old| {
        wait_until(&format!("node {old} leads nothing"), || {
            let mut partitions = topics.iter().flat_map(|topic| kafka.partitions(topic));
            partitions.all(|partition| partition.leader.is_some_and(|leader| leader != old))
        });
        step("its partitions have new leaders");
        wait_for_progress();
        step("they take records");
    };
    let wait_for_recovery = || {
        topics
            .iter()
            .for_each(|topic| kafka.wait_until_in_sync(topic));
        step("all replicas are in sync");
        wait_for_progress();
    };
    assert_eq!(kafka.partitions(topics[0])[0].replicas.len(), 3);
    wait_for_recovery();

    step("kill -9 a leader");
    let killed = kafka.leader(topics[0], 0);
    killed.kill();
    wait_for_new_leaders(killed.id());
    killed.start();
    wait_for_recovery();

    step("pause a leader");
    let paused = kafka.leader(topics[0], 0);
    paused.pause();
    wait_for_new_leaders(paused.id());
    paused.resume();
    wait_for_recovery();

    step("add partitions");
    // The restarts that follow make the producers refresh, and so find the new partitions.
    topics.iter().for_each(|topic| kafka.grow_topic(topic, 9));
    for node in kafka.nodes() {
        step("restart a node");
        node.stop();
        node.start();
        topics
            .iter()
            .for_each(|topic| kafka.wait_until_in_sync(topic));
    }
    wait_for_progress();

    step("read everything back");
    for traffic in traffic {
        let metrics = traffic.verify();
        step(&format!(
            "found {} records; {} batches were retried",
            metrics.records_acknowledged, metrics.retries
        ));
        assert!(metrics.retries > 0, "the faults never touched a batch");
    }
}

#[test]
fn records_that_expire_in_an_outage_fail_and_leave_the_producer_working() {
    let kafka = Cluster::builder().start();
    let topic = kafka.new_topic("outage", 1, &[]);
    let config = Config::builder()
        .bootstrap_servers(kafka.bootstrap())
        .delivery_timeout(Duration::from_secs(8));
    let producer = Producer::new(config.build().unwrap()).unwrap();
    let send_ten = |value: &str| -> Vec<_> {
        let deliveries: Vec<_> = (0..10)
            .map(|_| producer.send(&topic, Record::new(value)).unwrap())
            .collect();
        deliveries
            .into_iter()
            .map(|delivery| delivery.wait())
            .collect()
    };

    let before = send_ten("before");
    kafka.node(1).stop();
    let during = send_ten("during");
    kafka.node(1).start();
    let after = send_ten("after");

    assert_eq!(producer.flush().unwrap_err().report().failed(), 10);
    for error in during.into_iter().map(Result::unwrap_err) {
        assert!(
            matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::Unreachable),
            "{error:?}"
        );
    }
    let offsets = before
        .into_iter()
        .chain(after)
        .map(|result| result.unwrap().offset().unwrap());
    assert_eq!(offsets.collect::<Vec<_>>(), Vec::from_iter(0..20));
    let values: Vec<_> = kafka
        .read(&topic)
        .into_iter()
        .map(|record| record.value.unwrap())
        .collect();
    assert_eq!(values, [[&b"before"[..]; 10], [&b"after"[..]; 10]].concat());
}
