//! A batcher with its drainer and a writer, for tests that take batches by hand.

use std::time::Instant;

use batchwright::accumulator::framed::{Batch, Batcher, Framing, Limits, Writer};
use batchwright::accumulator::{Accumulator, Drainer};
use batchwright::pool::BufferPool;

use crate::rig::{MIB, MINUTE};

pub struct Sink<F: Framing, A: Accumulator, T: Send + Sync + 'static = ()> {
    pub batcher: Batcher<F, T, A>,
    pub drainer: Drainer<Batcher<F, T, A>>,
    pub writer: Writer<F, T, A>,
}

pub fn limits(batch_bytes: usize, batch_items: u32) -> Limits {
    Limits {
        batch_bytes,
        batch_items,
        linger: 60 * MINUTE,
        ..Limits::default()
    }
}

impl<F: Framing, A: Accumulator, T: Send + Sync + 'static> Sink<F, A, T> {
    pub fn new(framing: F) -> Self {
        Self::with(framing, limits(MIB, u32::MAX), 8 * MIB)
    }

    pub fn with(framing: F, limits: Limits, budget: usize) -> Self {
        let (batcher, drainer) = Batcher::over(framing, limits, BufferPool::new(budget));
        let writer = batcher.writer("user:events").unwrap();
        Self {
            batcher,
            drainer,
            writer,
        }
    }

    pub fn put(&mut self, items: &[&str]) {
        for item in items {
            self.writer.try_append(item).unwrap();
        }
    }

    pub fn ready(&mut self) -> Vec<Batch<F, T>> {
        Vec::from_iter(std::iter::from_fn(|| {
            self.drainer.take_ready(Instant::now())
        }))
    }

    pub fn flushed(&mut self) -> Vec<Batch<F, T>> {
        self.batcher.flush();
        self.ready()
    }

    pub fn rest(&mut self) -> Vec<bytes::Bytes> {
        self.flushed().iter_mut().map(Batch::bytes).collect()
    }
}
