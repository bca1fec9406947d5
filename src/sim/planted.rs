//! The random runs must notice a sender that has been made faulty.

use super::seeded::run;
use crate::sender::probe::Sabotage;

const SEEDS: u64 = 5000;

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
fn trusting_a_brokers_memory_of_old_batches_repeats_records() {
    is_caught(Sabotage::TrustMemory, "repeated");
}

#[test]
fn trusting_the_producers_clock_repeats_records() {
    is_caught(Sabotage::TrustClock, "repeated");
}

#[test]
fn trusting_an_address_fails_records() {
    is_caught(Sabotage::TrustAddresses, "needless");
}

#[test]
fn reusing_sequences_loses_records() {
    is_caught(Sabotage::ReuseSequences, "lost");
}

#[test]
fn losing_timers_makes_results_late() {
    is_caught(Sabotage::LoseTimers, "late");
}

#[test]
fn keeping_request_bytes_leaks_the_pool() {
    is_caught(Sabotage::LeakBuffers, "leaked");
}

#[test]
fn going_on_after_a_failure_leaves_a_gap() {
    is_caught(Sabotage::IgnoreStops, "gap");
}
