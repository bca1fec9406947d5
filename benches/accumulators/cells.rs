//! The loads that `cargo bench` runs, and their rates and latencies.

use crate::harness::compare::{Outcome, Timing};
use crate::harness::designs::ROWS;
use crate::harness::drive::{Contender, Row};
use crate::harness::load::{Call, LINGER, Load, Shape};
use crate::harness::schedule::Schedule;
use crate::harness::timing::distance::cores;
use crate::harness::timing::rounds::Series;
use crate::session::{SLICE, Session};

#[derive(Clone, Copy, PartialEq)]
pub struct Cell {
    pub call: Call,
    pub threads: usize,
    pub partitions: u32,
    /// Nanoseconds of the caller's own between appends.
    pub work: u32,
    pub shape: Shape,
    pub batches: Batches,
    pub pace: Pace,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    FlatOut,
    /// Flat out, with each append timed.
    Timed,
    /// This many million records a second are due, and each is timed from then.
    Offered(u32),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Batches {
    /// One record each, as a modest rate over many partitions gives. The rate is then that of batches.
    OfOne,
    /// 16 KiB, as Java's are.
    Small,
    /// 256 KiB, which the producer's grow to.
    Large,
    /// As the producer's: they grow to 256 KiB or linger for 5 ms, and the drainer has its own thread.
    Lingering,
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
            pace: Pace::FlatOut,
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

    const fn lingering(self) -> Self {
        let batches = Batches::Lingering;
        Self { batches, ..self }
    }

    pub fn timing(self) -> Timing {
        match self.pace {
            Pace::FlatOut => Timing::Rate,
            Pace::Timed | Pace::Offered(_) => Timing::Latency,
        }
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
        name += match self.batches {
            Batches::OfOne => "/one-a-batch",
            Batches::Small => "",
            Batches::Large => "/256KiB",
            Batches::Lingering => "/drainer",
        };
        match self.pace {
            Pace::FlatOut => name,
            Pace::Timed => format!("latency/{name}"),
            Pace::Offered(millions) => format!("latency/{name}/{millions}M"),
        }
    }

    fn load(self, values: &[&'static [u8]]) -> Load {
        let load = Load::new(self.threads, self.partitions, self.call, values);
        let load = load.with_work(self.work).shaped(self.shape);
        let load = match self.batches {
            Batches::OfOne => load.with_a_batch_for_each_record(),
            Batches::Small => load,
            Batches::Large => load.with_batches_of_at_least(256 << 10),
            Batches::Lingering => load
                .with_batches_of_at_least(256 << 10)
                .with_drainer(LINGER),
        };
        match self.pace {
            Pace::Offered(millions) => {
                load.on_schedule(Schedule::even().at_rate(1e6 * f64::from(millions)))
            }
            Pace::FlatOut | Pace::Timed => load,
        }
    }
}

/// One row in one cell, round by round.
pub struct Run {
    pub cell: Cell,
    pub row: &'static str,
    pub series: Series<Outcome>,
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
    let busy = [1, 16, 2000].map(|partitions| Cell::keyed(8, partitions).working(65));
    alone.extend(busy[..2].iter().map(|cell| cell.in_large_batches()));
    alone.extend(busy.map(Cell::lingering));
    alone.push(Cell {
        pace: Pace::Timed,
        ..Cell::new(Call::Single, 8, 1)
    });
    alone.extend([2, 8].map(|millions| Cell {
        pace: Pace::Offered(millions),
        ..Cell::keyed(2, 1).lingering()
    }));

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
    load: &Load,
) -> Option<Box<dyn Contender>> {
    let mut built = None;
    let is_chosen = session.track(group, row.name, |stop| {
        built.get_or_insert_with(|| (row.build)(load)).slice(stop)
    });
    built.filter(|_| is_chosen)
}

/// Criterion has no percentiles, so its line for a cell of latencies is that of the load flat out.
pub fn run(session: &mut Session, values: &[&'static [u8]]) -> Vec<Run> {
    let mut all = Vec::new();
    for set in sets() {
        let (mut entries, mut threads) = (Vec::new(), 0);
        for cell in set {
            let load = cell.load(values);
            threads = threads.max(load.busy_threads());
            for row in ROWS.into_iter().filter(|row| row.takes(&load)) {
                let contender = enter(session, &cell.name(), row, &load);
                entries.extend(contender.map(|contender| (cell, row.name, contender)));
            }
        }
        let series = session.interleave((entries.len(), threads), |at| {
            let (cell, _, contender) = &entries[at];
            let is_long = cell.timing() == Timing::Latency || cell.batches == Batches::Lingering;
            Outcome::of(
                &**contender,
                cell.timing(),
                SLICE * if is_long { 2 } else { 1 },
            )
        });
        let labelled = entries.into_iter().zip(series);
        all.extend(labelled.map(|((cell, row, _), series)| Run { cell, row, series }));
    }
    all
}
