//! What the accumulator benchmarks share: the loads, the designs, and a fair way to time them.

pub mod designs;
pub mod distance;
pub mod drive;
pub mod latency;
pub mod load;
pub mod rounds;
pub mod slice;
