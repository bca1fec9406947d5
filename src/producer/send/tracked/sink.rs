//! The sending half as a `Sink`.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use futures_sink::Sink;

use super::Refused;
use super::sender::{TrackedSender, ValueToQueue, leave_gap, ticket};
use crate::accumulator::{Accumulator, Delivery};
use crate::error::{Error, ErrorKind, Result};
use crate::producer::send::delivery_outcome;
use crate::producer::send::job::Job;
use crate::producer::send::topic_sender::Deferred;
use crate::producer::shared::routing::Routed;
use crate::producer::{DefaultAccumulator, OwnedRecord};
use crate::stops::Ticket;

/// A [`TrackedSender`] as a [`Sink`] of owned records, each with its value.
///
/// Flushing waits until the producer has *accepted* every record; their results come in the stream.
/// Closing also ends the stream. Flush after `feed`: a record that waits is an async send, which
/// holds up its partition while it is not polled. Once woken, it is refused after one such second
/// if others wait behind it.
///
/// Every record that it is given is accepted or handed back in an error, with its value. If one
/// waits and is then refused, the error comes from the flush or with the next record, and then has
/// both, in order, with the first one's cause. The sink can go on after an error.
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
    /// The next record's, from when `poll_ready` first made it wait.
    ticket: Option<Ticket>,
    sender: TrackedSender<T, A>,
}

type Unsent<T> = Refused<Vec<(OwnedRecord, T)>>;
type SlowSend = Pin<Box<dyn Future<Output = (OwnedRecord, Result<Delivery>)> + Send + Sync>>;

enum Stage<T> {
    Idle,
    /// A record has to wait for metadata, for memory or behind another.
    Waiting(SlowSend, T),
    /// It has waited in vain. An error from `poll_ready` would make the caller drop its next record.
    Refused(Unsent<T>),
    Closed,
}

impl<T, A: Accumulator> TrackedSender<T, A> {
    /// The same sender as a [`Sink`].
    pub fn into_sink(self) -> TrackedSink<T, A> {
        TrackedSink {
            stage: Stage::Idle,
            ticket: None,
            sender: self,
        }
    }
}

impl<T, A: Accumulator> TrackedSink<T, A> {
    #[inline(always)]
    fn is_ready(&mut self) -> bool {
        matches!(self.stage, Stage::Idle) && self.sender.tail.has_room()
    }

    /// Ready when no record waits.
    fn poll_waiting(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let Stage::Waiting(send, _) = &mut self.stage {
            let (record, result) = ready!(send.as_mut().poll(cx));
            let Stage::Waiting(_, value) = std::mem::replace(&mut self.stage, Stage::Idle) else {
                unreachable!("it has just been polled");
            };
            match result {
                Ok(delivery) => self.sender.tail.push_delivery(value, delivery),
                Err(error) => {
                    let unsent = vec![(record, value)];
                    self.stage = Stage::Refused(Refused { unsent, error });
                }
            }
            self.sender.tail.wake_reader();
        }
        Poll::Ready(())
    }

    fn take_refusal(&mut self) -> Result<(), Unsent<T>> {
        match std::mem::replace(&mut self.stage, Stage::Idle) {
            Stage::Refused(refusal) => return Err(refusal),
            other => self.stage = other,
        }
        Ok(())
    }

    /// Why it is not ready, though `poll_ready` has succeeded.
    fn obstacle(&mut self) -> Unsent<T> {
        if let Err(refusal) = self.take_refusal() {
            return refusal;
        }
        let room = self
            .sender
            .poll_room(&mut Context::from_waker(Waker::noop()));
        let error = match (&self.stage, room) {
            (Stage::Closed, _) => Error::new(ErrorKind::Closed, "the sink is closed"),
            (Stage::Idle, Poll::Ready(Err(error))) => error,
            _ => panic!("start_send was called before poll_ready had succeeded"),
        };
        let unsent = Vec::new();
        Refused { unsent, error }
    }

    #[cold]
    fn refuse(&mut self, item: (OwnedRecord, T)) -> Unsent<T> {
        let Refused { mut unsent, error } = self.obstacle();
        let ticket = (self.ticket.take()).or_else(|| ticket(self.sender.producer.shared()));
        let error = leave_gap(ticket.as_ref(), item.0.topic(), &item.0.as_record(), error);
        unsent.push(item);
        Refused { unsent, error }
    }

    #[cold]
    fn send_slowly(
        &mut self,
        (owned, value): (OwnedRecord, T),
        routed: Option<Routed>,
    ) -> Result<(), Unsent<T>> {
        let (producer, early) = (self.sender.producer.clone(), self.ticket.take());
        let is_early = early.is_some();
        let send = async move {
            let (record, mut slot) = (owned.as_record(), None);
            let mut job = Job::of_one(&record, routed);
            job.ticket = early;
            let result = (producer.finish_async(owned.topic(), &mut job, &mut slot)).await;
            // The caller may have given that wait up, and be sending again after a resume. Then the
            // stop that has barred this record would not bar the next.
            if let Err(error) = &result
                && is_early
                && error.kind() == ErrorKind::Stopped
                && let Some(now) = ticket(producer.shared())
            {
                now.leave_gap(owned.topic(), job.next_partition(), error);
            }
            drop(job);
            (owned, delivery_outcome(slot, result))
        };
        self.stage = Stage::Waiting(Box::pin(send), value);
        // It takes its place in line now, so that no later send or resume comes before it.
        let _ = self.poll_waiting(&mut Context::from_waker(Waker::noop()));
        self.take_refusal()
    }
}

// No value is ever pinned.
impl<T, A: Accumulator> Unpin for TrackedSink<T, A> {}

impl<T, A: Accumulator> Sink<(OwnedRecord, T)> for TrackedSink<T, A> {
    type Error = Unsent<T>;

    /// It never fails. An error is left for `start_send`, which has the record to hand back.
    #[inline]
    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Unsent<T>>> {
        if !self.is_ready() {
            if self.ticket.is_none() {
                self.ticket = ticket(self.sender.producer.shared());
            }
            ready!(self.poll_waiting(cx));
            if matches!(self.stage, Stage::Idle) {
                let _ = ready!(self.sender.poll_room(cx));
            }
        }
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn start_send(mut self: Pin<&mut Self>, item: (OwnedRecord, T)) -> Result<(), Unsent<T>> {
        if !self.is_ready() {
            return Err(self.refuse(item));
        }
        if self.ticket.is_some() {
            return self.send_slowly(item, None);
        }
        let (sender, owned) = (&mut self.sender, &item.0);
        let (shared, mut slot) = (
            sender.producer.shared(),
            ValueToQueue::new(&mut sender.tail, item.1),
        );
        let topic_sender = sender.senders.get(shared, owned.topic());
        let Err(Deferred(routed)) =
            topic_sender.append_if_no_wait(shared, &owned.as_record(), &mut slot)
        else {
            sender.tail.wake_reader();
            return Ok(());
        };
        let value = slot.value.expect("its record was not accepted");
        self.send_slowly((item.0, value), routed)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Unsent<T>>> {
        ready!(self.poll_waiting(cx));
        Poll::Ready(self.take_refusal())
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Unsent<T>>> {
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
