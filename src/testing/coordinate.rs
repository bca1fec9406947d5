//! A broker's answers to the requests of transactions.

use std::time::{Duration, Instant};

use kafka_protocol::messages as kafka;
use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::txn_offset_commit_request::TxnOffsetCommitRequestPartition;
use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};

use super::call::Call;
use super::cluster::{Answer, Cluster, Release};
use super::transactions::Member;
use crate::protocol::{ErrorCode, Identity, TransactionApi};
use crate::record::Stamp;

/// Kafka's default `offset.metadata.max.bytes`, which it counts in UTF-16 units.
const MAX_OFFSET_METADATA_LEN: usize = 4096;

/// The least time from a transaction's end to its markers.
const MARKER_TIME: Duration = Duration::from_millis(1);

fn identity(producer_id: kafka::ProducerId, epoch: i16) -> Identity {
    let producer_id = producer_id.0;
    Identity { producer_id, epoch }
}

fn code<T>(result: &Result<T, ErrorCode>) -> i16 {
    result.as_ref().err().map_or(0, |code| code.0)
}

/// A transaction's request to a leader or a group's coordinator.
pub struct Write<'a> {
    pub transactional_id: Option<&'a str>,
    pub is_v2: bool,
    /// Its version is recent enough for TRANSACTION_ABORTABLE.
    pub knows_abortable: bool,
}

impl Cluster {
    /// Times transactions out and writes markers. With `hurries`, none is left for later.
    pub fn tend_transactions(&mut self, now: Instant, hurries: bool) {
        for marker in self.transactions.tend(now, hurries) {
            let (topic, keeps) = (self.view.topics.get(&marker.topic), self.keeps);
            if topic.is_some_and(|it| (marker.partition as usize) < it.leaders.len()) {
                let log = self.log(&marker.topic, marker.partition);
                log.append_marker(marker.identity, marker.commit, keeps);
            }
        }
    }

    fn coordinator(&self) -> Option<usize> {
        let brokers = &self.view.brokers;
        let mut ids = [self.transactions.broker]
            .into_iter()
            .chain(0..brokers.len());
        ids.find(|&id| brokers[id].is_up)
    }

    /// Does `work`, unless this broker is not the coordinator or a fault says otherwise. It is given
    /// the time at which markers would be written.
    fn coordinate<T>(
        &mut self,
        api: TransactionApi,
        call: &mut Call<'_>,
        work: impl FnOnce(&mut Self, Instant) -> Result<T, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        if api != TransactionApi::FindCoordinator && self.coordinator() != Some(call.broker) {
            return Err(ErrorCode::NOT_COORDINATOR);
        }
        let markers_at = call.now + call.faults.replication_lag().max(MARKER_TIME);
        let result = match call.faults.coordinator_answer(api) {
            Some(Answer::Refuse(code)) => Err(code),
            Some(Answer::StoreThen(code)) => work(self, markers_at).and(Err(code)),
            None => work(self, markers_at),
        };
        result.map_err(|code| match code {
            ErrorCode::PRODUCER_FENCED if self.release < Release::V3_3 => {
                ErrorCode::INVALID_PRODUCER_EPOCH
            }
            code => code,
        })
    }

    pub(super) fn find_coordinator(
        &mut self,
        call: &mut Call<'_>,
    ) -> kafka::FindCoordinatorResponse {
        let found = self.coordinate(TransactionApi::FindCoordinator, call, |cluster, _| {
            (cluster.coordinator()).ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)
        });
        let response = kafka::FindCoordinatorResponse::default().with_error_code(code(&found));
        match found {
            Ok(id) => (response.with_node_id((id as i32).into()))
                .with_host(self.host.into())
                .with_port(self.view.brokers[id].port.into()),
            Err(_) => response.with_node_id((-1).into()).with_port(-1),
        }
    }

    pub(super) fn init_transactions(
        &mut self,
        id: &str,
        request: &kafka::InitProducerIdRequest,
        call: &mut Call<'_>,
    ) -> kafka::InitProducerIdResponse {
        let current = identity(request.producer_id, request.producer_epoch);
        let current = (current.producer_id >= 0).then_some(current);
        let given = self.coordinate(
            TransactionApi::InitProducerId,
            call,
            |cluster, markers_at| {
                let (ids, asked) = (
                    &mut cluster.producer_ids,
                    (id, request.transaction_timeout_ms),
                );
                let epoch = std::mem::take(&mut cluster.next_epoch);
                (cluster.transactions).init(asked, current, epoch, markers_at, || next(ids))
            },
        );
        let Identity { producer_id, epoch } = given.unwrap_or(identity((-1).into(), -1));
        (kafka::InitProducerIdResponse::default().with_error_code(code(&given)))
            .with_producer_id(producer_id.into())
            .with_producer_epoch(epoch)
    }

    /// Why the topic's partition cannot be part of a transaction.
    fn check_member(&self, topic: &str, partition: i32) -> Result<(), ErrorCode> {
        let count = self.view.topics.get(topic).map_or(0, |it| it.leaders.len());
        match usize::try_from(partition) {
            _ if self.denied.contains(topic) => Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED),
            Ok(index) if index < count => Ok(()),
            _ => Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        }
    }

    /// Why the offset cannot be committed.
    fn check_offset(
        &self,
        topic: &str,
        offset: &TxnOffsetCommitRequestPartition,
    ) -> Result<(), ErrorCode> {
        if self.unreadable.contains(topic) {
            return Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
        }
        self.check_member(topic, offset.partition_index)?;
        let metadata = offset.committed_metadata.as_deref().unwrap_or_default();
        match metadata.encode_utf16().count() > MAX_OFFSET_METADATA_LEN {
            true => Err(ErrorCode::OFFSET_METADATA_TOO_LARGE),
            false => Ok(()),
        }
    }

    pub(super) fn add_partitions_to_transaction(
        &mut self,
        request: kafka::AddPartitionsToTxnRequest,
        call: &mut Call<'_>,
    ) -> kafka::AddPartitionsToTxnResponse {
        let (id, topics) = (
            &request.v3_and_below_transactional_id,
            &request.v3_and_below_topics,
        );
        let epoch = request.v3_and_below_producer_epoch;
        let (holder, now) = (identity(request.v3_and_below_producer_id, epoch), call.now);
        let all = || {
            topics
                .iter()
                .flat_map(|it| it.partitions.iter().map(|&n| (&**it.name, n)))
        };
        let added = match all().all(|(topic, index)| self.check_member(topic, index).is_ok()) {
            true => self.coordinate(TransactionApi::AddPartitions, call, |cluster, _| {
                let transaction = cluster.transactions.get(id)?;
                let mut members = all().map(|(topic, n)| Member::Partition(topic.into(), n as u32));
                members.try_for_each(|member| transaction.add(holder, member, now))
            }),
            false => Err(ErrorCode::OPERATION_NOT_ATTEMPTED),
        };
        let results = topics.iter().map(|topic| {
            let results = topic.partitions.iter().map(|&index| {
                let code = code(&self.check_member(&topic.name, index).and(added));
                (AddPartitionsToTxnPartitionResult::default().with_partition_index(index))
                    .with_partition_error_code(code)
            });
            (AddPartitionsToTxnTopicResult::default().with_name(topic.name.clone()))
                .with_results_by_partition(results.collect())
        });
        kafka::AddPartitionsToTxnResponse::default()
            .with_results_by_topic_v3_and_below(results.collect())
    }

    pub(super) fn add_offsets_to_transaction(
        &mut self,
        request: kafka::AddOffsetsToTxnRequest,
        call: &mut Call<'_>,
    ) -> kafka::AddOffsetsToTxnResponse {
        let (holder, now) = (
            identity(request.producer_id, request.producer_epoch),
            call.now,
        );
        let added = self.coordinate(TransactionApi::AddOffsets, call, |cluster, _| {
            let group = Member::Group(request.group_id.to_string());
            (cluster.transactions.get(&request.transactional_id)?).add(holder, group, now)
        });
        kafka::AddOffsetsToTxnResponse::default().with_error_code(code(&added))
    }

    pub(super) fn commit_offsets(
        &mut self,
        request: kafka::TxnOffsetCommitRequest,
        version: i16,
        call: &mut Call<'_>,
    ) -> kafka::TxnOffsetCommitResponse {
        let (holder, now) = (
            identity(request.producer_id, request.producer_epoch),
            call.now,
        );
        let (id, group) = (&**request.transactional_id, request.group_id.to_string());
        let taken = self.coordinate(TransactionApi::CommitOffsets, call, |cluster, _| {
            let write = Write {
                transactional_id: Some(id),
                is_v2: version >= 5,
                knows_abortable: version >= 4,
            };
            let joined = cluster.join(&write, holder, Member::Group(group.clone()), now);
            joined.map_err(|code| match code {
                ErrorCode::NOT_ENOUGH_REPLICAS => ErrorCode::COORDINATOR_NOT_AVAILABLE,
                code => code,
            })?;
            let member = (group.clone(), request.member_id.to_string());
            match cluster.transactions.group_members.get(&member) {
                _ if member.1.is_empty() && request.generation_id_or_member_epoch < 0 => {}
                None => return Err(ErrorCode::UNKNOWN_MEMBER_ID),
                Some(&it) if it != request.generation_id_or_member_epoch => {
                    return Err(ErrorCode::ILLEGAL_GENERATION);
                }
                Some(_) => {}
            }
            for topic in &request.topics {
                for it in &topic.partitions {
                    if cluster.check_offset(&topic.name, it).is_ok() {
                        let key = (group.clone(), topic.name.to_string(), it.partition_index);
                        (cluster.transactions.get(id)?).add_offset(key, it.committed_offset);
                    }
                }
            }
            Ok(())
        });
        let topics = request.topics.iter().map(|topic| {
            let results = topic.partitions.iter().map(|it| {
                let code = code(&self.check_offset(&topic.name, it).and(taken));
                (TxnOffsetCommitResponsePartition::default().with_error_code(code))
                    .with_partition_index(it.partition_index)
            });
            (TxnOffsetCommitResponseTopic::default().with_name(topic.name.clone()))
                .with_partitions(results.collect())
        });
        kafka::TxnOffsetCommitResponse::default().with_topics(topics.collect())
    }

    pub(super) fn end_transaction(
        &mut self,
        request: kafka::EndTxnRequest,
        version: i16,
        call: &mut Call<'_>,
    ) -> kafka::EndTxnResponse {
        let holder = identity(request.producer_id, request.producer_epoch);
        let ended = self.coordinate(TransactionApi::End, call, |cluster, markers_at| {
            let (ids, commit) = (&mut cluster.producer_ids, request.committed);
            let transaction = cluster.transactions.get(&request.transactional_id)?;
            transaction.change(markers_at, |it| match version {
                5.. => it.end_v2(holder, commit, || next(ids)).map(Some),
                _ => it.end_v1(holder, commit).map(|()| None),
            })
        });
        let response = kafka::EndTxnResponse::default().with_error_code(code(&ended));
        match ended {
            Ok(Some(it)) => {
                (response.with_producer_id(it.producer_id.into())).with_producer_epoch(it.epoch)
            }
            _ => response,
        }
    }

    /// A leader's check of a batch with the coordinator, which only a transaction's first needs.
    pub(super) fn admit(
        &mut self,
        write: &Write<'_>,
        (topic, partition): (&str, u32),
        stamp: Stamp,
        now: Instant,
    ) -> Result<(), ErrorCode> {
        let holder = identity(stamp.producer_id.into(), stamp.epoch);
        match write.transactional_id {
            _ if !stamp.transactional => Ok(()),
            None => Err(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED),
            Some(_) if self.log(topic, partition).is_open(holder) => Ok(()),
            Some(_) if self.release < Release::V3_7 => {
                let member = Member::Partition(topic.into(), partition);
                self.transactions.has_stray_batch |= self.join(write, holder, member, now).is_err();
                Ok(())
            }
            Some(_) => self.join(
                write,
                holder,
                Member::Partition(topic.into(), partition),
                now,
            ),
        }
    }

    fn join(
        &mut self,
        write: &Write<'_>,
        holder: Identity,
        member: Member,
        now: Instant,
    ) -> Result<(), ErrorCode> {
        if write.is_v2 && !self.transactions.is_v2() {
            return Err(ErrorCode::UNSUPPORTED_VERSION);
        }
        let transaction = self
            .transactions
            .get(write.transactional_id.unwrap_or_default())?;
        let joined = match write.is_v2 {
            true => transaction.add(holder, member, now),
            false => transaction.verify(holder, &member),
        };
        joined.map_err(|code| match code {
            ErrorCode::PRODUCER_FENCED => ErrorCode::INVALID_PRODUCER_EPOCH,
            ErrorCode::CONCURRENT_TRANSACTIONS if !write.is_v2 => ErrorCode::NOT_ENOUGH_REPLICAS,
            ErrorCode::TRANSACTION_ABORTABLE if !write.knows_abortable => {
                ErrorCode::INVALID_TXN_STATE
            }
            code => code,
        })
    }
}

fn next(producer_ids: &mut i64) -> i64 {
    *producer_ids += 1;
    *producer_ids
}
