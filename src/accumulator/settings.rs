//! How an accumulator batches.
#![forbid(unsafe_code)]

use std::time::Duration;

use crate::record::MAX_BATCH_LEN;

/// Longer than anyone waits, and short enough to add to any `Instant`.
const MAX_LINGER: Duration = Duration::from_secs(365 * 24 * 3600);

/// How an accumulator batches. Each size shrinks to fit the one above it and the pool.
///
/// ```
/// # use std::time::Duration;
/// let settings = batchwright::accumulator::Settings {
///     linger: Duration::from_millis(20),
///     ..Default::default()
/// };
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// A record whose batch would be larger than this, even alone, is refused. Default 1 MiB.
    pub max_request_size: usize,
    /// The ceiling on a batch's size; only a lone record passes it. Default 256 KiB.
    ///
    /// A batch opens in a buffer sized by the partition's last one, and grows as it fills.
    pub batch_size: usize,
    /// The smallest buffer for a batch. Set it to `batch_size` for one fixed size. Default 256.
    pub min_batch_size: usize,
    /// How long a part-filled batch waits for more records. Default 5 ms.
    pub linger: Duration,
    /// Where keyless records start, modulo the partition count. Default 0. Make it random if many
    /// short-lived processes write to one topic, or they will all favour its first partition.
    pub first_keyless_partition: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_request_size: 1 << 20,
            batch_size: 256 << 10,
            min_batch_size: 256,
            linger: Duration::from_millis(5),
            first_keyless_partition: 0,
        }
    }
}

impl Settings {
    pub(super) fn fitted_to(self, budget: usize) -> Self {
        let max_request_size = self.max_request_size.min(MAX_BATCH_LEN).min(budget);
        let batch_size = self.batch_size.min(max_request_size);
        Self {
            max_request_size,
            batch_size,
            min_batch_size: self.min_batch_size.min(batch_size),
            linger: self.linger.min(MAX_LINGER),
            ..self
        }
    }
}
