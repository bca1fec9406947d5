//! The fake cluster's controls.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use parking_lot::Mutex;

use super::batch::Keep;
use super::cluster::{Cluster, Release};
use super::coordinator::Epochs;
use super::listener::{Listener, Reserved};
use super::script::{Fault, Injected, Target};
use super::server::Server;
use super::stored::{self, StoredRecord};
use crate::accumulator::host;
use crate::protocol::TransactionApi;

/// Kafka's default `message.max.bytes`.
const MAX_MESSAGE_BYTES: usize = 1_048_588;

/// Brokers that speak Kafka 4.4's protocol on loopback, in plain text, from threads of this process.
///
/// They check each batch's checksum, records, timestamps, size, sequence and epoch as Kafka does.
/// They create no topic by themselves, like a cluster with `auto.create.topics.enable=false`. They
/// read compressed batches only if this crate has that codec's feature. Dropping the cluster stops them.
///
/// # Panics
/// A method that is given a topic, partition or broker that the cluster lacks panics, and names it.
pub struct FakeCluster {
    server: Arc<Server>,
    /// By node id. Locked before the server, which the listeners' threads need in order to end.
    ports: Mutex<Vec<Port>>,
}

enum Port {
    Open(Listener),
    Refusing(Reserved),
    /// For a moment, between the other two.
    Released,
}

impl FakeCluster {
    /// Starts this many brokers, with node ids from 0.
    ///
    /// # Errors
    /// If `brokers` is zero, or the system refuses a socket or a thread.
    pub fn start(brokers: usize) -> io::Result<Self> {
        if brokers == 0 {
            let cause = "a cluster needs at least one broker";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        let mut cluster = Cluster::new(Release::V4_4, brokers);
        cluster.id = format!("fake-{:016x}", fastrand::u64(..));
        cluster.host = "127.0.0.1";
        cluster.keeps = Keep::Records;
        cluster.max_message_bytes = MAX_MESSAGE_BYTES;
        let server = Arc::new(Server::new(cluster));
        let open = |broker| {
            let listener = Reserved::bind(0)?.listen(server.clone(), broker)?;
            server.with(|it| it.cluster.broker(broker).port = listener.port);
            Ok(Port::Open(listener))
        };
        let ports = Mutex::new((0..brokers).map(open).collect::<io::Result<_>>()?);
        Ok(Self { server, ports })
    }

    /// The value for `bootstrap.servers`: every broker's address, in the order of their ids.
    pub fn bootstrap_servers(&self) -> String {
        self.with(|cluster| cluster.bootstrap_servers())
    }

    /// Creates a topic, whose partitions the brokers lead in turn, or adds partitions to it until it
    /// has this many.
    ///
    /// # Panics
    /// If Kafka does not allow the name, or `partitions` is zero or fewer than the topic has.
    #[track_caller]
    pub fn create_topic(&self, topic: &str, partitions: u32) {
        if let Err(error) = host::check_topic_name(topic) {
            panic!("{error}");
        }
        let is_possible = self.with(|cluster| {
            let has = partition_count(cluster, topic);
            match has {
                _ if partitions < has.unwrap_or(1) => return false,
                None => cluster.create_topic(topic, partitions as usize),
                Some(has) => cluster.add_partitions(topic, (partitions - has) as usize),
            }
            fail_over(cluster);
            true
        });
        assert!(
            is_possible,
            "topic {topic} cannot go down to {partitions} partitions"
        );
    }

    /// Deletes a topic with its records, its settings and the faults that await it.
    #[track_caller]
    pub fn delete_topic(&self, topic: &str) {
        self.check_partition(topic, 0);
        self.server.with(|state| {
            state.cluster.delete_topic(topic);
            state.cluster.logs.retain(|key, _| key.0 != topic);
            state.cluster.compacted.remove(topic);
            state
                .script
                .pending
                .retain(|it| !matches!(&it.target, Target::Partition(name, _) if name == topic));
        });
    }

    /// Every record in the topic, by partition and then by offset. That includes those of open and
    /// aborted transactions, as for a consumer with `isolation.level=read_uncommitted`.
    #[track_caller]
    pub fn records(&self, topic: &str) -> Vec<StoredRecord> {
        self.read(topic, false)
    }

    /// What a consumer with `isolation.level=read_committed` sees of the topic: no record of an
    /// aborted transaction, and none in a partition from its first open transaction on.
    #[track_caller]
    pub fn committed_records(&self, topic: &str) -> Vec<StoredRecord> {
        self.read(topic, true)
    }

    /// The next offset that transactions have committed for a consumer group.
    #[track_caller]
    pub fn committed_offset(&self, group: &str, topic: &str, partition: u32) -> Option<i64> {
        self.check_partition(topic, partition);
        let key = (group.into(), topic.into(), partition as i32);
        self.with(|cluster| {
            cluster.tend_transactions(Instant::now(), true);
            cluster.transactions.offsets.get(&key).copied()
        })
    }

    /// Has a consumer group hold this member at this generation. No consumer can join a group
    /// here, and offsets that name any other member or generation are refused.
    pub fn set_group_member(&self, group: &str, member_id: &str, generation: i32) {
        let member = (group.into(), member_id.into());
        self.with(|cluster| {
            cluster
                .transactions
                .group_members
                .insert(member, generation)
        });
    }

    /// Sets the feature `transaction.version`, which starts at 2. A lower one means the protocol of
    /// Kafka 3. A client learns of it when it connects.
    pub fn set_transaction_version(&self, level: i16) {
        self.with(|cluster| cluster.transactions.set_level(level));
    }

    /// Aborts every open transaction, as the coordinator does when its timeout has passed.
    pub fn time_out_transactions(&self) {
        self.with(|cluster| {
            let now = Instant::now();
            cluster.transactions.time_out(now);
            cluster.tend_transactions(now, true);
        });
    }

    /// Forgets every transactional id that has no transaction under way, as the coordinator does
    /// after `transactional.id.expiration.ms`.
    pub fn expire_transactional_ids(&self) {
        self.with(|cluster| {
            cluster.tend_transactions(Instant::now(), true);
            cluster.transactions.expire_ids();
        });
    }

    /// When a producer starts while its predecessor's transaction is open, Kafka spends an epoch
    /// on the abort, and so does this cluster at first. With `false` the new producer gets that
    /// epoch, as the protocol also allows.
    pub fn set_abort_uses_epoch(&self, uses_epoch: bool) {
        self.with(|cluster| {
            cluster.transactions.epochs = match uses_epoch {
                true => Epochs::UsedUp,
                false => Epochs::Spared,
            }
        });
    }

    #[track_caller]
    fn read(&self, topic: &str, only_committed: bool) -> Vec<StoredRecord> {
        let mut batches = Vec::new();
        self.check_partition(topic, 0);
        self.with(|cluster| {
            cluster.tend_transactions(Instant::now(), true);
            for partition in 0..partition_count(cluster, topic).unwrap_or(0) {
                let log = cluster.log(topic, partition).batches(only_committed);
                batches.extend(log.map(|(offset, _, bytes)| (partition, offset, bytes.clone())));
            }
        });
        let decode = |(partition, offset, bytes): &(_, _, bytes::Bytes)| {
            stored::decode(*partition, *offset, bytes)
        };
        batches.iter().flat_map(decode).collect()
    }

    /// From now on, batches are acknowledged and neither decoded nor kept, so that a load test's
    /// memory does not grow. Checksums, sizes and sequences are still checked.
    pub fn discard_records(&self) {
        self.with(|cluster| cluster.keeps = Keep::Nothing);
    }

    /// Sets `message.max.bytes`, the largest batch that a broker takes. It starts at Kafka's default.
    pub fn set_max_message_bytes(&self, limit: usize) {
        self.with(|cluster| cluster.max_message_bytes = limit);
    }

    /// A compacted topic refuses records that have no key. Nothing is ever compacted away.
    #[track_caller]
    pub fn set_compacted(&self, topic: &str, compacted: bool) {
        self.check_partition(topic, 0);
        self.with(|cluster| include(&mut cluster.compacted, topic, compacted));
    }

    /// Denies every client access to the topic, as an ACL would, whether it exists or not.
    pub fn set_denied(&self, topic: &str, denied: bool) {
        self.with(|cluster| include(&mut cluster.denied, topic, denied));
    }

    /// Lets clients write to the topic and describe it, but not read it, as an ACL would.
    #[track_caller]
    pub fn set_read_denied(&self, topic: &str, denied: bool) {
        self.check_partition(topic, 0);
        self.with(|cluster| include(&mut cluster.unreadable, topic, denied));
    }

    /// Deletes the partition's records below `offset`, or all if it has no more, as retention or an
    /// operator would. A producer that has none left there is forgotten.
    #[track_caller]
    pub fn delete_records(&self, topic: &str, partition: u32, offset: i64) {
        self.check_partition(topic, partition);
        self.with(|cluster| {
            let log = cluster.log(topic, partition);
            log.delete_records(offset.min(log.end));
        });
    }

    /// Sets the quota `producer_byte_rate`, for all clients and brokers together. As in Kafka, ten
    /// seconds' worth may go at once. A request beyond that is served, and its connection is then
    /// silent for as long as the reply says.
    pub fn set_producer_byte_rate(&self, bytes_per_second: Option<u64>) {
        self.with(|cluster| cluster.write_quota.bytes_per_second = bytes_per_second);
    }

    /// The same for `consumer_byte_rate`. A read beyond it gets an empty reply.
    pub fn set_consumer_byte_rate(&self, bytes_per_second: Option<u64>) {
        self.with(|cluster| cluster.read_quota.bytes_per_second = bytes_per_second);
    }

    /// Sets the brokers' clock this far ahead of the system's, or behind it if negative. They judge
    /// by it which timestamps are too far ahead, and which producers to forget.
    pub fn set_clock_offset_ms(&self, offset: i64) {
        self.server.with(|state| state.clock_offset_ms = offset);
    }

    /// Forgets each producer whose last batch in a partition has timestamps over a day old, as a
    /// broker does every ten minutes and when it starts.
    pub fn expire_producers(&self) {
        self.server
            .with(|it| it.cluster.expire_producers(it.unix_ms()));
    }

    /// Has new connections to `broker`'s address reach the broker `to`, as when an address is used
    /// again for another. With `to` as `broker`, new ones arrive where they should.
    #[track_caller]
    pub fn misroute(&self, broker: usize, to: usize) {
        self.check_broker(broker.max(to));
        self.with(|cluster| cluster.broker(broker).leads_to = Some(to));
    }

    /// Has `fault` strike the next `batches` that reach the partition's leader, retries included,
    /// after the faults that were injected earlier. With `usize::MAX` it lasts until
    /// [`clear_faults`](Self::clear_faults).
    #[track_caller]
    pub fn inject(&self, topic: &str, partition: u32, fault: Fault, batches: usize) {
        self.check_partition(topic, partition);
        self.add_fault(Target::Partition(topic.into(), partition), fault, batches);
    }

    /// As [`inject`](Self::inject), for the next `requests` of one kind that a transactional producer
    /// makes. The lowest broker that is running coordinates every transaction and group.
    pub fn inject_at_coordinator(&self, api: TransactionApi, fault: Fault, requests: usize) {
        self.add_fault(Target::Coordinator(api), fault, requests);
    }

    fn add_fault(&self, target: Target, fault: Fault, times: usize) {
        let injected = (times > 0).then_some(Injected {
            target,
            fault,
            times,
        });
        self.server.with(|it| it.script.pending.extend(injected));
    }

    /// Forgets the injected faults that have yet to strike.
    pub fn clear_faults(&self) {
        self.server.with(|state| state.script.pending.clear());
    }

    /// Delays every reply by this much, after its request has taken effect. A connection serves
    /// one request at a time.
    pub fn set_latency(&self, latency: Duration) {
        self.server.with(|state| state.latency = latency);
    }

    /// While `held`, a Produce request waits, neither stored nor answered. So do the requests
    /// behind it on its connection.
    pub fn hold_writes(&self, held: bool) {
        self.server.with(|state| state.holds_writes = held);
    }

    /// Makes `broker` the partition's leader, or leaves it with none. A broker that is stopped
    /// passes the lead on.
    #[track_caller]
    pub fn move_leader(&self, topic: &str, partition: u32, broker: Option<usize>) {
        self.check_partition(topic, partition);
        if let Some(broker) = broker {
            self.check_broker(broker);
        }
        self.with(|cluster| {
            cluster.move_leader(topic, partition as usize, broker);
            fail_over(cluster);
        });
    }

    /// Cuts the broker's connections and refuses new ones. Its partitions move to a broker that is
    /// running, if there is one, with all their records. Stop every broker for an outage.
    #[track_caller]
    pub fn stop_broker(&self, broker: usize) {
        self.check_broker(broker);
        let port = &mut self.ports.lock()[broker];
        let Port::Open(Listener { port: number, .. }) = *port else {
            return;
        };
        self.with(|cluster| {
            cluster.broker(broker).is_up = false;
            fail_over(cluster);
        });
        *port = Port::Released;
        *port = Port::Refusing(Reserved::bind(number).expect("the broker's port has been taken"));
    }

    /// Starts a stopped broker at its old address. It leads the partitions that have no leader, and
    /// like a restarted Kafka remembers only each producer's last batch in them.
    #[track_caller]
    pub fn start_broker(&self, broker: usize) {
        self.check_broker(broker);
        let port = &mut self.ports.lock()[broker];
        let reserved = match std::mem::replace(port, Port::Released) {
            Port::Refusing(reserved) => reserved,
            other => return *port = other,
        };
        self.with(|cluster| {
            for ((topic, partition, _), log) in &mut cluster.logs {
                if cluster.view.topics[topic].leaders[*partition as usize]
                    .0
                    .is_none()
                {
                    log.reload();
                }
            }
            cluster.broker(broker).is_up = true;
            cluster.move_leaders(None, Some(broker));
        });
        self.expire_producers();
        let listener = reserved.listen(self.server.clone(), broker);
        *port = Port::Open(listener.expect("the broker cannot listen again"));
    }

    fn with<T>(&self, change: impl FnOnce(&mut Cluster) -> T) -> T {
        self.server.with(|state| change(&mut state.cluster))
    }

    #[track_caller]
    fn check_partition(&self, topic: &str, partition: u32) {
        match self.with(|cluster| partition_count(cluster, topic)) {
            None => panic!("the fake cluster has no topic {topic}: call create_topic first"),
            Some(count) => assert!(
                partition < count,
                "topic {topic} has no partition {partition}"
            ),
        }
    }

    #[track_caller]
    fn check_broker(&self, broker: usize) {
        let last = self.ports.lock().len() - 1;
        assert!(
            broker <= last,
            "there is no broker {broker}: the ids are 0 to {last}"
        );
    }
}

fn partition_count(cluster: &Cluster, topic: &str) -> Option<u32> {
    Some(cluster.view.topics.get(topic)?.leaders.len() as u32)
}

fn include(set: &mut BTreeSet<String>, topic: &str, is_member: bool) {
    match is_member {
        true => set.insert(topic.into()),
        false => set.remove(topic),
    };
}

/// Leaves no partition with a stopped broker.
fn fail_over(cluster: &mut Cluster) {
    let heir = cluster.view.brokers.iter().position(|it| it.is_up);
    for broker in 0..cluster.view.brokers.len() {
        if !cluster.broker(broker).is_up {
            cluster.move_leaders(Some(broker), heir);
        }
    }
}

impl Drop for FakeCluster {
    fn drop(&mut self) {
        self.with(|cluster| (cluster.view.brokers.iter_mut()).for_each(|it| it.is_up = false));
    }
}

impl fmt::Debug for FakeCluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FakeCluster")
            .field("bootstrap_servers", &self.bootstrap_servers())
            .finish_non_exhaustive()
    }
}
