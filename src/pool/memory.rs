//! Where a block's bytes come from: the pool's one reservation or, failing that, the allocator.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use memmap2::{MmapOptions, MmapRaw};

use super::classes::ALIGNMENT;
use super::gaps::Gaps;
use crate::sync::Shadow;

/// Beyond the budget, so that the gaps between blocks seldom leave a request without a place.
const SLACK_DIVISOR: usize = 8;
/// A smaller reservation is not worth a mapping.
const MIN_MAPPED_LEN: usize = 256 << 10;
/// Address space is not endless, and a budget may be.
const MAX_LEN: u64 = if usize::BITS > 32 {
    64 << 30
} else {
    512 << 20
};
/// A multiple of every system's page.
#[cfg(unix)]
const LARGEST_PAGE: usize = 64 << 10;

/// Bytes that nobody else has. All are initialised, though they may be an earlier batch's. They are
/// valid for as long as the [`Reservation`] that they were split from, if any.
pub(super) struct Memory {
    start: NonNull<u8>,
    len: usize,
    pub shadow: Shadow,
}

// SAFETY: it stands for a `Box<[u8]>`.
unsafe impl Send for Memory {}
// SAFETY: the same.
unsafe impl Sync for Memory {}

fn layout_of(len: usize) -> Layout {
    Layout::array::<u8>(len.max(1)).expect("a budget is at most `isize::MAX`")
}

impl Memory {
    /// To be given to [`free`](Self::free) or [`Reservation::join`] in the end.
    pub fn allocate(len: usize) -> Self {
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout_of(len)) });
        Self {
            start: start.unwrap_or_else(|| alloc::handle_alloc_error(layout_of(len))),
            len,
            shadow: Shadow::new(len),
        }
    }

    /// # Safety
    /// It came from [`allocate`](Self::allocate).
    pub unsafe fn free(self) {
        // SAFETY: with this layout.
        unsafe { alloc::dealloc(self.start.as_ptr(), layout_of(self.len)) };
    }

    #[inline(always)]
    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }
}

/// One range of addresses, in which a page costs nothing until it is touched.
pub(super) struct Reservation {
    backing: Backing,
    start: NonNull<u8>,
    len: usize,
    gaps: Gaps,
    /// Whether a gap may have pages that the system could take back.
    has_touched_gaps: bool,
}

enum Backing {
    Mapped(MmapRaw),
    Allocated(Option<Memory>),
}

// SAFETY: `start` points into the backing, which is `Send`.
unsafe impl Send for Reservation {}

impl Reservation {
    /// It is small where the system has no mappings to give, and the allocator serves the rest.
    pub fn new(budget: usize) -> Self {
        let len = (budget as u64 + (budget / SLACK_DIVISOR) as u64).min(MAX_LEN) as usize;
        let map = || {
            MmapOptions::new()
                .len(len)
                .no_reserve_swap()
                .map_anon()
                .ok()
        };
        let (backing, start, len) = match (len >= MIN_MAPPED_LEN && !cfg!(miri)).then(map) {
            Some(Some(mapping)) => {
                let mapping = MmapRaw::from(mapping);
                let start = mapping.as_mut_ptr();
                (Backing::Mapped(mapping), start, len)
            }
            Some(None) | None => {
                let len = len.min(MIN_MAPPED_LEN);
                let memory = Memory::allocate(len + ALIGNMENT);
                let start = (memory.start()).map_addr(|it| it.next_multiple_of(ALIGNMENT));
                (Backing::Allocated(Some(memory)), start, len)
            }
        };
        Self {
            backing,
            start: NonNull::new(start).expect("no mapping or allocation is at zero"),
            len,
            gaps: Gaps::new(len),
            has_touched_gaps: false,
        }
    }

    pub fn split(&mut self, len: usize) -> Option<Memory> {
        let offset = self.gaps.split(extent_of(len))?;
        Some(Memory {
            // SAFETY: every gap lies within the backing.
            start: unsafe { self.start.add(offset) },
            len,
            shadow: Shadow::new(len),
        })
    }

    /// # Safety
    /// It came from this reservation, or from [`Memory::allocate`].
    pub unsafe fn join(&mut self, memory: Memory) {
        memory.shadow.touch(0..memory.len);
        let offset = memory
            .start
            .addr()
            .get()
            .wrapping_sub(self.start.addr().get());
        if offset < self.len {
            self.gaps.join(offset..offset + extent_of(memory.len));
            self.has_touched_gaps = true;
        } else {
            // SAFETY: it is not from here.
            unsafe { memory.free() };
        }
    }

    /// Gives the gaps' pages back to the system, where there is a call for that.
    pub fn release_gaps(&mut self) {
        if std::mem::take(&mut self.has_touched_gaps)
            && let Backing::Mapped(mapping) = &self.backing
        {
            self.gaps.iter().for_each(|gap| release(mapping, gap));
        }
    }
}

/// Only a block as large as the budget needs the rounding.
fn extent_of(len: usize) -> usize {
    len.max(1).next_multiple_of(ALIGNMENT)
}

#[cfg(unix)]
fn release(mapping: &MmapRaw, gap: std::ops::Range<usize>) {
    // The mapping's start is aligned only to the system's page.
    let base = mapping.as_ptr().addr();
    let start = (base + gap.start).next_multiple_of(LARGEST_PAGE);
    let end = (base + gap.end) / LARGEST_PAGE * LARGEST_PAGE;
    if start < end {
        let advice = memmap2::UncheckedAdvice::DontNeed;
        // SAFETY: these whole pages lie in a gap, so nobody is using them. If the call fails, they stay.
        let _ = unsafe { mapping.unchecked_advise_range(advice, start - base, end - start) };
    }
}

#[cfg(not(unix))]
fn release(_: &MmapRaw, _: std::ops::Range<usize>) {}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Backing::Allocated(memory) = &mut self.backing
            && let Some(memory) = memory.take()
        {
            // SAFETY: `new` allocated it.
            unsafe { memory.free() };
        }
    }
}
