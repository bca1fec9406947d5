//! One suite for every accumulator and their pool, through the public API alone.

macro_rules! designs {
    ($($(#[$doc:meta])* pub struct $name:ident($module:ident::$queue:ident, $order:ident);)*) => {
        /// Runs each generic test in the list on every accumulator.
        macro_rules! on_all {
            ($tests:tt) => {
                $(on!($module: $name, $tests);)*
                on!(any: AnyAccumulator, $tests);
            };
        }
    };
}

include!("../../src/accumulator/designs/list.rs");

macro_rules! on {
    ($module:ident: $design:ident, [$($test:ident),* $(,)?]) => {
        mod $module {
            $(#[test] fn $test() { super::$test::<batchwright::accumulator::$design>() })*
        }
    };
}

mod allocations;
mod appending;
mod bad_input;
mod batches;
mod draining;
mod driver;
mod driver_threads;
mod drops;
mod framed;
mod framed_rig;
mod growth;
mod items;
mod keyless;
mod lanes;
mod lifecycle;
mod logging;
mod memory;
mod merge;
mod partitioners;
mod pool;
mod results;
mod rig;
mod streams;
mod stress;
mod waiting;
