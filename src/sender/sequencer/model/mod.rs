//! An exhaustive check of the shipped sequencer: every order of a few batches' steps and a few
//! faults, against a broker that is as unkind as Kafka. `docs/internals/delivery-checks.md` says
//! what it assumes.
//!
//! `BATCHWRIGHT_MODEL_FAULTS=N` allows N faults in a run.

mod broker;
mod system;

use stateright::{HasDiscoveries, Model, Property};

use super::{Answer, Fate, Input, LogPosition, Sequencer};
use crate::record::Stamp;
use crate::sender::model_check::{assert_broken, assert_holds, faults_or};
use broker::{FRESH, OLD};
use system::{Event, Outcome, System};

const DEFAULT_FAULTS: u8 = 3;
/// More steps than any run needs to finish once the faults have stopped.
const MAX_STEPS_TO_FINISH: usize = 100;

const STORED: &str = "acknowledged means in the log, at the offset given";
const ONCE: &str = "no record is in the log twice";
const IN_ORDER: &str = "acknowledged records are in order";
const ABSENT: &str = "not written means absent";
const NONE_FAILS: &str = "faults that pass fail no fresh record";
const FINISHES: &str = "once faults stop, every batch gets a result";

/// A faulty rule, planted around the sequencer. The first six are those of release 0.1.0.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    /// A later batch's offset that leaves room for a batch in doubt shows that it is there.
    LaterOffsetVouches,
    MemoryIsAlwaysTrusted,
    IdentityOutlivesCluster,
    UnknownProducerProvesAbsence,
    RefusalAfterRestartProvesAbsence,
    SendsWithoutJournalling,
    SearchStopsAtHighWatermark,
    LogStartIsIgnored,
    EpochIsReused,
    AlwaysPipelines,
    /// A batch that is recent by the producer's clock is sent again without a search.
    ClockIsTrusted,
    /// An empty reply to a read shows that nothing is there.
    ThrottledReadProvesAbsence,
    /// A batch that timed out is halved for a slow link, as an unsent one is.
    SentBatchIsHalved,
    /// A search believes the follower that an address has led to, whose log is behind.
    FollowerIsBelieved,
}

struct Check {
    flaw: Option<Flaw>,
    faults: u8,
}

/// Where each copy of a record is in the broker's history.
fn copies(system: &System, record: usize) -> impl Iterator<Item = usize> {
    let history = system.broker.history.iter().enumerate();
    (history.filter(move |(_, it)| it.record == Some(record as u8))).map(|(at, _)| at)
}

fn all_records(system: &System, holds: fn(Option<Outcome>, Option<usize>) -> bool) -> bool {
    let mut outcomes = system.outcomes.iter().enumerate();
    outcomes.all(|(record, outcome)| holds(*outcome, copies(system, record).next()))
}

impl Model for Check {
    type State = System;
    type Action = Event;

    fn init_states(&self) -> Vec<System> {
        // The first batch goes alone, and the others can then be pipelined.
        let loads: [(&[u8], &[i64]); 5] = [
            (&[1, 1, 1, 1], &[FRESH; 4]),
            (&[1, 2, 1], &[FRESH; 4]),
            (&[1, 1, 1], &[OLD; 3]),
            (&[1, 1, 1], &[OLD, FRESH, FRESH]),
            (&[1, 2, 1], &[FRESH, FRESH, OLD, OLD]),
        ];
        let mut systems = Vec::new();
        for (sizes, timestamps) in loads {
            for (may_read, is_old) in [(true, false), (false, false), (true, true), (false, true)] {
                systems.push(System::new(
                    sizes,
                    timestamps,
                    may_read,
                    is_old,
                    self.faults,
                ));
            }
        }
        // The producer takes these for recent, and only the log can save it.
        let skewed = System::new(&[1, 1, 1], &[OLD; 3], true, false, self.faults);
        systems.push(skewed.with_slow_clock());
        systems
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
            Property::always(STORED, |_, system| {
                all_records(system, |outcome, copy| match outcome {
                    Some(Outcome::Acknowledged(place)) => {
                        copy.is_some() && place.is_none_or(|_| place == copy)
                    }
                    _ => true,
                })
            }),
            Property::always(ONCE, |_, system: &System| {
                (0..system.outcomes.len()).all(|record| copies(system, record).count() <= 1)
            }),
            Property::always(IN_ORDER, |_, system: &System| {
                let is_acknowledged = |record: &u8| {
                    matches!(
                        system.outcomes[usize::from(*record)],
                        Some(Outcome::Acknowledged(_))
                    )
                };
                let records = system.broker.history.iter().filter_map(|it| it.record);
                records.filter(is_acknowledged).is_sorted()
            }),
            Property::always(ABSENT, |_, system| {
                all_records(system, |outcome, copy| {
                    outcome != Some(Outcome::NotWritten) || copy.is_none()
                })
            }),
            Property::always(NONE_FAILS, |_, system: &System| {
                let is_fine = |outcome, _| matches!(outcome, None | Some(Outcome::Acknowledged(_)));
                !system.is_gentle || all_records(system, is_fine)
            }),
            // From every state, rather than as `eventually`, which would not see a loop of retries.
            Property::always(FINISHES, |check: &Self, system: &System| {
                let mut system = system.clone();
                let calm = [Event::BrokerAnswers, Event::Replicates, Event::ClientActs];
                for _ in 0..MAX_STEPS_TO_FINISH {
                    if !calm
                        .iter()
                        .any(|it| system.undergo(*it, check.flaw).is_some())
                    {
                        return system.outcomes.iter().all(Option::is_some);
                    }
                }
                false
            }),
        ]
    }
}

#[test]
fn no_order_of_faults_breaks_the_guarantee() {
    let faults = faults_or(DEFAULT_FAULTS);
    let checker = Check { flaw: None, faults }.checker();
    assert_holds(checker.finish_when(HasDiscoveries::Any).spawn_dfs());
}

#[test]
fn each_faulty_rule_is_caught() {
    for (flaw, faults, property) in [
        (Flaw::LaterOffsetVouches, 3, STORED),
        (Flaw::MemoryIsAlwaysTrusted, 2, ONCE),
        (Flaw::IdentityOutlivesCluster, 1, STORED),
        (Flaw::UnknownProducerProvesAbsence, 2, ONCE),
        (Flaw::RefusalAfterRestartProvesAbsence, 2, ONCE),
        (Flaw::SendsWithoutJournalling, 1, ONCE),
        (Flaw::SearchStopsAtHighWatermark, 2, ONCE),
        (Flaw::LogStartIsIgnored, 2, STORED),
        (Flaw::EpochIsReused, 1, STORED),
        (Flaw::AlwaysPipelines, 1, NONE_FAILS),
        (Flaw::ClockIsTrusted, 2, ONCE),
        (Flaw::ThrottledReadProvesAbsence, 2, ONCE),
        (Flaw::SentBatchIsHalved, 2, NONE_FAILS),
        (Flaw::FollowerIsBelieved, 3, ONCE),
    ] {
        let checker = Check {
            flaw: Some(flaw),
            faults,
        }
        .checker();
        let checker = checker.finish_when(HasDiscoveries::AnyOf([property].into()));
        assert_broken(checker.spawn_dfs(), flaw, property);
    }
}

/// Each of these takes four faults to matter, which is more than the usual run allows.
#[test]
fn a_refusal_does_not_outlast_its_leader_or_the_gap_before_it() {
    let stored = Input::Answered(0, Answer::Stored(LogPosition::default()));
    for change in [&[Input::LeaderChanged][..], &[Input::Sent(0), stored]] {
        let (mut sequencer, out) = (Sequencer::default(), &mut Vec::new());
        let inputs = [
            Input::Numbered {
                id: 0,
                records: 2,
                timestamp: FRESH,
                first: Stamp {
                    producer_id: 1,
                    epoch: 0,
                    sequence: 0,
                    transactional: false,
                },
            },
            Input::Sent(0),
            Input::Answered(0, Answer::MayBeWritten),
            Input::Split {
                id: 0,
                kept: 1,
                rest: 1,
            },
            Input::Sent(1),
            Input::Answered(1, Answer::Refused),
        ];
        inputs.iter().for_each(|it| sequencer.apply(*it, out));
        assert_eq!(sequencer.batch(1).fate, Fate::Disputed);
        change.iter().for_each(|it| sequencer.apply(*it, out));
        assert_eq!(sequencer.batch(1).fate, Fate::InDoubt);
    }
}
