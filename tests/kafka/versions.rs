//! An older broker, with which every request has a lower version.

use std::fs::{self, File};

use batchwright::record::Codec;
use batchwright::{Config, Header, Producer, Record};
use testbed::{Cluster, ConsumedRecord, KAFKA_3};

use crate::faults::traffic::Traffic;

#[test]
fn a_3_x_broker_takes_every_codec_and_loses_nothing_in_a_crash() {
    let kafka = Cluster::builder().version(KAFKA_3).start();
    let expected = written_by_java(&kafka);
    for codec in [
        Codec::None,
        Codec::Gzip,
        Codec::Snappy,
        Codec::Lz4,
        Codec::Zstd,
    ] {
        assert_eq!(
            written_by_us(&kafka, codec, &expected),
            expected,
            "{codec:?}"
        );
    }

    let traffic =
        Traffic::with_each_accumulator(&kafka, 4, &Config::new(kafka.bootstrap()).unwrap());
    traffic.iter().for_each(Traffic::wait_for_progress);
    kafka.node(1).kill();
    kafka.node(1).start();
    traffic.iter().for_each(Traffic::wait_for_progress);
    for traffic in traffic {
        traffic.verify();
    }
}

/// Null, empty and compressible fields, from Kafka's console producer.
fn written_by_java(kafka: &Cluster) -> Vec<ConsumedRecord> {
    let topic = kafka.new_topic("java", 3, &[]);
    let input = kafka.dir().join("input");
    let lines = format!(
        "a:1,b:NULL,c:\tkafka\t\nNULL\tkafka\tNULL\nNULL\tkafka\t{}\n",
        "long ".repeat(999)
    );
    fs::write(&input, lines).unwrap();
    let mut producer = kafka.tool("org.apache.kafka.tools.ConsoleProducer");
    producer.args(["--bootstrap-server", &kafka.bootstrap(), "--topic", &topic]);
    for property in ["parse.key=true", "parse.headers=true", "null.marker=NULL"] {
        producer.args(["--reader-property", property]);
    }
    assert!(
        producer
            .stdin(File::open(input).unwrap())
            .status()
            .unwrap()
            .success()
    );

    let records = kafka.read(&topic);
    let lengths: Vec<_> = records
        .iter()
        .map(|r| r.value.as_ref().map(Vec::len))
        .collect();
    assert_eq!(lengths, [Some(0), None, Some(4_995)]);
    let headers = [
        ("a".into(), Some(b"1".into())),
        ("b".into(), None),
        ("c".into(), Some(vec![])),
    ];
    assert_eq!(records[0].headers, headers);
    records
}

fn written_by_us(
    kafka: &Cluster,
    codec: Codec,
    originals: &[ConsumedRecord],
) -> Vec<ConsumedRecord> {
    let topic = kafka.new_topic("ours", 3, &[]);
    let config = Config::builder()
        .bootstrap_servers(kafka.bootstrap())
        .compression(codec);
    let producer = Producer::new(config.build().unwrap()).unwrap();
    for original in originals {
        let headers = original.headers.iter().map(|(name, value)| Header {
            name,
            value: value.as_deref(),
        });
        let (headers, key) = (headers.collect::<Vec<_>>(), original.key.as_ref().unwrap());
        let record = original
            .value
            .as_ref()
            .map_or(Record::tombstone(key), |value| Record::new(value).key(key));
        producer
            .enqueue(
                &topic,
                record.headers(&headers).timestamp(original.timestamp),
            )
            .unwrap();
    }
    producer.flush().unwrap();
    let compressed = producer.metrics().compression_ratio().unwrap() < 0.5;
    assert_eq!(compressed, codec != Codec::None);
    kafka.read(&topic)
}
