//! The rules that keep one partition's batches in the log once and in order, as a state machine
//! with no batch, socket or clock in it. [`Sequencer::next_step`] says what may be done, and
//! [`Sequencer::apply`] is the one way in which its state changes.
//!
//! 1. A batch keeps its stamp across attempts, so that a broker that remembers it drops a repeat.
//! 2. Batches are pipelined only to a leader that has just acknowledged one, as a broker with no
//!    memory of the producer takes any sequence. A batch in doubt goes alone, oldest first.
//! 3. A batch in doubt is sent again only once the log has been searched for it, since our clock
//!    proves nothing of the broker's memory. That memory is trusted only where the log cannot tell,
//!    and in a transaction, whose producer a broker keeps. A refusal of its stamp proves nothing:
//!    the log is searched. The refusal holds only for that leader, and until an earlier batch is stored.
//! 4. A batch that a later one has overtaken is neither sent nor acknowledged out of order.
//! 5. A failure or a refusal ends the numbering. The next begins, under an identity that this
//!    partition has not used, once nothing is in doubt.
//! 6. What cannot be shown fails as "may be written", and is not sent again.

mod interface;
mod journal;
#[cfg(all(test, feature = "testing"))]
mod model;

use std::collections::VecDeque;

pub(super) use interface::{
    Answer, BatchId, Coverage, Input, LogPosition, Output, Reason, Stamped, Step,
};

use crate::record::{Stamp, prefetch};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Sequencer {
    /// The numbered batches, oldest first. One that has ended stays until those before it have,
    /// and its attempt too, as it bears on their fate.
    batches: VecDeque<Numbered>,
    numbering: Numbering,
    /// The leader has acknowledged the latest batch that it answered.
    may_pipeline: bool,
    /// No batch here can be at a lower offset.
    floor: i64,
    /// The log ended there shortly before these batches, so a start beyond it may have passed them.
    is_floor_close: bool,
    /// The highest start of the log that a broker has reported.
    log_start: i64,
    /// The timestamp of the batch before the oldest here, if the broker has taken one of this
    /// numbering, and lately.
    predecessor: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Numbering {
    #[default]
    NotBegun,
    /// With the next batch's stamp.
    Open(Stamp),
    /// No batch is added, and the stamp is spent.
    Ended(Stamp),
    /// As `Ended`, and a batch was given up in doubt. It may yet land, and so let in the lost
    /// attempts behind it: no refusal is final.
    Abandoned(Stamp),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Numbered {
    id: BatchId,
    stamp: Stamp,
    records: u32,
    /// Its largest timestamp, from which a broker counts the time until it forgets the producer.
    timestamp: i64,
    fate: Fate,
    attempt: Option<Transmission>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Fate {
    /// No attempt that has ended can have been written.
    Unwritten,
    /// One may have been, or may yet be.
    InDoubt,
    /// In doubt, and the log has just been searched for it in vain.
    NotFound,
    /// In doubt. The log cannot tell, and the broker should recognise it.
    Remembered,
    /// In doubt, and its stamp has been refused.
    Disputed,
    /// It is not in the log, and cannot get there under this stamp.
    Void,
    /// Ended: acknowledged, with the offset that follows it if that is known.
    Stored(Option<i64>),
    /// Ended: failed, and not written.
    Dropped,
    /// Ended: failed, and may be written.
    Abandoned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Transmission {
    Alone,
    /// Behind another, so a refusal may only echo that one's.
    Pipelined,
}

impl Fate {
    fn is_in_doubt(self) -> bool {
        self.is_worth_resending() || self == Self::Disputed
    }

    fn is_worth_resending(self) -> bool {
        matches!(self, Self::InDoubt | Self::NotFound | Self::Remembered)
    }

    fn has_ended(self) -> bool {
        matches!(self, Self::Stored(_) | Self::Dropped | Self::Abandoned)
    }
}

impl Numbered {
    fn may_be_written(&self) -> bool {
        self.fate.is_in_doubt() || self.attempt.is_some()
    }
}

/// The stamp of the batch that follows `records` records. Sequences wrap at 2^31.
fn stamp_after(stamp: Stamp, records: u32) -> Stamp {
    let sequence = stamp.sequence.wrapping_add_unsigned(records) & i32::MAX;
    match stamp {
        Stamp::NONE => stamp,
        _ => Stamp { sequence, ..stamp },
    }
}

impl Sequencer {
    /// `window` batches may be in flight. A broker is trusted to remember batches whose timestamps
    /// are `remembered_from` or later.
    pub fn next_step(&self, window: usize, remembered_from: impl FnOnce() -> i64) -> Step {
        if self.batches.is_empty() {
            return Step::Number;
        }
        let in_flight = (self.batches.iter()).take_while(|it| it.attempt.is_some());
        let in_flight = in_flight.count();
        if self.has_attempts() {
            return match self.batches.get(in_flight) {
                _ if !self.may_pipeline || in_flight >= window => Step::Wait,
                None => Step::Number,
                Some(next) if next.fate == Fate::Unwritten && next.attempt.is_none() => {
                    Step::Send(next.id)
                }
                Some(_) => Step::Wait,
            };
        }
        let has = |fate| (self.batches.iter()).any(|it| it.fate == fate && it.stamp != Stamp::NONE);
        let is_in_transaction = self.batches.iter().any(|it| it.stamp.transactional);
        if (has(Fate::InDoubt) && !is_in_transaction)
            || (has(Fate::Remembered) && !self.is_remembered(remembered_from()))
        {
            return Step::Search;
        }
        // Behind a refusal, only a batch in doubt is worth sending, and those that lead up to it.
        let last_to_resend = (self.batches.iter()).rposition(|it| it.fate.is_worth_resending());
        let mut is_behind_refusal = false;
        for (index, batch) in self.batches.iter().enumerate() {
            match batch.fate {
                fate if fate.is_worth_resending() => return Step::Send(batch.id),
                Fate::Unwritten if !is_behind_refusal || Some(index) < last_to_resend => {
                    return Step::Send(batch.id);
                }
                Fate::Disputed | Fate::Void => is_behind_refusal = true,
                _ => {}
            }
        }
        match has(Fate::Disputed) {
            true => Step::Search,
            false => Step::Number,
        }
    }

    pub fn apply(&mut self, input: Input<'_>, out: &mut Vec<Output>) {
        match input {
            Input::Numbered {
                id,
                records,
                timestamp,
                first,
            } => {
                let stamp = self.next_stamp().unwrap_or(first);
                if stamp != Stamp::NONE {
                    self.numbering = Numbering::Open(stamp_after(stamp, records));
                }
                if self.batches.is_empty() {
                    // Most partitions of a wide topic never hold a second.
                    self.batches.clear();
                    self.batches.reserve_exact(1);
                }
                self.batches.push_back(Numbered {
                    id,
                    stamp,
                    records,
                    timestamp,
                    fate: Fate::Unwritten,
                    attempt: None,
                });
            }
            Input::Sent(id) => {
                let attempt = match self.has_attempts() {
                    true => Transmission::Pipelined,
                    false => Transmission::Alone,
                };
                let batch = self.batch(id);
                batch.attempt = Some(attempt);
                if batch.fate.is_worth_resending() {
                    batch.fate = Fate::InDoubt;
                }
            }
            Input::Answered(id, answer) => self.answered(self.index(id), answer, out),
            Input::LogStart(offset) => self.log_start = self.log_start.max(offset),
            Input::Floor(offset) => {
                (self.floor, self.is_floor_close) = (self.floor.max(offset), true);
            }
            Input::Searched {
                found,
                coverage,
                remembered_from,
            } => self.searched(found, coverage, remembered_from, out),
            Input::Split { id, kept, rest } => {
                let index = self.index(id);
                let whole = self.batches[index];
                self.batches[index].records = kept;
                let rest = Numbered {
                    id: rest,
                    stamp: stamp_after(whole.stamp, kept),
                    records: whole.records - kept,
                    ..whole
                };
                self.batches.insert(index + 1, rest);
            }
            Input::Dated(id, timestamp) => self.batch(id).timestamp = timestamp,
            Input::Amended(id) if self.stamp(id).is_none_or(|it| it == Stamp::NONE) => {}
            Input::Amended(id) => self.void(self.index(id)),
            Input::GivenUp(id) => drop(self.give_up(self.index(id))),
            Input::EpochChanged => self.end_numbering(Numbering::Ended),
            Input::LeaderChanged => {
                self.may_pipeline = false;
                self.withdraw_refusals(0);
            }
            Input::Idled if !self.batches.is_empty() => {}
            Input::Idled => {
                (self.may_pipeline, self.is_floor_close, self.predecessor) = (false, false, None);
            }
            Input::LogReplaced => self.log_replaced(out),
            Input::Restored {
                journalled,
                on_disk,
            } => *self = Self::restore(journalled, on_disk),
        }
        self.conclude(out);
    }

    fn answered(&mut self, index: usize, answer: Answer, out: &mut Vec<Output>) {
        let batch = &mut self.batches[index];
        let is_alone = batch.attempt.take() == Some(Transmission::Alone);
        self.may_pipeline = false;
        match answer {
            _ if batch.fate.has_ended() => {}
            Answer::Stored(place) => {
                let is_ended = self.numbering != Numbering::NotBegun && self.next_stamp().is_none();
                self.may_pipeline = index == 0 && !is_ended;
                self.store(index, place, out);
            }
            Answer::NotWritten => {}
            Answer::MayBeWritten => batch.fate = Fate::InDoubt,
            Answer::Refused | Answer::Forgotten if !is_alone || batch.stamp == Stamp::NONE => {}
            Answer::Refused | Answer::Forgotten => match batch.fate {
                Fate::Unwritten => self.void(index),
                _ => batch.fate = Fate::Disputed,
            },
        }
        if answer == Answer::Forgotten {
            self.predecessor = None;
        }
    }

    fn searched(
        &mut self,
        found: &[(BatchId, LogPosition)],
        coverage: Coverage,
        remembered_from: i64,
        out: &mut Vec<Output>,
    ) {
        let is_partial = coverage == Coverage::Partial;
        let took_in_order = is_partial && self.took_in_order(remembered_from);
        // In the log's order, which shows one that has landed behind a later one.
        let mut found = found.to_vec();
        found.sort_by_key(|(_, place)| place.offset);
        for (id, place) in found {
            if let Some(index) = self.batches.iter().position(|it| it.id == id) {
                self.store(index, place, out);
            }
        }
        // The answers to these may also settle the batches that are disputed.
        if is_partial && self.may_resend_unsettled(remembered_from) {
            let unsettled = (self.batches.iter_mut()).filter(|it| it.fate.is_worth_resending());
            return unsettled.for_each(|it| it.fate = Fate::Remembered);
        }
        for index in 0..self.batches.len() {
            match (self.batches[index].fate, self.numbering) {
                (fate, _) if !fate.is_in_doubt() => {}
                _ if took_in_order && self.is_overtaken(index) => {
                    self.store(index, LogPosition::default(), out)
                }
                _ if is_partial => self.fail(index, Reason::Unknown, out),
                _ if self.is_overtaken(index) => self.fail(index, Reason::Overtaken, out),
                (Fate::Disputed, Numbering::Abandoned(_)) => {
                    self.fail(index, Reason::MayYetLand, out);
                }
                (Fate::Disputed, _) => self.void(index),
                _ => self.batches[index].fate = Fate::NotFound,
            }
        }
    }

    fn log_replaced(&mut self, out: &mut Vec<Output>) {
        for index in 0..self.batches.len() {
            match &mut self.batches[index] {
                Numbered {
                    fate: Fate::Stored(end),
                    ..
                } => *end = None,
                batch if batch.fate.has_ended() || batch.stamp == Stamp::NONE => {}
                batch if batch.may_be_written() => self.fail(index, Reason::LogReplaced, out),
                _ => self.void(index),
            }
        }
        self.end_numbering(Numbering::Ended);
        (self.floor, self.log_start, self.predecessor) = (0, 0, None);
        self.is_floor_close = false;
    }

    /// Draws what follows from any change.
    fn conclude(&mut self, out: &mut Vec<Output>) {
        for index in 0..self.batches.len() {
            let batch = &self.batches[index];
            if !(batch.fate.has_ended() || batch.may_be_written() || batch.stamp == Stamp::NONE)
                && self.is_overtaken(index)
            {
                self.fail(index, Reason::Overtaken, out);
            }
        }
        let is_over = |it: &Numbered| it.fate.has_ended() && it.attempt.is_none();
        while let Some(oldest) = self.batches.front().copied().filter(is_over) {
            self.batches.pop_front();
            match oldest.fate {
                Fate::Stored(end) => {
                    (self.floor, self.predecessor) =
                        (end.unwrap_or(self.floor), Some(oldest.timestamp));
                    self.is_floor_close = true;
                }
                // The broker's memory is of this one or of the one before it.
                _ => self.predecessor = self.predecessor.min(Some(oldest.timestamp)),
            }
        }
        if let Numbering::Ended(spent) | Numbering::Abandoned(spent) = self.numbering
            && !self.batches.iter().any(Numbered::may_be_written)
        {
            self.batches.clear();
            (self.numbering, self.may_pipeline) = (Numbering::NotBegun, false);
            self.predecessor = None;
            out.push(Output::NumberingEnded(spent));
        }
    }

    fn store(&mut self, index: usize, place: LogPosition, out: &mut Vec<Output>) {
        let is_before =
            |it: &Numbered| matches!(it.fate, Fate::Stored(end @ Some(_)) if end <= place.offset);
        let is_out_of_order = self.batches.range(index + 1..).any(is_before);
        let batch = &mut self.batches[index];
        if is_out_of_order && !batch.fate.has_ended() {
            batch.fate = Fate::InDoubt;
            return self.fail(index, Reason::Overtaken, out);
        }
        if !batch.fate.has_ended() {
            out.push(Output::Acknowledged(batch.id, place));
        }
        let end = (place.offset).map(|offset| offset.saturating_add(batch.records.into()));
        batch.fate = Fate::Stored(end);
        self.withdraw_refusals(index + 1);
    }

    /// A stamp that was refused may fit after all: at another leader, which can lack the last one's
    /// latest records, or once a batch before it is stored.
    fn withdraw_refusals(&mut self, from: usize) {
        let disputed = (self.batches.range_mut(from..)).filter(|it| it.fate == Fate::Disputed);
        disputed.for_each(|it| it.fate = Fate::InDoubt);
    }

    fn void(&mut self, index: usize) {
        self.batches[index].fate = Fate::Void;
        self.end_numbering(Numbering::Ended);
    }

    fn fail(&mut self, index: usize, reason: Reason, out: &mut Vec<Output>) {
        out.push(Output::Failed {
            id: self.batches[index].id,
            may_be_written: self.give_up(index),
            reason,
        });
    }

    /// Returns whether the batch may be written.
    fn give_up(&mut self, index: usize) -> bool {
        let may_be_written = self.batches[index].may_be_written();
        let (fate, ending): (_, fn(_) -> _) = match may_be_written {
            true => (Fate::Abandoned, Numbering::Abandoned),
            false => (Fate::Dropped, Numbering::Ended),
        };
        self.batches[index].fate = fate;
        self.end_numbering(ending);
        may_be_written
    }

    fn end_numbering(&mut self, ending: fn(Stamp) -> Numbering) {
        if let Numbering::Open(stamp) | Numbering::Ended(stamp) = self.numbering {
            self.numbering = ending(stamp);
        }
        self.may_pipeline = false;
    }

    /// Whether the broker still has the memory that any of these batches would have left it.
    fn is_remembered(&self, remembered_from: i64) -> bool {
        let may_be_deleted = self.is_floor_close && self.log_start > self.floor;
        let is_recent = |it: &Numbered| match it.fate {
            Fate::Unwritten | Fate::Void | Fate::Dropped => true,
            _ => it.timestamp >= remembered_from,
        };
        !may_be_deleted && self.batches.iter().all(is_recent)
    }

    /// A broker that has remembered the producer all along took each batch only after the one
    /// before. That is all there is to go by when it restarts, keeps only the last batch of its
    /// memory, and the log cannot tell.
    fn took_in_order(&self, remembered_from: i64) -> bool {
        self.predecessor >= Some(remembered_from)
            && self.log_start < self.floor
            && self.is_remembered(remembered_from)
    }

    fn may_resend_unsettled(&self, remembered_from: i64) -> bool {
        self.batches.iter().any(|it| it.fate.is_worth_resending())
            && self.is_remembered(remembered_from)
    }

    /// Whether a search that shows nothing would fail no batch.
    pub fn can_do_without_log(&self, remembered_from: i64) -> bool {
        let mut in_doubt =
            (0..self.batches.len()).filter(|it| self.batches[*it].fate.is_in_doubt());
        self.may_resend_unsettled(remembered_from)
            || (self.took_in_order(remembered_from) && in_doubt.all(|it| self.is_overtaken(it)))
    }

    pub fn prefetch(&self) {
        prefetch::first(self.batches.as_slices().0);
    }

    /// Whether it has no numbered batch.
    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    fn is_overtaken(&self, index: usize) -> bool {
        (self.batches.range(index + 1..)).any(|it| matches!(it.fate, Fate::Stored(_)))
    }

    fn index(&self, id: BatchId) -> usize {
        (self.batches.iter().position(|it| it.id == id)).expect("the batch has been numbered")
    }

    fn batch(&mut self, id: BatchId) -> &mut Numbered {
        let index = self.index(id);
        &mut self.batches[index]
    }

    fn find(&self, id: BatchId) -> Option<&Numbered> {
        self.batches.iter().find(|it| it.id == id)
    }

    /// `None` if the batch has not been numbered.
    pub fn stamp(&self, id: BatchId) -> Option<Stamp> {
        self.find(id).map(|it| it.stamp)
    }

    /// The next batch's stamp, if a numbering is open.
    pub fn next_stamp(&self) -> Option<Stamp> {
        match self.numbering {
            Numbering::Open(stamp) => Some(stamp),
            _ => None,
        }
    }

    pub fn may_be_written(&self, id: BatchId) -> bool {
        self.find(id).is_some_and(Numbered::may_be_written)
    }

    pub fn is_in_flight(&self, id: BatchId) -> bool {
        self.find(id).is_some_and(|it| it.attempt.is_some())
    }

    pub fn has_attempts(&self) -> bool {
        self.batches.iter().any(|it| it.attempt.is_some())
    }

    /// How many numbered batches have no result.
    pub fn unfinished(&self) -> usize {
        (self.batches.iter().filter(|it| !it.fate.has_ended())).count()
    }

    /// Whether a batch may be numbered before its turn, as it could follow the others at once.
    pub fn may_number_ahead(&self, window: usize) -> bool {
        let are_unwritten = self.batches.iter().all(|it| it.fate == Fate::Unwritten);
        self.may_pipeline && are_unwritten && self.batches.len() < window
    }

    /// What a search looks for. A batch that has been given up is among them, as it may have
    /// overtaken the others.
    pub fn in_doubt(&self) -> impl Iterator<Item = Stamped> {
        let batches = self.batches.iter();
        let batches = batches.filter(|it| it.fate.is_in_doubt() || it.fate == Fate::Abandoned);
        batches.map(|it| Stamped {
            id: it.id,
            stamp: it.stamp,
            records: it.records,
            timestamp: it.timestamp,
        })
    }

    /// Where a search starts.
    pub fn floor(&self) -> i64 {
        self.floor
    }
}
