//! Each load runs on an earlier commit and on this checkout, in interleaved rounds of one process.
//!
//! With `ONLY=earlier` or `ONLY=current` it runs that one alone, for a profiler.

#[allow(unused, reason = "it serves every benchmark")]
#[path = "../../harness/timing/mod.rs"]
mod timing;

#[path = "."]
mod on_earlier {
    use earlier as library;
    pub mod accumulator;
    pub mod producer;
}

#[expect(clippy::duplicate_mod, reason = "the same loads, on the other version")]
#[path = "."]
mod on_current {
    use current as library;
    pub mod accumulator;
    pub mod producer;
}

use std::sync::LazyLock;

use current::testing::FakeCluster;
use timing::distance::Probes;
use timing::rounds::{View, interleave};

const ROUNDS: usize = 41;
const VALUE: [u8; 100] = [b'v'; 100];

static KEYS: LazyLock<Vec<String>> =
    LazyLock::new(|| (0..40_000).map(|it| format!("user-{it:07}")).collect());

/// It discards what it is sent.
static CLUSTER: LazyLock<FakeCluster> = LazyLock::new(|| {
    let cluster = FakeCluster::start(1).expect("loopback");
    cluster.discard_records();
    cluster.create_topic("narrow", 16);
    cluster.create_topic("wide", 2000);
    cluster
});

/// It returns the nanoseconds that a record took.
type Round = Box<dyn FnMut() -> f64>;
/// A name, and what sets the load up.
type Load = (String, Box<dyn FnOnce() -> Round>);

fn main() {
    let (word, only) = (
        std::env::args().nth(1).unwrap_or_default(),
        std::env::var("ONLY").ok(),
    );
    let earlier = on_earlier::accumulator::loads()
        .into_iter()
        .chain(on_earlier::producer::loads());
    let current = on_current::accumulator::loads()
        .into_iter()
        .chain(on_current::producer::loads());
    let mut probes = Probes::default();
    println!(
        "| Load | Cores | Earlier, ns a record | Now | Times as fast (quartiles) |\n|---|---|--:|--:|--:|"
    );
    for ((name, earlier), (_, current)) in earlier.zip(current).filter(|it| it.0.0.contains(&word))
    {
        if let Some(only) = &only {
            let mut round = if only == "earlier" {
                earlier()
            } else {
                current()
            };
            println!(
                "{name}: {:.1}",
                (0..ROUNDS).map(|_| round()).sum::<f64>() / ROUNDS as f64
            );
            continue;
        }
        let mut rounds = [earlier(), current()];
        let nanos = interleave(2, ROUNDS, &mut probes, |version| rounds[version]());
        for view in View::all_of(&[&nanos[0], &nanos[1]]) {
            let (ratio, [earlier, now]) = (
                nanos[0].over(&nanos[1], view),
                [0, 1].map(|it| nanos[it].median(view)),
            );
            println!(
                "| {name} | {} | {earlier:.1} | {now:.1} | {:.2} ({:.2} to {:.2}) |",
                view.name(),
                ratio.median,
                ratio.low,
                ratio.high
            );
        }
    }
}
