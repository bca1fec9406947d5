//! Hands out prepared records until a turn is over, flat out or on a schedule.

use std::cell::RefCell;
use std::iter::Take;
use std::path::Path;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Barrier, LazyLock, Mutex};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use crate::job::{Job, Turn};

/// The clock is read once for this many records.
const STRIDE: usize = 256;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("no threads"));

/// A job with its payloads in memory.
pub struct Work {
    pub job: Job,
    values: Lines,
    keys: Option<Lines>,
}

#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub key: Option<&'a [u8]>,
    pub value: &'a [u8],
}

struct Lines(Vec<Box<[u8]>>);

impl Lines {
    fn read(path: &Path) -> Result<Self> {
        let lines: Vec<_> = fs::read_to_string(path)?
            .lines()
            .map(|line| line.as_bytes().into())
            .collect();
        ensure!(
            lines.len().is_power_of_two(),
            "{} has {} lines",
            path.display(),
            lines.len()
        );
        Ok(Self(lines))
    }

    #[inline(always)]
    fn get(&self, number: usize) -> &[u8] {
        &self.0[number & (self.0.len() - 1)]
    }
}

impl Work {
    pub fn load(job: Job) -> Result<Self> {
        let values = Lines::read(&job.values)?;
        let keys = job.keys.as_deref().map(Lines::read).transpose()?;
        Ok(Self { job, values, keys })
    }

    #[inline(always)]
    pub fn item(&self, number: usize) -> Item<'_> {
        Item {
            key: self.keys.as_ref().map(|keys| keys.get(number)),
            value: self.values.get(number),
        }
    }

    /// Runs `send` on each of the job's threads and then `flush`, and times the lot.
    pub fn flat_out(
        &self,
        length: Duration,
        send: impl Fn(&mut Feed<'_>) -> Result<()> + Sync,
        flush: impl FnOnce() -> Result<()>,
    ) -> Result<Turn> {
        let gate = Barrier::new(self.job.threads);
        let run = |thread: usize| {
            gate.wait();
            let start = Instant::now();
            // Threads start at different records, so that they do not walk the keys in step.
            let mut feed = Feed {
                work: self,
                first: thread * 1_009,
                taken: 0,
                deadline: start + length,
            };
            send(&mut feed).map(|()| (start, feed.taken as u64))
        };
        let threads = thread::scope(|scope| {
            let handles: Vec<_> = (0..self.job.threads)
                .map(|n| scope.spawn(move || run(n)))
                .collect();
            handles
                .into_iter()
                .map(|handle| handle.join().expect("a sender panicked"))
                .collect::<Result<Vec<_>>>()
        })?;
        flush()?;
        let start = threads
            .iter()
            .map(|(start, _)| start)
            .min()
            .expect("a job has a thread");
        let records = threads.iter().map(|(_, taken)| taken).sum();
        Ok(Turn {
            records,
            nanos: start.elapsed().as_nanos() as u64,
            ..Turn::default()
        })
    }

    /// Runs the job's tasks on Tokio. Each awaits one record's result at a time, and returns its count.
    pub fn in_tasks<S>(
        self: &Arc<Self>,
        length: Duration,
        task: impl Fn(Arc<Self>, Numbers) -> S,
    ) -> Result<Turn>
    where
        S: Future<Output = Result<u64>> + Send + 'static,
    {
        self.time_tasks(length, |all| {
            RUNTIME.block_on(async {
                let tasks = all.into_iter().map(|numbers| task(self.clone(), numbers));
                JoinSet::from_iter(tasks).join_all().await
            })
        })
    }

    /// The same with no runtime. `begin` starts a chain of callbacks, which sends its count as it ends.
    pub fn in_chains(
        self: &Arc<Self>,
        length: Duration,
        begin: impl Fn(Arc<Self>, Numbers, Sender<Result<u64>>),
    ) -> Result<Turn> {
        self.time_tasks(length, |all| {
            let (ended, counts) = mpsc::channel();
            (all.into_iter()).for_each(|numbers| begin(self.clone(), numbers, ended.clone()));
            drop(ended);
            counts.iter().collect()
        })
    }

    fn time_tasks(
        &self,
        length: Duration,
        run: impl FnOnce(Vec<Numbers>) -> Vec<Result<u64>>,
    ) -> Result<Turn> {
        let start = Instant::now();
        let numbers = |task: usize| Numbers {
            next: task * 1_009,
            deadline: start + length,
        };
        let sent = run((0..self.job.tasks).map(numbers).collect());
        Ok(Turn {
            records: sent.into_iter().sum::<Result<u64>>()?,
            nanos: start.elapsed().as_nanos() as u64,
            ..Turn::default()
        })
    }

    /// Calls `send` with each record's number when it is due, and then `flush`. A record that is timed
    /// carries the time at which it was due, even if it is late, and its acknowledgement must go to `latencies`.
    pub fn paced(
        &self,
        length: Duration,
        latencies: &Latencies,
        mut send: impl FnMut(usize, Option<Instant>) -> Result<()>,
        flush: impl FnOnce() -> Result<()>,
    ) -> Result<Turn> {
        let Job {
            rate,
            burst,
            timed_every,
            ..
        } = self.job;
        let gap = Duration::from_secs(1) / rate;
        let count = (length.as_nanos() / gap.as_nanos()) as u32;
        let timed = count.div_ceil(timed_every) as usize;
        latencies.0.lock().unwrap().reserve(timed);
        let start = Instant::now();
        for first in (0..count).step_by(burst as usize) {
            let due = start + gap * first;
            thread::sleep(due.saturating_duration_since(Instant::now()));
            for number in first..count.min(first + burst) {
                send(
                    number as usize,
                    number.is_multiple_of(timed_every).then_some(due),
                )?;
            }
        }
        flush()?;
        let nanos = start.elapsed().as_nanos() as u64;
        let all = std::mem::take(&mut *latencies.0.lock().unwrap());
        ensure!(
            all.len() == timed,
            "{} of {timed} timed records were acknowledged",
            all.len()
        );
        Ok(Turn {
            records: count.into(),
            nanos,
            latency_nanos: percentiles(all),
        })
    }

    /// Gives each record, when it is due, a task on Tokio that awaits `deliver`.
    pub fn paced_in_tasks<S>(
        self: &Arc<Self>,
        length: Duration,
        deliver: impl Fn(Arc<Self>, usize) -> S,
    ) -> Result<Turn>
    where
        S: Future<Output = Result<u64>> + Send + 'static,
    {
        // Each task holds a sender, so the channel ends with the last of them.
        let (failed, failures) = mpsc::channel();
        let latencies = Arc::new(Latencies::default());
        let failed = RefCell::new(Some(failed));
        let send = |number, due: Option<Instant>| {
            let (delivery, failed) = (deliver(self.clone(), number), failed.borrow().clone());
            let timed = due.map(|due| (due, latencies.clone()));
            RUNTIME.spawn(async move {
                match (delivery.await, failed) {
                    (Err(error), Some(failed)) => drop(failed.send(error)),
                    _ => timed.iter().for_each(|(due, all)| all.acknowledged(*due)),
                }
            });
            Ok(())
        };
        self.paced(length, &latencies, send, || {
            failed.take();
            failures.recv().map_or(Ok(()), Err)
        })
    }

    /// Calls `transact` with the records of one transaction after another, and times each call.
    pub fn in_transactions(
        &self,
        length: Duration,
        mut transact: impl FnMut(Take<&mut Feed<'_>>) -> Result<()>,
    ) -> Result<Turn> {
        let each = self
            .job
            .transactions
            .context("the job has no transactions")?;
        let (start, mut records, mut latencies) = (Instant::now(), 0, Vec::new());
        while start.elapsed() < length {
            let begun = Instant::now();
            let (limit, time) = match each.length_ms {
                0 => (1, length),
                ms => (usize::MAX, Duration::from_millis(ms)),
            };
            let mut feed = Feed {
                work: self,
                first: records,
                taken: 0,
                deadline: begun + time,
            };
            transact(feed.by_ref().take(limit))?;
            latencies.push(begun.elapsed().as_nanos() as u64);
            records += feed.taken;
            thread::sleep(Duration::from_millis(each.pause_ms));
        }
        Ok(Turn {
            records: records as u64,
            nanos: start.elapsed().as_nanos() as u64,
            latency_nanos: percentiles(latencies),
        })
    }
}

fn percentiles(mut nanos: Vec<u64>) -> [u64; 3] {
    nanos.sort_unstable();
    [500, 990, 999].map(|per_mille| nanos[nanos.len() * per_mille / 1_000])
}

/// One thread's records.
pub struct Feed<'a> {
    work: &'a Work,
    /// The number of its first record.
    pub first: usize,
    taken: usize,
    deadline: Instant,
}

impl<'a> Iterator for Feed<'a> {
    type Item = Item<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Item<'a>> {
        if self.taken.is_multiple_of(STRIDE) && Instant::now() >= self.deadline {
            return None;
        }
        self.taken += 1;
        Some(self.work.item(self.first + self.taken))
    }
}

/// The numbers of one task's records.
pub struct Numbers {
    next: usize,
    deadline: Instant,
}

impl Iterator for Numbers {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        self.next += 1;
        (Instant::now() < self.deadline).then_some(self.next)
    }
}

#[derive(Default)]
pub struct Latencies(Mutex<Vec<u64>>);

impl Latencies {
    pub fn acknowledged(&self, due: Instant) {
        let nanos = due.elapsed().as_nanos() as u64;
        self.0.lock().unwrap().push(nanos);
    }
}
