//! The health check, and the figures by topic and by broker.

use super::*;
use crate::producer::{BrokerState, BrokerStatus, TopicMetrics};

#[test]
fn a_healthy_cluster_passes_as_soon_as_its_leaders_are_connected() {
    let mut sim = Sim::cold(cluster(3, 6), "");
    sim.check_health(&[T], secs(5)).unwrap();
    assert!(sim.now - sim.started_at < ms(20));
    let is_connected = |it: &BrokerStatus| it.state == BrokerState::Connected;
    assert!(sim.client.sender.brokers().iter().all(is_connected));
    assert!(
        sim.client.writers.is_empty(),
        "the topic is not taken into use"
    );
    sim.check_health(&[], secs(5)).unwrap();

    let lookups = sim.cluster.lookups.len();
    sim.run_for(secs(60));
    assert_eq!(sim.cluster.lookups.len(), lookups, "it asks no more");
    sim.finish();
}

#[test]
fn a_health_check_does_not_go_by_what_the_producer_remembers() {
    let mut sim = Sim::start(cluster(1, 1), "");
    sim.deliver(0, 1);
    sim.check_health(&[T], secs(1)).unwrap();
    sim.cluster.broker(0).serves = false;
    let started = sim.now;
    let frozen = sim.check_health(&[T], ms(300)).unwrap_err();
    assert_says(
        &frozen,
        ErrorKind::TimedOut,
        &["300ms", "no broker has answered"],
    );
    assert_eq!(sim.now - started, ms(300));

    sim.stop_broker(0);
    let down = sim.check_health(&[], secs(2)).unwrap_err();
    assert_says(&down, ErrorKind::Unreachable, &["broker 0"]);
    sim.cluster.broker(0).serves = true;
    sim.start_broker(0);
    sim.check_health(&[T], secs(5)).unwrap();
    sim.finish();
}

#[test]
fn a_frozen_leader_fails_a_health_check_though_its_connection_is_open() {
    for frozen in [0, 1] {
        let mut sim = Sim::start(cluster(2, 2), "");
        sim.check_health(&[T], secs(1)).unwrap();
        sim.cluster.broker(frozen).serves = false;
        let error = sim.check_health(&[T], secs(3)).unwrap_err();
        assert_says(&error, ErrorKind::TimedOut, &[&format!("broker {frozen}")]);
        sim.cluster.broker(frozen).serves = true;
        sim.check_health(&[T], secs(60)).unwrap();
        sim.finish();
    }
}

#[test]
fn a_health_check_names_what_is_amiss() {
    let mut sim = Sim::start(cluster(2, 2), "");
    let started = sim.now;
    let missing = sim.check_health(&[T, "absent"], secs(30)).unwrap_err();
    assert_says(
        &missing,
        ErrorKind::UnknownTopic,
        &["absent does not exist"],
    );
    sim.cluster.denied.insert(T.into());
    let denied = sim.check_health(&[T], secs(30)).unwrap_err();
    assert_says(&denied, ErrorKind::Authorization, &["topic t is denied"]);
    assert!(sim.now - started < ms(20), "neither is waited out");
    sim.cluster.denied.clear();

    sim.cluster.move_leader(T, 1, None);
    let lookups = sim.cluster.lookups.len();
    let leaderless = sim.check_health(&[T], secs(3)).unwrap_err();
    assert_says(&leaderless, ErrorKind::Broker, &["t-1 has no leader"]);
    assert!((3..12).contains(&(sim.cluster.lookups.len() - lookups)));

    // The cluster still names it, as it does for some seconds after a crash.
    sim.cluster.move_leader(T, 1, Some(1));
    sim.cluster.broker(1).rejection = Some(Error::new(ErrorKind::Unreachable, "no route"));
    sim.network.cut(1, sim.now);
    let cut_off = sim.check_health(&[T], secs(3)).unwrap_err();
    assert_says(&cut_off, ErrorKind::Unreachable, &["broker 1", "no route"]);
    sim.finish();
}

#[test]
fn a_refused_login_fails_a_health_check_early_and_only_while_it_lasts() {
    let mut sim = Sim::cold(cluster(1, 1), "");
    sim.cluster.broker(0).rejection = Some(Error::new(ErrorKind::Authentication, "bad password"));
    let error = sim.check_health(&[T], secs(60)).unwrap_err();
    assert_says(&error, ErrorKind::Authentication, &["bad password"]);
    assert!(sim.now - sim.started_at < secs(1));
    sim.cluster.broker(0).rejection = None;
    sim.check_health(&[T], secs(60)).unwrap();
    sim.finish();
}

#[test]
fn figures_are_kept_by_topic_and_by_broker() {
    let mut sim = Sim::start(cluster(2, 2).with_topic("u", 1), "linger.ms=40");
    let before = sim.client.metrics();
    (sim.cluster).script(T, 0, Answer::Refuse(ErrorCode::NOT_ENOUGH_REPLICAS));
    (sim.cluster).script("u", 0, Answer::Refuse(ErrorCode::POLICY_VIOLATION));
    sim.deliver(0, 3);
    sim.deliver(1, 4);
    sim.try_send("u", Some(0), 20, true).unwrap();
    sim.wait_for_all();

    let metrics = sim.client.metrics();
    let counts = |it: &TopicMetrics| {
        (
            it.record_send_total,
            it.record_retry_total,
            it.record_error_total,
        )
    };
    assert_eq!(counts(&metrics.topics[T]), (10, 3, 0));
    assert_eq!(counts(&metrics.topics["u"]), (1, 0, 1));
    assert_eq!(metrics.topics[T].compression_ratio(), Some(1.0));
    assert_eq!(metrics.topics["u"].compression_ratio(), None);
    let queued = &metrics.record_queue_time;
    assert_eq!(
        (queued.count(), queued.quantile(0.5)),
        (3, Some(queued.max()))
    );
    assert!((ms(40)..ms(45)).contains(&queued.max()));
    assert_eq!(metrics.request_latency.count(), 4);

    let mut sent_bytes = 0;
    for (id, broker) in &metrics.brokers {
        let arrived = sim
            .cluster
            .arrivals
            .iter()
            .filter(|it| it.broker == *id as usize);
        assert_eq!(broker.request_latency.count(), arrived.count() as u64);
        assert_eq!(broker.request_total, broker.response_total);
        assert!(broker.incoming_byte_total > 0);
        sent_bytes += broker.outgoing_byte_total;
        sent_bytes -= before
            .brokers
            .get(id)
            .map_or(0, |it| it.outgoing_byte_total);
    }
    let batch_bytes = metrics.topics.values().map(|it| it.byte_total).sum::<u64>();
    // Four Produce requests, three for a log's end, and the check of a new connection.
    assert!((batch_bytes..batch_bytes + 8 * 100).contains(&sent_bytes));
    assert_eq!(Vec::from_iter(metrics.brokers.into_keys()), [0, 1]);
    sim.finish();
}

#[test]
fn figures_stay_bounded_as_topics_come_and_go_and_none_is_lost() {
    let mut sim = Sim::cold(cluster(1, 1), "metadata.max.idle.ms=5000 max.block.ms=1000");
    let mut sent = 0;
    for (wave, topics) in [1200, 300].into_iter().enumerate() {
        for name in (0..topics).map(|it| format!("{wave}-{it}")) {
            sim.cluster.create_topic(&name, 1);
            sim.park(&name, 0, 20).unwrap();
        }
        sim.wait_for_all();
        sent += topics as u64;
        let metrics = sim.client.metrics();
        assert_eq!(metrics.topics.len(), topics.min(1000));
        let all = metrics.topics.values().chain([&metrics.other_topics]);
        assert_eq!(all.map(|it| it.record_send_total).sum::<u64>(), sent);
        sim.run_for(secs(10));
        let metrics = sim.client.metrics();
        assert_eq!(
            (metrics.topics.len(), metrics.other_topics.record_send_total),
            (0, sent)
        );
    }
    sim.finish();
}
