//! A send to one topic, from the record to the accumulator.
//!
//! What cannot be appended at once becomes a [`Job`]. There is one slow path: `proceed` takes the
//! job to its next wait, and `poll_wait` ends that wait. A blocking send blocks on the same polls.

use std::future::poll_fn;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use super::append::{Mode, Stuck, append_run, append_singles};
use super::clock::Clock;
use super::delivery_outcome;
use super::job::{Deliveries, Job, Queued};
use crate::accumulator::host::{Caller, Patience};
use crate::accumulator::{Accumulator, Delivery, Writer};
use crate::error::Result;
use crate::producer::shared::Shared;
use crate::producer::shared::pending::{Parking, Readiness};
use crate::producer::shared::routing::{Routed, Routing, Unroutable};
use crate::record::Record;
use crate::sync::wait;

/// The longest, in all its life, that a route lets try-sends give way.
const GIVING_WAY_LIMIT: Duration = Duration::from_millis(20);

/// What one thread keeps for one topic.
pub(super) struct TopicSender<A: Accumulator> {
    pub routing: Routing,
    /// Given only while nobody was in the topic's line, with the partition count at that time.
    /// Sends may have waited for any other count, so a change means asking again.
    writer: Option<(Writer<A>, u32)>,
    kind: Kind,
    gives_way_until: Option<Instant>,
    clock: Clock,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Ordered,
    UnusedLane,
    /// It has sent by way of a writer, or by the topic's line.
    UsedLane,
}

impl<A: Accumulator> TopicSender<A> {
    pub fn new(shared: &Shared<A>, topic: &str) -> Self {
        Self {
            routing: Routing::new(&shared.config, topic),
            writer: None,
            kind: Kind::Ordered,
            gives_way_until: None,
            clock: Clock::new(),
        }
    }

    pub fn lane(shared: &Shared<A>, topic: &str) -> Self {
        Self {
            kind: Kind::UnusedLane,
            ..Self::new(shared, topic)
        }
    }

    /// Whether it still saves a later send any work.
    pub fn is_useful(&self, shared: &Shared<A>) -> bool {
        self.writer.is_some() && shared.accumulator.writer(&self.routing.topic).is_ok()
    }

    /// The record with a serialiser's value. A failure counts as the refusal of a send.
    #[inline(always)]
    pub fn with_value<'r>(
        &self,
        shared: &Shared<A>,
        record: Record<'r>,
        value: Result<&'r [u8]>,
    ) -> Result<Record<'r>> {
        if let (Err(error), Some(stops)) = (&value, &shared.ledger.stops) {
            (stops.ticket()).refuse(&self.routing.topic, record.partition, error);
        }
        let value = Some(value?);
        Ok(Record { value, ..record })
    }

    /// The path of nearly every record. Otherwise it returns the record's routing, if it got so far.
    #[inline(always)]
    pub fn append_one(
        &mut self,
        shared: &Shared<A>,
        record: &Record<'_>,
        results: &mut impl Deliveries,
    ) -> Result<(), Option<Routed>> {
        shared.ledger.note_sending_thread();
        let (writer, count) = self.writer.as_mut().ok_or(None)?;
        if shared.is_diverted() || !writer.is_current(*count) {
            return Err(None);
        }
        let target = (self.routing.target(record, *count)).map_err(|cause| Some(Err(cause)))?;
        match writer.append_if_free(target, std::slice::from_ref(record), self.clock.now()) {
            Ok(appended) if appended.count() > 0 => {
                results.add(&appended);
                Ok(())
            }
            _ => Err(Some(Ok(target))),
        }
    }

    /// As [`append_one`](Self::append_one), for a caller whose slow path allocates. It spares that
    /// the records that only need a writer, or that `stop.on.failure` has diverted.
    #[inline(always)]
    pub fn append_if_no_wait(
        &mut self,
        shared: &Shared<A>,
        record: &Record<'_>,
        results: &mut impl Deliveries,
    ) -> Result<(), Option<Routed>> {
        match self.append_one(shared, record, results) {
            Err(None) => self.append_as_job(shared, record, results),
            outcome => outcome,
        }
    }

    /// A refusal is left for the slow path to meet again, and to record.
    #[inline(never)]
    fn append_as_job(
        &mut self,
        shared: &Shared<A>,
        record: &Record<'_>,
        results: &mut impl Deliveries,
    ) -> Result<(), Option<Routed>> {
        let mut job = Job::of_one(record, None);
        job.ticket = shared.ledger.stops.as_ref().map(|stops| stops.ticket());
        let outcome = self.append(shared, &mut job, Mode::Async, results);
        outcome.map_err(|stuck| match (job.run(), stuck) {
            (Some((target, _)), _) | (_, Stuck::Partition(target)) => Some(Ok(target)),
            (_, Stuck::Topic(routed)) => routed,
            (_, Stuck::Failed(error)) => Some(Err(Unroutable::Refused(error))),
        })
    }

    #[inline(always)]
    pub fn send_one(
        &mut self,
        shared: &Shared<A>,
        record: &Record<'_>,
        mode: Mode,
        results: &mut impl Deliveries,
    ) -> Result<()> {
        match self.append_one(shared, record, results) {
            Ok(()) => Ok(()),
            Err(routed) => self.finish_one(shared, record, routed, mode, results),
        }
    }

    /// As [`send_one`](Self::send_one), for the record's delivery.
    #[inline(always)]
    pub fn send_for_delivery(
        &mut self,
        shared: &Shared<A>,
        record: &Record<'_>,
        mode: Mode,
    ) -> Result<Delivery> {
        let mut slot = None;
        let Err(routed) = self.append_one(shared, record, &mut slot) else {
            return delivery_outcome(slot, Ok(()));
        };
        // A slot of its own, so that the first can stay in registers.
        let mut slot = None;
        let result = self.finish_one(shared, record, routed, mode, &mut slot);
        delivery_outcome(slot, result)
    }

    pub async fn send_one_async(
        &mut self,
        shared: &Shared<A>,
        record: &Record<'_>,
        results: &mut impl Deliveries,
    ) -> Result<()> {
        let Err(routed) = self.append_if_no_wait(shared, record, results) else {
            return Ok(());
        };
        // Boxed, so that the rare wait does not enlarge every send's future.
        let mut job = Box::new(Job::of_one(record, routed));
        poll_fn(|cx| self.poll_finish(shared, &mut job, cx, results)).await
    }

    #[cold]
    #[inline(never)]
    fn finish_one(
        &mut self,
        shared: &Shared<A>,
        record: &Record<'_>,
        routed: Option<Routed>,
        mode: Mode,
        results: &mut impl Deliveries,
    ) -> Result<()> {
        self.finish(shared, &mut Job::of_one(record, routed), mode, results)
    }

    /// Sends what is left of `job`, blocking for any wait.
    pub fn finish<'r>(
        &mut self,
        shared: &'r Shared<A>,
        job: &mut Job<'r>,
        mode: Mode,
        results: &mut impl Deliveries,
    ) -> Result<()> {
        let mut block = || loop {
            self.proceed(shared, job, mode, results)?;
            let deadline = match job.wait {
                None => return Ok(()),
                // Only the I/O thread can say why a topic has not come.
                Some(Queued::Topic(_)) => None,
                Some(Queued::Partition(_)) => job.deadline,
            };
            wait::block_until(deadline, |cx| self.poll_wait(shared, job, cx, results))?
                .unwrap_or_else(|| Err(shared.accumulator.pool().out_of_time()))?;
        };
        block().inspect_err(|error| job.note_refusal(&self.routing.topic, error))
    }

    /// As [`finish`](Self::finish), never blocking. Any of the topic's routes can carry on.
    pub fn poll_finish<'r>(
        &mut self,
        shared: &'r Shared<A>,
        job: &mut Job<'r>,
        cx: &Context<'_>,
        results: &mut impl Deliveries,
    ) -> Poll<Result<()>> {
        let mut poll = || loop {
            self.proceed(shared, job, Mode::Async, results)?;
            if job.wait.is_none() {
                return Poll::Ready(Ok(()));
            }
            ready!(self.poll_wait(shared, job, cx, results))?;
        };
        let result = ready!(poll());
        Poll::Ready(result.inspect_err(|error| job.note_refusal(&self.routing.topic, error)))
    }

    /// Goes on until the job is over or has a wait.
    fn proceed<'r>(
        &mut self,
        shared: &'r Shared<A>,
        job: &mut Job<'r>,
        mode: Mode,
        results: &mut impl Deliveries,
    ) -> Result<()> {
        shared.ledger.note_sending_thread();
        if let Some(stops) = &shared.ledger.stops {
            job.ticket.get_or_insert_with(|| stops.ticket());
        }
        while job.wait.is_none() && !job.is_done() {
            let Err(stuck) = self.append(shared, job, mode, results) else {
                continue;
            };
            if mode == Mode::Async && job.accepted > 0 {
                break;
            }
            let (now, max_block) = (Instant::now(), shared.config.max_block);
            let deadline = *job.deadline.get_or_insert(now + max_block);
            let patience = Patience {
                deadline: Some(deadline),
                caller: match mode {
                    _ if job.ticket.is_some() => Caller::Holding,
                    Mode::Async => Caller::Future,
                    Mode::Try | Mode::Block => Caller::Thread,
                },
            };
            match stuck {
                Stuck::Failed(error) => job.recover(shared, error)?,
                Stuck::Partition(_) if mode == Mode::Try => self.give_way(shared)?,
                Stuck::Partition(target) => {
                    let (writer, _) = self.writer.as_mut().expect("it has just been used");
                    match writer.begin_wait(target, patience, Waker::noop().clone(), now) {
                        Ok(waiting) => job.wait = Some(Queued::Partition(waiting)),
                        Err(error) => job.recover(shared, error)?,
                    }
                }
                Stuck::Topic(routed)
                    if mode == Mode::Try || (mode == Mode::Block && !wait::may_block()) =>
                {
                    self.park(shared, job, routed, results)?;
                }
                Stuck::Topic(routed) => {
                    let record = (&job.rest()[0], routed, job.ticket.clone());
                    let limit = (deadline, max_block);
                    job.wait = Some(Queued::Topic(shared.pending.wait_to_send(
                        &self.routing,
                        record,
                        patience,
                        limit,
                    )?));
                    self.note_use();
                }
            }
            if job.wait.is_some() {
                shared.send_waits.fetch_add(1, Ordering::Relaxed);
            }
        }
        Ok(())
    }

    /// Ready when the job's wait is over, or has become one of another kind.
    fn poll_wait(
        &mut self,
        shared: &Shared<A>,
        job: &mut Job<'_>,
        cx: &Context<'_>,
        results: &mut impl Deliveries,
    ) -> Poll<Result<()>> {
        let outcome = match job.wait.as_mut().expect("the job has a wait") {
            Queued::Topic(wait) => match ready!(wait.poll_place(cx)) {
                Ok(waiting) => {
                    job.set_routed(Ok(Some(waiting.partition())));
                    job.wait = Some(Queued::Partition(waiting));
                    return Poll::Ready(Ok(()));
                }
                Err(error) => return Poll::Ready(Err(error)),
            },
            Queued::Partition(_) => ready!(self.poll_append(shared, job, cx, results)),
        };
        outcome.or_else(|error| job.recover(shared, error))?;
        job.wait = None;
        Poll::Ready(Ok(()))
    }

    fn poll_append(
        &mut self,
        shared: &Shared<A>,
        job: &mut Job<'_>,
        cx: &Context<'_>,
        results: &mut impl Deliveries,
    ) -> Poll<Result<()>> {
        self.resolve(shared);
        let (target, run) = job.run().expect("it waits with a routed record");
        let Some(Queued::Partition(waiting)) = &mut job.wait else {
            unreachable!("the caller has checked");
        };
        // Its place is ahead of anything in the topic's line, so any writer will do.
        let mut borrowed = None;
        let own = self
            .writer
            .as_mut()
            .and_then(|(writer, _)| writer.can_serve(waiting).then_some(writer));
        let writer = match own {
            Some(writer) => writer,
            None => borrowed.insert(shared.accumulator.writer(&self.routing.topic)?),
        };
        let now = self.clock.now();
        let appended = ready!(match &job.ticket {
            None => writer.poll_append(waiting, cx, run, now),
            Some(ticket) => ticket.admit(&self.routing.topic, target, || {
                writer.poll_append(waiting, cx, run, now)
            })?,
        })?;
        results.add(&appended);
        job.accept(appended.count());
        Poll::Ready(Ok(()))
    }

    /// Appends until the job is done or stuck.
    fn append(
        &mut self,
        shared: &Shared<A>,
        job: &mut Job<'_>,
        mode: Mode,
        results: &mut impl Deliveries,
    ) -> Result<(), Stuck> {
        if shared.is_closing() {
            return Err(Stuck::Failed(shared.pending.closed_error()));
        }
        let backlogged = self.resolve(shared);
        let Some((writer, count)) = &mut self.writer else {
            // What no topic could accept is refused now, not after a wait for metadata.
            (shared.check(&self.routing, &job.rest()[0], self.clock.now()))
                .map_err(Stuck::Failed)?;
            (job.ticket
                .iter()
                .try_for_each(|it| it.check(&self.routing.topic)))
            .map_err(Stuck::Failed)?;
            let route = |count| job.next_run(&self.routing, count).map(|(target, _)| target);
            return Err(Stuck::of(backlogged.map(route)));
        };
        let mut now = *self.clock.now();
        while !job.is_done() {
            let (target, run) = match job.next_run(&self.routing, *count) {
                Ok(next) => next,
                Err(unroutable) => return Err(Stuck::of(Some(Err(unroutable)))),
            };
            if job.ticket.is_none()
                && job.rest().len() > 1
                && let accepted @ 1.. = append_singles(writer, job.routed(), &now, results)
            {
                job.accept(accepted);
                now = *self.clock.now();
                continue;
            }
            let (accepted, opened_batch) = match &job.ticket {
                None => append_run(shared, writer, (target, run), mode, &now, results),
                Some(ticket) => (ticket.admit(&self.routing.topic, target, || {
                    append_run(shared, writer, (target, run), mode, &now, results)
                }))
                .map_err(Stuck::Failed)?,
            }?;
            job.accept(accepted);
            if opened_batch {
                now = *self.clock.now();
            }
        }
        Ok(())
    }

    /// Gets a writer if there is none that may be used. Returns the partition count of a topic that
    /// is known but gives none.
    fn resolve(&mut self, shared: &Shared<A>) -> Option<u32> {
        self.writer
            .take_if(|(writer, count)| !writer.is_current(*count));
        if self.writer.is_none() {
            match shared
                .pending
                .readiness(&shared.accumulator, &self.routing.topic)
            {
                Readiness::Ready(ready) => self.adopt(ready),
                Readiness::Backlogged(count) => return Some(count),
                Readiness::Unknown => {}
            }
        }
        None
    }

    fn adopt(&mut self, (mut writer, count): (Writer<A>, u32)) {
        if self.kind == Kind::UsedLane {
            // Its earlier records are in batches that a new writer's own could overtake.
            writer.order_lanes();
        }
        if self.kind != Kind::Ordered {
            writer = writer.into_lane();
        }
        self.note_use();
        self.writer = Some((writer, count));
    }

    fn note_use(&mut self) {
        if self.kind == Kind::UnusedLane {
            self.kind = Kind::UsedLane;
        }
    }

    /// A try-send may not pass those that wait. When their topic has just come they are about to go,
    /// and to be refused then, with the pool empty, would be a surprise.
    #[cold]
    fn give_way(&mut self, shared: &Shared<A>) -> Result<()> {
        let (now, pool) = (Instant::now(), shared.accumulator.pool());
        let is_worth_it = pool.is_plentiful() && wait::may_block();
        if !is_worth_it || now >= *self.gives_way_until.get_or_insert(now + GIVING_WAY_LIMIT) {
            return Err(pool.refuse_behind_waiters());
        }
        std::thread::yield_now();
        Ok(())
    }

    /// Parks the job's next record, or takes a writer if the topic turns out to be ready.
    fn park(
        &mut self,
        shared: &Shared<A>,
        job: &mut Job<'_>,
        routed: Option<Routed>,
        results: &mut impl Deliveries,
    ) -> Result<()> {
        let topic = &self.routing.topic;
        let target = match routed.transpose() {
            Ok(target) => target,
            Err(Unroutable::Refused(error)) => return Err(error),
            Err(Unroutable::NeedsPartitions { needed, count }) => {
                // The next try may find that the topic has grown.
                let until = Instant::now() + shared.config.retry_backoff.max;
                shared.pending.ask(topic, needed, until);
                return Err((self.routing.too_few_partitions(needed, count)).with_retriable(true));
            }
        };
        let (record, now) = (
            (&job.rest()[0], target, job.ticket.as_ref()),
            self.clock.now(),
        );
        match (shared.pending).park(&shared.accumulator, topic, record, now, results.wanted())? {
            Parking::NotNeeded(ready) => self.adopt(ready),
            Parking::Behind => self.give_way(shared)?,
            Parking::Parked(delivery) => {
                results.add_parked(delivery);
                job.accept(1);
                self.note_use();
            }
        }
        Ok(())
    }
}
