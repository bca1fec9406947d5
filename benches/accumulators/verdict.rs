//! The figures in words: who wins a cell, and what to pick.

use crate::cells::Cell;
use crate::harness::designs::{CAS, GLOBAL, GLOBAL_STD, LANES, SEGMENTED};
use crate::harness::drive::Row;
use crate::harness::timing::rounds::{TIE, View};
use crate::results::Results;

/// Between the two that keep order across threads.
pub fn of_cell(results: &Results, cell: Cell, view: View) -> Option<String> {
    let of = |row| results.series(cell, row);
    let ratio = of(CAS)?.over(of(SEGMENTED)?, view);
    let (leader, lead) = match ratio.median {
        1.0.. => (CAS, ratio.median),
        _ => (SEGMENTED, 1.0 / ratio.median),
    };
    let mut verdict = match ratio.is_tie() {
        true => "tie".into(),
        false => format!("{} by {:.0}%", leader.name, 100.0 * (lead - 1.0)),
    };
    let beats_both = |global| {
        let ratio = of(global)?.over(of(leader)?, view);
        Some(ratio.median > 1.0 && !ratio.is_tie())
    };
    // With one thread there is nothing for a global lock to lose.
    if cell.threads > 1 && [GLOBAL, GLOBAL_STD].map(beats_both).contains(&Some(true)) {
        verdict += "; global beats both";
    }
    Some(verdict)
}

/// It goes by the loads that are most like real use: several threads, with work between appends.
pub fn advice(results: &Results) -> Option<String> {
    let mean = |ours: Row, theirs: Row| {
        let log_ratio = |cell: Cell| {
            let (ours, theirs) = (results.series(cell, ours)?, results.series(cell, theirs)?);
            (cell.threads > 1 && cell.work > 0).then(|| ours.over(theirs, View::ALL).median.ln())
        };
        let logs = Vec::from_iter(results.cells().into_iter().filter_map(log_ratio));
        (!logs.is_empty()).then(|| (logs.iter().sum::<f64>() / logs.len() as f64).exp())
    };
    let cas = mean(CAS, SEGMENTED)?;
    let (best, choice) = if cas * TIE < 1.0 {
        (
            SEGMENTED,
            format!(
                "the segmented lock: it averages {:.2} times the rate of CAS",
                1.0 / cas
            ),
        )
    } else if cas > TIE {
        (
            CAS,
            format!("CAS: it averages {cas:.2} times the segmented lock's rate"),
        )
    } else {
        (
            CAS,
            "CAS, which never waits for a paused thread: it ties with the segmented lock".into(),
        )
    };
    let lanes = mean(LANES, best).map_or(String::new(), |lanes| {
        format!("\nIf order matters only within each thread, lanes give {lanes:.2} times that.")
    });
    Some(format!(
        "On this machine, for threads that work between appends, pick {choice}.{lanes}"
    ))
}
