//! Properties, from a fixed seed. `PROPTEST_RNG_SEED` and `PROPTEST_CASES` try others and more.

mod carving;
mod encoding;
mod framings;
mod hostile_batches;
mod merging;
mod pool;
mod reference;
mod sequences;
mod state_word;

// What the state word is compiled over.
#[allow(unused, reason = "only the sizes are needed")]
#[path = "../src/accumulator"]
mod accumulator {
    pub mod format;
    pub mod kafka {
        mod admission;
        pub mod format;
    }
}
#[allow(unused, reason = "only the sizes are needed")]
#[path = "../src/record"]
mod record {
    pub mod encode;
    mod prefetch;
    mod varint;

    pub use batchwright::record::{HEADER_LEN, Header, MAX_BATCH_LEN, Record};
}
use batchwright as error;
use batchwright as time;

use proptest::test_runner::{Config, RngAlgorithm, RngSeed};

fn seeded(cases: u32) -> Config {
    proptest::test_runner::contextualize_config(Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        // Unoptimised, the default generator takes over a third of the time.
        rng_algorithm: RngAlgorithm::XorShift,
        ..Config::default()
    })
}
