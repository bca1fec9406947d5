//! Rows against one another: what a slice yields, and the rounds at each distance.

use std::time::Duration;

use super::drive::Contender;
use super::placement::{confined, placements};
use super::slice::Stop;
use super::timing::distance::Probes;
use super::timing::rounds::{MIN_ROUNDS, Series, interleave};

/// Millions of records a second. The other measures are nanoseconds.
pub const RATE: &str = "rate";
/// In the order of an [`Outcome`]'s values.
pub const MEASURES: [&str; 6] = [RATE, "p50", "p99", "p99.9", "p99.99", "max"];

#[derive(Clone, Copy, PartialEq)]
pub enum Timing {
    Rate,
    /// Of each append, too.
    Latency,
}

/// What one slice gave.
pub struct Outcome {
    /// The leading [`MEASURES`].
    pub values: Vec<f64>,
    pub peak_bytes: f64,
    pub records_per_batch: f64,
    pub allocations_per_batch: f64,
}

impl Outcome {
    pub fn of(contender: &dyn Contender, timing: Timing, length: Duration) -> Self {
        let (slice, latencies) = match timing {
            Timing::Rate => (contender.slice(Stop::After(length)), None),
            Timing::Latency => {
                let (slice, latencies) = contender.latencies(length);
                (slice, Some(latencies))
            }
        };
        let per_batch = |count| count as f64 / slice.done.batches as f64;
        let latencies = latencies.into_iter().flatten();
        Self {
            values: [slice.rate()].into_iter().chain(latencies).collect(),
            peak_bytes: contender.memory() as f64,
            records_per_batch: per_batch(slice.done.records),
            allocations_per_batch: per_batch(slice.allocations),
        }
    }
}

/// As [`interleave`]. Where the machine has both near and far cores for this many threads, the
/// rounds are shared between them.
pub fn at_each_distance<T>(
    (rows, threads): (usize, usize),
    rounds: usize,
    probes: &mut Probes,
    mut measure: impl FnMut(usize) -> T,
) -> Vec<Series<T>> {
    let places = placements(threads);
    let each = (rounds / places.len().max(1)).max(MIN_ROUNDS.min(rounds));
    let placed = places.iter().map(|cpus| {
        // The first two are as far apart as any, so the probes run there.
        let pair = &cpus[..2];
        confined(pair, None, || {
            interleave(rows, each, probes, |row| {
                confined(cpus, Some(pair), || measure(row))
            })
        })
    });
    let joined = placed.reduce(|all, more| all.into_iter().zip(more).map(Series::join).collect());
    joined.unwrap_or_else(|| interleave(rows, rounds, probes, measure))
}
