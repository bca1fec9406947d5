//! Pending and leaders that change.

use super::*;

fn partition_count(sim: &Sim) -> u32 {
    sim.client.writers[T].partition_count()
}

#[test]
fn new_partitions_are_found_though_a_reply_is_stale() {
    let mut sim = Sim::start(cluster(2, 2), "max.block.ms=3000");
    sim.cluster.add_partitions(T, 2);
    sim.cluster.stale_replies = 1;
    sim.want(T, 4);
    sim.want(T, 100);
    assert!(sim.run_until(ms(200), |sim| partition_count(sim) == 4));
    sim.run_for(ms(1));
    let growth = Notice::TopicKnown {
        topic: T.into(),
        partitions: 4,
        previous: Some(2),
    };
    assert_eq!(sim.client.notices.last(), Some(&growth));
    sim.deliver(3, 1);

    sim.run_for(secs(4));
    let error = sim.client.sender.why_unknown(T, "max.block.ms");
    assert_says(
        &error,
        ErrorKind::UnknownPartition,
        &["0 to 3", "max.block.ms"],
    );
    let lookups = sim.cluster.lookups.len();
    sim.run_for(secs(60));
    assert_eq!(sim.cluster.lookups.len(), lookups, "the want has ended");
    sim.finish_with_all_delivered();
}

#[test]
fn growth_is_noticed_at_the_age_limit_and_stale_news_does_not_undo_it() {
    for release in Release::ALL {
        let cluster = Cluster::new(release, 2).with_topic(T, 2);
        let mut sim = Sim::start(cluster, "metadata.max.age.ms=10000");
        sim.cluster.add_partitions(T, 2);
        sim.run_for(secs(7));
        assert_eq!(partition_count(&sim), 2);
        sim.run_for(secs(2));
        assert_eq!(partition_count(&sim), 4);

        sim.cluster.stale_replies = 5;
        sim.network.cut(1, sim.now);
        sim.deliver(3, 1);
        sim.network.cut(1, sim.now);
        sim.deliver(3, 1);
        assert_eq!(partition_count(&sim), 4);
        sim.finish_with_all_delivered();
    }
}

#[test]
fn a_topic_that_is_created_again_keeps_working() {
    for (release, is_missed) in Release::ALL
        .into_iter()
        .flat_map(|it| [(it, false), (it, true)])
    {
        let mut cluster = Cluster::new(release, 2).with_topic(T, 3);
        (0..7).for_each(|_| cluster.move_leader(T, 0, Some(1)));
        let mut sim = Sim::start(cluster, "delivery.timeout.ms=10000");
        sim.deliver(0, 5);
        sim.cluster.delete_topic(T);
        let (kept, vanished) = (sim.launch(0), sim.launch(2));
        if is_missed {
            sim.run_for(secs(1));
        }
        sim.cluster.create_topic(T, 2);
        sim.wait_for_all();
        assert_eq!(partition_count(&sim), 2, "{release:?}");
        match release {
            Release::V4_4 => assert_eq!(sim.offset(kept), Some(0)),
            // A broker that knows a topic only by name also denies it when it goes after the append.
            _ => assert!(sim.error(kept).may_be_written()),
        }
        assert!(sim.error(vanished).message().contains("was created again"));
        assert!(release < Release::V3_3 || sim.latency(vanished) < secs(3));
        sim.deliver(0, 5);
        sim.finish();
    }
}

#[test]
fn a_leader_hint_is_followed_with_no_backoff_and_outlasts_stale_metadata() {
    // Five round trips: the refusal, three for the search, and the retry.
    for (release, limit) in [(Release::V4_4, ms(11)), (Release::V3_3, ms(500))] {
        let mut sim = Sim::start(Cluster::new(release, 2).with_topic(T, 2), "");
        sim.deliver(0, 1);
        sim.deliver(1, 1);
        sim.cluster.move_leader(T, 0, Some(1));
        sim.cluster.stale_replies = 1;
        let moved = sim.deliver(0, 1).start;
        assert!(sim.latency(moved) < limit, "{:?}", sim.latency(moved));
        sim.run_for(secs(1));
        let next = sim.deliver(0, 1).start;
        assert_eq!(sim.latency(next), ms(2));
        sim.finish_with_all_delivered();
    }
}

#[test]
fn a_missing_topic_is_asked_for_alone_until_it_appears() {
    let mut sim = Sim::start(cluster(1, 1), "");
    sim.cluster.lookups.clear();
    sim.want("late", 1);
    sim.run_for(secs(10));
    let error = sim.client.sender.why_unknown("late", "max.block.ms");
    assert_says(
        &error,
        ErrorKind::UnknownTopic,
        &["topic late does not exist", "max.block.ms"],
    );
    assert!(sim.cluster.lookups.iter().all(|names| names == &["late"]));
    assert!((10..16).contains(&sim.cluster.lookups.len()));
    sim.cluster.create_topic("late", 1);
    assert!(sim.run_until(ms(1100), |sim| sim.client.writers.contains_key("late")));
    sim.finish();
}

#[test]
fn a_deleted_topic_expires_its_records_and_says_why() {
    let mut sim = Sim::start(cluster(1, 1), "delivery.timeout.ms=3000");
    sim.cluster.delete_topic(T);
    let id = sim.launch(0);
    sim.wait_for(id);
    assert_says(
        &sim.error(id),
        ErrorKind::TimedOut,
        &["topic t does not exist"],
    );
    assert_eq!(sim.latency(id), secs(3));
    sim.finish();
}

#[test]
fn an_idle_topic_is_forgotten_and_returns_in_a_new_epoch() {
    let mut sim = Sim::start(
        cluster(1, 1).with_topic("busy", 1),
        "metadata.max.idle.ms=10000",
    );
    sim.deliver(0, 1);
    for _ in 0..13 {
        sim.try_send("busy", None, 20, true).unwrap();
        sim.run_for(secs(1));
    }
    assert_eq!(sim.client.writers.keys().collect::<Vec<_>>(), ["busy"]);
    sim.want(T, 1);
    sim.run_for(ms(10));
    sim.deliver(0, 1);
    assert_eq!(sim.stamps(0), [(0, 0), (1, 0)]);
    sim.finish_with_all_delivered();
}

#[test]
fn keyless_records_avoid_a_leaderless_partition_and_return_to_it() {
    let mut cluster = cluster(1, 3);
    cluster.move_leader(T, 1, None);
    let mut sim = Sim::start(cluster, "");
    let spread = |sim: &mut Sim| {
        for _ in 0..30 {
            sim.try_send(T, None, 20, false).unwrap();
            sim.wait_for_all();
        }
        [0, 1, 2].map(|partition| sim.stored(partition).len())
    };
    assert_eq!(spread(&mut sim), [15, 0, 15]);
    sim.cluster.move_leader(T, 1, Some(0));
    sim.run_for(secs(6));
    assert_eq!(spread(&mut sim), [25, 10, 25]);
    sim.finish_with_all_delivered();
}

#[test]
fn a_closed_producer_still_follows_leaders_of_a_topic_that_has_grown() {
    let mut sim = Sim::start(Cluster::new(Release::V3_3, 2).with_topic(T, 1), "");
    sim.cluster.add_partitions(T, 1);
    sim.cluster.move_leader(T, 0, Some(1));
    sim.send(0, 1);
    sim.client.accumulator.close();
    sim.finish_with_all_delivered();
}
