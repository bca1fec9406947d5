//! Loss, repeats and reordering.

use super::*;

const SHORT: &str = "delivery.timeout.ms=1000 request.timeout.ms=400";

#[test]
fn a_batch_that_expired_in_doubt_does_not_lend_its_sequence_to_the_next() {
    let mut sim = Sim::start(cluster(1, 1), "delivery.timeout.ms=50");
    (sim.cluster).script(T, 0, Answer::StoreThen(ErrorCode::REQUEST_TIMED_OUT));
    let a = sim.launch(0);
    sim.wait_for(a);
    assert_says(
        &sim.error(a),
        ErrorKind::TimedOut,
        &["delivery.timeout.ms", "REQUEST_TIMED_OUT"],
    );
    assert!(sim.error(a).may_be_written());

    let b = sim.deliver(0, 1).start;
    assert_eq!(sim.stamps(0), [(0, 0), (1, 0)]);
    assert_eq!((sim.offset(b), sim.stored(0)), (Some(1), vec![a, b]));
    sim.finish();
}

#[test]
fn a_pipeline_is_retried_under_its_own_stamps() {
    let mut sim = Sim::start(cluster(1, 2), "");
    sim.deliver(0, 1);
    sim.deliver(1, 1);
    (sim.cluster).script(T, 0, Answer::Refuse(ErrorCode::NOT_LEADER_OR_FOLLOWER));
    for _ in 0..4 {
        sim.launch(0);
    }
    sim.launch(1);
    // The four replies for partition 0 are back, and the fifth is lost.
    sim.run_for(Duration::from_micros(1985));
    assert_eq!((sim.network.deepest_pipeline, sim.stored(1).len()), (5, 2));
    sim.network.cut(0, sim.now);
    sim.wait_for_all();

    let answers: Vec<_> = sim.arrivals(0).iter().map(|it| it.answer.0).collect();
    assert_eq!(answers, [0, 6, 45, 45, 45, 0, 0, 0, 0]);
    assert!(sim.stamps(0).iter().all(|(epoch, _)| *epoch == 0));
    assert_eq!(sim.stamps(1), [(0, 0), (0, 1)], "the log has it");
    sim.finish_with_all_delivered();
}

#[test]
fn records_that_expire_in_an_outage_leave_no_gap_for_later_ones() {
    let mut sim = Sim::start(cluster(1, 1), SHORT);
    let first = sim.deliver(0, 10);
    sim.stop_broker(0);
    let middle = sim.send(0, 10);
    sim.wait_for_all();
    middle.for_each(|id| assert_says(&sim.error(id), ErrorKind::TimedOut, &["Connection refused"]));

    sim.start_broker(0);
    sim.run_for(secs(2));
    let last = sim.deliver(0, 10);
    assert_eq!(sim.stored(0), first.chain(last).collect::<Vec<_>>());
    assert_eq!(sim.cluster.producer_ids, 1);
    sim.finish();
}

#[test]
fn a_cut_connection_delivers_once_whether_or_not_the_write_landed() {
    for (is_stored, reports_duplicates) in [(true, false), (true, true), (false, false)] {
        let mut sim = Sim::start(cluster(1, 1), "");
        sim.cluster.reports_duplicates = reports_duplicates;
        sim.cluster.may_read = !reports_duplicates;
        sim.deliver(0, 1);
        let (a, b) = (sim.launch(0), sim.launch(0));
        if is_stored {
            sim.run_until(ms(5), |sim| sim.cluster.arrivals.len() == 2);
        }
        sim.network.cut(0, sim.now);
        sim.wait_for_all();
        assert_eq!(sim.stored(0), [0, a, b]);
        assert_eq!(sim.offset(a), (!reports_duplicates).then_some(1));
        sim.finish_with_all_delivered();
    }
}

#[test]
fn without_idempotence_a_batch_waits_for_the_one_before_it_across_a_leader_move() {
    let mut sim = Sim::start(cluster(2, 1), "acks=1 metadata.max.age.ms=100");
    sim.deliver(0, 1);
    sim.cluster.broker(0).serves = false;
    let a = sim.launch(0);
    sim.cluster.move_leader(T, 0, Some(1));
    sim.run_for(secs(3));
    let b = sim.launch(0);
    sim.run_for(secs(3));
    assert_eq!(sim.stored(0), [0]);
    sim.cluster.broker(0).serves = true;
    sim.wait_for_all();
    assert_eq!(sim.stored(0), [0, a, b]);
    sim.finish_with_all_delivered();
}

#[test]
fn sequences_wrap_inside_a_batch() {
    let mut sim = Sim::start(cluster(1, 1), "");
    sim.client.sender.skip_to_sequence(i32::MAX - 2);
    sim.deliver(0, 5);
    sim.deliver(0, 5);
    assert_eq!(sim.stamps(0), [(0, i32::MAX - 2), (0, 2)]);
    sim.finish_with_all_delivered();
}

#[test]
fn an_exhausted_epoch_takes_a_new_producer_id_and_other_partitions_carry_on() {
    let mut cluster = cluster(1, 2);
    cluster.next_epoch = i16::MAX;
    let mut sim = Sim::start(cluster, "");
    sim.deliver(1, 1);
    (sim.cluster).script(T, 0, Answer::Refuse(ErrorCode::POLICY_VIOLATION));
    let refused = sim.launch(0);
    sim.wait_for(refused);
    sim.deliver(0, 1);
    sim.deliver(1, 1);
    assert_eq!(sim.stamps(0), [(i16::MAX, 0), (0, 0)]);
    assert_eq!(sim.arrivals(0)[1].stamp.producer_id, 2);
    assert_eq!(sim.stamps(1), [(i16::MAX, 0), (i16::MAX, 1)]);
    sim.finish();
}

#[test]
fn nothing_is_pipelined_behind_a_first_batch_that_the_leader_may_refuse() {
    let mut sim = Sim::start(cluster(1, 1), "");
    (sim.cluster).script(T, 0, Answer::Refuse(ErrorCode::LEADER_NOT_AVAILABLE));
    let (a, b) = (sim.launch(0), sim.launch(0));
    sim.wait_for_all();
    assert_eq!(sim.stored(0), [a, b]);
    sim.finish_with_all_delivered();
}

#[test]
fn a_batch_that_a_later_one_has_passed_fails_rather_than_land_out_of_order() {
    let mut sim = Sim::start(cluster(1, 1), "");
    sim.deliver(0, 1);
    sim.cluster.log(T, 0).expire_producers(i64::MAX);
    (sim.cluster).script(T, 0, Answer::Refuse(ErrorCode::NOT_ENOUGH_REPLICAS));
    let (a, b) = (sim.launch(0), sim.launch(0));
    sim.wait_for_all();
    assert_says(&sim.error(a), ErrorKind::Broker, &["out of order"]);
    let c = sim.deliver(0, 1).start;
    assert_eq!(sim.stored(0), [0, b, c]);
    sim.finish();
}

#[test]
fn a_batch_whose_lost_attempt_can_still_land_is_never_renumbered() {
    let mut sim = Sim::start(
        cluster(1, 1),
        "delivery.timeout.ms=450 request.timeout.ms=400",
    );
    sim.deliver(0, 1);
    // Both requests linger in the network for longer than their connection and `a` last.
    sim.faults.latency = secs(1);
    let a = sim.launch(0);
    sim.run_for(ms(300));
    let b = sim.launch(0);
    sim.faults.latency = ms(1);
    sim.wait_for(b);
    assert_says(
        &sim.error(b),
        ErrorKind::Broker,
        &["a lost request could still"],
    );
    sim.run_for(secs(2));
    assert_eq!(sim.stored(0), [0, a, b]);
    sim.finish();
}

#[test]
fn an_old_broker_that_has_forgotten_the_producer_gets_a_new_epoch() {
    let mut sim = Sim::start(Cluster::new(Release::V2_1, 1).with_topic(T, 1), "");
    sim.deliver(0, 3);
    sim.cluster.log(T, 0).expire_producers(i64::MAX);
    sim.deliver(0, 3);
    assert_eq!(sim.stamps(0), [(0, 0), (0, 3), (1, 0)]);
    sim.finish_with_all_delivered();
}

#[test]
fn an_expired_batch_keeps_its_bytes_while_the_socket_still_has_them() {
    let cluster = cluster(2, 1).with_topic("other", 2);
    let settings = "buffer.memory=4096 delivery.timeout.ms=100 request.timeout.ms=5000";
    let mut sim = Sim::start(cluster, settings);
    sim.client.sender.copy_batches_up_to(0);
    sim.deliver(0, 1);
    sim.cluster.broker(0).reads = false;
    let a = sim.try_send(T, Some(0), 900, true).unwrap();
    sim.wait_for(a);
    assert!(sim.error(a).may_be_written());
    for _ in 0..20 {
        while sim.try_send("other", Some(1), 900, true).is_ok() {}
        sim.wait_for_all();
    }
    sim.cluster.broker(0).reads = true;
    sim.run_for(ms(10));
    // The check compares each stored value with what was sent.
    assert_eq!(sim.stored(0), [0, a]);
    sim.finish();
}

#[test]
fn a_restarted_broker_that_knows_only_the_last_batch_costs_no_record_with_or_without_read_permission()
 {
    for may_read in [true, false] {
        let mut sim = Sim::start(cluster(1, 1), "");
        sim.cluster.may_read = may_read;
        sim.deliver(0, 1);
        sim.cluster.broker(0).replies = false;
        let ids = [sim.launch(0), sim.launch(0), sim.launch(0)];
        sim.run_for(secs(1));
        sim.stop_broker(0);
        sim.cluster.broker(0).replies = true;
        sim.start_broker(0);
        sim.wait_for_all();
        let offsets = [may_read.then_some(1), may_read.then_some(2), Some(3)];
        assert_eq!(ids.map(|id| sim.offset(id)), offsets);
        sim.deliver(0, 1);
        assert_eq!(sim.stored(0), [0, 1, 2, 3, 4]);
        sim.finish_with_all_delivered();
    }
}
