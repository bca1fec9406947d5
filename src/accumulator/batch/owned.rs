//! A batch that one thread has to itself.
#![forbid(unsafe_code)]

use std::marker::PhantomData;

use super::outcome::SealReason;
use crate::accumulator::format::{Bounds, Format, Ordinal, Run};
use crate::pool::Buffer;

#[derive(Debug)]
#[repr(C)] // What an append changes comes last.
pub struct OwnedBatch<F> {
    pub(super) format: PhantomData<F>,
    pub buffer: Buffer,
    /// Where records must end in the batch at its largest, and in this buffer. The trailer's room
    /// lies beyond.
    pub(super) ceiling: u32,
    pub(super) limit: u32,
    pub(super) max_count: u32,
    pub first_mark: i64,
    pub top_mark: i64,
    /// Every byte from the end of the header's room up to here has been written.
    pub(super) len: u32,
    pub(super) count: u32,
}

impl<F: Format> OwnedBatch<F> {
    /// An empty batch that may grow to `max_len` bytes in all.
    #[inline(always)]
    pub fn new(buffer: Buffer, max_len: usize, bounds: Bounds) -> Self {
        let ceiling = bounds.records_end(max_len);
        Self {
            format: PhantomData,
            ceiling: ceiling as u32,
            limit: bounds.records_end(buffer.capacity()).min(ceiling) as u32,
            max_count: bounds.max_count,
            first_mark: 0,
            top_mark: 0,
            len: bounds.header_len as u32,
            count: 0,
            buffer,
        }
    }

    /// Appends the leading records that fit, and returns how many.
    #[inline(always)]
    pub fn append(&mut self, run: &F::Run<'_>) -> u32 {
        if self.count == 0 {
            self.first_mark = run.mark();
        }
        let (ordinal, room) = (self.ordinal(), self.len()..self.limit as usize);
        self.buffer.shadow().touch(room.clone());
        // A buffer may be too small even for the header.
        let Some(room) = self.buffer.bytes_mut().get_mut(room) else {
            return 0;
        };
        let fit = run.write(ordinal, room);
        self.len += fit.len as u32;
        self.count += fit.count;
        self.top_mark = self.top_mark.max(fit.top_mark);
        fit.count
    }

    #[inline(always)]
    fn ordinal(&self) -> Ordinal {
        Ordinal {
            index: self.count,
            max_count: self.max_count,
            first_mark: self.first_mark,
        }
    }

    /// For a run that did not fit: the buffer in which its first record would, or why none would do.
    pub fn growth_for(&self, run: &F::Run<'_>) -> Result<usize, SealReason> {
        growth_for(run, self.ordinal(), self.len(), (self.limit, self.ceiling))
    }

    /// Moves to a buffer that has room for what it holds, and returns the old one.
    pub fn grow(&mut self, mut buffer: Buffer, bounds: Bounds) -> Buffer {
        let len = self.len();
        buffer.shadow().touch(0..len);
        buffer.bytes_mut()[..len].copy_from_slice(&self.buffer.bytes()[..len]);
        self.limit = bounds.records_end(buffer.capacity()).min(self.ceiling()) as u32;
        std::mem::replace(&mut self.buffer, buffer)
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    #[inline(always)]
    pub fn count(&self) -> u32 {
        self.count
    }

    #[inline(always)]
    pub fn limit(&self) -> usize {
        self.limit as usize
    }

    #[inline(always)]
    pub fn ceiling(&self) -> usize {
        self.ceiling as usize
    }

    #[inline(always)]
    pub fn is_at_max_count(&self) -> bool {
        F::LIMITS_COUNT && self.count == self.max_count
    }

    /// Why no record at all could follow, if none could.
    #[inline(always)]
    pub fn fullness(&self) -> Option<SealReason> {
        let has_no_room = self.ceiling() - self.len() < F::MIN_RECORD_LEN;
        (self.is_at_max_count().then_some(SealReason::Count))
            .or(has_no_room.then_some(SealReason::Size))
    }
}

/// As [`OwnedBatch::growth_for`], for any batch of `len` bytes whose next record goes at `ordinal`.
#[inline]
pub(super) fn growth_for(
    run: &impl Run,
    ordinal: Ordinal,
    len: usize,
    (limit, ceiling): (u32, u32),
) -> Result<usize, SealReason> {
    if ordinal.index >= ordinal.max_count {
        return Err(SealReason::Count);
    }
    // It may have been a larger record that found no room, and then this one needs none.
    let end = (len + run.first_len(ordinal)).max(limit as usize + 1);
    match end <= ceiling as usize {
        true => Ok(end + run.bounds().trailer_len),
        false => Err(SealReason::Size),
    }
}
