//! `batchwright perf`.

mod load;
mod report;

use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use batchwright::producer::Lane;
use batchwright::{Config, Error, Record};
use clap::{ArgGroup, Args, value_parser};
use cpu_time::ProcessTime;
use hdrhistogram::Histogram;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::Outcome;
use crate::connection::{self, Connection};
use load::{Distribution, Keys, Table};
use report::Report;

/// About this many records of a run have their latency taken. The rest cost no clock and no result.
const LATENCY_SAMPLES: u64 = 20_000;
/// Records between looks at the clock, the progress bar and the count of failures.
const MAX_STRETCH: u64 = 4096;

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
    let config = arguments.connection.settings()?.build()?;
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
    let producer = connection::connect(config, &arguments.topic)?;
    // It draws only on a terminal.
    let progress = ProgressBar::new(num_records)
        .with_style(ProgressStyle::with_template(
            "{wide_bar} {human_pos}/{human_len} records, {eta} left",
        )?)
        .with_finish(ProgressFinish::AndClear);
    let (latencies, samples) = mpsc::channel();
    let cpu = ProcessTime::try_now()?;
    let run = Run {
        keys,
        payloads,
        // Odd, so that samples do not fall in step with batches or keys.
        sample_every: (num_records / LATENCY_SAMPLES) | 1,
        latencies,
        rate_per_thread: throughput / f64::from(threads),
        progress,
        has_failures: &|| producer.metrics().records_failed > 0,
        started: Instant::now(),
    };
    let boundary =
        |thread: u16| (u128::from(num_records) * u128::from(thread) / u128::from(threads)) as u64;
    let bytes = thread::scope(|scope| -> Outcome<u64> {
        let mut senders = Vec::new();
        for thread in 0..threads {
            let (run, writer) = (&run, producer.lane(&arguments.topic));
            let send = move || run.send(writer, boundary(thread)..boundary(thread + 1));
            senders.push(thread::Builder::new().spawn_scoped(scope, send)?);
        }
        let sent = senders
            .into_iter()
            .map(|sender| sender.join().expect("a sending thread panicked"));
        Ok(sent.sum::<Result<u64, Error>>()?)
    })?;
    let flushed = producer.flush()?;
    let records = flushed.acknowledged + flushed.sent;
    let (elapsed, cpu) = (run.started.elapsed(), cpu.try_elapsed()?);
    // Once the producer has stopped, every callback has run.
    producer.close(Duration::MAX)?;

    let mut latency = Histogram::new(3)?;
    for sample in samples.try_iter() {
        latency.record(sample.as_micros() as u64)?;
    }
    let accumulator = config.accumulator().name();
    Ok(Report {
        accumulator,
        threads,
        records,
        success: crate::success(config),
        bytes,
        elapsed,
        cpu,
        latency,
    })
}

/// What the sending threads share.
struct Run<'a> {
    keys: &'a Keys,
    payloads: &'a Table,
    sample_every: u64,
    latencies: Sender<Duration>,
    rate_per_thread: f64,
    progress: ProgressBar,
    has_failures: &'a (dyn Fn() -> bool + Sync),
    started: Instant,
}

impl Run<'_> {
    /// Sends the records with these numbers, and returns the bytes of their keys and values.
    fn send(&self, mut writer: Lane, numbers: Range<u64>) -> Result<u64, Error> {
        let mut keys = self.keys.starting_at(numbers.start);
        let mut payloads = self.payloads.cycle(numbers.start);
        // Under a limit, a stretch is a millisecond's worth.
        let stretch = ((self.rate_per_thread / 1e3) as u64).clamp(1, MAX_STRETCH);
        let (mut sent, mut bytes, mut until_sample) = (0, 0, 0);
        let total = numbers.end - numbers.start;
        while sent < total && !(self.has_failures)() {
            let due = Duration::from_secs_f64(sent as f64 / self.rate_per_thread);
            thread::sleep(due.saturating_sub(self.started.elapsed()));
            let count = stretch.min(total - sent);
            for payload in payloads.by_ref().take(count as usize) {
                let record = Record {
                    key: keys.next_key(),
                    ..Record::new(payload)
                };
                bytes += (payload.len() + record.key.map_or(0, <[u8]>::len)) as u64;
                if until_sample == 0 {
                    until_sample = self.sample_every;
                    self.sample(&mut writer, record)?;
                } else {
                    writer.enqueue(record)?;
                }
                until_sample -= 1;
            }
            sent += count;
            self.progress.inc(count);
        }
        Ok(bytes)
    }

    #[cold]
    fn sample(&self, writer: &mut Lane, record: Record<'_>) -> Result<(), Error> {
        let (latencies, called) = (self.latencies.clone(), Instant::now());
        // Nobody listens any more if the run has failed.
        writer
            .send(record)?
            .on_result(move |_| _ = latencies.send(called.elapsed()));
        Ok(())
    }
}
