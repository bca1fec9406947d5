//! `tests/spool-format-1` was written by the first release. It must never be changed.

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

fn format_1() -> BTreeMap<PathBuf, Vec<u8>> {
    files_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/spool-format-1"))
}

#[test]
fn a_spool_of_format_1_opens_and_replays() {
    let dir = tempfile::tempdir().unwrap();
    for (path, bytes) in format_1() {
        let path = dir.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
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
fn this_release_writes_format_1() {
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
    spool.prepare(
        &orders,
        &stored[1].select(|index| index != 1).unwrap(),
        stamp(8, 0),
        false,
    );

    assert_eq!(files_in(dir.path()), format_1());
}
