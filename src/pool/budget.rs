//! Who may have how many bytes: one word, changed with no lock.
#![forbid(unsafe_code)]

use super::account::Account;
use super::classes::capacity_of;
use crate::sync::{AtomicU64, CachePadded, Gauge, Ordering};

/// What a partition's buffer is charged beside its bytes: its batch's header, its tag, and its
/// place in a queue.
pub(crate) const BOOKKEEPING: usize = 384;
/// Far above any machine's memory, and low enough that no sum here overflows.
pub(super) const MAX_BUDGET: u64 = if usize::BITS > 32 { 1 << 56 } else { 1 << 30 };

/// A partition may hold at most this many times what it leaves free. However many partitions
/// stop draining, and before anyone notices, some memory therefore remains for the others.
const HELD_PER_FREE: usize = 4;
/// Partitions known to be stalled leave this fraction of the budget alone.
const STALLED_RESERVE_DIVISOR: usize = 8;
/// Streams known to be stalled get no memory that would take them, together, past this fraction.
const STALLED_STREAMS_DIVISOR: usize = 2;
/// In a pool that is short, a buffer is at most half of what its partition holds, so that one can
/// fill while others are sent.
const BUFFERS_PER_PARTITION: usize = 2;
/// Or it is what lets every busy partition hold this many, if that is more.
const BUFFERS_PER_BUSY_PARTITION: usize = 4;
/// However few are busy, a pool that is short has room for this many.
const MIN_BUFFERS: usize = 16;

const CLOSED: u64 = 1;
/// Whoever returns memory must serve the line.
const HAS_LINE: u64 = 2;
/// Someone in the line waits for room, and no newcomer may pass.
const IS_BLOCKED: u64 = 4;
const LENT_SHIFT: u32 = 3;

/// A request for at least `min` bytes, and for `preferred` if there is memory to spare.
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

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shortfall {
    /// The budget has no room. Later requests must wait behind this one.
    NoRoom,
    /// The account has had its share, and others may pass it. Unless the account changes, that
    /// lasts until this many bytes are free.
    OverShare { until_available: usize },
}

impl Shortfall {
    pub fn forget_threshold(&mut self) {
        if let Self::OverShare { until_available } = self {
            *until_available = 0;
        }
    }
}

/// Why a request got nothing.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Denied {
    Refused(Shortfall),
    Closed,
}

/// Whose request it is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Asker {
    Newcomer,
    /// Its turn in the line has come.
    Waiter,
}

/// What the line is doing, as far as those outside it need to know.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pressure {
    None = 0,
    /// Only partitions that have had their share are waiting.
    OverShare = HAS_LINE as isize,
    NoRoom = (HAS_LINE | IS_BLOCKED) as isize,
}

/// What is left to do after a refund.
#[derive(PartialEq)]
pub(super) enum Afterwards {
    Nothing,
    ServeLine,
    /// That was the last loan of a closed pool.
    FreeAll,
}

pub(super) struct Budget {
    pub total: usize,
    /// The bytes lent, over the flags. Every change is a read-modify-write, so a refund either sees
    /// the line's flag or comes before the line's next try. A refund's Release and a charge's
    /// Acquire show the charger the returned block and the account.
    ///
    /// Beside it, how many partitions hold memory.
    counts: CachePadded<(AtomicU64, Gauge)>,
    held_by_stalled_streams: CachePadded<Gauge>,
}

impl Budget {
    pub fn new(total: usize) -> Self {
        let counts = CachePadded::new((AtomicU64::new(0), Gauge::default()));
        let held_by_stalled_streams = CachePadded::new(Gauge::default());
        Self {
            total,
            counts,
            held_by_stalled_streams,
        }
    }

    #[inline(always)]
    fn word(&self) -> &AtomicU64 {
        &self.counts.0
    }

    #[inline]
    pub fn lent(&self) -> usize {
        lent_of(self.word().load(Ordering::Relaxed))
    }

    pub fn available(&self) -> usize {
        self.total.saturating_sub(self.lent())
    }

    /// Whether nobody waits, and half of the budget or more is free.
    #[inline]
    pub fn is_plentiful(&self) -> bool {
        let word = self.word().load(Ordering::Relaxed);
        word & (CLOSED | HAS_LINE) == 0 && lent_of(word) <= self.total / 2
    }

    /// What a buffer is charged. One as large as the budget still fits.
    #[inline(always)]
    pub fn cost(&self, account: &Account, capacity: usize) -> usize {
        (capacity + BOOKKEEPING * usize::from(account.is_partition())).min(self.total)
    }

    /// Charges the [cost](Self::cost) of a buffer, and returns its capacity.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn charge(&self, account: &Account, size: Size, asker: Asker) -> Result<usize, Denied> {
        loop {
            let word = self.word().load(Ordering::Acquire);
            if word & CLOSED != 0 {
                return Err(Denied::Closed);
            }
            if word & IS_BLOCKED != 0 && asker == Asker::Newcomer {
                return Err(Denied::Refused(Shortfall::NoRoom));
            }
            let capacity = self
                .judge(account, size, lent_of(word))
                .map_err(Denied::Refused)?;
            let cost = self.cost(account, capacity);
            let charged = word + ((cost as u64) << LENT_SHIFT);
            if (self.word())
                .compare_exchange(word, charged, Ordering::Relaxed, Ordering::Relaxed)
                .is_ok()
            {
                self.debit(account, cost);
                return Ok(capacity);
            }
        }
    }

    /// Charges for memory that is in use already, and so cannot be refused.
    pub fn overdraw(&self, account: &Account, cost: usize) {
        (self.word()).fetch_add((cost as u64) << LENT_SHIFT, Ordering::Relaxed);
        self.debit(account, cost);
    }

    #[inline(always)]
    fn debit(&self, account: &Account, cost: usize) {
        let Some(before) = account.add(cost) else {
            return;
        };
        if before.held == 0 {
            self.counts.1.add(1);
        }
        if before.is_stalled && account.is_stream() {
            self.held_by_stalled_streams.add(cost as u64);
        }
    }

    #[inline(always)]
    pub fn refund(&self, account: &Account, cost: usize) -> Afterwards {
        if let Some(before) = account.subtract(cost) {
            if before.held == cost {
                self.counts.1.subtract(1);
            }
            if before.is_stalled && account.is_stream() {
                self.held_by_stalled_streams.subtract(cost as u64);
            }
        }
        let before = (self.word()).fetch_sub((cost as u64) << LENT_SHIFT, Ordering::Release);
        match before & (CLOSED | HAS_LINE) {
            0 => Afterwards::Nothing,
            HAS_LINE => Afterwards::ServeLine,
            _ if lent_of(before) == cost => Afterwards::FreeAll,
            _ => Afterwards::Nothing,
        }
    }

    pub fn set_stalled(&self, account: &Account, stalled: bool) {
        let before = account.set_stalled(stalled);
        if account.is_stream() && before.is_stalled != stalled {
            match stalled {
                true => self.held_by_stalled_streams.add(before.held as u64),
                false => self.held_by_stalled_streams.subtract(before.held as u64),
            }
        }
    }

    /// What a stalled stream may still take. For any other account there is no such limit.
    #[inline(always)]
    pub fn room_while_stalled(&self, account: &Account) -> usize {
        if !(account.is_stream() && account.is_stalled()) {
            return usize::MAX;
        }
        // A refund may be seen before its charge.
        let held = self.held_by_stalled_streams.get().cast_signed().max(0) as usize;
        (self.total / STALLED_STREAMS_DIVISOR).saturating_sub(held)
    }

    /// Under the pool's lock, which orders these.
    pub fn change_pressure(&self, from: Pressure, to: Pressure) {
        (self.word()).fetch_xor(from as u64 ^ to as u64, Ordering::Relaxed);
    }

    /// Acquire shows the caller every block that has been refunded, for it to free.
    pub fn close(&self) {
        self.word().fetch_or(CLOSED, Ordering::Acquire);
    }

    /// The capacity that the request may have now.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn judge(&self, account: &Account, size: Size, lent: usize) -> Result<usize, Shortfall> {
        let (available, held) = (self.total.saturating_sub(lent), account.held());
        // Buffers that partitions hold only on a guess leave room for those that have filled theirs.
        let has_spare = lent <= self.total / 8 * if held == 0 { 3 } else { 4 };
        let most = match has_spare {
            true => available.saturating_sub(held / HELD_PER_FREE + BOOKKEEPING) / 3 * 2,
            false => self.fair_size(held, available),
        };
        let (quota, while_stalled) = (
            account.quota().unwrap_or(usize::MAX),
            self.room_while_stalled(account),
        );
        let room = (quota / BUFFERS_PER_PARTITION)
            .min(quota.saturating_sub(held))
            .min(while_stalled);
        let most = most.min(room.saturating_sub(BOOKKEEPING));
        // Powers of two, so that few classes are in use and blocks are recycled.
        let wanted = if size.preferred <= most {
            size.preferred
        } else {
            1 << most.max(1).ilog2()
        };
        let capacity = capacity_of(wanted.max(size.min), self.total);
        let cost = self.cost(account, capacity);
        if held > 0 && held + cost > quota {
            // Only its own refund can help, and that has it judged again.
            return Err(Shortfall::OverShare {
                until_available: usize::MAX,
            });
        }
        if cost > while_stalled {
            return Err(Shortfall::OverShare {
                until_available: available + cost - while_stalled,
            });
        }
        // A buffer that cannot be smaller is judged by what was free before it, or a few large
        // records could never use the whole pool.
        let for_share = match held == 0 || wanted <= size.min {
            true => held / HELD_PER_FREE,
            false => cost + (held + cost) / HELD_PER_FREE,
        };
        let for_reserve = match account.is_stalled() {
            true => (self.total).min(cost + self.total / STALLED_RESERVE_DIVISOR),
            false => 0,
        };
        match for_share.max(for_reserve) {
            until_available if until_available > available => {
                Err(Shortfall::OverShare { until_available })
            }
            _ if cost > available => Err(Shortfall::NoRoom),
            _ => Ok(capacity),
        }
    }

    fn fair_size(&self, held: usize, available: usize) -> usize {
        // A partition may be seen to stop before it is seen to start.
        let busy = self.counts.1.get().cast_signed().max(1) as usize;
        let equal_share = self.total / (BUFFERS_PER_BUSY_PARTITION * busy);
        // A partition with little takes a small buffer now rather than wait for a large one.
        let at_once = equal_share.min(available.saturating_sub(BOOKKEEPING) / 2);
        ((held / BUFFERS_PER_PARTITION).max(at_once)).min(self.total / MIN_BUFFERS)
    }
}

#[inline(always)]
fn lent_of(word: u64) -> usize {
    (word >> LENT_SHIFT) as usize
}
