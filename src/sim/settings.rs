//! Settings and times, in the short form in which simulations write them.

use std::time::Duration;

use crate::config::{Config, SpoolConfig, SpoolSync};
use crate::testing::cluster::Cluster;

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// `settings` are `name=value`, separated by white space.
pub fn config(cluster: &Cluster, settings: &str) -> Config {
    let (mut builder, mut spool) = (Config::builder(), None);
    if !settings.contains("bootstrap.servers") {
        builder = builder.bootstrap_servers(cluster.bootstrap_servers());
    }
    for setting in settings.split_whitespace() {
        let (name, value) = setting.split_once('=').unwrap();
        // Set by hand, as the simulation has a disk with or without the feature.
        let number = || value.parse().unwrap();
        match (name, &mut spool) {
            ("spool.dir", _) => {
                spool = Some(SpoolConfig {
                    dir: value.into(),
                    sync: SpoolSync::Interval(ms(100)),
                    max_bytes: 1 << 30,
                    segment_bytes: 16 << 20,
                    sendfile: false,
                });
            }
            ("spool.sync", Some(spool)) if value == "always" => spool.sync = SpoolSync::Always,
            ("spool.sync", Some(spool)) => spool.sync = SpoolSync::Interval(ms(number())),
            ("spool.max.bytes", Some(spool)) => {
                (spool.max_bytes, spool.segment_bytes) = (number(), number() / 8);
            }
            ("spool.segment.bytes", Some(spool)) => spool.segment_bytes = number(),
            _ => builder = builder.set(name, value),
        }
    }
    let mut config = builder.build().unwrap();
    config.spool = spool;
    config
}
