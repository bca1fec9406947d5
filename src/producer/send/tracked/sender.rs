//! The sending half.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use super::Refused;
use super::queue::Tail;
use crate::accumulator::{Accumulator, Appended, Delivery};
use crate::error::{Error, ErrorKind, Result};
use crate::producer::report::marks::WriterMark;
use crate::producer::send::by_topic::SendersByTopic;
use crate::producer::send::deliveries::Deliveries;
use crate::producer::send::job::Job;
use crate::producer::shared::Shared;
use crate::producer::{DefaultAccumulator, Producer};
use crate::record::Record;
use crate::stops::Ticket;
use crate::sync::wait::{self, Wait};

/// Sends records whose results go to a [`ResultStream`](super::ResultStream), from
/// [`Producer::tracked`]. Its records keep their order with the producer's other sends, from when
/// the stream has room for them.
///
/// Like a clone of the producer, it keeps the producer running. Drop it to end the stream.
pub struct TrackedSender<T, A: Accumulator = DefaultAccumulator> {
    // First, so that the stream can end while a last handle's drop waits for deliveries.
    pub(super) tail: Tail<T>,
    /// Its own, which spares each record the lock on its thread's.
    pub(super) senders: SendersByTopic<A>,
    pub(super) producer: Producer<A>,
    /// Made at the first wait for room, which a close must end.
    closing: Option<Pin<Box<dyn Future<Output = Error> + Send + Sync>>>,
    _mark: WriterMark,
}

impl<T, A: Accumulator> TrackedSender<T, A> {
    pub(super) fn new(producer: &Producer<A>, tail: Tail<T>) -> Self {
        Self {
            tail,
            senders: SendersByTopic::default(),
            producer: producer.clone(),
            closing: None,
            _mark: producer.writer_mark(),
        }
    }

    /// Ready when a record may be sent, or never will be.
    pub(super) fn poll_room(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let lifecycle = &self.producer.shared().lifecycle;
        lifecycle.check_open()?;
        let Poll::Pending = self.tail.poll_room(cx)? else {
            return Poll::Ready(Ok(()));
        };
        let closing = self.closing.get_or_insert_with(|| {
            let lifecycle = lifecycle.clone();
            Box::pin(async move { lifecycle.closing().await })
        });
        let error = ready!(closing.as_mut().poll(cx));
        self.closing = None;
        Poll::Ready(Err(error))
    }

    /// As [`Producer::enqueue`], with `value` to come back in the stream. If the stream is full, it
    /// first blocks for up to `max.block.ms` for results to be read, and then fails with
    /// [`ResultsFull`](ErrorKind::ResultsFull).
    #[inline]
    pub fn enqueue(&mut self, topic: &str, record: Record<'_>, value: T) -> Result<(), Refused<T>> {
        self.send(topic, &record, value, Wait::Block)
    }

    /// As [`Producer::try_enqueue`]. If the stream is full, it fails with
    /// [`ResultsFull`](ErrorKind::ResultsFull).
    #[inline]
    pub fn try_enqueue(
        &mut self,
        topic: &str,
        record: Record<'_>,
        value: T,
    ) -> Result<(), Refused<T>> {
        self.send(topic, &record, value, Wait::Never)
    }

    /// As [`Producer::enqueue_async`]. If the stream is full, it first waits for results to be
    /// read or the producer to be closed, with no time limit. A future that is dropped has accepted nothing, and drops `value`.
    pub async fn enqueue_async(
        &mut self,
        topic: &str,
        record: Record<'_>,
        value: T,
    ) -> Result<(), Refused<T>> {
        let mut waited = None;
        if !self.tail.has_room() {
            let ticket = ticket(self.producer.shared());
            waited = Some((poll_fn(|cx| self.poll_room(cx)).await, ticket));
        }
        let (shared, mut slot) = (
            self.producer.shared(),
            ValueToQueue::new(&mut self.tail, value),
        );
        let sender = self.senders.get(shared, topic);
        let result = match waited {
            None => sender.send_one_async(shared, &record, &mut slot).await,
            Some((Ok(()), ticket)) => {
                // Boxed, so that the wait does not enlarge every send's future.
                let mut job = Box::new(Job::of_one(&record, None));
                job.ticket = ticket;
                poll_fn(|cx| sender.poll_finish(shared, &mut job, cx, &mut slot)).await
            }
            Some((Err(error), ticket)) => Err(leave_gap(ticket.as_ref(), topic, &record, error)),
        };
        slot.finish(result)
    }

    #[inline(always)]
    fn send(
        &mut self,
        topic: &str,
        record: &Record<'_>,
        value: T,
        wait: Wait,
    ) -> Result<(), Refused<T>> {
        if !self.tail.has_room() {
            return self.send_after_room(topic, record, value, wait);
        }
        let (shared, mut slot) = (
            self.producer.shared(),
            ValueToQueue::new(&mut self.tail, value),
        );
        let result = (self.senders.get(shared, topic)).send_one(shared, record, wait, &mut slot);
        slot.finish(result)
    }

    #[cold]
    fn send_after_room(
        &mut self,
        topic: &str,
        record: &Record<'_>,
        value: T,
        wait: Wait,
    ) -> Result<(), Refused<T>> {
        let ticket = ticket(self.producer.shared());
        let room = self.wait_for_room(wait);
        let (shared, mut slot) = (
            self.producer.shared(),
            ValueToQueue::new(&mut self.tail, value),
        );
        let result = match room {
            Ok(()) => {
                let mut job = Job::of_one(record, None);
                job.ticket = ticket;
                (self.senders.get(shared, topic)).finish(shared, &mut job, wait, &mut slot)
            }
            Err(error) => Err(leave_gap(ticket.as_ref(), topic, record, error)),
        };
        slot.finish(result)
    }

    fn wait_for_room(&mut self, wait: Wait) -> Result<()> {
        let limit = self.producer.shared().config.max_block;
        let mut patience = "this call does not wait".into();
        if wait == Wait::Block {
            let deadline = wait::deadline_after(limit);
            if let Some(room) = wait::block_until(deadline, |cx| self.poll_room(cx))? {
                return room;
            }
            patience = format!("none was read within max.block.ms ({limit:?})");
        }
        // The reader may have made room, and too little to wake a sender for.
        if let Poll::Ready(room) = self.poll_room(&mut Context::from_waker(Waker::noop())) {
            return room;
        }
        let capacity = self.tail.capacity();
        let message = format!(
            "the result stream's capacity is {capacity}, that many results are unread, and {patience}"
        );
        Err(Error::new(ErrorKind::ResultsFull, message))
    }
}

impl<T, A: Accumulator> fmt::Debug for TrackedSender<T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TrackedSender")
            .field("capacity", &self.tail.capacity())
            .finish_non_exhaustive()
    }
}

/// With `stop.on.failure`. A send takes it before it waits for room, so that it cannot come out on
/// the far side of a resume, ahead of the records that have failed.
pub(super) fn ticket<A>(shared: &Shared<A>) -> Option<Ticket> {
    shared.ledger.stops.as_ref().map(|stops| stops.ticket())
}

/// With `stop.on.failure`, no later record may pass one that never reached the producer.
pub(super) fn leave_gap(
    ticket: Option<&Ticket>,
    topic: &str,
    record: &Record<'_>,
    error: Error,
) -> Error {
    ticket.inspect(|it| it.leave_gap(topic, record.partition, &error));
    error
}

/// Moves the value into the queue when its record is accepted.
pub(super) struct ValueToQueue<'t, T> {
    tail: &'t mut Tail<T>,
    pub value: Option<T>,
}

impl<'t, T> ValueToQueue<'t, T> {
    #[inline(always)]
    pub fn new(tail: &'t mut Tail<T>, value: T) -> Self {
        let value = Some(value);
        Self { tail, value }
    }

    #[inline(always)]
    fn finish(self, result: Result<()>) -> Result<(), Refused<T>> {
        self.tail.wake_reader();
        result.map_err(|error| Refused {
            unsent: self
                .value
                .expect("a refused record has not taken its value"),
            error,
        })
    }
}

impl<T> Deliveries for ValueToQueue<'_, T> {
    fn wanted(&self) -> bool {
        true
    }

    #[inline(always)]
    fn add(&mut self, appended: &Appended<'_>) {
        if let Some(value) = self.value.take() {
            self.tail.push(value, appended);
        }
    }

    fn add_delivery(&mut self, delivery: Option<Delivery>) {
        if let Some((value, delivery)) = self.value.take().zip(delivery) {
            self.tail.push_delivery(value, delivery);
        }
    }
}
