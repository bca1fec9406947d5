//! The typed way to set things.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::given::Given;
use super::security::CallbackError;
use super::{
    Acks, Config, OAuthToken, ScramMechanism, SecurityProtocol, SpoolSync, TokenSource, resolve,
};
use crate::error::{Error, Result};
use crate::partitioner::{Partitioner, Partitioning};
use crate::record::Compression;

/// Collects settings for a [`Config`].
///
/// Nothing fails before [`build`](Self::build), and a later call overrides an earlier one. The
/// common settings have methods; [`set`](Self::set) takes all of them by name, and
/// `docs/configuration.md` lists them. Defaults shrink to fit what you set, and settings of yours
/// that contradict each other are an error.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ConfigBuilder {
    pub(super) given: Given,
    /// Chosen in code, and used unless a later call names a partitioner.
    pub(super) partitioning: Option<Partitioning>,
    pub(super) token_source: Option<TokenSource>,
    /// The first key that only librdkafka has.
    pub(super) librdkafka_key: Option<&'static str>,
    /// Keys that ask for something missing, and why they cannot have it.
    pub(super) refused: BTreeMap<String, &'static str>,
    pub(super) errors: Vec<Error>,
}

impl ConfigBuilder {
    /// Checks the settings, reads the certificate files that they name, and fills in the defaults.
    pub fn build(self) -> Result<Config> {
        resolve::resolve(&self)
    }

    fn put(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.given.insert(name, name, value.into());
        self
    }

    fn put_millis(self, name: &'static str, time: Duration) -> Self {
        self.put(name, super::given::millis_text(time))
    }

    /// The brokers to ask first, as a comma-separated list of `host:port`. Required.
    pub fn bootstrap_servers(self, list: impl Into<String>) -> Self {
        self.put("bootstrap.servers", list.into())
    }

    /// The name under which brokers log this producer and apply quotas to it.
    pub fn client_id(self, id: impl Into<String>) -> Self {
        self.put("client.id", id.into())
    }

    /// Who must have a batch before it counts as delivered. Less than the default, [`Acks::All`],
    /// turns idempotence off.
    pub fn acks(self, acks: Acks) -> Self {
        self.put("acks", (acks as i16).to_string())
    }

    /// Whether brokers drop the duplicates that retries cause. On by default.
    pub fn idempotence(self, enabled: bool) -> Self {
        self.put("enable.idempotence", enabled.to_string())
    }

    /// How many requests may await a reply on one connection; at most 5 with idempotence.
    pub fn max_in_flight(self, requests: usize) -> Self {
        self.put(
            "max.in.flight.requests.per.connection",
            requests.to_string(),
        )
    }

    /// The most bytes in a batch, before compression. A larger record gets a batch of its own.
    pub fn batch_size(self, bytes: usize) -> Self {
        self.put("batch.size", bytes.to_string())
    }

    /// How long a part-filled batch waits for more records.
    pub fn linger(self, time: Duration) -> Self {
        self.put_millis("linger.ms", time)
    }

    /// The budget for all records that are not yet delivered.
    pub fn buffer_memory(self, bytes: usize) -> Self {
        self.put("buffer.memory", bytes.min(isize::MAX as usize).to_string())
    }

    /// How long a send may wait for metadata and memory.
    pub fn max_block(self, time: Duration) -> Self {
        self.put_millis("max.block.ms", time)
    }

    /// The most bytes of batches in one request, and so the limit on a record's size.
    pub fn max_request_size(self, bytes: usize) -> Self {
        self.put(
            "max.request.size",
            bytes.min(isize::MAX as usize).to_string(),
        )
    }

    /// How long one request waits for its reply before it is tried again.
    pub fn request_timeout(self, time: Duration) -> Self {
        self.put_millis("request.timeout.ms", time)
    }

    /// How long an accepted record may take to be acknowledged, retries included. Zero is no limit.
    pub fn delivery_timeout(self, time: Duration) -> Self {
        self.put_millis("delivery.timeout.ms", time)
    }

    /// How often a batch may be sent again. By default only the delivery timeout limits that.
    pub fn retries(self, count: u32) -> Self {
        self.put("retries", count.to_string())
    }

    /// The wait before a retry, which doubles from `initial` up to `max`.
    pub fn retry_backoff(self, initial: Duration, max: Duration) -> Self {
        self.put_millis("retry.backoff.ms", initial)
            .put_millis("retry.backoff.max.ms", max)
    }

    /// How old metadata may get, and so how soon added partitions are noticed.
    pub fn metadata_max_age(self, time: Duration) -> Self {
        self.put("topic.metadata.refresh.interval.ms", "")
            .put_millis("metadata.max.age.ms", time)
    }

    /// A [`Codec`](crate::record::Codec), or a [`Compression`] with a level. Each codec is a cargo feature.
    pub fn compression(self, compression: impl Into<Compression>) -> Self {
        let Compression { codec, level } = compression.into();
        let level = level.map_or_else(String::new, |level| level.to_string());
        self.put("compression.level", "")
            .put("compression.type", codec.to_string())
            .put(
                resolve::level_key(codec).unwrap_or("compression.level"),
                level,
            )
    }

    /// How many worker threads compress batches.
    pub fn compression_threads(self, count: usize) -> Self {
        self.put("compression.threads", count.to_string())
    }

    /// How keys are mapped to partitions. The default is the Java client's.
    pub fn partitioning(mut self, partitioning: Partitioning) -> Self {
        self.partitioning = Some(partitioning);
        self.put("partitioner", "")
            .put("partitioner.class", "")
            .put("partitioner.ignore.keys", "")
    }

    /// Maps records to partitions with your own [`Partitioner`].
    pub fn partitioner(self, partitioner: impl Partitioner) -> Self {
        self.partitioning(Partitioning::Custom(Arc::new(partitioner)))
    }

    /// Hashes the keys of `topic` over its first `count` partitions, however many it grows to.
    pub fn pin_partitions(self, topic: &str, count: u32) -> Self {
        let name = "partitioner.pinned.partitions";
        let earlier = self.given.get(name).map_or("", |value| value.word());
        let list = format!("{earlier},{topic}:{count}");
        self.put(name, list)
    }

    /// Whether to use TLS, SASL, both or neither. Any other security setting requires it.
    pub fn security_protocol(self, protocol: SecurityProtocol) -> Self {
        self.put("security.protocol", protocol.name())
    }

    /// Trusts the certificates in this PEM file instead of the system's.
    pub fn tls_ca_file(self, path: impl AsRef<Path>) -> Self {
        self.put("ssl.truststore.certificates", "")
            .put("ssl.truststore.location", path.as_ref())
    }

    /// Trusts the certificates in this PEM text instead of the system's.
    pub fn tls_ca_pem(self, pem: impl Into<String>) -> Self {
        self.put("ssl.truststore.location", "")
            .put("ssl.truststore.certificates", pem.into())
    }

    /// Presents a client certificate, from PEM files of its chain and its unencrypted key.
    pub fn tls_identity_files(self, chain: impl AsRef<Path>, key: impl AsRef<Path>) -> Self {
        self.without_identity()
            .put("ssl.certificate.location", chain.as_ref())
            .put("ssl.key.location", key.as_ref())
    }

    /// Presents a client certificate, from the PEM text of its chain and its unencrypted key.
    pub fn tls_identity_pem(self, chain: impl Into<String>, key: impl Into<String>) -> Self {
        self.without_identity()
            .put("ssl.keystore.certificate.chain", chain.into())
            .put("ssl.keystore.key", key.into())
    }

    fn without_identity(self) -> Self {
        self.put("ssl.keystore.location", "")
            .put("ssl.certificate.location", "")
            .put("ssl.key.location", "")
            .put("ssl.keystore.certificate.chain", "")
            .put("ssl.keystore.key", "")
    }

    /// Whether a broker's certificate must name its host. On by default.
    pub fn tls_verify_hostname(self, verify: bool) -> Self {
        let algorithm = if verify { "https" } else { "none" };
        self.put("ssl.endpoint.identification.algorithm", algorithm)
    }

    /// Logs in with SASL PLAIN.
    pub fn sasl_plain(self, username: impl Into<String>, password: impl Into<String>) -> Self {
        self.login("PLAIN", username.into(), password.into())
    }

    /// Logs in with SASL SCRAM.
    pub fn sasl_scram(
        self,
        mechanism: ScramMechanism,
        username: impl Into<String>,
        password: impl Into<String>,
    ) -> Self {
        self.login(mechanism.name(), username.into(), password.into())
    }

    /// Logs in with SASL OAUTHBEARER. `token` is called for each login and may block, so it should
    /// cache a token while that is valid.
    ///
    /// ```
    /// use batchwright::{Config, config::{OAuthToken, SecurityProtocol}};
    ///
    /// let builder = Config::builder()
    ///     .security_protocol(SecurityProtocol::SaslSsl)
    ///     .sasl_oauthbearer(|| {
    ///         let token = std::fs::read_to_string("/var/run/secrets/kafka/token")?;
    ///         Ok(OAuthToken::new(token.trim()))
    ///     });
    /// ```
    pub fn sasl_oauthbearer(
        self,
        token: impl Fn() -> Result<OAuthToken, CallbackError> + Send + Sync + 'static,
    ) -> Self {
        let mut builder = self.login("OAUTHBEARER", String::new(), String::new());
        builder.token_source = Some(TokenSource::new(token));
        builder
    }

    fn login(mut self, mechanism: &str, username: String, password: String) -> Self {
        self.token_source = None;
        self.put("sasl.mechanism", mechanism)
            .put("sasl.jaas.config", "")
            .put("sasl.oauthbearer.token.endpoint.url", "")
            .put("sasl.username", username)
            .put("sasl.password", password)
    }

    /// Keeps batches in this directory while the cluster cannot take them.
    pub fn spool_dir(self, dir: impl AsRef<Path>) -> Self {
        self.put("spool.dir", dir.as_ref())
    }

    /// When the spool's writes are forced to the disk.
    pub fn spool_sync(self, sync: SpoolSync) -> Self {
        match sync {
            SpoolSync::Always => self.put("spool.sync", "always"),
            SpoolSync::Interval(time) => self.put_millis("spool.sync", time),
        }
    }

    /// The most that the spool may hold. Beyond it, sends wait as they do for a full pool.
    pub fn spool_max_bytes(self, bytes: u64) -> Self {
        self.put("spool.max.bytes", bytes.min(i64::MAX as u64).to_string())
    }

    /// The size at which the spool starts a new segment file.
    pub fn spool_segment_bytes(self, bytes: u64) -> Self {
        self.put("spool.segment.bytes", bytes.to_string())
    }

    /// Whether replay may use `sendfile`, as it does by default on plaintext Linux connections.
    pub fn spool_sendfile(self, enabled: bool) -> Self {
        self.put("spool.sendfile", enabled.to_string())
    }
}
