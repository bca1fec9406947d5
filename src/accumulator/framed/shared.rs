//! What a batcher's writers, batches and driver have in common, whatever the design.
#![forbid(unsafe_code)]

use super::limits::Limits;
use super::stats::Figures;
use crate::error::{Error, ErrorKind};
use crate::pool::{BufferPool, Obstacle};
use crate::sync::CachePadded;

pub struct Shared<F> {
    pub(super) framing: F,
    pub(super) limits: Limits,
    pub(super) refusals: Refusals,
    pub(super) figures: CachePadded<Figures>,
}

/// The core's refusals, in the words of streams and items. They are made in advance, so that being
/// refused costs no allocation.
pub(super) struct Refusals {
    /// By [`Obstacle`]: for a call that does not wait, and for one that has.
    pool_full: [[Error; 2]; 3],
    closed: Error,
}

impl Refusals {
    pub fn new(pool: &BufferPool) -> Self {
        let budget = pool.budget_in_words();
        let causes = [
            format!("undelivered items fill {budget} or this stream's share of it"),
            "this stream's undelivered items fill its quota".into(),
            format!("this stream is failing, and failing streams hold half of {budget}"),
        ];
        let ends = [
            "this call does not wait",
            "no room came in the time allowed",
        ];
        let both =
            |cause| ends.map(|end| Error::new(ErrorKind::PoolFull, format!("{cause}, and {end}")));
        Self {
            pool_full: causes.map(both),
            closed: Error::new(ErrorKind::Closed, "closed: no more items are accepted"),
        }
    }

    pub fn closed(&self) -> Error {
        self.closed.clone()
    }

    pub fn pool_full(&self, obstacle: Obstacle, has_waited: bool) -> Error {
        self.pool_full[obstacle as usize][usize::from(has_waited)].clone()
    }
}
