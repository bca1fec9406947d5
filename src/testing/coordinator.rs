//! What a coordinator knows of one transactional id, and how it answers. It has no clock and no
//! partitions, so the model check of transactions uses it too.

use crate::protocol::{ErrorCode, Identity};

/// The last epoch that a producer is given. The one after is kept for fencing it.
const LAST_EPOCH: i16 = i16::MAX - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    Empty,
    Ongoing,
    /// Decided, as a commit or not. The markers are being written, under this identity.
    Prepared(bool, Identity),
    Complete(bool),
}

/// What becomes of the next epoch when a producer starts while its predecessor's transaction is open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Epochs {
    /// The abort takes it, and the producer asks again for the one after, as in Kafka.
    #[default]
    UsedUp,
    /// The producer gets it at once.
    Spared,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Coordinator {
    pub identity: Identity,
    pub state: State,
    /// The identity whose request for a new epoch is answered with the current one.
    renewed: Option<Identity>,
    /// The identity whose end gave the current one, in protocol 2.
    ended: Option<Identity>,
}

impl Coordinator {
    /// Its first producer gets the epoch after this one.
    pub fn new(identity: Identity) -> Self {
        Self {
            identity,
            state: State::Empty,
            renewed: None,
            ended: None,
        }
    }

    /// `is_v2` is the cluster's protocol. `new_id` gives a producer id that nobody has.
    pub fn init(
        &mut self,
        current: Option<Identity>,
        (is_v2, epochs): (bool, Epochs),
        new_id: impl FnOnce() -> i64,
    ) -> Result<Identity, ErrorCode> {
        let is_known =
            |it: Identity| it.producer_id == self.identity.producer_id || Some(it) == self.renewed;
        match self.state {
            State::Prepared(..) => return Err(ErrorCode::CONCURRENT_TRANSACTIONS),
            _ if !current.is_none_or(is_known) => return Err(ErrorCode::PRODUCER_FENCED),
            State::Ongoing
                if epochs == Epochs::Spared
                    && current.is_none()
                    && self.identity.epoch < LAST_EPOCH =>
            {
                self.fence(false);
                return Ok(self.identity);
            }
            // Before any look at the epoch, as in Kafka.
            State::Ongoing => {
                self.fence(is_v2);
                return Err(ErrorCode::CONCURRENT_TRANSACTIONS);
            }
            State::Empty | State::Complete(_) => {}
        }
        match current {
            Some(it) if it != self.identity && current != self.renewed => {
                return Err(ErrorCode::PRODUCER_FENCED);
            }
            Some(it) if it != self.identity => {}
            _ => (self.identity, self.renewed) = (self.next_identity(new_id), current),
        }
        (self.state, self.ended) = (State::Empty, None);
        Ok(self.identity)
    }

    /// Aborts the open transaction from outside: for its timeout, or for a successor.
    pub fn fence(&mut self, is_v2: bool) {
        let holder = is_v2.then_some(self.identity);
        (self.renewed, self.ended) = (holder, holder);
        self.identity.epoch = self.identity.epoch.saturating_add(1);
        self.state = State::Prepared(false, self.identity);
    }

    pub fn check(&self, identity: Identity) -> Result<(), ErrorCode> {
        match self.state {
            _ if identity.producer_id != self.identity.producer_id => {
                Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING)
            }
            _ if identity != self.identity => Err(ErrorCode::PRODUCER_FENCED),
            State::Prepared(..) => Err(ErrorCode::CONCURRENT_TRANSACTIONS),
            _ => Ok(()),
        }
    }

    /// For a partition or a group.
    pub fn add(&mut self, identity: Identity) -> Result<(), ErrorCode> {
        self.check(identity)?;
        self.state = State::Ongoing;
        Ok(())
    }

    pub fn end_v1(&mut self, identity: Identity, commit: bool) -> Result<(), ErrorCode> {
        self.check(identity)?;
        match self.state {
            State::Ongoing => self.state = State::Prepared(commit, identity),
            State::Complete(was) if was == commit => {}
            _ => return Err(ErrorCode::INVALID_TXN_STATE),
        }
        Ok(())
    }

    pub fn end_v2(
        &mut self,
        identity: Identity,
        commit: bool,
        new_id: impl FnOnce() -> i64,
    ) -> Result<Identity, ErrorCode> {
        match self.state {
            State::Prepared(..) => return Err(ErrorCode::CONCURRENT_TRANSACTIONS),
            State::Complete(was) if Some(identity) == self.ended => {
                let repeated = (was == commit).then_some(self.identity);
                return repeated.ok_or(ErrorCode::INVALID_TXN_STATE);
            }
            _ => self.check(identity)?,
        }
        if commit && self.state != State::Ongoing {
            return Err(ErrorCode::INVALID_TXN_STATE);
        }
        let epoch = identity.epoch.saturating_add(1);
        self.state = State::Prepared(commit, Identity { epoch, ..identity });
        self.identity = self.next_identity(new_id);
        (self.renewed, self.ended) = (Some(identity), Some(identity));
        Ok(self.identity)
    }

    /// Returns the marker that every partition of the transaction now gets.
    pub fn complete(&mut self) -> Option<(bool, Identity)> {
        let State::Prepared(commit, identity) = self.state else {
            return None;
        };
        self.state = State::Complete(commit);
        Some((commit, identity))
    }

    fn next_identity(&self, new_id: impl FnOnce() -> i64) -> Identity {
        let (producer_id, epoch) = match self.identity.epoch {
            LAST_EPOCH.. => (new_id(), 0),
            epoch => (self.identity.producer_id, epoch + 1),
        };
        Identity { producer_id, epoch }
    }
}
