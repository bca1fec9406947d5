//! One random run: a seed chooses the settings, the cluster, the load and the faults. Then the faults
//! stop, and everything must resolve.

use super::faults::Faults;
use super::ledger::id_of;
use super::network::Uplink;
use super::settings::{config, ms, secs};
use super::world::World;
use crate::accumulator::Accumulator;
use crate::config::Acks;
use crate::error::{Error, ErrorKind};
use crate::record::Stamp;
use crate::testing::cluster::{Cluster, Release};

pub const TOPICS: [&str; 2] = ["a", "b"];
const TWO_DAYS_MS: i64 = 2 * 86_400_000;
const MAX_RECORD_LEN: usize = 60;

const CODECS: &[&str] = &[
    "none",
    #[cfg(feature = "gzip")]
    "gzip",
    #[cfg(feature = "snappy")]
    "snappy",
    #[cfg(feature = "lz4")]
    "lz4",
    #[cfg(feature = "zstd")]
    "zstd",
];

/// One seed's run. In a *gentle* one every fault is passing and time is ample, so no record may
/// fail at all. A harsh one adds short timeouts, final errors, old timestamps, and brokers that
/// forget producers, delete records and topics, or are formatted anew.
pub struct Run<A: Accumulator> {
    pub world: World<A>,
    pub settings: String,
    pub is_gentle: bool,
    /// The share of records that are two days old.
    old_share: f32,
}

fn settings(faults: &mut Faults, is_gentle: bool) -> String {
    let mut settings = String::from("request.timeout.ms=300 retry.backoff.ms=20 max.block.ms=2000");
    settings += " retry.backoff.max.ms=200 reconnect.backoff.max.ms=200";
    settings +=
        " socket.connection.setup.timeout.ms=400 socket.connection.setup.timeout.max.ms=800";
    let delivery: &[&str] = match is_gentle {
        true => &["120000"],
        false => &["150", "400", "700", "1500", "5000"],
    };
    let codec = if faults.rng.u8(..4) == 0 {
        CODECS
    } else {
        &["none"]
    };
    let retries: &[&str] = if is_gentle { &[""] } else { &["", "", "", "2"] };
    let choices: [(&str, &[&str]); 12] = [
        ("delivery.timeout.ms", delivery),
        ("compression.type", codec),
        ("retries", retries),
        ("acks", &["", "", "", "", "", "", "", "", "1", "0"]),
        ("linger.ms", &["0", "0", "5", "40"]),
        ("batch.size", &["128", "256", "512"]),
        ("max.request.size", &["512", "2048"]),
        ("buffer.memory", &["2048", "8192", "65536"]),
        ("max.in.flight.requests.per.connection", &["", "", "1", "3"]),
        ("metadata.max.age.ms", &["", "", "700"]),
        ("metadata.max.idle.ms", &["", "", "5000"]),
        ("connections.max.idle.ms", &["", "", "600"]),
    ];
    for (name, values) in choices {
        match faults.pick(values) {
            "" => {}
            value => settings += &format!(" {name}={value}"),
        }
    }
    settings
}

fn faults(seed: u64) -> (Faults, bool) {
    let mut faults = Faults::none(seed);
    let is_gentle = faults.rng.u8(..3) == 0;
    // Each kind is off in many runs, so that the others get far enough to matter.
    let mut rate = || faults.pick(&[0.0, 0.0, 0.03, 0.12]);
    let harshness = if is_gentle { 0.0 } else { 1.0 };
    let faults = Faults {
        torn_write: rate() / 2.0,
        lost_request: rate() / 2.0,
        lost_reply: rate(),
        delay: rate(),
        transient_error: rate() * 2.0,
        harsh_error: rate() * harshness,
        garbled_reply: rate() / 4.0 * harshness,
        stale_metadata: rate() * 3.0,
        throttle: rate() / 2.0,
        long_delay: faults.pick(&[ms(200), ms(900), ms(2500)]),
        latency: faults.pick(&[ms(1), ms(4), ms(15)]),
        jitter: true,
        ..faults
    };
    (faults, is_gentle)
}

impl<A: Accumulator> Run<A> {
    pub fn new(seed: u64, may_stop: bool) -> Self {
        Self::with_settings(seed, |settings, _, _| {
            if may_stop && !settings.contains("acks=0") {
                *settings += " stop.on.failure=true";
            }
        })
    }

    /// `amend` is told whether the run is gentle.
    pub fn with_settings(seed: u64, amend: impl FnOnce(&mut String, &mut Faults, bool)) -> Self {
        let (mut faults, is_gentle) = faults(seed);
        let mut cluster = Cluster::new(faults.pick(&Release::ALL), faults.rng.usize(1..=3));
        for topic in TOPICS {
            cluster.create_topic(topic, faults.pick(&[1, 1, 2, 3]));
        }
        cluster.max_message_bytes = faults.pick(&[usize::MAX, usize::MAX, 200]);
        cluster.next_epoch = faults.pick(&[0, 0, i16::MAX - 1]);
        cluster.reports_duplicates = faults.rng.u8(..10) == 0;
        if !is_gentle && faults.rng.u8(..4) == 0 {
            cluster.compacted.insert(TOPICS[0].into());
        }
        cluster.may_read = faults.rng.u8(..3) > 0;
        let old_share = faults.pick(&[0.0, 0.0, 0.3, 1.0]) * f32::from(!is_gentle);
        let mut settings = settings(&mut faults, is_gentle);
        amend(&mut settings, &mut faults, is_gentle);
        let session = faults.pick(&[None, None, None, Some(ms(250))]);
        let config = config(&cluster, &settings);
        let mut world = World::new(cluster, config, faults);
        world.network.session = session;
        if world.faults.rng.u8(..6) == 0 {
            world.network.uplink = Some(Uplink::new(20_000, false));
        }
        Self {
            world,
            settings,
            is_gentle,
            old_share,
        }
    }

    /// Sets the producer's clock two days back, in a run in which the log can always tell. Brokers
    /// then forget the producer, which can cost a record but must not repeat one.
    pub fn slow_the_clock_if_safe(&mut self) {
        if self.is_gentle && self.world.cluster.may_read {
            self.world.skew_ms = TWO_DAYS_MS;
        }
    }

    /// Sends, and breaks things.
    pub fn storm(&mut self, rounds: usize) {
        let upheaval = self.world.faults.pick(&[0.0, 0.1, 0.3]);
        for _ in 0..rounds {
            let world = &mut self.world;
            let topic = world.faults.pick(&[TOPICS[0], TOPICS[0], TOPICS[1]]);
            let partition = world.faults.pick(&[Some(0), Some(0), Some(1), None]);
            for _ in 0..world.faults.pick(&[1, 1, 2, 6]) {
                let len = world.faults.rng.usize(4..=MAX_RECORD_LEN);
                let has_key = world.faults.rng.u8(..12) > 0;
                world.record_age_ms = TWO_DAYS_MS * i64::from(world.faults.strikes(self.old_share));
                // A record that has no partition yet cannot be spooled, so it could expire.
                let may_park = partition == Some(0) && world.spool.is_none();
                let sent = match world.client.writers.contains_key(topic) || !may_park {
                    true => world.try_send(topic, partition, len, has_key),
                    false => world.park(topic, 0, len),
                };
                world.trace(format_args!("send to {topic} {partition:?}: {sent:?}"));
                if sent.is_err_and(|error| error.kind() == ErrorKind::UnknownPartition) {
                    world.want(topic, 2);
                }
            }
            if world.faults.strikes(upheaval) {
                self.upset();
            }
            if self.world.faults.strikes(upheaval) && !self.must_deliver_all() {
                self.erode();
            }
            let world = &mut self.world;
            if world.client.config.stops_on_failure && world.faults.rng.u8(..3) == 0 {
                let limit = world.faults.pick(&[ms(0), ms(30), ms(500)]);
                let is_resumed = world.resume(topic, limit);
                world.trace(format_args!("resume {topic}: {is_resumed}"));
            }
            let pause = match world.faults.rng.u8(..100) {
                0 => 7000,
                1..10 => 300,
                _ => world.faults.pick(&[0, 1, 1, 3, 8, 30]),
            };
            world.run_for(ms(pause));
        }
    }

    fn must_deliver_all(&self) -> bool {
        self.is_gentle && self.world.skew_ms == 0
    }

    pub fn upset(&mut self) {
        let world = &mut self.world;
        let brokers = world.cluster.view.brokers.len();
        let rng = &mut world.faults.rng;
        let (broker, other) = (rng.usize(..brokers), rng.usize(..brokers));
        let (topic, partition, flip) = (TOPICS[rng.usize(..2)], rng.usize(..2), rng.bool());
        let kind = rng.u8(..if self.is_gentle { 11 } else { 16 });
        world.trace(format_args!(
            "upset {kind}: {broker} {other} {topic}-{partition} {flip}"
        ));
        let is_search_likely = self.old_share > 0.0 || world.client.config.transactions.is_some();
        let cluster = &mut world.cluster;
        match kind {
            0 | 1 => {
                cluster.move_leader(topic, partition, Some(broker));
                if flip && cluster.view.topics.contains_key(topic) {
                    cluster.log(topic, partition as u32).lose_unreplicated();
                }
            }
            2 => cluster.move_leader(topic, partition, None),
            3 => cluster.add_partitions(topic, 1),
            4 => {
                cluster.broker(broker).leads_to = flip.then_some(other);
                world.network.cut(broker, world.now);
            }
            5 => {
                cluster.move_leaders(Some(broker), flip.then_some(other));
                world.stop_broker(broker);
                world.cluster.broker(broker).port += if flip && broker > 0 { 10 } else { 0 };
            }
            6 => match partition {
                0 => cluster.broker(broker).serves = false,
                _ if flip => cluster.broker(broker).reads = false,
                _ => cluster.broker(broker).replies = false,
            },
            7..=9 => self.repair(),
            10 if flip && partition == 0 => drop(world.flush(ms(20))),
            10 if flip => drop(world.check_health(&TOPICS, ms(20))),
            10 if cluster.view.topics.contains_key(topic) => {
                cluster
                    .log(topic, partition as u32)
                    .append_foreign(Stamp::NONE, 0);
            }
            10 => {}
            // A search relies on the topic's id to show that the log is the same.
            11 | 12 if cluster.release < Release::V3_3 && is_search_likely => {}
            11 | 12 => {
                world.network.drop_stragglers();
                match kind == 11 && flip {
                    true => cluster.delete_topic(topic),
                    false => cluster.create_topic(topic, 1 + partition),
                }
            }
            13 if flip => drop(cluster.denied.insert(topic.into())),
            13 => {
                let error = Error::new(ErrorKind::Authentication, "the login was refused");
                cluster.broker(broker).rejection = Some(error);
            }
            // A spool refuses another cluster's id, and without topic ids nothing else shows it.
            14 if flip && world.spool.is_none() => {
                let id = format!("{}+", cluster.id);
                world.format_cluster(&id);
            }
            14 if cluster.release >= Release::V3_3 => {
                let id = cluster.id.clone();
                world.format_cluster(&id);
            }
            _ => cluster.max_message_bytes = if flip { 120 } else { usize::MAX },
        }
    }

    /// Has the brokers forget producers, or lose records that would have shown a batch's fate,
    /// within what the sequencer's model assumes.
    fn erode(&mut self) {
        let world = &mut self.world;
        let has_backlog = world.spool.as_ref().is_some_and(|it| !it.is_idle());
        world.network.has_late_landing &= has_backlog || world.ledger.unresolved > 0;
        let kind = world.faults.rng.u8(..4);
        if world.network.has_late_landing || (kind == 0 && has_backlog) {
            return;
        }
        world.trace(format_args!("erosion {kind}"));
        world.network.drop_stragglers();
        let records = &world.ledger.records;
        let oldest = (records.iter().position(|it| it.result.is_none())).unwrap_or(records.len());
        for log in world.cluster.logs.values_mut() {
            // One that has failed may still be in flight.
            let is_done = |id| id < oldest && matches!(world.ledger.result(id), Some(Ok(_)));
            let is_settled = |value: &&Vec<u8>| value.is_empty() || is_done(id_of(value));
            match kind {
                _ if self.is_gentle => {}
                0 => log.delete_records(log.values.iter().take_while(is_settled).count() as i64),
                1 => log.compact(),
                _ => {}
            }
        }
        world.expire_producers();
    }

    pub fn repair(&mut self) {
        let cluster = &mut self.world.cluster;
        for broker in &mut cluster.edit().brokers {
            (broker.is_up, broker.reads, broker.serves, broker.replies) = (true, true, true, true);
            (broker.rejection, broker.leads_to) = (None, None);
        }
        cluster.move_leaders(None, Some(0));
        cluster.denied.clear();
        for topic in TOPICS {
            if !cluster.view.topics.contains_key(topic) {
                cluster.create_topic(topic, 2);
            }
        }
    }

    /// Stops the faults, and waits for every result.
    pub fn heal(&mut self) {
        self.world.trace(format_args!("the faults stop"));
        self.repair();
        let world = &mut self.world;
        world.faults.stop();
        world.record_age_ms = 0;
        world.run_until(secs(121), |world| world.ledger.unresolved == 0);
        // Long enough for whatever is still delayed or silent to end.
        world.run_for(secs(3));
        world.cluster.max_message_bytes = usize::MAX;
    }

    /// A healthy cluster must take records for every partition again. With `acks=0` or few retries
    /// the first may be spent on finding out what has changed.
    fn check_recovery(&mut self) -> Result<(), String> {
        let world = &mut self.world;
        let is_patient =
            world.client.config.delivery_timeout > secs(1) && world.client.config.retries > 2;
        let spare_rounds = if is_patient && world.client.config.acks != Acks::None {
            // With no ids, a topic that was created again shows only by a batch that it refuses.
            usize::from(!self.is_gentle && world.cluster.release < Release::V3_3)
        } else {
            3
        };
        for topic in TOPICS {
            let count = world.cluster.view.topics[topic].leaders.len() as u32;
            for round in 0.. {
                if world.client.config.stops_on_failure && !world.resume(topic, secs(1)) {
                    return Err("stuck: a resume has not ended".into());
                }
                world.want(topic, count);
                let knows_all = |world: &World<A>| {
                    let writer = world.client.writers.get(topic);
                    writer.is_some_and(|writer| writer.partition_count() >= count)
                };
                if !world.run_until(secs(2), knows_all) {
                    return Err(format!(
                        "stuck: {}",
                        world.client.sender.why_unknown(topic, "max.block.ms")
                    ));
                }
                let mut failure = None;
                for partition in 0..count {
                    let id = (world.try_send(topic, Some(partition), 8, true))
                        .map_err(|error| format!("stuck: {error}"))?;
                    world.run_until(secs(6), |world| world.ledger.result(id).is_some());
                    if !matches!(world.ledger.result(id), Some(Ok(_))) {
                        failure = Some(format!(
                            "stuck: record {id} got {:?} from a healthy cluster",
                            world.ledger.result(id)
                        ));
                    }
                }
                match failure {
                    None => break,
                    Some(failure) if round == spare_rounds => return Err(failure),
                    Some(_) => world.run_for(ms(500)),
                }
            }
        }
        (world.check_health(&TOPICS, secs(3))).map_err(|error| format!("unhealthy: {error}"))
    }

    fn check_results(&self) -> Result<(), String> {
        let World {
            client,
            ledger,
            network,
            faults,
            ..
        } = &self.world;
        // A batch that is with a compressor expires when it returns.
        let limit = client.config.delivery_timeout + faults.latency * 2;
        for (id, sent) in ledger.records.iter().enumerate() {
            match &sent.result {
                Some((at, _)) if *at > sent.accepted_at + limit => {
                    return Err(format!(
                        "late: record {id} took {:?}",
                        *at - sent.accepted_at
                    ));
                }
                Some((_, Err(error))) if self.must_deliver_all() => {
                    return Err(format!("needless: record {id} failed with {error:?}"));
                }
                _ => {}
            }
        }
        let is_bounded = client.config.acks != Acks::None && !client.config.fills_long_links;
        if is_bounded && network.deepest_pipeline > client.config.max_in_flight_per_connection {
            return Err(format!("{} requests in flight", network.deepest_pipeline));
        }
        Ok(())
    }

    pub fn play(&mut self) -> Result<(), String> {
        self.storm(40);
        if !self.is_gentle && self.world.faults.rng.u8(..8) == 0 {
            // In the thick of it.
            let limit = self.world.faults.pick(&[ms(0), ms(10), ms(500)]);
            self.world.close(limit);
            self.repair();
            return self.world.close_and_check().and(self.check_results());
        }
        self.heal();
        let recovery = self.check_recovery();
        self.world.close_and_check()?;
        self.check_results().and(recovery)
    }
}
