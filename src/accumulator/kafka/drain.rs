//! What only a drainer of Kafka's batches can do.
#![forbid(unsafe_code)]

use std::time::Instant;

use super::sealed_batch::SealedBatch;
use crate::accumulator::Accumulator;
use crate::accumulator::drain::drainer::{Drainable, Drainer};
use crate::accumulator::results::Delivered;
use crate::accumulator::topics::partition::TopicPartition;
use crate::error::Result;

/// For Kafka's batches.
// The bounds are on the methods, where the compiler explains them better.
impl<A: Drainable> Drainer<A> {
    /// Adds to `out` the batches for one request: the oldest of each partition that `choose`
    /// accepts, up to `max_bytes` in all, though a first batch is taken whatever its size.
    ///
    /// Ready partitions take turns across calls. If any was taken, lingering batches fill the
    /// room that is left, since a request is going anyway.
    pub fn drain(
        &mut self,
        now: Instant,
        max_bytes: usize,
        choose: impl FnMut(&TopicPartition) -> bool,
        out: &mut Vec<A::Batch>,
    ) where
        A: Accumulator,
    {
        self.fill_request(now, max_bytes, choose, |batch| {
            let size = batch.size();
            out.push(batch);
            size
        });
    }

    /// Has `observer` see every batch taken from now on as it ends, dropped ones too, with the
    /// result of its first record. It runs before the records' callbacks, under the same rules.
    pub fn observe(
        &mut self,
        observer: impl Fn(&SealedBatch, &Result<Delivered>) + Send + Sync + 'static,
    ) where
        A: Accumulator,
    {
        self.context = Some(std::sync::Arc::new(observer));
    }
}
