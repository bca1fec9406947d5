//! ListOffsets and Fetch, for one partition: just enough to find a producer's own batches.

use bytes::{Buf, Bytes};

use super::api::{FETCH, LIST_OFFSETS};
use super::reader::Reader;
use super::writer::Writer;
use super::{ErrorCode, RequestHeader};
use crate::error::Result;
use crate::record::{HEADER_LEN, Stamp};

const CONSUMER: i32 = -1;
/// Kafka tells this "replica" where the log ends, and a consumer only the high watermark.
const DEBUGGING_REPLICA: i32 = -2;
const READ_UNCOMMITTED: u8 = 0;
/// A broker sends a first batch whole, however large.
const FETCH_BYTES: i32 = 1 << 20;
const TRANSACTIONAL: u16 = 0x10;
const LOG_APPEND_TIME: u16 = 0x08;

/// The partition to ask about. A broker in another leader epoch refuses.
#[derive(Clone, Copy)]
pub(crate) struct LogPartition<'a> {
    pub topic: &'a str,
    pub index: i32,
    pub leader_epoch: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OffsetQuery {
    /// Past the last record, replicated or not.
    LogEnd,
    /// The first record with this timestamp or a later one.
    Timestamp(i64),
}

impl LogPartition<'_> {
    pub const LIST_OFFSETS_VERSION: i16 = *LIST_OFFSETS.versions.end();
    pub const FETCH_VERSION: i16 = *FETCH.versions.end();

    pub fn list_offsets(self, header: RequestHeader<'_>, query: OffsetQuery) -> Bytes {
        let (replica, timestamp) = match query {
            OffsetQuery::LogEnd => (DEBUGGING_REPLICA, -1),
            OffsetQuery::Timestamp(timestamp) => (CONSUMER, timestamp),
        };
        let mut writer = Writer::new(&LIST_OFFSETS, header, 32 + self.topic.len());
        writer.i32(replica);
        writer.raw(&[READ_UNCOMMITTED]);
        self.write(&mut writer);
        writer.i64(timestamp);
        writer.finish()
    }

    /// The broker answers at once, so that the requests behind this one are not held up.
    pub fn fetch(self, header: RequestHeader<'_>, offset: i64) -> Bytes {
        let mut writer = Writer::new(&FETCH, header, 68 + self.topic.len());
        writer.i32(CONSUMER);
        writer.i32(0); // longest wait
        writer.i32(0); // fewest bytes
        writer.i32(FETCH_BYTES);
        writer.raw(&[READ_UNCOMMITTED]);
        writer.i32(0); // no session,
        writer.i32(-1); // and none is wanted
        self.write(&mut writer);
        writer.i64(offset);
        writer.i64(-1); // a follower's log start
        writer.i32(FETCH_BYTES);
        writer.length(0); // topics to drop from the session
        writer.finish()
    }

    fn write(self, writer: &mut Writer) {
        writer.length(1);
        writer.string(self.topic);
        writer.length(1);
        writer.i32(self.index);
        writer.i32(self.leader_epoch.unwrap_or(-1));
    }
}

/// Steps to the error code of the one partition that was asked about, and reads it.
fn partition_error(reader: &mut Reader<'_>) -> Result<ErrorCode> {
    let (topics, _name, partitions) = (reader.length()?, reader.string()?, reader.length()?);
    if (topics, partitions) != (1, 1) {
        return Err(reader.malformed("is not about one partition"));
    }
    let _index = reader.i32()?;
    reader.error_code()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ListOffsetsResponse {
    pub throttle_ms: i32,
    /// -1 if no record has such a timestamp.
    pub offset: Result<i64, ErrorCode>,
}

impl ListOffsetsResponse {
    pub fn decode(frame: &[u8], version: i16) -> Result<Self> {
        let mut reader = Reader::new(&LIST_OFFSETS, version, frame)?;
        let (throttle_ms, error) = (reader.i32()?, partition_error(&mut reader)?);
        let (_timestamp, offset, _leader_epoch) = (reader.i64()?, reader.i64()?, reader.i32()?);
        Ok(Self {
            throttle_ms,
            offset: (error == ErrorCode::NONE).then_some(offset).ok_or(error),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct FetchResponse {
    pub throttle_ms: i32,
    /// In the log's order, and all below the high watermark.
    pub batches: Result<Vec<LoggedBatch>, ErrorCode>,
}

/// A batch's header, as the broker has stored it. Compaction changes none of these fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LoggedBatch {
    pub offset: i64,
    /// The offsets that it spans, which are also its sequence numbers.
    pub records: u32,
    pub stamp: Stamp,
    pub log_append_time: Option<i64>,
}

impl FetchResponse {
    pub fn decode(frame: &[u8], version: i16) -> Result<Self> {
        let mut reader = Reader::new(&FETCH, version, frame)?;
        let (throttle_ms, error, _session) = (reader.i32()?, reader.error_code()?, reader.i32()?);
        let error = match error {
            ErrorCode::NONE => partition_error(&mut reader)?,
            error => error,
        };
        let batches = match error {
            ErrorCode::NONE => Ok(Self::batches(&mut reader)?),
            error => Err(error),
        };
        Ok(Self {
            throttle_ms,
            batches,
        })
    }

    fn batches(reader: &mut Reader<'_>) -> Result<Vec<LoggedBatch>> {
        reader.fixed::<24>()?; // high watermark, last stable offset, log start
        reader.array(Reader::fixed::<16>)?; // aborted transactions
        let mut rest = reader.length().and_then(|len| reader.take(len))?;
        let mut batches = Vec::new();
        // The last batch may be cut short by the size limit.
        while let Some(mut prefix) = rest.get(..12)
            && let (offset, len) = (prefix.get_i64(), prefix.get_u32() as usize)
            && let Some(batch) = rest.split_off(..len.saturating_add(12))
        {
            batches.push(LoggedBatch::decode(offset, batch));
        }
        Ok(batches)
    }
}

impl LoggedBatch {
    fn decode(offset: i64, batch: &[u8]) -> Self {
        // An older message format has no producer, and gives the offset of its last record.
        let Some(mut header) = batch.get(21..HEADER_LEN).filter(|_| batch[16] == 2) else {
            return Self {
                offset,
                records: 1,
                stamp: Stamp::NONE,
                log_append_time: None,
            };
        };
        let (attributes, last_offset_delta) = (header.get_u16(), header.get_u32());
        let (_base_timestamp, max_timestamp) = (header.get_i64(), header.get_i64());
        Self {
            offset,
            records: last_offset_delta.saturating_add(1),
            stamp: Stamp {
                producer_id: header.get_i64(),
                epoch: header.get_i16(),
                sequence: header.get_i32(),
                transactional: attributes & TRANSACTIONAL != 0,
            },
            log_append_time: (attributes & LOG_APPEND_TIME != 0).then_some(max_timestamp),
        }
    }
}
