//! A batch that many writers fill at once. This is the crate's only `unsafe` code.
//!
//! Who may touch the buffer:
//! 1. Until `new` returns, the builder's owner.
//! 2. Then each writer, from its successful claim to its commit, and only the range it claimed.
//!    Claims come from one word and only raise its byte count, so their ranges are disjoint.
//! 3. Once the word shows sealed with no writers, whoever takes the buffer out. A claim needs an
//!    unsealed word and the seal is never lifted, so rule 2 can never apply again.
#![allow(unsafe_code)]

use super::state_word::{self, ONE_WRITER, SEALED, StateWord};
use crate::accumulator::builder::{BatchBuilder, MAX_RECORDS};
use crate::accumulator::queue::{Attempt, FILLED, LEFT_LAST};
use crate::pool::Buffer;
use crate::record::encode::{self, Slot};
use crate::record::{MAX_BATCH_LEN, Record};
use crate::sync::{AtomicI64, AtomicU64, Backoff, Mutex, Ordering, Shadow};

const _: () =
    assert!(MAX_BATCH_LEN <= state_word::MAX_BYTES && MAX_RECORDS <= state_word::MAX_COUNT);

/// What an append reads comes first, beside the word that it must own anyway to claim.
#[repr(C)]
pub struct SharedBatch {
    state: AtomicU64,
    max_timestamp: AtomicI64,
    base_timestamp: i64,
    limit: usize,
    start: BufferStart,
    shadow: Shadow,
    /// Keeps the memory alive for the writers, who never take this lock. The buffer moves out at
    /// hand-over, so a writer's stale reference to this batch pins no pool memory.
    buffer: Mutex<Option<Buffer>>,
}

struct BufferStart(*mut u8);

// SAFETY: it points into a `Buffer`, which is `Send`, and is used only under the module's rules.
unsafe impl Send for BufferStart {}
// SAFETY: threads that share it write disjoint ranges (rule 2) and read none.
unsafe impl Sync for BufferStart {}

impl SharedBatch {
    /// Shares a batch that already has a record, and with it a fixed base timestamp.
    pub fn new(mut batch: BatchBuilder) -> Self {
        assert!(batch.len <= batch.limit && batch.limit <= batch.buffer.capacity());
        let sealed = if batch.is_full() { SEALED } else { 0 };
        Self {
            state: AtomicU64::new(StateWord::new(batch.count, batch.len).0 | sealed),
            max_timestamp: AtomicI64::new(batch.max_timestamp),
            base_timestamp: batch.base_timestamp,
            limit: batch.limit,
            start: BufferStart(batch.buffer.as_mut_ptr()),
            shadow: batch.buffer.shadow().clone(),
            buffer: Mutex::new(Some(batch.buffer)),
        }
    }

    /// Appends the leading records that fit. If none does, the batch is sealed on return.
    #[inline(always)]
    pub fn append(&self, records: &[Record<'_>], unix_ms: i64) -> Attempt {
        let mut backoff = Backoff::new();
        let (state, slot, fit) = loop {
            let state = self.state();
            let slot = Slot {
                index: state.count(),
                base_timestamp: self.base_timestamp,
                default_timestamp: unix_ms,
            };
            let fit = encode::fit(records, slot, self.limit - state.bytes(), MAX_RECORDS);
            if fit.count == 0 || !state.admits_writer() {
                return Attempt {
                    edges: self.turn_away(state),
                    ..Attempt::default()
                };
            }
            let claimed = state.claim(fit.count as u32, fit.bytes);
            // Relaxed: a claim publishes nothing and reads nothing that another writer wrote.
            // The buffer itself was published with this batch.
            if self
                .state
                .compare_exchange(state.0, claimed.0, Ordering::Relaxed, Ordering::Relaxed)
                .is_ok()
            {
                break (state, slot, fit);
            }
            backoff.pause();
        };

        // From here to the commit nothing can fail and no foreign code runs.
        self.shadow.touch(state.bytes()..state.bytes() + fit.bytes);
        // SAFETY: `fit` kept the range within `limit`, which `new` checked against the capacity;
        // every byte of a buffer is initialised. The claim made the range ours alone (rule 2), and
        // while we count as a writer the buffer stays in `self` (rule 3).
        let range = unsafe {
            std::slice::from_raw_parts_mut(self.start.0.wrapping_add(state.bytes()), fit.bytes)
        };
        fit.write(records, slot, range);
        // Relaxed: the commit publishes it. The load spares a locked write for most records.
        if fit.max_timestamp > self.max_timestamp.load(Ordering::Relaxed) {
            self.max_timestamp
                .fetch_max(fit.max_timestamp, Ordering::Relaxed);
        }
        // Release publishes our bytes to `take`. Every later change to the word is a
        // read-modify-write, so it stays in this release's sequence.
        let before = StateWord(self.state.fetch_sub(ONE_WRITER, Ordering::Release));
        Attempt {
            index: slot.index,
            count: fit.count as u32,
            edges: if before.is_sealed() && before.writers() == 1 {
                LEFT_LAST
            } else {
                0
            },
        }
    }

    /// Seals the batch, and returns the edge if this call did it.
    #[cold]
    fn turn_away(&self, seen: StateWord) -> u8 {
        if !seen.is_sealed() && self.seal() {
            FILLED
        } else {
            0
        }
    }

    /// Returns `true` to the one caller that sealed it.
    pub fn seal(&self) -> bool {
        // Relaxed: sealing only has to be ordered against claims, and those are on this word.
        self.state.fetch_or(SEALED, Ordering::Relaxed) & SEALED == 0
    }

    /// Relaxed: it gives no access to the buffer.
    #[inline(always)]
    pub fn state(&self) -> StateWord {
        StateWord(self.state.load(Ordering::Relaxed))
    }

    /// The batch, once: when it is sealed and every claim is committed.
    pub fn take(&self) -> Option<BatchBuilder> {
        // Acquire pairs with every writer's commit.
        let state = StateWord(self.state.load(Ordering::Acquire));
        if !state.is_sealed() || state.writers() > 0 {
            return None;
        }
        let buffer = self.buffer.lock().take()?;
        self.shadow.touch(0..state.bytes());
        Some(BatchBuilder {
            buffer,
            limit: self.limit,
            len: state.bytes(),
            count: state.count(),
            base_timestamp: self.base_timestamp,
            max_timestamp: self.max_timestamp.load(Ordering::Relaxed),
        })
    }
}
