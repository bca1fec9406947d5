//! What takes a network that holds requests back, an old broker, or a long time.

use std::time::Duration;

use super::Told;
use crate::accumulator::CasAccumulator;
use crate::producer::TransactionGuard;
use crate::protocol::ErrorCode;
use crate::sender::Phase;
use crate::sender::probe::{Flaw, Sabotage};
use crate::sim::faults::Faults;
use crate::sim::settings::{config, ms, secs};
use crate::sim::world::World;
use crate::testing::cluster::{Answer, Cluster, Release};
use crate::testing::coordinator::{Coordinator, Epochs, State};
use crate::transaction::{Ending, TransactionError};

pub(super) type Sim = World<CasAccumulator>;

pub(super) fn start(release: Release, level: i16) -> Sim {
    start_with(release, level, "")
}

fn start_with(release: Release, level: i16, settings: &str) -> Sim {
    let mut cluster = Cluster::new(release, 2).with_topic("t", 1);
    cluster.transactions.set_level(level);
    let settings = format!("transactional.id=id linger.ms=0 request.timeout.ms=500 {settings}");
    let config = config(&cluster, &settings);
    World::new(cluster, config, Faults::none(1))
}

impl Sim {
    /// A transaction whose one record has been acknowledged.
    pub(super) fn holding(&mut self) -> TransactionGuard {
        let (guard, id) = (self.begin().unwrap(), self.park("t", 0, 8).unwrap());
        assert!(self.run_until(secs(5), |sim| matches!(sim.ledger.result(id), Some(Ok(_)))));
        guard
    }

    pub(super) fn commit(&mut self, guard: TransactionGuard) -> Result<(), TransactionError> {
        self.wait(&guard.commit(Vec::new()))
    }

    /// Runs until the first EndTxn is about to be written.
    fn start_commit(&mut self, guard: TransactionGuard) -> Ending {
        let ending = guard.commit(Vec::new());
        assert!(self.run_until(secs(1), |sim| sim.phase() == Phase::Committing));
        ending
    }

    /// Commits, with a first EndTxn that takes `delay` or less to arrive.
    pub(super) fn commit_with_delay(
        &mut self,
        guard: TransactionGuard,
        delay: Duration,
    ) -> Result<(), TransactionError> {
        let ending = self.start_commit(guard);
        (self.faults.delay, self.faults.long_delay) = (1.0, delay);
        self.run_for(ms(1));
        self.faults.delay = 0.0;
        self.wait(&ending)
    }

    /// For transactions of one record each.
    pub(super) fn check_each(&mut self, committed: &[bool]) -> Result<(), String> {
        let told = (0..).zip(committed).map(|(id, &is_committed)| Told {
            records: id..id + 1,
            group: None,
            is_committed: Some(is_committed),
        });
        self.close_and_check()?;
        self.check_transactions(&Vec::from_iter(told))
    }

    fn phase(&self) -> Phase {
        self.client.sender.transactions().unwrap().phase()
    }

    fn coordinator(&mut self) -> &mut Coordinator {
        self.cluster.tend_transactions(self.now, true);
        &mut self.cluster.transactions.get("id").unwrap().coordinator
    }

    /// Stops the whole cluster for `outage`, or for good.
    fn stop_cluster(&mut self, outage: Option<Duration>) {
        (0..2).for_each(|broker| self.stop_broker(broker));
        if let Some(outage) = outage {
            self.run_for(outage);
            (0..2).for_each(|broker| self.start_broker(broker));
        }
    }

    pub(super) fn epochs(&self) -> Vec<(i64, i16, i32)> {
        let stored = self.cluster.arrivals.iter().filter(|it| it.answer.0 == 0);
        (stored.map(|it| (it.stamp.producer_id, it.stamp.epoch, it.stamp.sequence))).collect()
    }
}

#[track_caller]
fn assert_fenced(outcome: Result<(), TransactionError>, words: &str) {
    match outcome {
        Err(TransactionError::Fenced(cause)) => assert!(cause.message().contains(words), "{cause}"),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_broker_that_gives_no_new_epoch_stops_the_producer_instead() {
    let mut sim = start(Release::V2_4, 0);
    let first = sim.holding();
    sim.commit_with_delay(first, secs(30)).unwrap();
    let Err(TransactionError::Fatal(cause)) = sim.begin() else {
        panic!("a transaction has begun in the same epoch");
    };
    assert!(cause.message().contains("Kafka 2.5"), "{cause}");
    sim.check_each(&[true]).unwrap();
}

#[test]
fn a_raised_feature_is_taken_up_between_transactions_in_a_new_epoch() {
    let mut sim = start(Release::V4_4, 0);
    for round in 0..4 {
        let guard = sim.holding();
        if round == 1 {
            sim.cluster.transactions.set_level(2);
            sim.network.cut(0, sim.now);
            sim.run_for(secs(1));
        }
        sim.commit(guard).unwrap();
    }
    assert_eq!(sim.epochs(), [(1, 0, 0), (1, 0, 1), (1, 1, 0), (1, 2, 0)]);
    sim.check_each(&[true; 4]).unwrap();
}

#[test]
fn the_last_epoch_is_followed_by_a_new_producer_id() {
    let mut sim = start(Release::V4_4, 2);
    sim.cluster.next_epoch = i16::MAX - 1;
    for _ in 0..2 {
        let guard = sim.holding();
        sim.commit(guard).unwrap();
    }
    assert_eq!(sim.epochs(), [(1, i16::MAX - 1, 0), (2, 0, 0)]);
    sim.check_each(&[true, true]).unwrap();
}

#[test]
fn a_producer_whose_id_the_cluster_has_forgotten_stops() {
    for level in [2, 0] {
        let mut sim = start(Release::V4_4, level);
        let first = sim.holding();
        sim.commit(first).unwrap();
        sim.run_for(secs(1));
        sim.cluster.tend_transactions(sim.now, true);
        sim.cluster.transactions.expire_ids();
        let (second, _) = (sim.begin().unwrap(), sim.park("t", 0, 8));
        assert_fenced(sim.commit(second), "transactional.id.expiration.ms");
        assert_fenced(sim.begin().map(drop), "or may have");
        assert!(sim.cluster.transactions.by_id.is_empty());
        sim.check_each(&[true, false]).unwrap();
    }
}

#[test]
fn an_idle_producer_keeps_its_id_alive_and_leaves_a_successor_alone() {
    for level in [2, 0] {
        let mut sim = start(Release::V4_4, level);
        let first = sim.holding();
        sim.commit(first).unwrap();
        for _ in 0..3 {
            let before = sim.coordinator().identity;
            sim.run_for(secs(3601));
            assert_eq!(sim.coordinator().identity.epoch, before.epoch + 1);
        }
        let second = sim.holding();
        sim.commit(second).unwrap();
        let successor = sim.coordinator().init(None, Default::default(), || 2);
        sim.coordinator().add(successor.unwrap()).unwrap();
        sim.run_for(secs(3601));
        assert_fenced(sim.begin().map(drop), "taken over");
        assert_eq!(sim.coordinator().state, State::Ongoing);
    }
}

#[test]
fn a_replaced_producer_that_times_out_leaves_its_successor_alone_however_epochs_are_counted() {
    let play = |epochs, sabotage| {
        let mut sim = start(Release::V3_7, 0);
        let slow = sim.holding();
        sim.sabotage = sabotage;
        let mut start = || sim.coordinator().init(None, (false, epochs), || 2);
        let successor = start().or_else(|_| start()).unwrap();
        sim.cluster.tend_transactions(sim.now, true);
        sim.coordinator().add(successor).unwrap();
        sim.run_for(secs(61));
        let is_fenced = matches!(sim.commit(slow), Err(TransactionError::Fenced(_)));
        (is_fenced, sim.coordinator().state)
    };
    for epochs in [Epochs::UsedUp, Epochs::Spared] {
        assert_eq!(play(epochs, None), (true, State::Ongoing));
    }
    let guessing = Some(Sabotage::Transactions(Flaw::GuessesEpoch));
    assert_eq!(
        play(Epochs::Spared, guessing),
        (false, State::Complete(false))
    );
}

#[test]
fn a_first_request_that_lands_late_is_named_as_what_may_have_fenced_the_producer() {
    for level in [2, 0] {
        let mut sim = start(Release::V4_4, level);
        let has_id = |sim: &Sim| !sim.cluster.transactions.by_id.is_empty();
        assert!(sim.run_until(secs(1), has_id));
        sim.network.cut(0, sim.now);
        let guard = sim.holding();
        sim.commit(guard).unwrap();
        // As a copy of the request that went unanswered would.
        (sim.coordinator().init(None, Default::default(), || 2)).unwrap();
        let (next, _) = (sim.begin().unwrap(), sim.park("t", 0, 8));
        assert_fenced(sim.commit(next), "may have fenced itself");
    }
}

#[test]
fn a_timeout_names_what_the_transaction_was_waiting_for() {
    type Harm = fn(&mut Sim);
    let too_few: Harm = |sim| {
        let refusal = Answer::Refuse(ErrorCode::NOT_ENOUGH_REPLICAS);
        (0..100).for_each(|_| sim.cluster.script("t", 0, refusal));
    };
    let cases: [(Harm, &str, &str); 4] = [
        (too_few, "t", "NOT_ENOUGH_REPLICAS"),
        (
            |sim| sim.cluster.move_leader("t", 0, None),
            "t",
            "no leader",
        ),
        (|sim| sim.stop_cluster(None), "t", "Connection refused"),
        (|_| {}, "misspelt", "for the topic misspelt"),
    ];
    for (level, (harm, read_topic, words)) in cases.iter().flat_map(|it| [(2, it), (0, it)]) {
        let mut sim = start(Release::V4_4, level);
        let guard = sim.holding();
        harm(&mut sim);
        sim.park("t", 0, 8).unwrap();
        let outcome = sim.wait(&guard.commit(vec![super::offsets("g", read_topic)]));
        let Err(TransactionError::Abort(cause)) = outcome else {
            panic!("{outcome:?}");
        };
        let says = |words| cause.message().contains(words);
        assert!(says("transaction.timeout.ms") && says(words), "{cause}");
    }
}

#[test]
fn a_topic_that_is_created_again_in_a_transaction_aborts_it() {
    for level in [2, 0] {
        let mut sim = start(Release::V4_4, level);
        let guard = sim.holding();
        sim.cluster.create_topic("t", 1);
        sim.park("t", 0, 8).unwrap();
        let outcome = sim.commit(guard);
        assert!(
            matches!(outcome, Err(TransactionError::Abort(_))),
            "{outcome:?}"
        );
        let next = sim.holding();
        sim.commit(next).unwrap();
    }
}

#[test]
fn a_lost_reply_costs_no_transaction_of_old_records_that_may_not_read() {
    for level in [2, 0] {
        let mut sim = start(Release::V4_4, level);
        (sim.record_age_ms, sim.cluster.may_read) = (2 * 86_400_000, false);
        let guard = sim.holding();
        sim.park("t", 0, 8).unwrap();
        assert!(sim.run_until(secs(1), |sim| sim.cluster.arrivals.len() == 2));
        sim.network.cut(0, sim.now);
        sim.expire_producers();
        sim.commit(guard).unwrap();
        sim.check_each(&[true, true]).unwrap();
    }
}

#[test]
fn a_slow_transaction_is_aborted_before_the_coordinator_would() {
    let mut sim = start(Release::V3_7, 0);
    let slow = sim.holding();
    sim.run_for(secs(58));
    assert!(slow.check().is_ok());
    sim.run_for(ms(1500));
    assert!(slow.check().is_err());
    assert_eq!(sim.phase(), Phase::Ready);
    drop(slow);
    let next = sim.holding();
    sim.commit(next).unwrap();
    assert_eq!(sim.epochs(), [(1, 0, 0), (1, 0, 1)]);
    sim.check_each(&[false, true]).unwrap();
}

#[test]
fn no_batch_reaches_a_leader_before_the_last_transactions_markers() {
    let mut sim = start(Release::V4_4, 2);
    for _ in 0..20 {
        let guard = sim.holding();
        sim.commit(guard).unwrap();
    }
    // The simulation's markers take up to 100 ms, which is longer than they are waited for.
    let refused = sim.cluster.arrivals.len() - 20;
    assert!((1..15).contains(&refused), "{refused}");
    sim.check_each(&[true; 20]).unwrap();
}

#[test]
fn a_close_gives_a_commit_all_of_its_time() {
    for level in [2, 0] {
        let mut sim = start(Release::V4_4, level);
        let ending = sim.holding().commit(Vec::new());
        sim.client.shared.begin_close(Some(sim.now + secs(40)));
        sim.stop_cluster(Some(secs(20)));
        sim.wait(&ending).unwrap();
        assert_eq!(sim.client.shared.transactions.left_open.get(), None);
        sim.check_each(&[true]).unwrap();
    }
}

#[test]
fn a_drop_gives_up_on_the_coordinator_and_notes_what_is_left_open() {
    let mut sim = start(Release::V4_4, 2);
    drop(sim.holding());
    sim.stop_cluster(None);
    sim.client.shared.begin_close(None);
    assert!(sim.run_until(secs(1), |sim| sim.client.has_stopped()));
    let left_open = sim.client.shared.transactions.left_open.get().unwrap();
    assert!(left_open.message().contains("left open"), "{left_open}");
}

#[test]
fn after_an_outage_a_new_epoch_is_asked_for_only_if_no_successor_has_started() {
    for has_successor in [false, true] {
        let mut sim = start(Release::V4_4, 0);
        let guard = sim.holding();
        let ending = sim.start_commit(guard);
        sim.faults.lost_request = 1.0;
        sim.run_for(ms(5));
        sim.faults.lost_request = 0.0;
        assert!(sim.run_until(secs(5), |sim| sim.phase() == Phase::Renewing));
        sim.stop_cluster(Some(secs(600)));
        sim.wait(&ending).unwrap();
        if has_successor {
            let successor = sim
                .coordinator()
                .init(None, Default::default(), || 2)
                .unwrap();
            sim.coordinator().add(successor).unwrap();
            assert!(matches!(sim.begin(), Err(TransactionError::Fenced(_))));
            assert_eq!(sim.coordinator().check(successor), Ok(()));
            assert_eq!(sim.coordinator().state, State::Ongoing);
        } else {
            let next = sim.holding();
            sim.commit(next).unwrap();
            assert_eq!(sim.epochs(), [(1, 0, 0), (1, 1, 0)]);
        }
    }
}

#[test]
fn a_commit_that_the_coordinator_no_longer_remembers_is_not_reported_as_aborted() {
    let mut sim = start(Release::V4_4, 0);
    let guard = sim.holding();
    let ending = sim.start_commit(guard);
    sim.faults.lost_reply = 1.0;
    sim.run_for(ms(5));
    sim.faults.lost_reply = 0.0;
    // As a late copy of the request for this epoch leaves it.
    let state = std::mem::replace(&mut sim.coordinator().state, State::Empty);
    assert_eq!(state, State::Complete(true));
    let outcome = sim.wait(&ending);
    assert!(
        matches!(outcome, Err(TransactionError::Unknown(_))),
        "{outcome:?}"
    );
    let next = sim.holding();
    sim.commit(next).unwrap();
    sim.check_each(&[true, true]).unwrap();
}

#[test]
fn a_producer_that_is_cut_off_in_the_last_epoch_is_told_to_stop() {
    let mut sim = start(Release::V4_4, 2);
    sim.cluster.next_epoch = i16::MAX - 1;
    let slow = sim.holding();
    sim.now += secs(70);
    assert_eq!(sim.coordinator().identity.epoch, i16::MAX);
    drop(slow);
    assert!(sim.run_until(secs(5), |sim| sim.phase() == Phase::Renewing));
    sim.stop_cluster(Some(secs(600)));
    assert!(matches!(sim.begin(), Err(TransactionError::Fenced(_))));
}

#[test]
fn idle_topics_cost_an_epoch_only_when_there_are_very_many() {
    for (topics, epoch) in [(3, 0), (1001, 1)] {
        let mut sim = start_with(Release::V4_4, 0, "metadata.max.idle.ms=5000");
        let first = sim.begin().unwrap();
        for topic in (0..topics).map(|it| format!("t{it}")) {
            sim.cluster.create_topic(&topic, 1);
            sim.park(&topic, 0, 8).unwrap();
        }
        sim.commit(first).unwrap();
        sim.run_for(secs(20));
        for _ in 0..2 {
            let guard = sim.holding();
            sim.commit(guard).unwrap();
        }
        assert_eq!(sim.epochs().last().unwrap().1, epoch);
    }
}

#[test]
fn begin_stops_saying_retry_once_a_transaction_is_held_past_its_timeout() {
    let mut sim = start_with(Release::V4_4, 2, "max.block.ms=40000");
    let held = sim.holding();
    assert!(matches!(sim.begin(), Err(TransactionError::Retry(_))));
    let Err(TransactionError::Stuck { cause, .. }) = sim.begin() else {
        panic!("it is not stuck");
    };
    assert!(cause.message().contains("must end or drop"), "{cause}");
    drop(held);
    let next = sim.holding();
    sim.commit(next).unwrap();
    sim.check_each(&[false, true]).unwrap();
}
