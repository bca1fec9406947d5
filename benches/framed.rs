//! Newline-delimited items through a batcher, beside the ways that people batch by hand.
//!
//! `cargo bench --bench framed`. Every row fills batches of up to 64 KiB, and hands each to a sink
//! that counts it and gives its memory back. Only the batcher checks an item for newlines, keeps to
//! a budget, and can give results.

#[allow(unused, reason = "it serves every benchmark")]
#[path = "harness/slice.rs"]
mod slice;
#[allow(unused, reason = "it serves every benchmark")]
#[path = "harness/timing/mod.rs"]
mod timing;
#[path = "harness/work.rs"]
mod work;

use std::hint::black_box;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use batchwright::accumulator::framed::{Batcher, Limits, Lines, Writer};
use batchwright::accumulator::{
    Accumulator, CasAccumulator, LaneAccumulator, SegmentedAccumulator,
};
use batchwright::pool::BufferPool;
use batchwright::{ErrorKind, Result};

use slice::{Stop, on_threads};
use timing::distance::Probes;
use timing::rounds::{Goal, Series, View, interleave};
use work::Work;

const BATCH: usize = 64 << 10;
const BUDGET: usize = 8 << 20;
const ITEM: [u8; 100] = [b'v'; 100];
const LAP: usize = 256;
const ROUNDS: usize = 21;
const SLICE: Stop = Stop::After(Duration::from_millis(20));

#[derive(Clone, Copy)]
struct Load {
    threads: usize,
    /// Between appends.
    work_nanos: u32,
}

#[derive(serde::Serialize)]
struct Event {
    user: u64,
    kind: &'static str,
    page: &'static str,
    millis: u64,
}

/// It is 100 bytes of JSON.
const EVENT: Event = Event {
    user: 4_817_220,
    kind: "click",
    page: "/catalogue/garden/tools/spades-10724",
    millis: 1_700_000_000_000,
};

/// Counts bytes. Relaxed: it is read after the threads have ended.
#[derive(Default)]
struct Sink(AtomicU64);

impl Sink {
    fn take(&self, batch: &[u8]) {
        self.0
            .fetch_add(black_box(batch).len() as u64, Ordering::Relaxed);
    }

    /// Adds an item to a batch that one thread owns.
    fn push(&self, batch: &mut Vec<u8>, item: &[u8]) {
        if batch.len() + item.len() >= BATCH {
            self.take(batch);
            batch.clear();
        }
        batch.extend_from_slice(item);
        batch.push(b'\n');
    }
}

/// Has each thread call a `lap` of its own until the slice ends. Returns the items and the time.
fn appending<L: FnMut()>(load: Load, lap: impl Fn() -> L + Sync) -> (u64, Duration) {
    let (counts, elapsed, _) = on_threads(load.threads, SLICE, |_, course| {
        let (mut append, mut work) = (lap(), Work::of_nanos(load.work_nanos));
        course.run(LAP, |_| {
            for _ in 0..LAP {
                work.run();
                append();
            }
        })
    });
    (counts.iter().sum(), elapsed)
}

/// Millions of items a second, once `finish` has brought the last of them to the sink.
fn rate((items, elapsed): (u64, Duration), sink: &Sink, finish: impl FnOnce()) -> f64 {
    let start = Instant::now();
    finish();
    let elapsed = elapsed + start.elapsed();
    assert_eq!(
        sink.0.load(Ordering::Relaxed),
        items * (ITEM.len() as u64 + 1)
    );
    items as f64 / elapsed.as_secs_f64() / 1e6
}

/// Writers take turns as the drainer, as those of the swapped buffer do.
fn batcher<A: Accumulator>(
    load: Load,
    append: impl Fn(&mut Writer<Lines, (), A>) -> Result<bool> + Sync,
) -> f64 {
    static POOL: std::sync::LazyLock<BufferPool> =
        std::sync::LazyLock::new(|| BufferPool::new(BUDGET));
    let limits = Limits {
        batch_bytes: BATCH,
        linger: Duration::from_secs(3600),
        ..Limits::default()
    };
    let (batcher, drainer) = Batcher::over::<A>(Lines, limits, POOL.clone());
    let (drainer, sink) = (parking_lot::Mutex::new(drainer), Sink::default());
    let drain = || {
        let take = || drainer.lock().take_ready(Instant::now());
        while let Some(mut batch) = take() {
            sink.take(&batch.bytes());
            batch.complete(());
        }
    };
    let done = appending(load, || {
        let (mut writer, append, drain) = (batcher.writer("bench").unwrap(), &append, &drain);
        move || loop {
            match append(&mut writer) {
                Ok(false) => break,
                Ok(true) => break drain(),
                Err(error) => assert_eq!(error.kind(), ErrorKind::PoolFull),
            }
            drain();
            // A thread that is not running has the memory.
            std::thread::yield_now();
        }
    });
    rate(done, &sink, || {
        batcher.close();
        drain();
    })
}

fn plain<A: Accumulator>(load: Load) -> f64 {
    batcher::<A>(load, |writer| {
        Ok(writer.try_append(black_box(&ITEM[..]))?.filled_batch())
    })
}

fn swapped_buffer(load: Load) -> f64 {
    let (open, sink) = (Mutex::new(Vec::with_capacity(BATCH)), Sink::default());
    let done = appending(load, || {
        let (mut spare, open, sink) = (Vec::with_capacity(BATCH), &open, &sink);
        move || {
            let (item, mut batch) = (black_box(&ITEM[..]), open.lock().unwrap());
            batch.extend_from_slice(item);
            batch.push(b'\n');
            if batch.len() + item.len() >= BATCH {
                std::mem::swap(&mut *batch, &mut spare);
                drop(batch);
                sink.take(&spare);
                spare.clear();
            }
        }
    });
    rate(done, &sink, || sink.take(&open.lock().unwrap()))
}

/// `receive` gives the batching thread its next items, and `false` at the end.
fn channel<S: Clone + Sync>(
    load: Load,
    (sender, send): (S, impl Fn(&S, Vec<u8>) + Sync),
    mut receive: impl FnMut(&mut Vec<Vec<u8>>) -> bool + Send,
) -> f64 {
    let sink = Sink::default();
    std::thread::scope(|scope| {
        let batching = scope.spawn(|| {
            let (mut batch, mut items) = (Vec::with_capacity(BATCH), Vec::new());
            while receive(&mut items) {
                items
                    .drain(..)
                    .for_each(|item| sink.push(&mut batch, &item));
            }
            sink.take(&batch);
        });
        let done = appending(load, || || send(&sender, black_box(&ITEM[..]).to_vec()));
        drop(sender);
        rate(done, &sink, || batching.join().unwrap())
    })
}

fn crossbeam_channel(load: Load) -> f64 {
    let (sender, receiver) = crossbeam::channel::bounded(BUDGET / ITEM.len());
    let send = |sender: &crossbeam::channel::Sender<_>, item| sender.send(item).unwrap();
    channel(load, (sender, send), |items| {
        items.extend(
            receiver
                .recv()
                .into_iter()
                .chain(receiver.try_iter().take(LAP)),
        );
        !items.is_empty()
    })
}

/// Unbounded, which is Tokio's fastest.
fn tokio_channel(load: Load) -> f64 {
    let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
    let send = |sender: &tokio::sync::mpsc::UnboundedSender<_>, item| sender.send(item).unwrap();
    channel(load, (sender, send), |items| {
        receiver.blocking_recv_many(items, LAP) > 0
    })
}

type Row = (&'static str, fn(Load) -> f64);

const OURS: [Row; 3] = [
    ("cas", plain::<CasAccumulator>),
    ("segmented", plain::<SegmentedAccumulator>),
    ("lanes", plain::<LaneAccumulator>),
];
const THEIRS: [Row; 3] = [
    ("Mutex<Vec<u8>>, swapped", swapped_buffer),
    ("crossbeam channel", crossbeam_channel),
    ("Tokio channel", tokio_channel),
];
const SERIALISING: [Row; 2] = [
    ("try_append_with(to_writer)", |load| {
        batcher::<CasAccumulator>(load, |writer| {
            let appended =
                writer.try_append_with(|out| serde_json::to_writer(out, black_box(&EVENT)));
            Ok(appended?.filled_batch())
        })
    }),
    ("try_append(to_vec)", |load| {
        batcher::<CasAccumulator>(load, |writer| {
            let bytes = serde_json::to_vec(black_box(&EVENT)).unwrap();
            Ok(writer.try_append(bytes)?.filled_batch())
        })
    }),
];

/// Prints the rows, and how each of the first `ours` compares with the best of the others.
fn compare(rows: &[Row], ours: usize, load: Load, goal: Goal, probes: &mut Probes) {
    let rates = interleave(rows.len(), ROUNDS, probes, |row| rows[row].1(load));
    let view = View::all_of(&Vec::from_iter(&rates))[0];
    let by_median = |a: &&Series, b: &&Series| a.median(view).total_cmp(&b.median(view));
    let best = rates[ours..].iter().max_by(by_median).unwrap();
    for (at, ((name, _), series)) in rows.iter().zip(&rates).enumerate() {
        let verdict = match at < ours {
            true => format!("{} ({goal})", goal.judge(series.over(best, view).median)),
            false => String::new(),
        };
        let (rate, cores) = (series.level(best, view), view.name());
        let Load {
            threads,
            work_nanos,
        } = load;
        println!("| {threads} | {work_nanos} | {name} | {rate:.1} | {cores} | {verdict} |");
    }
}

fn main() {
    println!("Lines of 100 bytes; medians of {ROUNDS} interleaved rounds.\n");
    println!(
        "| Threads | Work, ns | Way | Millions a second | Cores | Over the best other |\n|--:|--:|---|--:|---|---|"
    );
    let (rows, probes) = ([OURS, THEIRS].concat(), &mut Probes::default());
    let load = |threads, work_nanos| Load {
        threads,
        work_nanos,
    };
    for (load, goal) in [(load(1, 0), 0.9), (load(8, 0), 2.0), (load(8, 100), 2.0)] {
        compare(&rows, OURS.len(), load, Goal::AtLeast(goal), probes);
    }
    compare(&SERIALISING, 1, load(1, 0), Goal::AtLeast(1.2), probes);
    println!("\n{}", probes.summary());
}
