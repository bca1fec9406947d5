//! Time limits. A blocked thread keeps its own, and one thread for the process keeps the futures'.

use std::collections::BTreeMap;
use std::sync::{Condvar, PoisonError};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use super::primitives::Mutex;
use super::{Table, fork, wait};
use crate::error::{Error, ErrorKind, Result};

/// The thread ends when it has had no alarm for this long.
const IDLE_LIMIT: Duration = Duration::from_secs(10);

/// A time, and a number of the alarm's own.
type Key = (Instant, u64);

struct TimerThread {
    alarms: Mutex<Alarms>,
    changed: Condvar,
}

#[derive(Default)]
struct Alarms {
    wakers: BTreeMap<Key, Waker>,
    last_number: u64,
    has_thread: bool,
}

impl TimerThread {
    /// A forked child has its own, as the parent's thread is gone and may have held the lock.
    fn get() -> &'static Self {
        static BY_FORK_DEPTH: Table<TimerThread> = Table::new();
        BY_FORK_DEPTH.get_or_make(fork::watch() as usize, |_| Self {
            alarms: Mutex::new(Alarms::default()),
            changed: Condvar::new(),
        })
    }

    fn set(&'static self, at: Instant, waker: Waker) -> Result<Key> {
        let mut alarms = self.alarms.lock();
        if !alarms.has_thread {
            let builder = std::thread::Builder::new().name("batchwright-timer".into());
            builder.spawn(|| self.run()).map_err(|cause| {
                let message = format!("cannot start the timer thread: {cause}");
                Error::new(ErrorKind::Abandoned, message).with_source(cause)
            })?;
            alarms.has_thread = true;
        }
        if (alarms.wakers.first_key_value()).is_none_or(|((first, _), _)| at < *first) {
            self.changed.notify_one();
        }
        alarms.last_number += 1;
        let key = (at, alarms.last_number);
        alarms.wakers.insert(key, waker);
        Ok(key)
    }

    fn run(&self) {
        let mut alarms = self.alarms.lock();
        loop {
            let (now, number) = (Instant::now(), alarms.last_number);
            let later = alarms.wakers.split_off(&(now, u64::MAX));
            let due = std::mem::replace(&mut alarms.wakers, later);
            if !due.is_empty() {
                drop(alarms);
                wait::wake_all(due.into_values());
                alarms = self.alarms.lock();
                continue;
            }
            let next = alarms.wakers.keys().next().map(|(at, _)| *at - now);
            let slept;
            (alarms, slept) = (self.changed)
                .wait_timeout(alarms, next.unwrap_or(IDLE_LIMIT))
                .unwrap_or_else(PoisonError::into_inner);
            if next.is_none() && slept.timed_out() && alarms.last_number == number {
                return alarms.has_thread = false;
            }
        }
    }
}

/// Has the timer thread wake `waker` at `at`.
pub(crate) fn wake_at(at: Instant, waker: Waker) -> Result<()> {
    TimerThread::get().set(at, waker).map(drop)
}

/// A time to wait for, under [`wait::block`] or on any executor.
pub(crate) struct Deadline {
    at: Instant,
    alarm: Option<Key>,
}

impl Deadline {
    pub fn new(at: Instant) -> Self {
        Self { at, alarm: None }
    }

    pub fn poll(&mut self, waker: &Waker) -> Poll<Result<()>> {
        if let Some(polled) = wait::poll_if_blocked(self.at, waker) {
            return polled.map(Ok);
        }
        self.cancel();
        if self.at <= Instant::now() {
            return Poll::Ready(Ok(()));
        }
        self.alarm = Some(TimerThread::get().set(self.at, waker.clone())?);
        Poll::Pending
    }

    fn cancel(&mut self) {
        if let Some(key) = self.alarm.take() {
            let _dropped_after_the_lock = TimerThread::get().alarms.lock().wakers.remove(&key);
        }
    }
}

impl Drop for Deadline {
    fn drop(&mut self) {
        self.cancel();
    }
}
