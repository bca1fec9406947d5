//! A buffer on loan from the pool.

use std::fmt;

use super::BufferPool;
use super::budget::Grant;
use super::free_lists::Block;
use crate::sync::Shadow;

/// Memory from a [`BufferPool`], which gets it back on drop.
///
/// It may hold an earlier batch's bytes, so it cannot be read: give it to a
/// [`BatchBuilder`](crate::accumulator::BatchBuilder), which shows only what it wrote.
pub struct Buffer {
    block: Block,
    pool: BufferPool,
}

impl Buffer {
    /// Called with no lock held, since it may allocate.
    pub(super) fn new(pool: BufferPool, grant: Grant) -> Self {
        let block = grant
            .block
            .unwrap_or_else(|| Block::allocate(grant.capacity));
        block.shadow.touch(0..grant.capacity);
        Self { block, pool }
    }

    /// Its size in bytes, all charged to the pool.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.block.bytes.len()
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.block.bytes
    }

    #[inline]
    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.block.bytes
    }

    /// Stays valid when the buffer moves, until its bytes are next borrowed.
    pub(crate) fn as_mut_ptr(&mut self) -> *mut u8 {
        self.block.bytes.as_mut_ptr()
    }

    #[inline]
    pub(crate) fn shadow(&self) -> &Shadow {
        &self.block.shadow
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let capacity = self.capacity();
        self.block.shadow.touch(0..capacity);
        let block = Some(std::mem::replace(&mut self.block, Block::allocate(0)));
        self.pool
            .update(|state| state.refund(&self.pool.0.account, Grant { capacity, block }));
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer")
            .field("capacity", &self.capacity())
            .finish()
    }
}
