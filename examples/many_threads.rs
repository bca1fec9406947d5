//! Eight threads share one producer, each with a writer of its own. No record has a result to
//! wait for: `close` says whether any failed.
//!
//! `cargo run --release --example many_threads -- localhost:9092 readings`

use std::time::Duration;

use batchwright::{Config, Producer, Record};

fn main() -> batchwright::Result<()> {
    let mut args = std::env::args().skip(1);
    let brokers = args.next().unwrap_or("localhost:9092".into());
    let topic = args.next().unwrap_or("readings".into());
    let producer = Producer::new(Config::new(brokers)?)?;

    let sensors: Vec<_> = (0..8)
        .map(|sensor| {
            let mut writer = producer.writer(&topic);
            std::thread::spawn(move || {
                // One key's records go to one partition, and stay in order there.
                let key = format!("sensor-{sensor}");
                (0..10_000u64).try_for_each(|reading| {
                    writer.enqueue(Record::new(&reading.to_be_bytes()).key(&key))
                })
            })
        })
        .collect();
    for sensor in sensors {
        sensor.join().expect("a sensor panicked")?;
    }

    let report = producer.close(Duration::from_secs(30))?;
    println!(
        "{} records in {} requests",
        report.acknowledged,
        producer.metrics().requests
    );
    Ok(())
}
