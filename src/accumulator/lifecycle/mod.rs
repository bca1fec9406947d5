//! Counts every batch from its opening to its results, so that flush, close and retirement miss none.

pub(super) mod flush;
pub(super) mod gate;
pub(super) mod hub;
mod tickets;
