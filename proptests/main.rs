//! Properties, from a fixed seed. `PROPTEST_RNG_SEED` and `PROPTEST_CASES` try others and more.

mod encoding;
mod hostile_batches;
mod pool;
mod reference;
mod sequences;
mod state_word;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    proptest::test_runner::contextualize_config(Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })
}
