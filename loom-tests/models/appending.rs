//! Writers against each other.

use loom::sync::atomic::{AtomicBool, Ordering};

use super::world::*;
use crate::accumulator::{Accumulator, Writer};
use crate::record::{BatchHeader, Record, Stamp};
use crate::sync::Arc;
use crate::time::Now;

on_all!([
    two_writers_fill_and_rotate,
    three_writers_share_a_batch,
    three_writers_start_a_partition,
    two_writers_rotate_at_once,
    a_run_against_a_single_record,
    a_stale_cache_against_an_append_that_has_returned,
    two_writers_raise_the_maximum_timestamp,
    two_keyless_writers_choose_partitions,
]);

fn two_writers_fill_and_rotate<A: Accumulator>() {
    check(2, || {
        let mut world = World::<A>::new(3);
        world.put("a");
        let other = world.spawn_sending("xy");
        let c = world.send("bc");
        let y = other.join().unwrap();
        let batches = world.rest();
        assert_interleaves(&batches, &["abc", "axy"]);
        assert_eq!((batches[0].len(), batches[1].len()), (3, 2));
        for (letter, delivery) in [(b'c', c), (b'y', y)] {
            let offset = delivery.wait().unwrap().offset().unwrap() as usize;
            assert_eq!(batches[offset / 10].as_bytes()[offset % 10], letter);
        }
    });
}

fn three_writers_share_a_batch<A: Accumulator>() {
    check(2, || {
        let mut world = World::<A>::new(3);
        world.put("a");
        let others = ["c", "d"].map(|letter| world.spawn_sending(letter));
        world.put("b");
        drop(join_all(others));
        let batches = world.rest();
        assert_interleaves(&batches, &["ab", "ac", "ad"]);
        assert_eq!((batches[0].len(), batches[1].len()), (3, 1));
    });
}

fn three_writers_start_a_partition<A: Accumulator>() {
    check(1, || {
        let mut world = World::<A>::new(2);
        let others = ["b", "c"].map(|letter| world.spawn_sending(letter));
        world.put("a");
        drop(join_all(others));
        let batches = world.rest();
        assert_interleaves(&batches, &["a", "b", "c"]);
        assert_eq!((batches[0].len(), batches[1].len()), (2, 1));
    });
}

fn two_writers_rotate_at_once<A: Accumulator>() {
    fn opens<A: Accumulator>(writer: &mut Writer<A>, letter: &str, now: Now) -> bool {
        let appended = writer.try_append(0, &Record::new(letter), &now);
        appended.unwrap().opened_batch()
    }
    check(2, || {
        let mut world = World::<A>::new(2);
        world.put("ab");
        let other = world.spawn(|writer, now| opens(writer, "x", now));
        let opened = opens(&mut world.writer, "c", world.now);
        assert_ne!(opened, other.join().unwrap(), "exactly one opens a batch");
        assert_eq!(world.pool.stats().in_use, 2 * COST, "the loser's is back");
        assert_eq!(world.rest(), ["ab", if opened { "cx" } else { "xc" }]);
    });
}

fn a_run_against_a_single_record<A: Accumulator>() {
    check(3, || {
        let mut world = World::<A>::new(4);
        world.put("a");
        let other = world.spawn_sending("x");
        let run = ["b", "c", "d"].map(Record::new);
        let appended = world.writer.try_append_run(0, &run, &world.now);
        let count = appended.unwrap().count();
        drop(other.join().unwrap());
        let expected: &[&str] = if count == 3 {
            &["abcd", "x"]
        } else {
            &["axbc"]
        };
        assert_eq!(world.rest(), expected);
    });
}

fn a_stale_cache_against_an_append_that_has_returned<A: Accumulator>() {
    check(2, || {
        let mut world = World::<A>::new(3);
        world.put("a");
        let returned = Arc::new(AtomicBool::new(false));
        let flag = returned.clone();
        // Too large for the first batch, in which it leaves room for a letter.
        let other = world.spawn(move |writer, now| {
            let large = Record::new("LLLLLLLLLL");
            writer.try_append(0, &large, &now).unwrap();
            flag.store(true, Ordering::Release);
        });
        let came_after = returned.load(Ordering::Acquire);
        world.put("b");
        other.join().unwrap();
        let found = world.rest().concat().replace("LLLLLLLLLL", "L");
        assert!(found == "aLb" || (found == "abL" && !came_after), "{found}");
    });
}

fn two_writers_raise_the_maximum_timestamp<A: Accumulator>() {
    fn send_at<A: Accumulator>(writer: &mut Writer<A>, timestamp: i64, now: Now) {
        let record = Record::new("x").timestamp(timestamp);
        writer.try_append(0, &record, &now).unwrap();
    }
    check(2, || {
        let mut world = World::<A>::new(3);
        send_at(&mut world.writer, 1, world.now);
        let other = world.spawn(|writer, now| send_at(writer, 3, now));
        send_at(&mut world.writer, 2, world.now);
        // The other writer may be before, inside or after its append.
        if let Some(mut batch) = world.drainer.take(&world.writer.partitions()[0]) {
            let header = BatchHeader::verify(&batch.stamp(Stamp::NONE)).unwrap();
            assert_eq!(header.max_timestamp, i64::from(header.record_count));
        }
        other.join().unwrap();
        world.rest();
    });
}

fn two_keyless_writers_choose_partitions<A: Accumulator>() {
    check(3, || {
        let mut world = World::<A>::with(2, 2, 16);
        let other = world.spawn(|writer, now| send(writer, None, "xy", now).unwrap());
        put(&mut world.writer, None, "ab", world.now);
        drop(other.join().unwrap());
        let mut batches = world.rest();
        batches.sort();
        assert_eq!(batches, ["ab", "xy"]);
    });
}
