//! The keys that are about neither TLS nor SASL.

use std::time::Duration;

use crate::accumulator::AccumulatorKind;
use crate::config::options::{Options, Pins};
use crate::config::table::{Keys, NO_PLUGINS, Table};
use crate::config::text::Text;
use crate::config::{Acks, SecurityProtocol, SpoolSync, invalid};
use crate::error::{Error, Result};
use crate::partitioner::Partitioning;
use crate::record::Codec;

#[rustfmt::skip]
pub(super) const KEYS: Table<Options> = Table {
    java: Keys {
        settings: &[
            ("bootstrap.servers", |o, text| o.bootstrap_servers.read(text, Text::string)),
            ("client.dns.lookup", |o, text| o.canonical_bootstrap.read(text, canonical_bootstrap)),
            ("client.id", |o, text| o.client_id.read(text, Text::string)),
            ("acks", |o, text| o.acks.read(text, acks)),
            ("enable.idempotence", |o, text| o.idempotence.read(text, Text::boolean)),
            ("transactional.id", |o, text| o.transactional_id.read(text, Text::string)),
            ("transaction.timeout.ms", |o, text| o.transaction_timeout.read(text, Text::millis)),
            ("retries", |o, text| o.retries.read(text, Text::count)),
            ("max.in.flight.requests.per.connection", |o, text| o.in_flight_per_connection.read(text, Text::size)),
            ("max.in.flight.batches.per.partition", |o, text| o.in_flight_per_partition.read(text, Text::size)),
            ("accumulator", |o, text| o.accumulator.read(text, accumulator)),
            ("stop.on.failure", |o, text| o.stop_on_failure.read(text, Text::boolean)),
            ("batch.size", |o, text| o.batch_size.read(text, Text::size)),
            ("linger.ms", |o, text| o.linger.read(text, Text::millis)),
            ("buffer.memory", |o, text| o.buffer_memory.read(text, memory)),
            ("max.block.ms", |o, text| o.max_block.read(text, Text::millis)),
            ("max.request.size", |o, text| o.max_request_size.read(text, Text::size)),
            ("request.timeout.ms", |o, text| o.request_timeout.read(text, Text::millis)),
            ("delivery.timeout.ms", |o, text| o.delivery_timeout.read(text, Text::millis_or_off)),
            ("producer.id.expiration.ms", |o, text| o.producer_id_expiration.read(text, Text::millis)),
            ("retry.backoff.ms", |o, text| o.retry_backoff.initial.read(text, Text::millis)),
            ("retry.backoff.max.ms", |o, text| o.retry_backoff.max.read(text, Text::millis)),
            ("reconnect.backoff.ms", |o, text| o.reconnect_backoff.initial.read(text, Text::millis)),
            ("reconnect.backoff.max.ms", |o, text| o.reconnect_backoff.max.read(text, Text::millis)),
            ("connections.max.idle.ms", |o, text| o.connection_max_idle.read(text, Text::millis_or_off)),
            ("socket.connection.setup.timeout.ms", |o, text| o.connection_setup_timeout.initial.read(text, Text::millis)),
            ("socket.connection.setup.timeout.max.ms", |o, text| o.connection_setup_timeout.max.read(text, Text::millis)),
            ("send.buffer.bytes", |o, text| o.send_buffer_bytes.read(text, Text::integer)),
            ("receive.buffer.bytes", |o, text| o.receive_buffer_bytes.read(text, Text::integer)),
            ("metadata.max.age.ms", |o, text| o.metadata_max_age.read(text, Text::millis)),
            ("metadata.max.idle.ms", |o, text| o.metadata_max_idle.read(text, Text::millis)),
            ("allow.auto.create.topics", |o, text| o.allow_auto_create_topics.read(text, Text::boolean)),
            ("metadata.recovery.strategy", |o, text| o.rebootstrap.read(text, rebootstrap)),
            ("metadata.recovery.rebootstrap.trigger.ms", |o, text| o.rebootstrap_after.read(text, Text::millis_or_off)),
            ("compression.type", |o, text| o.compression.codec.read(text, codec)),
            ("compression.threads", |o, text| o.compression.threads.read(text, Text::size)),
            ("compression.gzip.level", |o, text| o.compression.gzip_level.read(text, Text::integer)),
            ("compression.lz4.level", |o, text| o.compression.lz4_level.read(text, Text::integer)),
            ("compression.zstd.level", |o, text| o.compression.zstd_level.read(text, Text::integer)),
            ("partitioner.class", |o, text| o.partitioning.class.read(text, partitioner_class)),
            ("partitioner.ignore.keys", |o, text| o.partitioning.ignore_keys.read(text, Text::boolean)),
            ("partitioner.rack.aware", |o, text| o.partitioning.is_rack_aware.read(text, Text::boolean)),
            ("client.rack", |o, text| o.partitioning.rack.read(text, Text::string)),
            ("partitioner.pinned.partitions", replace_pins),
            ("security.protocol", |o, text| o.security_protocol.read(text, protocol)),
            ("spool.dir", |o, text| o.spool.dir.read(text, |text| Ok(text.exact().into()))),
            ("spool.sync", |o, text| o.spool.sync.read(text, spool_sync)),
            ("spool.max.bytes", |o, text| o.spool.max_bytes.read(text, Text::count)),
            ("spool.segment.bytes", |o, text| o.spool.segment_bytes.read(text, Text::count)),
            ("spool.sendfile", |o, text| o.spool.sendfile.read(text, Text::boolean)),
        ],
        passed_over: PASSED_OVER,
        ignored: &[
            ("partitioner.availability.timeout.ms", &["0"], AVOIDS_SLOW_BROKERS),
            ("partitioner.adaptive.partitioning.enable", &["true"], AVOIDS_SLOW_BROKERS),
            ("metadata.cluster.check.enable", &["true"], "only metadata.recovery.strategy=none turns off the check for misrouted connections"),
        ],
        refused: &[
            ("transaction.two.phase.commit.enable", &["false"], "two-phase commit is not supported"),
            ("interceptor.classes", &[], NO_PLUGINS),
        ],
    },
    librdkafka: Keys {
        settings: &[
            ("partitioner", |o, text| o.partitioning.named.read(text, partitioner)),
            ("compression.level", |o, text| o.compression.level.read(text, Text::integer)),
            ("topic.metadata.refresh.interval.ms", |o, text| o.metadata_refresh_interval.read(text, Text::millis_or_off)),
        ],
        passed_over: LIBRDKAFKA_PASSED_OVER,
        ignored: &[
            ("batch.num.messages", &["10000"], "a batch is limited only in bytes, by batch.size"),
            ("queue.buffering.max.messages", &["100000"], "the queue is limited only in bytes, by buffer.memory"),
            ("sticky.partitioning.linger.ms", &["10"], "records without a key move to another partition a batch at a time"),
            ("socket.timeout.ms", &["60000"], "a request waits for request.timeout.ms"),
            ("broker.address.family", &["any"], "every address of a broker is tried, IPv4 and IPv6"),
        ],
        refused: &[
            ("enable.gapless.guarantee", &["false"], "stop.on.failure=true stops a partition at its first failure instead"),
            ("queuing.strategy", &["fifo"], "records are always sent oldest first"),
            ("topic.blacklist", &[], "topics cannot be hidden from the producer"),
            ("plugin.library.paths interceptors", &[], NO_PLUGINS),
            (
                "background_event_cb closesocket_cb connect_cb consume_cb default_topic_conf dr_cb dr_msg_cb
                 error_cb log_cb msg_order_cmp oauthbearer_token_refresh_cb offset_commit_cb opaque open_cb
                 partitioner_cb rebalance_cb resolve_cb socket_cb ssl.certificate.verify_cb ssl_ca
                 ssl_certificate ssl_engine_callback_data ssl_key stats_cb throttle_cb",
                &[],
                "this is a C pointer in librdkafka, which text cannot set",
            ),
        ],
    },
    aliases: &[
        ("metadata.broker.list", "bootstrap.servers"),
        ("request.required.acks", "acks"),
        ("message.send.max.retries", "retries"),
        ("max.in.flight", "max.in.flight.requests.per.connection"),
        ("queue.buffering.max.ms", "linger.ms"),
        ("queue.buffering.max.kbytes", "buffer.memory"),
        ("message.max.bytes", "max.request.size"),
        ("message.timeout.ms", "delivery.timeout.ms"),
        ("socket.send.buffer.bytes", "send.buffer.bytes"),
        ("socket.receive.buffer.bytes", "receive.buffer.bytes"),
        ("compression.codec", "compression.type"),
    ],
};

/// In order: the JVM's; and tuning that has no counterpart.
const PASSED_OVER: &str = "
    key.serializer value.serializer
    auto.include.jmx.reporter enable.metrics.push metric.reporters metrics.num.samples
    metrics.recording.level metrics.sample.window.ms

    bootstrap.resolve.timeout.ms buffer.memory.allocation.strategy";

const AVOIDS_SLOW_BROKERS: &str =
    "records without a key always pass over the partitions that still have records waiting";

/// In order: logging; and tuning that has no counterpart.
const LIBRDKAFKA_PASSED_OVER: &str = "
    debug enabled_events log.connection.close log.queue log.thread.name log_level
    statistics.interval.ms delivery.report.only.error produce.offset.report

    api.version.fallback.ms api.version.request api.version.request.timeout.ms
    broker.address.ttl broker.version.fallback
    builtin.features enable.random.seed internal.termination.signal message.copy.max.bytes
    queue.buffering.backpressure.threshold receive.message.max.bytes
    reconnect.backoff.jitter.ms socket.blocking.max.ms socket.keepalive.enable socket.max.fails
    socket.nagle.disable
    topic.metadata.propagation.max.ms topic.metadata.refresh.fast.cnt
    topic.metadata.refresh.fast.interval.ms topic.metadata.refresh.sparse";

fn accumulator(text: &Text) -> Result<AccumulatorKind> {
    text.choice(&Vec::from_iter(
        AccumulatorKind::ALL.iter().map(|kind| (kind.name(), *kind)),
    ))
}

fn acks(text: &Text) -> Result<Acks> {
    text.choice(&[
        ("all", Acks::All),
        ("-1", Acks::All),
        ("1", Acks::Leader),
        ("0", Acks::None),
    ])
}

fn canonical_bootstrap(text: &Text) -> Result<bool> {
    text.choice(&[
        ("use_all_dns_ips", false),
        ("resolve_canonical_bootstrap_servers_only", true),
        // Kafka 2's, which tried the first address alone.
        ("default", false),
    ])
}

fn memory(text: &Text) -> Result<usize> {
    let unit = if text.key == "queue.buffering.max.kbytes" {
        1024
    } else {
        1
    };
    Ok(text.size()?.saturating_mul(unit))
}

fn rebootstrap(text: &Text) -> Result<bool> {
    text.choice(&[("rebootstrap", true), ("none", false)])
}

fn codec(text: &Text) -> Result<Codec> {
    // A topic's setting in librdkafka, which leaves the choice to the client's.
    if text.is("inherit") {
        return Ok(Codec::None);
    }
    text.choice(&[
        ("none", Codec::None),
        ("gzip", Codec::Gzip),
        ("snappy", Codec::Snappy),
        ("lz4", Codec::Lz4),
        ("zstd", Codec::Zstd),
    ])
}

fn partitioner(text: &Text) -> Result<Partitioning> {
    match text.word() {
        name @ ("consistent" | "murmur2") => Err(invalid(format!(
            "partitioner={name}, which puts all records without a key in one partition, is not \
             supported; partitioner={name}_random puts keys in the same partitions"
        ))),
        "fnv1a" | "fnv1a_random" => Err(not_built_in(text)),
        _ => text.choice(&[
            ("murmur2_random", Partitioning::Murmur2Random),
            ("consistent_random", Partitioning::ConsistentRandom),
            ("jump", Partitioning::Jump),
            ("random", Partitioning::IgnoreKeys),
        ]),
    }
}

fn partitioner_class(text: &Text) -> Result<Partitioning> {
    match text
        .word()
        .strip_prefix("org.apache.kafka.clients.producer.")
    {
        Some("internals.DefaultPartitioner") => Ok(Partitioning::Murmur2Random),
        // Both spread records evenly whatever their keys. Here that is done a batch at a time.
        Some("UniformStickyPartitioner" | "RoundRobinPartitioner") => Ok(Partitioning::IgnoreKeys),
        _ => Err(not_built_in(text)),
    }
}

fn not_built_in(text: &Text) -> Error {
    invalid(format!(
        "{text} is not built in; implement the Partitioner trait and give it to ConfigBuilder::partitioner"
    ))
}

fn replace_pins(options: &mut Options, text: &Text) {
    options.partitioning.pinned.read(text, pins);
    if !text.is_expansion() {
        options.partitioning.added_pins.clear();
    }
}

fn pins(text: &Text) -> Result<Pins> {
    let pin = |entry: &str| {
        let (topic, count) = entry.split_once(':')?;
        Some((topic.trim().to_owned(), count.trim().parse().ok()?))
    };
    let entries = text
        .word()
        .split(',')
        .filter(|entry| !entry.trim().is_empty());
    let pins: Option<_> = entries.map(pin).collect();
    pins.ok_or_else(|| text.expected("topic:count pairs, such as orders:12,clicks:6"))
}

fn protocol(text: &Text) -> Result<SecurityProtocol> {
    text.choice(&SecurityProtocol::ALL.map(|protocol| (protocol.name(), protocol)))
}

fn spool_sync(text: &Text) -> Result<SpoolSync> {
    match text.millis() {
        Ok(Duration::ZERO) => Ok(SpoolSync::Always),
        Ok(time) => Ok(SpoolSync::Interval(time)),
        Err(_) if text.is("always") => Ok(SpoolSync::Always),
        Err(_) => Err(text.expected("`always`, or milliseconds")),
    }
}
