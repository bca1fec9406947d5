//! ApiVersions: agreeing with a broker on the version of each request.

use std::ops::RangeInclusive;

use bytes::Bytes;

use super::api::{self, API_VERSIONS, Api};
use super::reader::Reader;
use super::writer::Writer;
use super::{ErrorCode, FeatureLevel, RequestHeader, TransactionVersions, Versions};
use crate::error::{Error, ErrorKind, Result};

/// The first request on every connection.
pub(crate) struct ApiVersionsRequest;

impl ApiVersionsRequest {
    /// The version to try first.
    pub const NEWEST: i16 = *API_VERSIONS.versions.end();

    pub fn encode(header: RequestHeader<'_>) -> Bytes {
        start(&API_VERSIONS, header).finish()
    }
}

fn start(api: &Api, header: RequestHeader<'_>) -> Writer {
    let mut writer = Writer::new(api, header, 64);
    if header.version >= 3 {
        writer.string(env!("CARGO_PKG_NAME"));
        writer.string(env!("CARGO_PKG_VERSION"));
    }
    writer
}

/// Asks a broker whether it is this one.
pub(crate) struct BrokerCheck<'a> {
    pub cluster_id: &'a str,
    pub node_id: i32,
}

impl BrokerCheck<'_> {
    pub fn encode(&self, header: RequestHeader<'_>) -> Bytes {
        let mut writer = start(&api::BROKER_CHECK, header);
        writer.string(self.cluster_id);
        writer.i32(self.node_id);
        writer.finish()
    }

    /// Whether the broker says that it is another.
    pub fn is_denied(frame: &[u8], version: i16) -> Result<bool> {
        let mut reader = Reader::with_untagged_header(&api::BROKER_CHECK, version, frame)?;
        Ok(reader.error_code()? == ErrorCode::REBOOTSTRAP_REQUIRED)
    }
}

/// What an ApiVersions reply leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Negotiation {
    Agreed(Versions),
    /// Ask again on the same connection in this version, which is always an older one.
    AskAgain(i16),
}

impl Negotiation {
    /// Fails if the reply is malformed or the broker is too old to produce to.
    pub fn decode(frame: &[u8], version: i16) -> Result<Self> {
        // A refusal has the layout of version 0, whichever version was asked in.
        let mut refusal = Reader::with_untagged_header(&API_VERSIONS, 0, frame)?;
        match refusal.error_code()? {
            ErrorCode::NONE => {}
            ErrorCode::UNSUPPORTED_VERSION if version > 0 => {
                let newest = Offer::decode(&mut refusal)
                    .and_then(|offer| offer.choose(&API_VERSIONS))
                    .ok();
                let older = newest.filter(|&newest| newest < version);
                return Ok(Self::AskAgain(older.unwrap_or(0)));
            }
            code => {
                let message = format!("the broker refused ApiVersions v{version} with {code}");
                return Err(Error::new(ErrorKind::Protocol, message).with_broker_code(code.0));
            }
        }

        let mut reader = Reader::with_untagged_header(&API_VERSIONS, version, frame)?;
        reader.error_code()?;
        let offer = Offer::decode(&mut reader)?;
        if version >= 1 {
            let _throttle_ms = reader.i32()?;
        }
        let feature = transaction_feature(&mut reader)?;
        Ok(Self::Agreed(Versions {
            produce: offer.choose(&api::PRODUCE)?,
            metadata: offer.choose(&api::METADATA)?,
            init_producer_id: offer.choose(&api::INIT_PRODUCER_ID).ok(),
            fetch: offer.choose(&api::FETCH).ok(),
            list_offsets: offer.choose(&api::LIST_OFFSETS).ok(),
            broker_check: offer.choose(&api::BROKER_CHECK).ok(),
            sasl_handshake: offer.choose(&api::SASL_HANDSHAKE).ok(),
            sasl_authenticate: offer.choose(&api::SASL_AUTHENTICATE).ok(),
            transactions: offer.transactions(feature).ok(),
        }))
    }
}

/// Reads the tagged fields that end the reply.
fn transaction_feature(reader: &mut Reader<'_>) -> Result<FeatureLevel> {
    let mut feature = FeatureLevel::UNKNOWN;
    reader.end_struct_with(|tag, field| {
        match tag {
            1 => feature.epoch = field.i64()?,
            2 => {
                for _ in 0..field.length()? {
                    let (name, level, _lowest) = (field.string()?, field.i16()?, field.i16()?);
                    field.end_struct()?;
                    if name == "transaction.version" {
                        feature.level = level;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(feature)
}

/// The versions that a broker speaks, by API key.
struct Offer(Vec<(i16, RangeInclusive<i16>)>);

impl Offer {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let ranges = reader.array(|reader| {
            let range = (reader.i16()?, reader.i16()?..=reader.i16()?);
            reader.end_struct()?;
            Ok(range)
        });
        ranges.map(Self)
    }

    fn transactions(&self, feature: FeatureLevel) -> Result<TransactionVersions> {
        Ok(TransactionVersions {
            find_coordinator: self.choose(&api::FIND_COORDINATOR)?,
            add_partitions_to_txn: self.choose(&api::ADD_PARTITIONS_TO_TXN)?,
            add_offsets_to_txn: self.choose(&api::ADD_OFFSETS_TO_TXN)?,
            end_txn: self.choose(&api::END_TXN)?,
            txn_offset_commit: self.choose(&api::TXN_OFFSET_COMMIT)?,
            feature,
        })
    }

    fn choose(&self, api: &Api) -> Result<i16> {
        let (name, ours) = (api.name, &api.versions);
        let Some((_, theirs)) = self.0.iter().find(|(key, _)| *key == api.key) else {
            let message =
                format!("the peer takes no {name} requests; is this port a controller's listener?");
            return Err(Error::new(ErrorKind::Protocol, message));
        };
        let newest = *ours.end().min(theirs.end());
        if ours.contains(&newest) && theirs.contains(&newest) {
            return Ok(newest);
        }
        let message = format!(
            "the broker speaks {name} v{} to v{}, and this client v{} to v{} (Kafka 2.1 or later)",
            theirs.start(),
            theirs.end(),
            ours.start(),
            ours.end(),
        );
        Err(Error::new(ErrorKind::Protocol, message))
    }
}
