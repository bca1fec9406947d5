//! Our requests, read by `kafka-protocol`.

use bytes::{Buf, Bytes};
use kafka_protocol::messages as kafka;
use kafka_protocol::protocol::{Request, decode_request_header_from_buffer};

use super::samples::{CORRELATION_ID, TOPIC_ID};
use crate::protocol::*;

pub fn header(version: i16) -> RequestHeader<'static> {
    RequestHeader {
        version,
        correlation_id: CORRELATION_ID,
        client_id: "tëst",
    }
}

/// Checks the length, the header, and that nothing is left over.
pub fn read<R: Request>(mut frame: Bytes, version: i16) -> R {
    assert_eq!(frame.get_i32() as usize, frame.len());
    let header = decode_request_header_from_buffer(&mut frame).unwrap();
    assert_eq!(header.request_api_key, R::KEY);
    assert_eq!(header.request_api_version, version);
    assert_eq!(header.correlation_id, CORRELATION_ID);
    assert_eq!(header.client_id.as_deref(), Some("tëst"));
    let request = R::decode(&mut frame, version).unwrap();
    assert!(frame.is_empty());
    request
}

#[test]
fn api_versions_names_the_software_in_a_form_that_brokers_accept() {
    for version in api::API_VERSIONS.versions {
        let request: kafka::ApiVersionsRequest =
            read(ApiVersionsRequest::encode(header(version)), version);
        for text in [
            request.client_software_name,
            request.client_software_version,
        ] {
            assert_eq!(text.is_empty(), version < 3);
            assert!(
                text.bytes()
                    .all(|b| b.is_ascii_alphanumeric() || b"-.".contains(&b))
            );
        }
    }
}

#[test]
fn metadata() {
    let long = "t".repeat(249);
    for version in api::METADATA.versions {
        for (topics, allow_auto_create) in [(&[][..], false), (&["orders", &long][..], true)] {
            let ours = MetadataRequest {
                topics,
                allow_auto_create,
            };
            let request: kafka::MetadataRequest = read(ours.encode(header(version)), version);
            let asked = request.topics.expect("null would ask for every topic");
            let names = asked
                .iter()
                .map(|topic| topic.name.as_ref().unwrap().as_str());
            assert_eq!(names.collect::<Vec<_>>(), topics);
            assert_eq!(request.allow_auto_topic_creation, allow_auto_create);
            assert!(!request.include_topic_authorized_operations);
        }
    }
}

#[test]
fn init_producer_id() {
    for version in api::INIT_PRODUCER_ID.versions {
        let request: kafka::InitProducerIdRequest = read(
            InitProducerIdRequest::IDEMPOTENT.encode(header(version)),
            version,
        );
        assert_eq!(request.transactional_id, None);
        assert_eq!((request.producer_id.0, request.producer_epoch), (-1, -1));
    }
}

fn batch(topic: &'static str, partition: i32, body: &Bytes) -> ProduceBatch<'static, Bytes> {
    ProduceBatch {
        topic,
        topic_id: Some(TOPIC_ID),
        partition,
        copied: &[7; 61],
        shared: (!body.is_empty()).then(|| body.clone()),
        shared_len: body.len(),
    }
}

#[test]
fn produce_groups_topics_and_copies_no_shared_body() {
    // With the prefix, these lengths sit on both sides of a varint's first two steps.
    let bodies = [65, 66, 16_321, 16_322, 0].map(|len| Bytes::from(vec![len as u8; len]));
    let sent = [
        ("b", 7, 0),
        ("a", 1, 1),
        ("b", 3, 4),
        ("b", 2, 2),
        ("a", 0, 3),
    ];
    let ids = [None, Some("payments")];
    for (version, transactional_id) in api::PRODUCE.versions.flat_map(|it| ids.map(|id| (it, id))) {
        let ours = ProduceRequest {
            transactional_id,
            acks: -1,
            timeout_ms: 30_000,
            batches: sent
                .map(|(topic, partition, at)| batch(topic, partition, &bodies[at]))
                .into(),
        };
        assert_eq!(ours.version(version), version);
        let chunks = ours.encode(header(version));
        assert!(chunks.iter().all(|chunk| !chunk.is_empty()));
        for body in &bodies[..4] {
            assert!(chunks.iter().any(|chunk| chunk.as_ptr() == body.as_ptr()));
        }

        let batches_len = bodies
            .iter()
            .map(|it| 61 + it.len() + batch_framing_len("a"));
        let allowed = request_framing_len(header(version).client_id, transactional_id)
            + batches_len.sum::<usize>();
        assert!(chunks.concat().len() <= allowed);
        let request: kafka::ProduceRequest = read(chunks.concat().into(), version);
        assert_eq!((request.acks, request.timeout_ms), (-1, 30_000));
        assert_eq!(
            request.transactional_id.as_deref().map(|it| &**it),
            transactional_id
        );
        assert_eq!(request.topic_data.len(), 2);
        for (topic, name) in request.topic_data.iter().zip(["a", "b"]) {
            match version {
                13 => assert_eq!(topic.topic_id.as_bytes(), &TOPIC_ID.0),
                _ => assert_eq!(topic.name.as_str(), name),
            }
            let expected = sent.iter().filter(|batch| batch.0 == name);
            let expected = expected.map(|batch| (batch.1, [&[7; 61], &*bodies[batch.2]].concat()));
            let found = topic.partition_data.iter();
            let found = found.map(|data| (data.index, data.records.as_ref().unwrap().to_vec()));
            assert!(found.eq(expected));
        }
    }
}

#[test]
fn lookups_name_each_partition_and_a_fetch_waits() {
    let partitions = &[("a", 0), ("a", 2), ("b", 1)].map(|(topic, index)| LogPartition {
        topic,
        index,
        leader_epoch: Some(3),
        position: 40 + i64::from(index),
    });
    for version in api::FETCH.versions {
        let request = FetchRequest {
            partitions,
            max_bytes: 1000,
            max_wait_ms: 500,
        };
        let request: kafka::FetchRequest = read(request.encode(header(version)), version);
        let asked = request.topics.iter().flat_map(|it| &it.partitions);
        assert!(asked.map(|it| it.fetch_offset).eq([40, 42, 41]));
        assert_eq!((request.max_wait_ms, request.min_bytes), (500, 1));
    }
    for version in api::LIST_OFFSETS.versions {
        let extent = LogExtent::Whole;
        let request = ListOffsetsRequest { partitions, extent }.encode(header(version));
        let request: kafka::ListOffsetsRequest = read(request, version);
        let asked = request.topics.iter().flat_map(|it| &it.partitions);
        assert!(asked.map(|it| it.timestamp).eq([40, 42, 41]));
        assert_eq!((request.replica_id.0, request.topics.len()), (-2, 2));
    }
}

#[test]
fn produce_stays_below_v13_while_a_topic_has_no_id() {
    let body = Bytes::new();
    let mut request = ProduceRequest {
        transactional_id: None,
        acks: 1,
        timeout_ms: 1,
        batches: vec![batch("a", 0, &body), batch("b", 0, &body)],
    };
    request.batches[1].topic_id = None;
    assert_eq!([13, 9].map(|newest| request.version(newest)), [12, 9]);
}

#[test]
fn an_overlong_client_id_is_cut_between_characters() {
    let client_id = &"é".repeat(20_000);
    let mut frame = InitProducerIdRequest::IDEMPOTENT.encode(RequestHeader {
        client_id,
        ..header(1)
    });
    frame.advance(4);
    let header = decode_request_header_from_buffer(&mut frame).unwrap();
    assert_eq!(header.client_id.unwrap().len(), 32_766);
}

#[cfg(feature = "sasl")]
#[test]
fn sasl() {
    let request: kafka::SaslHandshakeRequest = read(sasl::handshake_request(header(1), "PLAIN"), 1);
    assert_eq!(request.mechanism.as_str(), "PLAIN");
    for version in api::SASL_AUTHENTICATE.versions {
        let request: kafka::SaslAuthenticateRequest = read(
            sasl::authenticate_request(header(version), b"\0u\0p"),
            version,
        );
        assert_eq!(request.auth_bytes, b"\0u\0p"[..]);
    }
}
