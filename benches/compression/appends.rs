//! The time that a caller spends sending, with and without a codec.

use std::time::{Duration, Instant};

use batchwright::record::Codec;
use batchwright::{Config, Producer, Record};

use crate::{Speeds, sink};

/// In records a second. A round is one burst, far smaller than the pool, and an untimed flush.
pub fn measure(codec: Codec, events: &[String], rounds: usize) -> Speeds {
    Speeds::compare(rounds, bursts(Codec::None, events), bursts(codec, events))
}

fn bursts(codec: Codec, events: &[String]) -> impl FnMut() -> f64 {
    // One worker, so that even on two cores the caller has one to itself.
    let config = Config::builder()
        .bootstrap_servers(sink::start())
        .compression(codec)
        .compression_threads(1);
    let producer = Producer::new(config.build().unwrap()).unwrap();
    producer
        .partitions_for(sink::TOPIC, Duration::from_secs(10))
        .unwrap();
    let mut writer = producer.writer(sink::TOPIC);
    move || {
        let start = Instant::now();
        for event in events {
            writer.enqueue(Record::new(event)).unwrap();
        }
        let time = start.elapsed();
        producer.flush().unwrap();
        events.len() as f64 / time.as_secs_f64()
    }
}
