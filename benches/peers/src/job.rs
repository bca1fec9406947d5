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
    /// Connect by TLS, and trust the certificate in this PEM file.
    pub ca: Option<PathBuf>,
    /// The address of each partition's leader, for the floor, which asks for no metadata.
    pub leaders: Vec<String>,
    /// Records go to these in turn.
    pub topics: Vec<String>,
    pub partitions: u32,
    /// A file with a value on each line, and a power of two of lines.
    pub values: PathBuf,
    /// The same for keys.
    pub keys: Option<PathBuf>,
    /// The names and values of every record's headers.
    pub headers: Vec<(String, String)>,
    pub threads: usize,
    /// This many tasks each send a record, await its result, and send the next. 0 is none.
    /// With a rate, any other number gives each record a task of its own.
    pub tasks: usize,
    pub codec: String,
    pub linger_ms: u64,
    pub batch_size: usize,
    pub buffer_memory: usize,
    /// For the clients whose limit on a request is otherwise one batch.
    pub max_request_size: usize,
    /// Get each record's own result, with its offset.
    pub results: bool,
    /// Records a second, each timed from when it was due until its acknowledgement. 0 is flat out.
    pub rate: u32,
    /// With a rate, this many records are due at once.
    pub burst: u32,
    /// With a rate, one record in this many is timed. The others' results are read only by tasks.
    pub timed_every: u32,
    /// Send from one thread, in transactions. Each is timed from its beginning until it is committed.
    pub transactions: Option<Transactions>,
}

impl Job {
    /// For rdkafka and kcat alike.
    pub fn librdkafka_settings(&self) -> impl Iterator<Item = (&str, String)> {
        let fixed = [
            ("acks", "all"),
            ("enable.idempotence", "true"),
            ("partitioner", "murmur2_random"),
            ("compression.type", &self.codec),
            ("message.max.bytes", "1048576"),
            ("batch.num.messages", "1000000"),
            ("queue.buffering.max.messages", "400000"),
            ("socket.nagle.disable", "true"),
        ];
        let numbers = [
            ("linger.ms", self.linger_ms as usize),
            ("batch.size", self.batch_size),
            ("queue.buffering.max.kbytes", self.buffer_memory / 1024),
        ];
        let fixed = fixed.map(|(name, value)| (name, value.to_owned()));
        fixed
            .into_iter()
            .chain(numbers.map(|(name, number)| (name, number.to_string())))
    }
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
