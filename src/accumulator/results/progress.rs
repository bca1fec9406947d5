//! How far one partition's batches have their results, for flushes to wait on.

use std::collections::BTreeSet;
use std::task::{Poll, Waker};

use crate::sync::Mutex;

pub(crate) struct Progress(Mutex<State>);

#[derive(Default)]
struct State {
    /// Every batch numbered below this is finished.
    finished: u64,
    /// Batches that finished before an earlier one.
    ahead: BTreeSet<u64>,
    records: u64,
    flushes: Vec<(u64, Waker)>,
}

impl Progress {
    pub fn new() -> Self {
        Self(Mutex::new(State::default()))
    }

    /// Counts records of `batch` that have their result. `is_last` is asked under the lock, so
    /// that no flush ends while another piece of a split batch is still to be counted.
    pub fn advance(&self, records: u32, batch: u64, is_last: impl FnOnce() -> bool) {
        let mut guard = self.0.lock();
        let state = &mut *guard;
        state.records += u64::from(records);
        if !is_last() {
            return;
        }
        if batch == state.finished {
            state.finished += 1;
        } else {
            state.ahead.insert(batch);
        }
        while state.ahead.remove(&state.finished) {
            state.finished += 1;
        }
        let finished = state.finished;
        let due: Vec<_> = state
            .flushes
            .extract_if(.., |(target, _)| *target <= finished)
            .collect();
        drop(guard);
        for (_, waker) in due {
            waker.wake();
        }
    }

    pub fn finished_batches(&self) -> u64 {
        self.0.lock().finished
    }

    pub fn finished_records(&self) -> u64 {
        self.0.lock().records
    }

    /// Ready once the first `target` batches are finished.
    pub fn poll_finished(&self, target: u64, waker: &Waker) -> Poll<()> {
        let mut state = self.0.lock();
        if state.finished >= target {
            return Poll::Ready(());
        }
        if !state
            .flushes
            .iter()
            .any(|(known, by)| *known == target && by.will_wake(waker))
        {
            state.flushes.push((target, waker.clone()));
        }
        Poll::Pending
    }
}
