//! When batches leave, and in which turn.

use super::*;

const ROUND_TRIP: Duration = Duration::from_millis(2);

#[test]
fn each_record_leaves_at_its_linger_with_no_fallback_timer() {
    for linger in [0, 5] {
        let mut sim = Sim::start(cluster(1, 1), &format!("linger.ms={linger}"));
        let mut rng = fastrand::Rng::with_seed(linger);
        for _ in 0..200 {
            let id = sim.deliver(0, 1).start;
            assert_eq!(sim.latency(id), ms(linger) + ROUND_TRIP);
            if rng.bool() {
                sim.run_for(Duration::from_micros(rng.u64(..20_000)));
            }
        }
        sim.finish();
    }
}

#[test]
fn a_batch_that_opens_behind_a_request_leaves_at_its_linger_and_need_not_wake_the_sender() {
    for (latency, gap) in [(1, 1), (20, 1), (20, 4), (20, 7)] {
        let mut sim = Sim::start(cluster(1, 2), "linger.ms=5");
        sim.faults.latency = ms(latency);
        (0..2).for_each(|partition| _ = sim.deliver(partition, 1));
        sim.send(0, 1);
        sim.run_for(ms(5 + gap));
        let (turns, behind) = (sim.client.turns, sim.send(1, 1).start);
        sim.run_for(Duration::from_micros(500));
        assert_eq!(sim.client.turns == turns, gap == 1);
        sim.wait_for_all();
        assert_eq!(sim.latency(behind), ms(5 + 2 * latency));
        sim.finish_with_all_delivered();
    }
}

#[test]
fn a_long_linger_gives_way_to_a_flush_and_to_a_full_pool() {
    let mut sim = Sim::start(cluster(1, 64), "linger.ms=60000 buffer.memory=4096");
    let flushed = sim.launch(0);
    drop(sim.client.accumulator.flush());
    assert!(sim.run_until(ms(3), |sim| sim.ledger.result(flushed).is_some()));

    let refused = (0..64).find(|&partition| sim.try_send(T, Some(partition), 20, true).is_err());
    assert!(refused.is_some());
    assert!(sim.run_until(ms(3), |sim| sim.ledger.unresolved == 0));
    sim.finish_with_all_delivered();
}

#[test]
fn a_step_of_the_wall_clock_moves_no_deadline() {
    for step in [3_600_000, -3_600_000] {
        let mut sim = Sim::start(cluster(2, 2), "linger.ms=50 delivery.timeout.ms=1000");
        sim.cluster.broker(1).replies = false;
        let in_flight = sim.launch(1);
        sim.run_for(ms(100));
        let lingering = sim.launch(0);
        sim.clock_step_ms = step;
        sim.send(0, 1);
        sim.wait_for_all();
        assert!((ms(52)..=ms(53)).contains(&sim.latency(lingering)));
        assert_eq!(sim.latency(in_flight), secs(1));
        sim.finish();
    }
}

#[test]
fn an_idle_sender_sleeps() {
    let mut sim = Sim::start(cluster(3, 6), "");
    (0..6).for_each(|partition| _ = sim.deliver(partition, 1));
    sim.run_for(ms(10));
    let turns = sim.client.turns;
    sim.run_for(secs(290));
    assert_eq!(sim.client.turns, turns);
    sim.finish();
}

#[test]
fn batches_keep_filling_while_the_connection_is_busy() {
    let mut sim = Sim::start(cluster(1, 8), "max.in.flight.requests.per.connection=1");
    sim.launch(0);
    for record in 0..80 {
        sim.launch(record % 8);
    }
    sim.wait_for_all();
    assert_eq!(sim.cluster.produce_requests, 2);
    assert!(sim.cluster.arrivals[1..].iter().all(|it| it.records == 10));
    sim.finish_with_all_delivered();
}

#[test]
fn batches_with_room_keep_filling_behind_a_late_broker_but_not_a_distant_one() {
    // For four bursts in one round trip, when each leg took `quickest` at first and takes 20 ms now.
    let requests = |settings, quickest, burst| {
        let mut sim = Sim::start(cluster(1, 1), settings);
        for latency in [quickest, ms(20)] {
            sim.faults.latency = latency;
            sim.deliver(0, burst);
        }
        for _ in 0..4 {
            sim.send(0, burst);
            sim.run_for(ms(1));
        }
        sim.wait_for_all();
        let requests = sim.cluster.produce_requests - 2;
        sim.finish_with_all_delivered();
        requests
    };
    assert_eq!(requests("", ms(1), 3), 2);
    assert_eq!(requests("", ms(15), 3), 4);
    assert_eq!(requests("", ms(1), 1), 4);
    assert_eq!(requests("batch.size=200", ms(1), 3), 4);
}

#[test]
fn batches_that_a_flush_has_sealed_follow_each_other_to_a_late_broker() {
    let mut sim = Sim::start(cluster(1, 1), "");
    sim.deliver(0, 2);
    sim.faults.latency = ms(20);
    sim.deliver(0, 2);
    let flushed = (0..4).map(|_| {
        let id = sim.send(0, 2).start;
        drop(sim.client.accumulator.flush());
        id
    });
    let last = flushed.last().unwrap();
    sim.wait_for_all();
    assert_eq!(sim.latency(last), ms(40));
    sim.finish_with_all_delivered();
}

#[test]
fn no_batch_is_left_filling_for_as_long_as_other_partitions_are_busy() {
    let mut sim = Sim::start(cluster(1, 3), "max.in.flight.batches.per.partition=1");
    // The pieces of two batches, out of step, keep a late request in flight for many seconds.
    sim.cluster.max_message_bytes = 200;
    sim.deliver(2, 2);
    sim.faults.latency = ms(20);
    let split = sim.send(0, 300);
    sim.run_for(ms(10));
    sim.send(1, 300);
    sim.run_for(secs(1));
    let other = sim.deliver(2, 2).start;
    assert_eq!(sim.latency(other), ms(40));
    assert!(sim.ledger.result(split.end - 1).is_none());
    sim.finish_with_all_delivered();
}

#[test]
fn partitions_take_turns_and_a_held_one_is_passed_over() {
    let settings = "batch.size=200 max.request.size=200 max.in.flight.requests.per.connection=1";
    let mut sim = Sim::start(cluster(2, 4), settings);
    (0..4).for_each(|partition| _ = sim.send(partition, 40));
    sim.wait_for_all();
    for broker in 0..2 {
        let arrivals = sim.cluster.arrivals.iter().filter(|it| it.broker == broker);
        let turns: Vec<_> = arrivals.map(|it| it.partition).collect();
        assert!(turns.len() >= 20 && turns.windows(2).all(|pair| pair[0] != pair[1]));
    }

    (sim.cluster).script(T, 0, Answer::Refuse(ErrorCode::NOT_ENOUGH_REPLICAS));
    let (held, free) = (sim.send(0, 40), sim.send(2, 40));
    let turns = sim.client.turns;
    sim.run_for(ms(70));
    assert!(sim.ledger.result(held.start).is_none() && sim.offset(free.end - 1).is_some());
    assert!(sim.client.turns - turns < 50);
    sim.finish_with_all_delivered();
}

#[test]
fn keyless_records_spread_evenly_and_a_slow_broker_gets_no_more_than_its_share() {
    let mut sim = Sim::start(cluster(2, 4), "linger.ms=5");
    for _ in 0..400 {
        sim.try_send(T, None, 20, false).unwrap();
        drop(sim.client.accumulator.flush());
        sim.wait_for_all();
    }
    assert_eq!([0, 1, 2, 3].map(|it| sim.stored(it).len()), [100; 4]);

    for tick in 0..2000 {
        sim.cluster.broker(1).replies = tick % 100 == 0;
        sim.try_send(T, None, 20, false).unwrap();
        sim.run_for(ms(1));
    }
    sim.cluster.broker(1).replies = true;
    sim.wait_for_all();
    assert!(sim.stored(1).len() + sim.stored(3).len() <= 200 + 1000);
    sim.finish_with_all_delivered();
}

#[cfg(feature = "lz4")]
#[test]
fn compressed_batches_keep_their_order_and_keep_filling_behind_a_slow_broker() {
    let settings = "compression.type=lz4 compression.threads=4 batch.size=2000";
    let mut sim = Sim::start(cluster(1, 1), settings);
    sim.faults.jitter = true;
    sim.cluster.broker(0).replies = false;
    for _ in 0..1000 {
        sim.launch(0);
        sim.run_for(Duration::from_micros(200));
    }
    sim.cluster.broker(0).replies = true;
    sim.wait_for_all();
    let arrivals = sim.arrivals(0);
    assert!(arrivals.len() < 25, "{} batches", arrivals.len());
    let mut large = arrivals.iter().filter(|it| it.records > 10);
    assert!(large.all(|it| it.codec == crate::record::Codec::Lz4));
    sim.finish_with_all_delivered();
}
