//! One partition's route to its leader, and keeping its timers and listings true to its queue.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::time::Instant;

use super::identity::Identity;
use super::node::{Node, NodeId};
use super::queue::Queue;
use super::{Action, Sender};
use crate::accumulator::{Accumulator, TopicPartition};
use crate::error::{Error, ErrorKind};
use crate::protocol::TopicId;

/// One failure is usually a leader that has moved, and no reason to steer records away.
const FAILURES_TO_STALL: u32 = 2;

pub(super) struct Partition {
    pub id: TopicPartition,
    pub topic_id: Option<TopicId>,
    pub leader: Option<NodeId>,
    pub leader_epoch: Option<i32>,
    pub queue: Queue,
    /// Rounds of failed attempts at this leader since the last success.
    pub failures: u32,
    pub retry_at: Option<Instant>,
    pub last_error: Option<Error>,
    /// The smallest batch that the leader has found too large, and until when to go by that.
    pub too_large: Option<(usize, Instant)>,
    /// When it last took a batch.
    pub used_at: Instant,
    /// Its topic is due for a refresh on its account.
    pub awaits_metadata: bool,
    /// The node in whose `sendable` list it is.
    pub listed_on: Option<NodeId>,
    /// The last request that it had a batch in: a request takes only one.
    pub last_request: u64,
    #[cfg(feature = "spool")]
    pub lane: Option<Box<super::spooling::Lane>>,
    /// When its leader last acknowledged a batch.
    #[cfg(feature = "spool")]
    pub served_at: Instant,
    timer: Option<Instant>,
}

/// Why a partition cannot be sent to, whatever its queue holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Obstacle {
    NoLeader,
    /// The leader has failed, or is keeping us waiting.
    LeaderStalled(NodeId),
    NoProducerId,
}

impl Partition {
    pub fn new(id: TopicPartition, now: Instant) -> Self {
        Self {
            id,
            topic_id: None,
            leader: None,
            leader_epoch: None,
            queue: Queue::default(),
            failures: 0,
            retry_at: None,
            last_error: None,
            too_large: None,
            used_at: now,
            awaits_metadata: false,
            listed_on: None,
            last_request: 0,
            #[cfg(feature = "spool")]
            lane: None,
            #[cfg(feature = "spool")]
            served_at: now,
            timer: None,
        }
    }

    /// A new leader is tried at once, with one batch.
    pub fn set_leader(&mut self, leader: Option<NodeId>, epoch: Option<i32>) {
        if (leader, epoch) != (self.leader, self.leader_epoch) {
            tracing::debug!(partition = %self.id, ?leader, ?epoch, "leader changed");
            (self.leader, self.leader_epoch) = (leader, epoch);
            (self.failures, self.retry_at) = (0, None);
            self.queue.trusted = false;
        }
    }

    pub fn needs_producer_id(&self, identity: &Identity) -> bool {
        self.queue.next_stamp.is_none() && identity.is_missing()
    }

    pub fn obstacle(
        &self,
        nodes: &BTreeMap<NodeId, Node>,
        identity: &Identity,
    ) -> Option<Obstacle> {
        match self.leader.and_then(|leader| nodes.get(&leader)) {
            Some(node) if !node.listed => Some(Obstacle::NoLeader),
            None => Some(Obstacle::NoLeader),
            Some(node) if node.stalled => Some(Obstacle::LeaderStalled(node.id)),
            Some(_) => (self.needs_producer_id(identity)).then_some(Obstacle::NoProducerId),
        }
    }

    /// The entry to send next, if nothing but a connection and a stamp is lacking.
    pub fn sendable(&self, window: usize) -> Option<usize> {
        let index = self.queue.next_to_send(window)?;
        #[cfg(feature = "spool")]
        if self
            .lane
            .as_ref()
            .is_some_and(|lane| !lane.lets_pass(&self.queue.entries[index]))
        {
            return None;
        }
        (self.retry_at.is_none() && self.queue.entries[index].is_ready()).then_some(index)
    }
}

/// By the accumulator's slot.
#[derive(Default)]
pub(super) struct Partitions {
    by_slot: Vec<Option<Partition>>,
    /// How many times one has been looked at, to show that idle ones cost nothing.
    #[cfg(test)]
    pub visits: std::cell::Cell<usize>,
}

impl Partitions {
    pub fn insert(&mut self, partition: Partition) {
        let slot = partition.id.slot();
        if self.by_slot.len() <= slot {
            self.by_slot.resize_with(slot + 1, || None);
        }
        self.by_slot[slot] = Some(partition);
    }

    fn count_visits(&self, _visits: usize) {
        #[cfg(test)]
        self.visits.update(|visits| visits + _visits);
    }

    pub fn remove(&mut self, slot: usize) -> Option<Partition> {
        self.by_slot[slot].take()
    }

    pub fn get_mut(&mut self, slot: usize) -> Option<&mut Partition> {
        self.count_visits(1);
        self.by_slot.get_mut(slot)?.as_mut()
    }

    pub fn slots(&self, mut choose: impl FnMut(&Partition) -> bool) -> Vec<usize> {
        self.count_visits(self.by_slot.len());
        let chosen = self.by_slot.iter().flatten().filter(|it| choose(it));
        chosen.map(|partition| partition.id.slot()).collect()
    }
}

impl Index<usize> for Partitions {
    type Output = Partition;

    fn index(&self, slot: usize) -> &Partition {
        self.count_visits(1);
        self.by_slot[slot].as_ref().expect("the slot is in use")
    }
}

impl IndexMut<usize> for Partitions {
    fn index_mut(&mut self, slot: usize) -> &mut Partition {
        self.count_visits(1);
        self.by_slot[slot].as_mut().expect("the slot is in use")
    }
}

impl<A: Accumulator> Sender<A> {
    /// Draws every consequence of a partition's present state. Called after each change to it.
    pub(super) fn settle(&mut self, slot: usize) {
        self.conclude_vouched(slot);
        self.fail_overdue(slot);
        self.restart_numbering(slot);
        let now = self.now;
        let partition = &mut self.partitions[slot];
        let is_empty = partition.queue.entries.is_empty();
        partition.retry_at.take_if(|at| is_empty || *at <= now);

        if self.compresses {
            let entries = partition.queue.entries.iter_mut();
            for job in entries.filter_map(|entry| entry.start_compression()) {
                self.compressing += 1;
                self.actions.push_back(Action::Compress(job));
            }
        }

        #[cfg(feature = "spool")]
        self.settle_lane(slot);
        let partition = &mut self.partitions[slot];

        let oldest = partition.queue.entries.front();
        let expiry = oldest.and_then(|entry| entry.deadline(self.config.delivery_timeout));
        #[cfg(feature = "spool")]
        let expiry = match partition.lane {
            Some(_) => partition.lane_timer(self.config.delivery_timeout, now),
            None => expiry,
        };
        let timer = expiry.into_iter().chain(partition.retry_at).min();
        if timer != partition.timer {
            if let Some(old) = std::mem::replace(&mut partition.timer, timer) {
                self.timers.remove(&(old, slot));
            }
            self.timers.extend(timer.map(|at| (at, slot)));
        }

        let obstacle = partition.obstacle(&self.nodes, &self.identity);
        let is_cut_off = obstacle.is_some_and(|obstacle| obstacle != Obstacle::NoProducerId);
        // An empty partition is given another chance, or keyless records would never try it again.
        let is_failing = partition.failures >= FAILURES_TO_STALL && !is_empty;
        partition.id.set_stalled(is_cut_off || is_failing);
        if is_cut_off && !is_empty && !std::mem::replace(&mut partition.awaits_metadata, true) {
            self.refresh.soon(&mut self.topics, partition.id.topic());
        }

        let Some(node) = partition.leader.and_then(|id| self.nodes.get_mut(&id)) else {
            return;
        };
        node.leads = true;
        let Some(index) = partition.sendable(self.config.max_in_flight_per_partition) else {
            return;
        };
        let is_numbered = partition.queue.entries[index].numbering.is_some();
        if !is_numbered && partition.needs_producer_id(&self.identity) {
            self.identity.want();
        } else if partition.listed_on.replace(node.id) != Some(node.id) {
            node.sendable.push_back(slot);
        }
    }

    fn restart_numbering(&mut self, slot: usize) {
        if !self.partitions[slot].queue.can_restart() {
            return;
        }
        while let Some(index) = self.partitions[slot].queue.overtaken() {
            if !self.partitions[slot].queue.entries[index].is_present() {
                return;
            }
            let message = format!(
                "the leader of {} lost track of this batch and may have a later one, so sending it \
                 again could repeat it or put it out of order",
                self.partitions[slot].id
            );
            self.fail_entry(slot, index, Error::new(ErrorKind::Broker, message));
        }
        let partition = &mut self.partitions[slot];
        tracing::debug!(partition = %partition.id, "numbering starts again in a new epoch");
        partition.queue.restart(&mut self.identity);
    }

    /// Settles every partition, after a change to the brokers or the producer id. That is rare
    /// enough to visit the idle ones too, which keyless records must know about.
    pub(super) fn review_partitions(&mut self) {
        for node in self.nodes.values_mut() {
            node.leads = false;
            node.sendable.clear();
        }
        for slot in self.partitions.slots(|_| true) {
            self.partitions[slot].listed_on = None;
            self.settle(slot);
        }
    }

    pub(super) fn fire_timers(&mut self) {
        while let Some(&(at, slot)) = self.timers.first()
            && at <= self.now
        {
            self.settle(slot);
        }
    }
}
