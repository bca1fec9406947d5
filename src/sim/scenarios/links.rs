//! Links that are slow or long, brokers that throttle, and addresses that lead elsewhere.

use super::*;
use crate::sender::probe::Sabotage;
use crate::sim::network::Uplink;
use crate::spool::MemoryDisk;

impl Sim {
    /// Records of 1 kB, to each partition in turn.
    fn flood(&mut self, records: u32) {
        let partitions = self.cluster.view.topics[T].leaders.len() as u32;
        for number in 0..records {
            while self
                .try_send(T, Some(number % partitions), 1000, true)
                .is_err()
            {
                self.run_for(ms(1));
            }
        }
    }

    fn count_failed(&self) -> usize {
        let is_failed = |id: &RecordId| !matches!(self.ledger.result(*id), Some(Ok(_)));
        (0..self.ledger.records.len()).filter(is_failed).count()
    }
}

#[test]
fn a_slow_uplink_delivers_all_that_it_has_time_for() {
    let play = |(rate, partitions), hides_progress, sabotage| {
        let mut sim = Sim::start(cluster(1, partitions), "");
        sim.network.uplink = Some(Uplink::new(rate, hides_progress));
        sim.sabotage = sabotage;
        sim.deliver(0, 1);
        let started = sim.now;
        // Eighty seconds' worth.
        sim.flood(rate as u32 * 80 / 1000);
        sim.wait_for_all();
        let outcome = (sim.count_failed(), sim.now - started < secs(90));
        sim.finish();
        outcome
    };
    for load in [(30_000, 6), (5000, 1), (1000, 1)] {
        for hides_progress in [true, false] {
            assert_eq!(play(load, hides_progress, None), (0, true), "{load:?}");
        }
    }
    assert!(play((5000, 1), true, Some(Sabotage::IgnorePace)).0 > 0);
}

#[test]
fn a_request_that_is_on_its_way_is_not_timed_out() {
    let play = |sabotage| {
        let mut sim = Sim::start(cluster(1, 1), "");
        (sim.network.uplink, sim.sabotage) = (Some(Uplink::new(2000, false)), sabotage);
        sim.try_send(T, Some(0), 150_000, true).unwrap();
        sim.wait_for_all();
        let outcome = (sim.count_failed(), sim.client.metrics().retries);
        sim.finish();
        outcome
    };
    assert_eq!(play(None), (0, 0));
    assert_eq!(play(Some(Sabotage::IgnoreProgress)).0, 1);
}

#[test]
fn requests_that_a_frozen_brokers_system_takes_are_no_progress() {
    let mut sim = Sim::start(cluster(1, 5), "");
    sim.cluster.broker(0).serves = false;
    for partition in 0..4 {
        sim.launch(partition);
        sim.run_for(secs(7));
    }
    let has_failed = |sim: &Sim| sim.client.sender.brokers()[0].last_error.is_some();
    assert!(!has_failed(&sim));
    sim.run_for(ms(2010));
    assert!(has_failed(&sim));
    sim.cluster.broker(0).serves = true;
    sim.finish_with_all_delivered();
}

#[test]
fn retries_carry_less_when_a_link_turns_slow_and_no_batch_in_doubt_is_split() {
    let mut sim = Sim::start(cluster(1, 8), "delivery.timeout.ms=180000");
    sim.flood(3000);
    sim.wait_for_all();
    sim.network.uplink = Some(Uplink::new(20_000, true));
    sim.flood(2000);
    sim.wait_for_all();
    let metrics = sim.client.metrics();
    assert!(metrics.retries > 0);
    let mut sizes = std::collections::BTreeMap::new();
    for it in &sim.cluster.arrivals {
        let first = sizes.insert((it.partition, it.stamp.sequence), it.records);
        assert!(first.is_none_or(|first| first == it.records));
    }
    sim.finish_with_all_delivered();
}

#[test]
fn a_spools_batches_are_cut_to_fit_a_slow_uplink() {
    let mut sim = Sim::cold(cluster(1, 1), "");
    let config = config(&sim.cluster, "spool.dir=spool");
    sim.open_spool(config, MemoryDisk::default(), None);
    sim.want(T, 1);
    sim.run_for(secs(1));
    // So that the first batch on disk is a full one, for a producer that knows nothing of the link.
    sim.flood(600);
    sim.wait_for_all();
    sim.stop_broker(0);
    sim.flood(900);
    assert!(sim.flush(secs(10)));
    sim.restart_with_spool();
    sim.network.uplink = Some(Uplink::new(5000, true));
    sim.start_broker(0);
    assert!(sim.run_until(secs(220), |sim| sim.is_spool_idle()));
    assert_eq!(sim.stored(0), Vec::from_iter(0..1500));
}

#[test]
fn a_long_link_is_filled_unless_a_limit_is_set_or_the_broker_hangs_up() {
    // A 64th of the default sizes.
    let small = "batch.size=4096 max.request.size=16384";
    let play = |settings: &str, is_cut| {
        let mut sim = Sim::start(cluster(1, 16), settings);
        sim.faults.latency = ms(10);
        if is_cut {
            sim.flood(1000);
            assert!(sim.run_until(secs(1), |sim| sim.network.deepest_pipeline > 5));
            sim.network.cut(0, sim.now);
            sim.wait_for_all();
        }
        let started = sim.now;
        sim.network.deepest_pipeline = 0;
        sim.flood(4000);
        sim.wait_for_all();
        let outcome = (sim.network.deepest_pipeline, sim.now - started);
        sim.finish_with_all_delivered();
        outcome
    };
    let (tuned, default) = (play("batch.size=4096", false), play(small, false));
    assert!(
        default.0 > 5 && default.1.mul_f64(0.8) <= tuned.1,
        "{default:?} {tuned:?}"
    );
    assert_eq!(play(&format!("{small} max.in.flight=5"), false).0, 5);
    assert_eq!(play(small, true).0, 5);
}

#[test]
fn a_quota_on_writes_costs_no_retry() {
    let play = |sabotage| {
        let mut sim = Sim::start(cluster(1, 1), "request.timeout.ms=2000");
        (sim.cluster.write_quota.bytes_per_second, sim.sabotage) = (Some(2000), sabotage);
        for _ in 0..3 {
            sim.try_send(T, Some(0), 30_000, true).unwrap();
            sim.wait_for_all();
        }
        let reconnects = sim.client.metrics().reconnects;
        sim.finish_with_all_delivered();
        reconnects
    };
    assert_eq!(play(None), 0);
    assert!(play(Some(Sabotage::IgnoreThrottling)) > 0);
}

#[test]
fn an_address_that_leads_to_another_broker_for_a_while_is_given_up() {
    for release in Release::ALL {
        let play = |sabotage| {
            let mut sim = Sim::start(Cluster::new(release, 2).with_topic(T, 2), "");
            sim.deliver(1, 1);
            (sim.cluster.broker(1).leads_to, sim.sabotage) = (Some(0), sabotage);
            sim.network.cut(1, sim.now);
            let id = sim.launch(1);
            sim.run_for(secs(2));
            sim.cluster.broker(1).leads_to = None;
            sim.wait_for(id);
            let outcome = (sim.count_failed(), sim.latency(id) < secs(6));
            sim.finish();
            outcome
        };
        assert_eq!(play(None), (0, true), "{release:?}");
        assert_eq!(play(Some(Sabotage::TrustAddresses)).0, 1, "{release:?}");
    }
}

#[test]
fn only_a_bootstrap_address_can_show_that_the_cluster_is_another() {
    for release in Release::ALL {
        let cluster = Cluster::new(release, 2).with_topic(T, 2);
        let mut sim = Sim::start(cluster, "bootstrap.servers=sim:9000");
        sim.deliver(1, 1);
        sim.stop_broker(0);
        let ours = std::mem::replace(&mut sim.cluster.id, "another".into());
        sim.network.cut(1, sim.now);
        sim.run_for(ms(1));
        sim.launch(1);
        sim.run_for(secs(10));
        assert_eq!(sim.arrivals(1).len(), 1);
        sim.cluster.id = ours;
        sim.wait_for_all();
        assert_eq!(sim.cluster.producer_ids, 1);
        sim.finish_with_all_delivered();
    }
}
