//! A buffer on loan from the pool.

use std::fmt;

use super::account::Account;
use super::free_lists::Block;
use super::home::Home;
use super::memory::Memory;
use crate::sync::{Arc, Shadow};

/// Memory from a [`BufferPool`](super::BufferPool), which gets it back on drop.
///
/// It may hold an earlier batch's bytes, so it cannot be read: give it to a
/// [`BatchBuilder`](crate::accumulator::BatchBuilder), which shows only what it wrote.
pub struct Buffer {
    /// Out of their block meanwhile, so that an append follows one pointer fewer.
    bytes: Memory,
    shadow: Shadow,
    /// `None` only as it is dropped.
    block: Option<Box<Block>>,
    home: Arc<Home>,
    account: Option<Arc<Account>>,
}

impl Buffer {
    pub(super) fn new(
        mut block: Box<Block>,
        home: Arc<Home>,
        account: Option<Arc<Account>>,
    ) -> Self {
        block.shadow.touch(0..block.capacity());
        Self {
            bytes: std::mem::take(&mut block.bytes),
            shadow: block.shadow.clone(),
            block: Some(block),
            home,
            account,
        }
    }

    /// Its size in bytes, all charged to the pool.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.bytes
    }

    /// Stays valid when the buffer moves, until its bytes are next borrowed, as they are by `capacity` too.
    pub(crate) fn as_mut_ptr(&mut self) -> *mut u8 {
        self.bytes.as_mut_ptr()
    }

    #[inline]
    pub(crate) fn shadow(&self) -> &Shadow {
        &self.shadow
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.shadow.touch(0..self.capacity());
        if let Some(mut block) = self.block.take() {
            block.bytes = std::mem::take(&mut self.bytes);
            self.home.take_back(self.account.as_deref(), block);
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer")
            .field("capacity", &self.capacity())
            .finish()
    }
}
