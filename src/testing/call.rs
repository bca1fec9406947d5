//! What the model is told about a request, besides its bytes.

use std::time::{Duration, Instant};

use super::cluster::Answer;
use crate::protocol::TransactionApi;

/// A request's circumstances.
pub struct Call<'a> {
    pub broker: usize,
    pub now: Instant,
    /// The latest timestamp that a record may have.
    pub latest_timestamp: i64,
    pub faults: &'a mut dyn Chance,
    /// Requests from connections that the client has closed are still on their way.
    pub has_stragglers: bool,
    /// Set by the broker: for how long after its reply it reads nothing from the connection.
    pub mutes_for: Duration,
}

/// Decides what goes wrong: by seed in the simulation, and by script in the fake cluster.
pub trait Chance {
    /// A refusal of the sequence is a promise that the batch is not in the log and never will be,
    /// so it is made up only if `may_refuse_sequence`.
    fn answer(&mut self, topic: &str, partition: u32, may_refuse_sequence: bool) -> Option<Answer>;

    /// What a coordinator does with a request instead of simply serving it.
    fn coordinator_answer(&mut self, api: TransactionApi) -> Option<Answer>;

    /// The client has sent something that a broker survives, and that our producer never should.
    fn object(&mut self, _to: &str) {}

    /// Whether to say "try again". `share` scales how often.
    fn is_transient_error(&mut self, _share: f32) -> bool {
        false
    }

    /// How many changes a Metadata reply is behind.
    fn metadata_age(&mut self) -> Option<usize> {
        None
    }

    fn throttle_ms(&mut self) -> Option<i32> {
        None
    }

    /// How long only the leader has a batch that was stored and then answered with an error, and
    /// how long a transaction's markers take.
    fn replication_lag(&mut self) -> Duration {
        Duration::ZERO
    }

    fn fetch_limit(&mut self, asked: usize) -> usize {
        asked
    }
}
