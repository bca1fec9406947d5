//! Which record went where, in a batch that was merged.

use std::sync::OnceLock;

/// Marks the index of a record whose position is not known until its batch is merged.
pub(crate) const PROVISIONAL: u32 = 1 << 31;

pub(crate) struct MergedOrder {
    /// By position, the index that each record had in the stage.
    staged_indexes: Vec<u32>,
    /// The other way round. The first reader of a result makes it, since most batches have none.
    positions: OnceLock<Box<[u32]>>,
}

impl MergedOrder {
    pub fn new(staged_indexes: Vec<u32>) -> Self {
        Self {
            staged_indexes,
            positions: OnceLock::new(),
        }
    }

    /// The index that the append of the record at this position gave it.
    pub fn index_at(&self, position: u32) -> u32 {
        PROVISIONAL | self.staged_indexes[position as usize]
    }

    pub fn position_of(&self, index: u32) -> u32 {
        let invert = || {
            let highest = self.staged_indexes.iter().copied().max().unwrap_or(0);
            let mut positions = vec![0; highest as usize + 1];
            for (staged, position) in self.staged_indexes.iter().zip(0..) {
                positions[*staged as usize] = position;
            }
            positions.into()
        };
        self.positions.get_or_init(invert)[(index - PROVISIONAL) as usize]
    }
}
