//! The CAS design: writers claim bytes in a shared batch, and any of them can open the next.
//!
//! A partition is a pointer to its newest batch, and each batch links to the one before. A batch
//! is replaced only once sealed, so a writer's stale cached batch simply refuses the claim.

mod shared_batch;
pub(crate) mod state_word;

use std::time::Instant;

use super::builder::BatchBuilder;
use super::queue::{Attempt, FILLED, Front, NotTaken, OPENED, Opening, Queue, Taken};
use super::results::Completion;
use crate::record::Record;
use crate::sync::{self, Arc, ArcSwapOption, Mutex};
use shared_batch::SharedBatch;

pub struct CasQueue {
    newest: ArcSwapOption<Node>,
}

/// In this order the state word has a cache line of the node on either side, so it shares no line
/// with another allocation. Aligning the node would do that too, by the allocator's slow path.
#[repr(C)]
pub struct Node {
    completion: Arc<Completion>,
    opened_at: Instant,
    number: u64,
    records_before: u64,
    /// Only the drainer takes this lock, once, to cut the link.
    previous: Mutex<Option<Arc<Node>>>,
    batch: SharedBatch,
}

#[derive(Default)]
pub struct Cursor {
    /// Unlinked and not yet taken, newest first.
    unlinked: Vec<Arc<Node>>,
    ever_unlinked: u64,
}

impl Node {
    fn records_through(&self) -> u64 {
        self.records_before + u64::from(self.batch.state().count())
    }
}

impl Drop for Node {
    /// Unlinks in a loop: dropping a long backlog recursively would overflow the stack.
    fn drop(&mut self) {
        let mut link = self.previous.get_mut().take();
        while let Some(mut node) = link.and_then(Arc::into_inner) {
            link = node.previous.get_mut().take();
        }
    }
}

impl Default for CasQueue {
    fn default() -> Self {
        Self {
            newest: ArcSwapOption::empty(),
        }
    }
}

impl CasQueue {
    /// Follows `newest` until a batch takes a record. Otherwise `cache` is left holding the
    /// newest batch, which is sealed.
    #[cold]
    fn join_newest(
        &self,
        cache: &mut Option<Arc<Node>>,
        records: &[Record<'_>],
        unix_ms: i64,
        mut edges: u8,
    ) -> Attempt {
        while let Some(newest) = self.newest.load_full() {
            if cache
                .as_ref()
                .is_some_and(|refused| Arc::ptr_eq(refused, &newest))
            {
                break;
            }
            let attempt = cache.insert(newest).batch.append(records, unix_ms);
            edges |= attempt.edges;
            if attempt.count > 0 {
                return Attempt { edges, ..attempt };
            }
        }
        Attempt {
            edges,
            ..Attempt::default()
        }
    }
}

impl Queue for CasQueue {
    type Cache = Option<Arc<Node>>;
    type Cursor = Cursor;

    #[inline(always)]
    fn join_cached(
        &self,
        cache: &mut Self::Cache,
        records: &[Record<'_>],
        unix_ms: i64,
    ) -> Attempt {
        match cache {
            Some(cached) => cached.batch.append(records, unix_ms),
            None => Attempt::default(),
        }
    }

    fn join(&self, cache: &mut Self::Cache, records: &[Record<'_>], unix_ms: i64) -> Attempt {
        let attempt = self.join_cached(cache, records, unix_ms);
        if attempt.count > 0 {
            return attempt;
        }
        self.join_newest(cache, records, unix_ms, attempt.edges)
    }

    fn open(
        &self,
        cache: &mut Self::Cache,
        opening: Opening,
        records: &[Record<'_>],
        unix_ms: i64,
    ) -> Attempt {
        let mut spare = opening.buffer;
        let mut edges = 0;
        loop {
            let attempt = self.join(cache, records, unix_ms);
            edges |= attempt.edges;
            if attempt.count > 0 {
                return Attempt { edges, ..attempt };
            }
            // The successor is built in private with the records already in it, so publishing
            // it is the append, and no batch is ever empty.
            let mut batch = BatchBuilder::new(spare, opening.limit);
            let count = batch.append(records, unix_ms) as u32;
            let born_full = if batch.is_full() { FILLED } else { 0 };
            let number = cache.as_ref().map_or(0, |sealed| sealed.number + 1);
            let successor = Arc::new(Node {
                batch: SharedBatch::new(batch),
                completion: Arc::new(Completion::new(opening.partition, number)),
                opened_at: opening.at,
                number,
                records_before: cache.as_ref().map_or(0, |sealed| sealed.records_through()),
                previous: Mutex::new(cache.clone()),
            });
            if sync::replace_if_same(&self.newest, cache, successor.clone()) {
                *cache = Some(successor);
                let edges = edges | OPENED | born_full;
                return Attempt {
                    index: 0,
                    count,
                    edges,
                };
            }
            successor.batch.seal();
            spare = successor
                .batch
                .take()
                .expect("nobody else saw the losing batch")
                .buffer;
        }
    }

    #[inline(always)]
    fn completion(cache: &Self::Cache) -> &Arc<Completion> {
        &cache
            .as_ref()
            .expect("an append has filled the cache")
            .completion
    }

    fn seal(&self) -> u64 {
        self.newest.load_full().map_or(0, |newest| {
            newest.batch.seal();
            newest.number + 1
        })
    }

    fn appended(&self) -> u64 {
        self.newest
            .load_full()
            .map_or(0, |newest| newest.records_through())
    }

    fn front(&self, cursor: &mut Cursor) -> Option<Front> {
        if cursor.unlinked.is_empty() {
            let mut link = self.newest.load_full();
            while let Some(node) = link.filter(|node| node.number >= cursor.ever_unlinked) {
                link = node.previous.lock().take();
                cursor.unlinked.push(node);
            }
            cursor.ever_unlinked += cursor.unlinked.len() as u64;
        }
        let oldest = cursor.unlinked.last()?;
        let state = oldest.batch.state();
        (!state.is_sealed() || state.writers() == 0).then_some(Front {
            opened_at: oldest.opened_at,
            sealed: state.is_sealed(),
        })
    }

    fn take(&self, cursor: &mut Cursor, max_bytes: usize) -> Result<Taken, NotTaken> {
        let oldest = cursor
            .unlinked
            .last()
            .expect("`front` showed a batch, and only the drainer takes");
        let mut state = oldest.batch.state();
        if !state.is_sealed() && state.bytes() <= max_bytes {
            oldest.batch.seal();
            // It may have grown before the seal.
            state = oldest.batch.state();
        }
        if state.bytes() > max_bytes {
            return Err(NotTaken::TooLarge);
        }
        let taken = Taken {
            batch: oldest.batch.take().ok_or(NotTaken::WriterInside)?,
            completion: oldest.completion.clone(),
            opened_at: oldest.opened_at,
        };
        cursor.unlinked.pop();
        Ok(taken)
    }
}
