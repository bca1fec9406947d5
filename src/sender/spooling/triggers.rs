//! Which partitions start to spool, and when a close stops waiting for replay.

use std::time::{Duration, Instant};

use crate::accumulator::Accumulator;
use crate::sender::Sender;
use crate::sender::partition::{Obstacle, Partition};

/// How often the pool is looked at while it holds batches. Writers do not say when it is half full.
const REVIEW_INTERVAL: Duration = Duration::from_millis(10);
/// A leader whose batches wait less than this, after their linger, is keeping up.
const LAG_LIMIT: Duration = Duration::from_millis(200);
/// How long a close waits for a partition that makes no progress and has not failed outright.
const CLOSE_PATIENCE: Duration = Duration::from_secs(5);
/// Batches that one partition hands over in one `advance`.
const MAX_INTAKE: usize = 256;

impl<A: Accumulator> Sender<A> {
    pub(super) fn review_pressure(&mut self) {
        let now = self.now;
        let has_batches = self.unfinished > 0 || self.oldest_waiting.is_some();
        let spool = self.spool();
        let is_due = spool.review_at.is_some_and(|at| at <= now);
        if spool.review_at.is_some() && !is_due {
            return;
        }
        let pool = self.accumulator.pool().stats();
        let spool = self.spool();
        let (is_flushing, is_closing) = (spool.is_flushing, spool.closing_since.is_some());
        let has_refused =
            std::mem::replace(&mut spool.pool_refusals, pool.refusals) != pool.refusals;
        let is_short = pool.in_use >= pool.budget / 2 || pool.waiters > 0 || has_refused;
        spool.review_at =
            (is_closing || (has_batches && pool.in_use > 0)).then(|| now + REVIEW_INTERVAL);

        let is_flush_stuck = is_flushing && self.is_cluster_down();
        if !(is_short || is_flush_stuck || is_closing) {
            return;
        }
        let timeout = self.config.delivery_timeout;
        let pending = self.drainer.pending(now);
        let mut waiting: Vec<_> = pending
            .map(|(id, opened_at, _)| (id.slot(), opened_at))
            .collect();
        waiting.extend(self.timers.iter().filter_map(|&(_, slot)| {
            let partition = &self.partitions[slot];
            let oldest = partition.queue.entries.get(partition.entries_on_disk())?;
            Some((slot, oldest.deadline(timeout)? - timeout))
        }));
        for (slot, opened_at) in waiting {
            let partition = &self.partitions[slot];
            let lags = opened_at + self.config.linger + LAG_LIMIT <= now
                || self.has_leader_failed(partition);
            let is_following = partition.lane.as_ref().is_some_and(|it| it.is_following);
            if !is_following
                && ((is_short && lags) || is_flush_stuck || self.is_hopeless(partition))
            {
                self.open_lane(slot).is_following = true;
                self.settle(slot);
            }
        }
    }

    /// Takes the ready batches of the partitions that are spooling.
    pub(super) fn take_followers(&mut self) {
        if self.spool().lanes.is_empty() {
            return;
        }
        let mut slots = std::collections::BTreeSet::new();
        for round in 1..=MAX_INTAKE {
            let ready = self
                .drainer
                .pending(self.now)
                .take_while(|(_, _, is_ready)| *is_ready);
            let follows = |slot| {
                self.partitions[slot]
                    .lane
                    .as_ref()
                    .is_some_and(|it| it.takes_batches())
            };
            let ids: Vec<_> = ready
                .filter(|(id, ..)| follows(id.slot()))
                .map(|(id, ..)| id.clone())
                .collect();
            let batches: Vec<_> = ids.iter().filter_map(|id| self.drainer.take(id)).collect();
            if batches.is_empty() {
                break;
            }
            slots.extend(batches.into_iter().map(|batch| self.admit(batch)));
            self.has_work |= round == MAX_INTAKE;
        }
        if !slots.is_empty() {
            slots.into_iter().for_each(|slot| self.settle(slot));
            self.survey();
        }
    }

    /// Whether every record has left memory, and replay is over or not worth waiting for.
    pub(super) fn is_done_with_spool(&self) -> bool {
        let mut lanes = self.spooling.iter().flat_map(|it| &it.lanes);
        let on_disk = lanes.try_fold(0, |sum, &slot| {
            let partition = &self.partitions[slot];
            let is_over = self.aborted.is_some() || self.is_hopeless(partition);
            (is_over && !partition.lane.as_ref()?.is_writing())
                .then(|| sum + partition.entries_on_disk())
        });
        on_disk == Some(self.unfinished)
    }

    /// Whether a close should keep the accumulator open, because the spool holds records for a
    /// topic whose metadata may yet come.
    pub(crate) fn awaits_spooled_topics(&self) -> bool {
        self.spooling.as_ref().is_some_and(|spool| {
            let patience = CLOSE_PATIENCE.min(self.config.delivery_timeout);
            let has_patience = spool
                .closing_since
                .is_none_or(|since| self.now < since + patience);
            !spool.unclaimed.is_empty() && has_patience && !self.is_cluster_down()
        })
    }

    /// Every broker, and every bootstrap address that may be tried, has failed.
    pub(super) fn is_cluster_down(&self) -> bool {
        let is_down =
            |node: &crate::sender::node::Node| node.failures > 0 && node.rejections.is_none();
        self.candidates().all(is_down)
    }

    fn has_leader_failed(&self, partition: &Partition) -> bool {
        match partition.obstacle(&self.nodes, &self.identity) {
            Some(Obstacle::LeaderStalled(leader)) => self.nodes[&leader].failures > 0,
            Some(Obstacle::NoLeader) => self.is_cluster_down(),
            Some(Obstacle::NoProducerId) | None => false,
        }
    }

    /// Whether a close is under way, and should not wait for this partition.
    fn is_hopeless(&self, partition: &Partition) -> bool {
        let is_stuck = |since: Instant| {
            let patience_ends = since.max(partition.served_at) + CLOSE_PATIENCE;
            // Replay must not make a close longer than it could be with no spool.
            patience_ends.min(since + self.config.delivery_timeout) <= self.now
        };
        let closing_since = self.spooling.as_ref().and_then(|it| it.closing_since);
        closing_since.is_some_and(|since| is_stuck(since) || self.has_leader_failed(partition))
    }
}
