//! Where a batch's items lie.
//!
//! The framings that ship show that by their own bytes. For another that asks, each append puts three
//! lengths in front of its frame, and they are taken out when the batch leaves.
#![forbid(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use super::framing::{Delimiter, Frame, Framing};
use crate::record::varint;

/// The lengths of what stands before an item, of the item, and of what stands behind it.
type Lengths = [u32; 3];

#[derive(Clone)]
pub(super) enum Boundaries {
    Unknown,
    Delimited(Delimiter),
    Recorded(Arc<[Lengths]>),
}

/// Ranges of a batch's body.
pub(super) struct Place {
    pub frame: Range<usize>,
    pub item: Range<usize>,
}

#[inline(always)]
pub(super) fn are_recorded<F: Framing>(framing: &F) -> bool {
    F::KEEPS_ITEMS && framing.delimiter().is_none()
}

/// Fails to compile for a framing whose items cannot be found.
pub(super) fn require<F: Framing>() {
    const {
        assert!(
            F::KEEPS_ITEMS,
            "a batch knows its items only if its framing has `const KEEPS_ITEMS: bool = true;`"
        );
    }
}

/// Puts the lengths in front of a frame that has no separator yet.
pub(super) fn record(frame: &mut Frame, item_len: usize) {
    let lengths = match frame.omits_item {
        true => [0, frame.before.len(), frame.after.len()],
        false => [frame.before.len(), item_len, frame.after.len()],
    };
    let mut bytes = [0; 30];
    let unused = (lengths.iter()).fold(&mut bytes[..], |out, len| varint::put(out, *len as u64));
    let len = 30 - unused.len();
    frame.before.splice(..0, bytes[..len].iter().copied());
}

impl Boundaries {
    /// For `count` items as they were appended, each with a separator behind it. It takes out the lengths
    /// that were recorded, and returns how many bytes are left.
    pub fn take_from<F: Framing>(framing: &F, bytes: &mut [u8], count: u32) -> (Self, usize) {
        if !are_recorded(framing) {
            let delimiter = framing.delimiter();
            return (
                delimiter.map_or(Self::Unknown, Self::Delimited),
                bytes.len(),
            );
        }
        let (mut from, mut to) = (0, 0);
        let take_one = |_| {
            let mut rest = &bytes[from..];
            let lengths =
                [(); 3].map(|()| varint::take_bits(&mut rest).expect("it was recorded") as u32);
            let start = bytes.len() - rest.len();
            from = start + lengths.iter().sum::<u32>() as usize + F::SEPARATOR.len();
            bytes.copy_within(start..from, to);
            to += from - start;
            lengths
        };
        (Self::Recorded((0..count).map(take_one).collect()), to)
    }

    /// There are none if they are unknown.
    pub fn places<'b, F: Framing>(
        &'b self,
        body: &'b [u8],
    ) -> impl Iterator<Item = Place> + use<'b, F> {
        let mut start = 0;
        (0..).map_while(move |index| {
            let [before, item, after] = match self {
                Self::Unknown => return None,
                Self::Delimited(delimiter) => delimiter.measure_first(body.get(start..)?)?,
                Self::Recorded(all) => all.get(index)?.map(|len| len as usize),
            };
            let item = start + before..start + before + item;
            let frame = start..item.end + after;
            start = frame.end + F::SEPARATOR.len();
            Some(Place { frame, item })
        })
    }

    pub fn items<'b, F: Framing>(
        &'b self,
        body: &'b [u8],
    ) -> impl Iterator<Item = &'b [u8]> + use<'b, F> {
        require::<F>();
        self.places::<F>(body).map(|place| &body[place.item])
    }

    /// Adds to `out` the frames of the items that `keep` picks, and returns where they lie.
    pub fn select<F: Framing>(
        &self,
        body: &[u8],
        keep: impl Fn(usize) -> bool,
        out: &mut Vec<u8>,
    ) -> Self {
        let kept = self
            .places::<F>(body)
            .enumerate()
            .filter(|(index, _)| keep(*index));
        for (position, (_, place)) in kept.enumerate() {
            if position > 0 {
                out.extend_from_slice(F::SEPARATOR);
            }
            out.extend_from_slice(&body[place.frame]);
        }
        match self {
            Self::Recorded(all) => Self::Recorded(
                (0..all.len())
                    .filter(|at| keep(*at))
                    .map(|at| all[at])
                    .collect(),
            ),
            other => other.clone(),
        }
    }
}
