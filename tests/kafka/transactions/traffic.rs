//! One transaction after another, for as long as a test breaks things.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use batchwright::transaction::{ConsumerGroup, NextOffset};
use batchwright::{Record, TransactionError, TransactionalProducer};
use testbed::{Cluster, wait_until};

use super::{config, start, texts};

const PARTITIONS: u32 = 6;
const RECORDS_IN_EACH: u32 = 3;

pub struct Traffic<'k> {
    kafka: &'k Cluster,
    /// Also the transactional id and the group.
    pub topic: String,
    progress: Arc<Progress>,
    /// Gives the numbers of the transactions that were committed.
    thread: JoinHandle<Vec<i64>>,
}

/// Relaxed: neither publishes anything else.
#[derive(Default)]
struct Progress {
    commits: AtomicUsize,
    is_over: AtomicBool,
}

impl<'k> Traffic<'k> {
    pub fn start(kafka: &'k Cluster) -> Self {
        let topic = kafka.new_topic("transactions", PARTITIONS, &[]);
        let producer = start(config(kafka, &topic).transaction_timeout(Duration::from_secs(600)));
        let progress = Arc::<Progress>::default();
        let (name, shared) = (topic.clone(), progress.clone());
        let thread = thread::spawn(move || {
            let mut committed = Vec::new();
            for number in (0..).take_while(|_| !shared.is_over.load(Ordering::Relaxed)) {
                let mut outcome = transact(&producer, &name, number);
                while let Err(TransactionError::Pending(ending)) = outcome {
                    outcome = ending.wait();
                }
                match outcome {
                    Ok(()) if is_to_commit(number) => committed.push(number),
                    Ok(()) | Err(TransactionError::Retry(_)) => {}
                    Err(TransactionError::Abort(cause)) => println!("{number} aborted: {cause}"),
                    Err(other) => panic!("{other:?}"),
                }
                shared.commits.store(committed.len(), Ordering::Relaxed);
            }
            committed
        });
        let traffic = Self {
            kafka,
            topic,
            progress,
            thread,
        };
        traffic.wait_for_commits();
        traffic
    }

    pub fn wait_for_commits(&self) {
        let commits = || self.progress.commits.load(Ordering::Relaxed);
        let target = commits() + 5;
        wait_until("more transactions are committed", || {
            assert!(!self.thread.is_finished(), "the producer has given up");
            commits() >= target
        });
    }

    /// The committed transactions are there, whole, once and in order. No other is, and none hangs.
    pub fn verify(self) {
        self.wait_for_commits();
        self.progress.is_over.store(true, Ordering::Relaxed);
        let (kafka, topic, committed) = (self.kafka, self.topic, self.thread.join().unwrap());
        let mut expected = Vec::new();
        for partition in 0..PARTITIONS {
            for &number in &committed {
                expected.extend((0..RECORDS_IN_EACH).map(|index| value(partition, number, index)));
            }
        }
        assert_eq!(texts(kafka.read_committed(&topic)), expected);
        let mut all = texts(kafka.read(&topic));
        assert!(
            all.len() > expected.len(),
            "aborted records were written too"
        );
        all.sort();
        assert!(
            all.windows(2).all(|it| it[0] != it[1]),
            "a record is there twice"
        );
        let last = *committed.last().unwrap();
        assert_eq!(
            kafka.group_offsets(&topic),
            [(topic.clone(), 0, last, String::new())]
        );
        println!("{} of {last} transactions were committed", committed.len());
    }
}

fn is_to_commit(number: i64) -> bool {
    number % 4 != 1
}

fn value(partition: u32, number: i64, index: u32) -> String {
    format!("{partition} {number} {index}")
}

fn transact(
    producer: &TransactionalProducer,
    topic: &str,
    number: i64,
) -> Result<(), TransactionError> {
    let transaction = producer.begin()?;
    for index in 0..RECORDS_IN_EACH {
        let mut last = None;
        for partition in 0..PARTITIONS {
            let value = value(partition, number, index);
            last = Some(transaction.send(topic, Record::new(&value).partition(partition))?);
        }
        // So that a kill nearly always finds a transaction half written. A failure shows at its end.
        if index == 0 {
            let _ = last.unwrap().wait();
        }
    }
    transaction.send_offsets(
        &ConsumerGroup::new(topic),
        [NextOffset::new(topic, 0, number)],
    )?;
    match is_to_commit(number) {
        true => transaction.commit(),
        false => transaction.abort(),
    }
}
