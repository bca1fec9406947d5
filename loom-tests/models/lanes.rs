//! Writers that have batches of their own. The other models run lanes' shared appends.

use super::world::*;
use crate::accumulator::{Accumulator, LaneAccumulator, Writer};

type Lanes = World<LaneAccumulator>;

/// A lane with an open batch that holds `letters`.
fn lane(world: &Lanes, letters: &str) -> Writer<LaneAccumulator> {
    let mut lane = world.writer.clone().into_lane();
    put(&mut lane, 0, letters, world.now);
    lane
}

#[test]
fn two_lanes_fill_and_rotate() {
    check(3, || {
        let mut world = Lanes::new(2);
        let (mut own, other) = (lane(&world, "a"), lane(&world, "x"));
        let other = world.spawn_sending_by(other, "yz");
        put(&mut own, 0, "bc", world.now);
        other.join().unwrap();
        let mut batches = world.rest();
        assert_interleaves(&batches, &["abc", "xyz"]);
        batches.sort();
        assert_eq!(batches, ["ab", "c", "xy", "z"]);
    });
}

/// The open batch at the front is another's, and has a whole linger to go.
#[test]
fn a_lane_filling_against_a_drainer_asleep_on_another() {
    check(3, || {
        let mut world = Lanes::new(2);
        let (_idle, busy) = (lane(&world, "x"), lane(&world, "ab"));
        let busy = world.spawn_sending_by(busy, "c");
        assert_eq!(deliver(world.next_batch().unwrap()), "ab");
        busy.join().unwrap();
        assert_eq!(world.rest(), ["x", "c"]);
    });
}

#[test]
fn a_lane_rotating_against_a_flush() {
    check_with(TICKETS, 2, || {
        let mut world = Lanes::new(2);
        let (_idle, busy) = (lane(&world, "x"), lane(&world, "a"));
        let busy = world.spawn_sending_by(busy, "bc");
        let (mut flush, mut delivered) = (world.accumulator.flush(), Vec::new());
        while !is_ready(&mut flush) {
            delivered.push(deliver(world.next_batch().unwrap()));
        }
        assert!(delivered.concat().contains('x') && delivered.concat().contains('a'));
        busy.join().unwrap();
        delivered.extend(world.rest());
        assert_interleaves(&delivered, &["abc", "x"]);
    });
}

/// Shared appends join the lane's batch, and go on to one that the lane may be opening.
#[test]
fn shared_appends_against_a_lane_that_rotates() {
    check(2, || {
        let mut world = Lanes::new(2);
        let busy = world.spawn_sending_by(lane(&world, "a"), "bc");
        for letter in ["x", "y"] {
            put(&mut world.writer.clone(), 0, letter, world.now);
        }
        busy.join().unwrap();
        assert_interleaves(&world.rest(), &["abc", "xy"]);
    });
}

/// More than half of the pool is in use, so each joins any open batch, the other's full one too.
#[test]
fn two_lanes_rotate_when_memory_is_short() {
    check(2, || {
        let mut world = Lanes::with(2, 1, 8);
        let (mut own, other) = (lane(&world, "ab"), lane(&world, "wx"));
        let hoard = world.pool.try_take(4 * COST).unwrap();
        let other = world.spawn_sending_by(other, "y");
        put(&mut own, 0, "c", world.now);
        other.join().unwrap();
        drop(hoard);
        let batches = world.rest();
        assert_interleaves(&batches, &["abc", "wxy"]);
        assert!(batches.len() <= 4 && batches[0].len() == 2, "{batches:?}");
    });
}

/// As when a producer's lane gets a new writer.
#[test]
fn a_lanes_successor_against_the_drainer() {
    check(1, || {
        let mut world = Lanes::new(2);
        let first = lane(&world, "a");
        let successor = world.spawn(|writer, now| {
            let mut second = writer.clone().into_lane();
            second.order_lanes();
            put(&mut second, 0, "bcd", now);
        });
        let mut batches = vec![deliver(world.next_batch().unwrap())];
        successor.join().unwrap();
        batches.extend(world.rest());
        assert_eq!(batches.concat(), "abcd");
        drop(first);
    });
}

#[test]
fn a_record_that_fills_its_batch_against_a_drainer_asleep_on_another_lane() {
    check(2, || {
        let mut world = Lanes::new(2);
        let (_idle, now) = (lane(&world, "x"), world.now);
        let mut busy = world.writer.clone().into_lane();
        let record = crate::record::Record::new("abcdefghi");
        let busy = loom::thread::spawn(move || busy.try_append(0, &record, &now).is_ok());
        assert_eq!(deliver(world.next_batch().unwrap()), "abcdefghi");
        assert!(busy.join().unwrap());
        assert_eq!(world.rest(), ["x"]);
    });
}
