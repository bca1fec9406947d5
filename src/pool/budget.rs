//! Who may have how many bytes: the budget's arithmetic, under the pool's lock.

use super::free_lists::{Block, FreeLists, round_up};
use crate::sync::{AtomicBool, AtomicUsize, Ordering};

/// A partition may hold at most this many times what it leaves free. However many partitions
/// stop draining, and before anyone notices, some memory therefore remains for the others.
const HELD_PER_FREE: usize = 4;
/// Partitions known to be stalled leave this fraction of the budget alone.
const STALLED_RESERVE_DIVISOR: usize = 8;
/// A buffer is sized so that every busy partition could hold this many.
const BUFFERS_PER_PARTITION: usize = 4;
/// A batch gets a larger block than it asked for only if that is under this fraction of the budget.
const OVERSIZE_DIVISOR: usize = 64;

/// A request for at least `min` bytes, and for `preferred` if memory is plentiful.
#[derive(Clone, Copy)]
pub(crate) struct Size {
    pub min: usize,
    pub preferred: usize,
}

impl Size {
    pub fn exactly(size: usize) -> Self {
        Self {
            min: size,
            preferred: size,
        }
    }
}

/// What one holder has taken. The atomics change only under the pool's lock, which orders them;
/// readers outside it use them as hints. Hence Relaxed throughout.
pub(super) struct Account {
    /// For a partition, its accumulator. Only partitions are held to a share.
    pub tenant: Option<u64>,
    pub held: AtomicUsize,
    pub stalled: AtomicBool,
}

impl Account {
    pub fn new(tenant: Option<u64>) -> Self {
        Self {
            tenant,
            held: AtomicUsize::new(0),
            stalled: AtomicBool::new(false),
        }
    }

    /// Tells it from every other account alive.
    pub fn id(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

/// Bytes charged to an account, with a recycled block if there was one.
pub(super) struct Grant {
    pub capacity: usize,
    pub block: Option<Block>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Refusal {
    /// The budget has no room. Later requests must wait behind this one.
    NoRoom,
    /// The account has had its share. Other accounts may pass it.
    OverShare,
}

pub(super) struct Budget {
    pub total: usize,
    pub in_use: usize,
    pub free: FreeLists,
    busy_partitions: usize,
}

impl Budget {
    pub fn new(total: usize) -> Self {
        Self {
            total,
            in_use: 0,
            free: FreeLists::default(),
            busy_partitions: 0,
        }
    }

    pub fn charge(&mut self, account: &Account, size: Size) -> Result<Grant, Refusal> {
        let held = account.held.load(Ordering::Relaxed);
        let available = self.total - self.in_use;
        let mut capacity = self.capacity_for(size, held, available);
        if account.tenant.is_some() && self.free.bytes() + capacity > available {
            capacity = self.nearest_free(capacity, size.min).unwrap_or(capacity);
        }
        let left = available.saturating_sub(capacity);
        if account.tenant.is_some() {
            // A buffer that cannot be smaller is judged by what was free before it, or a few
            // large records could never use the whole pool.
            let over_share = if capacity <= round_up(size.min) {
                held / HELD_PER_FREE > available
            } else {
                held > 0 && (held + capacity) / HELD_PER_FREE > left
            };
            let in_reserve = self.in_use > 0 && left < self.total / STALLED_RESERVE_DIVISOR;
            if over_share || (in_reserve && account.stalled.load(Ordering::Relaxed)) {
                return Err(Refusal::OverShare);
            }
        }
        if capacity > available {
            return Err(Refusal::NoRoom);
        }
        self.in_use += capacity;
        self.busy_partitions += usize::from(account.tenant.is_some() && held == 0);
        account.held.store(held + capacity, Ordering::Relaxed);
        let block = self.free.pop(capacity);
        if block.is_none() {
            self.free.shrink_to(left);
        }
        Ok(Grant { capacity, block })
    }

    pub fn refund(&mut self, account: &Account, grant: Grant) {
        let held = account.held.load(Ordering::Relaxed) - grant.capacity;
        account.held.store(held, Ordering::Relaxed);
        self.busy_partitions -= usize::from(account.tenant.is_some() && held == 0);
        self.in_use -= grant.capacity;
        if let Some(block) = grant.block {
            self.free.push(block);
        }
    }

    /// Once the whole budget is allocated, a batch makes do with a free block of about its size.
    /// Trading blocks for others at every change of size would fragment the heap.
    fn nearest_free(&self, capacity: usize, min: usize) -> Option<usize> {
        let most = capacity.max(self.total / OVERSIZE_DIVISOR);
        let near = [
            capacity,
            capacity / 2,
            capacity.saturating_mul(2),
            capacity / 4,
        ];
        near.into_iter()
            .find(|&near| (min..=most).contains(&near) && self.free.has(near))
    }

    fn capacity_for(&self, size: Size, held: usize, available: usize) -> usize {
        let mut fair = self.total / (BUFFERS_PER_PARTITION * self.busy_partitions.max(4));
        if held == 0 {
            // A partition with nothing takes a small buffer now rather than wait for a large one.
            fair = fair.min(available / 2);
        }
        let wanted = if size.preferred <= fair {
            size.preferred
        } else {
            // Powers of two, so that few classes are in use and blocks are recycled.
            1 << fair.max(1).ilog2()
        };
        round_up(wanted.max(size.min)).min(self.total)
    }
}
