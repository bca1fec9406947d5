//! The rows: the accumulators, and the references that they are measured against.

pub mod floor;
pub mod global_std;
pub mod private_batch;
pub mod shipped;

use batchwright as library;
use library::accumulator::{
    CasAccumulator, GlobalLockAccumulator, LaneAccumulator, SegmentedAccumulator,
};

use super::drive::Row;
use shipped::Shipped;

macro_rules! designs {
    ($($(#[$doc:meta])* pub struct $name:ident($module:ident::$queue:ident, $order:ident);)*) => {
        /// Every design of the library's, and then the references.
        pub const ROWS: [Row; [$(stringify!($module)),*].len() + 2] = [
            $(Row::of::<Shipped<library::accumulator::$name>>(stringify!($module)),)*
            GLOBAL_STD,
            FLOOR,
        ];
    };
}

include!("../../../src/accumulator/designs/list.rs");

pub const SEGMENTED: Row = Row::of::<Shipped<SegmentedAccumulator>>("segmented");
pub const CAS: Row = Row::of::<Shipped<CasAccumulator>>("cas");
pub const LANES: Row = Row::of::<Shipped<LaneAccumulator>>("lanes");
#[allow(dead_code, reason = "the research takes it from `ROWS`")]
pub const GLOBAL: Row = Row::of::<Shipped<GlobalLockAccumulator>>("global");
pub const GLOBAL_STD: Row = Row::of::<global_std::GlobalLock>("global-std");
pub const FLOOR: Row = Row::of::<floor::Floor>("floor");
