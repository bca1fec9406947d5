//! The word that orders every claim, commit and seal of one batch. Pure arithmetic.
//!
//! ```text
//!  63       62..50     49..28    27..0
//!  sealed | writers | records | bytes
//! ```
#![forbid(unsafe_code)]

const COUNT_SHIFT: u32 = 28;
const WRITERS_SHIFT: u32 = 50;
const SEALED_SHIFT: u32 = 63;

pub const MAX_BYTES: usize = (1 << COUNT_SHIFT) - 1;
pub const MAX_COUNT: u32 = (1 << (WRITERS_SHIFT - COUNT_SHIFT)) - 1;
pub const MAX_WRITERS: u32 = (1 << (SEALED_SHIFT - WRITERS_SHIFT)) - 1;

pub const ONE_WRITER: u64 = 1 << WRITERS_SHIFT;
pub const SEALED: u64 = 1 << SEALED_SHIFT;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StateWord(pub u64);

impl StateWord {
    /// Unsealed, with no writer inside.
    pub fn new(count: u32, bytes: usize) -> Self {
        assert!(count <= MAX_COUNT && bytes <= MAX_BYTES);
        Self(u64::from(count) << COUNT_SHIFT | bytes as u64)
    }

    /// Bytes claimed so far, the header's included.
    #[inline(always)]
    pub fn bytes(self) -> usize {
        self.0 as usize & MAX_BYTES
    }

    #[inline(always)]
    pub fn count(self) -> u32 {
        (self.0 >> COUNT_SHIFT) as u32 & MAX_COUNT
    }

    /// Writers that have claimed and not yet committed.
    #[inline(always)]
    pub fn writers(self) -> u32 {
        (self.0 >> WRITERS_SHIFT) as u32 & MAX_WRITERS
    }

    #[inline(always)]
    pub fn is_sealed(self) -> bool {
        self.0 & SEALED != 0
    }

    /// Unsealed, with room to count one more writer. Both in one comparison, as the sealed bit
    /// lies just above the writers.
    #[inline(always)]
    pub fn admits_writer(self) -> bool {
        self.0 < u64::from(MAX_WRITERS) << WRITERS_SHIFT
    }

    /// The word after one more writer claims this much. The caller has checked that it fits.
    #[inline(always)]
    pub fn claim(self, count: u32, bytes: usize) -> Self {
        debug_assert!(self.admits_writer());
        debug_assert!(count <= MAX_COUNT - self.count() && bytes <= MAX_BYTES - self.bytes());
        Self(self.0 + ONE_WRITER + (u64::from(count) << COUNT_SHIFT) + bytes as u64)
    }
}
