//! `batchwright perf`.

mod load;
mod report;
mod run;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use batchwright::Config;
use clap::{ArgGroup, Args, value_parser};
use hdrhistogram::Histogram;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::Outcome;
use crate::connection::{self, Connection};
use load::{Distribution, Keys, Table};
use report::Report;
use run::{Load, Run};

/// Measure throughput, latency and CPU with generated records
#[derive(Args)]
#[command(group = ArgGroup::new("payload").required(true))]
pub struct Arguments {
    /// The topic to send to
    #[arg(long)]
    topic: String,

    /// How many records to send
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    num_records: u64,

    /// Send values of this many random letters
    #[arg(long, value_name = "BYTES", group = "payload")]
    record_size: Option<usize>,

    /// Send the lines in the first 4 MiB of this file, over and over
    #[arg(long, value_name = "FILE", group = "payload")]
    payload_file: Option<PathBuf>,

    /// Records a second at most; -1 for no limit
    #[arg(long, value_name = "RATE", default_value = "-1", allow_negative_numbers = true, value_parser = rate)]
    throughput: f64,

    /// How records get their keys
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    key_distribution: Distribution,

    /// Keys are the numbers below this, as text
    #[arg(long, value_name = "K", value_parser = value_parser!(u32).range(1..))]
    record_key_range: Option<u32>,

    /// How many threads share the sending
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=1024))]
    threads: u16,

    /// Send in transactions, under this id; overrides transactional.id
    #[arg(long, value_name = "ID")]
    transactional_id: Option<String>,

    /// Send in transactions, and commit each after this long [default: 3000]
    #[arg(long, value_name = "MS", value_parser = value_parser!(u64).range(1..))]
    transaction_duration_ms: Option<u64>,

    #[command(flatten)]
    connection: Connection,

    /// Print the figures as one JSON object
    #[arg(long)]
    json: bool,
}

fn rate(text: &str) -> Result<f64, &'static str> {
    match text.parse() {
        Ok(-1.0) => Ok(f64::INFINITY),
        Ok(rate @ 0.001..) => Ok(rate),
        _ => Err("expected a rate of 0.001 or more, or -1 for no limit"),
    }
}

pub fn run(arguments: &Arguments) -> Outcome {
    let mut settings = arguments.connection.settings()?;
    if let Some(id) = &arguments.transactional_id {
        settings = settings.transactional_id(id);
    }
    let mut config = settings.clone().build()?;
    if arguments.transaction_duration_ms.is_some() && config.transactional_id().is_none() {
        let id = format!("performance-producer-{:016x}", fastrand::u64(..));
        config = settings.transactional_id(id).build()?;
    }
    if config.spool_dir().is_some() {
        return Err("perf times acknowledgements, so it cannot run with spool.dir; unset it with --command-property spool.dir=".into());
    }
    let keys = Keys::new(arguments.key_distribution, arguments.record_key_range)?;
    let payloads = match (&arguments.payload_file, arguments.record_size.unwrap_or(0)) {
        (Some(file), _) => Table::file_payloads(file, config.max_request_size())?,
        (None, size) if size <= config.max_request_size() => Table::random_payloads(size),
        (None, _) => {
            return Err(format!(
                "--record-size is more than {}",
                connection::size_limit(&config)
            )
            .into());
        }
    };
    let report = measure(arguments, &config, &keys, &payloads)?;
    if arguments.json {
        writeln!(io::stdout(), "{}", report.json())?;
    } else {
        writeln!(io::stdout(), "{report}")?;
    }
    Ok(ExitCode::SUCCESS)
}

fn measure(
    arguments: &Arguments,
    config: &Config,
    keys: &Keys,
    payloads: &Table,
) -> Outcome<Report> {
    let &Arguments {
        num_records,
        threads,
        throughput,
        ..
    } = arguments;
    let topic = &arguments.topic;
    // It draws only on a terminal.
    let progress = ProgressBar::new(num_records)
        .with_style(ProgressStyle::with_template(
            "{wide_bar} {human_pos}/{human_len} records, {eta} left",
        )?)
        .with_finish(ProgressFinish::AndClear);
    let (latencies, samples) = mpsc::channel();
    let load = Load {
        keys,
        payloads,
        num_records,
        threads,
        throughput,
        latencies,
        progress,
    };
    // Once a producer has stopped, every callback has run.
    let (records, commits, totals) = if config.transactional_id().is_some() {
        let producer = connection::connect_transactional(config, topic)?;
        let duration = arguments.transaction_duration_ms.unwrap_or(3000);
        // An empty one, so that taking the id over is not timed.
        producer.begin()?.commit()?;
        let (mut run, mut commits) = (Run::start(&load)?, 0);
        let send_all = || -> Outcome<_> {
            while !run.is_done() {
                let transaction = producer.begin()?;
                let until = Instant::now().checked_add(Duration::from_millis(duration));
                run.send(|| transaction.lane(topic), until, &|| false)?;
                transaction.commit()?;
                commits += 1;
            }
            Ok((num_records, Some(commits), run.finish()?))
        };
        let outcome = send_all();
        connection::close_transactional(&producer, config);
        outcome?
    } else {
        let producer = connection::connect(config, topic)?;
        let mut run = Run::start(&load)?;
        let has_failures = || producer.metrics().records_failed > 0;
        run.send(|| producer.lane(topic), None, &has_failures)?;
        let (flushed, totals) = (producer.flush()?, run.finish()?);
        producer.close(Duration::MAX)?;
        (flushed.acknowledged + flushed.sent, None, totals)
    };

    let mut latency = Histogram::new(3)?;
    for sample in samples.try_iter() {
        latency.record(sample.as_micros() as u64)?;
    }
    let accumulator = config.accumulator().name();
    Ok(Report {
        accumulator,
        threads,
        records,
        success: commits.map_or(crate::success(config), |_| "committed"),
        commits,
        bytes: totals.bytes,
        elapsed: totals.elapsed,
        cpu: totals.cpu,
        latency,
    })
}
