//! The accumulators for any protocol: Redis, a bulk endpoint, a log file.
//!
//! Threads append *items*, which are bytes, to named *streams*. A [`Framing`] decides what goes
//! round them, and one drainer takes batches that are ready to send. Order, the byte budget,
//! lingering, flushing and closing are as [for Kafka's records](super).
//!
//! ```
//! use std::time::Duration;
//!
//! use batchwright::accumulator::framed::{Batcher, Limits, Lines};
//! use batchwright::pool::BufferPool;
//!
//! let (batcher, mut drainer) = Batcher::new(Lines, Limits::default(), BufferPool::new(8 << 20));
//! let mut writer = batcher.writer("user:events")?;
//! writer.append("signed in", Duration::from_secs(1))?;
//! let delivery = writer.append("signed out", Duration::from_secs(1))?.delivery();
//!
//! let mut batch = drainer.next_batch().expect("the linger ends");
//! assert_eq!(batch.bytes(), "signed in\nsigned out\n");
//! batch.complete_each(|index| 40 + index); // Or any result of your own.
//! assert_eq!(delivery.wait()?, 41);
//! # Ok::<(), batchwright::Error>(())
//! ```
//!
//! To the [`Drainer`](super::Drainer), a stream is a topic with one partition.

mod batch;
mod batcher;
mod delivery;
mod framing;
mod item;
mod writer;

pub use batch::Batch;
pub use batcher::{Batcher, Limits};
pub use delivery::{Appended, Delivery};
pub use framing::{Envelope, Frame, Framing, LengthPrefixed, Lines, Room};
pub use writer::Writer;
