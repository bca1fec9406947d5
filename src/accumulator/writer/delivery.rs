//! A handle on one record's result.
#![forbid(unsafe_code)]

use std::fmt;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use crate::accumulator::batch::Results;
use crate::accumulator::results::{Delivered, Recipient, Success};
use crate::error::{Error, ErrorKind, Result};
use crate::sync::{fork, wait};

/// The result of one accepted record, to come. Await it on any executor, [`wait`](Self::wait)
/// for it, or give it a [callback](Self::on_result).
///
/// It holds no pool memory, and dropping it does not cancel the record.
#[must_use = "this is the record's only result: read it, or use `enqueue`, which makes none"]
pub struct Delivery {
    pub(crate) completion: Results,
    /// From the lowest bit: its index, [`POSITION_SHIFT`], [`PROCESS_SHIFT`] and [`WAS_READ`]. In one word, a delivery
    /// moves in two registers; small fields would stall each copy on the stores that made them.
    /// Relaxed: all that changes while it is shared only keeps a failure from being counted twice.
    state: AtomicU64,
}

/// One more than its position among the batch's waiters, or zero.
const POSITION_SHIFT: u32 = 32;
/// Zero, or a [mark](process_mark) of the only process in which the result can come.
const PROCESS_SHIFT: u32 = 59;
const PROCESS: u64 = 15 << PROCESS_SHIFT;
const WAS_READ: u64 = 1 << 63;

#[inline(always)]
fn process_mark() -> u64 {
    u64::from(fork::depth() & 7 | 8) << PROCESS_SHIFT
}

pub(crate) fn forked() -> Error {
    let message = "the producer was made before this process was forked, and its I/O thread is in the parent: make a new producer in the child";
    Error::new(ErrorKind::Closed, message)
}

impl Delivery {
    /// For a result that comes from a thread which a forked child does not have.
    #[inline(always)]
    pub(crate) fn in_this_process(mut self) -> Self {
        *self.state.get_mut() |= process_mark();
        self
    }

    /// For the record at `index` in the same batch.
    pub(crate) fn sibling(&self, index: u32) -> Self {
        let state = (self.state.load(Ordering::Relaxed) & PROCESS | u64::from(index)).into();
        let completion = self.completion.clone();
        Self { completion, state }
    }

    #[inline]
    pub(crate) fn new(completion: Results, index: u32) -> Self {
        let state = AtomicU64::new(index.into());
        Self { completion, state }
    }

    #[inline]
    pub(crate) fn index(&self) -> u32 {
        self.state.load(Ordering::Relaxed) as u32
    }

    /// The result, if it has come.
    #[inline]
    pub fn try_result(&self) -> Option<Result<Delivered>> {
        let usual = self.completion.usual_result(self.index());
        (usual.map(Ok)).or_else(|| self.try_success().map(as_record))
    }

    pub(crate) fn try_success(&self) -> Option<Result<Success>> {
        self.read(self.completion.result(self.index()))
    }

    fn read(&self, result: Option<Result<Success>>) -> Option<Result<Success>> {
        let is_first = |_: &_| self.state.fetch_or(WAS_READ, Ordering::Relaxed) < WAS_READ;
        (result.as_ref().filter(is_first)).inspect(|result| self.completion.note_read(result));
        result
    }

    /// Blocks until the result comes. Inside a callback, which must not wait, it returns
    /// [`WouldDeadlock`](crate::ErrorKind::WouldDeadlock) instead, and the record goes on its way.
    #[inline]
    pub fn wait(mut self) -> Result<Delivered> {
        let index = *self.state.get_mut() as u32;
        match self.completion.usual_result(index) {
            Some(delivered) => Ok(delivered),
            None => as_record(self.block()),
        }
    }

    #[inline(never)]
    pub(crate) fn block(&mut self) -> Result<Success> {
        self.try_success().unwrap_or_else(|| {
            wait::block(|cx| self.poll_success(cx))
                .unwrap_or_else(|error| Err(error.with_may_be_written(true)))
        })
    }

    /// Blocks for up to `timeout`; `None` if the result is still to come. Inside a callback it
    /// does not block.
    pub fn wait_timeout(&mut self, timeout: Duration) -> Option<Result<Delivered>> {
        self.block_for(timeout).map(as_record)
    }

    pub(crate) fn block_for(&mut self, timeout: Duration) -> Option<Result<Success>> {
        wait::block_until(wait::deadline_after(timeout), |cx| self.poll_success(cx)).ok()?
    }

    pub(crate) fn poll_success(&mut self, cx: &Context<'_>) -> Poll<Result<Success>> {
        let mut waiter = Some(Recipient::Task(cx.waker().clone()));
        let result = self.result_or_wait(&mut waiter);
        self.read(result).map_or(Poll::Pending, Poll::Ready)
    }

    /// Calls `callback` with the result: on the thread that completes the batch, or here and now
    /// if that has already happened. Keep it short. A panic in it is contained, and a call in it
    /// that would wait for deliveries returns [`WouldDeadlock`](crate::ErrorKind::WouldDeadlock).
    pub fn on_result(self, callback: impl FnOnce(Result<Delivered>) + Send + 'static) {
        self.call_back(|result| callback(as_record(result)));
    }

    pub(crate) fn call_back(self, callback: impl FnOnce(Result<Success>) + Send + 'static) {
        self.leave_to(Recipient::Callback(Box::new(|completion, result| {
            completion.note_read(&result);
            callback(result);
        })));
    }

    /// The result if there is one. Otherwise `waiter` takes the place of any that it left before.
    fn result_or_wait(&mut self, waiter: &mut Option<Recipient>) -> Option<Result<Success>> {
        let (index, state) = (self.index(), self.state.get_mut());
        if ![0, process_mark()].contains(&(*state & PROCESS)) {
            return Some(Err(forked().with_may_be_written(true)));
        }
        let mut position =
            (((*state & !(WAS_READ | PROCESS)) >> POSITION_SHIFT) as u32).checked_sub(1);
        let result = self.completion.result_or_wait(index, &mut position, waiter);
        *state |= position.map_or(0, |at| u64::from(at + 1) << POSITION_SHIFT);
        result
    }

    pub(crate) fn leave_to(mut self, waiter: Recipient) {
        let mut waiter = Some(waiter);
        let result = self.result_or_wait(&mut waiter);
        if let (Some(result), Some(waiter)) = (result, waiter) {
            self.completion.tell(waiter, || result);
        }
    }
}

fn as_record(result: Result<Success>) -> Result<Delivered> {
    result.map(Success::into_record)
}

impl Future for Delivery {
    type Output = Result<Delivered>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        if let Some(delivered) = this.completion.usual_result(this.index()) {
            return Poll::Ready(Ok(delivered));
        }
        this.poll_success(cx).map(as_record)
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Delivery").field(&self.try_result()).finish()
    }
}
