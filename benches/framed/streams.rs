//! Eight Tokio tasks append to 50,000 streams, the nth of which has 1/n of the first's traffic. The sink
//! is async, and always ready.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use batchwright::accumulator::framed::{Batcher, Limits, Policy, Reply, Verbatim};
use batchwright::pool::BufferPool;
use tokio::runtime::Runtime;

use crate::table::Side::{Ours, Peer};
use crate::table::{ITEM, PATIENCE, Sink, Table};
use crate::timing::rounds::Goal;

const STREAMS: usize = 50_000;
const TASKS: usize = 8;
const ITEMS_EACH: usize = 400_000;
const BATCH: usize = 64 << 10;
const BUDGET: usize = 128 << 20;
const LINGER: Duration = Duration::from_millis(100);

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
static NAMES: LazyLock<Vec<String>> =
    LazyLock::new(|| (0..STREAMS).map(|it| format!("tenant-{it:05}")).collect());
/// Each task's streams, in order.
static TRACES: LazyLock<Vec<Vec<u16>>> = LazyLock::new(|| {
    let add = |sum: &mut f64, rank| {
        *sum += 1.0 / rank as f64;
        Some(*sum)
    };
    let (sums, mut rng) = (
        Vec::from_iter((1..=STREAMS).scan(0.0, add)),
        fastrand::Rng::with_seed(1),
    );
    let mut draw = || {
        let point = rng.f64() * sums[STREAMS - 1];
        sums.partition_point(|sum| *sum < point) as u16
    };
    (0..TASKS)
        .map(|_| (0..ITEMS_EACH).map(|_| draw()).collect())
        .collect()
});

fn streams_of(task: usize) -> impl Iterator<Item = &'static str> {
    let names = &*NAMES;
    TRACES[task]
        .iter()
        .map(|at| names[usize::from(*at)].as_str())
}

fn rate<F: Future<Output = ()> + Send + 'static>(
    sink: &Sink,
    task: impl Fn(usize) -> F,
    finish: impl Future<Output = ()>,
) -> f64 {
    LazyLock::force(&TRACES);
    let start = Instant::now();
    let tasks = Vec::from_iter((0..TASKS).map(|at| RUNTIME.spawn(task(at))));
    drop(task);
    tasks
        .into_iter()
        .for_each(|task| RUNTIME.block_on(task).unwrap());
    sink.rate(((TASKS * ITEMS_EACH) as u64, start.elapsed()), || {
        RUNTIME.block_on(finish)
    })
}

fn batcher() -> f64 {
    static POOL: LazyLock<BufferPool> = LazyLock::new(|| BufferPool::new(BUDGET));
    let limits = Limits {
        batch_bytes: BATCH,
        linger: LINGER,
        idle_streams: STREAMS,
        ..Limits::default()
    };
    let ((batcher, drainer), sink) = (
        Batcher::new(Verbatim, limits, POOL.clone()),
        Arc::new(Sink::default()),
    );
    let drivers = sink.clone();
    let driver = RUNTIME.spawn(drainer.run(Policy::default(), move |request| {
        drivers.take(request.bytes());
        async { Ok(Reply::Done(())) }
    }));
    let task = |at| {
        let batcher = batcher.clone();
        async move {
            for stream in streams_of(at) {
                batcher
                    .append_async(stream, &ITEM[..], PATIENCE)
                    .await
                    .unwrap();
                // As a channel's `send` does.
                tokio::task::coop::consume_budget().await;
            }
        }
    };
    rate(&sink, task, async {
        batcher.close();
        driver.await.unwrap().unwrap();
    })
}

/// All buffers are sent at each linger's end, or when they fill the budget. It has no results or retries.
fn channel_and_map<N, I>(message: fn(&'static str) -> (N, I)) -> f64
where
    N: Eq + std::hash::Hash + Send + 'static,
    I: AsRef<[u8]> + Send + 'static,
{
    let ((sender, mut receiver), sink) = (
        tokio::sync::mpsc::channel::<(N, I)>(8192),
        Arc::new(Sink::default()),
    );
    let readers = sink.clone();
    let reader = RUNTIME.spawn(async move {
        let mut buffers =
            HashMap::<N, Vec<u8>, _>::with_hasher(foldhash::fast::FixedState::default());
        let (mut messages, mut held, mut due) = (Vec::new(), 0, Instant::now() + LINGER);
        while receiver.recv_many(&mut messages, 1024).await > 0 {
            for (stream, item) in messages.drain(..) {
                let buffer = buffers.entry(stream).or_default();
                held -= buffer.capacity();
                buffer.extend_from_slice(item.as_ref());
                held += buffer.capacity();
                if buffer.len() + ITEM.len() > BATCH {
                    readers.take(buffer);
                    buffer.clear();
                }
            }
            if held > BUDGET || due <= Instant::now() {
                buffers
                    .drain()
                    .for_each(|(_, buffer)| readers.take(&buffer));
                (held, due) = (0, Instant::now() + LINGER);
            }
        }
        buffers.values().for_each(|buffer| readers.take(buffer));
    });
    let task = move |at| {
        let sender = sender.clone();
        async move {
            for stream in streams_of(at) {
                assert!(sender.send(message(stream)).await.is_ok());
            }
        }
    };
    rate(&sink, task, async { reader.await.unwrap() })
}

fn peak_memory() -> Option<String> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(peak.trim().into())
}

pub fn run(table: &mut Table) {
    table.compare(
        "Eight tasks append to 50,000 streams: millions a second. Run a row alone for its memory.",
        &[
            (Ours, "driver", &batcher),
            (Peer, "Tokio channel of String and Vec", &|| {
                channel_and_map(|stream| (stream.to_string(), ITEM.to_vec()))
            }),
            (Peer, "Tokio channel of &'static str and array", &|| {
                channel_and_map(|stream| (stream, ITEM))
            }),
        ],
        |_| Goal::AtLeast(2.0),
    );
    if table.is_for_one_row() {
        println!(
            "peak resident memory: {}",
            peak_memory().unwrap_or("unknown".into())
        );
    }
}
