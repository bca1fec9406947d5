//! A client as the runner sees it: something that takes turns, and whose costs can be read.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use wait4::Wait4;

use super::process::Process;
use crate::client::Client;
use crate::job::{Job, Turn};

pub enum Contender<'a> {
    /// A process that has its producer, and lives from turn to turn.
    Resident(Process),
    /// A new worker for each turn, timed until its first record is acknowledged.
    Starting(Client, Command, &'a Job),
    /// A new run of a command for each turn, on a file with this many lines.
    Reading(Client, Command, (PathBuf, u64)),
}

pub struct Costs {
    pub turn: Turn,
    pub cpu_nanos: u64,
    pub io_thread_nanos: u64,
    pub peak_bytes: u64,
}

impl Contender<'_> {
    pub fn client(&self) -> Client {
        match self {
            Self::Resident(worker) => worker.client,
            Self::Starting(client, ..) | Self::Reading(client, ..) => *client,
        }
    }

    pub fn take_turn(&mut self, length: Duration) -> Result<Costs> {
        let start = Instant::now();
        match self {
            Self::Resident(worker) => {
                let (cpu_before, io_before) = (worker.cpu_nanos()?, worker.io_thread_nanos()?);
                Ok(Costs {
                    turn: worker.run(length)?,
                    cpu_nanos: worker.cpu_nanos()? - cpu_before,
                    io_thread_nanos: worker.io_thread_nanos()? - io_before,
                    peak_bytes: worker.peak_bytes()?,
                })
            }
            Self::Starting(client, command, job) => {
                let mut worker = Process::spawn(*client, command)?;
                worker.open(job)?;
                let records = worker.run(Duration::from_secs(1) / job.rate)?.records;
                Ok(Costs {
                    turn: whole(records, start),
                    cpu_nanos: worker.cpu_nanos()?,
                    io_thread_nanos: 0,
                    peak_bytes: worker.peak_bytes()?,
                })
            }
            Self::Reading(client, command, (input, lines)) => {
                let child = command
                    .stdin(File::open(input)?)
                    .stderr(Stdio::piped())
                    .spawn();
                let mut child = child.with_context(|| format!("cannot run {client}"))?;
                let said = io::read_to_string(child.stderr.take().expect("piped above"))?;
                let ended = child.wait4()?;
                ensure!(ended.status.success(), "{client} failed:\n{said}");
                Ok(Costs {
                    turn: whole(*lines, start),
                    cpu_nanos: (ended.rusage.utime + ended.rusage.stime).as_nanos() as u64,
                    io_thread_nanos: 0,
                    // A child's figure starts from this process's own peak, so it says nothing.
                    peak_bytes: 0,
                })
            }
        }
    }
}

fn whole(records: u64, start: Instant) -> Turn {
    let nanos = start.elapsed().as_nanos() as u64;
    Turn {
        records,
        nanos,
        latency_nanos: [nanos; 3],
    }
}
