//! Replies written by `kafka-protocol`, read by us.

use kafka_protocol::ResponseError;

use super::samples::{self, CORRELATION_ID, TOPIC_ID};
use crate::error::ErrorKind;
use crate::protocol::metadata::PartitionMetadata;
use crate::protocol::produce::{LeaderHint, RecordError};
use crate::protocol::*;

#[test]
fn the_newest_common_versions_are_chosen() {
    let kafka_2_1 = [(0, 0, 7), (3, 0, 7), (22, 0, 1), (17, 0, 1), (36, 0, 0)];
    let later = [(0, 3, 20), (3, 4, 20), (22, 0, 9), (17, 0, 3), (36, 1, 4)];
    for version in api::API_VERSIONS.versions {
        for (offer, (produce, metadata, init, authenticate)) in
            [(kafka_2_1, (7, 7, 1, 0)), (later, (13, 13, 5, 2))]
        {
            let expected = Versions {
                produce,
                metadata,
                init_producer_id: Some(init),
                fetch: None,
                list_offsets: None,
                broker_check: None,
                sasl_handshake: Some(1),
                sasl_authenticate: Some(authenticate),
                transactions: None,
            };
            let frame = samples::api_versions(version, 0, &offer);
            assert_eq!(correlation_id(&frame), Ok(CORRELATION_ID));
            assert_eq!(
                Negotiation::decode(&frame, version),
                Ok(Negotiation::Agreed(expected))
            );
        }
    }
}

#[test]
fn a_refused_api_versions_is_asked_again_in_an_older_version() {
    for (offer, expected) in [(&[(18, 0, 3)][..], 3), (&[], 0), (&[(18, 0, 4)], 0)] {
        let refusal = samples::api_versions(0, 35, offer);
        assert_eq!(
            Negotiation::decode(&refusal, 4),
            Ok(Negotiation::AskAgain(expected))
        );
        assert_eq!(
            Negotiation::decode(&refusal, 0).unwrap_err().broker_code(),
            Some(35)
        );
    }
}

#[test]
fn a_peer_that_cannot_be_produced_to_is_explained() {
    for (offer, expected) in [
        (
            &[(0, 0, 6), (3, 0, 6)][..],
            "Produce v0 to v6, and this client v7 to v13",
        ),
        (&[(0, 14, 15), (3, 0, 13)], "Produce v14 to v15"),
        (&[(18, 0, 4)], "controller"),
    ] {
        let error = Negotiation::decode(&samples::api_versions(3, 0, offer), 3).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Protocol);
        assert!(error.message().contains(expected), "{error}");
    }
}

fn broker(node_id: i32) -> Broker {
    Broker {
        node_id,
        host: format!("kafka-{node_id}"),
        port: 9090 + node_id as u16,
        rack: (node_id == 4).then(|| "west".into()),
    }
}

#[test]
fn metadata() {
    for version in api::METADATA.versions {
        let led = PartitionMetadata {
            error: ErrorCode::NONE,
            index: 0,
            leader: Some(4),
            leader_epoch: (version >= 9).then_some(17),
        };
        let leaderless = PartitionMetadata {
            error: ErrorCode::LEADER_NOT_AVAILABLE,
            index: 1,
            leader: None,
            leader_epoch: None,
        };
        let orders = TopicMetadata {
            error: ErrorCode::NONE,
            name: "orders".into(),
            id: (version >= 10).then_some(TOPIC_ID),
            partitions: vec![led, leaderless],
        };
        let missing = TopicMetadata {
            error: ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            name: "missing".into(),
            id: None,
            partitions: Vec::new(),
        };
        let expected = MetadataResponse {
            throttle_ms: 25,
            brokers: vec![broker(4)],
            cluster_id: Some("cluster".into()),
            topics: vec![orders, missing],
            error: ErrorCode(if version >= 13 { 129 } else { 0 }),
        };
        let frame = samples::metadata(version, &[1, 0]);
        assert_eq!(MetadataResponse::decode(&frame, version), Ok(expected));
    }
}

#[test]
fn partition_numbers_must_run_from_zero() {
    for indexes in [&[0, 0][..], &[0, 2], &[i32::MAX], &[-1]] {
        let error = MetadataResponse::decode(&samples::metadata(12, indexes), 12).unwrap_err();
        assert!(
            error.message().contains("leaves out a partition"),
            "{error}"
        );
    }
}

#[test]
fn produce() {
    for version in api::PRODUCE.versions {
        let written = PartitionResponse {
            topic: match version {
                13 => TopicRef::Id(TOPIC_ID),
                _ => TopicRef::Name("orders"),
            },
            partition: 2,
            error: ErrorCode::NONE,
            base_offset: 1 << 40,
            log_append_time: 1_900_000_000_000,
            log_start_offset: 12,
            record_errors: Vec::new(),
            error_message: None,
            leader_hint: None,
        };
        let culprit = RecordError {
            index: 3,
            message: Some("no key"),
        };
        let hint = LeaderHint {
            node_id: 5,
            epoch: 18,
        };
        let refused = PartitionResponse {
            topic: written.topic,
            partition: 0,
            error: ErrorCode::NOT_LEADER_OR_FOLLOWER,
            base_offset: -1,
            log_append_time: -1,
            log_start_offset: -1,
            record_errors: Vec::from_iter((version >= 8).then_some(culprit)),
            error_message: (version >= 8).then_some("moved"),
            leader_hint: (version >= 10).then_some(hint),
        };
        let expected = ProduceResponse {
            partitions: vec![written, refused],
            throttle_ms: 40,
            brokers: Vec::from_iter((version >= 10).then(|| broker(5))),
        };
        let frame = samples::produce(version);
        assert_eq!(ProduceResponse::decode(&frame, version), Ok(expected));
    }
}

#[test]
fn init_producer_id() {
    let expected = InitProducerIdResponse {
        throttle_ms: 9,
        error: ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
        producer_id: 1 << 35,
        producer_epoch: 3,
    };
    for version in api::INIT_PRODUCER_ID.versions {
        let frame = samples::init_producer_id(version);
        assert_eq!(
            InitProducerIdResponse::decode(&frame, version),
            Ok(expected)
        );
    }
}

#[cfg(feature = "sasl")]
#[test]
fn sasl() {
    let frame = samples::sasl_handshake(1);
    let reply = sasl::HandshakeResponse::decode(&frame, 1).unwrap();
    assert_eq!(reply.error, ErrorCode::UNSUPPORTED_SASL_MECHANISM);
    assert_eq!(reply.mechanisms, ["PLAIN", "GSSAPI"]);
    for version in api::SASL_AUTHENTICATE.versions {
        let frame = samples::sasl_authenticate(version);
        let reply = sasl::AuthenticateResponse::decode(&frame, version).unwrap();
        assert_eq!(reply.error, ErrorCode::SASL_AUTHENTICATION_FAILED);
        assert_eq!(
            (reply.error_message, reply.message),
            (Some("no"), &b"challenge"[..])
        );
        assert_eq!(
            reply.session_lifetime_ms,
            if version >= 1 { 3_600_000 } else { 0 }
        );
    }
}

#[test]
fn error_names_match_their_codes() {
    for code in (-1..200).filter(|&code| code != 0) {
        if let Some(ours) = ErrorCode(code).name() {
            let theirs = format!("{:?}", ResponseError::try_from_code(code).unwrap());
            assert_eq!(ours.replace('_', ""), theirs.to_uppercase());
        }
    }
    assert_eq!(ErrorCode(6).to_string(), "NOT_LEADER_OR_FOLLOWER (6)");
    assert_eq!(ErrorCode(999).to_string(), "Kafka error code 999");
}

#[test]
fn a_fetch_gives_the_headers_of_its_whole_batches() {
    let batch = |offset, records, stamp, log_append_time| LoggedBatch {
        offset,
        records,
        stamp,
        log_append_time,
        timestamps: i64::MIN..=i64::MAX,
    };
    let expected = LogAnswer::Batches {
        batches: vec![
            batch(9, 1, crate::record::Stamp::NONE, None),
            batch(10, 3, samples::STAMP, Some(77)),
        ],
        high_watermark: 0,
    };
    for version in api::FETCH.versions {
        let frame = samples::fetch(version);
        let reply = LogResponse::of_fetch(&frame, version).unwrap();
        assert_eq!(reply.answer("", 0), expected);
    }
    for version in api::LIST_OFFSETS.versions {
        let frame = samples::list_offsets(version);
        let reply = LogResponse::of_list_offsets(&frame, version).unwrap();
        assert_eq!(reply.answer("", 0), LogAnswer::Offset(17));
    }
}

#[test]
fn a_throttled_fetch_has_no_topics() {
    let reply = kafka_protocol::messages::FetchResponse::default().with_throttle_time_ms(900);
    let frame = samples::frame(&reply, 10);
    let reply = LogResponse::of_fetch(&frame, 10).unwrap();
    assert_eq!(
        (reply.throttle_ms, reply.answer("t", 0)),
        (900, LogAnswer::Throttled)
    );
}
