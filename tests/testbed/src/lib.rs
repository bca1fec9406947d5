//! Real Apache Kafka on loopback, for tests and benchmarks on Unix.
//!
//! The first use needs a JDK (17 or later) and Maven, which fetches Kafka's jars into
//! `$XDG_CACHE_HOME/batchwright` (by default `~/.cache/batchwright`). Processes and files go away
//! with their [`Cluster`], or with the test process however it ends. Whatever fails panics, with
//! the cause.
//!
//! Most tests use the [`shared`] or the [`secured`] broker, with a topic of their own. A test
//! that stops brokers or changes their settings starts its own with [`Cluster::builder`].
//!
//! ```no_run
//! let kafka = testbed::shared();
//! let topic = kafka.new_topic("orders", 4, &[("cleanup.policy", "compact")]);
//! println!("send to {topic} at {}", kafka.bootstrap());
//! for record in kafka.read(&topic) {
//!     println!("{} {} {:?}", record.partition, record.offset, record.value);
//! }
//! ```

mod admin;
mod agent;
mod builder;
mod certificates;
mod cluster;
mod java;
mod kdc;
mod node;
mod port;
mod redis;
mod sandbox;
mod security;
mod tools;
mod turn;
mod workshop;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use admin::{ConsumedRecord, PartitionState, TransactionState};
pub use builder::Builder;
pub use certificates::Certificates;
pub use cluster::Cluster;
pub use java::{KAFKA_3, KAFKA_4, compile_java, kafka_classpath};
pub use kdc::{Kdc, REALM};
pub use node::Node;
pub use redis::Redis;
pub use security::{
    DENIED_TOPIC, Listener, PASSWORD, REAUTH_MS, UNICODE_PASSWORD, UNICODE_USER, USER,
};
pub use workshop::Workshop;

/// The one broker that this process's tests share. Leave it running.
pub fn shared() -> &'static Cluster {
    static SHARED: LazyLock<Cluster> = LazyLock::new(|| Cluster::builder().start_shared());
    &SHARED
}

/// The one broker with every [`Listener`] that this process's tests share. Leave it running.
pub fn secured() -> &'static Cluster {
    static SECURED: LazyLock<Cluster> =
        LazyLock::new(|| Cluster::builder().secured().start_shared());
    &SECURED
}

/// Polls `condition` until it holds. After three minutes it panics, naming `what` it waited for.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(180);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
