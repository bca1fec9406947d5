//! Which partition a record goes to.

use std::fmt;
use std::sync::Arc;

use crate::record::Record;

/// Chooses partitions for records that name none.
///
/// It runs inside a send, or on the producer's I/O thread for a record that was sent before its
/// topic was known. It may call the producer. On that thread it is treated as a callback is: a
/// panic fails its record, and a call that would wait for deliveries returns an error instead.
///
/// So it must not block. Do any look-up before the send, and answer from a cache, as the
/// `key_directory` example does.
pub trait Partitioner: Send + Sync + 'static {
    /// A partition below `partition_count`, or `None` for whichever one batches best.
    fn partition(&self, topic: &str, record: &Record<'_>, partition_count: u32) -> Option<u32>;

    /// Whether it may know of partitions that this producer has not seen yet, as one that shares a
    /// store with other producers does. A choice past `partition_count` then makes the send wait for
    /// fresh metadata, as a record that names such a partition does. Otherwise it is refused at once.
    fn may_know_newer_partitions(&self) -> bool {
        false
    }
}

/// A partitioner: one of the built-in key hashes, or your own.
///
/// ```
/// use batchwright::{Record, partitioner::Partitioning};
///
/// let java = Partitioning::default();
/// assert_eq!(java.route("orders", &Record::new("v").key("kafka"), 7), Some(3));
/// assert_eq!(java.route("orders", &Record::new("v"), 7), None);
/// ```
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum Partitioning {
    /// The Java client's choice: murmur2 of the key. Only a null key goes anywhere.
    #[default]
    Murmur2Random,
    /// librdkafka's default: CRC-32 of the key. Null and empty keys go anywhere.
    ConsistentRandom,
    /// Jump consistent hashing of the key's murmur2: added partitions take keys from the old
    /// ones, and no key moves between old ones. Only a null key goes anywhere.
    Jump,
    /// Keys are not looked at; every record goes anywhere.
    IgnoreKeys,
    /// Your own.
    Custom(Arc<dyn Partitioner>),
}

impl Partitioning {
    /// The record's own partition if it names one, else this partitioner's choice. `None` leaves
    /// the choice to the accumulator's writer, which sticks to one batch at a time.
    ///
    /// # Panics
    /// If a key is hashed over zero partitions.
    #[inline(always)]
    pub fn route(&self, topic: &str, record: &Record<'_>, partition_count: u32) -> Option<u32> {
        if record.partition.is_some() {
            return record.partition;
        }
        match self {
            Self::Murmur2Random => Some(remainder(
                murmur2(record.key?) & 0x7fff_ffff,
                partition_count,
            )),
            Self::ConsistentRandom => {
                let key = record.key.filter(|key| !key.is_empty())?;
                Some(remainder(crc32fast::hash(key), partition_count))
            }
            Self::Jump => Some(jump(murmur2(record.key?).into(), partition_count)),
            Self::IgnoreKeys => None,
            Self::Custom(partitioner) => partitioner.partition(topic, record, partition_count),
        }
    }

    /// The expected share of keys, from 0 to 1, that change partition when the count changes.
    /// `None` for a custom partitioner.
    pub fn share_of_keys_moved(&self, old_count: u32, new_count: u32) -> Option<f64> {
        let staying = match self {
            // A hash keeps its remainder for min(old, new) of every lcm(old, new) values.
            Self::Murmur2Random | Self::ConsistentRandom => gcd(old_count, new_count),
            Self::Jump => old_count.min(new_count),
            Self::IgnoreKeys => return Some(0.0),
            Self::Custom(_) => return None,
        };
        Some(1.0 - f64::from(staying) / f64::from(old_count.max(new_count)))
    }
}

impl fmt::Debug for Partitioning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Murmur2Random => "murmur2_random",
            Self::ConsistentRandom => "consistent_random",
            Self::Jump => "jump",
            Self::IgnoreKeys => "random",
            Self::Custom(_) => "custom",
        })
    }
}

/// All of an append waits for this, and a division takes half as long as hashing a short key.
#[inline(always)]
fn remainder(hash: u32, count: u32) -> u32 {
    match count.is_power_of_two() {
        true => hash & (count - 1),
        false => hash % count,
    }
}

/// Appleby's MurmurHash2 with Kafka's seed. It is here so that it can be inlined.
#[inline(always)]
fn murmur2(key: &[u8]) -> u32 {
    let scramble = |bits: u32| bits.wrapping_mul(0x5bd1_e995);
    let (words, tail) = key.as_chunks();
    let mut hash = 0x9747_b28c ^ key.len() as u32;
    for word in words {
        let word = scramble(u32::from_le_bytes(*word));
        hash = scramble(hash) ^ scramble(word ^ word >> 24);
    }
    hash = match *tail {
        [] => hash,
        [a] => scramble(hash ^ u32::from(a)),
        [a, b] => scramble(hash ^ u32::from_le_bytes([a, b, 0, 0])),
        [a, b, c, ..] => scramble(hash ^ u32::from_le_bytes([a, b, c, 0])),
    };
    hash = scramble(hash ^ hash >> 13);
    hash ^ hash >> 15
}

/// Lamping and Veach's jump hash: the key seeds a generator that says at which partition counts
/// the key moves to the newest partition. Its last move below `count` is its place.
fn jump(mut seed: u64, count: u32) -> u32 {
    let mut place = 0;
    loop {
        seed = seed.wrapping_mul(2_862_933_555_777_941_757).wrapping_add(1);
        let stride = (1u64 << 31) as f64 / ((seed >> 33) + 1) as f64;
        let next = ((f64::from(place) + 1.0) * stride) as u64;
        if next >= u64::from(count) {
            return place;
        }
        place = next as u32;
    }
}

fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}
