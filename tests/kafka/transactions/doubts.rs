//! Where a transactional producer could be misled: ids that expire, topics that are created again,
//! and requests and replies that are lost.

use std::io::Read;
use std::net::TcpStream;

use batchwright::{Now, Record, TransactionError};
use kafka_protocol::messages::{DescribeTransactionsRequest, TransactionalId};
use testbed::{Cluster, Listener, PASSWORD, USER, wait_until};

use super::conduct::{assert_fenced, holding};
use super::{config, start, texts};
use crate::faults::proxy::{self, INIT_PRODUCER_ID, Proxy};
use crate::fidelity::wire;

const TRANSACTIONAL_ID_NOT_FOUND: i16 = 105;

#[test]
fn no_ok_comes_of_an_expired_id_or_of_a_topic_that_is_created_again() {
    let kafka = Cluster::builder()
        .property("transactional.id.expiration.ms", "8000")
        .property(
            "transaction.remove.expired.transaction.cleanup.interval.ms",
            "200",
        )
        .start();
    for level in [2, 0] {
        if level == 0 {
            kafka.lower_feature("transaction.version", 0);
        }
        a_replaced_producer_stays_fenced_and_a_lone_one_keeps_its_id(&kafka);
        a_topic_that_is_created_again_aborts_the_transaction(&kafka);
    }
}

fn a_replaced_producer_stays_fenced_and_a_lone_one_keeps_its_id(kafka: &Cluster) {
    let [kept, topic] = ["kept", "expired"].map(|name| kafka.new_topic(name, 1, &[]));
    let lone = start(config(kafka, &kept).set("producer.id.expiration.ms", "4000"));
    holding(&lone, &kept, "before").commit().unwrap();
    let [replaced, _successor] = ["first", "second"].map(|value| {
        let producer = start(config(kafka, &topic));
        holding(&producer, &topic, value).commit().unwrap();
        producer
    });
    let mut client = wire::Client::connect(&kafka.bootstrap());
    wait_until("the id has expired", || {
        let ids = vec![TransactionalId(topic.clone().into())];
        let request = DescribeTransactionsRequest::default().with_transactional_ids(ids);
        client.call(0, request).transaction_states[0].error_code == TRANSACTIONAL_ID_NOT_FOUND
    });

    let late = replaced.begin().unwrap();
    late.enqueue(&topic, Record::new("late")).unwrap();
    assert_fenced(late.commit(), "transactional.id.expiration.ms");
    assert_fenced(replaced.begin().map(drop), "or may have");
    assert_eq!(texts(kafka.read_committed(&topic)), ["first", "second"]);
    holding(&lone, &kept, "after").commit().unwrap();
    assert_eq!(texts(kafka.read_committed(&kept)), ["before", "after"]);
}

fn a_topic_that_is_created_again_aborts_the_transaction(kafka: &Cluster) {
    let topic = kafka.new_topic("again", 1, &[]);
    let producer = start(config(kafka, &topic));
    let transaction = holding(&producer, &topic, "lost");
    kafka.delete_topic(&topic);
    kafka.create_topic(&topic, 1, &[]);
    let sent = transaction.enqueue(&topic, Record::new("half"));
    let outcome = sent.and_then(|()| transaction.commit());
    assert!(
        matches!(outcome, Err(TransactionError::Abort(_))),
        "{outcome:?}"
    );
    holding(&producer, &topic, "next").commit().unwrap();
    assert_eq!(texts(kafka.read_committed(&topic)), ["next"]);
}

#[test]
fn old_records_commit_after_a_lost_reply_with_only_write_permission() {
    let kafka = testbed::secured();
    let topic = kafka.new_topic("write-only", 1, &[]);
    kafka.deny_reading(&topic);
    let proxy = Proxy::start(&kafka.address(Listener::SaslPlaintext));
    let config = (config(kafka, &topic).bootstrap_servers(proxy.bootstrap()))
        .set_all([
            ("security.protocol", "SASL_PLAINTEXT"),
            ("sasl.mechanism", "PLAIN"),
        ])
        .set_all([("sasl.username", USER), ("sasl.password", PASSWORD)]);
    let transaction = start(config).begin().unwrap();
    proxy.rules().drops_produce_replies = true;
    let old = Record::new("old").timestamp(Now::read().unix_ms - 48 * 3_600_000);
    transaction.enqueue(&topic, old).unwrap();
    wait_until("the reply is lost", || proxy.rules().produce_replies > 0);
    proxy.rules().drops_produce_replies = false;
    proxy.cut();
    transaction.commit().unwrap();
    assert_eq!(texts(kafka.read_committed(&topic)), ["old"]);
}

#[test]
fn a_producer_whose_first_request_lands_late_says_that_it_may_have_fenced_itself() {
    let kafka = testbed::shared();
    let (topic, proxy) = (
        kafka.new_topic("late", 1, &[]),
        Proxy::start(&kafka.bootstrap()),
    );
    proxy.rules().cuts_off = Some(INIT_PRODUCER_ID);
    let producer = start(config(kafka, &topic).bootstrap_servers(proxy.bootstrap()));
    let transaction = holding(&producer, &topic, "open");

    let mut late = TcpStream::connect(kafka.bootstrap()).unwrap();
    proxy::write_frame(&late, &proxy.rules().cut_off).unwrap();
    late.read_exact(&mut [0; 4]).unwrap();
    // At `transaction.version` 2 it has only aborted the transaction, and the producer goes on.
    let outcome = transaction.commit();
    assert!(
        matches!(outcome, Err(TransactionError::Abort(_))),
        "{outcome:?}"
    );
    holding(&producer, &topic, "next").commit().unwrap();

    assert_eq!(texts(kafka.read_committed(&topic)), ["next"]);
    let epoch = kafka.transaction(&topic).epoch;
    wait_until("it has landed between transactions", || {
        let mut late = TcpStream::connect(kafka.bootstrap()).unwrap();
        proxy::write_frame(&late, &proxy.rules().cut_off).unwrap();
        late.read_exact(&mut [0; 4]).unwrap();
        kafka.transaction(&topic).epoch > epoch
    });
    let transaction = producer.begin().unwrap();
    transaction.enqueue(&topic, Record::new("fenced")).unwrap();
    assert_fenced(transaction.commit(), "may have fenced itself");
}
