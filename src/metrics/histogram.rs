//! How a time is distributed.

use std::fmt;
use std::time::Duration;

/// The upper bounds of the first decade's buckets, in microseconds.
const STEPS: [u64; 6] = [100, 150, 200, 300, 500, 700];
/// Six decades, and one more bucket that ends at 100 s.
const BUCKETS: usize = 6 * STEPS.len() + 1;

const BOUNDS: [Duration; BUCKETS] = {
    let (mut bounds, mut index) = ([Duration::ZERO; BUCKETS], 0);
    while index < BUCKETS {
        let scale = 10_u64.pow((index / STEPS.len()) as u32);
        bounds[index] = Duration::from_micros(STEPS[index % STEPS.len()] * scale);
        index += 1;
    }
    bounds
};

/// Times since the producer was built, counted in buckets that end at 1, 1.5, 2, 3, 5 and 7 times
/// each power of ten, from 100 µs to 100 s.
#[derive(Clone, PartialEq, Eq)]
pub struct Histogram {
    /// The last is for what is past every bound.
    counts: [u64; BUCKETS + 1],
    sum: Duration,
    max: Duration,
}

impl Histogram {
    /// How many times it has counted.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Their sum.
    pub fn sum(&self) -> Duration {
        self.sum
    }

    /// The longest, or zero before the first.
    pub fn max(&self) -> Duration {
        self.max
    }

    /// A time that this share of them, from 0 to 1, did not pass: the end of a bucket, or
    /// [`max`](Self::max) if that is less. `None` before the first, or for any other share.
    pub fn quantile(&self, share: f64) -> Option<Duration> {
        let count = self.count();
        if count == 0 || !(0.0..=1.0).contains(&share) {
            return None;
        }
        let rank = ((share * count as f64).ceil() as u64).max(1);
        let bucket = self.buckets().find(|(_, within)| *within >= rank);
        Some(bucket.map_or(self.max, |(bound, _)| bound.min(self.max)))
    }

    /// Each bound, rising, with the number of times at or below it, as Prometheus's `le` counts
    /// them. Its last bucket, `+Inf`, is [`count`](Self::count).
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> {
        (BOUNDS.into_iter().zip(&self.counts)).scan(0, |within, (bound, count)| {
            *within += count;
            Some((bound, *within))
        })
    }

    pub(crate) fn add(&mut self, time: Duration) {
        self.counts[BOUNDS.partition_point(|bound| *bound < time)] += 1;
        (self.sum, self.max) = (self.sum.saturating_add(time), self.max.max(time));
    }
}

impl Default for Histogram {
    fn default() -> Self {
        Self {
            counts: [0; BUCKETS + 1],
            sum: Duration::ZERO,
            max: Duration::ZERO,
        }
    }
}

impl fmt::Debug for Histogram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Histogram")
            .field("count", &self.count())
            .field("sum", &self.sum)
            .field("max", &self.max)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_and_quantiles_agree_with_the_sorted_times() {
        let (mut rng, mut histogram) = (fastrand::Rng::with_seed(3), Histogram::default());
        assert_eq!(histogram.quantile(0.5), None);
        let random = (0..2000).map(|_| Duration::from_micros(10_f64.powf(rng.f64() * 9.0) as u64));
        let mut times = Vec::from_iter(random.chain(BOUNDS));
        times.iter().for_each(|time| histogram.add(*time));
        times.sort();
        for (bound, within) in histogram.buckets() {
            assert_eq!(within as usize, times.partition_point(|it| *it <= bound));
        }
        for share in [0.3, 0.5, 0.8] {
            let exact = times[(share * times.len() as f64).ceil() as usize - 1];
            assert!((exact..exact * 5 / 3).contains(&histogram.quantile(share).unwrap()));
        }
        assert_eq!(histogram.quantile(1.0), times.last().copied());
        assert_eq!(histogram.sum(), times.iter().sum::<Duration>());
        assert_eq!([1.5, f64::NAN].map(|it| histogram.quantile(it)), [None; 2]);
        assert_eq!(BOUNDS[BUCKETS - 1], Duration::from_secs(100));
    }
}
