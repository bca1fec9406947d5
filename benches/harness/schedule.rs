//! Records that come at set times, and not as fast as they can be appended.

use std::sync::Arc;
use std::time::Duration;

/// When each record is due. It goes round for ever.
#[derive(Clone)]
pub struct Schedule {
    /// In order, from zero.
    times: Arc<[Duration]>,
    period: Duration,
    /// By how much the times are stretched.
    scale: f64,
}

impl Schedule {
    /// One record a second.
    pub fn even() -> Self {
        Self {
            times: [Duration::ZERO].into(),
            period: Duration::from_secs(1),
            scale: 1.0,
        }
    }

    /// `None` if they are all the same. It starts again an average gap after the last.
    pub fn of_times(times: Arc<[Duration]>) -> Option<Self> {
        let last = *times.last().filter(|last| !last.is_zero())?;
        Some(Self {
            period: last.saturating_add(last / (times.len() as u32 - 1)),
            times,
            scale: 1.0,
        })
    }

    /// The same pattern, at this many records a second on average.
    #[must_use]
    pub fn at_rate(self, rate: f64) -> Self {
        let scale = self.times.len() as f64 / self.period.as_secs_f64() / rate;
        Self { scale, ..self }
    }

    pub fn period(&self) -> Duration {
        self.due(self.times.len())
    }

    #[inline]
    pub fn due(&self, number: usize) -> Duration {
        let (turns, at) = (number / self.times.len(), number % self.times.len());
        let seconds = turns as f64 * self.period.as_secs_f64() + self.times[at].as_secs_f64();
        Duration::from_nanos((seconds * self.scale * 1e9) as u64)
    }
}
