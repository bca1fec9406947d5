//! The producer: an accumulator, and a thread that delivers its batches to Kafka.

mod builder;
mod io;
mod owned;
#[cfg(test)]
mod panic_tests;
mod report;
mod send;
mod shared;
pub mod transaction;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

pub use builder::ProducerBuilder;

pub use owned::OwnedRecord;
pub use report::outcome::{BatchOutcome, PartitionChange};
pub use report::summary::{Cause, Report, Undelivered};
pub use send::{
    AcrossThreads, DeliveryList, Lane, PartlySent, Refused, ResultStream, TopicWriter,
    TrackedSender, TrackedSink, WithinLane,
};

pub use crate::metrics::{BrokerMetrics, Histogram, Metrics, TopicMetrics};
pub use crate::sender::{BrokerState, BrokerStatus};

// The simulation runs these in place of a producer's thread and handles.
#[cfg(all(test, feature = "testing"))]
pub(crate) use {
    io::exchange::Exchange,
    report::ledger::Ledger,
    shared::pending::{Arrival, Parking, Readiness},
    shared::transaction::TransactionGuard,
};

use crate::accumulator::{Accumulator, AnyAccumulator, host};
use crate::error::{Error, Result};
use crate::spool::SharedStatus;
use crate::sync::wait;
use report::failures::Mark;
use report::marks::HandleMarks;
use send::ThreadCaches;
pub(crate) use shared::Shared;

/// The accumulator that a producer has unless it is built with another: the design that its
/// `accumulator` setting names. By default that is CAS, in which no append waits for a paused one.
pub type DefaultAccumulator = AnyAccumulator;

/// No wait for a topic is longer, so that its end is a time that the clock can hold.
const LONGEST_WAIT: Duration = Duration::from_secs(365 * 24 * 3600);

/// Sends records to Kafka. Clone it freely: clones share one pool, one I/O thread and one set of
/// connections. It needs no async runtime, and its futures work on any.
///
/// ```no_run
/// use batchwright::{Config, Producer, Record};
///
/// let producer = Producer::new(Config::new("localhost:9092")?)?;
/// let delivery = producer.send("orders", Record::new("shipped").key("order-17"))?;
/// println!("written at offset {:?}", delivery.wait()?.offset());
/// # Ok::<(), batchwright::Error>(())
/// ```
///
/// A send *accepts* a record, which fixes its order. Waiting for its result is a separate step.
///
/// | | Blocks while the pool is full | Does not wait for room | Async |
/// |---|---|---|---|
/// | One record, with a result | [`send`](Self::send) | [`try_send`](Self::try_send) | [`send_async`](Self::send_async) |
/// | One record, no result | [`enqueue`](Self::enqueue) | [`try_enqueue`](Self::try_enqueue) | [`enqueue_async`](Self::enqueue_async) |
/// | Many records | [`send_many`](Self::send_many) | [`try_send_many`](Self::try_send_many) | [`send_some_async`](Self::send_some_async) |
///
/// Dropping the last clone or [`TopicWriter`] blocks until every accepted record is delivered or
/// has failed, which takes at most `delivery.timeout.ms`. Call [`close`](Self::close) or
/// [`close_async`](Self::close_async) to set a limit and learn the outcome.
pub struct Producer<A: Accumulator = DefaultAccumulator> {
    owner: Arc<Owner<A>>,
    marks: HandleMarks,
}

/// Closes the producer when its last handle goes.
struct Owner<A: Accumulator> {
    shared: Arc<Shared<A>>,
    io_thread: Option<JoinHandle<()>>,
    thread_caches: Arc<ThreadCaches<A>>,
    spool: Option<SharedStatus>,
}

impl<A: Accumulator> Producer<A> {
    fn owning(
        shared: Arc<Shared<A>>,
        io_thread: JoinHandle<()>,
        thread_caches: Arc<ThreadCaches<A>>,
        spool: Option<SharedStatus>,
    ) -> Self {
        let owner = Arc::new(Owner {
            shared,
            io_thread: Some(io_thread),
            thread_caches,
            spool,
        });
        let marks = HandleMarks::first();
        Self { owner, marks }
    }

    #[inline(always)]
    fn shared(&self) -> &Arc<Shared<A>> {
        &self.owner.shared
    }

    /// Sends every batch now, and blocks until each record accepted so far, through any clone, has
    /// its result. With `acks=0` it then asks each broker one question, to find out whether that has
    /// read the records or hung up.
    ///
    /// It fails if any record has failed since this handle last reported, or since the first send
    /// that this thread has made after its last flush. So threads may share a handle, and one's
    /// flush hides nothing from another's.
    ///
    /// A new clone starts early enough to report every failure of a record that was sent through its
    /// parent. A clone of a handle that never sends starts after the failures already reported to someone.
    pub fn flush(&self) -> Result<Report, Undelivered> {
        self.block_for_report(async {
            self.shared().flush().await;
            Ok(())
        })
    }

    /// [`flush`](Self::flush), without blocking. Tasks move between threads, so each that flushes
    /// needs a handle to itself: a clone will do, made before or after it sends.
    pub async fn flush_async(&mut self) -> Result<Report, Undelivered> {
        self.check_process()?;
        self.shared().flush().await;
        let (outcome, mark) = self.report_since(&self.marks.reported_to_owner, None);
        (*self.marks.reported.get_mut(), self.marks.reported_to_owner) = (mark.clone(), mark);
        outcome
    }

    /// Stops accepting records on every clone, delivers what it can within `timeout`, fails the
    /// rest, and ends the I/O thread. It reports as [`flush`](Self::flush) does.
    ///
    /// If slow callbacks keep that thread busy past the limit, it fails with
    /// [`TimedOut`](crate::ErrorKind::TimedOut). They go on, and the last handle's drop waits for them.
    pub fn close(&self, timeout: Duration) -> Result<Report, Undelivered> {
        self.block_for_report(self.shared().close(wait::deadline_after(timeout)))
    }

    /// [`close`](Self::close), without blocking. Once polled, the close goes on even if this is
    /// dropped. It reports what has failed since this handle's last [`flush_async`](Self::flush_async).
    pub async fn close_async(&self, timeout: Duration) -> Result<Report, Undelivered> {
        self.check_process()?;
        let closed = self.shared().close(wait::deadline_after(timeout)).await;
        self.report_since(&self.marks.reported_to_owner, closed.err())
            .0
    }

    /// The topic's partition count, waiting up to `timeout` if it is not known yet. As a start-up
    /// check, it shows that a broker answers, that the login works and that the topic is there.
    ///
    /// It is no health check (see [`check_health`](Self::check_health)): a count that is already known, or
    /// that the spool remembers, is given even with the cluster down. Like a send, it lets the
    /// broker create the topic unless `allow.auto.create.topics` is off.
    pub fn partitions_for(&self, topic: &str, timeout: Duration) -> Result<u32> {
        wait::block_on(self.partitions_for_async(topic, timeout))?
    }

    /// [`partitions_for`](Self::partitions_for), without blocking.
    pub async fn partitions_for_async(&self, topic: &str, timeout: Duration) -> Result<u32> {
        host::check_topic_name(topic)?;
        let shared = self.shared();
        shared.lifecycle.check_open()?;
        if let Ok(writer) = shared.accumulator.writer(topic) {
            return Ok(writer.partition_count());
        }
        let deadline = Instant::now() + timeout.min(LONGEST_WAIT);
        shared.pending.count(topic, deadline, timeout).await
    }

    /// Asks the cluster, now, whether it could take records for `topics`: a broker answers, each
    /// topic exists, and each of its partitions has a leader to which the producer can connect and
    /// log in. It creates no topic and writes nothing, so it does not show that writing is allowed.
    ///
    /// A topic that is missing or denied fails it at once, as does a login that keeps being refused.
    /// Otherwise it keeps trying for `timeout`, and its error names the obstacle.
    pub fn check_health(&self, topics: &[&str], timeout: Duration) -> Result<()> {
        wait::block_on(self.check_health_async(topics, timeout))?
    }

    /// [`check_health`](Self::check_health), without blocking.
    pub async fn check_health_async(&self, topics: &[&str], timeout: Duration) -> Result<()> {
        (self
            .shared()
            .check_health(topics, timeout.min(LONGEST_WAIT), Instant::now()))
        .await
    }

    /// With [`stop_on_failure`](crate::ConfigBuilder::stop_on_failure), lets the topic's stopped
    /// partitions take records again.
    ///
    /// It first waits, as a flush does, until every record accepted so far has its result. Read
    /// those, and send again from each partition's first failure. Let nothing else send to the topic
    /// until then, or its record would take the failed ones' place.
    pub fn resume(&self, topic: &str) -> Result<()> {
        wait::block_on(self.resume_async(topic))?
    }

    /// [`resume`](Self::resume), without blocking. If it is dropped early, the topic stays stopped.
    pub async fn resume_async(&self, topic: &str) -> Result<()> {
        self.shared().resume(topic).await
    }

    /// Each broker, and the state of the connection to it as the producer last saw it.
    pub fn brokers(&self) -> Vec<BrokerStatus> {
        self.shared().brokers.lock().clone()
    }

    /// What is waiting in the spool, and how replay is going. `None` unless `spool.dir` is set.
    pub fn spool_status(&self) -> Option<crate::spool::Status> {
        Some(self.owner.spool.as_ref()?.lock().clone())
    }

    /// The producer's figures now.
    pub fn metrics(&self) -> Metrics {
        let shared = self.shared();
        let counted = shared.ledger.meter.lock().clone();
        Metrics {
            records_queued: shared.pending.parked_records() + shared.accumulator.queued_records(),
            send_waits: shared.send_waits.load(Ordering::Relaxed),
            pool: shared.accumulator.pool().stats(),
            ..counted
        }
    }

    fn check_process(&self) -> Result<(), Undelivered> {
        let forked = self.shared().lifecycle.check_process().err();
        Report::default().into_result(forked).map(drop)
    }

    fn block_for_report(
        &self,
        work: impl Future<Output = Result<()>>,
    ) -> Result<Report, Undelivered> {
        self.check_process()?;
        // Taken first, so that calls that overlap on one handle all hear of a failure.
        let handles = self.marks.reported.lock().clone();
        let cut_short = match wait::block_on(work) {
            Ok(finished) => finished.err(),
            Err(refused) => return Report::default().into_result(Some(refused)),
        };
        let threads = self.shared().ledger.take_thread_mark();
        let (outcome, mark) =
            self.report_since(&threads.into_iter().fold(handles, Mark::min), cut_short);
        let mut reported = self.marks.reported.lock();
        *reported = mark.max(reported.take());
        outcome
    }

    fn report_since(
        &self,
        mark: &Mark,
        cut_short: Option<Error>,
    ) -> (Result<Report, Undelivered>, Mark) {
        let (report, after) = self.shared().ledger.report(mark);
        (
            report.into_result(self.shared().lifecycle.fault().or(cut_short)),
            after,
        )
    }
}

impl<A: Accumulator> Clone for Producer<A> {
    #[inline]
    fn clone(&self) -> Self {
        Self {
            owner: self.owner.clone(),
            marks: self.marks.for_clone(&self.shared().ledger),
        }
    }
}

impl<A: Accumulator> fmt::Debug for Producer<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer")
            .field("config", &self.shared().config)
            .finish_non_exhaustive()
    }
}

impl<A: Accumulator> Drop for Owner<A> {
    fn drop(&mut self) {
        if self.shared.lifecycle.check_process().is_err() {
            // The thread is the parent's, and so are the records and any lock that was held.
            return std::mem::forget((self.io_thread.take(), self.thread_caches.clone()));
        }
        // Each record's own delivery timeout is the limit.
        self.shared.begin_close(None);
        // A callback cannot wait for the thread that it runs on; that thread finishes alone.
        if let Some(thread) = self
            .io_thread
            .take()
            .filter(|thread| thread.thread().id() != std::thread::current().id())
        {
            // The thread contains its own panics, and has failed the records by name.
            let _ = thread.join();
            self.shared.ledger.print_unheard();
        } else {
            self.shared.lifecycle.detach();
        }
    }
}
