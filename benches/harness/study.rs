//! Runs a list of loads, each with its rows interleaved, into a report.

use std::error::Error;
use std::path::PathBuf;
use std::time::Duration;

use super::compare::{Outcome, Timing, at_each_distance};
use super::designs::{CAS, ROWS};
use super::drive::{Contender, Row};
use super::load::Load;
use super::report::data::Data;
use super::report::{Measured, Report};
use super::slice::Stop;
use super::timing::distance::{Distance, Probes};

/// A cap on the warming of one row, for loads with very many open batches.
const MAX_WARMING_RECORDS: usize = 4_000_000;

/// Rows that are interleaved with one another.
pub struct Point {
    pub study: String,
    pub name: String,
    pub entries: Vec<Entry>,
    pub timing: Timing,
    pub slice: Duration,
}

pub struct Entry {
    pub name: String,
    pub load: Load,
    pub build: Build,
    /// The name of the entry that its ratio is to.
    pub baseline: String,
}

pub type Build = Box<dyn Fn(&Load) -> Box<dyn Contender>>;

impl Entry {
    pub fn new(row: Row, load: &Load) -> Self {
        Self {
            name: row.name.into(),
            load: load.clone(),
            build: Box::new(row.build),
            baseline: CAS.into(),
        }
    }

    /// Every row that can take the load.
    pub fn all(load: &Load) -> Vec<Self> {
        let rows = ROWS.into_iter().filter(|row| row.takes(load));
        rows.map(|row| Self::new(row, load)).collect()
    }

    /// After enough to fill a batch for every thread and partition, so that its memory is mapped.
    fn warmed(&self) -> Box<dyn Contender> {
        let (contender, load) = ((self.build)(&self.load), &self.load);
        let bytes = 2 * load.threads * load.partitions as usize * load.batch_size;
        let records = bytes.min(2 * load.budget) / (load.mean_value_len() + 10);
        contender.slice(Stop::AtCount(records.clamp(1, MAX_WARMING_RECORDS) as u64));
        contender
    }
}

pub struct Study {
    rounds: usize,
    report: Report,
    probes: Probes,
}

impl Study {
    /// Each slice first waits for the cores to be at the `awaited` distance.
    pub fn new(rounds: usize, awaited: Option<Distance>) -> Self {
        let mut probes = Probes::default();
        probes.awaited = awaited;
        Self {
            rounds,
            report: Report::default(),
            probes,
        }
    }

    pub fn measure(&mut self, point: &Point) {
        eprintln!("{} {}", point.study, point.name);
        let contenders = Vec::from_iter(point.entries.iter().map(Entry::warmed));
        let size = (contenders.len(), point.entries[0].load.busy_threads());
        let series = at_each_distance(size, self.rounds, &mut self.probes, |at| {
            Outcome::of(&*contenders[at], point.timing, point.slice)
        });
        let rows = (point.entries.iter().zip(&series)).map(|(entry, series)| Measured {
            row: &entry.name,
            baseline: &entry.baseline,
            series,
        });
        (self.report).add(&point.study, &point.name, &Vec::from_iter(rows));
    }

    pub fn is_waiting(&self) -> bool {
        self.probes.awaited.is_some()
    }

    /// As [`Report::save`].
    pub fn save(self, benchmark: &str, remark: &str) -> Result<(Data, PathBuf), Box<dyn Error>> {
        (self.report).save(benchmark, (self.rounds, remark), &self.probes)
    }
}
