//! Timing a job's rows, and printing how ours compare.

use std::hint::black_box;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::timing::distance::{Distance, Probes};
use crate::timing::rounds::{Goal, Series, View, interleave};

pub const ITEM: [u8; 100] = [b'v'; 100];
pub const PATIENCE: Duration = Duration::from_secs(60);
const ROUNDS: usize = 15;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Ours,
    Peer,
    /// It is only shown.
    Context,
}

pub type Row<'r> = (Side, &'r str, &'r dyn Fn() -> f64);

pub struct Table {
    probes: Probes,
    /// Counting through all of the job's comparisons.
    only_row: Option<usize>,
    rows_so_far: usize,
}

impl Table {
    pub fn new(only_row: Option<usize>, cores: Option<Distance>) -> Self {
        let mut probes = Probes::default();
        probes.awaited = cores;
        Self {
            probes,
            only_row,
            rows_so_far: 0,
        }
    }

    /// `goal` is for each of ours over the best peer, given the cores' distance. With `AtMost`, less is better.
    pub fn compare(&mut self, title: &str, rows: &[Row<'_>], goal: impl Fn(&str) -> Goal) {
        let first = self.rows_so_far;
        self.rows_so_far += rows.len();
        if let Some(only) = self.only_row {
            if let Some((_, name, measure)) = only.checked_sub(first).and_then(|at| rows.get(at)) {
                (0..ROUNDS).for_each(|_| println!("{name}: {:.2}", measure()));
            }
            return;
        }
        let all = interleave(rows.len(), ROUNDS, &mut self.probes, |row| rows[row].2());
        println!(
            "\n{title}\n\n| Row | Way | Cores | Median | Over the best peer |\n|--:|---|---|--:|---|"
        );
        for view in View::all_of(&Vec::from_iter(&all)) {
            let goal = goal(view.name());
            let merit = |series: &Series| match goal {
                Goal::AtLeast(_) => series.median(view),
                Goal::AtMost(_) => -series.median(view),
            };
            let peers = all.iter().zip(rows).filter(|(_, row)| row.0 == Side::Peer);
            let (best, _) = peers
                .max_by(|a, b| merit(a.0).total_cmp(&merit(b.0)))
                .unwrap();
            for (at, ((side, name, _), series)) in rows.iter().zip(&all).enumerate() {
                let ratio = series.over(best, view).median;
                let verdict = match side {
                    Side::Ours => format!("{} ({goal})", goal.judge(ratio)),
                    Side::Peer | Side::Context => format!("{ratio:.2}"),
                };
                let (row, cores, level) = (first + at, view.name(), series.level(best, view));
                println!("| {row} | {name} | {cores} | {level:.2} | {verdict} |");
            }
        }
    }

    pub fn is_for_one_row(&self) -> bool {
        self.only_row.is_some()
    }

    pub fn finish(self) -> Result<(), String> {
        match self.only_row {
            Some(row) if row >= self.rows_so_far => {
                return Err(format!("there are only {} rows", self.rows_so_far));
            }
            Some(_) => {}
            None => println!(
                "\nMedians of {ROUNDS} interleaved rounds. {}",
                self.probes.summary()
            ),
        }
        Ok(())
    }
}

/// Has each thread call a step of its own for a while, `lap` times between readings of the clock. Returns
/// the steps and the time. The harness's own way counts allocations, which would slow the peers that make them.
pub fn stepping<S: FnMut()>(
    threads: usize,
    lap: usize,
    millis: u64,
    step: impl Fn() -> S + Sync,
) -> (u64, Duration) {
    let (arrived, start) = (AtomicUsize::new(0), OnceLock::new());
    let one_thread = || {
        let (mut step, mut steps) = (step(), 0);
        if arrived.fetch_add(1, Ordering::Relaxed) + 1 == threads {
            start.get_or_init(Instant::now);
        }
        // They stay runnable, so the scheduler has spread them by the start.
        while start.get().is_none() {
            thread::yield_now();
        }
        while steps == 0 || start.wait().elapsed() < Duration::from_millis(millis) {
            (0..lap).for_each(|_| step());
            steps += lap as u64;
        }
        (steps, start.wait().elapsed())
    };
    thread::scope(|scope| {
        let all = Vec::from_iter((0..threads).map(|_| scope.spawn(one_thread)));
        let ends = all.into_iter().map(|thread| thread.join().unwrap());
        ends.fold((0, Duration::ZERO), |all, one| {
            (all.0 + one.0, all.1.max(one.1))
        })
    })
}

/// Counts bytes. Relaxed: it is read after the threads have ended.
#[derive(Default)]
pub struct Sink(AtomicU64);

impl Sink {
    pub fn take(&self, batch: &[u8]) {
        (self.0).fetch_add(black_box(batch).len() as u64, Ordering::Relaxed);
    }

    /// Millions of items a second, once `finish` has brought the last of them here.
    pub fn rate(&self, (items, elapsed): (u64, Duration), finish: impl FnOnce()) -> f64 {
        let start = Instant::now();
        finish();
        let elapsed = elapsed + start.elapsed();
        assert_eq!(self.0.load(Ordering::Relaxed), items * ITEM.len() as u64);
        items as f64 / elapsed.as_secs_f64() / 1e6
    }
}
