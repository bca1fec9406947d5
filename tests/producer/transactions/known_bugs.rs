//! Bugs that other clients have shipped. A commit that arrives during the next transaction needs a
//! network that can hold a request back, so that one is in the simulation's module of this name.

use std::time::Duration;

use batchwright::testing::{ErrorCode, Fault, TransactionApi};
use batchwright::transaction::{ConsumerGroup, NextOffset};
use batchwright::{ErrorKind, Record, TransactionError};

use super::*;
use crate::{PATIENCE, values, wait_until};

/// KAFKA-9279.
#[test]
fn a_send_that_is_refused_locally_fails_the_commit() {
    in_both_protocols(|cluster, _| {
        let producer = start(config(cluster).max_request_size(1000));
        let transaction = holding(&producer, "small");
        assert_fails!(
            transaction.enqueue("t", Record::new(&[0; 2000])),
            Abort,
            "max.request.size"
        );
        let error = assert_fails!(transaction.commit(), Abort, "max.request.size");
        assert_eq!(error.cause().kind(), ErrorKind::RecordTooLarge);
        let transaction = holding(&producer, "small");
        let unwritable = |_: &mut _| Err(std::io::Error::other("no value"));
        let sent = (transaction.writer("t")).enqueue_with(Record::default(), unwritable);
        assert_fails!(sent, Abort, "no value");
        assert_fails!(transaction.commit(), Abort, "no value");
        holding(&producer, "next").commit().unwrap();
        assert_eq!(committed(cluster), ["next"]);
    });
}

/// Fixed in librdkafka 1.7.0.
#[test]
fn records_that_expire_before_anything_is_added_fail_the_commit() {
    in_both_protocols(|cluster, _| {
        let producer = start(config(cluster).delivery_timeout(Duration::from_secs(1)));
        producer.partitions_for("t", PATIENCE).unwrap();
        let transaction = producer.begin().unwrap();
        (0..3).for_each(|broker| cluster.stop_broker(broker));
        // No connection is left on which a request could be taken to have gone.
        let is_connected = |it: &batchwright::producer::BrokerStatus| {
            it.state == batchwright::producer::BrokerState::Connected
        };
        wait_until(|| !producer.brokers().iter().any(is_connected));
        transaction.enqueue("t", Record::new("lost")).unwrap();
        assert_fails!(transaction.commit(), Abort, "delivery.timeout.ms");
        let transaction = producer.begin().unwrap();
        transaction.enqueue("t", Record::new("lost")).unwrap();
        transaction.abort().unwrap();
    });
}

/// librdkafka #3575.
#[test]
fn a_refused_sequence_aborts_before_a_new_epoch_is_taken() {
    in_both_protocols(|cluster, _| {
        let producer = start(config(cluster));
        let transaction = holding(&producer, "first");
        cluster.inject(
            "t",
            0,
            Fault::Refuse(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER),
            1,
        );
        transaction
            .enqueue("t", Record::new("second").partition(0))
            .unwrap();
        assert_fails!(
            transaction.commit(),
            Abort,
            "refused this producer's sequence"
        );
        holding(&producer, "next").commit().unwrap();
        assert_eq!(values(cluster, "t", 0), ["first", "next"]);
        assert_eq!(committed(cluster), ["next"]);
    });
}

/// Fixed in librdkafka 1.6.0.
#[test]
fn fencing_between_the_last_acknowledgement_and_the_commit_is_reported() {
    in_both_protocols(|cluster, _| {
        let transaction = holding(&start(config(cluster)), "stale");
        drop(start(config(cluster)).begin().unwrap());
        assert_fails!(transaction.commit(), Fenced, "taken over");
        assert!(committed(cluster).is_empty());
    });
}

/// KAFKA-18401.
#[test]
fn an_empty_transaction_ends_without_a_request() {
    in_both_protocols(|cluster, _| {
        let (producer, refusal) = (
            start(config(cluster)),
            Fault::Refuse(ErrorCode::PRODUCER_FENCED),
        );
        cluster.inject_at_coordinator(TransactionApi::End, refusal, usize::MAX);
        producer.begin().unwrap().commit().unwrap();
        producer.begin().unwrap().abort().unwrap();
    });
}

/// Fixed in franz-go 1.21.4.
#[test]
fn a_transaction_whose_every_batch_failed_is_still_aborted() {
    in_both_protocols(|cluster, _| {
        let producer = start(config(cluster));
        cluster.inject(
            "t",
            0,
            Fault::FailAfterStoring(ErrorCode::UNKNOWN_SERVER_ERROR),
            1,
        );
        let transaction = producer.begin().unwrap();
        transaction
            .enqueue("t", Record::new("failed").partition(0))
            .unwrap();
        assert_fails!(transaction.commit(), Abort, "UNKNOWN_SERVER_ERROR");
        holding(&start(config(cluster).transactional_id("other")), "behind")
            .commit()
            .unwrap();
        assert_eq!(values(cluster, "t", 0), ["failed", "behind"]);
        assert_eq!(committed(cluster), ["behind"]);
    });
}

/// Fixed in franz-go 1.19.2. The versions without the feature are here, and the feature without the
/// versions is in the simulation.
#[test]
fn the_newer_protocol_is_used_only_with_its_feature() {
    in_both_protocols(|cluster, level| {
        let producer = start(config(cluster));
        holding(&producer, "kept").commit().unwrap();
        let refusal = Fault::Refuse(ErrorCode::POLICY_VIOLATION);
        cluster.inject_at_coordinator(TransactionApi::AddPartitions, refusal, 1);
        let transaction = producer.begin().unwrap();
        transaction.enqueue("t", Record::new("probe")).unwrap();
        assert_eq!(transaction.commit().is_ok(), level == 2);
    });
}

/// KAFKA-14417.
#[test]
fn a_start_is_retried_while_the_coordinator_is_busy_and_not_when_fenced() {
    in_both_protocols(|cluster, _| {
        let refuse = |code, times| {
            cluster.inject_at_coordinator(
                TransactionApi::InitProducerId,
                Fault::Refuse(code),
                times,
            );
        };
        refuse(ErrorCode::CONCURRENT_TRANSACTIONS, 2);
        refuse(ErrorCode::REQUEST_TIMED_OUT, 2);
        refuse(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS, 2);
        holding(&start(config(cluster)), "kept").commit().unwrap();
        refuse(ErrorCode::PRODUCER_FENCED, usize::MAX);
        assert_fails!(start(config(cluster)).begin(), Fatal, "PRODUCER_FENCED");
    });
}

/// KAFKA-14417 again. Only the older protocol asks for an epoch after a lost reply.
#[test]
fn a_new_epoch_is_retried_while_the_coordinator_is_busy_and_not_when_fenced() {
    let cluster = &crate::broker(1);
    cluster.set_transaction_version(0);
    let producer = start(config(cluster));
    let renew_against = |codes: &[ErrorCode], times| {
        let transaction = holding(&producer, "kept");
        cluster.inject_at_coordinator(TransactionApi::End, Fault::LoseReply, 1);
        for &code in codes {
            cluster.inject_at_coordinator(
                TransactionApi::InitProducerId,
                Fault::Refuse(code),
                times,
            );
        }
        transaction.commit().unwrap();
        producer.begin().map(drop)
    };
    let busy = [
        ErrorCode::CONCURRENT_TRANSACTIONS,
        ErrorCode::REQUEST_TIMED_OUT,
    ];
    renew_against(&busy, 2).unwrap();
    assert_fails!(
        renew_against(&[ErrorCode::PRODUCER_FENCED], usize::MAX),
        Fenced,
        "taken over"
    );
    assert_eq!(committed(cluster), ["kept", "kept"]);
}

/// KAFKA-13412.
#[test]
fn a_call_that_ran_out_of_time_can_be_repeated_for_its_result() {
    in_both_protocols(|cluster, _| {
        let busy = Fault::Refuse(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
        cluster.inject_at_coordinator(TransactionApi::InitProducerId, busy, usize::MAX);
        let producer = start(config(cluster).max_block(BRIEFLY));
        assert_fails!(producer.begin(), Retry, "max.block.ms");
        cluster.clear_faults();
        for commits in [true, false] {
            let transaction = holding(&producer, &commits.to_string());
            cluster.inject_at_coordinator(TransactionApi::End, busy, usize::MAX);
            let ended = if commits {
                transaction.commit()
            } else {
                transaction.abort()
            };
            let error = assert_fails!(ended, Pending, "max.block.ms");
            assert_eq!(error.may_be_committed(), commits);
            let TransactionError::Pending(ending) = error else {
                unreachable!()
            };
            assert_fails!(ending.wait(), Pending, "under way");
            cluster.clear_faults();
            // It finishes in the background, and its result is kept.
            drop(begin(&producer));
            ending.wait().unwrap();
            ending.wait().unwrap();
        }
        assert_eq!(committed(cluster), ["true"]);
    });
}

/// Fixed in librdkafka 1.6.1 and franz-go 1.21.4.
#[test]
fn partitions_that_join_in_several_requests_are_all_added() {
    in_both_protocols(|cluster, _| {
        cluster.create_topic("t", 40);
        let (producer, api) = (
            start(config(cluster).linger(Duration::ZERO)),
            TransactionApi::AddPartitions,
        );
        let transaction = holding(&producer, "0");
        for partition in 1..40 {
            let fault = match partition % 3 {
                0 => Fault::Refuse(ErrorCode::CONCURRENT_TRANSACTIONS),
                1 => Fault::FailAfterStoring(ErrorCode::COORDINATOR_NOT_AVAILABLE),
                _ => Fault::Refuse(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
            };
            cluster.inject_at_coordinator(api, fault, usize::from(partition % 4 == 0));
            let value = partition.to_string();
            let delivery = transaction.send("t", Record::new(&value).partition(partition));
            if partition % 7 == 0 {
                delivery.unwrap().wait().unwrap();
            }
        }
        transaction.commit().unwrap();
        assert_eq!(committed(cluster), crate::numbers(40));
    });
}

/// librdkafka #3571 and #4020.
#[test]
fn a_coordinator_that_moves_during_offsets_or_a_new_epoch_is_found_again() {
    in_both_protocols(|cluster, _| {
        let producer = start(config(cluster));
        for offset in 0..3 {
            let transaction = holding(&producer, "copy");
            let offsets = [NextOffset::new("t", 0, offset)];
            transaction
                .send_offsets(&ConsumerGroup::new("g"), offsets)
                .unwrap();
            match offset {
                1 => cluster.stop_broker(0),
                2 => cluster.start_broker(0),
                _ => {}
            }
            use TransactionApi::{AddOffsets, CommitOffsets, FindCoordinator, InitProducerId};
            for api in [FindCoordinator, AddOffsets, CommitOffsets, InitProducerId] {
                cluster.inject_at_coordinator(api, Fault::LoseReply, 1);
                cluster.inject_at_coordinator(api, Fault::Refuse(ErrorCode::NOT_COORDINATOR), 1);
            }
            transaction.commit().unwrap();
            assert_eq!(cluster.committed_offset("g", "t", 0), Some(offset));
        }
        assert_eq!(committed(cluster).len(), 3);
    });
}
