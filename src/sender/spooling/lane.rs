//! A partition that is using the spool, and the way of its batches to disk.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::accumulator::Accumulator;
use crate::error::{Error, ErrorKind};
use crate::sender::Sender;
use crate::sender::entry::Entry;
use crate::sender::partition::Partition;
use crate::spool::{PartitionKey, Request, StoredBatch};

/// How long after a refused write the next is tried.
const REFUSAL_BACKOFF: Duration = Duration::from_millis(100);

/// It lasts from the decision to spool until the disk has confirmed that nothing is left.
pub(in crate::sender) struct Lane {
    pub(super) key: PartitionKey,
    /// The spool offsets of the records that are on disk and not in the queue. It ends where the
    /// partition's spool does.
    pub(super) unread: Range<u64>,
    pub(super) is_reading: bool,
    /// The end of the pause after a read that failed.
    pub(super) read_at: Option<Instant>,
    /// It has no leader that answers, so fetching a body would be wasted.
    pub(super) is_cut_off: bool,
    /// The spool has records, or has yet to say that it has none.
    pub(super) has_backlog: bool,
    /// Batches in memory go to disk. Off for the last few batches of a replay, or it would never
    /// catch up; those in memory then wait their turn there.
    pub(super) is_following: bool,
    /// It is in line for its leader's staging budget.
    pub(super) awaits_staging: bool,
    /// The ids of the entries in the unanswered `Append`.
    writing: Vec<u64>,
    refusal: Option<(Instant, Error)>,
}

impl Lane {
    pub(super) fn is_writing(&self) -> bool {
        !self.writing.is_empty()
    }

    pub(super) fn takes_batches(&self) -> bool {
        self.is_following && self.refusal.is_none()
    }

    /// Whether an entry whose turn it is in the queue may go.
    pub fn lets_pass(&self, entry: &Entry) -> bool {
        match entry.on_disk().map(|it| &it.staged) {
            Some(Some(staged)) => staged.outgoing.is_some(),
            Some(None) => !self.awaits_staging && !self.is_cut_off,
            // One that was numbered before a write was refused has nothing unread ahead of it.
            None => entry.numbering.is_some() || !(self.has_backlog || self.is_writing()),
        }
    }
}

impl Partition {
    pub(super) fn lane(&mut self) -> &mut Lane {
        self.lane.as_mut().expect("the partition has a lane")
    }

    /// They are at the front of the queue.
    pub(in crate::sender) fn entries_on_disk(&self) -> usize {
        self.queue
            .entries
            .partition_point(|it| it.on_disk().is_some())
    }

    /// What takes the place of the oldest entry's expiry. A batch that is overdue already is
    /// waiting for the spool or a compressor, not for the clock.
    pub(in crate::sender) fn lane_timer(&self, timeout: Duration, now: Instant) -> Option<Instant> {
        let oldest = self.queue.entries.get(self.entries_on_disk());
        let expiry = oldest
            .and_then(|it| it.deadline(timeout))
            .filter(|at| *at > now);
        let lane = self.lane.as_ref()?;
        let write_at = lane.refusal.as_ref().map(|(until, _)| *until);
        [expiry, write_at, lane.read_at].into_iter().flatten().min()
    }
}

impl<A: Accumulator> Sender<A> {
    /// The partition's lane, made if need be. The caller settles the slot.
    pub(super) fn open_lane(&mut self, slot: usize) -> &mut Lane {
        let now = self.now;
        self.spool().lanes.insert(slot);
        self.watch_backlog(now);
        let Partition { id, lane, .. } = &mut self.partitions[slot];
        lane.get_or_insert_with(|| {
            tracing::debug!(partition = %id, "using the spool");
            Box::new(Lane {
                key: PartitionKey {
                    topic: id.topic().into(),
                    partition: id.index(),
                },
                unread: 0..0,
                is_reading: false,
                read_at: None,
                is_cut_off: false,
                has_backlog: false,
                is_following: false,
                awaits_staging: false,
                writing: Vec::new(),
                refusal: None,
            })
        })
    }

    /// Sends overdue batches to disk, and fails them only if the disk has just refused. `false` if
    /// the spool has no say in their fate.
    pub(in crate::sender) fn spool_overdue(&mut self, slot: usize) -> bool {
        let (now, timeout) = (self.now, self.config.delivery_timeout);
        let aborted = self.aborted.clone();
        if (self.spooling.as_ref()).is_none_or(|it| aborted.is_some() && !it.is_evacuating) {
            return false;
        }
        if let Some(lane) = &mut self.partitions[slot].lane {
            lane.refusal.take_if(|(until, _)| *until <= now);
        }
        let is_overdue = |at| aborted.is_some() || at <= now;
        let index = self.partitions[slot].entries_on_disk();
        while let Some(oldest) = self.partitions[slot].queue.entries.get(index)
            && oldest.deadline(timeout).is_some_and(is_overdue)
        {
            let lane = self.open_lane(slot);
            let Some((_, refusal)) = lane.refusal.clone() else {
                lane.is_following = true;
                break;
            };
            let cause = aborted.clone().unwrap_or_else(|| self.expiry(slot));
            let message = format!(
                "{}; nor could it be spooled: {}",
                cause.message(),
                refusal.message()
            );
            self.fail_entry(slot, index, Error::new(ErrorKind::Spool, message));
        }
        true
    }

    /// The lane's part of `settle`.
    pub(in crate::sender) fn settle_lane(&mut self, slot: usize) {
        if self.partitions[slot].lane.is_none() {
            return;
        }
        self.settle_replay(slot);
        let may_write = self.aborted.is_none() || self.spool().is_evacuating;
        let partition = &mut self.partitions[slot];
        let (on_disk, lane) = (partition.entries_on_disk(), partition.lane());
        if !may_write {
            lane.refusal = None;
        }
        if lane.is_writing() || lane.refusal.is_some() {
            return;
        }
        if lane.is_following && may_write {
            let in_memory = partition.queue.entries.range_mut(on_disk..);
            let (ids, batches): (Vec<_>, _) = in_memory
                .map_while(|it| Some((it.id, it.start_write()?)))
                .unzip();
            if !ids.is_empty() {
                let lane = partition.lane();
                lane.writing = ids;
                let request = Request::Append(lane.key.clone(), batches);
                self.spool().requests.push_back(request);
            }
        } else if !lane.has_backlog && !lane.is_reading {
            tracing::debug!(partition = %partition.id, "no longer using the spool");
            partition.lane = None;
            self.spool().lanes.remove(&slot);
        }
    }

    pub(super) fn on_appended(
        &mut self,
        key: &PartitionKey,
        stored: Vec<StoredBatch>,
        refusal: Option<Error>,
    ) {
        let slot = self.lane_slot(key).expect("a lane outlasts its write");
        let spool = self.spooling.as_mut().expect("the spool is on");
        let partition = &mut self.partitions[slot];
        let first = partition.entries_on_disk();
        let Partition { queue, lane, .. } = partition;
        let lane = lane.as_mut().expect("the partition has a lane");

        // Entries that have a history keep their place. The rest are forgotten, and read later.
        let mut rest = queue.entries.split_off(first);
        let has_history = |it: &Entry| it.numbering.is_some() || it.in_flight || it.tried;
        let mut to_keep = rest
            .iter()
            .rposition(has_history)
            .map_or(0, |last| last + 1);
        for (id, batch) in std::mem::take(&mut lane.writing).into_iter().zip(stored) {
            let span = batch.span();
            if lane.unread.is_empty() {
                lane.unread.start = span.start;
            }
            (lane.unread.end, lane.has_backlog) = (span.end, true);
            spool.sync_soon(self.now);
            if rest.front().is_none_or(|it| it.id != id) {
                // The broker was quicker than the disk.
                lane.unread.start = span.end;
                spool
                    .requests
                    .push_back(Request::Acknowledge(key.clone(), batch));
                continue;
            }
            let mut entry = rest.pop_front().expect("it has just been seen");
            spool.unsynced.push(entry.finish_write(batch));
            if to_keep > 0 {
                to_keep -= 1;
                lane.unread.start = span.end;
                queue.entries.push_back(entry);
            } else {
                self.unfinished -= 1;
            }
        }
        rest.iter_mut()
            .take_while(|it| it.is_spooled())
            .for_each(Entry::cancel_write);
        queue.entries.extend(rest);

        if let Some(error) = refusal {
            lane.is_following &= lane.has_backlog;
            lane.refusal = Some((self.now + REFUSAL_BACKOFF, error.clone()));
            self.report(error);
        }
        self.settle(slot);
    }

    /// The spool will not answer, and may have written the batches.
    pub(super) fn abandon_write(&mut self, slot: usize) {
        let partition = &mut self.partitions[slot];
        if let Some(lane) = &mut partition.lane {
            lane.writing.clear();
            let entries = partition.queue.entries.iter_mut();
            for entry in entries.filter(|it| it.is_spooled() && it.on_disk().is_none()) {
                entry.cancel_write();
                entry.may_be_written = true;
            }
        }
        self.settle(slot);
    }

    pub(super) fn on_drained(&mut self, key: &PartitionKey, end: u64) {
        let Some(slot) = self.lane_slot(key) else {
            return;
        };
        let lane = self.partitions[slot].lane();
        if lane.has_backlog && end >= lane.unread.end {
            lane.unread.start = lane.unread.end;
            (lane.has_backlog, lane.is_following) = (false, false);
            self.settle(slot);
        }
    }
}
