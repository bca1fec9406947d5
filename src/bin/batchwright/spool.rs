//! `batchwright spool list` and `batchwright spool replay`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use batchwright::spool;
use clap::Subcommand;

use crate::{Outcome, counted};

#[derive(Subcommand)]
pub enum Command {
    /// Show what is waiting, and what was set aside
    List {
        /// The spool's directory
        dir: PathBuf,
    },
}

pub fn run(command: &Command) -> Outcome {
    match command {
        Command::List { dir } => list(dir),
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
