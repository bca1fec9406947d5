//! The pool as one thread's buffers see it: a shard to try first, and the locked state behind it.

use super::account::Account;
use super::budget::{Budget, Size};
use super::free_lists::Block;
use super::shards::{Shard, Shards};
use super::state::State;
use crate::sync::{Arc, AtomicBool, CachePadded, Gauge, Mutex, Ordering, wait};

/// What errors call the budget and the limit on a wait.
#[derive(Clone, Copy)]
pub(crate) struct Names {
    pub budget: &'static str,
    pub wait: &'static str,
}

pub(super) struct Shared {
    pub budget: usize,
    pub names: Names,
    pub shards: Arc<Shards>,
    /// Appends that wait behind another of their partition, and so are not in the line yet.
    pub queued: CachePadded<Gauge>,
    /// Copies the line's state. Relaxed: a drainer is told of a new waiter by its signal, which is
    /// raised after the store and carries it.
    has_waiters: AtomicBool,
    state: CachePadded<Mutex<State>>,
}

impl Shared {
    pub fn new(budget: usize, names: Names) -> Self {
        let shards = Arc::new(Shards::new());
        let state = State::new(Budget::new(budget, shards.clone()));
        Self {
            budget,
            names,
            shards,
            queued: CachePadded::new(Gauge::default()),
            has_waiters: AtomicBool::new(false),
            state: CachePadded::new(Mutex::new(state)),
        }
    }

    #[inline]
    pub fn has_waiters(&self) -> bool {
        self.has_waiters.load(Ordering::Relaxed)
    }

    /// Runs `change` under the lock, and wakes those it has served once the lock is released.
    pub fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let had_waiters = state.waiter_count() > 0;
        let result = change(&mut state);
        state.tidy();
        if (state.waiter_count() > 0) != had_waiters {
            self.has_waiters.store(!had_waiters, Ordering::Relaxed);
        }
        let woken = std::mem::take(&mut state.woken);
        drop(state);
        wait::wake_all(woken);
        result
    }
}

/// There is one for each shard, so that threads do not share a reference count either. A buffer
/// goes back to the shard of the thread that took it, since the thread that drops it may take none.
pub(super) struct Home(CachePadded<(Arc<Shared>, usize)>);

impl Home {
    pub fn new(shared: Arc<Shared>, shard: usize) -> Self {
        Self(CachePadded::new((shared, shard)))
    }

    fn parts(&self) -> (&Shared, &Shard) {
        let (shared, shard) = &*self.0;
        (shared, shared.shards.get(*shard))
    }

    /// A cached block, charged to `account`.
    pub fn lend(&self, account: Option<&Account>, size: Size) -> Option<Box<Block>> {
        let (shared, shard) = self.parts();
        if !shared.shards.is_open() {
            return None;
        }
        let take = |capacity| {
            let block = shard.take(capacity)?;
            if block.capacity() == capacity {
                return Some(block);
            }
            self.take_back(None, block);
            None
        };
        // Counting the busy partitions visits every shard, so it waits for a miss.
        let room = (shared.budget, shared.budget);
        let fair = || size.fair_capacity(account, room, shared.shards.busy_partitions());
        let block = take(size.full_capacity(shared.budget)).or_else(|| take(fair()))?;
        shard.debit(account, block.capacity());
        Some(block)
    }

    pub fn take_back(&self, account: Option<&Account>, block: Box<Block>) {
        let (shared, shard) = self.parts();
        shard.credit(account, block.capacity());
        let was_open = shared.shards.is_open();
        let spare = if was_open {
            shard.put(block)
        } else {
            Some(block)
        };
        // If they closed meanwhile, the sweep may have passed our slot already.
        let may_be_stranded = was_open && !shared.shards.is_open();
        if spare.is_some() || may_be_stranded {
            shared.update(|state| {
                spare.into_iter().for_each(|block| state.budget.keep(block));
                if may_be_stranded {
                    state.budget.reclaim();
                }
                state.reconsider(account);
            });
        }
    }
}
