//! What a producer's handles and its I/O thread have in common.

mod inbox;
mod lane_use;
pub(super) mod lifecycle;
pub(super) mod pending;
pub(super) mod promise;
pub(super) mod routing;
pub(super) mod transaction;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::task::Waker;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::report::ledger::Ledger;
use crate::accumulator::{Accumulator, host};
use crate::config::{Acks, Config};
use crate::error::{Error, ErrorKind, Result};
use crate::sender::{BrokerStatus, HealthCheck};
use crate::sync::CachePadded;
use inbox::Inbox;
use lane_use::LaneUse;
use lifecycle::Lifecycle;
use pending::Pending;
use promise::Promise;
use transaction::{TransactionCall, TransactionCalls};

pub(crate) struct Shared<A> {
    pub config: Config,
    pub accumulator: A,
    pub lifecycle: Arc<Lifecycle>,
    pub inbox: Arc<Inbox<Request>>,
    pub pending: Pending,
    pub ledger: Arc<Ledger>,
    /// Unused without a `transactional.id`.
    pub transactions: Arc<TransactionCalls>,
    pub lane_use: LaneUse,
    pub brokers: Mutex<Vec<BrokerStatus>>,
    /// Relaxed: it is only reported.
    pub send_waits: CachePadded<AtomicU64>,
    /// Relaxed: the wake-up after each rise carries it.
    flushes: AtomicUsize,
}

/// What callers ask of the I/O thread.
pub(crate) enum Request {
    /// Sends have begun to wait for metadata.
    ServePending,
    CheckHealth(HealthCheck),
    /// With `acks=0`: find out whether the brokers have read what was written, or hung up.
    ConfirmWrites(Promise<()>),
    Transaction(TransactionCall),
}

impl<A: Accumulator> Shared<A> {
    pub fn new(config: Config, accumulator: A, ledger: Arc<Ledger>, io_thread: Waker) -> Self {
        let lifecycle = Arc::new(Lifecycle::new(config.stops_on_failure));
        let inbox = Inbox::new(io_thread);
        let post_news = inbox.poster(|()| Request::ServePending);
        let post_call = inbox.poster(Request::Transaction);
        Self {
            pending: Pending::new(post_news, lifecycle.clone(), &config),
            transactions: TransactionCalls::new(post_call, lifecycle.clone(), config.max_block),
            lane_use: LaneUse::new(host::has_lanes::<A>(config.accumulator)),
            brokers: Mutex::default(),
            send_waits: CachePadded::default(),
            flushes: AtomicUsize::new(0),
            config,
            accumulator,
            lifecycle,
            inbox,
            ledger,
        }
    }

    pub fn is_flushing(&self) -> bool {
        self.flushes.load(Ordering::Relaxed) > 0
    }

    pub fn begin_close(&self, deadline: Option<Instant>) {
        self.lifecycle.limit_close(deadline);
        self.refuse_sends(lifecycle::closed());
    }

    /// Closes, and waits for the I/O thread to end.
    pub async fn close(&self, deadline: Option<Instant>) -> Result<()> {
        self.lifecycle.check_process()?;
        self.begin_close(deadline);
        self.lifecycle.stopped(deadline).await
    }

    /// Records that are parked already are still delivered.
    pub fn refuse_sends(&self, error: Error) {
        self.pending.end_waits(&self.lifecycle.refuse_sends(error));
        self.inbox.waker().wake_by_ref();
    }

    /// The time starts at `now`.
    pub async fn check_health(
        &self,
        topics: &[&str],
        timeout: Duration,
        now: Instant,
    ) -> Result<()> {
        (topics.iter()).try_for_each(|it| host::check_topic_name(it))?;
        self.lifecycle.check_open()?;
        let ((promise, reply), until) = (promise::new(), now + timeout);
        self.inbox.post(Request::CheckHealth(HealthCheck {
            topics: topics.iter().map(|&it| it.into()).collect(),
            until,
            timeout,
            answer: Box::new(|result| promise.answer(result)),
        }));
        let answer = self.lifecycle.within(Some(until), reply.get()).await?;
        answer.unwrap_or_else(|| Err(self.lifecycle.closed_error()))
    }

    pub async fn resume(&self, topic: &str) -> Result<()> {
        host::check_topic_name(topic)?;
        self.lifecycle.check_process()?;
        let message = "there is nothing to resume, as stop.on.failure is not set";
        let stops =
            (self.ledger.stops.as_ref()).ok_or_else(|| Error::new(ErrorKind::Config, message))?;
        stops.resume(topic, || self.flush()).await;
        Ok(())
    }

    /// Waits for a result for every record accepted so far and, with `acks=0`, until each
    /// broker has read them or hung up.
    pub async fn flush(&self) {
        let (_waiting, number) = (Flushing::begin(self), self.ledger.begin_flush());
        if let Some(unparked) = self.pending.flush() {
            // Batches must not linger while the parked records wait for their topic.
            self.accumulator.flush();
            unparked.await;
        }
        self.accumulator.flush().await;
        if self.config.acks == Acks::None {
            let (promise, reply) = promise::new();
            self.inbox.post(Request::ConfirmWrites(promise));
            reply.get().await;
        }
        self.ledger.end_flush(number);
    }
}

/// Counts a flush while it waits, so that the spool syncs without waiting for its interval.
struct Flushing<'s>(&'s AtomicUsize);

impl<'s> Flushing<'s> {
    fn begin<A>(shared: &'s Shared<A>) -> Self {
        shared.flushes.fetch_add(1, Ordering::Relaxed);
        if shared.config.spool.is_some() {
            shared.inbox.waker().wake_by_ref();
        }
        Self(&shared.flushes)
    }
}

impl Drop for Flushing<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}
