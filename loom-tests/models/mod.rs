//! The models. Each is named after the race in it, and starts with its preemption bound.

/// Runs each generic model in the list on both accumulators.
macro_rules! on_both {
    ($($model:ident),* $(,)?) => {
        mod segmented {
            $(#[test] fn $model() { super::$model::<crate::accumulator::SegmentedAccumulator>() })*
        }
        mod cas {
            $(#[test] fn $model() { super::$model::<crate::accumulator::CasAccumulator>() })*
        }
    };
}

mod appending;
mod closing;
mod draining;
mod memory;
mod results;
mod tables;
mod waking;
mod world;
