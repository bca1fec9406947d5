//! The one error type of the crate.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::{fmt, io};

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
    /// Kafka does not allow this topic name, or a stream's name is too long.
    InvalidTopic,
    /// The topic does not exist, or has been retired from the accumulator.
    UnknownTopic,
    /// The topic has no such partition.
    UnknownPartition,
    /// The buffer pool had no room, at once or within the time allowed.
    PoolFull,
    /// A result stream holds as many results as it may, and some must be read first.
    ResultsFull,
    /// The producer, accumulator or pool is closed, or a result stream has been dropped.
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
    /// The program aborted or dropped the record's transaction.
    Aborted,
    /// Another producer has taken the `transactional.id` over.
    Fenced,
    /// A batcher has as many streams in use as it may.
    TooManyStreams,
    /// A sink refused the item, or failed.
    Sink,
}

/// Why a call was refused or a record was not delivered. Cheap to clone.
///
/// The message is complete by itself. Where the cause is an error of the system, of TLS or of one of
/// your callbacks, [`source`](std::error::Error::source) gives that too, to downcast.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Arc<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    message: String,
    broker_code: Option<i16>,
    may_be_written: bool,
    /// Where the kind and the code would mislead.
    is_retriable: Option<bool>,
    source: Source,
}

/// It is only ever read, so no panic leaves it half changed. The message stands for it in comparisons.
#[derive(Default)]
struct Source(Option<AssertUnwindSafe<Arc<dyn std::error::Error + Send + Sync>>>);

impl Clone for Source {
    fn clone(&self) -> Self {
        Self(self.0.as_deref().cloned().map(AssertUnwindSafe))
    }
}

impl PartialEq for Source {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Source {}

/// Kafka's codes for a state that passes, such as an election or too few replicas, and for a
/// refused sequence or producer id, after which a producer numbers its records afresh.
const PASSING_CODES: [i16; 25] = [
    3, 5, 6, 7, 8, 9, 13, 14, 15, 16, 19, 20, 45, 47, 49, 51, 56, 59, 72, 74, 75, 78, 89, 100, 103,
];

impl Error {
    /// An error for records that were certainly not written.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details {
            kind,
            message: message.into(),
            broker_code: None,
            may_be_written: false,
            is_retriable: None,
            source: Source::default(),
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

    /// Attaches the underlying cause.
    #[must_use]
    pub fn with_source(
        mut self,
        source: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        Arc::make_mut(&mut self.0).source = Source(Some(AssertUnwindSafe(source.into().into())));
        self
    }

    /// Takes over the underlying cause of `other`.
    #[cfg(feature = "producer")]
    pub(crate) fn with_source_of(mut self, other: &Self) -> Self {
        Arc::make_mut(&mut self.0).source = other.0.source.clone();
        self
    }

    #[cfg(feature = "producer")]
    pub(crate) fn with_retriable(mut self, is_retriable: bool) -> Self {
        Arc::make_mut(&mut self.0).is_retriable = Some(is_retriable);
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

    /// `true` for "retry later": the same call may succeed once an outage or a shortage has passed.
    /// `false` for "never", until someone changes the record, the settings or the cluster, or resumes
    /// a stopped topic.
    ///
    /// Whether a retry could repeat the record is another question: see
    /// [`may_be_written`](Self::may_be_written).
    pub fn is_retriable(&self) -> bool {
        use ErrorKind::*;
        self.0.is_retriable.unwrap_or_else(|| match self.kind() {
            PoolFull | ResultsFull | TooManyStreams | Unreachable | TimedOut | UnknownTopic
            | Aborted => true,
            // With no code, the producer gave a batch up so as not to repeat or reorder it.
            Broker => (self.broker_code()).is_none_or(|code| PASSING_CODES.contains(&code)),
            Config | RecordTooLarge | InvalidRecord | InvalidTopic | UnknownPartition | Closed
            | Tls | Authentication | Authorization | Protocol | Corrupt | Spool | WouldDeadlock
            | Abandoned | Stopped | Fenced | Sink => false,
        })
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

/// It keeps an [`Error`] that was converted the other way. Any other may have come part way through a
/// write, so the result [may be written](Error::may_be_written).
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::*;
        error.downcast().unwrap_or_else(|error| {
            let kind = match error.kind() {
                TimedOut => ErrorKind::TimedOut,
                ConnectionRefused | ConnectionReset | ConnectionAborted | NotConnected
                | BrokenPipe | HostUnreachable | NetworkUnreachable | NetworkDown => {
                    ErrorKind::Unreachable
                }
                _ => ErrorKind::Sink,
            };
            Self::new(kind, error.to_string())
                .with_may_be_written(true)
                .with_source(error)
        })
    }
}

/// The [`Error`] is inside, to downcast.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        use ErrorKind::*;
        let cause = std::error::Error::source(&error).and_then(|it| it.downcast_ref());
        let kind = cause.map_or_else(
            || match error.kind() {
                PoolFull | ResultsFull | TooManyStreams => io::ErrorKind::WouldBlock,
                TimedOut => io::ErrorKind::TimedOut,
                Closed | Stopped => io::ErrorKind::BrokenPipe,
                Config | RecordTooLarge | InvalidRecord | InvalidTopic => {
                    io::ErrorKind::InvalidInput
                }
                UnknownTopic | UnknownPartition => io::ErrorKind::NotFound,
                Authentication | Authorization => io::ErrorKind::PermissionDenied,
                Protocol | Corrupt => io::ErrorKind::InvalidData,
                WouldDeadlock => io::ErrorKind::Deadlock,
                _ => io::ErrorKind::Other,
            },
            Self::kind,
        );
        // Callers repeat a call that was interrupted, which could repeat the item.
        match kind {
            io::ErrorKind::Interrupted => Self::other(error),
            kind => Self::new(kind, error),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&**self.0.source.0.as_deref()?)
    }
}
