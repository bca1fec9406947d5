//! One test for each promise that the spool makes about when it is used and what it does on a fault.

use std::ops::{Deref, DerefMut, Range};

use crate::accumulator::{Accumulator, CasAccumulator, Delivered};
use crate::error::{Error, ErrorKind};
use crate::protocol::ErrorCode;
use crate::sender::Notice;
use crate::sim::faults::Faults;
use crate::sim::ledger::id_of;
use crate::sim::settings::{config, ms, secs};
use crate::sim::world::World;
use crate::spool::MemoryDisk;
use crate::testing::cluster::{Answer, Cluster, Release};

struct Sim(World<CasAccumulator>);

impl Deref for Sim {
    type Target = World<CasAccumulator>;
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Sim {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// A producer that has delivered record 0 to partition 0 of topic `t`, which has two.
fn start(settings: &str) -> Sim {
    let cluster = Cluster::new(Release::V4_4, 2).with_topic("t", 2);
    let config = config(
        &cluster,
        &format!("spool.dir=spool batch.size=512 {settings}"),
    );
    let mut sim = Sim(World::new(cluster, config.clone(), Faults::none(0)));
    sim.open_spool(config, MemoryDisk::default(), None);
    sim.want("t", 1);
    sim.run_for(ms(50));
    sim.send(1);
    sim.run_for(ms(50));
    sim
}

impl Sim {
    /// One record a millisecond, waiting for memory if need be.
    fn send(&mut self, count: usize) -> Range<usize> {
        let (first, limit) = (self.ledger.records.len(), self.now + secs(60));
        while self.ledger.records.len() < first + count {
            let sent = self.try_send("t", Some(0), 50, true);
            assert!(self.now < limit, "{sent:?}");
            self.run_for(ms(1));
        }
        first..first + count
    }

    fn outage(&mut self) {
        (0..2).for_each(|id| self.stop_broker(id));
    }

    fn recovery(&mut self) {
        (0..2).for_each(|id| self.start_broker(id));
        assert!(self.run_until(secs(60), |sim| sim.ledger.unresolved == 0
            && sim.is_spool_idle()));
    }

    /// Leaves records on disk, and a new producer facing a cluster that is down.
    fn inherit(&mut self, count: usize) {
        self.outage();
        self.send(count);
        self.close(secs(30));
        self.restart_with_spool();
    }

    fn are_spooled(&self, mut ids: Range<usize>) -> bool {
        ids.all(|id| matches!(self.ledger.result(id), Some(Ok(Delivered::Spooled { .. }))))
    }

    fn logged(&mut self) -> Vec<usize> {
        self.cluster
            .log("t", 0)
            .values
            .iter()
            .filter(|value| !value.is_empty())
            .map(|value| id_of(value))
            .collect()
    }

    #[track_caller]
    fn assert_all_logged(&mut self) {
        assert_eq!(
            self.logged(),
            (0..self.ledger.records.len()).collect::<Vec<_>>()
        );
    }

    fn last_error(&self) -> Error {
        self.spool_status().last_error.expect("a reason")
    }
}

#[test]
fn a_cluster_that_keeps_up_leaves_no_record_on_disk() {
    let mut sim = start("buffer.memory=4096");
    sim.send(2000);
    sim.close(secs(1));
    sim.assert_all_logged();
    let files: Vec<_> = sim.disk().files().into_keys().collect();
    assert_eq!(
        files,
        [
            "cluster-id",
            "format",
            "journal-0",
            "journal-0-copy",
            "journal-1",
            "journal-1-copy"
        ]
        .map(std::path::PathBuf::from)
    );
}

#[test]
fn a_short_pool_spools_and_replay_catches_up_under_load() {
    let mut sim = start("buffer.memory=8192");
    sim.outage();
    let during = sim.send(3000);
    sim.run_for(ms(200));
    assert!(sim.are_spooled(during));
    assert_eq!(sim.client.accumulator.pool().stats().in_use, 0);

    (0..2).for_each(|id| sim.start_broker(id));
    let after = sim.send(4000);
    sim.run_for(ms(50));
    assert!(matches!(
        sim.ledger.result(after.end - 1),
        Some(Ok(Delivered::Acknowledged { .. }))
    ));
    sim.assert_all_logged();
}

#[test]
fn a_dead_leader_sends_only_its_own_partition_to_disk() {
    let mut sim = start("buffer.memory=8192");
    sim.stop_broker(0);
    for _ in 0..500 {
        sim.send(1);
        let other = sim.try_send("t", Some(1), 50, true).unwrap();
        sim.run_for(ms(20));
        assert!(matches!(
            sim.ledger.result(other),
            Some(Ok(Delivered::Acknowledged { .. }))
        ));
    }
    assert!(sim.spool_status().spooled_records > 400);
}

#[test]
fn a_batch_that_would_expire_is_spooled_and_then_never_does() {
    let mut sim = start("delivery.timeout.ms=40000 spool.sync=700");
    sim.outage();
    let ids = sim.send(1);
    sim.run_for(ms(39_900));
    assert_eq!(sim.spool_status().spooled_records, 0);
    sim.run_for(ms(700));
    assert_eq!(
        (sim.spool_status().spooled_records, sim.ledger.unresolved),
        (1, 1)
    );
    sim.run_for(secs(3600));
    assert!(sim.are_spooled(ids));
    sim.recovery();
    sim.assert_all_logged();
}

#[test]
fn flush_and_close_wait_neither_for_an_outage_nor_for_the_sync_interval() {
    let mut sim = start("spool.sync=60000");
    sim.outage();
    sim.send(20);
    assert!(sim.flush(secs(1)));
    sim.send(20);
    assert!(sim.close(secs(60)) < ms(50));
    assert!(sim.are_spooled(1..41));
}

#[test]
fn batches_in_flight_are_spooled_and_the_next_producer_does_not_repeat_them() {
    let mut sim = start("linger.ms=0");
    sim.cluster.broker(0).replies = false;
    let ids = sim.send(40);
    assert_eq!(sim.logged().len(), 6);
    assert!(sim.close(secs(60)) < secs(6));
    assert!(sim.are_spooled(ids));

    // The broker restarts too, and then recognises only the last of the five.
    sim.outage();
    sim.cluster.broker(0).replies = true;
    sim.restart_with_spool();
    sim.send(10);
    sim.recovery();
    sim.assert_all_logged();
}

#[test]
fn a_kill_at_any_moment_of_replay_repeats_nothing() {
    for moment in 0..120 {
        let mut sim = start("");
        sim.inherit(200);
        (0..2).for_each(|id| sim.start_broker(id));
        sim.run_for(ms(moment) / 3);
        sim.restart_with_spool();
        sim.recovery();
        sim.assert_all_logged();
    }
}

#[test]
fn with_the_cluster_down_only_remembered_topics_take_records() {
    let mut sim = start("");
    sim.inherit(0);
    sim.want("t", 1);
    sim.want("never-seen", 1);
    sim.run_for(ms(10));
    assert_eq!(sim.client.writers["t"].partition_count(), 2);
    sim.run_for(secs(60));
    assert!(!sim.client.writers.contains_key("never-seen"));
}

#[test]
fn a_remembered_count_yields_to_the_cluster_and_replay_waits_for_a_lost_partition() {
    let mut sim = start("");
    sim.outage();
    sim.try_send("t", Some(1), 50, true).unwrap();
    sim.inherit(0);
    sim.run_for(secs(1));
    sim.cluster.create_topic("t", 1);
    (0..2).for_each(|id| sim.start_broker(id));
    sim.run_for(secs(10));
    assert_eq!(sim.client.writers["t"].partition_count(), 1);
    assert_eq!(sim.last_error().kind(), ErrorKind::UnknownPartition);

    sim.cluster.add_partitions("t", 1);
    sim.recovery();
    assert_eq!(sim.cluster.log("t", 1).values.len(), 1);
}

#[test]
fn a_close_goes_on_replaying_to_a_leader_that_answers() {
    let mut sim = start("");
    sim.inherit(500);
    (0..2).for_each(|id| sim.start_broker(id));
    sim.send(1);
    sim.close(secs(30));
    sim.assert_all_logged();
}

#[test]
fn another_cluster_gets_nothing() {
    let mut sim = start("");
    sim.inherit(10);
    sim.cluster.id = "another".into();
    (0..2).for_each(|id| sim.start_broker(id));
    assert!(sim.run_until(secs(1), |sim| sim.client.sender.is_finished()));
    assert!(
        sim.client
            .notices
            .contains(&Notice::Stopped(sim.last_error()))
    );
    assert!(sim.spool_status().refused && sim.last_error().message().contains("\"another\""));
    assert_eq!(
        (sim.logged().len(), sim.spool_status().waiting_records),
        (1, 10)
    );
}

#[test]
fn a_failed_login_or_a_denied_or_missing_topic_only_pauses_replay() {
    use ErrorKind::{Authentication, Authorization, UnknownTopic};
    for kind in [Authentication, Authorization, UnknownTopic] {
        for is_topic_known in [false, true] {
            let mut sim = start("metadata.max.idle.ms=5000");
            sim.inherit(10);
            if is_topic_known {
                sim.run_for(secs(1));
            }
            let healthy = sim.cluster.view.clone();
            match kind {
                Authentication => (0..2)
                    .for_each(|id| sim.cluster.broker(id).rejection = Some(Error::new(kind, "no"))),
                Authorization => drop(sim.cluster.denied.insert("t".into())),
                _ => sim.cluster.delete_topic("t"),
            }
            (0..2).for_each(|id| sim.start_broker(id));
            sim.run_for(secs(300));
            assert_eq!(
                (sim.last_error().kind(), sim.spool_status().waiting_records),
                (kind, 10)
            );

            sim.cluster.view = healthy;
            sim.cluster.denied.clear();
            sim.recovery();
            sim.assert_all_logged();
        }
    }
}

#[test]
fn a_denial_in_a_produce_reply_only_pauses_replay() {
    let mut sim = start("retries=1");
    sim.inherit(10);
    for _ in 0..20 {
        sim.cluster.script(
            "t",
            0,
            Answer::Refuse(ErrorCode::TOPIC_AUTHORIZATION_FAILED),
        );
    }
    sim.recovery();
    sim.assert_all_logged();
}

#[test]
fn an_oversized_batch_is_split_and_only_what_can_never_go_is_set_aside() {
    let mut sim = start("");
    sim.outage();
    sim.run_for(secs(1));
    sim.send(20);
    let huge = sim.try_send("t", Some(0), 200, true).unwrap();
    sim.send(2);
    let keyless = sim.try_send("t", Some(0), 10, false).unwrap();
    sim.inherit(20);
    sim.cluster.max_message_bytes = 200;
    sim.cluster.compacted.insert("t".into());
    sim.recovery();

    let rest = (0..sim.ledger.records.len()).filter(|id| ![huge, keyless].contains(id));
    assert_eq!(sim.logged(), rest.collect::<Vec<_>>());
    assert_eq!(sim.set_aside(), [huge, keyless].into());
    assert_eq!(sim.spool_status().set_aside_records, 2);
}

#[test]
fn damage_is_set_aside_and_the_rest_is_delivered() {
    let mut sim = start("");
    sim.inherit(100);
    let segment = "t.topic/0/00000000000000000000.log".as_ref();
    sim.disk().edit(segment, |bytes| bytes[3000] ^= 1);
    sim.recovery();
    let (logged, status) = (sim.logged(), sim.spool_status());
    assert!(logged.is_sorted_by(|a, b| a < b) && logged.ends_with(&[100]));
    assert_eq!(
        (status.set_aside_count, status.set_aside_records),
        (1, 101 - logged.len() as u64)
    );
}

#[test]
fn a_full_spool_pushes_back_and_drops_nothing() {
    let mut sim = start("buffer.memory=4096 spool.max.bytes=20000");
    sim.outage();
    for _ in 0..3000 {
        let sent = sim.try_send("t", Some(0), 50, true);
        assert!(sent.is_ok() || sent.is_err_and(|it| it.kind() == ErrorKind::PoolFull));
        sim.run_for(ms(2));
    }
    assert!((200..400).contains(&sim.ledger.records.len()));
    assert!(sim.spool_status().disk_bytes <= 20000);
    sim.recovery();
    sim.assert_all_logged();
}

#[test]
fn what_expires_beside_a_full_spool_is_told_why() {
    let mut sim = start("spool.max.bytes=10 delivery.timeout.ms=40000");
    sim.outage();
    let id = sim.send(1).start;
    sim.run_for(secs(41));
    let error = sim.ledger.result(id).cloned().unwrap().unwrap_err();
    assert!(error.message().contains("spool.max.bytes") && error.message().contains("refused"));
}

#[test]
fn a_batch_known_to_be_in_the_log_is_not_left_for_the_next_producer_to_repeat() {
    let mut sim = start("linger.ms=0");
    sim.cluster
        .script("t", 0, Answer::StoreThen(ErrorCode::REQUEST_TIMED_OUT));
    (0..2).for_each(|id| sim.cluster.broker(id).replies = false);
    sim.send(2);
    sim.run_for(ms(10));
    (0..2).for_each(|id| sim.cluster.broker(id).replies = true);
    assert!(sim.run_until(ms(50), |sim| sim.ledger.result(2).is_some()));
    assert!(sim.ledger.result(1).is_none(), "it waits for its retry");
    sim.inherit(0);
    sim.recovery();
    sim.assert_all_logged();
}

#[test]
fn a_passing_fault_in_the_broker_sets_nothing_aside() {
    let mut sim = start("");
    sim.inherit(20);
    for _ in 0..30 {
        sim.cluster.script("t", 0, Answer::Refuse(ErrorCode(-1)));
    }
    sim.recovery();
    sim.assert_all_logged();
}

#[test]
fn a_batch_in_doubt_is_not_repeated_when_the_one_after_it_did_not_fit_the_spool() {
    let mut sim = start("linger.ms=0 spool.max.bytes=150 delivery.timeout.ms=5000");
    sim.cluster.broker(0).replies = false;
    let ids = sim.send(2);
    sim.run_for(ms(10));
    sim.outage();
    sim.cluster.broker(0).replies = true;
    sim.close(secs(60));
    assert!(sim.are_spooled(1..2) && sim.ledger.result(ids.end - 1).unwrap().is_err());
    sim.restart_with_spool();
    sim.recovery();
    sim.assert_all_logged();
    assert_eq!(sim.spool_status().delivered_records, 1);
}

#[test]
fn replay_after_the_broker_has_forgotten_the_producer_repeats_nothing() {
    for may_read in [true, false] {
        let mut sim = start("linger.ms=0");
        sim.cluster.may_read = may_read;
        sim.cluster.broker(0).replies = false;
        sim.send(3);
        sim.run_for(ms(10));
        sim.inherit(5);
        sim.cluster.broker(0).replies = true;
        sim.clock_step_ms = 3 * 86_400_000;
        sim.expire_producers();
        sim.recovery();
        sim.assert_all_logged();
        assert_eq!(sim.set_aside().is_empty(), may_read);
    }
}

#[test]
fn replay_goes_on_and_repeats_nothing_on_a_disk_that_is_kept_full_and_loses_power() {
    let mut sim = start("");
    sim.inherit(2000);
    (0..2).for_each(|id| sim.start_broker(id));
    sim.disk().set_capacity(Some(0));
    let mut restarts = 0;
    while !sim.run_until(ms(20), |sim| sim.is_spool_idle()) {
        let disk = sim.disk().clone();
        disk.cut_power(&mut sim.faults.rng);
        sim.restart_with_spool();
        restarts += 1;
        assert!(restarts < 500, "{:?}", sim.spool_status());
    }
    assert!(restarts > 10);
    sim.assert_all_logged();
}

#[test]
fn what_cannot_be_journalled_is_not_sent() {
    let mut sim = start("");
    sim.inherit(20);
    sim.disk().refuse_writes(true);
    (0..2).for_each(|id| sim.start_broker(id));
    sim.run_for(secs(30));
    assert_eq!(
        (sim.logged(), sim.last_error().kind()),
        (vec![0], ErrorKind::Spool)
    );
    sim.disk().refuse_writes(false);
    sim.recovery();
    sim.assert_all_logged();
}

#[test]
fn a_refused_producer_id_renumbers_a_spooled_batch_unless_it_is_in_doubt() {
    for is_in_doubt in [false, true] {
        let mut sim = start("");
        sim.outage();
        sim.run_for(secs(1));
        sim.inherit(1);
        let codes = [ErrorCode::REQUEST_TIMED_OUT, ErrorCode::PRODUCER_FENCED];
        for code in &codes[usize::from(!is_in_doubt)..] {
            sim.cluster.script("t", 0, Answer::Refuse(*code));
        }
        sim.recovery();
        let (set_aside, delivered) = (sim.set_aside().len(), sim.logged().len() - 1);
        assert_eq!(
            (set_aside, delivered),
            (is_in_doubt.into(), (!is_in_doubt).into())
        );
    }
}
