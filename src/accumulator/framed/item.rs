//! The format that carries every framing: bytes that are already decided.

use crate::accumulator::format::{Bounds, Fit, Format, Ordinal, Plan, Run};
use crate::error::{Error, ErrorKind, Result};
use crate::record::{encode, prefetch};
use crate::time::Now;

#[derive(Clone, Copy, Debug)]
pub enum Framed {}

/// One item in its frame.
#[derive(Clone, Copy)]
pub struct Item<'i> {
    pub before: &'i [u8],
    pub body: &'i [u8],
    pub after: &'i [u8],
    /// Its room is known to fit in a batch, so that sums with it cannot overflow.
    pub bounds: &'i Bounds,
}

impl Item<'_> {
    #[inline(always)]
    fn len(&self) -> usize {
        (self.before.len() + self.after.len()).saturating_add(self.body.len())
    }
}

// SAFETY: an item is plain slices, whose size does not depend on its place.
#[allow(unsafe_code)]
unsafe impl Format for Framed {
    type Input<'r> = Item<'r>;
    type Run<'r> = Item<'r>;

    const MIN_RECORD_LEN: usize = 1;
    const LIMITS_COUNT: bool = true;

    #[inline(always)]
    fn run<'r>(item: Self::Input<'r>, _unix_ms: i64, max_len: usize) -> Option<Self::Run<'r>> {
        (item.lone_batch_len() <= max_len).then_some(item)
    }

    fn admit<'r>(
        item: Self::Input<'r>,
        _: &Now,
        max_len: usize,
        budget: usize,
    ) -> Result<Self::Run<'r>> {
        Self::run(item, 0, max_len).ok_or_else(|| {
            let limit = if max_len == budget { "the pool's budget" } else { "batch_bytes" };
            let len = item.lone_batch_len();
            let message = format!(
                "the item takes {len} bytes in a batch, which is more than {limit} ({max_len} bytes)"
            );
            Error::new(ErrorKind::RecordTooLarge, message)
        })
    }

    #[inline(always)]
    fn index_extra(_index: u32) -> usize {
        0
    }

    #[inline(always)]
    fn index_surplus(_count: u32) -> usize {
        0
    }
}

impl Run for Item<'_> {
    #[inline(always)]
    fn is_single(&self) -> bool {
        true
    }

    /// So a batch knows where its items start, even if the framing would now say otherwise.
    #[inline(always)]
    fn mark(&self) -> i64 {
        self.bounds.header_len as i64
    }

    #[inline(always)]
    fn bounds(&self) -> Bounds {
        *self.bounds
    }

    #[inline(always)]
    fn lone_batch_len(&self) -> usize {
        (self.bounds.header_len + self.bounds.trailer_len).saturating_add(self.len())
    }

    #[inline(always)]
    fn first_len(&self, _: Ordinal) -> usize {
        self.len()
    }

    #[inline(always)]
    fn plan(&self, _first_mark: i64) -> impl Plan {
        *self
    }

    #[inline(always)]
    fn fit(&self, ordinal: Ordinal, room: usize) -> Fit {
        let fits = self.len() <= room && ordinal.index < ordinal.max_count;
        Fit {
            count: fits.into(),
            len: if fits { self.len() } else { 0 },
            top_mark: 0,
            has_nominal_len: true,
        }
    }

    #[inline(always)]
    fn write(&self, ordinal: Ordinal, out: &mut [u8]) -> Fit {
        let fit = self.fit(ordinal, out.len());
        if fit.count > 0 {
            Plan::write(self, ordinal.index, &mut out[..fit.len]);
        }
        fit
    }
}

impl Plan for Item<'_> {
    #[inline(always)]
    fn nominal_len(&self) -> Option<usize> {
        Some(self.len())
    }

    #[inline(always)]
    fn write(&self, _index: u32, out: &mut [u8]) {
        prefetch::after(out);
        let (before, out) = out.split_at_mut(self.before.len());
        let (body, after) = out.split_at_mut(self.body.len());
        copy_edge(before, self.before);
        encode::copy(body, self.body);
        copy_edge(after, self.after);
    }
}

/// Most frames are a byte on one side, and nothing on the other.
#[inline(always)]
fn copy_edge(target: &mut [u8], bytes: &[u8]) {
    match (target, bytes) {
        ([], []) => {}
        ([to], [from]) => *to = *from,
        (target, _) => encode::copy(target, bytes),
    }
}
