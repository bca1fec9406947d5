//! The calling thread's time for keyed 100-byte values, in bursts that fit the pool. Flushes are not timed.

use std::hint::black_box;
use std::time::{Duration, Instant};

use futures_executor::block_on;

use super::library::{Config, Producer, Record, TopicWriter};
use crate::{CLUSTER, KEYS, Load, Round, VALUE};

struct Caller {
    producer: Producer,
    narrow: TopicWriter,
    wide: TopicWriter,
    records: Vec<Record<'static>>,
}

type Burst = fn(&mut Caller);

const NARROW: Burst =
    |it| (it.records.iter()).for_each(|record| it.narrow.enqueue(*record).unwrap());
const WIDE: Burst = |it| (it.records.iter()).for_each(|record| it.wide.enqueue(*record).unwrap());

/// A name, the burst that is timed, and the one that goes before it.
const CALLS: [(&str, Burst, Option<Burst>); 9] = [
    ("TopicWriter::enqueue", NARROW, None),
    ("2,000 partitions", WIDE, None),
    ("2,000 partitions in turn with 16", WIDE, Some(NARROW)),
    ("16 partitions in turn with 2,000", NARROW, Some(WIDE)),
    (
        "send_many",
        |it| it.narrow.send_many(&it.records, None).unwrap(),
        None,
    ),
    (
        "Producer::enqueue",
        |it| (it.records.iter()).for_each(|record| it.producer.enqueue("narrow", *record).unwrap()),
        None,
    ),
    (
        "Producer::send",
        |it| {
            (it.records.iter())
                .for_each(|record| drop(black_box(it.producer.send("narrow", *record).unwrap())))
        },
        None,
    ),
    (
        "Producer::enqueue_async",
        |it| {
            block_on(async {
                for record in &it.records {
                    it.producer.enqueue_async("narrow", *record).await.unwrap();
                }
            })
        },
        None,
    ),
    (
        "a clone for each enqueue",
        |it| {
            (it.records.iter())
                .for_each(|record| it.producer.clone().enqueue("narrow", *record).unwrap())
        },
        None,
    ),
];

pub fn loads() -> Vec<Load> {
    let load = |(name, timed, before): (&str, Burst, Option<Burst>)| -> Load {
        (
            format!("producer, {name}"),
            Box::new(move || round(timed, before.unwrap_or(timed))),
        )
    };
    CALLS.map(load).into()
}

fn round(timed: Burst, before: Burst) -> Round {
    let config = Config::builder().bootstrap_servers(CLUSTER.bootstrap_servers());
    let producer = Producer::new(config.linger(Duration::from_secs(1)).build().unwrap()).unwrap();
    let mut caller = Caller {
        narrow: producer.writer("narrow"),
        wide: producer.writer("wide"),
        records: KEYS
            .iter()
            .map(|key| Record::new(&VALUE).key(key))
            .collect(),
        producer,
    };
    Box::new(move || {
        let [_, nanos] = [before, timed].map(|burst| {
            let start = Instant::now();
            burst(&mut caller);
            let nanos = start.elapsed().as_nanos() as f64;
            caller.producer.flush().unwrap();
            nanos
        });
        nanos / caller.records.len() as f64
    })
}
