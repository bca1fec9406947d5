//! InitProducerId: a fresh identity for an idempotent producer.

use bytes::Bytes;

use super::api::INIT_PRODUCER_ID;
use super::reader::Reader;
use super::writer::Writer;
use super::{ErrorCode, RequestHeader};
use crate::error::Result;

/// Asks for a new producer id, outside any transaction.
pub(crate) struct InitProducerIdRequest;

impl InitProducerIdRequest {
    pub fn encode(header: RequestHeader<'_>) -> Bytes {
        let mut writer = Writer::new(&INIT_PRODUCER_ID, header, 20);
        writer.null_string(); // transactional id
        writer.i32(i32::MAX); // transaction timeout
        if header.version >= 3 {
            writer.i64(-1); // current producer id
            writer.i16(-1); // current epoch
        }
        writer.finish()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct InitProducerIdResponse {
    pub throttle_ms: i32,
    pub error: ErrorCode,
    pub producer_id: i64,
    pub producer_epoch: i16,
}

impl InitProducerIdResponse {
    pub fn decode(frame: &[u8], version: i16) -> Result<Self> {
        let mut reader = Reader::new(&INIT_PRODUCER_ID, version, frame)?;
        let response = Self {
            throttle_ms: reader.i32()?,
            error: reader.error_code()?,
            producer_id: reader.i64()?,
            producer_epoch: reader.i16()?,
        };
        reader.end_struct()?;
        Ok(response)
    }
}
