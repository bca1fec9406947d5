//! The models. Each is named after the race in it, and starts with its preemption bound.

macro_rules! designs {
    ($($(#[$doc:meta])* pub struct $name:ident($module:ident::$queue:ident, $order:ident);)*) => {
        /// Runs each generic model in the list on every design.
        macro_rules! on_all {
            ($models:tt) => { $(on!($module: $name, $models);)* };
        }
    };
}

include!("../../src/accumulator/designs/list.rs");

macro_rules! on {
    ($module:ident: $design:ident, [$($model:ident),* $(,)?]) => {
        mod $module {
            $(#[test] fn $model() { super::$model::<crate::accumulator::$design>() })*
        }
    };
}

mod announcing;
mod appending;
mod closing;
mod counting;
mod draining;
mod framed;
mod free_lists;
mod growing;
mod hosted;
mod lanes;
mod memory;
mod result_stream;
mod results;
mod seats;
mod streams;
mod stripes;
mod tables;
mod waiting;
mod waking;
mod world;
