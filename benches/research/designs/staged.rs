//! Each writer copies its records into a private stage for each partition, and publishes a full
//! stage to the segmented accumulator as one run.
//!
//! A staged record is invisible to linger and flush, and has no batch yet to give it a result.

use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};

use batchwright::accumulator::SegmentedAccumulator;
use batchwright::{Now, Record};

use crate::harness::designs::shipped::{Shipped, ShippedWriter};
use crate::harness::drive::{Design, Step, Writer, append_all};
use crate::harness::load::Load;
use crate::harness::slice::Tally;

const STAGE_RECORDS: usize = 32;
const STAGE_BYTES: usize = 4096;

pub struct Staged {
    shared: Shipped<SegmentedAccumulator>,
    load: Load,
    /// The most that one writer's stages have taken. Read after the writers are joined: Relaxed.
    stage_memory: AtomicUsize,
}

pub struct StagedWriter<'a> {
    design: &'a Staged,
    inner: ShippedWriter<'a, SegmentedAccumulator>,
    stages: Vec<Stage>,
}

#[derive(Clone, Default)]
struct Stage {
    bytes: Vec<u8>,
    records: Vec<Held>,
}

#[derive(Clone, Copy)]
struct Held {
    key_len: Option<u32>,
    value_len: Option<u32>,
    timestamp: i64,
}

impl Stage {
    #[inline(always)]
    fn push(&mut self, record: &Record<'_>, now: &Now) {
        let mut copy = |field: &[u8]| {
            self.bytes.extend_from_slice(field);
            field.len() as u32
        };
        let held = Held {
            key_len: record.key.map(&mut copy),
            value_len: record.value.map(&mut copy),
            timestamp: record.timestamp.unwrap_or(now.unix_ms),
        };
        self.records.push(held);
    }

    #[inline(never)]
    fn publish(&mut self, to: &mut impl Writer, partition: u32, now: &Now) {
        let mut bytes = &self.bytes[..];
        let mut next = |len: u32| bytes.split_off(..len as usize).expect("it was staged");
        let mut run = [Record::default(); STAGE_RECORDS];
        for (record, held) in run.iter_mut().zip(&self.records) {
            record.key = held.key_len.map(&mut next);
            record.value = held.value_len.map(&mut next);
            record.timestamp = Some(held.timestamp);
        }
        append_all(to, partition, &run[..self.records.len()], now);
        self.bytes.clear();
        self.records.clear();
    }

    fn memory(&self) -> usize {
        self.bytes.capacity() + self.records.capacity() * size_of::<Held>()
    }
}

impl Design for Staged {
    type Writer<'a> = StagedWriter<'a>;

    fn new(load: &Load) -> Self {
        Self {
            shared: Shipped::new(load),
            load: load.clone(),
            stage_memory: AtomicUsize::new(0),
        }
    }

    fn writer(&self, thread: usize) -> StagedWriter<'_> {
        StagedWriter {
            design: self,
            inner: self.shared.writer(thread),
            stages: vec![Stage::default(); self.load.partitions as usize],
        }
    }

    fn flush(&self) -> Tally {
        self.shared.flush()
    }

    fn memory(&self) -> usize {
        self.shared.memory() + self.load.threads * self.stage_memory.load(Ordering::Relaxed)
    }
}

impl Writer for StagedWriter<'_> {
    type Handle = Infallible;

    #[inline(always)]
    fn append(
        &mut self,
        partition: Option<u32>,
        records: &[Record<'_>],
        now: &Now,
        handle: Option<&mut Option<Infallible>>,
    ) -> Step {
        assert!(handle.is_none(), "a staged record has no result");
        let partition = partition.expect("keyless records need no stage");
        let stage = &mut self.stages[partition as usize];
        stage.push(&records[0], now);
        if stage.records.len() == STAGE_RECORDS || stage.bytes.len() >= STAGE_BYTES {
            stage.publish(&mut self.inner, partition, now);
        }
        Step {
            count: 1,
            must_drain: false,
        }
    }

    fn drain(&mut self, now: &Now) {
        self.inner.drain(now);
    }

    fn offset(handle: &Infallible) -> Option<i64> {
        match *handle {}
    }

    fn finish(mut self) -> Tally {
        let now = Now::read();
        for (stage, partition) in self.stages.iter_mut().zip(0..) {
            stage.publish(&mut self.inner, partition, &now);
        }
        let memory = self.stages.iter().map(Stage::memory).sum();
        (self.design.stage_memory).fetch_max(memory, Ordering::Relaxed);
        self.inner.finish()
    }
}
