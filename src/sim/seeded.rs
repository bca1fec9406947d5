//! Many random runs, on each design in turn.
//!
//! `BATCHWRIGHT_SIM_SEEDS=N` runs N seeds from `BATCHWRIGHT_SIM_FIRST` (default 0), and
//! `BATCHWRIGHT_SIM_SEED=S` replays one with a trace.

use std::collections::BTreeSet;
use std::panic::catch_unwind;
use std::time::Duration;

use super::run::Run;
use super::world::World;
use crate::accumulator::{Accumulator, CasAccumulator, LaneAccumulator, SegmentedAccumulator};
use crate::error::Error;
use crate::sender::probe::Sabotage;

const DEFAULT_SEEDS: u64 = 2000;

/// A record's offset, or its error.
type Outcome = Result<Option<i64>, Error>;

/// What a run came to.
#[derive(PartialEq)]
pub struct Summary {
    pub verdict: Result<(), String>,
    /// When each record got which result.
    results: Vec<Option<(Duration, Outcome)>>,
    codes: BTreeSet<i16>,
}

pub fn run(seed: u64, sabotage: Option<Sabotage>, is_traced: bool) -> Summary {
    fn with<A: Accumulator>(seed: u64, sabotage: Option<Sabotage>, is_traced: bool) -> Summary {
        let mut run = Run::<A>::new(seed, seed % 5 == 4);
        (run.world.sabotage, run.world.is_traced) = (sabotage, is_traced);
        if seed.is_multiple_of(4) {
            run.slow_the_clock_if_safe();
        }
        let release = run.world.cluster.release;
        (run.world).trace(format_args!("{release:?} {}", run.settings));
        let verdict = run.play();
        let World {
            ledger,
            cluster,
            started_at,
            ..
        } = &run.world;
        let results = ledger.records.iter().map(|sent| {
            let (at, result) = sent.result.clone()?;
            Some((at - *started_at, result.map(|it| it.offset())))
        });
        Summary {
            verdict,
            results: results.collect(),
            codes: cluster.arrivals.iter().map(|it| it.answer.0).collect(),
        }
    }
    match seed % 3 {
        0 => with::<SegmentedAccumulator>(seed, sabotage, is_traced),
        1 => with::<LaneAccumulator>(seed, sabotage, is_traced),
        _ => with::<CasAccumulator>(seed, sabotage, is_traced),
    }
}

pub fn number_from(variable: &str) -> Option<u64> {
    let text = std::env::var(variable).ok()?;
    Some((text.parse()).unwrap_or_else(|_| panic!("{variable} must be a number, not {text:?}")))
}

#[test]
fn the_guarantee_holds_under_random_faults() {
    if let Some(seed) = number_from("BATCHWRIGHT_SIM_SEED") {
        let summary = run(seed, None, true);
        for (id, result) in summary.results.iter().enumerate() {
            println!("record {id}: {result:?}");
        }
        return summary.verdict.unwrap();
    }
    let first = number_from("BATCHWRIGHT_SIM_FIRST").unwrap_or(0);
    let count = number_from("BATCHWRIGHT_SIM_SEEDS").unwrap_or(DEFAULT_SEEDS);
    let (mut breaches, mut codes) = (Vec::new(), BTreeSet::new());
    let (mut acknowledged, mut failed) = (0, 0);
    for seed in (first..).take(count as usize) {
        let Ok(summary) = catch_unwind(|| run(seed, None, false)) else {
            breaches.push(format!("BATCHWRIGHT_SIM_SEED={seed}: it panicked"));
            continue;
        };
        let breach = summary.verdict.err();
        breaches.extend(breach.map(|breach| format!("BATCHWRIGHT_SIM_SEED={seed}: {breach}")));
        codes.extend(summary.codes);
        for (_, result) in summary.results.iter().flatten() {
            *(if result.is_ok() {
                &mut acknowledged
            } else {
                &mut failed
            }) += 1;
        }
    }
    println!(
        "{count} seeds: {acknowledged} records acknowledged, {failed} failed, {} codes seen",
        codes.len()
    );
    let shown = &breaches[..breaches.len().min(20)];
    assert!(
        breaches.is_empty(),
        "{} seeds failed:\n{}",
        breaches.len(),
        shown.join("\n")
    );
    if count >= DEFAULT_SEEDS {
        // A run that stopped provoking anything would pass too.
        assert!(acknowledged > failed && failed > 1000 && codes.len() > 40);
    }
}

#[test]
fn a_seed_always_gives_the_same_run() {
    for seed in 0..20 {
        assert!(
            run(seed, None, false) == run(seed, None, false),
            "seed {seed}"
        );
    }
}
