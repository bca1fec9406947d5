//! Settings after defaults and checks: what the rest of the crate reads.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{BrokerAddress, ConfigBuilder, SaslConfig, TlsConfig};
use crate::accumulator::AccumulatorKind;
use crate::error::{Error, Result};
use crate::partitioner::Partitioning;
use crate::record::Compression;

/// A producer's settings, complete and checked. Its `Debug` output holds no secret.
///
/// ```
/// use batchwright::Config;
/// use std::time::Duration;
///
/// let defaults = Config::new("localhost:9092")?;
///
/// let tuned = Config::builder()
///     .bootstrap_servers("kafka-1:9092,kafka-2:9092")
///     .linger(Duration::from_millis(20))
///     .set("buffer.memory", "67108864")
///     .build()?;
/// # Ok::<(), batchwright::Error>(())
/// ```
// No duration here is longer than ten years, so adding a few to an `Instant` cannot overflow.
#[derive(Clone, Debug)]
pub struct Config {
    /// Never empty.
    pub(crate) bootstrap: Vec<BrokerAddress>,
    /// Whether TLS and logins know a bootstrap address by its name in reverse DNS.
    #[cfg_attr(not(any(feature = "tls", feature = "sasl")), expect(dead_code))]
    pub(crate) canonical_bootstrap: bool,
    /// Fits a protocol string.
    pub(crate) client_id: String,

    pub(crate) acks: Acks,
    /// Implies `Acks::All`, retries, and both in-flight limits at 5 or less.
    pub(crate) idempotent: bool,
    /// How long after its records' timestamps a broker remembers a producer.
    pub(crate) producer_id_expiration: Duration,
    /// Implies idempotence, and no spool.
    pub(crate) transactions: Option<TransactionConfig>,
    /// Requests, at least 1.
    pub(crate) max_in_flight_per_connection: usize,
    /// That limit is only the default, and a long link may have more.
    pub(crate) fills_long_links: bool,
    /// Batches, at least 1.
    pub(crate) max_in_flight_per_partition: usize,
    /// Only with one batch in flight for a partition, acknowledgements, and no spool.
    pub(crate) stops_on_failure: bool,

    pub(crate) accumulator: Option<AccumulatorKind>,
    /// A ceiling on a batch's bytes: at least 1, at most `buffer_memory` and `max_request_size`.
    pub(crate) batch_size: usize,
    pub(crate) linger: Duration,
    pub(crate) buffer_memory: usize,
    pub(crate) max_block: Duration,
    /// At most `buffer_memory` and `MAX_BATCH_LEN`.
    pub(crate) max_request_size: usize,

    /// From 1 to `i32::MAX` milliseconds.
    pub(crate) request_timeout: Duration,
    /// Longer than `linger`. It may be shorter than `request_timeout`, as in librdkafka.
    pub(crate) delivery_timeout: Duration,
    pub(crate) retries: u32,
    pub(crate) retry_backoff: Backoff,
    pub(crate) reconnect_backoff: Backoff,

    /// The time allowed for connecting and logging in, which grows with each failure.
    pub(crate) connection_setup_timeout: Backoff,
    /// `None` keeps idle connections open.
    pub(crate) connection_max_idle: Option<Duration>,
    /// `None` leaves the socket to the system's autotuning.
    pub(crate) send_buffer_bytes: Option<usize>,
    /// `None` leaves the socket to the system's autotuning.
    pub(crate) receive_buffer_bytes: Option<usize>,

    pub(crate) metadata_max_age: Duration,
    pub(crate) metadata_max_idle: Duration,
    /// How long refreshes may fail before going back to the bootstrap list. `None` never goes back.
    pub(crate) rebootstrap_after: Option<Duration>,
    /// The flag in Metadata requests that lets a broker create a missing topic.
    pub(crate) allow_auto_create_topics: bool,

    /// Accepted by `Compressor::new`.
    pub(crate) compression: Compression,
    /// At least 1.
    pub(crate) compression_threads: usize,

    pub(crate) partitioning: Partitioning,
    /// `client.rack`, with `partitioner.rack.aware`.
    pub(crate) preferred_rack: Option<String>,
    /// Topics whose keys are hashed over their first N partitions, N being at least 1.
    pub(crate) pinned_partitions: BTreeMap<String, u32>,
    /// The error for a record that has a key and names no partition, when the settings leave it
    /// open whether Java's or librdkafka's hash is meant.
    pub(crate) keyed_records_refused: Option<Error>,

    /// `Some` only with the `tls` feature.
    pub(crate) tls: Option<TlsConfig>,
    /// `Some` only with the `sasl` feature.
    pub(crate) sasl: Option<SaslConfig>,
    /// `Some` only with the `spool` feature.
    pub(crate) spool: Option<SpoolConfig>,

    pub(super) warnings: Vec<String>,
}

impl Config {
    /// The defaults, for a comma-separated list of `host:port`.
    pub fn new(bootstrap_servers: impl Into<String>) -> Result<Self> {
        Self::builder().bootstrap_servers(bootstrap_servers).build()
    }

    /// A builder with nothing set.
    pub fn builder() -> ConfigBuilder {
        ConfigBuilder::default()
    }

    /// What the settings may not do as their writer expects, such as keys that were passed over.
    /// [`ConfigBuilder::build`] has logged each through `tracing`.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Fails as sending a record with a key would, if the settings leave it open whether Java's
    /// or librdkafka's hash is meant. A program that sends keys can call it at start-up.
    pub fn check_keyed_records(&self) -> Result<()> {
        self.keyed_records_refused.clone().map_or(Ok(()), Err)
    }

    /// The design of a producer whose type names none (`accumulator`).
    pub fn accumulator(&self) -> AccumulatorKind {
        self.accumulator.unwrap_or_default()
    }

    /// Who must have a record before it counts as delivered (`acks`).
    pub fn acks(&self) -> Acks {
        self.acks
    }

    /// The bytes of batches in one request, which no record can exceed (`max.request.size`).
    pub fn max_request_size(&self) -> usize {
        self.max_request_size
    }

    /// The budget for records that are not yet delivered (`buffer.memory`).
    pub fn buffer_memory(&self) -> usize {
        self.buffer_memory
    }

    /// How long a send may wait for metadata and memory (`max.block.ms`).
    pub fn max_block(&self) -> Duration {
        self.max_block
    }

    /// How long an accepted record may take to be acknowledged (`delivery.timeout.ms`).
    pub fn delivery_timeout(&self) -> Duration {
        self.delivery_timeout
    }

    /// The name under which the producer runs transactions, if it does (`transactional.id`).
    pub fn transactional_id(&self) -> Option<&str> {
        self.transactions.as_ref().map(|it| it.id.as_str())
    }

    /// The spool's directory, if there is one (`spool.dir`).
    pub fn spool_dir(&self) -> Option<&Path> {
        self.spool.as_ref().map(|spool| spool.dir.as_path())
    }
}

/// Who must have a batch before it counts as delivered. The values are those on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    /// Nobody: it counts as sent once written to the socket. A flush or close finds out whether
    /// the broker hung up instead of reading it.
    None = 0,
    /// The partition's leader.
    Leader = 1,
    /// Every in-sync replica.
    All = -1,
}

/// A time that starts at `initial` and doubles with each failure up to `max`, which is no less.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Backoff {
    pub(crate) initial: Duration,
    pub(crate) max: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TransactionConfig {
    /// Not empty, and fits a protocol string.
    pub(crate) id: String,
    /// From 1 to `i32::MAX` milliseconds.
    pub(crate) timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SpoolConfig {
    pub(crate) dir: PathBuf,
    pub(crate) sync: SpoolSync,
    pub(crate) max_bytes: u64,
    /// At most `max_bytes`.
    pub(crate) segment_bytes: u64,
    pub(crate) sendfile: bool,
}

/// When the spool's writes are forced to the disk. Flush and close always force them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpoolSync {
    /// After every write.
    Always,
    /// No later than this long after a write.
    Interval(Duration),
}
