//! Looking in a partition's log for the batches that are in doubt, one request at a time.
//!
//! It notes where the leader's log ends, reads headers from the sequencer's floor up to there, and
//! then asks whether the topic is still the same one. A broker gives a consumer only what is below
//! the high watermark, so the search waits until all that the leader had is replicated.

use super::queue::Queue;
use super::scope::Scope;
use crate::accumulator::TopicPartition;
use crate::error::{Error, ErrorKind};
use crate::protocol::{ErrorCode, LogPartition, LoggedBatch, OffsetQuery};
use crate::sender::brokers::{Channel, Purpose, Question};
use crate::sender::context::Context;
use crate::sender::sequencer::{BatchId, Coverage, Input, Place, Sequencer, Stamped};
use crate::sender::verdict::{self, Verdict};

pub(super) struct Search {
    wanted: Vec<Stamped>,
    found: Vec<(BatchId, Place)>,
    floor: i64,
    end: i64,
    /// Some offset from the floor on was not there to be read.
    has_gap: bool,
    has_guessed: bool,
    stage: Stage,
    /// Of the latest request.
    serial: u64,
}

enum Stage {
    FindEnd,
    /// With no floor, or one that has been deleted, the batches' timestamp says where they are likely to be.
    FindTimestamp,
    /// What is not found from a guess is then looked for from the floor.
    Read {
        next: i64,
        is_guess: bool,
    },
    ConfirmTopic {
        unreadable: Option<Error>,
    },
}

/// A broker's answer about the log.
pub(in crate::sender) enum LogReply {
    Offset(i64),
    Batches(Vec<LoggedBatch>),
    Refused(ErrorCode),
}

pub(super) enum Progress {
    Made,
    /// The high watermark is behind: ask again after a pause.
    NotReplicated,
    /// Start again after a pause, as the leader may have changed.
    Failed(ErrorCode),
}

impl Search {
    pub fn new(sequencer: &Sequencer) -> Self {
        Self {
            wanted: sequencer.in_doubt().collect(),
            found: Vec::new(),
            floor: sequencer.floor(),
            end: 0,
            has_gap: false,
            has_guessed: false,
            stage: Stage::FindEnd,
            serial: 0,
        }
    }

    pub fn awaits(&self, serial: u64) -> bool {
        self.serial == serial
    }

    /// Makes the next request, or the last one again if that was lost.
    pub fn ask(
        &mut self,
        id: &TopicPartition,
        leader_epoch: Option<i32>,
        to: &mut Channel,
        cx: &mut Context,
    ) {
        let log = LogPartition {
            topic: id.topic(),
            index: id.index() as i32,
            leader_epoch,
        };
        if !to.versions.can_read {
            let message = "its log cannot be searched, as the broker takes no Fetch v10 requests";
            let unreadable = Some(Error::new(ErrorKind::Broker, message));
            self.stage = Stage::ConfirmTopic { unreadable };
        }
        self.serial = cx.serial();
        let (slot, serial) = (id.slot(), self.serial);
        let query = match self.stage {
            Stage::FindEnd => OffsetQuery::LogEnd,
            Stage::FindTimestamp => {
                OffsetQuery::Timestamp(self.wanted.iter().map(|it| it.timestamp).min().unwrap_or(0))
            }
            Stage::Read { next, .. } => {
                let purpose = Purpose::Fetch { slot, serial };
                return to.send(LogPartition::FETCH_VERSION, purpose, cx, |header| {
                    vec![log.fetch(header, next).into()]
                });
            }
            Stage::ConfirmTopic { .. } => {
                return to.send_metadata(Question::SameTopic, vec![log.topic.into()], cx);
            }
        };
        let purpose = Purpose::ListOffsets { slot, serial };
        to.send(LogPartition::LIST_OFFSETS_VERSION, purpose, cx, |header| {
            vec![log.list_offsets(header, query).into()]
        });
    }

    pub fn on_reply(&mut self, reply: LogReply, topic: &str) -> Progress {
        self.stage = match (reply, &self.stage) {
            (LogReply::Offset(end), Stage::FindEnd) => {
                (self.end, self.has_gap) = (end, end < self.floor);
                match self.floor == 0 && end > 0 {
                    true => Stage::FindTimestamp,
                    false => self.read_from(self.floor, false),
                }
            }
            (LogReply::Offset(guess), _) => {
                self.has_guessed = true;
                self.read_from(guess.max(self.floor), guess > self.floor)
            }
            (LogReply::Batches(batches), &Stage::Read { next, is_guess }) => {
                match batches.iter().fold(next, |next, it| self.examine(it, next)) {
                    after if after == next => return Progress::NotReplicated,
                    after => self.read_from(after, is_guess),
                }
            }
            (LogReply::Batches(_), _) => unreachable!("only a read is answered with batches"),
            (LogReply::Refused(ErrorCode::OFFSET_OUT_OF_RANGE), _) => {
                self.has_gap = true;
                match self.has_guessed {
                    true => Stage::ConfirmTopic { unreadable: None },
                    false => Stage::FindTimestamp,
                }
            }
            (LogReply::Refused(code), _) => {
                let message = match verdict::of(code) {
                    Verdict::Retry { .. } => return Progress::Failed(code),
                    Verdict::Final(ErrorKind::Authorization) => format!(
                        "its log may not be searched: Read permission on topic {topic} would have \
                         settled it ({code})"
                    ),
                    _ => format!("its log cannot be searched: {code}"),
                };
                let error = Error::new(ErrorKind::Broker, message).with_broker_code(code.0);
                Stage::ConfirmTopic {
                    unreadable: Some(error),
                }
            }
        };
        Progress::Made
    }

    fn read_from(&mut self, next: i64, is_guess: bool) -> Stage {
        match next < self.end {
            _ if self.wanted.is_empty() => Stage::ConfirmTopic { unreadable: None },
            true => Stage::Read { next, is_guess },
            false if is_guess => self.read_from(self.floor, false),
            false => Stage::ConfirmTopic { unreadable: None },
        }
    }

    /// Looks at the batch that the broker gave for offset `next`, and returns the offset after it.
    fn examine(&mut self, logged: &LoggedBatch, next: i64) -> i64 {
        self.has_gap |= logged.offset > next;
        self.wanted.retain(|batch| {
            let (ours, theirs) = (batch.stamp, logged.stamp);
            // A piece is in the log if the batch that it was cut from is. Sequences wrap at 2^31.
            let skipped = ours.sequence.wrapping_sub(theirs.sequence) & i32::MAX;
            let is_within = (ours.producer_id, ours.epoch) == (theirs.producer_id, theirs.epoch)
                && skipped as u32 + batch.records <= logged.records;
            let place = Place {
                offset: Some(logged.offset.saturating_add(skipped.into())),
                log_append_time: logged.log_append_time,
            };
            self.found.extend(is_within.then_some((batch.id, place)));
            !is_within
        });
        next.max(logged.offset.saturating_add(logged.records.into()))
    }

    /// Whether all that it lacks is the leader's word that the topic is the same.
    pub fn awaits_topic(&self) -> bool {
        matches!(self.stage, Stage::ConfirmTopic { .. })
    }

    /// Tells the sequencer what has been found, and what that shows of the rest.
    pub fn conclude(self, queue: &mut Queue, scope: &mut Scope) {
        let deleted = "its log cannot tell, as records have been deleted or compacted away";
        let (coverage, obstacle) = match self.stage {
            Stage::ConfirmTopic {
                unreadable: Some(cause),
            } => (Coverage::Unreadable, Some(cause)),
            _ if self.has_gap => (
                Coverage::Partial,
                Some(Error::new(ErrorKind::Broker, deleted)),
            ),
            _ => (Coverage::Whole, None),
        };
        let input = Input::Searched {
            found: &self.found,
            coverage,
            remembered_from: scope.cx.remembered_from(),
        };
        queue.apply_with(input, obstacle.as_ref(), scope);
    }
}
