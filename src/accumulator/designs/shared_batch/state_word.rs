//! The word that orders every claim and the seal of one batch. Pure arithmetic.
//!
//! ```text
//!  63..56    55..30     29      28..0
//!  guests | records | sealed | nominal bytes
//! ```
//!
//! A claim by addition cannot know its record's index, on which the record's size may depend. So the
//! word counts each record at its *nominal* size, and the true position follows from the count.
//! A batch is sealed exactly when that position is past its limit: a claim that does not fit seals
//! it, and so does the sealed bit, which reads as more bytes than any limit. A format that limits
//! the count has a batch sealed past that too.
#![forbid(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

use crate::accumulator::format::{Format, MAX_COUNT, MAX_NOMINAL_LEN};
use crate::record::MAX_BATCH_LEN;

const COUNT_SHIFT: u32 = 30;
const GUESTS_SHIFT: u32 = 56;
const COUNT_MASK: u32 = (1 << (GUESTS_SHIFT - COUNT_SHIFT)) - 1;

pub const SEALED: u64 = 1 << (COUNT_SHIFT - 1);
pub const ONE_GUEST: u64 = 1 << GUESTS_SHIFT;
pub const MAX_GUESTS: u8 = u8::MAX;
/// The most claims that may be added past the limit.
pub const MAX_OVERSHOOTS: usize = 4096;

// No field can carry into the next, even in the largest batch of the smallest records.
const _: () = assert!(MAX_BATCH_LEN + MAX_OVERSHOOTS * MAX_NOMINAL_LEN < SEALED as usize);
const _: () = assert!(MAX_COUNT as usize + MAX_OVERSHOOTS <= COUNT_MASK as usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StateWord<F>(pub u64, PhantomData<F>);

impl<F: Format> StateWord<F> {
    #[inline(always)]
    pub fn of(bits: u64) -> Self {
        Self(bits, PhantomData)
    }

    /// With no guest inside.
    #[inline(always)]
    pub fn new(count: u32, position: usize) -> Self {
        Self::of(u64::from(count) << COUNT_SHIFT | (position - F::index_surplus(count)) as u64)
    }

    /// What a claim for one record adds to the word.
    #[inline(always)]
    pub fn addend(nominal_len: usize) -> u64 {
        1 << COUNT_SHIFT | nominal_len as u64
    }

    /// The bytes that such a claim gets: from this word's position to the next word's.
    #[inline(always)]
    pub fn next_range(self, nominal_len: usize) -> Range<usize> {
        self.position()..self.position() + nominal_len + F::index_extra(self.count())
    }

    /// Where the next record would start, from the start of the batch's header.
    #[inline(always)]
    pub fn position(self) -> usize {
        (self.0 % (1 << COUNT_SHIFT)) as usize + F::index_surplus(self.count())
    }

    #[inline(always)]
    pub fn count(self) -> u32 {
        (self.0 >> COUNT_SHIFT) as u32 & COUNT_MASK
    }

    /// Writers without a seat that have claimed and not yet committed.
    #[inline(always)]
    pub fn guests(self) -> u8 {
        (self.0 >> GUESTS_SHIFT) as u8
    }

    /// The word after one more guest claims `count` records of `len` true bytes, which fit.
    #[inline(always)]
    pub fn with_guest(self, count: u32, len: usize) -> Self {
        let claimed = Self::new(self.count() + count, self.position() + len);
        Self::of(claimed.0 | u64::from(self.guests() + 1) << GUESTS_SHIFT)
    }
}
