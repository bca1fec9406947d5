//! The machine with its clock and its reasons: what the producer is told of its transactions.

use std::time::{Duration, Instant};

use super::machine::{Answer, Fate, Input, Machine, Phase};
use crate::config::TransactionConfig;
use crate::error::{Error, ErrorKind};
use crate::sender::context::Context;
use crate::sender::interface::Notice;

/// A transaction is aborted from here this long, or a tenth of its timeout, before the coordinator
/// would do it, which costs the producer its epoch.
const TIMEOUT_MARGIN: Duration = Duration::from_secs(1);

/// For how long the coordinator's word that the epoch is current is taken to hold.
const RENEWAL_WINDOW: Duration = Duration::from_secs(3);

pub(crate) struct Progress {
    config: TransactionConfig,
    machine: Machine,
    cause: Option<Error>,
    fault: Option<Error>,
    left_open: Option<Error>,
    overdue_at: Option<Instant>,
    renews_until: Option<Instant>,
}

impl Progress {
    pub(super) fn new(config: TransactionConfig) -> Self {
        Self {
            config,
            machine: Machine::new(),
            cause: None,
            fault: None,
            left_open: None,
            overdue_at: None,
            renews_until: None,
        }
    }

    pub(crate) fn phase(&self) -> Phase {
        self.machine.phase()
    }

    pub(crate) fn fate(&self) -> Fate {
        self.machine.fate()
    }

    /// Why the latest transaction's fate is aborted or unknown, if it is.
    pub(crate) fn cause(&self) -> Option<&Error> {
        self.cause.as_ref()
    }

    /// Why the producer is fenced or has failed, if it is or has.
    pub(crate) fn fault(&self) -> Option<&Error> {
        self.fault.as_ref()
    }

    /// Says so if the producer has failed while the coordinator may have its transaction open.
    pub(crate) fn left_open(&self) -> Option<&Error> {
        self.left_open.as_ref()
    }

    pub(crate) fn config(&self) -> &TransactionConfig {
        &self.config
    }

    pub(super) fn machine(&self) -> &Machine {
        &self.machine
    }

    #[cfg(test)]
    pub(super) fn machine_mut(&mut self) -> &mut Machine {
        &mut self.machine
    }

    pub(super) fn overdue_at(&self) -> Option<Instant> {
        self.overdue_at
    }

    /// The result of every batch that cannot be in the log, once no commit can follow.
    pub(in crate::sender) fn refusal(&self) -> Option<Error> {
        let cause = self.cause.as_ref()?;
        let message = format!("its transaction was aborted: {}", cause.message());
        Some(cause.with_message(message).with_may_be_written(false))
    }

    pub(super) fn begin(&mut self) {
        debug_assert_eq!(self.phase(), Phase::Ready);
        (self.cause, self.overdue_at) = (None, None);
        self.machine.apply(Input::Begin);
    }

    /// The coordinator's clock starts when this request reaches it, and so after ours.
    pub(super) fn on_joining(&mut self, cx: &Context) {
        let timeout = self.config.timeout;
        (self.overdue_at).get_or_insert(cx.now + timeout - (timeout / 10).min(TIMEOUT_MARGIN));
        self.machine.apply(Input::Joining);
    }

    pub(super) fn note_time(&mut self, cx: &mut Context) {
        if self.overdue_at.is_some_and(|at| at <= cx.now) && !self.machine.is_overdue() {
            let was_open = self.phase() == Phase::Open;
            self.change(Input::Overdue, cx);
            self.cause = was_open.then(|| self.timed_out()).or(self.cause.take());
        }
    }

    /// Only while no attempt is under way.
    pub(super) fn note_renewal_time(&mut self, cx: &mut Context) {
        if self.renews_until.is_some_and(|until| until <= cx.now) {
            let error = Error::new(ErrorKind::TimedOut, "no new epoch came in time");
            self.apply(Input::RenewalIsLate, &error, cx);
        }
    }

    fn timed_out(&self) -> Error {
        let limit = self.config.timeout.as_millis();
        let message = format!("the transaction did not end within transaction.timeout.ms={limit}");
        Error::new(ErrorKind::TimedOut, message)
    }

    /// `error` explains whatever ill comes of the input.
    pub(super) fn apply(&mut self, input: Input, error: &Error, cx: &mut Context) {
        self.note_time(cx);
        let (before, was_open) = (self.phase(), self.machine.may_be_open());
        self.change(input, cx);
        let id = &self.config.id;
        if was_open
            && self.phase() == Phase::Failed
            && matches!(input, Input::Stop | Input::Answered(Answer::Refused, _))
        {
            let message = format!(
                "the transaction may be left open, and then holds up read_committed consumers until \
                 another producer starts with transactional.id={id} or transaction.timeout.ms={} has \
                 passed: {}",
                self.config.timeout.as_millis(),
                error.message()
            );
            self.left_open = Some(error.with_message(message));
        }
        let fault = match (self.phase(), input) {
            _ if self.fault.is_some() => None,
            (Phase::Fenced, _) => {
                let mut message = format!("another producer has taken over transactional.id={id}");
                if before == Phase::Confirming || input == Input::RenewalIsLate {
                    message += ", or may have: this one was cut off while it asked for a new epoch";
                } else if self.machine.is_overdue() {
                    message += &format!(", or may have: {}", self.timed_out());
                }
                Some(Error::new(ErrorKind::Fenced, message))
            }
            (Phase::Failed, Input::Answered(answer, it))
                if !it.renews_epochs
                    && answer != Answer::Refused
                    && self.machine.identity().is_some() =>
            {
                let message = "the producer needs a new epoch after a failure, which brokers before \
                               Kafka 2.5 give only to a new producer";
                Some(Error::new(ErrorKind::Protocol, message))
            }
            (Phase::Failed, _) => Some(error.clone()),
            _ => None,
        };
        if let (Fate::Aborted | Fate::Unknown, None) = (self.fate(), &self.cause) {
            let is_timeout = self.fate() == Fate::Aborted && self.machine.is_overdue();
            let cause = fault
                .clone()
                .or_else(|| is_timeout.then(|| self.timed_out()));
            self.cause = Some(cause.unwrap_or_else(|| error.clone()));
        }
        self.fault = self.fault.take().or(fault);
    }

    /// For an input that brings no ill.
    pub(super) fn change(&mut self, input: Input, cx: &mut Context) {
        let before = self.phase();
        self.machine.apply(input);
        if self.phase() != before {
            self.renews_until = (self.phase() == Phase::Renewing).then(|| cx.now + RENEWAL_WINDOW);
            tracing::debug!(phase = ?self.phase(), ?input, "a transaction has moved on");
            cx.notices.push_back(Notice::TransactionChanged);
            cx.has_work = true;
        }
    }
}
