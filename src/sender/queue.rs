//! One partition's unfinished batches, and the rules that keep them once and in order.
//!
//! 1. A batch keeps its stamp across retries, so that the broker can recognise it.
//! 2. Batches are pipelined only on their first attempts, and only to a leader that has just
//!    acknowledged one. A broker that has no state for a producer accepts any sequence, so the
//!    second batch could otherwise pass a refused first. Retries go alone, oldest first, which
//!    also keeps every batch within the five that a broker remembers.
//! 3. When a numbered batch is given up or refused, the sequence is *broken*. Each batch that may
//!    be in the log is sent again as it was, until it is acknowledged or shown not to be there.
//!    Only then are the rest numbered from 0 in a new epoch, so no range serves two batches.
//! 4. A broker that has restarted remembers only a producer's last batch, and refuses the ones
//!    before it though it has them. So a refusal shows nothing until every later batch in doubt is
//!    refused too, and the acknowledgement of a later one vouches for them all.
//! 5. What cannot be shown fails as "may be written". It is never renumbered.

use std::collections::VecDeque;

use super::entry::{Entry, Numbering, stamp_after};
use super::identity::Identity;
use crate::accumulator::SealedBatch;
use crate::error::Result;
use crate::record::Stamp;

#[derive(Default)]
pub(super) struct Queue {
    /// Oldest first. Those with a stamp come before those without.
    pub entries: VecDeque<Entry>,
    /// Attempts with no outcome yet, all on one connection. Their entries may have expired.
    pub in_flight: usize,
    /// The leader has acknowledged the latest batch, so it holds this producer's state.
    pub trusted: bool,
    pub next_stamp: Option<Stamp>,
    /// The offset after the latest batch that was acknowledged with one.
    log_end: i64,
    broken: bool,
    next_id: u64,
}

impl Queue {
    pub fn push(&mut self, batch: SealedBatch, compress: bool) {
        if self.entries.capacity() == 0 {
            // Most partitions of a wide topic never hold a second.
            self.entries.reserve_exact(1);
        }
        let id = self.new_id();
        self.entries.push_back(Entry::new(id, batch, compress));
    }

    pub fn new_id(&mut self) -> u64 {
        self.next_id += 1;
        self.next_id
    }

    pub fn position(&self, id: u64) -> Option<usize> {
        self.entries.iter().position(|entry| entry.id == id)
    }

    /// The entry whose turn it is, if the rules let one go now.
    pub fn next_to_send(&self, window: usize) -> Option<usize> {
        if self.in_flight == 0 {
            let is_refused = |entry: &Entry| entry.numbering.is_some_and(|known| known.refused);
            return self.entries.iter().position(|entry| !is_refused(entry));
        }
        let next = self.entries.get(self.in_flight)?;
        (self.may_pipeline(window) && !next.tried).then_some(self.in_flight)
    }

    /// Whether a batch added now could be sent at once.
    pub fn could_send_another(&self, window: usize) -> bool {
        self.entries.len() == self.in_flight && (self.in_flight == 0 || self.may_pipeline(window))
    }

    pub fn may_pipeline(&self, window: usize) -> bool {
        let first_attempts = (self.entries.iter())
            .take_while(|entry| entry.in_flight && !entry.tried)
            .count();
        self.trusted && !self.broken && self.in_flight < window && first_attempts == self.in_flight
    }

    /// Gives the entry its stamp, if it needs one. `false` if that must wait for a producer id.
    pub fn number(&mut self, index: usize, identity: &Identity) -> bool {
        let entry = &mut self.entries[index];
        if entry.numbering.is_some() || !identity.is_enabled() {
            return true;
        }
        self.trusted &= self.next_stamp.is_some();
        let Some(stamp) = self.next_stamp.or(identity.current) else {
            return false;
        };
        entry.numbering = Some(Numbering::new(stamp));
        self.next_stamp = Some(stamp_after(stamp, entry.record_count()));
        true
    }

    pub fn start_attempt(&mut self, index: usize) {
        let entry = &mut self.entries[index];
        entry.encode();
        entry.in_flight = true;
        self.in_flight += 1;
    }

    /// Returns where the entry is, unless it has expired meanwhile.
    pub fn end_attempt(&mut self, id: u64) -> Option<usize> {
        self.in_flight -= 1;
        let index = self.position(id)?;
        let entry = &mut self.entries[index];
        (entry.in_flight, entry.tried) = (false, true);
        Some(index)
    }

    /// Notes what the entry at `index` being at `offset` shows of those before it.
    ///
    /// A broker takes a batch only after the one before it, unless it has lost the producer's state.
    /// A topic that was created again has, and then the offset leaves no room for them. So has a
    /// broker that refuses one batch and then appends the next; one that has only restarted
    /// answers the next as a repeat, which shows in its reply as a timestamp.
    pub fn vouch(&mut self, index: usize, offset: Option<i64>, has_timestamp: bool) {
        let Some(offset) = offset else {
            return;
        };
        let is_repeat = has_timestamp && self.entries[index].may_be_written;
        let end = self
            .entries
            .range(..index)
            .try_fold(self.log_end, |end, entry| match entry.numbering? {
                it if it.vouched => Some(end),
                it if it.overtaken || !(it.in_doubt || (it.disputed && is_repeat)) => None,
                _ => Some(end.saturating_add(entry.record_count().into())),
            });
        if end.is_some_and(|end| end <= offset) {
            let earlier = self.entries.range_mut(..index);
            earlier
                .filter_map(|entry| entry.numbering.as_mut())
                .for_each(|it| it.vouched = true);
        }
        self.log_end = offset.saturating_add(self.entries[index].record_count().into());
    }

    pub fn take_acknowledged(&mut self, index: usize) -> Entry {
        for earlier in self.entries.range_mut(..index) {
            earlier
                .numbering
                .iter_mut()
                .for_each(|it| it.overtaken = true);
        }
        self.entries.remove(index).expect("the index is in range")
    }

    /// Removes an entry that will not be sent again, and deals with the gap that it leaves.
    pub fn take_failed(&mut self, index: usize) -> Entry {
        let entry = self.entries.remove(index).expect("the index is in range");
        if let Some(numbering) = entry.numbering {
            self.broken = true;
            // It may be the one batch that a restarted broker would have recognised.
            if numbering.in_doubt || entry.in_flight {
                let earlier = self.entries.range_mut(..index);
                earlier
                    .filter_map(|entry| entry.numbering.as_mut())
                    .for_each(|it| it.unprovable = true);
            }
            // If it can still arrive, so can the lost attempts behind it, even after the broker
            // has refused their stamps.
            if numbering.unanswered || entry.in_flight {
                let later = self.entries.range_mut(index..);
                for later in later.map_while(|entry| entry.numbering.as_mut()) {
                    later.unprovable = true;
                }
            }
        }
        entry
    }

    /// The entry's stamp will never be accepted. `proves_absence` if the broker would have
    /// recognised the batch, had it been there. Returns whether the entry may be renumbered.
    pub fn refuse_stamp(&mut self, index: usize, proves_absence: bool) -> bool {
        let Some(numbering) = &mut self.entries[index].numbering else {
            return true;
        };
        self.broken = true;
        if numbering.in_doubt && (numbering.unprovable || !proves_absence) {
            return false;
        }
        numbering.disputed = std::mem::take(&mut numbering.in_doubt);
        numbering.refused = true;
        true
    }

    /// Halves an entry. The halves share its range of sequences. `false` for a lone record.
    pub fn halve(&mut self, index: usize, compress: bool) -> Result<bool> {
        let id = self.new_id();
        let first = &mut self.entries[index];
        let half = first.record_count() / 2;
        let Some(mut second) = first.split_off(id, compress, |record| record >= half)? else {
            return Ok(false);
        };
        if let Some(numbering) = &mut first.numbering {
            // If the whole is in the log, the broker recognises neither half.
            numbering.unprovable |= numbering.in_doubt;
            second.numbering = Some(Numbering {
                stamp: stamp_after(numbering.stamp, half),
                ..*numbering
            });
        }
        self.entries.insert(index + 1, second);
        Ok(true)
    }

    /// Whether the sequence is broken, and nothing under the old stamps remains to be found out.
    pub fn can_restart(&self) -> bool {
        let mut numbered = self.entries.iter().map_while(|entry| entry.numbering);
        self.broken && self.in_flight == 0 && !numbered.any(|numbering| numbering.in_doubt)
    }

    /// An entry that a restart would write out of order, or might repeat.
    pub fn overtaken(&self) -> Option<usize> {
        let mut numbered = self.entries.iter().map_while(|entry| entry.numbering);
        numbered.position(|it| it.overtaken || (it.disputed && it.unprovable))
    }

    /// Has everything numbered afresh, in an epoch that this partition has not used.
    pub fn restart(&mut self, identity: &mut Identity) {
        let numbered = (self.entries.iter_mut()).take_while(|entry| entry.numbering.is_some());
        numbered.for_each(Entry::clear_numbering);
        if let Some(spent) = self.next_stamp.take() {
            identity.move_past(spent);
        }
        (self.broken, self.trusted) = (false, false);
    }
}
