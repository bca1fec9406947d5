//! What every batch of one accumulator reports to, whatever its design.
#![forbid(unsafe_code)]

use super::tickets::Tickets;
use crate::sync::signal::Signal;

/// In this order, the words that each batch changes share one cache line, and travel together.
#[repr(C, align(128))]
pub(crate) struct Hub {
    pub signal: Signal,
    pub tickets: Tickets,
}

impl Hub {
    pub fn new() -> Self {
        Self {
            signal: Signal::new(),
            tickets: Tickets::new(),
        }
    }
}
