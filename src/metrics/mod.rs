//! The producer's figures.

mod histogram;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

pub use histogram::Histogram;

use crate::accumulator::{Delivered, SealedBatch};
use crate::pool::PoolStats;

/// The most topics that have figures of their own.
const MAX_TOPICS: usize = 1000;

/// The running figures. The I/O thread adds to them, and callers take copies.
pub(crate) type Meter = Arc<Mutex<Metrics>>;

/// A snapshot of the producer's figures. Totals run from when it was built, and are counted once
/// a batch, so keeping them costs a send nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// Records accepted that have no result yet.
    pub records_queued: u64,
    /// Records acknowledged by a broker or, with `acks=0`, written to one.
    pub records_acknowledged: u64,
    /// Records that ended in the spool.
    pub records_spooled: u64,
    /// Records that failed.
    pub records_failed: u64,
    /// Sends that have had to wait, for metadata, for memory or behind another.
    pub send_waits: u64,
    /// Batches acknowledged.
    pub batches_acknowledged: u64,
    /// Batches that failed.
    pub batches_failed: u64,
    /// The size of acknowledged batches as sent.
    pub bytes_acknowledged: u64,
    /// The size of acknowledged batches before compression.
    pub bytes_uncompressed: u64,
    /// The size to which acknowledged batches could have grown.
    pub bytes_of_batch_room: u64,
    /// Produce requests sent.
    pub requests: u64,
    /// Batches sent again.
    pub retries: u64,
    /// Batches halved because a broker found them too large, or to fit the link to it.
    pub splits: u64,
    /// Connections made to a broker after its first.
    pub reconnects: u64,
    /// The pauses that brokers have asked for.
    pub throttle_time: Duration,
    /// Produce requests answered.
    pub replies: u64,
    /// The buffer pool's use and waits.
    pub pool: PoolStats,
    /// For each batch, from its first record to its first request. Replays from the spool are left out.
    pub record_queue_time: Histogram,
    /// For each Produce request, from when it is made to its reply.
    pub request_latency: Histogram,
    /// By name, up to 1,000 topics. One that is idle for `metadata.max.idle.ms` is dropped.
    pub topics: BTreeMap<String, TopicMetrics>,
    /// The topics that have been dropped from [`topics`](Self::topics) or have found it full.
    pub other_topics: TopicMetrics,
    /// By node id. A broker is dropped when it leaves the cluster.
    pub brokers: BTreeMap<i32, BrokerMetrics>,
}

/// One topic's totals, named as in Java's `producer-topic-metrics`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TopicMetrics {
    /// Records put in requests, once for each attempt.
    pub record_send_total: u64,
    /// Those among them that had been sent before.
    pub record_retry_total: u64,
    /// Records that were accepted, and failed.
    pub record_error_total: u64,
    /// The size of the batches put in requests, once for each attempt.
    pub byte_total: u64,
    bytes_acknowledged: u64,
    bytes_uncompressed: u64,
}

impl TopicMetrics {
    /// The size of acknowledged batches over their size before compression. `None` before the first.
    pub fn compression_ratio(&self) -> Option<f64> {
        ratio(self.bytes_acknowledged, self.bytes_uncompressed)
    }

    fn add(&mut self, other: &Self) {
        self.record_send_total += other.record_send_total;
        self.record_retry_total += other.record_retry_total;
        self.record_error_total += other.record_error_total;
        self.byte_total += other.byte_total;
        self.bytes_acknowledged += other.bytes_acknowledged;
        self.bytes_uncompressed += other.bytes_uncompressed;
    }
}

/// One broker's totals, named as in Java's `producer-node-metrics`. They leave out the setting up
/// of connections, and what TLS adds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BrokerMetrics {
    /// Requests of every kind.
    pub request_total: u64,
    /// Replies to those.
    pub response_total: u64,
    /// The size of the requests.
    pub outgoing_byte_total: u64,
    /// The size of the replies.
    pub incoming_byte_total: u64,
    /// For each Produce request, from when it is made to its reply.
    pub request_latency: Histogram,
}

impl Metrics {
    /// How full acknowledged batches were, from 0 to 1: of `batch.size`, or of what a short pool gave them.
    /// `None` before the first.
    pub fn batch_fill(&self) -> Option<f64> {
        ratio(self.bytes_uncompressed, self.bytes_of_batch_room)
    }

    /// Bytes sent over bytes before compression: 1 with no codec. `None` before the first batch.
    pub fn compression_ratio(&self) -> Option<f64> {
        ratio(self.bytes_acknowledged, self.bytes_uncompressed)
    }

    pub(crate) fn count_success(&mut self, batch: &SealedBatch, delivered: &Delivered) {
        let records = u64::from(batch.record_count());
        if delivered.is_spooled() {
            self.records_spooled += records;
            return;
        }
        self.records_acknowledged += records;
        self.batches_acknowledged += 1;
        self.bytes_acknowledged += batch.size() as u64;
        self.bytes_uncompressed += batch.uncompressed_size() as u64;
        self.bytes_of_batch_room += batch.size_limit() as u64;
        let topic = self.topic(batch.partition().topic());
        topic.bytes_acknowledged += batch.size() as u64;
        topic.bytes_uncompressed += batch.uncompressed_size() as u64;
    }

    pub(crate) fn count_failure(&mut self, topic: &str, records: u64) {
        self.records_failed += records;
        self.batches_failed += 1;
        self.topic(topic).record_error_total += records;
    }

    pub(crate) fn count_attempt(
        &mut self,
        topic: &str,
        records: u32,
        bytes: usize,
        is_retry: bool,
    ) {
        self.retries += u64::from(is_retry);
        let topic = self.topic(topic);
        topic.record_send_total += u64::from(records);
        topic.record_retry_total += u64::from(records) * u64::from(is_retry);
        topic.byte_total += bytes as u64;
    }

    /// A Produce request has been answered.
    pub(crate) fn count_latency(&mut self, broker: Option<i32>, latency: Duration) {
        self.replies += 1;
        self.request_latency.add(latency);
        if let Some(broker) = self.broker(broker) {
            broker.request_latency.add(latency);
        }
    }

    /// `None` for a bootstrap address.
    pub(crate) fn broker(&mut self, id: Option<i32>) -> Option<&mut BrokerMetrics> {
        Some(self.brokers.entry(id?).or_default())
    }

    fn topic(&mut self, name: &str) -> &mut TopicMetrics {
        if self.topics.len() < MAX_TOPICS && !self.topics.contains_key(name) {
            self.topics.insert(name.into(), TopicMetrics::default());
        }
        self.topics.get_mut(name).unwrap_or(&mut self.other_topics)
    }

    pub(crate) fn retain_topics(&mut self, is_in_use: impl Fn(&str) -> bool) {
        self.topics.retain(|name, topic| {
            let is_kept = is_in_use(name);
            if !is_kept {
                self.other_topics.add(topic);
            }
            is_kept
        });
    }
}

fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}
