//! Every codec, read back by Kafka's Java consumer.

use std::time::Duration;

use batchwright::record::{BatchHeader, Codec, Compression};
use batchwright::{Config, ConfigBuilder, Header, Producer, Record};

const CODECS: [Codec; 4] = [Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];
const KIB: usize = 1024;

fn settings(compression: impl Into<Compression>) -> ConfigBuilder {
    Config::builder()
        .bootstrap_servers(testbed::shared().bootstrap())
        .compression(compression)
}

/// A producer whose batches end only at a flush, or at Kafka's default size limit.
fn hoarding(compression: impl Into<Compression>, topic: &str) -> Producer {
    let config = settings(compression)
        .batch_size(1 << 20)
        .linger(Duration::from_secs(60));
    let producer = Producer::new(config.build().unwrap()).unwrap();
    producer
        .partitions_for(topic, Duration::from_secs(60))
        .unwrap();
    producer
}

fn json(seed: usize, len: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(seed as u64);
    let events = (seed..).map(|id| format!(r#"{{"order":{id},"cents":{}}}"#, rng.u32(..9999)));
    events.flat_map(String::into_bytes).take(len).collect()
}

fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
    bytes
}

/// The headers of partition 0's batches, as the broker stored them.
fn stored_batches(topic: &str) -> Vec<BatchHeader> {
    let files = testbed::shared().segment_files(topic, 0);
    let log: Vec<u8> = files
        .iter()
        .flat_map(|file| std::fs::read(file).unwrap())
        .collect();
    let (mut rest, mut headers) = (&log[..], Vec::new());
    while !rest.is_empty() {
        let len = 12 + u32::from_be_bytes(rest[8..12].try_into().unwrap()) as usize;
        headers.push(BatchHeader::verify(rest.split_off(..len).unwrap()).unwrap());
    }
    headers
}

fn assert_values(topic: &str, expected: &[Vec<u8>]) {
    let read = testbed::shared().read(topic);
    let values = read.iter().map(|record| record.value.as_ref().unwrap());
    assert!(values.eq(expected), "{topic} holds other values");
}

#[test]
fn from_one_tiny_record_to_a_megabyte_and_only_where_it_shrinks() {
    for codec in CODECS {
        let topic = testbed::shared().new_topic(&format!("sizes-{codec}"), 1, &[]);
        // With 11 bytes of record around them, these fall on both sides of each block size.
        let edges = [32 * KIB, 64 * KIB]
            .into_iter()
            .flat_map(|edge| edge - 14..=edge - 10);
        let lengths = edges.chain([300 * KIB, 1024 * KIB - 100]);
        let mut cases: Vec<_> = lengths.map(|len| (json(len, len), codec)).collect();
        cases.extend([
            (b"x".to_vec(), Codec::None),
            (vec![b'x'; 100], codec),
            (noise(300 * KIB), Codec::None),
            // Blocks that do not compress, among blocks that do.
            ([noise(150 * KIB), json(0, 150 * KIB)].concat(), codec),
        ]);

        let producer = hoarding(codec, &topic);
        for (value, _) in &cases {
            producer.enqueue(&topic, Record::new(value)).unwrap();
            producer.flush().unwrap();
        }
        let (values, codecs): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
        assert_values(&topic, &values);
        let stored: Vec<_> = stored_batches(&topic)
            .iter()
            .map(|batch| batch.codec)
            .collect();
        assert_eq!(stored, codecs);
    }
}

#[test]
fn full_batches_at_each_end_of_the_levels() {
    let values: Vec<_> = (0..4000).map(|index| json(index, 1000)).collect();
    for (codec, level) in [
        (Codec::Gzip, Some(1)),
        (Codec::Gzip, Some(9)),
        (Codec::Snappy, None),
        (Codec::Lz4, Some(17)),
        (Codec::Zstd, Some(-5)),
        (Codec::Zstd, Some(9)),
    ] {
        let topic = testbed::shared().new_topic(&format!("full-{codec}"), 1, &[]);
        let producer = hoarding(Compression { codec, level }, &topic);
        for value in &values {
            producer.enqueue(&topic, Record::new(value)).unwrap();
        }
        producer.flush().unwrap();
        assert_values(&topic, &values);
        let stored = stored_batches(&topic);
        assert!(stored.iter().all(|batch| batch.codec == codec));
        assert!(
            stored.iter().any(|batch| batch.record_count > 1000),
            "{stored:?}"
        );
    }
}

#[test]
fn several_workers_keep_each_partitions_order() {
    let kafka = testbed::shared();
    let topic = kafka.new_topic("workers", 3, &[]);
    let config = settings(Codec::Zstd)
        .compression_threads(4)
        .batch_size(4 * KIB);
    let producer = Producer::new(config.build().unwrap()).unwrap();
    // A large batch takes longer than the small ones behind it, so jobs finish out of order.
    let value = |index: usize| {
        json(
            index,
            if index.is_multiple_of(500) {
                200 * KIB
            } else {
                200
            },
        )
    };
    for index in 0..9000 {
        let value = value(index);
        producer
            .enqueue(&topic, Record::new(&value).partition(index as u32 % 3))
            .unwrap();
    }
    producer.flush().unwrap();
    let by_partition = (0..3).flat_map(|first| (first..9000).step_by(3));
    assert_values(&topic, &by_partition.map(value).collect::<Vec<_>>());
}

#[test]
fn null_and_empty_stay_apart_under_each_codec_and_through_a_split() {
    let kafka = testbed::shared();
    let text = json(1, 100);
    let forms = [None, Some(&[][..]), Some(&text[..])];
    let cases: Vec<_> = (0..27)
        .map(|n| [n % 3, n / 3 % 3, n / 9].map(|at| forms[at]))
        .collect();
    // Each record has its own noise, so that no codec gets the whole batch under the limit.
    let ballast: Vec<_> = (0..27).map(|index| noise(100 + index)).collect();
    for codec in CODECS {
        let limit = [("max.message.bytes", "2000")];
        let topic = kafka.new_topic(&format!("nulls-{codec}"), 1, &limit);
        let producer = hoarding(codec, &topic);
        for (&[key, value, header], ballast) in cases.iter().zip(&ballast) {
            let header = Header {
                name: "h",
                value: header,
            };
            let headers = &[header, Header::new("ballast", ballast)];
            let record = Record {
                key,
                value,
                headers,
                ..Record::default()
            };
            producer.enqueue(&topic, record).unwrap();
        }
        producer.flush().unwrap();

        let read = kafka.read(&topic);
        let read = read
            .iter()
            .map(|r| [&r.key, &r.value, &r.headers[0].1].map(Option::as_deref));
        assert_eq!(read.collect::<Vec<_>>(), cases, "{codec}");
        let stored = stored_batches(&topic);
        assert!(stored.len() > 1, "the batch was not split");
        assert!(
            stored.iter().any(|batch| batch.codec == codec),
            "{stored:?}"
        );
    }
}
