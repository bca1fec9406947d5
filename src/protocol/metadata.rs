//! Metadata: the brokers, and the leader of each partition.

use bytes::Bytes;

use super::api::METADATA;
use super::reader::Reader;
use super::writer::Writer;
use super::{ErrorCode, RequestHeader};
use crate::error::Result;

/// Tells a topic from an earlier one of the same name. Never all zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TopicId(pub [u8; 16]);

impl super::Versions {
    pub fn shows_topic_ids(&self) -> bool {
        self.metadata >= 10
    }
}

/// Asks about the named topics; with none, only about the brokers.
pub(crate) struct MetadataRequest<'a> {
    pub topics: &'a [&'a str],
    pub allow_auto_create: bool,
}

impl MetadataRequest<'_> {
    pub fn encode(&self, header: RequestHeader<'_>) -> Bytes {
        let version = header.version;
        let topics_len: usize = self.topics.iter().map(|name| name.len() + 19).sum();
        let mut writer = Writer::new(&METADATA, header, topics_len + 8);
        writer.length(self.topics.len());
        for name in self.topics {
            if version >= 10 {
                writer.raw(&[0; 16]); // topic id
            }
            writer.string(name);
            writer.end_struct();
        }
        writer.bool(self.allow_auto_create);
        if (8..=10).contains(&version) {
            writer.bool(false); // include the cluster's authorized operations
        }
        if version >= 8 {
            writer.bool(false); // include each topic's
        }
        writer.finish()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct MetadataResponse {
    pub throttle_ms: i32,
    pub brokers: Vec<Broker>,
    pub cluster_id: Option<String>,
    pub topics: Vec<TopicMetadata>,
    /// About the whole reply, from v13: `REBOOTSTRAP_REQUIRED`.
    pub error: ErrorCode,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Broker {
    pub node_id: i32,
    pub host: String,
    pub port: u16,
    pub rack: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TopicMetadata {
    pub error: ErrorCode,
    pub name: String,
    /// From v10, where the cluster has topic ids.
    pub id: Option<TopicId>,
    /// In order of index, and checked to be numbered from 0 with no gap.
    pub partitions: Vec<PartitionMetadata>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PartitionMetadata {
    pub error: ErrorCode,
    pub index: i32,
    pub leader: Option<i32>,
    /// `None` below v9 too: those brokers can report stale epochs during a reassignment.
    pub leader_epoch: Option<i32>,
}

impl MetadataResponse {
    /// The description of a topic that has partitions, or the reason why there is none. `topics`
    /// must have been sorted by name.
    pub fn topic(&self, name: &str) -> Result<&TopicMetadata, ErrorCode> {
        let found = self
            .topics
            .binary_search_by(|it| it.name.as_str().cmp(name));
        match found.map(|index| &self.topics[index]) {
            Ok(topic) if topic.error != ErrorCode::NONE => Err(topic.error),
            Ok(topic) if !topic.partitions.is_empty() => Ok(topic),
            _ => Err(ErrorCode::LEADER_NOT_AVAILABLE),
        }
    }

    pub fn decode(frame: &[u8], version: i16) -> Result<Self> {
        let mut reader = Reader::new(&METADATA, version, frame)?;
        let throttle_ms = reader.i32()?;
        let brokers = reader.array(Broker::decode)?;
        let cluster_id = reader.nullable_string()?.map(str::to_owned);
        let _controller = reader.i32()?;
        let topics = reader.array(TopicMetadata::decode)?;
        if (8..=10).contains(&version) {
            let _authorized_operations = reader.i32()?;
        }
        let error = match version {
            13.. => reader.error_code()?,
            _ => ErrorCode::NONE,
        };
        reader.end_struct()?;
        Ok(Self {
            throttle_ms,
            brokers,
            cluster_id,
            topics,
            error,
        })
    }
}

impl Broker {
    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let node_id = reader.i32()?;
        let host = reader.string()?.to_owned();
        let port = u16::try_from(reader.i32()?)
            .map_err(|_| reader.malformed("gives a broker a port that is out of range"))?;
        let rack = reader.nullable_string()?.map(str::to_owned);
        reader.end_struct()?;
        Ok(Self {
            node_id,
            host,
            port,
            rack,
        })
    }
}

impl TopicMetadata {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let error = reader.error_code()?;
        let name = reader.string()?.to_owned();
        let id = match reader.version() {
            10.. => Some(TopicId(reader.fixed()?)).filter(|id| id.0 != [0; 16]),
            _ => None,
        };
        let _is_internal = reader.take(1)?;
        let mut partitions = reader.array(PartitionMetadata::decode)?;
        partitions.sort_unstable_by_key(|partition| partition.index);
        if (0..).zip(&partitions).any(|(index, p)| p.index != index) {
            return Err(reader.malformed("repeats or leaves out a partition"));
        }
        if reader.version() >= 8 {
            let _authorized_operations = reader.i32()?;
        }
        reader.end_struct()?;
        Ok(Self {
            error,
            name,
            id,
            partitions,
        })
    }
}

impl PartitionMetadata {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let partition = Self {
            error: reader.error_code()?,
            index: reader.i32()?,
            leader: Some(reader.i32()?).filter(|&node_id| node_id >= 0),
            leader_epoch: match reader.version() {
                7.. => Some(reader.i32()?).filter(|&epoch| epoch >= 0 && reader.version() >= 9),
                _ => None,
            },
        };
        reader.skip_i32_array()?; // replicas
        reader.skip_i32_array()?; // in sync
        if reader.version() >= 5 {
            reader.skip_i32_array()?; // offline
        }
        reader.end_struct()?;
        Ok(partition)
    }
}
