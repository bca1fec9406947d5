//! The calls that transactions' handles leave for the I/O thread, and what they get back.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use super::inbox::Post;
use super::lifecycle::Lifecycle;
use super::promise::{self, Promise};
use crate::error::{Error, ErrorKind, Result};
use crate::sender::GroupOffsets;
use crate::sync::wait;

/// Why a transaction's call failed, by what to do next.
#[derive(Clone, Debug)]
pub enum TransactionError {
    /// `begin` ran out of time, and nothing has changed. Call it again.
    Retry(Error),
    /// A commit or an abort is taking longer than `max.block.ms`, and goes on. Wait for it again.
    Pending(Ending),
    /// The transaction will never be committed. Drop it, if you still have it, and begin another.
    Abort(Error),
    /// Another producer has taken the `transactional.id` over, or may have: the message says which.
    /// The transaction is not committed, and this producer can do no more. Stop: a new one would
    /// fence the other in turn.
    Fenced(Error),
    /// The commit may have happened, and there is no way left to ask. Sending the records again
    /// could repeat them. If the transaction had offsets, the group's offsets tell.
    Unknown(Error),
    /// The transaction is not committed, and this producer can do no more: it is closed, or the
    /// cluster refuses its settings or permissions.
    Fatal(Error),
    /// The program is in its own way, so repeating the call is no use. It has made a blocking call in
    /// a callback, or `begin` waits for a transaction that has been held, or leaked, for longer than
    /// `transaction.timeout.ms`.
    Stuck {
        /// Which of the two.
        cause: Error,
        /// The commit or abort that a callback has asked for. It goes on, and another thread can
        /// wait for it.
        ending: Option<Ending>,
    },
}

impl TransactionError {
    /// What went wrong. It is also the [`source`](std::error::Error::source).
    pub fn cause(&self) -> &Error {
        match self {
            Self::Pending(ending) => &ending.cause,
            Self::Retry(cause)
            | Self::Abort(cause)
            | Self::Fenced(cause)
            | Self::Unknown(cause)
            | Self::Fatal(cause)
            | Self::Stuck { cause, .. } => cause,
        }
    }

    /// Whether readers of committed records may come to see the transaction despite this error.
    pub fn may_be_committed(&self) -> bool {
        match self {
            Self::Pending(ending) => ending.is_commit,
            Self::Stuck { ending, .. } => ending.as_ref().is_some_and(|it| it.is_commit),
            other => matches!(other, Self::Unknown(_)),
        }
    }
}

impl fmt::Display for TransactionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self {
            Self::Retry(_) => "no transaction could begin yet",
            Self::Pending(ending) if ending.is_commit => "the commit is still under way",
            Self::Pending(_) => "the abort is still under way",
            Self::Abort(_) => "the transaction is aborted",
            Self::Fenced(_) => "this producer is fenced",
            Self::Unknown(_) => "the transaction may or may not be committed",
            Self::Fatal(_) => "this producer cannot go on",
            Self::Stuck { ending: None, .. } => "no transaction can begin",
            Self::Stuck { .. } if self.may_be_committed() => "the commit goes on unseen",
            Self::Stuck { .. } => "the abort goes on unseen",
        };
        write!(f, "{what}: {}", self.cause().message())
    }
}

impl std::error::Error for TransactionError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(TransactionError::cause(self))
    }
}

impl From<TransactionError> for Error {
    /// [`Error::may_be_written`] is then [`TransactionError::may_be_committed`].
    fn from(error: TransactionError) -> Self {
        let reworded = error.cause().with_message(error.to_string());
        let reworded = match error {
            TransactionError::Retry(_) | TransactionError::Abort(_) => reworded,
            _ => reworded.with_retriable(false),
        };
        reworded.with_may_be_written(error.may_be_committed())
    }
}

/// A commit or an abort that is under way. It goes on whether or not this is kept.
#[derive(Clone)]
pub struct Ending {
    transaction: Arc<TransactionState>,
    is_commit: bool,
    cause: Error,
}

impl Ending {
    /// Returns what the commit or abort would have, waiting up to `max.block.ms` more. Once that is
    /// known, every call returns it.
    pub fn wait(&self) -> Result<(), TransactionError> {
        wait::block_on(self.wait_async()).unwrap_or_else(|cause| {
            let ending = Some(self.clone());
            Err(TransactionError::Stuck { cause, ending })
        })
    }

    /// [`wait`](Self::wait), without blocking. Safe to cancel.
    pub async fn wait_async(&self) -> Result<(), TransactionError> {
        let transaction = &self.transaction;
        let late = match transaction.outcome.get() {
            Some(_) => None,
            None => transaction.ask(Call::Wait).await,
        };
        match (transaction.outcome.get(), late) {
            (Some(outcome), _) => {
                transaction.is_heard.get_or_init(|| ());
                outcome.clone()
            }
            (None, Some(late)) => Err(self.pending(late.cause().clone())),
            // The I/O thread ended before it saw the call.
            (None, None) => Err(transaction.transactions.closed()),
        }
    }

    fn pending(&self, cause: Error) -> TransactionError {
        TransactionError::Pending(Self {
            cause,
            ..self.clone()
        })
    }
}

impl fmt::Debug for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ending").field(&self.cause).finish()
    }
}

/// The callers' side of a producer's transactions.
pub(crate) struct TransactionCalls {
    post: Post<TransactionCall>,
    lifecycle: Arc<Lifecycle>,
    max_block: Duration,
    /// The producer has stopped, and the coordinator may still have its transaction open.
    pub left_open: OnceLock<Error>,
    /// A commit has failed with nobody waiting for it, and no call has said so yet.
    pub unheard: Mutex<Option<TransactionError>>,
}

pub(crate) type TransactionCall = (Arc<TransactionState>, Call);

/// Its caller reads the transaction's state once this is dropped. An answer says why there is nothing to read.
pub(crate) type Release = Promise<TransactionError>;

pub(crate) enum Call {
    Begin(Release),
    /// A send has been refused.
    SendRefused(Error),
    Commit(Vec<GroupOffsets>),
    Abort,
    /// For the outcome.
    Wait(Release),
}

/// One transaction, as its handle and the I/O thread both see it.
pub(crate) struct TransactionState {
    transactions: Arc<TransactionCalls>,
    pub has_begun: OnceLock<()>,
    /// Why it cannot be committed.
    pub failure: OnceLock<TransactionError>,
    pub outcome: OnceLock<Result<(), TransactionError>>,
    is_commit: OnceLock<()>,
    /// A caller has been given the outcome.
    is_heard: OnceLock<()>,
}

impl Drop for TransactionState {
    fn drop(&mut self) {
        let is_unheard = self.is_commit.get().is_some() && self.is_heard.get().is_none();
        let Some(Err(mut failure)) = self.outcome.take().filter(|_| is_unheard) else {
            return;
        };
        if let TransactionError::Abort(cause)
        | TransactionError::Fenced(cause)
        | TransactionError::Unknown(cause)
        | TransactionError::Fatal(cause) = &mut failure
        {
            let message = cause.message();
            let message = format!("an earlier commit, which nobody awaited, failed: {message}");
            *cause = cause.with_message(message);
        }
        tracing::warn!("{failure}");
        self.transactions.unheard.lock().get_or_insert(failure);
    }
}

impl TransactionState {
    fn post(self: &Arc<Self>, call: Call) {
        if self.transactions.lifecycle.check_process().is_ok() {
            (self.transactions.post)((self.clone(), call));
        }
    }

    async fn ask(self: &Arc<Self>, call: fn(Release) -> Call) -> Option<TransactionError> {
        let TransactionCalls {
            lifecycle,
            max_block,
            ..
        } = &*self.transactions;
        let (promise, reply) = promise::new();
        self.post(call(promise));
        let refusal = lifecycle.within(wait::deadline_after(*max_block), reply.get());
        (refusal.await).unwrap_or_else(|late| Some(TransactionError::Retry(late)))
    }
}

impl TransactionCalls {
    pub fn new(
        post: Post<TransactionCall>,
        lifecycle: Arc<Lifecycle>,
        max_block: Duration,
    ) -> Arc<Self> {
        Arc::new(Self {
            post,
            lifecycle,
            max_block,
            left_open: OnceLock::new(),
            unheard: Mutex::new(None),
        })
    }

    pub async fn begin(self: &Arc<Self>) -> Result<TransactionGuard, TransactionError> {
        let transaction = Arc::new(TransactionState {
            transactions: self.clone(),
            has_begun: OnceLock::new(),
            failure: OnceLock::new(),
            outcome: OnceLock::new(),
            is_commit: OnceLock::new(),
            is_heard: OnceLock::new(),
        });
        // Made first, so that a cancelled wait gives up its place or its turn.
        let guard = TransactionGuard { transaction };
        let refusal = guard.transaction.ask(Call::Begin).await;
        let unheard = self.unheard.lock().take();
        match (unheard, guard.transaction.has_begun.get()) {
            (Some(failure), _) => Err(failure),
            (None, Some(())) => Ok(guard),
            (None, None) => Err(refusal.unwrap_or_else(|| self.closed())),
        }
    }

    fn closed(&self) -> TransactionError {
        let refusal = self
            .lifecycle
            .check_process()
            .err()
            .or_else(|| self.lifecycle.refusal());
        let lost = || Error::new(ErrorKind::Abandoned, "the producer's I/O thread panicked");
        TransactionError::Fatal(refusal.unwrap_or_else(lost))
    }
}

/// The right to add to a transaction and to end it. Dropping it aborts, unless it has been ended.
pub(crate) struct TransactionGuard {
    transaction: Arc<TransactionState>,
}

impl TransactionGuard {
    #[inline(always)]
    pub fn check(&self) -> Result<(), TransactionError> {
        match self.transaction.failure.get() {
            None => Ok(()),
            Some(failure) => Err(failure.clone()),
        }
    }

    /// Makes a send, and rules a commit out unless it succeeds.
    #[inline(always)]
    pub fn watch<T>(&self, send: impl FnOnce() -> Result<T>) -> Result<T, TransactionError> {
        self.check()?;
        let unfinished = Unfinished(self);
        unfinished.finish(send())
    }

    pub async fn watch_async<T>(
        &self,
        send: impl Future<Output = Result<T>>,
    ) -> Result<T, TransactionError> {
        self.check()?;
        let unfinished = Unfinished(self);
        unfinished.finish(send.await)
    }

    #[cold]
    fn rule_out(&self, cause: Error) -> TransactionError {
        self.transaction.post(Call::SendRefused(cause.clone()));
        let failure = match cause.kind() {
            ErrorKind::Closed => TransactionError::Fatal(cause),
            _ => TransactionError::Abort(cause),
        };
        self.transaction.failure.get_or_init(|| failure).clone()
    }

    pub fn commit(self, offsets: Vec<GroupOffsets>) -> Ending {
        self.transaction.is_commit.get_or_init(|| ());
        self.transaction.post(Call::Commit(offsets));
        self.ending(true)
    }

    pub fn abort(self) -> Ending {
        self.ending(false)
    }

    fn ending(self, is_commit: bool) -> Ending {
        Ending {
            transaction: self.transaction.clone(),
            is_commit,
            cause: Error::new(ErrorKind::TimedOut, "it has only just been asked for"),
        }
    }
}

/// A send that is under way. It is dropped only by a panic or a cancellation, which leave a record
/// out as a refusal does.
struct Unfinished<'c>(&'c TransactionGuard);

impl Unfinished<'_> {
    #[inline(always)]
    fn finish<T>(self, sent: Result<T>) -> Result<T, TransactionError> {
        let guard = self.0;
        std::mem::forget(self);
        sent.map_err(|cause| guard.rule_out(cause))
    }
}

impl Drop for Unfinished<'_> {
    #[cold]
    fn drop(&mut self) {
        self.0.rule_out(match std::thread::panicking() {
            true => Error::new(ErrorKind::Abandoned, "a send panicked"),
            false => Error::new(ErrorKind::Aborted, "a send was cancelled"),
        });
    }
}

impl Drop for TransactionGuard {
    /// After a commit this changes nothing: only the first end counts.
    fn drop(&mut self) {
        self.transaction.post(Call::Abort);
    }
}
