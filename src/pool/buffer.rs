//! A buffer on loan from the pool.
#![allow(unsafe_code)]

use std::fmt;
use std::mem::ManuallyDrop;

use super::budget::{Asker, Size};
use super::free_lists::Block;
use super::shared::Handle;
use crate::sync::{Arc, Ordering, ReferenceCount, Shadow};

/// Memory from a [`BufferPool`](super::BufferPool), which gets it back on drop.
///
/// It may hold an earlier batch's bytes, so it cannot be read: give it to a
/// [`BatchBuilder`](crate::accumulator::BatchBuilder), which shows only what it wrote.
pub struct Buffer {
    /// From the pool that `handle` keeps alive, and with it the reservation.
    block: ManuallyDrop<Block>,
    handle: ManuallyDrop<Arc<Handle>>,
}

impl Buffer {
    /// The account has been charged for a buffer of this capacity.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn new(handle: &Arc<Handle>, capacity: usize) -> Self {
        // SAFETY: the buffer keeps the pool alive, and gives the block back to it.
        let block = unsafe { handle.shared.blocks.take(capacity) };
        block.memory.shadow.touch(0..capacity);
        Self {
            block: ManuallyDrop::new(block),
            handle: ManuallyDrop::new(handle.clone()),
        }
    }

    /// Its size in bytes, all charged to the pool.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.block.memory.len()
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: the memory is initialised, ours alone, and valid while `handle` lives.
        unsafe { std::slice::from_raw_parts(self.start(), self.capacity()) }
    }

    #[inline]
    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the same.
        unsafe { std::slice::from_raw_parts_mut(self.start(), self.capacity()) }
    }

    /// Good for writing, until the bytes are next borrowed or the buffer is dropped.
    #[inline(always)]
    pub(crate) fn start(&self) -> *mut u8 {
        self.block.memory.start()
    }

    #[inline]
    pub(crate) fn shadow(&self) -> &Shadow {
        &self.block.memory.shadow
    }

    /// Charges its account for other memory as well, whatever the budget has left.
    pub(crate) fn overdraw(&self, bytes: usize) -> Overdraft {
        (self.handle.shared.budget).overdraw(&self.handle.account, bytes);
        Overdraft(Arc::clone(&self.handle), bytes)
    }

    /// As [`overdraw`](Self::overdraw), if the budget has room.
    pub(crate) fn try_charge(&self, bytes: usize) -> Option<Overdraft> {
        let Handle { shared, account } = &**self.handle;
        let cost = shared.budget.cost(account, self.charge(bytes)?);
        Some(Overdraft(Arc::clone(&self.handle), cost))
    }

    /// Another of its size, if half of the pool is free.
    pub(crate) fn spare_twin(&self) -> Option<Self> {
        let is_plentiful = self.handle.shared.budget.is_plentiful();
        let capacity = is_plentiful.then(|| self.charge(self.capacity()))??;
        Some(Self::new(&self.handle, capacity))
    }

    fn charge(&self, bytes: usize) -> Option<usize> {
        let Handle { shared, account } = &**self.handle;
        (shared
            .budget
            .charge(account, Size::exactly(bytes), Asker::Newcomer))
        .ok()
    }

    /// Drops it, but leaves it to a drainer to serve the pool's line, which wakes waiters and so takes
    /// their locks.
    #[inline]
    pub(crate) fn drop_without_waking(self) {
        // SAFETY: it is not dropped.
        let (block, handle) = unsafe { ManuallyDrop::new(self).take_parts() };
        // SAFETY: they were a buffer's.
        handle.refund_without_waking(unsafe { give_back(block, &handle) });
    }

    /// # Safety
    /// It is not used again.
    #[inline(always)]
    unsafe fn take_parts(&mut self) -> (Block, Arc<Handle>) {
        // SAFETY: the caller's promise.
        let block = unsafe { ManuallyDrop::take(&mut self.block) };
        // SAFETY: the same.
        (block, unsafe { ManuallyDrop::take(&mut self.handle) })
    }
}

/// Returns what is to be refunded. The block goes first, so that whoever is charged next finds it.
///
/// # Safety
/// The block is from the handle's pool.
#[inline(always)]
unsafe fn give_back(block: Block, Handle { shared, account }: &Handle) -> usize {
    let cost = shared.budget.cost(account, block.memory.len());
    block.memory.shadow.touch(0..block.memory.len());
    // SAFETY: the caller's promise.
    unsafe { shared.blocks.give_back(block) };
    cost
}

impl Drop for Buffer {
    /// It hands its parts on by value. Were its address taken, even only for a panic, whatever holds
    /// a buffer would be built in memory and then copied, and a wide load must wait for narrow stores.
    #[inline(always)]
    fn drop(&mut self) {
        /// # Safety
        /// They were a buffer's.
        #[inline(never)]
        unsafe fn release(block: Block, handle: Arc<Handle>) {
            // SAFETY: the caller's promise.
            handle.refund(unsafe { give_back(block, &handle) });
        }
        // SAFETY: this is its end.
        let (block, handle) = unsafe { self.take_parts() };
        // SAFETY: they were a buffer's.
        unsafe { release(block, handle) };
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer")
            .field("capacity", &self.capacity())
            .finish()
    }
}

/// A charge for memory outside the pool, refunded on drop.
pub(crate) struct Overdraft(Arc<Handle>, usize);

impl Overdraft {
    /// As [`Buffer::drop_without_waking`].
    pub fn drop_without_waking(mut self) {
        self.0.refund_without_waking(std::mem::take(&mut self.1));
    }
}

impl Drop for Overdraft {
    fn drop(&mut self) {
        if self.1 > 0 {
            self.0.refund(self.1);
        }
    }
}

/// As an `Arc<Buffer>`, with the count in the block's tag so that nothing is allocated. Each sharer
/// has a copy of the buffer's fields, and the last one drops its copy.
pub(crate) struct SharedBuffer(ManuallyDrop<Buffer>);

impl SharedBuffer {
    #[inline]
    pub fn new(buffer: Buffer) -> Self {
        let shared = Self(ManuallyDrop::new(buffer));
        // Relaxed: whatever hands a sharer to another thread publishes it.
        shared.sharers().store(1, Ordering::Relaxed);
        shared
    }

    #[inline(always)]
    fn sharers(&self) -> &ReferenceCount {
        self.0.block.sharers()
    }

    #[inline(always)]
    fn is_alone(&self) -> bool {
        // Acquire pairs with the others' drops.
        self.sharers().load(Ordering::Acquire) == 1
    }

    #[inline]
    pub fn get(&self) -> &Buffer {
        &self.0
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        self.is_alone().then(|| {
            self.0.shadow().touch(0..self.0.capacity());
            self.0.bytes_mut()
        })
    }

    /// Fetches its count, and the account that it is refunded to.
    #[cfg(feature = "producer")]
    pub fn prefetch_for_drop(&self) {
        crate::record::prefetch::whole(self.sharers());
        crate::record::prefetch::whole(&**self.0.handle);
    }

    #[inline]
    pub fn share(&self) -> Self {
        // Relaxed: we are a sharer, so this cannot be what keeps the buffer.
        if self.sharers().fetch_add(1, Ordering::Relaxed) > u32::MAX / 2 {
            std::process::abort();
        }
        // SAFETY: only one of the copies is ever dropped, and only a lone one is written through.
        Self(unsafe { std::ptr::read(&self.0) })
    }
}

impl Drop for SharedBuffer {
    #[inline]
    fn drop(&mut self) {
        // Release: our reads come before the bytes are next written. Acquire: so do everyone else's.
        if self.is_alone() || self.sharers().fetch_sub(1, Ordering::AcqRel) == 1 {
            // SAFETY: ours is the last copy.
            unsafe { ManuallyDrop::drop(&mut self.0) };
        }
    }
}
