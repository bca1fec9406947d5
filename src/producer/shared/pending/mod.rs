//! Sends that came before their topic's metadata: callers who wait, and records parked for those
//! who cannot. Both stand in one line for each topic. When the metadata comes, the I/O thread deals
//! that line out to the partitions in order: it appends what is parked, and gives each caller a
//! place in its partition's waitlist. Until then nobody is given a writer.

mod lines;
mod parked;
mod request;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::routing::{Routed, Routing};
use crate::accumulator::host::Patience;
use crate::accumulator::host::Waiting;
use crate::accumulator::{Accumulator, Delivery, Writer};
use crate::config::Config;
use crate::error::{Error, ErrorKind, Result};
use crate::producer::report::ledger::Ledger;
use crate::record::Record;
use crate::stops::Ticket;
use crate::sync::wait;
use crate::sync::watermark::Watermark;
use crate::time::Now;
use lines::Lines;
use parked::Failure;
use request::{Answer, Purpose, Request, WaitingRecord};

/// How soon parked records try their partition again.
const RETRY: Duration = Duration::from_millis(2);

pub(crate) struct Pending {
    lines: Mutex<Lines>,
    /// Every chunk of parked records with a lower id has been appended or reported as failed.
    unparked: Watermark,
    /// Spares the I/O thread the lock on most turns. Relaxed: the lock carries the data, and the
    /// wake-up that follows each rise carries the flag.
    has_news: AtomicBool,
    io_thread: Waker,
}

/// How far a topic is from taking records.
pub(crate) enum Readiness<A: Accumulator> {
    Unknown,
    /// It has this many partitions, but earlier sends are still in its line.
    Backlogged(u32),
    /// A writer, and the count for which nobody waits any more.
    Ready((Writer<A>, u32)),
}

pub(crate) enum Parking<A: Accumulator> {
    Parked(Option<Delivery>),
    /// The topic is known, and sends that wait are still in its line.
    Behind,
    NotNeeded((Writer<A>, u32)),
}

impl Pending {
    pub fn new(io_thread: Waker, config: &Config) -> Self {
        Self {
            lines: Mutex::new(Lines::new(config)),
            unparked: Watermark::default(),
            has_news: AtomicBool::new(false),
            io_thread,
        }
    }

    /// Appending and freeing buffers can wake callers, which is left until the lock is released.
    fn with_lines<T>(&self, work: impl FnOnce(&mut Lines) -> T) -> T {
        wait::waking_afterwards(|| work(&mut self.lines.lock()))
    }

    pub fn readiness<A: Accumulator>(&self, accumulator: &A, topic: &str) -> Readiness<A> {
        self.lines.lock().readiness(accumulator, topic)
    }

    /// Has the sender look for the topic, with nobody waiting.
    pub fn ask(&self, topic: &Arc<str>, partitions: u32, until: Instant) {
        self.lines.lock().ask(topic, partitions, until);
        self.notify();
    }

    /// The topic's partition count, once it is known.
    pub async fn count(&self, topic: &str, deadline: Instant, timeout: Duration) -> Result<u32> {
        let mut wait = self.wait(Request::new(
            topic.into(),
            Purpose::Count,
            deadline,
            timeout,
        ))?;
        match std::future::poll_fn(|cx| wait.poll(cx)).await? {
            Answer::Count(count) => Ok(count),
            Answer::Place(_) => unreachable!("only a send gets a place"),
        }
    }

    /// Joins the topic's line with `record`, which is `routed` if the topic's count is known.
    pub(crate) fn wait_to_send(
        &self,
        routing: &Routing,
        (record, routed, ticket): (&Record<'_>, Option<Routed>, Option<Ticket>),
        patience: Patience,
        (deadline, timeout): (Instant, Duration),
    ) -> Result<TopicWait<'_>> {
        let purpose = Purpose::Send(
            WaitingRecord::new(routing, record, routed, ticket),
            patience,
        );
        self.wait(Request::new(
            routing.topic.clone(),
            purpose,
            deadline,
            timeout,
        ))
    }

    fn wait(&self, request: Request) -> Result<TopicWait<'_>> {
        let id = self.lines.lock().add_request(request)?;
        self.notify();
        Ok(TopicWait { topics: self, id })
    }

    /// Accepts a valid record, unless its topic has become ready. `target` is its partition, if
    /// the topic's count is known.
    pub fn park<A: Accumulator>(
        &self,
        accumulator: &A,
        topic: &Arc<str>,
        (record, target, ticket): (&Record<'_>, Option<Option<u32>>, Option<&Ticket>),
        now: &Now,
        wants_result: bool,
    ) -> Result<Parking<A>> {
        let arrival = parked::Arrival {
            record,
            target,
            ticket,
            now,
            wants_result,
        };
        let parking = self.with_lines(|lines| lines.park(accumulator, topic, &arrival))?;
        self.notify();
        Ok(parking)
    }

    pub fn parked_records(&self) -> u64 {
        self.lines.lock().parked_records()
    }

    pub fn has_parked(&self) -> bool {
        self.parked_records() > 0
    }

    /// Ready when the records parked so far have all been appended or reported. `None` if they
    /// have been already.
    pub fn flush(&self) -> Option<impl Future<Output = ()>> {
        let mark = self.lines.lock().chunks_so_far();
        (self.unparked.read(|level, ()| level) < mark).then(|| self.unparked.reaches(mark))
    }

    /// Refuses later records and waits with `error`. Records already parked are still delivered.
    pub fn close(&self, error: Error) {
        self.with_lines(|lines| lines.close(error));
        self.notify();
    }

    pub fn closed_error(&self) -> Error {
        self.lines.lock().closed().cloned().unwrap_or_else(closed)
    }

    /// What stopped the producer, if that was not a close.
    pub fn fault(&self) -> Option<Error> {
        (self.lines.lock().closed().cloned()).filter(|error| error.kind() != ErrorKind::Closed)
    }

    fn notify(&self) {
        if !self.has_news.swap(true, Ordering::Relaxed) {
            self.io_thread.wake_by_ref();
        }
    }
}

/// The I/O thread's side.
impl Pending {
    /// The topics that callers have asked for since the last call; `None` if nothing is new at all.
    pub fn take_asks(&self) -> Option<BTreeMap<Arc<str>, (u32, Instant)>> {
        let has_news = self.has_news.swap(false, Ordering::Relaxed);
        has_news.then(|| self.lines.lock().take_asks())
    }

    /// A topic is idle, and so can be forgotten, while a full pool keeps its records parked.
    pub fn ask_again(&self, topic: &Arc<str>, until: Instant) {
        if self.lines.lock().has_line(topic) {
            self.ask(topic, 1, until);
        }
    }

    /// The topic has become known, or its partition count has changed.
    pub fn note_change(&self, topic: &str) {
        self.lines.lock().note_change(topic);
    }

    /// Moves on the topics that have changed or been asked for, fails what is out of time, and
    /// returns when to call again. `why_unknown` explains a topic that has not come within a limit.
    pub fn serve<A: Accumulator>(
        &self,
        accumulator: &A,
        config: &Config,
        ledger: &Ledger,
        why_unknown: impl Fn(&str, &str) -> Error,
        now: Instant,
    ) -> Option<Instant> {
        let mut failures = Vec::new();
        let changed = self.lines.lock().take_changed();
        for topic in changed {
            let Ok(mut writer) = accumulator.writer(&topic) else {
                continue;
            };
            let (routing, count) = (Routing::new(config, &topic), writer.partition_count());
            // The partitioner is the user's code, so it runs between two holds of the lock. Sends
            // that come meanwhile know the count and route themselves, so this ends.
            while let Err(mut unrouted) =
                self.with_lines(|lines| lines.serve(&mut writer, &routing, now, &mut failures))
            {
                unrouted.route(&routing, count);
                self.lines.lock().accept_routes(&topic, unrouted);
            }
        }
        let explain = |topic: &str, needed: u32, limit: &str| match accumulator
            .writer(topic)
            .map(|writer| writer.partition_count())
        {
            Ok(count) if count < needed => {
                Routing::new(config, topic).too_few_partitions(needed, count)
            }
            Ok(_) => pool_full(config, limit),
            Err(_) => why_unknown(topic, limit),
        };
        let next = self.with_lines(|lines| {
            if lines.has_asks() {
                self.notify();
            }
            let next_expiry = lines.expire(now, explain, &mut failures);
            next_expiry
                .into_iter()
                .chain(lines.has_changed().then(|| now + RETRY))
                .min()
        });
        self.report(failures, ledger);
        next
    }

    /// Fails the waits and parked records of one topic, or of all.
    pub fn fail(&self, topic: Option<&str>, error: &Error, ledger: &Ledger) {
        let mut failures = Vec::new();
        self.with_lines(|lines| lines.fail(topic, error, &mut failures));
        self.report(failures, ledger);
    }

    /// Flushes are released only after the failures are on record.
    fn report(&self, failures: Vec<Failure>, ledger: &Ledger) {
        (failures.into_iter()).for_each(|failure| failure.report(ledger));
        let level = self.lines.lock().chunks_gone();
        self.unparked.raise(|_, ()| level);
    }
}

/// A caller in a topic's line. The I/O thread keeps its time, so it needs no timer.
pub(crate) struct TopicWait<'t> {
    topics: &'t Pending,
    id: u64,
}

impl TopicWait<'_> {
    fn poll(&mut self, cx: &Context<'_>) -> Poll<Result<Answer>> {
        // Cloning and dropping a waker run foreign code, so both happen outside the lock.
        let mut waker = cx.waker().clone();
        self.topics.lines.lock().poll(self.id, &mut waker)
    }

    /// The send's place in its partition's waitlist.
    pub fn poll_place(&mut self, cx: &Context<'_>) -> Poll<Result<Waiting>> {
        self.poll(cx).map_ok(|answer| match answer {
            Answer::Place(waiting) => waiting,
            Answer::Count(_) => unreachable!("a send gets a place"),
        })
    }
}

impl Drop for TopicWait<'_> {
    fn drop(&mut self) {
        let _dropped_after_the_lock = self.topics.lines.lock().withdraw(self.id);
    }
}

pub(crate) fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the producer is closed")
}

fn pool_full(config: &Config, limit: &str) -> Error {
    let message = format!(
        "undelivered batches fill buffer.memory ({} bytes), and no room came within {limit}",
        config.buffer_memory
    );
    Error::new(ErrorKind::PoolFull, message)
}
