//! The fake cluster in a process of its own, so that this one's CPU time is the producer's alone.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use batchwright::testing::FakeCluster;

pub struct ClusterProcess {
    child: Child,
    pub address: String,
}

impl ClusterProcess {
    /// One broker that discards the records of topic `t`. Call it first in `main`: the child is this
    /// program again, and does not return from here.
    pub fn start(partitions: u32) -> Self {
        if std::env::args().any(|argument| argument == "--serve") {
            let cluster = FakeCluster::start(1).unwrap();
            cluster.discard_records();
            cluster.create_topic("t", partitions);
            println!("{}", cluster.bootstrap_servers());
            std::io::stdin().lines().for_each(drop);
            std::process::exit(0);
        }
        let mut child = Command::new(std::env::current_exe().unwrap())
            .arg("--serve")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let address = lines.next().unwrap().unwrap();
        Self { child, address }
    }
}

impl Drop for ClusterProcess {
    fn drop(&mut self) {
        // Waiting closes its input.
        self.child.wait().unwrap();
    }
}
