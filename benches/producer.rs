//! What each way of calling the producer costs the calling thread, beside the cached writer.
//!
//! `cargo bench --bench producer`. Batches go to a stand-in broker that discards them. Sends are
//! timed in bursts that fit the pool and end in an untimed flush, so no burst waits for the broker.

#[path = "../tests/producer/broker.rs"]
mod broker;

use std::hint::black_box;
use std::time::{Duration, Instant};

use batchwright::{Config, Producer, Record, TopicWriter};
use futures_executor::block_on;

const BURST: usize = 20_000;
const ROUNDS: usize = 61;
const TOPICS: usize = 100;
/// The most that a cloned producer, a topic name and one record may cost, over the cached writer.
const TARGET: f64 = 3.0;

struct Caller<'a> {
    producer: Producer,
    writer: TopicWriter,
    topics: Vec<String>,
    records: Vec<Record<'a>>,
}

type Way = (&'static str, fn(&mut Caller<'_>));

const WAYS: [Way; 8] = [
    ("TopicWriter::enqueue", |caller| {
        caller
            .records
            .iter()
            .for_each(|record| caller.writer.enqueue(*record).unwrap())
    }),
    ("TopicWriter::send", |caller| {
        caller
            .records
            .iter()
            .for_each(|record| drop(black_box(caller.writer.send(*record).unwrap())))
    }),
    ("TopicWriter::send_many", |caller| {
        caller.writer.send_many(&caller.records, None).unwrap()
    }),
    ("Producer::enqueue", |caller| {
        caller
            .records
            .iter()
            .for_each(|record| caller.producer.enqueue("t", *record).unwrap())
    }),
    ("Producer::send", |caller| {
        caller
            .records
            .iter()
            .for_each(|record| drop(black_box(caller.producer.send("t", *record).unwrap())))
    }),
    ("Producer::enqueue_async", |caller| {
        block_on(async {
            for record in &caller.records {
                caller.producer.enqueue_async("t", *record).await.unwrap();
            }
        });
    }),
    ("a new clone for each enqueue", |caller| {
        caller
            .records
            .iter()
            .for_each(|record| caller.producer.clone().enqueue("t", *record).unwrap())
    }),
    ("enqueue, 100 topics in turn", |caller| {
        for (record, topic) in caller.records.iter().zip(caller.topics.iter().cycle()) {
            caller.producer.enqueue(topic, *record).unwrap();
        }
    }),
];

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() {
    let broker = broker::Broker::start();
    broker.with(|state| state.discard = true);
    broker.set_partitions("t", 16);
    let topics: Vec<_> = (0..TOPICS)
        .map(|number| format!("topic-{number}"))
        .collect();
    topics
        .iter()
        .for_each(|topic| broker.set_partitions(topic, 1));
    let config = Config::builder()
        .bootstrap_servers(format!("127.0.0.1:{}", broker.port))
        .linger(Duration::from_secs(1));
    let producer = Producer::new(config.build().unwrap()).unwrap();
    let keys: Vec<_> = (0..1024).map(|number| format!("key-{number:04}")).collect();
    let mut caller = Caller {
        writer: producer.writer("t"),
        records: keys
            .iter()
            .cycle()
            .take(BURST)
            .map(|key| Record::new(&[b'v'; 100]).key(key))
            .collect(),
        producer,
        topics,
    };

    let rounds: Vec<_> = (0..ROUNDS)
        .map(|_| {
            WAYS.map(|(_, send)| {
                let start = Instant::now();
                send(&mut caller);
                let nanos = start.elapsed().as_nanos() as f64 / BURST as f64;
                caller.producer.flush().unwrap();
                nanos
            })
        })
        .collect();
    assert_eq!(
        caller.producer.metrics().records_acknowledged as usize,
        ROUNDS * WAYS.len() * BURST
    );

    println!(
        "One thread, keyed 100-byte values, 16 partitions; medians of {ROUNDS} interleaved rounds.\n"
    );
    println!(
        "| Call | ns a record | Over the cached writer | Within {TARGET} times |\n|---|---|---|---|"
    );
    for (way, (name, _)) in WAYS.iter().enumerate() {
        let nanos = median(rounds.iter().map(|round| round[way]).collect());
        let ratio = median(rounds.iter().map(|round| round[way] / round[0]).collect());
        println!(
            "| {name} | {nanos:.0} | {ratio:.2} | {} |",
            if ratio <= TARGET { "yes" } else { "no" }
        );
    }
}
