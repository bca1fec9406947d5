//! Batches in doubt, with brokers that forget, delete, lag or are replaced.

use super::*;
use crate::record::Stamp;

const TWO_DAYS_MS: i64 = 2 * 86_400_000;

/// A producer of two-day-old records, which has delivered one.
fn backfill(may_read: bool) -> Sim {
    let mut sim = Sim::start(cluster(1, 2), "");
    (sim.record_age_ms, sim.cluster.may_read) = (TWO_DAYS_MS, may_read);
    sim.deliver(0, 1);
    sim
}

impl Sim {
    /// Three pipelined batches are stored, their replies are lost, and the broker restarts.
    fn lose_three_replies(&mut self) -> [RecordId; 3] {
        self.cluster.broker(0).replies = false;
        let ids = [self.launch(0), self.launch(0), self.launch(0)];
        self.run_for(ms(10));
        self.stop_broker(0);
        self.expire_producers();
        self.cluster.broker(0).replies = true;
        self.start_broker(0);
        ids
    }
}

#[test]
fn a_busy_run_with_no_fault_makes_no_request_but_to_start_and_to_produce() {
    for (release, age) in Release::ALL
        .into_iter()
        .flat_map(|it| [(it, 0), (it, TWO_DAYS_MS)])
    {
        let mut sim = Sim::cold(Cluster::new(release, 3).with_topic(T, 6), "");
        sim.record_age_ms = age;
        sim.want(T, 1);
        sim.run_for(ms(10));
        for partition in (0..6).cycle().take(600) {
            sim.launch(partition);
            sim.run_for(Duration::from_micros(100));
        }
        assert!(sim.flush(secs(1)));
        sim.close_and_check().unwrap();
        let cluster = &sim.cluster;
        assert_eq!(
            (cluster.lookups.len(), cluster.producer_ids, cluster.reads),
            // An old first batch waits to hear where its log ends.
            (1, 1, if age == 0 { 0 } else { 6 })
        );
        assert!(
            cluster
                .arrivals
                .iter()
                .all(|it| it.answer == ErrorCode::NONE)
        );
        assert_eq!(
            (sim.network.deepest_pipeline, sim.client.metrics().retries),
            (5, 0)
        );
    }
}

#[test]
fn a_later_offset_does_not_vouch_for_a_batch_that_the_broker_refused() {
    for (is_deleted, may_read) in [(true, true), (true, false), (false, true), (false, false)] {
        let mut sim = Sim::start(cluster(1, 1), "");
        sim.record_age_ms = if is_deleted { 0 } else { TWO_DAYS_MS };
        sim.cluster.may_read = may_read;
        sim.deliver(0, 1);
        match is_deleted {
            true => sim.cluster.log(T, 0).delete_records(1),
            false => sim.expire_producers(),
        }
        (0..2).for_each(|_| sim.cluster.log(T, 0).append_foreign(Stamp::NONE, 0));
        (sim.cluster).script(T, 0, Answer::Refuse(ErrorCode::NOT_LEADER_OR_FOLLOWER));
        let (a, b) = (sim.launch(0), sim.launch(0));
        sim.wait_for_all();
        assert!(sim.error(a).may_be_written());
        assert_eq!((sim.offset(b), sim.stored(0)), (Some(3), vec![0, b]));
        sim.finish();
    }
}

#[test]
fn a_backfill_that_the_broker_has_forgotten_is_found_in_the_log() {
    let mut sim = backfill(true);
    let ids = sim.lose_three_replies();
    sim.wait_for_all();
    assert_eq!(ids.map(|id| sim.offset(id)), [Some(1), Some(2), Some(3)]);
    assert_eq!(sim.arrivals(0).len(), 4, "nothing is sent again");
    sim.deliver(0, 1);
    sim.finish_with_all_delivered();
}

#[test]
fn a_log_that_cannot_tell_fails_the_batches_and_says_why() {
    type Harm = fn(&mut Sim);
    let cases: [(Harm, &str); 3] = [
        (
            |sim| sim.cluster.may_read = false,
            "Read permission on topic t",
        ),
        (
            |sim| sim.cluster.log(T, 0).delete_records(3),
            "deleted or compacted",
        ),
        (
            |sim| sim.cluster.log(T, 0).compact(),
            "deleted or compacted",
        ),
    ];
    for (harm, phrase) in cases {
        let mut sim = backfill(true);
        let [a, b, c] = sim.lose_three_replies();
        harm(&mut sim);
        sim.wait_for_all();
        for id in [a, b] {
            assert_says(&sim.error(id), ErrorKind::Broker, &[phrase]);
            assert!(sim.error(id).may_be_written());
        }
        assert_eq!(sim.ledger.result(c).unwrap().is_ok(), sim.cluster.may_read);
        sim.deliver(0, 1);
        assert_eq!(sim.stored(0), [0, a, b, c, 4]);
        sim.finish();
    }
}

#[test]
fn a_lower_expiration_can_be_set() {
    let mut sim = Sim::start(cluster(1, 1), "producer.id.expiration.ms=10000");
    sim.deliver(0, 1);
    sim.lose_three_replies();
    sim.cluster.log(T, 0).expire_producers(i64::MAX);
    sim.finish_with_all_delivered();
}

#[test]
fn absence_counts_only_once_the_end_of_the_log_is_replicated_and_holds_up_no_other_partition() {
    let mut sim = backfill(true);
    sim.deliver(1, 1);
    let until = sim.now + secs(5);
    sim.cluster.log(T, 0).delay_replication(until);
    (sim.cluster).script(T, 0, Answer::StoreThen(ErrorCode::REQUEST_TIMED_OUT));
    let id = sim.launch(0);
    for _ in 0..40 {
        sim.run_for(ms(100));
        let other = sim.deliver(1, 1).start;
        assert!(sim.latency(other) <= ms(3));
    }
    assert!(sim.ledger.result(id).is_none() && sim.cluster.reads < 24);
    sim.wait_for(id);
    assert_eq!((sim.offset(id), sim.arrivals(0).len()), (Some(1), 2));
    sim.finish_with_all_delivered();
}

#[test]
fn an_old_batch_that_is_not_in_the_log_is_sent_again() {
    let mut sim = backfill(true);
    (sim.cluster).script(T, 0, Answer::Refuse(ErrorCode::NOT_LEADER_OR_FOLLOWER));
    sim.deliver(0, 1);
    assert_eq!(sim.stamps(0), [(0, 0), (0, 1), (0, 1)]);
    sim.finish();
}

#[test]
fn an_unknown_producer_id_does_not_prove_absence() {
    for may_read in [true, false] {
        let mut sim = Sim::start(cluster(1, 1), "");
        sim.cluster.may_read = may_read;
        sim.deliver(0, 1);
        (sim.cluster).script(T, 0, Answer::StoreThen(ErrorCode::REQUEST_TIMED_OUT));
        (sim.cluster).script(T, 0, Answer::Refuse(ErrorCode::UNKNOWN_PRODUCER_ID));
        let id = sim.launch(0);
        sim.wait_for(id);
        assert_eq!(sim.ledger.result(id).unwrap().is_ok(), may_read);
        assert_eq!(sim.stored(0), [0, id]);
        sim.finish();
    }
}

#[test]
fn a_cluster_that_is_formatted_anew_gets_a_new_producer_id() {
    for release in Release::ALL {
        // Only topic ids can show it if the cluster's own id is kept.
        for id in ["another", "simulated"]
            .into_iter()
            .take(1 + usize::from(release >= Release::V3_3))
        {
            let mut sim = Sim::start(Cluster::new(release, 1).with_topic(T, 1), "");
            sim.deliver(0, 1);
            sim.cluster.broker(0).replies = false;
            let in_doubt = sim.launch(0);
            sim.run_for(ms(10));
            sim.cluster.broker(0).replies = true;
            sim.format_cluster(id);
            let later = [sim.launch(0), sim.launch(0)];
            sim.wait_for_all();
            assert_says(&sim.error(in_doubt), ErrorKind::Broker, &["created again"]);
            assert!(sim.error(in_doubt).may_be_written());
            assert_eq!(
                (sim.stored(0), sim.cluster.producer_ids),
                (later.to_vec(), 2)
            );
            sim.finish();
        }
    }
}

#[test]
fn sending_to_a_cluster_that_has_not_been_identified_loses_records() {
    let play = |sabotage| {
        // So that no refresh comes first.
        let settings = "retry.backoff.ms=10000";
        let mut sim = Sim::start(Cluster::new(Release::V3_7, 1).with_topic(T, 1), settings);
        sim.deliver(0, 1);
        sim.sabotage = sabotage;
        sim.format_cluster("simulated");
        sim.run_for(ms(1));
        let id = sim.launch(0);
        sim.wait_for(id);
        (sim.offset(id).is_some(), sim.stored(0) == [id])
    };
    assert_eq!(play(None), (true, true));
    let trusting = play(Some(crate::sender::probe::Sabotage::TrustConnections));
    assert_eq!(trusting, (true, false), "acknowledged, and not stored");
}

#[test]
fn a_batch_in_doubt_is_reached_through_an_unwritten_one_without_read_permission() {
    let mut sim = Sim::start(cluster(1, 1), "");
    sim.cluster.may_read = false;
    sim.deliver(0, 1);
    let (timed_out, too_few) = (ErrorCode::REQUEST_TIMED_OUT, ErrorCode::NOT_ENOUGH_REPLICAS);
    let answers = [
        Answer::StoreThen(timed_out),
        Answer::StoreThen(timed_out),
        Answer::Refuse(too_few),
        Answer::Refuse(timed_out),
    ];
    for answer in answers {
        sim.cluster.script(T, 0, answer);
        sim.launch(0);
    }
    sim.run_for(ms(10));
    sim.cluster.log(T, 0).reload();
    sim.finish_with_all_delivered();
}
