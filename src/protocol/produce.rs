//! Produce: framing around batches, and the result for each.

use bytes::Bytes;

use super::api::PRODUCE;
use super::reader::Reader;
use super::writer::Writer;
use super::{Broker, ErrorCode, RequestHeader, TopicId};
use crate::error::Result;

const FIRST_VERSION_BY_ID: i16 = 13;

impl super::Versions {
    /// Whether Produce names a topic by its id, so that no other topic or cluster can take a batch.
    pub fn produces_by_id(&self) -> bool {
        self.produce >= FIRST_VERSION_BY_ID
    }
}

/// One partition's batch, which goes on the wire as `copied` and then `shared`.
pub(crate) struct ProduceBatch<'a, C> {
    pub topic: &'a str,
    pub topic_id: Option<TopicId>,
    pub partition: i32,
    /// The batch's header at the least. It is copied into the framing.
    pub copied: &'a [u8],
    /// Passed through untouched, as a chunk of its own.
    pub shared: Option<C>,
    pub shared_len: usize,
}

/// At most one batch for each partition. `C` is the caller's type for a piece of a frame.
pub(crate) struct ProduceRequest<'a, C> {
    pub transactional_id: Option<&'a str>,
    pub acks: i16,
    pub timeout_ms: i32,
    /// In any order.
    pub batches: Vec<ProduceBatch<'a, C>>,
}

/// The most that a request takes beside its batches and their [`batch_framing_len`].
pub(crate) fn request_framing_len(client_id: &str, transactional_id: Option<&str>) -> usize {
    28 + client_id.len() + transactional_id.map_or(0, |id| id.len() + 2)
}

/// The most that a batch adds to a request beside its own bytes.
pub(crate) fn batch_framing_len(topic: &str) -> usize {
    16 + topic.len().max(16)
}

impl<C: From<Bytes>> ProduceRequest<'_, C> {
    /// The version to send in, given the connection's newest: v13 needs every topic's id.
    pub fn version(&self, newest: i16) -> i16 {
        if self.batches.iter().all(|batch| batch.topic_id.is_some()) {
            newest
        } else {
            newest.min(FIRST_VERSION_BY_ID - 1)
        }
    }

    /// The frame in pieces: framing and shared bodies by turns. All the framing shares one allocation.
    ///
    /// `header.version` must come from [`Self::version`].
    pub fn encode(mut self, header: RequestHeader<'_>) -> Vec<C> {
        debug_assert_eq!(header.version, self.version(header.version));
        self.batches.sort_by_key(|batch| batch.topic);
        let topics = || self.batches.chunk_by(|a, b| a.topic == b.topic);

        let topics_len: usize = topics().map(|of| of[0].topic.len().max(16) + 8).sum();
        let copied_len: usize = self.batches.iter().map(|b| b.copied.len() + 10).sum();
        let mut writer = Writer::new(&PRODUCE, header, 16 + topics_len + copied_len);
        let mut cuts = Vec::new();

        writer.nullable_string(self.transactional_id);
        writer.i16(self.acks);
        writer.i32(self.timeout_ms);
        writer.length(topics().count());
        for batches in topics() {
            match batches[0].topic_id {
                Some(id) if header.version >= FIRST_VERSION_BY_ID => writer.raw(&id.0),
                _ => writer.string(batches[0].topic),
            }
            writer.length(batches.len());
            for batch in batches {
                writer.i32(batch.partition);
                writer.length(batch.copied.len() + batch.shared_len);
                writer.raw(batch.copied);
                cuts.extend(batch.shared.is_some().then(|| writer.position()));
                writer.end_struct();
            }
            writer.end_struct();
        }
        let framing = writer.finish_around(self.batches.iter().map(|b| b.shared_len).sum());

        let mut chunks = Vec::with_capacity(2 * cuts.len() + 1);
        let mut start = 0;
        for (body, cut) in (self.batches.into_iter().filter_map(|it| it.shared)).zip(cuts) {
            chunks.extend([framing.slice(start..cut).into(), body]);
            start = cut;
        }
        if start < framing.len() {
            chunks.push(framing.slice(start..).into());
        }
        chunks
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ProduceResponse<'a> {
    /// Not necessarily in the request's order.
    pub partitions: Vec<PartitionResponse<'a>>,
    pub throttle_ms: i32,
    /// The addresses of the leaders that hints name.
    pub brokers: Vec<Broker>,
}

/// How a reply names a topic: by id from v13.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TopicRef<'a> {
    Name(&'a str),
    Id(TopicId),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PartitionResponse<'a> {
    pub topic: TopicRef<'a>,
    pub partition: i32,
    pub error: ErrorCode,
    pub base_offset: i64,
    /// -1 unless the broker stamps the records itself.
    pub log_append_time: i64,
    pub log_start_offset: i64,
    /// The records that got the batch refused, from v8.
    pub record_errors: Vec<RecordError<'a>>,
    pub error_message: Option<&'a str>,
    /// From v10.
    pub leader_hint: Option<LeaderHint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RecordError<'a> {
    /// The record's place in the batch. Not checked against the batch's size.
    pub index: i32,
    pub message: Option<&'a str>,
}

/// Who leads the partition now, according to a broker that no longer does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LeaderHint {
    pub node_id: i32,
    pub epoch: i32,
}

impl<'a> ProduceResponse<'a> {
    pub fn decode(frame: &'a [u8], version: i16) -> Result<Self> {
        let mut reader = Reader::new(&PRODUCE, version, frame)?;
        let mut partitions = Vec::new();
        for _ in 0..reader.length()? {
            let topic = match version {
                FIRST_VERSION_BY_ID.. => TopicRef::Id(TopicId(reader.fixed()?)),
                _ => TopicRef::Name(reader.string()?),
            };
            for _ in 0..reader.length()? {
                partitions.push(PartitionResponse::decode(&mut reader, topic)?);
            }
            reader.end_struct()?;
        }
        let throttle_ms = reader.i32()?;
        let mut brokers = Vec::new();
        reader.end_struct_with(|tag, field| {
            if tag == 0 && version >= 10 {
                brokers = field.array(Broker::decode)?;
            }
            Ok(())
        })?;
        Ok(Self {
            partitions,
            throttle_ms,
            brokers,
        })
    }
}

impl<'a> PartitionResponse<'a> {
    fn decode(reader: &mut Reader<'a>, topic: TopicRef<'a>) -> Result<Self> {
        let mut response = Self {
            topic,
            partition: reader.i32()?,
            error: reader.error_code()?,
            base_offset: reader.i64()?,
            log_append_time: reader.i64()?,
            log_start_offset: reader.i64()?,
            record_errors: Vec::new(),
            error_message: None,
            leader_hint: None,
        };
        if reader.version() >= 8 {
            response.record_errors = reader.array(|reader| {
                let (index, message) = (reader.i32()?, reader.nullable_string()?);
                reader.end_struct()?;
                Ok(RecordError { index, message })
            })?;
            response.error_message = reader.nullable_string()?;
        }
        reader.end_struct_with(|tag, field| {
            if tag == 0 && field.version() >= 10 {
                let (node_id, epoch) = (field.i32()?, field.i32()?);
                response.leader_hint =
                    (node_id >= 0 && epoch >= 0).then_some(LeaderHint { node_id, epoch });
            }
            Ok(())
        })?;
        Ok(response)
    }
}
