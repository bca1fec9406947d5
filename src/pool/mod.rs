//! The buffer pool: a hard byte budget, one reservation of memory, and waiters served in order.

mod account;
mod blocks;
mod budget;
mod buffer;
mod classes;
mod free_lists;
mod gaps;
mod line;
mod memory;
mod quota;
mod shared;
mod state;
mod take;
mod timer;

use std::fmt;
use std::time::{Duration, Instant};

pub(crate) use budget::{BOOKKEEPING, Size};
pub use buffer::Buffer;
pub(crate) use buffer::{Overdraft, SharedBuffer};
pub(crate) use quota::Obstacle;
pub(crate) use shared::{Listener, Names};
pub use take::Take;
pub(crate) use timer::Ticking;
pub use timer::Timer;

use crate::error::{Error, ErrorKind, Result};
use crate::sync::{Arc, Gauge, wait};
use account::Account;
use budget::{Asker, Denied, MAX_BUDGET, Shortfall};
use shared::{Handle, Shared};
use state::State;
use timer::{Ticked, Ticker};

/// Memory for batches. Capacity in use plus capacity kept for reuse never passes the budget, which
/// also pays for a few hundred bytes of bookkeeping for each of an accumulator's batches. A buffer
/// of a size that has been used before is taken and returned with no lock and no system call.
///
/// Clones share the pool, so several accumulators can share one budget.
///
/// ```
/// use batchwright::{ErrorKind, pool::BufferPool};
///
/// let pool = BufferPool::new(4096);
/// let buffer = pool.try_take(4096)?;
/// assert_eq!(pool.try_take(128).unwrap_err().kind(), ErrorKind::PoolFull);
/// drop(buffer);
/// assert_eq!(pool.stats().in_use, 0);
/// # Ok::<(), batchwright::Error>(())
/// ```
#[derive(Clone)]
pub struct BufferPool(Arc<Handle>);

/// The pool at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolStats {
    /// The most bytes that the pool ever holds.
    pub budget: usize,
    /// Bytes in buffers that have been taken and not returned, with their batches' bookkeeping.
    pub in_use: usize,
    /// Bytes kept for reuse.
    pub cached: usize,
    /// Requests waiting now.
    pub waiters: usize,
    /// Requests that have had to wait.
    pub waits: u64,
    /// Requests refused because they could not wait.
    pub refusals: u64,
}

impl BufferPool {
    /// A pool of at most `budget` bytes, whose pages are touched only as they are needed.
    ///
    /// The first future that has to wait for memory starts one timer thread for the process, which
    /// ends when it has been idle for ten seconds.
    pub fn new(budget: usize) -> Self {
        Self::named(budget, Names::PLAIN, None)
    }

    /// As [`new`](Self::new), but `timer` keeps the time for the futures, and no thread is started.
    pub fn with_timer(budget: usize, timer: impl Timer) -> Self {
        Self::named(budget, Names::PLAIN, Some(Box::new(timer)))
    }

    pub(crate) fn named(budget: usize, names: Names, timer: Option<Box<dyn Timer>>) -> Self {
        let budget = (budget as u64).min(MAX_BUDGET) as usize;
        Self(Arc::new(Handle {
            shared: Arc::new(Shared::new(budget, names, Ticker::new(timer))),
            account: Account::new(None),
        }))
    }

    /// The most bytes that the pool ever holds.
    pub fn budget(&self) -> usize {
        self.shared().budget.total
    }

    /// A buffer of at least `size` bytes, at once or not at all. It never passes a waiter.
    pub fn try_take(&self, size: usize) -> Result<Buffer> {
        self.try_take_sized(Size::exactly(size))
    }

    /// A buffer of at least `size` bytes, waiting in line for up to `timeout`.
    pub fn take(&self, size: usize, timeout: Duration) -> Result<Buffer> {
        let size = Size::exactly(size);
        match self.take_spare(size) {
            Some(buffer) => Ok(buffer),
            None => self.take_sized(size).wait(wait::deadline_after(timeout)),
        }
    }

    /// A buffer of at least `size` bytes, once its turn comes.
    pub fn take_async(&self, size: usize) -> Take {
        self.take_sized(Size::exactly(size)).with_ticks()
    }

    /// Gives the memory kept for reuse back to the system. Buffers in use are not affected.
    pub fn trim(&self) {
        self.shared().blocks.trim();
    }

    /// Fails every waiter and later request. It frees the memory kept for reuse now, and the rest
    /// once every buffer is back.
    pub fn close(&self) {
        self.shared().update(State::close);
        self.trim();
    }

    /// The pool's figures now.
    pub fn stats(&self) -> PoolStats {
        let shared = self.shared();
        let (waiters, waits) = shared.update(|state, _| (state.waiter_count(), state.waits));
        let in_use = shared.budget.lent();
        PoolStats {
            budget: self.budget(),
            in_use,
            cached: shared.blocks.bytes().saturating_sub(in_use),
            waiters: waiters + self.queued().get() as usize,
            waits,
            refusals: shared.figures.refusals.get(),
        }
    }

    /// Applies the time limits of the futures that wait, as if it were `now`. The pool's [`Timer`]
    /// does this by itself; call it to test on a clock of your own.
    pub fn tick(&self, now: Instant) {
        self.shared().tick(now);
    }

    /// By the clock of its futures' time limits.
    pub(crate) fn now(&self) -> Instant {
        self.shared().ticker().now()
    }

    /// Has its timer wake `waker` at `at`.
    pub(crate) fn wake_at(&self, at: Instant, waker: std::task::Waker) -> Result<()> {
        self.shared().ticker().wake_at(at, waker)
    }

    /// For a future that begins to wait.
    pub(crate) fn keep_ticking(&self) -> Result<Ticking> {
        Ticking::begin(self.0.shared.clone())
    }

    #[inline(always)]
    pub(crate) fn try_take_sized(&self, size: Size) -> Result<Buffer> {
        self.check_fits(size)?;
        let refusals = &self.shared().refusals;
        self.take_now(size).map_err(|denied| match denied {
            Denied::Closed => closed(),
            Denied::Refused(Shortfall::NoRoom) => self.refuse(&refusals.no_room),
            Denied::Refused(Shortfall::OverShare { .. }) => self.refuse(&refusals.over_share),
        })
    }

    pub(crate) fn refuse_behind_waiters(&self) -> Error {
        self.refuse(&self.shared().refusals.behind_waiters)
    }

    #[cold]
    fn refuse(&self, error: &Error) -> Error {
        self.shared().figures.refusals.add(1);
        self.announce_shortage();
        error.clone()
    }

    /// Has the drainers make every batch ready.
    pub(crate) fn announce_shortage(&self) {
        self.shared().announce_shortage();
    }

    /// For a drainer that hears of a shortage.
    pub(crate) fn serve_if_due(&self) {
        self.shared().serve_if_due();
    }

    pub(crate) fn out_of_time(&self) -> Error {
        let message = format!(
            "undelivered batches fill {} or this partition's share of it, and no room came in {}",
            self.budget_in_words(),
            self.shared().names.wait
        );
        Error::new(ErrorKind::PoolFull, message)
    }

    pub(crate) fn budget_in_words(&self) -> String {
        format!("{} ({} bytes)", self.shared().names.budget, self.budget())
    }

    /// For a caller with another way forward: a refusal is no shortage.
    #[inline(always)]
    pub(crate) fn take_spare(&self, size: Size) -> Option<Buffer> {
        (size.min <= self.budget()).then(|| self.take_now(size).ok())?
    }

    pub(crate) fn take_sized(&self, size: Size) -> Take {
        Take::new(self.clone(), size)
    }

    /// For those who make requests wait their turn to count them in.
    pub(crate) fn queued(&self) -> &Gauge {
        &self.shared().figures.queued
    }

    /// Registers an accumulator, which hears of every shortage and tick.
    pub(crate) fn admit(&self, listener: Arc<dyn Listener>) -> u64 {
        self.shared().update(|state, _| {
            let accumulator = state.admit();
            self.edit_listeners(|all| all.push((accumulator, listener)));
            accumulator
        })
    }

    pub(crate) fn dismiss(&self, accumulator: u64) {
        self.shared().update(|state, budget| {
            state.dismiss(budget, accumulator);
            self.edit_listeners(|all| all.retain(|(other, _)| *other != accumulator));
        });
    }

    /// The caller holds the pool's lock.
    fn edit_listeners(&self, edit: impl FnOnce(&mut Vec<(u64, Arc<dyn Listener>)>)) {
        let mut listeners = Vec::clone(&self.shared().listeners.load_full());
        edit(&mut listeners);
        self.shared().listeners.store(Arc::new(listeners));
    }

    /// A handle for one of an accumulator's partitions, held to a share of the budget.
    pub(crate) fn partition_share(&self, accumulator: u64) -> Self {
        Self(Arc::new(Handle {
            shared: self.0.shared.clone(),
            account: Account::new(Some(accumulator)),
        }))
    }

    #[inline]
    pub(crate) fn has_waiters(&self) -> bool {
        self.shared().has_waiters()
    }

    /// Whether nobody waits, and half of the budget or more is free.
    #[inline]
    pub(crate) fn is_plentiful(&self) -> bool {
        self.shared().budget.is_plentiful()
    }

    /// The bytes that this handle's partition has been charged.
    pub(crate) fn held(&self) -> usize {
        self.account().held()
    }

    pub(crate) fn is_stalled(&self) -> bool {
        self.account().is_stalled()
    }

    pub(crate) fn set_stalled(&self, stalled: bool) {
        if self.is_stalled() != stalled {
            self.shared().update(|state, budget| {
                budget.set_stalled(self.account(), stalled);
                match self.account().is_stream() {
                    true => state.reconsider_all(budget),
                    false => state.reconsider(budget, self.account()),
                }
            });
        }
    }

    #[inline(always)]
    fn shared(&self) -> &Shared {
        &self.0.shared
    }

    #[inline(always)]
    fn account(&self) -> &Account {
        &self.0.account
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn take_now(&self, size: Size) -> Result<Buffer, Denied> {
        let capacity = (self.shared().budget).charge(self.account(), size, Asker::Newcomer)?;
        Ok(Buffer::new(&self.0, capacity))
    }

    #[inline(always)]
    fn check_fits(&self, size: Size) -> Result<()> {
        match size.min <= self.budget() {
            true => Ok(()),
            false => Err(self.too_large(size.min)),
        }
    }

    #[cold]
    fn too_large(&self, size: usize) -> Error {
        let message = format!("{size} bytes can never fit {}", self.budget_in_words());
        Error::new(ErrorKind::RecordTooLarge, message)
    }
}

fn closed() -> Error {
    Error::new(ErrorKind::Closed, "closed: no more records are accepted")
}

impl fmt::Debug for BufferPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BufferPool").field(&self.stats()).finish()
    }
}
