//! A writer's last batch in each partition.
//!
//! It holds the headers only of those that it has come back to, and of its very last. So a writer that
//! passes through thousands of partitions keeps three words for each.

use crate::accumulator::batch::LastBatch;
use crate::accumulator::format::Format;

pub(super) struct LastBatches<F> {
    /// Until a second partition is used, there is only that of `first`.
    all: Vec<LastBatch<F>>,
    first: u32,
    /// The partition of the last visit, whose header may be held for that append's results alone.
    visited: Option<u32>,
}

impl<F> Default for LastBatches<F> {
    fn default() -> Self {
        Self {
            all: Vec::new(),
            first: 0,
            visited: None,
        }
    }
}

impl<F: Format> LastBatches<F> {
    #[inline(always)]
    pub fn get(&self, partition: u32) -> Option<&LastBatch<F>> {
        self.all.get(partition.wrapping_sub(self.first) as usize)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, partition: u32) -> Option<&mut LastBatch<F>> {
        self.all
            .get_mut(partition.wrapping_sub(self.first) as usize)
    }

    #[inline(always)]
    pub fn reach(&mut self, partition: u32) {
        if self.get(partition).is_none() {
            self.extend_to(partition);
        }
    }

    #[cold]
    fn extend_to(&mut self, partition: u32) {
        if self.all.is_empty() {
            self.all.reserve_exact(1);
            self.all.push(LastBatch::default());
            self.first = partition;
            return;
        }
        let before = (0..std::mem::take(&mut self.first)).map(|_| LastBatch::default());
        self.all.splice(..0, before);
        let len = self.all.len().max(partition as usize + 1);
        self.all.resize_with(len, LastBatch::default);
    }

    /// For an append that cannot take the steady path, to a partition that has been reached.
    #[inline(always)]
    pub fn visit(&mut self, partition: u32) -> &mut LastBatch<F> {
        if let Some(before) = self
            .visited
            .replace(partition)
            .filter(|before| *before != partition)
            && let Some(last) = self.get_mut(before).filter(|last| !last.is_regular())
        {
            last.release();
        }
        self.get_mut(partition).expect("it has been reached")
    }

    #[inline(always)]
    pub fn note_append(&mut self, partition: u32) {
        if let Some(last) = self.get_mut(partition) {
            last.note_visit();
        }
    }

    pub fn forget(&mut self) {
        self.all.clear();
    }

    /// Outside any append: results that nobody else holds are dropped here and now. Returns whether
    /// the writer has been used.
    pub fn release_with_results(&mut self) -> bool {
        self.all.drain(..).for_each(LastBatch::release_with_results);
        self.visited.is_some()
    }
}
