//! `tests/spool-format-1` was written by release 0.1.0, and `tests/spool-format-2` by the next.
//! They must never be changed.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use super::directory::walk;
use super::*;

fn files_in(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = walk(dir)
        .into_iter()
        .filter(|it| it.is_file() && !it.ends_with("reserve"));
    files
        .map(|it| (it.strip_prefix(dir).unwrap().into(), fs::read(it).unwrap()))
        .collect()
}

fn sample(version: u32) -> BTreeMap<PathBuf, Vec<u8>> {
    files_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/spool-format-{version}")))
}

#[test]
fn a_spool_of_each_format_opens_and_replays() {
    for (version, openings) in [(1, 0), (1, 1), (2, 0)] {
        opens_and_replays(version, openings);
    }
}

#[test]
fn a_crash_or_a_full_disk_while_format_1_is_converted_loses_nothing() {
    for (steps, is_full) in (0..30).flat_map(|steps| [(steps, false), (steps, true)]) {
        let mut disk = MemoryDisk::default();
        for (path, bytes) in sample(1) {
            disk::Disk::replace(&mut disk, &path, &bytes).unwrap();
        }
        disk.set_capacity(is_full.then(|| disk.used() + 300 * steps as usize));
        disk.die_after((!is_full).then_some(steps));
        drop(Spool::on(&disk));
        disk.cut_power(&mut fastrand::Rng::with_seed(steps.into()));
        disk.die_after(None);
        disk.set_capacity(None);

        let (mut spool, key) = (Spool::on(&disk), key("orders", 2));
        let orders = spool.read_all(&key);
        assert_eq!(orders[0].stamp, Some(stamp(8, 0)));
        assert_eq!(
            spool.deliver(&key, &orders),
            [vec![4], range(6..20)].concat()
        );
    }
}

/// After `openings` producers have had it and done nothing.
fn opens_and_replays(version: u32, openings: usize) {
    let dir = tempfile::tempdir().unwrap();
    for (path, bytes) in sample(version) {
        let path = dir.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    (0..openings).for_each(|_| drop(Spool::in_dir(&dir)));
    let listing = list(&dir).unwrap();
    assert_eq!(listing.cluster_id.as_deref(), Some("the-cluster"));
    let waiting = listing
        .partitions
        .iter()
        .map(|it| (&*it.topic, it.partition, it.records));
    assert_eq!(
        waiting.collect::<Vec<_>>(),
        [("Clicks", 0, 4), ("orders", 2, 15)]
    );
    assert_eq!(listing.set_aside[0].reason, "1 record(s): no key");

    let mut spool = Spool::in_dir(&dir);
    assert_eq!(
        spool.found.partition_counts,
        [("Clicks".into(), 1), ("orders".into(), 3)]
    );
    let orders = spool.read_all(&key("orders", 2));
    assert_eq!(
        (orders[0].stamp, orders[1].stamp),
        (Some(stamp(8, 0)), None)
    );
    assert_eq!(
        spool.deliver(&key("orders", 2), &orders),
        [vec![4], range(6..20)].concat()
    );
    let clicks = spool.read_all(&key("Clicks", 0));
    assert_eq!(clicks[0].stamp, Some(stamp(7, 100)));
    assert_eq!(spool.deliver(&key("Clicks", 0), &clicks), range(0..4));
}

/// If this fails, the format has changed: give it a new version and a sample of its own.
#[test]
fn this_release_writes_format_2() {
    let dir = tempfile::tempdir().unwrap();
    let (mut spool, orders) = (Spool::in_dir(&dir), key("orders", 2));
    spool.ask(Request::RememberCluster("the-cluster".into()));
    spool.ask(Request::RememberPartitionCount("orders".into(), 3));
    spool.ask(Request::RememberPartitionCount("Clicks".into(), 1));
    let mut in_flight = batches(0..4);
    in_flight[0].0.stamp = stamp(7, 100);
    spool.append(&key("Clicks", 0), in_flight);
    let stored = spool.append(&orders, batches(0..20));
    spool.deliver(&orders, &stored[..1]);
    let refused = stored[1].select(|index| index == 1).unwrap();
    let cause = Error::new(ErrorKind::InvalidRecord, "no key");
    spool.ask(Request::SetAside(orders.clone(), refused, cause));
    let rest = stored[1].select(|index| index != 1).unwrap();
    spool.journal(&orders, &[(&rest, stamp(8, 0))]);

    // The sample also shows that the journal's copies may be absent.
    let mut written = files_in(dir.path());
    for [file, copy] in layout::JOURNALS.map(|pair| pair.map(Path::new)) {
        assert_eq!(written.remove(copy).as_ref(), written.get(file));
    }
    assert_eq!(written, sample(2));
}
