//! Spare blocks by size class, taken and returned with no lock.
//!
//! A list is a stack of *tags*, which are never freed, so a thread may read the link of one that
//! another has just taken. The list's word counts its changes, so that thread's exchange then fails.
//! The links are not in the blocks, since reading one there could race with a batch's bytes.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use super::classes::class_of;
use super::memory::Memory;
use crate::record::prefetch;
use crate::sync::{
    AtomicU32, AtomicU64, Gauge, Ordering, POOL_SHARDS, ReferenceCount, Table, UnsafeCell,
};

/// Tags are numbered from one.
const END: u32 = 0;
/// Above the top tag's number. A stale exchange needs 2^32 changes between its load and itself.
const ONE_CHANGE: u64 = 1 << 32;
/// Between two shards' lists, so that they share no cache line.
const PADDING: usize = if POOL_SHARDS > 1 { 16 } else { 0 };

/// In place of a shard, for a block that is not to be kept.
const NO_SHARD: u64 = u64::MAX;

/// Memory, and the tag that will list it. It is whole words, so that it moves in registers.
///
/// Whoever takes one promises to give it to no lists but those that made it, and not to use it once
/// they are gone.
pub(super) struct Block {
    pub memory: Memory,
    tag: NonNull<Tag>,
}

// SAFETY: `Memory` is `Send` and `Sync`. The pointer stands for a `&Tag`, and a tag is `Sync`.
unsafe impl Send for Block {}
// SAFETY: the same.
unsafe impl Sync for Block {}

impl Block {
    #[inline(always)]
    fn new(memory: Memory, tag: &Tag, shard: Option<usize>) -> Self {
        let tag = NonNull::from(tag);
        let mut block = Self { memory, tag };
        block.set_shard(shard);
        block
    }

    #[inline(always)]
    fn tag(&self) -> &Tag {
        // SAFETY: a tag never moves, and its lists live, by the promise of whoever took the block.
        unsafe { self.tag.as_ref() }
    }

    /// The lists that it goes back to: its taker's, since the thread that drops it may take none.
    /// With none, it is not to be kept.
    #[inline(always)]
    pub fn shard(&self) -> Option<usize> {
        let shard = self.tag().shard.get();
        (shard != NO_SHARD).then_some(shard as usize)
    }

    #[inline(always)]
    pub fn set_shard(&mut self, shard: Option<usize>) {
        (self.tag().shard).set(shard.map_or(NO_SHARD, |shard| shard as u64));
    }

    /// A count for its owner to use.
    #[inline(always)]
    pub fn sharers(&self) -> &ReferenceCount {
        &self.tag().sharers
    }
}

struct Tag {
    number: u32,
    /// Relaxed: the list's word publishes it.
    next: AtomicU32,
    /// There is some while a list of blocks has this tag. Only the tag's owner touches it.
    memory: UnsafeCell<Option<Memory>>,
    sharers: ReferenceCount,
    /// Whatever hands the block to another thread publishes it.
    shard: Gauge,
}

// SAFETY: the cell has one owner at a time, and the lists' words hand it over.
unsafe impl Sync for Tag {}

pub(super) struct FreeLists {
    /// A stack for each shard and class: the block freed last is the likeliest to be in cache.
    lists: Box<[AtomicU64]>,
    lists_per_shard: usize,
    tags: Table<Tag>,
    /// Relaxed: it only gives out numbers.
    tag_count: AtomicU32,
    spare_tags: AtomicU64,
}

impl FreeLists {
    pub fn new(largest_block: usize) -> Self {
        let lists_per_shard = class_of(largest_block) + 1 + PADDING;
        let empty = |_| AtomicU64::new(END.into());
        Self {
            lists: (0..POOL_SHARDS * lists_per_shard).map(empty).collect(),
            lists_per_shard,
            tags: Table::new(),
            tag_count: AtomicU32::new(0),
            spare_tags: empty(0),
        }
    }

    /// Makes a block of it.
    ///
    /// # Safety
    /// The caller makes the promise of a [`Block`].
    pub unsafe fn adopt(&self, memory: Memory, shard: Option<usize>) -> Block {
        let tag = self.pop_tag(&self.spare_tags).unwrap_or_else(|| {
            let count = self.tag_count.fetch_add(1, Ordering::Relaxed);
            assert!(count < u32::MAX / 2, "a pool has at most 2^31 buffers");
            self.tags.get_or_make(count as usize, |index| Tag {
                number: index as u32 + 1,
                next: AtomicU32::new(END),
                memory: UnsafeCell::new(None),
                sharers: ReferenceCount::new(0),
                shard: Gauge::default(),
            })
        });
        Block::new(memory, tag, shard)
    }

    /// Undoes [`adopt`](Self::adopt).
    pub fn disown(&self, block: Block) -> Memory {
        push_tag(&self.spare_tags, block.tag());
        block.memory
    }

    /// # Safety
    /// The caller makes the promise of a [`Block`].
    #[inline(always)]
    pub unsafe fn pop(&self, shard: usize, capacity: usize) -> Option<Block> {
        self.pop_from(self.list(shard, capacity), shard)
    }

    #[inline(always)]
    pub fn push(&self, shard: usize, block: Block) {
        let list = self.list(shard, block.memory.len());
        // SAFETY: it is one of these lists' tags, by the promise of whoever took the block.
        let tag = unsafe { block.tag.as_ref() };
        // SAFETY: the tag is the block's, and so ours until it is pushed.
        (tag.memory).with_mut(|memory| unsafe { *memory = Some(block.memory) });
        push_tag(list, tag);
    }

    /// Takes out every block that was listed before the call.
    pub fn sweep(&self) -> Vec<Memory> {
        let blocks = |list| std::iter::from_fn(move || self.pop_from(list, 0));
        // Or threads that go on returning blocks could keep us here.
        let most = self.tag_count.load(Ordering::Relaxed) as usize;
        let all = self.lists.iter().flat_map(|list| blocks(list).take(most));
        all.map(|block| self.disown(block)).collect()
    }

    #[inline(always)]
    fn list(&self, shard: usize, capacity: usize) -> &AtomicU64 {
        &self.lists[shard * self.lists_per_shard + class_of(capacity)]
    }

    #[inline(always)]
    fn tag(&self, number: u32) -> &Tag {
        (self.tags.get(number as usize - 1)).expect("a tag is made before its number is known")
    }

    #[inline(always)]
    fn pop_from(&self, list: &AtomicU64, shard: usize) -> Option<Block> {
        let tag = self.pop_tag(list)?;
        // SAFETY: the pop made the tag ours.
        let memory = tag.memory.with_mut(|memory| unsafe { (*memory).take() });
        let memory = memory.expect("a listed tag has memory");
        Some(Block::new(memory, tag, Some(shard)))
    }

    #[inline(always)]
    fn pop_tag(&self, list: &AtomicU64) -> Option<&Tag> {
        loop {
            // Acquire pairs with `push_tag`: it shows the link, and hands over the tag and its bytes.
            let word = list.load(Ordering::Acquire);
            let top = Some(word as u32).filter(|top| *top != END)?;
            let tag = self.tag(top);
            let popped = changed(word, tag.next.load(Ordering::Relaxed));
            // Relaxed: it succeeds only if nothing has happened since the load.
            if (list.compare_exchange(word, popped, Ordering::Relaxed, Ordering::Relaxed)).is_ok() {
                if popped as u32 != END {
                    // For the next batch. It was last written by the thread that returned it.
                    prefetch::whole(self.tag(popped as u32));
                }
                return Some(tag);
            }
        }
    }
}

#[inline(always)]
fn push_tag(list: &AtomicU64, tag: &Tag) {
    let link = |word: u64| {
        tag.next.store(word as u32, Ordering::Relaxed);
        Some(changed(word, tag.number))
    };
    let _ = list.fetch_update(Ordering::Release, Ordering::Relaxed, link);
}

#[inline(always)]
fn changed(word: u64, top: u32) -> u64 {
    word.wrapping_add(ONE_CHANGE) & !(ONE_CHANGE - 1) | u64::from(top)
}
