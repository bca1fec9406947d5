//! The segmented-lock design: a mutex round each partition's deque, as in the Java client.
#![forbid(unsafe_code)]

use std::collections::VecDeque;

use super::builder::BatchBuilder;
use super::queue::{Attempt, FILLED, Front, NotTaken, OPENED, Opening, Queue, Taken};
use super::results::Completion;
use crate::record::Record;
use crate::sync::{AppendLock, Arc};

pub struct LockedQueue(AppendLock<Batches>);

#[derive(Default)]
struct Batches {
    /// Inline, so that an append touches only the cache lines beside the lock.
    open: Option<Taken>,
    sealed: VecDeque<Taken>,
    ever_opened: u64,
    /// Records in every batch before the open one.
    ever_sealed_records: u64,
}

impl Default for LockedQueue {
    fn default() -> Self {
        Self(AppendLock::new(Batches::default()))
    }
}

impl Batches {
    #[inline(always)]
    fn join(
        &mut self,
        cache: &mut Option<Arc<Completion>>,
        records: &[Record<'_>],
        unix_ms: i64,
    ) -> Attempt {
        let Some(open) = &mut self.open else {
            return Attempt::default();
        };
        let index = open.batch.record_count();
        let count = open.batch.append(records, unix_ms) as u32;
        if count == 0 {
            self.seal();
            return Attempt {
                edges: FILLED,
                ..Attempt::default()
            };
        }
        // Once a batch, not once a record: the reference count is a contended cache line too.
        if !cache
            .as_ref()
            .is_some_and(|cached| Arc::ptr_eq(cached, &open.completion))
        {
            *cache = Some(open.completion.clone());
        }
        Attempt {
            index,
            count,
            edges: 0,
        }
    }

    #[cold]
    fn seal(&mut self) {
        if let Some(open) = self.open.take() {
            self.ever_sealed_records += u64::from(open.batch.record_count());
            self.sealed.push_back(open);
        }
    }

    fn oldest(&self) -> Option<&Taken> {
        self.sealed.front().or(self.open.as_ref())
    }
}

impl Queue for LockedQueue {
    type Cache = Option<Arc<Completion>>;
    type Cursor = ();

    #[inline(always)]
    fn join(&self, cache: &mut Self::Cache, records: &[Record<'_>], unix_ms: i64) -> Attempt {
        self.0.lock().join(cache, records, unix_ms)
    }

    fn open(
        &self,
        cache: &mut Self::Cache,
        opening: Opening,
        records: &[Record<'_>],
        unix_ms: i64,
    ) -> Attempt {
        let mut batches = self.0.lock();
        // The lock was released to get the buffer, so another writer may have opened a batch.
        let second_try = batches.join(cache, records, unix_ms);
        if second_try.count > 0 {
            // Parameters drop after locals: the unused buffer goes back with the lock released.
            return second_try;
        }
        let mut batch = BatchBuilder::new(opening.buffer, opening.limit);
        let count = batch.append(records, unix_ms) as u32;
        let is_full = batch.is_full();
        let completion = Arc::new(Completion::new(opening.partition, batches.ever_opened));
        *cache = Some(completion.clone());
        batches.ever_opened += 1;
        batches.open = Some(Taken {
            batch,
            completion,
            opened_at: opening.at,
        });
        let mut edges = second_try.edges | OPENED;
        if is_full {
            batches.seal();
            edges |= FILLED;
        }
        Attempt {
            index: 0,
            count,
            edges,
        }
    }

    #[inline(always)]
    fn completion(cache: &Self::Cache) -> &Arc<Completion> {
        cache.as_ref().expect("an append has filled the cache")
    }

    fn seal(&self) -> u64 {
        let mut batches = self.0.lock();
        batches.seal();
        batches.ever_opened
    }

    fn appended(&self) -> u64 {
        let batches = self.0.lock();
        let in_open = batches
            .open
            .as_ref()
            .map_or(0, |open| open.batch.record_count());
        batches.ever_sealed_records + u64::from(in_open)
    }

    fn front(&self, (): &mut ()) -> Option<Front> {
        let batches = self.0.lock();
        Some(Front {
            opened_at: batches.oldest()?.opened_at,
            sealed: !batches.sealed.is_empty(),
        })
    }

    fn take(&self, (): &mut (), max_bytes: usize) -> Result<Taken, NotTaken> {
        let mut batches = self.0.lock();
        if batches
            .oldest()
            .is_some_and(|oldest| oldest.batch.len > max_bytes)
        {
            return Err(NotTaken::TooLarge);
        }
        if batches.sealed.is_empty() {
            batches.seal();
        }
        Ok(batches
            .sealed
            .pop_front()
            .expect("`front` showed a batch, and only the drainer takes"))
    }
}
