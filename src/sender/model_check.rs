//! Running the models of the sender's two state machines.

use std::fmt::Debug;

use stateright::{Checker, Model};

/// How many faults a run may have: `BATCHWRIGHT_MODEL_FAULTS`, or `default`.
pub(super) fn faults_or(default: u8) -> u8 {
    std::env::var("BATCHWRIGHT_MODEL_FAULTS").map_or(default, |it| it.parse().unwrap())
}

/// Waits for the checker, which must find every property to hold.
pub(super) fn assert_holds<M>(checker: impl Checker<M>)
where
    M: Model<State: Debug + Clone + PartialEq, Action: Debug + Clone + PartialEq>,
{
    let checker = checker.join();
    println!("{} states", checker.unique_state_count());
    if let Some((property, path)) = checker.discoveries().into_iter().next() {
        let (states, actions) = (path.clone().into_states(), path.into_actions());
        let (start, end) = (&states[0], &states[states.len() - 1]);
        panic!("{property:?} is broken by {actions:?}\nfrom {start:?}\nto {end:?}");
    }
    assert!(checker.unique_state_count() > 10_000);
}

/// Waits for the checker of a model with `flaw` planted, which must find `property` broken.
pub(super) fn assert_broken<M>(checker: impl Checker<M>, flaw: impl Debug, property: &'static str)
where
    M: Model<State: Debug + Clone + PartialEq, Action: Debug + Clone + PartialEq>,
{
    let path = checker.join().discovery(property);
    let path = path.unwrap_or_else(|| panic!("{flaw:?} does not break {property:?}"));
    println!("{flaw:?} breaks {property:?}: {:?}", path.into_actions());
}
