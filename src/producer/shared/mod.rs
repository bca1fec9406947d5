//! What a producer's handles and its I/O thread have in common.

pub(super) mod pending;
pub(super) mod routing;
pub(super) mod transaction;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::report::ledger::Ledger;
use crate::accumulator::{Accumulator, host};
use crate::config::{Acks, Config};
use crate::error::{Error, ErrorKind, Result};
use crate::record::Record;
use crate::sender::{BrokerStatus, HealthCheck};
use crate::sync::CachePadded;
use crate::sync::watermark::Watermark;
use crate::time::Now;
use pending::Pending;
use routing::Routing;
use transaction::TransactionCalls;

/// The level of [`Shared::confirmed`] once the I/O thread has ended.
const STOPPED: u64 = u64::MAX;

pub(crate) struct Shared<A> {
    pub config: Config,
    pub accumulator: A,
    pub pending: Pending,
    pub ledger: Arc<Ledger>,
    /// Unused without a `transactional.id`.
    pub transactions: Arc<TransactionCalls>,
    pub status: Mutex<Status>,
    /// With `acks=0`, how many flushes have heard whether the brokers read their records.
    pub confirmed: Watermark,
    /// Relaxed: it is only reported.
    pub send_waits: CachePadded<AtomicU64>,
    io_thread: Waker,
    /// Relaxed: it only turns sends away early, and one that slips past is
    /// either refused by the accumulator or delivered before the I/O thread ends.
    closing: AtomicBool,
    /// Read by every send. Set while closing, and always with `stop.on.failure`. Relaxed, likewise.
    is_diverted: AtomicBool,
    /// Relaxed: the wake-up after each rise carries it.
    flushes: AtomicUsize,
}

#[derive(Default)]
pub(crate) struct Status {
    pub brokers: Vec<BrokerStatus>,
    /// Those that the I/O thread has yet to take.
    pub health_checks: Vec<HealthCheck>,
    pub spool: Option<crate::spool::SharedStatus>,
    /// When a close gives up on what is undelivered.
    pub close_deadline: Option<Instant>,
    /// Whether the last handle was dropped on the I/O thread, so that nobody waits for its end.
    pub detached: bool,
    /// With `acks=0`, how many flushes have asked whether the brokers read their records.
    pub confirmations_asked: u64,
}

impl<A: Accumulator> Shared<A> {
    pub fn new(config: Config, accumulator: A, ledger: Arc<Ledger>, io_thread: Waker) -> Self {
        Self {
            pending: Pending::new(io_thread.clone(), &config),
            transactions: TransactionCalls::new(io_thread.clone()),
            confirmed: Watermark::default(),
            send_waits: CachePadded::default(),
            status: Mutex::default(),
            closing: AtomicBool::new(false),
            is_diverted: AtomicBool::new(config.stops_on_failure),
            flushes: AtomicUsize::new(0),
            config,
            accumulator,
            ledger,
            io_thread,
        }
    }

    /// Refuses what the accumulator would, for a topic that it does not have yet.
    pub(crate) fn check(&self, routing: &Routing, record: &Record<'_>, now: &Now) -> Result<()> {
        host::check_topic_name(&routing.topic)?;
        host::check_record(
            record,
            now,
            self.config.max_request_size,
            self.config.buffer_memory,
        )?;
        routing.check_key(record)
    }

    /// Whether every send must take the slow path, which can refuse it.
    #[inline(always)]
    pub fn is_diverted(&self) -> bool {
        self.is_diverted.load(Ordering::Relaxed)
    }

    #[inline(always)]
    pub fn is_closing(&self) -> bool {
        self.closing.load(Ordering::Relaxed)
    }

    pub fn is_flushing(&self) -> bool {
        self.flushes.load(Ordering::Relaxed) > 0
    }

    /// Of several closes, the earliest limit holds.
    pub fn begin_close(&self, deadline: Option<Instant>) {
        let mut status = self.status.lock();
        status.close_deadline = status.close_deadline.into_iter().chain(deadline).min();
        drop(status);
        self.refuse_sends(pending::closed());
    }

    pub fn refuse_sends(&self, error: Error) {
        self.closing.store(true, Ordering::Relaxed);
        self.is_diverted.store(true, Ordering::Relaxed);
        self.pending.close(error);
    }

    pub fn note_stopped(&self) {
        self.confirmed.raise(|_, ()| STOPPED);
    }

    /// Waits for the I/O thread to end.
    pub async fn stopped(&self) {
        self.confirmed.reaches(STOPPED).await;
    }

    /// The I/O thread keeps the time, which starts at `now`.
    pub async fn check_health(
        &self,
        topics: &[&str],
        timeout: Duration,
        now: Instant,
    ) -> Result<()> {
        topics
            .iter()
            .try_for_each(|it| host::check_topic_name(it))?;
        if self.is_closing() {
            return Err(self.pending.closed_error());
        }
        let result = Arc::new(Watermark::<Option<Result<()>>>::default());
        let slot = result.clone();
        let answer = move |result| {
            slot.raise(|_, slot| {
                *slot = Some(result);
                1
            });
        };
        self.status.lock().health_checks.push(HealthCheck {
            topics: topics.iter().map(|&it| it.into()).collect(),
            until: now + timeout,
            timeout,
            answer: Box::new(answer),
        });
        self.io_thread.wake_by_ref();
        let (mut answered, mut stopped) = (pin!(result.reaches(1)), pin!(self.stopped()));
        poll_fn(|cx| match answered.as_mut().poll(cx) {
            Poll::Pending => stopped.as_mut().poll(cx),
            ready => ready,
        })
        .await;
        (result.read(|_, it| it.clone())).unwrap_or_else(|| Err(self.pending.closed_error()))
    }

    pub async fn resume(&self, topic: &str) -> Result<()> {
        host::check_topic_name(topic)?;
        let message = "there is nothing to resume, as stop.on.failure is not set";
        let stops =
            (self.ledger.stops.as_ref()).ok_or_else(|| Error::new(ErrorKind::Config, message))?;
        stops.resume(topic, || self.flush()).await;
        Ok(())
    }

    /// Waits for a result for every record accepted so far and, with `acks=0`, until each
    /// broker has read them or hung up.
    pub async fn flush(&self) {
        let _waiting = Flushing::begin(self);
        if let Some(unparked) = self.pending.flush() {
            // Batches must not linger while the parked records wait for their topic.
            self.accumulator.flush();
            unparked.await;
        }
        self.accumulator.flush().await;
        if self.config.acks == Acks::None {
            let flush = {
                let mut status = self.status.lock();
                status.confirmations_asked += 1;
                status.confirmations_asked
            };
            self.io_thread.wake_by_ref();
            self.confirmed.reaches(flush).await;
        }
    }
}

/// Counts a flush while it waits, so that the spool syncs without waiting for its interval.
struct Flushing<'s>(&'s AtomicUsize);

impl<'s> Flushing<'s> {
    fn begin<A>(shared: &'s Shared<A>) -> Self {
        shared.flushes.fetch_add(1, Ordering::Relaxed);
        if shared.config.spool.is_some() {
            shared.io_thread.wake_by_ref();
        }
        Self(&shared.flushes)
    }
}

impl Drop for Flushing<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}
