//! What became of each record. Results are kept once a batch, so a record that nobody asks about
//! costs nothing.
#![forbid(unsafe_code)]

mod completion;
mod merged_order;

use std::any::Any;
use std::sync::Arc;

pub use completion::Completion;
#[cfg_attr(not(feature = "producer"), allow(unused_imports))]
pub(crate) use completion::Readers;
pub(super) use completion::{Discarded, Recipient};
pub(super) use merged_order::PROVISIONAL;

/// A successful end, in either format.
#[derive(Clone)]
pub(crate) enum Success {
    Record(Delivered),
    /// What a sink gave a framed batch's items, unless that is `()`, and this one's place among them.
    Item(Option<Arc<dyn Any + Send + Sync>>, u32),
}

impl Success {
    /// That of the record or item `distance` further on in the same batch.
    fn advanced(self, distance: u32) -> Self {
        match self {
            Self::Record(delivered) => Self::Record(delivered.advanced(distance)),
            Self::Item(outcomes, index) => Self::Item(outcomes, index + distance),
        }
    }

    pub fn into_record(self) -> Delivered {
        match self {
            Self::Record(delivered) => delivered,
            Self::Item(..) => unreachable!("a framed batch has its own kind of delivery"),
        }
    }
}

/// A record's successful end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delivered {
    /// The broker has it, to the extent that `acks` asks.
    Acknowledged {
        /// The partition that it is in.
        partition: u32,
        /// Its offset. There is none under `acks=0`, or when a restarted broker shows that it has
        /// a repeated batch but no longer knows where.
        offset: Option<i64>,
        /// The broker's timestamp, if that replaced the record's.
        log_append_time: Option<i64>,
    },
    /// No broker has acknowledged it. It is synced to the spool on disk and will be sent from there.
    Spooled {
        /// The partition that it is bound for.
        partition: u32,
    },
}

impl Delivered {
    /// The record's partition.
    pub fn partition(&self) -> u32 {
        let (Self::Acknowledged { partition, .. } | Self::Spooled { partition }) = *self;
        partition
    }

    /// The record's offset, if a broker gave one.
    pub fn offset(&self) -> Option<i64> {
        match *self {
            Self::Acknowledged { offset, .. } => offset,
            Self::Spooled { .. } => None,
        }
    }

    /// Whether it went to the spool rather than to a broker.
    pub fn is_spooled(&self) -> bool {
        matches!(self, Self::Spooled { .. })
    }

    /// The result of the record `distance` further on in the same batch.
    fn advanced(mut self, distance: u32) -> Self {
        if let Self::Acknowledged {
            offset: Some(offset),
            ..
        } = &mut self
        {
            *offset = offset.saturating_add(distance.into());
        }
        self
    }
}
