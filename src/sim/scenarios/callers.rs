//! Flushes and closes, records that wait for their topic, and `acks=0`.

use super::*;

fn report(sim: &Sim) -> crate::Report {
    sim.client.shared.ledger.report(&None).0
}

#[test]
fn a_close_delivers_records_that_wait_for_their_topic() {
    let mut sim = Sim::cold(cluster(1, 1), "");
    let ids = [0, 1, 2].map(|_| sim.park(T, 0, 20).unwrap());
    assert!(sim.close(secs(60)) < ms(20));
    assert_eq!(ids.map(|id| sim.offset(id)), [Some(0), Some(1), Some(2)]);
    assert_eq!(sim.park(T, 0, 20).unwrap_err().kind(), ErrorKind::Closed);
    sim.finish();
}

#[test]
fn a_close_ends_at_its_limit_and_tells_each_record_whether_it_may_have_been_written() {
    let mut sim = Sim::start(cluster(1, 1), "");
    sim.cluster.broker(0).replies = false;
    let (sent, queued, parked) = (
        sim.launch(0),
        sim.launch(0),
        sim.park("missing", 0, 20).unwrap(),
    );
    assert_eq!(sim.close(secs(3)), secs(3));
    for (id, may_be_written) in [(sent, true), (queued, false), (parked, false)] {
        assert_says(&sim.error(id), ErrorKind::Closed, &["time limit"]);
        assert_eq!(sim.error(id).may_be_written(), may_be_written);
    }
    sim.finish();
}

#[test]
fn a_record_whose_topic_never_comes_expires_on_time_and_a_flush_waits_for_it() {
    let mut sim = Sim::start(cluster(1, 1), "delivery.timeout.ms=4000");
    let id = sim.park("missing", 0, 20).unwrap();
    assert!(!sim.flush(secs(3)) && sim.flush(secs(2)));
    assert_says(
        &sim.error(id),
        ErrorKind::UnknownTopic,
        &["delivery.timeout.ms"],
    );
    assert_eq!(sim.latency(id), secs(4));
    sim.finish();
}

#[test]
fn without_acks_a_flush_costs_one_round_trip_and_says_sent() {
    let mut sim = Sim::start(cluster(1, 1), "acks=0");
    sim.deliver(0, 20);
    let (lookups, started) = (sim.cluster.lookups.len(), sim.now);
    assert!(sim.flush(secs(1)) && sim.flush(secs(1)));
    assert_eq!(
        (sim.cluster.lookups.len(), sim.now - started),
        (lookups + 1, ms(2))
    );
    let report = report(&sim);
    assert_eq!(
        (report.sent, report.acknowledged, report.failed()),
        (20, 0, 0)
    );
    sim.finish();
}

#[test]
fn without_acks_a_flush_and_a_close_notice_a_hang_up() {
    for is_closing in [false, true] {
        let mut sim = Sim::start(cluster(1, 1), "acks=0");
        sim.deliver(0, 5);
        assert!(sim.flush(secs(1)));
        sim.cluster.max_message_bytes = 100;
        sim.send(0, 10);
        match is_closing {
            true => drop(sim.close(secs(1))),
            false => assert!(sim.flush(secs(1))),
        }
        let report = report(&sim);
        assert_eq!((report.sent, report.failed()), (5, 10));
        assert_says(
            &report.failures[0].error,
            ErrorKind::Unreachable,
            &["acks=0", "broker 0"],
        );
        sim.finish();
    }
}

#[test]
fn without_acks_a_session_is_not_left_while_the_broker_still_reads_it() {
    let mut sim = Sim::cold(cluster(1, 1), "acks=0");
    sim.network.session = Some(ms(200));
    (sim.faults.delay, sim.faults.long_delay) = (0.1, ms(40));
    sim.want(T, 1);
    sim.run_for(ms(200));
    for _ in 0..1000 {
        sim.send(0, 1);
        sim.run_for(ms(1));
    }
    sim.close(secs(1));
    assert!(sim.client.metrics().reconnects > 4);
    assert_eq!(
        (sim.stored(0), report(&sim).sent),
        (Vec::from_iter(0..1000), 1000)
    );
}

#[test]
fn records_that_a_full_pool_keeps_parked_outlast_the_forgetting_of_their_topic() {
    let mut sim = Sim::start(
        cluster(1, 1),
        "buffer.memory=4096 metadata.max.idle.ms=5000",
    );
    sim.cluster.create_topic("late", 1);
    let parked = sim.park("late", 0, 20).unwrap();
    // A partition with no leader may not have the little memory that the record leaves.
    sim.cluster.move_leader("late", 0, None);
    let pool = sim.client.accumulator.pool().clone();
    let held: Vec<_> = std::iter::from_fn(|| pool.try_take(256).ok()).collect();
    sim.run_for(secs(8));
    assert!(sim.client.notices.contains(&Notice::TopicForgotten {
        topic: "late".into()
    }));
    assert_eq!(sim.ledger.result(parked), None);
    drop(held);
    sim.cluster.move_leader("late", 0, Some(0));
    sim.wait_for(parked);
    sim.finish_with_all_delivered();
}
