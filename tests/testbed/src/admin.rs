//! Topics and their records, through Kafka's own admin client and consumer.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::agent::Reply;
use crate::{Cluster, Node, wait_until};

/// A record as Kafka's Java consumer saw it. `None` is null, which is not the same as empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConsumedRecord {
    /// Its partition.
    pub partition: u32,
    /// Its offset.
    pub offset: i64,
    /// Milliseconds since the Unix epoch.
    pub timestamp: i64,
    /// Its key.
    pub key: Option<Vec<u8>>,
    /// Its value.
    pub value: Option<Vec<u8>>,
    /// Its headers' names and values, in order.
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

/// Where a partition lives, as node ids.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionState {
    /// Its leader, if it has one.
    pub leader: Option<i32>,
    /// All its replicas.
    pub replicas: Vec<i32>,
    /// The replicas that are in sync.
    pub in_sync: Vec<i32>,
}

/// A transactional id, as its coordinator sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransactionState {
    /// Such as `Ongoing` or `CompleteAbort`.
    pub state: String,
    /// The coordinator's node id.
    pub coordinator: i32,
    /// The producer's epoch.
    pub epoch: i32,
}

impl Cluster {
    /// Creates a topic named `prefix` and a number that is unique in this process.
    #[track_caller]
    pub fn new_topic(&self, prefix: &str, partitions: u32, configs: &[(&str, &str)]) -> String {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        // Relaxed: the number only has to be unique.
        let topic = format!("{prefix}-{}", NEXT.fetch_add(1, Ordering::Relaxed));
        self.create_topic(&topic, partitions, configs);
        topic
    }

    /// Creates a topic and waits until every partition's leader serves it.
    #[track_caller]
    pub fn create_topic(&self, topic: &str, partitions: u32, configs: &[(&str, &str)]) {
        let partitions = partitions.to_string();
        self.agent
            .call("create", &with_configs(&[topic, &partitions], configs))
            .done();
    }

    /// Raises a topic's partition count to `partitions` and waits until the new ones are served.
    #[track_caller]
    pub fn grow_topic(&self, topic: &str, partitions: u32) {
        self.agent
            .call("grow", &[topic, &partitions.to_string()])
            .done();
    }

    /// Changes a topic's settings and waits until a broker reports the new values.
    #[track_caller]
    pub fn configure_topic(&self, topic: &str, configs: &[(&str, &str)]) {
        self.agent
            .call("configure", &with_configs(&[topic], configs))
            .done();
    }

    /// Deletes a topic and waits until it is no longer listed.
    #[track_caller]
    pub fn delete_topic(&self, topic: &str) {
        self.agent.call("delete", &[topic]).done();
    }

    /// Makes `node` the only replica of a topic's first partition, and waits until it serves that.
    #[track_caller]
    pub fn move_partition(&self, topic: &str, node: i32) {
        self.agent.call("move", &[topic, &node.to_string()]).done();
    }

    /// Deletes the records of a topic's first partition that are below `offset`.
    #[track_caller]
    pub fn delete_records(&self, topic: &str, offset: i64) {
        self.agent
            .call("delete records", &[topic, &offset.to_string()])
            .done();
    }

    /// The ids of the producers that the leader of a topic's first partition remembers.
    #[track_caller]
    pub fn producer_ids(&self, topic: &str) -> Vec<i64> {
        self.agent.call("producers", &[topic]).rows(Reply::long)
    }

    /// On a secured broker, lets clients that have logged in do anything with a topic but read it.
    #[track_caller]
    pub fn deny_reading(&self, topic: &str) {
        self.agent.call("deny read", &[topic]).done();
    }

    /// The names of all topics but Kafka's internal ones.
    #[track_caller]
    pub fn topics(&self) -> Vec<String> {
        self.agent.call("list", &[""; 0]).rows(Reply::text)
    }

    /// Each partition's leader and replicas.
    #[track_caller]
    pub fn partitions(&self, topic: &str) -> Vec<PartitionState> {
        self.agent
            .call("describe", &[topic])
            .rows(|row| PartitionState {
                leader: Some(row.int()).filter(|id| *id >= 0),
                replicas: row.list(Reply::int),
                in_sync: row.list(Reply::int),
            })
    }

    /// A partition's leader, once it has one.
    #[track_caller]
    pub fn leader(&self, topic: &str, partition: u32) -> &Node {
        let mut leader = None;
        wait_until(&format!("{topic}-{partition} has a leader"), || {
            leader = self.partitions(topic)[partition as usize].leader;
            leader.is_some()
        });
        self.node(leader.expect("just seen"))
    }

    /// Waits until every partition of a topic has a leader and all its replicas in sync.
    #[track_caller]
    pub fn wait_until_in_sync(&self, topic: &str) {
        wait_until(&format!("all replicas of {topic} are in sync"), || {
            let partitions = self.partitions(topic);
            partitions
                .iter()
                .all(|p| p.leader.is_some() && p.in_sync.len() == p.replicas.len())
        });
    }

    /// Each partition's end offset: how many records it has ever taken.
    #[track_caller]
    pub fn end_offsets(&self, topic: &str) -> Vec<i64> {
        self.agent
            .call("offsets", &[topic, "READ_UNCOMMITTED"])
            .rows(Reply::long)
    }

    /// Every record now in a topic, by partition and then by offset.
    #[track_caller]
    pub fn read(&self, topic: &str) -> Vec<ConsumedRecord> {
        self.read_with(topic, "READ_UNCOMMITTED")
    }

    /// Waits until no transaction is open in the topic, and then reads as [`read`](Self::read)
    /// does, with `isolation.level=read_committed`.
    #[track_caller]
    pub fn read_committed(&self, topic: &str) -> Vec<ConsumedRecord> {
        wait_until(&format!("no transaction is open in {topic}"), || {
            self.stable_offsets(topic) == self.end_offsets(topic)
        });
        self.read_with(topic, "READ_COMMITTED")
    }

    /// How far a reader of committed records can get in each partition.
    #[track_caller]
    pub fn stable_offsets(&self, topic: &str) -> Vec<i64> {
        (self.agent.call("offsets", &[topic, "READ_COMMITTED"])).rows(Reply::long)
    }

    /// What the coordinator says of a transactional id.
    #[track_caller]
    pub fn transaction(&self, id: &str) -> TransactionState {
        let mut rows = self
            .agent
            .call("transaction", &[id])
            .rows(|row| TransactionState {
                state: row.text(),
                coordinator: row.int(),
                epoch: row.int(),
            });
        rows.remove(0)
    }

    /// A group's committed offsets, once none is pending: topic, partition, offset and metadata.
    #[track_caller]
    pub fn group_offsets(&self, group: &str) -> Vec<(String, u32, i64, String)> {
        let row = |row: &mut Reply| {
            (
                row.text(),
                row.int().cast_unsigned(),
                row.long(),
                row.text(),
            )
        };
        let mut offsets = self.agent.call("group offsets", &[group]).rows(row);
        offsets.sort();
        offsets
    }

    /// Lowers a feature such as `transaction.version`, and waits until every broker knows.
    #[track_caller]
    pub fn lower_feature(&self, name: &str, level: i16) {
        (self
            .agent
            .call("lower feature", &[name, &level.to_string()]))
        .done();
    }

    /// On a secured broker, denies clients that have logged in a `TOPIC`, a `GROUP` or a
    /// `TRANSACTIONAL_ID`.
    #[track_caller]
    pub fn deny(&self, kind: &str, name: &str) {
        self.agent.call("deny", &[name, kind]).done();
    }

    #[track_caller]
    fn read_with(&self, topic: &str, isolation: &str) -> Vec<ConsumedRecord> {
        let mut records = self
            .agent
            .call("read", &[topic, isolation])
            .rows(|row| ConsumedRecord {
                partition: row.int().cast_unsigned(),
                offset: row.long(),
                timestamp: row.long(),
                key: row.bytes(),
                value: row.bytes(),
                headers: row.list(|header| (header.text(), header.bytes())),
            });
        // Stable, so each partition keeps the order in which the consumer returned it.
        records.sort_by_key(|record| record.partition);
        records
    }

    /// The partition that the Java producer chooses for each key.
    #[track_caller]
    pub fn java_partitions(&self, keys: &[impl AsRef<[u8]>], partitions: u32) -> Vec<u32> {
        let partitions = partitions.to_string();
        let mut arguments = vec![partitions.as_bytes()];
        arguments.extend(keys.iter().map(AsRef::as_ref));
        self.agent
            .call("partition", &arguments)
            .rows(|row| row.int().cast_unsigned())
    }
}

fn with_configs<'a>(first: &[&'a str], configs: &[(&'a str, &'a str)]) -> Vec<&'a str> {
    let pairs = configs.iter().flat_map(|&(name, value)| [name, value]);
    first.iter().copied().chain(pairs).collect()
}
