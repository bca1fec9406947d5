//! Transactions: records for any partitions, and a consumer's offsets, committed all or not at all.
//!
//! ```no_run
//! use batchwright::{Config, Record, TransactionalProducer};
//!
//! let config = Config::builder()
//!     .bootstrap_servers("localhost:9092")
//!     .transactional_id("payments-1")
//!     .build()?;
//! let producer = TransactionalProducer::new(config)?;
//!
//! let transaction = producer.begin()?;
//! transaction.enqueue("debits", Record::new("-20").key("alice"))?;
//! transaction.enqueue("credits", Record::new("+20").key("bob"))?;
//! transaction.commit()?;
//! # Ok::<(), batchwright::Error>(())
//! ```
//!
//! Each [`TransactionError`] says what to do next.

mod open;
mod writer;

use std::fmt;
use std::time::Duration;

pub use super::shared::transaction::{Ending, TransactionError};
pub use crate::protocol::{ConsumerGroup, NextOffset};
pub use open::Transaction;
pub use writer::TransactionWriter;

use super::{BrokerStatus, DefaultAccumulator, Metrics, Producer, ProducerBuilder};
use crate::accumulator::Accumulator;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::sync::wait;

/// Within the clock's reach, as a close with no deadline is taken for a drop.
const LONGEST_CLOSE: Duration = Duration::from_secs(10 * 365 * 86_400);

/// Sends records in transactions, one transaction at a time. Clones are the same producer.
///
/// It has no method that sends: only a [`Transaction`] does.
///
/// ```compile_fail
/// # fn example(producer: batchwright::TransactionalProducer) {
/// producer.send("orders", batchwright::Record::new("outside any transaction"));
/// # }
/// ```
///
/// Dropping the last clone or transaction blocks while a commit or an abort finishes. It gives the
/// coordinator `request.timeout.ms` to answer.
pub struct TransactionalProducer<A: Accumulator = DefaultAccumulator>(Producer<A>);

impl TransactionalProducer {
    /// Starts a producer whose settings have a `transactional.id`. In the background it takes that
    /// id over, which fences an earlier producer and aborts what that one left open.
    ///
    /// For handlers or another accumulator, see [`ProducerBuilder::build_transactional`].
    pub fn new(config: Config) -> Result<Self> {
        Producer::builder(config).build_transactional()
    }
}

impl<A: Accumulator> ProducerBuilder<A> {
    /// Starts the producer, as [`TransactionalProducer::new`] does.
    pub fn build_transactional(self) -> Result<TransactionalProducer<A>> {
        self.start(true).map(TransactionalProducer)
    }
}

impl<A: Accumulator> TransactionalProducer<A> {
    /// Opens a transaction. It waits, for up to `max.block.ms`, until the producer has taken its id
    /// over and the transaction before has ended. Callers get their turns in order.
    ///
    /// Once it has returned, no earlier producer can commit. So read a group's committed offsets
    /// after the first `begin`, and not before.
    ///
    /// If an earlier commit has failed and nobody awaited it, this returns that failure, once.
    pub fn begin(&self) -> Result<Transaction<A>, TransactionError> {
        let ending = None;
        wait::block_on(self.begin_async())
            .map_err(|cause| TransactionError::Stuck { cause, ending })?
    }

    /// [`begin`](Self::begin), without blocking. Safe to cancel.
    pub async fn begin_async(&self) -> Result<Transaction<A>, TransactionError> {
        let guard = self.0.shared().transactions.begin().await?;
        Ok(Transaction::new(guard, self.0.clone()))
    }

    /// Aborts a transaction that is open, lets a commit that is under way finish within `timeout`,
    /// and ends the I/O thread. Each transaction reports its own outcome.
    ///
    /// It fails if the coordinator may still have a transaction open, which holds up readers of
    /// committed records, or if a commit that nobody awaited has failed. It also fails in a
    /// callback, which cannot wait.
    pub fn close(&self, timeout: Duration) -> Result<()> {
        wait::block_on(self.close_async(timeout))?
    }

    /// [`close`](Self::close), without blocking. Once polled, the close goes on even if this is
    /// dropped.
    pub async fn close_async(&self, timeout: Duration) -> Result<()> {
        let shared = self.0.shared();
        shared
            .close(wait::deadline_after(timeout.min(LONGEST_CLOSE)))
            .await?;
        let unheard = shared.transactions.unheard.lock().take().map(Into::into);
        match (unheard, shared.transactions.left_open.get()) {
            (None, None) => Ok(()),
            (Some(failure), None) => Err(failure),
            (None, Some(left_open)) => Err(left_open.clone()),
            (Some(failure), Some(left_open)) => {
                let message = format!("{}; {}", Error::message(&failure), left_open.message());
                Err(failure.with_message(message))
            }
        }
    }

    /// See [`Producer::partitions_for`].
    pub fn partitions_for(&self, topic: &str, timeout: Duration) -> Result<u32> {
        self.0.partitions_for(topic, timeout)
    }

    /// See [`Producer::partitions_for_async`].
    pub async fn partitions_for_async(&self, topic: &str, timeout: Duration) -> Result<u32> {
        self.0.partitions_for_async(topic, timeout).await
    }

    /// See [`Producer::check_health`].
    pub fn check_health(&self, topics: &[&str], timeout: Duration) -> Result<()> {
        self.0.check_health(topics, timeout)
    }

    /// See [`Producer::check_health_async`].
    pub async fn check_health_async(&self, topics: &[&str], timeout: Duration) -> Result<()> {
        self.0.check_health_async(topics, timeout).await
    }

    /// See [`Producer::brokers`].
    pub fn brokers(&self) -> Vec<BrokerStatus> {
        self.0.brokers()
    }

    /// See [`Producer::metrics`]. A record counts as acknowledged whether or not it is committed.
    pub fn metrics(&self) -> Metrics {
        self.0.metrics()
    }
}

impl<A: Accumulator> Clone for TransactionalProducer<A> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<A: Accumulator> fmt::Debug for TransactionalProducer<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Transactional").field(&self.0).finish()
    }
}
