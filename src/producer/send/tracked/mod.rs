//! Sends whose results come back as one stream, each with a value of the caller's.

mod queue;
mod sender;
mod sink;
mod stream;

use std::fmt;

pub use sender::TrackedSender;
pub use sink::TrackedSink;
pub use stream::ResultStream;

use crate::accumulator::Accumulator;
use crate::error::Error;
use crate::producer::Producer;

impl<A: Accumulator> Producer<A> {
    /// A sender that takes a value with each record, and the stream in which each value comes back
    /// with its record's result. Neither allocates for a record.
    ///
    /// Deliveries come in the order of the sends, so every record before a result has had its own. At
    /// most `capacity` records are accepted and not yet read from the stream; then sends wait,
    /// until a sixty-fourth of them are read or the reader has to wait too. The capacity also
    /// limits the records in flight: make it thousands for speed.
    ///
    /// ```no_run
    /// # use batchwright::{Config, Producer, Record};
    /// let producer = Producer::new(Config::new("localhost:9092")?)?;
    /// let (mut sender, mut results) = producer.tracked(10_000);
    /// let sending = std::thread::spawn(move || {
    ///     (0..1_000_000).try_for_each(|row| sender.enqueue("orders", Record::new("shipped"), row))
    /// });
    /// for (row, result) in results.blocking_iter() {
    ///     println!("row {row} is at offset {:?}", result?.offset());
    /// }
    /// sending.join().unwrap()?;
    /// # Ok::<(), batchwright::Error>(())
    /// ```
    ///
    /// # Panics
    /// If `capacity` is zero.
    #[track_caller]
    pub fn tracked<T>(&self, capacity: usize) -> (TrackedSender<T, A>, ResultStream<T>) {
        assert!(
            capacity > 0,
            "a result stream needs a capacity of at least 1"
        );
        let (tail, head) = queue::new(capacity);
        (TrackedSender::new(self, tail), ResultStream::new(head))
    }
}

/// A send was refused, so its record will never be written and has no result in the stream.
#[derive(Clone, PartialEq, Eq)]
pub struct Refused<T> {
    /// What the send was given to keep. From the sink, each record with its value; the error is the first one's.
    pub unsent: T,
    /// Why.
    pub error: Error,
}

impl<T> fmt::Debug for Refused<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Refused")
            .field("error", &self.error)
            .finish_non_exhaustive()
    }
}

impl<T> fmt::Display for Refused<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the record was refused: {}", self.error)
    }
}

impl<T> std::error::Error for Refused<T> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.error.source()
    }
}

impl<T> From<Refused<T>> for Error {
    fn from(refused: Refused<T>) -> Self {
        refused.error
    }
}
