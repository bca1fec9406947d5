//! The process's own memory, so each test runs itself again in a process of its own.
#![cfg(target_os = "linux")]

use std::process::Command;
use std::sync::Barrier;
use std::time::Duration;
use std::{env, fs, thread};

use batchwright::accumulator::framed::{Batcher, Frame, Framing, Limits, Lines};
use batchwright::accumulator::{Accumulator, CasAccumulator, Drainer, Refusal, Settings, Writer};
use batchwright::pool::BufferPool;
use batchwright::{Now, Record};

const MIB: usize = 1 << 20;
const BUDGET: usize = 32 * MIB;

/// Runs `test` if this is its own process, and otherwise starts that. `MEMORY_SCALE=10` multiplies
/// the budget and the counts, for the figures in the docs.
fn alone(test: impl FnOnce(usize)) {
    const MARK: &str = "BATCHWRIGHT_TEST_IS_ALONE";
    if env::var_os(MARK).is_some() {
        return test(env::var("MEMORY_SCALE").map_or(1, |scale| scale.parse().unwrap()));
    }
    let mut again = Command::new(env::current_exe().unwrap());
    again.args(["--exact", thread::current().name().unwrap(), "--nocapture"]);
    let output = again.env(MARK, "1").output().unwrap();
    let [out, errors] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(
        output.status.success() && out.contains("1 passed"),
        "{out}{errors}"
    );
    print!("{errors}");
}

fn resident_bytes() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let kib = (status.lines()).find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
    kib.unwrap().trim().parse::<usize>().unwrap() << 10
}

fn page_faults() -> u64 {
    let stat = fs::read_to_string("/proc/thread-self/stat").unwrap();
    let mut after_the_name = stat.rsplit_once(") ").unwrap().1.split(' ');
    after_the_name.nth(7).unwrap().parse().unwrap()
}

#[track_caller]
fn assert_grown_at_most(before: usize, most: usize, what: &str) -> usize {
    let grown = resident_bytes().saturating_sub(before);
    eprintln!("{:.1} MiB for {what}", grown as f64 / MIB as f64);
    assert!(grown <= most, "{grown} for {what}");
    grown
}

struct Load {
    pool: BufferPool,
    writer: Writer<CasAccumulator>,
    drainer: Drainer<CasAccumulator>,
    now: Now,
}

impl Load {
    fn new(settings: Settings, budget: usize, partitions: u32) -> Self {
        let pool = BufferPool::new(budget);
        let (batches, drainer) = CasAccumulator::new(settings, pool.clone());
        let (writer, now) = (batches.add_topic("t", partitions).unwrap(), Now::read());
        Self {
            pool,
            writer,
            drainer,
            now,
        }
    }

    /// Batches are delivered only to make room.
    fn send(&mut self, partitions: u32, len: usize, count: usize) {
        let value = vec![7; len];
        for partition in (0..partitions).cycle().take(count) {
            while (self
                .writer
                .try_append(partition, &Record::new(&value), &self.now))
            .is_err()
            {
                let oldest = self.drainer.take_ready(self.now.instant).unwrap();
                oldest.complete(Some(0), None);
            }
        }
    }

    fn deliver_all(&mut self) {
        while let Some(batch) = self
            .drainer
            .take_ready(self.now.instant + Duration::from_secs(1))
        {
            batch.complete(Some(0), None);
        }
    }
}

#[test]
fn memory_stays_near_the_budget_as_batches_change_size_and_trimming_returns_it() {
    alone(|scale| {
        let (before, budget) = (resident_bytes(), scale * BUDGET);
        let mut load = Load::new(Settings::default(), budget, 5000);
        for (partitions, len) in [(5000, 200), (8, 900_000), (1000, 9000), (16, 30_000)] {
            load.send(partitions, len, 2 * budget / len);
            let what = format!("records of {len} bytes on {partitions} partitions");
            assert!(assert_grown_at_most(before, budget * 4 / 3 + 5 * MIB, &what) > budget / 2);
        }
        load.deliver_all();
        load.pool.trim();
        assert_grown_at_most(before, budget / 4 + 5 * MIB, "a trimmed pool");
    });
}

#[test]
fn the_smallest_batches_pay_for_their_bookkeeping() {
    alone(|scale| {
        let (before, budget) = (resident_bytes(), scale * BUDGET);
        let settings = Settings {
            batch_size: 1,
            ..Settings::default()
        };
        let mut load = Load::new(settings, budget, 1000);
        load.send(1000, 10, budget / 300);
        assert_grown_at_most(before, budget, "a pool full of the smallest batches");
        load.send(8, 900_000, 2 * budget / 900_000);
        assert_grown_at_most(before, 2 * budget, "the largest after those");
    });
}

#[test]
fn a_load_that_alternates_between_shapes_touches_no_new_page() {
    alone(|_| {
        // Each shape takes most of the pool, so their blocks cannot lie side by side.
        let mut load = Load::new(Settings::default(), 8 * MIB, 2000);
        let mut rounds = |count| {
            for _ in 0..count {
                for (partitions, len, count) in [(2000, 1000, 8000), (16, 20_000, 400)] {
                    load.send(partitions, len, count);
                    load.deliver_all();
                }
            }
            page_faults()
        };
        let warm = rounds(10);
        let faults = rounds(10) - warm;
        assert!(
            faults < 500,
            "{faults} faults, where one round writes 4,000 pages"
        );
    });
}

#[test]
fn a_pool_is_one_mapping() {
    alone(|_| {
        let mappings = || {
            fs::read_to_string("/proc/self/maps")
                .unwrap()
                .lines()
                .count()
        };
        let before = mappings();
        let fill = |_| {
            let pool = BufferPool::new(BUDGET);
            Vec::from_iter(std::iter::from_fn(|| pool.try_take(4096).ok()))
        };
        let mut pools = Vec::from_iter((0..30).map(fill));
        pools.iter_mut().step_by(2).for_each(Vec::clear);
        assert!(mappings() < before + 100, "{}", mappings());
    });
}

#[test]
fn batches_that_have_their_results_leave_nothing_behind() {
    alone(|scale| {
        let mut load = Load::new(
            Settings {
                batch_size: 1,
                ..Settings::default()
            },
            MIB,
            4,
        );
        // No other library's pinned epoch can hold them.
        let _pinned = crossbeam::epoch::pin();
        let before = resident_bytes();
        load.send(4, 100, scale * 200_000);
        assert_grown_at_most(before, 2 * MIB, "batches through a pool of 1 MiB");
    });
}

#[test]
fn keyless_appends_that_name_no_writer_leave_nothing_behind() {
    alone(|scale| {
        let (batches, mut drainer) =
            CasAccumulator::new(Settings::default(), BufferPool::new(64 << 10));
        let writer = batches.add_topic("t", 4).unwrap();
        let (before, now) = (resident_bytes(), Now::read());
        // Each has a stay of its own, which it leaves for the next writer.
        for _ in 0..scale * 100 {
            let mut writers = vec![writer.clone(); 2000];
            for writer in &mut writers {
                while writer.try_append(None, &Record::new("x"), &now).is_err() {
                    drop(drainer.take_ready(now.instant));
                }
            }
        }
        assert_grown_at_most(before, 2 * MIB, "keyless writers that came and went");
    });
}

#[test]
fn a_partition_costs_under_a_kilobyte() {
    alone(|scale| {
        let (before, partitions) = (resident_bytes(), scale * 5000);
        let mut load = Load::new(Settings::default(), MIB / 16, partitions as u32);
        load.send(partitions as u32, 10, partitions);
        assert_grown_at_most(before, partitions << 10, "partitions that have had a batch");
    });
}

#[test]
fn a_writer_keeps_a_few_words_for_each_partition() {
    alone(|scale| {
        let mut load = Load::new(Settings::default(), BUDGET, 5000);
        load.send(5000, 10, 5000);
        load.deliver_all();
        let (before, mut writers) = (resident_bytes(), Vec::new());
        for _ in 0..scale * 200 {
            load.send(5000, 10, 5000);
            load.deliver_all();
            let next = load.writer.clone();
            writers.push(std::mem::replace(&mut load.writer, next));
        }
        assert_grown_at_most(
            before,
            writers.len() * 5000 * 32,
            "writers that each sent to 5,000 partitions",
        );
    });
}

#[test]
fn scratch_space_is_given_back() {
    alone(|scale| {
        let (batcher, mut drainer) =
            Batcher::<_>::new(Lines, Limits::default(), BufferPool::new(4 * MIB));
        let (before, item) = (resident_bytes(), vec![b'x'; 900_000]);
        let mut writers = vec![batcher.writer("s").unwrap(); scale * 1000];
        for writer in &mut writers {
            for len in [item.len(), 10] {
                let write = |out: &mut _| std::io::Write::write_all(out, &item[..len]);
                writer.try_append_with(write).unwrap();
            }
            drop(batcher.flush());
            while drainer.take_ready(Now::read().instant).is_some() {}
        }
        assert_grown_at_most(
            before,
            (6 + 2 * scale) * MIB,
            "writers that each serialised 900 kB once",
        );
    });
}

#[test]
fn a_thread_keeps_one_frame_for_all_the_streams_that_it_names() {
    struct Copied;

    impl Framing for Copied {
        fn frame(&self, item: &[u8], frame: &mut Frame) -> Result<(), Refusal> {
            frame.before.extend_from_slice(item);
            frame.omits_item = true;
            Ok(())
        }
    }

    alone(|_| {
        let (batcher, mut drainer) =
            Batcher::<_>::new(Copied, Limits::default(), BufferPool::new(MIB));
        let (before, item) = (resident_bytes(), vec![b'x'; 100_000]);
        for number in 0..1000 {
            batcher.try_append(&number.to_string(), &item).unwrap();
            drop(batcher.flush());
            while drainer.take_ready(Now::read().instant).is_some() {}
        }
        assert_grown_at_most(before, 6 * MIB, "streams that each had an escaped item");
    });
}

#[test]
fn streams_that_pass_are_forgotten() {
    alone(|scale| {
        let (batcher, mut drainer) =
            Batcher::<_>::new(Lines, Limits::default(), BufferPool::new(8 * MIB));
        let (before, mut most_in_use) = (resident_bytes(), 0);
        for number in 0..scale * 100_000 {
            while let Err(error) = batcher.try_append(&format!("tenant-{number:08}"), [b'x'; 100]) {
                assert_eq!(error.kind(), batchwright::ErrorKind::PoolFull);
                most_in_use = most_in_use.max(batcher.stats().streams);
                drop(batcher.flush());
                while drainer.take_ready(Now::read().instant).is_some() {}
            }
        }
        let what = format!("streams of one item, {most_in_use} of them at once");
        assert_grown_at_most(before, 8 * MIB + most_in_use * 3000, &what);
    });
}

#[test]
fn ended_threads_leave_their_seats_and_headers_to_the_next() {
    alone(|scale| {
        let mut load = Load::new(Settings::default(), BUDGET, 100);
        let (before, all_running) = (resident_bytes(), Barrier::new(8));
        for _ in 0..scale * 200 {
            thread::scope(|scope| {
                for mut writer in vec![load.writer.clone(); 8] {
                    let (all_running, now) = (&all_running, load.now);
                    scope.spawn(move || {
                        (0..100).for_each(|at| {
                            _ = writer.try_append(at, &Record::new("x"), &now).unwrap()
                        });
                        all_running.wait();
                    });
                }
            });
            load.deliver_all();
        }
        assert_grown_at_most(before, 2 * MIB, "threads that came and went");
    });
}
