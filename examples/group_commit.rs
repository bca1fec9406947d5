//! A write-ahead log. Each caller waits until its entry is on disk, and all that arrive during one sync
//! share the next.
//!
//! `cargo run --no-default-features --example group_commit -- new.wal`

use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use batchwright::accumulator::framed::{Batcher, LengthPrefixed, Limits, Policy, Reply};
use batchwright::pool::BufferPool;

/// Each entry's result is its number in the log.
type Log = Batcher<LengthPrefixed, u64>;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1);
    let file = File::create_new(path.ok_or("usage: group_commit NEW_FILE")?)?;

    // With no linger a lone caller waits for nobody. Batches form while the last one is synced.
    let limits = Limits {
        linger: Duration::ZERO,
        ..Limits::default()
    };
    let (log, drainer) = Log::new(LengthPrefixed::U32Le, limits, BufferPool::new(4 << 20));
    // After a failed write or sync, the file's end is unknown, so nothing may follow.
    let policy = Policy {
        in_flight: 1,
        stop_on_failure: true,
        ..Policy::default()
    };
    let entries = AtomicU64::new(0);
    let driver = drainer.spawn(policy, move |request| {
        (&file).write_all(request.bytes())?;
        file.sync_data()?;
        let count = u64::from(request.item_count());
        let first = entries.fetch_add(count, Relaxed);
        Ok(Reply::Each(
            (first..first + count).map(Reply::Done).collect(),
        ))
    })?;

    let committed = std::thread::scope(|scope| {
        let log = &log;
        let callers = Vec::from_iter((0..16).map(|id| scope.spawn(move || commit_some(id, log))));
        (callers.into_iter()).try_for_each(|caller| caller.join().expect("a caller panicked"))
    });
    // The driver's error first, as it has the cause.
    driver.close()?;
    committed?;
    let stats = log.stats();
    eprintln!(
        "{} entries in {} syncs",
        stats.delivered_items, stats.batches
    );
    Ok(())
}

fn commit_some(caller: u32, log: &Log) -> batchwright::Result<()> {
    for step in 0..20 {
        let entry = format!("caller {caller} step {step}");
        let number = log
            .append("log", &entry, Duration::from_secs(60))?
            .delivery()
            .wait()?;
        println!("{number}: {entry}");
    }
    Ok(())
}
