//! Gives one large tenant a partition to itself, and hashes the others over the rest.
//!
//! `cargo run --example custom_partitioner -- localhost:9092 invoices`

use batchwright::partitioner::{Partitioner, Partitioning};
use batchwright::{Config, Producer, Record};

struct Reserve(&'static str);

impl Partitioner for Reserve {
    fn partition(&self, topic: &str, record: &Record<'_>, partition_count: u32) -> Option<u32> {
        if record.key == Some(self.0.as_bytes()) || partition_count == 1 {
            return Some(0);
        }
        // `None`, for a record with no key, lets the producer choose.
        Some(1 + Partitioning::Murmur2Random.route(topic, record, partition_count - 1)?)
    }
}

fn main() -> batchwright::Result<()> {
    let mut args = std::env::args().skip(1);
    let brokers = args.next().unwrap_or("localhost:9092".into());
    let topic = args.next().unwrap_or("invoices".into());

    let config = Config::builder()
        .bootstrap_servers(brokers)
        .partitioner(Reserve("tenant-0"))
        .build()?;
    let producer = Producer::new(config)?;
    for tenant in (0..8).map(|number| format!("tenant-{number}")) {
        producer
            .send(&topic, Record::new("invoice").key(&tenant))?
            .on_result(move |result| match result {
                Ok(delivered) => println!("{tenant}: partition {}", delivered.partition()),
                Err(error) => eprintln!("{tenant}: {error}"),
            });
    }
    producer.flush()?;
    Ok(())
}
