//! What the accumulators are meant to reach, and what they did.

use crate::cells::Cell;
use crate::harness::designs::{CAS, FLOOR, GLOBAL, LANES, SEGMENTED};
use crate::harness::drive::Row;
use crate::harness::load::Call;
use crate::harness::timing::rounds::{Goal, View};
use crate::results::Results;

/// One row's rate in one cell, over another's, and the least that it should be.
type Target = ((Cell, Row), (Cell, Row), f64);

fn targets() -> Vec<Target> {
    let versus = |cell, ours, theirs, goal| ((cell, ours), (cell, theirs), goal);
    let two_threads = |cell, row, goal| ((cell, row), (Cell { threads: 1, ..cell }, row), goal);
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
    let line = |what: String, goal: Goal, reached: String| format!("{what:<58}{goal:<10}{reached}");
    let of_rates = |((cell, row), (other_cell, other_row), least): Target| {
        let (ours, theirs) = (
            results.series(cell, row)?,
            results.series(other_cell, other_row)?,
        );
        let goal = Goal::AtLeast(least);
        let at = |view: View| {
            format!(
                "{} {}",
                view.name(),
                goal.judge(ours.over(theirs, view).median)
            )
        };
        let reached = Vec::from_iter(View::all_of(&[ours, theirs]).into_iter().map(at));
        let other = if cell == other_cell {
            other_row.name
        } else {
            "one thread"
        };
        let what = format!("{}: {} over {other}", cell.name(), row.name);
        Some(line(what, goal, reached.join(", ")))
    };
    let mut lines = Vec::from_iter(targets().into_iter().filter_map(of_rates));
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
