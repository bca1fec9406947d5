//! What the reference designs are built from: the library's encoder and pool, and the cheapest
//! result handle that works.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use batchwright::accumulator::BatchBuilder;
use batchwright::pool::BufferPool;
use batchwright::record::Stamp;
use batchwright::{Now, Record};

use crate::harness::load::Load;
use crate::harness::slice::Tally;

const PENDING: i64 = -1;

pub struct Batch {
    builder: BatchBuilder,
    /// Made only if someone asks for a result. The number is the whole message, so Relaxed.
    base_offset: Option<Arc<AtomicI64>>,
}

pub struct Handle(Arc<AtomicI64>, u32);

impl Handle {
    #[inline(always)]
    pub fn offset(&self) -> Option<i64> {
        let base = self.0.load(Ordering::Relaxed);
        (base != PENDING).then(|| base + i64::from(self.1))
    }
}

impl Batch {
    /// An empty batch with room for `first`, unless the pool is empty.
    pub fn open(pool: &BufferPool, load: &Load, first: &Record<'_>) -> Option<Self> {
        let size = load.buffer_for(first);
        Some(Self {
            builder: BatchBuilder::new(pool.try_take(size).ok()?, size),
            base_offset: None,
        })
    }

    #[inline(always)]
    pub fn append(
        &mut self,
        records: &[Record<'_>],
        now: &Now,
        handle: Option<&mut Option<Handle>>,
    ) -> usize {
        let index = self.builder.record_count();
        let count = self.builder.append(records, now.unix_ms);
        if let (Some(handle), 1..) = (handle, count) {
            let base = (self.base_offset).get_or_insert_with(|| Arc::new(PENDING.into()));
            *handle = Some(Handle(base.clone(), index));
        }
        count
    }

    /// Checksums it, acknowledges it and recycles its buffer.
    pub fn deliver(self) -> Tally {
        let tally = Tally::batch_of(self.builder.record_count());
        black_box(self.builder.finish(Stamp::NONE));
        if let Some(base) = self.base_offset {
            base.store(0, Ordering::Relaxed);
        }
        tally
    }
}

pub fn pool_memory(pool: &BufferPool) -> usize {
    let stats = pool.stats();
    stats.in_use + stats.cached
}

/// Where a reference's writer sends keyless records: each thread goes round its own partitions.
pub struct Sticky {
    pub partition: u32,
    stride: u32,
    count: u32,
}

impl Sticky {
    pub fn new(thread: usize, load: &Load) -> Self {
        Self {
            partition: thread as u32 % load.partitions,
            stride: load.threads as u32,
            count: load.partitions,
        }
    }

    pub fn move_on(&mut self) {
        self.partition = (self.partition + self.stride) % self.count;
    }
}
