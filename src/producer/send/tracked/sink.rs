//! The sending half as a `Sink`.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use futures_sink::Sink;

use super::Refused;
use super::sender::{Slot, TrackedSender};
use crate::accumulator::{Accumulator, Delivery};
use crate::error::{Error, ErrorKind, Result};
use crate::producer::routing::Routed;
use crate::producer::send::delivery_outcome;
use crate::producer::send::job::Job;
use crate::producer::{DefaultAccumulator, OwnedRecord, Producer};

/// A [`TrackedSender`] as a [`Sink`] of owned records, each with its value.
///
/// Flushing waits until the producer has *accepted* every record; their results come in the stream.
/// Closing also ends the stream. An error hands back the record that was refused, with its value,
/// and the sink can go on. `SinkExt::send` fails only with its own record, while `feed` and
/// `forward` hear of a record that waited in vain when they bring the next. Flush after `feed`: like
/// any async send, a record that is woken and then not polled for five seconds is refused.
///
/// ```no_run
/// # async fn example(producer: batchwright::Producer) -> batchwright::Result<()> {
/// use batchwright::OwnedRecord;
/// use futures_util::{StreamExt, future, stream};
///
/// let (sender, results) = producer.tracked(10_000);
/// let rows = stream::iter(0..1_000_000).map(|row| Ok((OwnedRecord::new("orders", "shipped"), row)));
/// let reading = results.for_each(async |(row, result)| println!("row {row}: {result:?}"));
/// future::join(rows.forward(sender.into_sink()), reading).await.0?;
/// # Ok(()) }
/// ```
#[must_use = "a sink does nothing unless it is polled"]
pub struct TrackedSink<T, A: Accumulator = DefaultAccumulator> {
    stage: Stage<T>,
    sender: TrackedSender<T, A>,
}

/// Boxed, so that every `Result` on the way is small.
type Refusal<T> = Refused<Box<(OwnedRecord, T)>>;
type SlowSend = Pin<Box<dyn Future<Output = (OwnedRecord, Result<Delivery>)> + Send + Sync>>;

enum Stage<T> {
    Idle,
    /// A record has to wait for metadata, for memory or behind another.
    Waiting(SlowSend, T),
    Closed,
}

impl<T, A: Accumulator> TrackedSender<T, A> {
    /// The same sender as a [`Sink`].
    pub fn into_sink(self) -> TrackedSink<T, A> {
        TrackedSink {
            stage: Stage::Idle,
            sender: self,
        }
    }
}

async fn send_slowly<A: Accumulator>(
    producer: Producer<A>,
    owned: OwnedRecord,
    routed: Option<Routed>,
) -> (OwnedRecord, Result<Delivery>) {
    let (record, mut slot) = (owned.as_record(), None);
    let mut job = Job::of_one(&record, routed);
    let result = (producer.finish_async(owned.topic(), &mut job, &mut slot)).await;
    drop(job);
    (owned, delivery_outcome(slot, result))
}

impl<T, A: Accumulator> TrackedSink<T, A> {
    /// Whether the record that is about to be sent may be.
    #[cold]
    fn check_room(&mut self) -> Result<()> {
        let cx = Context::from_waker(Waker::noop());
        match (&self.stage, self.sender.tail.poll_room(&cx)) {
            (Stage::Closed, _) => Err(Error::new(ErrorKind::Closed, "the sink is closed")),
            (Stage::Idle, Poll::Ready(room)) => room,
            _ => panic!("start_send was called before poll_ready had succeeded"),
        }
    }
}

// No value is ever pinned.
impl<T, A: Accumulator> Unpin for TrackedSink<T, A> {}

impl<T, A: Accumulator> Sink<(OwnedRecord, T)> for TrackedSink<T, A> {
    type Error = Refusal<T>;

    #[inline]
    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Refusal<T>>> {
        ready!(self.as_mut().poll_flush(cx))?;
        if matches!(self.stage, Stage::Idle) && !self.sender.tail.has_room() {
            // An error is left for `start_send`, which has a record to hand back.
            let _ = ready!(self.sender.tail.poll_room(cx));
        }
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn start_send(mut self: Pin<&mut Self>, item: (OwnedRecord, T)) -> Result<(), Refusal<T>> {
        if !(matches!(self.stage, Stage::Idle) && self.sender.tail.has_room())
            && let Err(error) = self.check_room()
        {
            let unsent = Box::new(item);
            return Err(Refused { unsent, error });
        }
        let (sender, owned) = (&mut self.sender, &item.0);
        let (shared, mut slot) = (
            sender.producer.shared(),
            Slot::new(&mut sender.tail, item.1),
        );
        let route = sender.routes.get(shared, owned.topic());
        let Err(routed) = route.append_if_no_wait(shared, &owned.as_record(), &mut slot) else {
            sender.tail.wake_reader();
            return Ok(());
        };
        let value = slot.value.expect("its record was not accepted");
        let send = Box::pin(send_slowly(sender.producer.clone(), item.0, routed));
        self.stage = Stage::Waiting(send, value);
        // It takes its place in line now, so that no later send or resume comes before it.
        match self.poll_flush(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(result) => result,
            Poll::Pending => Ok(()),
        }
    }

    #[inline]
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Refusal<T>>> {
        let Stage::Waiting(send, _) = &mut self.stage else {
            return Poll::Ready(Ok(()));
        };
        let (record, result) = ready!(send.as_mut().poll(cx));
        let Stage::Waiting(_, value) = std::mem::replace(&mut self.stage, Stage::Idle) else {
            unreachable!("it has just been polled");
        };
        Poll::Ready(match result {
            Ok(delivery) => {
                self.sender.tail.push_delivery(value, delivery);
                self.sender.tail.wake_reader();
                Ok(())
            }
            Err(error) => {
                let unsent = Box::new((record, value));
                Err(Refused { unsent, error })
            }
        })
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Refusal<T>>> {
        let flushed = ready!(self.as_mut().poll_flush(cx));
        self.stage = Stage::Closed;
        self.sender.tail.end();
        Poll::Ready(flushed)
    }
}

impl<T, A: Accumulator> fmt::Debug for TrackedSink<T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TrackedSink").field(&self.sender).finish()
    }
}
