//! The random runs must notice a sender that has been made faulty.

use super::seeded::run;
use crate::sender::probe::Sabotage;

const SEEDS: u64 = 500;

/// `breach` is the first word of the complaint expected.
fn is_caught(sabotage: Sabotage, breach: &str) {
    let complains = |seed| {
        let verdict = run(seed, Some(sabotage), false).verdict;
        verdict.is_err_and(|complaint| complaint.starts_with(breach))
    };
    let seed = (0..SEEDS).find(|seed| complains(*seed));
    println!("{sabotage:?} is caught by seed {seed:?}");
    assert!(seed.is_some(), "{sabotage:?} passed {SEEDS} seeds");
}

#[test]
fn renumbering_on_retry_repeats_records() {
    is_caught(Sabotage::RenumberOnRetry, "repeated");
}

#[test]
fn reusing_sequences_loses_records() {
    is_caught(Sabotage::ReuseSequences, "lost");
}

#[test]
fn swapping_batches_reorders_records() {
    is_caught(Sabotage::SwapBatches, "reordered");
}

#[test]
fn forgetting_earlier_attempts_makes_errors_untruthful() {
    is_caught(Sabotage::ForgetAttempts, "untruthful");
}

#[test]
fn pipelining_to_an_untried_leader_fails_records_needlessly() {
    is_caught(Sabotage::TrustEveryLeader, "needless");
}

#[test]
fn losing_timers_makes_results_late() {
    is_caught(Sabotage::LoseTimers, "late");
}

#[test]
fn keeping_request_bytes_leaks_the_pool() {
    is_caught(Sabotage::LeakBuffers, "leaked");
}
