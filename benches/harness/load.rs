//! The work that every row of a comparison is given.

use std::sync::Arc;
use std::time::Duration;

use batchwright::partitioner::Partitioning;
use batchwright::record::HEADER_LEN;
use batchwright::{Header, Record};

use super::schedule::Schedule;

/// The records in one call of [`Call::Run`].
pub const RUN: usize = 16;
pub const KEYS: usize = 1024;
/// These two are the producer's defaults.
pub const LINGER: Duration = Duration::from_millis(5);
const BUDGET: usize = 32 << 20;
/// More than the framing and the headers of any record here.
const FRAMING: usize = 100;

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

/// What the records have beside a value and any key.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Plain,
    /// Three short headers.
    Headers,
    /// Timestamps of their own, in no order, within a minute of one another.
    Timestamps,
    /// Values cut to between a tenth of their size and all of it, and one in sixteen ten times
    /// as long.
    MixedSizes,
}

#[derive(Clone)]
pub struct Load {
    pub threads: usize,
    pub partitions: u32,
    pub call: Call,
    /// The caller's own work for each record, in nanoseconds.
    pub work: u32,
    /// Every thread goes round these. Their number is a multiple of `lap`.
    pub records: Arc<[Record<'static>]>,
    /// Those past this many only fill the last lap.
    pub distinct_records: usize,
    /// Records between two looks at the clock: a multiple of [`RUN`].
    pub lap: usize,
    pub batch_size: usize,
    pub budget: usize,
    /// With one, the drainer has a thread of its own. Otherwise writers take turns to drain full batches.
    pub linger: Option<Duration>,
    /// For latencies. With none, appends go flat out.
    pub schedule: Option<Schedule>,
}

impl Load {
    pub fn new(threads: usize, partitions: u32, call: Call, values: &[&'static [u8]]) -> Self {
        // Enough to reach nearly every partition.
        let keys = KEYS.max(4 * partitions as usize);
        let values = values.iter().cycle().take(values.len().max(keys));
        let mut records = Vec::from_iter(values.map(|value| Record::new(*value)));
        if matches!(call, Call::Keyed | Call::KeyedWithResult) {
            give_keys(&mut records, |index| index % keys);
        }
        Self::of_records(threads, partitions, call, &records)
    }

    pub fn of_records(
        threads: usize,
        partitions: u32,
        call: Call,
        records: &[Record<'static>],
    ) -> Self {
        let mean = mean_value_len(records);
        let lap = ((64 << 10) / (mean + 1))
            .clamp(RUN, 512)
            .next_power_of_two();
        let whole_laps = records.len().next_multiple_of(lap);
        Self {
            threads,
            partitions,
            call,
            work: 0,
            records: records.iter().cycle().take(whole_laps).copied().collect(),
            distinct_records: records.len(),
            lap,
            batch_size: 0,
            budget: 0,
            linger: None,
            schedule: None,
        }
        .with_batches_of_at_least((RUN * mean).next_power_of_two().clamp(16 << 10, 1 << 20))
    }

    /// As in a producer, with its default budget.
    #[must_use]
    pub fn with_drainer(self, linger: Duration) -> Self {
        Self {
            linger: Some(linger),
            budget: BUDGET,
            ..self
        }
    }

    #[must_use]
    pub fn on_schedule(self, schedule: Schedule) -> Self {
        let schedule = Some(schedule);
        Self { schedule, ..self }
    }

    /// The writers, and any drainer.
    pub fn busy_threads(&self) -> usize {
        self.threads + usize::from(self.linger.is_some())
    }

    pub fn mean_value_len(&self) -> usize {
        mean_value_len(&self.records)
    }

    /// By its key, if there is any choice.
    #[inline(always)]
    pub fn partition_of(&self, record: &Record<'_>) -> Option<u32> {
        match self.partitions {
            1 => Some(0),
            partitions => Partitioning::Murmur2Random.route("bench", record, partitions),
        }
    }

    #[must_use]
    pub fn with_batches_of_at_least(self, size: usize) -> Self {
        let batch_size = self.batch_size.max(size);
        Self {
            batch_size,
            // Room for every thread's private batches to be open.
            budget: (4 * self.threads * self.partitions as usize * batch_size).max(BUDGET),
            ..self
        }
    }

    /// No record fits beside another.
    #[must_use]
    pub fn with_a_batch_for_each_record(self) -> Self {
        Self {
            batch_size: 1,
            budget: BUDGET,
            ..self
        }
    }

    #[must_use]
    pub fn with_work(self, work: u32) -> Self {
        Self { work, ..self }
    }

    #[must_use]
    pub fn shaped(self, shape: Shape) -> Self {
        let mut random = fastrand::Rng::with_seed(3);
        let headers = three_headers();
        let reshape = |record: &Record<'static>| match shape {
            Shape::Plain => *record,
            Shape::Headers => record.headers(headers),
            Shape::Timestamps => record.timestamp(1_700_000_000_000 + random.i64(0..60_000)),
            Shape::MixedSizes => {
                let value = record.value.unwrap_or_default();
                let value = match random.u8(0..16) {
                    0 if value.len() < self.batch_size / 20 => value.repeat(10).leak(),
                    _ => &value[..random.usize(value.len() / 10..=value.len())],
                };
                Record {
                    value: Some(value),
                    ..*record
                }
            }
        };
        Self {
            records: self.records.iter().map(reshape).collect(),
            ..self
        }
    }

    /// The buffer that a reference design takes for a batch that starts with `record`.
    pub fn buffer_for(&self, record: &Record<'_>) -> usize {
        let fields = record.key.map_or(0, <[u8]>::len) + record.value.map_or(0, <[u8]>::len);
        self.batch_size.max(HEADER_LEN + FRAMING + fields)
    }
}

fn mean_value_len(records: &[Record<'_>]) -> usize {
    let lens = records.iter().map(|it| it.value.map_or(0, <[u8]>::len));
    lens.sum::<usize>() / records.len()
}

/// Gives each record the 12-byte key that `choose` numbers, below their count, from the record's index.
pub fn give_keys(records: &mut [Record<'static>], mut choose: impl FnMut(usize) -> usize) {
    let keys = String::from_iter((0..records.len()).map(|key| format!("user-{key:07}"))).leak();
    let keys: Vec<_> = keys.as_bytes().chunks(12).collect();
    for (index, record) in records.iter_mut().enumerate() {
        record.key = Some(keys[choose(index)]);
    }
}

fn three_headers() -> &'static [Header<'static>] {
    let headers = [
        ("trace", "7f3a9c21"),
        ("type", "click"),
        ("source", "web-shop-2"),
    ];
    Vec::from(headers.map(|(name, value)| Header::new(name, value))).leak()
}

/// Values of `size` bytes. They overlap, so that they stay in cache as freshly made ones would be.
pub fn values_of(size: usize) -> Vec<&'static [u8]> {
    let mut random = fastrand::Rng::with_seed(1);
    let text: &[u8] = Vec::from_iter((0..size + KEYS).map(|_| random.u8(b' '..=b'~'))).leak();
    (0..KEYS).map(|start| &text[start..start + size]).collect()
}
