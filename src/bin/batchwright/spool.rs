//! `batchwright spool list` and `batchwright spool replay`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use batchwright::spool::{self, Status};
use batchwright::{Config, Producer};
use clap::Subcommand;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::connection::Connection;
use crate::{Outcome, counted, say};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Subcommand)]
pub enum Command {
    /// Show what is waiting, and what was set aside
    List {
        /// The spool's directory
        dir: PathBuf,
    },
    /// Deliver everything that is waiting
    #[command(
        after_help = "The exit status is 0 once all is delivered, and 1 if something was set aside or nothing moved for delivery.timeout.ms."
    )]
    // One value to each flag, or a property would swallow the directory after it.
    #[command(mut_arg("command_property", |flag| flag.num_args(1)))]
    Replay {
        /// The spool's directory
        dir: PathBuf,
        #[command(flatten)]
        connection: Connection,
    },
}

pub fn run(command: &Command) -> Outcome {
    match command {
        Command::List { dir } => list(dir),
        Command::Replay { dir, connection } => {
            // A producer would make a new, empty spool of a mistyped directory.
            let waiting = spool::list(dir)?
                .partitions
                .iter()
                .map(|partition| partition.records)
                .sum();
            let config = connection.settings()?.spool_dir(dir).build()?;
            replay(&config, waiting)
        }
    }
}

fn list(dir: &Path) -> Outcome {
    let listing = spool::list(dir)?;
    let mut out = io::stdout().lock();
    if let Some(id) = &listing.cluster_id {
        writeln!(out, "cluster {id}")?;
    }
    match listing
        .partitions
        .iter()
        .map(|row| row.topic.len().max("TOPIC".len()))
        .max()
    {
        None => writeln!(out, "nothing is waiting")?,
        Some(width) => {
            writeln!(
                out,
                "{:width$}  PARTITION       RECORDS  SEGMENTS           BYTES",
                "TOPIC"
            )?;
            for spool::Waiting {
                topic,
                partition,
                records,
                segments,
                bytes,
                ..
            } in &listing.partitions
            {
                writeln!(
                    out,
                    "{topic:width$}  {partition:9}  {records:12}  {segments:8}  {bytes:14}"
                )?;
            }
            let total = listing.partitions.iter().map(|row| row.records).sum();
            writeln!(out, "{} waiting", counted(total, "record"))?;
        }
    }
    for spool::SetAside {
        path,
        bytes,
        reason,
        ..
    } in &listing.set_aside
    {
        writeln!(
            out,
            "set aside: {} ({}): {reason}",
            path.display(),
            counted(*bytes, "byte")
        )?;
    }
    Ok(ExitCode::SUCCESS)
}

fn replay(config: &Config, waiting: u64) -> Outcome {
    let producer = Producer::new(config.clone())?;
    let outcome = watch(&producer, config.delivery_timeout(), waiting);
    // With nothing moving there is nothing to wait for; what is left stays on disk.
    let closed = producer.close(if outcome.is_ok() {
        config.delivery_timeout()
    } else {
        Duration::ZERO
    });

    let status = status(&producer);
    let mut summary = format!("{} delivered", counted(status.delivered_records, "record"));
    if status.waiting_records > 0 {
        summary += &format!(", {} still waiting", status.waiting_records);
    }
    if status.set_aside_count > 0 {
        summary += &format!(", {} set aside", status.set_aside_records);
    }
    say(summary);
    let fault = match outcome {
        Err(fault) => fault,
        Ok(()) if status.set_aside_count > 0 => {
            "something was set aside, which `spool list` shows".into()
        }
        Ok(()) => return Ok(closed.map(|_| ExitCode::SUCCESS)?),
    };
    let broker_fault = || {
        producer
            .brokers()
            .into_iter()
            .find_map(|broker| broker.last_error)
    };
    Err(match status.last_error.or_else(broker_fault) {
        Some(cause) => format!("{fault}: {cause}").into(),
        None => fault.into(),
    })
}

/// Waits until nothing is left, or says why that will not happen.
fn watch(producer: &Producer, patience: Duration, total: u64) -> Result<(), String> {
    let style =
        ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} records, {eta} left");
    let progress = ProgressBar::new(total)
        .with_style(style.map_err(|error| error.to_string())?)
        .with_finish(ProgressFinish::AndClear);
    let (mut waiting, mut moved) = (total, Instant::now());
    loop {
        let status = status(producer);
        if status.refused {
            return Err("the spool cannot be replayed".into());
        }
        if status.waiting_records == 0 {
            return Ok(());
        }
        if status.waiting_records != waiting {
            (waiting, moved) = (status.waiting_records, Instant::now());
        } else if moved.elapsed() >= patience {
            return Err(format!(
                "nothing moved for delivery.timeout.ms ({} ms)",
                patience.as_millis()
            ));
        }
        progress.set_position(status.delivered_records);
        thread::sleep(POLL_INTERVAL);
    }
}

fn status(producer: &Producer) -> Status {
    producer.spool_status().expect("spool.dir is set")
}
