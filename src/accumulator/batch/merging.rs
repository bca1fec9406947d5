//! Merging a stage's stripes into one batch, in the order of their entries' stamps.
//!
//! Each stripe is read once from its start to its end, so stamps decide only the order: whatever
//! they are, every record comes out once.
#![forbid(unsafe_code)]

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hint::select_unpredictable;

use super::layout::{Entry, Layout, STRIPE_HEAD, StripeHead};
use crate::accumulator::format::Format;
use crate::record::prefetch;

pub(super) struct Merged {
    /// Where the records end.
    pub len: u32,
    pub count: u32,
    /// By the index that it had in the stage, each record's in the batch.
    pub positions: Box<[u32]>,
}

/// What is left of a stripe. It sorts by the stamp of its next entry.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rest {
    stamp: u64,
    at: u32,
    end: u32,
    index: u32,
}

impl Rest {
    /// It comes after every stripe, even one whose stamp is as high.
    const NONE: Self = Self {
        stamp: u64::MAX,
        at: 0,
        end: 0,
        index: 0,
    };

    /// With no branch, since threads take turns at random.
    #[inline(always)]
    fn pick(is_first: bool, first: Self, second: Self) -> Self {
        Self {
            stamp: select_unpredictable(is_first, first.stamp, second.stamp),
            at: select_unpredictable(is_first, first.at, second.at),
            end: select_unpredictable(is_first, first.end, second.end),
            index: select_unpredictable(is_first, first.index, second.index),
        }
    }
}

/// `claimed` is how many of the stage's cells are in stripes.
///
/// The two earliest stripes stay in registers, so the heap is used only when a third has its turn.
#[inline(never)]
pub(super) fn merge<F: Format>(
    (stage, layout, claimed): (&[u8], Layout, u32),
    out: &mut [u8],
) -> Merged {
    // Each head says where the next is, so otherwise the lines would come one at a time.
    prefetch::all(&stage[..layout.offset_of(claimed) as usize]);
    let mut others = stripes_of(stage, layout, claimed);
    let mut positions = vec![u32::MAX; claimed as usize].into_boxed_slice();
    let (mut len, mut count) = (layout.offset_of(0) as usize, 0);
    let pop = |others: &mut BinaryHeap<_>| others.pop().map_or(Rest::NONE, |Reverse(it)| it);
    let (mut first, mut second) = (pop(&mut others), pop(&mut others));
    while first.at < first.end {
        let third_stamp = others.peek().map_or(u64::MAX, |third| third.0.stamp);
        loop {
            let entry = Entry::read(&stage[first.at as usize..]);
            let records = entry.records(first.at as usize);
            prefetch::far_after(&out[len..]);
            len += F::renumber(&stage[records.clone()], count, &mut out[len..]);
            positions[first.index as usize] = count;
            for later in 1..entry.count {
                positions[(first.index + later) as usize] = count + later;
            }
            count += entry.count;
            if records.end == first.end as usize {
                (first, second) = (second, pop(&mut others));
                break;
            }
            let next = Rest {
                stamp: stamp_at(stage, records.end),
                at: records.end as u32,
                end: first.end,
                index: first.index + entry.count,
            };
            if next.stamp > third_stamp {
                let mut third = others.peek_mut().expect("it has a stamp");
                (first, second) = (second, std::mem::replace(&mut third.0, next));
                break;
            }
            let stays = next.stamp <= second.stamp;
            (first, second) = (
                Rest::pick(stays, next, second),
                Rest::pick(stays, second, next),
            );
        }
    }
    Merged {
        len: len as u32,
        count,
        positions,
    }
}

#[inline(always)]
fn stamp_at(stage: &[u8], at: usize) -> u64 {
    Entry::read(&stage[at..]).stamp
}

fn stripes_of(stage: &[u8], layout: Layout, claimed: u32) -> BinaryHeap<Reverse<Rest>> {
    let (mut all, mut cell) = (Vec::with_capacity(64), 0);
    while cell < claimed {
        let start = layout.offset_of(cell) as usize;
        let (head, at) = (StripeHead::read(&stage[start..]), start + STRIPE_HEAD);
        all.push(Reverse(Rest {
            stamp: stamp_at(stage, at),
            at: at as u32,
            end: head.end,
            index: cell,
        }));
        cell += head.cells;
    }
    all.into()
}
