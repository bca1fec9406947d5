//! Where keyless records go: each writer fills a batch of its own, then moves on.
#![forbid(unsafe_code)]

use std::time::{Duration, Instant};

use super::partition::{Partition, SharedPartition};
use crate::accumulator::settings::Settings;
use crate::sync::{AtomicUsize, Mutex, Ordering};

/// How many partitions are compared when all have a backlog.
const CANDIDATES: usize = 8;
/// With no linger, a writer still stays long enough for records to share a batch under load.
const MIN_STAY: Duration = Duration::from_millis(1);
/// Stays are this many times longer while the pool is over half full. Batches then wait for far
/// longer than a linger, and moving on would only leave a small one in every partition.
const BACKLOG_FACTOR: u32 = 32;

/// How many stays are kept for writers to come. Any partition will do for the rest.
const MAX_UNFINISHED: usize = 32;

/// A writer's stay at a partition. It [usually](stays_on) ends when the batch does, or at `until`: a slow broker
/// takes its batches late, and must not get more records for it.
#[derive(Clone, Copy)]
pub(crate) struct KeylessTarget {
    pub partition: u32,
    pub until: Instant,
}

/// Whether a writer that has filled its batch opens another in the same partition. A short pool gives
/// smaller buffers the more partitions are busy, so moving on after each would keep them all small.
pub(crate) fn stays_on<Q>(partition: &Partition<Q>, settings: &Settings) -> bool {
    let pool = partition.pool();
    !(pool.is_plentiful() || pool.is_stalled() || partition.id.has_waitlist())
        && pool.held() < settings.batch_size / 2
}

pub(crate) struct Rotation {
    /// Relaxed: any value is a valid place to start.
    cursor: AtomicUsize,
    /// Left by dropped writers for new ones, so that short-lived writers still share batches.
    unfinished: Mutex<Vec<KeylessTarget>>,
}

impl Rotation {
    pub fn new(start: usize) -> Self {
        Self {
            cursor: AtomicUsize::new(start),
            unfinished: Mutex::new(Vec::new()),
        }
    }

    /// The next partition in turn that holds no memory, which also means that no other writer is
    /// there. Failing that, the one with the least backlog. Preferred partitions come first, and stalled
    /// ones last.
    pub fn next<Q>(
        &self,
        partitions: &[SharedPartition<Q>],
        now: Instant,
        linger: Duration,
    ) -> KeylessTarget {
        let start = self.cursor.fetch_add(1, Ordering::Relaxed) % partitions.len();
        let at = |step| (start + step) % partitions.len();
        let steps_to_best = |only_preferred: bool| {
            let is_eligible = |step: &usize| {
                let partition = &partitions[at(*step)];
                !partition.pool().is_stalled() && (!only_preferred || partition.id.0.is_preferred())
            };
            let mut best = None;
            for step in (0..partitions.len()).filter(is_eligible).take(CANDIDATES) {
                let held = partitions[at(step)].pool().held();
                best = best.into_iter().chain([(held, step)]).min();
                if held == 0 {
                    break;
                }
            }
            best.map(|(_, step)| step)
        };
        let has_preferred = partitions[0].id.0.gate.preferred_partitions.get() > 0;
        let skipped = (has_preferred.then(|| steps_to_best(true)).flatten())
            .or_else(|| steps_to_best(false))
            .unwrap_or(0);
        if skipped > 0 {
            // Or the partition after a skipped one would get that one's turn and its own.
            self.cursor.fetch_add(skipped, Ordering::Relaxed);
        }
        let factor = match partitions[at(skipped)].pool().is_plentiful() {
            true => 1,
            false => BACKLOG_FACTOR,
        };
        KeylessTarget {
            partition: at(skipped) as u32,
            until: now + linger.max(MIN_STAY) * factor,
        }
    }

    /// Neither this nor the next waits for a paused thread, since any partition will do.
    pub fn leave(&self, target: KeylessTarget) {
        if let Some(mut unfinished) = self
            .unfinished
            .try_lock()
            .filter(|it| it.len() < MAX_UNFINISHED)
        {
            unfinished.push(target);
        }
    }

    pub fn resume(&self) -> Option<KeylessTarget> {
        self.unfinished.try_lock()?.pop()
    }
}
