//! What the partitions ask of the transactions, and what they report.

use std::collections::BTreeSet;

use super::Transactions;
use super::machine::{Input, Phase};
use crate::accumulator::TopicPartition;
use crate::error::{Error, ErrorKind};
use crate::protocol::{ErrorCode, Identity, TransactionProtocol};
use crate::record::Stamp;
use crate::sender::context::Context;

/// To ask for an epoch can disturb a successor, so only this many idle topics are worth one.
const MAX_IDLE_TOPICS: usize = 1000;

/// The topics that are kept only for their numbering in this epoch, each by one of its slots.
#[derive(Default)]
pub(super) struct IdleTopics {
    epoch: Option<Identity>,
    slots: BTreeSet<usize>,
}

impl IdleTopics {
    /// Returns how many there are.
    fn add(&mut self, epoch: Option<Identity>, slot: usize) -> usize {
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            self.slots.clear();
        }
        self.slots.insert(slot);
        self.slots.len()
    }
}

impl Transactions {
    /// The stamp with which the partition's numbering in this epoch begins, if it may number a batch.
    pub fn first_stamp(&self, slot: usize) -> Option<Stamp> {
        let has_joined = match self.progress.machine().protocol() {
            TransactionProtocol::V1 => self.members.has(slot),
            TransactionProtocol::V2 => self.awaited_markers.is_none(),
        };
        let identity = self.progress.machine().identity()?;
        (self.progress.phase() == Phase::Open && has_joined).then_some(Stamp {
            producer_id: identity.producer_id,
            epoch: identity.epoch,
            sequence: 0,
            transactional: true,
        })
    }

    /// The partition has a batch, and no first stamp.
    pub fn want(&mut self, partition: &TopicPartition) {
        if self.progress.phase() == Phase::Open
            && self.progress.machine().protocol() == TransactionProtocol::V1
        {
            self.members.want(partition);
        }
    }

    /// Whether the stamp is of the current epoch.
    pub fn is_current(&self, stamp: Stamp) -> bool {
        let (producer_id, epoch) = (stamp.producer_id, stamp.epoch);
        self.progress.machine().identity() == Some(Identity { producer_id, epoch })
    }

    /// A partition whose numbering is at `next` would be forgotten. Returns whether it may be: in
    /// this epoch it could not begin again.
    pub fn may_forget(&mut self, slot: usize, next: Stamp, cx: &mut Context) -> bool {
        let epoch = self.progress.machine().identity();
        if self.is_current(next) && self.idle_topics.add(epoch, slot) > MAX_IDLE_TOPICS {
            self.progress.change(Input::EpochWanted, cx);
        }
        !self.is_current(next)
    }

    pub fn on_numbering_ended(&mut self, id: &TopicPartition, spent: Stamp, cx: &mut Context) {
        if self.is_current(spent) {
            let message = format!(
                "the leader of {id} has refused this producer's sequence, or the topic has been \
                 created again"
            );
            self.progress.apply(
                Input::EpochSpent,
                &Error::new(ErrorKind::Broker, message),
                cx,
            );
        }
    }

    /// No commit may follow, and so what is unwritten need not be sent.
    pub fn on_batch_failed(&mut self, error: &Error, cx: &mut Context) {
        self.progress.apply(Input::Abort, error, cx);
    }

    pub fn on_produce_error(&mut self, id: &TopicPartition, code: ErrorCode, cx: &mut Context) {
        if let ErrorCode::INVALID_PRODUCER_EPOCH | ErrorCode::PRODUCER_FENCED = code {
            let error = Error::new(
                ErrorKind::Broker,
                format!("the leader of {id} answered {code}"),
            );
            self.progress
                .apply(Input::EpochRefused, &error.with_broker_code(code.0), cx);
        }
    }

    /// A Produce request is about to go. Returns its transactional id and, given the connection's
    /// newest version, its own.
    pub fn on_produce(&mut self, newest: i16, cx: &Context) -> (Option<&str>, i16) {
        self.progress.on_joining(cx);
        (
            Some(&self.progress.config().id),
            self.progress.machine().protocol().produce_version(newest),
        )
    }
}
