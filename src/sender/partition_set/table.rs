//! The partitions by the accumulator's slot, with indexes that are kept true to them: their timers,
//! and their places in line at their leaders. A partition changes only through [`Table::edit`],
//! and [`Table::refresh`] then draws the consequences.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Index;
use std::time::Instant;

use crate::record::prefetch;
use crate::sender::brokers::BrokerId;
use crate::sender::partition::{Need, Partition, Scope, StagingBudget};

/// How many partitions are [fetched](Table::prefetch) at a time: few enough to stay in the first cache.
pub(super) const PREFETCH_GROUP: usize = 24;

/// A broker that leads a partition of ours.
#[derive(Default)]
pub(super) struct Leader {
    /// Slots, by [`Need`]. They are checked when their turn comes, not when they change.
    lines: [VecDeque<usize>; Need::COUNT],
    /// The slots whose floors could be asked for while their batches linger, as of the last survey.
    pub lingering: Vec<usize>,
    pub staging: StagingBudget,
    /// At the last survey, the accumulator had a batch for it.
    pub is_needed: bool,
    /// Such a batch was ready, and its partition could take it.
    pub has_intake: bool,
}

impl Leader {
    pub fn has_waiting(&self) -> bool {
        self.lines.iter().any(|line| !line.is_empty())
    }
}

struct ScheduledPartition {
    partition: Partition,
    /// No later than the partition's deadline.
    timer: Option<Instant>,
    has_deadline: bool,
    place: Option<(BrokerId, Need)>,
    owes_results: bool,
    is_edited: bool,
    /// Its topic is due for a refresh on its account.
    awaits_metadata: bool,
}

#[derive(Default)]
pub(in crate::sender) struct Table {
    /// Boxed, so that growing the table does not copy every partition.
    slots: Vec<Option<Box<ScheduledPartition>>>,
    pub(super) leaders: BTreeMap<BrokerId, Leader>,
    timers: BTreeSet<(Instant, usize)>,
    /// How many partitions have a deadline. While none has, no timer is worth waking for.
    with_deadline: usize,
    using_spool: BTreeSet<usize>,
    /// How many partitions owe results.
    owing: usize,
    /// The slots that have been edited since the last refresh.
    edited: VecDeque<usize>,
    /// How many times a partition has been looked at, to show that idle ones cost nothing.
    #[cfg(all(test, feature = "testing"))]
    pub visits: std::cell::Cell<usize>,
}

impl Index<usize> for Table {
    type Output = Partition;

    fn index(&self, slot: usize) -> &Partition {
        self.count_visit();
        let entry = self.slots[slot].as_ref();
        &entry.expect("the slot is in use").partition
    }
}

impl Table {
    fn count_visit(&self) {
        #[cfg(all(test, feature = "testing"))]
        self.visits.update(|visits| visits + 1);
    }

    fn slot(&mut self, slot: usize) -> &mut ScheduledPartition {
        self.count_visit();
        self.slots[slot].as_mut().expect("the slot is in use")
    }

    pub fn contains(&self, slot: usize) -> bool {
        self.slots.get(slot).is_some_and(Option::is_some)
    }

    pub(super) fn insert(&mut self, partition: Partition) {
        let slot = partition.id().slot();
        if self.slots.len() <= slot {
            self.slots.resize_with(slot + 1, || None);
        }
        self.slots[slot] = Some(Box::new(ScheduledPartition {
            partition,
            timer: None,
            has_deadline: false,
            place: None,
            owes_results: false,
            is_edited: false,
            awaits_metadata: false,
        }));
    }

    /// It must be unused.
    pub(super) fn remove(&mut self, slot: usize) -> Partition {
        let entry = self.slots[slot].take().expect("it is in use");
        entry
            .timer
            .inspect(|&at| _ = self.timers.remove(&(at, slot)));
        self.with_deadline -= usize::from(entry.has_deadline);
        entry.partition
    }

    pub fn slots(&self, choose: impl Fn(&Partition) -> bool) -> Vec<usize> {
        (0..self.slots.len())
            .filter(|&it| self.contains(it) && choose(&self[it]))
            .collect()
    }

    /// Fetches these partitions, and then what they point to. Between turns the caches have gone cold,
    /// and misses that are met one by one cost a small batch more than all of its instructions.
    pub(super) fn prefetch(&self, slots: impl Iterator<Item = usize> + Clone) {
        let entries = slots.filter_map(|slot| self.slots[slot].as_deref());
        entries.clone().for_each(prefetch::whole);
        entries.for_each(|it| it.partition.prefetch_queue());
    }

    pub fn using_spool(&self) -> impl Iterator<Item = &Partition> {
        self.using_spool.iter().map(|&slot| &self[slot])
    }

    /// Those with a timer, which every batch in memory has until it is overdue.
    pub fn with_timers(&self) -> impl Iterator<Item = &Partition> {
        self.timers.iter().map(|&(_, slot)| &self[slot])
    }

    pub fn owes_results(&self) -> bool {
        self.owing > 0
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        (self.timers.first().filter(|_| self.with_deadline > 0)).map(|(at, _)| *at)
    }

    pub(super) fn fire_timers(&mut self, scope: &mut Scope) {
        while let Some(&(at, slot)) = self.timers.first()
            && at <= scope.cx.now
        {
            self.timers.pop_first();
            self.slot(slot).timer = None;
            self.index_anew(slot, scope);
        }
    }

    /// Looks at every partition, after a change to the brokers or the producer id. That is rare
    /// enough to visit the idle ones too, which keyless records must know about.
    pub fn review(&mut self, scope: &mut Scope) {
        let mut leading = BTreeSet::new();
        for slot in self.slots(|_| true) {
            leading.extend(self.edit(slot).leadership().leader);
        }
        self.refresh(scope);
        self.leaders.retain(|id, _| leading.contains(id));
    }

    /// The indexes know nothing of the change until the next [`refresh`](Self::refresh).
    pub fn edit(&mut self, slot: usize) -> &mut Partition {
        let entry = self.slots[slot].as_mut().expect("the slot is in use");
        if !std::mem::replace(&mut entry.is_edited, true) {
            self.edited.push_back(slot);
        }
        &mut entry.partition
    }

    /// Draws every consequence of the edits so far.
    pub fn refresh(&mut self, scope: &mut Scope) {
        while let Some(slot) = self.edited.pop_front() {
            self.index_anew(slot, scope);
        }
    }

    fn index_anew(&mut self, slot: usize, scope: &mut Scope) {
        self.count_visit();
        let entry = self.slots[slot].as_mut().expect("the slot is in use");
        entry.is_edited = false;
        let partition = &mut entry.partition;
        let timer = partition.advance(scope);
        // A timer that is too early costs one look when it fires. Moving it would cost each batch.
        if let Some(at) = timer.filter(|at| entry.timer.is_none_or(|set| *at < set)) {
            if let Some(old) = entry.timer.replace(at) {
                self.timers.remove(&(old, slot));
            }
            self.timers.insert((at, slot));
        }
        self.with_deadline += usize::from(timer.is_some());
        self.with_deadline -=
            usize::from(std::mem::replace(&mut entry.has_deadline, timer.is_some()));
        let owes = partition.owes_results();
        self.owing += usize::from(owes);
        self.owing -= usize::from(std::mem::replace(&mut entry.owes_results, owes));
        match partition.uses_spool() {
            true => self.using_spool.insert(slot),
            false => self.using_spool.remove(&slot),
        };

        let need = partition.need(scope).map(|(need, _)| need);
        if matches!(need, Some(Need::Stage | Need::Look(_))) {
            partition.unstage();
        }
        let id = partition.leadership().leader;
        let (leader, place) = (
            id.map(|id| self.leaders.entry(id).or_default()),
            id.zip(need),
        );
        if std::mem::replace(&mut entry.place, place) != place
            && let Some((leader, need)) = leader.zip(need)
        {
            leader.lines[need.index()].push_back(slot);
        }
        if !partition.is_empty() && partition.leadership().is_cut_off(scope) {
            self.await_metadata(slot, scope);
        }
    }

    /// The slot whose turn it is in a line, and the index of its batch. It stays first until it is
    /// [served](Self::serve).
    pub(super) fn peek(
        &mut self,
        id: BrokerId,
        line: Need,
        scope: &mut Scope,
    ) -> Option<(usize, usize)> {
        loop {
            let slot = *self.leaders.get(&id)?.lines[line.index()].front()?;
            let is_listed = self.contains(slot) && self.slot(slot).place == Some((id, line));
            // Time alone can change what it needs.
            match is_listed.then(|| self[slot].need(scope)).flatten() {
                Some((need, index)) if need == line => return Some((slot, index)),
                _ if is_listed => {
                    self.serve(id, line);
                    self.index_anew(slot, scope);
                    scope.cx.has_work = true;
                }
                _ => drop(self.leaders.get_mut(&id)?.lines[line.index()].pop_front()),
            }
        }
    }

    /// Takes the first partition out of a line. It joins one again once it has been edited.
    pub(super) fn serve(&mut self, id: BrokerId, line: Need) -> (&mut Partition, &StagingBudget) {
        let leader = self.leaders.get_mut(&id).expect("it has a line");
        let slot = leader.lines[line.index()].pop_front().expect("one waits");
        let entry = self.slots[slot].as_mut().expect("the slot is in use");
        entry.place = None;
        (&mut entry.partition, &leader.staging)
    }

    /// Has the partition's topic asked about, unless it has been on this partition's account.
    pub(super) fn await_metadata(&mut self, slot: usize, scope: &mut Scope) {
        if !std::mem::replace(&mut self.slot(slot).awaits_metadata, true) {
            scope.stale.push(self[slot].id().clone());
        }
    }

    pub fn note_metadata(&mut self, slot: usize) {
        self.slot(slot).awaits_metadata = false;
    }

    /// The number of items in its collections that traffic can add to.
    #[cfg(all(test, feature = "testing"))]
    pub fn items_held(&self) -> usize {
        let lines = self.leaders.values().flat_map(|it| &it.lines);
        let waiting = (self.slots.iter().flatten()).map(|it| it.partition.count_waiting());
        lines.map(VecDeque::len).chain(waiting).sum::<usize>() + self.timers.len()
    }

    #[cfg(all(test, feature = "testing"))]
    pub fn lose_timers(&mut self) {
        self.timers.clear();
    }
}
