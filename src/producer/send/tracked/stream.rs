//! The reading half.

use std::fmt;
use std::pin::Pin;
use std::sync::mpsc::TryRecvError;
use std::task::{Context, Poll, Waker};

use futures_core::Stream;

use super::queue::Head;
use crate::accumulator::Delivered;
use crate::error::Result;
use crate::sync::wait;

/// Each value that a [`TrackedSender`](super::TrackedSender) took, with its record's result, in the
/// order of the sends. It is a [`Stream`] for any executor, and is safe to cancel.
///
/// It ends when the sender is gone and every result has been read. Dropping it cancels no record,
/// and makes the sender refuse new ones.
#[must_use = "the sender refuses records once this is dropped"]
pub struct ResultStream<T>(Head<T>);

impl<T> ResultStream<T> {
    pub(super) fn new(head: Head<T>) -> Self {
        Self(head)
    }

    /// The next result, without waiting.
    ///
    /// # Errors
    /// `Empty` if it has yet to come, and `Disconnected` at the stream's end.
    #[inline]
    pub fn try_recv(&mut self) -> Result<(T, Result<Delivered>), TryRecvError> {
        match Pin::new(self).poll_next(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(next) => next.ok_or(TryRecvError::Disconnected),
            Poll::Pending => Err(TryRecvError::Empty),
        }
    }

    /// The results, blocking for each.
    ///
    /// A callback must not wait. There, a result that has not come is given as
    /// [`WouldDeadlock`](crate::ErrorKind::WouldDeadlock), and the iterator ends with the last send so far.
    pub fn blocking_iter(&mut self) -> impl Iterator<Item = (T, Result<Delivered>)> {
        std::iter::from_fn(|| self.0.pop_usual_or(Some, wait_for_next))
    }
}

#[inline(never)]
fn wait_for_next<T>(head: &mut Head<T>) -> Option<(T, Result<Delivered>)> {
    // Tried first, as blocking allocates.
    match head.poll_pop(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(next) => next,
        Poll::Pending => wait::block(|cx| head.poll_pop(cx))
            .unwrap_or_else(|error| head.pop_with(Err(error.with_may_be_written(true)))),
    }
}

// No value is ever pinned.
impl<T> Unpin for ResultStream<T> {}

impl<T> Stream for ResultStream<T> {
    type Item = (T, Result<Delivered>);

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        (self.0).pop_usual_or(|next| Poll::Ready(Some(next)), |head| head.poll_pop(cx))
    }
}

impl<T> fmt::Debug for ResultStream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResultStream").finish_non_exhaustive()
    }
}
