//! Lets an accumulator be closed, or a topic retired, with no batch slipping in behind the drainer's
//! back.
#![forbid(unsafe_code)]

use super::hub::Hub;
use crate::sync::{AtomicUsize, Gauge, Ordering, signal};

const RETIRED: usize = 1;
const ONE_BATCH: usize = 2;

/// Counts a topic's batches from just before they are opened until they have their results.
pub(crate) struct Gate {
    /// The count and the flag share a word, and no other memory depends on it, so the word's own
    /// modification order is all that is needed and every access is Relaxed.
    word: AtomicUsize,
    pub finished_records: Gauge,
    /// How many of the topic's partitions keyless records prefer.
    pub preferred_partitions: Gauge,
}

impl Gate {
    pub fn new() -> Self {
        Self {
            word: AtomicUsize::new(0),
            finished_records: Gauge::default(),
            preferred_partitions: Gauge::default(),
        }
    }

    #[inline]
    fn enter(&self) -> bool {
        self.word.fetch_add(ONE_BATCH, Ordering::Relaxed) & RETIRED == 0
    }

    #[inline]
    pub fn leave(&self) {
        self.word.fetch_sub(ONE_BATCH, Ordering::Relaxed);
    }

    /// Succeeds only if no batch is unfinished or being opened.
    pub fn try_retire(&self) -> bool {
        (self.word)
            .compare_exchange(0, RETIRED, Ordering::Relaxed, Ordering::Relaxed)
            .is_ok()
    }

    pub fn is_retired(&self) -> bool {
        self.word.load(Ordering::Relaxed) & RETIRED != 0
    }
}

/// One append's right to open a batch, which it asks for only when it must.
pub struct Admission<'w> {
    gate: &'w Gate,
    hub: &'w Hub,
    answer: Answer,
}

#[derive(Clone, Copy, PartialEq)]
enum Answer {
    NotAsked,
    Given(u64),
    Refused,
}

impl<'w> Admission<'w> {
    #[inline(always)]
    pub(crate) fn new(gate: &'w Gate, hub: &'w Hub) -> Self {
        let answer = Answer::NotAsked;
        Self { gate, hub, answer }
    }

    #[inline(always)]
    pub(crate) fn ticket(&mut self) -> Option<u64> {
        if self.answer == Answer::NotAsked {
            let ticket = self.gate.enter().then(|| self.hub.tickets.give()).flatten();
            self.answer = ticket.map_or(Answer::Refused, Answer::Given);
        }
        match self.answer {
            Answer::Given(ticket) => Some(ticket),
            Answer::NotAsked | Answer::Refused => None,
        }
    }

    /// For an append that has opened no batch. Returns whether that is because it was refused.
    #[inline]
    pub(crate) fn withdraw(self) -> bool {
        if self.answer != Answer::NotAsked {
            self.gate.leave();
        }
        if let Answer::Given(ticket) = self.answer {
            self.hub.tickets.withdraw(ticket);
            self.hub.signal.raise(signal::WITHDRAWN);
        }
        self.answer == Answer::Refused
    }
}
