//! Kafka record accumulators and a producer.

mod error;
pub mod partitioner;
#[cfg(feature = "producer")]
mod protocol;
pub mod record;

pub use error::{Error, ErrorKind, Result};
pub use record::{Header, Record};
