//! From what the user set to a [`Config`]: defaults, and the rules between settings.

mod compression;
mod limits;
mod partitioning;
mod protocol;
mod spool;
mod transactions;

use std::time::Duration;

use compression::{compression, compression_threads};
use limits::{backoff, delivery, max_block, sizes, timeouts};
use partitioning::{partitioning, pinned, preferred_rack};

use super::options::Options;
use super::setting::{FOREVER, Setting};
use super::{Config, address, invalid, needs_feature, sasl, text, tls};
use crate::error::{Error, Result};

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(super) fn resolve(options: &Options) -> Result<Config> {
    let listed = bootstrap(&options.bootstrap_servers)?;
    let delivery = delivery(options)?;
    let sizes = sizes(options)?;
    let timeouts = timeouts(options)?;
    let (partitioning, keyed_records_refused) = partitioning(options)?;
    let protocol = protocol::protocol(options, &listed)?;
    let max_idle = options.connection_max_idle.limit()?.unwrap_or(ms(540_000));
    let mut warnings = Vec::from_iter(delivery.warning);
    warnings.extend(keyed_records_refused.iter().map(Error::to_string));
    Ok(Config {
        bootstrap: listed.into_iter().map(|entry| entry.address).collect(),
        canonical_bootstrap: options.canonical_bootstrap.get()?.unwrap_or(false),
        client_id: client_id(&options.client_id)?,
        acks: delivery.acks,
        idempotent: delivery.idempotent,
        producer_id_expiration: (options.producer_id_expiration.time()?).unwrap_or(ms(86_400_000)),
        transactions: transactions::transactions(options)?,
        max_in_flight_per_connection: delivery.per_connection,
        fills_long_links: delivery.fills_long_links,
        max_in_flight_per_partition: delivery.per_partition,
        accumulator: options.accumulator.get()?,
        stops_on_failure: delivery.stops_on_failure,
        batch_size: sizes.batch,
        linger: timeouts.linger,
        buffer_memory: sizes.memory,
        max_block: max_block(options, timeouts.delivery)?,
        max_request_size: sizes.request,
        request_timeout: timeouts.request,
        delivery_timeout: timeouts.delivery,
        retries: delivery.retries,
        retry_backoff: backoff(&options.retry_backoff, Setting::time, ms(100), ms(1000))?,
        reconnect_backoff: backoff(&options.reconnect_backoff, Setting::time, ms(50), ms(1000))?,
        connection_setup_timeout: backoff(
            &options.connection_setup_timeout,
            Setting::positive_time,
            ms(10_000),
            ms(30_000),
        )?,
        connection_max_idle: (max_idle < FOREVER).then_some(max_idle),
        send_buffer_bytes: socket_buffer(&options.send_buffer_bytes)?,
        receive_buffer_bytes: socket_buffer(&options.receive_buffer_bytes)?,
        metadata_max_age: metadata_max_age(options)?,
        metadata_max_idle: options
            .metadata_max_idle
            .positive_time()?
            .unwrap_or(ms(300_000)),
        rebootstrap_after: rebootstrap_after(options)?,
        allow_auto_create_topics: options.allow_auto_create_topics.get()?.unwrap_or(true),
        compression: compression(&options.compression)?,
        compression_threads: compression_threads(&options.compression)?,
        partitioning,
        preferred_rack: preferred_rack(&options.partitioning)?,
        pinned_partitions: pinned(&options.partitioning)?,
        keyed_records_refused,
        tls: protocol
            .has_tls()
            .then(|| tls::resolve(&options.tls))
            .transpose()?,
        sasl: protocol
            .has_sasl()
            .then(|| sasl::resolve(&options.sasl, &mut warnings))
            .transpose()?,
        spool: spool::spool(&options.spool)?,
        warnings,
    })
}

fn bootstrap(list: &Setting<String>) -> Result<Vec<address::Listed<'_>>> {
    let required = || invalid("bootstrap.servers is required: a comma-separated list of host:port");
    let list = list.given()?.ok_or_else(required)?;
    match address::parse_list(text::word(&list.value)) {
        Ok(listed) if listed.is_empty() => Err(required()),
        Ok(listed) => Ok(listed),
        Err(fault) => Err(invalid(format!("{}: {fault}", list.key))),
    }
}

fn client_id(id: &Setting<String>) -> Result<String> {
    match id.given()?.map_or("", |id| id.value.trim()) {
        "" => Ok("batchwright".to_owned()),
        id if i16::try_from(id.len()).is_ok() => Ok(id.to_owned()),
        _ => Err(invalid("client.id is longer than 32767 bytes")),
    }
}

fn socket_buffer(bytes: &Setting<i32>) -> Result<Option<usize>> {
    // Java asks for the system's size with -1, and librdkafka with 0.
    let bytes = bytes.at_least(-1)?;
    Ok(bytes.filter(|&bytes| bytes > 0).map(|bytes| bytes as usize))
}

fn metadata_max_age(options: &Options) -> Result<Duration> {
    // librdkafka has both names: there this one is the refresh, and the other a cache's lifetime.
    match options.metadata_refresh_interval.limit()? {
        Some(interval) => Ok(interval),
        None => Ok(options.metadata_max_age.time()?.unwrap_or(ms(300_000))),
    }
}

fn rebootstrap_after(options: &Options) -> Result<Option<Duration>> {
    let enabled = options.rebootstrap.get()?.unwrap_or(true);
    let after = options.rebootstrap_after.limit()?.unwrap_or(ms(300_000));
    Ok(enabled.then_some(after))
}
