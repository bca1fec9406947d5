//! `batchwright produce` and `perf`, with a `transactional.id`.

use std::process::Command;

use batchwright::testing::{ErrorCode, FakeCluster, Fault, TransactionApi};
use serde_json::Value;
use testbed::{Cluster, shared, wait_until};

use super::texts;
use crate::cli::{Running, batchwright, produce, run};

fn command(kafka: &Cluster, topic: &str, flags: &str) -> Command {
    produce(
        kafka,
        topic,
        &format!("--command-property transactional.id={topic} {flags}"),
    )
}

/// The command, once its first line is in the log.
fn half_way(kafka: &Cluster, topic: &str, flags: &str) -> Running {
    let (mut running, before) = (
        Running::start(&mut command(kafka, topic, flags)),
        kafka.read(topic).len(),
    );
    running.write("k\thalf\n");
    wait_until("the line is written", || kafka.read(topic).len() > before);
    running
}

#[test]
fn the_input_is_committed_whole_or_not_at_all() {
    let kafka = shared();
    let topic = kafka.new_topic("whole", 1, &[]);
    let mut running = half_way(kafka, &topic, "--property parse.key=true");
    running.write("no separator\nk\tafter\n");
    running
        .wait()
        .ended(1, &["line 2:", "nothing was committed"]);

    let running = half_way(kafka, &topic, "");
    running.signal("TERM");
    running
        .wait()
        .ended(143, &["SIGTERM", "nothing was committed"]);

    let running = half_way(
        kafka,
        &topic,
        "--command-property transaction.timeout.ms=3000",
    );
    running
        .wait()
        .ended(1, &["transaction.timeout.ms=3000", "nothing was committed"]);
    assert_eq!(kafka.read_committed(&topic), []);
}

#[test]
fn a_pipe_that_ends_inside_a_line_commits_nothing_unless_that_is_allowed() {
    let kafka = shared();
    let topic = kafka.new_topic("cut-off", 1, &[]);
    let piped = |input: &str, flags| {
        let mut running = Running::start(&mut command(kafka, &topic, flags));
        running.write(input);
        running.end_input()
    };
    let words = [
        "line 2",
        "--allow-unterminated-line",
        "nothing was committed",
    ];
    piped("whole\ncut o", "").ended(1, &words);
    piped("whole\r\ncut off\r", "").ended(1, &words);
    assert_eq!(kafka.read_committed(&topic), []);
    piped("a\nb\n", "").ended(0, &["2 records committed"]);
    piped("c\nd", words[1]).ended(0, &["2 records committed"]);
    run(&mut command(kafka, &topic, ""), "e\nf").ended(0, &["2 records committed"]);
    assert_eq!(
        texts(kafka.read_committed(&topic)),
        ["a", "b", "c", "d", "e", "f"]
    );
}

pub fn the_next_run_aborts_what_a_kill_leaves_open(kafka: &Cluster) {
    let topic = kafka.new_topic("killed", 1, &[]);
    let running = half_way(kafka, &topic, "");
    running.signal("KILL");
    assert_eq!(running.wait().status, None);
    assert_eq!(kafka.transaction(&topic).state, "Ongoing");
    let lines: Vec<_> = (0..20_000).map(|it| it.to_string()).collect();
    run(&mut command(kafka, &topic, ""), lines.join("\n")).ended(0, &["20000 records committed"]);
    run(&mut command(kafka, &topic, "--sync"), "").ended(0, &["0 records committed"]);
    assert_eq!(texts(kafka.read_committed(&topic)), lines);
    assert_eq!(texts(kafka.read(&topic))[0], "k\thalf");
}

#[test]
fn a_slow_end_is_waited_for_and_one_that_never_comes_is_reported() {
    let cluster = FakeCluster::start(1).unwrap();
    let start = |topic: &str, limit: &str| {
        cluster.create_topic(topic, 1);
        let busy = Fault::Refuse(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
        cluster.inject_at_coordinator(TransactionApi::End, busy, usize::MAX);
        let arguments = format!(
            "produce --bootstrap-server {} --topic {topic} --command-property \
             transactional.id={topic} max.block.ms=2000 request.timeout.ms=1000 {limit}",
            cluster.bootstrap_servers()
        );
        let mut command = Command::new(env!("CARGO_BIN_EXE_batchwright"));
        let mut running = Running::start(command.args(arguments.split_whitespace()));
        running.write("line\n");
        wait_until("the line is written", || !cluster.records(topic).is_empty());
        running.signal("TERM");
        running.wait_for("the abort is still under way");
        running
    };
    let words = [
        "may be left open",
        "transactional.id=never",
        "nothing was committed",
    ];
    let running = start("never", "delivery.timeout.ms=2000");
    let said = running.wait().ended(143, &words).stderr;
    assert_eq!(said.matches(words[0]).count(), 1, "{said}");

    let running = start("slow", "");
    cluster.clear_faults();
    let said = running.wait().ended(143, &words[2..]).stderr;
    assert!(!said.contains(words[0]), "{said}");
}

#[test]
fn a_spool_is_refused() {
    let mut spooling = command(shared(), "unused", "--command-property spool.dir=unused");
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
