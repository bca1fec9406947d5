//! What the accumulators are meant to reach, and what they did.

use crate::cells::Cell;
use crate::harness::designs::{CAS, FLOOR, SEGMENTED};
use crate::harness::load::Call;
use crate::harness::timing::rounds::{Goal, View};
use crate::results::Results;

const MERGE: &str = "merge";
const LANES: &str = "lanes";
const GLOBAL: &str = "global";

/// One row's rate in one cell, over another's, and the least that it should be: on far cores, and
/// on any others.
type Target = ((Cell, &'static str), (Cell, &'static str), [f64; 2]);

fn targets() -> Vec<Target> {
    let versus = |cell, ours, theirs, goal| ((cell, ours), (cell, theirs), [goal; 2]);
    let two_threads =
        |cell, row, goal| ((cell, row), (Cell { threads: 1, ..cell }, row), [goal; 2]);
    let (two, keyless) = (Cell::keyed(2, 16), Cell::new(Call::Keyless, 2, 16));
    let mut targets = vec![
        versus(Cell::keyed(8, 1).working(100), CAS, SEGMENTED, 1.3),
        versus(Cell::keyed(8, 16).working(100), CAS, SEGMENTED, 1.1),
        versus(Cell::keyed(8, 16).working(100), CAS, GLOBAL, 1.3),
        versus(two, CAS, SEGMENTED, 1.0),
        versus(Cell::keyed(8, 16), CAS, SEGMENTED, 1.0),
        versus(Cell::new(Call::Run, 1, 16), CAS, SEGMENTED, 1.0),
        versus(Cell::new(Call::Run, 8, 16), CAS, SEGMENTED, 1.0),
        versus(Cell::new(Call::Run, 1, 16), CAS, FLOOR, 0.85),
        versus(Cell::new(Call::Run, 8, 16), CAS, FLOOR, 0.85),
        versus(Cell::keyed(8, 16), LANES, FLOOR, 0.85),
    ];
    let busy = |partitions| Cell::keyed(8, partitions).working(65).in_large_batches();
    targets.extend([
        ((busy(1), MERGE), (busy(1), CAS), [2.0, 0.8]),
        ((busy(1), MERGE), (busy(1), SEGMENTED), [1.25, 0.8]),
        ((busy(16), MERGE), (busy(16), CAS), [1.4, 0.8]),
        versus(Cell::keyed(1, 16).in_large_batches(), MERGE, CAS, 0.85),
    ]);
    for cell in [two, two.in_large_batches()] {
        targets.extend([
            versus(cell, LANES, FLOOR, 0.85),
            two_threads(cell, LANES, 1.8),
        ]);
    }
    for cell in [keyless, keyless.in_large_batches()] {
        targets.extend([SEGMENTED, CAS, LANES].map(|row| two_threads(cell, row, 1.7)));
    }
    targets
}

/// A line for each target that this run has a figure for.
pub fn judge(results: &Results) -> Vec<String> {
    let line = |what: String, goal: Goal, reached: String| format!("{what:<62}{goal:<10}{reached}");
    let of_rates = |((cell, row), (other_cell, other_row), [far, near]): Target| {
        let (ours, theirs) = (
            results.series(cell, row)?,
            results.series(other_cell, other_row)?,
        );
        let other = if cell == other_cell {
            other_row
        } else {
            "one thread"
        };
        let at = |view: View| {
            let goal = Goal::AtLeast(if view.name() == "far" { far } else { near });
            let what = format!("{}: {row} over {other}, {}", cell.name(), view.name());
            line(what, goal, goal.judge(ours.over(&theirs, view).median))
        };
        Some(Vec::from_iter(
            View::all_of(&[&ours, &theirs]).into_iter().map(at),
        ))
    };
    let mut lines = Vec::from_iter(targets().into_iter().filter_map(of_rates).flatten());
    for footprint in &results.footprints {
        for (what, most, reached) in [
            (
                "allocations a record",
                0.01,
                footprint.allocations_per_record,
            ),
            (
                "peak bytes over a tight budget",
                1.0,
                footprint.budget_share,
            ),
        ] {
            let goal = Goal::AtMost(most);
            lines.push(line(
                format!("{}: {what}", footprint.row),
                goal,
                goal.judge(reached),
            ));
        }
    }
    lines
}
