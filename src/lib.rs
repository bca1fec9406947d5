//! Kafka record accumulators and a producer.

pub mod accumulator;
#[cfg(feature = "producer")]
mod compress;
#[cfg(feature = "producer")]
pub mod config;
mod error;
#[cfg(feature = "producer")]
mod net;
pub mod partitioner;
pub mod pool;
#[cfg(feature = "producer")]
pub mod producer;
#[cfg(feature = "producer")]
mod protocol;
pub mod record;
#[cfg(feature = "producer")]
mod sender;
mod signal;
#[cfg(all(test, feature = "producer"))]
mod sim;
#[cfg(feature = "spool")]
pub mod spool;
mod sync;
mod time;
mod wait;

pub use accumulator::{Delivered, Delivery};
#[cfg(feature = "producer")]
pub use config::{Config, ConfigBuilder};
pub use error::{Error, ErrorKind, Result};
#[cfg(feature = "producer")]
pub use producer::{Producer, ProducerBuilder, TopicWriter};
pub use record::{Header, Record};
#[cfg(feature = "producer")]
pub use sender::{BrokerState, BrokerStatus};
pub use time::Now;
