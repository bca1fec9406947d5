//! The accumulators for any protocol: Redis, a bulk endpoint, a log file.
//!
//! Threads append *items*, which are bytes, to named *streams*. A [`Framing`] decides what goes
//! round them, and a driver gives the batches to your sink. Order, the byte budget,
//! lingering, flushing and closing are as [for Kafka's records](super).
//!
//! ```
//! use std::io::Write;
//! use std::time::Duration;
//!
//! use batchwright::accumulator::framed::{Batcher, Limits, Lines, Policy, Reply};
//! use batchwright::pool::BufferPool;
//!
//! let (batcher, drainer) = Batcher::new(Lines, Limits::default(), BufferPool::new(8 << 20));
//! let driver = drainer.spawn(Policy::default(), |request| {
//!     std::io::stdout().write_all(request.bytes())?;
//!     Ok(Reply::Done(request.bytes().len())) // Or any result of your own.
//! })?;
//!
//! let delivery = batcher.append("user:events", "signed in", Duration::from_secs(1))?.delivery();
//! assert_eq!(delivery.wait()?, 10);
//! driver.close()?;
//! # Ok::<(), batchwright::Error>(())
//! ```
//!
//! [`Drainer::spawn`](super::Drainer::spawn) sends on threads, and [`Drainer::run`](super::Drainer::run) in
//! an async task. Or take each [`Batch`] yourself: to the drainer, a stream is a topic with one partition.

mod batch;
mod batcher;
mod boundaries;
mod by_name;
mod delivery;
mod driver;
mod framing;
mod io_writer;
mod item;
mod limits;
mod shared;
mod stats;
mod stream_writer;
mod thread_caches;
mod writer;

pub use batch::Batch;
pub use batcher::Batcher;
pub use by_name::AppendedByName;
pub use delivery::{Appended, Delivery};
pub use driver::{Driver, Policy, Reply, Request};
pub use framing::{Envelope, Frame, Framing, LengthPrefixed, Lines, Room, Verbatim};
pub use io_writer::{IoWriter, WhenFull};
pub use limits::Limits;
pub use stats::Stats;
pub use writer::Writer;
