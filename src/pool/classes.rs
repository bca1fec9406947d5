//! The sizes that blocks come in.

const MIN_CAPACITY: usize = 128;
/// Blocks share no cache line.
pub(super) const ALIGNMENT: usize = 64;
/// Eight classes to each doubling, so that rounding up wastes at most an eighth.
const STEP_BITS: u32 = 3;

#[inline(always)]
fn step_bits(size: usize) -> u32 {
    size.ilog2() - STEP_BITS
}

/// The smallest class size that holds `size` bytes, which are at most `isize::MAX`.
#[inline(always)]
fn round_up(size: usize) -> usize {
    let size = size.max(MIN_CAPACITY);
    let below_step = ((1 << step_bits(size)) - 1) | (ALIGNMENT - 1);
    (size + below_step) & !below_step
}

/// The capacity of the block for `size` bytes in a pool of `budget`. Each class has one capacity.
#[inline(always)]
pub(super) fn capacity_of(size: usize, budget: usize) -> usize {
    round_up(size.min(budget)).min(budget)
}

#[inline(always)]
pub(super) fn class_of(capacity: usize) -> usize {
    let position =
        |size: usize| ((step_bits(size) as usize) << STEP_BITS) + (size >> step_bits(size));
    position(round_up(capacity)) - position(MIN_CAPACITY)
}
