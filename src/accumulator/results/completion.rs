//! The results of one batch's records, and those who wait for them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;
use std::task::Waker;

use super::merged_order::{MergedOrder, PROVISIONAL};
use super::{Delivered, Success};
use crate::error::{Error, Result};
use crate::pool::Overdraft;
use crate::sync::pile::{Link, OnceLink, Pile};
use crate::sync::{Arc, AtomicI64, Mutex, Ordering, wait};

/// In place of an offset: there is no result yet, and nobody waits for one.
const UNWATCHED: i64 = -1;
/// The details have the waiters, or the results.
const IN_DETAILS: i64 = -2;
/// Every item of a framed batch has the result `()`.
const ALL_DONE: i64 = -3;

pub(crate) enum Recipient {
    Task(Waker),
    /// It is given the completion too.
    Callback(Callback),
}

type Callback = Box<dyn FnOnce(&Completion, Result<Success>) + Send>;

/// Counts the records whose failure has been read, so that nobody need be told of it again.
pub(crate) type Readers = std::sync::Arc<std::sync::atomic::AtomicU64>;

/// Results that nobody can read any more. A writer may let go of them inside an append, where no
/// user's `drop` may run, so they wait here for the drainer.
#[derive(Default)]
pub(crate) struct Discarded(Pile<Details>);

impl Discarded {
    #[inline]
    pub fn empty(&self) {
        let mut all = self.0.take_all();
        while let Some(details) = all.pop() {
            wait::isolate(|| drop(details));
        }
    }
}

impl Drop for Discarded {
    fn drop(&mut self) {
        self.empty();
    }
}

pub struct Completion {
    pub(crate) partition: u32,
    pub(crate) number: u64,
    /// The usual result, which needs no lock and no allocation: the whole batch acknowledged at
    /// this offset, or [`ALL_DONE`].
    base_offset: AtomicI64,
    details: OnceLink<Details>,
}

pub(crate) struct Details {
    /// If the batch was merged. It is set before the batch is resolved.
    order: OnceLock<MergedOrder>,
    discarded: OnceLock<Arc<Discarded>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Any other result: by first index, a run's end and the result of its first record.
    runs: BTreeMap<u32, (u32, Result<Success>)>,
    /// A waiter keeps its position, so a future that is polled again replaces its own waker.
    waiters: Vec<(u32, Option<Recipient>)>,
    /// The pieces of a batch can fail for different causes, which are counted apart.
    readers: Vec<(Error, Readers)>,
    /// Of the sealed batches among which the records are divided, all but one that have not finished.
    more_pieces: u32,
    /// For the order, until there is a result.
    charge: Option<Overdraft>,
}

impl Completion {
    #[inline(always)]
    pub(crate) fn new(partition: u32, number: u64) -> Self {
        Self {
            partition,
            number,
            base_offset: AtomicI64::new(UNWATCHED),
            details: OnceLink::new(),
        }
    }

    fn details(&self) -> &Details {
        let empty = || Details {
            order: OnceLock::new(),
            discarded: OnceLock::new(),
            state: Mutex::new(State::default()),
        };
        &self.details.get_or_init(|| Link::new(empty())).value
    }

    /// For a caller that can drop them there and then.
    #[inline(always)]
    pub(crate) fn take_details(&mut self) -> Option<Box<Link<Details>>> {
        self.details.take()
    }

    /// For a batch that has just been merged.
    pub(crate) fn set_order(&self, staged_indexes: Vec<u32>, charge: Overdraft) {
        (self.details().order).get_or_init(|| MergedOrder::new(staged_indexes));
        self.details().state.lock().charge = Some(charge);
        // So that the result finds the charge. Relaxed: the batch is handed to whoever resolves it.
        self.base_offset.store(IN_DETAILS, Ordering::Relaxed);
    }

    pub(crate) fn order(&self) -> Option<&MergedOrder> {
        self.details.get()?.value.order.get()
    }

    /// Where in its batch the record is that an append gave this index, once that is known.
    #[inline]
    fn position_of(&self, index: u32) -> Option<u32> {
        match index < PROVISIONAL {
            true => Some(index),
            false => Some(self.order()?.position_of(index)),
        }
    }

    #[inline(always)]
    fn base_offset(&self) -> i64 {
        // Acquire pairs with `settle`: whoever sees a result sees what came before it, such as
        // the observer's work, just as when the result is read under the lock.
        self.base_offset.load(Ordering::Acquire)
    }

    #[inline]
    pub(crate) fn usual_result(&self, index: u32) -> Option<Delivered> {
        let base_offset = self.base_offset();
        let position = (base_offset >= 0).then(|| self.position_of(index))??;
        Some(Delivered::Acknowledged {
            partition: self.partition,
            offset: Some(base_offset.saturating_add(position.into())),
            log_append_time: None,
        })
    }

    fn usual_success(&self, index: u32) -> Option<Result<Success>> {
        match self.base_offset() {
            ALL_DONE => Some(Ok(Success::Item(None, 0))),
            0.. => self.usual_result(index).map(Success::Record).map(Ok),
            _ => None,
        }
    }

    fn result_in(&self, state: &State, index: u32) -> Option<Result<Success>> {
        self.usual_success(index).or_else(|| {
            let index = (!state.runs.is_empty()).then(|| self.position_of(index))??;
            let (start, (end, first)) = state.runs.range(..=index).next_back()?;
            (index < *end).then(|| first.clone().map(|first| first.advanced(index - start)))
        })
    }

    pub(crate) fn result(&self, index: u32) -> Option<Result<Success>> {
        (self.usual_success(index))
            .or_else(|| self.result_in(&self.details.get()?.value.state.lock(), index))
    }

    /// The result if there is one. Otherwise `waiter` is taken, and kept at `position`.
    pub(crate) fn result_or_wait(
        &self,
        index: u32,
        position: &mut Option<u32>,
        waiter: &mut Option<Recipient>,
    ) -> Option<Result<Success>> {
        if let Some(success) = self.usual_success(index) {
            return Some(success);
        }
        let mut state = self.details().state.lock();
        if state.waiters.is_empty() {
            // Relaxed: either `settle` sees this and takes the lock, or the load below sees its offset.
            let _ = (self.base_offset).compare_exchange(
                UNWATCHED,
                IN_DETAILS,
                Ordering::Relaxed,
                Ordering::Relaxed,
            );
        }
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
    #[inline]
    pub(crate) fn resolve(&self, members: Option<&[Range<u32>]>, first: &Result<Delivered>) {
        let usual = match (members, first) {
            (
                None,
                &Ok(Delivered::Acknowledged {
                    partition,
                    offset: Some(offset @ 0..),
                    log_append_time: None,
                }),
            ) if partition == self.partition => Some(offset),
            _ => None,
        };
        self.settle(usual, members, || first.clone().map(Success::Record));
    }

    /// As [`resolve`](Self::resolve), for a framed batch.
    #[inline]
    pub(crate) fn resolve_items(&self, members: Option<&[Range<u32>]>, first: Result<Success>) {
        let is_usual = members.is_none() && matches!(first, Ok(Success::Item(None, _)));
        self.settle(is_usual.then_some(ALL_DONE), members, || first);
    }

    #[inline(always)]
    fn settle(
        &self,
        usual: Option<i64>,
        members: Option<&[Range<u32>]>,
        first: impl FnOnce() -> Result<Success>,
    ) {
        // Release pairs with `base_offset`.
        let settle = |offset| {
            (self.base_offset).compare_exchange(
                UNWATCHED,
                offset,
                Ordering::Release,
                Ordering::Relaxed,
            )
        };
        if usual.is_none_or(|offset| settle(offset).is_err()) {
            self.resolve_in_details(usual, members, &first());
        }
    }

    #[inline(never)]
    fn resolve_in_details(
        &self,
        usual: Option<i64>,
        members: Option<&[Range<u32>]>,
        first: &Result<Success>,
    ) {
        let mut state = self.details().state.lock();
        match (usual, members) {
            // Release pairs with `base_offset`.
            (Some(offset), _) => self.base_offset.store(offset, Ordering::Release),
            (None, None) => drop(state.runs.insert(0, (u32::MAX, first.clone()))),
            (None, Some(members)) => {
                let mut distance = 0;
                for run in members {
                    let result = first.clone().map(|first| first.advanced(distance));
                    state.runs.insert(run.start, (run.end, result));
                    distance += run.end - run.start;
                }
            }
        }
        let mut due = std::mem::take(&mut state.waiters);
        if members.is_some() {
            // Those of the other pieces keep their positions.
            let mut all = due;
            let settled = (all.iter_mut()).filter(|it| self.result_in(&state, it.0).is_some());
            due = Vec::from_iter(settled.map(|(index, waiter)| (*index, waiter.take())));
            state.waiters = all;
        }
        let charge = state.charge.take();
        drop(state);
        drop(charge);
        for (index, waiter) in due {
            if let Some(waiter) = waiter {
                self.tell(waiter, || self.result(index).expect("it is settled"));
            }
        }
    }

    pub(crate) fn tell(&self, waiter: Recipient, result: impl FnOnce() -> Result<Success>) {
        match waiter {
            Recipient::Task(waker) => wait::wake_all([waker]),
            Recipient::Callback(callback) => drop(wait::isolate(|| callback(self, result()))),
        }
    }

    /// Gives the one record of `other` a result of this batch's.
    pub(crate) fn forward(&self, result: &Result<Success>, other: &Self) {
        if let Some((error, readers)) = self.readers_of(result) {
            other.count_readers_in(error, readers);
        }
        other.resolve(None, &result.clone().map(Success::into_record));
    }

    /// Says where the results go if a writer is the last to hold them. Call it once they are in.
    #[inline]
    pub(crate) fn discard_into(&self, discarded: &Arc<Discarded>) {
        if let Some(details) = self.details.get() {
            details.value.discarded.get_or_init(|| discarded.clone());
        }
    }

    pub(crate) fn count_readers_in(&self, error: Error, readers: Readers) {
        self.details().state.lock().readers.push((error, readers));
    }

    fn readers_of(&self, result: &Result<Success>) -> Option<(Error, Readers)> {
        let error = result.as_ref().err()?;
        let state = self.details().state.lock();
        state.readers.iter().rfind(|it| it.0 == *error).cloned()
    }

    /// Once for each record at most.
    pub(crate) fn note_read(&self, result: &Result<Success>) {
        if let Some((_, readers)) = self.readers_of(result) {
            // Relaxed: it only spares a message.
            readers.fetch_add(1, Ordering::Relaxed);
        }
    }

    pub(crate) fn add_piece(&self) {
        self.details().state.lock().more_pieces += 1;
    }

    /// Returns `true` for the last piece.
    pub(crate) fn finish_piece(&self) -> bool {
        let more = &mut self.details().state.lock().more_pieces;
        more.checked_sub(1).map(|fewer| *more = fewer).is_none()
    }
}

impl Drop for Completion {
    #[inline]
    fn drop(&mut self) {
        if let Some(mut details) = self.details.take()
            && let Some(discarded) = details.value.discarded.take()
        {
            discarded.0.push(details);
        }
    }
}
