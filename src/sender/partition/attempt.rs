//! What the end of an attempt means for its batch and for the partition's leadership.

use super::batch::CORRUPT_RETRIES;
use super::leader::Leadership;
use super::queue::Queue;
use super::scope::Scope;
use crate::error::{Error, ErrorKind};
use crate::protocol::{self, ErrorCode, PartitionResponse};
use crate::sender::brokers::{BrokerId, SentBatch};
use crate::sender::sequencer::{Answer, Input, LogPosition};
use crate::sender::verdict::{self, Verdict};

/// How an attempt has ended.
pub(in crate::sender) enum Outcome<'a> {
    /// With the addresses of the brokers that the reply names as new leaders.
    Answered(&'a PartitionResponse<'a>, &'a [protocol::Broker]),
    /// With `acks=0`, the socket has taken it.
    Written,
    Unanswered(&'a Error),
}

/// One batch in one request. The batch may have had its result meanwhile, and left the queue.
pub(super) struct EndedAttempt<'a> {
    pub sent: &'a SentBatch,
    pub queue: &'a mut Queue,
    pub leadership: &'a mut Leadership,
    pub scope: &'a mut Scope,
}

impl EndedAttempt<'_> {
    /// Returns whether the batch is stored.
    pub fn end(mut self, outcome: Outcome<'_>) -> bool {
        let place = match outcome {
            Outcome::Answered(result, brokers) => self.read(result, brokers),
            Outcome::Written => Some(LogPosition::default()),
            Outcome::Unanswered(cause) => {
                if let Some(index) = self.answer(Answer::MayBeWritten) {
                    self.retry(index, cause.clone());
                }
                None
            }
        };
        place.map(|place| self.store(place)).is_some()
    }

    /// Tells the sequencer. Returns where the batch is, if it still has no result.
    fn answer(&mut self, answer: Answer) -> Option<usize> {
        (self.queue).apply(Input::Answered(self.sent.id, answer), self.scope);
        self.queue.position(self.sent.id)
    }

    fn is_in_doubt(&self) -> bool {
        (self.queue.sequencer().in_doubt()).any(|it| it.id == self.sent.id)
    }

    fn store(&mut self, mut place: LogPosition) {
        let index = self.queue.position(self.sent.id);
        // A broker answers a repeat with the stored batch's own timestamp, even on a topic that
        // keeps the producer's.
        if let Some(index) = index.filter(|_| self.is_in_doubt()) {
            let own = self.queue.batches[index].measure().1;
            place.log_append_time.take_if(|time| *time == own);
        }
        self.answer(Answer::Stored(place));
        if self.leadership.leader != Some(self.sent.broker) {
            self.queue.apply(Input::LeaderChanged, self.scope);
        } else if index == Some(0) {
            (self.leadership.retry.failures, self.leadership.last_error) = (0, None);
        }
    }

    /// Returns the batch's place if it is stored, and otherwise deals with the refusal.
    fn read(
        &mut self,
        result: &PartitionResponse<'_>,
        hinted: &[protocol::Broker],
    ) -> Option<LogPosition> {
        let (mut verdict, is_same_topic) = (
            verdict::of(result.error),
            self.sent.topic_id == self.leadership.topic_id,
        );
        if let Verdict::Retry { refresh: true, .. } = verdict {
            let Scope { cx, brokers, .. } = self.scope;
            // A broker's word on who leads now is taken if it is newer than what we know.
            if let Some(hint) = result.leader_hint.filter(|_| is_same_topic)
                && Some(hint.epoch) > self.leadership.leader_epoch
                && brokers.learn(hint.node_id, hinted, cx)
            {
                let leader = Some(BrokerId::Node(hint.node_id));
                (self.leadership).set_leader(leader, Some(hint.epoch), self.queue, self.scope);
            }
            // A broker that sends us to itself is another than we take it for.
            if (result.leader_hint).is_some_and(|it| BrokerId::Node(it.node_id) == self.sent.broker)
            {
                (self.scope.brokers).doubt_address(self.sent.broker, &mut self.scope.cx);
            }
            self.scope.stale.push(self.queue.id.clone());
        }
        if result.log_start_offset > 0 && is_same_topic {
            (self.queue).apply(Input::LogStart(result.log_start_offset), self.scope);
        }
        if let Some(transactions) = self.scope.numbering.transactions_mut() {
            transactions.on_produce_error(&self.queue.id, result.error, &mut self.scope.cx);
        }
        if verdict == Verdict::ProducerRefused {
            if let Some(id) = self.scope.numbering.producer_id_mut() {
                id.on_refused(self.queue.sequencer().stamp(self.sent.id));
            }
            // It goes again under a new id. Not one in doubt: this is not the log's refusal, so a
            // lost attempt could still land beside a new one.
            let is_spooled = (self.queue.position(self.sent.id))
                .is_some_and(|index| self.queue.batches[index].is_spooled());
            let is_forgotten = result.error == ErrorCode::INVALID_PRODUCER_ID_MAPPING
                && self.scope.numbering.transactions().is_none();
            if (is_forgotten || is_spooled) && !self.is_in_doubt() {
                verdict = Verdict::StampRefused;
            }
        }
        if let Some(index) = self.queue.position(self.sent.id)
            && self.queue.batches[index].is_spooled()
        {
            verdict = self.queue.batches[index].verdict_for_replay(verdict, result.error);
        }
        let known = |value: i64| (value >= 0).then_some(value);
        match verdict {
            Verdict::Stored => Some(LogPosition {
                offset: known(result.base_offset),
                log_append_time: known(result.log_append_time),
            }),
            Verdict::StoredEarlier => Some(LogPosition::default()),
            _ => {
                self.refuse(verdict, result);
                None
            }
        }
    }

    fn refuse(&mut self, verdict: Verdict, result: &PartitionResponse<'_>) {
        let stamp = self.queue.sequencer().stamp(self.sent.id);
        let answer = match verdict {
            Verdict::Retry {
                may_be_written: true,
                ..
            }
            | Verdict::Unknown => Answer::MayBeWritten,
            Verdict::StampRefused => Answer::Refused,
            // Without a start of the log, the partition moved while the broker was answering.
            Verdict::ProducerUnknown if result.log_start_offset >= 0 => Answer::Forgotten,
            _ => Answer::NotWritten,
        };
        let Some(index) = self.answer(answer) else {
            return;
        };
        let is_stamp_refused = matches!(answer, Answer::Refused | Answer::Forgotten);
        if is_stamp_refused && self.scope.partition_stops.is_some() {
            self.refuse_later_pieces();
        }
        if self.leadership.leader != Some(self.sent.broker) {
            self.queue.apply(Input::LeaderChanged, self.scope);
        }
        let Self { queue, scope, .. } = self;
        let (broker, code) = (&scope.brokers[self.sent.broker], result.error);
        let mut message = format!("{broker} answered {code} for {}", queue.id);
        let named = result.record_errors.first().and_then(|it| it.message);
        if let Some(detail) = named.or(result.error_message) {
            message += &format!(": {detail:.500}");
        }
        let error = Error::new(ErrorKind::Broker, message).with_broker_code(code.0);
        match verdict {
            // Only the refusal of a fresh start is a reason not to hurry the next.
            _ if is_stamp_refused && stamp.is_some_and(|it| it.sequence > 0) => {
                queue.unstage();
            }
            Verdict::Corrupt if queue.batches[index].retries >= CORRUPT_RETRIES => {
                queue.fail(index, error, scope);
            }
            Verdict::ProducerRefused | Verdict::Unknown => queue.fail(index, error, scope),
            Verdict::TooLarge => queue.split_refused(index, &error, scope),
            Verdict::Final(kind) => {
                let named = result.record_errors.iter().map(|it| it.index).collect();
                queue.fail_culprits(index, named, error.with_kind(kind), scope);
            }
            _ => self.retry(index, error),
        }
    }

    /// With `stop.on.failure` one batch is sent at a time, so any others in doubt are pieces of the
    /// same request, and the refusal speaks for them. Sent by itself, one could be stored behind
    /// a gap by a broker that has forgotten the producer.
    fn refuse_later_pieces(&mut self) {
        let (sequencer, refused) = (self.queue.sequencer(), self.sent.id);
        let others = (self.queue.batches.iter().map(|it| it.id)).filter(|id| *id != refused);
        for id in Vec::from_iter(others.filter(|id| sequencer.may_be_written(*id))) {
            self.queue.apply(Input::Sent(id), self.scope);
            (self.queue).apply(Input::Answered(id, Answer::Refused), self.scope);
        }
    }

    /// Leaves the batch to be sent again after a backoff, if it has retries left.
    fn retry(&mut self, index: usize, cause: Error) {
        let Self { queue, scope, .. } = self;
        tracing::debug!(partition = %queue.id, "an attempt failed: {cause}");
        queue.unstage();
        self.leadership.fail(self.sent.broker, cause.clone(), scope);
        let (batch, limit) = (&mut queue.batches[index], scope.cx.config.retries);
        if batch.is_spooled() {
            return;
        }
        if batch.retries < limit {
            batch.retries += 1;
        } else {
            let message = format!("{}; no attempt is left (retries={limit})", cause.message());
            queue.fail(index, cause.with_message(message), scope);
        }
    }
}
