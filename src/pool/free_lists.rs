//! Spare blocks by size class, taken and returned with no lock.
//!
//! A list is a stack of *tags*, which are never freed, so a thread may read the link of one that
//! another has just taken. The list's word counts its changes, so that thread's exchange then fails.
//! The links are not in the blocks, since reading one there could race with a batch's bytes.
#![allow(unsafe_code)]

use super::classes::class_of;
use super::memory::Memory;
use crate::record::prefetch;
use crate::sync::{AtomicU32, AtomicU64, Ordering, POOL_SHARDS, ReferenceCount, Table, UnsafeCell};

/// Tags are numbered from one.
const END: u32 = 0;
/// Above the top tag's number. A stale exchange needs 2^32 changes between its load and itself.
const ONE_CHANGE: u64 = 1 << 32;
/// Between two shards' lists, so that they share no cache line.
const PADDING: usize = if POOL_SHARDS > 1 { 16 } else { 0 };

/// In place of a shard, for a block that goes back to the allocator.
pub(super) const NOT_KEPT: u32 = u32::MAX;

/// Memory, and the tag that will list it. It must go back to the lists that made it.
pub(super) struct Block {
    pub memory: Memory,
    tag: u32,
    /// The lists that it goes back to: its taker's, since the thread that drops it may take none.
    /// Or [`NOT_KEPT`]. An `Option` would lend its spare values to every enum that holds a buffer, and
    /// those would then be copied in odd pieces.
    pub shard: u32,
}

struct Tag {
    /// Relaxed: the list's word publishes it.
    next: AtomicU32,
    /// There is some while a list of blocks has this tag. Only the tag's owner touches it.
    memory: UnsafeCell<Option<Memory>>,
    sharers: ReferenceCount,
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
    pub fn adopt(&self, memory: Memory, shard: u32) -> Block {
        let tag = self.pop_tag(&self.spare_tags).map(|(tag, _)| tag);
        let tag = tag.unwrap_or_else(|| {
            let count = self.tag_count.fetch_add(1, Ordering::Relaxed);
            assert!(count < u32::MAX / 2, "a pool has at most 2^31 buffers");
            self.tags.get_or_make(count as usize, |_| Tag {
                next: AtomicU32::new(END),
                memory: UnsafeCell::new(None),
                sharers: ReferenceCount::new(0),
            });
            count + 1
        });
        Block { memory, tag, shard }
    }

    /// Undoes [`adopt`](Self::adopt).
    pub fn disown(&self, block: Block) -> Memory {
        self.push_tag(&self.spare_tags, block.tag, self.tag(block.tag));
        block.memory
    }

    #[inline(always)]
    pub fn pop(&self, shard: usize, capacity: usize) -> Option<Block> {
        self.pop_from(self.list(shard, capacity), shard)
    }

    #[inline(always)]
    pub fn push(&self, shard: usize, block: Block) {
        let (list, tag) = (self.list(shard, block.memory.len()), self.tag(block.tag));
        // SAFETY: the tag is the block's, and so ours until it is pushed.
        (tag.memory).with_mut(|memory| unsafe { *memory = Some(block.memory) });
        self.push_tag(list, block.tag, tag);
    }

    /// Takes out every block that was listed before the call.
    pub fn sweep(&self) -> Vec<Memory> {
        let blocks = |list| std::iter::from_fn(move || self.pop_from(list, 0));
        // Or threads that go on returning blocks could keep us here.
        let most = self.tag_count.load(Ordering::Relaxed) as usize;
        let all = self.lists.iter().flat_map(|list| blocks(list).take(most));
        all.map(|block| self.disown(block)).collect()
    }

    /// A count for the block's owner to use.
    #[inline(always)]
    pub fn sharers(&self, block: &Block) -> &ReferenceCount {
        &self.tag(block.tag).sharers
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
        let (number, tag) = self.pop_tag(list)?;
        // SAFETY: the pop made the tag ours.
        let memory = tag.memory.with_mut(|memory| unsafe { (*memory).take() });
        Some(Block {
            memory: memory.expect("a listed tag has memory"),
            tag: number,
            shard: shard as u32,
        })
    }

    #[inline(always)]
    fn pop_tag(&self, list: &AtomicU64) -> Option<(u32, &Tag)> {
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
                return Some((top, tag));
            }
        }
    }

    #[inline(always)]
    fn push_tag(&self, list: &AtomicU64, number: u32, tag: &Tag) {
        let link = |word: u64| {
            tag.next.store(word as u32, Ordering::Relaxed);
            Some(changed(word, number))
        };
        let _ = list.fetch_update(Ordering::Release, Ordering::Relaxed, link);
    }
}

#[inline(always)]
fn changed(word: u64, top: u32) -> u64 {
    word.wrapping_add(ONE_CHANGE) & !(ONE_CHANGE - 1) | u64::from(top)
}
