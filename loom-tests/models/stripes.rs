//! The merging design's striped batches: claims of stripes, the seal and the merge.
//!
//! The twin stripes every batch after the first that has room for it. Its clock is perfect, and
//! orders no memory.

use loom::thread;

use super::world::*;
use crate::accumulator::{Accumulator, MergeAccumulator, SealedBatch, Writer};
use crate::pool::BufferPool;
use crate::record::{HEADER_LEN, Record};
use crate::sync::{Arc, AtomicBool, Ordering, STANDING_IN_FOR};

type Merging = World<MergeAccumulator>;

/// The opener's record takes one cell. A stripe is then two, with room for two records.
fn opened_with_a(cells: usize) -> Merging {
    let size = HEADER_LEN + 32 * cells;
    let mut world = World::sized((size, size), 1, BufferPool::new(64 * COST));
    world.put("..");
    assert_eq!(world.rest(), [".."]);
    world.put("a");
    world
}

/// A writer on the steady path for the first thread to be spawned, whose stripe has room for one more.
fn with_a_stripe(world: &Merging, letter: &str) -> Writer<MergeAccumulator> {
    let mut writer = world.writer.clone();
    STANDING_IN_FOR.set(Some(1));
    put(&mut writer, 0, letter, world.now);
    STANDING_IN_FOR.set(None);
    writer
}

fn take(world: &mut Merging) -> Vec<String> {
    let partition = world.writer.partitions().remove(0);
    Vec::from_iter(world.drainer.take(&partition).map(deliver_merged))
}

fn deliver_merged(batch: SealedBatch) -> String {
    assert_ne!(
        batch.receipt_indexes().next(),
        Some(0),
        "it was not striped"
    );
    deliver(batch)
}

#[test]
fn two_writers_claim_stripes() {
    check(2, || {
        let mut world = opened_with_a(5);
        let other = world.spawn_sending("xy");
        let own = world.send("bc");
        let other = other.join().unwrap();
        assert_eq!(world.accumulator.queued_records(), 5);
        let batches = take(&mut world);
        assert_interleaves(&batches, &["abc", "axy"]);
        for (delivery, letter) in [(own, 'c'), (other, 'y')] {
            let offset = 10 + batches[0].find(letter).unwrap() as i64;
            assert_eq!(delivery.wait().unwrap().offset(), Some(offset));
        }
        assert!(world.rest().is_empty());
    });
}

#[test]
fn two_writers_claim_the_last_stripe() {
    check(2, || {
        let mut world = opened_with_a(2);
        let other = world.spawn_sending("x");
        world.put("b");
        drop(other.join().unwrap());
        let batches = world.rest();
        assert_interleaves(&batches, &["ab", "ax"]);
        assert_eq!(batches[0].len(), 2);
    });
}

/// Returns whether the other writer had heard of our record before it sent its own.
fn race_to_tell(
    world: &mut Merging,
    ours: &str,
    mut other: Writer<MergeAccumulator>,
    theirs: &'static str,
) -> bool {
    let (has_sent, now) = (Arc::new(AtomicBool::new(false)), world.now);
    let heard = has_sent.clone();
    let other = thread::spawn(move || {
        let has_heard = heard.load(Ordering::Acquire);
        put(&mut other, 0, theirs, now);
        has_heard
    });
    world.put(ours);
    has_sent.store(true, Ordering::Release);
    other.join().unwrap()
}

fn race_a_writer_that_may_have_heard(mut world: Merging) {
    let other = with_a_stripe(&world, "x");
    let has_heard = race_to_tell(&mut world, "b", other, "y");
    let sequence = if has_heard { "axby" } else { "axy" };
    assert_interleaves(&world.rest(), &[sequence, "axb"]);
}

#[test]
fn a_record_follows_one_that_its_writer_has_heard_of() {
    check(2, || race_a_writer_that_may_have_heard(opened_with_a(5)));
}

/// Only the clock can tell: each thread's own count of its records would put `x` before `c`.
#[test]
fn a_first_record_follows_all_that_its_writer_has_heard_of() {
    check(2, || {
        let mut world = opened_with_a(5);
        world.put("b");
        let other = world.writer.clone();
        let has_heard = race_to_tell(&mut world, "c", other, "x");
        let sequence = if has_heard { "abcx" } else { "ax" };
        assert_interleaves(&world.rest(), &[sequence, "abc"]);
    });
}

/// The other writer still has room in its stripe of the sealed batch.
#[test]
fn a_record_follows_one_in_the_next_batch() {
    check(2, || race_a_writer_that_may_have_heard(opened_with_a(3)));
}

#[test]
fn a_writer_in_its_stripe_against_a_take() {
    check(2, || {
        let mut world = opened_with_a(3);
        let writer = world.spawn_sending_by(with_a_stripe(&world, "b"), "c");
        let mut batches = take(&mut world);
        writer.join().unwrap();
        batches.extend(world.rest());
        assert_eq!(batches.concat(), "abc");
        world.put("d");
        assert_eq!(world.accumulator.queued_records(), 1);
    });
}

#[test]
fn a_first_stripe_against_a_take() {
    check(2, || {
        let mut world = opened_with_a(3);
        let writer = world.spawn_sending_by(world.writer.clone(), "b");
        let mut batches = take(&mut world);
        writer.join().unwrap();
        batches.extend(world.rest());
        assert_eq!(batches.concat(), "ab");
    });
}

/// The writer after the take inherits the spare buffer, or finds it gone.
#[test]
fn the_writer_that_seals_against_a_take() {
    check(2, || {
        let mut world = opened_with_a(3);
        let writer = world.spawn_sending_by(with_a_stripe(&world, "bc"), "d");
        let mut batches = take(&mut world);
        writer.join().unwrap();
        batches.extend(world.rest());
        assert_eq!(batches, ["abc", "d"]);
    });
}

#[test]
fn a_run_stays_together_against_a_record() {
    check(2, || {
        let mut world = opened_with_a(5);
        let other = world.spawn_sending("x");
        let run = ["b", "c"].map(Record::new);
        let appended = world.writer.try_append_run(0, &run, &world.now);
        assert_eq!(appended.unwrap().count(), 2);
        drop(other.join().unwrap());
        let batch = take(&mut world).concat();
        assert!(["abcx", "axbc"].contains(&batch.as_str()), "{batch}");
    });
}

#[test]
fn a_writer_in_its_stripe_against_a_close_and_a_sleeping_drainer() {
    check(2, || {
        let mut world = opened_with_a(3);
        let (mut writer, now) = (with_a_stripe(&world, "b"), world.now);
        let writer = thread::spawn(move || send(&mut writer, 0, "c", now).is_ok());
        world.accumulator.close();
        let batches = Vec::from_iter(std::iter::from_fn(|| world.next_batch().map(deliver)));
        let expected = if writer.join().unwrap() { "abc" } else { "ab" };
        assert_eq!(batches.concat(), expected);
        assert_all_returned(&world.pool);
    });
}

#[test]
fn a_reader_against_the_merge_and_the_result() {
    check(2, || {
        let mut world = opened_with_a(5);
        let mut other = with_a_stripe(&world, "b");
        world.put("c");
        STANDING_IN_FOR.set(Some(1));
        let delivery = send(&mut other, 0, "d", world.now).unwrap();
        STANDING_IN_FOR.set(None);
        let reader = thread::spawn(move || delivery.wait().unwrap().offset());
        assert_eq!(take(&mut world), ["abcd"]);
        assert_eq!(reader.join().unwrap(), Some(13));
        assert_all_returned(&world.pool);
    });
}
