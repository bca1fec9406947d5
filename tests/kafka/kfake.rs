//! Delivery to franz-go's `kfake`, a broker that shares no code with Kafka or with the fake cluster.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use batchwright::{Config, Producer, Record, TransactionError, TransactionalProducer};
use testbed::{shared, wait_until};

use crate::faults::proxy::Proxy;

/// It ends with its input, and so with this process at the latest.
struct Kfake {
    process: Child,
    brokers: String,
}

impl Kfake {
    fn start(topics: &[&str]) -> Self {
        let program = concat!(env!("CARGO_TARGET_TMPDIR"), "/kfake");
        let mut go = Command::new("go");
        go.args(["build", "-buildvcs=false", "-o", program]);
        go.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kfake"));
        let built = go
            .status()
            .expect("Go is missing: tests/install installs it");
        assert!(built.success());
        let mut command = Command::new(program);
        let command = command.args(topics).stdin(Stdio::piped());
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let brokers = lines.next().unwrap().unwrap();
        Self { process, brokers }
    }

    /// The first values that Kafka's consumer sees as committed in the topic's first partition.
    fn read(&self, topic: &str, count: usize) -> Vec<String> {
        let arguments = format!(
            "--bootstrap-server {} --topic {topic} --partition 0 --offset earliest \
             --isolation-level read_committed --max-messages {count} --timeout-ms 120000",
            self.brokers
        );
        let arguments = Vec::from_iter(arguments.split_whitespace());
        let printed = shared().run_tool(
            "org.apache.kafka.tools.consumer.ConsoleConsumer",
            &arguments,
        );
        printed.lines().map(Into::into).collect()
    }
}

impl Drop for Kfake {
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        let _ = self.process.wait();
    }
}

#[test]
fn plain_and_transactional_records_arrive_once_and_in_order() {
    let kfake = Kfake::start(&["plain", "committed"]);
    let proxy = Proxy::start(&kfake.brokers);
    let config = || Config::builder().bootstrap_servers(proxy.bootstrap());

    let producer = Producer::new(config().build().unwrap()).unwrap();
    let values = Vec::from_iter((0..3000).map(|it| it.to_string()));
    let send = |value: &String| producer.send("plain", Record::new(value).partition(0));
    let mut deliveries = Vec::from_iter(values[..1000].iter().map(send));
    producer.flush().unwrap();
    let answered = proxy.rules().produce_replies;
    proxy.rules().drops_produce_replies = true;
    deliveries.extend(values[1000..].iter().map(send));
    wait_until("a reply is lost", || {
        proxy.rules().produce_replies > answered
    });
    proxy.rules().drops_produce_replies = false;
    proxy.cut();
    let offsets = (deliveries.into_iter()).map(|it| it.unwrap().wait().unwrap().offset());
    assert!(offsets.eq((0..3000).map(Some)));
    assert_eq!(kfake.read("plain", 3000), values);

    let start = || TransactionalProducer::new(config().transactional_id("id").build().unwrap());
    let holding = |producer: &TransactionalProducer, value| {
        let transaction = producer.begin().unwrap();
        for partition in 0..3 {
            let delivery = transaction.send("committed", Record::new(value).partition(partition));
            delivery.unwrap().wait().unwrap();
        }
        transaction
    };
    let first = start().unwrap();
    holding(&first, "first").commit().unwrap();
    holding(&first, "aborted").abort().unwrap();
    holding(&first, "second").commit().unwrap();
    let replaced = holding(&first, "replaced");
    let successor = start().unwrap();
    let open = holding(&successor, "third");
    let outcome = replaced.commit();
    assert!(
        matches!(outcome, Err(TransactionError::Fenced(_))),
        "{outcome:?}"
    );
    open.commit().unwrap();
    successor.close(Duration::from_secs(60)).unwrap();
    assert_eq!(kfake.read("committed", 3), ["first", "second", "third"]);
}
