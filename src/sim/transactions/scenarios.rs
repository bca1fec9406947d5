//! What takes a network that holds requests back, an old broker, or a long time.

use std::time::Duration;

use super::Told;
use crate::accumulator::CasAccumulator;
use crate::producer::Claim;
use crate::sender::Phase;
use crate::sender::probe::{Flaw, Sabotage};
use crate::sim::faults::Faults;
use crate::sim::world::{World, config, ms, secs};
use crate::testing::cluster::{Cluster, Release};
use crate::transaction::TransactionError;

type Sim = World<CasAccumulator>;

fn start(release: Release, level: i16) -> Sim {
    let mut cluster = Cluster::new(release, 2).with_topic("t", 1);
    cluster.transactions.set_level(level);
    let config = config(
        &cluster,
        "transactional.id=id linger.ms=0 request.timeout.ms=500",
    );
    World::new(cluster, config, Faults::none(1))
}

impl Sim {
    /// A transaction whose one record has been acknowledged.
    fn holding(&mut self) -> Claim {
        let (claim, id) = (self.begin().unwrap(), self.park("t", 0, 8).unwrap());
        assert!(self.run_until(secs(5), |sim| matches!(sim.ledger.result(id), Some(Ok(_)))));
        claim
    }

    fn commit(&mut self, claim: Claim) -> Result<(), TransactionError> {
        self.wait(&claim.commit(Vec::new()))
    }

    /// Commits, with a first EndTxn that takes `delay` or less to arrive.
    fn commit_with_delay(&mut self, claim: Claim, delay: Duration) -> Result<(), TransactionError> {
        let ending = claim.commit(Vec::new());
        (self.faults.delay, self.faults.long_delay) = (1.0, delay);
        self.run_for(ms(1));
        self.faults.delay = 0.0;
        self.wait(&ending)
    }

    /// For transactions of one record each.
    fn check_each(&mut self, committed: &[bool]) -> Result<(), String> {
        let told = (0..).zip(committed).map(|(id, &is_committed)| Told {
            records: id..id + 1,
            group: None,
            is_committed: Some(is_committed),
        });
        self.close_and_check()?;
        self.check_transactions(&Vec::from_iter(told))
    }

    fn epochs(&self) -> Vec<(i64, i16, i32)> {
        let stored = self.cluster.arrivals.iter().filter(|it| it.answer.0 == 0);
        (stored.map(|it| (it.stamp.producer_id, it.stamp.epoch, it.stamp.sequence))).collect()
    }
}

/// KAFKA-17754.
#[test]
fn a_late_copy_of_a_commit_does_not_commit_the_next_transaction() {
    let play = |level, sabotage| {
        let mut sim = start(Release::V4_4, level);
        sim.sabotage = sabotage;
        let first = sim.holding();
        sim.commit_with_delay(first, secs(30)).unwrap();
        let second = sim.holding();
        assert!(sim.network.has_stragglers());
        assert!(sim.run_until(secs(30), |sim| !sim.network.has_stragglers()));
        sim.wait(&second.abort()).unwrap();
        sim.check_each(&[true, false])
    };
    assert_eq!((play(2, None), play(0, None)), (Ok(()), Ok(())));
    let flawed = play(0, Some(Sabotage::Transactions(Flaw::KeepsEpochAfterLoss)));
    assert!(flawed.unwrap_err().starts_with("seen"));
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

/// Fixed in franz-go 1.21.4.
#[test]
fn the_feature_without_the_versions_means_the_older_protocol() {
    let mut sim = start(Release::V3_7, 2);
    for _ in 0..2 {
        let claim = sim.holding();
        sim.commit(claim).unwrap();
    }
    assert_eq!(sim.epochs(), [(1, 0, 0), (1, 0, 1)]);
    sim.check_each(&[true, true]).unwrap();
}

#[test]
fn a_raised_feature_is_taken_up_between_transactions_in_a_new_epoch() {
    let mut sim = start(Release::V4_4, 0);
    for round in 0..4 {
        let claim = sim.holding();
        if round == 1 {
            sim.cluster.transactions.set_level(2);
            sim.network.cut(0, sim.now);
            sim.run_for(secs(1));
        }
        sim.commit(claim).unwrap();
    }
    assert_eq!(sim.epochs(), [(1, 0, 0), (1, 0, 1), (1, 1, 0), (1, 2, 0)]);
    sim.check_each(&[true; 4]).unwrap();
}

#[test]
fn the_last_epoch_is_followed_by_a_new_producer_id() {
    let mut sim = start(Release::V4_4, 2);
    sim.cluster.next_epoch = i16::MAX - 1;
    for _ in 0..2 {
        let claim = sim.holding();
        sim.commit(claim).unwrap();
    }
    assert_eq!(sim.epochs(), [(1, i16::MAX - 1, 0), (2, 0, 0)]);
    sim.check_each(&[true, true]).unwrap();
}

#[test]
fn an_id_that_the_cluster_has_forgotten_costs_one_transaction() {
    for level in [2, 0] {
        let mut sim = start(Release::V4_4, level);
        let first = sim.holding();
        sim.commit(first).unwrap();
        sim.run_for(secs(1));
        sim.cluster.tend_transactions(sim.now, true);
        sim.cluster.transactions.by_id.clear();
        let (second, _) = (sim.begin().unwrap(), sim.park("t", 0, 8));
        assert!(matches!(
            sim.commit(second),
            Err(TransactionError::Abort(_))
        ));
        let third = sim.holding();
        sim.commit(third).unwrap();
        sim.check_each(&[true, false, true]).unwrap();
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
    assert_eq!(
        sim.client.sender.transactions().unwrap().phase(),
        Phase::Ready
    );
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
        let claim = sim.holding();
        sim.commit(claim).unwrap();
    }
    // The simulation's markers take up to 100 ms, which is longer than they are waited for.
    let refused = sim.cluster.arrivals.len() - 20;
    assert!((1..15).contains(&refused), "{refused}");
    sim.check_each(&[true; 20]).unwrap();
}
