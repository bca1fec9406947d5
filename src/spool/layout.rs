//! The names of the files in a spool directory. All paths are relative to it.

use std::io;
use std::path::{Path, PathBuf};

use super::PartitionKey;
use super::disk::Disk;

pub(super) const ROOT: &str = "";
pub(super) const LOCK: &str = "lock";
pub(super) const FORMAT: &str = "format";
pub(super) const CLUSTER_ID: &str = "cluster-id";
/// For even and for odd generations: the file that is synced, and its copy.
pub(super) const JOURNALS: [[&str; 2]; 2] = [
    ["journal-0", "journal-0-copy"],
    ["journal-1", "journal-1-copy"],
];
pub(super) const FORMAT_1_JOURNAL: &str = "journal";
pub(super) const RESERVE: &str = "reserve";
pub(super) const SET_ASIDE: &str = "set-aside";

/// With the longest topic name, this makes the 255 bytes that file systems allow.
pub(super) const TOPIC_SUFFIX: &str = ".topic";
const MAX_TOPIC_LEN: usize = 249;

/// Kafka's rule for names, which leaves no way to name another directory.
pub(super) fn is_topic(name: &str) -> bool {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    (1..=MAX_TOPIC_LEN).contains(&name.len()) && name.bytes().all(is_legal)
}

/// `orders.topic/3`, or for the topic `Orders`, `orders.topic/3-1`.
///
/// Some file systems ignore case, and escapes would make long names too long. So the name is in
/// lower case, and a hex digit for every four characters says which of them are capitals.
pub(super) fn partition_dir(key: &PartitionKey) -> PathBuf {
    assert!(is_topic(&key.topic), "checked before a queue is made");
    let capitals: String = (key.topic.as_bytes().chunks(4))
        .map(|four| {
            four.iter()
                .rev()
                .fold(0, |bits, it| bits << 1 | u32::from(it.is_ascii_uppercase()))
        })
        .filter_map(|bits| char::from_digit(bits, 16))
        .collect();
    let partition = match capitals.trim_end_matches('0') {
        "" => key.partition.to_string(),
        capitals => format!("{}-{capitals}", key.partition),
    };
    [key.topic.to_ascii_lowercase() + TOPIC_SUFFIX, partition]
        .iter()
        .collect()
}

fn parse_partition_dir(topic_dir: &str, partition_dir_name: &str) -> Option<PartitionKey> {
    let name = topic_dir
        .strip_suffix(TOPIC_SUFFIX)
        .filter(|it| is_topic(it))?;
    let (partition, capitals) =
        (partition_dir_name.split_once('-')).unwrap_or((partition_dir_name, ""));
    let is_capital = |at: usize| {
        let digit = capitals.as_bytes().get(at / 4);
        digit
            .and_then(|it| char::from(*it).to_digit(16))
            .is_some_and(|bits| bits >> (at % 4) & 1 == 1)
    };
    let topic: String = (name.char_indices())
        .map(|(at, it)| {
            if is_capital(at) {
                it.to_ascii_uppercase()
            } else {
                it
            }
        })
        .collect();
    let key = PartitionKey {
        topic: topic.into(),
        partition: partition.parse().ok()?,
    };
    (partition_dir(&key) == Path::new(topic_dir).join(partition_dir_name)).then_some(key)
}

/// The partitions that have a directory under `parent`. Other files are left alone.
pub(super) fn partitions_in(disk: &mut dyn Disk, parent: &str) -> io::Result<Vec<PartitionKey>> {
    let mut keys = Vec::new();
    for topic in disk.list(Path::new(parent))? {
        if topic.is_dir && topic.name.ends_with(TOPIC_SUFFIX) {
            let dirs = disk.list(&Path::new(parent).join(&topic.name))?;
            let dirs = dirs.iter().filter(|entry| entry.is_dir);
            keys.extend(dirs.filter_map(|entry| parse_partition_dir(&topic.name, &entry.name)));
        }
    }
    keys.sort();
    Ok(keys)
}

/// As Kafka names them, which its tools rely on.
pub(super) fn segment_name(base: u64) -> String {
    format!("{base:020}.log")
}

pub(super) fn parse_segment_name(name: &str) -> Option<u64> {
    let base = name.strip_suffix(".log")?.parse::<i64>().ok()?;
    u64::try_from(base)
        .ok()
        .filter(|base| segment_name(*base) == name)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn names_come_back_and_differ_even_where_case_is_ignored() {
        let (lower, upper) = ("x".repeat(249), "X".repeat(249));
        let last_capital = "x".repeat(248) + "X";
        let topics = [
            "orders",
            "Orders",
            "orderS",
            "ORDERS",
            "a-1",
            "...",
            "journal",
            &lower,
            &upper,
            &last_capital,
        ];
        let mut seen = BTreeSet::new();
        for topic in topics {
            let key = PartitionKey {
                topic: topic.into(),
                partition: u32::MAX,
            };
            let dir = partition_dir(&key);
            let parts: Vec<_> = dir.iter().map(|it| it.to_str().unwrap()).collect();
            assert!(parts.iter().all(|part| part.len() <= 255));
            assert_eq!(parse_partition_dir(parts[0], parts[1]), Some(key));
            assert!(seen.insert(parts.join("/").to_lowercase()));
        }
    }

    #[test]
    fn only_the_names_that_the_spool_writes_are_read() {
        for (topic, partition) in [
            ("a", "0"),
            ("A.topic", "0"),
            ("a.topic", "00"),
            ("a.topic", "0-2"),
        ] {
            assert_eq!(parse_partition_dir(topic, partition), None);
        }
        assert_eq!(parse_segment_name("00000000000000000017.log"), Some(17));
        assert_eq!(parse_segment_name("17.log"), None);
    }
}
