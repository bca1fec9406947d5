//! Blocking on anything that can be polled, so that each wait is written once, for wakers.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use crate::error::{Error, ErrorKind, Result};
use crate::sync::{MUST_NOT_BLOCK, Parker};

impl Wake for Parker {
    fn wake(self: std::sync::Arc<Self>) {
        self.unpark();
    }
}

/// `None` if the timeout is too long for the clock to reach.
pub(crate) fn deadline_after(timeout: Duration) -> Option<Instant> {
    Instant::now().checked_add(timeout)
}

/// Polls until ready. `None` means that the deadline came first.
pub(crate) fn block_until<T>(
    deadline: Option<Instant>,
    mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>,
) -> Result<Option<T>> {
    Parker::with(|parker| {
        let waker = Waker::from(parker.clone());
        loop {
            if let Poll::Ready(value) = poll(&mut Context::from_waker(&waker)) {
                return Ok(Some(value));
            }
            if !may_block() {
                return Err(would_deadlock());
            }
            if !parker.park(deadline) {
                return Ok(None);
            }
        }
    })
}

/// Polls until ready, with no time limit.
pub(crate) fn block<T>(poll: impl FnMut(&mut Context<'_>) -> Poll<T>) -> Result<T> {
    Ok(block_until(None, poll)?.expect("there is no deadline to miss"))
}

pub(crate) fn may_block() -> bool {
    !MUST_NOT_BLOCK.with(|flag| flag.get())
}

pub(crate) fn would_deadlock() -> Error {
    Error::new(
        ErrorKind::WouldDeadlock,
        "a callback cannot wait for a result, a flush or pool memory: its own thread delivers the batches",
    )
}

/// Runs code that must neither stop nor stall deliveries. Its waits fail, and its panic, which
/// the panic hook has already reported, ends here as `None`.
pub(crate) fn isolate<T>(code: impl FnOnce() -> T) -> Option<T> {
    let outer = MUST_NOT_BLOCK.with(|flag| flag.replace(true));
    let result = catch_unwind(AssertUnwindSafe(code)).map_err(|payload| {
        // Its drop is foreign code too, and may panic in turn.
        catch_unwind(AssertUnwindSafe(|| drop(payload))).map_err(std::mem::forget)
    });
    MUST_NOT_BLOCK.with(|flag| flag.set(outer));
    result.ok()
}

thread_local! {
    /// The wakers that [`waking_afterwards`] is holding back.
    static HELD_BACK: Cell<Option<Vec<Waker>>> = const { Cell::new(None) };
}

/// With no lock held, or inside [`waking_afterwards`]: a waker is foreign code. One that panics
/// does not keep the rest asleep.
pub(crate) fn wake_all(wakers: impl IntoIterator<Item = Waker>) {
    wakers.into_iter().for_each(|waker| _ = wake(waker));
}

/// Returns `false` if it has only been held back.
pub(crate) fn wake(waker: Waker) -> bool {
    // The thread may be ending, and then holds nothing back.
    let Ok(Some(mut held_back)) = HELD_BACK.try_with(Cell::take) else {
        isolate(|| waker.wake());
        return true;
    };
    held_back.push(waker);
    HELD_BACK.set(Some(held_back));
    false
}

/// Runs `work`, which may hold a lock, and only then wakes those that it would have.
pub(crate) fn waking_afterwards<T>(work: impl FnOnce() -> T) -> T {
    struct WakeOnDrop(Option<Vec<Waker>>);

    impl Drop for WakeOnDrop {
        fn drop(&mut self) {
            let held_back = HELD_BACK.try_with(|cell| cell.replace(self.0.take()));
            wake_all(held_back.into_iter().flatten().flatten());
        }
    }

    let outer = HELD_BACK.try_with(|cell| cell.replace(Some(Vec::new())));
    let _wake = WakeOnDrop(outer.ok().flatten());
    work()
}
