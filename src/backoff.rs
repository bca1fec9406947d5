//! How long the loser of a race waits.

/// About a microsecond on a recent x86 server. With an eighth of it, two writers on one partition
/// trade the cache line for every record, and together run at half the rate.
const FIRST_SPINS: u32 = 64;
/// Longer pauses add to the tail latency and nothing to the rate.
const MOST_SPINS: u32 = 256;

/// Pauses after a lost race, so that the winner keeps the cache line for a run of records.
pub(crate) struct Backoff(u32);

impl Backoff {
    #[inline(always)]
    pub fn new() -> Self {
        Self(FIRST_SPINS)
    }

    #[inline]
    pub fn pause(&mut self) {
        spin(self.0);
        self.0 = (2 * self.0).min(MOST_SPINS);
    }
}

#[cold]
fn spin(times: u32) {
    (0..times).for_each(|_| std::hint::spin_loop());
}
