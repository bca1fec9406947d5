//! What every batch of one accumulator reports to, whatever its design.
#![forbid(unsafe_code)]

use super::tickets::Tickets;
use crate::sync::pile::Pile;
use crate::sync::signal::Signal;

/// In this order, the words that each batch changes share one cache line, and travel together.
#[repr(C, align(128))]
pub(crate) struct Hub {
    pub signal: Signal,
    pub tickets: Tickets,
    /// Streams that have been left with no batch and no keeper.
    pub idle_streams: Pile<std::sync::Arc<str>>,
}

impl Hub {
    pub fn new() -> Self {
        Self {
            signal: Signal::new(),
            tickets: Tickets::new(),
            idle_streams: Pile::default(),
        }
    }
}
