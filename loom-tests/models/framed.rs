//! Items in a framing: the limit on their count, and a framing that goes wrong.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Instant;

use loom::thread;

use super::world::*;
use crate::accumulator::framed::{Batch, Batcher, Envelope, Frame, Framing, Limits, Room, Writer};
use crate::accumulator::{Accumulator, Drainer, Refusal};
use crate::pool::BufferPool;
use crate::record::HEADER_LEN;

on_all!([
    two_writers_cross_the_count,
    the_last_item_against_a_take,
    a_framing_that_panics_against_an_append_and_a_close,
    a_result_of_its_own_against_a_reader,
]);

/// It keeps too much room for its header and too little for its trailer, and panics over `!`.
struct Brackets;

impl Framing for Brackets {
    fn frame(&self, item: &[u8], frame: &mut Frame) -> Result<(), Refusal> {
        if item == b"!" {
            frame.before.push(b'?');
            resume_unwind(Box::new(()));
        }
        Ok(())
    }

    fn room(&self, _: &str) -> Room {
        Room {
            // The models tell bytes apart only past this.
            header: HEADER_LEN,
            trailer: 0,
        }
    }

    fn wrap(&self, batch: &mut Envelope<'_>) {
        (batch.header, batch.trailer) = ("[".into(), "]".into());
    }
}

struct Sink<A: Accumulator> {
    batcher: Batcher<Brackets, usize, A>,
    drainer: Drainer<Batcher<Brackets, usize, A>>,
}

impl<A: Accumulator> Sink<A> {
    fn new(batch_items: u32) -> Self {
        let limits = Limits {
            batch_bytes: BUFFER,
            batch_items,
            linger: LINGER,
            ..Limits::default()
        };
        let (batcher, drainer) = Batcher::over(Brackets, limits, BufferPool::new(16 * COST));
        Self { batcher, drainer }
    }

    /// A writer that has appended these letters. With two or more, it has a seat.
    fn writer(&self, letters: &str) -> Writer<Brackets, usize, A> {
        let mut writer = self.batcher.writer(TOPIC).unwrap();
        append(&mut writer, letters);
        writer
    }

    fn ready_at(&mut self, now: Instant) -> Vec<String> {
        Vec::from_iter(std::iter::from_fn(|| {
            self.drainer.take_ready(now).map(letters_of)
        }))
    }

    fn rest(&mut self) -> Vec<String> {
        let rest = self.ready_at(Instant::now() + 2 * LINGER);
        assert_eq!(self.batcher.queued_items(), 0, "a batch is orphaned");
        assert_all_returned(self.batcher.pool());
        rest
    }
}

fn append<A: Accumulator>(writer: &mut Writer<Brackets, usize, A>, letters: &str) {
    for letter in letters.as_bytes().chunks(1) {
        writer.try_append(letter).unwrap();
    }
}

fn letters_of(mut batch: Batch<Brackets, usize>) -> String {
    let text = String::from_utf8(batch.bytes().into()).unwrap();
    let letters = text
        .strip_prefix('[')
        .and_then(|text| text.strip_suffix(']'))
        .unwrap();
    assert_eq!(letters.len(), batch.item_count() as usize);
    batch.complete_each(|index| 10 + index);
    letters.into()
}

/// One claim is the last that the count allows, and the other overshoots or finds it sealed.
fn two_writers_cross_the_count<A: Accumulator>() {
    check(2, || {
        let mut sink = Sink::<A>::new(5);
        // With half of the pool gone, lanes share a batch too.
        let half = sink.batcher.pool().try_take(9 * COST).unwrap();
        let (mut own, mut other) = (sink.writer("ab"), sink.writer("xy"));
        let other = thread::spawn(move || append(&mut other, "z"));
        append(&mut own, "c");
        other.join().unwrap();
        drop(half);
        let batches = sink.rest();
        assert_interleaves(&batches, &["abc", "xyz"]);
        assert_eq!((batches[0].len(), batches[1].len()), (5, 1));
    });
}

/// A batch with all its items must not be left to linger.
fn the_last_item_against_a_take<A: Accumulator>() {
    check(3, || {
        let mut sink = Sink::<A>::new(3);
        let mut writer = sink.writer("ab");
        let appending = thread::spawn(move || append(&mut writer, "c"));
        let mut batches = sink.ready_at(Instant::now());
        appending.join().unwrap();
        batches.extend(sink.ready_at(Instant::now()));
        assert_eq!(batches, ["abc"]);
        assert!(sink.rest().is_empty());
    });
}

fn a_framing_that_panics_against_an_append_and_a_close<A: Accumulator>() {
    check(2, || {
        let mut sink = Sink::<A>::new(9);
        let (mut own, mut other) = (sink.writer("ab"), sink.writer("xy"));
        let other = thread::spawn(move || {
            catch_unwind(AssertUnwindSafe(|| append(&mut other, "!"))).unwrap_err();
            other.try_append("z").is_ok()
        });
        append(&mut own, "c");
        sink.batcher.close();
        let mut batches = sink.ready_at(Instant::now());
        let others = if other.join().unwrap() { "xyz" } else { "xy" };
        batches.extend(sink.rest());
        assert_interleaves(&batches, &["abc", others]);
        assert!(sink.drainer.is_finished());
    });
}

fn a_result_of_its_own_against_a_reader<A: Accumulator>() {
    check(3, || {
        let mut sink = Sink::<A>::new(2);
        let delivery = sink.writer("a").try_append("b").unwrap().delivery();
        let batch = sink.drainer.take_ready(Instant::now()).unwrap();
        let reader = thread::spawn(move || delivery.wait());
        letters_of(batch);
        assert_eq!(reader.join().unwrap(), Ok(11));
    });
}
