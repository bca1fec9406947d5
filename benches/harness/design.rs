//! What a design must offer to be measured.

use std::time::Instant;

use batchwright::{Now, Record};

use super::load::Load;
use super::slice::{Course, Slice, Stop, Tally, on_threads};

/// A way to gather records into batches.
pub trait Design: Sync + 'static {
    type Writer<'a>: Writer;

    fn new(load: &Load) -> Self;

    fn writer(&self, thread: usize) -> Self::Writer<'_>;

    /// Runs a slice, with any thread that the design has of its own.
    fn during<T>(&self, slice: impl FnOnce() -> T) -> T {
        slice()
    }

    /// Drains the part-filled batches, once every writer has finished.
    fn flush(&self) -> Tally;

    /// The bytes held for records, in use or spare. Spare ones are kept, so this is also the peak.
    fn memory(&self) -> usize;
}

/// One thread's way into a [`Design`].
pub trait Writer {
    /// A handle on one record's result.
    type Handle;

    /// Appends leading `records`: none if it must drain first. If there is a `handle`, it gets
    /// the first record's.
    fn append(
        &mut self,
        partition: Option<u32>,
        records: &[Record<'_>],
        now: &Now,
        handle: Option<&mut Option<Self::Handle>>,
    ) -> Step;

    /// Takes the full batches, then checksums, acknowledges and recycles them outside every lock.
    fn drain(&mut self, now: &Now);

    fn offset(handle: &Self::Handle) -> Option<i64>;

    /// All that this writer drained.
    fn finish(self) -> Tally;
}

pub struct Step {
    pub count: usize,
    /// A batch is full or the pool is empty.
    pub must_drain: bool,
}

/// One slice, up to the flush of its last records. `feed` runs on each thread, and returns how many
/// records it appended and whatever else it has found.
pub fn run_slice<'d, D: Design, T: Send>(
    design: &'d D,
    load: &Load,
    stop: Stop,
    feed: impl Fn(&mut D::Writer<'d>, usize, &Course) -> (u64, T) + Sync,
) -> (Slice, Vec<T>) {
    design.during(|| {
        let (results, elapsed, allocations) = on_threads(load.threads, stop, |thread, course| {
            let mut writer = design.writer(thread);
            (feed(&mut writer, thread, course), writer.finish())
        });
        let flush_start = Instant::now();
        let mut done = design.flush();
        let elapsed = elapsed + flush_start.elapsed();
        done += results.iter().map(|(_, drained)| *drained).sum();
        let appended: u64 = results.iter().map(|((appended, _), _)| appended).sum();
        assert_eq!(done.records, appended, "records drained and appended");
        let slice = Slice {
            done,
            elapsed,
            allocations,
        };
        (
            slice,
            results.into_iter().map(|((_, found), _)| found).collect(),
        )
    })
}
