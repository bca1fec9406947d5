//! One test for each way in which producers have been known to fail. Each ends with the check of
//! the whole guarantee.

mod callers;
mod connections;
mod doubt;
mod limits;
mod links;
mod metadata;
mod monitoring;
mod refusals;
mod searches;
mod sequences;
mod stops;
mod timing;

use std::ops::Range;
use std::time::Duration;

use super::faults::Faults;
use super::ledger::{RecordId, id_of};
use super::settings::{config, ms, secs};
use super::world::World;
use crate::accumulator::{Accumulator, CasAccumulator};
use crate::error::{Error, ErrorKind};
use crate::protocol::ErrorCode;
use crate::sender::Notice;
use crate::testing::cluster::{Answer, Arrival, Cluster, Release};

type Sim = World<CasAccumulator>;

/// The topic of most scenarios.
const T: &str = "t";

fn cluster(brokers: usize, partitions: usize) -> Cluster {
    Cluster::new(Release::V4_4, brokers).with_topic(T, partitions)
}

impl Sim {
    /// A producer that has just been built. Linger is 0 unless `settings` says otherwise.
    fn cold(cluster: Cluster, settings: &str) -> Self {
        let config = config(&cluster, &format!("linger.ms=0 {settings}"));
        Self::new(cluster, config, Faults::none(1))
    }

    /// A producer that knows every topic and has its producer id.
    fn start(cluster: Cluster, settings: &str) -> Self {
        let topics: Vec<_> = cluster.view.topics.keys().cloned().collect();
        let mut sim = Self::cold(cluster, settings);
        topics.iter().for_each(|topic| sim.want(topic, 1));
        sim.run_for(secs(2));
        assert_eq!(sim.client.writers.len(), topics.len());
        sim
    }

    /// Appends records to a partition of [`T`], without letting the sender run.
    fn send(&mut self, partition: u32, count: usize) -> Range<RecordId> {
        let first = self.ledger.records.len();
        for _ in 0..count {
            self.try_send(T, Some(partition), 20, true).unwrap();
        }
        first..first + count
    }

    /// One record, with the time to be sent as a batch of its own but not to arrive.
    fn launch(&mut self, partition: u32) -> RecordId {
        let id = self.send(partition, 1).start;
        self.run_for(Duration::from_micros(10));
        id
    }

    /// Sends records, and waits until they are acknowledged.
    fn deliver(&mut self, partition: u32, count: usize) -> Range<RecordId> {
        let ids = self.send(partition, count);
        self.wait_for(ids.end - 1);
        ids.clone().for_each(|id| _ = self.offset(id));
        ids
    }

    fn wait_for(&mut self, id: RecordId) {
        assert!(self.run_until(secs(200), |sim| sim.ledger.result(id).is_some()));
    }

    fn wait_for_all(&mut self) {
        assert!(self.run_until(secs(200), |sim| sim.ledger.unresolved == 0));
    }

    #[track_caller]
    fn offset(&self, id: RecordId) -> Option<i64> {
        self.ledger.result(id).unwrap().as_ref().unwrap().offset()
    }

    #[track_caller]
    fn error(&self, id: RecordId) -> Error {
        self.ledger.result(id).unwrap().clone().unwrap_err()
    }

    /// From a record's acceptance to its result.
    fn latency(&self, id: RecordId) -> Duration {
        let sent = &self.ledger.records[id];
        sent.result.as_ref().unwrap().0 - sent.accepted_at
    }

    /// The records in a partition of [`T`].
    fn stored(&mut self, partition: u32) -> Vec<RecordId> {
        let values = &self.cluster.log(T, partition).values;
        (values
            .iter()
            .filter(|it| !it.is_empty())
            .map(|it| id_of(it)))
        .collect()
    }

    fn arrivals(&self, partition: u32) -> Vec<&Arrival> {
        let arrivals = self.cluster.arrivals.iter();
        (arrivals.filter(|it| it.topic == T && it.partition == partition)).collect()
    }

    /// The epoch and sequence of each batch that has arrived for a partition of [`T`].
    fn stamps(&self, partition: u32) -> Vec<(i16, i32)> {
        let arrivals = self.arrivals(partition).into_iter();
        (arrivals.map(|it| (it.stamp.epoch, it.stamp.sequence))).collect()
    }

    fn refusal(&self, name: &str) -> Option<&Error> {
        self.client.notices.iter().find_map(|notice| match notice {
            Notice::TopicRefused { topic, error } if **topic == *name => Some(error),
            _ => None,
        })
    }

    /// Waits for everything, and requires that no record failed.
    #[track_caller]
    fn finish_with_all_delivered(mut self) {
        self.wait_for_all();
        (0..self.ledger.records.len()).for_each(|id| _ = self.offset(id));
        self.finish();
    }

    #[track_caller]
    fn finish(mut self) {
        self.close_and_check().unwrap();
    }
}

#[track_caller]
fn assert_says(error: &Error, kind: ErrorKind, phrases: &[&str]) {
    assert_eq!(error.kind(), kind, "{error}");
    for phrase in phrases {
        assert!(
            error.message().contains(phrase),
            "no {phrase:?} in: {error}"
        );
    }
}
