//! The word that orders every claim on one buffer, and its closing. Pure arithmetic.
//!
//! ```text
//!      63..31        30..5     4..0
//!  nominal bytes | records | flags
//! ```
//!
//! A claim by addition cannot know its records' indexes, on which their sizes may depend. So the
//! word counts each record at its *nominal* size, and the true position follows from the count.
//!
//! The buffer takes no more once that position or the count is past its limit, or [`CLOSED`] is set.
//! A claim that goes past sets it before its thread does anything else, so until then there is at
//! most one such claim for each thread, and neither number can overflow. Afterwards they may, and
//! mean nothing. No carry reaches the flags.
#![forbid(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

use crate::accumulator::format::{Format, MAX_COUNT};
use crate::record::MAX_BATCH_LEN;

/// The buffer takes no more. The batch may go on in a larger one.
pub const CLOSED: u64 = 1;
/// The batch takes no more.
pub const SEALED: u64 = 2 | CLOSED;
/// These three say why it was sealed.
pub const FOR_SIZE: u64 = 4;
pub const FOR_MEMORY: u64 = 8;
pub const FOR_PAUSE: u64 = 16;

const COUNT_SHIFT: u32 = 5;
const BYTES_SHIFT: u32 = 31;
const COUNT_MASK: u32 = (1 << (BYTES_SHIFT - COUNT_SHIFT)) - 1;

/// How many threads may claim by addition, and the most that one such claim may add.
pub const MAX_ADDERS: usize = 4096;
pub const MAX_ADDED_LEN: usize = 3 << 19;
pub const MAX_ADDED_COUNT: u32 = 4096;

const _: () = assert!(
    MAX_BATCH_LEN as u64 + MAX_ADDERS as u64 * (MAX_ADDED_LEN as u64) < 1 << (64 - BYTES_SHIFT)
);
const _: () = assert!(MAX_COUNT + MAX_ADDERS as u32 * MAX_ADDED_COUNT <= COUNT_MASK);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StateWord<F>(pub u64, PhantomData<F>);

impl<F: Format> StateWord<F> {
    #[inline(always)]
    pub fn of(bits: u64) -> Self {
        Self(bits, PhantomData)
    }

    /// With no flag.
    #[inline(always)]
    pub fn new(count: u32, position: usize) -> Self {
        Self::of(Self::addend(count, position - F::index_surplus(count)))
    }

    /// What a claim adds to the word.
    #[inline(always)]
    pub fn addend(count: u32, nominal_len: usize) -> u64 {
        (nominal_len as u64) << BYTES_SHIFT | u64::from(count) << COUNT_SHIFT
    }

    /// How many bytes the next `count` records take beyond their nominal length.
    #[inline(always)]
    pub fn surplus_of_next(self, count: u32) -> usize {
        F::index_surplus(self.count() + count) - F::index_surplus(self.count())
    }

    /// The bytes that a claim for one record gets: from this word's position to the next word's.
    #[inline(always)]
    pub fn next_range(self, nominal_len: usize) -> Range<u64> {
        self.position()..self.position() + (nominal_len + F::index_extra(self.count())) as u64
    }

    /// Where the next record would start, from the start of the batch's header.
    #[inline(always)]
    pub fn position(self) -> u64 {
        (self.0 >> BYTES_SHIFT) + F::index_surplus(self.count()) as u64
    }

    #[inline(always)]
    pub fn count(self) -> u32 {
        (self.0 >> COUNT_SHIFT) as u32 & COUNT_MASK
    }

    #[inline(always)]
    pub fn has(self, flags: u64) -> bool {
        self.0 & flags == flags
    }

    /// This open word after `count` more records of `len` true bytes, which fit.
    #[inline(always)]
    pub fn with(self, count: u32, len: usize) -> Self {
        Self::new(self.count() + count, self.position() as usize + len)
    }
}
