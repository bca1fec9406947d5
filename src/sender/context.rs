//! What every part of the sender shares: the settings, the time, and the way out.

use std::collections::VecDeque;
use std::time::Instant;

use super::backoff::{Jitter, Retry};
use super::interface::{Action, Notice};
use crate::config::Config;
use crate::metrics::Meter;
use crate::spool;
use crate::time::Now;

pub(super) struct Context {
    pub config: Config,
    /// The latest time told.
    pub now: Instant,
    /// The latest reading of both clocks.
    pub clocks: Now,
    pub jitter: Jitter,
    pub actions: VecDeque<Action>,
    pub notices: VecDeque<Notice>,
    pub meter: Meter,
    /// Something has happened that `advance` has not seen.
    pub has_work: bool,
    /// Up to this size, copying a batch into its request costs less than sharing it with the socket.
    pub max_copied_len: usize,
    serials: u64,
}

impl Context {
    pub fn new(config: &Config, meter: Meter, seed: u64, now: Now) -> Self {
        Self {
            config: config.clone(),
            now: now.instant,
            clocks: now,
            jitter: Jitter::new(seed),
            actions: VecDeque::new(),
            notices: VecDeque::new(),
            meter,
            has_work: false,
            max_copied_len: 2048,
            serials: 0,
        }
    }

    pub fn set_time(&mut self, now: Instant) {
        if now > self.now {
            self.now = now;
            self.jitter.note_time_passed();
        }
    }

    /// A number above zero and above all earlier ones.
    pub fn serial(&mut self) -> u64 {
        self.serials += 1;
        self.serials
    }

    pub fn ask_spool(&mut self, request: spool::Request) {
        self.actions.push_back(Action::Spool(request));
    }

    pub fn back_off(&mut self, retry: &mut Retry) {
        retry.fail(&mut self.jitter, self.config.retry_backoff, self.now);
    }

    /// The oldest timestamp of a batch that a broker will still remember when a request sent now
    /// reaches it. A tenth of its memory is allowed for clocks that differ.
    pub fn remembered_from(&self) -> i64 {
        let memory = self.config.producer_id_expiration;
        let trusted = (memory - memory / 10).saturating_sub(self.config.request_timeout);
        let since_reading = self.now.saturating_duration_since(self.clocks.instant);
        self.clocks.after(since_reading).unix_ms - trusted.as_millis() as i64
    }
}
