//! `batchwright produce` and `perf`, with a `transactional.id`.

use std::process::Command;

use serde_json::Value;
use testbed::{shared, wait_until};

use super::texts;
use crate::cli::{Running, batchwright, produce, run};

fn command(topic: &str, flags: &str) -> Command {
    produce(
        shared(),
        topic,
        &format!("--command-property transactional.id={topic} {flags}"),
    )
}

/// The command, once its first line is in the log.
fn half_way(topic: &str, flags: &str) -> Running {
    let (mut running, before) = (
        Running::start(&mut command(topic, flags)),
        shared().read(topic).len(),
    );
    running.write("k\thalf\n");
    wait_until("the line is written", || {
        shared().read(topic).len() > before
    });
    running
}

#[test]
fn the_input_is_committed_whole_or_not_at_all() {
    let topic = shared().new_topic("whole", 1, &[]);
    let mut running = half_way(&topic, "--property parse.key=true");
    running.write("no separator\nk\tafter\n");
    running
        .wait()
        .ended(1, &["line 2:", "nothing was committed"]);

    let running = half_way(&topic, "");
    running.signal("TERM");
    running
        .wait()
        .ended(143, &["SIGTERM", "nothing was committed"]);

    let running = half_way(&topic, "--command-property transaction.timeout.ms=3000");
    running
        .wait()
        .ended(1, &["transaction.timeout.ms=3000", "nothing was committed"]);
    assert_eq!(shared().read_committed(&topic), []);

    // What a kill leaves open, the next run aborts.
    let running = half_way(&topic, "");
    running.signal("KILL");
    assert_eq!(running.wait().status, None);
    assert_eq!(shared().transaction(&topic).state, "Ongoing");
    let lines: Vec<_> = (0..20_000).map(|it| it.to_string()).collect();
    run(&mut command(&topic, ""), lines.join("\n")).ended(0, &["20000 records committed"]);
    run(&mut command(&topic, "--sync"), "").ended(0, &["0 records committed"]);
    assert_eq!(texts(shared().read_committed(&topic)), lines);
}

#[test]
fn a_spool_is_refused() {
    let mut spooling = command("unused", "--command-property spool.dir=unused");
    run(&mut spooling, "line").ended(1, &["transactional.id cannot be used with spool.dir"]);
}

#[test]
fn perf_commits_as_often_as_it_is_told() {
    let kafka = shared();
    for (flags, commits) in [
        (
            "--transactional-id perf --threads 3 --transaction-duration-ms 600000",
            1..=1,
        ),
        (
            "--transaction-duration-ms 20 --throughput 1000 --accumulator lanes",
            2..=600,
        ),
    ] {
        let (topic, at) = (
            kafka.new_topic("perf-transactions", 2, &[]),
            kafka.bootstrap(),
        );
        let load = "--num-records 600 --record-size 10 --json";
        let arguments = format!("perf --bootstrap-server {at} --topic {topic} {load} {flags}");
        let printed = run(&mut batchwright(kafka, &arguments), "")
            .ended(0, &[])
            .stdout;
        let report: Value = serde_json::from_str(&printed).unwrap();
        assert!(
            commits.contains(&report["transactions"].as_u64().unwrap()),
            "{report}"
        );
        assert_eq!(
            (&report["records"], &report["bytes"]),
            (&600.into(), &6000.into())
        );
        assert_eq!(kafka.read_committed(&topic).len(), 600);
    }
}
