//! Takes a close through its stages.

use std::time::Instant;

use crate::accumulator::Accumulator;
use crate::error::{Error, ErrorKind};
use crate::producer::shared::Shared;
use crate::sender::Sender;

#[derive(PartialEq)]
pub(super) enum CloseStage {
    Open,
    /// Parked or spooled records still wait for their topics.
    Unparking,
    Draining,
    Stopped,
}

impl CloseStage {
    /// Takes a close one step on, and returns when it must next be looked at.
    pub fn advance<A: Accumulator>(
        &mut self,
        shared: &Shared<A>,
        sender: &mut Sender<A>,
        now: Instant,
    ) -> Option<Instant> {
        // First, since its lock makes sure that nothing is parked from now on.
        let deadline = shared.lifecycle.close_deadline();
        if *self == Self::Open {
            *self = Self::Unparking;
            shared.accumulator.flush();
        }
        if *self == Self::Unparking
            && !sender.awaits_spooled_topics()
            && !shared.pending.has_parked()
        {
            *self = Self::Draining;
            (shared.pending).fail(None, &shared.lifecycle.closed_error(), &shared.ledger);
            shared.accumulator.close();
        }
        let deadline = deadline.filter(|_| *self != Self::Stopped)?;
        if now < deadline {
            return Some(deadline);
        }
        let message = "the producer was closed, and its time limit passed before delivery";
        let error = Error::new(ErrorKind::Closed, message);
        *self = Self::Stopped;
        shared.pending.fail(None, &error, &shared.ledger);
        sender.give_up(error);
        None
    }
}
