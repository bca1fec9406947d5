//! What each way of appending costs one thread, which also drains.

use std::hint::black_box;
use std::sync::{LazyLock, Mutex};
use std::time::Instant;

use batchwright::accumulator::framed::{Batcher, Limits, Verbatim, Writer};
use batchwright::pool::BufferPool;

use crate::table::Side::{Context, Ours, Peer};
use crate::table::{ITEM, PATIENCE, Sink, Table, stepping};
use crate::timing::rounds::Goal;

const BATCH: usize = 64 << 10;
const RUN: usize = 16;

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

/// `append` adds `items` items, and says whether that has filled a batch.
fn batcher(
    items: usize,
    append: impl Fn(&Batcher<Verbatim>, &mut Writer<Verbatim>) -> bool + Sync,
) -> f64 {
    static POOL: LazyLock<BufferPool> = LazyLock::new(|| BufferPool::new(8 << 20));
    let limits = Limits {
        batch_bytes: BATCH,
        linger: PATIENCE,
        ..Limits::default()
    };
    let (batcher, drainer) = Batcher::new(Verbatim, limits, POOL.clone());
    let (drainer, sink) = (Mutex::new(drainer), Sink::default());
    let drain = || {
        while let Some(mut batch) = drainer.lock().unwrap().take_ready(Instant::now()) {
            sink.take(&batch.bytes());
            batch.complete(());
        }
    };
    let (steps, elapsed) = stepping(1, 256, 20, || {
        let (mut writer, batcher, append, drain) = (
            batcher.writer("user:events").unwrap(),
            &batcher,
            &append,
            &drain,
        );
        move || {
            if append(batcher, &mut writer) {
                drain();
            }
        }
    });
    sink.rate((steps * items as u64, elapsed), || {
        batcher.close();
        drain();
    })
}

fn mutex() -> f64 {
    let (open, sink) = (Mutex::new(Vec::with_capacity(BATCH)), Sink::default());
    let append = || {
        let (item, mut batch) = (black_box(&ITEM[..]), open.lock().unwrap());
        batch.extend_from_slice(item);
        if batch.len() + item.len() > BATCH {
            sink.take(&batch);
            batch.clear();
        }
    };
    sink.rate(stepping(1, 256, 20, || append), || {
        sink.take(&open.lock().unwrap())
    })
}

fn in_runs() -> f64 {
    batcher(RUN, |_, writer| {
        let items = [&ITEM[..]; RUN];
        let (mut rest, mut has_filled) = (black_box(&items[..]), false);
        while !rest.is_empty() {
            let appended = writer.try_append_run(rest).unwrap();
            has_filled |= appended.filled_batch();
            rest = &rest[appended.count()..];
        }
        has_filled
    })
}

pub fn run(table: &mut Table) {
    let kept = || {
        batcher(1, |_, writer| {
            writer
                .try_append(black_box(&ITEM[..]))
                .unwrap()
                .filled_batch()
        })
    };
    let by_name = || {
        batcher(1, |batcher, _| {
            let (stream, item) = black_box(("user:events", &ITEM[..]));
            batcher.try_append(stream, item).unwrap().filled_batch()
        })
    };
    table.compare(
        "One thread appends 100-byte items: millions a second.",
        &[
            (Ours, "kept writer", &kept),
            (Context, "by name", &by_name),
            (Context, "runs of 16", &in_runs),
            (Peer, "Mutex<Vec<u8>>", &mutex),
        ],
        |_| Goal::AtLeast(0.9),
    );
    let in_place = || {
        batcher(1, |_, writer| {
            let appended =
                writer.try_append_with(|out| serde_json::to_writer(out, black_box(&EVENT)));
            appended.unwrap().filled_batch()
        })
    };
    let by_vec = || {
        batcher(1, |_, writer| {
            let bytes = serde_json::to_vec(black_box(&EVENT)).unwrap();
            writer.try_append(bytes).unwrap().filled_batch()
        })
    };
    table.compare(
        "One thread serialises and appends JSON: millions a second.",
        &[
            (Ours, "try_append_with(to_writer)", &in_place),
            (Peer, "try_append(to_vec)", &by_vec),
        ],
        |_| Goal::AtLeast(1.2),
    );
}
