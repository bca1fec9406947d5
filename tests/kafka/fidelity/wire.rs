//! A client that sends exactly what it is told to, through `kafka-protocol`.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};
use kafka_protocol::records::{
    Compression, Record, RecordBatchDecoder, RecordBatchEncoder, RecordEncodeOptions, TimestampType,
};

/// Recent, so that Kafka expires neither records nor producers, and the same for both clusters.
pub static TIMESTAMP: LazyLock<i64> = LazyLock::new(|| {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_millis() as i64
});

/// A record for each key, under a producer id, an epoch and a first sequence.
pub fn batch(stamp: (i64, i16, i32), keys: &[Option<&str>], value_len: usize) -> Vec<u8> {
    encode(stamp, keys.iter().map(|key| (*key, 0)), value_len)
}

/// A record for each key, this many minutes in the future.
pub fn timed_batch(records: &[(Option<&str>, i64)]) -> Vec<u8> {
    encode((-1, -1, -1), records.iter().copied(), 1)
}

pub fn encode<'a>(
    (id, epoch, sequence): (i64, i16, i32),
    records: impl Iterator<Item = (Option<&'a str>, i64)>,
    value_len: usize,
) -> Vec<u8> {
    let records =
        Vec::from_iter(
            records
                .zip(0..)
                .map(|((key, minutes), index): (_, i32)| Record {
                    transactional: false,
                    control: false,
                    delete_horizon: false,
                    partition_leader_epoch: -1,
                    producer_id: id,
                    producer_epoch: epoch,
                    timestamp_type: TimestampType::Creation,
                    offset: index.into(),
                    sequence: index,
                    timestamp: *TIMESTAMP + minutes * 60_000,
                    key: key.map(|key| key.to_owned().into()),
                    value: Some(vec![b'v'; value_len].into()),
                    headers: Default::default(),
                }),
        );
    let options = RecordEncodeOptions {
        version: 2,
        compression: Compression::None,
    };
    let mut bytes = Vec::new();
    RecordBatchEncoder::encode(&mut bytes, &records, &options).unwrap();
    bytes[53..57].copy_from_slice(&sequence.to_be_bytes());
    resealed(bytes)
}

/// With a checksum that fits it again.
pub fn resealed(mut batch: Vec<u8>) -> Vec<u8> {
    let checksum = crc32c::crc32c(&batch[21..]);
    batch[17..21].copy_from_slice(&checksum.to_be_bytes());
    batch
}

#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub code: i16,
    pub offset: i64,
    pub log_append_time: i64,
    /// The records that the broker blames.
    pub culprits: Vec<i32>,
    pub names_a_leader: bool,
    pub is_throttled: bool,
}

pub struct Client {
    socket: TcpStream,
    id: String,
    pub produce_timeout_ms: i32,
}

fn name(topic: &str) -> TopicName {
    TopicName(topic.to_owned().into())
}

impl Client {
    pub fn connect(address: &str) -> Self {
        Self {
            socket: TcpStream::connect(address).unwrap(),
            id: String::new(),
            produce_timeout_ms: 60_000,
        }
    }

    pub fn named(self, client_id: &str) -> Self {
        let id = client_id.into();
        Self { id, ..self }
    }

    pub fn logged_in(mut self) -> Self {
        self.call(
            1,
            SaslHandshakeRequest::default().with_mechanism("PLAIN".into()),
        );
        let login = format!("\0{}\0{}", testbed::USER, testbed::PASSWORD);
        let login = SaslAuthenticateRequest::default().with_auth_bytes(login.into());
        assert_eq!(self.call(1, login).error_code, 0);
        self
    }

    pub fn set_quota(&mut self, client_id: &str, quota: &'static str, value: u32) {
        let entity = (EntityData::default().with_entity_type("client-id".into()))
            .with_entity_name(Some(client_id.to_owned().into()));
        let change = OpData::default()
            .with_key(quota.into())
            .with_value(value.into());
        let entry = EntryData::default()
            .with_entity(vec![entity])
            .with_ops(vec![change]);
        let reply = self.call(
            1,
            AlterClientQuotasRequest::default().with_entries(vec![entry]),
        );
        assert_eq!(reply.entries[0].error_code, 0);
    }

    pub fn call<R: Request>(&mut self, version: i16, request: R) -> R::Response {
        let mut frame = Vec::new();
        let header = RequestHeader::default()
            .with_client_id(Some(self.id.clone().into()))
            .with_request_api_key(R::KEY)
            .with_request_api_version(version);
        header
            .encode(&mut frame, R::header_version(version))
            .unwrap();
        request.encode(&mut frame, version).unwrap();
        let mut len = (frame.len() as u32).to_be_bytes();
        self.socket.write_all(&[&len, &frame[..]].concat()).unwrap();
        self.socket.read_exact(&mut len).unwrap();
        let mut reply = vec![0; u32::from_be_bytes(len) as usize];
        self.socket.read_exact(&mut reply).unwrap();
        let mut reply = Bytes::from(reply);
        ResponseHeader::decode(&mut reply, R::Response::header_version(version)).unwrap();
        R::Response::decode(&mut reply, version).unwrap()
    }

    pub fn producer_id(&mut self) -> i64 {
        let mut id = -1;
        testbed::wait_until("the broker gives a producer id", || {
            let request = InitProducerIdRequest::default().with_transactional_id(None);
            id = self.call(4, request).producer_id.0;
            id >= 0
        });
        id
    }

    pub fn produce(&mut self, topic: &str, partition: i32, acks: i16, batch: Vec<u8>) -> Answer {
        let data = PartitionProduceData::default()
            .with_index(partition)
            .with_records(Some(batch.into()));
        let topic = TopicProduceData::default()
            .with_name(name(topic))
            .with_partition_data(vec![data]);
        let request = ProduceRequest::default()
            .with_acks(acks)
            .with_timeout_ms(self.produce_timeout_ms)
            .with_topic_data(vec![topic]);
        let reply = self.call(11, request);
        let answer = &reply.responses[0].partition_responses[0];
        Answer {
            is_throttled: reply.throttle_time_ms > 0,
            code: answer.error_code,
            offset: answer.base_offset,
            log_append_time: answer.log_append_time_ms,
            culprits: answer
                .record_errors
                .iter()
                .map(|it| it.batch_index)
                .collect(),
            names_a_leader: answer.current_leader.leader_id.0 >= 0,
        }
    }

    /// The error code and the partitions.
    pub fn describe(&mut self, topic: &str) -> (i16, Vec<i64>) {
        let topic = MetadataRequestTopic::default().with_name(Some(name(topic)));
        let request = MetadataRequest::default()
            .with_topics(Some(vec![topic]))
            .with_allow_auto_topic_creation(false);
        let topic = &self.call(12, request).topics[0];
        let mut partitions =
            Vec::from_iter(topic.partitions.iter().map(|it| it.partition_index.into()));
        partitions.sort();
        (topic.error_code, partitions)
    }

    /// The error code and the offset, in the first partition.
    pub fn offset_at(&mut self, topic: &str, timestamp: i64) -> (i16, Vec<i64>) {
        let topic = ListOffsetsTopic::default()
            .with_name(name(topic))
            .with_partitions(vec![
                ListOffsetsPartition::default().with_timestamp(timestamp),
            ]);
        let request = ListOffsetsRequest::default()
            .with_replica_id((-1).into())
            .with_topics(vec![topic]);
        let answer = &self.call(4, request).topics[0].partitions[0];
        (answer.error_code, vec![answer.offset])
    }

    /// Of the first partition.
    pub fn fetch_reply(&mut self, topic: &str, offset: i64) -> FetchResponse {
        let partition = FetchPartition::default()
            .with_fetch_offset(offset)
            .with_partition_max_bytes(1 << 20);
        let topic = FetchTopic::default()
            .with_topic(name(topic))
            .with_partitions(vec![partition]);
        self.call(10, FetchRequest::default().with_topics(vec![topic]))
    }

    /// The error code and each batch's first offset, in the first partition.
    pub fn fetch(&mut self, topic: &str, offset: i64) -> (i16, Vec<i64>) {
        let answer = &self.fetch_reply(topic, offset).responses[0].partitions[0];
        let batches =
            RecordBatchDecoder::decode_all(&mut answer.records.clone().unwrap_or_default());
        let offsets = batches.unwrap().into_iter().map(|it| it.records[0].offset);
        (answer.error_code, offsets.collect())
    }
}
