//! What the user has set, as typed values. Defaults and checks come later, in `resolve`.

use std::path::PathBuf;
use std::time::Duration;

use super::sasl::SaslOptions;
use super::setting::{Setting, Show};
use super::tls::TlsOptions;
use super::{Acks, SecurityProtocol, SpoolSync};
use crate::accumulator::AccumulatorKind;
use crate::partitioner::Partitioning;
use crate::record::Codec;

#[derive(Clone, Debug, Default)]
pub(super) struct Options {
    pub(super) bootstrap_servers: Setting<String>,
    pub(super) canonical_bootstrap: Setting<bool>,
    pub(super) client_id: Setting<String>,

    pub(super) acks: Setting<Acks>,
    pub(super) idempotence: Setting<bool>,
    pub(super) producer_id_expiration: Setting<Duration>,
    pub(super) transactional_id: Setting<String>,
    pub(super) transaction_timeout: Setting<Duration>,
    pub(super) retries: Setting<u64>,
    pub(super) in_flight_per_connection: Setting<usize>,
    pub(super) in_flight_per_partition: Setting<usize>,
    pub(super) stop_on_failure: Setting<bool>,

    pub(super) accumulator: Setting<AccumulatorKind>,
    pub(super) batch_size: Setting<usize>,
    pub(super) linger: Setting<Duration>,
    pub(super) buffer_memory: Setting<usize>,
    pub(super) max_block: Setting<Duration>,
    pub(super) max_request_size: Setting<usize>,

    pub(super) request_timeout: Setting<Duration>,
    /// Zero is no limit.
    pub(super) delivery_timeout: Setting<Duration>,
    pub(super) retry_backoff: BackoffOptions,
    pub(super) reconnect_backoff: BackoffOptions,

    pub(super) connection_setup_timeout: BackoffOptions,
    /// Zero is no limit.
    pub(super) connection_max_idle: Setting<Duration>,
    pub(super) send_buffer_bytes: Setting<i32>,
    pub(super) receive_buffer_bytes: Setting<i32>,

    pub(super) metadata_max_age: Setting<Duration>,
    /// librdkafka's, which overrides `metadata_max_age`. Zero is never.
    pub(super) metadata_refresh_interval: Setting<Duration>,
    pub(super) metadata_max_idle: Setting<Duration>,
    pub(super) rebootstrap: Setting<bool>,
    /// Zero is never.
    pub(super) rebootstrap_after: Setting<Duration>,
    pub(super) allow_auto_create_topics: Setting<bool>,

    pub(super) compression: CompressionOptions,
    pub(super) partitioning: PartitioningOptions,

    pub(super) security_protocol: Setting<SecurityProtocol>,
    pub(super) tls: TlsOptions,
    pub(super) sasl: SaslOptions,
    pub(super) spool: SpoolOptions,

    /// The first key that only librdkafka has.
    pub(super) librdkafka_key: Option<&'static str>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct BackoffOptions {
    pub(super) initial: Setting<Duration>,
    pub(super) max: Setting<Duration>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct CompressionOptions {
    pub(super) codec: Setting<Codec>,
    pub(super) gzip_level: Setting<i32>,
    pub(super) lz4_level: Setting<i32>,
    pub(super) zstd_level: Setting<i32>,
    /// librdkafka's, for a codec that has no level of its own set.
    pub(super) level: Setting<i32>,
    pub(super) threads: Setting<usize>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct PartitioningOptions {
    /// Chosen in code, and used unless a later call names a partitioner.
    pub(super) typed: Option<Partitioning>,
    pub(super) named: Setting<Partitioning>,
    pub(super) class: Setting<Partitioning>,
    pub(super) ignore_keys: Setting<bool>,
    pub(super) is_rack_aware: Setting<bool>,
    pub(super) rack: Setting<String>,
    pub(super) pinned: Setting<Pins>,
    /// Added in code since `pinned` was last set.
    pub(super) added_pins: Pins,
}

/// Topics, each with the number of partitions over which its keys are hashed.
pub(super) type Pins = Vec<(String, u32)>;

#[derive(Clone, Debug, Default)]
pub(super) struct SpoolOptions {
    pub(super) dir: Setting<PathBuf>,
    pub(super) sync: Setting<SpoolSync>,
    pub(super) max_bytes: Setting<u64>,
    pub(super) segment_bytes: Setting<u64>,
    pub(super) sendfile: Setting<bool>,
}

impl Show for Acks {
    fn show(&self) -> String {
        (*self as i16).to_string()
    }
}
