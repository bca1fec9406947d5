//! Lets an accumulator be closed, or a topic retired, with no batch slipping in behind the drainer's
//! back.
#![forbid(unsafe_code)]

use std::sync::Arc;

use super::hub::Hub;
use crate::sync::pile::Link;
use crate::sync::{AtomicU64, Gauge, Ordering, signal};

const RETIRED: u64 = 1;
/// The stream has been reported as idle, and nobody has tried to forget it since.
const REPORTED: u64 = 2;
const ONE_KEEPER: u64 = 4;
const ONE_BATCH: u64 = 1 << 32;

/// Counts a topic's batches from just before they are opened until they have their results. For a
/// stream it also counts the *keepers*, such as its writers, and reports when neither is left.
#[repr(align(64))]
pub(crate) struct Gate {
    /// The counts and the flags share a word, and no other memory depends on it, so the word's own
    /// modification order is all that is needed and every access is Relaxed.
    word: AtomicU64,
    pub finished_records: Gauge,
    /// How many of the topic's partitions keyless records prefer.
    pub preferred_partitions: Gauge,
    stream: Option<Arc<str>>,
}

impl Gate {
    pub fn new(stream: Option<Arc<str>>) -> Self {
        Self {
            word: AtomicU64::new(0),
            finished_records: Gauge::default(),
            preferred_partitions: Gauge::default(),
            stream,
        }
    }

    #[inline]
    fn enter(&self) -> bool {
        self.word.fetch_add(ONE_BATCH, Ordering::Relaxed) & RETIRED == 0
    }

    #[inline]
    pub fn leave(&self, hub: &Hub) {
        self.subtract(ONE_BATCH, hub);
    }

    /// Returns `false` if it is too late. Either way the keeper must be removed.
    pub fn add_keeper(&self) -> bool {
        self.word.fetch_add(ONE_KEEPER, Ordering::Relaxed) & RETIRED == 0
    }

    pub fn remove_keeper(&self, hub: &Hub) {
        self.subtract(ONE_KEEPER, hub);
    }

    #[inline]
    fn subtract(&self, one: u64, hub: &Hub) {
        // Whoever makes the exchange fail has come in, and will do this on leaving.
        if self.word.fetch_sub(one, Ordering::Relaxed) == one
            && let Some(stream) = &self.stream
            && (self
                .word
                .compare_exchange(0, REPORTED, Ordering::Relaxed, Ordering::Relaxed))
            .is_ok()
        {
            hub.idle_streams.push(Link::new(stream.clone()));
        }
    }

    /// Succeeds only if no batch is unfinished or being opened.
    pub fn try_retire(&self) -> bool {
        let retire = |word| (word < ONE_BATCH).then_some(word | RETIRED);
        (self
            .word
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, retire))
        .is_ok()
    }

    /// Retires a stream that is still idle. Any other is reported again when it next is.
    pub fn retire_if_idle(&self) -> bool {
        let next = |word: u64| match word & !REPORTED {
            0 => RETIRED,
            in_use => in_use,
        };
        (self
            .word
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |word| {
                Some(next(word))
            }))
        .is_ok_and(|before| before & !REPORTED == 0)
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
            self.gate.leave(self.hub);
        }
        if let Answer::Given(ticket) = self.answer {
            self.hub.tickets.withdraw(ticket);
            self.hub.signal.raise(signal::WITHDRAWN);
        }
        self.answer == Answer::Refused
    }
}
