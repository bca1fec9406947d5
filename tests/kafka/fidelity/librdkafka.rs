//! librdkafka, in the form of `kcat`, as the fake cluster's client.

use std::io::Write;
use std::process::{Command, Stdio};

use batchwright::testing::{ErrorCode, FakeCluster, Fault};

use super::compare;

/// Returns what it prints.
fn kcat(brokers: &str, arguments: &str, input: &str) -> String {
    let mut child = Command::new("kcat")
        .args(["-F", "/dev/null", "-b", brokers])
        .args(arguments.split(' '))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("kcat is missing: tests/install installs it");
    (child.stdin.take().unwrap().write_all(input.as_bytes())).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

fn lines() -> String {
    (0..2000)
        .map(|at| format!("key {}:value {at}\n", at % 17))
        .collect()
}

#[test]
fn it_leaves_the_same_log_with_every_codec() {
    let logs = compare(testbed::shared(), |subject| {
        let run = |codec| {
            let topic = subject.topic(3, false);
            let arguments =
                format!("-P -t {topic} -K: -H h=v -z {codec} -X enable.idempotence=true");
            kcat(&subject.address(0), &arguments, &lines());
            let mut log = subject.read(&topic);
            log.iter_mut().for_each(|record| record.timestamp = 0);
            log
        };
        ["none", "gzip", "snappy", "lz4", "zstd"].map(run).into()
    });
    assert!(logs.iter().all(|log| log.len() == 2000));
}

#[test]
fn it_writes_once_and_in_order_through_injected_faults_and_reads_that_back() {
    let cluster = FakeCluster::start(3).unwrap();
    cluster.create_topic("t", 1);
    cluster.move_leader("t", 0, Some(2));
    for fault in [
        Fault::FailAfterStoring(ErrorCode::REQUEST_TIMED_OUT),
        Fault::Refuse(ErrorCode::NOT_LEADER_OR_FOLLOWER),
        Fault::LoseReply,
    ] {
        cluster.inject("t", 0, fault, 1);
    }
    let brokers = cluster.bootstrap_servers();
    let produce = "-P -E -t t -K: -X enable.idempotence=true -X batch.num.messages=100";
    kcat(&brokers, produce, &lines());
    assert!(kcat(&brokers, "-C -t t -K: -e", "") == lines());
    assert!(kcat(&brokers, "-L", "").contains("partition 0, leader 2"));
}
