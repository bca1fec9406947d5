//! What becomes of a batch when an attempt ends.

use super::Sender;
use super::failure::reworded;
use super::link::Attempt;
use super::node::NodeId;
use super::verdict::{self, Verdict};
use crate::accumulator::Accumulator;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{Broker, ErrorCode, PartitionResponse, ProduceResponse, TopicRef};

/// How often a batch that the broker calls corrupt is sent again.
const CORRUPT_RETRIES: u32 = 3;

/// An entry whose attempt has just ended.
#[derive(Clone, Copy)]
struct Ended {
    node: NodeId,
    slot: usize,
    index: usize,
}

fn key<'a>(result: &'a PartitionResponse<'_>) -> (i32, &'a [u8]) {
    match &result.topic {
        TopicRef::Name(name) => (result.partition, name.as_bytes()),
        TopicRef::Id(id) => (result.partition, &id.0),
    }
}

impl<A: Accumulator> Sender<A> {
    pub(super) fn apply_produce(
        &mut self,
        node: NodeId,
        attempts: &[Attempt],
        reply: ProduceResponse<'_>,
    ) {
        let mut results = reply.partitions;
        results.sort_unstable_by(|a, b| key(a).cmp(&key(b)));
        let by_id = matches!(results.first().map(|it| it.topic), Some(TopicRef::Id(_)));
        for attempt in attempts {
            let id = &self.partitions[attempt.slot].id;
            let topic = match &attempt.topic_id {
                Some(topic_id) if by_id => &topic_id.0,
                _ => id.topic().as_bytes(),
            };
            match results.binary_search_by(|it| key(it).cmp(&(id.index() as i32, topic))) {
                Ok(found) => self.apply_result(node, attempt, &results[found], &reply.brokers),
                Err(_) => {
                    let message = format!("{} left {id} out of its reply", self.nodes[&node]);
                    self.on_unanswered(node, attempt, &Error::new(ErrorKind::Protocol, message));
                }
            }
        }
    }

    pub(super) fn on_unanswered(&mut self, node: NodeId, attempt: &Attempt, cause: &Error) {
        if let Some(ended) = self.end_attempt(node, attempt) {
            self.partitions[ended.slot].queue.entries[ended.index].doubt(true);
            self.retry(ended, cause.clone());
        }
        self.settle(attempt.slot);
    }

    pub(super) fn on_sent_without_acks(&mut self, node: NodeId, attempt: &Attempt) {
        if let Some(ended) = self.end_attempt(node, attempt) {
            self.acknowledge(ended, None, None);
        }
        self.settle(attempt.slot);
    }

    fn end_attempt(&mut self, node: NodeId, attempt: &Attempt) -> Option<Ended> {
        let slot = attempt.slot;
        let index = self.partitions[slot].queue.end_attempt(attempt.entry)?;
        Some(Ended { node, slot, index })
    }

    fn apply_result(
        &mut self,
        node: NodeId,
        attempt: &Attempt,
        result: &PartitionResponse<'_>,
        brokers: &[Broker],
    ) {
        let verdict = verdict::of(result.error);
        if let Verdict::Retry { refresh: true, .. } = verdict {
            self.follow_hint(attempt, result, brokers);
            let topic = self.partitions[attempt.slot].id.topic();
            self.refresh.soon(&mut self.topics, topic);
        }
        let known = |value: i64| (value >= 0).then_some(value);
        match (self.end_attempt(node, attempt), verdict) {
            (None, _) => {}
            (Some(ended), Verdict::Stored) => {
                self.acknowledge(
                    ended,
                    known(result.base_offset),
                    known(result.log_append_time),
                );
            }
            (Some(ended), Verdict::StoredEarlier) => self.acknowledge(ended, None, None),
            (Some(ended), _) => self.apply_refusal(ended, attempt.alone, verdict, result),
        }
        self.settle(attempt.slot);
    }

    fn acknowledge(&mut self, mut ended: Ended, offset: Option<i64>, time: Option<i64>) {
        self.partitions[ended.slot]
            .queue
            .vouch(ended.index, offset, time.is_some());
        while ended.index > 0 && self.partitions[ended.slot].queue.entries[0].needs_no_answer() {
            self.acknowledge(Ended { index: 0, ..ended }, None, None);
            ended.index -= 1;
        }
        let partition = &mut self.partitions[ended.slot];
        if ended.index == 0 && partition.leader == Some(ended.node) {
            partition.queue.trusted = true;
            (partition.failures, partition.last_error) = (0, None);
        }
        self.complete_entry(ended.slot, ended.index, offset, time);
    }

    /// An entry that is known to be in the log is retried only to learn its offset. It must not
    /// fail for want of that, nor stay in the spool, where the next producer would not know.
    pub(super) fn conclude_vouched(&mut self, slot: usize) {
        while let Some(oldest) = self.partitions[slot].queue.entries.front()
            && oldest.numbering.is_some_and(|it| it.vouched)
        {
            let deadline = oldest.deadline(self.config.delivery_timeout);
            let is_ending = deadline.is_some_and(|at| at <= self.now || self.aborted.is_some());
            if !(is_ending || oldest.needs_no_answer()) {
                return;
            }
            self.complete_entry(slot, 0, None, None);
        }
    }

    fn complete_entry(
        &mut self,
        slot: usize,
        index: usize,
        offset: Option<i64>,
        time: Option<i64>,
    ) {
        let entry = self.partitions[slot].queue.take_acknowledged(index);
        self.unfinished -= 1;
        #[cfg(feature = "spool")]
        let Some(entry) = self.finish_spooled(slot, entry, None) else {
            return;
        };
        entry.complete(offset, time);
    }

    fn apply_refusal(
        &mut self,
        ended: Ended,
        alone: bool,
        verdict: Verdict,
        result: &PartitionResponse<'_>,
    ) {
        let Ended { node, slot, index } = ended;
        let partition = &mut self.partitions[slot];
        let code = result.error;
        let mut message = format!("{} answered {code} for {}", self.nodes[&node], partition.id);
        let named = result.record_errors.first().and_then(|it| it.message);
        if let Some(detail) = named.or(result.error_message) {
            message += &format!(": {detail:.500}");
        }
        let error = |kind| Error::new(kind, &message).with_broker_code(code.0);
        let queue = &mut partition.queue;
        queue.trusted = false;
        let entry = &mut queue.entries[index];
        let stamp = entry.numbering.map(|numbering| numbering.stamp);
        #[cfg(feature = "spool")]
        let verdict = entry.spooled_verdict(code, verdict, &mut self.identity);
        match verdict {
            Verdict::Stored | Verdict::StoredEarlier => unreachable!("those are no refusals"),
            Verdict::Retry { may_be_written, .. } => {
                if may_be_written {
                    entry.doubt(false);
                }
                self.retry(ended, error(ErrorKind::Broker));
            }
            Verdict::Corrupt if entry.retries < CORRUPT_RETRIES => {
                self.retry(ended, error(ErrorKind::Broker));
            }
            Verdict::Corrupt => self.fail_entry(slot, index, error(ErrorKind::Broker)),
            Verdict::TooLarge => self.split(ended, error(ErrorKind::RecordTooLarge)),
            Verdict::StampRefused { .. } if entry.numbering.is_some_and(|it| it.vouched) => {
                self.acknowledge(ended, None, None);
            }
            // The echo of an earlier batch's failure. If not, it comes again when sent alone.
            Verdict::StampRefused { .. } if !alone => {}
            // The partition moved while the broker was answering.
            Verdict::StampRefused { .. }
                if code == ErrorCode::UNKNOWN_PRODUCER_ID && result.log_start_offset < 0 =>
            {
                self.retry(ended, error(ErrorKind::Broker));
            }
            Verdict::StampRefused { proves_absence } => {
                if !queue.refuse_stamp(index, proves_absence) {
                    self.fail_entry(slot, index, error(ErrorKind::Broker));
                } else if stamp.is_none_or(|stamp| stamp.sequence == 0) {
                    // Even a fresh start was refused, so do not hurry the next.
                    self.retry(ended, error(ErrorKind::Broker));
                }
            }
            Verdict::Final(kind) => self.fail_culprits(ended, result, error(kind)),
            Verdict::ProducerRefused => {
                if let Some(stamp) = stamp {
                    self.identity.discard(stamp.producer_id);
                }
                self.fail_entry(slot, index, error(ErrorKind::Broker));
            }
            Verdict::Unknown => {
                entry.doubt(false);
                self.fail_entry(slot, index, error(ErrorKind::Broker));
            }
        }
    }

    /// Leaves the entry to be sent again after a backoff, if it has retries left.
    fn retry(&mut self, Ended { node, slot, index }: Ended, cause: Error) {
        let partition = &mut self.partitions[slot];
        tracing::debug!(partition = %partition.id, "an attempt failed: {cause}");
        partition.queue.trusted = false;
        partition.last_error = Some(cause.clone());
        // The batches of one pipeline fail together, and count once. A new leader is not to blame.
        if partition.leader == Some(node) && partition.retry_at.is_none() {
            let wait = (self.jitter).wait(self.config.retry_backoff, partition.failures);
            partition.retry_at = Some(self.now + wait);
            partition.failures = partition.failures.saturating_add(1);
        }
        let (entry, limit) = (&mut partition.queue.entries[index], self.config.retries);
        #[cfg(feature = "spool")]
        if entry.is_spooled() {
            return;
        }
        if entry.retries < limit {
            entry.retries += 1;
        } else {
            let message = format!("{}; no attempt is left (retries={limit})", cause.message());
            self.fail_entry(slot, index, reworded(&cause, cause.kind(), message));
        }
    }

    fn split(&mut self, Ended { slot, index, .. }: Ended, refusal: Error) {
        let partition = &mut self.partitions[slot];
        let size = partition.queue.entries[index].size();
        let known = partition
            .too_large
            .filter(|(known, until)| *known < size && self.now < *until);
        partition.too_large = known.or(Some((size, self.now + self.config.metadata_max_age)));
        match self.halve(slot, index) {
            Ok(true) => {}
            Ok(false) => {
                let message = format!(
                    "the record takes {size} bytes in a batch, which is more than the topic \
                     allows (max.message.bytes): {}",
                    refusal.message()
                );
                let error = reworded(&refusal, refusal.kind(), message);
                self.fail_entry(slot, index, error);
            }
            Err(error) => self.fail_entry(slot, index, error),
        }
    }

    fn halve(&mut self, slot: usize, index: usize) -> Result<bool> {
        let is_halved = self.partitions[slot].queue.halve(index, self.compresses)?;
        self.unfinished += usize::from(is_halved);
        self.counters.splits += u64::from(is_halved);
        Ok(is_halved)
    }

    /// Cuts up a batch that has never been sent, if the leader has lately refused one as large.
    /// Otherwise each batch for a topic with a low limit would cost a refusal and its pipelining.
    pub(super) fn split_ahead(&mut self, slot: usize, mut index: usize) {
        let known = self.partitions[slot].too_large;
        let Some((too_large, _)) = known.filter(|(_, until)| self.now < *until) else {
            return;
        };
        let mut end = index + 1;
        while index < end {
            let entry = &self.partitions[slot].queue.entries[index];
            // The size that counts is the compressed one.
            let is_too_large = entry.is_ready() && entry.size() >= too_large;
            match is_too_large && self.halve(slot, index) == Ok(true) {
                true => end += 1,
                false => index += 1,
            }
        }
    }

    /// Fails the records that the broker names, or all if it names none. The others go again
    /// under a new stamp, unless an earlier attempt may have written them.
    fn fail_culprits(&mut self, ended: Ended, result: &PartitionResponse<'_>, error: Error) {
        let Ended { slot, index, .. } = ended;
        let mut named: Vec<_> = result.record_errors.iter().map(|it| it.index).collect();
        named.sort_unstable();
        let is_named = |record: u32| named.binary_search(&(record as i32)).is_ok();
        let queue = &mut self.partitions[slot].queue;
        let id = queue.new_id();
        let entry = &mut queue.entries[index];
        let split = (!named.is_empty()).then(|| entry.split_off(id, self.compresses, is_named));
        let Some(Ok(Some(culprits))) = split else {
            return self.fail_entry(slot, index, error);
        };
        if entry.may_be_written {
            let message = format!(
                "another record got this one's batch refused, and an earlier attempt rules out \
                 sending it again: {}",
                error.message()
            );
            let innocent = reworded(&error, ErrorKind::Broker, message);
            self.fail_entry(slot, index, innocent);
        } else {
            queue.refuse_stamp(index, true);
        }
        self.fail_taken(slot, culprits, error);
    }

    /// Takes the word of a broker on who leads now, if it is newer than what we know.
    fn follow_hint(&mut self, attempt: &Attempt, result: &PartitionResponse<'_>, at: &[Broker]) {
        let partition = &self.partitions[attempt.slot];
        let Some(hint) = result.leader_hint else {
            return;
        };
        if Some(hint.epoch) <= partition.leader_epoch || attempt.topic_id != partition.topic_id {
            return;
        }
        let leader = NodeId::Broker(hint.node_id);
        if !self.nodes.get(&leader).is_some_and(|node| node.listed) {
            match at.iter().find(|broker| broker.node_id == hint.node_id) {
                // A departed broker may still be finishing requests, and is left to the refresh.
                Some(broker) if !self.nodes.contains_key(&leader) => self.add_broker(broker),
                _ => return,
            }
        }
        self.partitions[attempt.slot].set_leader(Some(leader), Some(hint.epoch));
    }
}
