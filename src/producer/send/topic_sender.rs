//! A send to one topic, from the record to the accumulator.
//!
//! What cannot be appended at once becomes a [`Job`]. There is one slow path, which a future polls
//! and a thread blocks on: `proceed` takes the job to its next wait, and `poll_wait` ends that wait.

use std::future::poll_fn;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, Waker, ready};
use std::time::Instant;

use super::append::{Stuck, append_run, append_singles};
use super::clock::Clock;
use super::deliveries::Deliveries;
use super::delivery_outcome;
use super::job::{Job, Queued};
use crate::accumulator::host::{self, Limit};
use crate::accumulator::{Accumulator, Delivery};
use crate::error::Result;
use crate::producer::shared::Shared;
use crate::producer::shared::pending::{Arrival, ClearWriter, Parking, Readiness, Served};
use crate::producer::shared::routing::{Routed, Routing, Unroutable};
use crate::record::Record;
use crate::sync::wait::{self, Wait};

/// What one thread keeps for one topic.
pub(super) struct TopicSender<A: Accumulator> {
    pub routing: Routing,
    writer: Option<ClearWriter<A>>,
    kind: Kind,
    clock: Clock,
}

/// A record that needs the slow path, with its routing if it got so far.
pub(super) struct Deferred(pub Option<Routed>);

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
            clock: Clock::new(),
        }
    }

    pub fn lane(shared: &Shared<A>, topic: &str) -> Self {
        shared.lane_use.note_lane();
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

    /// The path of nearly every record.
    #[inline(always)]
    pub fn append_one(
        &mut self,
        shared: &Shared<A>,
        record: &Record<'_>,
        results: &mut impl Deliveries,
    ) -> Result<(), Deferred> {
        let ClearWriter { writer, count } = self.writer.as_mut().ok_or(Deferred(None))?;
        if shared.lifecycle.is_diverted() || !writer.is_current(*count) {
            return Err(Deferred(None));
        }
        shared.ledger.note_sending_thread();
        let target =
            (self.routing.target(record, *count)).map_err(|cause| Deferred(Some(Err(cause))))?;
        match writer.append_now(
            Wait::Async,
            target,
            std::slice::from_ref(record),
            self.clock.now(),
        ) {
            Ok(appended) if appended.count() > 0 => {
                results.add(&appended);
                Ok(())
            }
            _ => Err(Deferred(Some(Ok(target)))),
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
    ) -> Result<(), Deferred> {
        match self.append_one(shared, record, results) {
            Err(Deferred(None)) => self.append_as_job(shared, record, results),
            outcome => outcome,
        }
    }

    /// For a future. The job is boxed, so that the rare wait does not enlarge every send's.
    #[inline(always)]
    pub fn append_or_job<'r>(
        &mut self,
        shared: &Shared<A>,
        record: &'r Record<'r>,
        results: &mut impl Deliveries,
    ) -> Option<Box<Job<'r>>> {
        let Deferred(routed) = self.append_if_no_wait(shared, record, results).err()?;
        Some(Box::new(Job::of_one(record, routed)))
    }

    /// A refusal is left for the slow path to meet again, and to record.
    #[inline(never)]
    fn append_as_job(
        &mut self,
        shared: &Shared<A>,
        record: &Record<'_>,
        results: &mut impl Deliveries,
    ) -> Result<(), Deferred> {
        let mut job = Job::of_one(record, None);
        job.ticket = shared.ledger.stops.as_ref().map(|stops| stops.ticket());
        let outcome = self.append(shared, &mut job, Wait::Async, results);
        outcome.map_err(|stuck| {
            Deferred(match (job.run(), stuck) {
                (Some((target, _)), _) | (_, Stuck::Partition(target)) => Some(Ok(target)),
                (_, Stuck::Topic(routed)) => routed,
                (_, Stuck::Failed(error)) => Some(Err(Unroutable::Refused(error))),
            })
        })
    }

    #[inline(always)]
    pub fn send_one(
        &mut self,
        shared: &Shared<A>,
        record: &Record<'_>,
        wait: Wait,
        results: &mut impl Deliveries,
    ) -> Result<()> {
        match self.append_one(shared, record, results) {
            Ok(()) => Ok(()),
            Err(Deferred(routed)) => self.finish_one(shared, record, routed, wait, results),
        }
    }

    /// As [`send_one`](Self::send_one), for the record's delivery.
    #[inline(always)]
    pub fn send_for_delivery(
        &mut self,
        shared: &Shared<A>,
        record: &Record<'_>,
        wait: Wait,
    ) -> Result<Delivery> {
        let mut slot = None;
        let Err(Deferred(routed)) = self.append_one(shared, record, &mut slot) else {
            return delivery_outcome(slot, Ok(()));
        };
        // A slot of its own, so that the first can stay in registers.
        let mut slot = None;
        let result = self.finish_one(shared, record, routed, wait, &mut slot);
        delivery_outcome(slot, result)
    }

    pub async fn send_one_async(
        &mut self,
        shared: &Shared<A>,
        record: &Record<'_>,
        results: &mut impl Deliveries,
    ) -> Result<()> {
        let Some(mut job) = self.append_or_job(shared, record, results) else {
            return Ok(());
        };
        poll_fn(|cx| self.poll_finish(shared, &mut job, cx, results)).await
    }

    #[cold]
    #[inline(never)]
    fn finish_one(
        &mut self,
        shared: &Shared<A>,
        record: &Record<'_>,
        routed: Option<Routed>,
        wait: Wait,
        results: &mut impl Deliveries,
    ) -> Result<()> {
        self.finish(shared, &mut Job::of_one(record, routed), wait, results)
    }

    /// Sends what is left of `job`, blocking for any wait.
    pub fn finish<'r>(
        &mut self,
        shared: &'r Shared<A>,
        job: &mut Job<'r>,
        wait: Wait,
        results: &mut impl Deliveries,
    ) -> Result<()> {
        let mut outcome = self.proceed(shared, job, wait, results);
        if outcome.is_ok() && job.queued.is_some() {
            outcome = wait::block(|cx| self.poll_job(shared, job, wait, cx, results)).flatten();
        }
        outcome.inspect_err(|error| job.note_refusal(&self.routing.topic, error))
    }

    /// As [`finish`](Self::finish), never blocking. Any of the topic's senders can carry on.
    pub fn poll_finish<'r>(
        &mut self,
        shared: &'r Shared<A>,
        job: &mut Job<'r>,
        cx: &Context<'_>,
        results: &mut impl Deliveries,
    ) -> Poll<Result<()>> {
        let outcome = ready!(self.poll_job(shared, job, Wait::Async, cx, results));
        Poll::Ready(outcome.inspect_err(|error| job.note_refusal(&self.routing.topic, error)))
    }

    fn poll_job<'r>(
        &mut self,
        shared: &'r Shared<A>,
        job: &mut Job<'r>,
        wait: Wait,
        cx: &Context<'_>,
        results: &mut impl Deliveries,
    ) -> Poll<Result<()>> {
        loop {
            self.proceed(shared, job, wait, results)?;
            if job.queued.is_none() {
                return Poll::Ready(Ok(()));
            }
            ready!(self.poll_wait(shared, job, cx, results))?;
        }
    }

    /// Goes on until the job is over or has a wait.
    fn proceed<'r>(
        &mut self,
        shared: &'r Shared<A>,
        job: &mut Job<'r>,
        wait: Wait,
        results: &mut impl Deliveries,
    ) -> Result<()> {
        shared.lifecycle.check_process()?;
        if let Some(stops) = &shared.ledger.stops {
            job.ticket.get_or_insert_with(|| stops.ticket());
        }
        while job.queued.is_none() && !job.is_done() {
            let Err(stuck) = self.append(shared, job, wait, results) else {
                continue;
            };
            // A future that waits may be dropped, and must then have accepted nothing.
            let must_stop = wait == Wait::Async && job.accepted > 0;
            match stuck {
                Stuck::Topic(routed) if wait != Wait::Block || !wait::may_block() => {
                    match self.park(shared, job, routed.clone(), wait, results) {
                        Ok(Ok(())) => {}
                        _ if must_stop => break,
                        Ok(Err(_)) if wait == Wait::Async => {
                            self.join_line(shared, job, routed, wait)?
                        }
                        Ok(Err(error)) | Err(error) => return Err(error),
                    }
                }
                _ if must_stop => break,
                Stuck::Topic(routed) => self.join_line(shared, job, routed, wait)?,
                Stuck::Partition(target) => self.join_waitlist(shared, job, target, wait)?,
                Stuck::Failed(error) => job.recover(shared, error)?,
            }
            if job.queued.is_some() {
                shared.send_waits.fetch_add(1, Ordering::Relaxed);
            }
        }
        Ok(())
    }

    fn join_line<'r>(
        &mut self,
        shared: &'r Shared<A>,
        job: &mut Job<'r>,
        routed: Option<Routed>,
        wait: Wait,
    ) -> Result<()> {
        let deadline = job.deadline(shared);
        let arrival = Arrival {
            record: &job.rest()[0],
            routed,
            ticket: job.ticket.as_ref(),
            now: self.clock.now(),
            wait,
            wants_result: true,
        };
        job.queued = Some(Queued::Topic(shared.pending.wait_to_send(
            &self.routing,
            arrival,
            deadline,
        )?));
        self.note_use();
        Ok(())
    }

    fn join_waitlist(
        &mut self,
        shared: &Shared<A>,
        job: &mut Job<'_>,
        target: Option<u32>,
        wait: Wait,
    ) -> Result<()> {
        let limit = Limit {
            wait,
            deadline: Some(job.deadline(shared)),
            on_refusal: (job.ticket.as_ref())
                .map(|it| it.refusal_note(&self.routing.topic, target)),
        };
        let ClearWriter { writer, .. } = self.writer.as_mut().expect("it has just been used");
        match writer.begin_wait(target, limit, Waker::noop(), Instant::now()) {
            Ok(waiting) => job.queued = Some(Queued::Partition(waiting)),
            Err(error) => job.recover(shared, error)?,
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
        match job.queued.as_mut().expect("the job has a wait") {
            Queued::Topic(wait) => match ready!(wait.poll(cx.waker()))? {
                Served::Appended(delivery) => {
                    results.add_delivery(Some(delivery));
                    job.accept(1);
                    self.resolve(shared);
                }
                Served::Queued(waiting) => {
                    job.set_routed(Ok(Some(waiting.partition())));
                    job.queued = Some(Queued::Partition(waiting));
                    return Poll::Ready(Ok(()));
                }
            },
            Queued::Partition(_) => ready!(self.poll_append(shared, job, cx, results))
                .or_else(|error| job.recover(shared, error))?,
        }
        job.queued = None;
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
        let Some(Queued::Partition(waiting)) = &mut job.queued else {
            unreachable!("the caller has checked");
        };
        // Its place is ahead of anything in the topic's line, so any writer will do.
        let mut borrowed = None;
        let own = self
            .writer
            .as_mut()
            .and_then(|it| it.writer.can_serve(waiting).then_some(&mut it.writer));
        let writer = match own {
            Some(writer) => writer,
            None => borrowed.insert(shared.accumulator.writer(&self.routing.topic)?),
        };
        let now = self.clock.now();
        let appended = ready!(match &job.ticket {
            None => writer.poll_append(waiting, cx, run, now),
            Some(ticket) => ticket
                .admit(&self.routing.topic, target, || {
                    writer.poll_append(waiting, cx, run, now)
                })
                // Its own failure may be what has stopped the partition.
                .map_err(|stopped| waiting.why_turned_away().unwrap_or(stopped))?,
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
        wait: Wait,
        results: &mut impl Deliveries,
    ) -> Result<(), Stuck> {
        shared.lifecycle.check_open().map_err(Stuck::Failed)?;
        shared.ledger.note_sending_thread();
        let backlogged = self.resolve(shared);
        let Some(ClearWriter { writer, count }) = &mut self.writer else {
            // What no topic could accept is refused now, not after a wait for metadata.
            self.check(shared, &job.rest()[0]).map_err(Stuck::Failed)?;
            (job.ticket
                .iter()
                .try_for_each(|it| it.check(&self.routing.topic)))
            .map_err(Stuck::Failed)?;
            let route = |count| job.next_run(&self.routing, count).map(|(target, _)| target);
            return Err(Stuck::of(backlogged.map(route)));
        };
        let mut now = *self.clock.now();
        let may_go_singly = job.ticket.is_none() && !self.routing.runs_user_code() && *count > 1;
        while !job.is_done() {
            let routing = (&self.routing, *count);
            if may_go_singly
                && job.append_unrouted(*count, |it| {
                    append_singles(writer, it, routing, &now, results)
                })
            {
                now = *self.clock.now();
                continue;
            }
            let (target, run) = match job.next_run(&self.routing, *count) {
                Ok(next) => next,
                Err(unroutable) => return Err(Stuck::of(Some(Err(unroutable)))),
            };
            let (accepted, opened_batch) = match &job.ticket {
                None => append_run(writer, (target, run), wait, &now, results),
                Some(ticket) => (ticket.admit(&self.routing.topic, target, || {
                    append_run(writer, (target, run), wait, &now, results)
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

    /// Refuses what the accumulator would, for a topic that it does not have yet.
    fn check(&mut self, shared: &Shared<A>, record: &Record<'_>) -> Result<()> {
        let (config, now) = (&shared.config, self.clock.now());
        host::check_topic_name(&self.routing.topic)?;
        host::check_record(record, now, config.max_request_size, config.buffer_memory)?;
        self.routing.check_key(record)
    }

    /// Gets a writer if there is none that may be used. Returns the partition count of a topic that
    /// is known but gives none.
    fn resolve(&mut self, shared: &Shared<A>) -> Option<u32> {
        self.writer.take_if(|it| !it.writer.is_current(it.count));
        if self.writer.is_none() {
            if self.kind == Kind::Ordered {
                shared.lane_use.note_ordered_send();
            }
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

    fn adopt(&mut self, ClearWriter { mut writer, count }: ClearWriter<A>) {
        if self.kind == Kind::UsedLane {
            // Its earlier records are in batches that a new writer's own could overtake.
            writer.order_lanes();
        }
        if self.kind != Kind::Ordered {
            writer = writer.into_lane();
        }
        self.note_use();
        self.writer = Some(ClearWriter { writer, count });
    }

    fn note_use(&mut self) {
        if self.kind == Kind::UnusedLane {
            self.kind = Kind::UsedLane;
        }
    }

    /// Parks the job's next record, or takes a writer if the topic turns out to be ready. The inner
    /// error says that too much is parked.
    fn park(
        &mut self,
        shared: &Shared<A>,
        job: &mut Job<'_>,
        routed: Option<Routed>,
        wait: Wait,
        results: &mut impl Deliveries,
    ) -> Result<Result<()>> {
        let topic = &self.routing.topic;
        if let Some(Err(Unroutable::NeedsPartitions { needed, count })) = routed
            && wait != Wait::Async
        {
            // The next try may find that the topic has grown.
            (shared.pending).ask(
                topic,
                needed,
                Instant::now() + shared.config.retry_backoff.max,
            );
            return Err((self.routing.too_few_partitions(needed, count)).with_retriable(true));
        }
        let arrival = Arrival {
            record: &job.rest()[0],
            routed,
            ticket: job.ticket.as_ref(),
            now: self.clock.now(),
            wait,
            wants_result: results.wanted(),
        };
        match shared.pending.park(&shared.accumulator, topic, &arrival)? {
            Parking::NotNeeded(clear) => self.adopt(clear),
            Parking::NoRoom(error) => return Ok(Err(error)),
            Parking::Parked(delivery) => {
                results.add_delivery(delivery);
                job.accept(1);
                self.note_use();
            }
        }
        Ok(Ok(()))
    }
}
