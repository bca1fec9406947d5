//! The format that carries every framing: bytes that are already decided.

use super::boundaries;
use super::framing::{Frame, Framing};
use super::limits::Limits;
use crate::accumulator::format::{Bounds, Fit, Format, Ordinal, Plan, Run};
use crate::accumulator::scratch;
use crate::accumulator::topics::partition::TopicPartition;
use crate::error::{Error, ErrorKind, Result};
use crate::record::{encode, prefetch};
use crate::time::Now;

/// A run takes no more than this at once, as what a batch has no room for is framed again.
const RUN_ITEMS: usize = 256;
const RUN_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug)]
pub enum Framed {}

/// Those of every batch of a stream.
pub(super) fn bounds_of(stream: &TopicPartition) -> Bounds {
    stream.0.stream_bounds.expect("a batcher has only streams")
}

/// One item in its frame, or a run of them.
#[derive(Clone, Copy)]
pub struct Items<'i> {
    before: &'i [u8],
    body: &'i [u8],
    after: &'i [u8],
    /// For a run, all of which is in `body`: where each item ends, in rising order.
    ends: &'i [u32],
}

/// Where a writer lays out a run.
#[derive(Default)]
pub(super) struct RunBuffer {
    bytes: Vec<u8>,
    ends: Vec<u32>,
}

/// Items on their way to a stream.
#[derive(Clone, Copy)]
pub struct Input<'i> {
    items: Items<'i>,
    /// Its room is known to fit in a batch, so that sums with it cannot overflow.
    bounds: &'i Bounds,
}

/// One item and its frame. Each path of an append makes [`Items`] of it anew: if the steady one shared
/// them with a call, they would go through memory, and the append take twice as long.
#[derive(Clone, Copy)]
pub(super) struct Item<'i>(&'i Frame, &'i [u8]);

impl<'i> From<Item<'i>> for Items<'i> {
    #[inline(always)]
    fn from(Item(frame, item): Item<'i>) -> Self {
        Self {
            before: &frame.before,
            body: if frame.omits_item { &[] } else { item },
            after: &frame.after,
            ends: &[],
        }
    }
}

impl<'i> Item<'i> {
    /// The only user code in an append, before anything shared is touched.
    #[inline(always)]
    pub(super) fn new<F: Framing>(
        framing: &F,
        frame: &'i mut Frame,
        item: &'i [u8],
    ) -> Result<Self> {
        frame.before.clear();
        frame.after.clear();
        frame.omits_item = false;
        (framing.frame(item, frame))
            .map_err(|cause| scratch::refused("the item cannot be framed", cause))?;
        if boundaries::are_recorded(framing) {
            boundaries::record(frame, item.len());
        }
        frame.after.extend_from_slice(F::SEPARATOR);
        scratch::trim(&mut frame.before);
        scratch::trim(&mut frame.after);
        Ok(Self(frame, item))
    }
}

impl<'i> Items<'i> {
    /// The leading `items`, at least one. It stops before one that is large or is refused, which thus
    /// comes first in the caller's next run.
    pub(super) fn run(
        (framing, limits): (&impl Framing, &Limits),
        (frame, buffer): (&'i mut Frame, &'i mut RunBuffer),
        items: &'i [impl AsRef<[u8]>],
    ) -> Result<Self> {
        let RunBuffer { bytes, ends } = buffer;
        bytes.clear();
        ends.clear();
        for item in items
            .iter()
            .take(RUN_ITEMS.min(limits.batch_items as usize))
        {
            match Item::new(framing, frame, item.as_ref()).map(Items::from) {
                Ok(one) if one.first_len() <= RUN_BYTES.min(limits.batch_bytes) - bytes.len() => {
                    for part in [one.before, one.body, one.after] {
                        // The test spares a call for each edge that a frame does not have.
                        if !part.is_empty() {
                            bytes.extend_from_slice(part);
                        }
                    }
                    ends.push(bytes.len() as u32);
                }
                _ => break,
            }
        }
        match items.first() {
            None => Err(Error::new(
                ErrorKind::InvalidRecord,
                "a run needs at least one item",
            )),
            Some(first) if ends.is_empty() => {
                Item::new(framing, frame, first.as_ref()).map(Self::from)
            }
            Some(_) => Ok(Self {
                before: &[],
                body: bytes,
                after: &[],
                ends,
            }),
        }
    }

    #[inline(always)]
    pub(super) fn within(self, bounds: &'i Bounds) -> Input<'i> {
        Input {
            items: self,
            bounds,
        }
    }

    #[inline(always)]
    fn first_len(&self) -> usize {
        match self.ends {
            [] => (self.before.len() + self.after.len()).saturating_add(self.body.len()),
            [end, ..] => *end as usize,
        }
    }
}

// SAFETY: items are plain slices, whose sizes do not depend on their places.
#[allow(unsafe_code)]
unsafe impl Format for Framed {
    type Input<'r> = Input<'r>;
    type Run<'r> = Input<'r>;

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

impl Run for Input<'_> {
    #[inline(always)]
    fn is_single(&self) -> bool {
        self.items.ends.len() <= 1
    }

    #[inline(always)]
    fn bounds(&self) -> Bounds {
        *self.bounds
    }

    #[inline(always)]
    fn lone_batch_len(&self) -> usize {
        (self.bounds.header_len + self.bounds.trailer_len).saturating_add(self.items.first_len())
    }

    #[inline(always)]
    fn first_len(&self, _: Ordinal) -> usize {
        self.items.first_len()
    }

    #[inline(always)]
    fn plan(&self, _first_mark: i64) -> impl Plan {
        self.items
    }

    #[inline(always)]
    fn fit(&self, ordinal: Ordinal, room: usize) -> Fit {
        let (first_len, most) = (
            self.items.first_len(),
            ordinal.max_count.saturating_sub(ordinal.index),
        );
        let (count, len) = match self.items.ends {
            _ if first_len > room || most == 0 => (0, 0),
            [] => (1, first_len),
            ends => {
                let count = ends
                    .partition_point(|end| *end as usize <= room)
                    .min(most as usize);
                (count as u32, ends[count - 1] as usize)
            }
        };
        Fit {
            count,
            len,
            top_mark: 0,
            has_nominal_len: true,
        }
    }

    #[inline(always)]
    fn write(&self, ordinal: Ordinal, out: &mut [u8]) -> Fit {
        let fit = self.fit(ordinal, out.len());
        if fit.count > 0 {
            self.items.write(ordinal.index, &mut out[..fit.len]);
        }
        fit
    }
}

impl Plan for Items<'_> {
    #[inline(always)]
    fn nominal_len(&self) -> Option<usize> {
        Some(self.first_len())
    }

    /// `out` has the size of its leading items.
    #[inline(always)]
    fn write(&self, _index: u32, out: &mut [u8]) {
        prefetch::after(out);
        let (before, out) = out.split_at_mut(self.before.len());
        let (body, after) = out.split_at_mut(out.len() - self.after.len());
        copy_edge(before, self.before);
        encode::copy(body, &self.body[..body.len()]);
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
