//! A batch that one thread has to itself.
#![forbid(unsafe_code)]

use std::marker::PhantomData;

use crate::accumulator::format::{Bounds, Format, Run, Slot};
use crate::pool::Buffer;
use crate::record::MAX_BATCH_LEN;

#[derive(Debug)]
#[repr(C)] // What an append changes comes last.
pub struct OwnedBatch<F> {
    format: PhantomData<F>,
    pub buffer: Buffer,
    /// Where records must end. The trailer's room lies beyond.
    limit: u32,
    max_count: u32,
    pub first_mark: i64,
    pub top_mark: i64,
    /// Every byte from the end of the header's room up to here has been written.
    len: u32,
    count: u32,
}

impl<F: Format> OwnedBatch<F> {
    /// An empty batch that grows to `size` bytes in all, or to the buffer's capacity.
    pub fn new(buffer: Buffer, size: usize, bounds: Bounds) -> Self {
        let size = size.min(buffer.capacity()).min(MAX_BATCH_LEN);
        let limit = (size.saturating_sub(bounds.trailer_len)).max(bounds.header_len);
        Self::resume(buffer, (limit, bounds.max_count), (bounds.header_len, 0))
    }

    /// For a buffer in which records have been written. Each pair is bytes, then records.
    pub fn resume(buffer: Buffer, limits: (usize, u32), so_far: (usize, u32)) -> Self {
        Self {
            format: PhantomData,
            buffer,
            limit: limits.0 as u32,
            max_count: limits.1,
            first_mark: 0,
            top_mark: 0,
            len: so_far.0 as u32,
            count: so_far.1,
        }
    }

    /// Appends the leading records that fit, and returns how many.
    #[inline(always)]
    pub fn append(&mut self, run: &F::Run<'_>) -> u32 {
        if self.count == 0 {
            self.first_mark = run.mark();
        }
        let slot = Slot {
            index: self.count,
            max_count: self.max_count,
            first_mark: self.first_mark,
        };
        let room = self.len()..self.limit();
        self.buffer.shadow().touch(room.clone());
        let fit = run.write(slot, &mut self.buffer.bytes_mut()[room]);
        self.len += fit.len as u32;
        self.count += fit.count;
        self.top_mark = self.top_mark.max(fit.top_mark);
        fit.count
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

    pub fn max_count(&self) -> u32 {
        self.max_count
    }

    #[inline(always)]
    pub fn is_at_max_count(&self) -> bool {
        F::LIMITS_COUNT && self.count == self.max_count
    }

    pub fn is_full(&self) -> bool {
        self.limit() - self.len() < F::MIN_RECORD_LEN || self.is_at_max_count()
    }
}
