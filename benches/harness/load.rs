//! The work that every row of a comparison is given.

use std::sync::Arc;

use batchwright::Record;
use batchwright::record::HEADER_LEN;

/// The records in one call of [`Call::Run`].
pub const RUN: usize = 16;
pub const KEYS: usize = 1024;
/// More than the framing of any record that has no headers.
const FRAMING: usize = 40;

/// How a thread hands over its records.
#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    /// One a call, to a random partition.
    Single,
    /// Sixteen a call, to a random partition.
    Run,
    /// One a call, to the partition of its key's murmur2.
    Keyed,
    /// As `Keyed`, keeping a handle on each record's result and reading it later.
    KeyedWithResult,
    /// One a call, wherever the design likes.
    Keyless,
}

#[derive(Clone)]
pub struct Load {
    pub threads: usize,
    pub partitions: u32,
    pub call: Call,
    /// Every thread goes round these. Their number is a multiple of `lap`.
    pub records: Arc<[Record<'static>]>,
    /// Records between two looks at the clock: a multiple of [`RUN`].
    pub lap: usize,
    pub batch_size: usize,
    pub budget: usize,
}

impl Load {
    pub fn new(threads: usize, partitions: u32, call: Call, values: &[&'static [u8]]) -> Self {
        let mean = values.iter().map(|value| value.len()).sum::<usize>() / values.len();
        let lap = ((64 << 10) / (mean + 1))
            .clamp(RUN, 512)
            .next_power_of_two();
        let batch_size = (RUN * mean).next_power_of_two().clamp(16 << 10, 1 << 20);
        let mut records: Vec<_> = (values.iter().cycle())
            .take(values.len().max(KEYS).next_multiple_of(lap))
            .map(|value| Record::new(*value))
            .collect();
        if matches!(call, Call::Keyed | Call::KeyedWithResult) {
            give_keys(&mut records, |index| index % KEYS);
        }
        Self {
            threads,
            partitions,
            call,
            records: records.into(),
            lap,
            batch_size,
            // The producer's default, or room for every thread's private batches to be open.
            budget: (4 * threads * partitions as usize * batch_size).max(32 << 20),
        }
    }

    /// The buffer that a reference design takes for a batch that starts with `record`.
    pub fn buffer_for(&self, record: &Record<'_>) -> usize {
        let fields = record.key.map_or(0, <[u8]>::len) + record.value.map_or(0, <[u8]>::len);
        self.batch_size.max(HEADER_LEN + FRAMING + fields)
    }
}

/// Gives each record the 12-byte key that `choose` numbers, below 1,024, from the record's index.
pub fn give_keys(records: &mut [Record<'static>], mut choose: impl FnMut(usize) -> usize) {
    let keys = String::from_iter((0..KEYS).map(|key| format!("user-{key:07}"))).leak();
    let keys: Vec<_> = keys.as_bytes().chunks(12).collect();
    for (index, record) in records.iter_mut().enumerate() {
        record.key = Some(keys[choose(index)]);
    }
}

/// Values of `size` bytes. They overlap, so that they stay in cache as freshly made ones would be.
pub fn values_of(size: usize) -> Vec<&'static [u8]> {
    let mut random = fastrand::Rng::with_seed(1);
    let text: &[u8] = Vec::from_iter((0..size + KEYS).map(|_| random.u8(b' '..=b'~'))).leak();
    (0..KEYS).map(|start| &text[start..start + size]).collect()
}
