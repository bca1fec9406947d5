//! The bugs of other clients that the fake cluster cannot bring about. The producer's tests have
//! the rest, in a module of the same name.

use super::scenarios::start;
use crate::sender::probe::{Flaw, Sabotage};
use crate::sim::settings::secs;
use crate::testing::cluster::Release;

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

/// Fixed in franz-go 1.21.4.
#[test]
fn the_feature_without_the_versions_means_the_older_protocol() {
    let mut sim = start(Release::V3_7, 2);
    for _ in 0..2 {
        let guard = sim.holding();
        sim.commit(guard).unwrap();
    }
    assert_eq!(sim.epochs(), [(1, 0, 0), (1, 0, 1)]);
    sim.check_each(&[true, true]).unwrap();
}
