//! What a sink is given, and what it says.

use std::fmt;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use bytes::Bytes;

use crate::accumulator::framed::batch::Wrapped;
use crate::accumulator::framed::framing::Framing;
use crate::accumulator::scratch::Refusal;
use crate::accumulator::topics::partition::TopicPartition;
use crate::error::{Error, ErrorKind, Result};
use crate::sync::wait;

/// One batch, for a sink to send. Its memory returns to the pool when this and its `Bytes` are gone.
pub struct Request<F> {
    pub(super) stream: TopicPartition,
    pub(super) wrapped: Wrapped,
    pub(super) item_count: u32,
    pub(super) attempt: u32,
    pub(super) framing: PhantomData<fn() -> F>,
}

impl<F: Framing> Request<F> {
    /// The stream that it is for.
    pub fn stream(&self) -> &str {
        self.stream.topic()
    }

    /// The whole batch, header and trailer included. Cloning them copies nothing.
    pub fn bytes(&self) -> &Bytes {
        &self.wrapped.bytes
    }

    /// The number of items, at least one.
    pub fn item_count(&self) -> u32 {
        self.item_count
    }

    /// Its items as they were appended, in order. The framing must [keep](Framing::KEEPS_ITEMS) them.
    pub fn items(&self) -> impl Iterator<Item = &[u8]> {
        let Wrapped {
            bytes,
            body,
            boundaries,
        } = &self.wrapped;
        boundaries.items::<F>(&bytes[body.clone()])
    }

    /// 1, and one more for each retry.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }
}

impl<F: Framing> fmt::Debug for Request<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("stream", &self.stream())
            .field("items", &self.item_count)
            .field("attempt", &self.attempt)
            .finish_non_exhaustive()
    }
}

/// What a sink knows to have happened. If it does not know, it returns an error instead, and the items
/// then [may be written](Error::may_be_written).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reply<T = ()> {
    /// Written. Each item gets this result.
    Done(T),
    /// Not written, for this cause, which may pass. It is sent again after the backoff.
    Retry(String),
    /// Not written, and the server has said when to try again. It is sent no sooner than that, nor than the backoff.
    RetryAfter(Duration),
    /// Not written. It is halved, and the halves are sent in order. A lone item fails as
    /// [`RecordTooLarge`](ErrorKind::RecordTooLarge).
    TooLarge,
    /// Not written, for this cause, which will not pass. The items fail as [`Sink`](ErrorKind::Sink).
    Reject(String),
    /// One of the others for each item, in order. Those to retry go before the stream's next batch.
    Each(Vec<Reply<T>>),
}

/// How a send ended.
pub(super) enum Ending<T> {
    Replied(Reply<T>),
    /// It failed or ran out of time, and may be written.
    InDoubt(Error),
    /// It may be written too, but a retry would be no wiser.
    Panicked,
}

impl<T> Ending<T> {
    /// The error's `Display` is the user's code, so call this inside [`catching`].
    pub fn of(returned: Result<Reply<T>, Refusal>) -> Self {
        returned.map_or_else(
            |cause| {
                Self::InDoubt(Error::new(ErrorKind::Sink, cause.to_string()).with_source(cause))
            },
            Self::Replied,
        )
    }
}

/// Runs a sink's code, which unlike a callback may block. The panic hook has reported any panic.
pub(super) fn catching<R>(code: impl FnOnce() -> R) -> Option<R> {
    (catch_unwind(AssertUnwindSafe(code)).map_err(|payload| wait::isolate(|| drop(payload)))).ok()
}
