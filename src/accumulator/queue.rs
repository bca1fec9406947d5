//! One partition's batches: the only part in which the two designs differ.
#![forbid(unsafe_code)]

use std::time::Instant;

use super::builder::BatchBuilder;
use super::results::Completion;
use crate::pool::Buffer;
use crate::record::Record;
use crate::sync::Arc;

/// A partition's batches, oldest first. Only the newest can be unsealed. They are numbered from
/// zero, with no gaps.
pub trait Queue: Default + Send + Sync + 'static {
    /// What a writer remembers between appends. It must pin no pool memory.
    type Cache: Default + Send + Sync;
    /// What the one drainer remembers.
    type Cursor: Default + Send + Sync;

    /// Appends leading `records` to the newest batch, or seals it if not even one fits.
    /// The first record is known to be valid.
    fn join(&self, cache: &mut Self::Cache, records: &[Record<'_>], unix_ms: i64) -> Attempt;

    /// As `join`, but it may give up if the newest batch is not the one in `cache`.
    #[inline(always)]
    fn join_cached(
        &self,
        cache: &mut Self::Cache,
        records: &[Record<'_>],
        unix_ms: i64,
    ) -> Attempt {
        self.join(cache, records, unix_ms)
    }

    /// Appends at least one record: to a batch that another writer opened meanwhile if possible,
    /// or else to a new one.
    fn open(
        &self,
        cache: &mut Self::Cache,
        opening: Opening,
        records: &[Record<'_>],
        unix_ms: i64,
    ) -> Attempt;

    /// The results of the batch that took the last append made with `cache`.
    fn completion(cache: &Self::Cache) -> &Arc<Completion>;

    /// Seals the newest batch, and returns how many batches there have ever been.
    fn seal(&self) -> u64;

    /// How many records have ever been appended.
    fn appended(&self) -> u64;

    /// The oldest batch, unless there is none or it is sealed with a writer still inside.
    fn front(&self, cursor: &mut Self::Cursor) -> Option<Front>;

    /// Seals and removes the batch that `front` last showed.
    fn take(&self, cursor: &mut Self::Cursor, max_bytes: usize) -> Result<Taken, NotTaken>;
}

/// What one try at appending did.
#[derive(Clone, Copy, Default)]
pub struct Attempt {
    /// The first appended record's index in its batch.
    pub index: u32,
    /// Zero if a new batch is needed.
    pub count: u32,
    /// A set of the three edges below.
    pub edges: u8,
}

/// The attempt opened a batch.
pub const OPENED: u8 = 1;
/// The attempt sealed a batch that had no more room.
pub const FILLED: u8 = 2;
/// The attempt was the last writer out of a batch that someone else had sealed.
pub const LEFT_LAST: u8 = 4;

/// What a new batch is made from. The buffer and the limit have room for the first record.
pub struct Opening {
    pub buffer: Buffer,
    pub limit: usize,
    pub partition: u32,
    pub at: Instant,
}

#[derive(Clone, Copy)]
pub struct Front {
    pub opened_at: Instant,
    pub sealed: bool,
}

pub struct Taken {
    pub batch: BatchBuilder,
    pub completion: Arc<Completion>,
    pub opened_at: Instant,
}

pub enum NotTaken {
    TooLarge,
    /// The last writer out will report [`LEFT_LAST`].
    WriterInside,
}
