//! The command line.

use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{Parser, ValueEnum, value_parser};

use crate::harness::designs::ROWS;
use crate::harness::timing::distance::Distance;
use crate::trace::MAX_RECORD_BYTES;

/// Compares the accumulators under loads that you describe. Options that take lists, as in
/// `--threads 1,2,8`, are run in every combination.
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench question --")]
pub struct Options {
    /// Writer threads
    #[arg(long, value_delimiter = ',', default_value = "8", value_parser = value_parser!(u32).range(1..=4096))]
    pub threads: Vec<u32>,
    /// Partitions
    #[arg(long, value_delimiter = ',', default_value = "16", value_parser = value_parser!(u32).range(1..=200_000))]
    pub partitions: Vec<u32>,
    /// The size of each value
    #[arg(long, value_delimiter = ',', default_value = "100", value_parser = value_parser!(u32).range(..=MAX_RECORD_BYTES as i64))]
    pub value_bytes: Vec<u32>,
    /// The caller's own work for each record
    #[arg(long, value_delimiter = ',', default_value = "65", value_parser = value_parser!(u32).range(..=1_000_000))]
    pub work_ns: Vec<u32>,
    /// The most in a batch
    #[arg(long, value_delimiter = ',', default_value = "256", value_parser = value_parser!(u32).range(1..=1024))]
    pub batch_kib: Vec<u32>,
    /// How records are appended, where only the rate is measured
    #[arg(long, default_value = "keyed")]
    pub call: Call,
    /// Give the drainer a thread of its own, and batches this linger. Otherwise writers take turns to
    /// drain full batches, unless records come on a schedule: then it is 5
    #[arg(long, value_parser = value_parser!(u64).range(..=60_000))]
    pub linger_ms: Option<u64>,
    /// The pool's budget. Otherwise it is 32, or more for all of the writers' batches if they drain
    #[arg(long, value_parser = value_parser!(u32).range(2..))]
    pub pool_mib: Option<u32>,
    /// Also offer this many records a second in all, and time each from when it was due
    #[arg(long, value_delimiter = ',', value_parser = value_parser!(u64).range(1..))]
    pub rate: Vec<u64>,
    /// A CSV file of `time,key,size` lines, with times in milliseconds. It is run flat out, and at its own
    /// times, which `--rate` scales
    #[arg(long, conflicts_with_all = ["value_bytes", "call"])]
    pub trace: Option<PathBuf>,
    /// Only these
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(ROWS.map(|row| row.name)))]
    pub designs: Vec<String>,
    /// How often each design has a turn
    #[arg(long, default_value = "9", value_parser = value_parser!(u16).range(1..))]
    pub rounds: u16,
    /// The length of a turn. Otherwise it is 100, or for a trace's own times its length, up to 1000
    #[arg(long, value_parser = value_parser!(u64).range(1..=3_600_000))]
    pub slice_ms: Option<u64>,
    /// On a virtual machine whose host moves its cores about, start each turn only when they are `near`,
    /// or `far`. It gives up after 30 seconds without
    #[arg(long, value_name = "CORES", value_parser = Distance::parse)]
    pub wait_for: Option<Distance>,
    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Call {
    /// One at a time, by its key
    Keyed,
    /// The same, reading each record's result
    Results,
    /// Sixteen at a time, to a random partition
    Runs,
    /// One at a time, with no key
    Keyless,
}
