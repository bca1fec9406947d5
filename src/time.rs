//! The time, as an argument.

use std::time::{Duration, Instant, SystemTime};

/// A reading of both clocks. Appends take one instead of reading a clock, which would cost more
/// than the append; one reading can serve many records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    /// Starts the linger of a batch. Steps of the wall clock do not move it.
    pub instant: Instant,
    /// The timestamp of records that carry none: milliseconds since the Unix epoch.
    pub unix_ms: i64,
}

impl Now {
    /// Reads the system's clocks.
    pub fn read() -> Self {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            instant: Instant::now(),
            unix_ms: since_epoch.as_millis() as i64,
        }
    }

    /// Both clocks, `elapsed` later.
    #[must_use]
    pub fn after(self, elapsed: Duration) -> Self {
        Self {
            instant: self.instant + elapsed,
            unix_ms: self.unix_ms + elapsed.as_millis() as i64,
        }
    }
}
