//! What goes into a batch as it is opened, and what comes out as it is taken.
#![forbid(unsafe_code)]

use std::time::Instant;

use super::header::Hold;
use super::outcome::{Need, Opened, SealReason};
use super::owned::OwnedBatch;
use crate::accumulator::lifecycle::gate::Admission;
use crate::pool::Buffer;

/// What a batch is opened or grown from. What is left in it is dropped with no lock held.
pub struct Opening<'w> {
    /// It has room for the first record in a batch of its own.
    pub buffer: Option<Buffer>,
    /// The size to which a new batch may grow, which also has room for that record.
    pub max_len: usize,
    /// Whether to seal a batch that this buffer is too small to grow, rather than ask for another.
    pub is_last_offer: bool,
    pub partition: u32,
    pub at: Instant,
    pub admission: Admission<'w>,
}

/// What to do with an opening.
#[derive(PartialEq)]
pub enum Use {
    Open,
    Grow,
    /// Seal the batch for want of memory, and open another.
    SealAndOpen,
}

impl Opening<'_> {
    /// Fails if the need calls for a larger buffer.
    #[inline(always)]
    pub fn use_for(&self, need: Need) -> Result<Use, Need> {
        match need {
            Need::NewBatch => Ok(Use::Open),
            Need::Growth(len) if self.buffer.as_ref().is_some_and(|it| it.capacity() >= len) => {
                Ok(Use::Grow)
            }
            Need::Growth(_) if self.is_last_offer => Ok(Use::SealAndOpen),
            Need::Growth(_) => Err(need),
        }
    }

    /// Counts a new batch in. It fails if the accumulator is closed or the topic retired.
    #[inline(always)]
    pub fn admit(&mut self) -> Result<Opened, Need> {
        let ticket = self.admission.ticket().ok_or(Need::NewBatch)?;
        Ok(Opened {
            at: self.at,
            ticket,
        })
    }

    #[inline(always)]
    pub fn take_buffer(&mut self) -> Buffer {
        self.buffer.take().expect("an opening is used once")
    }
}

/// A batch that one thread has to itself, with its results. What an append changes comes last,
/// next to the segmented design's lock.
#[repr(C)]
pub struct Taken<F> {
    pub opened: Opened,
    /// If a writer sealed it. The drainer knows its own reasons.
    pub reason: Option<SealReason>,
    pub hold: Hold,
    pub batch: OwnedBatch<F>,
}
