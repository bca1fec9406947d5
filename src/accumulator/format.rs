//! What a design needs to know about a batch's bytes: how long a record is, and how to write it.
//!
//! There are two formats: Kafka's, and the one that carries every user's framing. Their code runs
//! under a lock or inside a claim, so it must not fail, wait or call a user's.

use crate::error::Result;
use crate::record::{MAX_BATCH_LEN, encode};
use crate::time::Now;

/// No batch has more records.
pub(crate) const MAX_COUNT: u32 = 40_000_000;

/// # Safety
/// Shared batches give threads disjoint bytes only if [`index_surplus`](Self::index_surplus) is the sum
/// that it says, every [`Fit`] is true, and no method here or in its runs appends to a batch.
#[allow(unsafe_code)]
pub unsafe trait Format: Copy + Send + Sync + 'static {
    /// What a caller gives to one append.
    type Input<'r>: Copy + Send + Sync;
    type Run<'r>: Run;

    /// No record is shorter.
    const MIN_RECORD_LEN: usize;
    /// Whether [`Bounds::max_count`] can bind before the bytes do.
    const LIMITS_COUNT: bool;

    /// The input as a run, if it is plain at a glance that it is acceptable.
    fn run<'r>(input: Self::Input<'r>, unix_ms: i64, max_len: usize) -> Option<Self::Run<'r>>;

    /// The input as a run, or why its first record cannot be in a batch of `max_len` bytes.
    fn admit<'r>(
        input: Self::Input<'r>,
        now: &Now,
        max_len: usize,
        budget: usize,
    ) -> Result<Self::Run<'r>>;

    /// How many bytes a record takes at `index` beyond its nominal length.
    fn index_extra(index: u32) -> usize;

    /// The sum of [`index_extra`](Self::index_extra) over a batch's first `count` records.
    fn index_surplus(count: u32) -> usize;

    /// Copies whole records to the start of `out`, as they would be written from `index` on, and
    /// returns their length there. They were written for that batch, at no lower an index.
    #[inline(always)]
    fn renumber(records: &[u8], _index: u32, out: &mut [u8]) -> usize {
        encode::copy(&mut out[..records.len()], records);
        records.len()
    }
}

/// Records to append in order: at least one.
///
/// Each has a *mark*, a number that is not negative. A batch keeps its first record's, on which
/// the bytes of the others may depend, and its highest. Kafka's is the timestamp.
pub trait Run {
    fn is_single(&self) -> bool;

    /// The first record's, in a format that has a use for marks.
    #[inline(always)]
    fn mark(&self) -> i64 {
        0
    }

    /// Those of the run that opens a batch hold for that batch.
    fn bounds(&self) -> Bounds;

    /// The size of a batch that holds only the first record.
    fn lone_batch_len(&self) -> usize;

    /// The first record's size at `ordinal`.
    fn first_len(&self, ordinal: Ordinal) -> usize;

    /// The first record, sized for a batch whose first mark is given.
    fn plan(&self, first_mark: i64) -> impl Plan;

    /// How many records fit in `room` bytes, from `ordinal` on.
    fn fit(&self, ordinal: Ordinal, room: usize) -> Fit;

    /// Writes the records that [`fit`](Self::fit) at the start of `out`.
    fn write(&self, ordinal: Ordinal, out: &mut [u8]) -> Fit;
}

/// One record, sized for one batch but not yet for its place there.
pub trait Plan {
    /// Its size at index 0, if any other index adds just [`Format::index_extra`].
    fn nominal_len(&self) -> Option<usize>;

    /// Writes it over all of `out`.
    fn write(&self, index: u32, out: &mut [u8]);
}

/// The room that a batch keeps round its records, and how many it may hold.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub header_len: usize,
    pub trailer_len: usize,
    pub max_count: u32,
}

impl Bounds {
    /// Where records must end in a batch of `len` bytes.
    #[inline(always)]
    pub fn records_end(self, len: usize) -> usize {
        (len.min(MAX_BATCH_LEN).saturating_sub(self.trailer_len)).max(self.header_len)
    }
}

/// Where a record goes in a batch.
#[derive(Clone, Copy)]
pub struct Ordinal {
    pub index: u32,
    pub max_count: u32,
    pub first_mark: i64,
}

impl Ordinal {
    /// In a batch that `run` opens.
    #[inline(always)]
    pub fn first_of(run: &impl Run) -> Self {
        Self {
            index: 0,
            max_count: run.bounds().max_count,
            first_mark: run.mark(),
        }
    }
}

/// The leading records of a run that a batch has room for.
#[derive(Clone, Copy)]
pub struct Fit {
    pub count: u32,
    pub len: usize,
    pub top_mark: i64,
    /// Whether each of them has a [nominal length](Plan::nominal_len).
    pub has_nominal_len: bool,
}
