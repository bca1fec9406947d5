//! Spare memory, kept by size class.

use std::ops::RangeInclusive;

use super::memory::Memory;
use crate::sync::Shadow;

const MIN_CAPACITY: usize = 128;
/// Eight classes to each doubling, so that rounding up wastes at most an eighth.
const STEP_BITS: u32 = 3;

/// An allocation. Every byte is initialised, though it may be left over from an earlier batch.
pub(crate) struct Block {
    pub bytes: Memory,
    pub shadow: Shadow,
}

impl Block {
    /// Boxed, so that a shard can swap it in one step.
    pub(super) fn allocate(capacity: usize, budget: usize) -> Box<Self> {
        Box::new(Self {
            bytes: Memory::new(capacity, budget),
            shadow: Shadow::new(capacity),
        })
    }

    pub(super) fn capacity(&self) -> usize {
        self.bytes.len()
    }
}

fn step_bits(size: usize) -> u32 {
    size.ilog2() - STEP_BITS
}

/// The capacity of the block for `size` bytes in a pool of `budget`.
pub(super) fn capacity_of(size: usize, budget: usize) -> usize {
    round_up(Memory::mappable_len(size, budget)).min(budget)
}

/// The smallest class size that holds `size` bytes.
fn round_up(size: usize) -> usize {
    let size = size.max(MIN_CAPACITY);
    size.checked_next_multiple_of(1 << step_bits(size))
        .unwrap_or(size)
}

fn class_of(capacity: usize) -> usize {
    let position =
        |size: usize| ((step_bits(size) as usize) << STEP_BITS) + (size >> step_bits(size));
    position(round_up(capacity)) - position(MIN_CAPACITY)
}

/// A stack for each class: the block freed last is the likeliest to be in cache.
#[derive(Default)]
pub(super) struct FreeLists {
    #[expect(clippy::vec_box, reason = "blocks keep their boxes for the shards")]
    classes: Vec<Vec<Box<Block>>>,
    bytes: usize,
}

impl FreeLists {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn push(&mut self, block: Box<Block>) {
        let class = class_of(block.capacity());
        if self.classes.len() <= class {
            self.classes.resize_with(class + 1, Vec::new);
        }
        self.bytes += block.capacity();
        self.classes[class].push(block);
    }

    /// The least capacity in the range that a free block has.
    pub fn smallest_in(&self, range: RangeInclusive<usize>) -> Option<usize> {
        let classes = self.classes.get(class_of(*range.start())..)?;
        let smallest = classes.iter().find_map(|class| class.last())?;
        Some(smallest.capacity()).filter(|capacity| range.contains(capacity))
    }

    pub fn pop(&mut self, capacity: usize) -> Option<Box<Block>> {
        let block = self.classes.get_mut(class_of(capacity))?.pop()?;
        debug_assert_eq!(block.capacity(), capacity);
        self.bytes -= capacity;
        Some(block)
    }

    /// Frees blocks until at most `limit` bytes remain. Small ones go first: partitions start
    /// small and grow, so those are the likeliest to be left over.
    pub fn shrink_to(&mut self, limit: usize) {
        for class in &mut self.classes {
            while self.bytes > limit {
                let Some(block) = class.pop() else { break };
                self.bytes -= block.capacity();
            }
        }
    }
}
