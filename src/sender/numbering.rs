//! Where the stamps of a producer's batches come from.

use std::time::Instant;

use super::brokers::Brokers;
use super::context::Context;
use super::producer_id::ProducerId;
use super::transactions::Transactions;
use crate::accumulator::TopicPartition;
use crate::config::Config;
use crate::error::Error;
use crate::record::Stamp;

pub(super) enum Numbering {
    /// An id from any broker, or none without idempotence.
    Plain(ProducerId),
    /// The identity that the coordinator gives.
    Transactional(Box<Transactions>),
}

impl Numbering {
    pub fn new(config: &Config) -> Self {
        match config.transactions.clone() {
            Some(settings) => Self::Transactional(Box::new(Transactions::new(settings))),
            None => Self::Plain(ProducerId::new(config.idempotent)),
        }
    }

    pub fn producer_id_mut(&mut self) -> Option<&mut ProducerId> {
        match self {
            Self::Plain(id) => Some(id),
            Self::Transactional(_) => None,
        }
    }

    pub fn transactions(&self) -> Option<&Transactions> {
        match self {
            Self::Plain(_) => None,
            Self::Transactional(transactions) => Some(transactions),
        }
    }

    pub fn transactions_mut(&mut self) -> Option<&mut Transactions> {
        match self {
            Self::Plain(_) => None,
            Self::Transactional(transactions) => Some(transactions),
        }
    }

    pub fn deadlines(&self) -> impl Iterator<Item = Instant> {
        let of_id = match self {
            Self::Plain(id) => id.deadline(),
            Self::Transactional(_) => None,
        };
        (self.transactions().into_iter())
            .flat_map(Transactions::deadlines)
            .chain(of_id)
    }

    /// The stamp for a partition's next batch, if it may number one. `next` follows its last.
    pub fn stamp_for(&self, partition: &TopicPartition, next: Option<Stamp>) -> Option<Stamp> {
        match self {
            Self::Plain(id) => next.or(id.first_stamp()),
            Self::Transactional(transactions) => {
                let first = transactions.first_stamp(partition.slot())?;
                next.filter(|it| transactions.is_current(*it))
                    .or(Some(first))
            }
        }
    }

    /// The partition has a batch, and no stamp for it.
    pub fn want_stamp(&mut self, partition: &TopicPartition) {
        match self {
            Self::Plain(id) => id.want(),
            Self::Transactional(transactions) => transactions.want(partition),
        }
    }

    /// Why there is no stamp.
    pub fn trouble(&self, brokers: &Brokers, cx: &Context) -> Error {
        match self {
            Self::Plain(id) => id.trouble(),
            Self::Transactional(transactions) => transactions.trouble(brokers, cx),
        }
    }

    /// No numbering of the partition may begin again in the epoch of `spent`.
    pub fn move_past(&mut self, partition: &TopicPartition, spent: Stamp, cx: &mut Context) {
        match self {
            Self::Plain(id) => id.move_past(spent),
            Self::Transactional(it) => it.on_numbering_ended(partition, spent, cx),
        }
    }
}
