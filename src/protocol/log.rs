//! ListOffsets and Fetch: just enough to find a producer's own batches.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use bytes::{Buf, Bytes};

use super::api::{FETCH, LIST_OFFSETS};
use super::reader::Reader;
use super::writer::Writer;
use super::{ErrorCode, RequestHeader};
use crate::error::Result;
use crate::record::{HEADER_LEN, Stamp};

const READ_UNCOMMITTED: u8 = 0;
const TRANSACTIONAL: u16 = 0x10;
const LOG_APPEND_TIME: u16 = 0x08;

/// The timestamps that stand for a log's two ends.
pub(crate) const LOG_END: i64 = -1;
pub(crate) const LOG_START: i64 = -2;

/// A partition to ask about. A broker in another leader epoch refuses.
#[derive(Clone, Copy)]
pub(crate) struct LogPartition<'a> {
    pub topic: &'a str,
    pub index: i32,
    pub leader_epoch: Option<i32>,
    /// The timestamp to look up, or the offset to read from.
    pub position: i64,
}

/// How much of a log counts. The values are the replica ids on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LogExtent {
    /// Up to the high watermark, as for a consumer.
    Replicated = -1,
    /// Kafka tells its "debugging replica" of the rest too.
    Whole = -2,
}

/// Each topic's partitions should be neighbours.
pub(crate) struct ListOffsetsRequest<'a> {
    pub partitions: &'a [LogPartition<'a>],
    pub extent: LogExtent,
}

impl ListOffsetsRequest<'_> {
    pub fn encode(&self, header: RequestHeader<'_>) -> Bytes {
        let mut writer = Writer::new(&LIST_OFFSETS, header, 64 * self.partitions.len());
        writer.i32(self.extent as i32);
        if header.version >= 2 {
            writer.raw(&[READ_UNCOMMITTED]);
        }
        let write = |writer: &mut Writer, it: &LogPartition<'_>| {
            writer.i32(it.index);
            if header.version >= 4 {
                writer.i32(it.leader_epoch.unwrap_or(-1));
            }
            writer.i64(it.position);
        };
        writer.by_topic(self.partitions, |it| it.topic, write);
        writer.finish()
    }
}

/// The broker fills its reply in the order of the partitions.
pub(crate) struct FetchRequest<'a> {
    pub partitions: &'a [LogPartition<'a>],
    /// A first batch comes whole, however large.
    pub max_bytes: i32,
    /// Kafka 3.6 and 3.7 give a read from tiered storage only this long.
    pub max_wait_ms: i32,
}

impl FetchRequest<'_> {
    pub fn encode(&self, header: RequestHeader<'_>) -> Bytes {
        let mut writer = Writer::new(&FETCH, header, 32 + 64 * self.partitions.len());
        writer.i32(LogExtent::Replicated as i32);
        writer.i32(self.max_wait_ms);
        writer.i32(1); // fewest bytes
        writer.i32(self.max_bytes);
        writer.raw(&[READ_UNCOMMITTED]);
        if header.version >= 7 {
            writer.i32(0); // no session,
            writer.i32(-1); // and none is wanted
        }
        let write = |writer: &mut Writer, it: &LogPartition<'_>| {
            writer.i32(it.index);
            if header.version >= 9 {
                writer.i32(it.leader_epoch.unwrap_or(-1));
            }
            writer.i64(it.position);
            if header.version >= 5 {
                writer.i64(-1); // a follower's log start
            }
            writer.i32(self.max_bytes);
        };
        writer.by_topic(self.partitions, |it| it.topic, write);
        if header.version >= 7 {
            writer.length(0); // topics to drop from the session
        }
        writer.finish()
    }
}

/// What a broker says of one partition's log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum LogAnswer {
    /// -1 if no record has such a timestamp.
    Offset(i64),
    /// In the log's order, and all below the high watermark. None if the reply had no room for them.
    Batches {
        batches: Vec<LoggedBatch>,
        high_watermark: i64,
    },
    /// A quota has left the whole reply empty.
    Throttled,
    Refused(ErrorCode),
}

/// The reply to ListOffsets or to Fetch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct LogResponse<'a> {
    pub throttle_ms: i32,
    /// About the whole reply.
    error: ErrorCode,
    pub answers: BTreeMap<(&'a str, i32), LogAnswer>,
}

impl<'a> LogResponse<'a> {
    pub fn of_list_offsets(frame: &'a [u8], version: i16) -> Result<Self> {
        let mut reader = Reader::new(&LIST_OFFSETS, version, frame)?;
        let throttle_ms = if version >= 2 { reader.i32()? } else { 0 };
        Self::decode(reader, throttle_ms, ErrorCode::NONE, |reader| {
            let (_timestamp, offset) = (reader.i64()?, reader.i64()?);
            if version >= 4 {
                let _leader_epoch = reader.i32()?;
            }
            Ok(LogAnswer::Offset(offset))
        })
    }

    pub fn of_fetch(frame: &'a [u8], version: i16) -> Result<Self> {
        let mut reader = Reader::new(&FETCH, version, frame)?;
        let (throttle_ms, mut error) = (reader.i32()?, ErrorCode::NONE);
        if version >= 7 {
            (error, _) = (reader.error_code()?, reader.i32()?);
        }
        Self::decode(reader, throttle_ms, error, |reader| {
            let (high_watermark, _last_stable) = (reader.i64()?, reader.i64()?);
            if version >= 5 {
                let _log_start = reader.i64()?;
            }
            reader.array(Reader::fixed::<16>)?; // aborted transactions
            let records = reader.length().and_then(|len| reader.take(len))?;
            Ok(LogAnswer::Batches {
                batches: LoggedBatch::decode_all(records),
                high_watermark,
            })
        })
    }

    /// `rest` reads what follows a partition's error code.
    fn decode(
        mut reader: Reader<'a>,
        throttle_ms: i32,
        error: ErrorCode,
        rest: impl Fn(&mut Reader<'a>) -> Result<LogAnswer>,
    ) -> Result<Self> {
        let mut answers = BTreeMap::new();
        for _ in 0..reader.length()? {
            let topic = reader.string()?;
            for _ in 0..reader.length()? {
                let (index, code) = (reader.i32()?, reader.error_code()?);
                let answer = match (rest(&mut reader)?, code) {
                    (answer, ErrorCode::NONE) => answer,
                    _ => LogAnswer::Refused(code),
                };
                answers.insert((topic, index), answer);
            }
        }
        Ok(Self {
            throttle_ms,
            error,
            answers,
        })
    }

    /// For a partition that was asked about.
    pub fn answer(&self, topic: &str, index: i32) -> LogAnswer {
        match (self.answers.get(&(topic, index)), self.error) {
            (Some(answer), ErrorCode::NONE) => answer.clone(),
            (None, ErrorCode::NONE) if self.throttle_ms > 0 => LogAnswer::Throttled,
            (None, ErrorCode::NONE) => LogAnswer::Refused(ErrorCode::UNKNOWN_SERVER_ERROR),
            (_, code) => LogAnswer::Refused(code),
        }
    }
}

/// A batch's header, as the broker has stored it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct LoggedBatch {
    pub offset: i64,
    /// The offsets that it spans, which are also its sequence numbers.
    pub records: u32,
    pub stamp: Stamp,
    pub log_append_time: Option<i64>,
    /// From its first record's timestamp to its largest, as the writer gave them. All, if unknown.
    pub timestamps: RangeInclusive<i64>,
}

impl LoggedBatch {
    fn decode_all(mut rest: &[u8]) -> Vec<Self> {
        let mut batches = Vec::new();
        // The last batch may be cut short by the size limit.
        while let Some(mut prefix) = rest.get(..12)
            && let (offset, len) = (prefix.get_i64(), prefix.get_u32() as usize)
            && let Some(batch) = rest.split_off(..len.saturating_add(12))
        {
            batches.push(Self::decode(offset, batch));
        }
        batches
    }

    fn decode(offset: i64, batch: &[u8]) -> Self {
        // An older message format has no producer, and gives the offset of its last record.
        let mut logged = Self {
            offset,
            records: 1,
            stamp: Stamp::NONE,
            log_append_time: None,
            timestamps: i64::MIN..=i64::MAX,
        };
        let Some(mut header) = batch.get(21..HEADER_LEN).filter(|_| batch[16] == 2) else {
            return logged;
        };
        let (attributes, last_offset_delta) = (header.get_u16(), header.get_u32());
        let (base_timestamp, max_timestamp) = (header.get_i64(), header.get_i64());
        logged.records = last_offset_delta.saturating_add(1);
        logged.stamp = Stamp {
            producer_id: header.get_i64(),
            epoch: header.get_i16(),
            sequence: header.get_i32(),
            transactional: attributes & TRANSACTIONAL != 0,
        };
        match attributes & LOG_APPEND_TIME {
            0 => logged.timestamps = base_timestamp..=max_timestamp,
            _ => logged.log_append_time = Some(max_timestamp),
        }
        logged
    }
}
