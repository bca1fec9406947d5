//! The bytes of a *stage*: the buffer in which a striped batch is written, before it is merged.
//!
//! ```text
//! stage:   | stripe | stripe      | stripe |   ...  unclaimed |      each a whole number of cells
//! stripe:  | cells, used | entry | entry | ...  unused |             one thread's
//! entry:   | stamp, len, count | records |                           one append's
//! ```
//!
//! Each cell also stands for one index, so a stripe's records are numbered from its first cell on.
//! Records are written as if at the highest index, so none is longer in the merged batch.
#![forbid(unsafe_code)]

use std::ops::Range;

use crate::accumulator::format::{Bounds, Ordinal};

pub(super) const STRIPE_HEAD: usize = 8;
pub(super) const ENTRY_HEAD: usize = 16;
/// A stripe's head, and an entry with one of Kafka's shortest records.
const MIN_CELL: usize = 32;
/// A run is sized before its stripe is claimed, so for a stripe of this many threads' batch.
const THREADS_FOR_RUNS: u32 = 4;

#[derive(Clone, Copy)]
pub(super) struct Layout {
    start: u32,
    cell_len: u32,
    pub cells: u32,
}

impl Layout {
    /// With no more cells than the batch may have records.
    pub fn new(bounds: Bounds, limit: usize) -> Self {
        let room = limit.saturating_sub(bounds.header_len);
        let cell_len = MIN_CELL.max(room.div_ceil(bounds.max_count.max(1) as usize));
        Self {
            start: bounds.header_len as u32,
            cell_len: cell_len as u32,
            cells: (room / cell_len) as u32,
        }
    }

    #[inline(always)]
    pub fn offset_of(self, cell: u32) -> u32 {
        self.start + cell * self.cell_len
    }

    /// For a stripe with just this entry.
    pub fn cells_for(self, entry: Entry) -> u32 {
        let len = STRIPE_HEAD + entry.size();
        (len.div_ceil(self.cell_len as usize) as u32).max(entry.count)
    }

    /// A longer stripe spares claims, and leaves more unused when the batch is sealed. In a large stage
    /// the threads' last stripes are an eighth of it, however many they are.
    #[inline(always)]
    fn longest_stripe(self, threads: u32) -> u32 {
        (self.cells / (8 * threads.max(2))).max((self.cells / 8).clamp(2, 64))
    }

    /// They start short and double, so a thread that seldom appends holds little.
    pub fn stripe_after(self, cells: u32, threads: u32) -> u32 {
        let longest = self.longest_stripe(threads);
        (2 * cells).clamp((longest / 8).max(2), longest)
    }

    /// How many bytes of a run one entry takes at most, if its first record is no longer.
    #[inline(always)]
    pub fn longest_run(self) -> usize {
        (self.longest_stripe(THREADS_FOR_RUNS) as usize * self.cell_len as usize)
            .saturating_sub(STRIPE_HEAD + ENTRY_HEAD)
    }

    #[inline(always)]
    pub fn ordinal(self, first_mark: i64) -> Ordinal {
        let index = self.cells.saturating_sub(1);
        Ordinal {
            index,
            max_count: index + self.longest_stripe(THREADS_FOR_RUNS),
            first_mark,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct StripeHead {
    pub cells: u32,
    /// Where its last entry ends in the stage.
    pub end: u32,
}

impl StripeHead {
    #[inline(always)]
    pub fn write(self, out: &mut [u8]) {
        let word = u64::from(self.end) << 32 | u64::from(self.cells);
        out[..STRIPE_HEAD].copy_from_slice(&word.to_ne_bytes());
    }

    pub fn read(bytes: &[u8]) -> Self {
        let word = word_at(bytes, 0);
        Self {
            cells: word as u32,
            end: (word >> 32) as u32,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub stamp: u64,
    /// Of its records together.
    pub len: u32,
    pub count: u32,
}

impl Entry {
    #[inline(always)]
    pub fn size(self) -> usize {
        ENTRY_HEAD + self.len as usize
    }

    /// Of an entry that starts `at`.
    #[inline(always)]
    pub fn records(self, at: usize) -> Range<usize> {
        at + ENTRY_HEAD..at + self.size()
    }

    #[inline(always)]
    pub fn write_head(self, out: &mut [u8]) {
        let sizes = u64::from(self.count) << 32 | u64::from(self.len);
        out[..8].copy_from_slice(&self.stamp.to_ne_bytes());
        out[8..ENTRY_HEAD].copy_from_slice(&sizes.to_ne_bytes());
    }

    #[inline(always)]
    pub fn read(bytes: &[u8]) -> Self {
        let head = &bytes[..ENTRY_HEAD];
        let sizes = word_at(head, 8);
        Self {
            stamp: word_at(head, 0),
            len: sizes as u32,
            count: (sizes >> 32) as u32,
        }
    }
}

#[inline(always)]
fn word_at(bytes: &[u8], at: usize) -> u64 {
    u64::from_ne_bytes(*bytes[at..].first_chunk().expect("a head is whole"))
}
