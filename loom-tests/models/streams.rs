//! Streams that are forgotten at every chance, and a driver that holds a stream while it sends.

use std::pin::pin;
use std::sync::Mutex;
use std::task::Waker;
use std::time::{Duration, Instant};

use loom::thread;

use super::world::*;
use crate::accumulator::framed::{Batch, Batcher, Limits, Policy, Reply, Verbatim};
use crate::accumulator::{Accumulator, Drainer};
use crate::pool::{BufferPool, Timer};
use crate::sync::wait;

on_all!([
    forgetting_against_appends_by_name,
    forgetting_against_a_new_writer,
    the_last_writer_against_the_last_batch,
    a_held_stream_against_its_next_batch,
    a_plain_result_against_a_reader,
]);

/// The only timer that ever fires is the short one for a batch that has been set aside.
struct Clock(Mutex<Instant>);

impl Timer for Clock {
    fn now(&self) -> Instant {
        *self.0.lock().unwrap()
    }

    fn wake_at(&self, at: Instant, waker: Waker) {
        if at <= self.now() + Duration::from_millis(1) {
            *self.0.lock().unwrap() = at;
            thread::yield_now();
            waker.wake();
        }
    }
}

struct Streams<A: Accumulator> {
    batcher: Batcher<Verbatim, (), A>,
    drainer: Drainer<Batcher<Verbatim, (), A>>,
}

impl<A: Accumulator> Streams<A> {
    /// Each item fills a batch.
    fn new() -> Self {
        let limits = Limits {
            batch_bytes: BUFFER,
            batch_items: 1,
            linger: LINGER,
            idle_streams: 0,
            ..Limits::default()
        };
        let pool = BufferPool::with_timer(16 * COST, Clock(Instant::now().into()));
        // So that no race is for the reservation's lock.
        drop([(); 4].map(|()| pool.try_take(BUFFER)));
        let (batcher, drainer) = Batcher::over(Verbatim, limits, pool);
        Self { batcher, drainer }
    }

    /// All that keeps the stream.
    fn only_batch(&mut self) -> Batch<Verbatim> {
        self.batcher.try_append(TOPIC, "a").unwrap();
        self.drainer.take_ready(Instant::now()).unwrap()
    }

    fn rest(&mut self) -> Vec<u8> {
        let mut letters = Vec::new();
        while let Some(mut batch) = self.drainer.take_ready(Instant::now()) {
            letters.extend(batch.bytes());
            batch.complete(());
        }
        assert_eq!(
            self.batcher.stats().streams,
            0,
            "a stream is never forgotten"
        );
        assert_all_returned(self.batcher.pool());
        letters
    }
}

/// This thread's cached writer may be for a stream that is gone.
fn forgetting_against_appends_by_name<A: Accumulator>() {
    check_with(TICKETS, 2, || {
        let mut streams = Streams::<A>::new();
        let (batch, batcher) = (streams.only_batch(), streams.batcher.clone());
        let forgetting = thread::spawn(move || {
            batch.complete(());
            batcher.stats();
        });
        streams.batcher.try_append(TOPIC, "b").unwrap();
        streams.batcher.try_append(TOPIC, "c").unwrap();
        forgetting.join().unwrap();
        assert_eq!(streams.rest(), b"bc");
    });
}

fn forgetting_against_a_new_writer<A: Accumulator>() {
    check_with(TICKETS, 3, || {
        let mut streams = Streams::<A>::new();
        streams.only_batch().complete(());
        let batcher = streams.batcher.clone();
        let forgetting = thread::spawn(move || batcher.stats());
        let mut writer = streams.batcher.writer(TOPIC).unwrap();
        forgetting.join().unwrap();
        writer.try_append("b").unwrap();
        drop(writer);
        assert_eq!(streams.rest(), b"b");
    });
}

/// One of them must report the stream as idle.
fn the_last_writer_against_the_last_batch<A: Accumulator>() {
    check_with(TICKETS, 3, || {
        let mut streams = Streams::<A>::new();
        let (batch, batcher) = (streams.only_batch(), streams.batcher.clone());
        let passing = thread::spawn(move || drop(batcher.writer(TOPIC).unwrap()));
        batch.complete(());
        passing.join().unwrap();
        assert_eq!(streams.rest(), b"");
    });
}

/// Its writers are kept quiet while it is held, and the driver must still find their batch.
fn a_held_stream_against_its_next_batch<A: Accumulator>() {
    check(2, || {
        let Streams { batcher, drainer } = Streams::<A>::new();
        let mut writer = batcher.writer(TOPIC).unwrap();
        writer.try_append("a").unwrap();
        let appending = thread::spawn(move || {
            writer.try_append("b").unwrap().delivery().wait().unwrap();
            batcher.close();
        });
        let mut sent = Vec::new();
        {
            let mut driver = pin!(drainer.run(Policy::default(), |request| {
                sent.extend_from_slice(request.bytes());
                async { Ok(Reply::Done(())) }
            }));
            wait::block(|cx| driver.as_mut().poll(cx)).unwrap().unwrap();
        }
        appending.join().unwrap();
        assert_eq!(sent, b"ab");
    });
}

/// A result of `()` is only a word, and still shows its reader what the sink did.
fn a_plain_result_against_a_reader<A: Accumulator>() {
    check(3, || {
        let mut streams = Streams::<A>::new();
        let delivery = streams.batcher.try_append(TOPIC, "a").unwrap().delivery();
        let batch = streams.drainer.take_ready(Instant::now()).unwrap();
        let written = std::rc::Rc::new(loom::cell::Cell::new(false));
        let seen = written.clone();
        let reader = thread::spawn(move || delivery.wait().map(|()| seen.get()));
        written.set(true);
        batch.complete(());
        assert_eq!(reader.join().unwrap(), Ok(true));
    });
}
