//! Boxes that any thread can hand over without waiting or allocating.
//!
//! A pile is only ever emptied whole, so no thread reads a box that another may own. Links are
//! addresses, as one that was read before a box was freed may equal that of a later box.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use once_cell::race::OnceNonZeroUsize;

use crate::sync::{AtomicUsize, Ordering};

const END: usize = 0;

/// A value that can be put in a list. It is aligned as `A` is.
#[repr(C)]
pub(crate) struct Link<T, A = ()> {
    alignment: [A; 0],
    pub value: T,
    /// Read only while a list owns this.
    next: usize,
}

impl<T, A> Link<T, A> {
    pub fn new(value: T) -> Box<Self> {
        Box::new(Self {
            alignment: [],
            value,
            next: END,
        })
    }
}

/// As a `OnceLock<Box<Link<T>>>`, in one word in place of two.
pub(crate) struct OnceLink<T>(
    OnceNonZeroUsize,
    PhantomData<std::sync::OnceLock<Box<Link<T>>>>,
);

impl<T> OnceLink<T> {
    #[inline(always)]
    pub fn new() -> Self {
        Self(OnceNonZeroUsize::new(), PhantomData)
    }

    #[inline(always)]
    pub fn get(&self) -> Option<&Link<T>> {
        // SAFETY: the address is that of a leaked box, the cell's load acquires what was written
        // there, and only `take` frees it.
        Some(unsafe { &*ptr::with_exposed_provenance(self.0.get()?.get()) })
    }

    /// Threads that race may each `make` one, and all but one are dropped.
    pub fn get_or_init(&self, make: impl FnOnce() -> Box<Link<T>>) -> &Link<T> {
        if self.get().is_none() {
            let link = NonNull::from(Box::leak(make()));
            if self.0.set(link.expose_provenance()).is_err() {
                // SAFETY: it came from a box, and nobody else has seen it.
                drop(unsafe { Box::from_raw(link.as_ptr()) });
            }
        }
        self.get().expect("it has been set")
    }

    #[inline(always)]
    pub fn take(&mut self) -> Option<Box<Link<T>>> {
        let address = std::mem::take(&mut self.0).get()?;
        // SAFETY: it came from a box, which this owned, and no borrow from `get` is left.
        Some(unsafe { Box::from_raw(ptr::with_exposed_provenance_mut(address.get())) })
    }
}

impl<T> Drop for OnceLink<T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.take();
    }
}

/// One thread's stack. It owns each box from the address that it holds to the end.
pub(crate) struct List<T, A = ()>(usize, PhantomData<Box<Link<T, A>>>);

impl<T, A> Default for List<T, A> {
    fn default() -> Self {
        Self(END, PhantomData)
    }
}

impl<T, A> List<T, A> {
    #[inline(always)]
    pub fn push(&mut self, mut link: Box<Link<T, A>>) {
        link.next = self.0;
        self.0 = Box::into_raw(link).expose_provenance();
    }

    #[inline(always)]
    pub fn first(&self) -> Option<&Link<T, A>> {
        // SAFETY: the address is null or came from `Box::into_raw`, and this list owns it.
        unsafe { ptr::with_exposed_provenance::<Link<T, A>>(self.0).as_ref() }
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Box<Link<T, A>>> {
        if self.0 == END {
            return None;
        }
        // SAFETY: the address came from `Box::into_raw`, and this list owns it.
        let link = unsafe { Box::<Link<T, A>>::from_raw(ptr::with_exposed_provenance_mut(self.0)) };
        self.0 = link.next;
        Some(link)
    }
}

impl<T, A> Drop for List<T, A> {
    fn drop(&mut self) {
        while self.pop().is_some() {}
    }
}

/// A [`List`] that threads share.
pub(crate) struct Pile<T, A = ()>(AtomicUsize, PhantomData<std::sync::Mutex<Link<T, A>>>);

impl<T, A> Default for Pile<T, A> {
    fn default() -> Self {
        Self(AtomicUsize::new(END), PhantomData)
    }
}

impl<T, A> Pile<T, A> {
    #[inline]
    pub fn push(&self, link: Box<Link<T, A>>) {
        let link = Box::into_raw(link);
        let (address, mut top) = (link.expose_provenance(), self.0.load(Ordering::Relaxed));
        loop {
            // SAFETY: the box is ours until the exchange succeeds.
            unsafe { (*link).next = top };
            // Release hands it to `take_all`. Later pushes continue the release sequence.
            match (self.0).compare_exchange(top, address, Ordering::Release, Ordering::Relaxed) {
                Ok(_) => return,
                Err(newer) => top = newer,
            }
        }
    }

    /// Relaxed: it is a hint for whether to take them.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.load(Ordering::Relaxed) == END
    }

    /// It may miss a push that does not happen before it.
    #[inline]
    pub fn take_all(&self) -> List<T, A> {
        match self.0.load(Ordering::Relaxed) {
            END => List::default(),
            // Acquire pairs with `push`.
            _ => List(self.0.swap(END, Ordering::Acquire), PhantomData),
        }
    }
}

impl<T, A> Drop for Pile<T, A> {
    fn drop(&mut self) {
        self.take_all();
    }
}
