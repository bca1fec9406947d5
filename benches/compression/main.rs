//! `cargo bench --features gzip,snappy,lz4,zstd,testing --bench compression`: what compression costs.
//!
//! Both comparisons alternate their two sides and report the median of the paired ratios.

mod appends;
mod events;
mod path;
#[allow(unused, reason = "it serves every benchmark")]
#[path = "../harness/timing/mod.rs"]
mod timing;

use batchwright::record::Codec;

use timing::distance::Probes;
use timing::rounds::{Goal, View, interleave};

const CODECS: [Codec; 4] = [Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];

/// The share of the bare codec's speed that the path from sealed to compressed batch must keep.
const PATH_TARGET: f64 = 0.85;
/// The share of the speed with no codec that appends must keep: a tie, within the noise.
const APPEND_TARGET: f64 = 0.95;

fn main() {
    // `cargo test --benches` passes no such flag, and only needs to see it work.
    let is_timed = std::env::args().any(|argument| argument == "--bench");
    let (path_rounds, append_rounds) = if is_timed { (21, 101) } else { (1, 1) };
    let events = events::orders(4096);
    let bytes: usize = events.iter().map(String::len).sum();
    println!(
        "JSON order events of {} bytes on average",
        bytes / events.len()
    );

    println!("\nSealed batch to compressed batch, against the bare codec (target {PATH_TARGET})");
    println!("codec   batch KiB  shrinks by  bare MB/s  path MB/s  ratio");
    for codec in CODECS {
        for kib in [16, 256] {
            let result = path::measure(codec, kib << 10, &events, path_rounds);
            println!(
                "{codec:<7} {kib:>9} {:>11.1} {:>10.0} {:>10.0} {}",
                result.shrinkage,
                result.speeds.baseline / 1e6,
                result.speeds.subject / 1e6,
                result.speeds.verdict(PATH_TARGET),
            );
        }
    }

    println!(
        "\nAppends to a producer whose workers keep up, against no codec (target {APPEND_TARGET})"
    );
    println!("codec   none ns/record  codec ns/record  ratio");
    for codec in CODECS {
        let speeds = appends::measure(codec, &events, append_rounds);
        println!(
            "{codec:<7} {:>14.1} {:>16.1} {}",
            1e9 / speeds.baseline,
            1e9 / speeds.subject,
            speeds.verdict(APPEND_TARGET),
        );
    }
}

/// Medians over the rounds.
struct Speeds {
    baseline: f64,
    subject: f64,
    ratio: f64,
}

impl Speeds {
    /// Each closure does one round and returns its speed. The first round is a warm-up.
    fn compare(
        rounds: usize,
        mut baseline: impl FnMut() -> f64,
        mut subject: impl FnMut() -> f64,
    ) -> Self {
        let mut sides: [&mut dyn FnMut() -> f64; 2] = [&mut baseline, &mut subject];
        let speeds = interleave(2, rounds, &mut Probes::default(), |side| sides[side]());
        Self {
            baseline: speeds[0].median(View::ALL),
            subject: speeds[1].median(View::ALL),
            ratio: speeds[1].over(&speeds[0], View::ALL).median,
        }
    }

    fn verdict(&self, target: f64) -> String {
        format!("  {}", Goal::AtLeast(target).judge(self.ratio))
    }
}
