//! The producer id and epoch under which a partition begins a numbering.
//!
//! A broker keeps a producer's epoch for each partition apart. So a partition that must begin again
//! takes a newer epoch by itself, and the others carry on undisturbed in theirs. That policy is
//! [`ProducerId::move_past`] alone: the sequencer only reports that an identity is spent.

use std::time::Instant;

use super::backoff::Retry;
use super::brokers::{BrokerId, Brokers, Purpose};
use super::context::Context;
use super::verdict::{self, Verdict};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{ErrorCode, InitProducerIdRequest, InitProducerIdResponse};
use crate::record::Stamp;

pub(super) struct ProducerId {
    /// With sequence 0, or [`Stamp::NONE`] without idempotence.
    first_stamp: Option<Stamp>,
    /// Set at the start and by batches that wait, so that a refusal is not repeated for nobody.
    is_wanted: bool,
    /// [`Brokers::breaks`] when it was given.
    breaks: u64,
    retry: Retry,
    last_error: Option<Error>,
}

impl ProducerId {
    pub fn new(is_idempotent: bool) -> Self {
        Self {
            first_stamp: (!is_idempotent).then_some(Stamp::NONE),
            is_wanted: true,
            breaks: 0,
            retry: Retry::default(),
            last_error: None,
        }
    }

    /// The stamp with which a numbering may begin now.
    pub fn first_stamp(&self) -> Option<Stamp> {
        self.first_stamp
    }

    pub fn want(&mut self) {
        self.is_wanted = true;
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.retry.at
    }

    /// Why there is none.
    pub fn trouble(&self) -> Error {
        let waiting = || Error::new(ErrorKind::TimedOut, "no broker has given a producer id");
        self.last_error.clone().unwrap_or_else(waiting)
    }

    /// Makes sure that no numbering begins again in the epoch of `spent`.
    pub fn move_past(&mut self, spent: Stamp) {
        if let Some(current) = self.first_stamp
            && (current.producer_id, current.epoch) == (spent.producer_id, spent.epoch)
        {
            let epoch = current.epoch.checked_add(1);
            self.first_stamp = epoch.map(|epoch| Stamp { epoch, ..current });
        }
    }

    /// The cluster no longer accepts the id, or may have given it to someone else.
    pub fn discard(&mut self) {
        self.first_stamp.take_if(|stamp| *stamp != Stamp::NONE);
    }

    /// A broker has called the id in `stamp` unusable.
    pub fn on_refused(&mut self, stamp: Option<Stamp>) {
        if stamp.map(|it| it.producer_id) == self.first_stamp.map(|it| it.producer_id) {
            self.discard();
        }
    }

    /// For a topic that is new to us. Nothing shows whether the cluster was formatted anew, under
    /// the same id, while we had no connection to it.
    pub fn discard_if_broken(&mut self, brokers: &Brokers) {
        if self.breaks != brokers.breaks() {
            self.discard();
        }
    }

    /// Asks for one if it is needed. After an error, whoever waits for it should fail.
    pub fn request(&mut self, brokers: &mut Brokers, cx: &mut Context) -> Result<()> {
        if self.first_stamp.is_some() || !self.is_wanted || !self.retry.is_due(cx.now) {
            return Ok(());
        }
        let Some(id) = brokers.choose(|asked| matches!(asked, Purpose::ProducerId), cx) else {
            return Ok(());
        };
        let channel = brokers.channel(id).expect("it can take a request");
        let Some(version) = channel.versions.init_producer_id else {
            let message = format!(
                "{} does not support idempotent producers; set enable.idempotence=false",
                brokers[id]
            );
            return self.fail(Error::new(ErrorKind::Protocol, message), true, cx);
        };
        channel.send(version, Purpose::ProducerId, cx, |header| {
            vec![InitProducerIdRequest::IDEMPOTENT.encode(header).into()]
        });
        Ok(())
    }

    /// After an error, whoever waits for the id should fail.
    pub fn on_reply(
        &mut self,
        from: BrokerId,
        brokers: &Brokers,
        reply: InitProducerIdResponse,
        cx: &mut Context,
    ) -> Result<()> {
        let (code, producer_id, epoch) = (reply.error, reply.producer_id, reply.producer_epoch);
        if self.first_stamp.is_some() {
            return Ok(());
        }
        if code == ErrorCode::NONE && producer_id >= 0 && epoch >= 0 {
            tracing::debug!(producer_id, epoch, "got a producer id");
            (self.is_wanted, self.retry, self.last_error) = (false, Retry::default(), None);
            self.breaks = brokers.breaks();
            self.first_stamp = Some(Stamp {
                producer_id,
                epoch,
                sequence: 0,
                transactional: false,
            });
            return Ok(());
        }
        let mut message = format!("{} gave no producer id: {code}", brokers[from]);
        let (kind, is_final) = match verdict::of(code) {
            Verdict::Final(kind) => (kind, true),
            _ => (ErrorKind::Broker, false),
        };
        if kind == ErrorKind::Authorization {
            message += "; grant IdempotentWrite, or set enable.idempotence=false";
        }
        self.fail(
            Error::new(kind, message).with_broker_code(code.0),
            is_final,
            cx,
        )
    }

    fn fail(&mut self, error: Error, is_final: bool, cx: &mut Context) -> Result<()> {
        cx.back_off(&mut self.retry);
        self.last_error = Some(error.clone());
        self.is_wanted = !is_final;
        if is_final { Err(error) } else { Ok(()) }
    }

    /// For tests: as if the next numbering began here.
    #[cfg(all(test, feature = "testing"))]
    pub fn edit(&mut self, change: impl FnOnce(&mut Stamp)) {
        self.first_stamp.as_mut().map(change);
    }
}
