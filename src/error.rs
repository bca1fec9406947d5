//! The one error type of the crate.

use std::fmt;
use std::sync::Arc;

/// A `Result` whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for matching. The [`Error`]'s message has the details.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is unknown, malformed, or contradicts another.
    Config,
    /// The record can never fit the pool, a request, or the topic's size limit.
    RecordTooLarge,
    /// The record is not acceptable: a negative timestamp, or a null key on a compacted topic.
    InvalidRecord,
    /// Kafka does not allow this topic name.
    InvalidTopic,
    /// The topic does not exist, or has been retired from the accumulator.
    UnknownTopic,
    /// The topic has no such partition.
    UnknownPartition,
    /// The buffer pool had no room, at once or within the time allowed.
    PoolFull,
    /// The producer, accumulator or pool is closed.
    Closed,
    /// No broker could be reached.
    Unreachable,
    /// A time limit passed.
    TimedOut,
    /// The TLS handshake failed, or only one side speaks TLS.
    Tls,
    /// The broker refused the credentials or the SASL mechanism.
    Authentication,
    /// The broker denied access to the topic or the cluster.
    Authorization,
    /// The peer's reply is not Kafka's protocol, or no version of it is common to both sides.
    Protocol,
    /// The broker refused the batch for another reason; see [`Error::broker_code`].
    Broker,
    /// The bytes are not a valid record batch or codec stream.
    Corrupt,
    /// The spool directory cannot be used.
    Spool,
    /// A callback tried to wait for work that its own thread has to do.
    WouldDeadlock,
    /// The batch was dropped with no result, or the thread that held it panicked.
    Abandoned,
    /// With `stop.on.failure`, an earlier record of the partition has failed, so this one was not
    /// sent. The topic takes records again once it is resumed.
    Stopped,
}

/// Why a call was refused or a record was not delivered. Cheap to clone.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Arc<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    message: String,
    broker_code: Option<i16>,
    may_be_written: bool,
}

impl Error {
    /// An error for records that were certainly not written.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details {
            kind,
            message: message.into(),
            broker_code: None,
            may_be_written: false,
        }))
    }

    /// Attaches the error code that a broker sent.
    #[must_use]
    pub fn with_broker_code(mut self, code: i16) -> Self {
        Arc::make_mut(&mut self.0).broker_code = Some(code);
        self
    }

    /// States whether the records may be in the log despite this error.
    #[must_use]
    pub fn with_may_be_written(mut self, may_be_written: bool) -> Self {
        Arc::make_mut(&mut self.0).may_be_written = may_be_written;
        self
    }

    /// The same error in other words.
    #[cfg(feature = "producer")]
    pub(crate) fn with_message(&self, message: String) -> Self {
        let mut reworded = self.clone();
        Arc::make_mut(&mut reworded.0).message = message;
        reworded
    }

    /// The same error as another kind.
    #[cfg(feature = "producer")]
    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        Arc::make_mut(&mut self.0).kind = kind;
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause in words, without the note on whether the record may have been written.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Kafka's error code, if a broker sent one.
    pub fn broker_code(&self) -> Option<i16> {
        self.0.broker_code
    }

    /// If `true`, the record may be in the log, so sending it again could repeat it.
    pub fn may_be_written(&self) -> bool {
        self.0.may_be_written
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        if self.may_be_written() {
            f.write_str(" (it may have been written)")?;
        }
        Ok(())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}
