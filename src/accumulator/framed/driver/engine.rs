//! Which batch to send next, and until when to wait.
//!
//! A stream has at most one batch here. The drainer *holds* the stream meanwhile, so its next batch goes on
//! filling and cannot pass. No step looks at a stream that has no batch.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use super::backlog::Backlog;
use super::policy::Policy;
use super::request::{Ending, Request};
use super::work::{Piece, Sequel, Verdict};
use crate::accumulator::drain::drainer::Interest;
use crate::accumulator::framed::batcher::Batcher;
use crate::accumulator::framed::framing::Framing;
use crate::accumulator::framed::stats::{Counts, Failures};
use crate::accumulator::topics::partition::TopicPartition;
use crate::accumulator::{Accumulator, Drainer};
use crate::error::{Error, ErrorKind, Result};

/// With this many calls stuck in sends that have been given up, no further send is begun.
const MAX_HUNG: usize = 64;
/// Thousands of streams' lingers end microseconds apart, and a wake-up for each would cost more than
/// its batch. So after a send, the driver sleeps for this fraction of a linger at the least.
const NAP_DIVISOR: u32 = 64;
const LONGEST_NAP: Duration = Duration::from_millis(1);

/// What became of a send that was given up.
#[derive(PartialEq)]
pub(super) enum Cancelled {
    Stopped,
    /// It goes on until [`Engine::note_return`].
    Hanging,
}

/// Sends are numbered as they begin.
pub(super) type SendId = u64;

/// One stream's batch.
struct Job<F, T> {
    piece: Piece<F, T>,
    /// The pieces to follow, last first.
    later: Vec<Piece<F, T>>,
}

struct Flight<F, T> {
    job: Job<F, T>,
    deadline: Option<Instant>,
    is_of_failing_stream: bool,
}

/// What to do when there is no send to begin.
pub(super) enum Pause {
    /// Look again at once.
    None,
    /// Sleep until the waker is woken, a send ends, or this time.
    Until(Option<Instant>),
    Finished(Result<()>),
}

pub(super) struct Engine<F: Framing, T: Send + Sync + 'static, A: Accumulator> {
    policy: Policy,
    /// Oldest first, and so by deadline.
    flights: BTreeMap<SendId, Flight<F, T>>,
    flights_of_failing_streams: usize,
    /// Jobs of healthy streams whose next piece can go.
    continuing: VecDeque<Job<F, T>>,
    backing_off: Backlog<Job<F, T>>,
    /// The streams whose sends have been given up, and have not returned.
    hung: HashSet<TopicPartition>,
    /// Failing streams take turns with the others, so that neither starves.
    is_turn_of_failing: bool,
    last_id: SendId,
    last_begun: Option<Instant>,
    /// Set when the close is first seen.
    close_deadline: Option<Option<Instant>>,
    /// Why nothing more is sent.
    stopped: Option<Error>,
    /// Last, so that a stream's batches get their results in order when this is dropped.
    drainer: Drainer<Batcher<F, T, A>>,
}

impl<F: Framing, T: Send + Sync + 'static, A: Accumulator> Engine<F, T, A> {
    pub fn new(drainer: Drainer<Batcher<F, T, A>>, policy: Policy) -> Result<Self> {
        policy.check()?;
        Ok(Self {
            policy,
            flights: BTreeMap::new(),
            flights_of_failing_streams: 0,
            continuing: VecDeque::new(),
            backing_off: Backlog::new(),
            hung: HashSet::new(),
            is_turn_of_failing: false,
            last_id: 0,
            last_begun: None,
            close_deadline: None,
            stopped: None,
            drainer,
        })
    }

    fn counts(&self) -> &Counts {
        &self.drainer.context.figures.counts
    }

    fn has_room(&self) -> bool {
        self.flights.len() < self.policy.in_flight
    }

    /// When a failing stream may next be sent to.
    fn next_retry(&self) -> Option<Instant> {
        let has_room = self.flights_of_failing_streams < (self.policy.in_flight / 2).max(1);
        self.backing_off.next_due().filter(|_| has_room)
    }

    /// When to look for ready batches.
    fn next_look(&mut self, now: Instant) -> Option<Instant> {
        let due = self.drainer.next_deadline(now)?;
        let nap = (self.drainer.core().settings.linger / NAP_DIVISOR).min(LONGEST_NAP);
        let rested = self.last_begun.filter(|_| now < due).map(|at| at + nap);
        rested.max(Some(due))
    }

    /// The caller must send it, and then call [`end_send`](Self::end_send).
    pub fn begin_send(&mut self, now: Instant) -> Option<(SendId, Request<F>)> {
        while self.has_room() && self.stopped.is_none() && !self.is_past_close(now) {
            let (mut job, is_of_failing_stream) = self.next_job(now)?;
            // A sink that is always ready may leave no pause in which to notice.
            self.note_close(now);
            if self.hung.len() >= MAX_HUNG || self.hung.contains(job.piece.stream()) {
                self.set_failing(job.piece.stream(), true);
                self.back_off(job, None, now);
                continue;
            }
            let Some(request) = job.piece.begin_send(now) else {
                let sequel = (job.piece).fail(ErrorKind::Abandoned, "the framing panicked".into());
                self.follow(sequel, job.later, now);
                continue;
            };
            if request.attempt > 1 {
                self.counts().retries.add(1);
            }
            (self.last_id, self.last_begun) = (self.last_id + 1, Some(now));
            self.flights_of_failing_streams += usize::from(is_of_failing_stream);
            let deadline = now.checked_add(self.policy.send_timeout);
            (self.flights).insert(
                self.last_id,
                Flight {
                    job,
                    deadline,
                    is_of_failing_stream,
                },
            );
            self.counts().in_flight.set(self.flights.len() as u64);
            return Some((self.last_id, request));
        }
        None
    }

    /// With whether its stream is failing.
    fn next_job(&mut self, now: Instant) -> Option<(Job<F, T>, bool)> {
        let is_retry_due = self.next_retry().is_some_and(|at| at <= now);
        self.is_turn_of_failing ^= true;
        if !(is_retry_due && self.is_turn_of_failing)
            && let Some(job) = self.next_healthy_job(now)
        {
            return Some((job, false));
        }
        self.next_retry()?;
        Some((self.backing_off.take_due(now)?, true))
    }

    fn next_healthy_job(&mut self, now: Instant) -> Option<Job<F, T>> {
        loop {
            let job = self.continuing.pop_front().or_else(|| {
                let piece = Piece::new(self.drainer.take_ready_and_hold(now)?);
                Some(Job {
                    piece,
                    later: Vec::new(),
                })
            })?;
            if !job.piece.stream().is_stalled() {
                return Some(job);
            }
            self.back_off(job, Some(now), now);
        }
    }

    fn back_off(&mut self, mut job: Job<F, T>, until: Option<Instant>, now: Instant) {
        let expiry = job.piece.expiry(&self.policy, now);
        self.backing_off.add(job, until, expiry);
    }

    /// A call that was left [hanging](Cancelled::Hanging) has returned.
    pub fn note_return(&mut self, stream: &TopicPartition, now: Instant) {
        self.hung.remove(stream);
        self.backing_off.unpark_all(now);
    }

    fn note_close(&mut self, now: Instant) {
        if self.drainer.is_closed() && self.close_deadline.is_none() {
            self.close_deadline = Some(now.checked_add(self.policy.close_timeout));
        }
    }

    /// Returns `false` for a send that has been given up.
    pub fn end_send(&mut self, id: SendId, ending: Ending<T>, now: Instant) -> bool {
        let Some(Job { piece, later }) = self.land(id) else {
            return false;
        };
        let sequel = piece.end_send(ending, &self.policy, now);
        self.follow(sequel, later, now);
        true
    }

    fn land(&mut self, id: SendId) -> Option<Job<F, T>> {
        let flight = self.flights.remove(&id)?;
        self.flights_of_failing_streams -= usize::from(flight.is_of_failing_stream);
        self.counts().in_flight.set(self.flights.len() as u64);
        Some(flight.job)
    }

    fn follow(&mut self, sequel: Sequel<F, T>, mut later: Vec<Piece<F, T>>, now: Instant) {
        let verdict = match sequel {
            Sequel::Halved([piece, second]) => {
                later.push(second);
                return self.continuing.push_back(Job { piece, later });
            }
            Sequel::Retry(piece, at, verdict) => {
                self.set_failing(piece.stream(), true);
                self.back_off(Job { piece, later }, Some(at.max(now)), now);
                verdict
            }
            Sequel::Ended(verdict) => {
                let has_more = match later.pop() {
                    Some(piece) => {
                        self.continuing.push_back(Job { piece, later });
                        true
                    }
                    None => self.drainer.release(verdict.stream()),
                };
                // With nothing left to send, it could never show that it has recovered.
                self.set_failing(verdict.stream(), has_more && verdict.is_total_failure());
                Some(verdict)
            }
        };
        verdict.into_iter().for_each(|verdict| self.give(verdict));
    }

    fn give(&mut self, verdict: Verdict<F, T>) {
        if self.policy.stop_on_failure
            && let Some(failure) = verdict.failure()
        {
            let message = format!("the driver stopped at a failure: {}", failure.message());
            self.stopped
                .get_or_insert(Error::new(ErrorKind::Stopped, message));
            self.drainer.core().close();
        }
        verdict.give();
    }

    fn set_failing(&self, stream: &TopicPartition, is_failing: bool) {
        if stream.is_stalled() != is_failing {
            stream.set_stalled(is_failing);
            match is_failing {
                true => self.counts().failing_streams.add(1),
                false => self.counts().failing_streams.subtract(1),
            }
        }
    }

    fn is_past_close(&self, now: Instant) -> bool {
        self.close_deadline.flatten().is_some_and(|at| at <= now)
    }

    /// Gives up the sends and the waiting jobs whose time is up. `cancel` is told first of each send.
    pub fn give_up_overdue(&mut self, now: Instant, mut cancel: impl FnMut(SendId) -> Cancelled) {
        while let Some(Job { piece, later }) = self.backing_off.take_expired(now) {
            let message = match self.hung.contains(piece.stream()) || self.hung.len() >= MAX_HUNG {
                true => "an earlier call of the sink has not returned",
                false => "no time is left to wait for a turn among the failing streams",
            };
            let why = Error::new(ErrorKind::TimedOut, message);
            self.follow(Sequel::Ended(piece.give_up(&why)), later, now);
        }
        while let Some((&id, flight)) = self.flights.first_key_value() {
            let is_past_close = self.is_past_close(now);
            if !is_past_close && flight.deadline.is_none_or(|at| now < at) {
                return;
            }
            if cancel(id) == Cancelled::Hanging {
                self.hung.insert(flight.job.piece.stream().clone());
            }
            if is_past_close {
                let job = self.land(id).expect("it was there");
                self.abandon(job, &self.past_close());
            } else {
                let message = format!(
                    "the sink did not answer within {:?}",
                    self.policy.send_timeout
                );
                self.end_send(
                    id,
                    Ending::InDoubt(Error::new(ErrorKind::TimedOut, message)),
                    now,
                );
            }
        }
    }

    fn past_close(&self) -> Error {
        let message = format!("{:?} had passed since the close", self.policy.close_timeout);
        Error::new(ErrorKind::TimedOut, message)
    }

    fn abandon(&mut self, Job { piece, later }: Job<F, T>, why: &Error) {
        self.set_failing(piece.stream(), false);
        self.drainer.release(piece.stream());
        (later.into_iter().chain([piece]).rev()).for_each(|piece| piece.give_up(why).give());
    }

    /// Fails all that is not in flight, or behind what is.
    fn abandon_unsent(&mut self, why: &Error, now: Instant) {
        while let Some(job) = (self.backing_off.take_any()).or_else(|| self.continuing.pop_front())
        {
            self.abandon(job, why);
        }
        while let Some(batch) = self.drainer.take_ready(now) {
            self.set_failing(batch.partition(), false);
            Piece::new(batch).give_up(why).give();
        }
    }

    /// Call it last before a sleep, or before a long send.
    pub fn pause(&mut self, waker: &Waker, now: Instant) -> Pause {
        if let Some(why) =
            (self.stopped.clone()).or_else(|| self.is_past_close(now).then(|| self.past_close()))
        {
            self.abandon_unsent(&why, now);
        }
        let is_empty =
            self.flights.is_empty() && self.backing_off.is_empty() && self.continuing.is_empty();
        if self.drainer.is_finished() && is_empty {
            return Pause::Finished(
                self.drainer
                    .context
                    .figures
                    .report(&mut Failures::default()),
            );
        }
        let interest = match self.has_room() || self.stopped.is_some() {
            true => Interest::AnyBatch,
            false => Interest::Nothing,
        };
        if self
            .drainer
            .poll_for(&Context::from_waker(waker), interest)
            .is_ready()
        {
            return Pause::None;
        }
        self.note_close(now);
        let oldest_flight = self
            .flights
            .first_key_value()
            .and_then(|(_, it)| it.deadline);
        let mut deadlines = [
            oldest_flight,
            self.backing_off.next_expiry(),
            self.close_deadline
                .flatten()
                .filter(|at| now < *at || !is_empty),
            None,
            None,
        ];
        if interest == Interest::AnyBatch {
            if self.drainer.has_ready() || !self.continuing.is_empty() {
                return Pause::None;
            }
            deadlines[3..].copy_from_slice(&[self.next_retry(), self.next_look(now)]);
        }
        match deadlines.into_iter().flatten().min() {
            Some(at) if at <= now => Pause::None,
            deadline => Pause::Until(deadline),
        }
    }
}

impl<F: Framing, T: Send + Sync + 'static, A: Accumulator> Drop for Engine<F, T, A> {
    fn drop(&mut self) {
        let why = Error::new(ErrorKind::Abandoned, "the driver was dropped");
        self.drainer.core().close();
        while let Some(job) = (self.flights.keys().next().copied()).and_then(|id| self.land(id)) {
            self.abandon(job, &why);
        }
        self.abandon_unsent(&why, self.drainer.core().pool.now());
    }
}
