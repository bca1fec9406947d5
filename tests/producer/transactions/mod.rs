//! Transactions, in both protocols.

mod calls;
mod known_bugs;
mod outcomes;
mod user_code;

use std::time::Duration;

use batchwright::testing::FakeCluster;
use batchwright::{ConfigBuilder, Record, Transaction, TransactionalProducer};

/// Runs `test` on three brokers with the topic `t` of three partitions, at each `transaction.version`.
fn in_both_protocols(test: impl Fn(&FakeCluster, i16)) {
    for level in [2, 0] {
        println!("transaction.version={level}");
        let cluster = FakeCluster::start(3).unwrap();
        cluster.create_topic("t", 3);
        cluster.set_transaction_version(level);
        test(&cluster, level);
    }
}

fn config(cluster: &FakeCluster) -> ConfigBuilder {
    crate::config(cluster).transactional_id("id")
}

fn start(config: ConfigBuilder) -> TransactionalProducer {
    TransactionalProducer::new(config.build().unwrap()).unwrap()
}

/// For a producer whose calls soon run out of time, and so are repeated.
const BRIEFLY: Duration = Duration::from_millis(200);

fn begin(producer: &TransactionalProducer) -> Transaction {
    let mut begun = None;
    crate::wait_until(|| {
        begun = match producer.begin() {
            Err(batchwright::TransactionError::Retry(_)) => None,
            other => Some(other.unwrap()),
        };
        begun.is_some()
    });
    begun.unwrap()
}

/// A transaction in which partition 0 has acknowledged `value`.
fn holding(producer: &TransactionalProducer, value: &str) -> Transaction {
    producer.partitions_for("t", crate::PATIENCE).unwrap();
    let transaction = begin(producer);
    let record = Record::new(value).partition(0);
    transaction.send("t", record).unwrap().wait().unwrap();
    transaction
}

fn committed(cluster: &FakeCluster) -> Vec<String> {
    let records = cluster.committed_records("t").into_iter();
    (records.map(|it| String::from_utf8(it.value.unwrap().into()).unwrap())).collect()
}

/// Checks that a call failed with this variant, and that its message has these words.
macro_rules! assert_fails {
    ($result:expr, $variant:ident, $words:expr) => {{
        let error = $result.map(drop).unwrap_err();
        assert!(
            matches!(error, batchwright::TransactionError::$variant(_)),
            "{error:?}"
        );
        assert!(error.to_string().contains($words), "{error}");
        error
    }};
}
use assert_fails;
