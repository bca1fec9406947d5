//! Who may have how many bytes: the budget's arithmetic, under the pool's lock.

use super::account::Account;
use super::free_lists::{Block, FreeLists, capacity_of};
use super::shards::Shards;
use crate::sync::Arc;

/// A partition may hold at most this many times what it leaves free. However many partitions
/// stop draining, and before anyone notices, some memory therefore remains for the others.
const HELD_PER_FREE: usize = 4;
/// Partitions known to be stalled leave this fraction of the budget alone.
const STALLED_RESERVE_DIVISOR: usize = 8;
/// A buffer is sized so that every busy partition could hold two: one to fill, and one to send.
const BUFFERS_PER_PARTITION: usize = 2;
/// Its first is half as large, since while partitions are arriving, the later ones are not counted yet.
const FIRST_BUFFERS_PER_PARTITION: usize = 4;
/// However few are busy, the budget is this many buffers, so that several can be in flight.
const MIN_BUFFERS: usize = 16;
/// A block is larger than was asked for by no more than this fraction of the budget.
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

    pub(super) fn full_capacity(self, total: usize) -> usize {
        capacity_of(self.preferred.max(self.min), total)
    }

    /// What it gets of `total` bytes among `busy` partitions, with `available` of them not lent.
    pub(super) fn fair_capacity(
        self,
        account: Option<&Account>,
        (total, available): (usize, usize),
        busy: usize,
    ) -> usize {
        let (each, most) = match account.map_or(0, Account::held) {
            // A partition with nothing takes a small buffer now rather than wait for a large one.
            0 => (FIRST_BUFFERS_PER_PARTITION, available / 2),
            _ => (BUFFERS_PER_PARTITION, total),
        };
        let fair = most.min(total / (each * busy).max(MIN_BUFFERS));
        let wanted = if self.preferred <= fair {
            self.preferred
        } else {
            // Powers of two, so that few classes are in use and blocks are recycled.
            1 << fair.max(1).ilog2()
        };
        capacity_of(wanted.max(self.min), total)
    }
}

/// Bytes charged to an account, with a recycled block if there was one.
pub(super) struct Grant {
    capacity: usize,
    block: Option<Box<Block>>,
}

impl Grant {
    /// Called with no lock held, since it may allocate.
    pub fn into_block(self, budget: usize) -> Box<Block> {
        (self.block).unwrap_or_else(|| Block::allocate(self.capacity, budget))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Refusal {
    /// The budget has no room. Later requests must wait behind this one.
    NoRoom,
    /// The account has had its share, and others may pass it. Unless the account changes, that
    /// lasts until this many bytes are free.
    OverShare { until_available: usize },
}

impl Refusal {
    pub fn forget_threshold(&mut self) {
        if let Self::OverShare { until_available } = self {
            *until_available = 0;
        }
    }
}

/// Why a request got nothing.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Denied {
    Refused(Refusal),
    Closed,
}

pub(super) struct Budget {
    total: usize,
    /// In buffers, in grants and in the shards.
    lent: usize,
    pub free: FreeLists,
    shards: Arc<Shards>,
}

impl Budget {
    pub fn new(total: usize, shards: Arc<Shards>) -> Self {
        Self {
            total,
            lent: 0,
            free: FreeLists::default(),
            shards,
        }
    }

    pub fn available(&self) -> usize {
        self.total - self.lent
    }

    /// The bytes in use, and those kept for later.
    pub fn usage(&self) -> (usize, usize) {
        let in_shards = self.shards.bytes().min(self.lent);
        (self.lent - in_shards, self.free.bytes() + in_shards)
    }

    pub fn charge(&mut self, account: Option<&Account>, size: Size) -> Result<Grant, Refusal> {
        let mut capacity = self.capacity_for(account, size);
        if self.shards.is_open() && self.lent.saturating_add(capacity) > self.total / 2 {
            self.close_shards();
            capacity = self.capacity_for(account, size);
        }
        let until_available = account.map_or(0, |account| self.needs(account, size, capacity));
        if until_available > self.available() {
            return Err(Refusal::OverShare { until_available });
        }
        if capacity > self.available() {
            return Err(Refusal::NoRoom);
        }
        self.lent += capacity;
        self.shards.get(0).debit(account, capacity);
        let block = self.free.pop(capacity);
        if block.is_none() {
            self.free.shrink_to(self.available());
        }
        Ok(Grant { capacity, block })
    }

    /// How many bytes must be free for a buffer of `capacity` to be within the account's share.
    fn needs(&self, account: &Account, size: Size, capacity: usize) -> usize {
        let held = account.held();
        // A buffer that cannot be smaller is judged by what was free before it, or a few large
        // records could never use the whole pool.
        let for_share = if held == 0 || capacity <= capacity_of(size.min, self.total) {
            held / HELD_PER_FREE
        } else {
            capacity + (held + capacity) / HELD_PER_FREE
        };
        let for_reserve = match account.is_stalled() {
            true => self
                .total
                .min(capacity + self.total / STALLED_RESERVE_DIVISOR),
            false => 0,
        };
        for_share.max(for_reserve)
    }

    /// Takes back a grant that never became a buffer.
    pub fn refund(&mut self, account: Option<&Account>, grant: Grant) {
        self.shards.get(0).credit(account, grant.capacity);
        match grant.block {
            Some(block) => self.keep(block),
            None => self.lent -= grant.capacity,
        }
    }

    /// Takes back a block that no account is charged for any more.
    pub fn keep(&mut self, block: Box<Block>) {
        self.lent -= block.capacity();
        self.free.push(block);
    }

    /// Moves the shards' blocks to the free lists.
    pub fn reclaim(&mut self) {
        let shards = self.shards.clone();
        shards.sweep().for_each(|block| self.keep(block));
    }

    pub fn close_shards(&mut self) {
        self.shards.set_open(false);
        self.reclaim();
    }

    /// Well below the level at which they close, as each closing visits every slot.
    pub fn open_shards_if_plentiful(&mut self) {
        if !self.shards.is_open() && self.lent <= self.total / 8 * 3 {
            self.shards.set_open(true);
        }
    }

    fn capacity_for(&self, account: Option<&Account>, size: Size) -> usize {
        let room = (self.total, self.available());
        let capacity = size.fair_capacity(account, room, self.shards.busy_partitions());
        if account.is_none() || self.free.bytes() + capacity <= self.available() {
            return capacity;
        }
        // The whole budget is allocated, so a batch takes a somewhat larger free block rather than
        // have that traded for a new one. A smaller one would keep its partition from growing.
        let most = capacity + capacity.min(self.total / OVERSIZE_DIVISOR);
        self.free.smallest_in(capacity..=most).unwrap_or(capacity)
    }
}
