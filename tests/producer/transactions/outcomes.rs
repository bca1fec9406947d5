//! What a producer is told when the coordinator times out, forgets or keeps refusing, and of a
//! commit that nobody awaits.

use batchwright::Record;
use batchwright::testing::{ErrorCode, Fault, TransactionApi};
use futures_util::FutureExt;

use super::{assert_fails, begin, committed, config, holding, in_both_protocols, start};
use crate::{PATIENCE, wait_until};

#[test]
fn the_coordinators_timeout_aborts_in_protocol_2_and_is_named_as_a_cause_of_fencing_below_it() {
    in_both_protocols(|cluster, level| {
        let producer = start(config(cluster));
        let slow = holding(&producer, "slow");
        cluster.time_out_transactions();
        if level == 2 {
            assert_fails!(slow.commit(), Abort, "transaction.timeout.ms");
            holding(&producer, "next").commit().unwrap();
            assert_eq!(committed(cluster), ["next"]);
        } else {
            let error = assert_fails!(slow.commit(), Fenced, "or may have");
            assert!(error.to_string().contains("transaction.timeout.ms"));
        }
    });
}

#[test]
fn a_replaced_producer_stays_fenced_however_epochs_are_counted_and_once_the_id_has_expired() {
    for (uses_epoch, expires) in [(true, false), (false, false), (true, true)] {
        in_both_protocols(|cluster, _| {
            cluster.set_abort_uses_epoch(uses_epoch);
            let (first, second) = (start(config(cluster)), || start(config(cluster)));
            let replaced = holding(&first, "replaced");
            holding(&second(), "successor").commit().unwrap();
            assert_eq!(committed(cluster), ["successor"]);
            if expires {
                cluster.expire_transactional_ids();
            }
            assert_fails!(replaced.commit(), Fenced, "taken over");
            assert_fails!(first.begin(), Fenced, "taken over");
            assert_eq!(committed(cluster), ["successor"]);
        });
    }
}

#[test]
fn a_failed_commit_that_nobody_awaits_is_told_once_by_the_next_begin_or_close() {
    in_both_protocols(|cluster, _| {
        let producer = start(config(cluster));
        let drop_a_commit_that_fails = || {
            let transaction = begin(&producer);
            cluster.hold_writes(true);
            cluster.inject("t", 0, Fault::Refuse(ErrorCode::POLICY_VIOLATION), 1);
            (transaction.enqueue("t", Record::new("x").partition(0))).unwrap();
            assert!(transaction.commit_async().now_or_never().is_none());
            cluster.hold_writes(false);
        };
        drop_a_commit_that_fails();
        let error = assert_fails!(producer.begin(), Abort, "nobody awaited");
        assert!(error.to_string().contains("POLICY_VIOLATION"), "{error}");
        holding(&producer, "next").commit().unwrap();
        drop_a_commit_that_fails();
        let error = producer.close(PATIENCE).unwrap_err();
        assert!(error.message().contains("nobody awaited"), "{error}");
        assert_eq!(committed(cluster), ["next"]);
    });
}

#[test]
fn a_start_that_meets_a_passing_error_is_repeated() {
    in_both_protocols(|cluster, _| {
        for code in [5, 6, 9, 20, 56] {
            let refusal = Fault::Refuse(ErrorCode(code));
            cluster.inject_at_coordinator(TransactionApi::InitProducerId, refusal, 1);
            holding(&start(config(cluster)), "x").commit().unwrap();
        }
    });
}

#[test]
fn an_abort_that_is_always_refused_ends_the_producer() {
    for code in [59, -1].map(ErrorCode) {
        in_both_protocols(|cluster, _| {
            let producer = start(config(cluster));
            let transaction = holding(&producer, "x");
            cluster.inject_at_coordinator(TransactionApi::End, Fault::Refuse(code), usize::MAX);
            drop(transaction);
            assert_fails!(producer.begin(), Fatal, &code.to_string());
        });
    }
}

#[test]
fn those_that_give_up_waiting_to_begin_get_no_turn() {
    in_both_protocols(|cluster, _| {
        let producer = start(config(cluster));
        let first = holding(&producer, "first");
        let mut waiting = Vec::from_iter((0..1000).map(|_| Box::pin(producer.begin_async())));
        assert!(waiting.iter_mut().all(|it| it.now_or_never().is_none()));
        let mut last = waiting.pop().unwrap();
        drop(waiting);
        first.commit().unwrap();
        wait_until(|| last.as_mut().now_or_never().map(Result::unwrap).is_some());
    });
}
