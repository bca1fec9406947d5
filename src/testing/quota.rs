//! A limit on bytes a second, measured as Kafka measures it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Kafka averages over ten full samples of a second, even for a client that has only just begun.
const WINDOW: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Quota {
    pub bytes_per_second: Option<u64>,
    /// Oldest first.
    used: VecDeque<(Instant, u64)>,
}

impl Quota {
    /// For how long a client would be throttled if it moved these bytes now.
    pub fn delay_for(&mut self, bytes: usize, now: Instant) -> Duration {
        let Some(rate) = self.bytes_per_second else {
            return Duration::ZERO;
        };
        while self.used.front().is_some_and(|it| it.0 + WINDOW <= now) {
            self.used.pop_front();
        }
        let total = self.used.iter().map(|it| it.1).sum::<u64>() + bytes as u64;
        Duration::from_millis((total * 1000).div_ceil(rate.max(1))).saturating_sub(WINDOW)
    }

    pub fn record(&mut self, bytes: usize, now: Instant) {
        (self.used).extend(self.bytes_per_second.map(|_| (now, bytes as u64)));
    }
}
