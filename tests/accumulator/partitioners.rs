//! Keys go where other clients would put them.

use std::sync::Arc;

use batchwright::Record;
use batchwright::partitioner::{Partitioner, Partitioning};

const HASHING: [Partitioning; 3] = [
    Partitioning::Murmur2Random,
    Partitioning::ConsistentRandom,
    Partitioning::Jump,
];

/// For the keys `f1`, `f1 cc`, `f1 cc a7` and so on, the partition out of 199,999 according to
/// Kafka 4.4's `Utils.murmur2`, `java.util.zip.CRC32`, and Guava's `Hashing.consistentHash` of that
/// murmur2. The high bytes would show a sign extension, and the lengths cover every tail.
const ANSWERS: [[u32; 3]; 12] = [
    [118_781, 125_408, 184_690],
    [163_502, 52_431, 129_298],
    [97_283, 148_157, 130_775],
    [105_122, 62_264, 16_982],
    [59_576, 85_961, 84_894],
    [185_656, 180_045, 49_706],
    [59_398, 12_126, 134_324],
    [124_327, 107_296, 190_576],
    [93_841, 165_428, 166_637],
    [181_815, 194_022, 121_944],
    [112_085, 191_915, 40_419],
    [134_963, 184_271, 143_728],
];

fn route(partitioning: &Partitioning, key: Option<&[u8]>, count: u32) -> Option<u32> {
    let record = Record {
        key,
        ..Record::default()
    };
    partitioning.route("events", &record, count)
}

#[test]
fn hashes_agree_with_the_java_libraries() {
    let mut key = Vec::new();
    for answers in ANSWERS {
        key.push(key.last().map_or(0xf1, |last: &u8| last.wrapping_sub(37)));
        let found = HASHING.map(|partitioning| route(&partitioning, Some(&key), 199_999));
        assert_eq!(found, answers.map(Some), "{key:x?}");
    }
}

#[test]
fn a_null_key_goes_anywhere_and_an_empty_one_only_under_librdkafkas_rule() {
    let routes = |key| HASHING.map(|partitioning| route(&partitioning, key, 199_999));
    assert_eq!(routes(None), [None; 3]);
    assert_eq!(routes(Some(b"")), [Some(48_059), None, Some(142_850)]);
    assert_eq!(route(&Partitioning::IgnoreKeys, Some(b"key"), 7), None);
}

#[test]
fn the_share_of_keys_moved_is_as_predicted() {
    for partitioning in HASHING {
        for (old, new) in [(4, 8), (6, 7), (12, 18), (5, 5)] {
            let mut moved = 0;
            for key in 0..10_000 {
                let key = format!("customer-{key}");
                let [from, to] = [old, new].map(|n| route(&partitioning, Some(key.as_bytes()), n));
                moved += u32::from(from != to);
                if let Partitioning::Jump = partitioning {
                    assert!(from == to || to >= Some(old), "between old partitions");
                }
            }
            let predicted = partitioning.share_of_keys_moved(old, new).unwrap();
            let error = f64::from(moved) / 10_000.0 - predicted;
            assert!(error.abs() < 0.02, "{partitioning:?} {old} {new}: {error}");
        }
    }
}

#[test]
fn a_records_own_partition_overrides_even_a_custom_partitioner() {
    struct Last;
    impl Partitioner for Last {
        fn partition(&self, topic: &str, _: &Record<'_>, count: u32) -> Option<u32> {
            (topic == "events").then_some(count - 1)
        }
    }
    let custom = Partitioning::Custom(Arc::new(Last));
    assert_eq!(route(&custom, None, 7), Some(6));
    for partitioning in HASHING.into_iter().chain([custom]) {
        let record = Record::new("x").key("key").partition(2);
        assert_eq!(partitioning.route("events", &record, 7), Some(2));
    }
}
