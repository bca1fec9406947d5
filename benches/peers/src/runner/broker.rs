//! The broker, the current load's topics, and a bound on what they hold.

use std::fs;

use anyhow::Result;
use testbed::{Cluster, wait_until};

use crate::load::Load;

/// The log is in memory. Past this size it is emptied between turns.
const LOG_LIMIT: u64 = 512 << 20;

pub struct Broker {
    pub cluster: Cluster,
    topics: Vec<String>,
    has_transactions: bool,
    records_seen: u64,
}

impl Broker {
    pub fn start() -> Self {
        let cluster = Cluster::builder()
            .benchmark()
            .property("log.retention.check.interval.ms", "100")
            .property("socket.receive.buffer.bytes", "-1")
            .start();
        Self {
            cluster,
            topics: Vec::new(),
            has_transactions: false,
            records_seen: 0,
        }
    }

    pub fn create_topics(&mut self, load: &Load) -> Vec<String> {
        let create = |_| self.cluster.new_topic(load.name, load.partitions, &[]);
        self.topics = (0..load.topics).map(create).collect();
        (self.has_transactions, self.records_seen) = (load.transactions.is_some(), 0);
        self.topics.clone()
    }

    pub fn delete_topics(&mut self) {
        for topic in self.topics.drain(..) {
            self.cluster.delete_topic(&topic);
        }
        self.wait_until_empty();
    }

    /// How far the end offsets have moved since the last call, once no transaction is open.
    pub fn take_new_records(&mut self) -> Result<u64> {
        for topic in self.topics.iter().filter(|_| self.has_transactions) {
            wait_until("the last markers are written", || {
                self.cluster.stable_offsets(topic) == self.cluster.end_offsets(topic)
            });
        }
        let ends = self
            .topics
            .iter()
            .flat_map(|topic| self.cluster.end_offsets(topic));
        let total = u64::try_from(ends.sum::<i64>())?;
        if self.log_bytes() > LOG_LIMIT {
            self.set_retention("0");
            self.wait_until_empty();
            self.set_retention("-1");
        }
        Ok(total - std::mem::replace(&mut self.records_seen, total))
    }

    fn set_retention(&self, millis: &str) {
        for topic in &self.topics {
            self.cluster
                .configure_topic(topic, &[("retention.ms", millis)]);
        }
    }

    /// So that freeing the memory is not charged to the next client's turn.
    fn wait_until_empty(&self) {
        wait_until("the broker has freed its log", || self.log_bytes() == 0);
    }

    /// Files vanish while this looks, so one that cannot be read counts as gone.
    fn log_bytes(&self) -> u64 {
        let list = |dir| fs::read_dir(dir).into_iter().flatten().flatten();
        list(self.cluster.node(1).data_dir())
            .filter(|partition| !partition.file_name().to_string_lossy().starts_with("__"))
            .flat_map(|partition| list(partition.path()))
            .filter(|file| file.file_name().to_string_lossy().contains(".log"))
            .filter_map(|file| Some(file.metadata().ok()?.len()))
            .sum()
    }
}
