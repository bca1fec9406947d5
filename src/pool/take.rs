//! A place in the pool's line.
#![forbid(unsafe_code)]

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;

use super::budget::{Denied, Size};
use super::line::WaiterId;
use super::state::Outcome;
use super::{Buffer, BufferPool, Ticking, closed};
use crate::error::Result;
use crate::sync::wait;

/// A buffer to come. It joins the line when first polled. Dropping it gives up its place, and
/// passes any memory already granted to the next in line.
#[must_use = "it joins the line only when polled"]
pub struct Take {
    pool: BufferPool,
    size: Size,
    id: Option<WaiterId>,
    ticks: Ticks,
}

enum Ticks {
    /// A thread waits for it, or an append that has the pool ticking already.
    NotNeeded,
    Needed,
    Running {
        _ticking: Ticking,
    },
}

impl Take {
    pub(super) fn new(pool: BufferPool, size: Size) -> Self {
        Self {
            pool,
            size,
            id: None,
            ticks: Ticks::NotNeeded,
        }
    }

    pub(super) fn with_ticks(mut self) -> Self {
        self.ticks = Ticks::Needed;
        self
    }

    /// Blocks for the buffer.
    pub(crate) fn wait(mut self, deadline: Option<Instant>) -> Result<Buffer> {
        if let Some(result) = wait::block_until(deadline, |cx| Pin::new(&mut self).poll(cx))? {
            return result;
        }
        let id = self.id.take().expect("a pending take has an id");
        let last_chance = self
            .pool
            .shared()
            .update(|state, budget| state.leave(budget, id));
        self.finish(last_chance)
    }

    fn finish(&self, outcome: Outcome) -> Result<Buffer> {
        let capacity = outcome.map_err(|denied| match denied {
            Denied::Closed => closed(),
            Denied::Refused(_) => self.pool.out_of_time(),
        })?;
        Ok(Buffer::new(&self.pool.0, capacity))
    }
}

impl Future for Take {
    type Output = Result<Buffer>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self {
            pool,
            size,
            id,
            ticks,
        } = &mut *self;
        pool.check_fits(*size)?;
        if id.is_none()
            && let Some(buffer) = pool.take_spare(*size)
        {
            return Poll::Ready(Ok(buffer));
        }
        if let Ticks::Needed = ticks {
            let _ticking = pool.keep_ticking()?;
            *ticks = Ticks::Running { _ticking };
        }
        // Cloning and dropping a waker run foreign code, so both happen outside the lock.
        let mut waker = cx.waker().clone();
        let (polled, is_first_waiter) = pool.shared().update(|state, budget| {
            let had_waiters = state.waiter_count() > 0;
            let polled = match *id {
                Some(id) => state.poll(budget, id, &mut waker),
                None => match state.enter(budget, (pool.0.clone(), *size), &mut waker) {
                    Ok(outcome) => Poll::Ready(outcome),
                    Err(given) => {
                        *id = Some(given);
                        Poll::Pending
                    }
                },
            };
            (polled, !had_waiters && state.waiter_count() > 0)
        });
        if is_first_waiter {
            pool.announce_shortage();
        }
        polled.map(|result| {
            self.id = None;
            if let Ticks::Running { .. } = self.ticks {
                self.ticks = Ticks::Needed;
            }
            self.finish(result)
        })
    }
}

impl Drop for Take {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            self.pool.shared().update(|state, budget| {
                if let Ok(capacity) = state.leave(budget, id) {
                    state.refund(budget, self.pool.account(), capacity);
                }
            });
        }
    }
}

impl fmt::Debug for Take {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Take")
            .field("size", &self.size.min)
            .finish_non_exhaustive()
    }
}
