//! Which ranges of a reservation are in no block. Pure arithmetic.
#![forbid(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// No two gaps touch.
#[derive(Default)]
pub(super) struct Gaps {
    ends_by_start: BTreeMap<usize, usize>,
    /// Each one's length and start.
    by_len: BTreeSet<(usize, usize)>,
    /// From here to the end nothing is in a block. It is split last, so that pages which have never
    /// been touched stay so.
    top: Range<usize>,
}

impl Gaps {
    pub fn new(len: usize) -> Self {
        Self {
            top: 0..len,
            ..Self::default()
        }
    }

    /// The start of `len` bytes, from the smallest gap that has them.
    pub fn split(&mut self, len: usize) -> Option<usize> {
        if let Some(&(_, start)) = self.by_len.range((len, 0)..).next() {
            let gap = self.remove(start);
            self.insert(start + len..gap.end);
            return Some(start);
        }
        (len <= self.top.len()).then(|| {
            self.top.start += len;
            self.top.start - len
        })
    }

    /// Takes back a range that was split off.
    pub fn join(&mut self, mut range: Range<usize>) {
        if let Some((&start, &end)) = self.ends_by_start.range(..range.start).next_back()
            && end == range.start
        {
            range.start = self.remove(start).start;
        }
        if self.ends_by_start.contains_key(&range.end) {
            range.end = self.remove(range.end).end;
        }
        match range.end == self.top.start {
            true => self.top.start = range.start,
            false => self.insert(range),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<usize>> {
        (self.ends_by_start.iter().map(|(start, end)| *start..*end)).chain([self.top.clone()])
    }

    fn insert(&mut self, gap: Range<usize>) {
        if !gap.is_empty() {
            self.ends_by_start.insert(gap.start, gap.end);
            self.by_len.insert((gap.len(), gap.start));
        }
    }

    fn remove(&mut self, start: usize) -> Range<usize> {
        let end = self
            .ends_by_start
            .remove(&start)
            .expect("a gap starts here");
        self.by_len.remove(&(end - start, start));
        start..end
    }
}
