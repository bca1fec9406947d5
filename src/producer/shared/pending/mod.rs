//! Sends that came before their topic's metadata: records that are parked, and callers who wait.
//! Both stand in one line for each topic. When the metadata comes, the I/O thread moves that line to
//! the partitions in order. Until it has, nobody is given a writer.

mod lines;
mod parked;
mod waiting_send;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Poll, Waker, ready};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub(crate) use parked::Arrival;
pub(crate) use waiting_send::Served;

use super::inbox::Post;
use super::lifecycle::{Lifecycle, Overrun};
use super::promise::{self, Reply};
use super::routing::Routing;
use crate::accumulator::{Accumulator, Delivery, Writer, host};
use crate::config::Config;
use crate::error::{Error, ErrorKind, Result};
use crate::producer::report::ledger::Ledger;
use crate::sync::wait;
use crate::sync::watermark::Watermark;
use crate::time::Now;
use lines::{Content, Entry, Lines, TimeLimit, needs_of};
use parked::FailedRecords;
use waiting_send::WaitingSend;

/// How soon parked records try their partition again.
const RETRY: Duration = Duration::from_millis(2);

/// The partitions wanted of each topic, and until when.
type Asks = BTreeMap<Arc<str>, (u32, Instant)>;

pub(crate) struct Pending {
    lines: Mutex<Lines>,
    /// For the sender. The first of them posts the news.
    asks: Mutex<Asks>,
    post_news: Post<()>,
    /// Every chunk of parked records with a lower id has been appended or reported as failed.
    unparked: Watermark,
    lifecycle: Arc<Lifecycle>,
    max_block: TimeLimit,
    delivery_timeout: TimeLimit,
}

/// A writer that was given while nobody was in its topic's line, and the partition count at that
/// time. Sends may have waited for any other count, so a change means asking again.
pub(crate) struct ClearWriter<A: Accumulator> {
    pub writer: Writer<A>,
    pub count: u32,
}

/// How far a topic is from taking records.
pub(crate) enum Readiness<A: Accumulator> {
    Unknown,
    /// It has this many partitions, but earlier sends are still in its line.
    Backlogged(u32),
    Ready(ClearWriter<A>),
}

pub(crate) enum Parking<A: Accumulator> {
    Parked(Option<Delivery>),
    NotNeeded(ClearWriter<A>),
    NoRoom(Error),
}

impl Pending {
    pub fn new(post_news: Post<()>, lifecycle: Arc<Lifecycle>, config: &Config) -> Self {
        Self {
            lines: Mutex::default(),
            asks: Mutex::default(),
            post_news,
            unparked: Watermark::default(),
            lifecycle,
            max_block: TimeLimit(config.max_block, Some("max.block.ms")),
            delivery_timeout: TimeLimit(config.delivery_timeout, Some("delivery.timeout.ms")),
        }
    }

    /// Appending, answering and freeing buffers wake callers, which is left until the lock is released.
    fn with_lines<T>(&self, work: impl FnOnce(&mut Lines) -> T) -> T {
        wait::waking_afterwards(|| work(&mut self.lines.lock()))
    }

    pub fn readiness<A: Accumulator>(&self, accumulator: &A, topic: &str) -> Readiness<A> {
        readiness(&self.lines.lock(), accumulator, topic)
    }

    /// Has the sender look for the topic.
    pub fn ask(&self, topic: &Arc<str>, partitions: u32, until: Instant) {
        let mut asks = self.asks.lock();
        let is_first = asks.is_empty();
        let ask = asks.entry(topic.clone()).or_insert((1, until));
        *ask = (ask.0.max(partitions), ask.1.max(until));
        drop(asks);
        if is_first {
            (self.post_news)(());
        }
    }

    /// A close either is seen here or finds the entry, since both take the lock.
    fn add(&self, lines: &mut Lines, entry: Entry) -> Result<u64> {
        self.lifecycle.refusal().map_or(Ok(()), Err)?;
        self.ask(&entry.topic, entry.needs, entry.deadline);
        Ok(lines.add(entry))
    }

    fn wait<T>(&self, entry: Entry, reply: Reply<Result<T>>) -> Result<TopicWait<'_, T>> {
        let overrun = Overrun::new(entry.deadline);
        let id = self.with_lines(|lines| self.add(lines, entry))?;
        Ok(TopicWait {
            pending: self,
            id,
            reply,
            overrun,
        })
    }

    /// The topic's partition count, once it is known.
    pub async fn count(&self, topic: &str, deadline: Instant, timeout: Duration) -> Result<u32> {
        let (promise, reply) = promise::new();
        let entry = Entry {
            topic: topic.into(),
            needs: 0,
            deadline,
            limit: match timeout == self.max_block.0 {
                true => self.max_block,
                false => TimeLimit(timeout, None),
            },
            content: Content::Count(promise),
        };
        let mut wait = self.wait(entry, reply)?;
        std::future::poll_fn(|cx| wait.poll(cx.waker())).await
    }

    /// Joins the topic's line with a record that is not accepted yet.
    pub fn wait_to_send(
        &self,
        routing: &Routing,
        arrival: Arrival<'_>,
        deadline: Instant,
    ) -> Result<TopicWait<'_, Served>> {
        let (promise, reply) = promise::new();
        let entry = Entry {
            topic: routing.topic.clone(),
            needs: needs_of(arrival.routed.as_ref()),
            deadline,
            limit: self.max_block,
            content: Content::Send(WaitingSend {
                copy: waiting_send::copy_of(arrival.record, routing, arrival.wait),
                routed: arrival.routed,
                wait: arrival.wait,
                ticket: arrival.ticket.cloned(),
                promise,
            }),
        };
        self.wait(entry, reply)
    }

    /// Accepts a valid record, unless its topic has become ready for it.
    pub fn park<A: Accumulator>(
        &self,
        accumulator: &A,
        topic: &Arc<str>,
        arrival: &Arrival<'_>,
    ) -> Result<Parking<A>> {
        let needs = needs_of(arrival.routed.as_ref());
        self.with_lines(|lines| {
            self.lifecycle.refusal().map_or(Ok(()), Err)?;
            if let Readiness::Ready(clear) = readiness(lines, accumulator, topic)
                && clear.count >= needs
            {
                return Ok(Parking::NotNeeded(clear));
            }
            if let Some(chunk) = lines.park_in_last_chunk(topic, arrival) {
                return Ok(Parking::Parked(chunk.last_delivery()));
            }
            let (chunk, delivery) = match lines.new_chunk(accumulator.pool(), topic, arrival) {
                Ok(parked) => parked,
                Err(error) => return Ok(Parking::NoRoom(error)),
            };
            // A partition that is missing from a known topic is no outage to ride out.
            let limit = if needs > 1 {
                self.max_block
            } else {
                self.delivery_timeout
            };
            let entry = Entry {
                topic: topic.clone(),
                needs,
                deadline: arrival.now.instant + limit.0,
                limit,
                content: Content::Parked(chunk),
            };
            self.add(lines, entry).map(|_| Parking::Parked(delivery))
        })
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

    pub fn end_waits(&self, error: &Error) {
        self.with_lines(|lines| {
            (lines.waits().into_iter()).for_each(|id| drop(lines.fail(id, error.clone())));
        });
    }
}

/// The I/O thread's side.
impl Pending {
    pub fn take_asks(&self) -> Asks {
        std::mem::take(&mut self.asks.lock())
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
            let now = Now {
                instant: now,
                ..Now::read()
            };
            let ask = |entry: &Entry| self.ask(&entry.topic, entry.needs, entry.deadline);
            // The partitioner is the user's code, so it runs between two holds of the lock. Sends
            // that come meanwhile know the count and route themselves, so this ends.
            while let Err(mut unrouted) = self
                .with_lines(|lines| lines.serve((&mut writer, &routing), &now, &mut failures, ask))
            {
                unrouted.route(&routing, count);
                self.lines.lock().accept_routes(unrouted);
            }
        }
        let explain = |Entry {
                           topic,
                           needs,
                           limit,
                           ..
                       }: &Entry| {
            match accumulator.writer(topic).map(|it| it.partition_count()) {
                Ok(count) if count < *needs => {
                    Routing::new(config, topic).too_few_partitions(*needs, count)
                }
                Ok(_) => pool_full(config, *limit),
                Err(_) => why_unknown(topic, &limit.to_string()),
            }
        };
        let next = self.with_lines(|lines| {
            let next_expiry = lines.expire(now, explain, &mut failures);
            let retry = lines.has_changed().then(|| now + RETRY);
            next_expiry.into_iter().chain(retry).min()
        });
        self.report(failures, ledger);
        next
    }

    /// Fails the waits and parked records of one topic, or of all.
    pub fn fail(&self, topic: Option<&str>, error: &Error, ledger: &Ledger) {
        let failures = self.with_lines(|lines| {
            let ids = lines.ids(topic).into_iter();
            ids.filter_map(|id| lines.fail(id, error.clone())).collect()
        });
        self.report(failures, ledger);
    }

    /// Flushes are released only after the failures are on record.
    fn report(&self, failures: Vec<FailedRecords>, ledger: &Ledger) {
        (failures.into_iter()).for_each(|failure| failure.report(ledger));
        let level = self.lines.lock().chunks_gone();
        self.unparked.raise(|_, ()| level);
    }
}

fn readiness<A: Accumulator>(lines: &Lines, accumulator: &A, topic: &str) -> Readiness<A> {
    let Some(writer) = host::find_writer(accumulator, topic) else {
        return Readiness::Unknown;
    };
    match writer.partition_count() {
        count if lines.is_backlogged(topic, count) => Readiness::Backlogged(count),
        count => Readiness::Ready(ClearWriter { writer, count }),
    }
}

/// A caller in a topic's line. Dropping it gives the place up.
pub(crate) struct TopicWait<'p, T> {
    pending: &'p Pending,
    id: u64,
    reply: Reply<Result<T>>,
    overrun: Overrun,
}

impl<T> TopicWait<'_, T> {
    pub fn poll(&mut self, waker: &Waker) -> Poll<Result<T>> {
        loop {
            if let Poll::Ready(answer) = self.reply.poll(waker) {
                return Poll::Ready(
                    answer.unwrap_or_else(|| Err(self.pending.lifecycle.closed_error())),
                );
            }
            let error = ready!(self.overrun.poll(&self.pending.lifecycle, waker));
            // The I/O thread may have answered first.
            self.pending.with_lines(|lines| lines.fail(self.id, error));
        }
    }
}

impl<T> Drop for TopicWait<'_, T> {
    fn drop(&mut self) {
        if self.pending.lifecycle.check_process().is_ok() {
            let _dropped_after_the_lock = self.pending.lines.lock().remove(self.id);
        }
    }
}

fn pool_full(config: &Config, limit: TimeLimit) -> Error {
    let message = format!(
        "undelivered batches fill buffer.memory ({} bytes), and no room came within {limit}",
        config.buffer_memory
    );
    Error::new(ErrorKind::PoolFull, message)
}
