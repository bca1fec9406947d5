//! Defaults give way to what the user set, and explicit contradictions are refused by name.

use std::time::{Duration, Instant};

use super::*;
use crate::config::Acks;
use crate::partitioner::{Partitioner, Partitioning};
use crate::record::Record;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[test]
fn contradictions_name_both_sides() {
    for (one, other) in [
        ("enable.idempotence=true", "acks=1"),
        ("enable.idempotence=true", "request.required.acks=0"),
        ("enable.idempotence=true", "retries=0"),
        (
            "enable.idempotence=true",
            "max.in.flight.requests.per.connection=6",
        ),
        (
            "max.in.flight.batches.per.partition=3",
            "max.in.flight.requests.per.connection=2",
        ),
        ("delivery.timeout.ms=100", "linger.ms=100"),
        ("partitioner.ignore.keys=true", "partitioner=jump"),
        ("spool.segment.bytes=2000000", "spool.max.bytes=1000000"),
    ] {
        refused(with(&format!("{one}\n{other}")), &[one, other]);
    }
}

#[test]
fn idempotence_gives_way_only_to_weaker_acks_or_no_retries() {
    let delivery = |lines| {
        let config = built(lines);
        (
            config.idempotent,
            config.max_in_flight_per_connection,
            config.max_in_flight_per_partition,
        )
    };
    assert_eq!(delivery(""), (true, 5, 5));
    assert_eq!(delivery("max.in.flight=2"), (true, 2, 2));
    assert_eq!(delivery("max.in.flight=1000000"), (true, 5, 5));
    assert_eq!(delivery("acks=1"), (false, 5, 1));
    assert_eq!(delivery("retries=0\nmax.in.flight=9"), (false, 9, 1));
    assert_eq!(
        delivery("enable.idempotence=false\nmax.in.flight.batches.per.partition=8"),
        (false, 8, 8)
    );
}

#[test]
fn default_sizes_move_to_fit() {
    let sizes = |lines| {
        let config = built(lines);
        (
            config.batch_size,
            config.max_request_size,
            config.buffer_memory,
        )
    };
    assert_eq!(sizes("buffer.memory=4096"), (1024, 4096, 4096));
    assert_eq!(sizes("queue.buffering.max.kbytes=4"), (1024, 4096, 4096));
    assert_eq!(sizes("max.request.size=1000"), (1000, 1000, 32 << 20));
    assert_eq!(
        sizes("batch.size=50000000"),
        (50_000_000, 50_000_000, 50_000_000)
    );
    assert_eq!(sizes("batch.size=0").0, 1);
    assert_eq!(sizes("batch.size=1000000\nmessage.max.bytes=1000").0, 1000);
    assert_eq!(sizes("batch.size=2000\nmax.request.size=1000").0, 1000);
    assert_eq!(sizes("batch.size=9000\nbuffer.memory=4096").0, 1024);
}

#[test]
fn default_times_move_to_fit() {
    let times = |lines| {
        let config = built(lines);
        (
            config.linger,
            config.request_timeout,
            config.delivery_timeout,
        )
    };
    assert_eq!(
        times("delivery.timeout.ms=1000"),
        (ms(5), ms(995), ms(1000))
    );
    assert_eq!(times("delivery.timeout.ms=4"), (ms(2), ms(2), ms(4)));
    assert_eq!(
        times("linger.ms=200000"),
        (ms(200_000), ms(30_000), ms(230_000))
    );
    assert_eq!(built("retry.backoff.ms=5000").retry_backoff.max, ms(5000));
    assert_eq!(
        built("retry.backoff.max.ms=10").retry_backoff.initial,
        ms(10)
    );
}

#[test]
fn a_first_backoff_above_the_longest_gives_way() {
    let config = built(
        "retry.backoff.ms=20\nretry.backoff.max.ms=10\nreconnect.backoff.ms=9\nreconnect.backoff.max.ms=8",
    );
    let (retry, reconnect) = (config.retry_backoff, config.reconnect_backoff);
    assert_eq!((retry.initial, retry.max), (ms(10), ms(10)));
    assert_eq!((reconnect.initial, reconnect.max), (ms(8), ms(8)));
}

#[test]
fn librdkafkas_timeout_bounds_the_wait_of_a_send() {
    for (lines, max_block) in [
        ("message.timeout.ms=5000", 5000),
        ("topic.message.timeout.ms=5000", 5000),
        ("message.timeout.ms=5000\nmax.block.ms=9000", 9000),
        ("message.timeout.ms=300000", 60_000),
        ("message.timeout.ms=0", 60_000),
        ("delivery.timeout.ms=5000", 60_000),
    ] {
        assert_eq!(built(lines).max_block, ms(max_block), "{lines}");
    }
}

#[test]
fn an_in_flight_limit_that_order_holds_back_gets_a_warning() {
    let slow = "enable.idempotence=false\nmax.in.flight.requests.per.connection=1000";
    let config = built(slow);
    let [warning] = config.warnings() else {
        panic!("{config:?}");
    };
    assert!(warning.contains("raise max.in.flight.batches.per.partition"));
    for quiet in [
        with(slow).set("max.in.flight.batches.per.partition", "1"),
        with(slow).max_in_flight(1),
        with("max.in.flight.requests.per.connection=1000"),
        with("acks=1"),
    ] {
        assert!(quiet.build().unwrap().warnings().is_empty());
    }
}

#[test]
fn timeouts_that_librdkafka_accepts_are_valid() {
    let config =
        built("message.timeout.ms=5000\nrequest.timeout.ms=30000\nqueue.buffering.max.ms=0.5");
    assert_eq!(
        (config.delivery_timeout, config.request_timeout),
        (ms(5000), ms(30_000))
    );
    assert_eq!(config.linger, Duration::from_micros(500));

    let off = built(
        "message.timeout.ms=0\nconnections.max.idle.ms=0\ntopic.metadata.refresh.interval.ms=-1",
    );
    let year = Duration::from_secs(365 * 86_400);
    assert!(off.delivery_timeout > year && off.metadata_max_age > year);
    assert_eq!(off.connection_max_idle, None);
}

#[test]
fn endless_times_can_be_added_to_an_instant() {
    let endless = Duration::MAX;
    let builder = with("max.block.ms=9223372036854775807")
        .linger(endless)
        .request_timeout(endless);
    let config = builder.build().unwrap();
    assert!(config.linger < config.delivery_timeout);
    assert!(
        Instant::now()
            .checked_add(config.max_block + config.delivery_timeout)
            .is_some()
    );
}

#[test]
fn a_bad_value_is_quoted_under_the_name_that_was_used() {
    for line in [
        "linger.ms=-1",
        "linger.ms=nan",
        "queue.buffering.max.ms=5s",
        "request.timeout.ms=0",
        "batch.size=16K",
        "buffer.memory=1,000,000",
        "acks=2",
        "enable.idempotence=maybe",
        "compression.codec=brotli",
        "partitioner=fnv1a",
        "partitioner.class=com.example.Mine",
        "partitioner.pinned.partitions=orders",
        "partitioner.pinned.partitions=orders:0",
        "security.protocol=TLS",
    ] {
        refused(with(line), &[line]);
    }
    refused(with("partitioner=murmur2"), &["murmur2_random"]);
    refused(
        with("partitioner.pinned.partitions=a:1,a:2"),
        &["two different counts"],
    );
    refused(with("spool.max.bytes=100000000"), &["spool.dir"]);
    refused(with("").client_id("x".repeat(40_000)), &["client.id"]);
}

#[test]
fn typed_calls_and_names_are_the_same_settings() {
    let typed = with("")
        .client_id("me")
        .acks(Acks::Leader)
        .idempotence(false)
        .max_in_flight(7)
        .batch_size(1000)
        .linger(Duration::from_micros(1500))
        .buffer_memory(9000)
        .max_block(ms(1))
        .max_request_size(2000)
        .request_timeout(ms(2))
        .delivery_timeout(ms(3))
        .retries(4)
        .retry_backoff(ms(5), ms(6))
        .metadata_max_age(ms(7))
        .compression_threads(9)
        .partitioning(Partitioning::Jump)
        .pin_partitions("orders", 12)
        .pin_partitions("clicks", 6);
    let named = with(
        "client.id=me\nacks=1\nenable.idempotence=false\nmax.in.flight=7\nbatch.size=1000\nlinger.ms=1.5
         buffer.memory=9000\nmax.block.ms=1\nmax.request.size=2000\nrequest.timeout.ms=2
         delivery.timeout.ms=3\nretries=4\nretry.backoff.ms=5\nretry.backoff.max.ms=6
         metadata.max.age.ms=7\ncompression.threads=9\npartitioner=jump
         partitioner.pinned.partitions=orders:12, clicks:6",
    );
    assert_eq!(shown(typed.clone()), shown(named));
    let config = typed.build().unwrap();
    assert_eq!(
        (config.acks, config.linger),
        (Acks::Leader, Duration::from_micros(1500))
    );
    assert_eq!(config.pinned_partitions["orders"], 12);
}

#[test]
fn the_last_call_wins() {
    assert_eq!(
        with("linger.ms=1").linger(ms(2)).build().unwrap().linger,
        ms(2)
    );
    assert_eq!(
        with("linger.ms=1\nqueue.buffering.max.ms=3")
            .build()
            .unwrap()
            .linger,
        ms(3)
    );
    assert_eq!(
        shown(with("linger.ms=oops").set("linger.ms", "")),
        shown(with(""))
    );
    let chosen = |builder: ConfigBuilder| format!("{:?}", builder.build().unwrap().partitioning);
    assert_eq!(
        chosen(with("partitioner=random").partitioning(Partitioning::Jump)),
        "jump"
    );
    assert_eq!(
        chosen(
            with("")
                .partitioning(Partitioning::Jump)
                .set("partitioner", "random")
        ),
        "random"
    );
}

#[test]
fn librdkafka_names_need_a_partitioner_for_keyed_records() {
    for line in [
        "queue.buffering.max.ms=5",
        "enable.partition.eof=true",
        "topic.acks=all",
    ] {
        let config = built(line);
        let refusal = config.check_keyed_records().unwrap_err().to_string();
        assert!(config.warnings().contains(&refusal));
        assert!(
            refusal.contains("partitioner=consistent_random"),
            "{refusal}"
        );
        assert!(refusal.contains("partitioner=murmur2_random"), "{refusal}");
    }
    for lines in [
        "linger.ms=5\ncompression.type=none\ngroup.id=g",
        "queue.buffering.max.ms=5\npartitioner=consistent_random",
        "queue.buffering.max.ms=5\npartitioner.ignore.keys=true",
    ] {
        assert_eq!(built(lines).keyed_records_refused, None, "{lines}");
    }

    struct First;
    impl Partitioner for First {
        fn partition(&self, _: &str, _: &Record<'_>, _: u32) -> Option<u32> {
            Some(0)
        }
    }
    let custom = with("queue.buffering.max.ms=5")
        .partitioner(First)
        .build()
        .unwrap();
    assert_eq!(custom.keyed_records_refused, None);
    assert_eq!(
        custom.partitioning.route("t", &Record::new("v"), 9),
        Some(0)
    );
}

#[test]
fn what_is_not_built_in_names_its_feature() {
    let login =
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=u\nsasl.password=p";
    let oidc = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.client.id=i
        sasl.oauthbearer.client.secret=s\nsasl.oauthbearer.token.endpoint.url=http://localhost/token";
    let iam = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=AWS_MSK_IAM";
    for (lines, feature, built_in) in [
        ("compression.type=gzip", "`gzip`", cfg!(feature = "gzip")),
        (
            "compression.type=snappy",
            "`snappy`",
            cfg!(feature = "snappy"),
        ),
        ("compression.type=lz4", "`lz4`", cfg!(feature = "lz4")),
        ("compression.type=zstd", "`zstd`", cfg!(feature = "zstd")),
        ("security.protocol=SSL", "`tls`", cfg!(feature = "tls")),
        (login, "`sasl`", cfg!(feature = "sasl")),
        (oidc, "`oidc`", cfg!(feature = "oidc")),
        (iam, "`aws-iam`", cfg!(feature = "aws-iam")),
        (
            "security.protocol=SASL_PLAINTEXT",
            "`kerberos`",
            cfg!(feature = "kerberos"),
        ),
        ("spool.dir=somewhere", "`spool`", cfg!(feature = "spool")),
    ] {
        if built_in {
            assert_ne!(shown(with(lines)), shown(with("")));
        } else {
            refused(with(lines), &[feature, "feature"]);
        }
    }
}

#[test]
#[cfg(all(feature = "gzip", feature = "zstd"))]
fn a_level_belongs_to_its_codec() {
    use crate::record::{Codec, Compression};
    let level = |lines| built(lines).compression.level;
    assert_eq!(
        level("compression.type=zstd\ncompression.gzip.level=1\ncompression.zstd.level=-1"),
        Some(-1)
    );
    assert_eq!(level("compression.codec=zstd\ncompression.level=-1"), None);
    assert_eq!(
        level("compression.codec=gzip\ncompression.level=2"),
        Some(2)
    );
    assert_eq!(
        level("compression.codec=gzip\ncompression.level=12"),
        Some(9)
    );
    refused(
        with("compression.type=gzip\ncompression.gzip.level=10"),
        &["compression.gzip.level=10"],
    );

    let fast = Compression {
        codec: Codec::Zstd,
        level: Some(1),
    };
    assert_eq!(
        with("").compression(fast).build().unwrap().compression,
        fast
    );
}

#[test]
#[cfg(all(unix, feature = "spool"))]
fn spool_settings_keep_any_path() {
    use crate::config::SpoolSync;
    use std::os::unix::ffi::OsStrExt;
    let dir = std::path::Path::new(std::ffi::OsStr::from_bytes(b"caf\xe9 #1"));
    let builder = with("")
        .spool_dir(dir)
        .spool_max_bytes(8 << 20)
        .spool_sync(SpoolSync::Always);
    let spool = builder.build().unwrap().spool.unwrap();
    assert_eq!((spool.dir.as_path(), spool.sync), (dir, SpoolSync::Always));
    assert!(spool.segment_bytes <= 1 << 20);
    assert_eq!(
        built("spool.dir=d\nspool.sync=250").spool.unwrap().sync,
        SpoolSync::Interval(ms(250))
    );
}

#[test]
fn transactions_need_idempotence_and_no_spool() {
    for (other, words) in [
        ("enable.idempotence=false", "enable.idempotence=false"),
        ("request.required.acks=1", "request.required.acks=1"),
        ("retries=0", "retries=0"),
        ("stop.on.failure=true", "stop.on.failure=true"),
        ("spool.dir=somewhere", "spool.dir: a spool takes records"),
    ] {
        refused(
            with(other).transactional_id("t"),
            &["transactional.id", words],
        );
    }
    for timeout in ["0", "2147483648"] {
        let builder = with("transactional.id=t").set("transaction.timeout.ms", timeout);
        refused(builder, &["transaction.timeout.ms"]);
    }
    refused(with("").transactional_id(" "), &["transactional.id"]);
    assert_eq!(built("transactional.id=t").transactional_id(), Some("t"));
    assert_eq!(built("transaction.timeout.ms=0").transactional_id(), None);
}

#[test]
fn a_rack_counts_only_with_rack_awareness_which_needs_one() {
    let rack_of = |builder: ConfigBuilder| builder.build().unwrap().preferred_rack;
    assert_eq!(rack_of(with("client.rack=a")), None);
    for builder in [
        with("client.rack=a\npartitioner.rack.aware=true"),
        with("").prefer_rack("a"),
    ] {
        assert_eq!(rack_of(builder).as_deref(), Some("a"));
    }
    for lines in [
        "partitioner.rack.aware=true",
        "partitioner.rack.aware=true\nclient.rack=",
    ] {
        refused(with(lines), &["needs client.rack"]);
    }
}
