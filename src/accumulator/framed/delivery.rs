//! One item's result, of the user's own type.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use crate::accumulator::batch::{Attempt, Hold};
use crate::accumulator::results::Success;
use crate::accumulator::writer::{appended, delivery};
use crate::error::Result;

/// A batch's results, unless all are `()` or all one error.
pub(super) enum Outcomes<T> {
    All(T),
    Each(Vec<Result<T>>),
}

/// A successful append. Ignoring it costs nothing.
pub struct Appended<'w, T = ()>(appended::Appended<'w>, PhantomData<fn() -> T>);

impl<'w, T> Appended<'w, T> {
    #[inline(always)]
    pub(super) fn new(hold: Option<&'w Hold>, attempt: Attempt) -> Self {
        Self(appended::Appended { hold, attempt }, PhantomData)
    }

    /// How many items were appended: one, or the leading part of a run.
    #[inline]
    pub fn count(&self) -> usize {
        self.0.count()
    }

    /// The result to come of the first, or only, item.
    #[inline]
    pub fn delivery(&self) -> Delivery<T> {
        Delivery(self.0.delivery(), PhantomData)
    }

    /// The result to come of each item.
    pub fn deliveries(&self) -> impl Iterator<Item = Delivery<T>> {
        self.0.deliveries().map(|it| Delivery(it, PhantomData))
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
        self.0.try_success().map(outcome)
    }

    /// Blocks until the result comes. Inside a callback, which must not wait, it returns
    /// [`WouldDeadlock`](crate::ErrorKind::WouldDeadlock) instead.
    pub fn wait(mut self) -> Result<T> {
        // A sink with no linger often answers in less time than a sleep and a wake-up take.
        let soon = crate::sync::yield_for(|| self.0.try_success());
        outcome(soon.unwrap_or_else(|| self.0.block()))
    }

    /// Blocks for up to `timeout`; `None` if the result is still to come.
    pub fn wait_timeout(&mut self, timeout: Duration) -> Option<Result<T>> {
        self.0.block_for(timeout).map(outcome)
    }

    /// Calls `callback` with the result: on the thread that ends the batch, or here and now if that
    /// has already happened. A panic in it is contained.
    pub fn on_result(self, callback: impl FnOnce(Result<T>) + Send + 'static) {
        self.0.call_back(|result| callback(outcome(result)));
    }
}

fn outcome<T: Clone + 'static>(result: Result<Success>) -> Result<T> {
    const OWN_TYPE: &str = "a batch is completed with results of its batcher's type";
    match result? {
        Success::Item(None, _) => Ok(T::clone((&() as &dyn Any).downcast_ref().expect(OWN_TYPE))),
        Success::Item(Some(outcomes), index) => match outcomes.downcast_ref().expect(OWN_TYPE) {
            Outcomes::All(outcome) => Ok(T::clone(outcome)),
            Outcomes::Each(each) => each[index as usize].clone(),
        },
        Success::Record(_) => unreachable!("{OWN_TYPE}"),
    }
}

impl<T: Clone + 'static> Future for Delivery<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        self.0.poll_success(cx).map(outcome)
    }
}

impl<T> fmt::Debug for Appended<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Appended")
            .field("count", &self.count())
            .finish()
    }
}

impl<T> fmt::Debug for Delivery<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery").finish_non_exhaustive()
    }
}
