//! From the accumulator to the partitions' queues, and from there to the leaders. Batches stay in
//! the accumulator, filling, until a request can take them.

mod lookups;
mod produce;
mod survey;
mod table;

use std::task::{self, Poll};
use std::time::{Duration, Instant};

pub(super) use lookups::on_looked_up;
pub(super) use produce::on_produced;

use super::brokers::{Broker, BrokerId, Purpose};
use super::partition::{Need, Partition, Scope};
use super::transactions::Batches;
use crate::accumulator::host::{self, Interest};
use crate::accumulator::{Accumulator, Drainer, SealedBatch, TopicPartition};
use crate::error::{Error, Result};
use crate::record::Codec;
use produce::{DraftSpace, ProduceDraft};
use survey::Survey;
use table::{PREFETCH_GROUP, Table};

/// Batches that one partition hands to the spool in one turn.
const MAX_SPOOL_INTAKE: usize = 256;
/// Partitions whose floors one request asks for during a linger: few enough for the broker to have
/// answered when their batches come.
const MAX_LINGERING_LOOKUPS: usize = 32;
/// How long a new batch may go unseen during a long linger, and so its leader unconnected.
const MAX_UNSEEN: Duration = Duration::from_millis(10);
/// A shorter nap would end before most replies come, and before the drainer's second looks.
const MIN_UNSEEN: Duration = Duration::from_millis(1);

pub(super) struct PartitionSet<A: Accumulator> {
    pub table: Table,
    accumulator: A,
    drainer: Drainer<A>,
    survey: Survey,
    /// When batches were last taken for a leader.
    taken_at: Option<Instant>,
    /// The accumulator is closed and empty.
    is_drained: bool,
    /// Scratch space for the drainer, kept for its capacity.
    taken: Vec<SealedBatch>,
    /// The same for a survey: slots, when their batches were opened, and whether those are ready.
    pending: Vec<(usize, Instant, bool)>,
    draft_space: DraftSpace,
}

/// When a partition takes another batch from the accumulator.
#[derive(Clone, Copy, PartialEq)]
enum Intake {
    /// When the batch can go in the request being built.
    ToSend,
    /// While fewer than this many wait to be sent, so that compression overlaps the round trip.
    ToCompress { ahead: usize },
    /// The compressors have enough to do.
    Paused,
}

impl Intake {
    fn now(scope: &Scope) -> Self {
        let threads = scope.cx.config.compression_threads;
        match scope.cx.config.compression.codec {
            Codec::None => Self::ToSend,
            _ if scope.compressing >= 2 * threads => Self::Paused,
            _ => Self::ToCompress { ahead: threads + 1 },
        }
    }

    fn admits(self, partition: &Partition, scope: &Scope) -> bool {
        !partition.lacks_producer_id(scope)
            && match self {
                Self::ToSend => partition.could_send_another(scope),
                Self::ToCompress { ahead } => partition.count_waiting() < ahead,
                Self::Paused => false,
            }
    }
}

impl<A: Accumulator> PartitionSet<A> {
    pub fn new(accumulator: A, drainer: Drainer<A>, now: Instant) -> Self {
        Self {
            table: Table::default(),
            accumulator,
            drainer,
            survey: Survey::new(now),
            taken_at: None,
            is_drained: false,
            taken: Vec::new(),
            pending: Vec::new(),
            draft_space: DraftSpace::default(),
        }
    }

    pub fn accumulator(&self) -> &A {
        &self.accumulator
    }

    /// Gives the accumulator the topic with `count` partitions, and adds the new ones to `slots`.
    pub fn resize(
        &mut self,
        name: &str,
        count: u32,
        slots: &mut Vec<usize>,
        now: Instant,
    ) -> Result<()> {
        let ids = (self.accumulator.set_partition_count(name, count)?).partitions();
        for id in ids.into_iter().skip(slots.len()) {
            slots.push(id.slot());
            self.table.insert(Partition::new(id, now));
        }
        Ok(())
    }

    /// Forgets a topic, unless one of its records has no result.
    pub fn retire(&mut self, name: &str, slots: &[usize], scope: &mut Scope) -> bool {
        let may_retire = slots.iter().all(|&slot| self.table[slot].may_retire(scope));
        let is_retired = may_retire && self.drainer.retire_topic(name);
        if is_retired {
            (slots.iter()).for_each(|&slot| self.table.remove(slot).retire(scope));
        }
        is_retired
    }

    /// Whether the accumulator is closed, and every record has its result.
    pub fn is_finished(&self) -> bool {
        self.is_drained && !self.table.owes_results()
    }

    pub fn note_if_drained(&mut self) {
        self.is_drained = self.is_drained || self.drainer.is_finished();
    }

    pub fn has_batches(&self) -> bool {
        self.table.owes_results() || self.survey.oldest.is_some()
    }

    pub fn poll_changed(&mut self, cx: &mut task::Context<'_>, scope: &Scope) -> Poll<()> {
        let interest = match self.next_look(scope) {
            Some(_) => Interest::ReadyBatch,
            None => Interest::AnyBatch,
        };
        host::poll_for(&mut self.drainer, cx, interest)
    }

    /// While a reply is to come, a batch that opens need not wake the sender: the reply will, or
    /// else this deadline, which leaves half of that batch's linger for connecting and lookups.
    fn next_look(&self, scope: &Scope) -> Option<Instant> {
        let unseen = (scope.cx.config.linger / 2).min(MAX_UNSEEN);
        let at = self.taken_at? + unseen;
        (unseen >= MIN_UNSEEN && self.table.owes_results() && scope.cx.now < at).then_some(at)
    }

    pub fn deadline(&mut self, now: Instant, scope: &Scope) -> Option<Instant> {
        let linger = (self.drainer.next_deadline(now)).or_else(|| self.next_look(scope));
        if scope.stop.is_some() {
            return linger;
        }
        let survey = (self.survey).deadline(linger, self.is_saturated(scope), &scope.cx);
        survey.into_iter().chain(self.table.deadline()).min()
    }

    /// Fires the timers, and finds out what the batches in the accumulator need.
    pub fn advance(&mut self, scope: &mut Scope) {
        self.table.fire_timers(scope);
        if scope.stop.is_some() || (self.survey).is_due(self.is_saturated(scope), &scope.cx) {
            self.survey(scope);
        }
        // Batches that expire in the accumulator take the same way out as the others.
        let (now, timeout) = (scope.cx.now, scope.cx.config.delivery_timeout);
        match self.survey.oldest {
            Some(_) if scope.stop.is_some() => self.fail_where(None, scope, |_, _| true),
            Some(oldest) if oldest + timeout <= now => {
                self.drainer.take_expired(now - timeout, &mut self.taken);
                self.admit_taken(scope);
                self.survey(scope);
            }
            _ => {}
        }
    }

    /// Whether each leader is held up, or is already known to have batches to take.
    fn is_saturated(&self, scope: &Scope) -> bool {
        let is_held_up = |broker: &Broker| match broker.channel() {
            Some(channel) => channel.is_busy() && !channel.can_take_request(&scope.cx),
            None => broker.is_stalled(),
        };
        let mut leaders = self.table.leaders.iter();
        leaders.len() > 0
            && leaders
                .all(|(&id, it)| it.has_intake || scope.brokers.listed(id).is_none_or(is_held_up))
    }

    fn survey(&mut self, scope: &mut Scope) {
        for leader in self.table.leaders.values_mut() {
            (leader.is_needed, leader.has_intake) = (false, false);
            leader.lingering.clear();
        }
        let intake = Intake::now(scope);
        self.survey = Survey::new(scope.cx.now);
        let mut stopped = Vec::new();
        self.pending.clear();
        host::pending_slots(&mut self.drainer, scope.cx.now).for_each(|it| self.pending.push(it));
        for (at, &(slot, opened_at, is_ready)) in self.pending.iter().enumerate() {
            if at % PREFETCH_GROUP == 0 {
                (self.table).prefetch(
                    self.pending[at..]
                        .iter()
                        .take(PREFETCH_GROUP)
                        .map(|it| it.0),
                );
            }
            let partition = &self.table[slot];
            if scope.stop_of(partition.id()).is_some() {
                stopped.push(slot);
                continue;
            }
            self.survey.count(opened_at);
            let (leadership, lacks_id) =
                (partition.leadership(), partition.lacks_producer_id(scope));
            let (leader, is_cut_off) = (leadership.leader, leadership.is_cut_off(scope));
            let known = leader.and_then(|id| self.table.leaders.get(&id));
            let has_intake = known.is_some_and(|it| it.has_intake)
                || (is_ready && intake.admits(partition, scope));
            let could_use_floor = !is_ready && partition.could_use_floor(opened_at, scope);
            if let Some(leader) = leader.and_then(|id| self.table.leaders.get_mut(&id)) {
                if could_use_floor && leader.lingering.len() < MAX_LINGERING_LOOKUPS {
                    leader.lingering.push(slot);
                }
                leader.is_needed = true;
                leader.has_intake = has_intake;
            }
            if is_cut_off {
                self.table.await_metadata(slot, scope);
            } else if lacks_id {
                scope.numbering.want_stamp(self.table[slot].id());
            }
        }
        (stopped.into_iter()).for_each(|slot| self.fail(slot, None, scope));
    }

    fn admit_taken(&mut self, scope: &mut Scope) {
        for batch in self.taken.drain(..) {
            batch.prefetch_bytes();
            self.survey.partitions = self.survey.partitions.saturating_sub(1);
            self.table.edit(batch.partition().slot()).push(batch, scope);
        }
        self.table.refresh(scope);
    }

    /// Fails what waits for the partition, in the accumulator too; with no error, as the sender
    /// or the partition has stopped. Later records get their own chance.
    pub fn fail(&mut self, slot: usize, error: Option<&Error>, scope: &mut Scope) {
        let partition = self.table.edit(slot);
        while let Some(batch) = self.drainer.take(partition.id()) {
            partition.push(batch, scope);
        }
        error.inspect(|error| partition.fail_waiting(error, scope));
        self.table.refresh(scope);
    }

    /// If the transaction's time is up, tells it so, and what has held its batches up.
    pub fn time_transaction_out(&mut self, scope: &mut Scope) {
        if !(scope.numbering.transactions()).is_some_and(|it| it.is_timing_out(scope.cx.now)) {
            return;
        }
        let waiting = self.waiting(scope.cx.now).into_iter();
        let mut waiting = waiting.map(|(slot, _)| &self.table[slot]);
        let held_up =
            waiting.find(|it| it.leadership().is_suspect(scope) || it.lacks_producer_id(scope));
        let obstacle = held_up.map(|it| {
            let cause = it.trouble(scope);
            cause.with_message(format!("{} was waiting: {}", it.id(), cause.message()))
        });
        let transactions = scope
            .numbering
            .transactions_mut()
            .expect("one is timing out");
        transactions.time_out(obstacle, &scope.brokers, &mut scope.cx);
    }

    /// Fails what an aborted transaction need not send, and tells it how far the rest is.
    pub fn advance_transactions(&mut self, scope: &mut Scope) {
        if let Some(error) = (scope.numbering.transactions()).and_then(|it| it.progress().refusal())
        {
            for (slot, _) in self.waiting(scope.cx.now) {
                self.fail(slot, None, scope);
                self.table.edit(slot).fail_unwritten(&error, scope);
            }
            self.table.refresh(scope);
        }
        let Some(transactions) = scope.numbering.transactions_mut() else {
            return;
        };
        self.note_if_drained();
        let is_produce = |it: &Purpose| matches!(it, Purpose::Produce(_));
        let is_in_flight = (scope.brokers.channels()).any(|it| it.awaited().any(is_produce));
        let batches = match self.is_drained {
            _ if is_in_flight || self.table.owes_results() => Batches::Unfinished,
            true => Batches::Closed,
            false => Batches::Finished,
        };
        transactions.advance(batches, &mut scope.brokers, &mut scope.cx);
    }

    pub fn fail_where(
        &mut self,
        error: Option<&Error>,
        scope: &mut Scope,
        choose: impl Fn(&Partition, &Scope) -> bool,
    ) {
        for slot in self.table.slots(|it| choose(it, scope)) {
            self.fail(slot, error, scope);
        }
    }

    /// Each partition that has a batch in memory or in the accumulator, with when that was opened.
    pub fn waiting(&mut self, now: Instant) -> Vec<(usize, Instant)> {
        let pending = host::pending_slots(&mut self.drainer, now).map(|(slot, at, _)| (slot, at));
        let queued = self.table.with_timers();
        (pending.chain(queued.filter_map(|it| Some((it.id().slot(), it.oldest_in_memory()?)))))
            .collect()
    }

    /// Takes the ready batches of the partitions that are spooling.
    pub fn take_for_spool(&mut self, scope: &mut Scope) {
        let mut rounds = 0;
        while rounds < MAX_SPOOL_INTAKE && self.table.using_spool().next().is_some() {
            let ready =
                (self.drainer.pending(scope.cx.now)).take_while(|(_, _, is_ready)| *is_ready);
            let spooling = ready.filter(|(id, ..)| self.table[id.slot()].is_spooling());
            let ids: Vec<_> = spooling.map(|(id, ..)| id.clone()).collect();
            let before = self.taken.len();
            (self.taken).extend(ids.iter().filter_map(|id| self.drainer.take(id)));
            if self.taken.len() == before {
                break;
            }
            rounds += 1;
        }
        scope.cx.has_work |= rounds == MAX_SPOOL_INTAKE;
        if rounds > 0 {
            // Together, so that they share a write.
            self.admit_taken(scope);
            self.survey(scope);
        }
    }

    /// Connects to the leaders that are needed, and makes a request of each that can take one.
    pub fn dispatch(&mut self, scope: &mut Scope) {
        use std::ops::Bound::{Excluded, Unbounded};
        // Decided once, so that the first broker cannot keep the compressors to itself.
        let (intake, mut from) = (Intake::now(scope), Unbounded);
        while let Some((&id, leader)) = self.table.leaders.range((from, Unbounded)).next() {
            from = Excluded(id);
            let Some(broker) = scope.brokers.listed(id) else {
                continue;
            };
            let Some(channel) = broker.channel() else {
                // Keyless records avoid a stalled leader, so they cannot be what finds it recovered.
                if leader.is_needed || leader.has_waiting() || broker.is_stalled() {
                    scope.brokers.connect(id, &mut scope.cx);
                }
                continue;
            };
            let has_intake = leader.has_intake && !channel.should_let_batches_fill();
            lookups::request(id, &mut self.table, scope);
            let channel = scope.brokers.channel(id).expect("it is connected");
            if !channel.is_unidentified && channel.can_take_request(&scope.cx) {
                // What waits in line goes first, and then new batches.
                let mut space = std::mem::take(&mut self.draft_space);
                let mut draft = ProduceDraft::new(id, &mut space, scope);
                if draft.fill(&mut self.table, scope) && has_intake && intake == Intake::ToSend {
                    let mut included = Vec::from_iter(draft.batches.iter().map(|it| it.slot));
                    included.sort_unstable();
                    self.take_batches(id, intake, draft.room, &included, scope);
                    draft.fill(&mut self.table, scope);
                }
                draft.send(&mut self.table, scope);
                self.draft_space = space;
            }
            self.table.refresh(scope);
            if has_intake && intake != Intake::ToSend {
                self.take_batches(id, intake, scope.cx.config.max_request_size, &[], scope);
            }
            while self.table.leaders[&id].staging.has_room()
                && let Some((slot, index)) = self.table.peek(id, Need::Stage, scope)
            {
                let (partition, budget) = self.table.serve(id, Need::Stage);
                partition.stage(index, budget, scope);
                self.table.edit(slot);
                self.table.refresh(scope);
            }
        }
    }

    /// Moves one batch each from the leader's partitions to their queues, but for the slots `except`.
    fn take_batches(
        &mut self,
        id: BrokerId,
        intake: Intake,
        room: usize,
        except: &[usize],
        scope: &mut Scope,
    ) {
        let choose = |candidate: &TopicPartition| {
            let partition = &self.table[candidate.slot()];
            partition.leadership().leader == Some(id)
                && except.binary_search(&candidate.slot()).is_err()
                && intake.admits(partition, scope)
        };
        self.drainer
            .drain(scope.cx.now, room, choose, &mut self.taken);
        // Until the next survey, only a drain that found something is worth repeating.
        let leader = self.table.leaders.get_mut(&id).expect("it leads");
        leader.has_intake = !self.taken.is_empty();
        if let Some(channel) = scope.brokers.channel(id).filter(|_| leader.has_intake) {
            self.taken_at = Some(scope.cx.now);
            let had_room = |it: &SealedBatch| {
                let record = it.size() / it.record_count() as usize;
                it.size() + 2 * record <= it.size_limit()
                    && !host::has_sealed(&self.drainer, it.partition())
            };
            let could_grow = self.taken.iter().all(had_room)
                && self.taken.iter().map(SealedBatch::size).sum::<usize>() < room / 2
                && self.accumulator.pool().is_plentiful();
            // Records that come one at a time would gain no company by waiting.
            channel.note_intake(could_grow && self.taken.iter().any(|it| it.record_count() > 1));
        }
        self.admit_taken(scope);
    }
}
