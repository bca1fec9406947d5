//! The writers that each thread has lately used for appends by name.
//!
//! A writer is taken out for an append and put back afterwards, perhaps by another thread. So a cache is
//! only ever held for a few moves of pointers.
#![allow(unsafe_code)]

use super::framing::Frame;
use crate::sync::UnsafeCell;
use crate::sync::thread_slots::ThreadSlots;

/// A thread keeps twice as many writers.
const PAIRS: usize = 512;

pub(super) struct Entry<W> {
    pub writer: W,
    /// The thread's one frame, while the entry is out of the cache.
    pub frame: Option<Box<Frame>>,
    /// Where it goes back to: the hash of a stream's name, and a slot of that hash's pair.
    hash: u64,
    slot: usize,
}

/// With its entry's hash, so that a search reads no entry.
type Slot<W> = Option<(u64, Box<Entry<W>>)>;

struct Cache<W> {
    /// A name may be in either slot of its pair. A new one replaces the second, and moves to the first when
    /// it is used again, so names that are used once do not push out the busy ones.
    pairs: Vec<[Slot<W>; 2]>,
    frame: Option<Box<Frame>>,
}

struct CacheCell<W>(UnsafeCell<Cache<W>>);

impl<W> Default for CacheCell<W> {
    fn default() -> Self {
        let (pairs, frame) = (Vec::new(), None);
        Self(UnsafeCell::new(Cache { pairs, frame }))
    }
}

pub(super) struct ThreadCaches<W>(ThreadSlots<CacheCell<W>>);

// SAFETY: each cache is reached only by the thread whose own it is.
unsafe impl<W: Send> Sync for ThreadCaches<W> {}

impl<W> ThreadCaches<W> {
    pub fn new() -> Self {
        Self(ThreadSlots::new())
    }

    /// `None` if the thread is ending. `work` runs no code but this file's, and neither allocates nor frees.
    #[inline(always)]
    fn with_pair<R>(
        &self,
        hash: u64,
        work: impl FnOnce(&mut [Slot<W>; 2], &mut Option<Box<Frame>>) -> Option<R>,
    ) -> Option<R> {
        let CacheCell(cache) = self.0.own()?;
        // SAFETY: it is this thread's.
        if cache.with_mut(|cache| unsafe { (*cache).pairs.is_empty() }) {
            Self::fill(cache);
        }
        cache.with_mut(
            #[inline(always)]
            |cache| {
                // SAFETY: it is this thread's, and `work` does not come back here.
                let cache = unsafe { &mut *cache };
                work(&mut cache.pairs[hash as usize % PAIRS], &mut cache.frame)
            },
        )
    }

    /// The allocator may append, so it is not called while the cache is borrowed.
    #[cold]
    fn fill(cache: &UnsafeCell<Cache<W>>) {
        let mut pairs = Vec::from_iter(std::iter::repeat_with(Default::default).take(PAIRS));
        // SAFETY: it is this thread's cache.
        cache.with_mut(|cache| std::mem::swap(unsafe { &mut (*cache).pairs }, &mut pairs));
    }

    /// For a hash whose slot is empty.
    pub fn new_entry(&self, writer: W, hash: u64) -> Box<Entry<W>> {
        Box::new(Entry {
            writer,
            frame: self.with_pair(hash, |_, frame| frame.take()),
            hash,
            slot: 1,
        })
    }

    /// The entry that has this hash, or else the one to be replaced.
    #[inline(always)]
    pub fn take(&self, hash: u64) -> Option<Box<Entry<W>>> {
        self.with_pair(
            hash,
            #[inline(always)]
            |pair, frame| {
                let slot = match has_hash(&pair[0], hash) {
                    true => 0,
                    false => promote(pair, hash),
                };
                let (_, mut entry) = pair[slot].take()?;
                (entry.hash, entry.slot) = (hash, slot);
                std::mem::swap(&mut entry.frame, frame);
                Some(entry)
            },
        )
    }

    #[inline(always)]
    pub fn put_back(&self, mut entry: Box<Entry<W>>) {
        let displaced = self.with_pair(
            entry.hash,
            #[inline(always)]
            |pair, frame| {
                // There is a second frame only if appends have overlapped.
                let second = std::mem::replace(frame, entry.frame.take());
                Some((second, pair[entry.slot].replace((entry.hash, entry))))
            },
        );
        drop(displaced);
    }
}

#[inline(always)]
fn has_hash<W>(slot: &Slot<W>, hash: u64) -> bool {
    slot.as_ref().is_some_and(|it| it.0 == hash)
}

/// The slot for a hash that is not in the first. It is a call so that a hit is a branch, which the
/// processor guesses, and not a sum that the load of the entry waits for.
#[inline(never)]
fn promote<W>(pair: &mut [Slot<W>; 2], hash: u64) -> usize {
    if !has_hash(&pair[1], hash) {
        return 1;
    }
    pair.swap(0, 1);
    0
}
