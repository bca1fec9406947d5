//! One suite for both accumulators and their pool, through the public API alone.

/// Runs each generic test in the list on both accumulators.
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {
        mod segmented {
            $(#[test] fn $test() { super::$test::<batchwright::accumulator::SegmentedAccumulator>() })*
        }
        mod cas {
            $(#[test] fn $test() { super::$test::<batchwright::accumulator::CasAccumulator>() })*
        }
    };
}

mod allocations;
mod appending;
mod bad_input;
mod batches;
mod draining;
mod keyless;
mod lifecycle;
mod memory;
mod partitioners;
mod pool;
mod results;
mod rig;
mod stress;
mod waiting;
