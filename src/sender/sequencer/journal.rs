//! A sequencer as the spool writes it down. `docs/internals/spool-format.md` gives the layout.

use bytes::{Buf, BufMut, TryGetError};

use super::{BatchId, Fate, Numbered, Numbering, Sequencer, Stamped};
use crate::record::Stamp;

const NONE: i64 = -1;

impl Sequencer {
    /// Each batch that has a stamp is written down as if it had been sent, since it may be before
    /// this is next called.
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_i64(self.floor);
        out.put_i64(self.log_start);
        out.put_i64(self.predecessor.unwrap_or(NONE));
        out.put_u8(matches!(self.numbering, Numbering::Abandoned(_)).into());
        for batch in self.batches.iter().filter(|it| it.stamp != Stamp::NONE) {
            out.put_i64(batch.stamp.producer_id);
            out.put_i16(batch.stamp.epoch);
            out.put_i32(batch.stamp.sequence);
            out.put_u32(batch.records);
            out.put_i64(batch.timestamp);
            out.put_u8(match batch.fate {
                Fate::Unwritten | Fate::Abandoned => 0,
                Fate::InDoubt | Fate::NotFound | Fate::Remembered => 0,
                Fate::Disputed => 1,
                Fate::Void | Fate::Dropped => 2,
                Fate::Stored(_) => 3,
            });
        }
    }

    pub(super) fn decode(mut bytes: &[u8]) -> Result<(Self, bool), TryGetError> {
        let mut sequencer = Self {
            floor: bytes.try_get_i64()?,
            log_start: bytes.try_get_i64()?,
            predecessor: Some(bytes.try_get_i64()?).filter(|it| *it != NONE),
            ..Self::default()
        };
        sequencer.is_floor_close = sequencer.floor > 0 || sequencer.predecessor.is_some();
        let is_abandoned = bytes.try_get_u8()? != 0;
        while !bytes.is_empty() {
            sequencer.batches.push_back(Numbered {
                // Until a batch on disk claims it. No partition's own ids get this far.
                id: BatchId::MAX - sequencer.batches.len() as BatchId,
                stamp: Stamp {
                    producer_id: bytes.try_get_i64()?,
                    epoch: bytes.try_get_i16()?,
                    sequence: bytes.try_get_i32()?,
                    transactional: false,
                },
                records: bytes.try_get_u32()?,
                timestamp: bytes.try_get_i64()?,
                fate: match bytes.try_get_u8()? {
                    1 => Fate::Disputed,
                    2 => Fate::Void,
                    3 => Fate::Stored(None),
                    _ => Fate::InDoubt,
                },
                attempt: None,
            });
        }
        Ok((sequencer, is_abandoned))
    }

    /// The numbering is ended, as its producer may have used more of it than it wrote down.
    pub(super) fn restore(journalled: &[u8], on_disk: &[Stamped]) -> Self {
        let (mut this, mut is_abandoned) = Self::decode(journalled).unwrap_or_default();
        let identity = |stamp: Stamp| (stamp.producer_id, stamp.epoch);
        let Some(first) = on_disk.first().map(|it| it.stamp) else {
            this.batches.clear();
            this.predecessor = None;
            return this;
        };
        if !this.batches.iter().any(|it| it.stamp == first) {
            // Format 1 has only stamps. A batch is sent only after those before it, and in their
            // numbering, so a stamp of another had been given up.
            let numbered = (on_disk.iter()).take_while(|it| identity(it.stamp) == identity(first));
            let numbered = numbered.map(|it| Numbered {
                id: it.id,
                stamp: it.stamp,
                records: it.records,
                timestamp: it.timestamp,
                fate: Fate::InDoubt,
                attempt: None,
            });
            (this.batches, this.predecessor) = (numbered.collect(), None);
        }
        let mut may_be_overtaken = false;
        for batch in this.batches.iter_mut().rev() {
            let kept = on_disk.iter().find(|it| it.stamp == batch.stamp);
            batch.id = kept.map_or(batch.id, |it| it.id);
            batch.fate = match (batch.fate, kept) {
                // A batch that was only in memory may have been acknowledged since.
                (Fate::Void, Some(_)) if may_be_overtaken => Fate::Disputed,
                // The leader that refused it may have changed since.
                (Fate::Stored(_) | Fate::Disputed, Some(_)) => Fate::InDoubt,
                (fate, Some(_)) | (fate @ Fate::Stored(_), None) => fate,
                (Fate::Void, None) => Fate::Dropped,
                (_, None) => Fate::Abandoned,
            };
            may_be_overtaken |= batch.fate == Fate::Abandoned;
        }
        is_abandoned |= may_be_overtaken;
        this.numbering = match is_abandoned {
            true => Numbering::Abandoned(first),
            false => Numbering::Ended(first),
        };
        this
    }
}
