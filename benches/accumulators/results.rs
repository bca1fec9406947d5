//! All that a run has measured.

use crate::cells::{Cell, Run};
use crate::harness::compare::Timing;
use crate::harness::designs::CAS;
use crate::harness::report::data::distinct;
use crate::harness::report::{Measured, Report};
use crate::harness::timing::rounds::{Series, View};
use crate::memory::{Buffers, Footprint};

pub struct Results {
    pub runs: Vec<Run>,
    pub buffers: Vec<Buffers>,
    pub footprints: Vec<Footprint>,
}

impl Results {
    fn runs_of(&self, cell: Cell) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(move |run| run.cell == cell)
    }

    /// Millions of records a second.
    pub fn series(&self, cell: Cell, row: &str) -> Option<Series> {
        let run = self.runs_of(cell).find(|run| run.row == row)?;
        Some(run.series.map(|outcome| outcome.values[0]))
    }

    pub fn views(&self, cell: Cell) -> Vec<View> {
        View::all_of(&Vec::from_iter(self.runs_of(cell).map(|run| &run.series)))
    }

    /// Those that are there for their rates, in the order in which they were run.
    pub fn cells(&self) -> Vec<Cell> {
        let all = self.runs.iter().map(|run| run.cell);
        distinct(all.filter(|cell| cell.timing() == Timing::Rate))
    }

    pub fn report(&self) -> Report {
        let mut report = Report::default();
        for cell in distinct(self.runs.iter().map(|run| run.cell)) {
            let rows = self.runs_of(cell).map(|run| Measured {
                row: run.row,
                baseline: CAS,
                series: &run.series,
            });
            let study = match cell.timing() {
                Timing::Rate => "rates",
                Timing::Latency => "latency",
            };
            report.add(study, &cell.name(), &Vec::from_iter(rows));
        }
        report
    }
}
