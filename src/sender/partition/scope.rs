//! What a partition may use beside its own state.

use std::sync::Arc;

use crate::accumulator::TopicPartition;
use crate::error::Error;
use crate::sender::brokers::Brokers;
use crate::sender::context::Context;
use crate::sender::numbering::Numbering;
use crate::sender::sequencer::Output;
use crate::stops::Stops;

pub(in crate::sender) struct Scope {
    pub cx: Context,
    pub brokers: Brokers,
    pub numbering: Numbering,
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

    /// Why there is no stamp.
    pub fn stamp_trouble(&self) -> Error {
        self.numbering.trouble(&self.brokers, &self.cx)
    }

    /// Whether a batch that can wait no longer goes to disk instead of failing.
    pub fn may_spool(&self) -> bool {
        self.cx.config.spool.is_some() && self.stop.as_ref().is_none_or(|it| it.spools_first)
    }
}
