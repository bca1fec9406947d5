//! Counted references to a value whose memory is used again, and a place where threads swap them.
//!
//! The last reference drops the value and gives the memory back to the thread that made it, with no
//! lock, no allocator and no collector.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};

use crate::sync::pile::{Link, List, Pile};
use crate::sync::{
    self, AtomicU64, CachePadded, Gauge, Ordering, ReferenceCount, UnsafeCell, Witness,
};

/// The spare values that all threads may keep, shared out among them, and the least for each.
const SPARES_IN_ALL: u64 = 8192;
const SPARES_EACH: u64 = 32;
/// The home of a value that was made as its thread ended.
const HOMELESS: u32 = u32::MAX;

/// # Safety
/// No two threads are given the same [`Spares`] while both live.
pub(crate) unsafe trait Recycled: Send + Sync + Sized + 'static {
    /// This thread's, and how many threads have any.
    fn own_spares() -> Option<(&'static Spares<Self>, usize)>;

    /// Those that were made with this index.
    fn spares_of(thread: usize) -> Option<&'static Spares<Self>>;

    /// Is shown the memory that this thread will use next, which another may have touched last.
    fn prefetch<M>(_next_spare: &M) {}
}

#[repr(align(64))]
struct CacheLine;

type Node<T> = Link<Inner<T>, CacheLine>;

/// The count comes first, to share a cache line with whatever else in `T` is written.
#[repr(C)]
struct Inner<T> {
    count: ReferenceCount,
    /// The thread whose spare it becomes.
    home: u32,
    /// There is one while the count is above zero.
    value: MaybeUninit<T>,
    witness: Witness,
}

/// One thread's unused memory.
pub(crate) struct Spares<T> {
    thread: u32,
    /// Only that thread touches it. The number is roughly the list's length.
    own: UnsafeCell<(List<Inner<T>, CacheLine>, u64)>,
    /// From other threads, with a rough count.
    returned: CachePadded<(Pile<Inner<T>, CacheLine>, Gauge)>,
}

// SAFETY: `own` is for one thread at a time, by `Recycled`'s contract, and holds no `T`.
unsafe impl<T: Send + Sync> Sync for Spares<T> {}

impl<T: Recycled> Spares<T> {
    pub fn new(thread: usize) -> Self {
        Self {
            thread: thread as u32,
            own: UnsafeCell::new(Default::default()),
            returned: CachePadded::new(Default::default()),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn take() -> Box<Node<T>> {
        let home = T::own_spares().map(|(own, _)| own);
        let spare = home.and_then(|home| {
            // SAFETY: it is this thread's, and nothing below comes back to it.
            home.own.with_mut(|own| home.pop(unsafe { &mut *own }))
        });
        spare.unwrap_or_else(|| Self::allocate(home))
    }

    #[inline(always)]
    fn pop(&self, (list, len): &mut (List<Inner<T>, CacheLine>, u64)) -> Option<Box<Node<T>>> {
        let spare = list.pop().or_else(|| {
            let (pile, pile_len) = &*self.returned;
            (*list, *len) = (pile.take_all(), pile_len.get());
            pile_len.set(0);
            list.pop()
        });
        *len = len.saturating_sub(1);
        list.first().into_iter().for_each(T::prefetch);
        spare
    }

    #[cold]
    fn allocate(home: Option<&'static Self>) -> Box<Node<T>> {
        Link::new(Inner {
            count: ReferenceCount::new(0),
            value: MaybeUninit::uninit(),
            home: home.map_or(HOMELESS, |home| home.thread),
            witness: Witness::default(),
        })
    }

    /// Past the limit it is freed.
    #[inline]
    fn give_back(spare: Box<Node<T>>) {
        let (home, Some((own, threads))) = (spare.value.home, T::own_spares()) else {
            return;
        };
        let has_room = |len: u64| len < SPARES_EACH || len * (threads as u64) < SPARES_IN_ALL;
        if home == own.thread {
            let _freed = own.own.with_mut(|own| {
                // SAFETY: it is this thread's, and nothing here comes back to it.
                let (list, len) = unsafe { &mut *own };
                if !has_room(*len) {
                    return Some(spare);
                }
                list.push(spare);
                *len += 1;
                None
            });
        } else if home != HOMELESS
            && let Some(home) = T::spares_of(home as usize)
            && let (pile, len) = &*home.returned
            && has_room(len.get())
        {
            len.set(len.get() + 1);
            pile.push(spare);
        }
    }
}

/// As an `Arc`.
pub(crate) struct Counted<T: Recycled>(NonNull<Node<T>>);

// SAFETY: it gives only shared access, to a `T` that is `Send` and `Sync`.
unsafe impl<T: Recycled> Send for Counted<T> {}
// SAFETY: the same.
unsafe impl<T: Recycled> Sync for Counted<T> {}

impl<T: Recycled> Counted<T> {
    #[inline(always)]
    fn inner(&self) -> &Inner<T> {
        // SAFETY: our reference keeps it from being used again.
        &unsafe { self.0.as_ref() }.value
    }

    /// No other value has it while this reference lives.
    #[inline(always)]
    pub fn address(&self) -> usize {
        self.0.addr().get()
    }

    /// Drops this reference. If it is the last, `on_last` sees the value first.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn release<R>(self, on_last: impl FnOnce(&mut T) -> R) -> Option<R> {
        // SAFETY: `self` is given up.
        unsafe { release(ManuallyDrop::new(self).0, 1, on_last) }
    }
}

/// # Safety
/// The caller gives up this many references to `node`.
#[cfg_attr(not(debug_assertions), inline(always))]
unsafe fn release<T: Recycled, R>(
    node: NonNull<Node<T>>,
    references: u32,
    on_last: impl FnOnce(&mut T) -> R,
) -> Option<R> {
    // SAFETY: the references keep it alive until the subtraction.
    let count = unsafe { &(*node.as_ptr()).value.count };
    // Release: our uses come before the drop. Acquire: so do everyone else's.
    let is_last = count.fetch_sub(references, Ordering::AcqRel) == references;
    is_last.then(|| on_last(&mut Unique(node)))
}

impl<T: Recycled> Deref for Counted<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        self.inner().witness.read();
        // SAFETY: the count is above zero.
        unsafe { self.inner().value.assume_init_ref() }
    }
}

impl<T: Recycled> Clone for Counted<T> {
    #[inline(always)]
    fn clone(&self) -> Self {
        // Relaxed: we hold a reference, so this cannot be what keeps the value alive.
        if self.inner().count.fetch_add(1, Ordering::Relaxed) > u32::MAX / 2 {
            std::process::abort();
        }
        Self(self.0)
    }
}

impl<T: Recycled> Drop for Counted<T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: this reference ends here.
        unsafe { release(self.0, 1, |_| ()) };
    }
}

/// A value that nobody else can reach: not shared yet, or not any more.
pub(crate) struct Unique<T: Recycled>(NonNull<Node<T>>);

impl<T: Recycled> Unique<T> {
    /// It takes a function, so that the value is built where it will stay.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn new(make: impl FnOnce() -> T) -> Self {
        let mut node = Spares::take();
        node.value.witness.write();
        node.value.value.write(make());
        Self(NonNull::from(Box::leak(node)))
    }

    /// References for the price of a store.
    #[inline(always)]
    pub fn share<const N: usize>(self) -> [Counted<T>; N] {
        self.set_count(N as u32);
        let node = ManuallyDrop::new(self).0;
        std::array::from_fn(|_| Counted(node))
    }

    /// Relaxed: whatever hands a reference to another thread publishes it.
    #[inline(always)]
    fn set_count(&self, count: u32) {
        // SAFETY: it is ours.
        let inner = &unsafe { self.0.as_ref() }.value;
        inner.count.store(count, Ordering::Relaxed);
    }
}

impl<T: Recycled> Deref for Unique<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: it is ours.
        let inner = &unsafe { self.0.as_ref() }.value;
        // SAFETY: the value is dropped only with this.
        unsafe { inner.value.assume_init_ref() }
    }
}

impl<T: Recycled> DerefMut for Unique<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: it is ours.
        let inner = &mut unsafe { self.0.as_mut() }.value;
        inner.witness.write();
        // SAFETY: the value is dropped only with this.
        unsafe { inner.value.assume_init_mut() }
    }
}

impl<T: Recycled> Drop for Unique<T> {
    #[inline(never)]
    fn drop(&mut self) {
        // SAFETY: it came from a box, and nobody else can reach it.
        let mut node = unsafe { Box::from_raw(self.0.as_ptr()) };
        node.value.witness.write();
        // SAFETY: it has a value, which is not used again.
        unsafe { node.value.value.assume_init_drop() };
        Spares::give_back(node);
    }
}

/// In a word, the rest is a number and not an address.
const VACANT: u64 = 1;
const ONE_LOAN: u64 = 2;
const LOANS: u64 = align_of::<CacheLine>() as u64 - ONE_LOAN;

/// What an [`AtomicCounted`] is expected to hold.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Expected(u64);

impl Expected {
    #[inline(always)]
    pub fn value<T: Recycled>(value: &Counted<T>) -> Self {
        Self(value.0.as_ptr().expose_provenance() as u64)
    }

    #[inline(always)]
    pub fn vacant(number: u64) -> Self {
        Self(number << 1 | VACANT)
    }

    #[inline(always)]
    fn of(word: u64) -> Self {
        Self(if word & VACANT == 0 {
            word & !LOANS
        } else {
            word
        })
    }
}

/// Holds a [`Counted`] or, when it is vacant, a number.
///
/// A thread cannot load an address and then raise its count, since the value may go in between. So
/// the count is raised by `PREPAID` before the address is stored, and the address's low bits count
/// how many of those have been lent. One exchange then both loads the address and owns a reference.
pub(crate) struct AtomicCounted<T: Recycled, const PREPAID: u32 = 31>(
    AtomicU64,
    PhantomData<Counted<T>>,
);

impl<T: Recycled, const PREPAID: u32> AtomicCounted<T, PREPAID> {
    const REFILL: u32 = {
        assert!(PREPAID as u64 * ONE_LOAN <= LOANS);
        PREPAID.div_ceil(2)
    };

    pub fn vacant(number: u64) -> Self {
        Self(AtomicU64::new(Expected::vacant(number).0), PhantomData)
    }

    /// The value or the number, unless it is what the caller knows already.
    #[inline(always)]
    pub fn load_unless(&self, known: Option<Expected>) -> Option<Result<Counted<T>, u64>> {
        // Acquire pairs with `exchange`, for what came before a vacancy.
        let word = self.0.load(Ordering::Acquire);
        match word {
            _ if Some(Expected::of(word)) == known => None,
            _ if word & VACANT != 0 => Some(Err(word >> 1)),
            _ => Some(self.borrow(word)),
        }
    }

    #[inline]
    fn borrow(&self, mut word: u64) -> Result<Counted<T>, u64> {
        while word & VACANT == 0 {
            if loans(word) == PREPAID {
                // Every one of the last `PREPAID - REFILL` borrowers is paused before its refill.
                sync::yield_now();
                word = self.0.load(Ordering::Relaxed);
                continue;
            }
            // Acquire pairs with `exchange`, and shows the value as it was built.
            match (self.0).compare_exchange(
                word,
                word + ONE_LOAN,
                Ordering::Acquire,
                Ordering::Relaxed,
            ) {
                Ok(_) => {
                    let borrowed = Counted(node_of(word));
                    if loans(word) + 1 >= Self::REFILL {
                        self.refill(&borrowed);
                    }
                    return Ok(borrowed);
                }
                Err(newer) => word = newer,
            }
        }
        // Once more, for the ordering of that load.
        (self.load_unless(None)).expect("nothing was known")
    }

    #[cold]
    fn refill(&self, held: &Counted<T>) {
        let count = &held.inner().count;
        // Relaxed, as is the undoing: `held` keeps the count above zero.
        count.fetch_add(Self::REFILL, Ordering::Relaxed);
        let repay = |word| {
            (Expected::of(word) == Expected::value(held) && loans(word) >= Self::REFILL)
                .then(|| word - Self::REFILL as u64 * ONE_LOAN)
        };
        // Release: whoever gives these references up does so after they were counted.
        if (self
            .0
            .fetch_update(Ordering::Release, Ordering::Relaxed, repay))
        .is_err()
        {
            count.fetch_sub(Self::REFILL, Ordering::Relaxed);
        }
    }

    /// Stores `new` if it holds what is expected, and returns a reference to it.
    #[inline(always)]
    pub fn replace(&self, expected: Expected, new: Unique<T>) -> Result<Counted<T>, Unique<T>> {
        let (own, callers) = (1, 1);
        new.set_count(PREPAID + own + callers);
        // Or a panic in the old value's drop would free what has been published.
        let new = ManuallyDrop::new(new);
        match self.exchange(expected, new.0.as_ptr().expose_provenance() as u64) {
            true => Ok(Counted(new.0)),
            false => Err(ManuallyDrop::into_inner(new)),
        }
    }

    /// Stores a number if it holds what is expected.
    #[inline]
    pub fn vacate(&self, expected: Expected, number: u64) -> bool {
        self.exchange(expected, Expected::vacant(number).0)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn exchange(&self, expected: Expected, new: u64) -> bool {
        let replace = |word| (Expected::of(word) == expected).then_some(new);
        // Release pairs with the loads. Acquire pairs with the old value's store, and with `refill`.
        let outcome = self
            .0
            .fetch_update(Ordering::AcqRel, Ordering::Relaxed, replace);
        if let Ok(old) = outcome
            && old & VACANT == 0
        {
            // SAFETY: the word owned one reference, and the prepaid ones that it had not lent.
            unsafe { release(node_of::<T>(old), 1 + PREPAID - loans(old), |_| ()) };
        }
        outcome.is_ok()
    }
}

impl<T: Recycled, const PREPAID: u32> Drop for AtomicCounted<T, PREPAID> {
    fn drop(&mut self) {
        // Relaxed: we have it to ourselves.
        self.vacate(Expected::of(self.0.load(Ordering::Relaxed)), 0);
    }
}

#[inline(always)]
fn loans(word: u64) -> u32 {
    ((word & LOANS) / ONE_LOAN) as u32
}

#[inline(always)]
fn node_of<T>(word: u64) -> NonNull<Node<T>> {
    let address = ptr::with_exposed_provenance_mut((word & !LOANS) as usize);
    NonNull::new(address).expect("a word that is not vacant has an address")
}
