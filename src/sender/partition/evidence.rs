//! What a partition asks about its log: where it ends before a batch is sent, so that a search need
//! read nothing older, and the steps of such a search.

use std::time::{Duration, Instant};

use super::Partition;
use super::batch::QueuedBatch;
use super::leader::Floor;
use super::scope::Scope;
use super::search::{Search, SearchStep};
use crate::error::{Error, ErrorKind};
use crate::protocol::{ErrorCode, LOG_END, LogAnswer};
use crate::sender::brokers::{BrokerId, Lookup};
use crate::sender::sequencer::{Input, Step};
use crate::sender::verdict::{self, Verdict};

/// For how long an acknowledgement or an answer is taken to be near the log's end.
const FLOOR_LASTS: Duration = Duration::from_secs(5);

impl Partition {
    /// Only an offset from before every numbered batch is a floor. A transaction needs none, as its
    /// batches are sent again without a search.
    fn may_ask_for_floor(&self, scope: &Scope) -> bool {
        scope.cx.config.idempotent
            && scope.numbering.transactions().is_none()
            && self.queue.sequencer().is_empty()
    }

    /// Whether the linger of a batch that was opened then should be used to ask. It is tried once.
    pub fn could_use_floor(&self, opened_at: Instant, scope: &Scope) -> bool {
        let is_stale = match self.leadership.floor {
            Floor::Unknown => true,
            Floor::Asked { at, .. } | Floor::Known { at } => at + FLOOR_LASTS <= opened_at,
        };
        is_stale && self.may_ask_for_floor(scope)
    }

    /// Whether a batch waits for the answer before it is numbered. Only the log can settle an old
    /// one, and one on disk may be old by the time that it is settled.
    pub(super) fn must_await_floor(&self, batch: &QueuedBatch, scope: &Scope) -> bool {
        let is_known = matches!(self.leadership.floor, Floor::Known { at } if batch.opened_at < at + FLOOR_LASTS);
        !is_known
            && self.may_ask_for_floor(scope)
            && (batch.is_spooled() || batch.measure().1 < scope.cx.remembered_from())
    }

    /// Starts, limits or drops the search. Returns when it must next be called.
    pub(super) fn advance_search(&mut self, scope: &Scope) -> Option<Instant> {
        if self.next_step(scope) != Step::Search {
            self.leadership.search = None;
            return None;
        }
        let (cx, sequencer) = (&scope.cx, self.queue.sequencer());
        let opened_at = self.oldest_in_memory().unwrap_or(cx.now);
        // An outage says nothing of how long the log takes to read.
        let has_other_way = !self.leadership.is_cut_off(scope)
            && sequencer.can_do_without_log(cx.remembered_from());
        let search = self.leadership.search.get_or_insert_with(|| {
            tracing::debug!(partition = %self.queue.id, "searching the log for batches in doubt");
            Box::new(Search::new(sequencer))
        });
        let expiry = has_other_way.then(|| opened_at + cx.config.delivery_timeout);
        search.limit_reading(expiry, cx.now)
    }

    /// It is part of the request with this serial. Returns the timestamp or offset to ask for.
    pub fn ask(&mut self, lookup: Lookup, serial: u64, scope: &mut Scope) -> i64 {
        if lookup != Lookup::Floor {
            return self
                .leadership
                .search
                .as_mut()
                .expect("it searches")
                .ask(serial);
        }
        self.note_use(scope);
        let at = scope.cx.now;
        self.leadership.floor = Floor::Asked { serial, at };
        LOG_END
    }

    pub fn on_log_answer(&mut self, serial: u64, answer: LogAnswer, scope: &mut Scope) {
        if matches!(self.leadership.floor, Floor::Asked { serial: it, .. } if it == serial) {
            return self.on_floor(answer, scope);
        }
        let Some(search) = self
            .leadership
            .search
            .as_mut()
            .filter(|it| it.awaits(serial))
        else {
            return;
        };
        match search.on_answer(answer, &mut self.queue, scope) {
            SearchStep::Made => {}
            SearchStep::NotReplicated => {
                // The answer that left the batch in doubt may well say why.
                let answer =
                    (self.leadership.last_error.clone()).filter(|it| it.broker_code().is_some());
                let message = "it is in doubt until the log's end is replicated";
                let cause = answer.unwrap_or_else(|| Error::new(ErrorKind::Broker, message));
                self.pause(cause, scope);
            }
            SearchStep::Failed(code) => {
                self.leadership.search = None;
                self.on_lookup_refused(code, scope);
            }
        }
    }

    /// A broker serves a connection in order, so this is from before any batch that has followed
    /// the question. One to another leader would have withdrawn it.
    fn on_floor(&mut self, answer: LogAnswer, scope: &mut Scope) {
        match answer {
            LogAnswer::Offset(offset @ 0..) => self.queue.apply(Input::Floor(offset), scope),
            LogAnswer::Refused(code) if matches!(verdict::of(code), Verdict::Retry { .. }) => {
                if !self.is_empty() && self.queue.sequencer().is_empty() {
                    self.on_lookup_refused(code, scope);
                }
                return;
            }
            // The batch goes without one.
            _ => {}
        }
        self.leadership.floor = Floor::Known { at: scope.cx.now };
    }

    fn on_lookup_refused(&mut self, code: ErrorCode, scope: &mut Scope) {
        scope.stale.push(self.queue.id.clone());
        let leader =
            (self.leadership.broker(scope)).map_or("its leader".into(), ToString::to_string);
        let message = format!(
            "{leader} answered {code} when asked about the log of {}",
            self.id()
        );
        let cause = Error::new(ErrorKind::Broker, message).with_broker_code(code.0);
        self.pause(cause, scope);
    }

    fn pause(&mut self, cause: Error, scope: &mut Scope) {
        if let Some(leader) = self.leadership.leader {
            self.leadership.fail(leader, cause, scope);
        }
    }

    /// `broker` has just described the topic, after all that it has said of the log.
    pub fn on_topic_confirmed(&mut self, broker: BrokerId, scope: &mut Scope) {
        if self.leadership.leader == Some(broker)
            && let Some(search) = self.leadership.search.take_if(|it| it.awaits_topic())
        {
            search.conclude(&mut self.queue, scope);
        }
    }
}

#[cfg(all(test, feature = "testing"))]
impl Partition {
    pub fn skip_search_if_recent(&mut self, scope: &mut Scope) {
        let remembered_from = scope.cx.remembered_from();
        if self.leadership.search.is_some()
            && self.queue.sequencer().can_do_without_log(remembered_from)
        {
            let input = Input::Searched {
                found: &[],
                coverage: crate::sender::sequencer::Coverage::Partial,
                remembered_from,
            };
            self.queue.apply(input, scope);
        }
    }
}
