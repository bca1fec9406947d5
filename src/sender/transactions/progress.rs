//! The machine with its clock and its reasons: what the producer is told of its transactions.

use std::time::{Duration, Instant};

use super::machine::{Answer, Fate, Input, Machine, Phase};
use crate::config::TransactionConfig;
use crate::error::{Error, ErrorKind};
use crate::protocol::TransactionProtocol;
use crate::sender::context::Context;
use crate::sender::interface::Notice;

/// A transaction is aborted from here this long, or a tenth of its timeout, before the coordinator
/// would do it, which costs the producer its epoch.
const TIMEOUT_MARGIN: Duration = Duration::from_secs(1);

/// For how long the coordinator's word that the epoch is current is taken to hold.
const RENEWAL_WINDOW: Duration = Duration::from_secs(3);

/// Longer than Java, librdkafka and this producer wait between attempts to start, by default.
const YIELD_TIME: Duration = Duration::from_secs(2);

/// An idle producer renews its id this often, or four times in `producer.id.expiration.ms`.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(3600);

/// For how long an unanswered request is taken to be able to arrive.
const LOST_REQUEST_LIFE: Duration = Duration::from_secs(600);

pub(crate) struct Progress {
    config: TransactionConfig,
    machine: Machine,
    cause: Option<Error>,
    fault: Option<Error>,
    left_open: Option<Error>,
    overdue_at: Option<Instant>,
    /// What the latest transaction was waiting for when it ran out of time.
    obstacle: Option<Error>,
    /// When the time for renewing or for yielding is over.
    phase_limit: Option<Instant>,
    keep_alive_at: Option<Instant>,
    /// When a request to take the id over last went unanswered. If it arrives, it fences us.
    start_lost_at: Option<Instant>,
    is_renewal_late: bool,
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
            obstacle: None,
            phase_limit: None,
            keep_alive_at: None,
            start_lost_at: None,
            is_renewal_late: false,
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

    #[cfg(all(test, feature = "testing"))]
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
        (self.cause, self.overdue_at, self.obstacle) = (None, None, None);
        self.machine.apply(Input::Begin);
    }

    /// The coordinator's clock starts when this request reaches it, and so after ours.
    pub(super) fn on_joining(&mut self, cx: &Context) {
        let timeout = self.config.timeout;
        (self.overdue_at).get_or_insert(cx.now + timeout - (timeout / 10).min(TIMEOUT_MARGIN));
        self.machine.apply(Input::Joining);
    }

    pub(super) fn is_timing_out(&self, now: Instant) -> bool {
        self.overdue_at.is_some_and(|at| at <= now)
    }

    pub(super) fn time_out(&mut self, obstacle: Option<Error>, cx: &mut Context) {
        let was_open = self.phase() == Phase::Open;
        (self.overdue_at, self.obstacle) = (None, obstacle);
        self.change(Input::Overdue, cx);
        self.cause = was_open.then(|| self.timed_out()).or(self.cause.take());
    }

    /// When the phase changes by itself.
    pub(super) fn phase_ends_at(&self) -> Option<Instant> {
        match self.phase() {
            Phase::Ready => self.keep_alive_at,
            _ => self.phase_limit,
        }
    }

    /// Only while no attempt is under way.
    pub(super) fn note_end_of_phase(&mut self, cx: &mut Context) {
        match self.phase() {
            _ if self.phase_ends_at().is_none_or(|at| cx.now < at) => {}
            Phase::Ready => self.change(Input::Idled, cx),
            Phase::Yielding => self.change(Input::Yielded, cx),
            _ => {
                self.is_renewal_late = true;
                let error = Error::new(ErrorKind::TimedOut, "no new epoch came in time");
                self.apply(Input::RenewalIsLate, &error, cx);
            }
        }
    }

    fn timed_out(&self) -> Error {
        let limit = self.config.timeout.as_millis();
        let message = format!("the transaction did not end within transaction.timeout.ms={limit}");
        match &self.obstacle {
            Some(it) => (it.with_message(format!("{message}: {}", it.message())))
                .with_kind(ErrorKind::TimedOut),
            None => Error::new(ErrorKind::TimedOut, message),
        }
    }

    fn note_answer(&mut self, input: Input, cx: &Context) {
        match input {
            Input::Answered(Answer::Lost, _) if self.phase() == Phase::Starting => {
                self.start_lost_at = Some(cx.now);
            }
            Input::Answered(Answer::Done(_) | Answer::WrongState, support) => {
                let interval = KEEP_ALIVE_INTERVAL.min(cx.config.producer_id_expiration / 4);
                let interval = interval.max(cx.config.retry_backoff.max);
                self.keep_alive_at = support.renews_epochs.then(|| cx.now + interval);
                (self.start_lost_at).take_if(|at| *at + LOST_REQUEST_LIFE <= cx.now);
            }
            _ => {}
        }
    }

    /// Names whatever else, beside a successor, would have had the same answer.
    fn fenced(&self, input: Input, was_open: bool) -> Error {
        let id = &self.config.id;
        let mut doubts = Vec::new();
        if let Input::Answered(Answer::Forgotten | Answer::Done(_), _) = input {
            doubts.push(
                "the coordinator no longer has this producer under that id, as after \
                 transactional.id.expiration.ms without use"
                    .to_owned(),
            );
        }
        if self.is_renewal_late {
            doubts.push("this one was cut off while it asked for a new epoch".into());
        } else if was_open && self.machine.is_overdue() {
            doubts.push(self.timed_out().message().into());
        } else if was_open && self.machine.protocol() == TransactionProtocol::V1 {
            doubts.push(format!(
                "below transaction.version 2 the answer is the same after transaction.timeout.ms={}",
                self.config.timeout.as_millis()
            ));
        }
        if self.start_lost_at.is_some() {
            doubts.push(
                "this one may have fenced itself, by a first request for the id that went \
                 unanswered and arrived late"
                    .into(),
            );
        }
        let mut message = format!("another producer has taken over transactional.id={id}");
        if !doubts.is_empty() {
            message += &format!(", or may have: {}", doubts.join("; "));
        }
        Error::new(ErrorKind::Fenced, message)
    }

    /// `error` explains whatever ill comes of the input.
    pub(super) fn apply(&mut self, input: Input, error: &Error, cx: &mut Context) {
        let was_open = self.machine.may_be_open();
        self.note_answer(input, cx);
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
            (Phase::Fenced, _) => Some(self.fenced(input, was_open)),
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
            self.phase_limit = match self.phase() {
                Phase::Renewing => Some(cx.now + RENEWAL_WINDOW),
                Phase::Yielding => Some(cx.now + YIELD_TIME),
                _ => None,
            };
            if self.phase() == Phase::Ready {
                (self.overdue_at, self.is_renewal_late) = (None, false);
            }
            tracing::debug!(phase = ?self.phase(), ?input, "a transaction has moved on");
            cx.notices.push_back(Notice::TransactionChanged);
            cx.has_work = true;
        }
    }
}
