//! An array that grows without moving or waiting.

use once_cell::race::OnceBox;

const FIRST_CHUNK_BITS: u32 = 3;

/// Each chunk is twice the one before. Indexes are below 2^32.
pub(crate) struct Table<T>([OnceBox<Box<[T]>>; 30]);

#[inline(always)]
fn chunk_and_offset(index: usize) -> (usize, usize) {
    let biased = index + (1 << FIRST_CHUNK_BITS);
    let bits = biased.ilog2();
    ((bits - FIRST_CHUNK_BITS) as usize, biased - (1 << bits))
}

impl<T> Table<T> {
    pub const fn new() -> Self {
        Self([const { OnceBox::new() }; _])
    }

    /// `None` only if it has never been made.
    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<&T> {
        let (chunk, offset) = chunk_and_offset(index);
        self.0[chunk].get()?.get(offset)
    }

    /// `make` is given an index, and may be called for this one's neighbours too.
    pub fn get_or_make(&self, index: usize, make: impl Fn(usize) -> T) -> &T {
        let (chunk, offset) = chunk_and_offset(index);
        let indexes = (index - offset..).take(1 << (chunk as u32 + FIRST_CHUNK_BITS));
        &self.0[chunk].get_or_init(|| Box::new(indexes.map(make).collect()))[offset]
    }
}
