//! The results of one batch's records, and those who wait for them.

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;
use std::task::Waker;

use super::Delivered;
use crate::error::{Error, Result};
use crate::sync::wait;
use crate::sync::{Arc, AtomicI64, AtomicU32, Mutex, Ordering};

const NO_OFFSET: i64 = -1;

pub(super) enum Waiter {
    Task(Waker),
    Callback(Box<dyn FnOnce(Result<Delivered>) + Send>),
    /// The one record of another completion, which is to have the same result.
    #[cfg_attr(
        not(feature = "producer"),
        expect(dead_code, reason = "only parked records need it")
    )]
    Forward(Arc<Completion>),
}

/// Counts the records whose failure has been read, so that nobody need be told of it again.
pub(crate) type Readers = std::sync::Arc<std::sync::atomic::AtomicU64>;

pub struct Completion {
    pub(crate) partition: u32,
    pub(crate) number: u64,
    /// The usual result, readable without the lock: the whole batch acknowledged at this offset.
    base_offset: AtomicI64,
    /// The sealed batches among which the records are divided, and which have not finished.
    pieces: AtomicU32,
    /// Results of a user's own type. They are set before the batch is resolved.
    pub(crate) outcomes: OnceLock<Box<dyn Any + Send + Sync>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Any other result: by first index, a run's end and the result of its first record.
    runs: BTreeMap<u32, (u32, Result<Delivered>)>,
    /// A waiter keeps its position, so a future that is polled again replaces its own waker.
    waiters: Vec<(u32, Option<Waiter>)>,
    /// The pieces of a batch can fail for different causes, which are counted apart.
    readers: Vec<(Error, Readers)>,
}

impl Completion {
    pub(crate) fn new(partition: u32, number: u64) -> Self {
        Self {
            partition,
            number,
            base_offset: AtomicI64::new(NO_OFFSET),
            pieces: AtomicU32::new(1),
            outcomes: OnceLock::new(),
            state: Mutex::new(State::default()),
        }
    }

    #[inline]
    pub(super) fn usual_result(&self, index: u32) -> Option<Delivered> {
        // Acquire pairs with `resolve`: whoever sees a result sees what came before it, such as
        // the observer's work, just as when the result is read under the lock.
        let base_offset = self.base_offset.load(Ordering::Acquire);
        (base_offset != NO_OFFSET).then(|| Delivered::Acknowledged {
            partition: self.partition,
            offset: Some(base_offset.saturating_add(index.into())),
            log_append_time: None,
        })
    }

    fn result_in(&self, state: &State, index: u32) -> Option<Result<Delivered>> {
        self.usual_result(index).map(Ok).or_else(|| {
            let (start, (end, first)) = state.runs.range(..=index).next_back()?;
            (index < *end).then(|| first.clone().map(|first| first.advanced(index - start)))
        })
    }

    pub(super) fn result(&self, index: u32) -> Option<Result<Delivered>> {
        self.result_in(&self.state.lock(), index)
    }

    /// The result if there is one. Otherwise `waiter` is taken, and kept at `position`.
    pub(super) fn result_or_wait(
        &self,
        index: u32,
        position: &mut Option<u32>,
        waiter: &mut Option<Waiter>,
    ) -> Option<Result<Delivered>> {
        let mut state = self.state.lock();
        let result = self.result_in(&state, index);
        if result.is_none() {
            let at = *position.get_or_insert(state.waiters.len() as u32) as usize;
            if at == state.waiters.len() {
                state.waiters.push((index, None));
            }
            // Swapped, so that the caller drops a replaced waker with the lock released.
            std::mem::swap(&mut state.waiters[at].1, waiter);
        }
        result
    }

    /// Settles a piece of the batch, whose first record got `first`. `members` are the indexes
    /// that its records had in the batch; `None` stands for all of them.
    pub(crate) fn resolve(&self, members: Option<&[Range<u32>]>, first: &Result<Delivered>) {
        let mut state = self.state.lock();
        match (members, first) {
            (
                None,
                &Ok(Delivered::Acknowledged {
                    partition,
                    offset: Some(offset @ 0..),
                    log_append_time: None,
                }),
            ) if partition == self.partition => {
                // Release pairs with `usual_result`.
                self.base_offset.store(offset, Ordering::Release);
            }
            (None, _) => drop(state.runs.insert(0, (u32::MAX, first.clone()))),
            (Some(members), _) => {
                let mut distance = 0;
                for run in members {
                    let result = first.clone().map(|first| first.advanced(distance));
                    state.runs.insert(run.start, (run.end, result));
                    distance += run.end - run.start;
                }
            }
        }
        let mut waiters = std::mem::take(&mut state.waiters);
        let due: Vec<_> = waiters
            .iter_mut()
            .filter_map(|(index, waiter)| Some((self.result_in(&state, *index)?, waiter.take()?)))
            .collect();
        if members.is_some() {
            state.waiters = waiters;
        }
        drop(state);
        for (result, waiter) in due {
            self.tell(waiter, result);
        }
    }

    pub(super) fn tell(&self, waiter: Waiter, result: Result<Delivered>) {
        match waiter {
            Waiter::Task(waker) => wait::wake_all([waker]),
            Waiter::Callback(callback) => {
                self.note_read(&result);
                wait::isolate(|| callback(result));
            }
            Waiter::Forward(other) => {
                if let Some((error, readers)) = self.readers_of(&result) {
                    other.count_readers_in(error, readers);
                }
                other.resolve(None, &result);
            }
        }
    }

    pub(crate) fn count_readers_in(&self, error: Error, readers: Readers) {
        self.state.lock().readers.push((error, readers));
    }

    fn readers_of(&self, result: &Result<Delivered>) -> Option<(Error, Readers)> {
        let error = result.as_ref().err()?;
        let state = self.state.lock();
        state.readers.iter().rfind(|it| it.0 == *error).cloned()
    }

    /// Once for each record at most.
    pub(super) fn note_read(&self, result: &Result<Delivered>) {
        if let Some((_, readers)) = self.readers_of(result) {
            // Relaxed: it only spares a message.
            readers.fetch_add(1, Ordering::Relaxed);
        }
    }

    pub(crate) fn add_piece(&self) {
        // Relaxed: the caller owns an unfinished piece, so the count cannot reach zero meanwhile.
        self.pieces.fetch_add(1, Ordering::Relaxed);
    }

    /// Returns `true` for the last piece.
    pub(crate) fn finish_piece(&self) -> bool {
        // Relaxed: the caller holds the partition's progress lock, which orders the pieces.
        self.pieces.fetch_sub(1, Ordering::Relaxed) == 1
    }
}
