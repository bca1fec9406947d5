//! What each way of calling the producer costs the calling thread, beside the cached writer.
//!
//! `cargo bench --features testing --bench producer`. Batches go to the fake cluster, which discards them. Sends are
//! timed in bursts that fit the pool and end in an untimed flush, so no burst waits for the broker.

#[allow(unused, reason = "it serves every benchmark")]
#[path = "harness/timing/mod.rs"]
mod timing;

use std::hint::black_box;
use std::time::{Duration, Instant};

use batchwright::testing::FakeCluster;
use batchwright::{Config, Header, Producer, Record, TopicWriter};
use futures_executor::block_on;

use timing::distance::Probes;
use timing::rounds::{Goal, View, interleave};

const BURST: usize = 40_000;
const ROUNDS: usize = 61;
const TOPICS: usize = 100;
const VALUE: [u8; 100] = [b'v'; 100];

struct Caller<'a> {
    producer: Producer,
    writer: TopicWriter,
    wide_writer: TopicWriter,
    topics: Vec<String>,
    records: Vec<Record<'a>>,
    /// As long as `records` once they are encoded.
    with_headers: Vec<Record<'a>>,
}

fn each(records: &[Record<'_>], mut send: impl FnMut(Record<'_>) -> batchwright::Result<()>) {
    records.iter().for_each(|record| send(*record).unwrap());
}

/// A name, the most that it may cost over the first, and one burst.
type Way = (&'static str, f64, fn(&mut Caller<'_>));

const WAYS: [Way; 10] = [
    ("TopicWriter::enqueue", 1.0, |it| {
        each(&it.records, |record| it.writer.enqueue(record));
    }),
    ("TopicWriter::enqueue, three headers", 1.2, |it| {
        each(&it.with_headers, |record| it.writer.enqueue(record));
    }),
    ("TopicWriter::enqueue, 2,000 partitions", 2.0, |it| {
        each(&it.records, |record| it.wide_writer.enqueue(record));
    }),
    ("TopicWriter::send_many", 0.8, |it| {
        it.writer.send_many(&it.records, None).unwrap();
    }),
    ("TopicWriter::send", 3.0, |it| {
        each(&it.records, |record| {
            black_box(it.writer.send(record)).map(drop)
        });
    }),
    ("Producer::enqueue", 3.0, |it| {
        each(&it.records, |record| it.producer.enqueue("t", record));
    }),
    ("Producer::send", 3.0, |it| {
        each(&it.records, |record| {
            black_box(it.producer.send("t", record)).map(drop)
        });
    }),
    ("Producer::enqueue_async", 3.0, |it| {
        block_on(async {
            for record in &it.records {
                it.producer.enqueue_async("t", *record).await.unwrap();
            }
        });
    }),
    ("a new clone for each enqueue", 3.0, |it| {
        each(&it.records, |record| {
            it.producer.clone().enqueue("t", record)
        });
    }),
    ("enqueue, 100 topics in turn", 3.0, |it| {
        let mut topics = it.topics.iter().cycle();
        each(&it.records, |record| {
            it.producer.enqueue(topics.next().unwrap(), record)
        });
    }),
];

fn main() {
    let broker = FakeCluster::start(1).unwrap();
    broker.discard_records();
    broker.create_topic("t", 16);
    broker.create_topic("wide", 2000);
    let topics = Vec::from_iter((0..TOPICS).map(|number| format!("topic-{number}")));
    for topic in &topics {
        broker.create_topic(topic, 1);
    }
    let config = Config::builder()
        .bootstrap_servers(broker.bootstrap_servers())
        .linger(Duration::from_secs(1));
    let producer = Producer::new(config.build().unwrap()).unwrap();
    let keys = Vec::from_iter((0..BURST).map(|number| format!("user-{number:07}")));
    let headers = [("trace", "7f3a9c21"), ("type", "click"), ("source", "web")];
    let headers_len: usize = (headers
        .iter()
        .map(|(name, value)| 2 + name.len() + value.len()))
    .sum();
    let headers = headers.map(|(name, value)| Header::new(name, value));
    let keyed = |record: Record<'static>| keys.iter().map(move |key| record.key(key));
    let mut caller = Caller {
        writer: producer.writer("t"),
        wide_writer: producer.writer("wide"),
        records: keyed(Record::new(&VALUE)).collect(),
        with_headers: (keyed(Record::new(&VALUE[headers_len..])))
            .map(|record| record.headers(&headers))
            .collect(),
        producer,
        topics,
    };

    let mut probes = Probes::default();
    let nanos = interleave(WAYS.len(), ROUNDS, &mut probes, |way| {
        let mut burst = || {
            let start = Instant::now();
            (WAYS[way].2)(&mut caller);
            let nanos = start.elapsed().as_nanos() as f64 / BURST as f64;
            caller.producer.flush().unwrap();
            nanos
        };
        // Or each way would be charged for what its neighbour has pushed out of the caches.
        burst();
        burst()
    });
    let acknowledged = caller.producer.metrics().records_acknowledged as usize;
    assert_eq!(acknowledged, 2 * (1 + ROUNDS) * WAYS.len() * BURST);

    println!(
        "One thread, keyed 100-byte values, 16 partitions; medians of {ROUNDS} interleaved rounds."
    );
    println!("{}\n", probes.summary());
    println!("| Call | ns a record | Over the first | Goal |\n|---|--:|--:|--:|");
    for ((name, most, _), series) in WAYS.iter().zip(&nanos) {
        let (goal, ratio) = (
            Goal::AtMost(*most),
            series.over(&nanos[0], View::ALL).median,
        );
        let nanos = series.median(View::ALL);
        println!("| {name} | {nanos:.1} | {} | {goal} |", goal.judge(ratio));
    }
}
