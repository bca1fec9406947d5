//! The designs, side by side. Each is one partition's [`Queue`]; everything else is common.
//!
//! | Design | An append costs | Order holds |
//! |---|---|---|
//! | [`global`] | The accumulator's one lock | Across threads |
//! | [`segmented`] | The partition's lock | Across threads |
//! | [`cas`] | One addition to the open batch's state word | Across threads |
//! | [`merge`] | The same or, where threads contend, a reading of the clock and a second copy | Across threads |
//! | [`lanes`] | One addition, in a batch that no other writer uses | Within one writer |
//!
//! `list.rs` names them for the library, the tests, the models and the benchmark.

pub(super) mod any;
pub(super) mod cas;
mod deque;
pub(super) mod global;
pub(super) mod lanes;
pub(super) mod merge;
mod queue;
pub(super) mod segmented;

pub(crate) use queue::*;
