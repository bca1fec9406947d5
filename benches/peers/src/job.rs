//! What the runner and its workers say to each other, a line each way.
//!
//! | Runner | Worker | Meaning |
//! |---|---|---|
//! | `open JOB` | `ok` | Load the payloads and build a producer. `JOB` is JSON. |
//! | `run MILLIS` | `RECORDS NANOS P50 P99 P999` | Send for that long, then flush. Latencies are in nanoseconds, and 0 unless the job has a rate or transactions. |
//! | `close` | `ok` | Close the producer. |
//!
//! A worker exits with a message if any record fails, and when its input ends.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Error, bail};
use serde::{Deserialize, Serialize};

/// Every client also uses `acks=all`, idempotence and murmur2 for keys.
#[derive(Serialize, Deserialize)]
pub struct Job {
    /// Use no broker: append to the accumulator, and drain, checksum and recycle its batches.
    pub accumulator_only: bool,
    pub bootstrap: String,
    /// Records go to these in turn.
    pub topics: Vec<String>,
    pub partitions: u32,
    /// A file with a value on each line, and a power of two of lines.
    pub values: PathBuf,
    /// The same for keys.
    pub keys: Option<PathBuf>,
    pub threads: usize,
    pub codec: String,
    pub linger_ms: u64,
    pub batch_size: usize,
    pub buffer_memory: usize,
    /// Get each record's own result, with its offset.
    pub results: bool,
    /// Records a second, each timed from when it was due until its acknowledgement. 0 is flat out.
    pub rate: u32,
    /// Send from one thread, in transactions. Each is timed from its beginning until it is committed.
    pub transactions: Option<Transactions>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Transactions {
    /// How long records are sent before each commit. 0 is one record.
    pub length_ms: u64,
    /// The pause after each commit.
    pub pause_ms: u64,
}

/// A worker's account of one `run`.
#[derive(Default)]
pub struct Turn {
    pub records: u64,
    pub nanos: u64,
    /// The 50th, 99th and 99.9th percentiles.
    pub latency_nanos: [u64; 3],
}

impl fmt::Display for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [p50, p99, p999] = self.latency_nanos;
        write!(f, "{} {} {p50} {p99} {p999}", self.records, self.nanos)
    }
}

impl FromStr for Turn {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self, Error> {
        let numbers: Result<Vec<u64>, _> = line.split_whitespace().map(str::parse).collect();
        let Ok(&[records, nanos, p50, p99, p999]) = numbers.as_deref() else {
            bail!("expected five numbers, not {line:?}");
        };
        Ok(Self {
            records,
            nanos,
            latency_nanos: [p50, p99, p999],
        })
    }
}
