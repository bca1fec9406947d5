//! The cluster's state, and what an operator or a failure can do to it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::time::Instant;

use super::batch::Keep;
use super::log::Log;
use super::quota::Quota;
use super::transactions::Transactions;
use crate::error::Error;
use crate::protocol::{ErrorCode, FeatureLevel, TransactionVersions, Versions};
use crate::record::{Codec, Stamp};

/// Kafka's default `producer.id.expiration.ms`.
const PRODUCER_EXPIRATION_MS: i64 = 86_400_000;

/// Kafka releases between which something that matters to a producer changed.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Release {
    V2_1,
    /// Leader epochs that can be trusted, and errors that name records.
    V2_4,
    /// Topic ids in metadata, and any first sequence accepted.
    V3_3,
    /// Leader hints, and leaders that check a transaction's batches with its coordinator.
    V3_7,
    /// Produce by topic id, transactions' protocol 2, and the check of which broker is meant.
    V4_4,
}

impl Release {
    pub const ALL: [Self; 5] = [Self::V2_1, Self::V2_4, Self::V3_3, Self::V3_7, Self::V4_4];

    pub fn versions(self) -> Versions {
        let (produce, metadata, init_producer_id) = match self {
            Self::V2_1 => (7, 7, 1),
            Self::V2_4 => (8, 9, 2),
            Self::V3_3 => (9, 12, 4),
            Self::V3_7 => (10, 12, 4),
            Self::V4_4 => (13, 13, 5),
        };
        let (find_coordinator, add, end_txn, txn_offset_commit) = match self {
            Self::V2_1 => (2, 1, 1, 2),
            Self::V2_4 => (3, 1, 1, 2),
            Self::V3_3 | Self::V3_7 => (3, 3, 3, 3),
            Self::V4_4 => (3, 4, 5, 5),
        };
        let transactions = TransactionVersions {
            find_coordinator,
            add_partitions_to_txn: add.min(3),
            add_offsets_to_txn: add,
            end_txn,
            txn_offset_commit,
            feature: FeatureLevel::UNKNOWN,
        };
        Versions {
            transactions: Some(transactions),
            produce,
            metadata,
            init_producer_id: Some(init_producer_id),
            // The oldest stands for the services that offer no more.
            fetch: Some(if self == Self::V2_1 { 4 } else { 10 }),
            list_offsets: Some(if self == Self::V2_1 { 1 } else { 4 }),
            broker_check: (self >= Self::V4_4).then_some(5),
            sasl_handshake: None,
            sasl_authenticate: None,
        }
    }
}

#[derive(Clone)]
pub struct Broker {
    pub port: u16,
    pub is_up: bool,
    /// The broker that new connections to its address reach, if that is another.
    pub leads_to: Option<usize>,
    /// Each of these holds traffic where it is while it is `false`.
    pub reads: bool,
    pub serves: bool,
    pub replies: bool,
    /// What setting up a connection ends in, such as a refused login.
    pub rejection: Option<Error>,
}

#[derive(Clone)]
pub struct Topic {
    /// Different each time that the topic is created.
    pub id: u32,
    /// Each partition's leader and leader epoch.
    pub leaders: Vec<(Option<usize>, i32)>,
}

/// What a Metadata reply shows.
#[derive(Clone)]
pub struct View {
    /// By node id.
    pub brokers: Vec<Broker>,
    pub topics: BTreeMap<String, Topic>,
}

/// What a broker does with a batch instead of simply storing it.
#[derive(Clone, Copy, Debug)]
pub enum Answer {
    Refuse(ErrorCode),
    StoreThen(ErrorCode),
}

/// One batch as a broker received it.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub at: Instant,
    pub broker: usize,
    /// Counts Produce requests.
    pub request: usize,
    pub topic: String,
    pub partition: u32,
    pub stamp: Stamp,
    pub codec: Codec,
    pub records: usize,
    pub answer: ErrorCode,
}

impl fmt::Display for Arrival {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            broker,
            topic,
            partition,
            codec,
            records,
            answer,
            ..
        } = self;
        let Stamp {
            producer_id,
            epoch,
            sequence,
            ..
        } = self.stamp;
        write!(
            f,
            "broker {broker} got {topic}-{partition} {producer_id}/{epoch}/{sequence}+{records} ({codec}): {answer}"
        )
    }
}

pub struct Cluster {
    pub id: String,
    pub host: &'static str,
    pub release: Release,
    pub keeps: Keep,
    pub view: View,
    /// The views before each change, oldest first.
    pub history: Vec<View>,
    /// No broker knows of the views before this one.
    pub formatted_at: usize,
    /// By topic name, partition and topic id. Those of deleted topics are kept for checking.
    pub logs: BTreeMap<(String, u32, u32), Log>,
    pub transactions: Transactions,

    pub max_message_bytes: usize,
    pub compacted: BTreeSet<String>,
    pub denied: BTreeSet<String>,
    /// The producer has Read permission too.
    pub may_read: bool,
    /// But for these topics.
    pub unreadable: BTreeSet<String>,
    /// Batches are served as some Kafka-like services serve them, with no producer id.
    pub hides_producers: bool,
    pub write_quota: Quota,
    pub read_quota: Quota,
    /// The epoch that comes with the next producer id.
    pub next_epoch: i16,
    /// Duplicates are answered as some Kafka-like services do, with an error code and no offset.
    pub reports_duplicates: bool,

    /// For the next batches of the given partitions, in order.
    pub answers: Vec<(String, u32, Answer)>,
    pub producer_id_errors: VecDeque<ErrorCode>,
    pub metadata_errors: VecDeque<ErrorCode>,
    /// This many Metadata replies will show the view before the last change.
    pub stale_replies: u32,
    /// For the next Produce reply.
    pub throttle_ms: i32,

    pub arrivals: Vec<Arrival>,
    pub produce_requests: usize,
    /// The topics named by each Metadata request.
    pub lookups: Vec<Vec<String>>,
    pub producer_ids: i64,
    /// The partitions in ListOffsets and Fetch requests.
    pub reads: usize,
    /// The bytes of records in Fetch replies.
    pub fetched_bytes: usize,
    /// The name of each topic that there has been, at its id less one.
    names: Vec<String>,
}

impl Cluster {
    pub fn new(release: Release, brokers: usize) -> Self {
        let broker = |id| Broker {
            port: 9000 + id as u16,
            is_up: true,
            leads_to: None,
            reads: true,
            serves: true,
            replies: true,
            rejection: None,
        };
        let mut transactions = Transactions::default();
        transactions.set_level(if release >= Release::V4_4 { 2 } else { 0 });
        Self {
            transactions,
            id: "simulated".into(),
            host: "sim",
            release,
            keeps: Keep::Everything,
            view: View {
                brokers: (0..brokers).map(broker).collect(),
                topics: BTreeMap::new(),
            },
            history: Vec::new(),
            formatted_at: 0,
            logs: BTreeMap::new(),
            max_message_bytes: usize::MAX,
            compacted: BTreeSet::new(),
            denied: BTreeSet::new(),
            may_read: true,
            unreadable: BTreeSet::new(),
            hides_producers: false,
            write_quota: Quota::default(),
            read_quota: Quota::default(),
            next_epoch: 0,
            reports_duplicates: false,
            answers: Vec::new(),
            producer_id_errors: VecDeque::new(),
            metadata_errors: VecDeque::new(),
            stale_replies: 0,
            throttle_ms: 0,
            arrivals: Vec::new(),
            produce_requests: 0,
            lookups: Vec::new(),
            producer_ids: 0,
            reads: 0,
            fetched_bytes: 0,
            names: Vec::new(),
        }
    }

    /// What a new connection is told.
    pub fn versions(&self) -> Versions {
        let mut versions = self.release.versions();
        let (epoch, level) = (self.transactions.level_epoch, self.transactions.level);
        (versions.transactions.iter_mut())
            .for_each(|it| it.feature = FeatureLevel { epoch, level });
        versions
    }

    /// Partition `n` is led by broker `n`, modulo their number.
    pub fn with_topic(mut self, name: &str, partitions: usize) -> Self {
        self.create_topic(name, partitions);
        self
    }

    pub fn bootstrap_servers(&self) -> String {
        let address = |broker: &Broker| format!("{}:{}", self.host, broker.port);
        let addresses: Vec<_> = self.view.brokers.iter().map(address).collect();
        addresses.join(",")
    }

    pub fn broker(&mut self, id: usize) -> &mut Broker {
        &mut self.view.brokers[id]
    }

    /// The view, to change it.
    pub fn edit(&mut self) -> &mut View {
        if self.keeps == Keep::Everything {
            self.history.push(self.view.clone());
        }
        &mut self.view
    }

    /// Replaces any topic of that name.
    pub fn create_topic(&mut self, name: &str, partitions: usize) {
        self.names.push(name.into());
        let (id, brokers) = (self.names.len() as u32, self.view.brokers.len());
        let leaders = (0..partitions).map(|index| (Some(index % brokers), 0));
        let leaders = leaders.collect();
        self.edit()
            .topics
            .insert(name.into(), Topic { id, leaders });
    }

    /// The name of the topic that has this id now.
    pub fn topic_name(&self, id: u128) -> Option<&str> {
        let name = self.names.get(usize::try_from(id).ok()?.checked_sub(1)?)?;
        (u128::from(self.view.topics.get(name)?.id) == id).then_some(name)
    }

    pub fn delete_topic(&mut self, name: &str) {
        self.edit().topics.remove(name);
    }

    pub fn add_partitions(&mut self, name: &str, more: usize) {
        let brokers = self.view.brokers.len();
        if let Some(Topic { leaders, .. }) = self.edit().topics.get_mut(name) {
            let added = leaders.len()..leaders.len() + more;
            leaders.extend(added.map(|index| (Some(index % brokers), 0)));
        }
    }

    pub fn move_leader(&mut self, name: &str, partition: usize, to: Option<usize>) {
        let topic = self.edit().topics.get_mut(name);
        if let Some(leader) = topic.and_then(|topic| topic.leaders.get_mut(partition)) {
            *leader = (to, leader.1 + 1);
        }
    }

    /// Moves every partition that `from` leads; `None` stands for no leader.
    pub fn move_leaders(&mut self, from: Option<usize>, to: Option<usize>) {
        let topics = self.edit().topics.values_mut();
        for leader in topics.flat_map(|topic| &mut topic.leaders) {
            if leader.0 == from {
                *leader = (to, leader.1 + 1);
            }
        }
    }

    pub fn script(&mut self, topic: &str, partition: u32, answer: Answer) {
        self.answers.push((topic.into(), partition, answer));
    }

    /// The brokers' sweep for producers whose last batch is older than a day by their own clock.
    pub fn expire_producers(&mut self, unix_ms: i64) {
        let oldest = unix_ms - PRODUCER_EXPIRATION_MS;
        (self.logs.values_mut()).for_each(|log| log.expire_producers(oldest));
    }

    /// The log of a partition of the topic as it now exists.
    pub fn log(&mut self, topic: &str, partition: u32) -> &mut Log {
        let key = (topic.to_owned(), partition, self.view.topics[topic].id);
        self.logs.entry(key).or_default()
    }
}
