//! Eight threads, with 100 ns of work for each item, feed a sink that has a thread of its own.
//!
//! Every row loses nothing, and all but one hold about 8 MiB at most. The channels carry arrays, so that
//! no item is allocated.

use std::hint::black_box;
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::Duration;

use batchwright::accumulator::framed::{Batcher, Limits, Policy, Reply, Verbatim};
use batchwright::accumulator::{
    Accumulator, CasAccumulator, LaneAccumulator, MergeAccumulator, SegmentedAccumulator,
};
use batchwright::pool::BufferPool;
use disruptor::Producer;

use crate::table::Side::{Context, Ours, Peer};
use crate::table::{ITEM, PATIENCE, Sink, Table, stepping};
use crate::timing::rounds::Goal;
use crate::work::Work;

/// For the rows that hand over whole batches, and wake the sink's thread for each.
const BATCH: usize = 256 << 10;
/// For a channel's reader, which is spared nothing by a larger buffer.
const GATHERED: usize = 64 << 10;
const BUDGET: usize = 8 << 20;
const SLOTS: usize = 1 << 16;
/// How long a channel's reader sleeps when it finds nothing, which spares the writers waking it.
const NAP: Duration = Duration::from_micros(500);

type Item = [u8; ITEM.len()];

fn feeding<A: FnMut(&Item)>(append: impl Fn() -> A + Sync) -> (u64, Duration) {
    stepping(8, 256, 50, || {
        let (mut append, mut work) = (append(), Work::of_nanos(100));
        move || {
            work.run();
            append(black_box(&ITEM));
        }
    })
}

fn batcher<A: Accumulator>() -> f64 {
    static POOL: LazyLock<BufferPool> = LazyLock::new(|| BufferPool::new(BUDGET));
    let limits = Limits {
        batch_bytes: BATCH,
        ..Limits::default()
    };
    let ((batcher, drainer), sink) = (
        Batcher::over::<A>(Verbatim, limits, POOL.clone()),
        Arc::new(Sink::default()),
    );
    let drivers = sink.clone();
    let driver = drainer.spawn(Policy::default(), move |request| {
        drivers.take(request.bytes());
        Ok(Reply::Done(()))
    });
    let done = feeding(|| {
        let mut writer = batcher.writer("bench").unwrap();
        move |item| _ = writer.append(&item[..], PATIENCE).unwrap()
    });
    sink.rate(done, || driver.unwrap().close().unwrap())
}

/// A full buffer goes to the sink's thread, and comes back to be used again.
fn mutex<M: Sync>(open: M, with_lock: impl Fn(&M, &mut dyn FnMut(&mut Vec<u8>)) + Sync) -> f64 {
    let (send, full) = crossbeam::channel::bounded::<Vec<u8>>(BUDGET / BATCH);
    let ((give_back, spare), sink) = (crossbeam::channel::unbounded(), &Sink::default());
    thread::scope(|scope| {
        let sinks = scope.spawn(move || {
            for mut batch in full {
                sink.take(&batch);
                batch.clear();
                give_back.send(batch).unwrap();
            }
        });
        let done = feeding(|| {
            |item| {
                with_lock(&open, &mut |batch| {
                    batch.extend_from_slice(item);
                    if batch.len() + item.len() > BATCH {
                        let next = spare
                            .try_recv()
                            .unwrap_or_else(|_| Vec::with_capacity(BATCH));
                        send.send(std::mem::replace(batch, next)).unwrap();
                    }
                });
            }
        });
        sink.rate(done, || {
            with_lock(&open, &mut |batch| sink.take(batch));
            drop(send);
            sinks.join().unwrap();
        })
    })
}

/// A channel's reader gathers items here.
struct Gatherer(Vec<u8>, Arc<Sink>);

impl Gatherer {
    fn push(&mut self, item: &[u8]) {
        self.0.extend_from_slice(item);
        if self.0.len() + item.len() > GATHERED {
            self.1.take(&self.0);
            self.0.clear();
        }
    }
}

impl Drop for Gatherer {
    fn drop(&mut self) {
        self.1.take(&self.0);
    }
}

/// `read` gathers all that has come, and returns `false` at the end.
fn channel<S: Sync>(
    sender: S,
    send: impl Fn(&S, &Item) + Sync,
    mut read: impl FnMut(&mut Gatherer) -> bool + Send,
) -> f64 {
    let sink = Arc::new(Sink::default());
    let mut gatherer = Gatherer(Vec::with_capacity(GATHERED), sink.clone());
    thread::scope(|scope| {
        let reader = scope.spawn(move || {
            while read(&mut gatherer) {
                thread::sleep(NAP);
            }
        });
        let done = feeding(|| |item| send(&sender, item));
        drop(sender);
        sink.rate(done, || reader.join().unwrap())
    })
}

/// Gathers until `next` fails, and returns its error.
fn read_all<E>(gatherer: &mut Gatherer, mut next: impl FnMut() -> Result<Item, E>) -> E {
    loop {
        match next() {
            Ok(item) => gatherer.push(&item),
            Err(error) => return error,
        }
    }
}

fn std_channel() -> f64 {
    let (sender, receiver) = std::sync::mpsc::sync_channel(SLOTS);
    let is_open = |error| error == std::sync::mpsc::TryRecvError::Empty;
    channel(
        sender,
        |it, item| it.send(*item).unwrap(),
        move |all| is_open(read_all(all, || receiver.try_recv())),
    )
}

fn crossbeam_channel() -> f64 {
    let (sender, receiver) = crossbeam::channel::bounded(SLOTS);
    channel(
        sender,
        |it, item| it.send(*item).unwrap(),
        move |all| read_all(all, || receiver.try_recv()).is_empty(),
    )
}

fn tokio_bounded() -> f64 {
    let (sender, mut receiver) = tokio::sync::mpsc::channel(SLOTS);
    let mut items = Vec::new();
    let send = |it: &tokio::sync::mpsc::Sender<Item>, item: &Item| {
        if it.try_send(*item).is_err() {
            it.blocking_send(*item).unwrap();
        }
    };
    channel(sender, send, move |all| {
        while receiver.blocking_recv_many(&mut items, 1024) > 0 {
            items.drain(..).for_each(|item| all.push(&item));
            if receiver.is_empty() {
                return true;
            }
        }
        false
    })
}

fn tokio_unbounded() -> f64 {
    let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
    let is_open = |error| error == tokio::sync::mpsc::error::TryRecvError::Empty;
    channel(
        sender,
        |it, item| it.send(*item).unwrap(),
        move |all| is_open(read_all(all, || receiver.try_recv())),
    )
}

fn thingbuf() -> f64 {
    use thingbuf::mpsc::{blocking, errors::TryRecvError};

    struct AsItIs;

    impl thingbuf::Recycle<Item> for AsItIs {
        fn new_element(&self) -> Item {
            [0; _]
        }

        fn recycle(&self, _: &mut Item) {}
    }

    let (sender, receiver) = blocking::with_recycle(SLOTS, AsItIs);
    channel(
        sender,
        |it, item| *it.send_ref().unwrap() = *item,
        move |all| {
            read_all(all, || receiver.try_recv_ref().map(|item| *item)) == TryRecvError::Empty
        },
    )
}

/// Its spinning strategies are for threads that have a core each.
fn disruptor() -> f64 {
    let sink = Arc::new(Sink::default());
    let mut gatherer = Gatherer(Vec::with_capacity(GATHERED), sink.clone());
    let producer = disruptor::build_multi_producer(
        SLOTS,
        || [0; _],
        disruptor::wait_strategies::Sleep::new(NAP),
    )
    .handle_events_with(move |item: &Item, _, _| gatherer.push(item))
    .build();
    let original = std::sync::Mutex::new(producer);
    let done = feeding(|| {
        let mut producer = original.lock().unwrap().clone();
        move |item| {
            while producer.try_publish(|slot| *slot = *item).is_err() {
                thread::yield_now();
            }
        }
    });
    sink.rate(done, || drop(original))
}

fn work_alone() -> f64 {
    let (items, elapsed) = feeding(|| |_| {});
    items as f64 / elapsed.as_secs_f64() / 1e6
}

pub fn run(table: &mut Table) {
    let std_mutex = || {
        mutex(std::sync::Mutex::new(Vec::new()), |it, work| {
            work(&mut it.lock().unwrap())
        })
    };
    let parking_lot = || {
        mutex(parking_lot::Mutex::new(Vec::new()), |it, work| {
            work(&mut it.lock())
        })
    };
    table.compare(
        "Eight threads, with 100 ns of work, feed a sink's thread: millions a second.",
        &[
            (Ours, "lanes", &batcher::<LaneAccumulator>),
            (Context, "merge", &batcher::<MergeAccumulator>),
            (Context, "cas", &batcher::<CasAccumulator>),
            (Context, "segmented", &batcher::<SegmentedAccumulator>),
            (Peer, "std mutex", &std_mutex),
            (Peer, "parking_lot mutex", &parking_lot),
            (Peer, "std channel", &std_channel),
            (Peer, "crossbeam channel", &crossbeam_channel),
            (Peer, "Tokio channel", &tokio_bounded),
            (Peer, "Tokio channel, unbounded", &tokio_unbounded),
            (Peer, "thingbuf", &thingbuf),
            (Peer, "disruptor", &disruptor),
            (Context, "the work alone", &work_alone),
        ],
        |cores| Goal::AtLeast(if cores == "near" { 1.25 } else { 2.0 }),
    );
}
