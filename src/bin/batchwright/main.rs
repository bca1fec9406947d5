//! The `batchwright` command, built on the library's public API alone.

mod connection;
mod perf;
mod produce;
mod spool;

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{ArgAction, Parser, Subcommand};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

/// How a command ends, or the message with which it gives up.
type Outcome<T = ExitCode> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Sends records to Apache Kafka.
#[derive(Parser)]
#[command(version, propagate_version = true)]
struct Arguments {
    #[command(subcommand)]
    command: Command,

    /// Log what the producer does to standard error; twice for more
    #[arg(short, long, global = true, action = ArgAction::Count, display_order = 100)]
    verbose: u8,
}

#[derive(Subcommand)]
enum Command {
    Produce(Box<produce::Arguments>),
    Perf(perf::Arguments),
    /// Inspect or deliver the records that a producer left on disk
    #[command(subcommand)]
    Spool(spool::Command),
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let level = match arguments.verbose {
        0 => LevelFilter::WARN,
        1 => LevelFilter::DEBUG,
        _ => LevelFilter::TRACE,
    };
    // The commands report failed records themselves.
    let shown = Targets::new()
        .with_default(level)
        // It always sends by lanes, whatever the accumulator.
        .with_target("batchwright::producer::lanes", LevelFilter::OFF)
        .with_target("batchwright::producer::undelivered", LevelFilter::OFF);
    let log = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_ansi(false)
        .log_internal_errors(false)
        .with_writer(io::stderr);
    tracing_subscriber::registry().with(shown).with(log).init();
    let outcome = match arguments.command {
        Command::Produce(arguments) => produce::run(&arguments),
        Command::Perf(arguments) => perf::run(&arguments),
        Command::Spool(command) => spool::run(&command),
    };
    outcome.unwrap_or_else(|error| {
        say(format_args!("error: {error}"));
        ExitCode::FAILURE
    })
}

/// Writes a line to standard error. If nobody reads that any more, the records still go out.
fn say(message: impl Display) {
    let _ = io::stderr().write_all(format!("{message}\n").as_bytes());
}

/// `1 record`, `2 records`.
fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// What has become of the records that did not fail.
fn success(config: &batchwright::Config) -> &'static str {
    match config.acks() {
        batchwright::config::Acks::None => "sent",
        _ => "acknowledged",
    }
}
