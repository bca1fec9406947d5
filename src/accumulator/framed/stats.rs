//! A batcher's figures. They are counted for each batch, so an append pays nothing for them.
#![forbid(unsafe_code)]

use crate::error::Error;
use crate::sync::{Gauge, Mutex};

/// A batcher's figures, from [`Batcher::stats`](super::Batcher::stats). All but the first three only rise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Streams that it knows, idle ones included.
    pub streams: usize,
    /// Streams that the driver knows to be failing.
    pub failing_streams: u64,
    /// Sends that the driver waits for.
    pub in_flight: u64,
    /// Batches that have their results. Each piece of a split one counts.
    pub batches: u64,
    /// The bytes of their items, with the frames.
    pub bytes: u64,
    /// Items that succeeded.
    pub delivered_items: u64,
    /// Items that failed, and are certainly not written.
    pub failed_items: u64,
    /// Items that failed, and may be written.
    pub items_in_doubt: u64,
    /// Writes to an [`IoWriter`](super::IoWriter) that were not accepted.
    pub dropped_items: u64,
    /// Sends that the driver has repeated.
    pub retries: u64,
    /// Times that a batch was split.
    pub splits: u64,
}

pub(super) struct Figures {
    pub counts: Counts,
    last_failure: Mutex<Option<Error>>,
}

#[derive(Default)]
pub(super) struct Counts {
    pub failing_streams: Gauge,
    pub in_flight: Gauge,
    pub batches: Gauge,
    pub bytes: Gauge,
    pub delivered_items: Gauge,
    failed_items: Gauge,
    items_in_doubt: Gauge,
    pub dropped_items: Gauge,
    pub retries: Gauge,
    pub splits: Gauge,
}

/// How many items have failed: for certain, and in doubt.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Failures(u64, u64);

impl Figures {
    pub fn new() -> Self {
        Self {
            counts: Counts::default(),
            last_failure: Mutex::new(None),
        }
    }

    pub fn count_failure(&self, error: &Error, items: u32) {
        let mut last = self.last_failure.lock();
        match error.may_be_written() {
            true => self.counts.items_in_doubt.add(items.into()),
            false => self.counts.failed_items.add(items.into()),
        }
        // Without its source, whose drop is a user's code. And what comes of stopping hides the cause.
        if last.is_none() || error.kind() != crate::error::ErrorKind::Stopped {
            *last = Some(Error::new(error.kind(), error.message()));
        }
    }

    pub fn failures(&self) -> Failures {
        Failures(
            self.counts.failed_items.get(),
            self.counts.items_in_doubt.get(),
        )
    }

    /// An error that sums up the failures since `seen`, which it brings up to date.
    pub fn report(&self, seen: &mut Failures) -> Result<(), Error> {
        let last = self.last_failure.lock();
        let before = std::mem::replace(seen, self.failures());
        let Some(last) = last.as_ref().filter(|_| before != *seen) else {
            return Ok(());
        };
        let (failed, in_doubt) = (seen.0 - before.0, seen.1 - before.1);
        let message = format!(
            "items failed, {failed} not written and {in_doubt} in doubt; the last cause: {}",
            last.message()
        );
        Err(Error::new(last.kind(), message).with_may_be_written(in_doubt > 0))
    }

    pub fn read(&self, streams: usize) -> Stats {
        let counts = &self.counts;
        Stats {
            streams,
            failing_streams: counts.failing_streams.get(),
            in_flight: counts.in_flight.get(),
            batches: counts.batches.get(),
            bytes: counts.bytes.get(),
            delivered_items: counts.delivered_items.get(),
            failed_items: counts.failed_items.get(),
            items_in_doubt: counts.items_in_doubt.get(),
            dropped_items: counts.dropped_items.get(),
            retries: counts.retries.get(),
            splits: counts.splits.get(),
        }
    }
}
