//! Finds a block for a request that the budget has allowed. It never refuses, and never waits.
//!
//! Blocks are split from the reservation until they add up to the budget. After that, a size that no
//! list has makes all the free ones join up again.
#![allow(unsafe_code)]

use super::free_lists::{Block, FreeLists};
use super::memory::{Memory, Reservation};
use crate::sync::{self, Gauge, Mutex, POOL_SHARDS};

/// Until this fraction of the budget is in blocks, a thread gets a new one rather than take one
/// that is in another core's cache.
const PRIVATE_DIVISOR: usize = 4;
/// More would not stay in a cache.
const MAX_PRIVATE: usize = 8 << 20;

pub(super) struct Blocks {
    lists: FreeLists,
    budget: usize,
    /// In the blocks that are kept, in use or not. It changes under the lock.
    bytes: Gauge,
    reservation: Mutex<Reservation>,
}

impl Blocks {
    pub fn new(budget: usize) -> Self {
        Self {
            lists: FreeLists::new(budget),
            budget,
            bytes: Gauge::default(),
            reservation: Mutex::new(Reservation::new(budget)),
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes.get() as usize
    }

    /// # Safety
    /// The block goes to no other's [`give_back`](Self::give_back), and is not used once this is gone.
    #[inline(always)]
    pub unsafe fn take(&self, capacity: usize) -> Block {
        let shard = sync::own_shard();
        // SAFETY: the caller's promise.
        let spare = unsafe { self.lists.pop(shard, capacity) };
        // SAFETY: the same.
        spare.unwrap_or_else(|| unsafe { self.find(shard, capacity) })
    }

    /// # Safety
    /// As for [`take`](Self::take).
    #[cold]
    unsafe fn find(&self, shard: usize, capacity: usize) -> Block {
        let (home, is_young) = (
            Some(shard),
            self.bytes() < (self.budget / PRIVATE_DIVISOR).min(MAX_PRIVATE),
        );
        let others = (1..POOL_SHARDS).map(|step| (shard + step) % POOL_SHARDS);
        // SAFETY: the caller's promise.
        let pop = |other| unsafe { self.lists.pop(other, capacity) };
        let spare = || others.clone().find_map(pop);
        let lock = || self.reservation.try_lock();
        if let Some(mut spare) = (!is_young).then(spare).flatten() {
            spare.set_shard(home);
            return spare;
        }
        // The lock's holder may be paused.
        let reservation = lock().or_else(|| sync::spin_for(lock));
        let (memory, shard) = match reservation.and_then(|mut it| self.split(&mut it, capacity)) {
            Some(memory) => (memory, home),
            None => (Memory::allocate(capacity), None),
        };
        // SAFETY: the caller's promise.
        unsafe { self.lists.adopt(memory, shard) }
    }

    /// `None` if blocks that came back during the joining leave no room to keep another.
    fn split(&self, reservation: &mut Reservation, capacity: usize) -> Option<Memory> {
        let has_room = || self.bytes() + capacity <= self.budget;
        let memory = has_room().then(|| reservation.split(capacity)).flatten();
        let memory = memory.or_else(|| {
            self.join_free_blocks(reservation);
            has_room().then(|| {
                reservation.split(capacity).unwrap_or_else(|| {
                    // Blocks in use lie all over the reservation. What is between them makes way.
                    reservation.release_gaps();
                    Memory::allocate(capacity)
                })
            })
        });
        memory.inspect(|_| self.bytes.add(capacity as u64))
    }

    fn join_free_blocks(&self, reservation: &mut Reservation) {
        let mut free = self.lists.sweep();
        // Neighbours in turn, so that the gaps stay few.
        free.sort_unstable_by_key(Memory::start);
        for memory in free {
            self.bytes.subtract(memory.len() as u64);
            // SAFETY: the lists have only what `split` made.
            unsafe { reservation.join(memory) };
        }
    }

    /// # Safety
    /// It came from this one's [`take`](Self::take).
    #[inline(always)]
    pub unsafe fn give_back(&self, block: Block) {
        match block.shard() {
            Some(shard) => self.lists.push(shard, block),
            // SAFETY: `find` allocated it.
            None => unsafe { self.lists.disown(block).free() },
        }
    }

    /// Gives the free blocks' memory back to the system.
    pub fn trim(&self) {
        let mut reservation = self.reservation.lock();
        self.join_free_blocks(&mut reservation);
        reservation.release_gaps();
    }
}

impl Drop for Blocks {
    /// Some may be the allocator's.
    fn drop(&mut self) {
        self.join_free_blocks(&mut self.reservation.lock());
    }
}
