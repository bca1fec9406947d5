//! What each accumulator is meant to reach, and what it did.

use std::fmt;

use crate::cells::{Cell, LATENCY_THREADS};
use crate::harness::designs::{CAS, FLOOR, GLOBAL_STD, SEGMENTED};
use crate::harness::distance::{Distance, Scale};
use crate::harness::load::Call;
use crate::harness::rounds::{Series, View};
use crate::table::Results;

pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
}

pub struct Target {
    pub what: String,
    pub goal: Goal,
    /// For the segmented design and for CAS, if measured, with whether the cores were near.
    pub reached: [Option<(f64, bool)>; 2],
}

impl Goal {
    pub fn is_met_by(&self, value: f64) -> bool {
        match *self {
            Self::AtLeast(goal) => value >= goal,
            Self::AtMost(goal) => value <= goal,
        }
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self {
            Self::AtLeast(goal) => format!(">= {goal:.2}"),
            Self::AtMost(goal) => format!("<= {goal:.2}"),
        })
    }
}

/// The targets that this run has a figure for.
pub fn judge(results: &Results, scale: Scale) -> Vec<Target> {
    let mut targets = Vec::new();
    let mut add = |what: String, goal, measure: &dyn Fn(&'static str) -> Option<(f64, bool)>| {
        let reached = [SEGMENTED.name, CAS.name].map(measure);
        if reached.iter().any(Option::is_some) {
            targets.push(Target {
                what,
                goal,
                reached,
            });
        }
    };
    let ratio = |ours: &Series, theirs: &Series| {
        let view = View::all_of(&[ours, theirs], scale)[0];
        Some((
            ours.over(theirs, view).median,
            view.distance == Distance::Near,
        ))
    };
    let rates = |call, threads, partitions, row| {
        let cell = Cell {
            call,
            threads,
            partitions,
        };
        results.series(cell, row)
    };

    let rate_targets = [
        (Call::Single, "single", 1, 1, FLOOR, 0.45),
        (Call::Single, "single", 1, 16, FLOOR, 0.6),
        (Call::Run, "runs", 1, 1, FLOOR, 0.8),
        (Call::Run, "runs", 1, 16, FLOOR, 0.8),
        (Call::Single, "single", 2, 1, GLOBAL_STD, 2.2),
        (Call::Single, "single", 2, 16, GLOBAL_STD, 2.2),
        (Call::Single, "single", 8, 1, GLOBAL_STD, 2.2),
        (Call::Single, "single", 8, 16, GLOBAL_STD, 2.2),
    ];
    for (call, name, threads, partitions, reference, goal) in rate_targets {
        let what = format!(
            "{name} {threads}x{partitions}: rate over {}",
            reference.name
        );
        let of = |row| rates(call, threads, partitions, row);
        add(what, Goal::AtLeast(goal), &|row| {
            ratio(of(row)?, of(reference.name)?)
        });
    }
    let what = "keyless: two threads' rate over one's".into();
    add(what, Goal::AtLeast(1.7), &|row| {
        let on = |threads| rates(Call::Keyless, threads, 16, row);
        ratio(on(2)?, on(1)?)
    });

    let tail = |row| {
        let (_, series) = results.latency.iter().find(|(name, _)| *name == row)?;
        Some(series.map(|[.., tail]| *tail))
    };
    let what = format!("single {LATENCY_THREADS}x1: p99.99 latency over global-std");
    add(what, Goal::AtMost(1.0 / 3.0), &|row| {
        ratio(
            &tail(row).filter(|_| row == CAS.name)?,
            &tail(GLOBAL_STD.name)?,
        )
    });

    let footprint = |row| results.footprints.iter().find(|found| found.row == row);
    let what = "allocations a record, beyond its batch's".into();
    add(what, Goal::AtMost(0.01), &|row| {
        Some((footprint(row)?.allocations_per_record, true))
    });
    let what = "pool's peak bytes over a tight budget".into();
    add(what, Goal::AtMost(1.0), &|row| {
        Some((footprint(row)?.budget_share, true))
    });
    targets
}
