//! Kafka's records and batches on the accumulators. [`framed`](super::framed) is the same for any
//! other protocol.

pub(super) mod admission;
pub(super) mod builder;
mod drain;
pub(super) mod format;
pub(super) mod sealed_batch;
pub(super) mod writer;
