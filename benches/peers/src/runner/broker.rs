//! The cluster, the ways to it, the current load's topics, and a bound on what they hold.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;

use anyhow::Result;
use testbed::{Cluster, Workshop, wait_until};

use super::relay;
use crate::load::{Load, Route};

/// The log is in memory. Past this size it is emptied between turns.
const LOG_LIMIT: u64 = 512 << 20;

pub struct Broker {
    pub cluster: Cluster,
    certificates: Workshop,
    relay_address: String,
    topics: Vec<String>,
    has_transactions: bool,
    records_seen: u64,
}

impl Broker {
    /// A cluster that has this route. One broker has all of them but that to three.
    pub fn start(route: Route) -> Result<Self> {
        let certificates = Workshop::new(
            "self_signed ca '/CN=benchmark CA'
             issue broker /CN=broker ca subjectAltName=DNS:localhost
             cat broker.key broker.crt > broker.pem",
        );
        let relay = TcpListener::bind("127.0.0.1:0")?;
        let relay_address = relay.local_addr()?.to_string();
        let builder = Cluster::builder()
            .benchmark()
            .property("log.retention.check.interval.ms", "100")
            .property("socket.receive.buffer.bytes", "-1");
        let cluster = if route == Route::ThreeBrokers {
            builder.nodes(3).start_shared()
        } else {
            let store =
                certificates.settings("ssl.keystore.type=PEM ssl.keystore.location=@broker.pem");
            let cluster = builder
                .tls_listener("tls", &store)
                .relayed_listener(&relay_address)
                .start_shared();
            relay::start(relay, cluster.relayed_address());
            cluster
        };
        Ok(Self {
            cluster,
            certificates,
            relay_address,
            topics: Vec::new(),
            has_transactions: false,
            records_seen: 0,
        })
    }

    pub fn has(&self, route: Route) -> bool {
        (route == Route::ThreeBrokers) == (self.cluster.nodes().len() == 3)
    }

    /// The address of each partition's leader, by this route.
    pub fn leaders(&self, topic: &str, load: &Load) -> Vec<String> {
        let address = |partition| match load.route {
            Route::Direct => self.cluster.bootstrap(),
            Route::Tls => self.cluster.tls_address("tls"),
            Route::Distant => self.relay_address.clone(),
            Route::ThreeBrokers => self.cluster.leader(topic, partition).address(),
        };
        (0..load.partitions).map(address).collect()
    }

    pub fn ca(&self, route: Route) -> Option<PathBuf> {
        (route == Route::Tls).then(|| self.certificates.path("ca.crt"))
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
        wait_until("the broker has freed its log", || {
            for node in self.cluster.nodes() {
                let is_up = TcpStream::connect(node.address()).is_ok();
                assert!(
                    is_up,
                    "a broker has stopped; --resume goes on:\n{}",
                    node.output()
                );
            }
            self.log_bytes() == 0
        });
    }

    /// Files vanish while this looks, so one that cannot be read counts as gone.
    fn log_bytes(&self) -> u64 {
        let list = |dir| fs::read_dir(dir).into_iter().flatten().flatten();
        (self.cluster.nodes().iter())
            .flat_map(|node| list(node.data_dir()))
            .filter(|partition| !partition.file_name().to_string_lossy().starts_with("__"))
            .flat_map(|partition| list(partition.path()))
            .filter(|file| file.file_name().to_string_lossy().contains(".log"))
            .filter_map(|file| Some(file.metadata().ok()?.len()))
            .sum()
    }
}
