//! What each call does, and what each error says to do next.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use batchwright::accumulator::{
    Accumulator, CasAccumulator, LaneAccumulator, SegmentedAccumulator,
};
use batchwright::testing::{ErrorCode, FakeCluster, Fault, TransactionApi};
use batchwright::transaction::{ConsumerGroup, NextOffset};
use batchwright::{Error, ErrorKind, Producer, Record, TransactionError, TransactionalProducer};
use futures_util::FutureExt;

use super::*;
use crate::{PATIENCE, assert_error, values, wait_until};

#[test]
fn only_a_commit_shows_records_and_offsets() {
    in_both_protocols(|cluster, _| {
        let (producer, group) = (start(config(cluster)), ConsumerGroup::new("g"));
        for (value, offset) in [
            ("aborted", 1),
            ("kept", 2),
            ("dropped", 3),
            ("also kept", 4),
        ] {
            let (before, transaction) = (committed(cluster), holding(&producer, value));
            let offsets = [0, offset].map(|it| NextOffset::new("t", 1, it));
            transaction.send_offsets(&group, offsets).unwrap();
            assert_eq!(committed(cluster), before);
            match value {
                "aborted" => transaction.abort().unwrap(),
                "dropped" => drop(transaction),
                _ => transaction.commit().unwrap(),
            }
            let expected = (offset > 1).then_some(offset / 2 * 2);
            assert_eq!(cluster.committed_offset("g", "t", 1), expected);
        }
        assert_eq!(committed(cluster), ["kept", "also kept"]);
        assert_eq!(values(cluster, "t", 0).len(), 4);
        let offsets = cluster.records("t").into_iter().map(|it| it.offset);
        assert!(offsets.eq([0, 2, 4, 6]), "each marker takes an offset");
    });
}

#[test]
fn an_abort_fails_the_records_that_have_not_been_sent() {
    in_both_protocols(|cluster, _| {
        let producer = start(config(cluster).linger(PATIENCE));
        let transaction = producer.begin().unwrap();
        let delivery = transaction.send("t", Record::new("lingering")).unwrap();
        transaction.abort().unwrap();
        assert_error(
            &delivery.wait().unwrap_err(),
            ErrorKind::Aborted,
            "was aborted",
        );
        let transaction = producer.begin().unwrap();
        transaction.enqueue("t", Record::new("next")).unwrap();
        transaction.commit().unwrap();
        assert_eq!(cluster.records("t").len(), 1);
        assert_eq!(committed(cluster), ["next"]);
    });
}

fn threads_share_transactions<A: Accumulator>(cluster: &FakeCluster, topic: &str) {
    cluster.create_topic(topic, 5);
    let config = config(cluster).buffer_memory(64 << 10).build().unwrap();
    let producer = Producer::builder(config).accumulator::<A>();
    let producer = producer.build_transactional().unwrap();
    for round in 0..6u8 {
        let transaction = producer.begin().unwrap();
        thread::scope(|scope| {
            for key in 0..4u8 {
                let transaction = &transaction;
                scope.spawn(move || {
                    let (mut writer, mut lane) =
                        (transaction.writer(topic), transaction.lane(topic));
                    for number in 0..500u16 {
                        let (key, [high, low]) = ([key], number.to_be_bytes());
                        let value = [round, high, low];
                        let record = Record::new(&value).key(&key);
                        match key[0] {
                            0 => transaction.enqueue(topic, record).unwrap(),
                            1 => transaction.send_many(topic, &[record], None).unwrap(),
                            2 => writer.enqueue(record).unwrap(),
                            _ => lane.enqueue(record).unwrap(),
                        }
                    }
                });
            }
        });
        if round % 2 == 0 {
            transaction.commit().unwrap();
        }
    }
    let records = cluster.committed_records(topic);
    for key in 0..4 {
        let own = records
            .iter()
            .filter(|it| it.key.as_deref() == Some(&[key]));
        let expected =
            [0, 2, 4].map(|round| (0..500u16).map(move |n| vec![round, (n >> 8) as u8, n as u8]));
        assert!(
            own.map(|it| it.value.clone().unwrap())
                .eq(expected.into_iter().flatten())
        );
    }
}

#[test]
fn threads_share_transactions_over_each_accumulator() {
    in_both_protocols(|cluster, _| {
        threads_share_transactions::<CasAccumulator>(cluster, "cas");
        threads_share_transactions::<SegmentedAccumulator>(cluster, "segmented");
        threads_share_transactions::<LaneAccumulator>(cluster, "lanes");
    });
}

#[test]
fn tasks_take_turns_and_share_a_transaction() {
    async fn pair(producer: TransactionalProducer, name: String) -> Result<(), Error> {
        let transaction = Arc::new(producer.begin_async().await?);
        let (shared, copy) = (transaction.clone(), name.clone());
        let task = tokio::spawn(async move {
            let mut writer = shared.writer("t");
            writer.enqueue_async(Record::new(&copy).partition(0)).await
        });
        transaction
            .enqueue_async("t", Record::new(&name).partition(0))
            .await?;
        task.await.unwrap()?;
        let transaction = Arc::into_inner(transaction).unwrap();
        Ok(match name.ends_with('3') {
            true => transaction.abort_async().await,
            false => transaction.commit_async().await,
        }?)
    }
    in_both_protocols(|cluster, _| {
        let (producer, runtime) = (
            start(config(cluster)),
            tokio::runtime::Runtime::new().unwrap(),
        );
        let tasks = (0..20).map(|it| runtime.spawn(pair(producer.clone(), it.to_string())));
        for task in Vec::from_iter(tasks) {
            runtime.block_on(task).unwrap().unwrap();
        }
        let values = committed(cluster);
        assert_eq!(values.len(), 36);
        assert!(
            values
                .chunks(2)
                .all(|it| it[0] == it[1] && !it[0].ends_with('3'))
        );
    });
}

#[test]
fn a_begin_waits_its_turn_and_may_be_cancelled() {
    in_both_protocols(|cluster, _| {
        let producer = start(config(cluster).max_block(BRIEFLY));
        let first = begin(&producer);
        assert_fails!(
            producer.begin(),
            Retry,
            "the transaction before it has not ended"
        );
        assert!(producer.begin_async().now_or_never().is_none());
        drop(first);
        // This one is given its turn, and never looks.
        let mut forgotten = Box::pin(producer.begin_async());
        if (&mut forgotten).now_or_never().is_none() {
            assert_fails!(producer.begin(), Retry, "max.block.ms");
        }
        drop(forgotten);
        drop(begin(&producer));
    });
}

#[test]
fn a_successor_fences_and_is_not_disturbed() {
    in_both_protocols(|cluster, _| {
        let old = start(config(cluster));
        let stale = holding(&old, "stale");
        let new = start(config(cluster));
        let fresh = holding(&new, "fresh");
        stale
            .enqueue("t", Record::new("late").partition(1))
            .unwrap();
        let error = assert_fails!(stale.commit(), Fenced, "transactional.id=id");
        assert_eq!(Error::from(error).kind(), ErrorKind::Fenced);
        assert_fails!(old.begin(), Fenced, "taken over");
        drop(old);
        fresh.commit().unwrap();
        assert_eq!(committed(cluster), ["fresh"]);
    });
}

#[test]
fn a_transaction_that_outlasts_its_timeout_is_aborted_and_the_producer_goes_on() {
    in_both_protocols(|cluster, _| {
        let producer = start(config(cluster).transaction_timeout(Duration::from_secs(2)));
        let slow = holding(&producer, "slow");
        wait_until(|| slow.check().is_err());
        assert_fails!(
            slow.enqueue("t", Record::new("late")),
            Abort,
            "transaction.timeout.ms=2000"
        );
        assert_fails!(slow.commit(), Abort, "transaction.timeout.ms=2000");
        holding(&producer, "next").commit().unwrap();
        assert_eq!(committed(cluster), ["next"]);
    });
}

#[test]
fn a_commit_whose_reply_is_lost_is_repeated_or_else_unknown() {
    in_both_protocols(|cluster, _| {
        let producer = start(config(cluster).max_block(BRIEFLY));
        let ends = |fault, times| cluster.inject_at_coordinator(TransactionApi::End, fault, times);
        ends(Fault::LoseReply, usize::MAX);
        let error = assert_fails!(holding(&producer, "kept").commit(), Pending, "commit");
        wait_until(|| committed(cluster) == ["kept"]);
        let successor = start(config(cluster));
        drop(successor.begin().unwrap());
        cluster.clear_faults();
        let TransactionError::Pending(ending) = error else {
            unreachable!()
        };
        wait_until(|| !matches!(ending.wait(), Err(TransactionError::Pending(_))));
        let error = assert_fails!(ending.wait(), Unknown, "may or may not");
        assert!(Error::from(error).may_be_written());
        assert_fails!(producer.begin(), Fenced, "taken over");

        ends(Fault::LoseReply, 2);
        holding(&successor, "repeated").commit().unwrap();
        assert_eq!(committed(cluster), ["kept", "repeated"]);
    });
}

#[test]
fn offsets_of_a_member_that_has_lost_its_place_fail_the_commit() {
    in_both_protocols(|cluster, _| {
        let producer = start(config(cluster));
        cluster.set_group_member("g", "m", 5);
        let commit_as = |generations: &[i32]| {
            let transaction = holding(&producer, "copy");
            for &generation in generations {
                let group = ConsumerGroup::new("g").member("m", generation);
                transaction
                    .send_offsets(&group, [NextOffset::new("t", generation as u32 % 3, 9)])?;
            }
            transaction.commit()
        };
        assert_fails!(commit_as(&[4, 5]), Abort, "membership of the group g");
        assert_eq!(cluster.committed_offset("g", "t", 2), None);
        commit_as(&[5]).unwrap();
        assert_eq!(cluster.committed_offset("g", "t", 2), Some(9));

        let (transaction, negative) = (holding(&producer, "bad"), [NextOffset::new("t", 0, -1)]);
        assert_fails!(
            transaction.send_offsets(&ConsumerGroup::new("g"), negative),
            Abort,
            "negative"
        );
        assert_fails!(transaction.commit(), Abort, "negative");
        assert_eq!(committed(cluster), ["copy"]);
    });
}

#[test]
fn the_latest_offset_wins_whichever_member_gave_it() {
    in_both_protocols(|cluster, _| {
        let transaction = start(config(cluster)).begin().unwrap();
        for (member, partition, offset) in [
            ("a", 0, 1),
            ("a", 1, 1),
            ("b", 0, 2),
            ("b", 1, 2),
            ("a", 0, 3),
        ] {
            cluster.set_group_member("g", member, 1);
            let group = ConsumerGroup::new("g").member(member, 1);
            let offsets = [NextOffset::new("t", partition, offset)];
            transaction.send_offsets(&group, offsets).unwrap();
        }
        transaction.commit().unwrap();
        let offsets = [0, 1].map(|it| cluster.committed_offset("g", "t", it));
        assert_eq!(offsets, [Some(3), Some(2)]);
    });
}

#[test]
fn a_close_says_what_it_has_left_open() {
    in_both_protocols(|cluster, _| {
        let producer = start(config(cluster));
        let _open = holding(&producer, "open");
        let busy = Fault::Refuse(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
        cluster.inject_at_coordinator(TransactionApi::End, busy, usize::MAX);
        let error = producer.close(BRIEFLY).unwrap_err();
        assert_error(&error, ErrorKind::Closed, "may be left open");
    });
}

#[test]
fn a_close_aborts_what_is_open() {
    in_both_protocols(|cluster, _| {
        let producer = start(config(cluster));
        let open = holding(&producer, "open");
        producer.close(PATIENCE).unwrap();
        assert_fails!(open.enqueue("t", Record::new("late")), Fatal, "closed");
        assert_fails!(open.commit(), Fatal, "closed");
        assert_fails!(producer.begin(), Fatal, "closed");
        // The last handle to go is the transaction's own.
        drop(holding(
            &start(config(cluster).transactional_id("other")),
            "dropped",
        ));
        holding(&start(config(cluster).transactional_id("third")), "kept")
            .commit()
            .unwrap();
        assert_eq!(
            committed(cluster),
            ["kept"],
            "nothing before it is left open"
        );
    });
}

#[test]
fn what_cannot_work_is_refused_by_name() {
    in_both_protocols(|cluster, _| {
        let plain = Producer::new(config(cluster).build().unwrap()).unwrap_err();
        assert_error(&plain, ErrorKind::Config, "TransactionalProducer");
        let nameless = TransactionalProducer::new(crate::config(cluster).build().unwrap());
        assert_error(
            &nameless.unwrap_err(),
            ErrorKind::Config,
            "transactional.id",
        );

        let slow = start(config(cluster).set("transaction.timeout.ms", "900001"));
        assert_fails!(
            slow.begin(),
            Fatal,
            "transaction.timeout.ms=900001 is above"
        );
        let denial = Fault::Refuse(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED);
        cluster.inject_at_coordinator(TransactionApi::FindCoordinator, denial, 1);
        assert_fails!(
            start(config(cluster)).begin(),
            Fatal,
            "Write on the transactional id id"
        );
    });
}

#[test]
fn a_topic_that_is_forgotten_and_used_again_loses_nothing() {
    in_both_protocols(|cluster, _| {
        cluster.create_topic("busy", 1);
        let producer = start(config(cluster).set("metadata.max.idle.ms", "5"));
        for round in 0..6 {
            let transaction = holding(&producer, &round.to_string());
            for _ in 0..5 {
                transaction
                    .send("busy", Record::new(""))
                    .unwrap()
                    .wait()
                    .unwrap();
            }
            transaction.commit().unwrap();
        }
        assert_eq!(committed(cluster), crate::numbers(6));
    });
}
