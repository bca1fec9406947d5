//! From what the user set to a [`Config`]: defaults, and the rules between settings.

mod compression;
mod limits;
mod partitioning;
mod protocol;
mod sasl;
mod spool;
mod tls;

use std::time::Duration;

pub(super) use compression::level_key;
use compression::{compression, compression_threads};
use limits::{backoff, delivery, sizes, timeouts};
use partitioning::{partitioning, pinned};

use super::given::{FOREVER, Given, Value};
use super::{Config, ConfigBuilder, address, invalid};
use crate::error::{Error, Result};

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(super) fn resolve(builder: &ConfigBuilder) -> Result<Config> {
    let refused = builder
        .refused
        .iter()
        .map(|(key, reason)| format!("{key}: {reason}"));
    let faults: Vec<_> = builder
        .errors
        .iter()
        .map(Error::to_string)
        .chain(refused)
        .collect();
    if !faults.is_empty() {
        return Err(invalid(faults.join("\n")));
    }
    let given = &builder.given;
    let listed = bootstrap(given)?;
    let delivery = delivery(given)?;
    let sizes = sizes(given)?;
    let timeouts = timeouts(given)?;
    let (partitioning, keyed_records_refused) = partitioning(builder)?;
    let protocol = protocol::protocol(builder, &listed)?;
    Ok(Config {
        bootstrap: listed.into_iter().map(|entry| entry.address).collect(),
        client_id: client_id(given)?,
        acks: delivery.acks,
        idempotent: delivery.idempotent,
        max_in_flight_per_connection: delivery.per_connection,
        max_in_flight_per_partition: delivery.per_partition,
        batch_size: sizes.batch,
        linger: timeouts.linger,
        buffer_memory: sizes.memory,
        max_block: given
            .read("max.block.ms", Value::millis)?
            .unwrap_or(ms(60_000)),
        max_request_size: sizes.request,
        request_timeout: timeouts.request,
        delivery_timeout: timeouts.delivery,
        retries: delivery.retries,
        retry_backoff: backoff(given, "retry.backoff", Value::millis, ms(100), ms(1000))?,
        reconnect_backoff: backoff(given, "reconnect.backoff", Value::millis, ms(50), ms(1000))?,
        connection_setup_timeout: backoff(
            given,
            "socket.connection.setup.timeout",
            Value::positive_millis,
            ms(10_000),
            ms(30_000),
        )?,
        connection_max_idle: given
            .read("connections.max.idle.ms", Value::millis_or_off)?
            .unwrap_or(Some(ms(540_000))),
        send_buffer_bytes: socket_buffer(given, "send.buffer.bytes")?,
        receive_buffer_bytes: socket_buffer(given, "receive.buffer.bytes")?,
        metadata_max_age: metadata_max_age(given)?,
        metadata_max_idle: given
            .read("metadata.max.idle.ms", Value::positive_millis)?
            .unwrap_or(ms(300_000)),
        rebootstrap_after: rebootstrap_after(given)?,
        allow_auto_create_topics: given
            .read("allow.auto.create.topics", Value::boolean)?
            .unwrap_or(true),
        compression: compression(given)?,
        compression_threads: compression_threads(given)?,
        partitioning,
        pinned_partitions: given
            .read("partitioner.pinned.partitions", pinned)?
            .unwrap_or_default(),
        keyed_records_refused,
        tls: protocol.has_tls().then(|| tls::tls(given)).transpose()?,
        sasl: protocol
            .has_sasl()
            .then(|| sasl::sasl(builder))
            .transpose()?,
        spool: spool::spool(given)?,
    })
}

fn needs_feature(what: impl std::fmt::Display, feature: &str) -> Error {
    invalid(format!(
        "{what} needs batchwright's cargo {feature}, which this build lacks"
    ))
}

fn bootstrap(given: &Given) -> Result<Vec<address::Listed<'_>>> {
    let required = || invalid("bootstrap.servers is required: a comma-separated list of host:port");
    let list = given.get("bootstrap.servers").ok_or_else(required)?;
    match address::parse_list(list.word()) {
        Ok(listed) if listed.is_empty() => Err(required()),
        Ok(listed) => Ok(listed),
        Err(fault) => Err(invalid(format!("{}: {fault}", list.key))),
    }
}

fn client_id(given: &Given) -> Result<String> {
    let id = given.get("client.id").map_or("batchwright", Value::text);
    if i16::try_from(id.len()).is_err() {
        return Err(invalid("client.id is longer than 32767 bytes"));
    }
    Ok(id.to_owned())
}

fn socket_buffer(given: &Given, name: &str) -> Result<Option<usize>> {
    // Java asks for the system's size with -1, and librdkafka with 0.
    let bytes = given.read(name, |value| value.integer(-1..=i32::MAX.into()))?;
    Ok(bytes.filter(|&bytes| bytes > 0).map(|bytes| bytes as usize))
}

fn metadata_max_age(given: &Given) -> Result<Duration> {
    // librdkafka has both names: there this one is the refresh, and the other a cache's lifetime.
    if let Some(interval) =
        given.read("topic.metadata.refresh.interval.ms", Value::millis_or_off)?
    {
        return Ok(interval.unwrap_or(FOREVER));
    }
    Ok(given
        .read("metadata.max.age.ms", Value::millis)?
        .unwrap_or(ms(300_000)))
}

fn rebootstrap_after(given: &Given) -> Result<Option<Duration>> {
    let choices = [("rebootstrap", true), ("none", false)];
    let enabled = given.read("metadata.recovery.strategy", |value| value.choice(&choices))?;
    let after = given.read("metadata.recovery.rebootstrap.trigger.ms", |value| {
        Ok(value.millis_or_off()?.unwrap_or(FOREVER))
    })?;
    Ok(enabled
        .unwrap_or(true)
        .then(|| after.unwrap_or(ms(300_000))))
}
