//! Every way to send: by topic name on a producer, or on a [`TopicWriter`].

mod append;
mod by_name;
mod by_topic;
mod clock;
mod deliveries;
mod delivery_list;
mod job;
mod thread_cache;
mod topic_sender;
mod topic_writer;
mod tracked;

use std::fmt;

pub use delivery_list::DeliveryList;
pub(super) use thread_cache::ThreadCaches;
pub use topic_writer::{AcrossThreads, Lane, TopicWriter, WithinLane};
pub use tracked::{Refused, ResultStream, TrackedSender, TrackedSink};

use crate::accumulator::Delivery;
use crate::error::{Error, Result};
use job::Job;

/// Does the clock's one-time calibration now, so that no send has to.
pub(super) fn warm_up() {
    clock::Clock::new();
}

/// A send of many records stopped part way. The first `accepted` were accepted, and no others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartlySent {
    /// How many leading records were accepted. They will be delivered or reported as failed.
    pub accepted: usize,
    /// Why the next one was refused.
    pub error: Error,
}

impl fmt::Display for PartlySent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "stopped after accepting {} records: {}",
            self.accepted, self.error
        )
    }
}

impl std::error::Error for PartlySent {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.error.source()
    }
}

impl From<PartlySent> for Error {
    fn from(partly: PartlySent) -> Self {
        let error = partly.error.with_message(partly.to_string());
        match partly.accepted {
            0 => error,
            // The same call again would repeat those that were accepted.
            _ => error.with_retriable(false).with_may_be_written(true),
        }
    }
}

fn bulk_outcome(job: &Job<'_>, result: Result<()>) -> Result<(), PartlySent> {
    result.map_err(|error| PartlySent {
        accepted: job.accepted,
        error,
    })
}

#[inline(always)]
fn delivery_outcome(slot: Option<Delivery>, result: Result<()>) -> Result<Delivery> {
    result.map(|()| slot.expect("an accepted record has left its delivery"))
}
