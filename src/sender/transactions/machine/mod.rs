//! The rules of a transactional producer, as a state machine with no record, socket or clock in it.
//! [`Machine::next_request`] says what to ask the coordinator, and [`Machine::apply`] is the one
//! way in which its state changes.
//!
//! 1. A commit or an abort is repeated until it is answered, and never swapped for the other.
//! 2. A commit that may have arrived ends as committed or as unknown, unless the coordinator says
//!    that this very epoch's transaction was aborted.
//! 3. No transaction begins in an epoch in which a lost request could still end it or add to it, or
//!    in which a partition's numbering has ended.
//! 4. A new epoch is asked for only just after the coordinator has accepted the current one, or has
//!    forgotten the id. It aborts whatever is open before it looks at the epoch, so a producer that
//!    has been replaced would abort its successor's transaction by asking.
//! 5. A producer that has lost its epoch goes on only if its own timeout explains that. Otherwise
//!    it would keep a successor, whose start waits for each open transaction, from ever starting.

#[cfg(test)]
mod flaws;
#[cfg(test)]
mod model;

#[cfg(test)]
pub(crate) use flaws::Flaw;

use crate::protocol::{Identity, TransactionProtocol};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Phase {
    /// Taking the id over from whoever had it.
    Starting,
    Ready,
    Open,
    Committing,
    Aborting,
    /// Finding out whether the coordinator ended the transaction for its timeout alone.
    Reclaiming,
    /// Getting a new epoch.
    Renewing,
    /// That has taken too long. Finding out, by an abort with nothing to end, whether it still may.
    Confirming,
    /// For good, as is `Failed`.
    Fenced,
    Failed,
}

/// What has become of the latest transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Fate {
    Undecided,
    Committed,
    /// It will never be committed. The coordinator may not know yet.
    Aborted,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Request {
    /// With the identity to be replaced, but for the first time.
    Init(Option<Identity>),
    End {
        identity: Identity,
        commit: bool,
    },
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Answer {
    /// With the identity to use from now on, if the request gives one.
    Done(Option<Identity>),
    /// It had no effect, and is worth repeating.
    NotYet,
    /// It may have had its effect, and is worth repeating.
    Unsure,
    /// No reply came. It may have had its effect, or may yet have it.
    Lost,
    EpochRefused,
    /// The epoch is accepted, and the transaction is not as the request takes it to be.
    WrongState,
    /// The coordinator does not have this producer id for the transactional id.
    Forgotten,
    Refused,
}

/// What the cluster offers now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Support {
    pub protocol: TransactionProtocol,
    pub renews_epochs: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Input {
    Begin,
    /// Something has been sent that may open the transaction at the coordinator.
    Joining,
    /// The end of an attempt to add partitions or offsets.
    Joined(Answer),
    /// A leader has refused the epoch.
    EpochRefused,
    /// A partition's numbering has ended, and must not begin again in this epoch.
    EpochSpent,
    /// A new epoch would be of use, when there is a chance.
    EpochWanted,
    /// The transaction is old enough for the coordinator to have aborted it.
    Overdue,
    /// A successor may have started since the coordinator last accepted the epoch.
    RenewalIsLate,
    /// Every record and offset has been accepted.
    Commit,
    Abort,
    /// The end of an attempt at [`Machine::next_request`].
    Answered(Answer, Support),
    /// Nothing more will be sent, and no attempt is under way.
    Stop,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Machine {
    phase: Phase,
    identity: Option<Identity>,
    protocol: TransactionProtocol,
    renewal: Renewal,
    fate: Fate,
    latest: Latest,
}

/// The need for a new epoch before the next transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Renewal {
    Needless,
    Wanted,
    Required,
}

/// What is known of the latest transaction. Each part only ever rises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Latest {
    opened: Opened,
    /// An attempt to end it may have had its effect.
    may_have_ended: bool,
    is_overdue: bool,
    has_lost_epoch: bool,
}

/// Whether the coordinator has opened the transaction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Opened {
    #[default]
    No,
    Maybe,
    Yes,
}

impl Machine {
    pub fn new() -> Self {
        Self {
            phase: Phase::Starting,
            identity: None,
            protocol: TransactionProtocol::V1,
            renewal: Renewal::Needless,
            fate: Fate::Undecided,
            latest: Latest::default(),
        }
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn fate(&self) -> Fate {
        self.fate
    }

    pub fn identity(&self) -> Option<Identity> {
        self.identity
    }

    pub fn protocol(&self) -> TransactionProtocol {
        self.protocol
    }

    pub fn is_overdue(&self) -> bool {
        self.latest.is_overdue
    }

    /// Whether the coordinator may have a transaction that it is for us to end.
    pub fn may_be_open(&self) -> bool {
        let is_unended = matches!(
            self.phase,
            Phase::Open | Phase::Committing | Phase::Aborting
        );
        is_unended && self.latest.opened != Opened::No
    }

    /// To be sent when no batch is unfinished or in flight, and no other request is under way.
    pub fn next_request(&self) -> Option<Request> {
        let end = |identity, commit| Some(Request::End { identity, commit });
        match self.phase {
            Phase::Starting | Phase::Renewing => Some(Request::Init(self.identity)),
            Phase::Committing => end(self.identity?, true),
            Phase::Aborting | Phase::Confirming => end(self.identity?, false),
            Phase::Reclaiming => end(self.epoch_of_timeout()?, false),
            Phase::Ready | Phase::Open | Phase::Fenced | Phase::Failed => None,
        }
    }

    pub fn apply(&mut self, input: Input) {
        match (input, self.phase) {
            (_, Phase::Fenced | Phase::Failed) => {}
            (Input::Begin, Phase::Ready) => {
                (self.phase, self.fate) = (Phase::Open, Fate::Undecided);
                self.latest = Latest::default();
            }
            (Input::Joining, _) => self.latest.opened = self.latest.opened.max(Opened::Maybe),
            (Input::Joined(answer), _) => self.joined(answer),
            (Input::EpochRefused, _) => {
                self.latest.has_lost_epoch = true;
                self.apply(Input::Abort);
            }
            // The abort has nothing to end. It brings an epoch, or shows that one may be asked for.
            (Input::EpochSpent, Phase::Ready) => {
                (self.phase, self.renewal) = (Phase::Aborting, Renewal::Required);
                self.latest = Latest::default();
            }
            (Input::EpochSpent, _) => {
                self.renewal = Renewal::Required;
                self.apply(Input::Abort);
            }
            (Input::EpochWanted, _) => self.renewal = self.renewal.max(Renewal::Wanted),
            (Input::Overdue, _) => {
                self.latest.is_overdue = true;
                self.apply(Input::Abort);
            }
            (Input::RenewalIsLate, Phase::Renewing) => match self.identity {
                // Nothing can be ended in the last epoch.
                Some(it) if it.epoch == i16::MAX => self.halt(Phase::Fenced),
                _ => self.phase = Phase::Confirming,
            },
            (Input::Commit, Phase::Open) => match self.latest.opened {
                Opened::No => (self.phase, self.fate) = (Phase::Ready, Fate::Committed),
                _ => self.phase = Phase::Committing,
            },
            (Input::Abort, Phase::Open) => {
                self.fate = Fate::Aborted;
                self.phase = match (self.latest.opened, self.renewal) {
                    (Opened::No, Renewal::Needless | Renewal::Wanted) => Phase::Ready,
                    _ => Phase::Aborting,
                };
            }
            (Input::Answered(answer, support), _) => self.answered(answer, support),
            (Input::Stop, _) => self.halt(Phase::Failed),
            (Input::Begin | Input::Commit | Input::Abort | Input::RenewalIsLate, _) => {}
        }
    }

    fn joined(&mut self, answer: Answer) {
        match answer {
            Answer::Done(_) => self.latest.opened = Opened::Yes,
            Answer::NotYet | Answer::Unsure => {}
            // A late copy could open a transaction, or put old offsets into the next one.
            Answer::Lost => self.renewal = self.renewal.max(Renewal::Wanted),
            Answer::EpochRefused => self.apply(Input::EpochRefused),
            Answer::WrongState | Answer::Forgotten | Answer::Refused => self.apply(Input::Abort),
        }
    }

    fn answered(&mut self, answer: Answer, support: Support) {
        use Phase::{Aborting, Committing, Confirming, Reclaiming, Renewing, Starting};
        let is_v1 = self.protocol == TransactionProtocol::V1;
        match (self.phase, answer) {
            (_, Answer::NotYet) | (Starting | Renewing, Answer::Unsure | Answer::Lost) => {}
            (_, Answer::Unsure) => self.latest.may_have_ended = true,
            (_, Answer::Lost) => {
                (self.latest.may_have_ended, self.renewal) = (true, Renewal::Required);
            }
            (Starting | Renewing, Answer::Done(Some(identity))) => self.adopt(identity, support),

            (Committing, Answer::Done(next)) => {
                self.fate = Fate::Committed;
                self.ended(next, support);
            }
            // A late copy of the request for this epoch wipes the coordinator's record of a commit.
            (Committing, Answer::WrongState) if is_v1 && self.latest.may_have_ended => {
                (self.phase, self.fate) = (Aborting, Fate::Unknown);
            }
            (Committing, Answer::WrongState) => {
                // In protocol 2 this is how the epoch before the current one is answered.
                self.latest.has_lost_epoch = true;
                (self.phase, self.fate) = (Aborting, Fate::Aborted);
            }
            (Committing, Answer::Refused) if !self.latest.may_have_ended => {
                (self.phase, self.fate) = (Aborting, Fate::Aborted);
            }

            (Aborting, Answer::Done(Some(_)))
                if self.latest.has_lost_epoch && !self.latest.is_overdue =>
            {
                self.halt(Phase::Fenced);
            }
            (Aborting | Confirming, Answer::Done(next)) => self.ended(next, support),
            (Aborting | Confirming, Answer::WrongState) if is_v1 => self.ended(None, support),

            (Committing | Aborting, Answer::EpochRefused) if is_v1 && self.may_reclaim() => {
                (self.phase, self.fate) = (Reclaiming, Fate::Aborted);
                self.renewal = Renewal::Needless;
            }
            (Committing | Aborting | Confirming, Answer::Forgotten) => {
                self.give_up();
                self.renewal = Renewal::Required;
                self.ended(None, support);
            }
            (Reclaiming, Answer::Done(_)) => {
                self.identity = self.epoch_of_timeout();
                self.ended(None, support);
            }

            (Starting, _) | (_, Answer::Refused) => self.halt(Phase::Failed),
            _ => self.halt(Phase::Fenced),
        }
    }

    /// In protocol 1 a timeout is answered as a successor is. But whoever aborts an open
    /// transaction from outside takes the next epoch for that alone, and a successor gets the one
    /// after. So if the transaction was open, and we have not ended it, that epoch is nobody's, and
    /// if the coordinator is still in it, no successor has started.
    fn may_reclaim(&self) -> bool {
        let Latest {
            opened,
            may_have_ended,
            is_overdue,
            ..
        } = self.latest;
        is_overdue && opened == Opened::Yes && !may_have_ended && self.epoch_of_timeout().is_some()
    }

    /// `None` for the last epoch, which the coordinator keeps for fencing.
    fn epoch_of_timeout(&self) -> Option<Identity> {
        let identity = self.identity.filter(|it| it.epoch < i16::MAX - 1)?;
        let epoch = identity.epoch + 1;
        Some(Identity { epoch, ..identity })
    }

    fn ended(&mut self, next: Option<Identity>, support: Support) {
        if let Some(identity) = next {
            return self.adopt(identity, support);
        }
        // Protocol 2 starts in an epoch of its own.
        if support.protocol != self.protocol {
            self.renewal = self.renewal.max(Renewal::Wanted);
        }
        self.phase = match (self.renewal, support.renews_epochs) {
            (Renewal::Needless, _) | (Renewal::Wanted, false) => Phase::Ready,
            (_, true) => Phase::Renewing,
            (Renewal::Required, false) => Phase::Failed,
        };
    }

    fn adopt(&mut self, identity: Identity, support: Support) {
        (self.identity, self.protocol) = (Some(identity), support.protocol);
        (self.phase, self.renewal) = (Phase::Ready, Renewal::Needless);
        // A timeout can leave the last epoch, in which no transaction could be ended.
        if identity.epoch == i16::MAX {
            self.phase = Phase::Renewing;
        }
    }

    fn halt(&mut self, phase: Phase) {
        self.give_up();
        self.phase = phase;
    }

    /// Settles the fate on what is known now.
    fn give_up(&mut self) {
        self.fate = match self.phase {
            Phase::Committing if self.latest.may_have_ended => Fate::Unknown,
            Phase::Committing | Phase::Open => Fate::Aborted,
            _ => self.fate,
        };
    }
}
