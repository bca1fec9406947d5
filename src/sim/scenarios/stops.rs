//! `stop.on.failure`: nothing is stored behind a record that has failed.

use super::*;

const STOP: &str = "stop.on.failure=true";

#[track_caller]
fn assert_stopped(sim: &Sim, ids: impl IntoIterator<Item = RecordId>, cause: &str) {
    for id in ids {
        assert_says(&sim.error(id), ErrorKind::Stopped, &["resumed", cause]);
        assert!(!sim.error(id).may_be_written());
    }
}

#[test]
fn a_failed_batch_stops_its_partition_alone_until_it_is_resumed() {
    let mut sim = Sim::start(cluster(1, 2), STOP);
    let before = sim.deliver(0, 1).start;
    (sim.cluster).script(T, 0, Answer::Refuse(ErrorCode::POLICY_VIOLATION));
    let (failed, later) = (sim.launch(0), [sim.launch(0), sim.launch(0)]);
    sim.wait_for_all();
    assert_eq!(sim.error(failed).kind(), ErrorKind::Broker);
    assert_stopped(&sim, later, "POLICY_VIOLATION");
    let refusal = sim.try_send(T, Some(0), 20, true).unwrap_err();
    assert_says(&refusal, ErrorKind::Stopped, &["t-0", "POLICY_VIOLATION"]);
    sim.deliver(1, 3);

    assert!(sim.resume(T, secs(1)));
    let after = sim.deliver(0, 1).start;
    assert_eq!(sim.stored(0), [before, after]);
    sim.finish();
}

#[test]
fn a_broker_that_has_forgotten_us_gets_no_batch_behind_one_that_it_refuses() {
    // The first case shows what a pipeline would do.
    for (settings, stored) in [("", vec![0, 2]), (STOP, vec![0])] {
        let mut sim = Sim::start(cluster(1, 1), settings);
        sim.deliver(0, 1);
        sim.cluster.log(T, 0).delete_records(1);
        (sim.cluster).script(T, 0, Answer::Refuse(ErrorCode::POLICY_VIOLATION));
        sim.launch(0);
        sim.launch(0);
        sim.wait_for_all();
        assert_eq!(sim.stored(0), stored);
        sim.finish();
    }
}

#[test]
fn no_piece_of_a_batch_in_doubt_is_sent_behind_one_that_is_refused() {
    let mut sim = Sim::start(cluster(1, 1), STOP);
    for code in [
        ErrorCode::REQUEST_TIMED_OUT,
        ErrorCode::MESSAGE_TOO_LARGE,
        ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
    ] {
        (sim.cluster).script(T, 0, Answer::Refuse(code));
    }
    let sent = sim.send(0, 6);
    sim.wait_for_all();
    assert_eq!(sim.stored(0), Vec::from_iter(sent));
    sim.finish_with_all_delivered();
}

#[test]
fn the_records_before_a_bad_one_in_its_batch_are_stored_and_no_others() {
    for (len, has_key, kind) in [
        (400, true, ErrorKind::RecordTooLarge),
        (20, false, ErrorKind::InvalidRecord),
    ] {
        for (before, after) in [(3, 3), (0, 3), (3, 0)] {
            let mut sim = Sim::start(cluster(1, 1), STOP);
            sim.cluster.max_message_bytes = 300;
            sim.cluster.compacted.insert(T.into());
            let earlier = sim.send(0, before);
            let bad = sim.try_send(T, Some(0), len, has_key).unwrap();
            let later = sim.send(0, after);
            sim.wait_for_all();
            assert_eq!(sim.error(bad).kind(), kind);
            assert_stopped(&sim, later, "t-0");
            assert_eq!(sim.stored(0), Vec::from_iter(earlier));
            sim.finish();
        }
    }
}

#[test]
fn an_expiry_fails_the_later_records_at_once_though_the_leader_is_down() {
    let mut sim = Sim::start(
        cluster(1, 1),
        &format!("{STOP} delivery.timeout.ms=40000 batch.size=128"),
    );
    sim.stop_broker(0);
    let first = sim.launch(0);
    sim.send(0, 1);
    sim.run_for(secs(30));
    let later = sim.send(0, 20);
    sim.wait_for(first);
    sim.run_for(ms(1));
    assert_eq!(sim.error(first).kind(), ErrorKind::TimedOut);
    assert_stopped(&sim, later.skip(1), "delivery.timeout.ms");
    sim.start_broker(0);
    sim.run_for(secs(5));
    assert!(sim.stored(0).is_empty());
    sim.finish();
}

#[test]
fn a_parked_record_that_fails_stops_those_parked_behind_it() {
    let mut sim = Sim::cold(
        Cluster::new(Release::V4_4, 1),
        &format!("{STOP} delivery.timeout.ms=40000"),
    );
    let first = sim.park(T, 0, 3000).unwrap();
    sim.run_for(secs(30));
    let later = sim.park(T, 0, 3000).unwrap();
    sim.wait_for(first);
    sim.cluster.create_topic(T, 1);
    sim.wait_for_all();
    assert_stopped(&sim, [later], "does not exist");
    assert!(sim.stored(0).is_empty());
    sim.finish();
}

#[test]
fn a_stop_outlasts_its_topic_being_forgotten() {
    let mut sim = Sim::start(cluster(1, 1), &format!("{STOP} metadata.max.idle.ms=5000"));
    (sim.cluster).script(T, 0, Answer::Refuse(ErrorCode::POLICY_VIOLATION));
    sim.launch(0);
    assert!(sim.run_until(secs(100), |sim| sim.client.writers.is_empty()));
    let refusal = sim.park(T, 0, 20).and_then(|id| {
        sim.wait_for(id);
        Err::<(), _>(sim.error(id))
    });
    assert_eq!(refusal.unwrap_err().kind(), ErrorKind::Stopped);
    sim.finish();
}
