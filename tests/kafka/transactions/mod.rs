//! Transactions on real brokers, read back by Kafka's consumer at both isolation levels.

mod command;
mod conduct;
mod doubts;
mod example;
mod traffic;

use batchwright::transaction::{ConsumerGroup, NextOffset};
use batchwright::{
    Config, ConfigBuilder, ErrorKind, Record, TransactionError, TransactionalProducer,
};
use testbed::{Cluster, ConsumedRecord, KAFKA_3, Listener, PASSWORD, USER, wait_until};

use traffic::Traffic;

/// Tests use their topic's name, which is unique, as the id.
fn config(kafka: &Cluster, id: &str) -> ConfigBuilder {
    (Config::builder().bootstrap_servers(kafka.bootstrap())).transactional_id(id)
}

fn start(config: ConfigBuilder) -> TransactionalProducer {
    TransactionalProducer::new(config.build().unwrap()).unwrap()
}

fn texts(records: Vec<ConsumedRecord>) -> Vec<String> {
    let text = |record: ConsumedRecord| String::from_utf8(record.value.unwrap()).unwrap();
    records.into_iter().map(text).collect()
}

#[test]
fn on_kafka_4() {
    conduct::check(testbed::shared(), conduct::EPOCH_FOR_EACH);
}

#[test]
fn on_kafka_3_and_through_its_crash() {
    let kafka = Cluster::builder().version(KAFKA_3).start();
    conduct::check(&kafka, conduct::EPOCH_FOR_ALL);
    let traffic = Traffic::start(&kafka);
    kafka.node(1).kill();
    kafka.node(1).start();
    traffic.verify();
}

#[test]
fn at_transaction_versions_2_and_0_while_the_coordinator_and_a_leader_are_killed() {
    let kafka = Cluster::builder().nodes(3).start();
    kill_in_turn(&kafka, &[Victim::Coordinator, Victim::OtherLeader]);
    kafka.lower_feature("transaction.version", 0);
    conduct::check(&kafka, conduct::EPOCH_FOR_ALL);
    kill_in_turn(&kafka, &[Victim::Coordinator]);
}

enum Victim {
    /// It leads some of the partitions too.
    Coordinator,
    OtherLeader,
}

fn kill_in_turn(kafka: &Cluster, victims: &[Victim]) {
    let traffic = Traffic::start(kafka);
    for victim in victims {
        let coordinator = kafka.transaction(&traffic.topic).coordinator;
        let mut leaders = kafka
            .partitions(&traffic.topic)
            .into_iter()
            .filter_map(|it| it.leader);
        let victim = match victim {
            Victim::Coordinator => coordinator,
            Victim::OtherLeader => leaders.find(|it| *it != coordinator).unwrap_or(coordinator),
        };
        kafka.node(victim).kill();
        traffic.wait_for_commits();
        kafka.node(victim).start();
        for topic in [&traffic.topic, "__transaction_state", "__consumer_offsets"] {
            kafka.wait_until_in_sync(topic);
        }
    }
    traffic.verify();
}

#[test]
fn a_timeout_above_the_cap_and_each_missing_permission_are_named() {
    let kafka = testbed::secured();
    let topic = kafka.new_topic("permissions", 1, &[]);
    let as_user = |id: &str| {
        config(kafka, id)
            .bootstrap_servers(kafka.address(Listener::SaslPlaintext))
            .set_all([
                ("security.protocol", "SASL_PLAINTEXT"),
                ("sasl.mechanism", "PLAIN"),
            ])
            .set_all([("sasl.username", USER), ("sasl.password", PASSWORD)])
    };
    let fatal = |config: ConfigBuilder, kind, words: &str| match start(config).begin() {
        Err(TransactionError::Fatal(cause)) => {
            assert!(
                cause.kind() == kind && cause.message().contains(words),
                "{cause:?}"
            );
        }
        other => panic!("{other:?}"),
    };
    let slow = as_user(&topic).set("transaction.timeout.ms", "900001");
    fatal(slow, ErrorKind::Config, "transaction.timeout.ms=900001");
    let wrong = as_user(&topic).set("sasl.password", "wrong");
    fatal(wrong, ErrorKind::Authentication, "");
    kafka.deny("TRANSACTIONAL_ID", "forbidden");
    fatal(
        as_user("forbidden"),
        ErrorKind::Authorization,
        "transactional id forbidden",
    );

    kafka.deny("GROUP", "closed");
    let producer = start(as_user(&topic));
    let commit = |to: &str, group, from: &str| {
        let transaction = producer.begin()?;
        transaction.enqueue(to, Record::new(group))?;
        transaction.send_offsets(&ConsumerGroup::new(group), [NextOffset::new(from, 0, 1)])?;
        transaction.commit()
    };
    let denied = testbed::DENIED_TOPIC;
    for (outcome, words) in [
        (commit(denied, "open", &topic), format!("topic {denied}")),
        (
            commit(&topic, "closed", &topic),
            "Read on the group closed".into(),
        ),
        (
            commit(&topic, "open", denied),
            format!("Read on the topic {denied}"),
        ),
    ] {
        let Err(TransactionError::Abort(cause)) = outcome else {
            panic!("{outcome:?}")
        };
        assert!(
            cause.kind() == ErrorKind::Authorization && cause.message().contains(&words),
            "{cause:?}"
        );
    }
    commit(&topic, "allowed", &topic).unwrap();
    assert_eq!(texts(kafka.read_committed(&topic)), ["allowed"]);
    wait_until("it is complete", || {
        kafka.transaction(&topic).state == "CompleteCommit"
    });
}
