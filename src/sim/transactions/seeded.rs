//! The seeded runs again, with their records in transactions, and with producers that are killed.
//!
//! `BATCHWRIGHT_SIM_SEEDS`, `BATCHWRIGHT_SIM_FIRST` and `BATCHWRIGHT_SIM_SEED` work as for those.

use std::collections::BTreeMap;
use std::panic::catch_unwind;

use super::{Told, offsets};
use crate::accumulator::{Accumulator, CasAccumulator, SegmentedAccumulator};
use crate::producer::TransactionGuard;
use crate::sender::probe::{Flaw, Sabotage};
use crate::sim::run::{Run, TOPICS};
use crate::sim::seeded::number_from;
use crate::sim::settings::{ms, secs};
use crate::testing::cluster::Release;
use crate::testing::coordinator::Epochs;
use crate::transaction::{Ending, TransactionError};

const DEFAULT_SEEDS: u64 = 500;
const TRANSACTIONS: usize = 8;

struct Program<A: Accumulator> {
    run: Run<A>,
    told: Vec<Told>,
    /// How often each kind of outcome came.
    outcomes: BTreeMap<&'static str, usize>,
}

impl<A: Accumulator> Program<A> {
    fn new(seed: u64) -> Self {
        let mut run = Run::with_settings(seed, |settings, faults, is_gentle| {
            let timeout = if is_gentle {
                900_000
            } else {
                faults.pick(&[300, 2000, 900_000])
            };
            *settings += &format!(" transactional.id=id transaction.timeout.ms={timeout} acks=all");
        });
        let world = &mut run.world;
        world.cluster.transactions.epochs = world.faults.pick(&[Epochs::UsedUp, Epochs::Spared]);
        if world.faults.rng.u8(..3) == 0 {
            world.cluster.transactions.set_level(0);
        } else if world.faults.rng.bool() {
            world.cluster.release = Release::V4_4;
            world.cluster.transactions.set_level(2);
        }
        Self {
            run,
            told: Vec::new(),
            outcomes: BTreeMap::new(),
        }
    }

    /// Counts an outcome, and starts another producer if this one can do no more.
    fn note(&mut self, outcome: &Result<(), TransactionError>) -> Result<(), String> {
        let world = &mut self.run.world;
        world.trace(format_args!("the program is told {outcome:?}"));
        let kind = match outcome {
            Ok(()) => "ok",
            Err(TransactionError::Retry(_) | TransactionError::Pending(_)) => "wait",
            Err(TransactionError::Abort(_)) => "abort",
            Err(TransactionError::Fenced(_)) => "fenced",
            Err(TransactionError::Unknown(_)) => "unknown",
            Err(TransactionError::Fatal(_)) => "fatal",
            Err(stuck @ TransactionError::Stuck { .. }) => return Err(format!("stuck: {stuck}")),
        };
        *self.outcomes.entry(kind).or_default() += 1;
        if let "fenced" | "fatal" = kind {
            world.restart_producer(world.client.config.clone(), None);
        }
        // A late request for an epoch fences its own producer, and old brokers give no epoch.
        let has_excuse = world.network.has_late_landing || world.cluster.release < Release::V3_3;
        let was_cut_off = |it: &TransactionError| it.to_string().contains("asked for a new epoch");
        let has_excuse = has_excuse || outcome.as_ref().is_err_and(was_cut_off);
        match self.run.is_gentle && !has_excuse && !matches!(kind, "ok" | "wait") {
            true => Err(format!("needless: {outcome:?}")),
            false => Ok(()),
        }
    }

    fn begin(&mut self) -> Result<TransactionGuard, String> {
        for _ in 0..50 {
            match self.run.world.begin() {
                Ok(guard) => return Ok(guard),
                Err(error) => self.note(&Err(error))?,
            }
            self.run.repair();
        }
        Err("stuck: no transaction begins".into())
    }

    fn see_through(&mut self, ending: &Ending) -> Result<Result<(), TransactionError>, String> {
        for _ in 0..100 {
            let outcome = self.run.world.wait(ending);
            self.note(&outcome)?;
            if !matches!(outcome, Err(TransactionError::Pending(_))) {
                return Ok(outcome);
            }
            self.run.repair();
        }
        Err("stuck: a transaction does not end".into())
    }

    fn transact(&mut self) -> Result<(), String> {
        let guard = self.begin()?;
        let first = self.run.world.ledger.records.len();
        let rounds = self.run.world.faults.pick(&[0, 1, 2, 3, 6]);
        self.run.storm(rounds);
        let world = &mut self.run.world;
        let records = first..world.ledger.records.len();
        let (commits, is_killed) = (world.faults.rng.u8(..4) > 0, world.faults.rng.u8(..15) == 0);
        let group = (commits && world.faults.rng.bool()).then(|| format!("g{}", self.told.len()));
        world.trace(format_args!(
            "{records:?} {group:?}: commit {commits}, kill {is_killed}"
        ));
        let ending = match commits {
            true => guard.commit(Vec::from_iter(
                group.iter().map(|it| offsets(it, TOPICS[0])),
            )),
            false => guard.abort(),
        };
        let pause = world.faults.pick(&[0, 1, 3, 10, 40]);
        world.run_for(ms(pause));
        match world.faults.rng.u8(..12) {
            0 => {
                world.cluster.transactions.broker =
                    world.faults.rng.usize(..world.cluster.view.brokers.len())
            }
            1 if world.cluster.release == Release::V4_4 => world.cluster.transactions.set_level(2),
            2..5 => self.run.upset(),
            _ => {}
        }
        let is_committed = if is_killed {
            let world = &mut self.run.world;
            world.restart_producer(world.client.config.clone(), None);
            (!commits).then_some(false)
        } else {
            match self.see_through(&ending)? {
                Err(error) if error.may_be_committed() => None,
                outcome => Some(commits && outcome.is_ok()),
            }
        };
        self.told.push(Told {
            records,
            group,
            is_committed,
        });
        Ok(())
    }

    /// A healthy cluster must commit again. The first tries may be spent on finding out what has changed.
    fn check_recovery(&mut self) -> Result<(), String> {
        let mut outcome = Ok(());
        for _ in 0..6 {
            let guard = self.begin()?;
            let world = &mut self.run.world;
            let first = world.ledger.records.len();
            for topic in TOPICS {
                (world.park(topic, 0, 8)).map_err(|error| format!("stuck: {error}"))?;
            }
            let records = first..world.ledger.records.len();
            outcome = self.see_through(&guard.commit(Vec::new()))?;
            self.told.push(Told {
                records,
                group: None,
                is_committed: Some(outcome.is_ok()),
            });
            if outcome.is_ok() {
                break;
            }
            self.run.world.run_for(secs(1));
        }
        // These limits can be too short for a slow network's round trips and markers.
        let config = &self.run.world.client.config;
        let timeout = config.transactions.as_ref().expect("it has an id").timeout;
        let is_patient = config.delivery_timeout.min(timeout) > secs(1);
        (outcome.err().filter(|_| is_patient)).map_or(Ok(()), |it| Err(format!("stuck: {it:?}")))
    }

    fn play(&mut self) -> Result<(), String> {
        (0..TRANSACTIONS).try_for_each(|_| self.transact())?;
        self.run.heal();
        self.check_recovery()?;
        // Once another has begun, the last has been ended at the coordinator too.
        drop(self.begin()?);
        self.run.world.close_and_check()?;
        self.run.world.check_transactions(&self.told)
    }
}

type Summary = (Result<(), String>, BTreeMap<&'static str, usize>);

fn run(seed: u64, sabotage: Option<Sabotage>, is_traced: bool) -> Summary {
    fn with<A: Accumulator>(seed: u64, sabotage: Option<Sabotage>, is_traced: bool) -> Summary {
        let mut program = Program::<A>::new(seed);
        let Run {
            world, settings, ..
        } = &mut program.run;
        (world.sabotage, world.is_traced) = (sabotage, is_traced);
        let (release, level) = (world.cluster.release, world.cluster.transactions.level);
        world.trace(format_args!("{release:?} at level {level}: {settings}"));
        (program.play(), program.outcomes)
    }
    match seed % 2 {
        0 => with::<SegmentedAccumulator>(seed, sabotage, is_traced),
        _ => with::<CasAccumulator>(seed, sabotage, is_traced),
    }
}

#[test]
fn transactions_are_whole_and_as_reported_under_random_faults() {
    if let Some(seed) = number_from("BATCHWRIGHT_SIM_SEED") {
        return run(seed, None, true).0.unwrap();
    }
    let first = number_from("BATCHWRIGHT_SIM_FIRST").unwrap_or(0);
    let count = number_from("BATCHWRIGHT_SIM_SEEDS").unwrap_or(DEFAULT_SEEDS);
    let (mut breaches, mut outcomes) = (Vec::new(), BTreeMap::<_, usize>::new());
    for seed in (first..).take(count as usize) {
        let summary = catch_unwind(|| run(seed, None, false));
        let (verdict, seen) = summary.unwrap_or((Err("it panicked".into()), BTreeMap::new()));
        breaches.extend(
            verdict
                .err()
                .map(|it| format!("BATCHWRIGHT_SIM_SEED={seed}: {it}")),
        );
        (seen.into_iter()).for_each(|(kind, times)| *outcomes.entry(kind).or_default() += times);
    }
    println!("{count} seeds: {outcomes:?}");
    let shown = breaches[..breaches.len().min(20)].join("\n");
    assert!(
        breaches.is_empty(),
        "{} seeds failed:\n{shown}",
        breaches.len()
    );
    // A run that stopped provoking anything would pass too.
    assert!(count < DEFAULT_SEEDS || (outcomes.len() == 6 && outcomes["ok"] > outcomes["abort"]));
}

#[test]
fn planted_faults_are_caught() {
    for (sabotage, breach) in [
        (Sabotage::SkipAddingPartitions, "unseen"),
        (Sabotage::Transactions(Flaw::ForgetsDoubt), "seen"),
    ] {
        let is_caught = |seed: &u64| {
            run(*seed, Some(sabotage), false)
                .0
                .is_err_and(|it| it.starts_with(breach))
        };
        let seed = (0..5000).find(is_caught);
        println!("{sabotage:?} is caught by seed {seed:?}");
        assert!(seed.is_some(), "{sabotage:?} is not caught");
    }
}
