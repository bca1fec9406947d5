//! One established connection: what it is writing, what it waits for, and whether it can take more.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::ConnectionId;
use crate::protocol::{TopicId, Versions};

/// A bound on a broker's request to pause, against a nonsensical one.
const MAX_THROTTLE: Duration = Duration::from_secs(300);

pub(super) struct Link {
    pub connection: ConnectionId,
    pub versions: Versions,
    pub renew_at: Option<Instant>,
    pub throttled_until: Option<Instant>,
    pub writing: bool,
    /// With `acks=0`, the batches being written.
    pub unacknowledged: Vec<Attempt>,
    /// Oldest first, which is the order of the replies.
    pub requests: VecDeque<Request>,
    pub next_correlation_id: i32,
    /// When it last became busy or made progress.
    pub active_at: Instant,
}

pub(super) struct Request {
    pub correlation_id: i32,
    pub version: i16,
    pub sent_at: Instant,
    pub awaited: Awaited,
}

pub(super) enum Awaited {
    Metadata { serial: u64, topics: Vec<Arc<str>> },
    ProducerId,
    Produce(Vec<Attempt>),
}

/// One batch in one request.
pub(super) struct Attempt {
    pub slot: usize,
    pub entry: u64,
    pub topic_id: Option<TopicId>,
    /// Nothing else of its partition was in flight, so an error is not the echo of another's.
    pub alone: bool,
}

impl Link {
    pub fn new(
        connection: ConnectionId,
        versions: Versions,
        renew_at: Option<Instant>,
        now: Instant,
    ) -> Self {
        Self {
            connection,
            versions,
            renew_at,
            throttled_until: None,
            writing: false,
            unacknowledged: Vec::new(),
            requests: VecDeque::new(),
            next_correlation_id: 0,
            active_at: now,
        }
    }

    pub fn is_busy(&self) -> bool {
        self.writing || !self.requests.is_empty()
    }

    pub fn is_expiring(&self, now: Instant) -> bool {
        self.renew_at.is_some_and(|at| at <= now)
    }

    pub fn can_take_request(&self, max_in_flight: usize, now: Instant) -> bool {
        !self.writing
            && self.requests.len() < max_in_flight
            && self.throttled_until <= Some(now)
            && !self.is_expiring(now)
    }

    /// Since when the broker has owed us something. It serves one request at a time, and reads
    /// nothing while it throttles, so neither counts against the next request.
    pub fn waiting_since(&self) -> Option<Instant> {
        let since = self.throttled_until.max(Some(self.active_at));
        since.filter(|_| self.is_busy())
    }

    /// Returns the pause.
    pub fn throttle(&mut self, millis: i32, now: Instant) -> Duration {
        let pause = Duration::from_millis(millis.max(0) as u64).min(MAX_THROTTLE);
        if !pause.is_zero() {
            self.throttled_until = self.throttled_until.max(Some(now + pause));
        }
        pause
    }

    /// The batches that are left with no outcome when it closes, oldest first.
    pub fn into_attempts(self) -> impl Iterator<Item = Attempt> {
        let awaited = (self.requests.into_iter()).filter_map(|request| match request.awaited {
            Awaited::Produce(attempts) => Some(attempts),
            _ => None,
        });
        awaited.flatten().chain(self.unacknowledged)
    }
}
