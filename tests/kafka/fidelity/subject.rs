//! What a scenario may do to a cluster, real or fake.

use std::sync::atomic::{AtomicU32, Ordering};

use batchwright::testing::{ErrorCode, FakeCluster, Fault};
use testbed::{Cluster, ConsumedRecord, Listener};

use super::wire::Client;

pub const SMALL_LIMIT: usize = 4096;

pub trait Subject {
    /// Brokers are counted from 0.
    fn address(&self, broker: usize) -> String;
    /// A new topic. A strict one is compacted, and takes batches of up to [`SMALL_LIMIT`].
    fn topic(&self, partitions: u32, is_strict: bool) -> String;
    fn read(&self, topic: &str) -> Vec<ConsumedRecord>;
    /// Of the first partition.
    fn lead(&self, topic: &str, broker: usize);
    /// The only broker, until it serves the topic again.
    fn restart(&self, topic: &str);
    /// Of the first partition.
    fn delete_records(&self, topic: &str, below: i64);
    /// What `write` writes to the first partition is stored, and not replicated in time.
    fn without_replication(&self, topic: &str, write: &mut dyn FnMut());
    /// For a transaction that [`time_out`](Self::time_out) is to end.
    fn transaction_timeout_ms(&self) -> i32;
    fn time_out(&self);
    /// For reads and for writes.
    fn limit_rates(&self, client_id: &str, bytes_per_second: u32);
    /// A client that permissions apply to.
    fn log_in(&self) -> Client;
    /// Reading, or everything.
    fn deny(&self, topic: &str, may_write: bool);
}

impl Subject for Cluster {
    fn address(&self, broker: usize) -> String {
        self.nodes()[broker].address()
    }

    fn topic(&self, partitions: u32, is_strict: bool) -> String {
        let limit = SMALL_LIMIT.to_string();
        let strict = [("cleanup.policy", "compact"), ("max.message.bytes", &limit)];
        self.new_topic(
            "fidelity",
            partitions,
            if is_strict { &strict } else { &[] },
        )
    }

    fn read(&self, topic: &str) -> Vec<ConsumedRecord> {
        let mut records = Cluster::read(self, topic);
        records.sort_by_key(|it| (it.partition, it.offset));
        records
    }

    fn lead(&self, topic: &str, broker: usize) {
        self.move_partition(topic, self.nodes()[broker].id());
    }

    fn restart(&self, topic: &str) {
        self.node(1).stop();
        self.node(1).start();
        self.wait_until_in_sync(topic);
        // Only a leader that serves can say.
        self.end_offsets(topic);
    }

    fn delete_records(&self, topic: &str, below: i64) {
        Cluster::delete_records(self, topic, below);
    }

    fn without_replication(&self, topic: &str, write: &mut dyn FnMut()) {
        self.wait_until_in_sync(topic);
        let follower = self.node(3 - self.leader(topic, 0).id());
        follower.pause();
        write();
        follower.resume();
    }

    fn transaction_timeout_ms(&self) -> i32 {
        1
    }

    fn time_out(&self) {}

    fn limit_rates(&self, client_id: &str, bytes_per_second: u32) {
        for quota in ["producer_byte_rate", "consumer_byte_rate"] {
            Client::connect(&self.bootstrap()).set_quota(client_id, quota, bytes_per_second);
        }
    }

    fn log_in(&self) -> Client {
        Client::connect(&Cluster::address(self, Listener::SaslPlaintext)).logged_in()
    }

    fn deny(&self, topic: &str, may_write: bool) {
        match may_write {
            true => self.deny_reading(topic),
            false => Cluster::deny(self, "TOPIC", topic),
        }
    }
}

impl Subject for FakeCluster {
    fn address(&self, broker: usize) -> String {
        self.bootstrap_servers()
            .split(',')
            .nth(broker)
            .unwrap()
            .into()
    }

    fn topic(&self, partitions: u32, is_strict: bool) -> String {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        // Relaxed: the number only has to be unique.
        let topic = format!("fidelity-{}", NEXT.fetch_add(1, Ordering::Relaxed));
        self.create_topic(&topic, partitions);
        if is_strict {
            self.set_compacted(&topic, true);
            self.set_max_message_bytes(SMALL_LIMIT);
        }
        topic
    }

    fn read(&self, topic: &str) -> Vec<ConsumedRecord> {
        let records = self.records(topic).into_iter().map(|it| ConsumedRecord {
            partition: it.partition,
            offset: it.offset,
            timestamp: it.timestamp,
            key: it.key.map(Vec::from),
            value: it.value.map(Vec::from),
            headers: (it.headers.into_iter().map(|it| (it.0, it.1.map(Vec::from)))).collect(),
        });
        records.collect()
    }

    fn lead(&self, topic: &str, broker: usize) {
        self.move_leader(topic, 0, Some(broker));
    }

    fn restart(&self, _: &str) {
        self.stop_broker(0);
        self.start_broker(0);
    }

    fn delete_records(&self, topic: &str, below: i64) {
        FakeCluster::delete_records(self, topic, 0, below);
    }

    fn without_replication(&self, topic: &str, write: &mut dyn FnMut()) {
        self.inject(
            topic,
            0,
            Fault::FailAfterStoring(ErrorCode::REQUEST_TIMED_OUT),
            1,
        );
        write();
    }

    fn transaction_timeout_ms(&self) -> i32 {
        900_000
    }

    fn time_out(&self) {
        self.time_out_transactions();
    }

    fn limit_rates(&self, _: &str, bytes_per_second: u32) {
        self.set_producer_byte_rate(Some(bytes_per_second.into()));
        self.set_consumer_byte_rate(Some(bytes_per_second.into()));
    }

    fn log_in(&self) -> Client {
        Client::connect(&self.address(0))
    }

    fn deny(&self, topic: &str, may_write: bool) {
        match may_write {
            true => self.set_read_denied(topic, true),
            false => self.set_denied(topic, true),
        }
    }
}
