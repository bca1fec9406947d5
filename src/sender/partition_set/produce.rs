//! One Produce request: filling it from a leader's line, and handing its reply to the partitions.

use super::table::{PREFETCH_GROUP, Table};
use crate::error::{Error, ErrorKind};
use crate::protocol::{
    self, PartitionResponse, ProduceBatch, ProduceRequest, ProduceResponse, TopicRef,
};
use crate::sender::brokers::{BrokerId, Purpose, SentBatch};
use crate::sender::interface::Chunk;
use crate::sender::partition::{Need, Outcome, Scope, Wire};

/// Azure Event Hubs takes no larger request, and has no setting for it.
const EVENT_HUBS_REQUEST_LIMIT: usize = 1_046_528;

/// A request that is being put together, with one batch at most of each partition.
pub(super) struct ProduceDraft<'s> {
    leader: BrokerId,
    /// The bytes left for batches and their framing. A first batch goes whatever its size.
    pub room: usize,
    pub batches: Vec<SentBatch>,
    space: &'s mut DraftSpace,
}

/// Kept from one draft to the next for its capacity, which `max.request.size` bounds.
#[derive(Default)]
pub(super) struct DraftSpace {
    wires: Vec<Wire>,
    copied: Vec<u8>,
}

impl<'s> ProduceDraft<'s> {
    pub fn new(leader: BrokerId, space: &'s mut DraftSpace, scope: &Scope) -> Self {
        let limit = match scope.cx.config.max_request_size {
            EVENT_HUBS_REQUEST_LIMIT..=0x10_0000 => EVENT_HUBS_REQUEST_LIMIT,
            limit => limit,
        };
        let config = &scope.cx.config;
        let framing = protocol::request_framing_len(&config.client_id, config.transactional_id());
        let channel = scope.brokers[leader].channel().expect("it is connected");
        Self {
            leader,
            room: limit
                .saturating_sub(framing)
                .min(channel.pace.request_bytes),
            batches: Vec::new(),
            space,
        }
    }

    /// Adds the batches that wait in line. Returns whether all of them fitted.
    pub fn fill(&mut self, table: &mut Table, scope: &mut Scope) -> bool {
        while let Some((slot, index)) = table.peek(self.leader, Need::Send, scope) {
            let size =
                table[slot].size_of(index) + protocol::batch_framing_len(table[slot].id().topic());
            if size > self.room && !self.batches.is_empty() {
                return false;
            }
            let channel = scope.brokers.channel(self.leader).expect("it is connected");
            if table[slot].can_split_above(channel.pace.batch_bytes(), index) {
                if channel
                    .awaited()
                    .any(|it| matches!(it, Purpose::Produce(_)))
                {
                    return false;
                }
                if table.edit(slot).split_for_link(index, scope) {
                    table.refresh(scope);
                    continue;
                }
            }
            self.room = self.room.saturating_sub(size);
            let (partition, _) = table.serve(self.leader, Need::Send);
            let (batch, wire) = partition.send(index, self.leader, &mut self.space.copied, scope);
            self.batches.push(batch);
            self.space.wires.push(wire);
        }
        true
    }

    /// Only now may its partitions join the line again.
    pub fn send(self, table: &mut Table, scope: &mut Scope) {
        if self.batches.is_empty() {
            return;
        }
        self.batches.iter().for_each(|it| _ = table.edit(it.slot));
        let batches = (self.batches.iter().zip(self.space.wires.drain(..))).map(|(sent, wire)| {
            let id = table[sent.slot].id();
            ProduceBatch {
                topic: id.topic(),
                topic_id: sent.topic_id,
                partition: id.index() as i32,
                copied: &self.space.copied[wire.copied],
                shared_len: wire.shared.as_ref().map_or(0, Chunk::len),
                shared: wire.shared,
            }
        });
        let Scope { cx, brokers, .. } = scope;
        let channel = brokers.channel(self.leader).expect("it can take a request");
        let newest = channel.versions.produce;
        let (transactional_id, newest) = (scope.numbering.transactions_mut())
            .map_or((None, newest), |it| it.on_produce(newest, cx));
        let request = ProduceRequest {
            transactional_id,
            acks: cx.config.acks as i16,
            timeout_ms: cx.config.request_timeout.as_millis() as i32,
            batches: batches.collect(),
        };
        let version = request.version(newest);
        channel.send(version, Purpose::Produce(self.batches), cx, |it| {
            request.encode(it)
        });
        self.space.copied.clear();
    }
}

/// Ends the attempt of each batch that was sent.
pub(in crate::sender) fn on_produced(
    all_sent: &[SentBatch],
    reply: ProduceResponse<'_>,
    table: &mut Table,
    scope: &mut Scope,
) {
    fn key<'a>(result: &'a PartitionResponse<'_>) -> (i32, &'a [u8]) {
        match &result.topic {
            TopicRef::Name(name) => (result.partition, name.as_bytes()),
            TopicRef::Id(id) => (result.partition, &id.0),
        }
    }
    let mut results = reply.partitions;
    results.sort_unstable_by(|a, b| key(a).cmp(&key(b)));
    let is_by_id = matches!(results.first().map(|it| it.topic), Some(TopicRef::Id(_)));
    for (at, sent) in all_sent.iter().enumerate() {
        if at % PREFETCH_GROUP == 0 {
            let group = all_sent[at..].iter().take(PREFETCH_GROUP).map(|it| it.slot);
            table.prefetch(group.clone());
            group.for_each(|slot| table[slot].prefetch_result());
        }
        let partition = table.edit(sent.slot);
        let id = partition.id();
        let topic = match &sent.topic_id {
            Some(topic_id) if is_by_id => &topic_id.0,
            _ => id.topic().as_bytes(),
        };
        let outcome = match results.binary_search_by(|it| key(it).cmp(&(id.index() as i32, topic)))
        {
            Ok(found) => Outcome::Answered(&results[found], &reply.brokers),
            Err(_) => {
                let message = format!("{} left {id} out of its reply", scope.brokers[sent.broker]);
                Outcome::Unanswered(&Error::new(ErrorKind::Protocol, message))
            }
        };
        partition.end_attempt(sent, outcome, scope);
    }
}
