//! Keyless records stay in the producer's rack. Each of the testbed's nodes is a rack of its own.

use std::collections::BTreeSet;

use batchwright::{Config, Producer, Record};
use testbed::{Cluster, wait_until};

#[test]
fn keyless_records_go_to_leaders_in_the_rack_while_there_are_any() {
    let kafka = Cluster::builder().nodes(3).start();
    let topic = &kafka.new_topic("zones", 6, &[]);
    kafka.wait_until_in_sync(topic);
    let own = kafka.leader(topic, 0);
    let start = |rack: &str, is_aware: &str| {
        let config = Config::builder().bootstrap_servers(kafka.bootstrap());
        let config = config
            .set("client.rack", rack)
            .set("partitioner.rack.aware", is_aware);
        Producer::new(config.build().unwrap()).unwrap()
    };
    // Each record is a batch, so the writer moves on after each.
    let partitions_of = |producer: &Producer, value: &str| {
        let send = |_| {
            producer
                .send(topic, Record::new(value))
                .unwrap()
                .wait()
                .unwrap()
        };
        BTreeSet::from_iter((0..24).map(send).map(|it| it.partition()))
    };
    let led_by_own = || {
        let is_own = |(_, it): &(u32, &testbed::PartitionState)| it.leader == Some(own.id());
        BTreeSet::from_iter(
            (0..)
                .zip(&kafka.partitions(topic))
                .filter(is_own)
                .map(|it| it.0),
        )
    };

    let (rack, near) = (format!("rack-{}", own.id()), led_by_own());
    let producer = start(&rack, "true");
    assert_eq!(near.len(), 2);
    assert_eq!(partitions_of(&producer, "near"), near);
    assert_eq!(partitions_of(&start(&rack, "false"), "unaware").len(), 6);
    assert_eq!(partitions_of(&start("elsewhere", "true"), "far").len(), 6);

    let keys = Vec::from_iter((0..50).map(|it| it.to_string()));
    let send = |key| producer.send(topic, Record::new("keyed").key(key)).unwrap();
    let deliveries = Vec::from_iter(keys.iter().map(send));
    let keyed = Vec::from_iter(
        deliveries
            .into_iter()
            .map(|it| it.wait().unwrap().partition()),
    );
    assert_eq!(keyed, kafka.java_partitions(&keys, 6));

    own.stop();
    wait_until("the rack leads nothing", || led_by_own().is_empty());
    wait_until("every partition is used", || {
        partitions_of(&producer, "later").len() == 6
    });
    own.start();
    let read = kafka.read(topic).into_iter();
    let stored = Vec::from_iter(read.filter(|it| it.value.as_deref() == Some(b"near")));
    assert_eq!(stored.len(), 24);
    assert!(stored.iter().all(|it| near.contains(&it.partition)));
}
