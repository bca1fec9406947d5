//! A broker's answers to ListOffsets and Fetch.

use std::time::Duration;

use kafka_protocol::messages as kafka;
use kafka_protocol::messages::fetch_request::FetchPartition;
use kafka_protocol::messages::fetch_response::{
    AbortedTransaction, FetchableTopicResponse, PartitionData,
};
use kafka_protocol::messages::list_offsets_request::ListOffsetsPartition;
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};

use super::call::Call;
use super::cluster::Cluster;
use super::log::Log;
use crate::protocol::ErrorCode;

const DEBUGGING_REPLICA: i32 = -2;
const READ_COMMITTED: i8 = 1;
const LATEST: i64 = -1;
const EARLIEST: i64 = -2;

impl Cluster {
    /// The log, if this broker may answer for it.
    fn readable(
        &mut self,
        topic: &str,
        index: i32,
        epoch: i32,
        from_any_replica: bool,
        call: &mut Call<'_>,
    ) -> Result<&mut Log, ErrorCode> {
        self.reads += 1;
        if self.denied.contains(topic) {
            return Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
        }
        let known = (self.view.topics.get(topic)).and_then(|it| it.leaders.get(index as usize));
        let &(leader, current) = known.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        match epoch {
            _ if call.faults.is_transient_error(0.5) => Err(ErrorCode::OFFSET_NOT_AVAILABLE),
            0.. if epoch < current => Err(ErrorCode::FENCED_LEADER_EPOCH),
            0.. if epoch > current => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            _ if leader != Some(call.broker) && !from_any_replica => {
                Err(ErrorCode::NOT_LEADER_OR_FOLLOWER)
            }
            _ => {
                let log = self.log(topic, index as u32);
                log.replicate_by(call.now);
                Ok(log)
            }
        }
    }

    pub(super) fn list_offsets(
        &mut self,
        request: kafka::ListOffsetsRequest,
        call: &mut Call<'_>,
    ) -> kafka::ListOffsetsResponse {
        let is_debugging = request.replica_id.0 == DEBUGGING_REPLICA;
        let only_committed = request.isolation_level == READ_COMMITTED;
        let topics = request.topics.into_iter().map(|topic| {
            let answers = (topic.partitions.iter()).map(|asked| {
                self.list_offset(&topic.name, asked, (is_debugging, only_committed), call)
            });
            ListOffsetsTopicResponse::default()
                .with_partitions(answers.collect())
                .with_name(topic.name)
        });
        kafka::ListOffsetsResponse::default().with_topics(topics.collect())
    }

    fn list_offset(
        &mut self,
        topic: &str,
        asked: &ListOffsetsPartition,
        (is_debugging, only_committed): (bool, bool),
        call: &mut Call<'_>,
    ) -> ListOffsetsPartitionResponse {
        let (index, epoch) = (asked.partition_index, asked.current_leader_epoch);
        let log = self.readable(topic, index, epoch, is_debugging, call);
        let answer = ListOffsetsPartitionResponse::default().with_partition_index(index);
        match (log, asked.timestamp) {
            (Err(code), _) => answer.with_error_code(code.0),
            (Ok(log), LATEST) if is_debugging => answer.with_offset(log.end),
            (Ok(log), LATEST) if only_committed => answer.with_offset(log.last_stable_offset()),
            (Ok(log), LATEST) => answer.with_offset(log.high_watermark()),
            (Ok(log), EARLIEST) => answer.with_offset(log.start),
            (Ok(log), timestamp) => {
                let end = if is_debugging {
                    log.end
                } else {
                    log.high_watermark()
                };
                answer.with_offset(log.offset_for(timestamp, end).unwrap_or(-1))
            }
        }
    }

    /// It answers at once, with records or without.
    pub(super) fn fetch(
        &mut self,
        request: kafka::FetchRequest,
        call: &mut Call<'_>,
    ) -> kafka::FetchResponse {
        if request.max_wait_ms == 0 {
            (call.faults).object("a Fetch that would never get tiered records");
        }
        let only_committed = request.isolation_level == READ_COMMITTED;
        let (max_bytes, mut bytes) = (request.max_bytes.max(0) as usize, 0);
        let topics = request.topics.into_iter().map(|topic| {
            let answers = topic.partitions.iter().map(|asked| {
                let mut answer = self.fetch_one(&topic.topic, asked, only_committed, call);
                // Only the first partition that has records may pass the limit.
                if let Some(records) = &mut answer.records {
                    if bytes > 0 {
                        records.truncate(max_bytes.saturating_sub(bytes));
                    }
                    bytes += records.len();
                }
                answer
            });
            FetchableTopicResponse::default()
                .with_partitions(answers.collect())
                .with_topic(topic.topic)
        });
        let response = kafka::FetchResponse::default().with_responses(topics.collect());
        let by_chance = call
            .faults
            .throttle_ms()
            .map(|it| Duration::from_millis(it as u64));
        call.mutes_for = by_chance.unwrap_or_else(|| self.read_quota.delay_for(bytes, call.now));
        if !call.mutes_for.is_zero() {
            // No error and no topics, and what was not sent is not counted.
            return kafka::FetchResponse::default()
                .with_throttle_time_ms(call.mutes_for.as_millis() as i32);
        }
        self.read_quota.record(bytes, call.now);
        self.fetched_bytes += bytes;
        response
    }

    fn fetch_one(
        &mut self,
        topic: &str,
        asked: &FetchPartition,
        only_committed: bool,
        call: &mut Call<'_>,
    ) -> PartitionData {
        let hides_producers = self.hides_producers;
        let log = match self.may_read && !self.unreadable.contains(topic) {
            true => self.readable(
                topic,
                asked.partition,
                asked.current_leader_epoch,
                false,
                call,
            ),
            false => Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED),
        };
        let limit = (call.faults).fetch_limit(asked.partition_max_bytes.max(0) as usize);
        let answer = PartitionData::default().with_partition_index(asked.partition);
        let end = match only_committed {
            true => Log::last_stable_offset,
            false => Log::high_watermark,
        };
        let aborted = |log: &Log| {
            let aborted = log
                .aborted_from(asked.fetch_offset)
                .iter()
                .map(|(id, offsets)| {
                    (AbortedTransaction::default().with_producer_id((*id).into()))
                        .with_first_offset(offsets.start)
                });
            only_committed.then(|| aborted.collect())
        };
        let read = |log: &Log| log.read((asked.fetch_offset, end(log)), limit, hides_producers);
        match log.and_then(|log| Ok((read(log)?, log))) {
            Err(code) => answer.with_error_code(code.0),
            Ok((records, log)) => answer
                .with_high_watermark(log.high_watermark())
                .with_last_stable_offset(log.last_stable_offset())
                .with_aborted_transactions(aborted(log))
                .with_log_start_offset(log.start)
                .with_records(Some(records.into())),
        }
    }
}
