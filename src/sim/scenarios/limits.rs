//! Wide topics and long outages.

use std::collections::BTreeMap;

use super::*;
use crate::accumulator::SegmentedAccumulator;

#[test]
fn five_thousand_partitions_work_on_the_default_budget() {
    fn with<A: Accumulator>() {
        let cluster = cluster(3, 5000);
        let config = config(&cluster, "");
        let mut world = World::<A>::new(cluster, config, Faults::none(1));
        world.want(T, 5000);
        world.run_for(ms(10));
        for partition in (0..5000).cycle().take(10_000) {
            world.try_send(T, Some(partition), 100, true).unwrap();
        }
        assert!(world.run_until(ms(20), |world| world.ledger.unresolved == 0));
        assert!((0..10_000).all(|id| world.ledger.result(id).unwrap().is_ok()));
        // Five small ones each, until a reply has shown what the link can carry.
        assert!(world.cluster.produce_requests <= 3 * (5 + 1));
        world.close_and_check().unwrap();
    }
    with::<CasAccumulator>();
    with::<SegmentedAccumulator>();
}

#[test]
fn thousands_of_idle_topics_are_forgotten_a_few_at_a_time() {
    let names = Vec::from_iter((0..3000).map(|number| format!("passing-{number}")));
    let cluster = (names.iter()).fold(cluster(1, 1), |cluster, name| cluster.with_topic(name, 1));
    let mut sim = Sim::start(cluster, "metadata.max.idle.ms=10000");
    sim.run_for(secs(1));
    names.iter().for_each(|name| sim.want(name, 1));
    sim.run_for(secs(1));
    assert_eq!(sim.client.writers.len(), 3001);
    let mut held = vec![3001];
    assert!(sim.run_until(secs(20), |sim| {
        held.push(sim.client.writers.len());
        sim.client.writers.is_empty()
    }));
    let most = held.windows(2).map(|pair| pair[0] - pair[1]).max();
    assert_eq!(most, Some(256));
    sim.finish();
}

#[test]
fn the_work_for_a_record_does_not_depend_on_idle_partitions() {
    let visits = [1, 5000].map(|partitions| {
        let mut sim = Sim::start(cluster(1, partitions), "");
        let before = sim.client.sender.partition_visits();
        (0..20).for_each(|_| _ = sim.deliver(0, 1));
        let visits = sim.client.sender.partition_visits() - before;
        sim.finish();
        visits
    });
    assert!(visits[0] > 0 && visits[0] == visits[1], "{visits:?}");
}

#[test]
fn requests_fill_up_to_max_request_size_and_no_further() {
    let mut sim = Sim::start(cluster(1, 50), "max.request.size=2000");
    for partition in 0..50 {
        sim.try_send(T, Some(partition), 120, true).unwrap();
    }
    sim.wait_for_all();
    let mut batches = BTreeMap::new();
    for arrival in &sim.cluster.arrivals {
        *batches.entry(arrival.request).or_insert(0) += 1;
    }
    // Each batch has 191 bytes, and is allowed 32 for its framing.
    assert_eq!(Vec::from_iter(batches.into_values()), [8, 8, 8, 8, 8, 8, 2]);
    sim.finish_with_all_delivered();
}

#[test]
fn a_dead_broker_does_not_stall_the_others() {
    for is_frozen in [false, true] {
        let mut sim = Sim::start(cluster(2, 40), "buffer.memory=65536");
        match is_frozen {
            true => sim.cluster.broker(1).serves = false,
            false => sim.stop_broker(1),
        }
        sim.launch(1);
        sim.run_for(ms(1100));
        for partition in (1..40).step_by(2) {
            while sim.try_send(T, Some(partition), 200, true).is_ok() {}
        }
        for round in 0..200 {
            let partition = (round % 2 == 0).then_some(0);
            let id = sim.try_send(T, partition, 200, true).unwrap();
            sim.wait_for(id);
            assert!(sim.latency(id) <= ms(3));
        }
        sim.cluster.broker(1).serves = true;
        sim.start_broker(1);
        sim.finish_with_all_delivered();
    }
}

#[test]
fn an_outage_of_any_length_holds_no_more_than_a_short_one() {
    let settings = "buffer.memory=4096 delivery.timeout.ms=60000";
    for is_frozen in [false, true] {
        let mut sim = Sim::start(cluster(2, 4), settings);
        for id in 0..2 {
            match is_frozen {
                true => sim.cluster.broker(id).serves = false,
                false => sim.stop_broker(id),
            }
        }
        let mut most = 0;
        for _ in 0..180 {
            while sim.try_send(T, None, 200, false).is_ok() {}
            sim.run_for(secs(10));
            most = most.max(sim.client.sender.items_held());
        }
        assert!(most < 30, "{most} items");
        assert!(
            sim.ledger.records.len() > 200,
            "memory came back as records expired"
        );

        for id in 0..2 {
            sim.cluster.broker(id).serves = true;
            sim.start_broker(id);
        }
        sim.wait_for_all();
        sim.deliver(0, 1);
        sim.finish();
    }
}

#[test]
fn lingers_that_end_behind_a_busy_connection_do_not_each_wake_the_sender() {
    let settings = "linger.ms=5 max.in.flight.requests.per.connection=1";
    let mut sim = Sim::start(cluster(1, 5000), settings);
    sim.cluster.broker(0).replies = false;
    let turns = sim.client.turns;
    for partition in 0..5000 {
        sim.launch(partition);
    }
    assert!(
        sim.client.turns - turns < 30,
        "{}",
        sim.client.turns - turns
    );
    sim.cluster.broker(0).replies = true;
    assert!(sim.run_until(ms(10), |sim| sim.ledger.unresolved == 0));
    sim.finish_with_all_delivered();
}

#[test]
fn a_broker_that_freezes_under_load_cannot_take_the_pool_before_it_is_noticed() {
    let mut sim = Sim::start(cluster(2, 40), "buffer.memory=1048576");
    sim.cluster.broker(1).serves = false;
    let mut refusals = 0;
    for partition in (1..40).step_by(2).cycle().take(1500) {
        refusals += usize::from(sim.try_send(T, Some(partition), 1000, true).is_err());
        sim.run_for(Duration::from_micros(10));
    }
    assert!(refusals > 0);
    for partition in (0..40).step_by(2) {
        let id = sim.deliver(partition, 1).start;
        assert!(sim.latency(id) <= ms(3));
    }
    sim.cluster.broker(1).serves = true;
    sim.finish_with_all_delivered();
}

#[test]
fn a_wide_backlog_behind_one_broker_costs_the_others_little() {
    let mut sim = Sim::start(cluster(2, 4000), "delivery.timeout.ms=5000");
    sim.stop_broker(1);
    let backlog: Vec<_> = (1..4000)
        .step_by(2)
        .map(|it| sim.send(it, 1).start)
        .collect();
    sim.run_for(secs(2));
    let (visits, first) = (
        sim.client.sender.partition_visits(),
        sim.ledger.records.len(),
    );
    for partition in (0..2000).step_by(2) {
        sim.launch(partition);
    }
    sim.run_for(ms(10));
    let visits = sim.client.sender.partition_visits() - visits;
    assert!(visits < 100 * 1000, "{visits} visits for 1000 records");
    assert!((first..first + 1000).all(|id| sim.latency(id) < ms(7)));
    sim.wait_for_all();
    assert!(backlog.into_iter().all(|id| sim.latency(id) == secs(5)));
    sim.finish();
}

#[test]
fn the_partitions_of_a_failed_request_are_retried_in_one() {
    let mut sim = Sim::start(cluster(1, 300), "");
    for partition in 0..300 {
        (sim.cluster).script(T, partition, Answer::Refuse(ErrorCode::NOT_ENOUGH_REPLICAS));
        sim.send(partition, 1);
    }
    sim.wait_for_all();
    assert_eq!(sim.cluster.produce_requests, 2);
    sim.finish_with_all_delivered();
}
