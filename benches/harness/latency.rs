//! How long single appends take: flat out, or when records come on a schedule.

use std::slice;
use std::thread;
use std::time::{Duration, Instant};

use batchwright::Now;
use hdrhistogram::Histogram;

use super::design::{Design, Writer, run_slice};
use super::load::Load;
use super::schedule::Schedule;
use super::slice::{Course, Slice, Stop};
use super::timing::distance::cores;
use super::work::Work;

/// In nanoseconds, at each of [`PERCENTILES`].
pub type Latencies = [f64; 5];

const PERCENTILES: Latencies = [50.0, 99.0, 99.9, 99.99, 100.0];
/// A sleep may overrun by about this much, so the end of a wait is spent awake.
const AWAKE_FOR: Duration = Duration::from_millis(1);

/// Each time includes one reading of the clock. Writers that drain do so between appends, untimed.
pub fn measure(design: &impl Design, load: &Load, length: Duration) -> (Slice, Latencies) {
    let histogram = || Histogram::<u64>::new_with_max(100_000_000_000, 2).expect("a valid range");
    let (slice, times) = run_slice(
        design,
        load,
        Stop::After(length),
        |writer, thread, course| {
            let mut timer = Timer {
                writer,
                load,
                work: Work::of_nanos(load.work),
                times: histogram(),
            };
            match &load.schedule {
                None => timer.flat_out(course),
                Some(schedule) => timer.on_schedule(schedule, thread, course.line_up(), length),
            }
            (timer.times.len(), timer.times)
        },
    );
    let all = times.into_iter().fold(histogram(), |all, one| all + one);
    let latencies = PERCENTILES.map(|percentile| all.value_at_percentile(percentile) as f64);
    (slice, latencies)
}

struct Timer<'a, W> {
    writer: &'a mut W,
    load: &'a Load,
    work: Work,
    times: Histogram<u64>,
}

impl<W: Writer> Timer<'_, W> {
    fn flat_out(&mut self, course: &Course) {
        let mut number = 0;
        course.run(self.load.lap, |now| {
            for _ in 0..self.load.lap {
                self.work.run();
                self.append(number, now, Instant::now);
                number += 1;
            }
        });
    }

    /// Threads take the records by turns. Each is timed from when it was due, so a stall counts
    /// against every record that it delays, and a rate that is too high shows as a backlog.
    fn on_schedule(
        &mut self,
        schedule: &Schedule,
        thread: usize,
        start: Instant,
        length: Duration,
    ) {
        let (wall, end) = (Now::read(), start + length);
        let (mut instant, is_crowded) = (start, self.load.busy_threads() > cores() + 1);
        for number in (thread..).step_by(self.load.threads) {
            let due = start + schedule.due(number).min(length);
            while instant < due {
                match (due - instant).checked_sub(AWAKE_FOR) {
                    Some(time) => thread::sleep(time),
                    None if is_crowded => thread::yield_now(),
                    None => std::hint::spin_loop(),
                }
                instant = Instant::now();
            }
            if instant >= end {
                return;
            }
            self.work.run();
            instant = self.append(number, &Now { instant, ..wall }, || due);
        }
    }

    /// Returns when it ended.
    #[inline(always)]
    fn append(&mut self, number: usize, now: &Now, since: impl FnOnce() -> Instant) -> Instant {
        let record = &self.load.records[number % self.load.distinct_records];
        let (partition, since) = (self.load.partition_of(record), since());
        let must_drain = loop {
            let step = (self.writer).append(partition, slice::from_ref(record), now, None);
            if step.count > 0 {
                break step.must_drain;
            }
            self.writer.drain(now);
        };
        let end = Instant::now();
        (self.times).saturating_record((end - since).as_nanos() as u64);
        if must_drain {
            self.writer.drain(now);
        }
        end
    }
}
