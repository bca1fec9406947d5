//! What keeps a client from a log: deleted records, quotas, permissions and a wrong address.

use batchwright::transaction::{ConsumerGroup, NextOffset};
use batchwright::{Config, TransactionalProducer};
use kafka_protocol::messages::{ApiVersionsRequest, MetadataRequest};
use testbed::wait_until;

use super::compare;
use super::wire::{Client, batch};

const NO_PRODUCER: (i64, i16, i32) = (-1, -1, -1);

#[test]
fn deleted_records() {
    let answers = compare(testbed::shared(), |subject| {
        let (topic, mut client) = (
            subject.topic(1, false),
            Client::connect(&subject.address(0)),
        );
        for _ in 0..3 {
            client.produce(&topic, 0, -1, batch(NO_PRODUCER, &[None; 2], 10));
        }
        subject.delete_records(&topic, 3);
        let mut answers = Vec::from([-1, -2, 0].map(|time| client.offset_at(&topic, time)));
        answers.extend([0, 2, 3, 6].map(|offset| client.fetch(&topic, offset)));
        answers
    });
    assert_eq!([&answers[1], &answers[4]], [&(0, vec![3]), &(1, vec![])]);
}

#[test]
fn quotas() {
    let answers = compare(testbed::shared(), |subject| {
        let topic = subject.topic(1, false);
        let connect = || Client::connect(&subject.address(0)).named(&topic);
        // Just over ten seconds' worth.
        let large = || batch(NO_PRODUCER, &[None], 110_000);
        subject.limit_rates(&topic, 10_000);
        let mut answers = Vec::new();
        wait_until("the quotas apply", || {
            let written = connect().produce(&topic, 0, -1, large());
            let read = connect().fetch_reply(&topic, 0);
            answers = vec![
                (written.code, written.is_throttled, written.offset >= 0),
                (
                    read.error_code,
                    read.throttle_time_ms > 0,
                    !read.responses.is_empty(),
                ),
            ];
            answers.iter().all(|it| it.1)
        });
        answers
    });
    assert_eq!(answers, [(0, true, true), (0, true, false)]);
}

#[test]
fn permissions() {
    let answers = compare(testbed::secured(), |subject| {
        let mut answers = Vec::new();
        for may_write in [true, false] {
            let (topic, mut client) = (subject.topic(1, false), subject.log_in());
            subject.deny(&topic, may_write);
            let written = client.produce(&topic, 0, -1, batch(NO_PRODUCER, &[None], 1));
            answers.extend([written.code, client.describe(&topic).0]);
            answers.extend([client.offset_at(&topic, -1).0, client.fetch(&topic, 0).0]);
        }
        answers
    });
    assert_eq!(answers, [0, 0, 0, 29, 29, 29, 29, 29]);
}

#[test]
fn a_connection_that_is_meant_for_another_broker() {
    let answers = compare(testbed::shared(), |subject| {
        let connect = || Client::connect(&subject.address(0));
        let known = connect().call(12, MetadataRequest::default());
        let (cluster, node) = (known.cluster_id, known.brokers[0].node_id.0);
        let meant = [
            (cluster.clone(), node),
            (cluster.clone(), node + 1),
            (Some("another".into()), node),
            (cluster, -1),
            (None, -1),
        ];
        let ask = |(cluster, node)| {
            let request = (ApiVersionsRequest::default().with_client_software_name("a".into()))
                .with_client_software_version("1".into())
                .with_cluster_id(cluster)
                .with_node_id(node);
            connect().call(5, request).error_code
        };
        meant.map(ask).into()
    });
    assert_eq!(answers, [0, 129, 129, 42, 0]);
}

#[test]
fn an_offsets_metadata() {
    let answers = compare(testbed::shared(), |subject| {
        let topic = subject.topic(1, false);
        let config = Config::builder().bootstrap_servers(subject.address(0));
        let producer = TransactionalProducer::new(config.transactional_id(&topic).build().unwrap());
        let producer = producer.unwrap();
        let commit = |len| {
            let transaction = producer.begin().unwrap();
            let offset = NextOffset::new(&topic, 0, 1).metadata("é".repeat(len));
            (transaction.send_offsets(&ConsumerGroup::new(&topic), [offset])).unwrap();
            transaction.commit().map_err(|it| it.cause().broker_code())
        };
        [4096, 4097].map(commit).into()
    });
    assert_eq!(answers, [Ok(()), Err(Some(12))]);
}
