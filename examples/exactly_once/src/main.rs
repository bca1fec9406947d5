//! Copies one topic to another exactly once, however often it is killed and started again.
//!
//! `cargo run --manifest-path examples/exactly_once/Cargo.toml -- localhost:9092 orders orders-copy`
//!
//! Each poll's copies are committed in one transaction with the offsets that follow their originals.
//! Any consumer that reads committed records and tells its membership would do as well as krafka's.

use std::error::Error;
use std::time::Duration;

use batchwright::transaction::{ConsumerGroup, NextOffset};
use batchwright::{Config, Header, Record, Transaction, TransactionError, TransactionalProducer};
use krafka::Kafka;
use krafka::consumer::{AutoOffsetReset, Consumer, ConsumerRecord, IsolationLevel};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [brokers, source, target] = &arguments[..] else {
        return Err("give the brokers, the topic to read and the topic to write".into());
    };
    // The group, its one member and the transactions all go by this name, in every run.
    let name = format!("copy-{source}-to-{target}");
    let config = Config::builder().bootstrap_servers(brokers);
    let producer = TransactionalProducer::new(config.transactional_id(&name).build()?)?;
    let kafka = Kafka::builder(brokers.clone()).connect().await?;

    loop {
        // Once this is through, whatever an earlier run left open has been ended.
        drop(begin(&producer).await?);
        let consumer = (kafka.consumer(&name).group_instance_id(&name))
            .isolation_level(IsolationLevel::ReadCommitted)
            .enable_auto_commit(false)
            .auto_offset_reset(AutoOffsetReset::Earliest)
            .build()
            .await?;
        consumer.subscribe([source.as_str()]).await?;
        let cause = copy_until_aborted(&consumer, &producer, target).await?;
        if !cause.is_retriable() {
            return Err(cause.into());
        }
        // This consumer has read past what is committed. A new one starts from there.
        eprintln!("reading again from the last commit: {cause}");
        consumer.close().await?;
    }
}

/// Returns why a transaction was aborted.
async fn copy_until_aborted(
    consumer: &Consumer,
    producer: &TransactionalProducer,
    target: &str,
) -> Result<batchwright::Error, Box<dyn Error>> {
    loop {
        let records = consumer.poll(Duration::from_secs(1)).await?;
        if records.is_empty() {
            continue;
        }
        // As of the poll, so that the broker refuses the commit if the partitions have moved since.
        let member = consumer.group_metadata().await;
        let member = member.ok_or("the consumer has left its group")?;
        let mut group = ConsumerGroup::new(member.group_id());
        group = group.member(member.member_id(), member.generation_id());
        if let Some(instance) = member.group_instance_id() {
            group = group.instance(instance);
        }

        let mut outcome = copy(begin(producer).await?, &records, target, &group).await;
        while let Err(TransactionError::Pending(ending)) = outcome {
            outcome = ending.wait_async().await;
        }
        match outcome {
            Ok(()) => println!("copied {} records", records.len()),
            Err(TransactionError::Abort(cause)) => return Ok(cause),
            // Even if the outcome is unknown: the next run learns it from the group's offsets.
            Err(error) => return Err(error.into()),
        }
    }
}

async fn begin(producer: &TransactionalProducer) -> Result<Transaction, TransactionError> {
    loop {
        match producer.begin_async().await {
            Err(TransactionError::Retry(cause)) => eprintln!("still waiting: {cause}"),
            begun => return begun,
        }
    }
}

async fn copy(
    transaction: Transaction,
    records: &[ConsumerRecord],
    target: &str,
    group: &ConsumerGroup,
) -> Result<(), TransactionError> {
    for original in records {
        let headers = original.headers.iter().map(|(name, value)| Header {
            name,
            value: value.as_deref(),
        });
        let headers = Vec::from_iter(headers);
        let record = Record {
            key: original.key.as_deref(),
            value: original.value.as_deref(),
            ..Record::default()
                .headers(&headers)
                .timestamp(original.timestamp)
        };
        transaction.enqueue_async(target, record).await?;
    }
    // Of a partition's offsets the last one counts.
    let next =
        |it: &ConsumerRecord| NextOffset::new(&*it.topic, it.partition as u32, it.offset + 1);
    transaction.send_offsets(group, records.iter().map(next))?;
    transaction.commit_async().await
}
