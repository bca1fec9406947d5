//! The pool against the allocator, allocations in steady state, and the budget under pressure.

use std::collections::VecDeque;
use std::hint::black_box;
use std::thread;
use std::time::Duration;

use batchwright::pool::BufferPool;

use crate::cells::enter;
use crate::harness::designs::ROWS;
use crate::harness::drive::{Contender, Role, Row};
use crate::harness::load::{Call, Load};
use crate::harness::slice::{Slice, Stop, Tally, on_threads};
use crate::harness::timing::rounds::Series;
use crate::session::{SLICE, Session};

/// Buffers that a thread holds at once, as if they were in flight.
const HELD: usize = 8;
const LAP: usize = 64;

/// The pool's bytes are initialised, so `zeroed` is the allocator doing the same job.
pub const SOURCES: [&str; 3] = ["pool", "zeroed", "uninit"];

/// Nanoseconds for one thread to get a buffer and give it back.
pub struct Buffers {
    pub size: usize,
    pub threads: usize,
    pub sources: Vec<(&'static str, Series)>,
}

fn cycle<T>(threads: usize, stop: Stop, get: impl Fn() -> T + Sync) -> Slice {
    let (counts, elapsed, allocations) = on_threads(threads, stop, |_, course| {
        let mut held = VecDeque::from_iter((0..HELD).map(|_| get()));
        course.run(LAP, |_| {
            for _ in 0..LAP {
                held.pop_front();
                held.push_back(black_box(get()));
            }
        })
    });
    let count = counts.iter().sum();
    let done = Tally {
        records: count,
        batches: count,
    };
    Slice {
        done,
        elapsed,
        allocations,
    }
}

pub fn buffers(session: &mut Session) -> Vec<Buffers> {
    let mut all = Vec::new();
    for (size, threads) in [(16 << 10, 1), (16 << 10, 2), (256 << 10, 1)] {
        let pool = BufferPool::new(32 << 20);
        let run = |source, stop| match source {
            "pool" => cycle(threads, stop, || {
                pool.try_take(size).expect("there is room")
            }),
            "zeroed" => cycle(threads, stop, || vec![0u8; size]),
            _ => cycle(threads, stop, || Vec::<u8>::with_capacity(size)),
        };
        let group = format!("buffers/{threads}x{}KiB", size >> 10);
        let mut sources = SOURCES.to_vec();
        sources.retain(|source| session.track(&group, source, |stop| run(*source, stop)));
        let series = session.interleave((sources.len(), threads), |at| {
            1e3 * threads as f64 / run(sources[at], Stop::After(SLICE)).rate()
        });
        all.push(Buffers {
            size,
            threads,
            sources: sources.into_iter().zip(series).collect(),
        });
    }
    all.retain(|buffers| !buffers.sources.is_empty());
    all
}

pub struct Footprint {
    pub row: &'static str,
    pub allocations_per_batch: f64,
    /// What is left once those of each batch are accounted for.
    pub allocations_per_record: f64,
    /// The most that the pool was seen to hold, as a share of a budget that is too small.
    pub budget_share: f64,
}

pub fn footprints(session: &mut Session, values: &[&'static [u8]]) -> Vec<Footprint> {
    let squeezed = {
        let mut load = Load::new(8, 16, Call::Keyed, values);
        let largest = load
            .records
            .iter()
            .map(|record| load.buffer_for(record))
            .max();
        load.budget = 8 * largest.expect("a load has records");
        load
    };
    let mut all = Vec::new();
    for row in ROWS.into_iter().filter(|row| row.role != Role::Reference) {
        if let Some(contender) = enter(session, "memory", row, &squeezed) {
            let (allocations_per_batch, allocations_per_record) = allocations(row, values);
            all.push(Footprint {
                row: row.name,
                allocations_per_batch,
                allocations_per_record,
                budget_share: peak_memory(&*contender) as f64 / squeezed.budget as f64,
            });
        }
    }
    all
}

/// Counts allocations at two batch sizes, and solves for the share of batches and of records.
fn allocations(row: Row, values: &[&'static [u8]]) -> (f64, f64) {
    let load = Load::new(1, 16, Call::KeyedWithResult, values);
    let per_record = |batch_size| {
        let contender = (row.build)(&Load {
            batch_size,
            ..load.clone()
        });
        contender.slice(Stop::After(SLICE));
        let slice = contender.slice(Stop::After(5 * SLICE));
        [slice.allocations, slice.done.batches].map(|n| n as f64 / slice.done.records as f64)
    };
    let (small, large) = (per_record(load.batch_size / 4), per_record(load.batch_size));
    let each_batch = (small[0] - large[0]) / (small[1] - large[1]);
    (each_batch, (large[0] - each_batch * large[1]).max(0.0))
}

fn peak_memory(contender: &dyn Contender) -> usize {
    thread::scope(|scope| {
        let writers = scope.spawn(|| contender.slice(Stop::After(10 * SLICE)));
        let mut peak = contender.memory();
        while !writers.is_finished() {
            thread::sleep(Duration::from_micros(100));
            peak = peak.max(contender.memory());
        }
        peak
    })
}
