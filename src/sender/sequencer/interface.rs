//! What a sequencer is told, and what it answers.

use crate::record::Stamp;

/// Names a batch within its partition.
pub(in crate::sender) type BatchId = u64;

/// What may be done now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sender) enum Step {
    Send(BatchId),
    /// The oldest batch that has no stamp may be given one, and sent.
    Number,
    /// Look in the log for the batches [`in_doubt`](super::Sequencer::in_doubt).
    Search,
    Wait,
}

/// Where a batch is in the log, as far as the broker says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::sender) struct LogPosition {
    pub offset: Option<i64>,
    pub log_append_time: Option<i64>,
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sender) enum Answer {
    Stored(LogPosition),
    NotWritten,
    MayBeWritten,
    /// The stamp does not fit the broker's memory of the producer.
    Refused,
    /// The broker has no memory of the producer, and so refuses the stamp.
    Forgotten,
}

/// What a search shows of the batches that it did not find.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sender) enum Coverage {
    /// It read all from the floor to the log's end: they are not there.
    Whole,
    /// Records have been deleted or compacted away, or the log could not be read.
    Partial,
}

#[derive(Clone, Copy, Debug)]
pub(in crate::sender) enum Input<'a> {
    /// `first` is used if no numbering has begun. Who gives it decides how epochs are raised. It
    /// is [`Stamp::NONE`] without idempotence.
    Numbered {
        id: BatchId,
        records: u32,
        timestamp: i64,
        first: Stamp,
    },
    Sent(BatchId),
    Answered(BatchId, Answer),
    LogStart(i64),
    /// The high watermark just before the first attempt of any batch that is here or to come.
    Floor(i64),
    Searched {
        found: &'a [(BatchId, LogPosition)],
        coverage: Coverage,
        remembered_from: i64,
    },
    /// The batch keeps its first `kept` records, and `rest` takes the others and their sequences.
    Split {
        id: BatchId,
        kept: u32,
        rest: BatchId,
    },
    /// The true timestamp of a piece.
    Dated(BatchId, i64),
    /// Records have been taken out of a batch that is not in doubt.
    Amended(BatchId),
    /// Its owner has failed it.
    GivenUp(BatchId),
    /// A transactional producer has a new epoch, and no batch is unfinished.
    EpochChanged,
    LeaderChanged,
    /// It is a while since the last acknowledgement.
    Idled,
    /// The topic or the cluster is another of the same name.
    LogReplaced,
    /// It takes over from a producer that has ended: what that last wrote down, if anything, and
    /// the oldest batches that it left on disk, as far as they have stamps.
    Restored {
        journalled: &'a [u8],
        on_disk: &'a [Stamped],
    },
}

/// What the log knows a batch by.
#[derive(Clone, Copy, Debug)]
pub(in crate::sender) struct Stamped {
    pub id: BatchId,
    pub stamp: Stamp,
    pub records: u32,
    pub timestamp: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sender) enum Output {
    Acknowledged(BatchId, LogPosition),
    Failed {
        id: BatchId,
        may_be_written: bool,
        reason: Reason,
    },
    /// Every batch has lost its stamp. No numbering of this partition may use that identity again.
    NumberingEnded(Stamp),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sender) enum Reason {
    Overtaken,
    /// The search could not show whether it is in the log.
    Unknown,
    /// It is not in the log, but a lost request could still bring it.
    MayYetLand,
    LogReplaced,
}
