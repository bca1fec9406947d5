//! The rows: the accumulators, and the references that they are measured against.

pub mod floor;
pub mod global_std;
pub mod live;
pub mod private_batch;
pub mod shipped;

use batchwright as library;
use library::accumulator::Accumulator;

use super::drive::{Role, Row, build};
use live::Live;
use shipped::Shipped;

const fn accumulator<A: Accumulator>(name: &'static str, role: Role) -> Row {
    Row {
        name,
        role,
        build: |load| match load.linger {
            None => build::<Shipped<A>>(load),
            Some(_) => build::<Live<A>>(load),
        },
    }
}

macro_rules! designs {
    ($($(#[$doc:meta])* pub struct $name:ident($module:ident::$queue:ident, $order:ident);)*) => {
        /// Every design of the library's, and then the references.
        pub const ROWS: [Row; [$(stringify!($module)),*].len() + 2] = [
            $(accumulator::<library::accumulator::$name>(stringify!($module), Role::$order),)*
            Row::of::<global_std::GlobalLock>("global-std"),
            Row::of::<floor::Floor>(FLOOR),
        ];
    };
}

include!("../../../src/accumulator/designs/list.rs");

// The rows that targets and ratios name.
pub const SEGMENTED: &str = "segmented";
pub const CAS: &str = "cas";
pub const FLOOR: &str = "floor";
