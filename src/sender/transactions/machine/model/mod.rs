//! An exhaustive check of the shipped machine: every order of two transactions' steps, a
//! successor's, timeouts and a few faults.
//!
//! `BATCHWRIGHT_MODEL_FAULTS=N` allows N faults in a run.

mod system;

use stateright::{HasDiscoveries, Model, Property};

use super::{Fate, Flaw, Phase};
use crate::sender::model_check::{assert_broken, assert_holds, faults_or};
use crate::testing::coordinator::Epochs;
use system::{Event, Successor, System, TRANSACTIONS, Write};

const DEFAULT_FAULTS: u8 = 2;
/// More steps than any run needs to finish once the faults have stopped.
const MAX_STEPS_TO_FINISH: usize = 200;

const COMMITTED: &str = "committed means that readers see all of it";
const ABORTED: &str = "aborted means that readers never see any of it";
const WHOLE: &str = "readers see all of a transaction or none";
const UNDISTURBED: &str = "a successor that has started is left alone";
const GIVES_WAY: &str = "a successor has to abort only one transaction to start";
const REPLACED: &str = "a producer that has been replaced commits nothing more";
const RECOVERS: &str = "in protocol 2, timeouts alone never stop a producer";
const FINISHES: &str = "once faults stop, every transaction ends, and none hangs";

struct Check {
    flaw: Option<Flaw>,
    faults: u8,
}

fn each_told(system: &System, fate: Fate, holds: fn(&Write) -> bool) -> bool {
    let mut told = system.fates.iter().enumerate().filter(|it| *it.1 == fate);
    told.all(|(number, _)| system.writes(number).iter().all(holds))
}

impl Model for Check {
    type State = System;
    type Action = Event;

    fn init_states(&self) -> Vec<System> {
        let sparing = System::new(false, 0, self.faults).with_epochs(Epochs::Spared);
        if self.flaw == Some(Flaw::GuessesEpoch) {
            return vec![sparing];
        }
        vec![
            sparing,
            System::new(true, 0, self.faults),
            System::new(false, 0, self.faults),
            // Where the epochs run out.
            System::new(true, i16::MAX - 2, self.faults.saturating_sub(1)),
        ]
    }

    fn actions(&self, system: &System, events: &mut Vec<Event>) {
        system.events(events);
    }

    fn next_state(&self, system: &System, event: Event) -> Option<System> {
        let mut next = system.clone();
        next.undergo(event, self.flaw).map(|()| next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(COMMITTED, |_, system| {
                each_told(system, Fate::Committed, |it| *it == Write::Committed)
            }),
            Property::always(ABORTED, |_, system| {
                each_told(system, Fate::Aborted, |it| *it != Write::Committed)
            }),
            Property::always(WHOLE, |_, system: &System| {
                let seen =
                    (0..TRANSACTIONS).map(|it| system.writes(it).map(|it| it == Write::Committed));
                seen.into_iter()
                    .all(|seen| seen.iter().all(|it| *it == seen[0]))
            }),
            Property::always(UNDISTURBED, |_, system: &System| {
                system.successor != Successor::Disturbed || system.has_raced
            }),
            Property::always(GIVES_WAY, |_, system: &System| {
                system.fenced <= 1 || system.has_had_fault || system.has_aborted
            }),
            Property::always(REPLACED, |_, system: &System| {
                let later = system.fates.iter().skip(system.replaced_after);
                later.into_iter().all(|it| *it != Fate::Committed)
            }),
            Property::always(RECOVERS, |_, system: &System| {
                let has_stopped = matches!(system.machine.phase(), Phase::Fenced | Phase::Failed);
                let is_alone = system.successor == Successor::Absent;
                !has_stopped || system.has_had_fault || !is_alone || !system.can_outlive_timeouts
            }),
            // From every state, rather than as `eventually`, which would not see a loop of retries.
            Property::always(FINISHES, |check: &Self, system: &System| {
                let mut system = system.clone();
                let calm = [
                    Event::MarkersAreWritten,
                    Event::ClientActs,
                    Event::CoordinatorTimesOut,
                ];
                for _ in 0..MAX_STEPS_TO_FINISH {
                    if !calm
                        .iter()
                        .any(|it| system.undergo(*it, check.flaw).is_some())
                    {
                        let mut writes = (0..TRANSACTIONS).flat_map(|it| system.writes(it));
                        return !system.fates.contains(&Fate::Undecided)
                            && writes.all(|it| it != Write::Open);
                    }
                }
                false
            }),
        ]
    }
}

#[test]
fn no_order_of_faults_tears_or_misreports_a_transaction() {
    let faults = faults_or(DEFAULT_FAULTS);
    let checker = Check { flaw: None, faults }.checker();
    assert_holds(checker.finish_when(HasDiscoveries::Any).spawn_bfs());
}

#[test]
fn each_faulty_rule_is_caught() {
    for (flaw, faults, property) in [
        (Flaw::KeepsEpochAfterLoss, 1, WHOLE),
        (Flaw::ForgetsDoubt, 1, ABORTED),
        (Flaw::RenewsWhenFenced, 0, UNDISTURBED),
        (Flaw::GuessesEpoch, 0, UNDISTURBED),
        (Flaw::RestartsWhenFenced, 0, REPLACED),
        (Flaw::AlwaysOverdue, 0, GIVES_WAY),
    ] {
        let flaw = Some(flaw);
        let checker = Check { flaw, faults }.checker();
        let checker = checker.finish_when(HasDiscoveries::AnyOf([property].into()));
        assert_broken(checker.spawn_bfs(), flaw, property);
    }
}
