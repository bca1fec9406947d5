//! The loads that `cargo bench` runs, and their rates and latencies.

use std::cell::LazyCell;
use std::iter;

use crate::harness::designs::{CAS, FLOOR, GLOBAL_STD, GLOBAL_TUNED, SEGMENTED};
use crate::harness::distance::cores;
use crate::harness::drive::{Contender, Row};
use crate::harness::latency::Latencies;
use crate::harness::load::{Call, Load};
use crate::harness::rounds::Series;
use crate::harness::slice::Stop;
use crate::session::{SLICE, Session};

pub const ROWS: [Row; 5] = [SEGMENTED, CAS, GLOBAL_STD, GLOBAL_TUNED, FLOOR];
pub const LATENCY_THREADS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub struct Cell {
    pub call: Call,
    pub threads: usize,
    pub partitions: u32,
}

impl Cell {
    pub fn call_name(self) -> &'static str {
        match self.call {
            Call::Single => "single",
            Call::Run => "runs",
            Call::Keyed => "key",
            Call::KeyedWithResult => "key-result",
            Call::Keyless => "keyless",
        }
    }

    fn name(self) -> String {
        format!("{}/{}x{}", self.call_name(), self.threads, self.partitions)
    }
}

/// Millions of records a second, round by round.
pub struct Rates {
    pub cell: Cell,
    pub row: &'static str,
    pub series: Series,
}

/// The cells of each set are interleaved with one another. Few threads come first: a swap of an
/// `ArcSwap` slows for good with the most threads that the process has had.
fn sets() -> Vec<Vec<Cell>> {
    let cell = |call, threads, partitions| Cell {
        call,
        threads,
        partitions,
    };
    let mut sets = Vec::new();
    let more = iter::once(cores()).filter(|cores| *cores > 8);
    for threads in [1, 2, 8].into_iter().chain(more) {
        for call in [Call::Single, Call::Run] {
            sets.extend([1, 16].map(|partitions| vec![cell(call, threads, partitions)]));
        }
        sets.push(vec![cell(Call::Keyed, threads, 16)]);
        sets.push(vec![cell(Call::KeyedWithResult, threads, 16)]);
        if threads == 2 {
            sets.push(vec![cell(Call::Keyless, 1, 16), cell(Call::Keyless, 2, 16)]);
        }
    }
    sets
}

/// The row under the load, if criterion's filter chooses it.
pub fn enter(
    session: &mut Session,
    group: &str,
    row: Row,
    load: impl FnOnce() -> Load,
) -> Option<Box<dyn Contender>> {
    let mut built = None;
    let load = LazyCell::new(load);
    let is_chosen = session.track(group, row.name, |stop| {
        built.get_or_insert_with(|| (row.build)(&load)).slice(stop)
    });
    built.filter(|_| is_chosen)
}

pub fn rates(session: &mut Session, values: &[&'static [u8]]) -> Vec<Rates> {
    let mut all = Vec::new();
    for set in sets() {
        let mut entries = Vec::new();
        for cell in set {
            let load =
                LazyCell::new(|| Load::new(cell.threads, cell.partitions, cell.call, values));
            for row in ROWS {
                let contender = enter(session, &cell.name(), row, || Load::clone(&load));
                entries.extend(contender.map(|contender| (cell, row.name, contender)));
            }
        }
        let series = session.interleave(entries.len(), |at| {
            entries[at].2.slice(Stop::After(SLICE)).rate()
        });
        let labelled = entries.into_iter().zip(series);
        all.extend(labelled.map(|((cell, row, _), series)| Rates { cell, row, series }));
    }
    all
}

/// Criterion has no percentiles, so its line for each row is the mean time of this load.
pub fn latency(
    session: &mut Session,
    values: &[&'static [u8]],
) -> Vec<(&'static str, Series<Latencies>)> {
    let load = LazyCell::new(|| Load::new(LATENCY_THREADS, 1, Call::Single, values));
    let group = format!("latency/{LATENCY_THREADS}x1");
    let entered = |row: Row| {
        Some((
            row.name,
            enter(session, &group, row, || Load::clone(&load))?,
        ))
    };
    let entries = Vec::from_iter(ROWS.into_iter().filter_map(entered));
    let series = session.interleave(entries.len(), |at| {
        entries[at].1.latencies(Stop::After(2 * SLICE))
    });
    entries.iter().map(|(row, _)| *row).zip(series).collect()
}
