//! How batches ended, and who has heard of it. The I/O thread writes here, and callers read.

pub(super) mod failures;
pub(super) mod ledger;
pub(super) mod marks;
pub(super) mod outcome;
pub(super) mod summary;
