//! One batch in a partition's queue, and what is known of its attempts. Only this file and
//! its twin in `spooling` touch the batch itself.

use std::time::{Duration, Instant};

use bytes::Bytes;

use super::{Chunk, CompressionJob};
use crate::accumulator::SealedBatch;
use crate::error::{Error, Result};
use crate::record::{BatchHeader, HEADER_LEN, Stamp};

pub(super) struct Entry {
    /// Unique in its queue. Requests and compressors refer to an entry by it.
    pub id: u64,
    pub body: Body,
    wants_compression: bool,
    /// Kept across retries, so that the checksum is taken once for each stamp.
    pub wire: Option<([u8; HEADER_LEN], Bytes)>,
    pub numbering: Option<Numbering>,
    pub in_flight: bool,
    /// Whether any attempt has ended.
    pub tried: bool,
    pub retries: u32,
    /// Some attempt may have reached a log. Never cleared: an error speaks only for its own attempt.
    pub may_be_written: bool,
}

pub(super) enum Body {
    Memory(SealedBatch),
    AtCompressor,
    /// The spool is writing a copy.
    #[cfg(feature = "spool")]
    Writing(SealedBatch),
    #[cfg(feature = "spool")]
    Disk(Box<super::spooling::OnDisk>),
}

/// A stamp, and what has happened under it.
#[derive(Clone, Copy)]
pub(super) struct Numbering {
    pub stamp: Stamp,
    /// The log may hold the batch under this stamp.
    pub in_doubt: bool,
    /// An attempt got no reply, so it may yet reach the broker.
    pub unanswered: bool,
    /// A refusal of this stamp would not show that the records are not, and never will be, in the log.
    pub unprovable: bool,
    /// The stamp is of no further use.
    pub refused: bool,
    /// It was refused while in doubt. The records are in the log only if a later batch is too.
    pub disputed: bool,
    /// The acknowledgement of a later batch has shown that this one is in the log.
    pub vouched: bool,
    /// A later batch has been acknowledged, so writing this one now would break the order.
    pub overtaken: bool,
    /// An earlier producer gave the stamp, and left the batch in the spool.
    #[cfg(feature = "spool")]
    pub inherited: bool,
}

impl Numbering {
    pub fn new(stamp: Stamp) -> Self {
        Self {
            stamp,
            in_doubt: false,
            unanswered: false,
            unprovable: false,
            refused: false,
            disputed: false,
            vouched: false,
            overtaken: false,
            #[cfg(feature = "spool")]
            inherited: false,
        }
    }
}

/// The stamp of the batch that follows `records` records. Sequences wrap at 2^31.
pub(super) fn stamp_after(stamp: Stamp, records: u32) -> Stamp {
    Stamp {
        sequence: stamp.sequence.wrapping_add_unsigned(records) & i32::MAX,
        ..stamp
    }
}

impl Entry {
    pub fn new(id: u64, batch: SealedBatch, wants_compression: bool) -> Self {
        Self {
            wants_compression,
            ..Self::with_body(id, Body::Memory(batch))
        }
    }

    pub fn with_body(id: u64, body: Body) -> Self {
        Self {
            id,
            body,
            wants_compression: false,
            wire: None,
            numbering: None,
            in_flight: false,
            tried: false,
            retries: 0,
            may_be_written: false,
        }
    }

    /// Whether the batch is here, to be finished or changed, rather than with a compressor or
    /// being written to disk.
    pub fn is_present(&self) -> bool {
        #[cfg(feature = "spool")]
        if let Body::Writing(_) = self.body {
            return false;
        }
        !matches!(self.body, Body::AtCompressor)
    }

    /// Whether its body is as it will be sent.
    pub fn is_ready(&self) -> bool {
        self.is_present() && !self.wants_compression
    }

    pub fn record_count(&self) -> u32 {
        #[cfg(feature = "spool")]
        if let Some(on_disk) = self.on_disk() {
            return on_disk.batch.record_count();
        }
        self.batch().record_count()
    }

    pub fn size(&self) -> usize {
        #[cfg(feature = "spool")]
        if let Some(on_disk) = self.on_disk() {
            return on_disk.size();
        }
        self.batch().size()
    }

    /// When it expires. A batch at a compressor is looked at again when it returns.
    pub fn deadline(&self, delivery_timeout: Duration) -> Option<Instant> {
        match &self.body {
            Body::Memory(batch) => Some(batch.opened_at() + delivery_timeout),
            _ => None,
        }
    }

    pub fn start_compression(&mut self) -> Option<CompressionJob> {
        if !std::mem::take(&mut self.wants_compression) {
            return None;
        }
        match std::mem::replace(&mut self.body, Body::AtCompressor) {
            Body::Memory(batch) => Some(CompressionJob {
                batch,
                entry: self.id,
            }),
            _ => unreachable!("only a batch in memory wants compression"),
        }
    }

    pub fn finish_compression(&mut self, batch: SealedBatch) {
        self.body = Body::Memory(batch);
    }

    pub fn clear_numbering(&mut self) {
        self.numbering = None;
        self.wire = None;
        #[cfg(feature = "spool")]
        if let Some(on_disk) = self.on_disk_mut() {
            on_disk.unstage();
        }
    }

    /// Notes that an attempt may have been written, and whether the broker said so or said nothing.
    pub fn doubt(&mut self, unanswered: bool) {
        self.may_be_written = true;
        if let Some(numbering) = &mut self.numbering {
            numbering.in_doubt = true;
            numbering.unanswered |= unanswered;
        }
    }

    /// Whether it is known to be in the log, and another attempt could add nothing to that.
    pub fn needs_no_answer(&self) -> bool {
        let Some(numbering) = self.numbering.filter(|it| it.vouched) else {
            return false;
        };
        #[cfg(feature = "spool")]
        if self.is_spooled() {
            return true;
        }
        numbering.refused
    }

    /// Makes the header for its present stamp, unless that has been done.
    pub fn encode(&mut self) {
        let stamp = self.numbering.map_or(Stamp::NONE, |known| known.stamp);
        if let (None, Body::Memory(batch)) = (&self.wire, &mut self.body) {
            self.wire = Some(batch.stamp_parts(stamp));
        }
    }

    /// The header, the body and the body's length, after [`encode`](Self::encode).
    pub fn wire(&self) -> (&[u8], Chunk, usize) {
        #[cfg(feature = "spool")]
        if let Some(on_disk) = self.on_disk() {
            return on_disk.wire();
        }
        let (header, body) = self.wire.as_ref().expect("the entry has been encoded");
        (header, body.clone().into(), body.len())
    }

    pub fn complete(self, base_offset: Option<i64>, log_append_time: Option<i64>) {
        // A broker answers a duplicate with the stored batch's own timestamp, even on a topic
        // that keeps the producer's.
        let is_own_timestamp = |time: &i64| {
            let header = self.wire.as_ref().map(|wire| BatchHeader::parse(&wire.0));
            matches!(header, Some(Ok((header, _))) if header.max_timestamp == *time)
        };
        let log_append_time =
            log_append_time.filter(|time| !(self.may_be_written && is_own_timestamp(time)));
        self.into_batch().complete(base_offset, log_append_time);
    }

    pub fn fail(self, error: Error) {
        let may_be_written = self.may_be_written || self.in_flight;
        self.into_batch()
            .fail(error.with_may_be_written(may_be_written));
    }

    /// Moves the records that `choose` picks to a new entry with the same history. `None`, with
    /// nothing changed, if it picks all or none.
    pub fn split_off(
        &mut self,
        id: u64,
        compress: bool,
        choose: impl FnMut(u32) -> bool,
    ) -> Result<Option<Self>> {
        #[cfg(feature = "spool")]
        if let Some(on_disk) = self.on_disk_mut() {
            let moved = on_disk.split_off(choose);
            return Ok(moved.map(|moved| Self {
                id,
                body: Body::Disk(moved),
                wire: None,
                ..*self
            }));
        }
        let Some(moved) = self.batch_mut().split_off(choose)? else {
            return Ok(None);
        };
        self.wire = None;
        self.wants_compression = compress;
        Ok(Some(Self {
            id,
            body: Body::Memory(moved),
            wire: None,
            ..*self
        }))
    }

    fn batch(&self) -> &SealedBatch {
        match &self.body {
            Body::Memory(batch) => batch,
            #[cfg(feature = "spool")]
            Body::Writing(batch) => batch,
            _ => unreachable!("the entry is in memory"),
        }
    }

    fn batch_mut(&mut self) -> &mut SealedBatch {
        match &mut self.body {
            Body::Memory(batch) => batch,
            #[cfg(feature = "spool")]
            Body::Writing(batch) => batch,
            _ => unreachable!("the entry is in memory"),
        }
    }

    /// Drops the entry's own hold on the buffer, so that it is free before callbacks run.
    fn into_batch(self) -> SealedBatch {
        match self.body {
            Body::Memory(batch) => batch,
            #[cfg(feature = "spool")]
            Body::Writing(batch) => batch,
            _ => unreachable!("the entry is in memory"),
        }
    }
}
