//! The requests of a transaction: to its coordinator, and to a consumer group's.

use bytes::Bytes;

use super::api::{
    ADD_OFFSETS_TO_TXN, ADD_PARTITIONS_TO_TXN, Api, END_TXN, FIND_COORDINATOR, INIT_PRODUCER_ID,
    TXN_OFFSET_COMMIT,
};
use super::init_producer_id::{InitProducerIdRequest, InitProducerIdResponse};
use super::reader::Reader;
use super::writer::Writer;
use super::{Broker, ConsumerGroup, ErrorCode, NextOffset, RequestHeader, Versions};
use crate::error::Result;

/// A producer id and its epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    pub producer_id: i64,
    pub epoch: i16,
}

/// The protocol of a transaction. Brokers tell which is meant by the versions of the requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TransactionProtocol {
    V1,
    /// Leaders add partitions themselves, and each transaction has its own epoch (KIP-890).
    V2,
}

impl TransactionProtocol {
    /// `newest`, unless that is `first_of_v2` or later and would name the wrong protocol.
    fn limit(self, newest: i16, first_of_v2: i16) -> i16 {
        match self {
            Self::V1 => newest.min(first_of_v2 - 1),
            Self::V2 => newest,
        }
    }

    /// The newest Produce that a transaction may use, given the connection's newest.
    pub fn produce_version(self, newest: i16) -> i16 {
        self.limit(newest, PRODUCE_OF_V2)
    }
}

const PRODUCE_OF_V2: i16 = 12;
const END_TXN_OF_V2: i16 = 5;
const TXN_OFFSET_COMMIT_OF_V2: i16 = 5;
const FIRST_WITH_MEMBERS: i16 = 3;

impl Versions {
    /// Whether it has the requests of protocol 2, which says nothing of the feature being on.
    pub fn speaks_transactions_v2(&self) -> bool {
        self.produce >= PRODUCE_OF_V2
            && self.transactions.is_some_and(|it| {
                it.end_txn >= END_TXN_OF_V2 && it.txn_offset_commit >= TXN_OFFSET_COMMIT_OF_V2
            })
    }

    /// Whether it gives a new epoch to the holder of the current one, and to nobody else.
    pub fn renews_epochs(&self) -> bool {
        self.init_producer_id >= Some(InitProducerIdRequest::FIRST_WITH_IDENTITY)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum TransactionRequest<'a> {
    /// For this group or, without one, for the transactional id.
    FindCoordinator {
        group: Option<&'a str>,
    },
    InitProducerId {
        timeout_ms: i32,
        current: Option<Identity>,
    },
    /// Each topic's partitions are neighbours.
    AddPartitions(Identity, &'a [(&'a str, i32)]),
    AddOffsets(Identity, &'a str),
    /// Each topic's offsets are neighbours.
    CommitOffsets(Identity, &'a ConsumerGroup, &'a [&'a NextOffset]),
    End {
        identity: Identity,
        commit: bool,
    },
}

/// A kind of request that a transactional producer makes of a coordinator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TransactionApi {
    /// Which broker coordinates a transactional id or a group.
    FindCoordinator,
    /// At the start, and for a new epoch.
    InitProducerId,
    /// AddPartitionsToTxn, below `transaction.version` 2.
    AddPartitions,
    /// AddOffsetsToTxn, below `transaction.version` 2.
    AddOffsets,
    /// TxnOffsetCommit.
    CommitOffsets,
    /// EndTxn: a commit or an abort.
    End,
}

impl TransactionApi {
    fn api(self) -> &'static Api {
        match self {
            Self::FindCoordinator => &FIND_COORDINATOR,
            Self::InitProducerId => &INIT_PRODUCER_ID,
            Self::AddPartitions => &ADD_PARTITIONS_TO_TXN,
            Self::AddOffsets => &ADD_OFFSETS_TO_TXN,
            Self::CommitOffsets => &TXN_OFFSET_COMMIT,
            Self::End => &END_TXN,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        self.api().name
    }
}

impl TransactionRequest<'_> {
    pub fn api(&self) -> TransactionApi {
        match self {
            Self::FindCoordinator { .. } => TransactionApi::FindCoordinator,
            Self::InitProducerId { .. } => TransactionApi::InitProducerId,
            Self::AddPartitions(..) => TransactionApi::AddPartitions,
            Self::AddOffsets(..) => TransactionApi::AddOffsets,
            Self::CommitOffsets(..) => TransactionApi::CommitOffsets,
            Self::End { .. } => TransactionApi::End,
        }
    }

    /// The version to send it in, or what the broker lacks. No version is chosen that would drop a
    /// field on which fencing depends.
    pub fn version(
        &self,
        versions: &Versions,
        protocol: TransactionProtocol,
    ) -> Result<i16, &'static str> {
        let both = versions.transactions.zip(versions.init_producer_id);
        let (newest, init_producer_id) = both.ok_or("transactions")?;
        Ok(match self {
            Self::FindCoordinator { .. } => newest.find_coordinator,
            Self::InitProducerId { current, .. }
                if current.is_some() && !versions.renews_epochs() =>
            {
                return Err("giving a producer a new epoch, which needs Kafka 2.5");
            }
            Self::InitProducerId { .. } => init_producer_id,
            Self::AddPartitions(..) => newest.add_partitions_to_txn,
            Self::AddOffsets(..) => newest.add_offsets_to_txn,
            Self::CommitOffsets(_, group, _)
                if group.names_member() && newest.txn_offset_commit < FIRST_WITH_MEMBERS =>
            {
                return Err("a group's member with a transaction's offsets, which needs Kafka 2.5");
            }
            Self::CommitOffsets(..) => {
                protocol.limit(newest.txn_offset_commit, TXN_OFFSET_COMMIT_OF_V2)
            }
            Self::End { .. } => protocol.limit(newest.end_txn, END_TXN_OF_V2),
        })
    }

    pub fn encode(&self, transactional_id: &str, header: RequestHeader<'_>) -> Bytes {
        let start = |first: &str| {
            let mut writer = Writer::new(self.api().api(), header, first.len() + 64);
            writer.string(first);
            writer
        };
        let identify = |writer: &mut Writer, identity: Identity| {
            writer.i64(identity.producer_id);
            writer.i16(identity.epoch);
        };
        let mut writer;
        match *self {
            Self::FindCoordinator { group } => {
                writer = start(group.unwrap_or(transactional_id));
                writer.raw(&[u8::from(group.is_none())]); // the kind of key
            }
            Self::InitProducerId {
                timeout_ms,
                current,
            } => {
                let request = InitProducerIdRequest {
                    transactional_id: Some(transactional_id),
                    timeout_ms,
                    current: current.map(|it| (it.producer_id, it.epoch)),
                };
                return request.encode(header);
            }
            Self::AddPartitions(identity, partitions) => {
                writer = start(transactional_id);
                identify(&mut writer, identity);
                let write = |writer: &mut Writer, it: &(&str, i32)| writer.i32(it.1);
                writer.by_topic(partitions, |it| it.0, write);
            }
            Self::AddOffsets(identity, group) => {
                writer = start(transactional_id);
                identify(&mut writer, identity);
                writer.string(group);
            }
            Self::CommitOffsets(identity, group, offsets) => {
                writer = start(transactional_id);
                writer.string(&group.id);
                identify(&mut writer, identity);
                if header.version >= FIRST_WITH_MEMBERS {
                    writer.i32(group.generation);
                    writer.string(&group.member_id);
                    writer.nullable_string(group.instance_id.as_deref());
                }
                writer.by_topic(offsets, |it| &it.topic, write_offset);
            }
            Self::End { identity, commit } => {
                writer = start(transactional_id);
                identify(&mut writer, identity);
                writer.bool(commit);
            }
        }
        writer.finish()
    }
}

fn write_offset(writer: &mut Writer, offset: &&NextOffset) {
    writer.i32(offset.partition as i32);
    writer.i64(offset.offset);
    writer.i32(offset.leader_epoch);
    writer.string(&offset.metadata);
    writer.end_struct();
}

/// The reply to any [`TransactionRequest`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TransactionResponse {
    pub throttle_ms: i32,
    /// Of a reply with a code for each partition, the first that is about that partition itself.
    pub error: ErrorCode,
    /// The topic that `error` came with.
    pub topic: Option<String>,
    /// How many partitions the reply names.
    pub partitions: usize,
    /// To be used from now on.
    pub identity: Option<Identity>,
    pub coordinator: Option<Broker>,
}

impl TransactionResponse {
    pub fn decode(api: TransactionApi, frame: &[u8], version: i16) -> Result<Self> {
        let mut reader = Reader::new(api.api(), version, frame)?;
        let mut response = Self {
            throttle_ms: reader.i32()?,
            error: ErrorCode::NONE,
            topic: None,
            partitions: 0,
            identity: None,
            coordinator: None,
        };
        let mut identity = None;
        match api {
            TransactionApi::FindCoordinator => {
                response.error = reader.error_code()?;
                let _message = reader.nullable_string()?;
                let (node_id, host, port) = (reader.i32()?, reader.string()?, reader.i32()?);
                let port = u16::try_from(port).ok().filter(|_| node_id >= 0);
                response.coordinator = port.map(|port| Broker {
                    node_id,
                    host: host.into(),
                    port,
                    rack: None,
                });
            }
            TransactionApi::InitProducerId => {
                let reply = InitProducerIdResponse::decode(frame, version)?;
                response.error = reply.error;
                return response.with_identity((reply.producer_id, reply.producer_epoch), &reader);
            }
            TransactionApi::AddPartitions | TransactionApi::CommitOffsets => {
                response.read_partitions(&mut reader)?;
            }
            TransactionApi::AddOffsets => response.error = reader.error_code()?,
            TransactionApi::End => {
                response.error = reader.error_code()?;
                if version >= END_TXN_OF_V2 {
                    identity = Some((reader.i64()?, reader.i16()?));
                }
            }
        }
        reader.end_struct()?;
        match identity {
            Some(identity) => response.with_identity(identity, &reader),
            None => Ok(response),
        }
    }

    fn with_identity(mut self, (producer_id, epoch): (i64, i16), of: &Reader<'_>) -> Result<Self> {
        if self.error == ErrorCode::NONE {
            if producer_id < 0 || epoch < 0 {
                return Err(of.malformed("has neither an error nor a producer id"));
            }
            self.identity = Some(Identity { producer_id, epoch });
        }
        Ok(self)
    }

    fn read_partitions(&mut self, reader: &mut Reader<'_>) -> Result<()> {
        let says_nothing = [ErrorCode::NONE, ErrorCode::OPERATION_NOT_ATTEMPTED];
        for _ in 0..reader.length()? {
            let topic = reader.string()?;
            for _ in 0..reader.length()? {
                let (_partition, code) = (reader.i32()?, reader.error_code()?);
                reader.end_struct()?;
                self.partitions += 1;
                if code != ErrorCode::NONE
                    && code != self.error
                    && says_nothing.contains(&self.error)
                {
                    (self.error, self.topic) = (code, Some(topic.into()));
                }
            }
            reader.end_struct()?;
        }
        Ok(())
    }
}
