//! What `flush` and `close` return.

use std::fmt;
use std::sync::Arc;

use crate::error::{Error, ErrorKind};

/// The most causes that a message spells out. The report has them all.
const MAX_CAUSES_SHOWN: usize = 10;

/// How records have fared, as of a [`flush`](crate::Producer::flush) or [`close`](crate::Producer::close).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// Records that a broker has acknowledged since the producer was built.
    pub acknowledged: u64,
    /// With `acks=0`, which has no acknowledgements: records written to a broker that did not hang
    /// up on them, since the producer was built.
    pub sent: u64,
    /// Records synced to the spool, and not acknowledged then, since the producer was built.
    pub spooled: u64,
    /// The failures that the caller had not been told of, by topic and cause. Empty in an `Ok`.
    pub failures: Vec<Cause>,
}

/// One topic's records that failed with one kind of error.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cause {
    /// The latest such error. All had its kind, broker code and [`may_be_written`](Error::may_be_written).
    pub error: Error,
    /// How many records.
    pub records: u64,
    pub(crate) topic: Option<Arc<str>>,
}

impl Cause {
    /// Their topic. `None` if they are of several: past the first 10,000 topics and causes, or lost
    /// with a connection under `acks=0`.
    pub fn topic(&self) -> Option<&str> {
        self.topic.as_deref()
    }
}

impl Report {
    /// The number of records in [`failures`](Self::failures).
    pub fn failed(&self) -> u64 {
        self.failures.iter().map(|cause| cause.records).sum()
    }

    pub(crate) fn into_result(self, interrupted: Option<Error>) -> Result<Self, Undelivered> {
        match interrupted.or_else(|| Some(self.failures.first()?.error.clone())) {
            None => Ok(self),
            Some(first) => Err(Undelivered {
                report: self,
                first,
            }),
        }
    }
}

/// A flush or close found that records had failed, or could not wait for them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Undelivered {
    report: Report,
    first: Error,
}

impl Undelivered {
    /// The counts and causes.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// The kind of the first cause; [`WouldDeadlock`](ErrorKind::WouldDeadlock) for a call from a callback.
    pub fn kind(&self) -> ErrorKind {
        self.first.kind()
    }

    fn describe(&self) -> String {
        let failures = &self.report.failures;
        if failures.is_empty() {
            return self.first.message().into();
        }
        let describe = |cause: &Cause| {
            let topic = cause
                .topic()
                .map_or(String::new(), |topic| format!(" for {topic}"));
            format!("{}{topic} because {}", cause.records, cause.error)
        };
        let (shown, rest) = failures.split_at(failures.len().min(MAX_CAUSES_SHOWN));
        let mut causes: Vec<_> = shown.iter().map(describe).collect();
        if let more @ 1.. = rest.iter().map(|cause| cause.records).sum::<u64>() {
            causes.push(format!("and {more} for other topics or causes"));
        }
        let counted = match self.report.failed() {
            1 => format!("1 record was not delivered: {}", failures[0].error),
            failed => format!("{failed} records were not delivered: {}", causes.join("; ")),
        };
        match self.first == failures[0].error {
            true => counted,
            false => format!("{}, and {counted}", self.first.message()),
        }
    }
}

impl fmt::Display for Undelivered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe())
    }
}

impl std::error::Error for Undelivered {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.first.source()
    }
}

impl From<Undelivered> for Error {
    fn from(undelivered: Undelivered) -> Self {
        let any_written = undelivered
            .report
            .failures
            .iter()
            .any(|cause| cause.error.may_be_written());
        // A second flush would succeed, with the records still lost.
        undelivered
            .first
            .with_message(undelivered.describe())
            .with_may_be_written(any_written)
            .with_retriable(false)
    }
}
