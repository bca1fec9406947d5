//! Faulty rules for the model check and the simulation to catch. Each is planted from outside,
//! between the machine's steps.

use super::{Machine, Phase, Renewal};
use crate::protocol::TransactionProtocol;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flaw {
    /// A request that went unanswered is no reason for a new epoch (KAFKA-17754).
    KeepsEpochAfterLoss,
    /// An end that went unanswered is taken not to have arrived.
    ForgetsDoubt,
    /// A producer that is fenced asks for a new epoch, to see whether it has only timed out.
    RenewsWhenFenced,
    /// After its timeout it tries the epoch after its own, which Kafka would give to nobody.
    GuessesEpoch,
    /// A producer that may have been replaced starts again.
    RestartsWhenFenced,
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
            Flaw::GuessesEpoch
                if (self.phase, self.protocol) == (Phase::Fenced, TransactionProtocol::V1)
                    && std::mem::take(&mut self.latest.is_overdue) =>
            {
                self.identity.iter_mut().for_each(|it| it.epoch += 1);
                self.phase = Phase::Aborting;
            }
            Flaw::RestartsWhenFenced if self.phase == Phase::Fenced => {
                (self.phase, self.identity) = (Phase::Starting, None);
            }
            Flaw::AlwaysOverdue => self.latest.is_overdue = true,
            _ => {}
        }
    }
}
