//! One `std::sync::Mutex` round every partition's open batch, as one would first write it.
//!
//! It is given every advantage: the pool and the checksum stay outside the lock, and it keeps no
//! queue, linger or flush state.

use std::sync::{Mutex, MutexGuard};
use std::thread;

use batchwright::pool::BufferPool;
use batchwright::{Now, Record};
use crossbeam::utils::CachePadded;

use super::private_batch::{Batch, Handle, Sticky, pool_memory};
use crate::harness::design::{Design, Step, Writer};
use crate::harness::load::Load;
use crate::harness::slice::Tally;

pub struct GlobalLock {
    /// Each partition's open batch.
    open: CachePadded<Mutex<Vec<Option<Batch>>>>,
    pool: BufferPool,
    load: Load,
}

pub struct GlobalWriter<'a> {
    shared: &'a GlobalLock,
    full: Option<Batch>,
    sticky: Sticky,
    drained: Tally,
}

impl GlobalLock {
    #[inline(always)]
    fn lock(&self) -> MutexGuard<'_, Vec<Option<Batch>>> {
        self.open.lock().expect("no writer panics")
    }
}

impl Design for GlobalLock {
    type Writer<'a> = GlobalWriter<'a>;

    fn new(load: &Load) -> Self {
        Self {
            open: CachePadded::new(Mutex::new((0..load.partitions).map(|_| None).collect())),
            pool: BufferPool::new(load.budget),
            load: load.clone(),
        }
    }

    fn writer(&self, thread: usize) -> GlobalWriter<'_> {
        GlobalWriter {
            shared: self,
            full: None,
            sticky: Sticky::new(thread, &self.load),
            drained: Tally::default(),
        }
    }

    fn flush(&self) -> Tally {
        let mut open = self.lock();
        (open.iter_mut().filter_map(Option::take))
            .map(Batch::deliver)
            .sum()
    }

    fn memory(&self) -> usize {
        pool_memory(&self.pool)
    }
}

impl GlobalWriter<'_> {
    #[cold]
    fn rotate(
        &mut self,
        at: usize,
        records: &[Record<'_>],
        now: &Now,
        mut handle: Option<&mut Option<Handle>>,
    ) -> Step {
        let mut spare = Batch::open(&self.shared.pool, &self.shared.load, &records[0]);
        let mut open = self.shared.lock();
        // The lock was released to get the buffer, so another writer may have opened a batch.
        let mut count = (open[at].as_mut())
            .map_or(0, |batch| batch.append(records, now, handle.as_deref_mut()));
        if count == 0 {
            self.full = std::mem::replace(&mut open[at], spare.take());
            match &mut open[at] {
                Some(batch) => count = batch.append(records, now, handle),
                // The pool is empty, so a part-filled batch has to go.
                None if self.full.is_none() => self.full = open.iter_mut().find_map(Option::take),
                None => {}
            }
        }
        drop(open);
        match self.full {
            Some(_) => self.sticky.move_on(),
            None if count == 0 => thread::yield_now(),
            None => {}
        }
        Step {
            count,
            must_drain: self.full.is_some(),
        }
    }
}

impl Writer for GlobalWriter<'_> {
    type Handle = Handle;

    #[inline(always)]
    fn append(
        &mut self,
        partition: Option<u32>,
        records: &[Record<'_>],
        now: &Now,
        mut handle: Option<&mut Option<Handle>>,
    ) -> Step {
        let at = partition.unwrap_or(self.sticky.partition) as usize;
        if let Some(batch) = &mut self.shared.lock()[at]
            && let count @ 1.. = batch.append(records, now, handle.as_deref_mut())
        {
            return Step {
                count,
                must_drain: false,
            };
        }
        self.rotate(at, records, now, handle)
    }

    fn drain(&mut self, _: &Now) {
        self.drained += self.full.take().map(Batch::deliver).unwrap_or_default();
    }

    #[inline(always)]
    fn offset(handle: &Handle) -> Option<i64> {
        handle.offset()
    }

    fn finish(self) -> Tally {
        self.drained
    }
}
