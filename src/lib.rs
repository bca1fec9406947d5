//! Kafka record accumulators and a producer.

mod error;
pub mod partitioner;
pub mod record;

pub use error::{Error, ErrorKind, Result};
pub use record::{Header, Record};
