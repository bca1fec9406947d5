//! Blocking on anything that can be polled, so that each wait is written once, for wakers.

use std::cell::{Cell, OnceCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use crate::error::{Error, ErrorKind, Result};
use crate::sync::{BLOCKED, Blocked, MUST_NOT_BLOCK, Parker};

/// How long a future that has been woken keeps its turn without being polled.
pub(crate) const GRACE: Duration = Duration::from_secs(1);
/// Once one has been this slow, all that wait with it are woken, so that their graces run together.
pub(crate) const ROLL_CALL_AFTER: Duration = Duration::from_millis(100);

/// What a call does when it cannot go ahead at once.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wait {
    Never,
    Block,
    Async,
}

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
    block(|cx| match poll(cx) {
        Poll::Ready(value) => Poll::Ready(Some(value)),
        Poll::Pending => (deadline.and_then(|at| poll_if_blocked(at, cx.waker())))
            .map_or(Poll::Pending, |passed| passed.map(|()| None)),
    })
}

/// Polls until ready. The thread itself keeps the time for any [`Deadline`](super::timer::Deadline).
pub(crate) fn block<T>(mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>) -> Result<T> {
    Parker::with(|parker| {
        let waker = Waker::from(parker.clone());
        let mut blocked = Blocked {
            waker: waker.data().addr(),
            ..Blocked::NOT
        };
        loop {
            let outer = RestoreBlocked(BLOCKED.with(|it| it.replace(blocked)));
            if let Poll::Ready(value) = poll(&mut Context::from_waker(&waker)) {
                return Ok(value);
            }
            let next = BLOCKED.with(|it| it.get().next);
            drop(outer);
            if !may_block() {
                return Err(would_deadlock());
            }
            if !parker.park(next) {
                blocked.reached = next;
            }
        }
    })
}

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> Result<T> {
    let mut future = std::pin::pin!(future);
    block(|cx| future.as_mut().poll(cx))
}

/// One wait can be inside another's poll.
struct RestoreBlocked(Blocked);

impl Drop for RestoreBlocked {
    fn drop(&mut self) {
        BLOCKED.with(|it| it.set(self.0));
    }
}

/// Whether `at` has come, if `waker` is that of a thread in [`block`], which then wakes by that time.
pub(super) fn poll_if_blocked(at: Instant, waker: &Waker) -> Option<Poll<()>> {
    let blocked = BLOCKED.with(Cell::get);
    (blocked.waker == waker.data().addr()).then(|| {
        if blocked.reached >= Some(at) {
            return Poll::Ready(());
        }
        let next = Some(blocked.next.map_or(at, |next| next.min(at)));
        BLOCKED.with(|it| it.set(Blocked { next, ..blocked }));
        Poll::Pending
    })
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
    let was_isolated = show_isolated(true);
    let result = catch_unwind(AssertUnwindSafe(code)).map_err(|payload| {
        // Its drop is foreign code too, and may panic in turn.
        catch_unwind(AssertUnwindSafe(|| drop(payload))).map_err(std::mem::forget)
    });
    show_isolated(was_isolated);
    MUST_NOT_BLOCK.with(|flag| flag.set(outer));
    result.ok()
}

/// From now on, `flag` is set whenever this thread is inside [`isolate`].
pub(crate) fn show_isolation_in(flag: std::sync::Arc<AtomicBool>) {
    IS_ISOLATED.with(|own| _ = own.set(flag));
}

/// Returns what it showed before. Relaxed: only this thread stores, and others only take samples.
fn show_isolated(is_isolated: bool) -> bool {
    let replace = |flag: &std::sync::Arc<AtomicBool>| {
        let before = flag.load(Ordering::Relaxed);
        flag.store(is_isolated, Ordering::Relaxed);
        before
    };
    IS_ISOLATED.try_with(|own| own.get().is_some_and(replace)) == Ok(true)
}

thread_local! {
    static IS_ISOLATED: OnceCell<std::sync::Arc<AtomicBool>> = const { OnceCell::new() };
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
