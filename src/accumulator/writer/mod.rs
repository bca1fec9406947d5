//! The append path for any format, and what an append returns.
#![forbid(unsafe_code)]

pub(super) mod appended;
pub(super) mod delivery;
mod last_batches;
pub(super) mod raw;
mod view;
pub(super) mod waiting;

pub(crate) use raw::{RawWriter, Waits};
