//! A Kafka producer, and its record accumulators to embed in a producer of your own.
//!
//! # Sending records
//!
//! ```no_run
//! # #[cfg(feature = "producer")] {
//! use batchwright::{Config, Producer, Record};
//!
//! let producer = Producer::new(Config::new("localhost:9092")?)?;
//! let delivery = producer.send("orders", Record::new("shipped").key("order-17"))?;
//! println!("{:?}", delivery.wait()?);
//! # }
//! # Ok::<(), batchwright::Error>(())
//! ```
//!
#![cfg_attr(
    feature = "producer",
    doc = "Go on with [`Producer`] for the ways to send, and [`ConfigBuilder`] for the settings."
)]
//! By default, every acknowledged record is in the log once and in order, in the partition that
//! the Java client would choose.
//!
//! # Embedding an accumulator
//!
//! With `default-features = false` the crate is [`accumulator`], [`pool`], [`record`] and
//! [`partitioner`], which need no socket or runtime, and no thread but a [timer](pool::Timer) for futures that
//! wait. Start at [`accumulator`] for Kafka's
//! batches, or at [`accumulator::framed`] for any other protocol's.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `producer` (default) | The producer |
//! | `gzip`, `snappy`, `lz4`, `zstd` | Compression, with or without the producer |
//! | `tls`, `sasl` | TLS by rustls; SASL PLAIN, SCRAM and OAUTHBEARER |
//! | `keystore` | PKCS12 and JKS stores, and encrypted keys |
//! | `oidc`, `aws-iam`, `kerberos` | Logins by OAuth client credentials, Amazon MSK IAM and Kerberos |
//! | `spool` | A disk spool for outages, off until `spool.dir` is set |
//! | `cli` | The `batchwright` command, with all of the above |
//! | `testing` | A fake cluster in your own process, for tests |

#[cfg_attr(
    not(feature = "producer"),
    allow(dead_code, reason = "`host` uses the rest")
)]
pub mod accumulator;
#[cfg(feature = "producer")]
#[forbid(unsafe_code)]
mod compress;
#[cfg(feature = "producer")]
#[forbid(unsafe_code)]
pub mod config;
#[forbid(unsafe_code)]
mod error;
#[cfg(feature = "kerberos")]
mod gssapi;
#[cfg(feature = "producer")]
#[forbid(unsafe_code)]
mod metrics;
#[cfg(feature = "producer")]
#[forbid(unsafe_code)]
mod net;
#[forbid(unsafe_code)]
pub mod partitioner;
pub mod pool;
#[cfg(feature = "producer")]
#[forbid(unsafe_code)]
pub mod producer;
#[cfg(feature = "producer")]
#[forbid(unsafe_code)]
mod protocol;
pub mod record;
#[cfg(feature = "producer")]
#[forbid(unsafe_code)]
mod sender;
#[cfg(all(test, feature = "testing"))]
#[forbid(unsafe_code)]
mod sim;
#[cfg(feature = "producer")]
mod socket_queue;
#[cfg(feature = "producer")]
#[forbid(unsafe_code)]
pub mod spool;
#[cfg(feature = "producer")]
#[forbid(unsafe_code)]
mod stops;
#[cfg_attr(
    not(feature = "producer"),
    allow(dead_code, reason = "the producer uses the rest")
)]
mod sync;
#[cfg(feature = "testing")]
#[forbid(unsafe_code)]
pub mod testing;
#[forbid(unsafe_code)]
mod time;

pub use accumulator::{Delivered, Delivery};
#[cfg(feature = "producer")]
pub use config::{Config, ConfigBuilder};
pub use error::{Error, ErrorKind, Result};
#[cfg(feature = "producer")]
pub use producer::transaction::{self, Transaction, TransactionError, TransactionalProducer};
#[cfg(feature = "producer")]
pub use producer::{
    OwnedRecord, PartlySent, Producer, ProducerBuilder, Report, TopicWriter, Undelivered,
};
pub use record::{Header, Record};
pub use time::Now;

/// Compiles the code in the manual. `tests/manual.rs` checks that no page is left out.
#[cfg(all(doctest, feature = "testing"))]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/compression.md")]
    struct Compression;
    #[doc = include_str!("../docs/configuration.md")]
    struct Configuration;
    #[doc = include_str!("../docs/delivery.md")]
    struct Delivery;
    #[doc = include_str!("../docs/embedding.md")]
    struct Embedding;
    #[doc = include_str!("../docs/migrating.md")]
    struct Migrating;
    #[doc = include_str!("../docs/monitoring.md")]
    struct Monitoring;
    #[doc = include_str!("../docs/own-producer.md")]
    struct OwnProducer;
    #[doc = include_str!("../docs/partition-growth.md")]
    struct PartitionGrowth;
    #[doc = include_str!("../docs/producing.md")]
    struct Producing;
    #[doc = include_str!("../docs/security.md")]
    struct Security;
    #[doc = include_str!("../docs/service.md")]
    struct Service;
    #[doc = include_str!("../docs/testing.md")]
    struct Testing;
    #[doc = include_str!("../docs/transactions.md")]
    struct Transactions;
}
