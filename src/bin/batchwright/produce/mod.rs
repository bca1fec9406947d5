//! `batchwright produce`.

mod flags;
mod format;
mod input;
mod ledger;
mod lines;
mod reading;
mod signals;
mod text;
mod transaction;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use batchwright::config::Acks;
use batchwright::producer::Lane;
use batchwright::{Config, PartlySent, Producer, Record};
use clap::Args;

use crate::connection::{self, Connection};
use crate::{Outcome, say};
use flags::SettingFlags;
use format::LineFormat;
use ledger::Ledger;
use lines::Line;
use reading::{Lines, Stop};
use signals::Signals;

/// The names that Kafka's own reader of lines has had.
const LINE_READERS: [&str; 3] = [
    "org.apache.kafka.tools.LineMessageReader",
    "kafka.tools.ConsoleProducer$LineMessageReader",
    "kafka.tools.LineMessageReader",
];

/// Send each line of standard input as one record
#[derive(Args)]
#[command(after_help = format::HELP)]
pub struct Arguments {
    /// The topic to send to
    #[arg(long)]
    topic: String,

    #[command(flatten)]
    connection: Connection,

    /// How to read a line, as listed below; may be repeated
    #[arg(long, value_name = "KEY=VALUE", num_args = 1.., alias = "property")]
    reader_property: Vec<String>,

    /// A properties file of the same, which --reader-property overrides
    #[arg(long, value_name = "FILE")]
    reader_config: Option<PathBuf>,

    /// Java classes cannot be loaded, so this may only name Kafka's own
    #[arg(long, value_name = "CLASS", value_parser = LINE_READERS, hide = true)]
    line_reader: Option<String>,

    /// Wait for each record's result before sending the next, and stop at the first failure
    #[arg(long)]
    sync: bool,

    /// Take the input as bytes: keep a byte-order mark, decode no UTF-16, end no line at a lone CR
    #[arg(long)]
    raw: bool,

    /// In a transaction, commit input from a pipe even if its last line has no line end
    #[arg(long)]
    allow_unterminated_line: bool,

    #[command(flatten)]
    settings: SettingFlags,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let file = arguments.reader_config.as_deref().map(flags::reader_config);
    let file = file.transpose()?.unwrap_or_default();
    let mut properties: Vec<_> = file.iter().map(|(key, value)| (&**key, &**value)).collect();
    properties.extend(connection::pairs(
        "--reader-property",
        &arguments.reader_property,
    )?);
    let format = LineFormat::new(&properties)?;
    let settings = arguments.connection.settings()?;
    let config = arguments.settings.apply(settings).build()?;
    if format.parse_key {
        config.check_keyed_records()?;
    }
    produce(&config, arguments, format)
}

fn produce(config: &Config, arguments: &Arguments, format: LineFormat) -> Outcome {
    if config.transactional_id().is_some() {
        return transaction::produce(config, arguments, format);
    }
    let topic = &arguments.topic;
    let producer = connection::connect(config, topic)?;
    let signals = Signals::catch("finishing what was read")?;
    let mut session = Session {
        producer: &producer,
        writer: producer.lane(topic),
        max_backlog: max_backlog(config),
        sync: arguments.sync,
        format,
        too_long: reading::too_long(config),
        ledger: Ledger::default(),
        lines: 0,
    };
    let stop = reading::read(&mut session, config, arguments, &signals)?;
    let Session {
        mut ledger, lines, ..
    } = session;
    if let Some(stop) = &stop {
        stop.tell(lines);
    }

    // Each record's own delivery timeout is the limit.
    let closed = producer.close(Duration::MAX);
    ledger.settle();
    if config.acks() == Acks::None {
        ledger.retract(closed.as_ref().unwrap_or_else(|it| it.report()));
    }
    let all_delivered = ledger.all_delivered(lines);
    say(ledger.summary(config));
    if all_delivered {
        // Otherwise its causes have been given already, line by line.
        closed?;
    }
    Ok(match (stop, signals.received()) {
        (None, _) if all_delivered => ExitCode::SUCCESS,
        (Some(_), Some(number)) => ExitCode::from(128 + number),
        _ => ExitCode::FAILURE,
    })
}

/// How many lines may await a result. The pool alone is a loose bound, as a short line takes more
/// room in the ledger than there.
fn max_backlog(config: &Config) -> usize {
    const SMALLEST_RECORD_LEN: usize = 7;
    match config.spool_dir() {
        // Spooling starts when the pool runs short, so the shortest lines must be able to fill it.
        Some(_) => config.buffer_memory() / SMALLEST_RECORD_LEN,
        None => 1 << 20,
    }
}

struct Session<'p> {
    producer: &'p Producer,
    max_backlog: usize,
    sync: bool,
    writer: Lane,
    format: LineFormat,
    too_long: String,
    ledger: Ledger,
    /// The number of the latest line.
    lines: u64,
}

impl Lines for Session<'_> {
    fn send(&mut self, lines: &[Line<'_>]) -> Result<(), Stop> {
        if !self.sync {
            return self.send_lines(lines);
        }
        lines.chunks(1).try_for_each(|line| {
            self.send_lines(line)?;
            self.wait_for_results();
            match self.ledger.all_delivered(self.lines) {
                true => Ok(()),
                false => Err(Stop::GaveUp),
            }
        })
    }

    fn pause(&mut self) -> Result<(), Stop> {
        self.ledger.settle();
        if self.ledger.backlog() > self.max_backlog {
            self.wait_for_results();
        }
        match self.ledger.is_hopeless() {
            true => Err(Stop::GaveUp),
            false => Ok(()),
        }
    }
}

impl Session<'_> {
    fn send_lines(&mut self, lines: &[Line<'_>]) -> Result<(), Stop> {
        let mut headers = Vec::from_iter(lines.iter().map(|_| Vec::new()));
        let mut records = Vec::with_capacity(lines.len());
        for (line, headers) in lines.iter().zip(&mut headers) {
            let parsed = match line {
                Line::Whole(line) => self.format.parse(line, headers),
                Line::TooLong => Err(self.too_long.clone()),
            };
            if let Err(fault) = parsed.map(|record| records.push(record)) {
                self.send_records(&records)?;
                records.clear();
                self.lines += 1;
                match line.is_blank() {
                    true => self.ledger.skip_blank(),
                    false => self.ledger.refuse(self.lines, fault),
                }
            }
        }
        self.send_records(&records)
    }

    /// They are those of the next lines.
    fn send_records(&mut self, mut records: &[Record<'_>]) -> Result<(), Stop> {
        loop {
            let send = |results: &mut _| self.writer.send_many_into(records, results);
            let sent = self.ledger.accept(&mut self.lines, send);
            let Err(PartlySent { accepted, error }) = sent else {
                return Ok(());
            };
            self.lines += 1;
            self.ledger.refuse(self.lines, &error);
            if !ledger::is_about_the_record(&error) {
                return Err(Stop::GaveUp);
            }
            records = &records[accepted + 1..];
        }
    }

    #[cold]
    fn wait_for_results(&mut self) {
        // The ledger reports the failures, by line.
        let _ = self.producer.flush();
        self.ledger.settle();
    }
}
