//! Taking batches out, in any format.

pub(super) mod drainer;
pub(super) mod duty;
mod request;
mod schedule;
mod watch;
