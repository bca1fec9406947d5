//! The requests that this crate speaks, and in which versions.

use std::ops::RangeInclusive;

/// One kind of request.
#[derive(Debug)]
pub(super) struct Api {
    pub name: &'static str,
    pub key: i16,
    pub versions: RangeInclusive<i16>,
    /// The first version with varint lengths and tagged fields.
    pub flexible_from: i16,
}

impl Api {
    const fn new(
        name: &'static str,
        key: i16,
        versions: RangeInclusive<i16>,
        flexible_from: i16,
    ) -> Self {
        Self {
            name,
            key,
            versions,
            flexible_from,
        }
    }
}

// Each range starts at the newest version of Kafka 2.1, but Azure's emulator needs an older Metadata.
pub(super) const PRODUCE: Api = Api::new("Produce", 0, 7..=13, 9);
pub(super) const METADATA: Api = Api::new("Metadata", 3, 4..=13, 9);
// Up to these versions only a leader answers a consumer. Azure Event Hubs needs the older ones.
pub(super) const FETCH: Api = Api::new("Fetch", 1, 4..=10, 12);
pub(super) const LIST_OFFSETS: Api = Api::new("ListOffsets", 2, 1..=4, 6);
pub(super) const INIT_PRODUCER_ID: Api = Api::new("InitProducerId", 22, 1..=5, 2);
// Later versions of these two are for asking about many keys at once, and for brokers.
pub(super) const FIND_COORDINATOR: Api = Api::new("FindCoordinator", 10, 2..=3, 3);
pub(super) const ADD_PARTITIONS_TO_TXN: Api = Api::new("AddPartitionsToTxn", 24, 1..=3, 3);
pub(super) const ADD_OFFSETS_TO_TXN: Api = Api::new("AddOffsetsToTxn", 25, 1..=4, 3);
pub(super) const END_TXN: Api = Api::new("EndTxn", 26, 1..=5, 3);
pub(super) const TXN_OFFSET_COMMIT: Api = Api::new("TxnOffsetCommit", 28, 2..=5, 3);
pub(super) const SASL_HANDSHAKE: Api = Api::new("SaslHandshake", 17, 1..=1, i16::MAX);
pub(super) const SASL_AUTHENTICATE: Api = Api::new("SaslAuthenticate", 36, 0..=2, 2);
// The exception: any broker, however old, must be able to say what it speaks.
pub(super) const API_VERSIONS: Api = Api::new("ApiVersions", 18, 0..=4, 3);
// The version in which a client can say which broker it means (KIP-1242).
pub(super) const BROKER_CHECK: Api = Api::new("ApiVersions", 18, 5..=5, 3);

/// The newest version of each request that both this crate and one broker speak.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Versions {
    pub produce: i16,
    pub metadata: i16,
    /// `None` on a Kafka-like service with no idempotence.
    pub init_producer_id: Option<i16>,
    pub fetch: Option<i16>,
    pub list_offsets: Option<i16>,
    pub broker_check: Option<i16>,
    pub sasl_handshake: Option<i16>,
    pub sasl_authenticate: Option<i16>,
    /// `None` on a Kafka-like service with no transactions.
    pub transactions: Option<TransactionVersions>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TransactionVersions {
    pub find_coordinator: i16,
    pub add_partitions_to_txn: i16,
    pub add_offsets_to_txn: i16,
    pub end_txn: i16,
    pub txn_offset_commit: i16,
    /// The cluster's `transaction.version`, as this broker knew it.
    pub feature: FeatureLevel,
}

/// A setting of the whole cluster. Of two, the greater is the more recent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FeatureLevel {
    pub epoch: i64,
    pub level: i16,
}

impl FeatureLevel {
    pub const UNKNOWN: Self = Self {
        epoch: -1,
        level: 0,
    };
}

/// What starts every request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RequestHeader<'a> {
    pub version: i16,
    pub correlation_id: i32,
    pub client_id: &'a str,
}
