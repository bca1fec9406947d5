//! What the writers of a *striped* batch share, beside its header. `striping.rs` has the steps.
#![forbid(unsafe_code)]

use std::sync::Weak;

use super::layout::{Layout, STRIPE_HEAD};
use super::seat::Seat;
use crate::pool::{Buffer, Overdraft};
use crate::sync::{Arc, AtomicU32, CachePadded, Gauge, Mutex, Ordering, UnsafeCell};

/// The slots take an eighth of the stage's size at most.
const CELLS_PER_SLOT: u32 = 32;
const MIN_SLOTS: u32 = 4;

pub(super) struct Stripes {
    pub layout: Layout,
    /// By the seats' indexes. A thread with none claims a stripe for each append.
    pub slots: Box<[CachePadded<Slot>]>,
    /// The cells in stripes, and the records of those that have no slot. Relaxed: the count only
    /// keeps stripes apart, and seats publish it.
    claimed: CachePadded<(AtomicU32, Gauge)>,
    /// It goes with the stage, by the same rule.
    pub reserve: UnsafeCell<Option<Reserve>>,
    /// For the next batch to inherit, if its stage has this capacity too.
    spare: Weak<Spare>,
    capacity: usize,
}

/// The buffer to merge into. Each merge leaves its stage here for the next, so one serves all of a
/// partition's striped batches, and goes when the last of them is taken. Only takers lock it.
type Spare = Mutex<Buffer>;

/// What the merge will need, taken as the batch opens, since the pool may be full by then.
pub(super) struct Reserve {
    pub spare: Arc<Spare>,
    /// For the slots, and the records' order.
    pub charge: Overdraft,
}

impl Reserve {
    /// `None` if the pool lacks the memory. A new spare is taken only from a pool that has plenty.
    fn new(stage: &Buffer, previous: Option<&Stripes>, bookkeeping: usize) -> Option<Self> {
        let charge = stage.try_charge(bookkeeping)?;
        let inherited = previous
            .filter(|previous| previous.capacity == stage.capacity())
            .and_then(|previous| previous.spare.upgrade());
        match inherited.or_else(|| Some(Arc::new(Mutex::new(stage.spare_twin()?)))) {
            Some(spare) => Some(Self { spare, charge }),
            None => {
                charge.drop_without_waking();
                None
            }
        }
    }

    /// As [`Buffer::drop_without_waking`].
    pub fn drop_without_waking(self) {
        self.charge.drop_without_waking();
        if let Some(spare) = Arc::into_inner(self.spare) {
            spare.into_inner().drop_without_waking();
        }
    }
}

pub(super) struct Slot {
    /// Only the thread in that seat touches it.
    pub cursor: UnsafeCell<Cursor>,
    /// That thread alone changes it.
    pub records: Gauge,
}

/// A thread's place in its stripe. The default has no room.
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor {
    /// Its last entry's.
    pub stamp: u64,
    pub start: u32,
    pub cells: u32,
    pub at: u32,
    pub end: u32,
    pub index: u32,
    pub end_index: u32,
}

impl Stripes {
    /// With a first stripe of `cells`, which has `count` records. `None` for want of memory.
    pub fn new(
        (stage, layout): (&Buffer, Layout),
        previous: Option<&Self>,
        (cells, count): (u32, u32),
    ) -> Option<Box<Self>> {
        let slots = Seat::count().min((layout.cells / CELLS_PER_SLOT).max(MIN_SLOTS) as usize);
        let bookkeeping = size_of::<Self>()
            + slots * size_of::<CachePadded<Slot>>()
            + layout.cells as usize * size_of::<u32>();
        let reserve = Reserve::new(stage, previous, bookkeeping)?;
        let slot = |_| {
            CachePadded::new(Slot {
                cursor: UnsafeCell::new(Cursor::default()),
                records: Gauge::default(),
            })
        };
        let records = Gauge::default();
        records.set(count.into());
        Some(Box::new(Self {
            layout,
            slots: (0..slots).map(slot).collect(),
            claimed: CachePadded::new((AtomicU32::new(cells), records)),
            spare: Arc::downgrade(&reserve.spare),
            capacity: stage.capacity(),
            reserve: UnsafeCell::new(Some(reserve)),
        }))
    }

    /// A stripe of `wanted` cells, or all that are left if those are `least` or more.
    pub fn claim(&self, least: u32, wanted: u32) -> Option<Cursor> {
        let all = self.layout.cells;
        // A wrong guess fetches the line for writing. A load would fetch it, and the exchange again.
        let mut index = 0;
        let end_index = loop {
            let left = Some(all - index).filter(|left| *left >= least)?;
            let end_index = index + wanted.min(left);
            match (self.claimed.0).compare_exchange(
                index,
                end_index,
                Ordering::Relaxed,
                Ordering::Relaxed,
            ) {
                Ok(_) => break end_index,
                Err(claimed) => index = claimed,
            }
        };
        let start = self.layout.offset_of(index);
        Some(Cursor {
            stamp: 0,
            start,
            cells: end_index - index,
            at: start + STRIPE_HEAD as u32,
            end: self.layout.offset_of(end_index),
            index,
            end_index,
        })
    }

    pub fn claimed_cells(&self) -> u32 {
        self.claimed.0.load(Ordering::Relaxed)
    }

    /// The merged batch is no longer than this.
    pub fn len_bound(&self) -> usize {
        self.layout.offset_of(self.claimed_cells()) as usize
    }

    pub fn count_without_slot(&self, records: u32) {
        self.claimed.1.add(records.into());
    }

    /// It may leave out the records of writers that are inside.
    pub fn count(&self) -> u32 {
        let in_slots = self.slots.iter().map(|slot| slot.records.get());
        (self.claimed.1.get() + in_slots.sum::<u64>()) as u32
    }
}
