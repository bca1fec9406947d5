//! Batches and records that a broker will not take.

use std::pin::pin;
use std::task::{Context, Waker};

use super::*;

#[test]
fn a_split_batch_gives_one_result_for_each_record_and_frees_its_buffer_once() {
    let mut sim = Sim::start(cluster(1, 1), "");
    (sim.cluster).script(T, 0, Answer::Refuse(ErrorCode::MESSAGE_TOO_LARGE));
    sim.deliver(0, 10);
    sim.run_for(secs(130));
    assert_eq!(sim.stamps(0), [(0, 0), (0, 0), (0, 5)]);
    assert_eq!(sim.client.metrics().splits, 1);
    assert_eq!(sim.client.accumulator.pool().stats().in_use, 0);
    sim.finish_with_all_delivered();
}

#[test]
fn a_flush_waits_for_every_piece_of_a_split() {
    let mut sim = Sim::start(cluster(1, 1), "linger.ms=60000");
    sim.cluster.max_message_bytes = 300;
    sim.send(0, 100);
    let mut flush = pin!(sim.client.accumulator.flush());
    let mut cx = Context::from_waker(Waker::noop());
    while sim.ledger.unresolved > 0 {
        assert!(flush.as_mut().poll(&mut cx).is_pending());
        let unresolved = sim.ledger.unresolved;
        assert!(sim.run_until(secs(1), |sim| sim.ledger.unresolved < unresolved));
    }
    assert!(flush.poll(&mut cx).is_ready());
    assert!(sim.client.metrics().splits > 10);
    sim.finish_with_all_delivered();
}

#[test]
fn only_the_record_that_is_too_large_alone_fails() {
    let mut sim = Sim::start(cluster(1, 1), "");
    sim.cluster.max_message_bytes = 300;
    sim.send(0, 3);
    let large = sim.try_send(T, Some(0), 400, true).unwrap();
    sim.send(0, 3);
    sim.wait_for_all();
    assert_says(
        &sim.error(large),
        ErrorKind::RecordTooLarge,
        &["max.message.bytes"],
    );
    assert_eq!(sim.stored(0), [0, 1, 2, 4, 5, 6]);
    sim.finish();
}

#[test]
fn the_halves_of_a_batch_that_is_already_stored_are_not_stored_again() {
    let mut sim = Sim::start(cluster(1, 1), "");
    (sim.cluster).script(T, 0, Answer::StoreThen(ErrorCode::REQUEST_TIMED_OUT));
    (sim.cluster).script(T, 0, Answer::Refuse(ErrorCode::MESSAGE_TOO_LARGE));
    let ids = sim.send(0, 4);
    sim.wait_for_all();
    ids.for_each(|id| assert_eq!(sim.offset(id), Some(id as i64)));
    assert_eq!(sim.stored(0), [0, 1, 2, 3]);
    sim.finish();
}

fn with_one_keyless_record(release: Release) -> Sim {
    let mut sim = Sim::start(Cluster::new(release, 1).with_topic(T, 1), "");
    sim.cluster.compacted.insert(T.into());
    sim.send(0, 2);
    sim.try_send(T, Some(0), 20, false).unwrap();
    sim.send(0, 2);
    sim
}

#[test]
fn only_the_records_that_the_broker_names_fail() {
    let mut sim = with_one_keyless_record(Release::V4_4);
    sim.wait_for_all();
    assert_says(&sim.error(2), ErrorKind::InvalidRecord, &["needs a key"]);
    assert!(!sim.error(2).may_be_written());
    assert_eq!((sim.stored(0), sim.offset(4)), (vec![0, 1, 3, 4], Some(3)));
    sim.finish();
}

#[test]
fn the_innocent_records_are_not_sent_again_if_an_attempt_is_in_doubt() {
    let mut sim = with_one_keyless_record(Release::V4_4);
    (sim.cluster).script(T, 0, Answer::Refuse(ErrorCode::REQUEST_TIMED_OUT));
    sim.wait_for_all();
    assert_says(&sim.error(0), ErrorKind::Broker, &["another record"]);
    assert_eq!(sim.error(2).kind(), ErrorKind::InvalidRecord);
    assert!(sim.error(0).may_be_written());
    sim.finish();
}

#[test]
fn a_broker_too_old_to_name_records_fails_the_batch_promptly() {
    let mut sim = with_one_keyless_record(Release::V2_1);
    sim.wait_for_all();
    assert_eq!(sim.error(0).broker_code(), Some(2));
    assert!(sim.latency(0) < secs(1));
    sim.finish();
}

#[test]
fn retries_are_counted_and_backed_off() {
    let mut sim = Sim::start(cluster(1, 1), "retries=3");
    for _ in 0..4 {
        (sim.cluster).script(T, 0, Answer::Refuse(ErrorCode::NOT_ENOUGH_REPLICAS));
    }
    let id = sim.launch(0);
    sim.wait_for(id);
    assert_says(
        &sim.error(id),
        ErrorKind::Broker,
        &["NOT_ENOUGH_REPLICAS", "retries=3"],
    );
    assert!(!sim.error(id).may_be_written());
    let arrivals = sim.arrivals(0);
    for (pair, base) in arrivals.windows(2).zip([100, 200, 400]) {
        let gap = pair[1].at - pair[0].at;
        assert!(
            (ms(base * 8 / 10)..ms(base * 13 / 10)).contains(&gap),
            "{gap:?}"
        );
    }
    assert_eq!((arrivals.len(), sim.client.metrics().retries), (4, 3));
    sim.finish();
}

#[test]
fn a_denied_topic_fails_at_once_alone_and_works_when_allowed() {
    let mut sim = Sim::start(cluster(1, 1).with_topic("other", 1), "");
    sim.cluster.denied.extend([T.into(), "new".into()]);
    let denied = sim.launch(0);
    let other = sim.try_send("other", None, 20, true).unwrap();
    sim.want("new", 1);
    sim.want("no spaces", 1);
    sim.run_for(ms(10));
    assert_says(&sim.error(denied), ErrorKind::Authorization, &["t-0"]);
    assert_says(
        sim.refusal("new").unwrap(),
        ErrorKind::Authorization,
        &["topic new"],
    );
    assert_eq!(
        sim.refusal("no spaces").unwrap().kind(),
        ErrorKind::InvalidTopic
    );
    assert_eq!(sim.offset(other), Some(0));
    sim.cluster.denied.clear();
    sim.deliver(0, 1);
    sim.finish();
}

#[test]
fn a_producer_id_is_waited_for_while_the_broker_loads_but_not_when_it_is_denied() {
    let mut loading = cluster(1, 1);
    (loading.producer_id_errors).extend([ErrorCode::COORDINATOR_LOAD_IN_PROGRESS; 6]);
    let mut sim = Sim::start(loading, "");
    sim.deliver(0, 1);
    sim.finish_with_all_delivered();

    let mut denying = cluster(1, 1);
    (denying.producer_id_errors).extend([ErrorCode::CLUSTER_AUTHORIZATION_FAILED; 2]);
    let mut sim = Sim::start(denying, "");
    let id = sim.launch(0);
    sim.run_for(ms(10));
    assert_says(
        &sim.error(id),
        ErrorKind::Authorization,
        &["enable.idempotence=false"],
    );
    sim.deliver(0, 1);
    sim.finish();
}

#[test]
fn an_abort_says_of_each_record_whether_it_may_have_been_written() {
    let mut sim = Sim::start(cluster(1, 1), "");
    sim.cluster.broker(0).replies = false;
    let (sent, waiting) = (sim.launch(0), sim.launch(0));
    sim.run_for(ms(10));
    (sim.client.sender).abort(Error::new(ErrorKind::Closed, "the close limit passed"));
    assert!(sim.client.sender.is_finished());
    sim.client.wake();
    sim.run_for(secs(10));
    assert!(sim.error(sent).may_be_written() && !sim.error(waiting).may_be_written());
    assert_eq!(sim.error(sent).kind(), ErrorKind::Closed);
    assert_eq!(
        (sim.network.open_connections(), sim.network.dialled.len()),
        (0, 1)
    );
    sim.finish();
}

#[test]
fn a_low_size_limit_is_learnt_and_later_forgotten() {
    let mut sim = Sim::start(cluster(1, 1), "batch.size=2000");
    sim.cluster.max_message_bytes = 700;
    sim.deliver(0, 2000);
    let refusals = sim.arrivals(0).into_iter().filter(|it| it.answer.0 == 10);
    assert!(refusals.count() < 8);
    assert_eq!(sim.network.deepest_pipeline, 5);

    sim.cluster.max_message_bytes = usize::MAX;
    sim.run_for(secs(200));
    sim.deliver(0, 1);
    sim.run_for(secs(200));
    sim.deliver(0, 60);
    assert_eq!(sim.arrivals(0).last().unwrap().records, 60);
    sim.finish_with_all_delivered();
}
