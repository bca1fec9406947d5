//! Whether the producer still takes records, why not, and whether its I/O thread can answer.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::task::{Poll, Waker, ready};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::accumulator::host;
use crate::error::{Error, ErrorKind, Result};
use crate::sync::fork;
use crate::sync::timer::Deadline;
use crate::sync::watermark::Watermark;

/// The levels of [`Lifecycle::stage`].
const CLOSING: u64 = 1;
const STOPPED: u64 = 2;
/// No process is at this depth.
const DIVERTED: u32 = u32::MAX;
/// How often a caller whose limit has passed looks at what the I/O thread is doing.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Lifecycle {
    /// The [depth](fork::depth) of the process that has the I/O thread.
    own_depth: u32,
    /// Read by every send: that depth, or [`DIVERTED`] while closing and with `stop.on.failure`.
    /// Relaxed, as is the next: they only turn sends away early, and one that slips past is either
    /// refused by the accumulator or delivered before the I/O thread ends.
    open_at_depth: AtomicU32,
    is_closing: AtomicBool,
    state: Mutex<State>,
    stage: Watermark,
    /// Set while the I/O thread runs a callback, a handler or other code of the user's.
    pub is_in_user_code: Arc<AtomicBool>,
}

#[derive(Default)]
struct State {
    /// The answer to every later send.
    closed: Option<Error>,
    /// When a close gives up on what is undelivered.
    deadline: Option<Instant>,
    /// The last handle was dropped on the I/O thread, so that nobody waits for its end.
    is_detached: bool,
}

impl Lifecycle {
    pub fn new(diverts_all: bool) -> Self {
        let own_depth = fork::watch();
        Self {
            own_depth,
            open_at_depth: AtomicU32::new(if diverts_all { DIVERTED } else { own_depth }),
            is_closing: AtomicBool::new(false),
            state: Mutex::default(),
            stage: Watermark::default(),
            is_in_user_code: Arc::default(),
        }
    }

    /// Whether every send must take the slow path, which can refuse it.
    #[inline(always)]
    pub fn is_diverted(&self) -> bool {
        self.open_at_depth.load(Ordering::Relaxed) != fork::depth()
    }

    #[inline(always)]
    pub fn is_closing(&self) -> bool {
        self.is_closing.load(Ordering::Relaxed)
    }

    /// Before any lock is taken: in a forked child, a thread that is gone may hold it.
    #[inline]
    pub fn check_process(&self) -> Result<()> {
        match self.own_depth == fork::depth() {
            true => Ok(()),
            false => Err(host::forked()),
        }
    }

    #[inline]
    pub fn check_open(&self) -> Result<()> {
        self.check_process()?;
        match self.is_closing() {
            true => Err(self.closed_error()),
            false => Ok(()),
        }
    }

    /// Of several closes, the earliest limit holds.
    pub fn limit_close(&self, deadline: Option<Instant>) {
        let mut state = self.state.lock();
        state.deadline = state.deadline.into_iter().chain(deadline).min();
    }

    pub fn close_deadline(&self) -> Option<Instant> {
        self.state.lock().deadline
    }

    /// Returns the error that stands: a fault says more than the close that follows it.
    pub fn refuse_sends(&self, error: Error) -> Error {
        let mut state = self.state.lock();
        state.closed.take_if(|it| it.kind() == ErrorKind::Closed);
        let error = state.closed.get_or_insert(error).clone();
        self.is_closing.store(true, Ordering::Relaxed);
        self.open_at_depth.store(DIVERTED, Ordering::Relaxed);
        drop(state);
        self.stage.raise(|_, ()| CLOSING);
        error
    }

    /// Unlike [`is_closing`](Self::is_closing), this is never stale.
    pub fn refusal(&self) -> Option<Error> {
        self.state.lock().closed.clone()
    }

    pub fn closed_error(&self) -> Error {
        self.refusal().unwrap_or_else(closed)
    }

    /// What stopped the producer, if that was not a close.
    pub fn fault(&self) -> Option<Error> {
        self.refusal().filter(|it| it.kind() != ErrorKind::Closed)
    }

    pub fn detach(&self) {
        self.state.lock().is_detached = true;
    }

    pub fn is_detached(&self) -> bool {
        self.state.lock().is_detached
    }

    pub fn note_stopped(&self) {
        self.stage.raise(|_, ()| STOPPED);
    }

    /// Waits for a close to begin.
    pub async fn closing(&self) -> Error {
        self.stage.reaches(CLOSING).await;
        self.closed_error()
    }

    /// Waits for the I/O thread to end, which it should have done by `deadline`.
    pub async fn stopped(&self, deadline: Option<Instant>) -> Result<()> {
        self.within(deadline, self.stage.reaches(STOPPED)).await
    }

    /// Waits for `answer`, whose `deadline` the I/O thread keeps unless the user's code holds it up.
    pub async fn within<T>(
        &self,
        deadline: Option<Instant>,
        answer: impl Future<Output = T>,
    ) -> Result<T> {
        let (mut answer, mut overrun) = (pin!(answer), deadline.map(Overrun::new));
        std::future::poll_fn(|cx| match (answer.as_mut().poll(cx), &mut overrun) {
            (Poll::Pending, Some(overrun)) => overrun.poll(self, cx.waker()).map(Err),
            (polled, _) => polled.map(Ok),
        })
        .await
    }
}

/// Watches a limit that the I/O thread keeps. That thread knows why the time ran out, and may have a
/// disk to sync first, so it is given up on only when two looks in a row find it in the user's code.
pub(crate) struct Overrun {
    next_look: Deadline,
    was_in_user_code: bool,
}

impl Overrun {
    pub fn new(limit: Instant) -> Self {
        Self {
            next_look: Deadline::new(limit),
            was_in_user_code: false,
        }
    }

    pub fn poll(&mut self, lifecycle: &Lifecycle, waker: &Waker) -> Poll<Error> {
        loop {
            if let Err(error) = ready!(self.next_look.poll(waker)) {
                return Poll::Ready(error);
            }
            // Relaxed: it is only a sample.
            let is_in_user_code = lifecycle.is_in_user_code.load(Ordering::Relaxed);
            if std::mem::replace(&mut self.was_in_user_code, is_in_user_code) && is_in_user_code {
                let message = "the time limit passed while callbacks or handlers kept the producer's I/O thread busy";
                return Poll::Ready(Error::new(ErrorKind::TimedOut, message));
            }
            self.next_look = Deadline::new(Instant::now() + LOOK_INTERVAL);
        }
    }
}

pub(crate) fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the producer is closed")
}
