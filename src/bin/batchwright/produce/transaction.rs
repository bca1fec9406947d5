//! With a `transactional.id`: the whole input as one transaction.

use std::process::ExitCode;

use batchwright::producer::{DefaultAccumulator, WithinLane};
use batchwright::transaction::TransactionWriter;
use batchwright::{Config, Transaction, TransactionError, TransactionalProducer};

use super::format::LineFormat;
use super::lines::Line;
use super::reading::{self, Lines, Stop};
use super::signals::Signals;
use crate::{Outcome, connection, counted, say};

/// The exit status that says not to run the command again without looking.
const OUTCOME_UNKNOWN: u8 = 3;

pub fn produce(config: &Config, arguments: &super::Arguments, format: LineFormat) -> Outcome {
    let producer = connection::connect_transactional(config, &arguments.topic)?;
    let transaction = producer.begin()?;
    let signals = Signals::catch("aborting, unless the commit has begun")?;
    let mut session = Session {
        transaction: &transaction,
        writer: transaction.lane(&arguments.topic),
        sync: arguments.sync,
        format,
        too_long: reading::too_long(config),
        lines: 0,
        records: 0,
    };
    let stop = reading::read(&mut session, config, arguments, &signals)?;
    let Session { lines, records, .. } = session;
    if let Some(stop) = &stop {
        stop.tell(lines);
    }
    // A signal may also have ended the input, by ending the program that wrote it.
    let signal = signals.received();
    if stop.is_some() || signal.is_some() {
        if let Err(error) = settle(transaction.abort(), &producer, config) {
            say(error);
        }
        say("nothing was committed");
        return Ok(signal.map_or(ExitCode::FAILURE, |number| ExitCode::from(128 + number)));
    }
    Ok(match settle(transaction.commit(), &producer, config) {
        Ok(()) => {
            say(format_args!("{} committed", counted(records, "record")));
            ExitCode::SUCCESS
        }
        Err(error) if error.may_be_committed() => {
            say(error);
            ExitCode::from(OUTCOME_UNKNOWN)
        }
        Err(error) => {
            say(format_args!("{error}\nnothing was committed"));
            ExitCode::FAILURE
        }
    })
}

/// Closes the producer before the outcome is reported, so that the report stays true.
fn settle(
    outcome: Result<(), TransactionError>,
    producer: &TransactionalProducer,
    config: &Config,
) -> Result<(), TransactionError> {
    if let Err(pending @ TransactionError::Pending(_)) = &outcome {
        say(format_args!(
            "{pending}; waiting for up to delivery.timeout.ms more"
        ));
    }
    connection::close_transactional(producer, config);
    match outcome {
        Err(TransactionError::Pending(ending)) => ending.wait(),
        outcome => outcome,
    }
}

struct Session<'t> {
    transaction: &'t Transaction,
    writer: TransactionWriter<'t, DefaultAccumulator, WithinLane>,
    sync: bool,
    format: LineFormat,
    too_long: String,
    /// The number of the latest line.
    lines: u64,
    records: u64,
}

impl Session<'_> {
    #[inline]
    fn send_line(&mut self, line: &Line<'_>) -> Result<(), Stop> {
        self.lines += 1;
        let mut headers = Vec::new();
        let record = match line {
            Line::Whole(line) => self.format.parse(line, &mut headers),
            Line::TooLong => Err(self.too_long.clone()),
        };
        let sent = match record {
            Ok(record) if self.sync => (self.writer.send(record).map_err(|it| it.to_string()))
                .and_then(|delivery| delivery.wait().map(drop).map_err(|it| it.to_string())),
            Ok(record) => self.writer.enqueue(record).map_err(|it| it.to_string()),
            Err(_) if line.is_blank() => return Ok(()),
            Err(fault) => Err(fault),
        };
        self.records += 1;
        sent.map_err(|cause| {
            say(format_args!("line {}: {cause}", self.lines));
            Stop::GaveUp
        })
    }
}

impl Lines for Session<'_> {
    fn send(&mut self, lines: &[Line<'_>]) -> Result<(), Stop> {
        lines.iter().try_for_each(|line| self.send_line(line))
    }

    fn pause(&mut self) -> Result<(), Stop> {
        self.transaction.check().map_err(|error| {
            say(error);
            Stop::GaveUp
        })
    }
}
