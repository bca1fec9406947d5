//! The cluster's transactions and consumer groups' offsets.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::coordinator::{Coordinator, Epochs, State};
use crate::protocol::{ErrorCode, Identity};

/// Kafka's default `transaction.max.timeout.ms`.
const MAX_TIMEOUT_MS: i32 = 900_000;

/// A group, a topic and a partition.
pub type OffsetKey = (String, String, i32);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Member {
    Partition(String, u32),
    Group(String),
}

#[derive(Default)]
pub struct Transactions {
    /// The feature `transaction.version`, and how often it has changed.
    pub level: i16,
    pub level_epoch: i64,
    pub epochs: Epochs,
    /// The broker that coordinates every id and group while it is up.
    pub broker: usize,
    pub offsets: BTreeMap<OffsetKey, i64>,
    /// The generation of each group and member id.
    pub group_members: BTreeMap<(String, String), i32>,
    pub by_id: BTreeMap<String, Transaction>,
    /// An older leader has let in a batch that was in no open transaction.
    pub has_stray_batch: bool,
}

pub struct Transaction {
    pub coordinator: Coordinator,
    members: BTreeSet<Member>,
    offsets: BTreeMap<OffsetKey, i64>,
    timeout: Duration,
    /// When an open one times out, or a prepared one has its markers.
    due_at: Option<Instant>,
}

/// What a partition is told of a transaction's end.
pub struct Marker {
    pub topic: String,
    pub partition: u32,
    pub identity: Identity,
    pub commit: bool,
}

impl Transactions {
    pub fn is_v2(&self) -> bool {
        self.level >= 2
    }

    pub fn set_level(&mut self, level: i16) {
        (self.level, self.level_epoch) = (level, self.level_epoch + 1);
    }

    /// `first_epoch` is that of an id that is new.
    pub fn init(
        &mut self,
        (id, timeout_ms): (&str, i32),
        mut current: Option<Identity>,
        first_epoch: i16,
        markers_at: Instant,
        mut new_id: impl FnMut() -> i64,
    ) -> Result<Identity, ErrorCode> {
        if id.is_empty() {
            return Err(ErrorCode::INVALID_REQUEST);
        }
        if !(1..=MAX_TIMEOUT_MS).contains(&timeout_ms) {
            return Err(ErrorCode::INVALID_TRANSACTION_TIMEOUT);
        }
        let rules = (self.is_v2(), self.epochs);
        let it = self.by_id.entry(id.into()).or_insert_with(|| {
            current = None;
            let (producer_id, epoch) = (new_id(), first_epoch - 1);
            Transaction {
                coordinator: Coordinator::new(Identity { producer_id, epoch }),
                members: BTreeSet::new(),
                offsets: BTreeMap::new(),
                timeout: Duration::ZERO,
                due_at: None,
            }
        });
        let identity = it.change(markers_at, |it| it.init(current, rules, new_id))?;
        it.timeout = Duration::from_millis(timeout_ms as u64);
        Ok(identity)
    }

    pub fn get(&mut self, id: &str) -> Result<&mut Transaction, ErrorCode> {
        (self.by_id.get_mut(id)).ok_or(ErrorCode::INVALID_PRODUCER_ID_MAPPING)
    }

    /// Aborts every open transaction, as its timeout would.
    pub fn time_out(&mut self, now: Instant) {
        let is_open = |it: &&mut Transaction| it.coordinator.state == State::Ongoing;
        (self.by_id.values_mut().filter(is_open)).for_each(|it| it.due_at = Some(now));
    }

    /// Forgets every id that has no transaction under way, as `transactional.id.expiration.ms` does.
    pub fn expire_ids(&mut self) {
        let is_in_use =
            |it: &Transaction| matches!(it.coordinator.state, State::Ongoing | State::Prepared(..));
        self.by_id.retain(|_, it| is_in_use(it));
    }

    /// Applies the passing of time. With `hurries`, no marker is left for later.
    pub fn tend(&mut self, now: Instant, hurries: bool) -> Vec<Marker> {
        let (mut markers, is_v2) = (Vec::new(), self.is_v2());
        for it in self.by_id.values_mut() {
            let is_due = it.due_at.is_some_and(|at| at <= now);
            if is_due && it.coordinator.state == State::Ongoing {
                it.coordinator.fence(is_v2);
            }
            let completed = (is_due || hurries).then(|| it.coordinator.complete());
            let Some((commit, identity)) = completed.flatten() else {
                continue;
            };
            it.due_at = None;
            let offsets = std::mem::take(&mut it.offsets);
            self.offsets.extend(offsets.into_iter().filter(|_| commit));
            for member in std::mem::take(&mut it.members) {
                if let Member::Partition(topic, partition) = member {
                    markers.push(Marker {
                        topic,
                        partition,
                        identity,
                        commit,
                    });
                }
            }
        }
        markers
    }
}

impl Transaction {
    /// If that decides the transaction, its markers are written at `markers_at`.
    pub fn change<T>(
        &mut self,
        markers_at: Instant,
        change: impl FnOnce(&mut Coordinator) -> T,
    ) -> T {
        let before = self.coordinator.state;
        let result = change(&mut self.coordinator);
        if self.coordinator.state != before && matches!(self.coordinator.state, State::Prepared(..))
        {
            self.due_at = Some(markers_at);
        }
        result
    }

    pub fn add(
        &mut self,
        identity: Identity,
        member: Member,
        now: Instant,
    ) -> Result<(), ErrorCode> {
        self.coordinator.add(identity)?;
        self.due_at.get_or_insert(now + self.timeout);
        self.members.insert(member);
        Ok(())
    }

    /// What a leader asks before it takes a transaction's first write, in protocol 1.
    pub fn verify(&self, identity: Identity, member: &Member) -> Result<(), ErrorCode> {
        self.coordinator.check(identity)?;
        (self.members.contains(member).then_some(())).ok_or(ErrorCode::TRANSACTION_ABORTABLE)
    }

    pub fn add_offset(&mut self, key: OffsetKey, offset: i64) {
        self.offsets.insert(key, offset);
    }
}
