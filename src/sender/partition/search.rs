//! Looking in a partition's log for the batches that are in doubt, one step at a time.
//!
//! It notes where the leader's log ends and starts, reads headers from the sequencer's floor up to
//! the end, and then asks whether the topic is still the same one. A broker gives a consumer only
//! what is below the high watermark, so the search waits until all that the leader had is replicated.

use std::time::Instant;

use super::queue::Queue;
use super::scope::Scope;
use crate::error::{Error, ErrorKind};
use crate::protocol::{ErrorCode, LOG_END, LOG_START, LogAnswer, LoggedBatch};
use crate::sender::brokers::Lookup;
use crate::sender::sequencer::{BatchId, Coverage, Input, LogPosition, Sequencer, Stamped};
use crate::sender::verdict::{self, Verdict};

const DELETED: &str = "its log cannot tell, as records have been deleted or compacted away";
const ANONYMOUS: &str = "its log cannot tell, as the broker's batches show no producer id";
const TOO_LONG: &str = "its log could not be read in time";

pub(super) struct Search {
    wanted: Vec<Stamped>,
    found: Vec<(BatchId, LogPosition)>,
    /// The offsets that are there to be read.
    from: i64,
    end: i64,
    /// Why the batches that are not found may be in the log all the same.
    obstacle: Option<Error>,
    authors: Authors,
    stage: Stage,
    /// Of the latest request of this stage.
    serial: Option<u64>,
    gives_up_at: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    FindEnd,
    FindStart,
    /// If others have written too, the batches' timestamp says how much of that came before them.
    FindTimestamp,
    /// What is not found from a guess is then looked for from the floor.
    Read {
        next: i64,
        is_guess: bool,
    },
    ConfirmTopic,
}

/// What the batches that were read say of who wrote them. Some services give none a producer id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Authors {
    Others,
    /// One that has no producer id could hold our records.
    Unknown,
    /// One has a producer id, so ours would too.
    Shown,
}

pub(super) enum SearchStep {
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
            from: sequencer.floor(),
            end: 0,
            obstacle: None,
            authors: Authors::Others,
            stage: Stage::FindEnd,
            serial: None,
            gives_up_at: None,
        }
    }

    pub fn next_lookup(&self) -> Lookup {
        match self.stage {
            Stage::FindEnd => Lookup::End,
            Stage::FindStart => Lookup::Start,
            Stage::FindTimestamp => Lookup::Timestamp,
            Stage::Read { .. } => Lookup::Batches,
            Stage::ConfirmTopic => Lookup::Topic,
        }
    }

    /// The next lookup is being made, or made again. Returns the timestamp or offset to ask for.
    pub fn ask(&mut self, serial: u64) -> i64 {
        self.serial = Some(serial);
        match self.stage {
            Stage::FindEnd | Stage::ConfirmTopic => LOG_END,
            Stage::FindStart => LOG_START,
            Stage::FindTimestamp => {
                let oldest = self.wanted.iter().map(|it| it.timestamp).min();
                oldest.unwrap_or(0).max(0)
            }
            Stage::Read { next, .. } => next,
        }
    }

    pub fn awaits(&self, serial: u64) -> bool {
        self.serial == Some(serial)
    }

    /// Whether all that it lacks is the answer to its question about the topic.
    pub fn awaits_topic(&self) -> bool {
        self.stage == Stage::ConfirmTopic && self.serial.is_some()
    }

    /// `expiry` is when the batches fail, given only while they could be settled without the log.
    /// Reading then gets half of the time that is left. Returns when that is over.
    pub fn limit_reading(&mut self, expiry: Option<Instant>, now: Instant) -> Option<Instant> {
        let is_reading = matches!(self.stage, Stage::FindTimestamp | Stage::Read { .. });
        let half_way = |expiry: Instant| now + expiry.saturating_duration_since(now) / 2;
        let expiry = expiry.filter(|_| is_reading);
        self.gives_up_at = expiry.map(|it| self.gives_up_at.unwrap_or_else(|| half_way(it)));
        if self.gives_up_at.take_if(|at| *at <= now).is_some() {
            self.note_obstacle(TOO_LONG);
            (self.stage, self.serial) = (Stage::ConfirmTopic, None);
        }
        self.gives_up_at
    }

    pub fn on_answer(
        &mut self,
        answer: LogAnswer,
        queue: &mut Queue,
        scope: &mut Scope,
    ) -> SearchStep {
        self.serial = None;
        let has_other_way = (queue.sequencer()).can_do_without_log(scope.cx.remembered_from());
        self.stage = match (answer, self.stage) {
            (LogAnswer::Offset(end), Stage::FindEnd) => {
                self.end = end;
                if end < self.from {
                    self.note_obstacle(DELETED);
                }
                Stage::FindStart
            }
            (LogAnswer::Offset(start), Stage::FindStart) => {
                queue.apply(Input::LogStart(start), scope);
                if start > self.from {
                    self.note_obstacle(DELETED);
                    self.from = start;
                }
                let own: i64 = self.wanted.iter().map(|it| i64::from(it.records)).sum();
                match self.end - self.from > own {
                    true => Stage::FindTimestamp,
                    false => self.read_from(self.from, false, has_other_way),
                }
            }
            (LogAnswer::Offset(guess), _) => {
                let guess = if guess < 0 { self.end } else { guess };
                self.read_from(guess.max(self.from), guess > self.from, has_other_way)
            }
            (
                LogAnswer::Batches {
                    batches,
                    high_watermark,
                },
                Stage::Read { next, is_guess },
            ) => match batches.iter().fold(next, |next, it| self.examine(it, next)) {
                after if after == next && high_watermark <= next => {
                    return SearchStep::NotReplicated;
                }
                after => self.read_from(after, is_guess, has_other_way),
            },
            (LogAnswer::Batches { .. }, _) => unreachable!("only a read is answered with batches"),
            (LogAnswer::Throttled, stage) => stage,
            (LogAnswer::Refused(code), _) => {
                let message = match verdict::of(code) {
                    Verdict::Retry { .. } => return SearchStep::Failed(code),
                    // The log's start has moved meanwhile.
                    _ if code == ErrorCode::OFFSET_OUT_OF_RANGE => return SearchStep::Failed(code),
                    Verdict::Final(ErrorKind::Authorization) => format!(
                        "its log may not be searched: Read permission on topic {} would have \
                         settled it ({code})",
                        queue.id.topic()
                    ),
                    _ => format!("its log cannot be searched: {code}"),
                };
                let error = Error::new(ErrorKind::Broker, message).with_broker_code(code.0);
                self.obstacle = Some(error);
                Stage::ConfirmTopic
            }
        };
        SearchStep::Made
    }

    fn note_obstacle(&mut self, why: &str) {
        (self.obstacle).get_or_insert_with(|| Error::new(ErrorKind::Broker, why));
    }

    fn read_from(&mut self, next: i64, is_guess: bool, has_other_way: bool) -> Stage {
        match next < self.end {
            _ if self.wanted.is_empty() => Stage::ConfirmTopic,
            true => Stage::Read { next, is_guess },
            // A batch can lie before its timestamp only if the broker has stamped it anew, and then
            // the broker's own clock makes it recent.
            false if is_guess && has_other_way => {
                self.note_obstacle(TOO_LONG);
                Stage::ConfirmTopic
            }
            false if is_guess => self.read_from(self.from, false, has_other_way),
            false => Stage::ConfirmTopic,
        }
    }

    /// Looks at the batch that the broker gave for offset `next`, and returns the offset after it.
    fn examine(&mut self, logged: &LoggedBatch, next: i64) -> i64 {
        if logged.offset > next {
            self.note_obstacle(DELETED);
        }
        let could_be = |it: &Stamped| logged.timestamps.contains(&it.timestamp);
        self.authors = self.authors.max(match logged.stamp.producer_id {
            0.. => Authors::Shown,
            _ if self.wanted.iter().any(could_be) => Authors::Unknown,
            _ => Authors::Others,
        });
        self.wanted.retain(|batch| {
            let (ours, theirs) = (batch.stamp, logged.stamp);
            // A piece is in the log if the batch that it was cut from is. Sequences wrap at 2^31.
            let skipped = ours.sequence.wrapping_sub(theirs.sequence) & i32::MAX;
            let is_within = (ours.producer_id, ours.epoch) == (theirs.producer_id, theirs.epoch)
                && skipped as u32 + batch.records <= logged.records;
            let place = LogPosition {
                offset: Some(logged.offset.saturating_add(skipped.into())),
                log_append_time: logged.log_append_time,
            };
            self.found.extend(is_within.then_some((batch.id, place)));
            !is_within
        });
        next.max(logged.offset.saturating_add(logged.records.into()))
    }

    /// Tells the sequencer what has been found, and what that shows of the rest.
    pub fn conclude(mut self, queue: &mut Queue, scope: &mut Scope) {
        if self.authors == Authors::Unknown {
            self.note_obstacle(ANONYMOUS);
        }
        let input = Input::Searched {
            found: &self.found,
            coverage: (self.obstacle.as_ref()).map_or(Coverage::Whole, |_| Coverage::Partial),
            remembered_from: scope.cx.remembered_from(),
        };
        queue.apply_with(input, self.obstacle.as_ref(), scope);
    }
}
