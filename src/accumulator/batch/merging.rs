//! Merging a stage's stripes into one batch, in the order of their entries' stamps.
//!
//! Each stripe is read once from its start to its end, so stamps decide only the order: whatever
//! they are, every record comes out once.
#![forbid(unsafe_code)]

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hint::select_unpredictable;

use super::layout::{Entry, Layout, STRIPE_HEAD, StripeHead};
use super::stripes::Stripes;
use crate::accumulator::format::Format;
use crate::record::prefetch;

/// Of the stage. Half of its lines are another core's, so the rest are fetched as the merge goes.
const FETCHED_AT_ONCE: usize = 32 << 10;
/// For each entry. It is more than a usual entry's size, so the fetching stays ahead.
const FETCHED_EACH: usize = 192;

pub(super) struct Merged {
    /// Where the records end.
    pub len: u32,
    /// For each record in turn, the index that it had in the stage.
    pub staged_indexes: Vec<u32>,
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

/// The two earliest stripes stay in registers, so the heap is used only when a third has its turn.
#[inline(never)]
pub(super) fn merge<F: Format>(stage: &[u8], stripes: &Stripes, out: &mut [u8]) -> Merged {
    let (layout, stage) = (stripes.layout, &stage[..stripes.len_bound()]);
    let (at_once, later) = stage.split_at(stage.len().min(FETCHED_AT_ONCE));
    prefetch::whole(at_once);
    let mut unfetched = later.as_chunks::<FETCHED_EACH>().0.iter();
    let mut others = stripes_of(stage, layout, stripes.claimed_cells());
    let mut staged_indexes = Vec::with_capacity(stripes.count() as usize);
    let (mut len, mut count) = (layout.offset_of(0) as usize, 0);
    let pop = |others: &mut BinaryHeap<_>| others.pop().map_or(Rest::NONE, |Reverse(it)| it);
    let (mut first, mut second) = (pop(&mut others), pop(&mut others));
    while first.at < first.end {
        let third_stamp = others.peek().map_or(u64::MAX, |third| third.0.stamp);
        loop {
            let entry = Entry::read(&stage[first.at as usize..]);
            let records = entry.records(first.at as usize);
            if let Some(ahead) = unfetched.next() {
                prefetch::whole(ahead);
            }
            prefetch::far_after(&out[len..]);
            len += F::renumber(&stage[records.clone()], count, &mut out[len..]);
            staged_indexes.push(first.index);
            if entry.count > 1 {
                staged_indexes.extend(first.index + 1..first.index + entry.count);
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
        staged_indexes,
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
