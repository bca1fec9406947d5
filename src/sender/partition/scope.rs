//! What a partition may use beside its own state.

use std::sync::Arc;

use crate::accumulator::TopicPartition;
use crate::error::Error;
use crate::record::Stamp;
use crate::sender::brokers::Brokers;
use crate::sender::context::Context;
use crate::sender::producer_id::ProducerId;
use crate::sender::sequencer::Output;
use crate::sender::transactions::Transactions;
use crate::stops::Stops;

pub(in crate::sender) struct Scope {
    pub cx: Context,
    pub brokers: Brokers,
    /// It has no part in a producer that has `transactions`, whose identity they hold.
    pub producer_id: ProducerId,
    pub transactions: Option<Transactions>,
    pub stop: Option<Stop>,
    /// With `stop.on.failure`.
    pub partition_stops: Option<Arc<Stops>>,
    /// The partitions whose topics should be asked about.
    pub stale: Vec<TopicPartition>,
    /// How many batches are at the compressors.
    pub compressing: usize,
    /// Scratch space for the sequencers, kept for its capacity.
    pub outputs: Vec<Output>,
}

/// Nothing more is sent.
#[derive(Clone)]
pub(in crate::sender) struct Stop {
    /// The result of what is left in memory.
    pub error: Error,
    /// Only of what the spool, if there is one, cannot take.
    pub spools_first: bool,
}

impl Scope {
    /// The error for the partition's later batches, if one has failed and that stops them.
    pub fn stop_of(&self, id: &TopicPartition) -> Option<Error> {
        self.partition_stops.as_ref()?.error_for_batch(id)
    }

    /// The stamp for a partition's next batch, if it may number one. `next` follows its last.
    pub fn stamp_for(&self, id: &TopicPartition, next: Option<Stamp>) -> Option<Stamp> {
        let Some(transactions) = &self.transactions else {
            return next.or(self.producer_id.first_stamp());
        };
        let first = transactions.first_stamp(id.slot())?;
        next.filter(|it| transactions.is_current(*it))
            .or(Some(first))
    }

    /// The partition has a batch, and no stamp for it.
    pub fn want_stamp(&mut self, id: &TopicPartition) {
        match &mut self.transactions {
            Some(transactions) => transactions.want(id),
            None => self.producer_id.want(),
        }
    }

    /// Why there is no stamp.
    pub fn stamp_trouble(&self) -> Error {
        match &self.transactions {
            Some(transactions) => transactions.trouble(&self.brokers, &self.cx),
            None => self.producer_id.trouble(),
        }
    }

    /// No numbering of the partition may begin again in the epoch of `spent`.
    pub fn move_past(&mut self, id: &TopicPartition, spent: Stamp) {
        match &mut self.transactions {
            Some(transactions) => transactions.on_numbering_ended(id, spent, &mut self.cx),
            None => self.producer_id.move_past(spent),
        }
    }

    /// Whether a batch that can wait no longer goes to disk instead of failing.
    pub fn may_spool(&self) -> bool {
        self.cx.config.spool.is_some() && self.stop.as_ref().is_none_or(|it| it.spools_first)
    }
}
