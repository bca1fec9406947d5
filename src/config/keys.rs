//! Every key of the Java client and of librdkafka, and what becomes of it here.

/// What becomes of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Use {
    /// Sets the setting of this name.
    Sets(&'static str),
    /// Cannot matter here.
    PassedOver,
    /// Asks for something missing, unless its value is blank or `harmless`.
    Refused {
        harmless: &'static [&'static str],
        reason: &'static str,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Key {
    pub(super) name: &'static str,
    pub(super) usage: Use,
    /// The Java client has no such key, so the settings were written for librdkafka.
    pub(super) librdkafka_only: bool,
}

/// Finds a key by its exact name.
pub(super) fn find(name: &str) -> Option<Key> {
    let exact = |name: &str| all().find(|key| key.name == name);
    // librdkafka takes a topic's settings with this prefix too.
    let of_topic = || {
        let key = exact(name.strip_prefix("topic.")?)?;
        Some(Key {
            librdkafka_only: true,
            ..key
        })
    };
    let in_family = || families().find(|family| name.starts_with(family.name));
    exact(name).or_else(of_topic).or_else(in_family)
}

/// The known key that an unknown one was most likely meant to be.
pub(super) fn closest(unknown: &str) -> Option<&'static str> {
    if unknown.len() > 100 {
        return None;
    }
    // Undoes the spelling of environment variables, YAML and JSON.
    let unknown = unknown
        .trim_matches(['"', '\''])
        .to_ascii_lowercase()
        .replace(['_', '-', ' '], ".");
    let names = || all().map(|key| key.name);
    let misspelt = names()
        .map(|name| (strsim::osa_distance(&unknown, name), name))
        .filter(|(distance, name)| *distance <= (name.len() / 4).clamp(1, 4))
        .min_by_key(|(distance, _)| *distance);
    let prefixed = || {
        let has_prefix = |name: &&str| {
            unknown
                .strip_suffix(name)
                .is_some_and(|rest| rest.ends_with('.'))
        };
        names().filter(has_prefix).max_by_key(|name| name.len())
    };
    let cut_short = || {
        names().find(|name| {
            name.strip_prefix(&unknown)
                .is_some_and(|rest| rest.starts_with('.'))
        })
    };
    misspelt
        .map(|(_, name)| name)
        .or_else(prefixed)
        .or_else(cut_short)
}

/// All keys with a name of their own, the ones that set something first.
pub(super) fn all() -> impl Iterator<Item = Key> {
    let key = |librdkafka_only, name, usage| Key {
        name,
        usage,
        librdkafka_only,
    };
    let listed = move |librdkafka_only, names: &'static str, usage: Option<Use>| {
        names
            .split_whitespace()
            .map(move |name| key(librdkafka_only, name, usage.unwrap_or(Use::Sets(name))))
    };
    let refused = REFUSED.iter().flat_map(move |&(names, harmless, reason)| {
        listed(false, names, Some(Use::Refused { harmless, reason }))
    });
    let librdkafka_refused =
        LIBRDKAFKA_REFUSED
            .iter()
            .flat_map(move |&(names, harmless, reason)| {
                listed(true, names, Some(Use::Refused { harmless, reason }))
            });
    listed(false, SETTINGS, None)
        .chain(listed(true, LIBRDKAFKA_SETTINGS, None))
        .chain(
            LIBRDKAFKA_ALIASES
                .iter()
                .map(move |&(name, main)| key(true, name, Use::Sets(main))),
        )
        .chain(listed(false, PASSED_OVER, Some(Use::PassedOver)))
        .chain(listed(true, LIBRDKAFKA_PASSED_OVER, Some(Use::PassedOver)))
        .chain(refused)
        .chain(librdkafka_refused)
}

/// Prefixes that stand for all the keys that start with them.
fn families() -> impl Iterator<Item = Key> {
    let key = |name, usage| Key {
        name,
        usage,
        librdkafka_only: false,
    };
    let refused = |reason| Use::Refused {
        harmless: &[],
        reason,
    };
    PASSED_OVER_FAMILIES
        .split_whitespace()
        .map(move |name| key(name, Use::PassedOver))
        .chain([
            key("sasl.oauthbearer.assertion.", refused(NO_OIDC)),
            key("sasl.oauthbearer.client.", refused(NO_OIDC)),
        ])
}

/// Java's names, and this crate's own.
const SETTINGS: &str = "
    bootstrap.servers client.id acks enable.idempotence retries
    max.in.flight.requests.per.connection max.in.flight.batches.per.partition
    batch.size linger.ms buffer.memory max.block.ms max.request.size
    request.timeout.ms delivery.timeout.ms retry.backoff.ms retry.backoff.max.ms
    reconnect.backoff.ms reconnect.backoff.max.ms connections.max.idle.ms
    socket.connection.setup.timeout.ms socket.connection.setup.timeout.max.ms
    send.buffer.bytes receive.buffer.bytes
    metadata.max.age.ms metadata.max.idle.ms allow.auto.create.topics
    metadata.recovery.strategy metadata.recovery.rebootstrap.trigger.ms
    compression.type compression.threads
    compression.gzip.level compression.lz4.level compression.zstd.level
    partitioner.class partitioner.ignore.keys partitioner.pinned.partitions
    security.protocol ssl.enabled.protocols ssl.endpoint.identification.algorithm
    ssl.truststore.location ssl.truststore.certificates
    ssl.keystore.location ssl.keystore.certificate.chain ssl.keystore.key
    sasl.mechanism sasl.jaas.config sasl.oauthbearer.token.endpoint.url
    spool.dir spool.sync spool.max.bytes spool.segment.bytes spool.sendfile";

/// librdkafka's settings that have no exact twin in Java.
const LIBRDKAFKA_SETTINGS: &str = "
    partitioner compression.level topic.metadata.refresh.interval.ms
    ssl.certificate.location ssl.key.location sasl.username sasl.password";

const LIBRDKAFKA_ALIASES: &[(&str, &str)] = &[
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
    ("ssl.ca.location", "ssl.truststore.location"),
    ("ssl.ca.pem", "ssl.truststore.certificates"),
    ("ssl.certificate.pem", "ssl.keystore.certificate.chain"),
    ("ssl.key.pem", "ssl.keystore.key"),
    ("sasl.mechanisms", "sasl.mechanism"),
];

/// In order: the consumer's and the admin client's; the JVM's; tuning that has no counterpart;
/// passwords of stores, which PEM does not need; and what only matters beside a refused key.
const PASSED_OVER: &str = "
    auto.commit.interval.ms auto.offset.reset check.crcs default.api.timeout.ms enable.auto.commit
    exclude.internal.topics fetch.max.bytes fetch.max.wait.ms fetch.min.bytes group.id
    group.instance.id group.protocol group.remote.assignor heartbeat.interval.ms isolation.level
    internal.leave.group.on.close internal.throw.on.fetch.stable.offset.unsupported
    key.deserializer value.deserializer specific.avro.reader max.partition.fetch.bytes
    max.poll.interval.ms max.poll.records partition.assignment.strategy session.timeout.ms
    share.acknowledgement.mode share.acquire.mode bootstrap.controllers application.id

    key.serializer value.serializer auto.register.schemas use.latest.version
    auto.include.jmx.reporter enable.metrics.push metric.reporters metrics.num.samples
    metrics.recording.level metrics.sample.window.ms ssl.keymanager.algorithm
    ssl.trustmanager.algorithm ssl.secure.random.implementation

    bootstrap.resolve.timeout.ms buffer.memory.allocation.strategy client.dns.lookup client.rack
    metadata.cluster.check.enable partitioner.adaptive.partitioning.enable
    partitioner.availability.timeout.ms partitioner.rack.aware

    ssl.key.password ssl.keystore.password ssl.truststore.password

    transaction.timeout.ms
    sasl.kerberos.kinit.cmd sasl.kerberos.min.time.before.relogin sasl.kerberos.service.name
    sasl.kerberos.ticket.renew.jitter sasl.kerberos.ticket.renew.window.factor
    sasl.login.connect.timeout.ms sasl.login.read.timeout.ms sasl.login.refresh.buffer.seconds
    sasl.login.refresh.min.period.seconds sasl.login.refresh.window.factor
    sasl.login.refresh.window.jitter sasl.login.retry.backoff.max.ms sasl.login.retry.backoff.ms
    sasl.oauthbearer.allow.unverified.audience sasl.oauthbearer.allow.unverified.issuer
    sasl.oauthbearer.assertion.algorithm sasl.oauthbearer.assertion.claim.exp.seconds
    sasl.oauthbearer.assertion.claim.jti.include sasl.oauthbearer.assertion.claim.nbf.seconds
    sasl.oauthbearer.clock.skew.seconds sasl.oauthbearer.expected.audience
    sasl.oauthbearer.expected.issuer sasl.oauthbearer.header.urlencode
    sasl.oauthbearer.jwks.endpoint.refresh.ms sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms
    sasl.oauthbearer.jwks.endpoint.retry.backoff.ms sasl.oauthbearer.jwks.endpoint.url
    sasl.oauthbearer.jwt.validator.class sasl.oauthbearer.scope.claim.name
    sasl.oauthbearer.sub.claim.name";

/// Schema Registry's, which vendors put in the same file.
const PASSED_OVER_FAMILIES: &str = "schema.registry. basic.auth. bearer.auth.";

/// In order: the consumer's; logging; and tuning that has no counterpart.
const LIBRDKAFKA_PASSED_OVER: &str = "
    auto.commit.enable consume.callback.max.messages coordinator.query.interval.ms
    enable.auto.offset.store enable.partition.eof fetch.error.backoff.ms fetch.message.max.bytes
    fetch.queue.backoff.ms fetch.wait.max.ms group.protocol.type offset.store.method
    offset.store.path offset.store.sync.interval.ms queued.max.messages.kbytes queued.min.messages

    debug enabled_events log.connection.close log.queue log.thread.name log_level
    statistics.interval.ms delivery.report.only.error produce.offset.report

    api.version.fallback.ms api.version.request api.version.request.timeout.ms
    batch.num.messages broker.address.family broker.address.ttl broker.version.fallback
    builtin.features enable.random.seed internal.termination.signal message.copy.max.bytes
    queue.buffering.backpressure.threshold queue.buffering.max.messages receive.message.max.bytes
    reconnect.backoff.jitter.ms socket.blocking.max.ms socket.keepalive.enable socket.max.fails
    socket.nagle.disable socket.timeout.ms sticky.partitioning.linger.ms
    topic.metadata.propagation.max.ms topic.metadata.refresh.fast.cnt
    topic.metadata.refresh.fast.interval.ms topic.metadata.refresh.sparse";

pub(super) const NO_GSSAPI: &str = "Kerberos (GSSAPI) is not supported; the mechanisms are \
    PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER";
pub(super) const NO_OIDC: &str = "batchwright does not fetch or make OAuth tokens; get them in a \
    callback given to ConfigBuilder::sasl_oauthbearer, or name a file that holds one with \
    sasl.oauthbearer.token.endpoint.url=file:///path";
pub(super) const NO_IAM: &str = "AWS_MSK_IAM is not supported; use SCRAM, or OAUTHBEARER with a \
    signed IAM token from a callback given to ConfigBuilder::sasl_oauthbearer";
const NO_TRANSACTIONS: &str = "transactions are not supported";
const NO_PLUGINS: &str = "Java classes and C plug-ins cannot be loaded";
const NO_TLS_TUNING: &str = "TLS is by rustls, whose ciphers and providers cannot be chosen here";

/// Keys, their harmless values, and why any other value is refused.
type Refusals = &'static [(&'static str, &'static [&'static str], &'static str)];

const REFUSED: Refusals = &[
    ("transactional.id", &[], NO_TRANSACTIONS),
    (
        "transaction.two.phase.commit.enable",
        &["false"],
        NO_TRANSACTIONS,
    ),
    (
        "interceptor.classes config.providers sasl.login.class ssl.engine.factory.class",
        &[],
        NO_PLUGINS,
    ),
    (
        "sasl.client.callback.handler.class",
        &[],
        "Java classes cannot be loaded; for AWS IAM or another source of tokens, use OAUTHBEARER \
         with a callback given to ConfigBuilder::sasl_oauthbearer",
    ),
    (
        "sasl.login.callback.handler.class sasl.oauthbearer.jwt.retriever.class",
        &[
            "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler",
            "org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerLoginCallbackHandler",
            "org.apache.kafka.common.security.oauthbearer.DefaultJwtRetriever",
            "org.apache.kafka.common.security.oauthbearer.FileJwtRetriever",
        ],
        NO_OIDC,
    ),
    ("sasl.oauthbearer.scope", &[], NO_OIDC),
    (
        "security.providers ssl.provider ssl.cipher.suites",
        &[],
        NO_TLS_TUNING,
    ),
    (
        "ssl.protocol",
        &["TLS", "TLSv1.2", "TLSv1.3"],
        "only TLSv1.2 and TLSv1.3 are supported",
    ),
    // A store is recognised by its contents, as files named and declared JKS are often PKCS12.
    (
        "ssl.truststore.type ssl.keystore.type",
        &["PEM", "JKS", "JCEKS", "PKCS12"],
        "certificates and keys must be PEM",
    ),
];

const LIBRDKAFKA_REFUSED: Refusals = &[
    ("enable.gapless.guarantee", &["false"], "a failed batch does not stop the producer here"),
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
    (
        "enable.ssl.certificate.verification",
        &["true"],
        "certificates are always verified; trust the broker's with ssl.ca.location, and if it \
         names another host set ssl.endpoint.identification.algorithm=none",
    ),
    ("ssl.crl.location", &[], "revocation lists are not checked"),
    ("ssl.ca.certificate.stores", &["Root"], "only the system's roots or PEM certificates can be trusted"),
    ("ssl.curves.list ssl.sigalgs.list ssl.providers ssl.engine.location", &[], NO_TLS_TUNING),
    ("ssl.engine.id", &["dynamic"], NO_TLS_TUNING),
    ("sasl.kerberos.keytab sasl.kerberos.principal", &[], NO_GSSAPI),
    ("sasl.oauthbearer.method", &["default"], NO_OIDC),
    ("enable.sasl.oauthbearer.unsecure.jwt", &["false"], NO_OIDC),
    ("sasl.oauthbearer.metadata.authentication.type", &["none"], NO_OIDC),
    (
        "https.ca.location https.ca.pem sasl.oauthbearer.config sasl.oauthbearer.extensions
         sasl.oauthbearer.grant.type",
        &[],
        NO_OIDC,
    ),
];
