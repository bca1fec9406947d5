//! Which failures a handle's next report starts from.
//!
//! Threads have [marks of their own](Ledger::take_thread_mark). Tasks cannot be told apart, so a task
//! goes by its handle, and a clone starts early enough for whatever was sent through its parent.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::failures::Mark;
use super::ledger::Ledger;

pub(crate) struct HandleMarks {
    /// Where its last report ended.
    pub reported: Mutex<Mark>,
    /// The same, for a caller that had it to itself.
    pub reported_to_owner: Mark,
    last_send: LastSend,
    /// That of the writers that it has made and that are gone. Those that live hold a reference.
    last_send_of_writers: OnceLock<Arc<LastSend>>,
}

/// The number of the first flush that covers every record sent so far. Zero before any is.
/// Relaxed: a task that sends and then clones has read or raised it itself.
#[derive(Default)]
struct LastSend(AtomicU64);

impl LastSend {
    fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    #[inline(always)]
    fn note(&self, ledger: &Ledger) {
        let flush = ledger.next_flush();
        if self.get() < flush {
            self.0.fetch_max(flush, Ordering::Relaxed);
        }
    }
}

impl HandleMarks {
    pub fn first() -> Self {
        Self::starting_at(None, 0)
    }

    #[inline]
    fn starting_at(mark: Mark, last_send: u64) -> Self {
        Self {
            reported: Mutex::new(mark.clone()),
            reported_to_owner: mark,
            last_send: LastSend(last_send.into()),
            last_send_of_writers: OnceLock::new(),
        }
    }

    #[inline]
    pub fn for_clone(&self, ledger: &Ledger) -> Self {
        let of_writers =
            self.last_send_of_writers
                .get()
                .map_or(0, |it| match Arc::strong_count(it) {
                    1 => it.get(),
                    _ => ledger.next_flush(),
                });
        let last_send = self.last_send.get().max(of_writers);
        Self::starting_at(
            ledger.mark_for_clone(&self.reported_to_owner, last_send),
            last_send,
        )
    }

    /// After every send, whatever its outcome.
    #[inline(always)]
    pub fn note_send(&self, ledger: &Ledger) {
        self.last_send.note(ledger);
    }

    pub fn for_writer(&self, ledger: &Arc<Ledger>) -> WriterMark {
        let last_send = self.last_send_of_writers.get_or_init(Arc::default).clone();
        let ledger = ledger.clone();
        WriterMark { last_send, ledger }
    }
}

/// Has a writer's records count as sent through the handle that made it, at no cost for each.
#[derive(Clone)]
pub(crate) struct WriterMark {
    last_send: Arc<LastSend>,
    ledger: Arc<Ledger>,
}

impl Drop for WriterMark {
    fn drop(&mut self) {
        self.last_send.note(&self.ledger);
    }
}
