//! What a running producer tells of its spool.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::Error;

/// The state of a producer's spool. Totals count from the start of that producer.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Status {
    /// Records on disk that the cluster has yet to acknowledge.
    pub waiting_records: u64,
    /// The bytes that count towards `spool.max.bytes`: segments, and what is set aside.
    pub disk_bytes: u64,
    /// Records written to disk.
    pub spooled_records: u64,
    /// Records on disk, whichever producer put them there, that the cluster has acknowledged.
    pub delivered_records: u64,
    /// Records that were damaged, missing, or refused by the broker for good.
    pub set_aside_records: u64,
    /// The number of times that something was set aside.
    pub set_aside_count: u64,
    /// The latest reason why replay paused, a write was refused, or something was set aside.
    pub last_error: Option<Error>,
    /// Nothing will be replayed: the cluster is not the spool's, or the spool's thread has died.
    pub refused: bool,
}

pub(crate) type SharedStatus = Arc<Mutex<Status>>;
