//! One thread's handle on one topic, within a transaction.

use std::fmt;

use crate::accumulator::{Accumulator, Delivery, Refusal, Scratch};
use crate::error::Result;
use crate::producer::shared::transaction::{TransactionError, TransactionGuard};
use crate::producer::{AcrossThreads, DefaultAccumulator, TopicWriter};
use crate::record::Record;

/// A [`TopicWriter`] that cannot outlive its transaction. Its methods are the
/// [`Transaction`](super::Transaction)'s without the topic name.
pub struct TransactionWriter<'t, A: Accumulator = DefaultAccumulator, Order = AcrossThreads> {
    guard: &'t TransactionGuard,
    // Private, and with no `Drop` here, so that the borrow ends with its last use.
    writer: TopicWriter<A, Order>,
}

impl<'t, A: Accumulator, Order> TransactionWriter<'t, A, Order> {
    pub(super) fn new(guard: &'t TransactionGuard, writer: TopicWriter<A, Order>) -> Self {
        Self { guard, writer }
    }

    /// The topic's name.
    pub fn topic(&self) -> &str {
        self.writer.topic()
    }

    /// See [`Transaction::send`](super::Transaction::send).
    #[inline]
    pub fn send(&mut self, record: Record<'_>) -> Result<Delivery, TransactionError> {
        self.guard.watch(|| self.writer.send(record))
    }

    /// See [`Transaction::send_async`](super::Transaction::send_async).
    pub async fn send_async(&mut self, record: Record<'_>) -> Result<Delivery, TransactionError> {
        let send = self.writer.send_async(record);
        self.guard.watch_async(send).await
    }

    /// See [`Transaction::enqueue`](super::Transaction::enqueue).
    #[inline]
    pub fn enqueue(&mut self, record: Record<'_>) -> Result<(), TransactionError> {
        self.guard.watch(|| self.writer.enqueue(record))
    }

    /// See [`Transaction::enqueue_async`](super::Transaction::enqueue_async).
    pub async fn enqueue_async(&mut self, record: Record<'_>) -> Result<(), TransactionError> {
        let send = self.writer.enqueue_async(record);
        self.guard.watch_async(send).await
    }

    /// See [`TopicWriter::send_with`]. A value that cannot be written aborts the transaction.
    pub fn send_with<E: Into<Refusal>>(
        &mut self,
        record: Record<'_>,
        serialize: impl FnOnce(&mut Scratch) -> Result<(), E>,
    ) -> Result<Delivery, TransactionError> {
        self.guard
            .watch(|| self.writer.send_with(record, serialize))
    }

    /// See [`TopicWriter::send_with_async`]. A value that cannot be written aborts the transaction.
    pub async fn send_with_async<E: Into<Refusal>>(
        &mut self,
        record: Record<'_>,
        serialize: impl FnOnce(&mut Scratch) -> Result<(), E>,
    ) -> Result<Delivery, TransactionError> {
        let send = self.writer.send_with_async(record, serialize);
        self.guard.watch_async(send).await
    }

    /// See [`TopicWriter::enqueue_with`]. A value that cannot be written aborts the transaction.
    pub fn enqueue_with<E: Into<Refusal>>(
        &mut self,
        record: Record<'_>,
        serialize: impl FnOnce(&mut Scratch) -> Result<(), E>,
    ) -> Result<(), TransactionError> {
        self.guard
            .watch(|| self.writer.enqueue_with(record, serialize))
    }

    /// See [`Transaction::send_many`](super::Transaction::send_many).
    pub fn send_many(
        &mut self,
        records: &[Record<'_>],
        deliveries: Option<&mut Vec<Delivery>>,
    ) -> Result<(), TransactionError> {
        let send = || self.writer.send_many(records, deliveries);
        self.guard.watch(|| send().map_err(|partly| partly.error))
    }
}

impl<A: Accumulator, Order> fmt::Debug for TransactionWriter<'_, A, Order> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TransactionWriter")
            .field("topic", &self.topic())
            .finish_non_exhaustive()
    }
}
