//! A fake Kafka cluster in this process, for testing code that produces.
//!
//! ```
//! use batchwright::testing::{FakeCluster, Fault};
//! use batchwright::{Config, Producer, Record};
//!
//! let cluster = FakeCluster::start(3)?;
//! cluster.create_topic("orders", 1);
//! cluster.inject("orders", 0, Fault::LoseReply, 1);
//!
//! let producer = Producer::new(Config::new(cluster.bootstrap_servers())?)?;
//! producer.send("orders", Record::new("shipped"))?.wait()?;
//!
//! // The batch was sent twice, and is in the log once.
//! let records = cluster.records("orders");
//! assert_eq!(records.len(), 1);
//! assert_eq!(records[0].value.as_deref(), Some(&b"shipped"[..]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// The broker model, which has no socket or clock. It reads and writes Kafka's bytes through an
// independent implementation of the protocol. The simulation uses more of it than the fake does.
mod batch;
pub(crate) mod call;
#[cfg_attr(not(test), allow(dead_code))]
pub(crate) mod cluster;
mod coordinate;
pub(crate) mod coordinator;
#[cfg_attr(not(test), allow(dead_code))]
pub(crate) mod log;
mod quota;
mod read;
pub(crate) mod serve;
mod transactions;

mod fake;
mod listener;
mod script;
mod server;
mod stored;

pub use crate::protocol::{ErrorCode, TransactionApi};
pub use fake::FakeCluster;
pub use script::Fault;
pub use stored::StoredRecord;
