//! A batch as a broker reads it.

use std::collections::btree_map::{BTreeMap, Entry};

use bytes::Bytes;
use kafka_protocol::records::{self as kafka, RecordBatchDecoder, RecordBatchEncoder};

use crate::error::{Error, ErrorKind};
use crate::protocol::{ErrorCode, Identity};
use crate::record::{BatchHeader, Codec, DecodedBatch, HEADER_LEN, Stamp};

/// How much the cluster remembers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Keep {
    /// Also each earlier view, request and value, for the simulation to check.
    Everything,
    Records,
    /// Only offsets and sequences. Records are not even decoded.
    Nothing,
}

/// The low byte of a header's attributes, and the bit in it that only a broker may set.
const ATTRIBUTES_AT: usize = 22;
const CONTROL: u8 = 0x20;

pub struct ReceivedBatch {
    pub header: BatchHeader,
    /// `None` if the cluster keeps nothing.
    pub bytes: Option<Bytes>,
    /// The indexes of the records that have no key.
    pub keyless: Vec<i32>,
    /// Likewise, of those whose timestamp is too far ahead.
    pub mistimed: Vec<i32>,
    /// Empty unless the cluster keeps everything.
    pub values: Vec<Vec<u8>>,
}

impl ReceivedBatch {
    /// An error is the broker's answer, and the cause in words.
    pub fn decode(
        bytes: Bytes,
        keeps: Keep,
        latest_timestamp: i64,
    ) -> Result<Self, (ErrorCode, String)> {
        let refusal = |error: Error| match error.kind() {
            // The codec's feature is off.
            ErrorKind::Config => (ErrorCode::UNSUPPORTED_COMPRESSION_TYPE, error.to_string()),
            _ => (ErrorCode::INVALID_RECORD, error.to_string()),
        };
        let header = BatchHeader::verify(&bytes).map_err(|error| {
            // Only a wrong checksum may be damage on the way.
            match BatchHeader::parse(&bytes) {
                Ok((header, _)) if HEADER_LEN + header.body_len == bytes.len() => {
                    (ErrorCode::CORRUPT_MESSAGE, error.to_string())
                }
                _ => refusal(error),
            }
        })?;
        let (stamp, attributes) = (header.stamp, bytes[ATTRIBUTES_AT]);
        let flaws = [
            (bytes[..8] != [0; 8], "its base offset is not 0"),
            (attributes & CONTROL != 0, "it is a control batch"),
            (
                stamp.producer_id >= 0 && stamp.sequence < 0,
                "it has a producer id and no sequence",
            ),
        ];
        if let Some((_, flaw)) = flaws.iter().find(|it| it.0) {
            return Err((
                ErrorCode::INVALID_RECORD,
                format!("invalid record batch: {flaw}"),
            ));
        }
        let mut batch = Self {
            header,
            bytes: None,
            keyless: Vec::new(),
            mistimed: Vec::new(),
            values: Vec::new(),
        };
        if keeps == Keep::Nothing {
            return Ok(batch);
        }
        let records = DecodedBatch::new(&header, &bytes[HEADER_LEN..]).map_err(refusal)?;
        for (index, record) in (0..).zip(records.iter()) {
            if record.key.is_none() {
                batch.keyless.push(index);
            }
            if record.timestamp > latest_timestamp {
                batch.mistimed.push(index);
            }
        }
        batch.values = match (keeps, header.codec) {
            // By an independent decoder, which is built without codecs.
            (Keep::Everything, Codec::None) => {
                let set = RecordBatchDecoder::decode(&mut bytes.clone())
                    .map_err(|cause| (ErrorCode::INVALID_RECORD, cause.to_string()))?;
                let values = set.records.into_iter().map(|it| it.value);
                values.map(|it| it.unwrap_or_default().into()).collect()
            }
            (Keep::Everything, _) => {
                let values = records.iter().map(|it| it.value);
                values.map(|it| it.unwrap_or_default().into()).collect()
            }
            _ => Vec::new(),
        };
        batch.bytes = Some(bytes);
        Ok(batch)
    }

    /// The error and the records to blame for it, if there are any.
    pub fn culprits(&self, needs_keys: bool) -> Option<(ErrorCode, BTreeMap<i32, &'static str>)> {
        let keyless = if needs_keys { &self.keyless[..] } else { &[] };
        let mut culprits = BTreeMap::new();
        let mut code = ErrorCode::INVALID_RECORD;
        culprits.extend(
            keyless
                .iter()
                .map(|it| (*it, "a compacted topic needs a key")),
        );
        // Kafka names each record's first fault, and one bad timestamp decides the code.
        for index in &self.mistimed {
            if let Entry::Vacant(entry) = culprits.entry(*index) {
                entry.insert("its timestamp is more than an hour ahead");
                code = ErrorCode::INVALID_TIMESTAMP;
            }
        }
        (!culprits.is_empty()).then_some((code, culprits))
    }
}

/// The control batch that ends a transaction in a partition.
pub fn marker(identity: Identity, commit: bool, timestamp: i64) -> (BatchHeader, Bytes) {
    let Identity { producer_id, epoch } = identity;
    let record = kafka::Record {
        transactional: true,
        control: true,
        delete_horizon: false,
        partition_leader_epoch: -1,
        producer_id,
        producer_epoch: epoch,
        timestamp_type: kafka::TimestampType::Creation,
        offset: 0,
        sequence: -1,
        timestamp,
        // Each starts with its version. The value is the coordinator's epoch.
        key: Some(vec![0, 0, 0, commit.into()].into()),
        value: Some(vec![0; 6].into()),
        headers: Default::default(),
    };
    let options = kafka::RecordEncodeOptions {
        version: 2,
        compression: kafka::Compression::None,
    };
    let mut bytes = bytes::BytesMut::new();
    RecordBatchEncoder::encode(&mut bytes, [&record], &options).expect("it is a valid record");
    let header = BatchHeader {
        codec: Codec::None,
        record_count: 1,
        base_timestamp: timestamp,
        max_timestamp: timestamp,
        stamp: Stamp {
            producer_id,
            epoch,
            sequence: -1,
            transactional: true,
        },
        body_len: bytes.len() - HEADER_LEN,
    };
    (header, bytes.freeze())
}
