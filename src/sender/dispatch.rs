//! From the accumulator to the wire. Batches stay in the accumulator, filling, until a request can
//! take them.

use std::time::Duration;

use super::link::{Attempt, Awaited};
use super::node::NodeId;
use super::partition::Partition;
use super::{CompressionJob, Sender};
use crate::accumulator::{Accumulator, SealedBatch, TopicPartition};
use crate::config::Config;
use crate::protocol::{ProduceBatch, ProduceRequest};

/// After this long with no batch, a broker may have let the producer's state expire.
const TRUST_LAPSES_AFTER: Duration = Duration::from_secs(60);

/// When a partition's queue takes another batch from the accumulator.
#[derive(Clone, Copy)]
pub(super) enum Intake {
    /// When the batch can go in the request being built.
    ToSend { window: usize },
    /// While fewer than this many wait to be sent, so that compression overlaps the round trip.
    ToCompress { ahead: usize },
    /// The compressors have enough to do.
    Paused,
}

impl Intake {
    pub fn admits(self, partition: &Partition) -> bool {
        let queue = &partition.queue;
        match self {
            Self::ToSend { window } => queue.could_send_another(window),
            Self::ToCompress { ahead } => queue.entries.len() < queue.in_flight + ahead,
            Self::Paused => false,
        }
    }
}

/// A Produce request being put together.
struct Draft {
    serial: u64,
    attempts: Vec<Attempt>,
    room: usize,
}

impl<A: Accumulator> Sender<A> {
    pub(super) fn intake(&self) -> Intake {
        let Config {
            compression_threads: threads,
            max_in_flight_per_partition: window,
            ..
        } = self.config;
        match self.compresses {
            false => Intake::ToSend { window },
            true if self.compressing >= 2 * threads => Intake::Paused,
            true => Intake::ToCompress { ahead: threads + 1 },
        }
    }

    pub(super) fn dispatch(&mut self) {
        // Decided once, so that the first broker cannot keep the compressors to itself.
        let intake = self.intake();
        self.for_each_node(|this, id| {
            let node = &this.nodes[&id];
            let (has_intake, is_up) = (node.has_intake, node.link().is_some());
            if node.can_take_request(&this.config, this.now)
                && (has_intake || !node.sendable.is_empty())
            {
                this.produce(id, has_intake && !this.compresses);
            }
            if has_intake && is_up && this.compresses {
                this.take_batches(id, intake, this.config.max_request_size, None);
            }
        });
    }

    /// Sends one request: what waits in the queues first, then new batches.
    fn produce(&mut self, node: NodeId, take_new: bool) {
        self.drafts += 1;
        let mut draft = Draft {
            serial: self.drafts,
            attempts: Vec::new(),
            room: self.config.max_request_size,
        };
        if self.fill(node, &mut draft) && take_new {
            self.take_batches(node, self.intake(), draft.room, Some(draft.serial));
            self.fill(node, &mut draft);
        }
        if draft.attempts.is_empty() {
            return;
        }
        let batches = draft.attempts.iter().map(|attempt| {
            let partition = &self.partitions[attempt.slot];
            let index = partition.queue.position(attempt.entry);
            let entry = &partition.queue.entries[index.expect("it has just been chosen")];
            let (prefix, body, body_len) = entry.wire();
            ProduceBatch {
                topic: partition.id.topic(),
                topic_id: attempt.topic_id,
                partition: partition.id.index() as i32,
                prefix,
                body,
                body_len,
            }
        });
        let request = ProduceRequest {
            acks: self.config.acks as i16,
            timeout_ms: self.config.request_timeout.as_millis() as i32,
            batches: batches.collect(),
        };
        let link = self.nodes[&node].link().expect("it can take a request");
        let version = request.version(link.versions.produce);
        let chunks = request.encode(self.next_header(node, version));
        for attempt in &draft.attempts {
            self.settle(attempt.slot);
        }
        self.counters.requests += 1;
        self.write(node, version, Awaited::Produce(draft.attempts), chunks);
    }

    /// Adds one entry from each of the node's sendable partitions. `false` once the request is full.
    fn fill(&mut self, node: NodeId, draft: &mut Draft) -> bool {
        let sendable = &mut self
            .nodes
            .get_mut(&node)
            .expect("the node is known")
            .sendable;
        draft.attempts.reserve(sendable.len());
        while let Some(slot) = sendable.pop_front() {
            // The list is not corrected when a partition moves or changes; it is checked here.
            let listed = self.partitions.get_mut(slot);
            let Some(partition) = listed.filter(|it| it.listed_on == Some(node)) else {
                continue;
            };
            partition.listed_on = None;
            let next = partition.sendable(self.config.max_in_flight_per_partition);
            let Some(index) = next.filter(|_| partition.leader == Some(node)) else {
                continue;
            };
            let size = partition.queue.entries[index].size();
            if size > draft.room && !draft.attempts.is_empty() {
                partition.listed_on = Some(node);
                sendable.push_front(slot);
                return false;
            }
            if !partition.queue.number(index, &self.identity) {
                self.identity.want();
                self.has_work = true;
                continue;
            }

            #[cfg(feature = "spool")]
            if (self.spooling.as_mut()).is_some_and(|it| it.holds_back(node, partition, index)) {
                continue;
            }

            let entry = &partition.queue.entries[index];
            self.counters.retries += u64::from(entry.tried);
            draft.attempts.push(Attempt {
                slot,
                entry: entry.id,
                topic_id: partition.topic_id,
                alone: partition.queue.in_flight == 0,
            });
            draft.room = draft.room.saturating_sub(size);
            partition.last_request = draft.serial;
            partition.queue.start_attempt(index);
        }
        true
    }

    /// Moves one batch each from the node's partitions to their queues, leaving out those that
    /// are already in `request`.
    fn take_batches(&mut self, node: NodeId, intake: Intake, room: usize, request: Option<u64>) {
        let mut batches = std::mem::take(&mut self.taken);
        let (partitions, identity) = (&self.partitions, &self.identity);
        let choose = |id: &TopicPartition| {
            let partition = &partitions[id.slot()];
            partition.leader == Some(node)
                && Some(partition.last_request) != request
                && !partition.needs_producer_id(identity)
                && intake.admits(partition)
        };
        self.drainer.drain(self.now, room, choose, &mut batches);
        // Until the next survey, only a drain that found something is worth repeating.
        self.node(node).has_intake = !batches.is_empty();
        for batch in batches.drain(..) {
            let slot = self.admit(batch);
            self.split_ahead(slot, self.partitions[slot].queue.entries.len() - 1);
            self.settle(slot);
        }
        self.taken = batches;
    }

    /// Puts a batch at the back of its partition's queue. The caller settles the slot returned.
    pub(super) fn admit(&mut self, batch: SealedBatch) -> usize {
        let slot = batch.partition().slot();
        let partition = &mut self.partitions[slot];
        partition.queue.trusted &= self.now < partition.used_at + TRUST_LAPSES_AFTER;
        partition.used_at = self.now;
        partition.queue.push(batch, self.compresses);
        self.unfinished += 1;
        self.backlog.partitions = self.backlog.partitions.saturating_sub(1);
        slot
    }

    pub(super) fn on_compressed(&mut self, job: CompressionJob) {
        self.compressing -= 1;
        let slot = job.batch.partition().slot();
        let queue = &mut self.partitions[slot].queue;
        let index = queue.position(job.entry).expect("its entry has waited");
        queue.entries[index].finish_compression(job.batch);
        self.split_ahead(slot, index);
        self.settle(slot);
    }
}
