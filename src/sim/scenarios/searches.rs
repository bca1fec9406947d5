//! What a search settles, what it costs, and what happens where the log cannot tell.

use super::*;
use crate::record::Stamp;
use crate::sender::probe::Sabotage;

const HOUR_MS: i64 = 3_600_000;

impl Sim {
    /// Another producer writes this many batches of 61 bytes, stamped by the brokers' clock.
    fn others_write(&mut self, batches: usize) {
        let now = self.clock().unix_ms + self.skew_ms;
        (0..batches).for_each(|_| self.cluster.log(T, 0).append_foreign(Stamp::NONE, now));
        self.run_for(ms(2));
    }

    /// A record's request or its reply is lost, and the broker is then stopped.
    fn put_in_doubt(&mut self, is_stored: bool) -> RecordId {
        let (id, before) = (self.send(0, 1).start, self.client.metrics().requests);
        assert!(self.run_until(secs(1), |sim| sim.client.metrics().requests > before));
        if is_stored {
            let arrived = self.cluster.arrivals.len();
            assert!(self.run_until(secs(1), |sim| sim.cluster.arrivals.len() > arrived));
        }
        self.stop_broker(0);
        id
    }

    fn restart_and_wait(&mut self) {
        self.expire_producers();
        self.start_broker(0);
        self.wait_for_all();
    }
}

#[test]
fn a_slow_clock_does_not_store_a_record_twice() {
    let play = |release, hours, sabotage| {
        let mut sim = Sim::start(Cluster::new(release, 1).with_topic(T, 1), "");
        (sim.skew_ms, sim.sabotage) = (hours * HOUR_MS, sabotage);
        sim.deliver(0, 1);
        let id = sim.put_in_doubt(true);
        sim.restart_and_wait();
        sim.close_and_check().map(|()| sim.offset(id))
    };
    for (release, hours) in Release::ALL.into_iter().zip([25, 48].into_iter().cycle()) {
        assert_eq!(play(release, hours, None), Ok(Some(1)));
    }
    let trusting = play(Release::V4_4, 25, Some(Sabotage::TrustClock));
    assert!(trusting.unwrap_err().starts_with("repeated"));
}

#[test]
fn a_search_reads_nothing_that_others_wrote_before_the_batch() {
    // By an answer during the linger, by the timestamp, and by an answer that is waited for.
    for (linger, skew, age) in [(5, 48, 0), (0, 0, 0), (0, 0, 48)] {
        for is_stored in [true, false] {
            let mut sim = Sim::start(cluster(1, 1), &format!("linger.ms={linger}"));
            (sim.skew_ms, sim.record_age_ms) = (skew * HOUR_MS, age * HOUR_MS);
            sim.deliver(0, 1);
            sim.others_write(1000);
            sim.run_for(secs(6));
            sim.put_in_doubt(is_stored);
            sim.restart_and_wait();
            let fetched = sim.cluster.fetched_bytes;
            assert!(fetched < 100 && (fetched > 0) == is_stored, "{fetched}");
            sim.finish_with_all_delivered();
        }
    }
}

#[test]
fn a_recent_batch_waits_for_no_answer_about_the_log() {
    for linger in [0, 1, 5] {
        let mut sim = Sim::start(cluster(1, 1), &format!("linger.ms={linger}"));
        sim.faults.latency = ms(10);
        for _ in 0..3 {
            let id = sim.deliver(0, 1).start;
            assert_eq!(sim.latency(id), ms(linger + 20));
            sim.run_for(secs(10));
        }
        sim.finish();
    }
}

#[test]
fn a_first_batch_is_delivered_on_a_topic_that_has_deleted_records() {
    for (age, may_read) in [(48, true), (48, false), (0, true), (0, false)] {
        for has_moved in [true, false] {
            let mut sim = Sim::start(cluster(2, 1), "");
            (sim.record_age_ms, sim.cluster.may_read) = (age * HOUR_MS, may_read);
            sim.others_write(1000);
            sim.cluster.log(T, 0).delete_records(1);
            if has_moved {
                sim.cluster.move_leader(T, 0, Some(1));
                sim.send(0, 1);
            } else {
                sim.put_in_doubt(false);
            }
            sim.restart_and_wait();
            assert_eq!(sim.cluster.fetched_bytes, 0);
            sim.finish_with_all_delivered();
        }
    }
}

#[test]
fn a_recent_batch_goes_again_where_the_log_cannot_tell_unless_its_start_has_passed() {
    for (is_deleted, may_read) in [(false, true), (false, false), (true, true), (true, false)] {
        for is_stored in [true, false] {
            let mut sim = Sim::start(cluster(1, 1), "");
            sim.cluster.may_read = may_read;
            sim.deliver(0, 1);
            let id = sim.put_in_doubt(is_stored);
            sim.others_write(3);
            match is_deleted {
                true => sim.cluster.log(T, 0).delete_records(2),
                false => sim.cluster.log(T, 0).compact(),
            }
            sim.restart_and_wait();
            match is_deleted {
                true => assert!(sim.error(id).may_be_written()),
                false => assert_eq!(sim.offset(id), Some(if is_stored { 1 } else { 4 })),
            }
            sim.finish();
        }
    }
}

#[test]
fn a_throttled_search_fails_no_record_and_holds_up_no_other_partition() {
    // The quota lets the search through in the end, or never lets a batch through.
    for (rate, reads_it_all) in [(1000, true), (5, false)] {
        let mut sim = Sim::start(cluster(1, 2), "");
        sim.cluster.read_quota.bytes_per_second = Some(rate);
        sim.deliver(0, 1);
        let id = sim.put_in_doubt(false);
        sim.others_write(400);
        sim.start_broker(0);
        sim.run_for(secs(2));
        let dialled = sim.network.dialled.len();
        while sim.ledger.result(id).is_none() {
            let other = sim.deliver(1, 1).start;
            assert!(sim.latency(other) <= ms(3));
            sim.run_for(ms(500));
        }
        assert_eq!(sim.network.dialled.len(), dialled);
        assert!(sim.latency(id) > secs(10));
        assert_eq!(sim.cluster.fetched_bytes >= 400 * 61, reads_it_all);
        sim.finish_with_all_delivered();
    }
}

#[test]
fn only_the_leader_can_show_that_a_batch_is_not_there() {
    let mut sim = Sim::start(Cluster::new(Release::V3_3, 2).with_topic(T, 1), "");
    sim.deliver(0, 1);
    sim.put_in_doubt(false);
    sim.cluster.broker(0).leads_to = Some(1);
    sim.start_broker(0);
    sim.run_for(secs(5));
    assert!(sim.cluster.reads > 0);
    assert_eq!(sim.arrivals(0).len(), 1, "it is not sent on another's word");
    sim.cluster.broker(0).leads_to = None;
    sim.finish_with_all_delivered();
}

#[test]
fn a_wide_topic_is_searched_in_a_few_round_trips() {
    let mut sim = Sim::start(cluster(1, 200), "");
    sim.faults.latency = ms(100);
    (0..200).for_each(|partition| _ = sim.send(partition, 1));
    assert!(sim.run_until(secs(1), |sim| sim.cluster.arrivals.len() == 200));
    sim.network.cut(0, sim.now);
    assert!(sim.run_until(secs(3), |sim| sim.ledger.unresolved == 0));
    assert_eq!(sim.cluster.arrivals.len(), 200);
    sim.finish_with_all_delivered();
}

#[test]
fn batches_that_show_no_producer_do_not_prove_absence() {
    for age in [0, 48] {
        let mut sim = Sim::start(cluster(1, 1), "");
        (sim.record_age_ms, sim.cluster.hides_producers) = (age * HOUR_MS, true);
        sim.deliver(0, 1);
        let id = sim.put_in_doubt(true);
        sim.restart_and_wait();
        match age {
            0 => assert_eq!(sim.offset(id), Some(1)),
            _ => assert_says(&sim.error(id), ErrorKind::Broker, &["show no producer id"]),
        }
        sim.finish();
    }
}

#[test]
fn an_unwritten_batch_whose_producer_id_is_refused_goes_again_under_another() {
    let mut sim = Sim::start(cluster(1, 1), "");
    sim.deliver(0, 1);
    let refusal = Answer::Refuse(ErrorCode::INVALID_PRODUCER_ID_MAPPING);
    sim.cluster.script(T, 0, refusal);
    sim.deliver(0, 1);
    assert_eq!(sim.cluster.producer_ids, 2);
    sim.finish_with_all_delivered();
}
