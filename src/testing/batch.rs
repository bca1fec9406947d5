//! A batch as a broker reads it.

use bytes::Bytes;
use kafka_protocol::records::RecordBatchDecoder;

use super::cluster::Keep;
use crate::error::{Error, ErrorKind};
use crate::protocol::ErrorCode;
use crate::record::{BatchHeader, Codec, DecodedBatch, HEADER_LEN};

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
