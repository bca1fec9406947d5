//! Batches in doubt, with real brokers that forget the producer, restart or are formatted anew.

use std::fs;
use std::io::Write;
use std::time::Duration;

use batchwright::{Config, ConfigBuilder, Delivery, Now, Producer, Record};
use testbed::{Cluster, KAFKA_3, KAFKA_4, Listener, PASSWORD, USER, shared, wait_until};

use super::proxy::{FETCH, PRODUCE, Proxy};
use crate::cli::{Running, batchwright, run, values};

pub const TWO_DAYS_MS: i64 = 48 * 3_600_000;

/// A producer of one topic, behind a proxy.
pub struct Client {
    pub producer: Producer,
    pub proxy: Proxy,
    pub topic: String,
    age_ms: i64,
}

impl Client {
    /// One that has had the record `r0` acknowledged.
    pub fn start(brokers: &str, config: ConfigBuilder, topic: String, age_ms: i64) -> Self {
        let client = Self::idle(brokers, config, topic, age_ms);
        client.send("r0").wait().unwrap();
        client
    }

    pub fn idle(brokers: &str, config: ConfigBuilder, topic: String, age_ms: i64) -> Self {
        let proxy = Proxy::start(brokers);
        let config = (config
            .bootstrap_servers(proxy.bootstrap())
            .linger(Duration::ZERO))
        .request_timeout(Duration::from_secs(180));
        Self {
            producer: Producer::new(config.build().unwrap()).unwrap(),
            proxy,
            topic,
            age_ms,
        }
    }

    pub fn send(&self, value: &str) -> Delivery {
        let record = Record::new(value).timestamp(Now::read().unix_ms - self.age_ms);
        self.producer.send(&self.topic, record).unwrap()
    }

    /// Sends a record in a request of its own.
    pub fn launch(&self, value: &str) -> Delivery {
        let before = self.proxy.rules().produce_requests;
        let delivery = self.send(value);
        wait_until("the proxy has the request", || {
            self.proxy.rules().produce_requests > before
        });
        delivery
    }

    /// Has records stored in batches of their own, and loses the replies.
    pub fn store_unanswered<const N: usize>(&self, values: [&str; N]) -> [Delivery; N] {
        self.proxy.rules().drops_produce_replies = true;
        let before = self.proxy.rules().produce_replies;
        let deliveries = values.map(|value| self.launch(value));
        wait_until("the broker has answered", || {
            self.proxy.rules().produce_replies == before + N
        });
        self.proxy.rules().drops_produce_replies = false;
        deliveries
    }
}

#[test]
fn a_refused_batch_is_not_acknowledged_because_a_broker_that_forgot_us_took_the_next() {
    let kafka = Cluster::builder().nodes(2);
    let kafka = kafka
        .property("producer.id.expiration.check.interval.ms", "200")
        .start();
    for (age_ms, is_deleted) in [(0, true), (TWO_DAYS_MS, false)] {
        let topic = kafka.new_topic("forgotten", 1, &[("min.insync.replicas", "1")]);
        kafka.move_partition(&topic, 1);
        let client = Client::start(&kafka.bootstrap(), Config::builder(), topic.clone(), age_ms);
        client.proxy.rules().allowance = Some(0);
        let (a, b) = (client.launch("a"), client.launch("b"));

        kafka.move_partition(&topic, 2);
        wait_until("node 1 has let the partition go", || {
            !kafka.node(1).data_dir().join(format!("{topic}-0")).exists()
        });
        let replies = client.proxy.rules().produce_replies;
        client.proxy.rules().allowance = Some(1);
        wait_until("a is refused", || {
            client.proxy.rules().produce_replies > replies
        });
        if is_deleted {
            kafka.delete_records(&topic, 1);
        }
        let config = Config::builder().bootstrap_servers(kafka.bootstrap());
        let other =
            Producer::new(config.set("enable.idempotence", "false").build().unwrap()).unwrap();
        for _ in 0..2 {
            let delivery = other.send(&topic, Record::new("other")).unwrap();
            delivery.wait().unwrap();
        }
        kafka.move_partition(&topic, 1);
        wait_until("the producer is forgotten", || {
            kafka.producer_ids(&topic).is_empty()
        });
        client.proxy.rules().allowance = None;

        assert_eq!(b.wait().unwrap().offset(), Some(3));
        let error = a.wait().unwrap_err();
        assert!(error.message().contains("out of order"), "{error}");
        client.send("c").wait().unwrap();
        assert_eq!(
            values(&kafka, &topic)[usize::from(!is_deleted)..],
            ["other", "other", "b", "c"]
        );
    }
}

#[test]
fn batches_whose_replies_are_lost_in_a_restart_are_stored_once() {
    let kafka = Cluster::builder().secured().start();
    let (node, dir) = (kafka.node(1), tempfile::tempdir().unwrap());
    for is_clean in [true, false] {
        let cases = [
            (TWO_DAYS_MS, true),
            (TWO_DAYS_MS, false),
            (0, true),
            (0, false),
        ];
        let clients = cases.map(|(age_ms, may_read)| {
            let topic = kafka.new_topic("restart", 1, &[]);
            if !may_read {
                kafka.deny_reading(&topic);
            }
            let config = (Config::builder().set("security.protocol", "SASL_PLAINTEXT"))
                .set("sasl.mechanism", "PLAIN")
                .set("sasl.username", USER)
                .set("sasl.password", PASSWORD);
            Client::start(
                &kafka.address(Listener::SaslPlaintext),
                config,
                topic,
                age_ms,
            )
        });
        let deliveries = clients
            .each_ref()
            .map(|it| it.store_unanswered(["r1", "r2", "r3"]));

        // Meanwhile a command has two batches stored, of which its spool has room for the first.
        let (topic, proxy) = (
            kafka.new_topic("cramped", 1, &[]),
            Proxy::start(&kafka.bootstrap()),
        );
        let spool = dir.path().join(&topic).display().to_string();
        let arguments = format!(
            "produce --bootstrap-server {} --topic {topic} --command-property spool.dir={spool} \
             --command-property spool.max.bytes=1500000 --command-property delivery.timeout.ms=5000",
            proxy.bootstrap()
        );
        let mut command = Running::start(&mut batchwright(&kafka, &arguments));
        let lines = ["first".into(), "a".repeat(900_000), "b".repeat(900_000)];
        for (stored, line) in (1..).zip(&lines) {
            proxy.rules().drops_produce_replies = stored > 1;
            writeln!(command.input, "{line}").unwrap();
            wait_until("the line is stored", || {
                proxy.rules().produce_replies == stored
            });
        }
        proxy.rules().allowance = Some(0);
        match is_clean {
            true => node.stop(),
            false => node.kill(),
        }
        command.end_input().ended(1, &["1 spooled, 1 failed"]);
        node.start();

        for ((client, deliveries), (age_ms, may_read)) in clients.iter().zip(deliveries).zip(cases)
        {
            for (offset, delivery) in (1..).zip(deliveries) {
                match (delivery.wait(), age_ms, may_read) {
                    (result, _, true) => assert_eq!(result.unwrap().offset(), Some(offset)),
                    (result, 0, _) => {
                        assert_eq!(result.unwrap().offset().unwrap_or(offset), offset)
                    }
                    (result, ..) => {
                        let error = result.unwrap_err();
                        assert!(
                            error.may_be_written() && error.message().contains("Read permission"),
                            "{error}"
                        );
                    }
                }
            }
            client.send("r4").wait().unwrap();
            assert_eq!(
                values(&kafka, &client.topic),
                ["r0", "r1", "r2", "r3", "r4"]
            );
        }
        let replay = format!(
            "spool replay {spool} --bootstrap-server {}",
            kafka.bootstrap()
        );
        run(&mut batchwright(&kafka, &replay), "").ended(0, &["1 record"]);
        assert!(values(&kafka, &topic) == lines);
    }
}

#[test]
fn a_broker_that_is_formatted_anew_does_not_take_our_batches_for_anothers() {
    for version in [KAFKA_4, KAFKA_3] {
        let kafka = Cluster::builder().version(version).start();
        kafka.create_topic("again", 1, &[]);
        let client = Client::start(&kafka.bootstrap(), Config::builder(), "again".into(), 0);
        let ids = kafka.producer_ids("again");
        let [in_doubt] = client.store_unanswered(["lost"]);
        // So that its retry does not come before the other producer's batches.
        client.proxy.rules().allowance = Some(0);

        kafka.node(1).kill();
        fs::remove_dir_all(kafka.node(1).data_dir()).unwrap();
        kafka.node(1).start();
        kafka.create_topic("again", 1, &[]);
        let other = Client::start(&kafka.bootstrap(), Config::builder(), "again".into(), 0);
        (["r1", "r2"].iter()).for_each(|value| _ = other.send(value).wait().unwrap());
        assert_eq!(kafka.producer_ids("again"), ids);

        client.proxy.rules().allowance = None;
        assert!(in_doubt.wait().unwrap_err().may_be_written());
        (["a", "b", "c"].iter()).for_each(|value| _ = client.send(value).wait().unwrap());
        assert_eq!(values(&kafka, "again"), ["r0", "r1", "r2", "a", "b", "c"]);
    }
}

#[test]
fn a_retry_that_is_answered_unknown_producer_id_is_not_stored_again() {
    let kafka = shared();
    let topic = kafka.new_topic("unknown", 1, &[]);
    let client = Client::start(&kafka.bootstrap(), Config::builder(), topic.clone(), 0);
    let [delivery] = client.store_unanswered(["r1"]);
    client.proxy.rules().edit = Some(|key, reply| {
        // The first search is denied, so that the batch is sent again.
        (key == FETCH).then(|| reply[8..10].copy_from_slice(&29i16.to_be_bytes()));
        // In version 13, after the header, one topic's id and one partition's index.
        (key == PRODUCE)
            .then(|| reply[27..29].copy_from_slice(&59i16.to_be_bytes()))
            .is_some()
    });
    client.proxy.cut();
    assert_eq!(delivery.wait().unwrap().offset(), Some(1));
    assert_eq!(client.proxy.rules().count(FETCH), 2);
    client.send("r2").wait().unwrap();
    assert_eq!(values(kafka, &topic), ["r0", "r1", "r2"]);
}
