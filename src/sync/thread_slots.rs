//! A value for each thread, in an object that many threads use.
#![forbid(unsafe_code)]

use crate::sync::{self, CachePadded, Table};

/// No other live thread has it.
struct ThreadIndex(usize);

impl ThreadIndex {
    fn new(index: usize) -> Self {
        Self(index)
    }
}

sync::declare_per_thread!(mod threads: ThreadIndex);

/// A thread that ends hands its value on, by Release and Acquire, to the next that starts.
pub(crate) struct ThreadSlots<T>(Table<CachePadded<T>>);

impl<T: Default> ThreadSlots<T> {
    pub fn new() -> Self {
        Self(Table::new())
    }

    /// No other live thread gets the same one from here. `None` if this thread is ending.
    #[inline(always)]
    pub fn own(&self) -> Option<&T> {
        let &ThreadIndex(index) = threads::own()?;
        Some(self.0.get(index).unwrap_or_else(|| self.make(index)))
    }

    #[cold]
    fn make(&self, index: usize) -> &CachePadded<T> {
        self.0
            .get_or_make(index, |_| CachePadded::new(T::default()))
    }

    #[cfg(feature = "producer")]
    pub fn all(&self) -> impl Iterator<Item = &T> {
        (0..threads::len()).filter_map(|index| self.0.get(index).map(|slot| &**slot))
    }
}
