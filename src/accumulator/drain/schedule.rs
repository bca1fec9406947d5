//! The drainer's private view of which partitions have a batch, and whose turn it is.
#![forbid(unsafe_code)]

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Instant;

use crate::accumulator::batch::SealReason;

/// A partition's oldest batch, with the time it was opened and the drainer's reason for wanting it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Status {
    #[default]
    Idle,
    /// It is sealed, and a writer is still inside.
    SetAside(SealReason),
    Lingering(Instant),
    Ready(Instant, SealReason),
    /// Its last batch is being sent, and nobody looks at the next until then.
    Held,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    status: Status,
    in_turns: bool,
    in_timers: bool,
}

/// The turns and the timers hold a slot at most once, and drop it lazily when its status has moved on.
#[derive(Default)]
pub(crate) struct Schedule {
    entries: Vec<Entry>,
    turns: VecDeque<usize>,
    /// Oldest on top. An entry may be older than its batch.
    timers: BinaryHeap<Reverse<(Instant, usize)>>,
    /// Always current. It is no longer than the number of writers in the middle of an append.
    set_aside: Vec<usize>,
    lingering_count: usize,
}

impl Schedule {
    #[inline]
    pub fn status(&self, slot: usize) -> Status {
        self.entries
            .get(slot)
            .map_or(Status::Idle, |entry| entry.status)
    }

    #[inline]
    pub fn reason(&self, slot: usize) -> SealReason {
        match self.status(slot) {
            Status::Ready(_, reason) | Status::SetAside(reason) => reason,
            Status::Idle | Status::Lingering(_) | Status::Held => SealReason::Taken,
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn set(&mut self, slot: usize, status: Status) {
        if self.entries.len() <= slot {
            self.entries.resize(slot + 1, Entry::default());
        }
        let entry = &mut self.entries[slot];
        match std::mem::replace(&mut entry.status, status) {
            Status::SetAside(_) => self.set_aside.retain(|other| *other != slot),
            Status::Lingering(_) => self.lingering_count -= 1,
            Status::Idle | Status::Ready(..) | Status::Held => {}
        }
        self.lingering_count += usize::from(matches!(status, Status::Lingering(_)));
        match status {
            Status::SetAside(_) => self.set_aside.push(slot),
            Status::Ready(..) if !entry.in_turns => {
                entry.in_turns = true;
                self.turns.push_back(slot);
            }
            Status::Lingering(opened_at) if !entry.in_timers => {
                entry.in_timers = true;
                self.timers.push(Reverse((opened_at, slot)));
            }
            _ => {}
        }
    }

    fn refresh_top_timer(&mut self) {
        if self.lingering_count == 0 {
            // As after a request that took them all along: there is nothing to keep in order.
            for Reverse((_, slot)) in self.timers.drain() {
                self.entries[slot].in_timers = false;
            }
        }
        while let Some(&Reverse((since, slot))) = self.timers.peek()
            && self.entries[slot].status != Status::Lingering(since)
        {
            self.timers.pop();
            match self.entries[slot].status {
                Status::Lingering(opened_at) => self.timers.push(Reverse((opened_at, slot))),
                _ => self.entries[slot].in_timers = false,
            }
        }
    }

    #[inline]
    pub fn set_aside(&self) -> &[usize] {
        &self.set_aside
    }

    /// When the longest-lingering batch was opened.
    pub fn oldest_lingering(&mut self) -> Option<Instant> {
        self.oldest().map(|(since, _)| since)
    }

    #[inline]
    fn oldest(&mut self) -> Option<(Instant, usize)> {
        self.timers.peek()?;
        self.refresh_top_timer();
        self.timers.peek().map(|Reverse(oldest)| *oldest)
    }

    /// Makes lingering batches ready, oldest first, while `is_due`. Returns whether any was.
    #[inline]
    pub fn promote(&mut self, reason: SealReason, is_due: impl Fn(Instant) -> bool) -> bool {
        let mut any = false;
        while let Some((since, slot)) = self.oldest()
            && is_due(since)
        {
            self.set(slot, Status::Ready(since, reason));
            any = true;
        }
        any
    }

    /// The ready slot whose turn it is. Give it back with `restore_turns`, or `set` it.
    #[inline]
    pub fn next_turn(&mut self) -> Option<usize> {
        loop {
            let slot = self.turns.pop_front()?;
            self.entries[slot].in_turns = false;
            if let Status::Ready(..) = self.entries[slot].status {
                return Some(slot);
            }
        }
    }

    /// Puts slots that were passed over back at the front, in their order.
    pub fn restore_turns(&mut self, slots: &mut Vec<usize>) {
        for slot in slots.drain(..).rev() {
            self.entries[slot].in_turns = true;
            self.turns.push_front(slot);
        }
    }

    /// Each slot that has a batch to take, when that was opened, and whether it is ready.
    pub fn pending(&self) -> impl Iterator<Item = (usize, Instant, bool)> {
        let ready = self.ready().map(|(slot, at)| (slot, at, true));
        ready.chain(self.lingering().map(|(slot, at)| (slot, at, false)))
    }

    pub fn ready(&self) -> impl Iterator<Item = (usize, Instant)> {
        self.turns
            .iter()
            .filter_map(|&slot| match self.entries[slot].status {
                Status::Ready(opened_at, _) => Some((slot, opened_at)),
                _ => None,
            })
    }

    pub fn lingering(&self) -> impl Iterator<Item = (usize, Instant)> {
        self.timers
            .iter()
            .filter_map(|&Reverse((_, slot))| match self.entries[slot].status {
                Status::Lingering(opened_at) => Some((slot, opened_at)),
                _ => None,
            })
    }
}
