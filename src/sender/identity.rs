//! The producer id and epoch under which a partition starts its numbering.
//!
//! A broker keeps a producer's epoch for each partition apart. So a partition that must start again
//! takes a newer epoch by itself, and the others carry on undisturbed in theirs.

use std::time::Instant;

use super::Sender;
use super::link::Awaited;
use super::node::NodeId;
use super::verdict::{self, Verdict};
use crate::accumulator::Accumulator;
use crate::error::{Error, ErrorKind};
use crate::protocol::{ErrorCode, InitProducerIdRequest, InitProducerIdResponse};
use crate::record::Stamp;

pub(super) struct Identity {
    enabled: bool,
    /// With sequence 0.
    pub current: Option<Stamp>,
    /// Set at the start and by batches that wait, so that a refusal is not repeated for nobody.
    wanted: bool,
    failures: u32,
    pub retry_at: Option<Instant>,
    pub last_error: Option<Error>,
}

impl Identity {
    pub fn new(enabled: bool) -> Self {
        Self {
            enabled,
            current: None,
            wanted: enabled,
            failures: 0,
            retry_at: None,
            last_error: None,
        }
    }

    pub fn is_enabled(&self) -> bool {
        self.enabled
    }

    pub fn is_missing(&self) -> bool {
        self.enabled && self.current.is_none()
    }

    pub fn want(&mut self) {
        self.wanted = true;
    }

    /// Makes sure that no numbering starts again in the epoch of `spent`.
    pub fn move_past(&mut self, spent: Stamp) {
        if let Some(current) = self.current
            && (current.producer_id, current.epoch) == (spent.producer_id, spent.epoch)
        {
            let epoch = current.epoch.checked_add(1);
            self.current = epoch.map(|epoch| Stamp { epoch, ..current });
        }
    }

    /// The cluster no longer accepts this producer id.
    pub fn discard(&mut self, producer_id: i64) {
        self.current.take_if(|it| it.producer_id == producer_id);
    }
}

impl<A: Accumulator> Sender<A> {
    pub(super) fn request_identity(&mut self) {
        let identity = &self.identity;
        if !(identity.is_missing() && identity.wanted) || identity.retry_at > Some(self.now) {
            return;
        }
        let Some(node) = self.node_to_ask(|asked| matches!(asked, Awaited::ProducerId)) else {
            return;
        };
        let Some(version) = self.link(node).versions.init_producer_id else {
            let message = format!(
                "{} does not support idempotent producers; set enable.idempotence=false",
                self.nodes[&node]
            );
            return self.identity_failed(Error::new(ErrorKind::Protocol, message), true);
        };
        self.send(node, version, Awaited::ProducerId, |header| {
            vec![InitProducerIdRequest::encode(header).into()]
        });
    }

    pub(super) fn apply_identity(&mut self, node: NodeId, reply: InitProducerIdResponse) {
        if !self.identity.is_missing() {
            return;
        }
        let (code, producer_id, epoch) = (reply.error, reply.producer_id, reply.producer_epoch);
        if code == ErrorCode::NONE && producer_id >= 0 && epoch >= 0 {
            tracing::debug!(producer_id, epoch, "got a producer id");
            self.identity = Identity {
                current: Some(Stamp {
                    producer_id,
                    epoch,
                    sequence: 0,
                    transactional: false,
                }),
                wanted: false,
                ..Identity::new(true)
            };
            self.review_due = true;
            return;
        }
        let mut message = format!("{} gave no producer id: {code}", self.nodes[&node]);
        let (kind, is_final) = match verdict::of(code) {
            Verdict::Final(ErrorKind::Authorization) => {
                message += "; grant IdempotentWrite, or set enable.idempotence=false";
                (ErrorKind::Authorization, true)
            }
            Verdict::Final(kind) => (kind, true),
            _ => (ErrorKind::Broker, false),
        };
        self.identity_failed(Error::new(kind, message).with_broker_code(code.0), is_final);
    }

    fn identity_failed(&mut self, error: Error, is_final: bool) {
        let identity = &mut self.identity;
        let wait = (self.jitter).wait(self.config.retry_backoff, identity.failures);
        identity.retry_at = Some(self.now + wait);
        identity.failures = identity.failures.saturating_add(1);
        identity.last_error = Some(error.clone());
        if is_final {
            self.fail_partitions(&error, |partition| partition.queue.next_stamp.is_none());
            self.identity.wanted = false;
            self.review_due = true;
        }
    }
}
