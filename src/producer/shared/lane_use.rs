//! Warns when only one half of the choice of lanes has been made.

use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) struct LaneUse {
    has_lanes: bool,
    /// Relaxed, as is the next: they only spare a warning.
    was_asked_for: AtomicBool,
    has_warned: AtomicBool,
}

impl LaneUse {
    pub fn new(has_lanes: bool) -> Self {
        Self {
            has_lanes,
            was_asked_for: AtomicBool::new(false),
            has_warned: AtomicBool::new(false),
        }
    }

    pub fn note_lane(&self) {
        self.was_asked_for.store(true, Ordering::Relaxed);
        if !self.has_lanes {
            self.warn("lane() gains nothing unless accumulator=lanes is set");
        }
    }

    pub fn note_ordered_send(&self) {
        if self.has_lanes && !self.was_asked_for.load(Ordering::Relaxed) {
            self.warn("accumulator=lanes gains nothing for sends that do not go through lane()");
        }
    }

    fn warn(&self, message: &str) {
        if !self.has_warned.swap(true, Ordering::Relaxed) {
            tracing::warn!(target: "batchwright::producer::lanes", "{message}");
        }
    }
}
