//! The process's own memory, so this test has a process to itself.
#![cfg(target_os = "linux")]

use std::fs;

use batchwright::accumulator::{Accumulator, CasAccumulator, Settings};
use batchwright::pool::BufferPool;
use batchwright::{Now, Record};

const MIB: usize = 1 << 20;
const BUDGET: usize = 32 * MIB;

fn resident_bytes() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let kib = (status.lines()).find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
    kib.unwrap().trim().parse::<usize>().unwrap() << 10
}

#[test]
fn memory_stays_near_the_budget_as_batches_change_size_and_trimming_returns_it() {
    let (pool, value) = (BufferPool::new(BUDGET), vec![7; MIB]);
    let before = resident_bytes();
    let (batches, mut drainer) = CasAccumulator::new(Settings::default(), pool.clone());
    let mut writer = batches.add_topic("t", 1000).unwrap();
    let now = Now::read();
    for (partitions, len) in [(1000, 5000), (8, 900_000), (1000, 9000), (16, 30_000)] {
        let record = Record::new(&value[..len]);
        for partition in (0..partitions).cycle().take(3 * BUDGET / len) {
            while writer.try_append(partition, &record, &now).is_err() {
                let oldest = drainer.take_ready(now.instant).unwrap();
                oldest.complete(Some(0), None);
            }
        }
        let held = resident_bytes() - before;
        let expected = BUDGET / 2..BUDGET + 6 * MIB;
        assert!(expected.contains(&held), "{held} with records of {len}");
    }
    drop(drainer);
    pool.trim();
    assert!(resident_bytes() < before + 6 * MIB);
}
