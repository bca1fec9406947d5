//! The shipped sequencer, the least client that can drive it, a broker, and what can befall them.

use super::Flaw;
use super::broker::{Broker, FRESH, Request};
use crate::record::Stamp;
use crate::sender::sequencer::{
    Answer, Coverage, Fate, Input, LogPosition, Numbered, Output, Sequencer, Stamped, Step,
};

const WINDOW: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// With the record's place in the broker's history, if an offset was given.
    Acknowledged(Option<usize>),
    NotWritten,
    MayBeWritten,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    ClientActs,
    BrokerAnswers,
    Replicates,
    LostRequestLands(usize),
    Fault(Fault),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Refuses,
    RefusesInDoubt,
    StoresUnreplicated,
    FindsTooLarge,
    /// What is in flight gets no reply, and may land at any later time, in any order, or never.
    ConnectionLost,
    /// A connection is lost, and batches are halved for the next.
    LinkSlows,
    /// What is in flight reaches a broker that is not the leader.
    Misroutes,
    LeaderChanges,
    ProducerRestarts,
    AnotherWrites,
    ProducersExpire,
    // A record may fail after these.
    /// As a restart, with a spool that was full: the newest batch was only in memory, and what has
    /// happened since the last send is not journalled.
    ProducerIsKilled,
    RecordsDeleted,
    ClusterReplaced,
    GivesUp(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct System {
    sequencer: Sequencer,
    /// The sequencer as the spool had it when a batch was last sent.
    journal: Vec<u8>,
    /// Each unfinished batch's first record, which is also its id, and its record count.
    batches: Vec<(u8, u8)>,
    identity: (i64, i16),
    /// By record.
    timestamps: &'static [i64],
    pub outcomes: Vec<Option<Outcome>>,
    in_flight: Vec<Request>,
    /// With whether the client has acted since it gave the request up.
    lost: Vec<(Request, bool)>,
    /// Such a request has landed, and the client has yet to finish with the batches.
    has_late_landing: bool,
    pub broker: Broker,
    may_read: bool,
    /// It takes every timestamp for a recent one.
    has_slow_clock: bool,
    has_restarted: bool,
    believes_follower: bool,
    pub faults_left: u8,
    /// Every timestamp is fresh, and every fault so far has been one that passes.
    pub is_gentle: bool,
}

impl System {
    pub fn new(
        sizes: &[u8],
        timestamps: &'static [i64],
        may_read: bool,
        is_old_broker: bool,
        faults: u8,
    ) -> Self {
        let firsts = sizes
            .iter()
            .scan(0, |next, size| Some(std::mem::replace(next, *next + size)));
        let mut broker = Broker::default();
        broker.refuses_strangers = is_old_broker;
        Self {
            sequencer: Sequencer::default(),
            journal: Vec::new(),
            batches: firsts.zip(sizes.iter().copied()).collect(),
            identity: (0, 0),
            timestamps,
            outcomes: vec![None; timestamps.len()],
            in_flight: Vec::new(),
            lost: Vec::new(),
            has_late_landing: false,
            broker,
            may_read,
            has_slow_clock: false,
            has_restarted: false,
            believes_follower: false,
            faults_left: faults,
            is_gentle: timestamps.iter().all(|it| *it == FRESH),
        }
    }

    pub fn with_slow_clock(mut self) -> Self {
        self.has_slow_clock = true;
        self
    }

    pub fn events(&self, out: &mut Vec<Event>) {
        use Fault::*;
        out.extend([Event::ClientActs, Event::BrokerAnswers, Event::Replicates]);
        out.extend((0..self.lost.len()).map(Event::LostRequestLands));
        if self.faults_left > 0 && !self.batches.is_empty() {
            let restarts = [ProducerRestarts, ProducerIsKilled];
            let of_request = [
                Refuses,
                RefusesInDoubt,
                StoresUnreplicated,
                FindsTooLarge,
                ConnectionLost,
                LinkSlows,
                Misroutes,
            ];
            let of_cluster = [
                LeaderChanges,
                AnotherWrites,
                ProducersExpire,
                RecordsDeleted,
                ClusterReplaced,
            ];
            let faults = of_request.into_iter().chain(of_cluster).chain(restarts);
            out.extend(
                faults
                    .chain((0..self.sequencer.unfinished()).map(GivesUp))
                    .map(Event::Fault),
            );
        }
    }

    /// `None` if it cannot happen now.
    pub fn undergo(&mut self, event: Event, flaw: Option<Flaw>) -> Option<()> {
        match event {
            Event::ClientActs => self.act(flaw)?,
            Event::BrokerAnswers => {
                let request = self.next_request()?;
                let answer = self.broker.produce(request);
                self.answer(request, answer, flaw);
            }
            Event::Replicates => (!self.broker.is_replicated()).then(|| self.broker.replicate())?,
            Event::LostRequestLands(index) => {
                let (request, is_late) = self.lost.remove(index);
                self.broker.produce(request);
                self.has_late_landing |= is_late;
            }
            Event::Fault(fault) => {
                self.faults_left -= 1;
                self.suffer(fault, flaw)?;
            }
        }
        self.has_late_landing &= !self.sequencer.batches.is_empty();
        Some(())
    }

    fn next_request(&mut self) -> Option<Request> {
        (!self.in_flight.is_empty()).then(|| self.in_flight.remove(0))
    }

    fn timestamp(&self, (first, records): (u8, u8)) -> i64 {
        let timestamps = self.timestamps.iter().skip(first.into());
        *timestamps.take(records.into()).max().unwrap()
    }

    fn first_stamp(&self) -> Stamp {
        Stamp {
            producer_id: self.identity.0,
            epoch: self.identity.1,
            sequence: 0,
            transactional: false,
        }
    }

    fn act(&mut self, flaw: Option<Flaw>) -> Option<()> {
        let remembered_from = match flaw {
            Some(Flaw::MemoryIsAlwaysTrusted) => i64::MIN,
            _ if self.has_slow_clock => i64::MIN,
            _ => FRESH,
        };
        self.sequencer.may_pipeline |=
            flaw == Some(Flaw::AlwaysPipelines) && self.sequencer.next_stamp().is_some();
        match self.sequencer.next_step(WINDOW, || remembered_from) {
            Step::Wait => return None,
            Step::Send(id) => self.send(
                *self
                    .batches
                    .iter()
                    .find(|it| u64::from(it.0) == id)
                    .unwrap(),
                flaw,
            ),
            Step::Number => {
                let batch = *self.batches.get(self.sequencer.unfinished())?;
                // An old batch waits to hear where the log ends, and a recent one may have heard.
                if !self.sequencer.is_floor_close
                    && self.sequencer.is_empty()
                    && (self.may_read || self.timestamp(batch) < remembered_from)
                {
                    self.apply(Input::Floor(self.broker.high_watermark()), flaw);
                }
                let input = Input::Numbered {
                    id: batch.0.into(),
                    records: batch.1.into(),
                    timestamp: self.timestamp(batch),
                    first: self.first_stamp(),
                };
                self.apply(input, flaw);
                self.send(batch, flaw);
            }
            Step::Search
                if !self.broker.is_replicated()
                    && flaw != Some(Flaw::SearchStopsAtHighWatermark) =>
            {
                return None;
            }
            Step::Search => {
                let wanted: Vec<_> = self.sequencer.in_doubt().collect();
                let is_deemed_absent = match flaw {
                    Some(Flaw::UnknownProducerProvesAbsence) => self.broker.refuses_strangers,
                    Some(Flaw::RefusalAfterRestartProvesAbsence) => self.has_restarted,
                    Some(Flaw::ThrottledReadProvesAbsence) => self.may_read,
                    _ => self.believes_follower,
                };
                let is_skipped = flaw == Some(Flaw::ClockIsTrusted)
                    && self.sequencer.can_do_without_log(remembered_from);
                let floor = self.sequencer.floor();
                if flaw != Some(Flaw::LogStartIsIgnored) {
                    self.apply(Input::LogStart(self.broker.log_start), flaw);
                }
                let (found, coverage) = match self.may_read && !is_skipped {
                    _ if is_deemed_absent => (Vec::new(), Coverage::Whole),
                    true => self.broker.search(floor, &wanted),
                    false if self.broker.log().len() as i64 == floor => {
                        (Vec::new(), Coverage::Whole)
                    }
                    false => (Vec::new(), Coverage::Partial),
                };
                let input = Input::Searched {
                    found: &found,
                    coverage,
                    remembered_from,
                };
                self.apply(input, flaw);
            }
        }
        self.lost.iter_mut().for_each(|it| it.1 = true);
        Some(())
    }

    fn send(&mut self, batch: (u8, u8), flaw: Option<Flaw>) {
        self.journal.clear();
        self.sequencer.encode(&mut self.journal);
        let stamp = self.sequencer.stamp(batch.0.into()).unwrap();
        (self.in_flight).push(Request::new(batch.0, batch.1, stamp, self.timestamp(batch)));
        self.apply(Input::Sent(batch.0.into()), flaw);
    }

    fn answer(&mut self, request: Request, answer: Answer, flaw: Option<Flaw>) {
        let id = request.first.into();
        if !matches!(answer, Answer::NotWritten | Answer::MayBeWritten)
            && flaw != Some(Flaw::LogStartIsIgnored)
        {
            self.apply(Input::LogStart(self.broker.log_start), flaw);
        }
        if let (Some(Flaw::LaterOffsetVouches), Answer::Stored(place)) = (flaw, answer) {
            let earlier: Vec<_> = self.sequencer.in_doubt().filter(|it| it.id < id).collect();
            let records = earlier.iter().map(|it| i64::from(it.records)).sum::<i64>();
            if place.offset >= Some(self.sequencer.floor() + records) {
                let mut out = Vec::new();
                for Stamped { id, .. } in earlier {
                    (self.sequencer).store(
                        self.sequencer.index(id),
                        LogPosition::default(),
                        &mut out,
                    );
                }
                self.take(out, flaw);
            }
        }
        self.apply(Input::Answered(id, answer), flaw);
    }

    fn apply(&mut self, input: Input<'_>, flaw: Option<Flaw>) {
        let mut out = Vec::new();
        self.sequencer.apply(input, &mut out);
        self.take(out, flaw);
    }

    fn take(&mut self, outputs: Vec<Output>, flaw: Option<Flaw>) {
        for output in outputs {
            match output {
                Output::Acknowledged(id, place) => {
                    let first = place.offset.map(|it| self.broker.origin + it as usize);
                    self.finish(id, |index| {
                        Outcome::Acknowledged(first.map(|it| it + index))
                    });
                }
                Output::Failed {
                    id, may_be_written, ..
                } => self.fail(id, may_be_written),
                Output::NumberingEnded(spent) => {
                    let is_current = (spent.producer_id, spent.epoch) == self.identity;
                    self.identity.1 += i16::from(is_current && flaw != Some(Flaw::EpochIsReused));
                }
            }
        }
    }

    fn finish(&mut self, id: u64, outcome: impl Fn(usize) -> Outcome) {
        let index = self.batches.iter().position(|it| u64::from(it.0) == id);
        let (first, records) = self.batches.remove(index.expect("a batch has one result"));
        for index in 0..usize::from(records) {
            self.outcomes[usize::from(first) + index] = Some(outcome(index));
        }
    }

    fn fail(&mut self, id: u64, may_be_written: bool) {
        self.finish(id, |_| match may_be_written {
            true => Outcome::MayBeWritten,
            false => Outcome::NotWritten,
        });
    }

    fn lose_connection(&mut self, flaw: Option<Flaw>) {
        while let Some(request) = self.next_request() {
            self.lost.push((request, false));
            self.answer(request, Answer::MayBeWritten, flaw);
        }
        self.lost.sort_unstable();
    }

    /// The model's assumption about time: a lost request does not outlive the broker's memory
    /// of another attempt or of what the client did next, nor is that memory lost between its
    /// landing and the retry.
    fn let_broker_forget(&mut self, forget: impl FnOnce(&mut Broker)) -> Option<()> {
        let before = self.broker.clone();
        forget(&mut self.broker);
        let is_stored = |first| before.history.iter().any(|it| it.record == Some(first));
        (self.lost).retain(|(request, is_late)| !is_late && !is_stored(request.first));
        (!self.has_late_landing && self.broker != before).then_some(())
    }

    fn suffer(&mut self, fault: Fault, flaw: Option<Flaw>) -> Option<()> {
        match fault {
            Fault::Refuses | Fault::RefusesInDoubt | Fault::StoresUnreplicated => {
                let request = self.next_request()?;
                if fault == Fault::StoresUnreplicated {
                    self.broker.produce_unreplicated(request);
                }
                match fault {
                    Fault::Refuses => self.answer(request, Answer::NotWritten, flaw),
                    _ => self.answer(request, Answer::MayBeWritten, flaw),
                }
            }
            Fault::FindsTooLarge => {
                let request = self.next_request().filter(|it| it.records == 2)?;
                self.is_gentle &= self.sequencer.in_doubt().next().is_none();
                self.answer(request, Answer::NotWritten, flaw);
                let index = self.batches.iter().position(|it| it.0 == request.first)?;
                self.halve(index, flaw);
            }
            Fault::LinkSlows => {
                self.lose_connection(flaw);
                let first = match flaw {
                    Some(Flaw::SentBatchIsHalved) => 0,
                    _ => self.sequencer.unfinished(),
                };
                let index = (first..self.batches.len()).find(|at| self.batches[*at].1 == 2)?;
                self.halve(index, flaw);
            }
            Fault::Misroutes => {
                self.believes_follower = flaw == Some(Flaw::FollowerIsBelieved);
                (self.believes_follower || !self.in_flight.is_empty()).then_some(())?;
                while let Some(request) = self.next_request() {
                    self.answer(request, Answer::NotWritten, flaw);
                }
            }
            Fault::ConnectionLost => {
                (!self.in_flight.is_empty()).then(|| self.lose_connection(flaw))?
            }
            Fault::LeaderChanges => {
                self.broker.change_leader();
                self.apply(Input::LeaderChanged, flaw);
            }
            Fault::ProducerRestarts => self.restart(false, flaw),
            Fault::ProducerIsKilled => self.restart(true, flaw),
            Fault::AnotherWrites => self.broker.append_foreign(),
            Fault::ProducersExpire => self.let_broker_forget(Broker::expire_producers)?,
            Fault::RecordsDeleted => {
                // Only where the producer could not tell are unfinished batches spared: it does
                // not know where the log ended before them, or has looked and is sending them again.
                let in_flight = self.in_flight.iter().map(|it| it.first);
                let is_resent = |it: &Numbered| {
                    it.fate == Fate::Remembered
                        || (it.fate != Fate::Unwritten && it.attempt.is_some())
                };
                let can_tell = self.sequencer.is_floor_close
                    && self.sequencer.floor() > 0
                    && !self.sequencer.batches.iter().any(is_resent);
                let oldest = match can_tell {
                    true => u8::MAX,
                    false => in_flight.fold(self.batches[0].0, u8::min),
                };
                let log = self.broker.log();
                let below = log.iter().take_while(|it| it.record < Some(oldest)).count() as i64;
                self.broker.replicate();
                self.is_gentle = false;
                self.let_broker_forget(|broker| broker.delete_records(below))?;
            }
            Fault::ClusterReplaced => {
                self.lose_connection(flaw);
                self.lost.clear();
                let next = self.sequencer.next_stamp().unwrap_or(self.first_stamp());
                self.broker.replace(Request::new(0, 1, next, FRESH));
                self.is_gentle = false;
                if flaw != Some(Flaw::IdentityOutlivesCluster) {
                    self.identity = (self.identity.0 + 1, 0);
                    self.apply(Input::LogReplaced, flaw);
                    self.journal.clear();
                }
            }
            Fault::GivesUp(index) => {
                let id = self.batches[index].0.into();
                self.is_gentle = false;
                self.fail(id, self.sequencer.may_be_written(id));
                self.apply(Input::GivenUp(id), flaw);
            }
        }
        Some(())
    }

    /// For a batch of two records.
    fn halve(&mut self, index: usize, flaw: Option<Flaw>) {
        let first = self.batches[index].0;
        let halves = [(first, 1), (first + 1, 1)];
        self.batches.splice(index..=index, halves);
        let (id, rest) = (first.into(), u64::from(first) + 1);
        if self.sequencer.stamp(id).is_some() {
            self.apply(Input::Split { id, kept: 1, rest }, flaw);
            for half in halves {
                self.apply(Input::Dated(half.0.into(), self.timestamp(half)), flaw);
            }
        }
    }

    fn restart(&mut self, is_behind: bool, flaw: Option<Flaw>) {
        let stamped = |batch: &(u8, u8)| {
            Some(Stamped {
                id: batch.0.into(),
                stamp: self.sequencer.stamp(batch.0.into())?,
                records: batch.1.into(),
                timestamp: self.timestamp(*batch),
            })
        };
        let mut on_disk: Vec<_> = self.batches.iter().map_while(stamped).collect();
        let mut journalled = std::mem::take(&mut self.journal);
        let (old, _) = Sequencer::decode(&journalled).unwrap_or_default();
        let is_there = |it: &Stamped| {
            old.batches
                .iter()
                .any(|old| (old.stamp, old.records) == (it.stamp, it.records))
        };
        if !is_behind || !on_disk.iter().all(is_there) {
            journalled.clear();
            self.sequencer.encode(&mut journalled);
        }
        // If that has ended since, it is missing already.
        let is_newest =
            |it: &mut Stamped| old.batches.back().is_none_or(|old| old.stamp == it.stamp);
        if let Some(newest) = on_disk.pop_if(|it| is_behind && is_newest(it)) {
            self.fail(newest.id, true);
        }
        self.is_gentle &= !is_behind;
        if flaw == Some(Flaw::SendsWithoutJournalling) {
            on_disk.clear();
        }
        (self.lost).extend(self.in_flight.drain(..).map(|request| (request, false)));
        self.lost.sort_unstable();
        (self.identity, self.has_restarted) = ((self.identity.0 + 1, 0), flaw.is_some());
        let (journalled, on_disk) = (&journalled, &on_disk);
        self.apply(
            Input::Restored {
                journalled,
                on_disk,
            },
            flaw,
        );
    }
}
