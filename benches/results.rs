//! What a result for every record costs, what metrics cost an append, and how fast the fake cluster
//! takes records.
//!
//! `cargo bench --features testing --bench results`. CPU time is the whole process's, from the first
//! send to the last result: the caller's, the reader's and the I/O thread's.

#[path = "harness/cluster_process.rs"]
mod cluster_process;
#[allow(unused, reason = "it serves every benchmark")]
#[path = "harness/timing/mod.rs"]
mod timing;

use std::hint::black_box;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use batchwright::producer::{ResultStream, TrackedSender, TrackedSink};
use batchwright::testing::FakeCluster;
use batchwright::{Config, Delivered, Delivery, OwnedRecord, Producer, Record, Result};
use cpu_time::{ProcessTime, ThreadTime};
use futures_executor::block_on;
use futures_util::{SinkExt, StreamExt, future};

use cluster_process::ClusterProcess;
use timing::distance::Probes;
use timing::quantile::quantile;
use timing::rounds::{Goal, TIE, View, interleave};

const RECORDS: usize = 400_000;
const CAPACITY: usize = 100_000;
const PARTITIONS: u32 = 16;
const ROUNDS: usize = 31;
static VALUE: [u8; 100] = [b'v'; 100];

struct Caller {
    producer: Producer,
    keys: Vec<&'static str>,
    tracked: (TrackedSender<usize>, ResultStream<usize>),
    sink: (TrackedSink<usize>, ResultStream<usize>),
}

fn records<'a>(keys: &'a [&str]) -> impl Iterator<Item = (usize, Record<'a>)> {
    let records = keys.iter().cycle().map(|key| Record::new(&VALUE).key(key));
    records.take(RECORDS).enumerate()
}

fn owned(key: &'static str) -> OwnedRecord {
    OwnedRecord::new("t", &VALUE[..]).key(key)
}

fn read((row, result): (usize, Result<Delivered>)) {
    black_box((row, result.unwrap()));
}

/// A name, the row that it is compared with and the most that it may cost over that, and one round.
type Way = (&'static str, usize, Option<f64>, fn(&mut Caller));

const WAYS: [Way; 8] = [
    ("`enqueue`", 0, None, |it| {
        records(&it.keys).for_each(|(_, record)| it.producer.enqueue("t", record).unwrap());
    }),
    ("Stream, read by the sending thread", 0, Some(1.3), |it| {
        let (sender, results) = &mut it.tracked;
        for (row, record) in records(&it.keys) {
            if row >= CAPACITY {
                results.blocking_iter().take(1).for_each(read);
            }
            sender.enqueue("t", record, row).unwrap();
        }
        results.blocking_iter().take(CAPACITY).for_each(read);
    }),
    ("Stream, read by another thread", 0, Some(1.3), |it| {
        let (sender, results) = &mut it.tracked;
        thread::scope(|scope| {
            scope.spawn(|| results.blocking_iter().take(RECORDS).for_each(read));
            records(&it.keys).for_each(|(row, record)| sender.enqueue("t", record, row).unwrap());
        });
    }),
    ("A `Delivery` kept for each record", 0, None, |it| {
        let send = |(row, record)| (row, it.producer.send("t", record).unwrap());
        let deliveries: Vec<(_, Delivery)> = records(&it.keys).map(send).collect();
        (deliveries.into_iter()).for_each(|(row, delivery)| read((row, delivery.wait())));
    }),
    ("`enqueue_async`", 4, None, |it| {
        block_on(async {
            for (_, record) in records(&it.keys) {
                it.producer.enqueue_async("t", record).await.unwrap();
            }
        });
    }),
    ("Stream, async, in one task", 4, Some(1.3), |it| {
        let (sender, results) = &mut it.tracked;
        let sending = async {
            for (row, record) in records(&it.keys) {
                sender.enqueue_async("t", record, row).await.unwrap();
            }
        };
        block_on(future::join(sending, read_all(results)));
    }),
    ("`enqueue_async` of owned records", 6, None, |it| {
        block_on(async {
            for key in it.keys.iter().cycle().take(RECORDS) {
                let record = black_box(owned(key));
                (it.producer
                    .enqueue_async(record.topic(), record.as_record())
                    .await)
                    .unwrap();
            }
        });
    }),
    ("Sink and stream, in one task", 6, None, |it| {
        let (sink, results) = &mut it.sink;
        let sending = async {
            for (row, key) in it.keys.iter().cycle().take(RECORDS).enumerate() {
                sink.feed((black_box(owned(key)), row)).await.unwrap();
            }
            sink.flush().await.unwrap();
        };
        block_on(future::join(sending, read_all(results)));
    }),
];

async fn read_all(results: &mut ResultStream<usize>) {
    for _ in 0..RECORDS {
        read(results.next().await.unwrap());
    }
}

fn start(address: &str) -> Producer {
    let producer = Producer::new(Config::new(address).unwrap()).unwrap();
    producer
        .partitions_for("t", Duration::from_secs(60))
        .unwrap();
    producer
}

fn keys() -> Vec<&'static str> {
    Vec::from_iter((0..40_000).map(|number| &*format!("user-{number:07}").leak()))
}

fn compare_ways(address: &str) {
    let producer = start(address);
    let (sender, results) = producer.tracked(CAPACITY);
    let mut caller = Caller {
        keys: keys(),
        tracked: producer.tracked(CAPACITY),
        sink: (sender.into_sink(), results),
        producer,
    };
    let mut probes = Probes::default();
    let nanos = interleave(WAYS.len(), ROUNDS, &mut probes, |way| {
        let start = ProcessTime::now();
        (WAYS[way].3)(&mut caller);
        caller.producer.flush().unwrap();
        start.elapsed().as_nanos() as f64 / RECORDS as f64
    });

    println!(
        "Keyed 100-byte values, {PARTITIONS} partitions; medians of {ROUNDS} interleaved rounds."
    );
    println!("{}\n", probes.summary());
    println!(
        "| Way | CPU, ns a record | Over its `enqueue` | Goal | Caller's allocations a record |"
    );
    println!("|---|--:|--:|--:|--:|");
    for ((name, base, most, round), series) in WAYS.iter().zip(&nanos) {
        let ratio = series.over(&nanos[*base], View::ALL).median;
        let (ratio, goal) = match most.map(Goal::AtMost) {
            Some(goal) => (goal.judge(ratio), goal.to_string()),
            None => (format!("{ratio:.2}"), String::new()),
        };
        let allocations = allocation_counter::measure(|| round(&mut caller)).count_total;
        caller.producer.flush().unwrap();
        let (nanos, allocations) = (
            series.median(View::ALL),
            allocations as f64 / RECORDS as f64,
        );
        println!("| {name} | {nanos:.1} | {ratio} | {goal} | {allocations:.4} |");
    }
}

/// The sending thread's CPU time for each append, beside a thread that wakes every millisecond.
fn append_nanos(producer: &Producer, keys: &[&str], on_waking: fn(&Producer)) -> f64 {
    let (sending, is_over) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            while is_over.recv_timeout(Duration::from_millis(1)) == Err(RecvTimeoutError::Timeout) {
                on_waking(producer);
            }
        });
        let start = ThreadTime::now();
        records(keys).for_each(|(_, record)| producer.enqueue("t", record).unwrap());
        let nanos = start.elapsed().as_nanos() as f64 / RECORDS as f64;
        drop(sending);
        producer.flush().unwrap();
        nanos
    })
}

/// The I/O thread does the counting, so there is nothing to turn off in an append. What is left to
/// measure is whether a reader gets in its way, and how seldom the counting is done.
fn compare_with_metrics(address: &str) {
    let (producer, keys) = (start(address), keys());
    let readers: [fn(&Producer); 2] = [|_| {}, |it| drop(black_box(it.metrics()))];
    let nanos = interleave(readers.len(), ROUNDS, &mut Probes::default(), |reader| {
        append_nanos(&producer, &keys, readers[reader])
    });
    let [unread, read] = [0, 1].map(|row| nanos[row].median(View::ALL));
    let (ratio, goal) = (nanos[1].over(&nanos[0], View::ALL), Goal::AtMost(TIE));
    println!("\n| `metrics()` is read | Sending thread's CPU, ns an append | Over never | Goal |");
    println!("|---|--:|--:|--:|\n| Never | {unread:.1} | | |");
    println!(
        "| Every millisecond | {read:.1} | {} (quartiles {:.2} to {:.2}) | {goal} |",
        goal.judge(ratio.median),
        ratio.low,
        ratio.high
    );
    let metrics = producer.metrics();
    let records = metrics.records_acknowledged / metrics.batches_acknowledged;
    println!("\nThe I/O thread counts by the batch, here of {records} records.");
}

/// Millions of records a second, to a cluster in this process that decodes and keeps them all.
fn fake_cluster_rate(value: &[u8]) -> f64 {
    const COUNT: usize = 2_000_000;
    let cluster = FakeCluster::start(1).unwrap();
    cluster.create_topic("t", PARTITIONS);
    let (producer, start) = (start(&cluster.bootstrap_servers()), Instant::now());
    for key in 0..COUNT {
        (producer.enqueue("t", Record::new(value).key(&key.to_be_bytes()))).unwrap();
    }
    assert_eq!(producer.flush().unwrap().acknowledged, COUNT as u64);
    COUNT as f64 / 1e6 / start.elapsed().as_secs_f64()
}

fn main() {
    let cluster = ClusterProcess::start(PARTITIONS);
    compare_ways(&cluster.address);
    compare_with_metrics(&cluster.address);
    drop(cluster);

    println!("\n| Values to the fake cluster | Million records a second (at least 1) |\n|--:|--:|");
    for len in [10, 100] {
        let rates = (0..5).map(|_| fake_cluster_rate(&VALUE[..len]));
        let rate = quantile(rates.collect(), 0.5).unwrap();
        println!("| {len} bytes | {} |", Goal::AtLeast(1.0).judge(rate));
    }
    let millis = (0..21).map(|_| {
        let start = Instant::now();
        let _cluster = FakeCluster::start(3).unwrap();
        start.elapsed().as_secs_f64() * 1e3
    });
    let millis = quantile(millis.collect(), 0.5).unwrap();
    println!("\nThree fake brokers start in {millis:.2} ms.");
}
