//! Sending on a shared [`Producer`], by topic name.

use std::future::poll_fn;

use super::append::Mode;
use super::job::{Deliveries, Job};
use super::topic_sender::TopicSender;
use super::{PartlySent, bulk_outcome, delivery_outcome};
use crate::accumulator::{Accumulator, Delivery};
use crate::error::Result;
use crate::producer::Producer;
use crate::record::Record;

impl<A: Accumulator> Producer<A> {
    /// Accepts a record and returns its result to come. It blocks, for up to `max.block.ms`, only
    /// while the topic is unknown or the pool is full.
    ///
    /// The record's place in its partition is fixed on return. An `Err` here means that the record
    /// was refused, and will never be written.
    #[inline]
    pub fn send(&self, topic: &str, record: Record<'_>) -> Result<Delivery> {
        self.send_for_delivery(topic, &record, Mode::Block)
    }

    /// As [`send`](Self::send), but fails with [`PoolFull`](crate::ErrorKind::PoolFull) rather than
    /// wait or pass a send that waits. A record for a topic that is not known yet is accepted, and keeps its order.
    #[inline]
    pub fn try_send(&self, topic: &str, record: Record<'_>) -> Result<Delivery> {
        self.send_for_delivery(topic, &record, Mode::Try)
    }

    /// As [`send`](Self::send), waiting without blocking, on any executor. Safe to cancel: the
    /// record is accepted only if this future completes with `Ok`.
    ///
    /// Sends to one partition are accepted in the order of their first polls, however they wait. A
    /// future that is woken and then not polled for five seconds fails, so that the rest can go on.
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
        self.enqueue_one(topic, &record, Mode::Block)
    }

    /// [`try_send`](Self::try_send) with no result for the record.
    #[inline]
    pub fn try_enqueue(&self, topic: &str, record: Record<'_>) -> Result<()> {
        self.enqueue_one(topic, &record, Mode::Try)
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
        self.send_job(topic, records, Mode::Block, deliveries)
    }

    /// As [`send_many`](Self::send_many), with the patience of [`try_send`](Self::try_send).
    pub fn try_send_many(
        &self,
        topic: &str,
        records: &[Record<'_>],
        deliveries: Option<&mut Vec<Delivery>>,
    ) -> Result<(), PartlySent> {
        self.send_job(topic, records, Mode::Try, deliveries)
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
    fn send_for_delivery(&self, topic: &str, record: &Record<'_>, mode: Mode) -> Result<Delivery> {
        let shared = self.shared();
        self.with_route(
            topic,
            #[inline(always)]
            |route| route.send_for_delivery(shared, record, mode),
        )
    }

    #[inline(always)]
    fn enqueue_one(&self, topic: &str, record: &Record<'_>, mode: Mode) -> Result<()> {
        let shared = self.shared();
        self.with_route(
            topic,
            #[inline(always)]
            |route| route.send_one(shared, record, mode, &mut ()),
        )
    }

    async fn send_one_async(
        &self,
        topic: &str,
        record: &Record<'_>,
        results: &mut impl Deliveries,
    ) -> Result<()> {
        let shared = self.shared();
        match self.with_route(topic, |route| {
            route.append_if_no_wait(shared, record, results)
        }) {
            Ok(()) => Ok(()),
            Err(routed) => {
                // Boxed, so that the rare wait does not enlarge every send's future.
                let mut job = Box::new(Job::of_one(record, routed));
                self.finish_async(topic, &mut job, results).await
            }
        }
    }

    /// The task may move between threads, and uses the route of whichever polls it.
    pub(super) async fn finish_async<'r>(
        &'r self,
        topic: &str,
        job: &mut Job<'r>,
        results: &mut impl Deliveries,
    ) -> Result<()> {
        poll_fn(|cx| {
            self.with_route(topic, |route| {
                route.poll_finish(self.shared(), job, cx, results)
            })
        })
        .await
    }

    #[inline(always)]
    fn with_route<T>(&self, topic: &str, send: impl FnMut(&mut TopicSender<A>) -> T) -> T {
        (self.owner.thread_caches).with_route(self.shared(), topic, send)
    }

    fn send_job(
        &self,
        topic: &str,
        records: &[Record<'_>],
        mode: Mode,
        mut deliveries: Option<&mut Vec<Delivery>>,
    ) -> Result<(), PartlySent> {
        let (shared, mut job) = (self.shared(), Job::new(records));
        let result = self.with_route(topic, |route| {
            route.finish(shared, &mut job, mode, &mut deliveries)
        });
        bulk_outcome(&job, result)
    }
}
