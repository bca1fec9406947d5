//! The topics and their partitions, and what is kept for each beside its queue.

pub(crate) mod announcements;
pub(super) mod directory;
pub(super) mod keyless;
pub(super) mod partition;
mod streams;
pub(super) mod table;
pub(super) mod waitlist;
