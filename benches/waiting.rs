//! `cargo bench --features testing --bench waiting`: whether many waiting sends, or many topics, slow the rest.
//!
//! The broker is the fake cluster, in this process, so its CPU is counted too.

#[allow(unused, reason = "it serves every benchmark")]
#[path = "harness/timing/mod.rs"]
mod timing;

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use batchwright::testing::FakeCluster;
use batchwright::{Config, ConfigBuilder, Producer, Record};
use cpu_time::ProcessTime;
use tokio::task::JoinSet;

use timing::quantile::quantile;
use timing::rounds::Goal;

const VALUE: [u8; 100] = [b'v'; 100];
const PATIENCE: Duration = Duration::from_secs(600);

fn start(settings: impl FnOnce(ConfigBuilder) -> ConfigBuilder) -> (FakeCluster, Producer) {
    let broker = FakeCluster::start(1).unwrap();
    broker.discard_records();
    broker.create_topic("t", 16);
    let config = Config::builder().bootstrap_servers(broker.bootstrap_servers());
    let producer = Producer::new(settings(config).build().unwrap()).unwrap();
    producer.partitions_for("t", PATIENCE).unwrap();
    (broker, producer)
}

/// CPU nanoseconds a record. The broker answers only once nearly every task is waiting.
async fn waiting_tasks(tasks: u64) -> f64 {
    let (broker, producer) = start(|config| config.buffer_memory(256 << 10).max_block(PATIENCE));
    broker.hold_writes(true);
    broker.set_latency(Duration::from_millis(20));
    let (cpu, mut all) = (ProcessTime::now(), JoinSet::new());
    for key in 0..tasks {
        let producer = producer.clone();
        all.spawn(async move {
            let key = key.to_be_bytes();
            producer
                .send_async("t", Record::new(&VALUE).key(&key))
                .await?
                .await
        });
    }
    let has_begun = |metrics: batchwright::producer::Metrics| {
        metrics.send_waits + metrics.records_queued >= tasks
    };
    while !has_begun(producer.metrics()) {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    broker.hold_writes(false);
    while let Some(result) = all.join_next().await {
        result.unwrap().unwrap();
    }
    cpu.elapsed().as_nanos() as f64 / tasks as f64
}

/// Bytes that one waiting send has allocated.
fn bytes_a_waiter(waiters: usize) -> f64 {
    let (broker, producer) = start(|config| config.buffer_memory(256 << 10).max_block(PATIENCE));
    broker.hold_writes(true);
    let record = Record::new(&VALUE).partition(0);
    while producer.try_enqueue("t", record).is_ok() {}
    let mut sends =
        Vec::from_iter((0..waiters).map(|_| Box::pin(producer.send_async("t", record))));
    let mut cx = std::task::Context::from_waker(std::task::Waker::noop());
    let counted = allocation_counter::measure(|| {
        assert!((sends.iter_mut()).all(|send| send.as_mut().poll(&mut cx).is_pending()));
    });
    broker.hold_writes(false);
    counted.bytes_current as f64 / waiters as f64
}

/// The steady topic's latencies in milliseconds, from the first of `topics` being used until all
/// are forgotten. They come at 20,000 a second.
fn beside_passing_topics(topics: usize) -> Vec<f64> {
    const IDLE: Duration = Duration::from_secs(5);
    let (broker, producer) = start(|config| {
        config
            .linger(Duration::ZERO)
            .set("metadata.max.idle.ms", IDLE.as_millis().to_string())
    });
    let names = Vec::from_iter((0..topics).map(|number| format!("passing-{number}")));
    names.iter().for_each(|name| broker.create_topic(name, 1));
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let steady = scope.spawn(|| {
            let latency = |()| {
                thread::sleep(Duration::from_millis(1));
                let start = Instant::now();
                producer
                    .send("t", Record::new(&VALUE))
                    .unwrap()
                    .wait()
                    .unwrap();
                start.elapsed().as_secs_f64() * 1e3
            };
            let turns = std::iter::repeat(()).take_while(|()| !is_over.load(Ordering::Relaxed));
            turns.map(latency).collect()
        });
        for burst in names.chunks(200) {
            for name in burst {
                // The parked records' share of the pool may be full for a moment.
                (producer.try_enqueue(name, Record::new(&VALUE)))
                    .or_else(|_| producer.enqueue(name, Record::new(&VALUE)))
                    .unwrap();
            }
            thread::sleep(Duration::from_millis(10));
        }
        producer.flush().unwrap();
        thread::sleep(2 * IDLE + Duration::from_secs(1));
        is_over.store(true, Ordering::Relaxed);
        steady.join().unwrap()
    })
}

fn main() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    println!(
        "Tasks that each send 100 bytes through a 256 KiB pool, to a broker that takes 20 ms.\n"
    );
    println!(
        "| Tasks | CPU, ns a record | Over the first (at most 2) | Bytes a waiter |\n|--:|--:|--:|--:|"
    );
    let mut first = None;
    for (tasks, rounds) in [(10_000, 9), (100_000, 3), (1_000_000, 1)] {
        let cpu = quantile(
            (0..rounds)
                .map(|_| runtime.block_on(waiting_tasks(tasks)))
                .collect(),
            0.5,
        )
        .unwrap();
        let growth = Goal::AtMost(2.0).judge(cpu / *first.get_or_insert(cpu));
        println!(
            "| {tasks} | {cpu:.0} | {growth} | {:.0} |",
            bytes_a_waiter(tasks as usize)
        );
    }
    println!("\nA steady topic, while others are used once and then forgotten.\n");
    println!("| Passing topics | Median, ms | Worst, ms (at most 100) |\n|--:|--:|--:|");
    for topics in [10_000, 100_000] {
        let latencies = beside_passing_topics(topics);
        let [median, worst] = [0.5, 1.0].map(|at| quantile(latencies.clone(), at).unwrap());
        println!(
            "| {topics} | {median:.2} | {} |",
            Goal::AtMost(100.0).judge(worst)
        );
    }
}
