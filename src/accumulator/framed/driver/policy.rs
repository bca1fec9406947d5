//! How the driver sends, retries and gives up.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use crate::error::{Error, ErrorKind, Result};

/// How the driver sends, retries and gives up. `Duration::MAX` is no limit.
///
/// End a literal with `..Default::default()`, as fields may be added.
///
/// ```
/// let policy = batchwright::accumulator::framed::Policy {
///     in_flight: 64,
///     ..Default::default()
/// };
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    /// The most sends at once, each for a different stream. Streams that are failing get half of them
    /// at most, or one. Default 8.
    pub in_flight: usize,
    /// A send that takes longer is given up, and may be written. Default 30 s.
    pub send_timeout: Duration,
    /// The pause before the first retry. It doubles each time, and is cut by up to half at random.
    /// Default 100 ms.
    pub backoff: Duration,
    /// It doubles no further than this. Default 10 s.
    pub max_backoff: Duration,
    /// No retry begins later than this after the first send of a batch, or of a half of one. A batch also waits
    /// for no longer than this, or `send_timeout`, for a failing stream's turn. Default 2 minutes.
    pub retry_for: Duration,
    /// Whether to retry a batch that may be written, which could repeat its items. Allow it only if the
    /// sink ignores repeats. Default `false`.
    pub retry_in_doubt: bool,
    /// Whether the first item that fails closes the batcher and fails all that have not been sent, so that
    /// nothing is written behind a gap. Default `false`.
    pub stop_on_failure: bool,
    /// How long after the batcher's close the driver fails what is left. Default 30 s.
    pub close_timeout: Duration,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            in_flight: 8,
            send_timeout: Duration::from_secs(30),
            backoff: Duration::from_millis(100),
            max_backoff: Duration::from_secs(10),
            retry_for: Duration::from_secs(120),
            retry_in_doubt: false,
            stop_on_failure: false,
            close_timeout: Duration::from_secs(30),
        }
    }
}

impl Policy {
    pub(super) fn check(&self) -> Result<()> {
        let zero = match self {
            Self { in_flight: 0, .. } => "in_flight",
            Self {
                send_timeout: Duration::ZERO,
                ..
            } => "send_timeout",
            _ => return Ok(()),
        };
        let message = format!("nothing can be sent: the policy's {zero} is 0");
        Err(Error::new(ErrorKind::Config, message))
    }

    /// After a batch's send of this number, from 1.
    pub(super) fn pause_after(&self, attempt: u32) -> Duration {
        let full = self
            .backoff
            .saturating_mul(1 << (attempt - 1).min(31))
            .min(self.max_backoff);
        // Each `RandomState` has keys of its own.
        full - full / 2048 * (RandomState::new().hash_one(()) % 1024) as u32
    }
}
