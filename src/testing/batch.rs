//! A batch as a broker reads it.

use bytes::Bytes;
use kafka_protocol::records::{self as kafka, RecordBatchDecoder, RecordBatchEncoder};

use super::cluster::Keep;
use crate::error::{Error, ErrorKind};
use crate::protocol::{ErrorCode, Identity};
use crate::record::{BatchHeader, Codec, DecodedBatch, HEADER_LEN, Stamp};

pub struct Batch {
    pub header: BatchHeader,
    /// `None` if the cluster keeps nothing.
    pub bytes: Option<Bytes>,
    /// The indexes of the records that have no key.
    pub keyless: Vec<i32>,
    /// Empty unless the cluster keeps everything.
    pub values: Vec<Vec<u8>>,
}

impl Batch {
    /// An error is the broker's answer, and the cause in words.
    pub fn decode(bytes: Bytes, keeps: Keep) -> Result<Self, (ErrorCode, String)> {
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
        if header.stamp.producer_id >= 0 && header.stamp.sequence < 0 {
            let cause = "invalid record batch: it has a producer id and no sequence";
            return Err((ErrorCode::INVALID_RECORD, cause.into()));
        }
        let mut batch = Self {
            header,
            bytes: None,
            keyless: Vec::new(),
            values: Vec::new(),
        };
        if keeps == Keep::Nothing {
            return Ok(batch);
        }
        let records = DecodedBatch::new(&header, &bytes[HEADER_LEN..]).map_err(refusal)?;
        let keyless = (0..).zip(records.iter()).filter(|it| it.1.key.is_none());
        batch.keyless = keyless.map(|(index, _)| index).collect();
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
