//! From the disk to the wire, and what the broker's answer means for a batch that cannot fail.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use super::entry::{OnDisk, Staged};
use crate::accumulator::Accumulator;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::ErrorCode;
use crate::record::Stamp;
use crate::sender::Sender;
use crate::sender::entry::Entry;
use crate::sender::identity::Identity;
use crate::sender::node::NodeId;
use crate::sender::partition::{Obstacle, Partition};
use crate::sender::verdict::Verdict;
use crate::spool::{PartitionKey, Prepared, Request, StoredBatch};

/// Batches are looked up this many at a time, when the queue is down to half as many.
const BATCHES_PER_READ: usize = 16;
/// A broker remembers five batches, so no more may go before the oldest is known to be finished.
const MAX_STAGED: usize = 5;
/// The bodies that may be fetched and unsent for one broker, give or take a batch.
const STAGING_BYTES: usize = 4 << 20;
/// How often a sound batch is sent again when the broker calls it corrupt.
const CORRUPT_RETRIES: u32 = 3;
/// And when the broker cannot say what is wrong: minutes' worth, since the fault is likely to be
/// its own, and would otherwise set one batch aside after another.
const UNEXPLAINED_RETRIES: u32 = 300;
/// The pause after the disk gives an error.
const DISK_BACKOFF: Duration = Duration::from_secs(1);

/// One broker's bodies on their way from the disk, and the slots that wait for room among them.
#[derive(Default)]
pub(super) struct Staging {
    /// Only the sender's thread touches it, hence Relaxed.
    bytes: Arc<AtomicUsize>,
    waiting: VecDeque<usize>,
}

/// Bytes that count against a [`Staging`] until this is dropped.
pub(super) struct Charge(Arc<AtomicUsize>, usize);

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

impl Staging {
    fn has_room(&self) -> bool {
        self.bytes.load(Ordering::Relaxed) < STAGING_BYTES
    }

    fn charge(&self, bytes: usize) -> Charge {
        self.bytes.fetch_add(bytes, Ordering::Relaxed);
        Charge(self.bytes.clone(), bytes)
    }
}

impl super::Spooling {
    /// Whether the entry at `index` must first be prepared, which this sets going. Its partition
    /// is settled when it can go.
    pub fn holds_back(&mut self, node: NodeId, partition: &mut Partition, index: usize) -> bool {
        let Some(on_disk) = partition.queue.entries[index].on_disk() else {
            return false;
        };
        if on_disk.outgoing().is_some() {
            return false;
        }
        // Those behind it must not hold the budget that it waits for.
        partition.unstage(|_| true);
        partition.lane().awaits_staging = true;
        let staging = self.staging.entry(node).or_default();
        staging.waiting.push_back(partition.id.slot());
        true
    }
}

impl Partition {
    fn unstage(&mut self, choose: impl Fn(&Entry) -> bool) {
        let on_disk = self.entries_on_disk();
        let chosen = self
            .queue
            .entries
            .range_mut(..on_disk)
            .filter(|it| choose(it));
        chosen
            .filter_map(Entry::on_disk_mut)
            .for_each(OnDisk::unstage);
    }
}

impl<A: Accumulator> Sender<A> {
    /// Keeps the queue supplied from the disk.
    pub(super) fn settle_replay(&mut self, slot: usize) {
        let partition = &mut self.partitions[slot];
        let on_disk = partition.entries_on_disk();
        partition.lane().read_at.take_if(|at| *at <= self.now);
        if self.aborted.is_some() {
            // They stay on disk, with their stamps, for the next producer.
            self.unfinished -= partition.queue.entries.drain(..on_disk).count();
            return;
        }
        let obstacle = partition.obstacle(&self.nodes, &self.identity);
        let is_cut_off = obstacle.is_some_and(|it| it != Obstacle::NoProducerId);
        partition.unstage(|entry| is_cut_off || entry.in_flight);

        // In an outage, one entry is enough to keep the sender trying.
        let limit = if is_cut_off { 1 } else { BATCHES_PER_READ };
        let lane = partition.lane();
        lane.is_cut_off = is_cut_off;
        let is_wanted = on_disk <= limit / 2 && lane.read_at.is_none();
        if is_wanted && !lane.unread.is_empty() && !std::mem::replace(&mut lane.is_reading, true) {
            let request = Request::Read {
                key: lane.key.clone(),
                from: lane.unread.start,
                limit,
            };
            self.spool().requests.push_back(request);
        }
    }

    pub(super) fn on_read(&mut self, key: &PartitionKey, result: Result<(Vec<StoredBatch>, u64)>) {
        let slot = self.lane_slot(key).expect("a lane outlasts its read");
        let partition = &mut self.partitions[slot];
        partition.lane().is_reading = false;
        match result {
            Ok((batches, next)) => {
                let unread = &mut partition.lane().unread;
                unread.start = unread.start.max(next);
                self.unfinished += batches.len();
                let first = partition.entries_on_disk();
                let added = first..first + batches.len();
                for (index, batch) in added.clone().zip(batches) {
                    let queue = &mut partition.queue;
                    // A batch is sent only after those before it, and in their numbering. So a
                    // stamp from another numbering was given up before that one began.
                    let numbering = |stamp: Stamp| (stamp.producer_id, stamp.epoch);
                    let before = index
                        .checked_sub(1)
                        .map(|it| numbering(queue.entries[it].stamp()));
                    let stamp = batch
                        .stamp
                        .filter(|it| before.is_none_or(|before| before == numbering(*it)));
                    let entry = Entry::from_disk(queue.new_id(), batch, stamp);
                    queue.entries.insert(index, entry);
                }
                for index in added.rev() {
                    if !self.partitions[slot].queue.entries[index].tried {
                        self.split_ahead(slot, index);
                    }
                }
            }
            Err(error) => {
                partition.lane().read_at = Some(self.now + DISK_BACKOFF);
                self.report(error);
            }
        }
        self.settle(slot);
    }

    pub(super) fn prepare_wanted(&mut self) {
        let mut staging = std::mem::take(&mut self.spool().staging);
        for staging in staging.values_mut() {
            while staging.has_room()
                && let Some(slot) = staging.waiting.pop_front()
            {
                if let Some(lane) = self
                    .partitions
                    .get_mut(slot)
                    .and_then(|it| it.lane.as_mut())
                {
                    lane.awaits_staging = false;
                    self.prepare(slot, staging);
                    self.settle(slot);
                }
            }
        }
        self.spool().staging = staging;
    }

    /// Numbers and fetches the entry whose turn it is, and those that could follow it at once.
    fn prepare(&mut self, slot: usize, staging: &Staging) {
        let spool = self.spooling.as_mut().expect("the spool is on");
        let partition = &mut self.partitions[slot];
        let window = self.config.max_in_flight_per_partition;
        let Some(first) = partition.sendable(window) else {
            return;
        };
        let key = partition.lane().key.clone();
        let queue = &mut partition.queue;
        let may_pipeline = queue.may_pipeline(window) && !queue.entries.iter().any(|it| it.tried);
        let end = if may_pipeline {
            window.min(MAX_STAGED)
        } else {
            0
        };
        for index in first..end.max(first + 1).min(queue.entries.len()) {
            let is_cold = queue.entries[index]
                .on_disk()
                .is_some_and(|it| it.staged.is_none());
            if !is_cold || !staging.has_room() || !queue.number(index, &self.identity) {
                return;
            }
            let stamp = queue.entries[index].stamp();
            let on_disk = queue.entries[index]
                .on_disk_mut()
                .expect("it has just been seen");
            spool.tickets += 1;
            on_disk.staged = Some(Staged {
                ticket: spool.tickets,
                outgoing: None,
                _charge: staging.charge(on_disk.size()),
            });
            let request = Request::Prepare {
                key: key.clone(),
                ticket: spool.tickets,
                batch: on_disk.batch.clone(),
                stamp,
                verify: on_disk.is_suspect,
            };
            spool.record(request, self.now);
        }
    }

    pub(super) fn on_prepared(&mut self, key: &PartitionKey, ticket: u64, outcome: Prepared) {
        let Some(slot) = self.lane_slot(key) else {
            return;
        };
        let partition = &mut self.partitions[slot];
        let mut on_disk = partition
            .queue
            .entries
            .iter_mut()
            .map_while(Entry::on_disk_mut)
            .enumerate();
        let has_ticket = |it: &OnDisk| it.staged.as_ref().is_some_and(|it| it.ticket == ticket);
        let Some((index, entry)) = on_disk.find(|(_, it)| has_ticket(it)) else {
            return;
        };
        match outcome {
            Prepared::Ready(outgoing) => {
                entry.staged.as_mut().expect("it has a ticket").outgoing = Some(outgoing);
            }
            Prepared::Damaged(error) => self.fail_entry(slot, index, error),
            Prepared::Unreadable(error) => {
                entry.unstage();
                partition.retry_at = Some(self.now + DISK_BACKOFF);
                self.report(error);
            }
        }
        self.settle(slot);
    }

    /// Tells the spool how an entry on disk has ended: acknowledged, or refused with `error`. Any
    /// other entry is given back.
    pub(in crate::sender) fn finish_spooled(
        &mut self,
        slot: usize,
        entry: Entry,
        error: Option<&Error>,
    ) -> Option<Entry> {
        let partition = &mut self.partitions[slot];
        if error.is_none() {
            partition.served_at = self.now;
        }
        let Some(lane) = &mut partition.lane else {
            return Some(entry);
        };
        lane.is_following &= error.is_some() || !lane.unread.is_empty();
        let Some(on_disk) = entry.on_disk() else {
            return Some(entry);
        };
        partition.used_at = self.now;
        let (key, batch) = (lane.key.clone(), on_disk.batch.clone());
        let request = match error.cloned() {
            None => Request::Acknowledge(key, batch),
            Some(error) => {
                Request::SetAside(key, batch, error.with_may_be_written(entry.may_be_written))
            }
        };
        let now = self.now;
        self.spool().record(request, now);
        None
    }
}

impl Entry {
    /// What a refusal means if the entry is spooled: only what is wrong with the batch itself
    /// sets it aside, and everything else pauses replay.
    pub(in crate::sender) fn spooled_verdict(
        &mut self,
        code: ErrorCode,
        verdict: Verdict,
        identity: &mut Identity,
    ) -> Verdict {
        if !self.is_spooled() {
            return verdict;
        }
        let retry = Verdict::Retry {
            may_be_written: verdict == Verdict::Unknown,
            refresh: false,
        };
        let is_inherited = self.numbering.is_some_and(|it| it.inherited);
        let has_retries = self.retries
            < match verdict {
                Verdict::Unknown => UNEXPLAINED_RETRIES,
                _ => CORRUPT_RETRIES,
            };
        let is_about_the_client = matches!(
            code,
            ErrorCode::INVALID_REQUIRED_ACKS | ErrorCode::UNSUPPORTED_VERSION
        );
        match (verdict, self.on_disk_mut()) {
            (Verdict::Retry { .. }, _) => verdict,
            // It is being written. The broker will say the same of the copy on disk.
            (_, None) => retry,
            (Verdict::Corrupt | Verdict::Unknown, Some(on_disk)) if has_retries => {
                on_disk.is_suspect = true;
                self.retries += 1;
                retry
            }
            (Verdict::Final(kind), _)
                if kind == ErrorKind::Authorization || is_about_the_client =>
            {
                retry
            }
            // Its producer had moved on to a new epoch, so it knew that the batch was not in the
            // log. Or a power cut took the position back, and a repeat is better than a gap.
            (Verdict::StampRefused { .. }, _) if is_inherited => Verdict::StampRefused {
                proves_absence: true,
            },
            (Verdict::ProducerRefused, _) => {
                identity.discard(self.stamp().producer_id);
                Verdict::StampRefused {
                    proves_absence: false,
                }
            }
            _ => verdict,
        }
    }
}
