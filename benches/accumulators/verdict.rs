//! The figures in words: who wins a cell, and what to pick.

use crate::cells::{Batches, Cell};
use crate::harness::designs::{CAS, ROWS};
use crate::harness::drive::Role;
use crate::harness::timing::rounds::{TIE, View};
use crate::results::Results;

/// The rows in this role that have a score, the best first.
fn ranked(role: Role, score: impl Fn(&str) -> Option<f64>) -> Vec<(&'static str, f64)> {
    let rows = ROWS.into_iter().filter(|row| row.role == role);
    let mut all = Vec::from_iter(rows.filter_map(|row| Some((row.name, score(row.name)?))));
    all.sort_by(|a, b| b.1.total_cmp(&a.1));
    all
}

/// Between the best two of those that keep order across threads.
pub fn of_cell(results: &Results, cell: Cell, view: View) -> Option<String> {
    let of = |row: &str| results.series(cell, row);
    let anchor = ROWS.iter().find_map(|row| of(row.name))?;
    let ranks = ranked(Role::AcrossThreads, |row| {
        Some(of(row)?.level(&anchor, view))
    });
    let [(first, _), (second, _), ..] = ranks[..] else {
        return None;
    };
    let ratio = of(first)?.over(&of(second)?, view);
    Some(match ratio.is_tie() || ratio.median < 1.0 {
        true => format!("{first} ties with {second}"),
        false => format!(
            "{first}, {:.0}% over {second}",
            100.0 * (ratio.median - 1.0)
        ),
    })
}

/// It goes by the loads that are most like real use: several threads, with work between appends.
pub fn advice(results: &Results) -> Vec<String> {
    let kinds = [
        ("16 KiB batches on one partition", true, true),
        ("16 KiB batches on many", true, false),
        ("256 KiB batches on one partition", false, true),
        ("256 KiB batches on many", false, false),
    ];
    let mut lines = Vec::new();
    for cores in ["near", "far", "mixed"] {
        for (kind, is_small, is_hot) in kinds {
            let mut cells = results.cells();
            cells.retain(|cell| {
                (cell.batches == Batches::Small, cell.partitions == 1) == (is_small, is_hot)
                    && cell.threads > 1
                    && cell.work > 0
            });
            let choice = choice(results, &cells, cores);
            lines.extend(choice.map(|choice| format!("  On {cores} cores, with {kind}: {choice}")));
        }
    }
    lines
}

fn choice(results: &Results, cells: &[Cell], cores: &str) -> Option<String> {
    let mean_over_cas = |row: &str| {
        let log_ratio = |cell: &Cell| {
            let view = (results.views(*cell).into_iter()).find(|view| view.name() == cores)?;
            let (ours, theirs) = (results.series(*cell, row)?, results.series(*cell, CAS)?);
            Some(ours.over(&theirs, view).median.ln())
        };
        let logs = Vec::from_iter(cells.iter().filter_map(log_ratio));
        (!logs.is_empty()).then(|| (logs.iter().sum::<f64>() / logs.len() as f64).exp())
    };
    let mut choice = match *ranked(Role::AcrossThreads, mean_over_cas).first()? {
        (best, lead) if lead > TIE => format!("{best}, at {lead:.2} times the rate of cas."),
        _ => "cas, the default.".into(),
    };
    if let Some((best, lead)) = ranked(Role::WithinWriter, mean_over_cas).first() {
        choice += &format!(" If order matters only within a thread, {best}: {lead:.2} times cas.");
    }
    Some(choice)
}
