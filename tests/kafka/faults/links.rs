//! Real brokers behind a slow link, and behind an address that leads to another.

use std::time::Duration;

use batchwright::{Config, Producer, Record};
use testbed::{Cluster, shared, wait_until};

use super::doubt::Client;
use super::proxy::Proxy;
use crate::cli::values;

/// 30 kB/s with the default `request.timeout.ms`, ten times as fast.
#[test]
fn every_record_gets_through_a_slow_uplink() {
    let kafka = shared();
    let (topic, proxy) = (
        kafka.new_topic("slow", 6, &[]),
        Proxy::start(&kafka.bootstrap()),
    );
    proxy.rules().bytes_per_second = Some(300_000);
    let config = Config::builder().bootstrap_servers(proxy.bootstrap());
    let config = config.request_timeout(Duration::from_secs(3));
    let producer = Producer::new(config.build().unwrap()).unwrap();
    let lines = Vec::from_iter((0..2400).map(|it| format!("{it:01000}")));
    for (partition, line) in (0..6).cycle().zip(&lines) {
        let record = Record::new(line).partition(partition);
        producer.enqueue(&topic, record).unwrap();
    }
    producer.flush().unwrap();
    let by_partition = (0..6).flat_map(|first| lines.iter().skip(first).step_by(6));
    assert!(values(kafka, &topic).iter().eq(by_partition));
}

#[test]
fn an_address_that_leads_elsewhere_and_a_leader_that_moves_cost_no_record() {
    let kafka = Cluster::builder().nodes(2).start();
    let topic = kafka.new_topic("misrouted", 1, &[("min.insync.replicas", "1")]);
    kafka.move_partition(&topic, 2);
    let client = Client::start(&kafka.bootstrap(), Config::builder(), topic, 0);
    let addresses = [2, 1].map(|node| kafka.node(node).address().parse().unwrap());
    client.proxy.rules().misroute = Some(addresses.into());
    client.proxy.cut();
    let delivery = client.send("r1");
    wait_until("the producer has noticed", || {
        let mut errors = client
            .producer
            .brokers()
            .into_iter()
            .filter_map(|it| it.last_error);
        errors.any(|it| it.message().contains("leads to another broker"))
    });
    client.proxy.rules().misroute = None;
    assert_eq!(delivery.wait().unwrap().offset(), Some(1));
    assert_eq!(values(&kafka, &client.topic), ["r0", "r1"]);

    super::searches::an_old_first_batch_is_delivered_where_records_have_been_deleted(&kafka);
}
