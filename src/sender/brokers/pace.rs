//! What the link to a broker can carry: how large a request may be if it is to be answered in time,
//! and whether it takes more requests than usual to fill. This outlasts the connection.

use std::time::{Duration, Instant};

/// Until a reply has shown that the link takes more.
const FIRST_REQUEST_BYTES: usize = 64 << 10;
/// Java's batch. Nothing is cut below it.
const FEWEST_BYTES: usize = 16 << 10;
/// A smaller request that is slow says more of the broker than of the link.
const TELLING_BYTES: usize = 4 << 10;
/// A link may let a short burst through at once, so a reply vouches for only this many times its request.
const MAX_GROWTH: usize = 16;
/// A request is sized to take a third of `request.timeout.ms`. One that takes under a thirtieth
/// may have spent that on distance alone, and so can only raise the limit.
const TARGET_SHARE: u32 = 3;
const QUICK_SHARE: u32 = 30;
/// How long a broker that has hung up on a deep pipeline gets only the usual number of requests.
const CAUTION_LASTS: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub(in crate::sender) struct Pace {
    /// The room for batches in a request.
    pub request_bytes: usize,
    /// A request that was large enough to tell has been answered.
    is_tried: bool,
    shallow_until: Option<Instant>,
}

impl Pace {
    pub const UNLIMITED: Self = Self {
        request_bytes: usize::MAX,
        is_tried: true,
        shallow_until: None,
    };
    pub const UNTRIED: Self = Self {
        request_bytes: FIRST_REQUEST_BYTES,
        is_tried: false,
        ..Self::UNLIMITED
    };

    /// A larger batch waits for the replies that are on their way, and is then split if it is still
    /// larger. A request that times out can be made smaller, but a batch that has been sent cannot.
    pub fn batch_bytes(&self) -> usize {
        match self.is_tried {
            true => self.request_bytes,
            false => FEWEST_BYTES,
        }
    }

    /// A Produce request had the connection to itself for `time`, and was then answered.
    pub(super) fn on_answered(&mut self, bytes: usize, time: Duration, timeout: Duration) {
        let times = (timeout / TARGET_SHARE).div_duration_f64(time).max(1.0);
        let fits = ((bytes as f64 * times) as usize).max(FEWEST_BYTES);
        self.is_tried |= bytes >= TELLING_BYTES;
        let vouched = self.request_bytes.max(bytes.saturating_mul(MAX_GROWTH));
        if bytes >= TELLING_BYTES && time > timeout / QUICK_SHARE {
            self.request_bytes = fits.min(vouched);
        } else {
            self.request_bytes = self.request_bytes.max(fits.min(vouched));
        }
    }

    /// The oldest request on a connection had this many bytes, and was not answered in time.
    pub(super) fn on_timed_out(&mut self, bytes: usize) {
        if bytes > FEWEST_BYTES {
            let fits = (bytes / 4).max(FEWEST_BYTES);
            self.request_bytes = self.request_bytes.min(fits);
        }
    }

    pub(super) fn on_deep_pipeline_lost(&mut self, now: Instant) {
        self.shallow_until = Some(now + CAUTION_LASTS);
    }

    /// Whether more than the usual number of requests, of up to `full` bytes, may be in flight.
    pub(super) fn may_go_deep(&self, full: usize, now: Instant) -> bool {
        self.request_bytes >= full && self.shallow_until <= Some(now)
    }
}
