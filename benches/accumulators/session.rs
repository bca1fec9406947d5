//! Criterion's command line, and the interleaved rounds that follow its own timings.

use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput};

use crate::harness::compare::at_each_distance;
use crate::harness::slice::{Slice, Stop};
use crate::harness::timing::distance::Probes;
use crate::harness::timing::rounds::Series;

pub const SLICE: Duration = Duration::from_millis(40);
pub const ROUNDS: usize = 11;

pub struct Session {
    criterion: Criterion,
    probes: Probes,
    /// Criterion is testing or profiling, not measuring.
    is_dry_run: bool,
}

impl Session {
    pub fn from_args() -> Self {
        let criterion = Criterion::default()
            .sample_size(10)
            .warm_up_time(Duration::from_millis(30))
            .measurement_time(Duration::from_millis(200))
            .nresamples(2000)
            .noise_threshold(0.05)
            .without_plots()
            .configure_from_args();
        let has = |flag| std::env::args().any(|arg| arg.split('=').next() == Some(flag));
        Self {
            criterion,
            probes: Probes::default(),
            is_dry_run: !has("--bench") || has("--test") || has("--profile-time"),
        }
    }

    /// Has criterion time `run` as `group/name`. Returns whether it belongs in the table: whether
    /// the filter chose it, and this is a measurement.
    pub fn track(&mut self, group: &str, name: &str, mut run: impl FnMut(Stop) -> Slice) -> bool {
        let mut was_chosen = false;
        let mut group = self.criterion.benchmark_group(group);
        group.sampling_mode(SamplingMode::Flat);
        group.throughput(Throughput::Elements(1));
        group.bench_function(name, |bencher| {
            was_chosen = true;
            bencher.iter_custom(|count| {
                // Threads stop at the end of a lap, a little past the count.
                let slice = run(Stop::AtCount(count));
                (slice.elapsed).mul_f64(count as f64 / slice.done.records as f64)
            });
        });
        was_chosen && !self.is_dry_run
    }

    pub fn interleave<T>(
        &mut self,
        (rows, threads): (usize, usize),
        measure: impl FnMut(usize) -> T,
    ) -> Vec<Series<T>> {
        if rows == 0 {
            return Vec::new();
        }
        at_each_distance((rows, threads), ROUNDS, &mut self.probes, measure)
    }

    pub fn finish(self) -> Probes {
        self.criterion.final_summary();
        self.probes
    }
}
