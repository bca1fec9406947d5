//! Sending on a handle that has looked its topic up once.

use std::fmt;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::sync::Arc;

use super::deliveries::Deliveries;
use super::delivery_list::DeliveryList;
use super::job::Job;
use super::topic_sender::TopicSender;
use super::{PartlySent, bulk_outcome, delivery_outcome};
use crate::accumulator::{Accumulator, Delivery, Refusal, Scratch};
use crate::error::Result;
use crate::producer::report::marks::WriterMark;
use crate::producer::shared::Shared;
use crate::producer::{DefaultAccumulator, Producer};
use crate::record::Record;
use crate::sync::wait::Wait;

/// The fastest way to send: one thread's handle on one topic, from [`Producer::writer`].
///
/// Its methods are the [`Producer`]'s without the topic name, and mix freely with them. Clone it
/// for each thread. Like a clone of the producer, it keeps the producer running.
///
/// ```no_run
/// # use batchwright::{Config, Producer, Record};
/// let producer = Producer::new(Config::new("localhost:9092")?)?;
/// let mut clicks = producer.writer("clicks");
/// for page in ["/", "/pricing"] {
///     clicks.enqueue(Record::new(page))?;
/// }
/// producer.flush()?;
/// # Ok::<(), batchwright::Error>(())
/// ```
pub struct TopicWriter<A: Accumulator = DefaultAccumulator, Order = AcrossThreads> {
    sender: TopicSender<A>,
    scratch: Scratch,
    shared: Arc<Shared<A>>,
    producer: Producer<A>,
    mark: WriterMark,
    order: PhantomData<Order>,
}

/// A [`TopicWriter`] whose records **keep their order only among themselves**, from
/// [`Producer::lane`]. Any other handle's records, a clone's too, may pass them or be passed.
///
/// In return, a [`LaneAccumulator`](crate::accumulator::LaneAccumulator) gives it batches of its
/// own, so that threads do not slow one another. Use it when each key belongs to one thread.
///
/// ```no_run
/// # use batchwright::{Config, Producer, Record, accumulator::LaneAccumulator};
/// let config = Config::new("localhost:9092")?;
/// let producer = Producer::builder(config).accumulator::<LaneAccumulator>().build()?;
/// std::thread::scope(|scope| {
///     for sensor in ["north", "south"] {
///         let mut lane = producer.lane("readings");
///         scope.spawn(move || lane.enqueue(Record::new("21.5").key(sensor)).unwrap());
///     }
/// });
/// producer.flush()?;
/// # Ok::<(), batchwright::Error>(())
/// ```
pub type Lane<A = DefaultAccumulator> = TopicWriter<A, WithinLane>;

/// The order of a [`TopicWriter`]: a send comes after every send that has returned, on any thread.
#[derive(Debug)]
pub enum AcrossThreads {}

/// The order of a [`Lane`]: a send comes after that lane's earlier ones.
#[derive(Debug)]
pub enum WithinLane {}

impl<A: Accumulator> Producer<A> {
    /// A handle for sending to one topic from one thread. It never waits; the first send does.
    pub fn writer(&self, topic: &str) -> TopicWriter<A> {
        self.writer_on(TopicSender::new(self.shared(), topic), self.writer_mark())
    }

    /// As [`writer`](Self::writer), giving up order with other handles. Nothing else does that,
    /// whatever the accumulator.
    pub fn lane(&self, topic: &str) -> Lane<A> {
        self.writer_on(TopicSender::lane(self.shared(), topic), self.writer_mark())
    }

    pub(super) fn writer_mark(&self) -> WriterMark {
        self.marks.for_writer(&self.shared().ledger)
    }

    fn writer_on<Order>(&self, sender: TopicSender<A>, mark: WriterMark) -> TopicWriter<A, Order> {
        TopicWriter {
            sender,
            scratch: Scratch::new(self.shared().config.max_request_size),
            shared: self.shared().clone(),
            producer: self.clone(),
            mark,
            order: PhantomData,
        }
    }
}

impl<A: Accumulator, Order> TopicWriter<A, Order> {
    /// The topic's name.
    pub fn topic(&self) -> &str {
        &self.sender.routing.topic
    }

    /// See [`Producer::send`].
    #[inline]
    pub fn send(&mut self, record: Record<'_>) -> Result<Delivery> {
        (self.sender).send_for_delivery(&self.shared, &record, Wait::Block)
    }

    /// See [`Producer::try_send`].
    #[inline]
    pub fn try_send(&mut self, record: Record<'_>) -> Result<Delivery> {
        (self.sender).send_for_delivery(&self.shared, &record, Wait::Never)
    }

    /// See [`Producer::send_async`].
    pub async fn send_async(&mut self, record: Record<'_>) -> Result<Delivery> {
        let mut slot = None;
        let result = self
            .sender
            .send_one_async(&self.shared, &record, &mut slot)
            .await;
        delivery_outcome(slot, result)
    }

    /// See [`Producer::enqueue`].
    #[inline]
    pub fn enqueue(&mut self, record: Record<'_>) -> Result<()> {
        self.sender
            .send_one(&self.shared, &record, Wait::Block, &mut ())
    }

    /// See [`Producer::try_enqueue`].
    #[inline]
    pub fn try_enqueue(&mut self, record: Record<'_>) -> Result<()> {
        self.sender
            .send_one(&self.shared, &record, Wait::Never, &mut ())
    }

    /// See [`Producer::enqueue_async`].
    pub async fn enqueue_async(&mut self, record: Record<'_>) -> Result<()> {
        self.sender
            .send_one_async(&self.shared, &record, &mut ())
            .await
    }

    /// As [`send`](Self::send), with the value that `serialize` writes in place of the record's.
    ///
    /// Nothing is allocated once this writer's [`Scratch`] has grown to the values. A serialiser
    /// that fails, or writes more than `max.request.size`, has its record refused.
    ///
    /// ```no_run
    /// # use batchwright::{Config, Producer, Record};
    /// # let mut writer = Producer::new(Config::new("localhost:9092")?)?.writer("orders");
    /// let record = Record::default().key("order-17");
    /// writer.send_with(record, |out| serde_json::to_writer(out, &("shipped", 3)))?.wait()?;
    /// # Ok::<(), batchwright::Error>(())
    /// ```
    #[inline]
    pub fn send_with<E: Into<Refusal>>(
        &mut self,
        record: Record<'_>,
        serialize: impl FnOnce(&mut Scratch) -> Result<(), E>,
    ) -> Result<Delivery> {
        let record =
            (self.sender).with_value(&self.shared, record, self.scratch.fill(serialize))?;
        (self.sender).send_for_delivery(&self.shared, &record, Wait::Block)
    }

    /// As [`try_send`](Self::try_send), with a value as in [`send_with`](Self::send_with).
    #[inline]
    pub fn try_send_with<E: Into<Refusal>>(
        &mut self,
        record: Record<'_>,
        serialize: impl FnOnce(&mut Scratch) -> Result<(), E>,
    ) -> Result<Delivery> {
        let record =
            (self.sender).with_value(&self.shared, record, self.scratch.fill(serialize))?;
        (self.sender).send_for_delivery(&self.shared, &record, Wait::Never)
    }

    /// As [`send_async`](Self::send_async), with a value as in [`send_with`](Self::send_with).
    pub async fn send_with_async<E: Into<Refusal>>(
        &mut self,
        record: Record<'_>,
        serialize: impl FnOnce(&mut Scratch) -> Result<(), E>,
    ) -> Result<Delivery> {
        let (sender, shared, mut slot) = (&mut self.sender, &self.shared, None);
        let record = sender.with_value(shared, record, self.scratch.fill(serialize))?;
        let result = sender.send_one_async(shared, &record, &mut slot).await;
        delivery_outcome(slot, result)
    }

    /// As [`enqueue`](Self::enqueue), with a value as in [`send_with`](Self::send_with).
    #[inline]
    pub fn enqueue_with<E: Into<Refusal>>(
        &mut self,
        record: Record<'_>,
        serialize: impl FnOnce(&mut Scratch) -> Result<(), E>,
    ) -> Result<()> {
        let record =
            (self.sender).with_value(&self.shared, record, self.scratch.fill(serialize))?;
        (self.sender).send_one(&self.shared, &record, Wait::Block, &mut ())
    }

    /// See [`Producer::send_many`].
    pub fn send_many(
        &mut self,
        records: &[Record<'_>],
        mut deliveries: Option<&mut Vec<Delivery>>,
    ) -> Result<(), PartlySent> {
        self.send_job(records, Wait::Block, &mut deliveries)
    }

    /// As [`send_many`](Self::send_many). `list` gains each record that is accepted.
    pub fn send_many_into(
        &mut self,
        records: &[Record<'_>],
        list: &mut DeliveryList,
    ) -> Result<(), PartlySent> {
        self.send_job(records, Wait::Block, list)
    }

    /// See [`Producer::try_send_many`].
    pub fn try_send_many(
        &mut self,
        records: &[Record<'_>],
        mut deliveries: Option<&mut Vec<Delivery>>,
    ) -> Result<(), PartlySent> {
        self.send_job(records, Wait::Never, &mut deliveries)
    }

    /// See [`Producer::send_some_async`].
    pub async fn send_some_async(
        &mut self,
        records: &[Record<'_>],
        mut deliveries: Option<&mut Vec<Delivery>>,
    ) -> Result<usize> {
        let mut job = Job::new(records);
        poll_fn(|cx| (self.sender).poll_finish(&self.shared, &mut job, cx, &mut deliveries))
            .await?;
        Ok(job.accepted)
    }

    fn send_job(
        &mut self,
        records: &[Record<'_>],
        wait: Wait,
        deliveries: &mut impl Deliveries,
    ) -> Result<(), PartlySent> {
        let mut job = Job::new(records);
        let result = self.sender.finish(&self.shared, &mut job, wait, deliveries);
        bulk_outcome(&job, result)
    }
}

impl<A: Accumulator> Clone for TopicWriter<A> {
    fn clone(&self) -> Self {
        (self.producer).writer_on(
            TopicSender::new(&self.shared, self.topic()),
            self.mark.clone(),
        )
    }
}

impl<A: Accumulator> Clone for Lane<A> {
    fn clone(&self) -> Self {
        (self.producer).writer_on(
            TopicSender::lane(&self.shared, self.topic()),
            self.mark.clone(),
        )
    }
}

impl<A: Accumulator, Order> fmt::Debug for TopicWriter<A, Order> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TopicWriter")
            .field("topic", &self.topic())
            .finish_non_exhaustive()
    }
}
