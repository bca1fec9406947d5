//! Chance: how often each thing goes wrong by itself.

use std::time::Duration;

use crate::protocol::{ErrorCode, TransactionApi};
use crate::testing::call::Chance;
use crate::testing::cluster::Answer;

/// Codes that say "try again", and that the batch was not stored.
const TRANSIENT: [i16; 18] = [
    3, 5, 6, 7, 8, 9, 13, 14, 15, 16, 19, 51, 56, 72, 74, 75, 89, 100,
];
/// Codes that say "try again" and can follow the append.
const TRANSIENT_AFTER_APPEND: [i16; 5] = [3, 6, 7, 20, 56];
const SEQUENCE: [i16; 3] = [45, 47, 59];
/// Codes that can cost a record, with one that Kafka has yet to define.
const HARSH: [i16; 21] = [
    -1, 2, 10, 17, 18, 21, 29, 31, 32, 35, 42, 43, 44, 48, 49, 53, 76, 87, 90, 120, 999,
];

/// Each rate is a probability for one request, reply or batch.
pub struct Faults {
    pub rng: fastrand::Rng,
    /// The connection is cut part way through the write.
    pub torn_write: f32,
    /// The connection swallows this request and all after it.
    pub lost_request: f32,
    /// The request is served, and then the connection is cut or falls silent.
    pub lost_reply: f32,
    /// Up to `long_delay` on the way, which may outlast the connection.
    pub delay: f32,
    pub long_delay: Duration,
    pub transient_error: f32,
    pub harsh_error: f32,
    pub garbled_reply: f32,
    pub stale_metadata: f32,
    pub throttle: f32,
    /// The time of each leg of a round trip, and of a compression.
    pub latency: Duration,
    /// Latencies vary from nothing to twice as much.
    pub jitter: bool,
}

impl Faults {
    pub fn none(seed: u64) -> Self {
        Self {
            rng: fastrand::Rng::with_seed(seed),
            torn_write: 0.0,
            lost_request: 0.0,
            lost_reply: 0.0,
            delay: 0.0,
            long_delay: Duration::ZERO,
            transient_error: 0.0,
            harsh_error: 0.0,
            garbled_reply: 0.0,
            stale_metadata: 0.0,
            throttle: 0.0,
            latency: Duration::from_millis(1),
            jitter: false,
        }
    }

    pub fn stop(&mut self) {
        *self = Self {
            latency: self.latency,
            jitter: self.jitter,
            ..Self::none(self.rng.u64(..))
        };
    }

    pub fn strikes(&mut self, rate: f32) -> bool {
        rate > 0.0 && self.rng.f32() < rate
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    pub fn short_time(&mut self) -> Duration {
        let factor = if self.jitter { self.rng.u32(..=8) } else { 4 };
        self.latency * factor / 4
    }

    pub fn travel_time(&mut self) -> Duration {
        if self.strikes(self.delay) {
            return self.long_delay * self.rng.u32(..=100) / 100;
        }
        self.short_time()
    }
}

impl Chance for Faults {
    fn object(&mut self, to: &str) {
        panic!("the producer has sent {to}");
    }

    fn is_transient_error(&mut self, share: f32) -> bool {
        self.strikes(self.transient_error * share)
    }

    fn metadata_age(&mut self) -> Option<usize> {
        (self.strikes(self.stale_metadata)).then(|| self.rng.usize(1..4))
    }

    fn throttle_ms(&mut self) -> Option<i32> {
        self.strikes(self.throttle).then(|| self.rng.i32(1..300))
    }

    fn replication_lag(&mut self) -> Duration {
        Duration::from_millis(self.rng.u64(..100))
    }

    /// Far less than is asked for, so that a search takes several replies, each cut short.
    fn fetch_limit(&mut self, _asked: usize) -> usize {
        self.rng.usize(..1000)
    }

    fn coordinator_answer(&mut self, _: TransactionApi) -> Option<Answer> {
        if self.strikes(self.transient_error) {
            let code = ErrorCode(self.pick(&[7, 14, 15, 16, 51]));
            let is_logged = code != ErrorCode::COORDINATOR_LOAD_IN_PROGRESS && self.rng.bool();
            return Some(if is_logged {
                Answer::StoreThen(code)
            } else {
                Answer::Refuse(code)
            });
        }
        self.strikes(self.harsh_error)
            .then(|| match self.rng.u8(..4) {
                0 => Answer::StoreThen(ErrorCode(self.pick(&[-1, 999]))),
                _ => Answer::Refuse(ErrorCode(self.pick(&[-1, 29, 30, 53, 120, 999]))),
            })
    }

    fn answer(&mut self, _: &str, _: u32, may_refuse_sequence: bool) -> Option<Answer> {
        let (codes, is_stored): (&[i16], _) = if self.strikes(self.transient_error) {
            match self.rng.bool() {
                true => (&TRANSIENT_AFTER_APPEND, true),
                false => (&TRANSIENT, false),
            }
        } else if self.strikes(self.harsh_error) {
            match self.rng.u8(..6) {
                0 => (&[-1, 999], true),
                1 if may_refuse_sequence => (&SEQUENCE, false),
                _ => (&HARSH, false),
            }
        } else {
            return None;
        };
        let code = ErrorCode(self.pick(codes));
        Some(match is_stored {
            true => Answer::StoreThen(code),
            false => Answer::Refuse(code),
        })
    }
}
