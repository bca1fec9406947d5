//! The pool's common path: a few spare blocks for each thread, taken and returned with no lock.
//!
//! To the budget a block here is still on loan, so the shards cannot pass it. They are open only
//! while at most about half of it is lent and nobody waits, when no rule of sharing could refuse
//! a request. Closing them takes every block back, whether or not its thread is running.

use super::account::Account;
use super::free_lists::Block;
use crate::sync::{
    AtomicBool, AtomicOptionBox, AtomicUsize, CachePadded, Gauge, Ordering, POOL_SHARDS,
    SHARD_SLOTS,
};

const EMPTY: usize = 0;

pub(super) struct Shards {
    /// Relaxed. A block that is put away as the shards close is not stranded, because both sides
    /// swap its cell: either `sweep` gets the block, or the swap shows its owner the closing.
    is_open: AtomicBool,
    all: [CachePadded<Shard>; POOL_SHARDS],
}

#[repr(C)]
pub(super) struct Shard {
    bytes: Gauge,
    /// Its part in the number of partitions that hold memory. Alone it may wrap.
    busy: Gauge,
    slots: [Slot; SHARD_SLOTS],
}

struct Slot {
    /// Only a hint, so Relaxed. A race may leave it wrong until the slot is next used.
    capacity: AtomicUsize,
    block: AtomicOptionBox<Block>,
}

impl Shards {
    pub fn new() -> Self {
        let slot = |_| Slot {
            capacity: AtomicUsize::new(EMPTY),
            block: AtomicOptionBox::none(),
        };
        let shard = |_| Shard {
            bytes: Gauge::default(),
            busy: Gauge::default(),
            slots: std::array::from_fn(slot),
        };
        Self {
            is_open: AtomicBool::new(true),
            all: std::array::from_fn(|at| CachePadded::new(shard(at))),
        }
    }

    #[inline]
    pub fn get(&self, at: usize) -> &Shard {
        &self.all[at]
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        self.is_open.load(Ordering::Relaxed)
    }

    /// Under the pool's lock. A closing must be followed by a sweep.
    pub fn set_open(&self, is_open: bool) {
        self.is_open.store(is_open, Ordering::Relaxed);
    }

    /// Empties every slot, whatever its hint says.
    pub fn sweep(&self) -> impl Iterator<Item = Box<Block>> {
        (self.all.iter())
            .flat_map(|shard| shard.slots.iter().filter_map(|slot| shard.swap(slot, None)))
    }

    pub fn bytes(&self) -> usize {
        self.sum(|shard| &shard.bytes)
    }

    pub fn busy_partitions(&self) -> usize {
        self.sum(|shard| &shard.busy)
    }

    fn sum(&self, part: impl Fn(&Shard) -> &Gauge) -> usize {
        let total = (self.all.iter().map(|shard| part(shard).get())).fold(0, u64::wrapping_add);
        // A partition may be seen to stop before it is seen to start.
        total.cast_signed().max(0) as usize
    }
}

impl Shard {
    /// A block that has this capacity, unless a race has put another in its place.
    pub fn take(&self, capacity: usize) -> Option<Box<Block>> {
        self.swap(self.find(|hint| hint == capacity)?, None)
    }

    /// Returns a block that there is no room for. Those of other sizes go first, or the sizes
    /// that partitions have outgrown would fill the shard.
    pub fn put(&self, block: Box<Block>) -> Option<Box<Block>> {
        let capacity = block.capacity();
        match (self.find(|hint| hint == EMPTY)).or_else(|| self.find(|hint| hint != capacity)) {
            Some(slot) => self.swap(slot, Some(block)),
            None => Some(block),
        }
    }

    /// The first, so that the blocks in use are few and stay in cache.
    fn find(&self, suits: impl Fn(usize) -> bool) -> Option<&Slot> {
        (self.slots.iter()).find(|slot| suits(slot.capacity.load(Ordering::Relaxed)))
    }

    fn swap(&self, slot: &Slot, new: Option<Box<Block>>) -> Option<Box<Block>> {
        if let Some(new) = &new {
            self.bytes.add(new.capacity() as u64);
        }
        let hint = new.as_ref().map_or(EMPTY, |new| new.capacity());
        slot.capacity.store(hint, Ordering::Relaxed);
        // AcqRel hands the block's bytes over, and with them a closing that came before.
        let old = slot.block.swap(new, Ordering::AcqRel)?;
        self.bytes.subtract(old.capacity() as u64);
        Some(old)
    }

    pub fn debit(&self, account: Option<&Account>, capacity: usize) {
        if account.is_some_and(|account| account.add(capacity)) {
            self.busy.add(1);
        }
    }

    pub fn credit(&self, account: Option<&Account>, capacity: usize) {
        if account.is_some_and(|account| account.subtract(capacity)) {
            self.busy.subtract(1);
        }
    }
}
