//! One unfinished batch, in memory or on disk.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use crate::accumulator::SealedBatch;
use crate::error::{ErrorKind, Result};
use crate::protocol::ErrorCode;
use crate::record::{HEADER_LEN, Stamp};
use crate::sender::context::Context;
use crate::sender::interface::Chunk;
use crate::sender::sequencer::BatchId;
use crate::sender::verdict::Verdict;
use crate::spool::{self, Outgoing, PartitionKey, StoredBatch};

/// The bodies that may be read from disk and unsent for one broker, give or take a batch.
const STAGING_BYTES: usize = 4 << 20;
/// How often a batch that the broker calls corrupt is sent again.
pub(super) const CORRUPT_RETRIES: u32 = 3;
/// And a spooled one when the broker cannot say what is wrong: minutes' worth, since the fault is
/// likely to be its own, and would otherwise set one batch aside after another.
const UNEXPLAINED_RETRIES: u32 = 300;

/// A batch as it is sent: the bytes to copy, which begin with its header, and any that follow.
pub(in crate::sender) struct Wire {
    /// In the request's list of such bytes.
    pub copied: Range<usize>,
    pub shared: Option<Chunk>,
}

pub(super) struct QueuedBatch {
    pub id: BatchId,
    pub body: Body,
    /// When its first record was appended.
    pub opened_at: Instant,
    /// Failed attempts that count against its limit.
    pub retries: u32,
    pub was_sent: bool,
}

pub(super) enum Body {
    /// It is to go to a compressor.
    Uncompressed(SealedBatch),
    AtCompressor,
    Memory(SealedBatch),
    /// The spool is writing a copy.
    Spooling(SealedBatch),
    /// Its records have had their result, and live only in the spool.
    Disk(Box<OnDisk>),
}

pub(super) struct OnDisk {
    pub key: PartitionKey,
    pub stored: StoredBatch,
    /// Each attempt has the body read afresh, so that a partition that waits holds no file or memory.
    pub staged: Option<Staged>,
}

pub(super) struct Staged {
    pub ticket: u64,
    /// `None` until the spool answers, which it does once the stamp is journalled.
    pub outgoing: Option<Outgoing>,
    pub _charge: Charge,
}

/// Counts one broker's staged bytes. Only the sender's thread touches it, hence Relaxed.
#[derive(Default)]
pub(in crate::sender) struct StagingBudget(Arc<AtomicUsize>);

/// Bytes that count against a [`StagingBudget`] until this is dropped.
pub(super) struct Charge(Arc<AtomicUsize>, usize);

impl StagingBudget {
    pub fn has_room(&self) -> bool {
        self.0.load(Ordering::Relaxed) < STAGING_BYTES
    }

    pub(super) fn charge(&self, bytes: usize) -> Charge {
        self.0.fetch_add(bytes, Ordering::Relaxed);
        Charge(self.0.clone(), bytes)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

impl Body {
    pub fn in_memory(batch: SealedBatch, compress: bool) -> Self {
        match compress {
            true => Self::Uncompressed(batch),
            false => Self::Memory(batch),
        }
    }

    pub fn on_disk(key: &PartitionKey, stored: StoredBatch) -> Self {
        Self::Disk(Box::new(OnDisk {
            key: key.clone(),
            stored,
            staged: None,
        }))
    }

    /// Takes a batch that is in memory, for the caller to say where it has gone.
    pub fn take(&mut self) -> SealedBatch {
        match std::mem::replace(self, Self::AtCompressor) {
            Self::Uncompressed(batch) | Self::Memory(batch) | Self::Spooling(batch) => batch,
            Self::AtCompressor | Self::Disk(_) => unreachable!("the batch is in memory"),
        }
    }
}

impl QueuedBatch {
    pub fn new(id: BatchId, body: Body, opened_at: Instant) -> Self {
        Self {
            id,
            body,
            opened_at,
            retries: 0,
            was_sent: false,
        }
    }

    pub fn on_disk(&mut self) -> Option<&mut OnDisk> {
        match &mut self.body {
            Body::Disk(on_disk) => Some(on_disk),
            _ => None,
        }
    }

    /// Whether it is on disk or on its way there, and so neither expires nor runs out of retries.
    pub fn is_spooled(&self) -> bool {
        matches!(self.body, Body::Disk(_) | Body::Spooling(_))
    }

    /// Only what is wrong with a spooled batch itself sets it aside. All else pauses its replay.
    pub fn verdict_for_replay(&mut self, verdict: Verdict, code: ErrorCode) -> Verdict {
        let retry = Verdict::Retry {
            may_be_written: verdict == Verdict::Unknown,
            refresh: false,
        };
        let is_about_us = [
            ErrorCode::INVALID_REQUIRED_ACKS,
            ErrorCode::UNSUPPORTED_VERSION,
        ];
        match (verdict, &self.body) {
            // The broker will say the same of the copy on disk.
            (
                Verdict::Corrupt | Verdict::TooLarge | Verdict::Final(_) | Verdict::Unknown,
                Body::Spooling(_),
            ) => retry,
            (Verdict::Final(kind), _)
                if kind == ErrorKind::Authorization || is_about_us.contains(&code) =>
            {
                retry
            }
            (Verdict::Corrupt | Verdict::Unknown, _) => {
                self.retries += 1;
                match verdict {
                    Verdict::Unknown if self.retries <= UNEXPLAINED_RETRIES => retry,
                    Verdict::Corrupt if self.retries <= CORRUPT_RETRIES => retry,
                    _ => verdict,
                }
            }
            _ => verdict,
        }
    }

    /// Its record count, largest timestamp and size. That of a piece on disk is the whole's
    /// timestamp, and an estimate of its size.
    pub fn measure(&self) -> (u32, i64, usize) {
        match &self.body {
            Body::Uncompressed(batch) | Body::Memory(batch) | Body::Spooling(batch) => {
                (batch.record_count(), batch.max_timestamp(), batch.size())
            }
            Body::Disk(on_disk) => {
                let stored = &on_disk.stored;
                let outgoing = on_disk.staged.as_ref().and_then(|it| it.outgoing.as_ref());
                let size =
                    outgoing.map_or(stored.approximate_len(), |it| HEADER_LEN + it.body.len());
                (stored.record_count(), stored.max_timestamp, size)
            }
            Body::AtCompressor => unreachable!("the batch is here"),
        }
    }

    /// It must be in memory or staged. What is to be copied is added to `copied`.
    pub fn wire(&mut self, stamp: Stamp, copied: &mut Vec<u8>, cx: &Context) -> Wire {
        let start = copied.len();
        let shared = match &mut self.body {
            Body::Memory(batch) if batch.size() <= cx.max_copied_len => {
                batch.stamp_into(stamp, copied);
                None
            }
            Body::Memory(batch) => {
                let (header, body) = batch.stamp_parts(stamp);
                copied.extend_from_slice(&header);
                Some(Chunk::Bytes(body))
            }
            Body::Disk(on_disk) => {
                let Outgoing { header, body } = (on_disk.staged.take().and_then(|it| it.outgoing))
                    .expect("the batch has been staged");
                copied.extend_from_slice(&header);
                Some(match body {
                    spool::Body::Bytes(bytes) => Chunk::Bytes(bytes),
                    spool::Body::File(range) => Chunk::File(range),
                })
            }
            _ => unreachable!("the batch is ready"),
        };
        let copied = start..copied.len();
        Wire { copied, shared }
    }

    /// Moves the records that `choose` picks to a new batch with the same history. `None`, with
    /// nothing changed, if it picks all or none, or the batch is not here.
    pub fn split_off(
        &mut self,
        id: BatchId,
        compress: bool,
        mut choose: impl FnMut(u32) -> bool,
    ) -> Result<Option<Self>> {
        let body = match &mut self.body {
            Body::Memory(batch) | Body::Uncompressed(batch) => {
                batch.split_off(choose)?.map(|moved| {
                    self.body = Body::in_memory(self.body.take(), compress);
                    Body::in_memory(moved, compress)
                })
            }
            Body::Disk(on_disk) => {
                let moved = on_disk.stored.select(&mut choose);
                let kept = on_disk.stored.select(|index| !choose(index));
                moved.zip(kept).map(|(moved, kept)| {
                    (on_disk.stored, on_disk.staged) = (kept, None);
                    Body::on_disk(&on_disk.key, moved)
                })
            }
            _ => None,
        };
        Ok(body.map(|body| Self { id, body, ..*self }))
    }
}
