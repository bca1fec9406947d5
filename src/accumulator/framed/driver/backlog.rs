//! The jobs of failing streams: when each may go, and when it has waited too long.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

struct Entry<J> {
    job: J,
    /// `None` while it is parked.
    due: Option<Instant>,
    expiry: Option<Instant>,
}

pub(super) struct Backlog<J> {
    /// Numbered as they come, which breaks ties.
    entries: BTreeMap<u64, Entry<J>>,
    by_due: BTreeSet<(Instant, u64)>,
    by_expiry: BTreeSet<(Instant, u64)>,
    last_number: u64,
}

impl<J> Backlog<J> {
    pub fn new() -> Self {
        Self {
            entries: BTreeMap::new(),
            by_due: BTreeSet::new(),
            by_expiry: BTreeSet::new(),
            last_number: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// With no time at which it is `due`, it is parked until [`unpark_all`](Self::unpark_all).
    pub fn add(&mut self, job: J, due: Option<Instant>, expiry: Option<Instant>) {
        self.last_number += 1;
        let number = self.last_number;
        self.by_due.extend(due.map(|at| (at, number)));
        self.by_expiry.extend(expiry.map(|at| (at, number)));
        self.entries.insert(number, Entry { job, due, expiry });
    }

    pub fn unpark_all(&mut self, now: Instant) {
        for (&number, entry) in self.entries.iter_mut().filter(|it| it.1.due.is_none()) {
            self.by_due.insert((*entry.due.insert(now), number));
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.by_due.first().map(|(at, _)| *at)
    }

    pub fn next_expiry(&self) -> Option<Instant> {
        self.by_expiry.first().map(|(at, _)| *at)
    }

    pub fn take_due(&mut self, now: Instant) -> Option<J> {
        self.take(self.by_due.first().filter(|(at, _)| *at <= now)?.1)
    }

    pub fn take_expired(&mut self, now: Instant) -> Option<J> {
        self.take(self.by_expiry.first().filter(|(at, _)| *at <= now)?.1)
    }

    pub fn take_any(&mut self) -> Option<J> {
        self.take(*self.entries.first_key_value()?.0)
    }

    fn take(&mut self, number: u64) -> Option<J> {
        let Entry { job, due, expiry } = self.entries.remove(&number)?;
        due.inspect(|&at| _ = self.by_due.remove(&(at, number)));
        expiry.inspect(|&at| _ = self.by_expiry.remove(&(at, number)));
        Some(job)
    }
}
