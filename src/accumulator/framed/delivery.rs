//! One item's result, of the user's own type.

use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use crate::accumulator::results::{Completion, Delivered};
use crate::accumulator::writer::{appended, delivery};
use crate::error::Result;

/// A batch's results.
pub(super) enum Outcomes<T> {
    All(T),
    Each(Vec<T>),
}

/// A successful append. Ignoring it costs nothing.
pub struct Appended<'w, T = ()>(
    pub(super) appended::Appended<'w>,
    pub(super) PhantomData<fn() -> T>,
);

impl<T> Appended<'_, T> {
    /// The item's result, to come.
    #[inline]
    pub fn delivery(&self) -> Delivery<T> {
        Delivery(self.0.delivery(), PhantomData)
    }

    /// Whether this append made a batch ready, for callers that take turns at draining. See
    /// [`filled_batch`](appended::Appended::filled_batch) of Kafka's appends.
    #[inline]
    pub fn filled_batch(&self) -> bool {
        self.0.filled_batch()
    }
}

/// The result of one item, to come: what the sink gave it, or why its batch failed. Await it on any
/// executor, [`wait`](Self::wait) for it, or give it a [callback](Self::on_result).
///
/// It holds no pool memory, and dropping it does not cancel the item.
#[must_use = "this is the item's only result"]
pub struct Delivery<T = ()>(delivery::Delivery, PhantomData<fn() -> T>);

impl<T: Clone + 'static> Delivery<T> {
    /// The result, if it has come.
    pub fn try_result(&self) -> Option<Result<T>> {
        self.0.try_result().map(|result| self.outcome(result))
    }

    /// Blocks until the result comes. Inside a callback, which must not wait, it returns
    /// [`WouldDeadlock`](crate::ErrorKind::WouldDeadlock) instead.
    pub fn wait(mut self) -> Result<T> {
        let result = self.0.block();
        self.outcome(result)
    }

    /// Blocks for up to `timeout`; `None` if the result is still to come.
    pub fn wait_timeout(&mut self, timeout: Duration) -> Option<Result<T>> {
        self.0
            .wait_timeout(timeout)
            .map(|result| self.outcome(result))
    }

    /// Calls `callback` with the result: on the thread that ends the batch, or here and now if that
    /// has already happened. A panic in it is contained.
    pub fn on_result(self, callback: impl FnOnce(Result<T>) + Send + 'static) {
        let index = self.0.index();
        self.0.on_result_in(move |completion, result| {
            callback(result.map(|_| outcome_in(completion, index)));
        });
    }

    fn outcome(&self, result: Result<Delivered>) -> Result<T> {
        let (completion, index) = self.0.place();
        result.map(|_| outcome_in(completion, index))
    }
}

fn outcome_in<T: Clone + 'static>(completion: &Completion, index: u32) -> T {
    let outcomes = completion.outcomes().and_then(|any| any.downcast_ref());
    match outcomes.expect("a batch is completed with results of its batcher's type") {
        Outcomes::All(outcome) => T::clone(outcome),
        Outcomes::Each(each) => {
            let position = completion.position_of(index).expect("it has a result");
            T::clone(&each[position as usize])
        }
    }
}

impl<T: Clone + 'static> Future for Delivery<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        Pin::new(&mut self.0)
            .poll(cx)
            .map(|result| self.outcome(result))
    }
}

impl<T> fmt::Debug for Appended<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<T> fmt::Debug for Delivery<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery").finish_non_exhaustive()
    }
}
