//! Brokers that are absent, silent, moved or hostile.

use super::*;
use crate::sender::BrokerState;

fn bad_login() -> Option<Error> {
    Some(Error::new(ErrorKind::Authentication, "wrong password"))
}

#[test]
fn start_up_takes_one_connection_and_three_round_trips() {
    let mut sim = Sim::cold(cluster(1, 1), "");
    sim.want(T, 1);
    sim.run_until(secs(1), |sim| !sim.client.writers.is_empty());
    sim.deliver(0, 1);
    assert!(sim.now - sim.started_at <= ms(7));
    assert_eq!(sim.network.dialled.len(), 1);
    let [broker] = &sim.client.sender.brokers()[..] else {
        panic!("there is one broker");
    };
    assert_eq!((broker.id, broker.state), (Some(0), BrokerState::Connected));
    sim.finish();
}

#[test]
fn nobody_listening_is_explained_and_retried_with_backoff() {
    let mut sim = Sim::cold(cluster(1, 1), "bootstrap.servers=sim:1");
    sim.want(T, 1);
    sim.run_for(secs(10));
    let phrases = [
        "sim:1",
        "Connection refused",
        "bootstrap.servers",
        "max.block.ms",
    ];
    assert_says(
        &sim.client.sender.why_unknown(T, "max.block.ms"),
        ErrorKind::Unreachable,
        &phrases,
    );
    assert!((12..18).contains(&sim.network.dialled.len()));
    let broker = &sim.client.sender.brokers()[0];
    assert_eq!((broker.id, broker.state), (None, BrokerState::Failed));
    assert_eq!(sim.refusal(T), None);
    sim.finish();
}

#[test]
fn silent_bootstrap_addresses_cost_a_second_each() {
    for working in 0..3 {
        let mut cluster = cluster(3, 1);
        (0..3).for_each(|id| cluster.broker(id).serves = id == working);
        let mut sim = Sim::cold(cluster, "");
        sim.want(T, 1);
        assert!(sim.run_until(ms(2100), |sim| !sim.client.writers.is_empty()));
        sim.finish();
    }
}

#[test]
fn a_wrong_password_is_reported_within_a_second() {
    let mut cluster = cluster(2, 1);
    cluster.broker(0).rejection = bad_login();
    cluster.broker(1).is_up = false;
    let mut sim = Sim::cold(cluster, "");
    sim.want(T, 1);
    sim.run_for(ms(500));
    assert_says(
        sim.refusal(T).unwrap(),
        ErrorKind::Authentication,
        &["wrong password"],
    );
    sim.finish();
}

#[test]
fn a_login_that_fails_briefly_after_a_restart_costs_nothing_but_a_lasting_one_fails_records() {
    let mut sim = Sim::start(cluster(1, 1), "");
    sim.cluster.broker(0).rejection = bad_login();
    sim.network.cut(0, sim.now);
    let survivor = sim.launch(0);
    sim.run_for(secs(3));
    sim.cluster.broker(0).rejection = None;
    sim.wait_for(survivor);
    assert_eq!(sim.offset(survivor), Some(0));

    sim.cluster.broker(0).rejection = bad_login();
    sim.network.cut(0, sim.now);
    let id = sim.launch(0);
    sim.wait_for(id);
    assert_says(
        &sim.error(id),
        ErrorKind::Authentication,
        &["broker 0 at sim:9000"],
    );
    assert!(sim.latency(id) < secs(7));
    sim.finish();
}

#[test]
fn replies_that_cannot_be_read_are_reported_as_such() {
    let mut sim = Sim::cold(cluster(1, 1), "");
    sim.faults.garbled_reply = 1.0;
    sim.want(T, 1);
    sim.run_for(secs(1));
    assert_says(sim.refusal(T).unwrap(), ErrorKind::Protocol, &["truncated"]);
    sim.finish();
}

#[test]
fn a_broker_that_returns_on_another_port_is_followed() {
    let mut sim = Sim::start(cluster(2, 2), "bootstrap.servers=sim:9000");
    sim.deliver(1, 1);
    sim.stop_broker(1);
    sim.cluster.broker(1).port = 9500;
    sim.start_broker(1);
    sim.deliver(1, 1);
    assert_eq!(sim.client.sender.brokers()[1].port, 9500);
    sim.finish_with_all_delivered();
}

#[test]
fn the_bootstrap_list_is_used_again_when_every_known_broker_is_gone() {
    for (strategy, recovers) in [("rebootstrap", true), ("none", false)] {
        let settings =
            format!("bootstrap.servers=sim:9000,sim:9500 metadata.recovery.strategy={strategy}");
        let mut sim = Sim::start(cluster(1, 1), &settings);
        sim.stop_broker(0);
        sim.cluster.broker(0).port = 9500;
        sim.start_broker(0);
        let id = sim.launch(0);
        sim.wait_for(id);
        assert_eq!(sim.ledger.result(id).unwrap().is_ok(), recovers);
        sim.finish();
    }
}

#[test]
fn a_broker_or_a_long_silence_can_send_the_producer_back_to_the_bootstrap_list() {
    for errors in [
        &[ErrorCode::REBOOTSTRAP_REQUIRED][..],
        &[ErrorCode::NONE; 8],
    ] {
        let mut sim = Sim::start(
            cluster(1, 1),
            "metadata.recovery.rebootstrap.trigger.ms=3000",
        );
        sim.cluster.metadata_errors.extend(errors);
        sim.cluster.create_topic("new", 1);
        sim.want("new", 1);
        assert!(sim.run_until(secs(10), |sim| sim.client.writers.contains_key("new")));
        assert_eq!(sim.network.dialled.len(), 2);
        sim.deliver(0, 1);
        sim.finish();
    }
}

#[test]
fn a_frozen_leader_is_left_as_soon_as_the_cluster_has_dropped_it() {
    let mut sim = Sim::start(cluster(2, 2), "");
    sim.deliver(0, 1);
    sim.cluster.broker(0).serves = false;
    let id = sim.launch(0);
    sim.run_for(secs(3));
    sim.cluster.move_leaders(Some(0), Some(1));
    sim.cluster.broker(0).is_up = false;
    sim.wait_for(id);
    assert!(sim.latency(id) < secs(5), "well before request.timeout.ms");
    sim.finish_with_all_delivered();
}

#[test]
fn an_unreachable_advertised_address_is_named() {
    let settings = "bootstrap.servers=sim:9000 delivery.timeout.ms=2000";
    let mut sim = Sim::start(cluster(2, 2), settings);
    sim.cluster.broker(1).rejection = Some(Error::new(ErrorKind::Unreachable, "no such host"));
    let id = sim.launch(1);
    sim.wait_for(id);
    let phrases = [
        "broker 1 at sim:9001",
        "no such host",
        "advertised.listeners",
    ];
    assert_says(&sim.error(id), ErrorKind::TimedOut, &phrases);
    assert!(!sim.error(id).may_be_written());
    sim.finish();
}

#[test]
fn a_throttled_connection_gets_nothing_and_does_not_time_out() {
    let mut sim = Sim::start(cluster(1, 1), "request.timeout.ms=300");
    sim.deliver(0, 1);
    sim.cluster.throttle_ms = 2000;
    let first = sim.launch(0);
    sim.launch(0);
    sim.run_until(ms(5), |sim| sim.cluster.arrivals.len() == 2);
    sim.cluster.broker(0).serves = false;
    sim.wait_for(first);
    sim.launch(0);
    sim.run_for(ms(1990));
    assert_eq!(sim.client.metrics().requests, 3);
    sim.cluster.broker(0).serves = true;
    sim.wait_for_all();
    let counters = sim.client.metrics();
    assert_eq!((counters.throttle_time, counters.retries), (secs(2), 0));
    sim.finish_with_all_delivered();
}

#[test]
fn an_ending_session_is_drained_and_renewed_with_no_retry() {
    let mut sim = Sim::cold(cluster(1, 1), "");
    sim.network.session = Some(ms(100));
    sim.want(T, 1);
    sim.run_for(ms(10));
    for _ in 0..1000 {
        sim.send(0, 1);
        sim.run_for(ms(1));
    }
    sim.wait_for_all();
    let counters = sim.client.metrics();
    assert_eq!((counters.reconnects, counters.retries), (9, 0));
    assert!((0..1000).all(|id| sim.latency(id) < ms(6)));
    sim.finish_with_all_delivered();
}

#[test]
fn an_idle_connection_is_closed_and_opened_again_when_needed() {
    let mut sim = Sim::start(cluster(1, 1), "connections.max.idle.ms=5000");
    sim.run_for(secs(4));
    assert_eq!(sim.network.open_connections(), 0);
    assert_eq!(sim.client.sender.brokers()[0].state, BrokerState::Idle);
    let id = sim.deliver(0, 1).start;
    assert_eq!(sim.latency(id), ms(3));
    sim.finish();
}

#[test]
fn without_acks_records_complete_once_written() {
    let mut sim = Sim::start(cluster(1, 1), "acks=0");
    for _ in 0..20 {
        let id = sim.deliver(0, 1).start;
        assert_eq!((sim.offset(id), sim.latency(id)), (None, Duration::ZERO));
    }
    sim.run_for(secs(100));
    assert_eq!((sim.stored(0).len(), sim.network.dialled.len()), (20, 1));
    sim.finish();
}
