//! Delivery: metadata, sequences, retries and deadlines.

mod interface;

pub(crate) use interface::{Action, Chunk, CompressionJob, ConnectionId, Counters, Event, Notice};
pub use interface::{BrokerState, BrokerStatus};
