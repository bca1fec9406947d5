//! The buffer pool: a hard byte budget, spare blocks for each thread, and waiters served in order.

mod account;
mod budget;
mod buffer;
mod free_lists;
mod home;
mod line;
mod memory;
mod shards;
mod state;
mod take;

use std::fmt;
use std::time::{Duration, Instant};

pub(crate) use budget::Size;
pub use buffer::Buffer;
pub(crate) use home::Names;
pub use take::Take;

use crate::error::{Error, ErrorKind, Result};
use crate::sync::signal::{self, Signal};
use crate::sync::{self, Arc, Gauge, POOL_SHARDS, wait};
use account::Account;
use budget::{Denied, Refusal};
use free_lists::Block;
use home::{Home, Shared};
use state::State;

/// Memory for batches. Capacity in use plus capacity kept for reuse never passes the budget.
/// While under half of it is in use, a thread gets its buffers back without taking a lock.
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
pub struct BufferPool {
    ways_in: Arc<WaysIn>,
    /// Only a partition's handle has one.
    account: Option<Arc<Account>>,
}

struct WaysIn {
    shared: Arc<Shared>,
    homes: [Arc<Home>; POOL_SHARDS],
}

/// The pool at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolStats {
    /// The most bytes that the pool ever holds.
    pub budget: usize,
    /// Bytes in buffers that have been taken and not returned.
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
    /// A pool of at most `budget` bytes, allocated as they are needed.
    pub fn new(budget: usize) -> Self {
        let names = Names {
            budget: "the pool's budget",
            wait: "the time allowed",
        };
        Self::named(budget, names)
    }

    pub(crate) fn named(budget: usize, names: Names) -> Self {
        let shared = Arc::new(Shared::new(budget, names));
        let homes = std::array::from_fn(|shard| Arc::new(Home::new(shared.clone(), shard)));
        Self {
            ways_in: Arc::new(WaysIn { shared, homes }),
            account: None,
        }
    }

    /// The most bytes that the pool ever holds.
    pub fn budget(&self) -> usize {
        self.shared().budget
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
        self.take_sized(Size::exactly(size))
    }

    /// Gives the memory kept for reuse back to the allocator. Buffers in use are not affected.
    pub fn trim(&self) {
        self.shared().update(|state| {
            state.budget.reclaim();
            state.budget.free.shrink_to(0);
        });
    }

    /// Fails every waiter and later request, and frees memory as it comes back.
    pub fn close(&self) {
        self.shared().update(State::close);
    }

    /// The pool's figures now.
    pub fn stats(&self) -> PoolStats {
        self.shared().update(|state| {
            let (in_use, cached) = state.budget.usage();
            PoolStats {
                budget: self.budget(),
                in_use,
                cached,
                waiters: state.waiter_count() + self.queued().get() as usize,
                waits: state.waits,
                refusals: state.refusals,
            }
        })
    }

    /// Tells the pool the time. It has no clock, and needs one to pass on
    /// memory granted to a future that is no longer polled. A drainer
    /// does this by itself; call it only if you use [`take_async`](Self::take_async) without one.
    pub fn tick(&self, now: Instant) {
        self.shared().update(|state| state.tick(now));
    }

    pub(crate) fn try_take_sized(&self, size: Size) -> Result<Buffer> {
        self.check_fits(size)?;
        self.take_now(size).map_err(|denied| match denied {
            Denied::Closed => closed(),
            Denied::Refused(Refusal::NoRoom) => self.refuse("undelivered batches fill"),
            Denied::Refused(Refusal::OverShare { .. }) => {
                self.refuse("this partition's undelivered batches fill its share of")
            }
        })
    }

    pub(crate) fn refuse_behind_waiters(&self) -> Error {
        self.refuse("earlier sends to this partition still wait for its share of")
    }

    fn refuse(&self, cause: &str) -> Error {
        self.shared().update(|state| state.refusals += 1);
        self.announce_shortage();
        let message = format!(
            "{cause} {}, and this call does not wait",
            self.budget_in_words()
        );
        Error::new(ErrorKind::PoolFull, message)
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
    pub(crate) fn take_spare(&self, size: Size) -> Option<Buffer> {
        self.check_fits(size).ok()?;
        self.take_now(size).ok()
    }

    pub(crate) fn take_sized(&self, size: Size) -> Take {
        Take::new(self.clone(), size)
    }

    /// For those who make requests wait their turn to count them in.
    pub(crate) fn queued(&self) -> &Gauge {
        &self.shared().queued
    }

    /// Registers an accumulator, whose `signal` is raised on every shortage.
    pub(crate) fn admit(&self, signal: Arc<Signal>) -> u64 {
        self.shared().update(|state| {
            state.next_tenant += 1;
            state.tenants.push((state.next_tenant, signal));
            state.next_tenant
        })
    }

    pub(crate) fn dismiss(&self, tenant: u64) {
        self.shared().update(|state| state.dismiss(tenant));
    }

    /// A handle for one of `tenant`'s partitions, held to a share of the budget.
    pub(crate) fn partition_share(&self, tenant: u64) -> Self {
        Self {
            ways_in: self.ways_in.clone(),
            account: Some(Arc::new(Account::new(tenant))),
        }
    }

    #[inline]
    pub(crate) fn has_waiters(&self) -> bool {
        self.shared().has_waiters()
    }

    /// Whether nobody waits, and about half of the budget or more is free.
    #[inline]
    pub(crate) fn is_plentiful(&self) -> bool {
        self.shared().shards.is_open()
    }

    /// The bytes that this handle's partition has taken.
    pub(crate) fn held(&self) -> usize {
        self.account().map_or(0, Account::held)
    }

    pub(crate) fn is_stalled(&self) -> bool {
        self.account().is_some_and(Account::is_stalled)
    }

    pub(crate) fn set_stalled(&self, stalled: bool) {
        if let Some(account) = self.account().filter(|_| self.is_stalled() != stalled) {
            self.shared().update(|state| {
                account.set_stalled(stalled);
                state.reconsider(Some(account));
            });
        }
    }

    #[inline]
    fn shared(&self) -> &Shared {
        &self.ways_in.shared
    }

    fn account(&self) -> Option<&Account> {
        self.account.as_deref()
    }

    fn home(&self) -> &Arc<Home> {
        &self.ways_in.homes[sync::own_shard()]
    }

    fn buffer(&self, block: Box<Block>) -> Buffer {
        Buffer::new(block, self.home().clone(), self.account.clone())
    }

    fn take_cached(&self, size: Size) -> Option<Buffer> {
        Some(self.buffer(self.home().lend(self.account(), size)?))
    }

    fn take_now(&self, size: Size) -> Result<Buffer, Denied> {
        if let Some(buffer) = self.take_cached(size) {
            return Ok(buffer);
        }
        let grant = (self.shared()).update(|state| state.try_charge(self.account(), size))?;
        Ok(self.buffer(grant.into_block(self.budget())))
    }

    fn announce_shortage(&self) {
        for (_, signal) in self.shared().update(|state| state.tenants.clone()) {
            signal.raise(signal::SHORTAGE);
        }
    }

    fn check_fits(&self, size: Size) -> Result<()> {
        if size.min <= self.budget() {
            return Ok(());
        }
        let message = format!(
            "{} bytes can never fit {}",
            size.min,
            self.budget_in_words()
        );
        Err(Error::new(ErrorKind::RecordTooLarge, message))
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
