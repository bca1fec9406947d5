//! Eight threads log `tracing` events to a file, in the default format, and none is dropped.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::sync::{Arc, LazyLock};

use batchwright::accumulator::framed::{Batcher, Limits, Policy, Reply, Verbatim, WhenFull};
use batchwright::pool::BufferPool;
use cpu_time::ProcessTime;
use tracing::Dispatch;
use tracing_appender::non_blocking::NonBlockingBuilder;
use tracing_subscriber::fmt::MakeWriter;

use crate::table::Side::{Context, Ours, Peer};
use crate::table::{PATIENCE, Table, stepping};
use crate::timing::rounds::Goal;

const BATCH: usize = 256 << 10;

/// The process's CPU for each event, in nanoseconds, until `finish` has written the last.
fn log(
    writer: impl for<'w> MakeWriter<'w> + Send + Sync + 'static,
    finish: impl FnOnce(),
) -> (f64, u64) {
    let dispatch = Dispatch::new(tracing_subscriber::fmt().with_writer(writer).finish());
    let start = ProcessTime::now();
    let (events, _) = stepping(8, 64, 100, || {
        let default = tracing::dispatcher::set_default(&dispatch);
        move || {
            let _ = &default;
            tracing::info!(
                user = 4_817_220,
                status = 200,
                "served a request for the catalogue"
            );
        }
    });
    finish();
    (start.elapsed().as_nanos() as f64 / events as f64, events)
}

fn to_file(write: impl FnOnce(File) -> (f64, u64)) -> f64 {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (nanos, events) = write(file.reopen().unwrap());
    let text = std::fs::read(file.path()).unwrap();
    assert_eq!(memchr::memchr_iter(b'\n', &text).count() as u64, events);
    nanos
}

fn batcher(file: File) -> (f64, u64) {
    static POOL: LazyLock<BufferPool> = LazyLock::new(|| BufferPool::new(8 << 20));
    let limits = Limits {
        batch_bytes: BATCH,
        ..Limits::default()
    };
    let (batcher, drainer) = Batcher::new(Verbatim, limits, POOL.clone());
    let driver = drainer.spawn(Policy::default(), move |request| {
        (&file).write_all(request.bytes())?;
        Ok(Reply::Done(()))
    });
    let writer = batcher.io_writer("log", WhenFull::Block(PATIENCE)).unwrap();
    log(Arc::new(writer), || driver.unwrap().close().unwrap())
}

fn appender(file: File) -> (f64, u64) {
    let builder = NonBlockingBuilder::default().lossy(false);
    let (writer, guard) = builder.finish(BufWriter::with_capacity(BATCH, file));
    log(writer, || drop(guard))
}

pub fn run(table: &mut Table) {
    table.compare(
        "Eight threads log to a file: nanoseconds of CPU for an event.",
        &[
            (Ours, "IoWriter", &|| to_file(batcher)),
            (Peer, "tracing-appender", &|| to_file(appender)),
            (Context, "formatting alone", &|| log(io::sink, || ()).0),
        ],
        |_| Goal::AtMost(0.5),
    );
}
