//! Loom models of the pool and the accumulators.
//!
//! The modules under test are the shipped files, compiled over a twin of `src/sync/`.
//! `docs/internals/correctness.md` says what the models cover and what they cannot.
#![allow(clippy::modulo_one, reason = "the twin shrinks some sizes to one")]

mod atomics;
mod models;
mod mount;
mod parts;
mod sync;

pub use mount::*;
