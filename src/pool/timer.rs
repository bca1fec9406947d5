//! Keeps the time for the futures that wait on one pool.
#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use crate::error::Result;

/// How often the time is told while a future waits.
const TICK: Duration = Duration::from_millis(10);

/// The clock for the time limits of a [pool's](super::BufferPool::with_timer) async waits, and for the lingers
/// and the driver of a [`Batcher`](crate::accumulator::framed::Batcher) on that pool.
///
/// ```
/// use std::{task::Waker, time::Instant};
///
/// /// Tokio's clock, which tests can pause.
/// struct Tokio(tokio::runtime::Handle);
///
/// impl batchwright::pool::Timer for Tokio {
///     fn now(&self) -> Instant {
///         let _runtime = self.0.enter();
///         tokio::time::Instant::now().into_std()
///     }
///
///     fn wake_at(&self, at: Instant, waker: Waker) {
///         self.0.spawn(async move {
///             tokio::time::sleep_until(at.into()).await;
///             waker.wake();
///         });
///     }
/// }
/// ```
pub trait Timer: Send + Sync + 'static {
    /// The time now.
    fn now(&self) -> Instant;

    /// Wakes `waker` once it is `at`, and not within this call. None is ever cancelled.
    fn wake_at(&self, at: Instant, waker: Waker);
}

/// What a [`Ticker`] tells the time.
pub(super) trait Ticked: Send + Sync {
    fn ticker(&self) -> &Ticker;
    fn tick(&self, now: Instant);
}

const ALARM_IS_SET: usize = 1;
const ONE_FUTURE: usize = 2;

pub(super) struct Ticker {
    /// Or else the process's timer thread.
    timer: Option<Box<dyn Timer>>,
    /// Relaxed: the word's own order is all that is needed.
    word: AtomicUsize,
}

impl Ticker {
    pub fn new(timer: Option<Box<dyn Timer>>) -> Self {
        let word = AtomicUsize::new(0);
        Self { timer, word }
    }

    pub fn now(&self) -> Instant {
        self.timer.as_ref().map_or_else(Instant::now, |it| it.now())
    }

    pub fn wake_at(&self, at: Instant, waker: Waker) -> Result<()> {
        match &self.timer {
            Some(timer) => timer.wake_at(at, waker),
            None => crate::sync::wake_at(at, waker)?,
        }
        Ok(())
    }

    fn set_alarm(&self, pool: Weak<dyn Ticked>) -> Result<()> {
        (self.wake_at(self.now() + TICK, Arc::new(Alarm(pool)).into()))
            .inspect_err(|_| _ = self.word.fetch_and(!ALARM_IS_SET, Ordering::Relaxed))
    }
}

/// While one lives, its pool and the pool's accumulators are told the time.
pub(crate) struct Ticking(Arc<dyn Ticked>);

impl Ticking {
    pub(super) fn begin(pool: Arc<dyn Ticked>) -> Result<Self> {
        let (ticking, add) = (Self(pool), |word| Some((word + ONE_FUTURE) | ALARM_IS_SET));
        let ticker = ticking.0.ticker();
        let before = (ticker.word).fetch_update(Ordering::Relaxed, Ordering::Relaxed, add);
        if before.is_ok_and(|word| word & ALARM_IS_SET == 0) {
            ticker.set_alarm(Arc::downgrade(&ticking.0))?;
        }
        Ok(ticking)
    }
}

impl Drop for Ticking {
    fn drop(&mut self) {
        (self.0.ticker().word).fetch_sub(ONE_FUTURE, Ordering::Relaxed);
    }
}

struct Alarm(Weak<dyn Ticked>);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        let Some(pool) = self.0.upgrade() else { return };
        let (ticker, relaxed) = (pool.ticker(), Ordering::Relaxed);
        if (ticker
            .word
            .compare_exchange(ALARM_IS_SET, 0, relaxed, relaxed))
        .is_err()
        {
            pool.tick(ticker.now());
            // Only starting the timer thread can fail, and this is that thread.
            let _ = ticker.set_alarm(self.0.clone());
        }
    }
}
