//! Where a block's bytes come from.
//!
//! Whole pages are mapped from the system, which gets them back when the block is freed. An
//! allocator would keep them, scattered among smaller allocations and unfit for blocks of another
//! size, so a load whose batches change size would come to hold the budget twice over.

use std::ops::{Deref, DerefMut};

use memmap2::{MmapMut, MmapOptions};

/// A quarter of Linux's default limit for a process.
const MAX_MAPPINGS: usize = 16_384;
/// A smaller pool trades its blocks too often for a system call each, and has little to scatter.
const MIN_MAPPED_BUDGET: usize = 8 << 20;
/// Not the system's own, so that buffers have the same sizes everywhere.
const USUAL_PAGE: usize = 4096;

/// Zeroed at first.
pub(crate) enum Memory {
    Allocated(Vec<u8>),
    Mapped(MmapMut),
}

impl Memory {
    /// `len`, made up to whole pages if it is over one and this pool maps its blocks.
    pub fn mappable_len(len: usize, budget: usize) -> usize {
        let is_rounded = budget >= MIN_MAPPED_BUDGET && len > USUAL_PAGE;
        let pages = len.checked_next_multiple_of(USUAL_PAGE);
        pages.filter(|_| is_rounded).unwrap_or(len)
    }

    /// `len` bytes for a pool of `budget`.
    pub fn new(len: usize, budget: usize) -> Self {
        let is_mapped = budget >= MIN_MAPPED_BUDGET
            && len.is_multiple_of(page_size::get())
            && len >= budget / MAX_MAPPINGS
            && !cfg!(miri);
        // All pages at once cost less than a fault for each.
        let map = || MmapOptions::new().len(len).populate().map_anon();
        // Some targets have no mappings. If memory has run out, the allocator says so.
        let mapped = is_mapped.then(map).and_then(Result::ok);
        mapped.map_or_else(|| Self::Allocated(vec![0; len]), Self::Mapped)
    }
}

impl Default for Memory {
    fn default() -> Self {
        Self::Allocated(Vec::new())
    }
}

impl Deref for Memory {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Allocated(bytes) => bytes,
            Self::Mapped(bytes) => bytes,
        }
    }
}

impl DerefMut for Memory {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Allocated(bytes) => bytes,
            Self::Mapped(bytes) => bytes,
        }
    }
}
