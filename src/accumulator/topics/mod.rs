//! The topics and their partitions, and what is kept for each beside its queue.

pub(crate) mod announcements;
pub(super) mod keyless;
pub(super) mod partition;
pub(super) mod table;
pub(super) mod waitlist;
