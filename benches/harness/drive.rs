//! The one loop that feeds every design, so that all do the same work.

use std::hint::black_box;
use std::slice;
use std::time::Duration;

use batchwright::partitioner::Partitioning;
use batchwright::{Now, Record};

use super::design::{Design, Writer, run_slice};
use super::latency::{self, Latencies};
use super::load::{Call, Load, RUN};
use super::slice::{Course, Slice, Stop};
use super::work::Work;

/// A thread reads each result this many records later, when most have come.
const RESULTS_KEPT: usize = 4096;

/// A design under a load, with the design's type out of sight.
pub trait Contender: Sync {
    fn slice(&self, stop: Stop) -> Slice;
    fn latencies(&self, length: Duration) -> (Slice, Latencies);
    fn memory(&self) -> usize;
}

/// A design, ready to be put under any load that it [takes](Self::takes).
#[derive(Clone, Copy)]
pub struct Row {
    pub name: &'static str,
    pub role: Role,
    pub build: fn(&Load) -> Box<dyn Contender>,
}

/// The first two say where an accumulator's order holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    AcrossThreads,
    WithinWriter,
    /// It is only there to be compared with, and its writers must do the draining.
    Reference,
}

impl Row {
    pub const fn of<D: Design>(name: &'static str) -> Self {
        Self {
            name,
            role: Role::Reference,
            build: build::<D>,
        }
    }

    pub fn takes(self, load: &Load) -> bool {
        self.role != Role::Reference || load.linger.is_none()
    }
}

pub fn build<D: Design>(load: &Load) -> Box<dyn Contender> {
    Box::new((D::new(load), load.clone()))
}

impl<D: Design> Contender for (D, Load) {
    fn slice(&self, stop: Stop) -> Slice {
        let (design, load) = self;
        let feed = |writer: &mut _, thread, course: &_| (feed(writer, thread, load, course), ());
        run_slice(design, load, stop, feed).0
    }

    fn latencies(&self, length: Duration) -> (Slice, Latencies) {
        latency::measure(&self.0, &self.1, length)
    }

    fn memory(&self) -> usize {
        self.0.memory()
    }
}

/// Each kind of call gets a loop of its own, as it would have in a real program.
fn feed<W: Writer>(writer: &mut W, thread: usize, load: &Load, course: &Course) -> u64 {
    // Threads start at different records, or they would take their keys in step.
    let lap_count = load.records.len() / load.lap;
    let mut laps = (load.records.chunks(load.lap).cycle()).skip(thread * lap_count / load.threads);
    let mut next_lap = || laps.next().expect("the cycle is endless");
    let mut dice = Dice(thread as u64);
    let mut work = Work::of_nanos(load.work);
    let partitions = load.partitions;
    let by_key = |record| Partitioning::Murmur2Random.route("bench", record, partitions);
    match load.call {
        Call::Single => course.run(load.lap, |now| {
            for record in next_lap() {
                work.run();
                append_one(writer, Some(dice.below(partitions)), record, now, None);
            }
        }),
        Call::Run => course.run(load.lap, |now| {
            for run in next_lap().chunks(RUN) {
                run.iter().for_each(|_| work.run());
                append_all(writer, dice.below(partitions), run, now);
            }
        }),
        Call::Keyed => course.run(load.lap, |now| {
            for record in next_lap() {
                work.run();
                append_one(writer, by_key(record), record, now, None);
            }
        }),
        Call::KeyedWithResult => {
            let mut handles = Vec::from_iter((0..RESULTS_KEPT).map(|_| None));
            let mut sent = 0;
            course.run(load.lap, |now| {
                for record in next_lap() {
                    work.run();
                    let handle = &mut handles[sent % RESULTS_KEPT];
                    black_box(handle.take().as_ref().map(W::offset));
                    append_one(writer, by_key(record), record, now, Some(handle));
                    sent += 1;
                }
            })
        }
        Call::Keyless => course.run(load.lap, |now| {
            for record in next_lap() {
                work.run();
                append_one(writer, None, record, now, None);
            }
        }),
    }
}

#[inline(always)]
fn append_one<W: Writer>(
    writer: &mut W,
    partition: Option<u32>,
    record: &Record<'_>,
    now: &Now,
    mut handle: Option<&mut Option<W::Handle>>,
) {
    loop {
        let step = writer.append(
            partition,
            slice::from_ref(record),
            now,
            handle.as_deref_mut(),
        );
        if step.must_drain {
            writer.drain(now);
        }
        if step.count > 0 {
            return;
        }
    }
}

#[inline(always)]
pub fn append_all(writer: &mut impl Writer, partition: u32, mut run: &[Record<'_>], now: &Now) {
    while !run.is_empty() {
        let step = writer.append(Some(partition), run, now, None);
        if step.must_drain {
            writer.drain(now);
        }
        run = &run[step.count..];
    }
}

/// Two multiplications a roll, so that choosing a partition adds little to any row.
struct Dice(u64);

impl Dice {
    #[inline(always)]
    fn below(&mut self, bound: u32) -> u32 {
        self.0 = (self.0.wrapping_mul(6_364_136_223_846_793_005)).wrapping_add(1);
        (((self.0 >> 32) * u64::from(bound)) >> 32) as u32
    }
}
