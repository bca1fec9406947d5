//! What is left of one stream's batch, and what each ending of a send does to it.

use std::marker::PhantomData;
use std::time::{Duration, Instant};

use super::policy::Policy;
use super::request::{Ending, Reply, Request};
use crate::accumulator::framed::batch::Batch;
use crate::accumulator::framed::framing::Framing;
use crate::accumulator::topics::partition::TopicPartition;
use crate::error::{Error, ErrorKind, Result};
use crate::sync::wait;

const CANNOT_SPLIT: &str = "the batch cannot be split, as its framing does not set KEEPS_ITEMS";

/// A batch, or a piece of one, that is to be sent.
pub(super) struct Piece<F, T> {
    batch: Batch<F, T>,
    attempts: u32,
    first_sent: Option<Instant>,
    /// When it began to wait for a first send, if it has had to.
    first_held: Option<Instant>,
    /// Whether a send before the present one may have been written.
    was_in_doubt: bool,
    /// Why the last one did not succeed.
    cause: Option<Error>,
}

/// What follows a send.
pub(super) enum Sequel<F, T> {
    /// Its items have their results to get.
    Ended(Verdict<F, T>),
    Halved([Piece<F, T>; 2]),
    /// All or some go again at that time, and any others have their results to get.
    Retry(Piece<F, T>, Instant, Option<Verdict<F, T>>),
}

/// Items and their results. Giving those runs callbacks, so it is the last step of a change.
pub(super) struct Verdict<F, T>(Batch<F, T>, Results<T>);

enum Results<T> {
    All(Result<T>),
    Each(Vec<Result<T>>),
}

/// A reply that is about all of a batch or about one item.
enum Judgement<T> {
    Final(Result<T>),
    Again { cause: Error, not_before: Duration },
}

impl<F: Framing, T: Send + Sync + 'static> Verdict<F, T> {
    pub fn stream(&self) -> &TopicPartition {
        self.0.partition()
    }

    /// The first, if there is any.
    pub fn failure(&self) -> Option<&Error> {
        match &self.1 {
            Results::All(result) => result.as_ref().err(),
            Results::Each(each) => each.iter().find_map(|it| it.as_ref().err()),
        }
    }

    pub fn is_total_failure(&self) -> bool {
        matches!(self.1, Results::All(Err(_)))
    }

    pub fn give(self) {
        match self.1 {
            Results::All(Ok(outcome)) => self.0.complete(outcome),
            Results::All(Err(error)) => self.0.fail(error),
            Results::Each(each) => self.0.finish_each(each),
        }
    }
}

impl<F: Framing, T: Send + Sync + 'static> Piece<F, T> {
    pub fn new(batch: Batch<F, T>) -> Self {
        Self {
            was_in_doubt: batch.may_be_written,
            batch,
            attempts: 0,
            first_sent: None,
            first_held: None,
            cause: None,
        }
    }

    pub fn stream(&self) -> &TopicPartition {
        self.batch.partition()
    }

    /// Until when it may wait to be sent. One that has not been sent waits at least as long as the send
    /// that it is behind may take, even if the policy allows no retry.
    pub fn expiry(&mut self, policy: &Policy, now: Instant) -> Option<Instant> {
        match self.first_sent {
            Some(first) => first.checked_add(policy.retry_for),
            None => (self.first_held.get_or_insert(now))
                .checked_add(policy.retry_for.max(policy.send_timeout)),
        }
    }

    /// `None` if the framing has panicked.
    pub fn begin_send(&mut self, now: Instant) -> Option<Request<F>> {
        let wrapped = wait::isolate(|| self.batch.wrap())?;
        self.attempts += 1;
        self.first_sent.get_or_insert(now);
        self.batch.may_be_written = true;
        Some(Request {
            stream: self.stream().clone(),
            wrapped,
            item_count: self.batch.item_count(),
            attempt: self.attempts,
            framing: PhantomData,
        })
    }

    pub fn end_send(mut self, ending: Ending<T>, policy: &Policy, now: Instant) -> Sequel<F, T> {
        let count = self.batch.item_count() as usize;
        let reply = match ending {
            Ending::Panicked => return self.fail(ErrorKind::Abandoned, "the sink panicked".into()),
            Ending::InDoubt(cause) if policy.retry_in_doubt => {
                self.was_in_doubt = true;
                return self.retry(cause, Duration::ZERO, policy, now);
            }
            Ending::InDoubt(cause) => return Sequel::Ended(self.verdict(Err(cause))),
            Ending::Replied(Reply::Each(each)) if each.len() != count => {
                let message = format!(
                    "the sink answered for {} items of a batch of {count}",
                    each.len()
                );
                return self.fail(ErrorKind::Sink, message);
            }
            Ending::Replied(reply) => reply,
        };
        self.batch.may_be_written = self.was_in_doubt;
        match reply {
            Reply::Each(each) => self.end_each(each, policy, now),
            Reply::TooLarge if count > 1 => match self.batch.try_split_off(|at| at >= count / 2) {
                Some(second) => Sequel::Halved([self.batch, second].map(Self::new)),
                None => self.fail(
                    ErrorKind::RecordTooLarge,
                    format!("the sink finds it too large, and {CANNOT_SPLIT}"),
                ),
            },
            reply => match judge(reply) {
                Judgement::Final(result) => Sequel::Ended(self.verdict(result)),
                Judgement::Again { cause, not_before } => {
                    self.retry(cause, not_before, policy, now)
                }
            },
        }
    }

    fn end_each(mut self, each: Vec<Reply<T>>, policy: &Policy, now: Instant) -> Sequel<F, T> {
        let each = Vec::from_iter(each.into_iter().map(judge));
        let last_to_retry = (each.iter().filter_map(Judgement::again)).max_by_key(|(_, at)| *at);
        let Some((cause, not_before)) = last_to_retry.map(|(cause, at)| (cause.clone(), at)) else {
            return Sequel::Ended(self.verdict_for_each(each, |cause| cause.clone()));
        };
        if each.iter().all(|it| it.again().is_some()) {
            return self.retry(cause, not_before, policy, now);
        }
        let Some(at) = self.time_of_retry(not_before, policy, now) else {
            let attempts = self.attempts;
            return Sequel::Ended(self.verdict_for_each(each, |cause| given_up(cause, attempts)));
        };
        let Some(finished) = self.batch.try_split_off(|at| each[at].again().is_none()) else {
            let refusal =
                |cause: &Error| Error::new(ErrorKind::Sink, format!("{cause}, and {CANNOT_SPLIT}"));
            return Sequel::Ended(self.verdict_for_each(each, refusal));
        };
        let finals = each.into_iter().filter(|it| it.again().is_none());
        let verdict = Self::new(finished).verdict_for_each(finals, |cause| cause.clone());
        self.cause = Some(cause);
        Sequel::Retry(self, at, Some(verdict))
    }

    fn time_of_retry(
        &self,
        not_before: Duration,
        policy: &Policy,
        now: Instant,
    ) -> Option<Instant> {
        let at = now.checked_add(policy.pause_after(self.attempts).max(not_before))?;
        (at - self.first_sent? < policy.retry_for).then_some(at)
    }

    fn retry(
        mut self,
        cause: Error,
        not_before: Duration,
        policy: &Policy,
        now: Instant,
    ) -> Sequel<F, T> {
        let Some(at) = self.time_of_retry(not_before, policy, now) else {
            let error = given_up(&cause, self.attempts);
            return Sequel::Ended(self.verdict(Err(error)));
        };
        self.cause = Some(cause);
        Sequel::Retry(self, at, None)
    }

    pub fn fail(self, kind: ErrorKind, message: String) -> Sequel<F, T> {
        Sequel::Ended(self.verdict(Err(Error::new(kind, message))))
    }

    /// Fails it for the driver's own cause, and says how far it had got.
    pub fn give_up(self, why: &Error) -> Verdict<F, T> {
        let message = match &self.cause {
            _ if self.attempts == 0 && !self.was_in_doubt => format!("never sent: {why}"),
            Some(cause) => format!("{why}; its last send had failed: {}", cause.message()),
            None => why.to_string(),
        };
        self.verdict(Err(Error::new(why.kind(), message)))
    }

    fn verdict(self, result: Result<T>) -> Verdict<F, T> {
        let result = result.map_err(|error| error.with_may_be_written(self.batch.may_be_written));
        Verdict(self.batch, Results::All(result))
    }

    fn verdict_for_each(
        self,
        each: impl IntoIterator<Item = Judgement<T>>,
        not_retried: impl Fn(&Error) -> Error,
    ) -> Verdict<F, T> {
        let each = each.into_iter().map(|judgement| {
            let result = match judgement {
                Judgement::Final(result) => result,
                Judgement::Again { cause, .. } => Err(not_retried(&cause)),
            };
            result.map_err(|error| {
                let may_be_written = error.may_be_written() || self.batch.may_be_written;
                error.with_may_be_written(may_be_written)
            })
        });
        let each = Results::Each(each.collect());
        Verdict(self.batch, each)
    }
}

impl<T> Judgement<T> {
    fn again(&self) -> Option<(&Error, Duration)> {
        match self {
            Self::Again { cause, not_before } => Some((cause, *not_before)),
            Self::Final(_) => None,
        }
    }
}

fn judge<T>(reply: Reply<T>) -> Judgement<T> {
    let again = |cause: String, not_before| Judgement::Again {
        cause: Error::new(ErrorKind::Sink, cause),
        not_before,
    };
    let error = match reply {
        Reply::Done(outcome) => return Judgement::Final(Ok(outcome)),
        Reply::Retry(cause) => return again(cause, Duration::ZERO),
        Reply::RetryAfter(pause) => {
            return again(format!("the sink asks for a pause of {pause:?}"), pause);
        }
        Reply::TooLarge => Error::new(
            ErrorKind::RecordTooLarge,
            "the sink finds the item too large",
        ),
        Reply::Reject(cause) => Error::new(ErrorKind::Sink, cause),
        Reply::Each(_) => {
            let message = "the sink answered for one item with a list of answers";
            Error::new(ErrorKind::Sink, message).with_may_be_written(true)
        }
    };
    Judgement::Final(Err(error))
}

fn given_up(cause: &Error, attempts: u32) -> Error {
    let message = format!(
        "no time is left to retry after send {attempts}: {}",
        cause.message()
    );
    Error::new(ErrorKind::TimedOut, message).with_source(cause.clone())
}
