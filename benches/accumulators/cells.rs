//! The loads that `cargo bench` runs, and their rates and latencies.

use std::cell::LazyCell;

use crate::harness::designs::ROWS;
use crate::harness::drive::{Contender, Row};
use crate::harness::latency::Latencies;
use crate::harness::load::{Call, Load, Shape};
use crate::harness::slice::Stop;
use crate::harness::timing::distance::cores;
use crate::harness::timing::rounds::Series;
use crate::session::{SLICE, Session};

pub const LATENCY_THREADS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub struct Cell {
    pub call: Call,
    pub threads: usize,
    pub partitions: u32,
    /// Nanoseconds of the caller's own between appends.
    pub work: u32,
    pub shape: Shape,
    pub batches: Batches,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Batches {
    /// One record each, as a modest rate over many partitions gives. The rate is then that of batches.
    OfOne,
    /// 16 KiB, as Java's are.
    Small,
    /// 256 KiB, which the producer's grow to.
    Large,
}

impl Cell {
    pub const fn new(call: Call, threads: usize, partitions: u32) -> Self {
        Self {
            call,
            threads,
            partitions,
            work: 0,
            shape: Shape::Plain,
            batches: Batches::Small,
        }
    }

    pub const fn keyed(threads: usize, partitions: u32) -> Self {
        Self::new(Call::Keyed, threads, partitions)
    }

    pub const fn working(self, work: u32) -> Self {
        Self { work, ..self }
    }

    pub const fn in_large_batches(self) -> Self {
        let batches = Batches::Large;
        Self { batches, ..self }
    }

    pub fn name(self) -> String {
        let kind = match (self.call, self.shape) {
            (_, Shape::Headers) => "headers",
            (_, Shape::Timestamps) => "timestamps",
            (_, Shape::MixedSizes) => "mixed-sizes",
            (Call::Single, _) => "single",
            (Call::Run, _) => "runs",
            (Call::Keyed, _) => "key",
            (Call::KeyedWithResult, _) => "key-result",
            (Call::Keyless, _) => "keyless",
        };
        let mut name = format!("{kind}/{}x{}", self.threads, self.partitions);
        if self.work > 0 {
            name += &format!("/{}ns", self.work);
        }
        name + match self.batches {
            Batches::OfOne => "/one-a-batch",
            Batches::Small => "",
            Batches::Large => "/256KiB",
        }
    }

    fn load(self, values: &[&'static [u8]]) -> Load {
        let load = Load::new(self.threads, self.partitions, self.call, values);
        let load = load.with_work(self.work).shaped(self.shape);
        match self.batches {
            Batches::OfOne => load.with_a_batch_for_each_record(),
            Batches::Small => load,
            Batches::Large => load.with_batches_of_at_least(256 << 10),
        }
    }
}

/// Millions of records a second, round by round.
pub struct Rates {
    pub cell: Cell,
    pub row: &'static str,
    pub series: Series,
}

/// The cells of each set are interleaved with one another, so that they can be compared.
fn sets() -> Vec<Vec<Cell>> {
    let one_and_two = |call| Vec::from([1, 2].map(|threads| Cell::new(call, threads, 16)));
    let large = |set: Vec<Cell>| set.into_iter().map(Cell::in_large_batches).collect();
    let usual = Cell::keyed(8, 16).working(100);
    let mut alone = Vec::new();
    for work in [0, 100, 400] {
        alone.extend([16, 1].map(|partitions| Cell::keyed(8, partitions).working(work)));
    }
    if cores() > 8 {
        alone.extend([16, 1].map(|partitions| Cell::keyed(cores(), partitions).working(100)));
    }
    let shapes = [Shape::Headers, Shape::Timestamps, Shape::MixedSizes];
    alone.extend(shapes.map(|shape| Cell { shape, ..usual }));
    alone.push(Cell::new(Call::KeyedWithResult, 8, 16).working(100));
    alone.extend([1, 8].map(|threads| Cell::new(Call::Run, threads, 16)));
    alone.push(Cell {
        batches: Batches::OfOne,
        ..Cell::keyed(1, 1000)
    });

    let mut sets = vec![one_and_two(Call::Keyed)];
    sets.extend(alone.into_iter().map(|cell| vec![cell]));
    sets.push(one_and_two(Call::Keyless));
    sets.extend([Call::Keyed, Call::Keyless].map(|call| large(one_and_two(call))));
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
            let load = LazyCell::new(|| cell.load(values));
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
