//! The library's accumulators, used in a way that does without one of their parts.

use std::marker::PhantomData;

use batchwright::accumulator::Accumulator;
use batchwright::{Delivery, Now, Record};

use crate::harness::design::{Design, Step, Writer};
use crate::harness::designs::shipped::{Shipped, ShippedWriter, TOPIC};
use crate::harness::load::Load;
use crate::harness::slice::Tally;

pub trait Part: Sync + 'static {
    const CACHES_WRITER: bool = true;
    const KEEPS_BUFFERS: bool = true;
}

/// Every append finds its topic by name and its batch anew, as `Accumulator::try_append` does.
pub struct NoCachedWriter;

impl Part for NoCachedWriter {
    const CACHES_WRITER: bool = false;
}

/// Every buffer is split from the reservation, and its memory goes back to the system. The budget still applies.
pub struct NoFreeList;

impl Part for NoFreeList {
    const KEEPS_BUFFERS: bool = false;
}

pub struct Without<A: Accumulator, P>(Shipped<A>, PhantomData<P>);

pub struct WriterWithout<'a, A: Accumulator, P> {
    accumulator: &'a A,
    inner: ShippedWriter<'a, A>,
    part: PhantomData<P>,
}

impl<A: Accumulator, P: Part> Design for Without<A, P> {
    type Writer<'a> = WriterWithout<'a, A, P>;

    fn new(load: &Load) -> Self {
        Self(Shipped::new(load), PhantomData)
    }

    fn writer(&self, thread: usize) -> Self::Writer<'_> {
        WriterWithout {
            accumulator: &self.0.accumulator,
            inner: self.0.writer(thread),
            part: PhantomData,
        }
    }

    fn flush(&self) -> Tally {
        self.0.flush()
    }

    fn memory(&self) -> usize {
        self.0.memory()
    }
}

impl<A: Accumulator, P: Part> Writer for WriterWithout<'_, A, P> {
    type Handle = Delivery;

    #[inline(always)]
    fn append(
        &mut self,
        partition: Option<u32>,
        records: &[Record<'_>],
        now: &Now,
        handle: Option<&mut Option<Delivery>>,
    ) -> Step {
        if !P::CACHES_WRITER {
            self.inner.writer = self.accumulator.writer(TOPIC).expect("it was added");
        }
        self.inner.append(partition, records, now, handle)
    }

    fn drain(&mut self, now: &Now) {
        self.inner.drain(now);
        if !P::KEEPS_BUFFERS {
            self.accumulator.pool().trim();
        }
    }

    fn offset(delivery: &Delivery) -> Option<i64> {
        ShippedWriter::<A>::offset(delivery)
    }

    fn finish(self) -> Tally {
        self.inner.finish()
    }
}
