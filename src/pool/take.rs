//! A place in the pool's line.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;

use super::budget::{Denied, Grant, Size};
use super::line::{Ticket, Turn, Waiter};
use super::{Buffer, BufferPool, closed};
use crate::error::Result;
use crate::sync::wait;

/// A buffer to come. It joins the line when first polled. Dropping it gives up its place, and
/// passes any memory already granted to the next in line.
#[must_use = "it joins the line only when polled"]
pub struct Take {
    pool: BufferPool,
    size: Size,
    ticket: Option<Ticket>,
}

impl Take {
    pub(super) fn new(pool: BufferPool, size: Size) -> Self {
        Self {
            pool,
            size,
            ticket: None,
        }
    }

    /// Blocks for the buffer.
    pub(crate) fn wait(mut self, deadline: Option<Instant>) -> Result<Buffer> {
        if let Some(result) = wait::block_until(deadline, |cx| Pin::new(&mut self).poll(cx))? {
            return result;
        }
        let ticket = self.ticket.take().expect("a pending take has a ticket");
        let last_chance = self.pool.shared().update(|state| state.leave(ticket));
        self.finish(last_chance)
    }

    fn finish(&self, result: Result<Grant, Denied>) -> Result<Buffer> {
        let grant = result.map_err(|denied| match denied {
            Denied::Closed => closed(),
            Denied::Refused(_) => self.pool.out_of_time(),
        })?;
        Ok(self.pool.buffer(grant.into_block(self.pool.budget())))
    }
}

impl Future for Take {
    type Output = Result<Buffer>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { pool, size, ticket } = &mut *self;
        pool.check_fits(*size)?;
        if ticket.is_none()
            && let Some(buffer) = pool.take_cached(*size)
        {
            return Poll::Ready(Ok(buffer));
        }
        // Cloning and dropping a waker run foreign code, so both happen outside the lock.
        let mut waker = Some(cx.waker().clone());
        let (polled, is_first_waiter) = pool.shared().update(|state| {
            let had_waiters = state.waiter_count() > 0;
            let polled = match *ticket {
                Some(ticket) => state.poll(ticket, &mut waker),
                None => match state.try_charge(pool.account(), *size) {
                    Err(Denied::Refused(refusal)) => {
                        *ticket = Some(state.enqueue(Waiter {
                            account: pool.account.clone(),
                            size: *size,
                            refusal,
                            turn: Turn::Waiting(waker.take().expect("it was just made")),
                        }));
                        Poll::Pending
                    }
                    decided => Poll::Ready(decided),
                },
            };
            (polled, !had_waiters && state.waiter_count() > 0)
        });
        if is_first_waiter {
            pool.announce_shortage();
        }
        polled.map(|result| {
            self.ticket = None;
            self.finish(result)
        })
    }
}

impl Drop for Take {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.pool.shared().update(|state| {
                if let Ok(grant) = state.leave(ticket) {
                    state.refund(self.pool.account(), grant);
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
