//! The accumulator's side: what waits there, found out at a cost that stays small when thousands
//! of partitions wait behind a busy or dead broker.

use std::time::{Duration, Instant};

use crate::sender::context::Context;

/// Fewer waiting partitions are looked over on every turn.
const MANY_PARTITIONS: u32 = 256;
/// The time between surveys of more, for each of them: about ten times what the survey takes, and
/// far more while the leaders are saturated.
const REST_PER_PARTITION: Duration = Duration::from_micros(1);
const SATURATED_REST_PER_PARTITION: Duration = Duration::from_micros(50);
const MAX_REST: Duration = Duration::from_millis(100);
/// While the leaders are saturated, the ends of lingers wake the sender no more often than this.
const SATURATED_PAUSE: Duration = Duration::from_millis(10);

/// What the last survey of the accumulator found.
pub(super) struct Survey {
    /// The partitions that had a batch, less those served since.
    pub partitions: u32,
    /// When the oldest of those batches was opened.
    pub oldest: Option<Instant>,
    made_at: Instant,
    /// The latest turn, if that went without its survey.
    skipped_at: Option<Instant>,
}

impl Survey {
    pub fn new(now: Instant) -> Self {
        Self {
            partitions: 0,
            oldest: None,
            made_at: now,
            skipped_at: None,
        }
    }

    pub fn count(&mut self, opened_at: Instant) {
        self.partitions += 1;
        self.oldest = Some(self.oldest.map_or(opened_at, |it| it.min(opened_at)));
    }

    /// `is_saturated` if no more could be sent, whatever it found, before something else wakes the sender.
    pub fn is_due(&mut self, is_saturated: bool, cx: &Context) -> bool {
        let is_resting = self.rest_ends(is_saturated, cx) > Some(cx.now);
        self.skipped_at = is_resting.then_some(cx.now);
        !is_resting
    }

    /// When the accumulator must next be looked at, given the drainer's own deadline.
    pub fn deadline(
        &self,
        linger: Option<Instant>,
        is_saturated: bool,
        cx: &Context,
    ) -> Option<Instant> {
        let rest_ends = self.rest_ends(is_saturated, cx);
        let last_turn = self.skipped_at.unwrap_or(self.made_at);
        let pause_ends = is_saturated.then(|| last_turn + SATURATED_PAUSE);
        let linger = linger.and(linger.max(rest_ends).max(pause_ends));
        let owed = self.skipped_at.map(|at| rest_ends.unwrap_or(at));
        let expiry = self.oldest.map(|at| at + cx.config.delivery_timeout);
        [linger, owed, expiry].into_iter().flatten().min()
    }

    fn rest_ends(&self, is_saturated: bool, cx: &Context) -> Option<Instant> {
        let each = match is_saturated {
            true => SATURATED_REST_PER_PARTITION,
            false => REST_PER_PARTITION,
        };
        // A new batch must be seen well before it expires.
        let rest = || (each * self.partitions).min(cx.config.delivery_timeout / 4);
        (self.partitions >= MANY_PARTITIONS).then(|| self.made_at + rest().min(MAX_REST))
    }
}
