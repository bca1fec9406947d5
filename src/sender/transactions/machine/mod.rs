//! The rules of a transactional producer, as a state machine with no record, socket or clock in it.
//! [`Machine::next_request`] says what to ask the coordinator, and [`Machine::apply`] is the one
//! way in which its state changes.
//!
//! 1. A commit or an abort is repeated until it is answered, and never swapped for the other.
//! 2. A commit that may have arrived ends as committed or as unknown, unless the coordinator says
//!    that this very epoch's transaction was aborted.
//! 3. No transaction begins in an epoch in which a lost request could still end it or add to it, or
//!    in which a partition's numbering has ended.
//! 4. A new epoch is asked for only just after the coordinator has accepted the current one. It
//!    aborts whatever is open before it looks at the epoch, so a producer that has been replaced
//!    would abort its successor's transaction by asking.
//! 5. Only an epoch that the coordinator has given is sent. A producer whose epoch is refused, or
//!    whose id is forgotten, may have been replaced, and stops.
//! 6. A producer whose transaction was aborted from outside goes on at once only if its own timeout
//!    explains that. Otherwise it would keep a successor, whose start waits for each open
//!    transaction, from ever starting.

#[cfg(all(test, feature = "testing"))]
mod flaws;
#[cfg(all(test, feature = "testing"))]
mod model;

#[cfg(all(test, feature = "testing"))]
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
    /// Leaving a successor that may be starting the time to finish.
    Yielding,
    /// Getting a new epoch.
    Renewing,
    /// Finding out, by an abort with nothing to end, whether the epoch is still current.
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
    /// A successor that was starting would have started by now.
    Yielded,
    /// The coordinator forgets an id whose state has not changed for long.
    Idled,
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
    /// Something has been sent that may have opened it at the coordinator.
    may_have_opened: bool,
    /// An attempt to end it may have had its effect.
    may_have_ended: bool,
    is_overdue: bool,
    has_lost_epoch: bool,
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
        is_unended && self.latest.may_have_opened
    }

    /// To be sent when no batch is unfinished or in flight, and no other request is under way.
    pub fn next_request(&self) -> Option<Request> {
        let end = |identity, commit| Some(Request::End { identity, commit });
        match self.phase {
            Phase::Starting | Phase::Renewing => Some(Request::Init(self.identity)),
            Phase::Committing => end(self.identity?, true),
            Phase::Aborting | Phase::Confirming => end(self.identity?, false),
            Phase::Ready | Phase::Open | Phase::Yielding | Phase::Fenced | Phase::Failed => None,
        }
    }

    pub fn apply(&mut self, input: Input) {
        match (input, self.phase) {
            (_, Phase::Fenced | Phase::Failed) => {}
            (Input::Begin, Phase::Ready) => {
                (self.phase, self.fate) = (Phase::Open, Fate::Undecided);
                self.latest = Latest::default();
            }
            (Input::Joining, _) => self.latest.may_have_opened = true,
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
            (Input::Yielded, Phase::Yielding) => self.phase = Phase::Confirming,
            // In protocol 1 only a new epoch changes the state.
            (Input::Idled, Phase::Ready) => {
                (self.phase, self.renewal) = (Phase::Confirming, self.renewal.max(Renewal::Wanted));
            }
            (Input::Commit, Phase::Open) => match self.latest.may_have_opened {
                false => (self.phase, self.fate) = (Phase::Ready, Fate::Committed),
                true => self.phase = Phase::Committing,
            },
            (Input::Abort, Phase::Open) => {
                self.fate = Fate::Aborted;
                self.phase = match (self.latest.may_have_opened, self.renewal) {
                    (false, Renewal::Needless | Renewal::Wanted) => Phase::Ready,
                    _ => Phase::Aborting,
                };
            }
            (Input::Answered(answer, support), _) => self.answered(answer, support),
            (Input::Stop, _) => self.halt(Phase::Failed),
            (Input::Begin | Input::Commit | Input::Abort | Input::RenewalIsLate, _) => {}
            (Input::Yielded | Input::Idled, _) => {}
        }
    }

    fn joined(&mut self, answer: Answer) {
        match answer {
            Answer::Done(_) | Answer::NotYet | Answer::Unsure => {}
            // A late copy could open a transaction, or put old offsets into the next one.
            Answer::Lost => self.renewal = self.renewal.max(Renewal::Wanted),
            Answer::EpochRefused => self.apply(Input::EpochRefused),
            Answer::WrongState | Answer::Forgotten | Answer::Refused => self.apply(Input::Abort),
        }
    }

    fn answered(&mut self, answer: Answer, support: Support) {
        use Phase::{Aborting, Committing, Confirming, Renewing, Starting};
        let is_v1 = self.protocol == TransactionProtocol::V1;
        match (self.phase, answer) {
            (_, Answer::NotYet) | (Starting | Renewing, Answer::Unsure | Answer::Lost) => {}
            (_, Answer::Unsure) => self.latest.may_have_ended = true,
            (_, Answer::Lost) => {
                (self.latest.may_have_ended, self.renewal) = (true, Renewal::Required);
            }
            // The coordinator has forgotten the id since it accepted the epoch.
            (Renewing, Answer::Done(Some(next))) if !self.could_follow(next) => {
                self.halt(Phase::Fenced);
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

            (Aborting, Answer::Done(Some(next)))
                if self.latest.has_lost_epoch && !self.latest.is_overdue =>
            {
                self.adopt(next, support);
                self.phase = match self.phase {
                    Phase::Ready => Phase::Yielding,
                    _ => Phase::Fenced,
                };
            }
            (Aborting | Confirming, Answer::Done(next)) => self.ended(next, support),
            (Aborting | Confirming, Answer::WrongState) if is_v1 => self.ended(None, support),

            (Starting, _) | (_, Answer::Refused) => self.halt(Phase::Failed),
            _ => self.halt(Phase::Fenced),
        }
    }

    /// A producer id changes only when its epochs run out.
    fn could_follow(&self, next: Identity) -> bool {
        (self.identity)
            .is_none_or(|it| it.producer_id == next.producer_id || it.epoch >= i16::MAX - 1)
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
