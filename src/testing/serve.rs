//! A broker's handling of one request, read and answered by `kafka-protocol`.

use std::collections::BTreeSet;
use std::error::Error;
use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::{Buf, Bytes};
use kafka_protocol::messages::api_versions_response::{ApiVersion, FinalizedFeatureKey};
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse,
    TopicProduceResponse,
};
use kafka_protocol::messages::{self as kafka, ApiKey};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};

use super::batch::{Keep, ReceivedBatch};
use super::call::Call;
use super::cluster::{Answer, Arrival, Cluster, Release};
use super::coordinate::Write;
use crate::accumulator::host;
use crate::protocol::ErrorCode;
use crate::record::HEADER_LEN;

pub enum Served {
    Reply(Bytes),
    /// With `acks=0`.
    Silence,
    /// After a request that makes no sense, or an error with `acks=0`.
    HangUp,
}

/// Why a request could not be read or answered.
type Malformed = Box<dyn Error>;

fn read<R: Decodable>(mut body: Bytes, version: i16) -> Result<R, Malformed> {
    let request = R::decode(&mut body, version)?;
    match body.is_empty() {
        true => Ok(request),
        false => Err("bytes follow its end".into()),
    }
}

fn reply<R: Encodable + HeaderVersion>(
    to: &kafka::RequestHeader,
    body: &R,
) -> Result<Served, Malformed> {
    let (mut frame, version) = (Vec::new(), to.request_api_version);
    let header = kafka::ResponseHeader::default().with_correlation_id(to.correlation_id);
    header.encode(&mut frame, R::header_version(version))?;
    body.encode(&mut frame, version)?;
    Ok(Served::Reply(frame.into()))
}

impl Cluster {
    /// `frame` starts with its length, and a reply does not.
    pub fn serve(&mut self, frame: Bytes, call: &mut Call<'_>) -> Served {
        self.tend_transactions(call.now, false);
        self.dispatch(frame, call).unwrap_or_else(|cause| {
            (call.faults).object(&format!("a malformed request: {cause}"));
            Served::HangUp
        })
    }

    /// The requests that it answers, and in which versions.
    fn offer(&self) -> Vec<(ApiKey, RangeInclusive<i16>)> {
        let versions = self.release.versions();
        let newest = versions.transactions.expect("every release has them");
        vec![
            // Like Kafka 4, it names versions that it cannot read: librdkafka compresses only then.
            (ApiKey::Produce, 0..=versions.produce),
            (ApiKey::Fetch, 4..=versions.fetch.unwrap_or(-1)),
            (ApiKey::ListOffsets, 1..=versions.list_offsets.unwrap_or(-1)),
            (ApiKey::Metadata, 1..=versions.metadata),
            (ApiKey::ApiVersions, 0..=versions.broker_check.unwrap_or(4)),
            (
                ApiKey::InitProducerId,
                0..=versions.init_producer_id.unwrap_or(-1),
            ),
            (ApiKey::FindCoordinator, 0..=newest.find_coordinator),
            (ApiKey::AddPartitionsToTxn, 0..=newest.add_partitions_to_txn),
            (ApiKey::AddOffsetsToTxn, 0..=newest.add_offsets_to_txn),
            (ApiKey::EndTxn, 0..=newest.end_txn),
            (ApiKey::TxnOffsetCommit, 0..=newest.txn_offset_commit),
        ]
    }

    fn dispatch(&mut self, mut frame: Bytes, call: &mut Call<'_>) -> Result<Served, Malformed> {
        if frame.try_get_u32()? as usize != frame.len() {
            return Err("its length is wrong".into());
        }
        let mut start = &frame[..];
        let (key, version) = (start.try_get_i16()?, start.try_get_i16()?);
        let mut offer = self.offer().into_iter();
        let (key, versions) = (offer.find(|it| it.0 as i16 == key)).ok_or("its kind is unknown")?;
        let header = kafka::RequestHeader::decode(&mut frame, key.request_header_version(version))?;
        let is_negotiated = matches!(key, ApiKey::Metadata | ApiKey::InitProducerId);
        if is_negotiated && version != *versions.end() {
            call.faults.object("another version than was agreed");
        }
        match key {
            ApiKey::ApiVersions if versions.contains(&version) => {
                let meant: kafka::ApiVersionsRequest = read(frame, version)?;
                let code = match (meant.cluster_id, usize::try_from(meant.node_id).ok()) {
                    (None, None) => return reply(&header, &self.api_versions()),
                    (Some(cluster), Some(node)) if *cluster == *self.id && node == call.broker => {
                        return reply(&header, &self.api_versions());
                    }
                    (Some(_), Some(_)) => ErrorCode::REBOOTSTRAP_REQUIRED,
                    _ => ErrorCode::INVALID_REQUEST,
                };
                reply(
                    &header,
                    &kafka::ApiVersionsResponse::default().with_error_code(code.0),
                )
            }
            ApiKey::ApiVersions => {
                let refusal =
                    (self.api_versions()).with_error_code(ErrorCode::UNSUPPORTED_VERSION.0);
                reply(&header.with_request_api_version(0), &refusal)
            }
            _ if !versions.contains(&version) => Err("its version was not offered".into()),
            ApiKey::Metadata => reply(&header, &self.metadata(read(frame, version)?, call)),
            ApiKey::InitProducerId => {
                let request: kafka::InitProducerIdRequest = read(frame, version)?;
                match &request.transactional_id {
                    Some(id) => reply(&header, &self.init_transactions(id, &request, call)),
                    None => reply(&header, &self.init_producer_id(call)),
                }
            }
            ApiKey::FindCoordinator => {
                read::<kafka::FindCoordinatorRequest>(frame, version)?;
                reply(&header, &self.find_coordinator(call))
            }
            ApiKey::AddPartitionsToTxn => reply(
                &header,
                &self.add_partitions_to_transaction(read(frame, version)?, call),
            ),
            ApiKey::AddOffsetsToTxn => reply(
                &header,
                &self.add_offsets_to_transaction(read(frame, version)?, call),
            ),
            ApiKey::TxnOffsetCommit => reply(
                &header,
                &self.commit_offsets(read(frame, version)?, version, call),
            ),
            ApiKey::EndTxn => reply(
                &header,
                &self.end_transaction(read(frame, version)?, version, call),
            ),
            ApiKey::Produce => {
                call.mutes_for = self.write_quota.delay_for(frame.len(), call.now);
                self.write_quota.record(frame.len(), call.now);
                let request: kafka::ProduceRequest = read(frame, version)?;
                let acks = request.acks;
                let response = self.produce(request, version, call);
                let mut results =
                    (response.responses.iter()).flat_map(|it| &it.partition_responses);
                match acks {
                    0 if results.any(|result| result.error_code != 0) => Ok(Served::HangUp),
                    0 => Ok(Served::Silence),
                    _ => reply(&header, &response),
                }
            }
            ApiKey::ListOffsets => reply(&header, &self.list_offsets(read(frame, version)?, call)),
            ApiKey::Fetch => reply(&header, &self.fetch(read(frame, version)?, call)),
            other => unreachable!("{other:?} is offered and not served"),
        }
    }

    fn api_versions(&self) -> kafka::ApiVersionsResponse {
        let keys = self.offer().into_iter().map(|(key, versions)| {
            ApiVersion::default()
                .with_api_key(key as i16)
                .with_min_version(*versions.start())
                .with_max_version(*versions.end())
        });
        let level = self.transactions.level;
        let feature = (FinalizedFeatureKey::default().with_name("transaction.version".into()))
            .with_min_version_level(level)
            .with_max_version_level(level);
        (kafka::ApiVersionsResponse::default().with_api_keys(keys.collect()))
            .with_finalized_features_epoch(self.transactions.level_epoch)
            .with_finalized_features(Vec::from_iter((level > 0).then_some(feature)))
    }

    fn init_producer_id(&mut self, call: &mut Call<'_>) -> kafka::InitProducerIdResponse {
        let response = kafka::InitProducerIdResponse::default();
        let is_loading = call.faults.is_transient_error(1.0);
        let loading = is_loading.then_some(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
        if let Some(error) = self.producer_id_errors.pop_front().or(loading) {
            return response.with_error_code(error.0);
        }
        self.producer_ids += 1;
        response
            .with_producer_id(self.producer_ids.into())
            .with_producer_epoch(std::mem::take(&mut self.next_epoch))
    }

    fn metadata(
        &mut self,
        request: kafka::MetadataRequest,
        call: &mut Call<'_>,
    ) -> kafka::MetadataResponse {
        let names: Vec<_> = match request.topics {
            Some(topics) => topics.into_iter().filter_map(|it| it.name).collect(),
            None => {
                call.faults.object("a request for every topic");
                let visible = (self.view.topics.keys()).filter(|it| !self.denied.contains(*it));
                visible
                    .map(|name| kafka::TopicName(name.clone().into()))
                    .collect()
            }
        };
        if self.keeps == Keep::Everything {
            (self.lookups).push(names.iter().map(|name| name.to_string()).collect());
        }
        if let Some(error) = self.metadata_errors.pop_front() {
            return kafka::MetadataResponse::default().with_error_code(error.0);
        }
        let age = usize::from(self.stale_replies > 0);
        self.stale_replies -= age as u32;
        let age = call.faults.metadata_age().unwrap_or(age);
        let earlier = (self.history.len().checked_sub(age)).filter(|it| *it >= self.formatted_at);
        let view = (earlier.and_then(|index| self.history.get(index))).unwrap_or(&self.view);

        let brokers = (0..).zip(&view.brokers).filter(|(_, broker)| broker.is_up);
        let brokers = brokers.map(|(id, broker): (i32, _)| {
            MetadataResponseBroker::default()
                .with_node_id(id.into())
                .with_host(self.host.into())
                .with_port(broker.port.into())
        });
        let partition = |(index, &(leader, epoch)): (i32, &(Option<usize>, i32))| {
            let replicas = Vec::from_iter(leader.map(|id| kafka::BrokerId(id as i32)));
            MetadataResponsePartition::default()
                .with_isr_nodes(replicas.clone())
                .with_replica_nodes(replicas)
                .with_partition_index(index)
                .with_error_code(if leader.is_some() { 0 } else { 5 })
                .with_leader_id(leader.map_or(-1, |id| id as i32).into())
                .with_leader_epoch(epoch)
        };
        let topics = names.into_iter().rev().map(|name| {
            let (mut topic, is_denied) = (view.topics.get(&**name), self.denied.contains(&**name));
            // A broker has heard of a topic before it leads any of it.
            if let Some(current) = self.view.topics.get(&**name)
                && topic.is_none_or(|stale| stale.id != current.id)
                && current.leaders.iter().any(|it| it.0 == Some(call.broker))
            {
                topic = Some(current);
            }
            let is_legal = host::check_topic_name(&name).is_ok();
            let described = MetadataResponseTopic::default().with_name(Some(name));
            match topic {
                _ if is_denied => described.with_error_code(29),
                None if !is_legal => described.with_error_code(17),
                None => described.with_error_code(3),
                Some(topic) => described
                    .with_topic_id(format!("{:032x}", topic.id).parse().unwrap())
                    .with_partitions((0..).zip(&topic.leaders).map(partition).collect()),
            }
        });
        kafka::MetadataResponse::default()
            .with_brokers(brokers.collect())
            .with_cluster_id(Some(self.id.clone().into()))
            .with_topics(topics.collect())
    }

    fn produce(
        &mut self,
        request: kafka::ProduceRequest,
        version: i16,
        call: &mut Call<'_>,
    ) -> kafka::ProduceResponse {
        self.produce_requests += 1;
        let mut response = kafka::ProduceResponse::default();
        let mut seen = BTreeSet::new();
        let write = Write {
            transactional_id: request.transactional_id.as_deref().map(|id| &**id),
            is_v2: version >= 12,
            knows_abortable: version >= 11,
        };
        // Backwards, as replies need not follow the request's order.
        for topic in request.topic_data.into_iter().rev() {
            let name = match version {
                13.. => (self.topic_name(topic.topic_id.as_u128())).map(String::from),
                _ => Some(topic.name.to_string()),
            };
            let results = topic.partition_data.into_iter().rev().map(|data| {
                let is_first = seen.insert((topic.name.clone(), topic.topic_id, data.index));
                if !is_first {
                    call.faults.object("two batches for one partition");
                }
                let bytes = data.records.unwrap_or_default();
                let batch = ReceivedBatch::decode(bytes, self.keeps, call.latest_timestamp);
                if let Err((_, cause)) = &batch {
                    call.faults.object(&format!("a bad batch ({cause})"));
                }
                let result = PartitionProduceResponse::default()
                    .with_index(data.index)
                    .with_base_offset(-1)
                    .with_log_start_offset(-1);
                match (&name, batch) {
                    _ if !(-1..=1).contains(&request.acks) => {
                        result.with_error_code(ErrorCode::INVALID_REQUIRED_ACKS.0)
                    }
                    (None, _) => result.with_error_code(ErrorCode::UNKNOWN_TOPIC_ID.0),
                    (_, Err((code, cause))) => {
                        (result.with_error_code(code.0)).with_error_message(Some(cause.into()))
                    }
                    (Some(name), Ok(batch)) => self.receive(name, (batch, &write), result, call),
                }
            });
            let results = results.collect();
            let answered = TopicProduceResponse::default().with_partition_responses(results);
            (response.responses).push(answered.with_name(topic.name).with_topic_id(topic.topic_id));
        }
        let mut results = response
            .responses
            .iter()
            .flat_map(|it| &it.partition_responses);
        if results.any(|result| result.current_leader.leader_epoch >= 0) {
            let brokers = (0..).zip(&self.view.brokers).filter(|(_, it)| it.is_up);
            let endpoints = brokers.map(|(id, broker): (i32, _)| {
                NodeEndpoint::default()
                    .with_node_id(id.into())
                    .with_host(self.host.into())
                    .with_port(broker.port.into())
            });
            response.node_endpoints = endpoints.collect();
        }
        let scripted = std::mem::take(&mut self.throttle_ms);
        let pause = Duration::from_millis(call.faults.throttle_ms().unwrap_or(scripted) as u64);
        response.with_throttle_time_ms(pause.max(call.mutes_for).as_millis() as i32)
    }

    fn receive(
        &mut self,
        topic: &str,
        (batch, write): (ReceivedBatch, &Write<'_>),
        mut result: PartitionProduceResponse,
        call: &mut Call<'_>,
    ) -> PartitionProduceResponse {
        let header = batch.header;
        let answer =
            (self.store(topic, (batch, write), &mut result, call).err()).unwrap_or(ErrorCode::NONE);
        if self.keeps == Keep::Everything {
            self.arrivals.push(Arrival {
                at: call.now,
                broker: call.broker,
                request: self.produce_requests,
                topic: topic.into(),
                partition: result.index as u32,
                stamp: header.stamp,
                codec: header.codec,
                records: header.record_count as usize,
                answer,
            });
        }
        result.with_error_code(answer.0)
    }

    /// The checks come in the order in which Kafka makes them.
    fn store(
        &mut self,
        topic: &str,
        (batch, write): (ReceivedBatch, &Write<'_>),
        result: &mut PartitionProduceResponse,
        call: &mut Call<'_>,
    ) -> Result<(), ErrorCode> {
        let (partition, stamp, release) = (result.index as u32, batch.header.stamp, self.release);
        if self.denied.contains(topic) {
            return Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
        }
        let known = self.view.topics.get(topic);
        let known = known.and_then(|topic| topic.leaders.get(partition as usize));
        let &(leader, epoch) = known.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        if leader != Some(call.broker) {
            if let Some(leader) = leader.filter(|_| release >= Release::V3_7) {
                result.current_leader = LeaderIdAndEpoch::default()
                    .with_leader_id((leader as i32).into())
                    .with_leader_epoch(epoch);
            }
            return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER);
        }

        self.admit(write, (topic, partition), stamp, call.now)?;
        result.log_start_offset = self.log(topic, partition).start;
        let duplicate =
            (self.log(topic, partition)).find_duplicate(stamp, batch.header.record_count as usize);
        let mut script = self.answers.iter();
        let answer = match script.position(|it| it.0 == topic && it.1 == partition) {
            Some(index) => Some(self.answers.remove(index).2),
            None => (call.faults).answer(
                topic,
                partition,
                duplicate.is_none() && !call.has_stragglers,
            ),
        };
        if let Some(Answer::Refuse(code)) = answer {
            return Err(code);
        }
        if HEADER_LEN + batch.header.body_len > self.max_message_bytes {
            return Err(ErrorCode::MESSAGE_TOO_LARGE);
        }
        if let Some((code, culprits)) = batch.culprits(self.compacted.contains(topic)) {
            if release < Release::V2_4 {
                return Err(ErrorCode::CORRUPT_MESSAGE);
            }
            let culprits = culprits.into_iter().map(|(index, why)| {
                BatchIndexAndErrorMessage::default()
                    .with_batch_index(index)
                    .with_batch_index_error_message(Some(why.into()))
            });
            result.record_errors = culprits.collect();
            return Err(code);
        }
        let log = self.log(topic, partition);
        log.replicate_by(call.now);
        if let Some(Answer::StoreThen(_)) = answer {
            log.delay_replication(call.now + call.faults.replication_lag());
        }
        let offset = match duplicate {
            Some(_) if self.reports_duplicates => {
                self.log(topic, partition).replicate();
                return Err(ErrorCode::DUPLICATE_SEQUENCE_NUMBER);
            }
            Some(offset) => {
                result.log_append_time_ms = batch.header.max_timestamp;
                offset
            }
            None => (self.log(topic, partition)).append(batch, release < Release::V3_3)?,
        };
        if let Some(Answer::StoreThen(code)) = answer {
            return Err(code);
        }
        self.log(topic, partition).replicate();
        result.base_offset = offset;
        Ok(())
    }
}
