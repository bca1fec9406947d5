//! An open transaction.

use std::fmt;

use parking_lot::Mutex;

use super::writer::TransactionWriter;
use crate::accumulator::{Accumulator, Delivery, host};
use crate::error::{Error, ErrorKind, Result};
use crate::producer::shared::transaction::{TransactionError, TransactionGuard};
use crate::producer::{DefaultAccumulator, Producer, WithinLane};
use crate::protocol::{ConsumerGroup, NextOffset};
use crate::record::Record;
use crate::sender::GroupOffsets;

/// Records and offsets that are committed together or not at all. **Dropping it aborts it.**
///
/// Threads share it by reference or in an `Arc`. To end it takes the value itself, so no send can
/// race with the commit or follow it:
///
/// ```compile_fail
/// # fn example(transaction: batchwright::Transaction) {
/// let mut orders = transaction.writer("orders");
/// transaction.commit();
/// orders.enqueue(batchwright::Record::new("too late"));
/// # }
/// ```
///
/// Once a record has failed, or a send has been refused, has panicked or has been cancelled, every
/// later send fails and so does the commit. There is no `try_send`, as its refusal would have to do
/// the same.
#[must_use = "a transaction that is dropped is aborted"]
pub struct Transaction<A: Accumulator = DefaultAccumulator> {
    // First, so that the abort is asked for before the producer can close.
    guard: TransactionGuard,
    offsets: Mutex<Vec<GroupOffsets>>,
    producer: Producer<A>,
}

impl<A: Accumulator> Transaction<A> {
    pub(super) fn new(guard: TransactionGuard, producer: Producer<A>) -> Self {
        Self {
            guard,
            offsets: Mutex::default(),
            producer,
        }
    }

    /// See [`Producer::send`]. The result says where the record is, and not that it is committed.
    #[inline]
    pub fn send(&self, topic: &str, record: Record<'_>) -> Result<Delivery, TransactionError> {
        self.guard.watch(|| self.producer.send(topic, record))
    }

    /// See [`Producer::send_async`]. To cancel it while it waits aborts the transaction, which
    /// would otherwise be committed without the record.
    pub async fn send_async(
        &self,
        topic: &str,
        record: Record<'_>,
    ) -> Result<Delivery, TransactionError> {
        let send = self.producer.send_async(topic, record);
        self.guard.watch_async(send).await
    }

    /// As [`send`](Self::send), with no result for the record. The commit answers for all of them.
    #[inline]
    pub fn enqueue(&self, topic: &str, record: Record<'_>) -> Result<(), TransactionError> {
        self.guard.watch(|| self.producer.enqueue(topic, record))
    }

    /// [`send_async`](Self::send_async) with no result for the record.
    pub async fn enqueue_async(
        &self,
        topic: &str,
        record: Record<'_>,
    ) -> Result<(), TransactionError> {
        let send = self.producer.enqueue_async(topic, record);
        self.guard.watch_async(send).await
    }

    /// See [`Producer::send_many`].
    pub fn send_many(
        &self,
        topic: &str,
        records: &[Record<'_>],
        deliveries: Option<&mut Vec<Delivery>>,
    ) -> Result<(), TransactionError> {
        let send = || self.producer.send_many(topic, records, deliveries);
        self.guard.watch(|| send().map_err(|partly| partly.error))
    }

    /// The fastest way to send: see [`Producer::writer`].
    pub fn writer(&self, topic: &str) -> TransactionWriter<'_, A> {
        TransactionWriter::new(&self.guard, self.producer.writer(topic))
    }

    /// A writer whose records keep their order only among themselves: see [`Producer::lane`].
    pub fn lane(&self, topic: &str) -> TransactionWriter<'_, A, WithinLane> {
        TransactionWriter::new(&self.guard, self.producer.lane(topic))
    }

    /// Makes a consumer group's offsets part of the transaction. A later offset for a partition
    /// replaces an earlier one.
    ///
    /// It never waits, so it serves async code too. The offsets go to the group's coordinator when
    /// the transaction is committed, and the commit fails if that refuses them.
    pub fn send_offsets(
        &self,
        group: &ConsumerGroup,
        offsets: impl IntoIterator<Item = NextOffset>,
    ) -> Result<(), TransactionError> {
        let offsets = self.guard.watch(|| {
            let offsets = Vec::from_iter(offsets);
            check_offsets(group, &offsets).map(|()| offsets)
        })?;
        if offsets.is_empty() {
            return Ok(());
        }
        let mut all = self.offsets.lock();
        // Those of another generation are kept apart, so that the broker can refuse them.
        let known = all.iter().position(|it| it.group == *group);
        let at = known.unwrap_or_else(|| {
            let (group, offsets) = (group.clone(), Default::default());
            all.push(GroupOffsets { group, offsets });
            all.len() - 1
        });
        for offset in offsets {
            let key = (offset.topic.clone(), offset.partition);
            // The latest must win, in whatever order the generations are sent.
            let of_group = all.iter_mut().filter(|it| it.group.id == group.id);
            for earlier in of_group.filter_map(|it| it.offsets.get_mut(&key)) {
                earlier.clone_from(&offset);
            }
            all[at].offsets.insert(key, offset);
        }
        Ok(())
    }

    /// Fails, as a send would, if the transaction can no longer be committed.
    #[inline]
    pub fn check(&self) -> Result<(), TransactionError> {
        self.guard.check()
    }

    /// Sends what is left, waits for every record, and commits. If a record or an offset was
    /// refused or has failed, it aborts instead. It blocks for up to `max.block.ms`, and then
    /// returns [`Pending`](TransactionError::Pending) while the work goes on.
    ///
    /// `Ok` means that the coordinator has logged the commit. Readers see the records a moment later.
    pub fn commit(self) -> Result<(), TransactionError> {
        self.guard.commit(self.offsets.into_inner()).wait()
    }

    /// [`commit`](Self::commit), without blocking. Once polled, the commit goes on even if this is
    /// dropped. If it then fails, that is logged, and the next `begin` or `close` returns it.
    pub async fn commit_async(self) -> Result<(), TransactionError> {
        let ending = self.guard.commit(self.offsets.into_inner());
        ending.wait_async().await
    }

    /// Fails the records that have not been sent, and has the coordinator abort the rest. It waits
    /// as [`commit`](Self::commit) does. Whatever it returns, the transaction is never committed.
    pub fn abort(self) -> Result<(), TransactionError> {
        self.guard.abort().wait()
    }

    /// [`abort`](Self::abort), without blocking.
    pub async fn abort_async(self) -> Result<(), TransactionError> {
        self.guard.abort().wait_async().await
    }
}

fn check_offsets(group: &ConsumerGroup, offsets: &[NextOffset]) -> Result<()> {
    let invalid = |message| Err(Error::new(ErrorKind::InvalidRecord, message));
    let is_too_long = |text: &String| i16::try_from(text.len()).is_err();
    let mut names = [&group.id, &group.member_id]
        .into_iter()
        .chain(&group.instance_id);
    if group.id.is_empty() || names.any(is_too_long) {
        return invalid("a group needs an id, and no id may be longer than 32767 bytes".into());
    }
    for it in offsets {
        host::check_topic_name(&it.topic)?;
        if it.offset < 0 || i32::try_from(it.partition).is_err() || is_too_long(&it.metadata) {
            return invalid(format!(
                "offset {} of {}-{} cannot be committed: the offset must not be negative, the \
                 partition must be below 2^31, and metadata may have up to 32767 bytes",
                it.offset, it.topic, it.partition
            ));
        }
    }
    Ok(())
}

impl<A: Accumulator> fmt::Debug for Transaction<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction")
            .field("state", &self.check())
            .finish_non_exhaustive()
    }
}
