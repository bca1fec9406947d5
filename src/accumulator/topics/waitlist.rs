//! Appends that must wait, in the order in which they began: one list for each partition.
//!
//! Only a list's first asks the pool for memory. When it has appended it calls the next, which
//! mostly finds room in the batch just opened. No step costs more than a logarithm of the number
//! that wait, and nobody appends for another, so a dropped future has appended nothing.
#![forbid(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::task::{Poll, Wake, Waker};
use std::time::{Duration, Instant};

use super::partition::TopicPartition;
use crate::accumulator::lifecycle::hub::Hub;
use crate::error::{Error, ErrorKind, Result};
use crate::sync::signal;
use crate::sync::{self, Arc, AtomicUsize, CachePadded, Mutex, Ordering, wait};

/// How long a future that has been called may go unpolled before it loses its place.
const UNPOLLED_LIMIT: Duration = Duration::from_secs(5);
/// Longer than waking a thread takes.
const MOVING_LIST_LIMIT: Duration = Duration::from_millis(2);

/// A partition's address, and a number that rises with each arrival.
type Key = (usize, u64);

/// Who waits, and until when.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    pub deadline: Option<Instant>,
    pub caller: Caller,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Caller {
    /// It runs as soon as it can once it is called.
    Thread,
    /// It may never be polled again.
    Future,
    /// It keeps its place when its time is up, until it is dropped, so that nobody passes it
    /// before it has acted on its failure.
    Holding,
}

enum Stage {
    Asleep(Waker),
    /// It has been woken. There is no clock here, so its time starts at the next tick.
    Called {
        since: Option<Instant>,
    },
    /// It is first, and is trying to append. Nothing ends its turn meanwhile, or the next could
    /// pass it.
    Running {
        is_called: bool,
    },
}

struct Entry {
    partition: TopicPartition,
    patience: Patience,
    stage: Stage,
}

pub(crate) struct Waitlists {
    /// How many partitions have a list. Relaxed, as is each partition's flag: they change under
    /// the lock, and an append need only see the waits that began before it did.
    in_use: AtomicUsize,
    state: CachePadded<Mutex<State>>,
    hub: Arc<Hub>,
}

#[derive(Default)]
struct State {
    entries: BTreeMap<Key, Entry>,
    deadlines: BTreeSet<(Instant, Key)>,
    /// Why each of those that may not append was turned away, until it asks.
    turned_away: BTreeMap<Key, Error>,
    arrivals: u64,
    closed: Option<Error>,
    /// Wakers run foreign code, so they are collected here and woken after the lock is released.
    woken: Vec<Waker>,
    lists: usize,
}

impl Waitlists {
    pub fn new(hub: Arc<Hub>) -> Self {
        Self {
            in_use: AtomicUsize::new(0),
            state: CachePadded::new(Mutex::new(State::default())),
            hub,
        }
    }

    #[inline(always)]
    pub fn any(&self) -> bool {
        self.in_use.load(Ordering::Relaxed) > 0
    }

    /// Lets a list that is moving run out before a thread joins it. Otherwise each thread would be
    /// back at its end before the next had woken, and every record would cost a wake-up for good.
    pub fn wait_while_list_moves(&self, partition: &TopicPartition) {
        let (mut arrivals, mut seen) = (None, None);
        while partition.has_waitlist() {
            let state = self.state.lock();
            let last_before_us = *arrivals.get_or_insert(state.arrivals);
            let moving = state.first_from(address(partition)).filter(|(key, entry)| {
                *key <= (address(partition), last_before_us)
                    && !matches!(entry.stage, Stage::Asleep(_))
            });
            let Some((key, _)) = moving else { return };
            drop(state);
            seen.take_if(|(first, _)| *first != key);
            let (_, since) = *seen.get_or_insert_with(|| (key, Instant::now()));
            if sync::has_passed(MOVING_LIST_LIMIT, since) {
                return;
            }
            sync::yield_now();
        }
    }

    /// Ends the waits that are past their deadlines, and those that do not answer a call.
    pub fn tick(&self, now: Instant) {
        self.update(|state| {
            let overdue = state.deadlines.range(..=(now, (usize::MAX, u64::MAX)));
            let is_asleep = |key: &Key| matches!(state.entries[key].stage, Stage::Asleep(_));
            // Last first, so that none is called just before it is turned away.
            for key in Vec::from_iter(overdue.rev().map(|(_, key)| *key).filter(is_asleep)) {
                let entry = &state.entries[&key];
                let error = entry.partition.0.pool.out_of_time();
                if entry.patience.caller == Caller::Holding {
                    state.turned_away.insert(key, error);
                    state.call(key);
                } else {
                    state.turn_away(key, error);
                }
            }
            let mut from = 0;
            while let Some((key, _)) = state.first_from(from) {
                if state.has_ignored_its_call(key, now) {
                    state.turn_away(key, unpolled());
                }
                from = key.0 + 1;
            }
        });
    }

    /// Ends every wait, and any later one.
    pub fn close(&self, error: Error) {
        self.update(|state| {
            while let Some((&key, _)) = state.entries.last_key_value() {
                state.turn_away(key, error.clone());
            }
            state.closed = Some(error);
        });
    }

    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let lists = state.lists;
        let result = change(&mut state);
        if state.lists != lists {
            self.in_use.store(state.lists, Ordering::Relaxed);
        }
        let woken = std::mem::take(&mut state.woken);
        drop(state);
        wait::wake_all(woken);
        result
    }
}

impl State {
    /// The first in the list of the partition at `address`, or else in the next list.
    fn first_from(&self, address: usize) -> Option<(Key, &Entry)> {
        let (key, entry) = self.entries.range((address, 0)..).next()?;
        Some((*key, entry))
    }

    fn first_beside(&self, (address, _): Key) -> Option<Key> {
        (self.first_from(address).map(|(key, _)| key)).filter(|key| key.0 == address)
    }

    fn insert(&mut self, entry: Entry) -> Key {
        self.arrivals += 1;
        let key = (address(&entry.partition), self.arrivals);
        if let Some(error) = &self.closed {
            self.turned_away.insert(key, error.clone());
            self.wake(entry.stage);
            return key;
        }
        match entry.partition.has_waitlist() {
            true => entry.partition.0.pool.queued().add(1),
            false => {
                entry.partition.set_has_waitlist(true);
                self.lists += 1;
            }
        }
        self.deadlines
            .extend(entry.patience.deadline.map(|at| (at, key)));
        self.entries.insert(key, entry);
        key
    }

    /// If it was first, the next is called.
    fn remove(&mut self, key: Key) -> Option<Entry> {
        let entry = self.entries.remove(&key)?;
        if let Some(at) = entry.patience.deadline {
            self.deadlines.remove(&(at, key));
        }
        match self.first_beside(key) {
            Some(first) => {
                entry.partition.0.pool.queued().subtract(1);
                if first > key {
                    self.call(first);
                }
            }
            None => {
                entry.partition.set_has_waitlist(false);
                self.lists -= 1;
            }
        }
        Some(entry)
    }

    fn call(&mut self, key: Key) {
        match self.entries.get_mut(&key).map(|entry| &mut entry.stage) {
            Some(Stage::Running { is_called }) => *is_called = true,
            Some(stage @ Stage::Asleep(_)) => {
                let asleep = std::mem::replace(stage, Stage::Called { since: None });
                self.wake(asleep);
            }
            Some(Stage::Called { .. }) | None => {}
        }
    }

    fn has_ignored_its_call(&mut self, key: Key, now: Instant) -> bool {
        match self.entries.get_mut(&key) {
            Some(Entry {
                stage: Stage::Called { since },
                patience,
                ..
            }) => {
                patience.caller == Caller::Future
                    && *since.get_or_insert(now) + UNPOLLED_LIMIT <= now
            }
            _ => false,
        }
    }

    fn turn_away(&mut self, key: Key, error: Error) {
        if let Some(entry) = self.remove(key) {
            self.turned_away.insert(key, error);
            self.wake(entry.stage);
        }
    }

    fn wake(&mut self, stage: Stage) {
        if let Stage::Asleep(waker) = stage {
            self.woken.push(waker);
        }
    }
}

/// One append's place in a partition's list. Dropping it gives the place up.
pub(crate) struct Place {
    lists: Arc<Waitlists>,
    key: Key,
}

impl Place {
    /// Joins the list's end. If that makes it first, it is called at once.
    pub(crate) fn new(
        lists: &Arc<Waitlists>,
        partition: &TopicPartition,
        patience: Patience,
        waker: Waker,
    ) -> Self {
        let (key, is_only_list) = lists.update(|state| {
            let (partition, stage) = (partition.clone(), Stage::Asleep(waker));
            let key = state.insert(Entry {
                partition,
                patience,
                stage,
            });
            let is_first = state.first_beside(key) == Some(key);
            if is_first {
                state.call(key);
            }
            (key, is_first && state.lists == 1)
        });
        if is_only_list {
            // The drainer keeps the time for all of them.
            lists.hub.signal.raise(signal::WAITING);
        }
        let lists = lists.clone();
        Self { lists, key }
    }

    pub(crate) fn is_for(&self, partition: &TopicPartition) -> bool {
        self.key.0 == address(partition)
    }

    /// Ready when it is first. The caller must then drop it, or [`sleep`](Self::sleep).
    pub(crate) fn poll_turn(&self, waker: &Waker) -> Poll<Result<()>> {
        // Cloning and dropping a waker run foreign code, so both happen outside the lock.
        let mut waker = Some(waker.clone());
        let (polled, _stage_before) = self.lists.update(|state| {
            if let Some(error) = state.turned_away.get(&self.key) {
                return (Poll::Ready(Err(error.clone())), None);
            }
            let is_first = state.first_beside(self.key) == Some(self.key);
            let entry = state.entries.get_mut(&self.key).expect("it has its place");
            let (polled, stage) = match waker.take_if(|_| !is_first) {
                Some(waker) => (Poll::Pending, Stage::Asleep(waker)),
                None => (Poll::Ready(Ok(())), Stage::Running { is_called: false }),
            };
            (polled, Some(std::mem::replace(&mut entry.stage, stage)))
        });
        polled
    }

    /// Stays first, until its [`caller`](Self::caller) is woken.
    pub(crate) fn sleep(&self, waker: &Waker) {
        let stage = Stage::Asleep(waker.clone());
        self.lists
            .update(|state| match state.entries.get_mut(&self.key) {
                Some(entry) => {
                    if let Stage::Running { is_called: true } =
                        std::mem::replace(&mut entry.stage, stage)
                    {
                        state.call(self.key);
                    }
                }
                // The lists have been closed.
                None => state.wake(stage),
            });
    }

    /// A waker for the pool, by way of which the list knows that its first has been woken.
    pub(crate) fn caller(&self) -> Waker {
        std::sync::Arc::new(Call(self.lists.clone(), self.key)).into()
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let _dropped_after_the_lock = self.lists.update(|state| {
            state.turned_away.remove(&self.key);
            state.remove(self.key)
        });
    }
}

struct Call(Arc<Waitlists>, Key);

impl Wake for Call {
    fn wake(self: std::sync::Arc<Self>) {
        self.0.update(|state| state.call(self.1));
    }
}

fn address(partition: &TopicPartition) -> usize {
    Arc::as_ptr(&partition.0).addr()
}

fn unpolled() -> Error {
    let message = format!(
        "the send's future was woken and then not polled for {UNPOLLED_LIMIT:?}, so it lost its place in line"
    );
    Error::new(ErrorKind::TimedOut, message)
}
