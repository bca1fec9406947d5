//! Waits that grow with each failure, and do not line up across producers.

use std::time::Duration;

use crate::config::Backoff;

pub(super) struct Jitter(fastrand::Rng);

impl Jitter {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    /// The wait after this many earlier failures: doubled for each, then varied by a fifth.
    pub fn wait(&mut self, backoff: Backoff, earlier_failures: u32) -> Duration {
        let factor = 0.8 + 0.4 * self.0.f64();
        let wait = doubled(backoff, earlier_failures).mul_f64(factor);
        // Never zero, or a broker that refuses at once would keep the thread spinning.
        wait.min(backoff.max).max(Duration::from_millis(1))
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        self.0.shuffle(items);
    }
}

pub(super) fn doubled(backoff: Backoff, times: u32) -> Duration {
    let factor = 1 << times.min(31);
    backoff.initial.saturating_mul(factor).min(backoff.max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_vary_and_stop_at_the_maximum() {
        let ms = Duration::from_millis;
        let backoff = Backoff {
            initial: ms(100),
            max: ms(1000),
        };
        let mut jitter = Jitter::new(1);
        for (failures, low, high) in [(0, 80, 120), (2, 320, 480), (u32::MAX, 800, 1000)] {
            let waits: Vec<_> = (0..50).map(|_| jitter.wait(backoff, failures)).collect();
            assert!(waits.iter().all(|wait| (ms(low)..=ms(high)).contains(wait)));
            assert!(waits.iter().any(|wait| *wait != waits[0]));
        }
    }
}
