//! Loom models of the pool and both accumulators.
//!
//! The modules under test are the shipped files, compiled over a twin of `src/sync.rs`.
//! `docs/correctness.md` says what the models cover and what they cannot.

#[path = "../src/accumulator/mod.rs"]
pub mod accumulator;
#[path = "../src/pool/mod.rs"]
pub mod pool;
#[path = "../src/signal.rs"]
mod signal;
#[path = "../src/time.rs"]
pub mod time;
#[path = "../src/wait.rs"]
mod wait;

mod atomics;
mod models;
pub mod record;
mod sync;

mod error {
    pub use batchwright::{Error, ErrorKind, Result};
}
