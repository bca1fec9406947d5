//! Faulty rules for the model check and the simulation to catch. Each is planted from outside,
//! between the machine's steps.

use super::{Machine, Opened, Phase, Renewal};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flaw {
    /// A request that went unanswered is no reason for a new epoch (KAFKA-17754).
    KeepsEpochAfterLoss,
    /// An end that went unanswered is taken not to have arrived.
    ForgetsDoubt,
    /// A producer that is fenced asks for a new epoch, to see whether it has only timed out.
    RenewsWhenFenced,
    /// The epoch after its own is tried even if the transaction was never open.
    ReclaimsUnopened,
    /// Every loss of the epoch is put down to a timeout.
    AlwaysOverdue,
}

impl Machine {
    pub(in crate::sender) fn plant(&mut self, flaw: Flaw) {
        match flaw {
            Flaw::KeepsEpochAfterLoss if self.phase == Phase::Committing => {
                self.renewal = Renewal::Needless;
            }
            Flaw::ForgetsDoubt => self.latest.may_have_ended = false,
            Flaw::RenewsWhenFenced if self.phase == Phase::Fenced => self.phase = Phase::Renewing,
            Flaw::ReclaimsUnopened if self.latest.opened == Opened::Maybe => {
                self.latest.opened = Opened::Yes;
            }
            Flaw::AlwaysOverdue => self.latest.is_overdue = true,
            _ => {}
        }
    }
}
