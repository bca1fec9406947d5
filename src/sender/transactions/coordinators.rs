//! Which brokers coordinate the transaction and its groups, the one request that is under way to
//! any of them, and when the next may go.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::config::Backoff;
use crate::error::{Error, ErrorKind};
use crate::protocol::{ErrorCode, TransactionApi};
use crate::sender::backoff::Retry;
use crate::sender::brokers::{BrokerId, Brokers, Purpose};
use crate::sender::context::Context;

/// The first wait for the markers of the last transaction, which take about a round trip.
const MARKER_WAIT: Duration = Duration::from_millis(1);
/// The pause between questions about them, beside each question's own round trip.
const MARKER_POLL: Duration = Duration::from_micros(100);
const MAX_REMEMBERED: usize = 1024;

/// A group or, as `None`, the transactional id.
pub(super) type Key = Option<String>;

#[derive(Default)]
pub(super) struct Coordinators {
    known: BTreeMap<Key, BrokerId>,
    asked: Option<Asked>,
    retry: Retry,
    last_error: Option<Error>,
}

pub(super) struct Asked {
    pub serial: u64,
    pub api: TransactionApi,
    pub key: Key,
    pub broker: BrokerId,
    /// How many partitions it names.
    pub partitions: usize,
    /// It repeats an end that has been answered, and so changes nothing.
    pub is_repeat: bool,
}

/// Where the next request can go.
pub(super) enum Destination {
    Coordinator(BrokerId),
    /// This broker can be asked who the coordinator is.
    Find(BrokerId),
}

impl Coordinators {
    pub fn deadline(&self) -> Option<Instant> {
        self.retry.at
    }

    pub fn is_idle(&self) -> bool {
        self.asked.is_none()
    }

    /// The best explanation there is for a wait.
    pub fn trouble(&self, brokers: &Brokers, cx: &Context) -> Error {
        let silent = || Error::new(ErrorKind::TimedOut, "the coordinator has not answered");
        (brokers.unreachable(cx).or(self.last_error.clone())).unwrap_or_else(silent)
    }

    /// `None` if the request has to wait. It starts connecting if that is what it waits for.
    pub fn route(
        &mut self,
        key: &Key,
        brokers: &mut Brokers,
        cx: &mut Context,
    ) -> Option<Destination> {
        if !self.retry.is_due(cx.now) || !brokers.knows_cluster() {
            return None;
        }
        let known = self.known.get(key).copied();
        let Some((id, broker)) = known.and_then(|id| Some((id, brokers.listed(id)?))) else {
            let is_same = |it: &Purpose| matches!(it, Purpose::Transaction { .. });
            return brokers.choose(is_same, cx).map(Destination::Find);
        };
        if (broker.channel()).is_some_and(|it| !it.is_unidentified && it.can_take_request(cx)) {
            return Some(Destination::Coordinator(id));
        }
        if broker.is_stalled() {
            self.forget(key);
            self.fail(broker.trouble(), cx);
        }
        brokers.connect(id, cx);
        None
    }

    pub fn on_sent(&mut self, asked: Asked) {
        self.asked = Some(asked);
    }

    pub fn take_answered(&mut self, serial: u64) -> Option<Asked> {
        self.asked.take_if(|it| it.serial == serial)
    }

    /// The request under way, if its connection has ended. Any broker can say who the coordinator
    /// is, so that question does not wait for one that is slow.
    pub fn take_lost(&mut self, brokers: &mut Brokers, cx: &mut Context) -> Option<Asked> {
        let asked = self.asked.as_ref()?;
        let is_it = |it: &Purpose| matches!(it, Purpose::Transaction { serial, .. } if *serial == asked.serial);
        let is_awaited = brokers.channels().any(|it| it.awaited().any(is_it));
        let broker = brokers.listed(asked.broker);
        let is_slow = broker.is_some_and(|it| it.is_stalled());
        if is_awaited && !(is_slow && asked.api == TransactionApi::FindCoordinator) {
            return None;
        }
        let asked = self.asked.take()?;
        let gone = || Error::new(ErrorKind::Unreachable, "the coordinator's connection ended");
        self.forget(&asked.key);
        self.fail(broker.map_or_else(gone, |it| it.trouble()), cx);
        Some(asked)
    }

    pub fn on_found(&mut self, key: Key, broker: BrokerId) {
        if self.known.len() >= MAX_REMEMBERED {
            self.known.clear();
        }
        self.known.insert(key, broker);
    }

    pub fn forget(&mut self, key: &Key) {
        self.known.remove(key);
    }

    /// Attempts in a row that have failed.
    pub fn failures(&self) -> u32 {
        self.retry.failures
    }

    pub fn succeed(&mut self) {
        (self.retry, self.last_error) = (Retry::default(), None);
    }

    pub fn fail(&mut self, cause: Error, cx: &mut Context) {
        tracing::debug!("a transaction's request must wait: {cause}");
        let mut backoff: Backoff = cx.config.retry_backoff;
        if cause.broker_code() == Some(ErrorCode::CONCURRENT_TRANSACTIONS.0) {
            backoff.initial = backoff.initial.min(MARKER_WAIT);
        }
        self.retry.fail(&mut cx.jitter, backoff, cx.now);
        self.last_error = Some(cause);
    }

    /// A pause that does not grow, for a question that is only asked for a short while.
    pub fn pause(&mut self, cx: &Context) {
        self.retry.at = Some(cx.now + MARKER_POLL);
    }
}
