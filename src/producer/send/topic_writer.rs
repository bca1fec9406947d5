//! Sending on a handle that has looked its topic up once.

use std::fmt;
use std::sync::Arc;

use super::job::{Job, Results};
use super::route::{Patience, Route};
use super::{PartlySent, bulk_outcome, delivery_outcome};
use crate::accumulator::{Accumulator, Delivery};
use crate::error::Result;
use crate::producer::shared::Shared;
use crate::producer::{DefaultAccumulator, Producer};
use crate::record::Record;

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
pub struct TopicWriter<A: Accumulator = DefaultAccumulator> {
    route: Route<A>,
    shared: Arc<Shared<A>>,
    producer: Producer<A>,
}

impl<A: Accumulator> Producer<A> {
    /// A handle for sending to one topic from one thread. It never waits; the first send does.
    pub fn writer(&self, topic: &str) -> TopicWriter<A> {
        TopicWriter {
            route: Route::new(self.shared(), topic),
            shared: self.shared().clone(),
            producer: self.clone(),
        }
    }
}

impl<A: Accumulator> TopicWriter<A> {
    /// The topic's name.
    pub fn topic(&self) -> &str {
        &self.route.routing.topic
    }

    /// See [`Producer::send`].
    #[inline]
    pub fn send(&mut self, record: Record<'_>) -> Result<Delivery> {
        let mut slot = None;
        let result = self
            .route
            .send_one(&self.shared, &record, Patience::Block, &mut slot);
        delivery_outcome(slot, result)
    }

    /// See [`Producer::try_send`].
    #[inline]
    pub fn try_send(&mut self, record: Record<'_>) -> Result<Delivery> {
        let mut slot = None;
        let result = self
            .route
            .send_one(&self.shared, &record, Patience::Try, &mut slot);
        delivery_outcome(slot, result)
    }

    /// See [`Producer::send_async`].
    pub async fn send_async(&mut self, record: Record<'_>) -> Result<Delivery> {
        let mut slot = None;
        let result = self.send_one_async(&record, &mut slot).await;
        delivery_outcome(slot, result)
    }

    /// See [`Producer::enqueue`].
    #[inline]
    pub fn enqueue(&mut self, record: Record<'_>) -> Result<()> {
        self.route
            .send_one(&self.shared, &record, Patience::Block, &mut ())
    }

    /// See [`Producer::try_enqueue`].
    #[inline]
    pub fn try_enqueue(&mut self, record: Record<'_>) -> Result<()> {
        self.route
            .send_one(&self.shared, &record, Patience::Try, &mut ())
    }

    /// See [`Producer::enqueue_async`].
    pub async fn enqueue_async(&mut self, record: Record<'_>) -> Result<()> {
        self.send_one_async(&record, &mut ()).await
    }

    /// See [`Producer::send_many`].
    pub fn send_many(
        &mut self,
        records: &[Record<'_>],
        deliveries: Option<&mut Vec<Delivery>>,
    ) -> Result<(), PartlySent> {
        self.send_job(records, Patience::Block, deliveries)
    }

    /// See [`Producer::try_send_many`].
    pub fn try_send_many(
        &mut self,
        records: &[Record<'_>],
        deliveries: Option<&mut Vec<Delivery>>,
    ) -> Result<(), PartlySent> {
        self.send_job(records, Patience::Try, deliveries)
    }

    /// See [`Producer::send_some_async`].
    pub async fn send_some_async(
        &mut self,
        records: &[Record<'_>],
        mut deliveries: Option<&mut Vec<Delivery>>,
    ) -> Result<usize> {
        let mut job = Job::new(records);
        self.route
            .finish_async(&self.shared, &mut job, None, &mut deliveries)
            .await?;
        Ok(job.accepted)
    }

    async fn send_one_async(
        &mut self,
        record: &Record<'_>,
        results: &mut impl Results,
    ) -> Result<()> {
        let Err((mut job, stuck)) =
            self.route
                .append_one(&self.shared, record, Patience::Try, results)
        else {
            return Ok(());
        };
        Box::pin(
            self.route
                .finish_async(&self.shared, &mut job, stuck, results),
        )
        .await
    }

    fn send_job(
        &mut self,
        records: &[Record<'_>],
        patience: Patience,
        mut deliveries: Option<&mut Vec<Delivery>>,
    ) -> Result<(), PartlySent> {
        let mut job = Job::new(records);
        let result = self
            .route
            .finish(&self.shared, &mut job, None, patience, &mut deliveries);
        bulk_outcome(&job, result)
    }
}

impl<A: Accumulator> Clone for TopicWriter<A> {
    fn clone(&self) -> Self {
        self.producer.writer(self.topic())
    }
}

impl<A: Accumulator> fmt::Debug for TopicWriter<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TopicWriter")
            .field("topic", &self.topic())
            .finish_non_exhaustive()
    }
}
