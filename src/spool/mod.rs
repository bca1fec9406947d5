//! An append-only buffer on disk that carries a producer through an outage.
//!
//! Setting `spool.dir`, which needs the feature `spool`, turns it on. This module shows what is in one: [`list`] reads a directory,
//! and a running producer reports a [`Status`]. `docs/spool.md` has the behaviour.
//!
//! ```no_run
//! for waiting in batchwright::spool::list("/var/spool/orders")?.partitions {
//!     println!("{}-{}: {} records", waiting.topic, waiting.partition, waiting.records);
//! }
//! # Ok::<(), batchwright::Error>(())
//! ```

mod batch;
mod checksum;
mod disk;
mod format_1;
mod journal;
mod layout;
mod listing;
mod message;
mod position;
mod queue;
mod recovery;
mod segment;
mod set_aside;
mod status;
mod store;
#[cfg(all(test, feature = "testing"))]
mod tests;
mod thread;

pub use listing::{Listing, SetAside, Waiting, list};
pub use status::Status;

pub(crate) use batch::StoredBatch;
pub(crate) use disk::FileRange;
#[cfg(all(test, feature = "testing"))]
pub(crate) use disk::MemoryDisk;
pub(crate) use message::{
    Body, Journalled, Outgoing, PartitionKey, PartitionReply, Prepared, Recovered, Reply, Request,
};
pub(crate) use status::SharedStatus;
pub(crate) use store::{Options, Store};
pub(crate) use thread::SpoolThread;

use crate::error::{Error, ErrorKind};

fn error(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    let cause = cause.into();
    let error = Error::new(ErrorKind::Spool, format!("spool.dir: {cause}"));
    match cause.is::<std::io::Error>() {
        true => error.with_source(cause),
        false => error,
    }
}
