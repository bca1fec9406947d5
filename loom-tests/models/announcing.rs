//! Announcements against the drainer that collects and clears them, with no batch to order anything.

use loom::sync::atomic::{AtomicUsize, Ordering};
use loom::thread;

use super::world::*;
use crate::accumulator::topics::announcements::Announcements;
use crate::sync::Arc;
use crate::sync::signal::{OPENED, SEALED, Signal};

struct Board {
    announcements: Announcements,
    signal: Signal,
    /// Stands for each slot's queue.
    batches: [AtomicUsize; 2],
}

impl Board {
    fn new() -> Arc<Self> {
        let announcements = Announcements::new();
        announcements.provide_for(1);
        let (signal, batches) = (Signal::new(), Default::default());
        Arc::new(Self {
            announcements,
            signal,
            batches,
        })
    }

    fn add_batch(&self, slot: usize, event: u64) {
        self.batches[slot].fetch_add(1, Ordering::Relaxed);
        self.announcements.announce(slot, event, &self.signal);
    }

    fn look(&self, seen: &mut [usize; 2]) {
        let mut slots = Vec::new();
        self.announcements.collect(self.signal.take(), &mut slots);
        for slot in slots {
            self.announcements.clear(slot);
            seen[slot] = self.batches[slot].load(Ordering::Relaxed);
        }
    }
}

/// The second may find the first still announced, and add nothing.
#[test]
fn two_batches_of_one_partition_against_a_look() {
    check(3, || {
        let (board, mut seen) = (Board::new(), [0; 2]);
        let shared = board.clone();
        let writer =
            thread::spawn(move || [SEALED, OPENED].map(|event| shared.add_batch(0, event)));
        board.look(&mut seen);
        writer.join().unwrap();
        board.look(&mut seen);
        assert_eq!(seen, [2, 0]);
    });
}

/// Whatever the other has got through of its announcement, ours is complete once it returns.
#[test]
fn an_announcer_against_a_neighbour_that_may_be_part_way() {
    check(3, || {
        let (board, mut seen) = (Board::new(), [0; 2]);
        let shared = board.clone();
        let neighbour = thread::spawn(move || shared.add_batch(1, SEALED));
        board.add_batch(0, SEALED);
        board.look(&mut seen);
        assert_eq!(seen[0], 1);
        neighbour.join().unwrap();
        board.look(&mut seen);
        assert_eq!(seen, [1, 1]);
    });
}
