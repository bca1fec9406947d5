//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use clap::builder::{PossibleValuesParser, RangedU64ValueParser};

use crate::client::Client;
use crate::load;

/// Runs batchwright beside franz-go, the Java client, rdkafka and kcat against real brokers, and
/// prints the figures and targets as Markdown. The README lists what it needs.
#[derive(Parser)]
pub struct Options {
    /// Run only these loads
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(load::names()))]
    pub load: Vec<String>,

    /// Run only a few loads of each kind, for three rounds
    #[arg(long, conflicts_with_all = ["load", "rounds"])]
    pub quick: bool,

    /// Run only these clients
    #[arg(long, value_delimiter = ',')]
    pub client: Vec<Client>,

    /// Turns for each client on each load. The accumulators alone get three times as many, each a tenth as long
    #[arg(long, default_value_t = 5, default_value_if("quick", "true", "3"), value_parser = clap::value_parser!(u32).range(1..=10_000))]
    pub rounds: u32,

    /// How long a client sends in one turn. The broker holds a whole turn's records in memory
    #[arg(long, default_value = "1", value_parser = seconds)]
    pub seconds: Duration,

    /// Every client's batch size, in bytes
    #[arg(long, default_value_t = 1_000_000, value_parser = RangedU64ValueParser::<usize>::new().range(2_048..=1_048_576))]
    pub batch_size: usize,

    /// Every client's limit on buffered bytes
    #[arg(long, default_value_t = 64 << 20, value_parser = RangedU64ValueParser::<usize>::new().range(1 << 20..=1 << 30))]
    pub buffer_memory: usize,

    /// A further setting for the tuned batchwright clients
    #[arg(long, value_name = "NAME=VALUE", value_parser = setting)]
    pub set: Vec<(String, String)>,

    /// Also run the build of this benchmark, and of the command, that is in this folder
    #[arg(long, value_name = "FOLDER")]
    pub baseline: Option<PathBuf>,

    /// Where to save every sample, as JSON
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/target/results.json"))]
    pub output: PathBuf,

    /// Keep the loads that the output file has from an interrupted run with the same options
    #[arg(long)]
    pub resume: bool,

    /// Print the tables for a saved file instead of running anything
    #[arg(long, value_name = "FILE", exclusive = true)]
    pub report: Option<PathBuf>,

    /// Be this client's worker process
    #[arg(long, hide = true)]
    pub worker: Option<Client>,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .filter(|seconds| (0.1..=60.0).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or("expected a number from 0.1 to 60")
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}
