//! What the accumulator benchmarks share: the loads, the designs, and a fair way to time them.

pub mod compare;
pub mod design;
pub mod designs;
pub mod drive;
pub mod latency;
pub mod load;
pub mod placement;
pub mod report;
pub mod schedule;
pub mod slice;
pub mod study;
#[allow(unused, reason = "it serves every benchmark")]
pub mod timing;
pub mod work;
