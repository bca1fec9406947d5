//! The typed way to set things.

mod properties;
mod sasl;
mod tls;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::by_name::ByName;
use super::options::Options;
use super::{Acks, Config, SecurityProtocol, SpoolSync, resolve};
use crate::accumulator::AccumulatorKind;
use crate::error::Result;
use crate::partitioner::{Partitioner, Partitioning};
use crate::record::{Codec, Compression};

/// Collects settings for a [`Config`].
///
/// Nothing fails before [`build`](Self::build), and a later call overrides an earlier one. The
/// common settings have methods; [`set`](Self::set) takes all of them by name, and
/// `docs/configuration.md` lists them. Defaults shrink to fit what you set, and settings of yours
/// that contradict each other are an error.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ConfigBuilder {
    options: Options,
    by_name: ByName,
}

impl ConfigBuilder {
    /// Checks the settings, replaces their placeholders, reads the certificate files that they
    /// name, and fills in the defaults. It logs [`Config::warnings`] through `tracing`.
    pub fn build(mut self) -> Result<Config> {
        let warnings = self.by_name.finish(&mut self.options)?;
        let mut config = resolve::resolve(&self.options)?;
        config.warnings.extend(warnings);
        for warning in &config.warnings {
            tracing::warn!("{warning}");
        }
        Ok(config)
    }

    /// The brokers to ask first, as a comma-separated list of `host:port`. Required.
    pub fn bootstrap_servers(mut self, list: impl Into<String>) -> Self {
        self.options
            .bootstrap_servers
            .set("bootstrap.servers", list.into());
        self
    }

    /// The name under which brokers log this producer and apply quotas to it.
    pub fn client_id(mut self, id: impl Into<String>) -> Self {
        self.options.client_id.set("client.id", id.into());
        self
    }

    /// Who must have a batch before it counts as delivered. Less than the default, [`Acks::All`],
    /// turns idempotence off.
    pub fn acks(mut self, acks: Acks) -> Self {
        self.options.acks.set("acks", acks);
        self
    }

    /// Whether brokers drop the duplicates that retries cause. On by default.
    pub fn idempotence(mut self, enabled: bool) -> Self {
        self.options.idempotence.set("enable.idempotence", enabled);
        self
    }

    /// The name under which a [`TransactionalProducer`](crate::TransactionalProducer) runs its
    /// transactions. A producer that starts under it fences any earlier one.
    pub fn transactional_id(mut self, id: impl Into<String>) -> Self {
        (self.options.transactional_id).set("transactional.id", id.into());
        self
    }

    /// How long a transaction may stay open after its first record.
    pub fn transaction_timeout(mut self, time: Duration) -> Self {
        (self.options.transaction_timeout).set("transaction.timeout.ms", time);
        self
    }

    /// How many requests may await a reply on one connection; at most 5 with idempotence.
    pub fn max_in_flight(mut self, requests: usize) -> Self {
        let key = "max.in.flight.requests.per.connection";
        self.options.in_flight_per_connection.set(key, requests);
        self
    }

    /// The design in which records wait to be sent. A producer whose type names another design is
    /// refused.
    pub fn accumulator(mut self, kind: AccumulatorKind) -> Self {
        self.options.accumulator.set("accumulator", kind);
        self
    }

    /// The most bytes in a batch, before compression. A larger record gets a batch of its own.
    pub fn batch_size(mut self, bytes: usize) -> Self {
        self.options.batch_size.set("batch.size", bytes);
        self
    }

    /// How long a part-filled batch waits for more records.
    pub fn linger(mut self, time: Duration) -> Self {
        self.options.linger.set("linger.ms", time);
        self
    }

    /// The budget for all records that are not yet delivered.
    pub fn buffer_memory(mut self, bytes: usize) -> Self {
        self.options.buffer_memory.set("buffer.memory", bytes);
        self
    }

    /// How long a send may wait for metadata and memory.
    pub fn max_block(mut self, time: Duration) -> Self {
        self.options.max_block.set("max.block.ms", time);
        self
    }

    /// The most bytes of batches in one request, and so the limit on a record's size.
    pub fn max_request_size(mut self, bytes: usize) -> Self {
        self.options.max_request_size.set("max.request.size", bytes);
        self
    }

    /// How long one request waits for its reply before it is tried again.
    pub fn request_timeout(mut self, time: Duration) -> Self {
        self.options.request_timeout.set("request.timeout.ms", time);
        self
    }

    /// How long an accepted record may take to be acknowledged, retries included. Zero is no limit.
    pub fn delivery_timeout(mut self, time: Duration) -> Self {
        self.options
            .delivery_timeout
            .set("delivery.timeout.ms", time);
        self
    }

    /// How often a batch may be sent again. By default only the delivery timeout limits that.
    pub fn retries(mut self, count: u32) -> Self {
        self.options.retries.set("retries", count.into());
        self
    }

    /// Whether a record that fails, or a send that is refused, stops its partition until
    /// [`resume`](crate::Producer::resume): later records fail as
    /// [`Stopped`](crate::ErrorKind::Stopped) and are not stored, so the log has no gap. A partition
    /// then has one batch in flight. It is off by default, and does not go with `acks=0` or a spool.
    pub fn stop_on_failure(mut self, stops: bool) -> Self {
        self.options.stop_on_failure.set("stop.on.failure", stops);
        self
    }

    /// The wait before a retry, which doubles from `initial` up to `max`.
    pub fn retry_backoff(mut self, initial: Duration, max: Duration) -> Self {
        let backoff = &mut self.options.retry_backoff;
        backoff.initial.set("retry.backoff.ms", initial);
        backoff.max.set("retry.backoff.max.ms", max);
        self
    }

    /// How old metadata may get, and so how soon added partitions are noticed.
    pub fn metadata_max_age(mut self, time: Duration) -> Self {
        self.options.metadata_refresh_interval.unset();
        self.options
            .metadata_max_age
            .set("metadata.max.age.ms", time);
        self
    }

    /// A [`Codec`], or a [`Compression`] with a level. Each codec is a cargo feature.
    pub fn compression(mut self, compression: impl Into<Compression>) -> Self {
        let Compression { codec, level } = compression.into();
        let options = &mut self.options.compression;
        options.codec.set("compression.type", codec);
        options.level.unset();
        let (key, setting) = match codec {
            Codec::Gzip => ("compression.gzip.level", &mut options.gzip_level),
            Codec::Lz4 => ("compression.lz4.level", &mut options.lz4_level),
            Codec::Zstd => ("compression.zstd.level", &mut options.zstd_level),
            Codec::None | Codec::Snappy => ("compression.level", &mut options.level),
        };
        match level {
            Some(level) => setting.set(key, level),
            None => setting.unset(),
        }
        self
    }

    /// How many worker threads compress batches.
    pub fn compression_threads(mut self, count: usize) -> Self {
        self.options
            .compression
            .threads
            .set("compression.threads", count);
        self
    }

    /// How keys are mapped to partitions. The default is the Java client's.
    pub fn partitioning(mut self, partitioning: Partitioning) -> Self {
        let options = &mut self.options.partitioning;
        options.typed = Some(partitioning);
        options.named.unset();
        options.class.unset();
        options.ignore_keys.unset();
        self
    }

    /// Maps records to partitions with your own [`Partitioner`].
    pub fn partitioner(self, partitioner: impl Partitioner) -> Self {
        self.partitioning(Partitioning::Custom(Arc::new(partitioner)))
    }

    /// Hashes the keys of `topic` over its first `count` partitions, however many it grows to.
    pub fn pin_partitions(mut self, topic: &str, count: u32) -> Self {
        let pins = &mut self.options.partitioning.added_pins;
        pins.push((topic.to_owned(), count));
        self
    }

    /// Sends records without a key to the partitions whose leaders have this `broker.rack`, while any
    /// of those can take them. It sets `client.rack` and `partitioner.rack.aware`.
    pub fn prefer_rack(mut self, rack: impl Into<String>) -> Self {
        let options = &mut self.options.partitioning;
        options.rack.set("client.rack", rack.into());
        options.is_rack_aware.set("partitioner.rack.aware", true);
        self
    }

    /// Whether to use TLS, SASL, both or neither. Any other security setting requires it.
    pub fn security_protocol(mut self, protocol: SecurityProtocol) -> Self {
        self.options
            .security_protocol
            .set("security.protocol", protocol);
        self
    }

    /// Keeps batches in this directory while the cluster cannot take them.
    pub fn spool_dir(mut self, dir: impl AsRef<Path>) -> Self {
        self.options.spool.dir.set_path("spool.dir", dir.as_ref());
        self
    }

    /// When the spool's writes are forced to the disk.
    pub fn spool_sync(mut self, sync: SpoolSync) -> Self {
        self.options.spool.sync.set("spool.sync", sync);
        self
    }

    /// The most that the spool may hold. Beyond it, sends wait as they do for a full pool.
    pub fn spool_max_bytes(mut self, bytes: u64) -> Self {
        self.options.spool.max_bytes.set("spool.max.bytes", bytes);
        self
    }

    /// The size at which the spool starts a new segment file.
    pub fn spool_segment_bytes(mut self, bytes: u64) -> Self {
        self.options
            .spool
            .segment_bytes
            .set("spool.segment.bytes", bytes);
        self
    }

    /// Whether replay may use `sendfile`, as it does by default on plaintext Linux connections.
    pub fn spool_sendfile(mut self, enabled: bool) -> Self {
        self.options.spool.sendfile.set("spool.sendfile", enabled);
        self
    }
}
