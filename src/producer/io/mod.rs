//! What runs on the I/O thread.

mod closing;
pub(super) mod driver;
pub(super) mod exchange;
pub(super) mod thread;
mod transactions;
