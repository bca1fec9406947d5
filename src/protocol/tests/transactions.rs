//! The requests of transactions and their replies, in every version.

use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::api_versions_response::{ApiVersion, FinalizedFeatureKey};
use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::{self as kafka, TopicName};
use kafka_protocol::protocol::Request;

use super::requests::{header, read};
use super::samples::frame;
use crate::protocol::TransactionProtocol::{V1, V2};
use crate::protocol::*;

const IDENTITY: Identity = Identity {
    producer_id: 1 << 40,
    epoch: 7,
};

fn sent<R: Request>(request: TransactionRequest<'_>, version: i16) -> R {
    read(request.encode("päy", header(version)), version)
}

#[test]
fn requests_to_the_coordinator() {
    let ours = ("päy", IDENTITY.producer_id, IDENTITY.epoch);
    for version in api::FIND_COORDINATOR.versions {
        for (group, key) in [(None, ("päy", 1)), (Some("readers"), ("readers", 0))] {
            let it: kafka::FindCoordinatorRequest =
                sent(TransactionRequest::FindCoordinator { group }, version);
            assert_eq!((&*it.key, it.key_type), key);
        }
    }
    for version in api::INIT_PRODUCER_ID.versions {
        let (timeout_ms, current) = (900, (version >= 3).then_some(IDENTITY));
        let request = TransactionRequest::InitProducerId {
            timeout_ms,
            current,
        };
        let it: kafka::InitProducerIdRequest = sent(request, version);
        assert_eq!(&**it.transactional_id.unwrap(), "päy");
        assert_eq!(it.transaction_timeout_ms, 900);
        let expected = current.map_or((-1, -1), |_| (ours.1, ours.2));
        assert_eq!((it.producer_id.0, it.producer_epoch), expected);
    }
    for version in api::ADD_PARTITIONS_TO_TXN.versions {
        let request = TransactionRequest::AddPartitions(IDENTITY, &[("a", 0), ("a", 5), ("b", 1)]);
        let it: kafka::AddPartitionsToTxnRequest = sent(request, version);
        let (id, epoch) = (it.v3_and_below_producer_id, it.v3_and_below_producer_epoch);
        assert_eq!((&**it.v3_and_below_transactional_id, id.0, epoch), ours);
        let topics = it.v3_and_below_topics.iter();
        let topics: Vec<_> = topics.map(|it| (&**it.name, &*it.partitions)).collect();
        assert_eq!(topics, [("a", &[0, 5][..]), ("b", &[1])]);
    }
    for version in api::ADD_OFFSETS_TO_TXN.versions {
        let it: kafka::AddOffsetsToTxnRequest =
            sent(TransactionRequest::AddOffsets(IDENTITY, "readers"), version);
        assert_eq!(
            (&**it.transactional_id, it.producer_id.0, it.producer_epoch),
            ours
        );
        assert_eq!(&**it.group_id, "readers");
    }
    for (version, commit) in api::END_TXN
        .versions
        .flat_map(|it| [(it, true), (it, false)])
    {
        let identity = IDENTITY;
        let it: kafka::EndTxnRequest = sent(TransactionRequest::End { identity, commit }, version);
        assert_eq!(
            (&**it.transactional_id, it.producer_id.0, it.producer_epoch),
            ours
        );
        assert_eq!(it.committed, commit);
    }
}

#[test]
fn offsets_carry_the_member_from_v3() {
    let group = ConsumerGroup::new("readers").member("m", 4).instance("i");
    let first = NextOffset::new("a", 2, 50).leader_epoch(3).metadata("note");
    let offsets = [&first, &NextOffset::new("b", 0, 1 << 40)];
    for version in api::TXN_OFFSET_COMMIT.versions {
        let request = TransactionRequest::CommitOffsets(IDENTITY, &group, &offsets);
        let it: kafka::TxnOffsetCommitRequest = sent(request, version);
        assert_eq!((&**it.transactional_id, &**it.group_id), ("päy", "readers"));
        assert_eq!((it.producer_id.0, it.producer_epoch), (1 << 40, 7));
        if version >= 3 {
            let member = (
                &*it.member_id,
                it.generation_id_or_member_epoch,
                it.group_instance_id.as_deref(),
            );
            assert_eq!(member, ("m", 4, Some("i")));
        }
        let found = it.topics.iter().map(|topic| {
            let it = &topic.partitions[0];
            NextOffset::new(
                &**topic.name,
                it.partition_index as u32,
                it.committed_offset,
            )
            .leader_epoch(it.committed_leader_epoch)
            .metadata(it.committed_metadata.as_deref().unwrap())
        });
        assert!(found.eq(offsets.into_iter().cloned()));
    }
}

/// A reply with a topic for each of `codes`, or else with the first of them.
pub fn reply(api: TransactionApi, version: i16, codes: &[i16]) -> Vec<u8> {
    let topics = (0..).zip(codes);
    let topics = topics.map(|(n, &code)| (TopicName(format!("t{n}").into()), code));
    let (id, epoch) = (IDENTITY.producer_id.into(), IDENTITY.epoch);
    macro_rules! frame {
        ($reply:ident $($rest:tt)*) => {
            frame(&kafka::$reply::default().with_throttle_time_ms(9) $($rest)*, version)
        };
    }
    match api {
        TransactionApi::FindCoordinator => frame!(
            FindCoordinatorResponse
                .with_error_code(codes[0])
                .with_node_id(2.into())
                .with_host("kafka-2".into())
                .with_port(9092)
        ),
        TransactionApi::InitProducerId => frame!(
            InitProducerIdResponse
                .with_error_code(codes[0])
                .with_producer_id(id)
                .with_producer_epoch(epoch)
        ),
        TransactionApi::AddPartitions => {
            let topics = topics.map(|(name, code)| {
                let it = AddPartitionsToTxnPartitionResult::default();
                (AddPartitionsToTxnTopicResult::default().with_name(name))
                    .with_results_by_partition(vec![it.with_partition_error_code(code)])
            });
            frame!(AddPartitionsToTxnResponse.with_results_by_topic_v3_and_below(topics.collect()))
        }
        TransactionApi::AddOffsets => frame!(AddOffsetsToTxnResponse.with_error_code(codes[0])),
        TransactionApi::CommitOffsets => {
            let topics = topics.map(|(name, code)| {
                let it = TxnOffsetCommitResponsePartition::default().with_error_code(code);
                (TxnOffsetCommitResponseTopic::default().with_name(name)).with_partitions(vec![it])
            });
            frame!(TxnOffsetCommitResponse.with_topics(topics.collect()))
        }
        TransactionApi::End => frame!(
            EndTxnResponse
                .with_error_code(codes[0])
                .with_producer_id(id)
                .with_producer_epoch(epoch)
        ),
    }
}

#[test]
fn replies_give_their_error_identity_or_coordinator() {
    use TransactionApi::*;
    for (api, versions) in [
        (FindCoordinator, api::FIND_COORDINATOR),
        (InitProducerId, api::INIT_PRODUCER_ID),
        (AddPartitions, api::ADD_PARTITIONS_TO_TXN),
        (AddOffsets, api::ADD_OFFSETS_TO_TXN),
        (CommitOffsets, api::TXN_OFFSET_COMMIT),
        (End, api::END_TXN),
    ] {
        for version in versions.versions {
            let decode = |codes: &[i16]| {
                TransactionResponse::decode(api, &reply(api, version, codes), version).unwrap()
            };
            let (good, bad) = (decode(&[0, 0]), decode(&[51]));
            assert_eq!((good.throttle_ms, good.error.0, bad.error.0), (9, 0, 51));
            let has_identity = api == InitProducerId || (api == End && version >= 5);
            assert_eq!(good.identity, has_identity.then_some(IDENTITY));
            assert_eq!(bad.identity, None);
            let coordinator = good.coordinator.map(|it| (it.node_id, it.host, it.port));
            assert_eq!(
                coordinator,
                (api == FindCoordinator).then(|| (2, "kafka-2".into(), 9092))
            );
            if let AddPartitions | CommitOffsets = api {
                let mixed = decode(&[0, 55, 29, 3, 55]);
                assert_eq!((mixed.error.0, mixed.topic.as_deref()), (29, Some("t2")));
                assert_eq!(mixed.partitions, 5);
            }
        }
    }
}

/// A broker whose requests all go up to `newest`.
fn negotiated(newest: i16, level: i16) -> Versions {
    let keys = [0, 3, 10, 22, 24, 25, 26, 28].map(|key| {
        let newest = if key <= 3 { newest + 7 } else { newest };
        (ApiVersion::default().with_api_key(key)).with_max_version(newest)
    });
    let features =
        [("metadata.version", 25), ("transaction.version", level)].map(|(name, level)| {
            (FinalizedFeatureKey::default().with_name(name.into())).with_max_version_level(level)
        });
    let reply = kafka::ApiVersionsResponse::default()
        .with_api_keys(keys.into())
        .with_finalized_features_epoch(80)
        .with_finalized_features(features.into());
    match Negotiation::decode(&frame(&reply, 3), 3).unwrap() {
        Negotiation::Agreed(versions) => versions,
        other => panic!("{other:?}"),
    }
}

#[test]
fn the_older_protocol_keeps_below_the_versions_that_name_the_newer() {
    let (versions, group) = (negotiated(9, 2), ConsumerGroup::new("readers"));
    let feature = versions.transactions.unwrap().feature;
    assert_eq!((feature.epoch, feature.level), (80, 2));
    assert!(versions.speaks_transactions_v2() && !negotiated(4, 2).speaks_transactions_v2());
    assert_eq!(
        [V1, V2].map(|it| it.produce_version(versions.produce)),
        [11, 13]
    );
    let (identity, commit) = (IDENTITY, true);
    for request in [
        TransactionRequest::End { identity, commit },
        TransactionRequest::CommitOffsets(identity, &group, &[]),
    ] {
        assert_eq!(
            [V1, V2].map(|it| request.version(&versions, it)),
            [Ok(4), Ok(5)]
        );
    }
}

#[test]
fn a_field_that_fences_is_never_dropped_for_an_old_broker() {
    let (old, alone) = (negotiated(2, 0), ConsumerGroup::new("readers"));
    let offsets = |group| TransactionRequest::CommitOffsets(IDENTITY, group, &[]).version(&old, V1);
    assert_eq!(offsets(&alone), Ok(2));
    assert!(offsets(&alone.clone().member("m", 1)).is_err());
    let init = |current| TransactionRequest::InitProducerId {
        timeout_ms: 1,
        current,
    };
    assert_eq!(init(None).version(&old, V1), Ok(2));
    assert!(init(Some(IDENTITY)).version(&old, V1).is_err());
}
