//! The data file: every sample of a run, and where and how it was taken.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::client::Client;

#[derive(Serialize, Deserialize)]
pub struct Results {
    pub machine: String,
    /// What the probes between turns found.
    pub core_distance: String,
    pub versions: Vec<String>,
    pub rounds: u32,
    pub seconds: f64,
    pub batch_size: usize,
    pub buffer_memory: usize,
    /// Further settings of the tuned batchwright clients.
    pub settings: Vec<(String, String)>,
    pub samples: Vec<Sample>,
}

/// One client's turn on one load.
#[derive(Serialize, Deserialize)]
pub struct Sample {
    pub load: String,
    pub client: Client,
    pub round: u32,
    pub records: u64,
    /// From the first send until the last acknowledgement.
    pub nanos: u64,
    /// User and system time of all the client's threads.
    pub cpu_nanos: u64,
    /// Of that, batchwright's I/O thread's, in the loads that send flat out.
    pub io_thread_nanos: u64,
    /// The client's highest resident size on this load so far, payloads included.
    pub peak_bytes: u64,
    /// Over loopback in both directions, with the packets' headers.
    pub wire_bytes: u64,
    /// The 50th, 99th and 99.9th percentiles, or zeros where the load has no fixed rate.
    pub latency_nanos: [u64; 3],
    /// A cache line's round trip between two cores before and after the turn, where that matters.
    pub core_round_trip_nanos: [Option<f64>; 2],
}

impl Sample {
    pub fn records_per_second(&self) -> f64 {
        self.records as f64 * 1e9 / self.nanos as f64
    }

    pub fn cpu_per_record(&self) -> f64 {
        self.cpu_nanos as f64 / self.records as f64
    }

    pub fn wire_bytes_per_record(&self) -> f64 {
        self.wire_bytes as f64 / self.records as f64
    }

    pub fn share_of_a_core(&self) -> f64 {
        self.cpu_nanos as f64 / self.nanos as f64
    }

    pub fn peak_mib(&self) -> f64 {
        self.peak_bytes as f64 / f64::from(1 << 20)
    }
}

impl Results {
    pub fn load(path: &Path) -> Result<Self> {
        let text = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        serde_json::from_slice(&text)
            .with_context(|| format!("{} is not a results file", path.display()))
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let text = serde_json::to_string(self)?.replace(r#"{"load":"#, "\n{\"load\":") + "\n";
        fs::create_dir_all(path.parent().unwrap_or(path))
            .and_then(|()| fs::write(path, text))
            .with_context(|| format!("cannot write {}", path.display()))
    }
}
