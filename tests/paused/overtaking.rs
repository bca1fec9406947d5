//! A rival appends a small record in every gap that a slow writer leaves it.

use std::sync::mpsc;
use std::thread;

use crate::accumulator::{Accumulator, CasAccumulator, Receipt, SealReason, Settings, Writer};
use crate::pool::BufferPool;
use crate::record::Record;
use crate::time::Now;
use crate::{send, sync};

/// A writer that could be passed for ever gets in once the rival tires.
const MOST_TURNS: usize = 200;

/// Runs `append` with the rival's turns hooked in by `hook`. Returns its receipt, and every batch's
/// record count and reason.
fn against_a_rival(
    min_batch_size: usize,
    hook: fn(Box<dyn FnMut() -> bool>),
    append: impl FnOnce(&mut Writer<CasAccumulator>) -> Receipt + Send,
) -> (Receipt, Vec<(u32, SealReason)>) {
    let settings = Settings {
        min_batch_size,
        ..Settings::default()
    };
    let (accumulator, mut drainer) = CasAccumulator::new(settings, BufferPool::new(64 << 20));
    let mut rival = accumulator.add_topic("events", 1).unwrap();
    let mut slow = rival.clone();
    (0..2).for_each(|_| send(&mut slow, 0, "before").unwrap());
    let ((give_turn, turns), (end_turn, ended)) = (mpsc::channel(), mpsc::channel());
    let receipt = thread::scope(|scope| {
        let slow = scope.spawn(move || {
            hook(Box::new(move || {
                give_turn.send(()).is_ok() && ended.recv().is_ok()
            }));
            let receipt = append(&mut slow);
            hook(Box::new(|| false));
            receipt
        });
        for () in turns.into_iter().take(MOST_TURNS) {
            send(&mut rival, 0, "small").unwrap();
            end_turn.send(()).unwrap();
        }
        drop(end_turn);
        slow.join().unwrap()
    });
    accumulator.close();
    let batches = std::iter::from_fn(|| drainer.next_batch());
    let describe = |batch: crate::accumulator::SealedBatch| {
        assert_eq!(
            batch.records().unwrap().iter().count(),
            batch.record_count() as usize
        );
        (batch.record_count(), batch.seal_reason())
    };
    (receipt, batches.map(describe).collect())
}

fn run_of(count: usize, len: usize) -> impl FnOnce(&mut Writer<CasAccumulator>) -> Receipt {
    move |writer| {
        let value = vec![b'v'; len];
        let records = vec![Record::new(&value); count];
        let appended = writer.try_append_run(0, &records, &Now::read()).unwrap();
        assert_eq!(appended.count(), count);
        appended.receipt()
    }
}

#[test]
fn a_record_that_needs_a_batch_to_itself_loses_its_place_once_at_most() {
    let (receipt, batches) = against_a_rival(256, sync::before_each_touch, run_of(1, 900_000));
    assert!(
        receipt.batch <= 2 && batches.len() <= 4,
        "{receipt:?} {batches:?}"
    );
}

#[test]
fn a_run_or_a_large_record_that_has_room_is_passed_only_as_it_sits_and_claims() {
    for (count, len) in [(1000, 100), (1, 200_000)] {
        let (receipt, _) = against_a_rival(256 << 10, sync::before_each_write, run_of(count, len));
        assert_eq!((receipt.batch, receipt.index), (0, 2 + 2));
    }
}

/// It is held between the claim that fills the buffer and saying where that ends.
#[test]
fn nobody_waits_for_a_writer_that_is_paused_as_a_batch_must_grow() {
    let (_, batches) = against_a_rival(256, sync::before_each_write, run_of(1, 1000));
    assert_eq!(batches[0].1, SealReason::PausedWriter);
}
