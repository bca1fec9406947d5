//! The queue between a tracked sender and its stream. A lost wake-up is a deadlock.

#[allow(unused, reason = "some of it is for the sender's other calls")]
#[path = "../../src/producer/send/tracked/queue.rs"]
mod queue;

use loom::thread;

use super::world::*;
use crate::accumulator::{CasAccumulator, Delivery};
use crate::error::{ErrorKind, Result};
use crate::sync::wait;
use queue::{Head, Tail};

fn push(tail: &mut Tail<u8>, value: u8, delivery: Delivery) -> Result<()> {
    wait::block(|cx| tail.poll_room(cx))??;
    tail.push_delivery(value, delivery);
    tail.wake_reader();
    Ok(())
}

fn read_all(mut head: Head<u8>) -> Vec<(u8, i64)> {
    let all = std::iter::from_fn(|| wait::block(|cx| head.poll_pop(cx)).unwrap());
    (all.map(|(value, result)| (value, result.unwrap().offset().unwrap()))).collect()
}

#[test]
fn a_sender_that_waits_for_room_against_its_reader() {
    check(3, || {
        let mut world = World::<CasAccumulator>::new(4);
        let deliveries = ["a", "b", "c"].map(|letter| world.send(letter));
        assert_eq!(world.rest(), ["abc"]);
        let (mut tail, head) = queue::new(1);
        let reader = thread::spawn(move || read_all(head));
        for (value, delivery) in (0..).zip(deliveries) {
            push(&mut tail, value, delivery).unwrap();
        }
        drop(tail);
        assert_eq!(reader.join().unwrap(), [(0, 0), (1, 1), (2, 2)]);
    });
}

#[test]
fn a_reader_against_a_push_its_result_and_the_end() {
    check(3, || {
        let mut world = World::<CasAccumulator>::new(4);
        let (delivery, (mut tail, head)) = (world.send("a"), queue::new(2));
        let reader = thread::spawn(move || read_all(head));
        let sender = thread::spawn(move || push(&mut tail, 7, delivery).unwrap());
        assert_eq!(world.rest(), ["a"]);
        sender.join().unwrap();
        assert_eq!(reader.join().unwrap(), [(7, 0)]);
    });
}

#[test]
fn a_dropped_stream_against_a_sender_that_waits() {
    check(3, || {
        let mut world = World::<CasAccumulator>::new(4);
        let ([a, b], (mut tail, head)) = (["a", "b"].map(|it| world.send(it)), queue::new(1));
        push(&mut tail, 0, a).unwrap();
        let reader = thread::spawn(move || drop(head));
        assert_eq!(push(&mut tail, 1, b).unwrap_err().kind(), ErrorKind::Closed);
        reader.join().unwrap();
        assert_eq!(world.rest(), ["ab"]);
    });
}
