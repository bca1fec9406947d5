//! Writes `tracing` events to a file, off the threads that log them. When the disk is behind, loggers
//! wait; with `--lossy` their events are dropped and counted.
//!
//! `cargo run --no-default-features --example tracing_file -- app.log [--lossy]`

use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use batchwright::accumulator::framed::{Batcher, Limits, Policy, Reply, Verbatim, WhenFull};
use batchwright::pool::BufferPool;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (path, when_full) = match &Vec::from_iter(std::env::args_os())[..] {
        [_, path] => (path.clone(), WhenFull::Block(Duration::from_secs(60))),
        [_, path, flag] if flag == "--lossy" => (path.clone(), WhenFull::Drop),
        _ => return Err("usage: tracing_file FILE [--lossy]".into()),
    };
    let file = File::options().create(true).append(true).open(path)?;

    let (logs, drainer) = Batcher::new(Verbatim, Limits::default(), BufferPool::new(8 << 20));
    // Dropping it writes what is left, even after an early return or a panic.
    let driver = drainer.spawn(Policy::default(), move |request| {
        (&file).write_all(request.bytes())?;
        Ok(Reply::Done(()))
    })?;
    let writer = Arc::new(logs.io_writer("log", when_full)?);
    tracing_subscriber::fmt().with_writer(writer).init();

    std::thread::scope(|scope| {
        for worker in 0..4 {
            scope.spawn(move || (0..10_000).for_each(|step| tracing::info!(worker, step, "done")));
        }
    });

    // To have the failure as the exit code, and not only on standard error.
    driver.close()?;
    let stats = logs.stats();
    println!(
        "wrote {} events and dropped {}",
        stats.delivered_items, stats.dropped_items
    );
    Ok(())
}
