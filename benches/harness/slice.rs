//! One timed stretch of work on several threads, with their start-up left out.

use std::iter::Sum;
use std::ops::AddAssign;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use batchwright::Now;
use crossbeam::utils::CachePadded;

/// When a slice ends. Either way all threads stop together, so none runs on uncontended.
#[derive(Clone, Copy)]
pub enum Stop {
    After(Duration),
    /// Once the threads have done this many records between them.
    AtCount(u64),
}

/// Drained batches, and the records in them.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub records: u64,
    pub batches: u64,
}

impl Tally {
    pub fn batch_of(records: u32) -> Self {
        Self {
            records: records.into(),
            batches: 1,
        }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.records += other.records;
        self.batches += other.batches;
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let mut total = Self::default();
        tallies.for_each(|tally| total += tally);
        total
    }
}

pub struct Slice {
    pub done: Tally,
    pub elapsed: Duration,
    pub allocations: u64,
}

impl Slice {
    /// Millions of records a second.
    pub fn rate(&self) -> f64 {
        self.done.records as f64 / self.elapsed.as_secs_f64() / 1e6
    }
}

/// Paces the threads of a slice. Its counters publish nothing, so they are Relaxed.
pub struct Course {
    threads: usize,
    stop: Stop,
    arrived: AtomicUsize,
    start: OnceLock<Instant>,
    handed_out: CachePadded<AtomicU64>,
}

impl Course {
    /// Waits for every thread, then calls `lap`, which does `lap_len` records, until the slice
    /// ends. Returns the records done.
    #[inline(always)]
    pub fn run(&self, lap_len: usize, mut lap: impl FnMut(&Now)) -> u64 {
        let start = self.line_up();
        let mut done = 0;
        loop {
            let now = Now::read();
            let goes_on = match self.stop {
                Stop::After(length) => now.instant < start + length || done == 0,
                Stop::AtCount(count) => {
                    self.handed_out.fetch_add(lap_len as u64, Ordering::Relaxed) < count
                }
            };
            if !goes_on {
                return done;
            }
            lap(&now);
            done += lap_len as u64;
        }
    }

    /// Threads stay runnable while they wait, so the scheduler has spread them by the start.
    pub fn line_up(&self) -> Instant {
        if self.arrived.fetch_add(1, Ordering::Relaxed) + 1 == self.threads {
            self.start.get_or_init(Instant::now);
        }
        loop {
            match self.start.get() {
                Some(start) => return *start,
                None => thread::yield_now(),
            }
        }
    }
}

/// Runs `work` on each of `threads` threads, which must [line up](Course::line_up) once. Returns their
/// results, the time from the common start to the last one's end, and their allocations.
pub fn on_threads<T: Send>(
    threads: usize,
    stop: Stop,
    work: impl Fn(usize, &Course) -> T + Sync,
) -> (Vec<T>, Duration, u64) {
    let course = Course {
        threads,
        stop,
        arrived: AtomicUsize::new(0),
        start: OnceLock::new(),
        handed_out: CachePadded::default(),
    };
    let one_thread = |index| {
        let mut result = None;
        let heap = allocation_counter::measure(|| result = Some(work(index, &course)));
        let elapsed = course.start.get().expect("it has run").elapsed();
        (result.expect("it has run"), elapsed, heap.count_total)
    };
    thread::scope(|scope| {
        let handles = Vec::from_iter((0..threads).map(|i| scope.spawn(move || one_thread(i))));
        let (mut results, mut longest, mut allocations) = (Vec::new(), Duration::ZERO, 0);
        for handle in handles {
            let (result, elapsed, count) = handle.join().expect("a writer thread panicked");
            results.push(result);
            longest = longest.max(elapsed);
            allocations += count;
        }
        (results, longest, allocations)
    })
}
