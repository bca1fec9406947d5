//! Kafka record accumulators and a producer.

#[cfg(feature = "producer")]
pub mod config;
mod error;
pub mod partitioner;
#[cfg(feature = "producer")]
mod protocol;
pub mod record;

#[cfg(feature = "producer")]
pub use config::{Config, ConfigBuilder};
pub use error::{Error, ErrorKind, Result};
pub use record::{Header, Record};
