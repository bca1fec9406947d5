//! Four threads log lines, and one writes them to a file in synced batches. A small pool gives back
//! pressure, and a result says where a line is on disk.
//!
//! `cargo run --no-default-features --example line_sink -- lines.log`

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use batchwright::accumulator::Drainer;
use batchwright::accumulator::framed::{Batcher, Limits, Lines, Writer};
use batchwright::pool::BufferPool;
use batchwright::{Error, ErrorKind};

/// Each line's result is its number in the file.
type LineNumber = u64;

/// How long a logger waits while the disk is behind and the pool is full.
const PATIENCE: Duration = Duration::from_secs(60);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let file = File::create_new(std::env::args().nth(1).ok_or("usage: line_sink NEW_FILE")?)?;
    let (lines, drainer) = Batcher::new(Lines, Limits::default(), BufferPool::new(256 << 10));
    let sink = std::thread::spawn(move || write_batches(drainer, file));

    let writer = lines.writer("log")?;
    let loggers = [0, 1, 2, 3].map(|logger| {
        let writer = writer.clone();
        std::thread::spawn(move || log(logger, writer))
    });
    let logged = loggers.map(|logger| logger.join().expect("a logger panicked"));

    lines.close();
    // The sink's error first: a logger only knows that the batcher has closed.
    sink.join().expect("the sink panicked")?;
    Ok(logged.into_iter().collect::<Result<(), _>>()?)
}

fn log(logger: u32, mut writer: Writer<Lines, LineNumber>) -> Result<(), Error> {
    for step in 0..10_000 {
        writer.append_with(PATIENCE, |out| write!(out, "logger {logger} step {step}"))?;
    }
    // Nobody flushes: the linger sends this last line on its way.
    let last = writer.append(format!("logger {logger} done"), PATIENCE)?;
    println!("logger {logger} ended on line {}", last.delivery().wait()?);
    Ok(())
}

/// Runs until the batcher is closed and empty. Returning early drops the drainer, which closes the
/// batcher and fails what is still inside.
fn write_batches(
    mut drainer: Drainer<Batcher<Lines, LineNumber>>,
    mut file: File,
) -> Result<(), Error> {
    let mut next_line = 1;
    while let Some(mut batch) = drainer.next_batch() {
        if let Err(cause) = file
            .write_all(&batch.bytes())
            .and_then(|()| file.sync_data())
        {
            let error = Error::new(ErrorKind::Abandoned, cause.to_string());
            batch.fail(error.clone().with_may_be_written(true));
            return Err(error);
        }
        let first_line = next_line;
        next_line += u64::from(batch.item_count());
        batch.complete_each(|index| first_line + index as u64);
    }
    Ok(())
}
