//! From what the user set to a [`Config`]: defaults, and the rules between settings.

use std::collections::BTreeMap;
use std::time::Duration;

use super::builder::level_key;
use super::given::{FOREVER, Given, Value};
use super::{Acks, Backoff, Config, ConfigBuilder, SpoolConfig, SpoolSync, address, invalid};
use crate::error::{Error, Result};
use crate::partitioner::Partitioning;
use crate::record::{Codec, Compression, Compressor, MAX_BATCH_LEN};

const DEFAULT_BATCH_SIZE: usize = 256 << 10;
const DEFAULT_MAX_REQUEST_SIZE: usize = 1 << 20;
const DEFAULT_BUFFER_MEMORY: usize = 32 << 20;
const DEFAULT_SPOOL_MAX_BYTES: u64 = 1 << 30;
const DEFAULT_SPOOL_SEGMENT_BYTES: u64 = 16 << 20;

/// A batch's header and a small record must fit the pool and a request.
const MIN_MEMORY: i64 = 128;
/// A broker remembers this many batches of a partition when it looks for duplicates.
const MAX_IDEMPOTENT_IN_FLIGHT: usize = 5;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(super) fn resolve(builder: &ConfigBuilder) -> Result<Config> {
    if !builder.errors.is_empty() {
        let messages: Vec<_> = builder.errors.iter().map(Error::message).collect();
        return Err(invalid(messages.join("\n")));
    }
    let given = &builder.given;
    let listed = bootstrap(given)?;
    let delivery = delivery(given)?;
    let sizes = sizes(given)?;
    let timeouts = timeouts(given)?;
    let time = |name, default| Ok(given.read(name, Value::millis)?.unwrap_or(default));
    let limit = |name, default| {
        Ok(given
            .read(name, Value::millis_or_off)?
            .unwrap_or(Some(default)))
    };
    let (partitioning, keyed_records_refused) = partitioning(builder)?;
    if given.get("security.protocol").is_some() {
        return Err(invalid("security.protocol is not supported"));
    }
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
        max_block: time("max.block.ms", ms(60_000))?,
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
        connection_max_idle: limit("connections.max.idle.ms", ms(540_000))?,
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
        tls: None,
        sasl: None,
        spool: spool(given)?,
    })
}

pub(super) fn needs_feature(what: impl std::fmt::Display, feature: &str) -> Error {
    invalid(format!(
        "{what} needs batchwright's `{feature}` cargo feature, which this build lacks"
    ))
}

fn bootstrap(given: &Given) -> Result<Vec<address::Listed<'_>>> {
    let required = || invalid("bootstrap.servers is required: a comma-separated list of host:port");
    let list = given.get("bootstrap.servers").ok_or_else(required)?;
    match address::parse_list(list.text()) {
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

struct Delivery {
    acks: Acks,
    idempotent: bool,
    retries: u32,
    per_connection: usize,
    per_partition: usize,
}

fn delivery(given: &Given) -> Result<Delivery> {
    const PER_CONNECTION: &str = "max.in.flight.requests.per.connection";
    const PER_PARTITION: &str = "max.in.flight.batches.per.partition";
    let choices = [
        ("all", Acks::All),
        ("-1", Acks::All),
        ("1", Acks::Leader),
        ("0", Acks::None),
    ];
    let acks = given
        .read("acks", |value| value.choice(&choices))?
        .unwrap_or(Acks::All);
    let retries = given.read("retries", |value| value.integer(0..=u32::MAX.into()))?;
    let retries = retries.map_or(i32::MAX as u32, |retries| retries as u32);
    let per_connection = given.read(PER_CONNECTION, |value| value.size(1))?;
    let per_partition = given.read(PER_PARTITION, |value| value.size(1))?;

    let wanted = given.read("enable.idempotence", Value::boolean)?;
    let obstacle = match (acks, retries) {
        (Acks::None | Acks::Leader, _) => given.get("acks").map(|value| (value, "acks=all")),
        (_, 0) => given.get("retries").map(|value| (value, "retries above 0")),
        _ => None,
    };
    if let (Some(true), Some((value, need))) = (wanted, obstacle) {
        return Err(invalid(format!(
            "enable.idempotence=true needs {need}, but {value} is set"
        )));
    }
    let idempotent = wanted.unwrap_or(obstacle.is_none());
    // Unlike acks=1, a high limit does not ask for weaker delivery, so it must not cause it.
    for (name, limit) in [
        (PER_CONNECTION, per_connection),
        (PER_PARTITION, per_partition),
    ] {
        if let Some(value) = given.get(name)
            && idempotent
            && limit > Some(MAX_IDEMPOTENT_IN_FLIGHT)
        {
            return Err(invalid(format!(
                "{value} is more than the {MAX_IDEMPOTENT_IN_FLIGHT} that idempotence allows: \
                 lower it, or set enable.idempotence=false"
            )));
        }
    }
    let per_connection =
        per_connection.unwrap_or(MAX_IDEMPOTENT_IN_FLIGHT.max(per_partition.unwrap_or(0)));
    if let Some(value) = given.get(PER_PARTITION)
        && per_partition > Some(per_connection)
    {
        return Err(invalid(format!(
            "{value} is more than {PER_CONNECTION}={per_connection}"
        )));
    }
    let per_partition = per_partition.unwrap_or(if idempotent { per_connection } else { 1 });
    Ok(Delivery {
        acks,
        idempotent,
        retries,
        per_connection,
        per_partition,
    })
}

struct Sizes {
    batch: usize,
    request: usize,
    memory: usize,
}

/// Keeps batch <= request <= memory. Defaults give way; two explicit sizes must agree.
fn sizes(given: &Given) -> Result<Sizes> {
    let batch = given.read("batch.size", |value| value.size(0))?;
    let request = given.read("max.request.size", |value| value.size(MIN_MEMORY))?;
    let memory = given.read("buffer.memory", |value| match value.key {
        "queue.buffering.max.kbytes" => Ok(value.size(1)?.saturating_mul(1024)),
        _ => value.size(MIN_MEMORY),
    })?;
    for (name, limit) in [("max.request.size", request), ("buffer.memory", memory)] {
        if let (Some(larger), Some(smaller)) = (given.get("batch.size"), given.get(name))
            && batch > limit
        {
            return Err(invalid(format!("{larger} is more than {smaller} allows")));
        }
    }
    // A request limit above the budget is no contradiction: both are ceilings, and the lower holds.
    let asked = batch.max(request).unwrap_or(0).min(MAX_BATCH_LEN);
    let memory = memory
        .unwrap_or(DEFAULT_BUFFER_MEMORY.max(asked))
        .min(isize::MAX as usize);
    let request = request.unwrap_or(DEFAULT_MAX_REQUEST_SIZE.max(asked));
    let request = request.min(memory).min(MAX_BATCH_LEN);
    // A quarter of the budget lets some batches fill while others are in flight.
    let batch = batch
        .unwrap_or(DEFAULT_BATCH_SIZE.min(memory / 4))
        .clamp(1, request);
    Ok(Sizes {
        batch,
        request,
        memory,
    })
}

struct Timeouts {
    linger: Duration,
    request: Duration,
    delivery: Duration,
}

/// Java wants delivery >= linger + request. librdkafka only wants delivery > linger, so that is
/// the rule for explicit values, and defaults move to meet Java's.
fn timeouts(given: &Given) -> Result<Timeouts> {
    let linger = given.read("linger.ms", Value::millis)?;
    let request = given.read("request.timeout.ms", Value::positive_millis)?;
    let request = request.map(|request| request.min(ms(i32::MAX as u64)));
    let Some(limit) = given.get("delivery.timeout.ms") else {
        let (linger, request) = (linger.unwrap_or(ms(5)), request.unwrap_or(ms(30_000)));
        let linger = linger.min(FOREVER - request);
        return Ok(Timeouts {
            linger,
            request,
            delivery: ms(120_000).max(linger + request),
        });
    };
    let delivery = limit.millis_or_off()?.unwrap_or(FOREVER);
    if let Some(value) = given.get("linger.ms")
        && linger >= Some(delivery)
    {
        return Err(invalid(format!("{limit} must be longer than {value}")));
    }
    let linger = linger.unwrap_or(ms(5).min(delivery / 2));
    let request = request.unwrap_or((delivery - linger).clamp(ms(1), ms(30_000)));
    Ok(Timeouts {
        linger,
        request,
        delivery,
    })
}

/// Reads `<prefix>.ms` and `<prefix>.max.ms`.
fn backoff(
    given: &Given,
    prefix: &str,
    parse: fn(&Value) -> Result<Duration>,
    initial: Duration,
    max: Duration,
) -> Result<Backoff> {
    let first = given.get(&format!("{prefix}.ms"));
    let last = given.get(&format!("{prefix}.max.ms"));
    let (initial, max) = match (first.map(parse).transpose()?, last.map(parse).transpose()?) {
        (Some(initial), Some(max)) => (initial, max),
        (Some(initial), None) => (initial, max.max(initial)),
        (None, Some(max)) => (initial.min(max), max),
        (None, None) => (initial, max),
    };
    match (first, last) {
        (Some(first), Some(last)) if initial > max => {
            Err(invalid(format!("{first} is more than {last}")))
        }
        _ => Ok(Backoff { initial, max }),
    }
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
    let after = given.read("metadata.recovery.rebootstrap.trigger.ms", Value::millis)?;
    Ok(enabled
        .unwrap_or(true)
        .then(|| after.unwrap_or(ms(300_000))))
}

pub(super) fn codec_name(codec: Codec) -> &'static str {
    match codec {
        Codec::None => "none",
        Codec::Gzip => "gzip",
        Codec::Snappy => "snappy",
        Codec::Lz4 => "lz4",
        Codec::Zstd => "zstd",
    }
}

fn compression(given: &Given) -> Result<Compression> {
    let Some(chosen) = given
        .get("compression.type")
        .filter(|value| !value.is("inherit"))
    else {
        return Ok(Codec::None.into());
    };
    let codecs = [
        Codec::None,
        Codec::Gzip,
        Codec::Snappy,
        Codec::Lz4,
        Codec::Zstd,
    ];
    let codec = chosen.choice(&codecs.map(|codec| (codec_name(codec), codec)))?;
    let blame = |value: &Value, error: Error| invalid(format!("{value}: {error}"));
    Compressor::new(codec).map_err(|error| blame(chosen, error))?;

    // -1 is the codec's default to librdkafka, and to Java for gzip. It is a real zstd level.
    let Some(own_key) = level_key(codec) else {
        return Ok(codec.into());
    };
    let value = given.get(own_key).or(given.get("compression.level"));
    let Some(value) =
        value.filter(|value| value.key == "compression.zstd.level" || !value.is("-1"))
    else {
        return Ok(codec.into());
    };
    let level = Some(value.integer(i32::MIN.into()..=i32::MAX.into())? as i32);
    let compression = Compression { codec, level };
    Compressor::new(compression).map_err(|error| blame(value, error))?;
    Ok(compression)
}

fn compression_threads(given: &Given) -> Result<usize> {
    let threads = given.read("compression.threads", |value| value.integer(1..=256))?;
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    Ok(threads.map_or_else(|| cores().min(4), |threads| threads as usize))
}

fn partitioning(builder: &ConfigBuilder) -> Result<(Partitioning, Option<Error>)> {
    let given = &builder.given;
    let choices = [
        ("murmur2_random", Partitioning::Murmur2Random),
        ("consistent_random", Partitioning::ConsistentRandom),
        ("jump", Partitioning::Jump),
        ("random", Partitioning::IgnoreKeys),
    ];
    let named = given.read("partitioner", |value| value.choice(&choices))?;
    let chosen = named.or_else(|| builder.partitioning.clone());
    if given.read("partitioner.ignore.keys", Value::boolean)? == Some(true) {
        return match chosen {
            None | Some(Partitioning::IgnoreKeys) => Ok((Partitioning::IgnoreKeys, None)),
            Some(other) => Err(invalid(format!(
                "partitioner.ignore.keys=true contradicts partitioner={other:?}"
            ))),
        };
    }
    let refusal = builder.librdkafka_key.filter(|_| chosen.is_none()).map(|key| {
        invalid(format!(
            "a record with a key needs a partitioner to be named: the settings use {key}, which only \
             librdkafka has, and librdkafka and Java put the same key in different partitions. \
             Add `partitioner=consistent_random` to keep keys where librdkafka puts them, \
             or `partitioner=murmur2_random` to put them where Java does"
        ))
    });
    Ok((chosen.unwrap_or_default(), refusal))
}

fn pinned(value: &Value) -> Result<BTreeMap<String, u32>> {
    let mut pins = BTreeMap::new();
    for entry in value
        .word()
        .split(',')
        .map(str::trim)
        .filter(|entry| !entry.is_empty())
    {
        let pin = entry.split_once(':').and_then(|(topic, count)| {
            let count = count
                .trim()
                .parse::<i32>()
                .ok()
                .filter(|&count| count > 0)?;
            Some((topic.trim(), count as u32))
        });
        let is_topic = |topic: &str| {
            (1..=249).contains(&topic.len())
                && topic
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        };
        let (topic, count) = pin.filter(|(topic, _)| is_topic(topic)).ok_or_else(|| {
            value.expected("topic:count pairs with counts of 1 or more, such as orders:12,clicks:6")
        })?;
        if pins
            .insert(topic.to_owned(), count)
            .is_some_and(|earlier| earlier != count)
        {
            return Err(invalid(format!(
                "{} gives {topic} two different counts",
                value.key
            )));
        }
    }
    Ok(pins)
}

fn spool(given: &Given) -> Result<Option<SpoolConfig>> {
    let sync = given.read("spool.sync", |value| match value.millis() {
        Ok(time) if !time.is_zero() => Ok(SpoolSync::Interval(time)),
        Err(_) if !value.is("always") => Err(value.expected("`always`, or milliseconds")),
        _ => Ok(SpoolSync::Always),
    })?;
    let bytes = |name| given.read(name, |value| Ok(value.integer(1..=i64::MAX)? as u64));
    let (max, segment) = (bytes("spool.max.bytes")?, bytes("spool.segment.bytes")?);
    if let (Some(larger), Some(smaller)) = (
        given.get("spool.segment.bytes"),
        given.get("spool.max.bytes"),
    ) && segment > max
    {
        return Err(invalid(format!("{larger} is more than {smaller}")));
    }
    let Some(dir) = given.get("spool.dir") else {
        // Whoever tunes a spool believes that there is one.
        let names = ["spool.sync", "spool.max.bytes", "spool.segment.bytes"];
        return match names.into_iter().find(|name| given.get(name).is_some()) {
            Some(name) => Err(invalid(format!(
                "{name} is set, but the spool is off without spool.dir"
            ))),
            None => Ok(None),
        };
    };
    if !cfg!(feature = "spool") {
        return Err(needs_feature("spool.dir", "spool"));
    }
    let max_bytes = max.unwrap_or(DEFAULT_SPOOL_MAX_BYTES.max(segment.unwrap_or(0)));
    Ok(Some(SpoolConfig {
        dir: dir.path(),
        sync: sync.unwrap_or(SpoolSync::Interval(ms(100))),
        max_bytes,
        // Space comes back a segment at a time, so a small spool needs small ones.
        segment_bytes: segment.unwrap_or(DEFAULT_SPOOL_SEGMENT_BYTES.min(max_bytes.div_ceil(8))),
    }))
}
