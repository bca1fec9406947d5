//! The time that a caller spends sending, with and without a codec.

use std::time::{Duration, Instant};

use batchwright::record::Codec;
use batchwright::testing::FakeCluster;
use batchwright::{Config, Producer, Record};

use crate::Speeds;

/// In records a second. A round is one burst, far smaller than the pool, and an untimed flush.
pub fn measure(codec: Codec, events: &[String], rounds: usize) -> Speeds {
    let cluster = FakeCluster::start(1).unwrap();
    cluster.create_topic("orders", 1);
    cluster.discard_records();
    let [plain, compressed] = [Codec::None, codec].map(|codec| bursts(&cluster, codec, events));
    Speeds::compare(rounds, plain, compressed)
}

fn bursts(cluster: &FakeCluster, codec: Codec, events: &[String]) -> impl FnMut() -> f64 {
    // One worker, so that even on two cores the caller has one to itself.
    let config = Config::builder()
        .bootstrap_servers(cluster.bootstrap_servers())
        .compression(codec)
        .compression_threads(1);
    let producer = Producer::new(config.build().unwrap()).unwrap();
    producer
        .partitions_for("orders", Duration::from_secs(10))
        .unwrap();
    let mut writer = producer.writer("orders");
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
