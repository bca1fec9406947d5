//! The time for each record, for less than the price of reading a clock.

use std::cell::Cell;
use std::sync::LazyLock;

use crate::time::Now;

/// A reading is used again for this long: far inside a timestamp's millisecond and any linger.
const REUSE_NANOS: u64 = 50_000;

/// Reads the real clocks only when the processor's cycle counter says that the last reading is
/// old. No thread has to run to keep it right, and it follows a step of the wall clock at once.
pub(super) struct Clock {
    counter: quanta::Clock,
    reuse_ticks: u64,
    read_at: u64,
    reading: Now,
}

impl Clock {
    pub fn new() -> Self {
        const SAMPLE_TICKS: u64 = 1 << 20;
        // Making one asks the processor what it can do, which takes microseconds in a virtual machine.
        static COUNTER: LazyLock<quanta::Clock> = LazyLock::new(quanta::Clock::new);
        let counter = COUNTER.clone();
        Self {
            reuse_ticks: REUSE_NANOS * SAMPLE_TICKS
                / counter.delta_as_nanos(0, SAMPLE_TICKS).max(1),
            read_at: counter.raw(),
            reading: Now::read(),
            counter,
        }
    }

    #[inline(always)]
    pub fn now(&mut self) -> &Now {
        let ticks = self.counter.raw();
        // A counter that went back, as on another core, wraps to a large age.
        if ticks.wrapping_sub(self.read_at) >= self.reuse_ticks {
            self.read(ticks);
        }
        &self.reading
    }

    #[cold]
    fn read(&mut self, ticks: u64) {
        thread_local! {
            /// A thread that sends to many topics has many clocks, and one reading serves them all.
            static LATEST: Cell<Option<(u64, Now)>> = const { Cell::new(None) };
        }
        let fresh = (LATEST.get()).filter(|(at, _)| ticks.wrapping_sub(*at) < self.reuse_ticks);
        (self.read_at, self.reading) = fresh.unwrap_or_else(|| (ticks, Now::read()));
        LATEST.set(Some((self.read_at, self.reading)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reading_is_never_more_than_a_millisecond_behind() {
        let mut clock = Clock::new();
        let end = Now::read().unix_ms + 20;
        loop {
            let before = Now::read();
            let reading = *clock.now();
            assert!((before.unix_ms - 1..=Now::read().unix_ms).contains(&reading.unix_ms));
            if before.unix_ms > end {
                break;
            }
        }
    }
}
