//! Sending on a shared [`Producer`], by topic name.

use std::future::poll_fn;

use super::deliveries::Deliveries;
use super::job::Job;
use super::topic_sender::TopicSender;
use super::{PartlySent, bulk_outcome, delivery_outcome};
use crate::accumulator::{Accumulator, Delivery};
use crate::error::Result;
use crate::producer::Producer;
use crate::record::Record;
use crate::sync::wait::Wait;

impl<A: Accumulator> Producer<A> {
    /// Accepts a record and returns its result to come. It blocks, for up to `max.block.ms`, only
    /// while the topic is unknown or the pool is full.
    ///
    /// The record's place in its partition is fixed on return. An `Err` here means that the record
    /// was refused, and will never be written.
    #[inline]
    pub fn send(&self, topic: &str, record: Record<'_>) -> Result<Delivery> {
        self.send_for_delivery(topic, &record, Wait::Block)
    }

    /// As [`send`](Self::send), but fails with [`PoolFull`](crate::ErrorKind::PoolFull) rather than
    /// wait or pass a send that waits. A record for a topic that is not known yet is accepted, and keeps its order.
    #[inline]
    pub fn try_send(&self, topic: &str, record: Record<'_>) -> Result<Delivery> {
        self.send_for_delivery(topic, &record, Wait::Never)
    }

    /// As [`send`](Self::send), waiting without blocking, on any executor. Safe to cancel: the
    /// record is accepted only if this future completes with `Ok`.
    ///
    /// With room in the pool it is ready at its first poll. A record for a topic or partition that is
    /// not known yet is accepted and keeps its order, so an error about those comes with its result.
    ///
    /// Sends to one partition are accepted in the order of their first polls. One that has to wait for
    /// memory, is woken, and is then not polled for a second fails if others wait behind it.
    ///
    /// ```no_run
    /// # async fn example(producer: batchwright::Producer) -> batchwright::Result<()> {
    /// let accepted = producer.send_async("orders", batchwright::Record::new("shipped")).await?;
    /// let acknowledged = accepted.await?;
    /// # Ok(()) }
    /// ```
    pub async fn send_async(&self, topic: &str, record: Record<'_>) -> Result<Delivery> {
        let mut slot = None;
        let result = self.send_one_async(topic, &record, &mut slot).await;
        delivery_outcome(slot, result)
    }

    /// As [`send`](Self::send), with no result for the record and so no cost for one. If it fails,
    /// [`flush`](Self::flush), [`close`](Self::close) and the
    /// [batch handler](crate::ProducerBuilder::on_batch) say so.
    #[inline]
    pub fn enqueue(&self, topic: &str, record: Record<'_>) -> Result<()> {
        self.enqueue_one(topic, &record, Wait::Block)
    }

    /// [`try_send`](Self::try_send) with no result for the record.
    #[inline]
    pub fn try_enqueue(&self, topic: &str, record: Record<'_>) -> Result<()> {
        self.enqueue_one(topic, &record, Wait::Never)
    }

    /// [`send_async`](Self::send_async) with no result for the record.
    pub async fn enqueue_async(&self, topic: &str, record: Record<'_>) -> Result<()> {
        self.send_one_async(topic, &record, &mut ()).await
    }

    /// Accepts records in order, stopping at the first that is refused. Neighbours bound for one
    /// partition are appended as a run, which is faster than one by one. Each may wait for up to
    /// `max.block.ms`. If `deliveries` is given, it gains one for each record accepted.
    pub fn send_many(
        &self,
        topic: &str,
        records: &[Record<'_>],
        deliveries: Option<&mut Vec<Delivery>>,
    ) -> Result<(), PartlySent> {
        self.send_job(topic, records, Wait::Block, deliveries)
    }

    /// As [`send_many`](Self::send_many), with the patience of [`try_send`](Self::try_send).
    pub fn try_send_many(
        &self,
        topic: &str,
        records: &[Record<'_>],
        deliveries: Option<&mut Vec<Delivery>>,
    ) -> Result<(), PartlySent> {
        self.send_job(topic, records, Wait::Never, deliveries)
    }

    /// Accepts one or more leading records, waiting without blocking, and returns how many. Call it
    /// again with the rest. It returns early rather than wait with records accepted, which makes it
    /// safe to cancel: a dropped future has accepted none.
    ///
    /// ```no_run
    /// # async fn example(producer: batchwright::Producer, records: &[batchwright::Record<'_>]) -> batchwright::Result<()> {
    /// let mut rest = records;
    /// while !rest.is_empty() {
    ///     rest = &rest[producer.send_some_async("orders", rest, None).await?..];
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn send_some_async(
        &self,
        topic: &str,
        records: &[Record<'_>],
        mut deliveries: Option<&mut Vec<Delivery>>,
    ) -> Result<usize> {
        let mut job = Job::new(records);
        self.finish_async(topic, &mut job, &mut deliveries).await?;
        Ok(job.accepted)
    }

    #[inline(always)]
    fn send_for_delivery(&self, topic: &str, record: &Record<'_>, wait: Wait) -> Result<Delivery> {
        let shared = self.shared();
        self.with_sender(
            topic,
            #[inline(always)]
            |sender| sender.send_for_delivery(shared, record, wait),
        )
    }

    #[inline(always)]
    fn enqueue_one(&self, topic: &str, record: &Record<'_>, wait: Wait) -> Result<()> {
        let shared = self.shared();
        self.with_sender(
            topic,
            #[inline(always)]
            |sender| sender.send_one(shared, record, wait, &mut ()),
        )
    }

    async fn send_one_async(
        &self,
        topic: &str,
        record: &Record<'_>,
        results: &mut impl Deliveries,
    ) -> Result<()> {
        let shared = self.shared();
        let job = self.with_sender(
            topic,
            #[inline(always)]
            |sender| sender.append_or_job(shared, record, results),
        );
        match job {
            None => Ok(()),
            Some(mut job) => self.finish_async(topic, &mut job, results).await,
        }
    }

    /// The task may move between threads, and uses the sender of whichever polls it.
    pub(super) async fn finish_async<'r>(
        &'r self,
        topic: &str,
        job: &mut Job<'r>,
        results: &mut impl Deliveries,
    ) -> Result<()> {
        poll_fn(|cx| {
            self.with_sender(topic, |sender| {
                sender.poll_finish(self.shared(), job, cx, results)
            })
        })
        .await
    }

    #[inline(always)]
    fn with_sender<T>(&self, topic: &str, send: impl FnOnce(&mut TopicSender<A>) -> T) -> T {
        // On drop, so that the result is built in its place. A copy would stall on the stores that made it.
        let _note = NoteSend(self);
        (self.owner.thread_caches).with_sender(self.shared(), topic, send)
    }

    fn send_job(
        &self,
        topic: &str,
        records: &[Record<'_>],
        wait: Wait,
        mut deliveries: Option<&mut Vec<Delivery>>,
    ) -> Result<(), PartlySent> {
        let (shared, mut job) = (self.shared(), Job::new(records));
        let result = self.with_sender(topic, |sender| {
            sender.finish(shared, &mut job, wait, &mut deliveries)
        });
        bulk_outcome(&job, result)
    }
}

struct NoteSend<'p, A: Accumulator>(&'p Producer<A>);

impl<A: Accumulator> Drop for NoteSend<'_, A> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.marks.note_send(&self.0.shared().ledger);
    }
}
