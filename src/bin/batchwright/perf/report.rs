//! The figures of a run, for people and as JSON.

use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde_json::{Map, Value, json};

const PERCENTILES: [(&str, f64); 5] = [
    ("p50", 0.5),
    ("p95", 0.95),
    ("p99", 0.99),
    ("p99.9", 0.999),
    ("max", 1.0),
];

pub struct Report {
    pub accumulator: &'static str,
    pub threads: u16,
    pub records: u64,
    /// What has become of them, in a word.
    pub success: &'static str,
    /// How many transactions they took, if any.
    pub commits: Option<u64>,
    /// Of keys and values, before compression.
    pub bytes: u64,
    pub elapsed: Duration,
    pub cpu: Duration,
    /// Microseconds from the call that sent a record to its acknowledgement.
    pub latency: Histogram<u64>,
}

impl Report {
    fn records_per_second(&self) -> f64 {
        self.records as f64 / self.elapsed.as_secs_f64()
    }

    fn megabytes_per_second(&self) -> f64 {
        self.bytes as f64 / 1e6 / self.elapsed.as_secs_f64()
    }

    fn cpu_ns_per_record(&self) -> f64 {
        self.cpu.as_nanos() as f64 / self.records as f64
    }

    fn latency_ms(&self) -> [(&'static str, f64); 5] {
        PERCENTILES
            .map(|(name, quantile)| (name, self.latency.value_at_quantile(quantile) as f64 / 1e3))
    }

    pub fn json(&self) -> Value {
        let latency: Map<_, _> = self
            .latency_ms()
            .map(|(name, ms)| (name.to_owned(), json!(ms)))
            .into_iter()
            .collect();
        let mut figures = json!({
            "accumulator": self.accumulator,
            "threads": self.threads,
            "records": self.records,
            "bytes": self.bytes,
            "seconds": self.elapsed.as_secs_f64(),
            "records_per_second": self.records_per_second(),
            "mb_per_second": self.megabytes_per_second(),
            "cpu_ns_per_record": self.cpu_ns_per_record(),
            "latency_ms": latency,
            "latency_samples": self.latency.len(),
        });
        if let Some(commits) = self.commits {
            figures["transactions"] = commits.into();
        }
        figures
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{} {} in {:.3} s ({}, {})",
            crate::counted(self.records, "record"),
            self.success,
            self.elapsed.as_secs_f64(),
            self.accumulator,
            crate::counted(self.threads.into(), "thread"),
        )?;
        writeln!(
            f,
            "throughput  {:.0} records/s, {:.2} MB/s",
            self.records_per_second(),
            self.megabytes_per_second()
        )?;
        if let Some(commits) = self.commits {
            writeln!(f, "commits     {commits}")?;
        }
        let latency = self
            .latency_ms()
            .map(|(name, ms)| format!("{name} {ms:.2}"))
            .join(", ");
        writeln!(
            f,
            "latency     {latency} ms ({})",
            crate::counted(self.latency.len(), "sample")
        )?;
        write!(f, "CPU         {:.0} ns a record", self.cpu_ns_per_record())
    }
}
