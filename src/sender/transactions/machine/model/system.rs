//! The shipped machine, a program that uses it, the fake cluster's coordinator and a successor.
//!
//! A write stands for a batch or for offsets. Leaders check it with the coordinator, as from Kafka 3.6.

use super::super::{Answer, Fate, Flaw, Input, Machine, Phase, Request, Support};
use crate::protocol::{
    ErrorCode, Identity, TransactionApi, TransactionProtocol, TransactionResponse,
};
use crate::sender::transactions::answers;
use crate::testing::coordinator::{Coordinator, Epochs, State};

pub const TRANSACTIONS: usize = 2;
const WRITES: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Write {
    Absent,
    Open,
    Committed,
    Aborted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Successor {
    Absent,
    Starting,
    Started(Identity),
    Open(Identity),
    Committed,
    Disturbed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Message {
    Coordinator(Request, TransactionProtocol),
    Add(Identity),
    /// With the transaction's number and its own.
    Write(Identity, TransactionProtocol, usize, usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    /// The next step of the program or the machine. A request is served and answered at once.
    ClientActs,
    MarkersAreWritten,
    SuccessorActs,
    ProgramAborts,
    /// By the producer's clock, which need not agree with the coordinator's.
    TimeRunsOut,
    CoordinatorTimesOut,
    YieldEnds,
    // The faults.
    ProducerIdles,
    RequestIsDelayed,
    ReplyIsLost,
    ErrorFollowsEffect,
    BatchIsGivenUp,
    IdExpires,
    FeatureIsRaised,
    ProducerCloses,
    RenewalIsHeldUp,
    DelayedRequestArrives(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct System {
    pub machine: Machine,
    /// What the program has been told of each transaction that it has begun.
    pub fates: Vec<Fate>,
    is_added: bool,
    acknowledged: usize,
    /// The next write may have been made. An abort waits until it is acknowledged or given up.
    is_in_doubt: bool,

    is_v2: bool,
    epochs: Epochs,
    coordinator: Option<Coordinator>,
    producer_ids: i64,
    writes: [[Write; WRITES]; TRANSACTIONS],
    delayed: Vec<Message>,

    pub successor: Successor,
    /// The successor started while a request for an epoch was due or on its way, or has expired.
    pub has_raced: bool,
    /// How many transactions the successor has had aborted in order to start.
    pub fenced: u8,
    /// How many transactions had begun when the successor started.
    pub replaced_after: usize,
    pub can_outlive_timeouts: bool,
    pub has_had_fault: bool,
    /// The program or its clock has aborted a transaction.
    pub has_aborted: bool,
    faults_left: u8,
}

impl System {
    pub fn new(is_v2: bool, first_epoch: i16, faults: u8) -> Self {
        let (producer_id, epoch) = (0, first_epoch - 1);
        Self {
            machine: Machine::new(),
            fates: Vec::new(),
            is_added: false,
            acknowledged: 0,
            is_in_doubt: false,
            is_v2,
            epochs: Epochs::UsedUp,
            coordinator: Some(Coordinator::new(Identity { producer_id, epoch })),
            producer_ids: 0,
            writes: [[Write::Absent; WRITES]; TRANSACTIONS],
            delayed: Vec::new(),
            successor: Successor::Absent,
            has_raced: false,
            fenced: 0,
            replaced_after: TRANSACTIONS,
            can_outlive_timeouts: is_v2 && first_epoch == 0,
            has_had_fault: false,
            has_aborted: false,
            faults_left: faults,
        }
    }

    pub fn with_epochs(self, epochs: Epochs) -> Self {
        Self { epochs, ..self }
    }

    /// A transaction's writes, with a decision that is logged counted as carried out.
    pub fn writes(&self, transaction: usize) -> [Write; WRITES] {
        self.writes[transaction].map(|write| match (write, self.state()) {
            (Write::Open, Some(State::Prepared(true, _))) => Write::Committed,
            (Write::Open, Some(State::Prepared(false, _))) => Write::Aborted,
            _ => write,
        })
    }

    fn state(&self) -> Option<State> {
        self.coordinator.as_ref().map(|it| it.state)
    }

    pub fn events(&self, events: &mut Vec<Event>) {
        use Event::*;
        events.extend([ClientActs, MarkersAreWritten, SuccessorActs]);
        events.extend([ProgramAborts, TimeRunsOut, CoordinatorTimesOut, YieldEnds]);
        events.extend((0..self.delayed.len()).map(DelayedRequestArrives));
        if self.faults_left > 0 {
            events.extend([RequestIsDelayed, ReplyIsLost, ErrorFollowsEffect]);
            events.extend([BatchIsGivenUp, IdExpires, FeatureIsRaised, ProducerCloses]);
            events.extend([RenewalIsHeldUp, ProducerIdles]);
        }
    }

    /// `None` if the event cannot happen now.
    pub fn undergo(&mut self, event: Event, flaw: Option<Flaw>) -> Option<()> {
        let (phase, is_ongoing) = (self.machine.phase(), self.state() == Some(State::Ongoing));
        let only_if = |condition: bool| condition.then_some(());
        match event {
            Event::ClientActs => match self.next_message() {
                Some(message) => {
                    let result = self.serve(message);
                    self.hear(message, Some(result));
                }
                None if phase == Phase::Open => self.machine.apply(Input::Commit),
                None => {
                    only_if(phase == Phase::Ready && self.fates.len() < TRANSACTIONS)?;
                    self.machine.apply(Input::Begin);
                    self.fates.push(Fate::Undecided);
                    (self.is_added, self.acknowledged) = (false, 0);
                }
            },
            Event::MarkersAreWritten => {
                self.writes = std::array::from_fn(|it| self.writes(it));
                self.coordinator.as_mut()?.complete()?;
            }
            Event::SuccessorActs => self.successor = self.successor_acts()?,
            Event::ProgramAborts => {
                only_if(phase == Phase::Open)?;
                self.machine.apply(Input::Abort);
                self.has_aborted = true;
            }
            Event::TimeRunsOut => {
                only_if(matches!(
                    phase,
                    Phase::Open | Phase::Committing | Phase::Aborting
                ))?;
                self.machine.apply(Input::Overdue);
                self.has_aborted = true;
            }
            Event::CoordinatorTimesOut => {
                only_if(is_ongoing && !matches!(self.successor, Successor::Open(_)))?;
                self.coordinator.as_mut()?.fence(self.is_v2);
            }
            // It lasts longer than a successor waits between its attempts.
            Event::YieldEnds => {
                only_if(phase == Phase::Yielding && self.successor != Successor::Starting)?;
                self.machine.apply(Input::Yielded);
            }
            Event::DelayedRequestArrives(index) => {
                let message = self.delayed.remove(index);
                let _ = self.serve(message);
            }
            fault => {
                self.suffer(fault)?;
                (self.faults_left, self.has_had_fault) = (self.faults_left - 1, true);
            }
        }
        if let Some(fate @ Fate::Undecided) = self.fates.last_mut() {
            *fate = self.machine.fate();
        }
        flaw.into_iter().for_each(|flaw| self.machine.plant(flaw));
        Some(())
    }

    fn suffer(&mut self, fault: Event) -> Option<()> {
        let message = self.next_message();
        match fault {
            Event::RequestIsDelayed => {
                self.delayed.push(message?);
                self.hear(message?, None);
            }
            Event::ReplyIsLost => {
                let _ = self.serve(message?);
                self.hear(message?, None);
            }
            Event::ErrorFollowsEffect => {
                let _ = self.serve(message?);
                self.hear(message?, Some(Err(ErrorCode::COORDINATOR_NOT_AVAILABLE)));
            }
            Event::BatchIsGivenUp => {
                let write = message.filter(|it| matches!(it, Message::Write(..)))?;
                self.delayed.push(write);
                self.hear(write, None);
                self.is_in_doubt = false;
                self.machine.apply(Input::EpochSpent);
            }
            // After a week without use, which no delayed request outlasts.
            Event::IdExpires => {
                let is_idle = matches!(self.state()?, State::Empty | State::Complete(_));
                (self.coordinator).take_if(|_| is_idle && self.delayed.is_empty())?;
                self.has_raced = true;
            }
            Event::ProducerIdles if self.machine.phase() == Phase::Ready => {
                self.machine.apply(Input::Idled);
            }
            Event::FeatureIsRaised if !self.is_v2 => self.is_v2 = true,
            Event::RenewalIsHeldUp if self.machine.phase() == Phase::Renewing => {
                self.machine.apply(Input::RenewalIsLate);
            }
            Event::ProducerCloses => self.machine.apply(Input::Stop),
            _ => return None,
        }
        Some(())
    }

    fn next_message(&self) -> Option<Message> {
        let protocol = self.machine.protocol();
        let phase = self.machine.phase();
        if phase != Phase::Open && !(phase == Phase::Aborting && self.is_in_doubt) {
            return Some(Message::Coordinator(self.machine.next_request()?, protocol));
        }
        let (identity, number) = (self.machine.identity()?, self.fates.len() - 1);
        if protocol == TransactionProtocol::V1 && !self.is_added {
            return Some(Message::Add(identity));
        }
        let write = Message::Write(identity, protocol, number, self.acknowledged);
        (self.acknowledged < WRITES).then_some(write)
    }

    fn serve(&mut self, message: Message) -> Result<Option<Identity>, ErrorCode> {
        let ids = &mut self.producer_ids;
        let mut new_id = || {
            *ids += 1;
            *ids
        };
        if let Message::Coordinator(Request::Init(mut current), _) = message {
            let coordinator = self.coordinator.get_or_insert_with(|| {
                current = None;
                let (producer_id, epoch) = (new_id(), -1);
                Coordinator::new(Identity { producer_id, epoch })
            });
            return coordinator
                .init(current, (self.is_v2, self.epochs), new_id)
                .map(Some);
        }
        let coordinator = self.coordinator.as_mut();
        let coordinator = coordinator.ok_or(ErrorCode::INVALID_PRODUCER_ID_MAPPING)?;
        match message {
            Message::Coordinator(Request::End { identity, commit }, TransactionProtocol::V2) => {
                return coordinator.end_v2(identity, commit, new_id).map(Some);
            }
            Message::Coordinator(Request::End { identity, commit }, _) => {
                coordinator.end_v1(identity, commit)?;
            }
            Message::Add(identity) | Message::Write(identity, TransactionProtocol::V2, ..) => {
                coordinator.add(identity)?;
            }
            Message::Write(identity, ..) => {
                coordinator.check(identity)?;
                if coordinator.state != State::Ongoing {
                    return Err(ErrorCode::TRANSACTION_ABORTABLE);
                }
            }
            Message::Coordinator(Request::Init(_), _) => unreachable!("it has been served"),
        }
        if let Message::Write(.., transaction, index) = message
            && let write @ Write::Absent = &mut self.writes[transaction][index]
        {
            *write = Write::Open;
        }
        Ok(None)
    }

    /// `None` is no reply.
    fn hear(&mut self, message: Message, result: Option<Result<Option<Identity>, ErrorCode>>) {
        let answer = result.map_or(Answer::Lost, |result| {
            let reply = TransactionResponse {
                throttle_ms: 0,
                error: result.err().unwrap_or(ErrorCode::NONE),
                topic: None,
                partitions: 0,
                identity: result.ok().flatten(),
                coordinator: None,
            };
            answers::of(TransactionApi::End, &reply)
        });
        let is_done = matches!(answer, Answer::Done(_));
        if let Message::Add(_) | Message::Write(..) = message {
            self.machine.apply(Input::Joining);
        }
        if let Message::Write(..) = message {
            self.is_in_doubt = matches!(answer, Answer::Lost | Answer::Unsure)
                && (self.is_in_doubt || result != Some(Err(ErrorCode::CONCURRENT_TRANSACTIONS)));
        }
        let input = match (message, answer) {
            (Message::Coordinator(..), _) => Input::Answered(answer, self.support()),
            (Message::Add(_), _) => {
                self.is_added = is_done;
                Input::Joined(answer)
            }
            (_, Answer::Done(_)) => return self.acknowledged += 1,
            (_, Answer::Lost | Answer::NotYet | Answer::Unsure) => return,
            (_, Answer::EpochRefused) => {
                self.machine.apply(Input::EpochRefused);
                Input::EpochSpent
            }
            _ => Input::EpochSpent,
        };
        self.machine.apply(input);
    }

    fn support(&self) -> Support {
        let protocol = match self.is_v2 {
            true => TransactionProtocol::V2,
            false => TransactionProtocol::V1,
        };
        Support {
            protocol,
            renews_epochs: true,
        }
    }

    /// It starts, and commits one transaction.
    fn successor_acts(&mut self) -> Option<Successor> {
        let (protocol, was_ongoing) = (self.support().protocol, self.state()? == State::Ongoing);
        let end =
            |identity, commit| Message::Coordinator(Request::End { identity, commit }, protocol);
        let message = match self.successor {
            _ if self.machine.phase() == Phase::Starting => return None,
            Successor::Absent | Successor::Starting => {
                Message::Coordinator(Request::Init(None), protocol)
            }
            Successor::Started(identity) => Message::Add(identity),
            Successor::Open(identity) => end(identity, true),
            Successor::Committed | Successor::Disturbed => return None,
        };
        Some(match (self.serve(message), self.successor) {
            (Err(ErrorCode::CONCURRENT_TRANSACTIONS), Successor::Absent | Successor::Starting) => {
                self.fenced += u8::from(was_ongoing);
                Successor::Starting
            }
            (Err(ErrorCode::CONCURRENT_TRANSACTIONS), _) => return None,
            (Err(_), _) => Successor::Disturbed,
            (Ok(_), Successor::Started(identity)) => Successor::Open(identity),
            (Ok(_), Successor::Open(_)) => Successor::Committed,
            (Ok(identity), _) => {
                let is_init =
                    |it: &Message| matches!(it, Message::Coordinator(Request::Init(_), _));
                let is_due = self.machine.phase() == Phase::Renewing;
                self.replaced_after = self.fates.len();
                self.has_raced = is_due || self.delayed.iter().any(is_init);
                Successor::Started(identity?)
            }
        })
    }
}
