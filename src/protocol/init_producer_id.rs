//! InitProducerId: a fresh identity for an idempotent or transactional producer.

use bytes::Bytes;

use super::api::INIT_PRODUCER_ID;
use super::reader::Reader;
use super::writer::Writer;
use super::{ErrorCode, RequestHeader};
use crate::error::Result;

pub(crate) struct InitProducerIdRequest<'a> {
    pub transactional_id: Option<&'a str>,
    pub timeout_ms: i32,
    /// The producer id and epoch to be replaced. Without them, any other holder is fenced.
    pub current: Option<(i64, i16)>,
}

impl InitProducerIdRequest<'_> {
    /// Asks for a new producer id, outside any transaction.
    pub const IDEMPOTENT: Self = Self {
        transactional_id: None,
        timeout_ms: i32::MAX,
        current: None,
    };
    pub(super) const FIRST_WITH_IDENTITY: i16 = 3;

    pub fn encode(&self, header: RequestHeader<'_>) -> Bytes {
        let mut writer = Writer::new(&INIT_PRODUCER_ID, header, 20);
        writer.nullable_string(self.transactional_id);
        writer.i32(self.timeout_ms);
        if header.version >= Self::FIRST_WITH_IDENTITY {
            let (producer_id, epoch) = self.current.unwrap_or((-1, -1));
            writer.i64(producer_id);
            writer.i16(epoch);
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
