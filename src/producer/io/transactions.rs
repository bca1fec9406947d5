//! The I/O thread's side of transactions: whose turn it is, the flush before each end, and the
//! callers' time limits. The sender does the talking to the cluster.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Context;
use std::time::Instant;

use crate::accumulator::Accumulator;
use crate::error::{Error, ErrorKind};
use crate::producer::report::failures::Mark;
use crate::producer::shared::Shared;
use crate::producer::shared::transaction::{Call, Release, TransactionError, TransactionState};
use crate::sender::{Command, Fate, Phase, Progress, Sender};

pub(crate) struct TransactionTurns<A: Accumulator> {
    shared: Arc<Shared<A>>,
    /// Those that wait to begin. All get the same time, so the first is the next to run out.
    line: VecDeque<(Arc<TransactionState>, WaitingCall)>,
    /// How many have given up since the line was last swept. Each has its outcome.
    withdrawn: usize,
    current: Option<Current>,
    /// Failures before this belong to earlier transactions.
    mark: Mark,
    /// So no close will report what is left open.
    is_dropped: bool,
}

struct WaitingCall {
    promise: Release,
    until: Instant,
}

struct Current {
    transaction: Arc<TransactionState>,
    began_at: Instant,
    stage: Stage,
    waiters: VecDeque<WaitingCall>,
}

enum Stage {
    Open,
    /// Until each of its records has a result. Even for an abort: none may be left for the next.
    Flushing(End, Pin<Box<dyn Future<Output = ()> + Send>>),
    Ending(End),
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    Commit,
    Abort,
}

impl<A: Accumulator> TransactionTurns<A> {
    pub fn new(shared: Arc<Shared<A>>) -> Self {
        Self {
            shared,
            line: VecDeque::new(),
            withdrawn: 0,
            current: None,
            mark: Mark::default(),
            is_dropped: false,
        }
    }

    /// To be called between the sender's turns, after the calls that came before `is_closing` was
    /// read. Returns when it must next be called.
    pub fn advance(
        &mut self,
        is_closing: bool,
        sender: &mut Sender<A>,
        now: Instant,
    ) -> Option<Instant> {
        if is_closing
            && self
                .current
                .as_ref()
                .is_some_and(|it| matches!(it.stage, Stage::Open))
        {
            sender.transact(Command::Abort(self.shared.lifecycle.closed_error()), now);
        }
        self.move_on(sender, now);
        self.serve_line(is_closing, sender, now);
        if is_closing {
            self.limit_close(sender, now);
        }
        let of_current = self.current.as_ref().and_then(|it| it.waiters.front());
        let waiters = of_current
            .into_iter()
            .chain(self.line.front().map(|it| &it.1));
        waiters.map(|it| it.until).min()
    }

    /// A drop has no deadline. Records have their own, but an end would be repeated for ever.
    fn limit_close(&mut self, sender: &Sender<A>, now: Instant) {
        let (shared, stage) = (&self.shared, self.current.as_ref().map(|it| &it.stage));
        let has_deadline = shared.lifecycle.close_deadline().is_some();
        if !has_deadline && !matches!(stage, Some(Stage::Flushing(..))) {
            shared.begin_close(now.checked_add(shared.config.request_timeout));
        }
        self.is_dropped |= !has_deadline;
        if let Some(error) = state(sender).left_open()
            && shared.transactions.left_open.set(error.clone()).is_ok()
            && self.is_dropped
        {
            tracing::warn!("{error}");
        }
    }

    pub fn serve(
        &mut self,
        transaction: Arc<TransactionState>,
        call: Call,
        sender: &mut Sender<A>,
        now: Instant,
    ) {
        let until = now + self.shared.config.max_block;
        let current = self.current.as_mut();
        let (current, end) = match (
            call,
            current.filter(|it| Arc::ptr_eq(&it.transaction, &transaction)),
        ) {
            (Call::Begin(promise), _) => {
                return self
                    .line
                    .push_back((transaction, WaitingCall { promise, until }));
            }
            (Call::Abort, None) if transaction.has_begun.get().is_none() => {
                transaction.outcome.get_or_init(|| Ok(()));
                self.withdrawn += 1;
                // A sweep for each would take quadratic time.
                if 2 * self.withdrawn > self.line.len() {
                    self.line.retain(|it| it.0.outcome.get().is_none());
                    self.withdrawn = 0;
                }
                return;
            }
            (Call::Wait(promise), Some(current)) if transaction.outcome.get().is_none() => {
                return current.waiters.push_back(WaitingCall { promise, until });
            }
            (Call::SendRefused(cause), Some(_)) => {
                return sender.transact(Command::Abort(cause), now);
            }
            (Call::Commit(offsets), Some(current)) => {
                sender.transact(Command::SendOffsets(offsets), now);
                (current, End::Commit)
            }
            (Call::Abort, Some(current)) if matches!(current.stage, Stage::Open) => {
                let cause = Error::new(ErrorKind::Aborted, "the program aborted or dropped it");
                sender.transact(Command::Abort(cause), now);
                (current, End::Abort)
            }
            _ => return,
        };
        let shared = self.shared.clone();
        current.stage = Stage::Flushing(end, Box::pin(async move { shared.flush().await }));
    }

    /// Takes the current transaction as far as it can go.
    fn move_on(&mut self, sender: &mut Sender<A>, now: Instant) {
        let (shared, Some(current)) = (&self.shared, &mut self.current) else {
            return;
        };
        if let Some(cause) = state(sender)
            .cause()
            .filter(|_| shared.pending.has_parked())
        {
            shared.pending.fail(None, cause, &shared.ledger);
        }
        if let Stage::Flushing(end, flush) = &mut current.stage
            && (flush
                .as_mut()
                .poll(&mut Context::from_waker(shared.inbox.waker())))
            .is_ready()
        {
            let (report, mark) = shared.ledger.report(&self.mark);
            match report.failures.into_iter().next() {
                Some(failure) => sender.transact(Command::Abort(failure.error), now),
                None if *end == End::Commit => sender.transact(Command::Commit, now),
                None => {}
            }
            (current.stage, self.mark) = (Stage::Ending(*end), mark);
        }

        let (state, transaction) = (state(sender), &current.transaction);
        let failure = state.cause().map(|cause| failure(state, cause));
        if let Some(failure) = &failure {
            transaction.failure.get_or_init(|| failure.clone());
        }
        // An abort is seen through, as it may show that the producer is fenced.
        let is_at_rest = matches!(state.phase(), Phase::Ready | Phase::Fenced | Phase::Failed);
        let outcome = match (&current.stage, state.fate()) {
            (Stage::Ending(_), Fate::Committed) => Some(Ok(())),
            (Stage::Ending(End::Abort), _) if state.phase() == Phase::Ready => Some(Ok(())),
            (Stage::Ending(_), Fate::Unknown) => failure.clone().map(Err),
            (Stage::Ending(_), Fate::Aborted) if is_at_rest => failure.clone().map(Err),
            _ => None,
        };
        if let Some(outcome) = outcome {
            transaction.outcome.get_or_init(|| outcome);
            return self.current = None;
        }
        while let Some(waiter) = pop_if(&mut current.waiters, |it| it.until <= now) {
            match (&current.stage, &failure) {
                (Stage::Flushing(End::Commit, _) | Stage::Ending(End::Commit), Some(failure)) => {
                    transaction.outcome.get_or_init(|| Err(failure.clone()));
                }
                (Stage::Flushing(..), _) => {
                    let cause = Error::new(ErrorKind::TimedOut, "records have no result yet");
                    waiter.promise.answer(late(shared, &cause));
                }
                _ => waiter
                    .promise
                    .answer(late(shared, &sender.transaction_trouble())),
            }
        }
    }

    fn serve_line(&mut self, is_closing: bool, sender: &mut Sender<A>, now: Instant) {
        let closed =
            is_closing.then(|| TransactionError::Fatal(self.shared.lifecycle.closed_error()));
        if let Some(refusal) = halt(state(sender)).or(closed) {
            return (self.line.drain(..)).for_each(|(_, it)| it.promise.answer(refusal.clone()));
        }
        while pop_if(&mut self.line, |it| it.0.outcome.get().is_some()).is_some() {}
        if self.current.is_none()
            && state(sender).phase() == Phase::Ready
            && let Some((transaction, _released)) = self.line.pop_front()
        {
            sender.transact(Command::Begin, now);
            transaction.has_begun.get_or_init(|| ());
            self.current = Some(Current {
                transaction,
                began_at: now,
                stage: Stage::Open,
                waiters: VecDeque::new(),
            });
        }
        while let Some((_, waiter)) = pop_if(&mut self.line, |it| it.1.until <= now) {
            waiter.promise.answer(self.why_no_turn(sender, now));
        }
    }

    fn why_no_turn(&self, sender: &Sender<A>, now: Instant) -> TransactionError {
        let timeout = state(sender).config().timeout;
        let cause = match self.current.as_ref().map(|it| (&it.stage, it.began_at)) {
            // Its turn cannot be taken away: a send of its own could still join the next one.
            Some((Stage::Open, began_at)) if now - began_at > timeout => {
                let message = format!(
                    "the program has held the transaction before it for longer than \
                     transaction.timeout.ms={}, and must end or drop that first",
                    timeout.as_millis()
                );
                let (cause, ending) = (Error::new(ErrorKind::TimedOut, message), None);
                return TransactionError::Stuck { cause, ending };
            }
            Some((Stage::Open | Stage::Flushing(..), _)) => Error::new(
                ErrorKind::TimedOut,
                "the transaction before it has not ended",
            ),
            _ => sender.transaction_trouble(),
        };
        late(&self.shared, &cause)
    }
}

fn pop_if<T>(line: &mut VecDeque<T>, is_due: impl Fn(&T) -> bool) -> Option<T> {
    line.front().is_some_and(is_due).then(|| line.pop_front())?
}

fn state<A: Accumulator>(sender: &Sender<A>) -> &Progress {
    sender.transactions().expect("it has a transactional id")
}

fn halt(state: &Progress) -> Option<TransactionError> {
    let fault = state.fault()?.clone();
    Some(match state.phase() {
        Phase::Fenced => TransactionError::Fenced(fault),
        _ => TransactionError::Fatal(fault),
    })
}

fn failure(state: &Progress, cause: &Error) -> TransactionError {
    match (state.fate(), cause.kind()) {
        (Fate::Unknown, _) => TransactionError::Unknown(cause.clone()),
        (_, ErrorKind::Closed) => TransactionError::Fatal(cause.clone()),
        _ => halt(state).unwrap_or_else(|| TransactionError::Abort(cause.clone())),
    }
}

fn late<A>(shared: &Shared<A>, cause: &Error) -> TransactionError {
    let limit = shared.config.max_block;
    let message = format!("max.block.ms ({limit:?}) has passed: {}", cause.message());
    TransactionError::Retry(cause.with_message(message))
}

impl<A: Accumulator> Drop for TransactionTurns<A> {
    /// After a close, or a panic that leaves the sender's state in doubt.
    fn drop(&mut self) {
        let error = self.shared.lifecycle.closed_error();
        if let Some(Current {
            transaction, stage, ..
        }) = &self.current
        {
            let failure = match (transaction.failure.get(), stage) {
                (None, Stage::Ending(End::Commit)) => TransactionError::Unknown(error.clone()),
                _ => TransactionError::Fatal(error.clone()),
            };
            transaction.outcome.get_or_init(|| Err(failure));
            if error.kind() != ErrorKind::Closed {
                self.shared
                    .transactions
                    .left_open
                    .get_or_init(|| error.clone());
            }
        }
    }
}
