//! Transactions: the producer's identity, and what it asks of the coordinators.
//!
//! `machine` has the rules; start reading there. [`Transactions`] feeds it the time and the brokers'
//! answers, and tells the partitions when they may number a batch.

mod answers;
mod coordinators;
mod machine;
mod members;
mod partitions;
mod progress;

use std::time::{Duration, Instant};

#[cfg(all(test, feature = "testing"))]
pub(crate) use machine::Flaw;
pub(crate) use machine::{Fate, Phase};
pub(crate) use members::GroupOffsets;
pub(crate) use progress::Progress;

use super::brokers::{BrokerId, Brokers, Purpose, Question};
use super::context::Context;
use crate::config::TransactionConfig;
use crate::error::{Error, ErrorKind};
use crate::protocol::{
    ErrorCode, FeatureLevel, TransactionApi, TransactionProtocol, TransactionRequest,
    TransactionResponse,
};
use coordinators::{Asked, Coordinators, Destination, Key};
use machine::{Answer, Input, Request, Support};
use members::Members;
use partitions::IdleTopics;

/// How long after an end the next transaction's batches may be held back for its markers.
const MARKER_PATIENCE: Duration = Duration::from_millis(50);

/// How often an end is repeated after an error that does not pass by itself.
const UNFORESEEN_RETRIES: u32 = 8;

/// What the producer asks for.
#[derive(Debug)]
pub(crate) enum Command {
    /// Only when it is [`Phase::Ready`].
    Begin,
    /// Once for a transaction, so that a lost request can only bring the same offsets again.
    SendOffsets(Vec<GroupOffsets>),
    /// Every record has been acknowledged.
    Commit,
    Abort(Error),
}

/// How far the partitions are with their batches.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Batches {
    Unfinished,
    /// None is unfinished or in flight.
    Finished,
    /// The same, and the producer is closed.
    Closed,
}

/// How far the open transaction is on its way to a commit.
#[derive(Clone, Copy, PartialEq)]
enum Commit {
    NotAsked,
    /// Until a request with a higher serial has described its topics. Protocol 1 sends batches by
    /// name, so a topic that has been created again takes them without a word of those it has lost.
    CheckingTopics(u64),
    Due,
}

pub(super) struct Transactions {
    progress: Progress,
    members: Members,
    coordinators: Coordinators,
    feature: FeatureLevel,
    commit: Commit,
    /// Unforeseen errors in a row.
    unforeseen: u32,
    idle_topics: IdleTopics,
    /// In protocol 2: the end just answered, and until when to wait for its markers. A leader that
    /// gets a batch before they are written sleeps 20 ms, and repeating the end shows sooner when
    /// they are.
    awaited_markers: Option<(Request, Instant)>,
}

/// For the sender.
impl Transactions {
    pub fn new(config: TransactionConfig) -> Self {
        Self {
            progress: Progress::new(config),
            members: Members::default(),
            coordinators: Coordinators::default(),
            feature: FeatureLevel::UNKNOWN,
            commit: Commit::NotAsked,
            unforeseen: 0,
            idle_topics: IdleTopics::default(),
            awaited_markers: None,
        }
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// Whether the coordinator has no transaction of ours to end.
    pub fn is_finished(&self) -> bool {
        !matches!(
            self.progress.phase(),
            Phase::Open | Phase::Committing | Phase::Aborting
        )
    }

    /// Some may have passed.
    pub fn deadlines(&self) -> impl Iterator<Item = Instant> + use<> {
        let markers = self.awaited_markers.map(|(_, until)| until);
        let all = [
            self.progress.overdue_at(),
            self.progress.phase_ends_at(),
            markers,
            self.coordinators.deadline(),
        ];
        all.into_iter().flatten()
    }

    pub fn trouble(&self, brokers: &Brokers, cx: &Context) -> Error {
        self.coordinators.trouble(brokers, cx)
    }

    /// Whether the transaction has just run out of time, and has yet to be told.
    pub fn is_timing_out(&self, now: Instant) -> bool {
        self.progress.is_timing_out(now)
    }

    /// `obstacle` is what holds its batches up, if anything does.
    pub fn time_out(&mut self, obstacle: Option<Error>, brokers: &Brokers, cx: &mut Context) {
        let is_waiting = self.commit != Commit::NotAsked || self.coordinators.failures() > 0;
        let obstacle = obstacle.or_else(|| is_waiting.then(|| self.trouble(brokers, cx)));
        self.progress.time_out(obstacle, cx);
    }

    pub fn on_topics_checked(&mut self, serial: u64) {
        if matches!(self.commit, Commit::CheckingTopics(since) if since < serial) {
            self.commit = Commit::Due;
        }
    }

    pub fn command(&mut self, command: Command, cx: &mut Context) {
        match command {
            Command::Begin => {
                (self.members, self.commit) = (Members::default(), Commit::NotAsked);
                self.progress.begin();
            }
            Command::SendOffsets(offsets) => self.members.add_offsets(offsets),
            Command::Commit if self.members.has_partitions() => {
                self.commit = Commit::CheckingTopics(cx.serial());
            }
            Command::Commit => self.commit = Commit::Due,
            Command::Abort(cause) => self.progress.apply(Input::Abort, &cause, cx),
        }
    }

    pub fn stop(&mut self, error: &Error, brokers: &mut Brokers, cx: &mut Context) {
        self.note_loss(brokers, cx);
        let error = match (error.kind(), self.progress.phase()) {
            (ErrorKind::Closed, Phase::Committing | Phase::Aborting) => &error
                .with_message("the producer was closed before the coordinator had answered".into()),
            _ => error,
        };
        self.progress.apply(Input::Stop, error, cx);
    }

    /// Applies the passing of time, and makes the request that is due.
    pub fn advance(&mut self, batches: Batches, brokers: &mut Brokers, cx: &mut Context) {
        self.note_loss(brokers, cx);
        if self.awaited_markers.take_if(|it| it.1 <= cx.now).is_some() {
            cx.has_work = true;
        }
        if self.progress.phase() == Phase::Starting
            && let Some(error) = brokers.rejection(cx)
        {
            self.progress.apply(Input::Stop, &error, cx);
        }
        // An epoch is of no use to a closed producer, and to ask for one could disturb the next.
        if !self.coordinators.is_idle() || (batches == Batches::Closed && self.is_finished()) {
            return;
        }
        self.progress.note_end_of_phase(cx);
        if self.progress.phase() == Phase::Open {
            if let Commit::CheckingTopics(_) = self.commit {
                self.check_topics(brokers, cx);
            }
            if self.commit != Commit::Due || self.members.next_offsets().is_some() {
                return self.join(brokers, cx);
            }
            self.progress.change(Input::Commit, cx);
        }
        if let Some(request) = self.progress.machine().next_request()
            && batches != Batches::Unfinished
        {
            self.ask(request, false, brokers, cx);
        }
    }

    pub fn on_reply(
        &mut self,
        serial: u64,
        mut reply: TransactionResponse,
        brokers: &mut Brokers,
        cx: &mut Context,
    ) {
        let Some(asked) = self.coordinators.take_answered(serial) else {
            return;
        };
        if asked.is_repeat {
            return match reply.error {
                ErrorCode::CONCURRENT_TRANSACTIONS => self.coordinators.pause(cx),
                _ => self.awaited_markers = None,
            };
        }
        if reply.error == ErrorCode::NONE && reply.partitions < asked.partitions {
            reply.error = ErrorCode::OPERATION_NOT_ATTEMPTED;
        }
        if let (ErrorCode::NONE, TransactionApi::FindCoordinator) = (reply.error, asked.api) {
            match reply.coordinator.take() {
                Some(it) if brokers.learn(it.node_id, std::slice::from_ref(&it), cx) => {
                    let broker = BrokerId::Node(it.node_id);
                    return self.coordinators.on_found(asked.key, broker);
                }
                _ => reply.error = ErrorCode::COORDINATOR_NOT_AVAILABLE,
            }
        }
        let group = match asked.api {
            TransactionApi::AddOffsets => self.members.next_offsets().map(|it| &*it.0.group.id),
            _ => asked.key.as_deref(),
        };
        let said = format!("the cluster answered {}", asked.api.name());
        let error = answers::explain(&said, &reply, self.progress.config(), group);
        let answer = answers::of(asked.api, &reply);
        if answers::has_moved(reply.error) {
            self.coordinators.forget(&asked.key);
        }
        match answer {
            Answer::NotYet | Answer::Unsure => self.coordinators.fail(error.clone(), cx),
            _ => self.coordinators.succeed(),
        }
        if reply.error == ErrorCode::NOT_COORDINATOR {
            brokers.on_disowned(asked.broker, self.coordinators.failures(), cx);
        }
        self.conclude(&asked, answer, &error, brokers, cx);
        let is_unforeseen = answer == Answer::Unsure && !answers::is_passing(reply.error);
        self.unforeseen = if is_unforeseen {
            self.unforeseen + 1
        } else {
            0
        };
        // A commit may yet be answered, for as long as the transaction lasts.
        let is_hopeless =
            self.progress.phase() != Phase::Committing || self.progress.machine().is_overdue();
        if self.unforeseen > UNFORESEEN_RETRIES && is_hopeless {
            self.progress.apply(Input::Stop, &error, cx);
        }
    }
}

impl Transactions {
    /// Asks for what the open transaction still lacks.
    fn join(&mut self, brokers: &mut Brokers, cx: &mut Context) {
        if let Some((request, _)) = self.awaited_markers {
            return self.ask(request, true, brokers, cx);
        }
        let identity = self
            .progress
            .machine()
            .identity()
            .expect("a transaction is open");
        let is_v1 = self.progress.machine().protocol() == TransactionProtocol::V1;
        // Out of the way, as the request borrows from it.
        let mut members = std::mem::take(&mut self.members);
        if members.wants_partitions() {
            if let Some(to) = self.reach(&None, brokers, cx) {
                let request = TransactionRequest::AddPartitions(identity, &members.ask());
                self.send(request, (None, to), false, brokers, cx);
            }
        } else if let Some((GroupOffsets { group, offsets }, is_added)) = members.next_offsets() {
            let key = (is_added || !is_v1).then(|| group.id.clone());
            if let Some(to) = self.reach(&key, brokers, cx) {
                let offsets: Vec<_> = offsets.values().collect();
                let request = match key {
                    Some(_) => TransactionRequest::CommitOffsets(identity, group, &offsets),
                    None => TransactionRequest::AddOffsets(identity, &group.id),
                };
                self.send(request, (key, to), false, brokers, cx);
            }
        }
        self.members = members;
    }

    fn check_topics(&mut self, brokers: &mut Brokers, cx: &mut Context) {
        let is_same = |it: &Purpose| matches!(it.question(), Some(Question::BeforeCommit(_)));
        let chosen = brokers.choose(is_same, cx);
        match chosen.and_then(|id| brokers.channel(id)) {
            Some(channel) if channel.versions.shows_topic_ids() => {
                let question = Question::BeforeCommit(cx.serial());
                channel.send_metadata(question, self.members.topics(), cx);
            }
            Some(_) => self.commit = Commit::Due,
            None => {}
        }
    }

    fn ask(&mut self, request: Request, is_repeat: bool, brokers: &mut Brokers, cx: &mut Context) {
        let request = match request {
            Request::End { identity, commit } => TransactionRequest::End { identity, commit },
            Request::Init(current) => TransactionRequest::InitProducerId {
                timeout_ms: self.progress.config().timeout.as_millis() as i32,
                current,
            },
        };
        if let Some(to) = self.reach(&None, brokers, cx) {
            self.send(request, (None, to), is_repeat, brokers, cx);
        }
    }

    /// The key's coordinator, if it can take a request. If it is not known, this asks.
    fn reach(&mut self, key: &Key, brokers: &mut Brokers, cx: &mut Context) -> Option<BrokerId> {
        match self.coordinators.route(key, brokers, cx)? {
            Destination::Coordinator(id) => Some(id),
            Destination::Find(id) => {
                let group = key.as_deref();
                let request = TransactionRequest::FindCoordinator { group };
                self.send(request, (key.clone(), id), false, brokers, cx);
                None
            }
        }
    }

    fn send(
        &mut self,
        request: TransactionRequest<'_>,
        (key, broker): (Key, BrokerId),
        is_repeat: bool,
        brokers: &mut Brokers,
        cx: &mut Context,
    ) {
        let (serial, api) = (cx.serial(), request.api());
        let partitions = match request {
            TransactionRequest::AddPartitions(_, partitions) => partitions.len(),
            TransactionRequest::CommitOffsets(.., offsets) => offsets.len(),
            _ => 0,
        };
        let asked = Asked {
            serial,
            api,
            key,
            broker,
            partitions,
            is_repeat,
        };
        let channel = brokers.channel(broker).expect("it can take a request");
        let version = match request.version(&channel.versions, self.progress.machine().protocol()) {
            Ok(version) => version,
            Err(lacking) => {
                let message = format!("{} does not support {lacking}", brokers[broker]);
                let error = Error::new(ErrorKind::Protocol, message);
                cx.has_work = true;
                return self.conclude(&asked, Answer::Refused, &error, brokers, cx);
            }
        };
        channel.send(
            version,
            Purpose::Transaction { serial, api },
            cx,
            |header| vec![request.encode(&self.progress.config().id, header).into()],
        );
        if is_joining(api) {
            self.progress.on_joining(cx);
        }
        self.coordinators.on_sent(asked);
    }

    fn note_loss(&mut self, brokers: &mut Brokers, cx: &mut Context) {
        match self.coordinators.take_lost(brokers, cx) {
            Some(asked) if asked.is_repeat => self.awaited_markers = None,
            Some(asked) => self.conclude(
                &asked,
                Answer::Lost,
                &self.trouble(brokers, cx),
                brokers,
                cx,
            ),
            None => {}
        }
    }

    /// Passes on how an attempt ended. `error` is for any answer but `Done`.
    fn conclude(
        &mut self,
        asked: &Asked,
        answer: Answer,
        error: &Error,
        brokers: &mut Brokers,
        cx: &mut Context,
    ) {
        let input = match (asked.api, answer) {
            (TransactionApi::FindCoordinator, Answer::NotYet | Answer::Unsure | Answer::Lost) => {
                return;
            }
            (TransactionApi::FindCoordinator, _) if asked.key.is_some() => Input::Abort,
            (TransactionApi::FindCoordinator, _) => Input::Stop,
            (api, _) if is_joining(api) => Input::Joined(answer),
            _ => Input::Answered(answer, self.support(brokers)),
        };
        match (asked.api, answer) {
            (TransactionApi::AddPartitions, Answer::Done(_)) => self.members.on_partitions_added(),
            (TransactionApi::AddOffsets, Answer::Done(_)) => self.members.on_group_added(),
            (TransactionApi::CommitOffsets, Answer::Done(_)) => self.members.on_offsets_committed(),
            (TransactionApi::End, Answer::Done(Some(_))) => {
                let request = self.progress.machine().next_request();
                self.awaited_markers = request.map(|it| (it, cx.now + MARKER_PATIENCE));
            }
            _ => {}
        }
        self.progress.apply(input, error, cx);
        if self.progress.machine().protocol() == TransactionProtocol::V1 {
            self.awaited_markers = None;
        }
    }

    /// Protocol 2 takes both the feature and the versions.
    fn support(&mut self, brokers: &mut Brokers) -> Support {
        let (mut speaks_v2, mut renews_epochs) = (true, true);
        for versions in brokers.channels().map(|it| it.versions) {
            speaks_v2 &= versions.speaks_transactions_v2();
            renews_epochs &= versions.renews_epochs();
            self.feature =
                (versions.transactions).map_or(self.feature, |it| it.feature.max(self.feature));
        }
        let protocol = match speaks_v2 && self.feature.level >= 2 {
            true => TransactionProtocol::V2,
            false => TransactionProtocol::V1,
        };
        Support {
            protocol,
            renews_epochs,
        }
    }
}

#[cfg(all(test, feature = "testing"))]
impl Transactions {
    pub fn plant(&mut self, flaw: Flaw) {
        self.progress.machine_mut().plant(flaw);
    }

    pub fn take_partitions_as_added(&mut self) {
        self.members.ask();
        self.members.on_partitions_added();
    }
}

fn is_joining(api: TransactionApi) -> bool {
    use TransactionApi::{AddOffsets, AddPartitions, CommitOffsets};
    matches!(api, AddPartitions | AddOffsets | CommitOffsets)
}
