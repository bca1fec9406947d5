//! One partition: what it needs next, given its queue, its route and its backlog on disk.

mod attempt;
mod backlog;
mod batch;
mod evidence;
mod leader;
mod queue;
mod scope;
mod search;

use std::ops::Range;
use std::time::{Duration, Instant};

pub(super) use attempt::Outcome;
pub(super) use batch::{StagingBudget, Wire};
pub(super) use scope::{Scope, Stop};

use super::brokers::{BrokerId, Lookup, SentBatch};
use super::interface::CompressionJob;
use super::sequencer::{Input, Step};
use crate::accumulator::{ReleasedBatch, SealedBatch, TopicPartition, host};
use crate::error::{Error, ErrorKind};
use crate::protocol::TopicId;
use crate::record::prefetch;
use crate::spool::PartitionReply;
use attempt::EndedAttempt;
use backlog::Backlog;
use batch::Body;
use leader::{Floor, Leadership};
use queue::Queue;

/// After this long with no batch, a broker may have let the producer's state expire.
const IDLE_AFTER: Duration = Duration::from_secs(60);
/// One failure is usually a leader that has moved, and no reason to steer records away.
const FAILURES_TO_STALL: u32 = 2;

pub(super) struct Partition {
    queue: Queue,
    leadership: Leadership,
    backlog: Option<Box<Backlog>>,
    /// As last told to the accumulator, whose own copy shares a cache line with the writers.
    is_stalled: bool,
    /// When it last took a batch, and when its leader last acknowledged one.
    used_at: Instant,
    served_at: Instant,
}

/// What a partition waits for its turn at its leader to do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    Send,
    /// Have a batch read from disk.
    Stage,
    Look(Lookup),
}

impl Need {
    pub const COUNT: usize = 2 + Lookup::ALL.len();

    pub fn index(self) -> usize {
        match self {
            Self::Send => 0,
            Self::Stage => 1,
            Self::Look(lookup) => 2 + lookup as usize,
        }
    }
}

impl Partition {
    pub fn new(id: TopicPartition, now: Instant) -> Self {
        Self {
            queue: Queue::new(id),
            leadership: Leadership::default(),
            backlog: None,
            is_stalled: false,
            used_at: now,
            served_at: now,
        }
    }

    pub fn id(&self) -> &TopicPartition {
        &self.queue.id
    }

    pub fn leadership(&self) -> &Leadership {
        &self.leadership
    }

    /// Fetches what it keeps on the heap.
    pub fn prefetch_queue(&self) {
        host::prefetch_partition(self.id());
        prefetch::first(self.queue.batches.as_slices().0);
        self.queue.sequencer().prefetch();
    }

    /// Fetches what giving its oldest batch a result will touch.
    pub fn prefetch_result(&self) {
        if let Some(Body::Memory(batch)) = self.queue.batches.front().map(|it| &it.body) {
            batch.prefetch_for_result();
        }
    }

    pub fn served_at(&self) -> Instant {
        self.served_at
    }

    /// Whether it holds records that have no result.
    pub fn owes_results(&self) -> bool {
        self.oldest_in_memory().is_some() || !self.queue.ended.is_empty()
    }

    /// When the oldest batch that is not on disk was opened.
    pub fn oldest_in_memory(&self) -> Option<Instant> {
        let oldest = self.queue.batches.get(self.queue.count_on_disk())?;
        Some(oldest.opened_at)
    }

    pub fn is_empty(&self) -> bool {
        self.queue.batches.is_empty()
    }

    /// A request refers to its partitions by slot, even after its batches have expired.
    pub fn is_unused_since(&self, time: Instant) -> bool {
        let is_busy = self.queue.sequencer().has_attempts() || self.backlog.is_some();
        self.used_at.max(self.served_at) <= time && !is_busy
    }

    /// A transactional producer cannot take a new epoch at once, and so keeps it until it has.
    pub fn may_retire(&self, scope: &mut Scope) -> bool {
        let bound = (scope.numbering.transactions_mut()).zip(self.queue.sequencer().next_stamp());
        bound.is_none_or(|(it, next)| it.may_forget(self.id().slot(), next, &mut scope.cx))
    }

    /// Fails what cannot be in the log. A batch in doubt is seen through, so that it does not land
    /// after its transaction has ended.
    pub fn fail_unwritten(&mut self, error: &Error, scope: &mut Scope) {
        (self.queue).fail_where(error, scope, |queue, it| {
            !queue.sequencer().may_be_written(it.id)
        });
    }

    /// Brokers remember its sequences for longer than we do.
    pub fn retire(self, scope: &mut Scope) {
        if let Some(spent) = self.queue.sequencer().next_stamp() {
            scope.numbering.move_past(self.id(), spent, &mut scope.cx);
        }
    }

    pub fn lacks_producer_id(&self, scope: &Scope) -> bool {
        (scope
            .numbering
            .stamp_for(self.id(), self.queue.sequencer().next_stamp()))
        .is_none()
    }

    pub fn trouble(&self, scope: &Scope) -> Error {
        self.leadership
            .trouble(self.lacks_producer_id(scope), scope)
    }

    pub fn set_leader(&mut self, leader: Option<BrokerId>, epoch: Option<i32>, scope: &mut Scope) {
        self.leadership
            .set_leader(leader, epoch, &mut self.queue, scope);
    }

    pub fn set_missing(&mut self, cause: Error, scope: &mut Scope) {
        self.set_leader(None, None, scope);
        self.leadership.last_error = Some(cause);
    }

    /// `is_new` says that the log is another even if the ids do not show it.
    pub fn set_topic(&mut self, id: Option<TopicId>, is_new: bool, scope: &mut Scope) {
        let known = std::mem::replace(&mut self.leadership.topic_id, id);
        if is_new || known.zip(id).is_some_and(|(known, id)| known != id) {
            self.set_leader(None, None, scope);
            self.leadership.floor = Floor::Unknown;
            self.queue.apply(Input::LogReplaced, scope);
        }
    }

    /// Whether a batch added now could be sent at once.
    pub fn could_send_another(&self, scope: &Scope) -> bool {
        self.queue.batches.len() == self.queue.sequencer().unfinished()
            && self.next_step(scope) == Step::Number
    }

    /// How many of its batches are not in flight.
    pub fn count_waiting(&self) -> usize {
        let batches = self.queue.batches.iter();
        (batches.filter(|it| !self.queue.sequencer().is_in_flight(it.id))).count()
    }

    fn note_use(&mut self, scope: &mut Scope) {
        if std::mem::replace(&mut self.used_at, scope.cx.now) + IDLE_AFTER <= scope.cx.now {
            self.queue.apply(Input::Idled, scope);
        }
    }

    pub fn push(&mut self, batch: SealedBatch, scope: &mut Scope) {
        self.note_use(scope);
        self.queue.push(batch, scope);
    }

    pub fn on_compressed(&mut self, job: CompressionJob, scope: &mut Scope) {
        scope.compressing -= 1;
        let body = Body::Memory(job.batch);
        if let Some(index) = self.queue.on_returned(job.id, body, &mut scope.cx) {
            self.queue.split_ahead(index..index + 1, scope);
        }
    }

    /// Fails what waits. Batches in flight get their own answer, and those on disk better times.
    pub fn fail_waiting(&mut self, error: &Error, scope: &mut Scope) {
        if scope.stop.is_none() {
            (self.queue).fail_where(error, scope, |queue, it| {
                !queue.sequencer().is_in_flight(it.id)
            });
        }
    }

    /// Draws every consequence of its state and the time. Returns when it must next be called.
    pub fn advance(&mut self, scope: &mut Scope) -> Option<Instant> {
        self.expire(scope);
        let (now, is_empty) = (scope.cx.now, self.is_empty());
        self.leadership
            .retry
            .at
            .take_if(|at| is_empty || *at <= now);

        self.queue.start_compression(scope);
        let is_cut_off = self.leadership.is_cut_off(scope);
        if let Some(backlog) = &mut self.backlog {
            if is_cut_off {
                self.queue.unstage();
            }
            if !backlog.advance(&mut self.queue, &self.leadership, scope) {
                tracing::debug!(partition = %self.queue.id, "no longer using the spool");
                self.backlog = None;
            }
        }
        let of_search = self.advance_search(scope);
        // An empty partition is given another chance, or keyless records would never try it again.
        let is_failing = self.leadership.retry.failures >= FAILURES_TO_STALL && !is_empty;
        if std::mem::replace(&mut self.is_stalled, is_cut_off || is_failing) != self.is_stalled {
            self.queue.id.set_stalled(self.is_stalled);
        }
        self.leadership.note_rack(&self.queue, scope);

        // A batch that is overdue already is waiting for the spool, not for the clock.
        let expiry = (self.oldest_in_memory()).map(|at| at + scope.cx.config.delivery_timeout);
        let expiry = expiry.filter(|at| *at > now);
        let of_backlog = self.backlog.as_ref().and_then(|it| it.deadline());
        let deadlines = [expiry, self.leadership.retry.at, of_backlog, of_search];
        deadlines.into_iter().flatten().min()
    }

    /// Fails the batches whose time is up, in flight or not, unless the spool may take them.
    fn expire(&mut self, scope: &mut Scope) {
        if let Some(stop) = scope.stop.clone().filter(|_| !scope.may_spool()) {
            return self.queue.fail_where(&stop.error, scope, |_, _| true);
        }
        let (now, timeout) = (scope.cx.now, scope.cx.config.delivery_timeout);
        while let index = self.queue.count_on_disk()
            && let Some(oldest) = self.queue.batches.get(index).filter(|it| !it.is_spooled())
            && (oldest.opened_at + timeout <= now || scope.stop.is_some())
        {
            let refusal = self.backlog.as_ref().and_then(|it| it.refusal(now));
            if scope.may_spool() && refusal.is_none() {
                return self.start_spooling();
            }
            let error = scope.stop.clone().map(|it| it.error).unwrap_or_else(|| {
                let (id, cause) = (self.id(), self.trouble(scope));
                let message = cause.message();
                let message = format!(
                    "not delivered to {id} within delivery.timeout.ms ({timeout:?}): {message}"
                );
                cause.with_message(message).with_kind(ErrorKind::TimedOut)
            });
            let error = match refusal {
                Some(refusal) => {
                    let message = format!(
                        "{}; nor could it be spooled: {}",
                        error.message(),
                        refusal.message()
                    );
                    (Error::new(ErrorKind::Spool, message).with_source_of(refusal))
                        .with_retriable(true)
                }
                None => error,
            };
            self.queue.fail(index, error, scope);
        }
    }

    fn next_step(&self, scope: &Scope) -> Step {
        let window = scope.cx.config.max_in_flight_per_partition;
        (self.queue.sequencer()).next_step(window, || scope.cx.remembered_from())
    }

    /// What it would do with a turn at its leader, and with which batch. It asks for a producer id
    /// if it lacks one.
    pub fn need(&self, scope: &mut Scope) -> Option<(Need, usize)> {
        if self.is_empty() || self.leadership.retry.at.is_some() || scope.stop.is_some() {
            return None;
        }
        let (index, is_numbered) = match self.next_step(scope) {
            Step::Send(id) => (self.queue.position(id)?, true),
            Step::Number => (self.queue.sequencer().unfinished(), false),
            Step::Search => {
                return Some((
                    Need::Look(self.leadership.search.as_ref()?.next_lookup()),
                    0,
                ));
            }
            Step::Wait => return None,
        };
        let batch = self.queue.batches.get(index)?;
        if !is_numbered && self.lacks_producer_id(scope) {
            scope.numbering.want_stamp(self.id());
            return None;
        }
        match &batch.body {
            Body::Disk(_) | Body::Memory(..) if self.must_await_floor(batch, scope) => {
                Some((Need::Look(Lookup::Floor), index))
            }
            Body::Disk(on_disk) => match &on_disk.staged {
                None => (!self.leadership.is_cut_off(scope)).then_some((Need::Stage, index)),
                Some(staged) => staged.outgoing.is_some().then_some((Need::Send, index)),
            },
            // One that was numbered before a write was refused has nothing unread ahead of it.
            Body::Memory(..) if is_numbered || !self.has_backlog() => Some((Need::Send, index)),
            _ => None,
        }
    }

    pub fn size_of(&self, index: usize) -> usize {
        self.queue.batches[index].measure().2
    }

    pub fn can_split_above(&self, limit: usize, index: usize) -> bool {
        self.queue.can_split_above(limit, index)
    }

    /// Returns whether the batch is now smaller.
    pub fn split_for_link(&mut self, index: usize, scope: &mut Scope) -> bool {
        let before = self.queue.batches.len();
        (self.queue).split_above(self.leadership.batch_bytes(scope), index..index + 1, scope);
        self.queue.batches.len() > before
    }

    /// Starts an attempt. The bytes that its request is to copy are added to `copied`.
    pub fn send(
        &mut self,
        index: usize,
        broker: BrokerId,
        copied: &mut Vec<u8>,
        scope: &mut Scope,
    ) -> (SentBatch, Wire) {
        let stamp = (self.queue.number(index, scope)).expect("it needs no producer id");
        let batch = &mut self.queue.batches[index];
        let ((records, _, bytes), mut metrics) = (batch.measure(), scope.cx.meter.lock());
        let is_retry = std::mem::replace(&mut batch.was_sent, true);
        metrics.count_attempt(self.queue.id.topic(), records, bytes, is_retry);
        if !is_retry && !batch.is_spooled() {
            (metrics.record_queue_time)
                .add(scope.cx.now.saturating_duration_since(batch.opened_at));
        }
        drop(metrics);
        let sent = SentBatch {
            broker,
            slot: self.queue.id.slot(),
            id: batch.id,
            records,
            topic_id: self.leadership.topic_id,
        };
        let wire = batch.wire(stamp, copied, &scope.cx);
        self.queue.apply(Input::Sent(sent.id), scope);
        (sent, wire)
    }

    pub fn end_attempt(&mut self, sent: &SentBatch, outcome: Outcome<'_>, scope: &mut Scope) {
        let Self {
            queue, leadership, ..
        } = self;
        let attempt = EndedAttempt {
            sent,
            queue,
            leadership,
            scope,
        };
        if attempt.end(outcome) {
            self.served_at = scope.cx.now;
            self.leadership.floor = Floor::Known { at: scope.cx.now };
            self.backlog.iter_mut().for_each(|it| it.on_acknowledged());
        }
    }

    pub fn uses_spool(&self) -> bool {
        self.backlog.is_some()
    }

    /// Whether it has records on disk, or on their way there.
    pub fn has_backlog(&self) -> bool {
        self.backlog.as_ref().is_some_and(|it| it.is_ahead())
    }

    /// Whether its batches go from the accumulator to disk as soon as they are ready.
    pub fn is_spooling(&self) -> bool {
        self.backlog.as_ref().is_some_and(|it| it.takes_batches())
    }

    pub fn start_spooling(&mut self) {
        let new = || Box::new(Backlog::new(&self.queue));
        self.backlog.get_or_insert_with(new).is_following = true;
    }

    /// Puts what an earlier producer left on disk ahead of any new record.
    pub fn inherit(&mut self, offsets: Range<u64>, journalled: Vec<u8>) {
        let backlog = Backlog::inherited(&self.queue, offsets, journalled);
        self.backlog = Some(Box::new(backlog));
    }

    /// Those behind a batch must not hold the budget that it waits for.
    pub fn unstage(&mut self) {
        self.queue.unstage();
    }

    pub fn stage(&mut self, index: usize, budget: &StagingBudget, scope: &mut Scope) {
        self.split_for_link(index, scope);
        let backlog = self.backlog.as_mut().expect("a batch is on disk");
        backlog.stage(index, budget, &mut self.queue, &self.leadership, scope);
    }

    /// Returns the batches that are now on disk, and get their result once that is synced.
    pub fn on_spool_reply(
        &mut self,
        reply: PartitionReply,
        scope: &mut Scope,
    ) -> Vec<ReleasedBatch> {
        let Self {
            queue, leadership, ..
        } = self;
        (self.backlog.as_mut()).map_or(Vec::new(), |it| {
            it.on_reply(reply, queue, leadership, scope)
        })
    }

    pub fn on_spool_failed(&mut self, error: &Error, scope: &mut Scope) {
        if let Some(backlog) = &mut self.backlog {
            backlog.abandon(error, &mut self.queue, scope);
        }
    }
}
