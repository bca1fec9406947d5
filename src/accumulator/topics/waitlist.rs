//! Appends that must wait, in the order in which they began: one list for each partition.
//!
//! Only a list's first asks the pool for memory. When it has appended it calls the next, which
//! mostly finds room in the batch just opened. Nobody appends for another, so a dropped future has
//! appended nothing.
//!
//! A future may never be polled again. When a first is slow to answer its call, every future behind
//! it is called too, so that all their [graces](GRACE) run together. One that has used up its grace
//! is turned away, but only if it is in somebody's way.
#![forbid(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::task::{Poll, Wake, Waker};
use std::time::{Duration, Instant};

use super::partition::TopicPartition;
use crate::accumulator::lifecycle::hub::Hub;
use crate::error::{Error, ErrorKind, Result};
use crate::pool::Listener;
use crate::sync::wait::{GRACE, ROLL_CALL_AFTER};
use crate::sync::{self, Arc, AtomicUsize, CachePadded, Mutex, Ordering, signal, wait};

/// Longer than waking a thread takes.
const MOVING_LIST_LIMIT: Duration = Duration::from_millis(2);

/// A partition's address, and a number that rises with each arrival.
type Key = (usize, u64);

/// Hears that a future has been turned away, before any later append can pass it. It is kept
/// until that future has heard too.
pub(crate) type OnRefusal = Arc<dyn Fn(&Error) + Send + Sync>;

pub(crate) enum Caller {
    /// It runs as soon as it is called, and keeps its own time.
    Thread,
    Future {
        deadline: Option<Instant>,
        on_refusal: Option<OnRefusal>,
    },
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
    caller: Caller,
    stage: Stage,
}

impl Entry {
    fn deadline(&self) -> Option<Instant> {
        match self.caller {
            Caller::Future { deadline, .. } => deadline,
            Caller::Thread => None,
        }
    }

    fn is_called(&self) -> bool {
        matches!(self.stage, Stage::Called { .. })
    }

    fn is_unanswered_future(&self) -> bool {
        self.is_called() && matches!(self.caller, Caller::Future { .. })
    }
}

/// It is never empty.
struct List {
    partition: TopicPartition,
    entries: BTreeMap<u64, Entry>,
    /// How many entries are [called](Stage::Called).
    called: usize,
    last_roll_call: Option<Instant>,
}

impl List {
    fn first(&self) -> (u64, &Entry) {
        let (number, entry) = self.entries.first_key_value().expect("it has one");
        (*number, entry)
    }

    /// Returns the stage before, whose waker must outlive the lock.
    fn set_stage(&mut self, number: u64, stage: Stage) -> Stage {
        let entry = self.entries.get_mut(&number).expect("it has its place");
        self.called -= usize::from(entry.is_called());
        let before = std::mem::replace(&mut entry.stage, stage);
        self.called += usize::from(entry.is_called());
        before
    }

    fn call(&mut self, number: u64, since: Option<Instant>, woken: &mut Vec<Waker>) {
        match self.entries.get_mut(&number).map(|entry| &mut entry.stage) {
            Some(Stage::Running { is_called }) => *is_called = true,
            Some(Stage::Asleep(_)) => wake(self.set_stage(number, Stage::Called { since }), woken),
            Some(Stage::Called { .. }) | None => {}
        }
    }

    /// The leading futures that have used up their grace, if they are in somebody's way.
    fn find_unpolled(&mut self, now: Instant, woken: &mut Vec<Waker>) -> Vec<u64> {
        let first = self.entries.values_mut().next();
        let Some(Stage::Called { since }) =
            (first.filter(|it| it.is_unanswered_future())).map(|it| &mut it.stage)
        else {
            return Vec::new();
        };
        let since = *since.get_or_insert_with(|| {
            self.partition.set_was_blocked(false);
            now
        });
        if since + ROLL_CALL_AFTER <= now && self.last_roll_call < Some(since) {
            self.last_roll_call = Some(now);
            let futures = (self.entries.iter()).filter(|it| !matches!(it.1.caller, Caller::Thread));
            for number in Vec::from_iter(futures.map(|(number, _)| *number)) {
                self.call(number, Some(now), woken);
            }
            // Those that are awake have yet to show it.
            return Vec::new();
        }
        if self.called == self.entries.len() && !self.partition.was_blocked() {
            return Vec::new();
        }
        let is_overdue = |(_, entry): &(&u64, &Entry)| {
            entry.is_unanswered_future()
                && matches!(entry.stage, Stage::Called { since: Some(at) } if at + GRACE <= now)
        };
        let overdue = self.entries.iter().take_while(is_overdue);
        overdue.map(|(number, _)| *number).collect()
    }

    fn why_out_of_time(&self, number: u64) -> Error {
        let (pool, (first, entry)) = (&self.partition.0.pool, self.first());
        if first != number && entry.is_unanswered_future() && pool.is_plentiful() {
            let message = "the time ran out behind an earlier append, whose future was woken and has not been polled";
            return Error::new(ErrorKind::TimedOut, message);
        }
        pool.out_of_time()
    }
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
    lists: BTreeMap<usize, List>,
    deadlines: BTreeSet<(Instant, Key)>,
    /// Why each of those that may not append was turned away, until it is dropped.
    turned_away: BTreeMap<Key, Error>,
    arrivals: u64,
    closed: Option<Error>,
    /// Wakers run foreign code, so they are collected here and woken after the lock is released.
    woken: Vec<Waker>,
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
        let (mut arrivals, mut seen, mut looks) = (None, None, 0);
        while partition.has_waitlist() {
            let state = self.state.lock();
            let last_before_us = *arrivals.get_or_insert(state.arrivals);
            let first = state.lists.get(&address(partition)).map(List::first);
            let moving = first.filter(|(number, entry)| {
                *number <= last_before_us && !matches!(entry.stage, Stage::Asleep(_))
            });
            let Some((number, _)) = moving else { return };
            drop(state);
            seen.take_if(|(first, _)| *first != number);
            let (_, since) = *seen.get_or_insert_with(|| (number, Instant::now()));
            if sync::has_passed(MOVING_LIST_LIMIT, since) {
                return;
            }
            sync::give_way(&mut looks);
        }
    }

    /// Ends every wait, and any later one.
    pub fn close(&self, error: Error) {
        self.update(|state| {
            while let Some((&address, list)) = state.lists.last_key_value() {
                let key = (address, *list.entries.keys().last().expect("it has one"));
                state.turned_away.entry(key).or_insert(error.clone());
                state.remove_and_wake(key);
            }
            state.closed = Some(error);
        });
    }

    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let lists = state.lists.len();
        let result = change(&mut state);
        if state.lists.len() != lists {
            self.in_use.store(state.lists.len(), Ordering::Relaxed);
        }
        let woken = std::mem::take(&mut state.woken);
        drop(state);
        wait::wake_all(woken);
        result
    }
}

impl Listener for Waitlists {
    fn on_shortage(&self) {
        self.hub.signal.raise(signal::SHORTAGE);
    }

    /// Turns away the futures that are past their deadlines, and those that do not answer a call.
    fn tick(&self, now: Instant) {
        if !self.any() {
            return;
        }
        let mut refused = self.update(|state| state.refuse_overdue(now));
        // They keep their places meanwhile, so nothing passes them before this is known.
        (refused.iter().flat_map(|it| &it.1)).for_each(|(tell, error)| tell(error));
        if !refused.is_empty() {
            // Last first, so that none is called just before it goes.
            refused.sort_by_key(|(key, _)| std::cmp::Reverse(*key));
            self.update(|state| refused.iter().for_each(|it| state.remove_and_wake(it.0)));
        }
    }
}

impl State {
    fn insert(&mut self, partition: &TopicPartition, entry: Entry) -> Key {
        self.arrivals += 1;
        let key = (address(partition), self.arrivals);
        if let Some(error) = &self.closed {
            self.turned_away.insert(key, error.clone());
            wake(entry.stage, &mut self.woken);
            return key;
        }
        self.deadlines.extend(entry.deadline().map(|at| (at, key)));
        let list = self.lists.entry(key.0).or_insert_with(|| List {
            partition: partition.clone(),
            entries: BTreeMap::new(),
            called: 0,
            last_roll_call: None,
        });
        list.entries.insert(key.1, entry);
        if list.entries.len() > 1 {
            partition.0.pool.queued().add(1);
        } else {
            partition.set_has_waitlist(true);
            list.call(key.1, None, &mut self.woken);
        }
        key
    }

    /// If it was first, the next is called.
    fn remove(&mut self, key: Key) -> Option<Entry> {
        let list = self.lists.get_mut(&key.0)?;
        let entry = list.entries.remove(&key.1)?;
        list.called -= usize::from(entry.is_called());
        if let Some(at) = entry.deadline() {
            self.deadlines.remove(&(at, key));
        }
        match list.entries.keys().next() {
            Some(&first) => {
                list.partition.0.pool.queued().subtract(1);
                if first > key.1 {
                    list.call(first, None, &mut self.woken);
                }
            }
            None => {
                list.partition.set_has_waitlist(false);
                self.lists.remove(&key.0);
            }
        }
        Some(entry)
    }

    fn remove_and_wake(&mut self, key: Key) {
        if let Some(entry) = self.remove(key) {
            wake(entry.stage, &mut self.woken);
        }
    }

    /// Bars them from appending, and leaves them in their lists.
    fn refuse_overdue(&mut self, now: Instant) -> Vec<(Key, Option<(OnRefusal, Error)>)> {
        let overdue = self.deadlines.range(..=(now, (usize::MAX, u64::MAX)));
        let mut causes = Vec::from_iter(overdue.filter_map(|&(_, key)| {
            let list = &self.lists[&key.0];
            let is_asleep = matches!(list.entries[&key.1].stage, Stage::Asleep(_));
            is_asleep.then(|| (key, list.why_out_of_time(key.1)))
        }));
        for (&address, list) in &mut self.lists {
            let numbers = list.find_unpolled(now, &mut self.woken).into_iter();
            causes.extend(numbers.map(|number| ((address, number), unpolled())));
        }
        let refuse = |(key, error): (Key, Error)| {
            let list = self.lists.get_mut(&key.0)?;
            let Caller::Future { on_refusal, .. } = &mut list.entries.get_mut(&key.1)?.caller
            else {
                return None;
            };
            // Another tick may be in the middle of turning it away.
            let is_new = !self.turned_away.contains_key(&key);
            let error = self.turned_away.entry(key).or_insert(error);
            is_new.then(|| (key, on_refusal.take().map(|tell| (tell, error.clone()))))
        };
        causes.into_iter().filter_map(refuse).collect()
    }
}

/// One append's place in a partition's list. Dropping it gives the place up.
pub(crate) struct Place {
    lists: Arc<Waitlists>,
    key: Key,
    _on_refusal: Option<OnRefusal>,
}

impl Place {
    /// Joins the list's end. If that makes it first, it is called at once.
    pub fn new(
        lists: &Arc<Waitlists>,
        partition: &TopicPartition,
        caller: Caller,
        waker: Waker,
    ) -> Self {
        let _on_refusal = match &caller {
            Caller::Future { on_refusal, .. } => on_refusal.clone(),
            Caller::Thread => None,
        };
        let stage = Stage::Asleep(waker);
        let key = lists.update(|state| state.insert(partition, Entry { caller, stage }));
        let lists = lists.clone();
        Self {
            lists,
            key,
            _on_refusal,
        }
    }

    pub fn is_for(&self, partition: &TopicPartition) -> bool {
        self.key.0 == address(partition)
    }

    /// Ready when it is first. The caller must then drop it, or [`sleep`](Self::sleep).
    pub fn poll_turn(&self, waker: &Waker) -> Poll<Result<()>> {
        // Cloning and dropping a waker run foreign code, so both happen outside the lock.
        let mut waker = Some(waker.clone());
        let (address, number) = self.key;
        let (polled, _stage_before) = self.lists.update(|state| {
            if let Some(error) = state.turned_away.get(&self.key) {
                return (Poll::Ready(Err(error.clone())), None);
            }
            let list = state.lists.get_mut(&address).expect("it has its place");
            let (polled, stage) = match waker.take_if(|_| list.first().0 != number) {
                Some(waker) => (Poll::Pending, Stage::Asleep(waker)),
                None => (Poll::Ready(Ok(())), Stage::Running { is_called: false }),
            };
            (polled, Some(list.set_stage(number, stage)))
        });
        polled
    }

    /// Stays first, until its [`waker`](Self::waker) is woken.
    pub fn sleep(&self, waker: &Waker) {
        let (stage, (address, number)) = (Stage::Asleep(waker.clone()), self.key);
        self.lists.update(|state| {
            // There is none if the lists have been closed.
            let Some(list) = state.lists.get_mut(&address) else {
                return wake(stage, &mut state.woken);
            };
            if let Stage::Running { is_called: true } = list.set_stage(number, stage) {
                list.call(number, None, &mut state.woken);
            }
        });
    }

    /// A waker for the pool, by way of which the list knows that its first has been woken.
    pub fn waker(&self) -> Waker {
        std::sync::Arc::new(PlaceWaker(self.lists.clone(), self.key)).into()
    }

    pub fn why_turned_away(&self) -> Option<Error> {
        self.lists.state.lock().turned_away.get(&self.key).cloned()
    }

    /// For a thread whose time is up.
    pub fn why_out_of_time(&self) -> Error {
        let state = self.lists.state.lock();
        (state.turned_away.get(&self.key).cloned())
            .unwrap_or_else(|| state.lists[&self.key.0].why_out_of_time(self.key.1))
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

struct PlaceWaker(Arc<Waitlists>, Key);

impl Wake for PlaceWaker {
    fn wake(self: std::sync::Arc<Self>) {
        let (address, number) = self.1;
        self.0.update(|state| {
            if let Some(list) = state.lists.get_mut(&address) {
                list.call(number, None, &mut state.woken);
            }
        });
    }
}

fn wake(stage: Stage, woken: &mut Vec<Waker>) {
    if let Stage::Asleep(waker) = stage {
        woken.push(waker);
    }
}

fn address(partition: &TopicPartition) -> usize {
    Arc::as_ptr(&partition.0).addr()
}

fn unpolled() -> Error {
    let message = format!(
        "this future had to wait for memory, was woken, and was then not polled for {GRACE:?} while others waited behind it, so it lost its place"
    );
    Error::new(ErrorKind::TimedOut, message)
}
