//! Waiting for everything appended so far.
#![forbid(unsafe_code)]

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use super::hub::Hub;
use crate::error::{Error, ErrorKind, Result};
use crate::sync::watermark::Target;
use crate::sync::{Arc, signal, wait};

/// Resolves when every record appended before the flush began has its result, good or bad, and
/// its callback has run. The batches were made ready at the start, and go on filling until they are
/// taken. Dropping this only stops waiting.
pub struct Flush {
    hub: Arc<Hub>,
    tickets: Target,
}

impl Flush {
    pub(crate) fn begin(hub: &Arc<Hub>) -> Self {
        let tickets = Target::new(hub.tickets.begin_flush());
        if hub.tickets.is_flushing() {
            hub.signal.raise(signal::FLUSHED);
        }
        let hub = hub.clone();
        Self { hub, tickets }
    }

    /// Blocks for up to `timeout`.
    pub fn wait(mut self, timeout: Duration) -> Result<()> {
        wait::block_until(wait::deadline_after(timeout), |cx| {
            Pin::new(&mut self).poll(cx)
        })?
        .ok_or_else(|| {
            let message = format!("the flush did not finish within {timeout:?}");
            Error::new(ErrorKind::TimedOut, message)
        })
    }
}

impl Drop for Flush {
    fn drop(&mut self) {
        self.hub.tickets.flushes.withdraw(&self.tickets);
    }
}

impl Future for Flush {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Self { hub, tickets } = &mut *self;
        hub.tickets.flushes.poll(tickets, cx.waker())
    }
}

impl fmt::Debug for Flush {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Flush").finish_non_exhaustive()
    }
}
