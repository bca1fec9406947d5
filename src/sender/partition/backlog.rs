//! A partition's records in the spool: their way to disk and back, and what is journalled of them.
//!
//! A spooled batch is in its partition's queue like any other, so the sequencer keeps it once and
//! in order. A partition's records are always in this order, oldest first:
//!
//! ```text
//! queue: on disk | on disk, not yet read | queue: being spooled | queue: in memory | accumulator
//! ```

use std::ops::Range;
use std::time::{Duration, Instant};

use super::batch::{Body, OnDisk, QueuedBatch, Staged, StagingBudget};
use super::leader::{Floor, Leadership};
use super::queue::Queue;
use super::scope::Scope;
use crate::accumulator::ReleasedBatch;
use crate::error::Error;
use crate::protocol::TopicId;
use crate::record::{BatchHeader, Stamp};
use crate::sender::context::Context;
use crate::sender::interface::Action;
use crate::sender::sequencer::{BatchId, Input, Stamped};
use crate::spool::{Journalled, PartitionKey, PartitionReply, Prepared, Request, StoredBatch};

/// Batches are looked up this many at a time, when the queue is down to half as many.
const BATCHES_PER_READ: usize = 16;
/// How long after a refused write the next is tried.
const REFUSAL_BACKOFF: Duration = Duration::from_millis(100);
/// The pause after the disk gives an error.
const DISK_BACKOFF: Duration = Duration::from_secs(1);

/// It lasts from the decision to spool until the disk has confirmed that nothing is left.
pub(super) struct Backlog {
    key: PartitionKey,
    /// The spool offsets of the records that are on disk and not in the queue. It ends where the
    /// partition's spool does.
    unread: Range<u64>,
    reading: Reading,
    /// The spool has records, or has yet to say that it has none.
    has_records: bool,
    /// Batches in memory go to disk. Off for the last few batches of a replay, or it would never
    /// catch up; those in memory then wait their turn there.
    pub is_following: bool,
    /// The batches in the unanswered `Append`.
    appending: Vec<BatchId>,
    /// Why the last was refused, and when the next may be made.
    refusal: Option<(Error, Instant)>,
    journal: Journal,
}

#[derive(PartialEq)]
enum Reading {
    Idle,
    Asked,
    PausedUntil(Instant),
}

enum Journal {
    /// What an earlier producer wrote down, until the batches that it speaks of have been read.
    Inherited(Vec<u8>),
    Written(Journalled),
}

impl Backlog {
    pub fn new(queue: &Queue) -> Self {
        tracing::debug!(partition = %queue.id, "using the spool");
        Self {
            key: PartitionKey {
                topic: queue.id.topic().into(),
                partition: queue.id.index(),
            },
            unread: 0..0,
            reading: Reading::Idle,
            has_records: false,
            is_following: true,
            appending: Vec::new(),
            refusal: None,
            journal: Journal::Written(Journalled::default()),
        }
    }

    pub fn inherited(queue: &Queue, offsets: Range<u64>, journalled: Vec<u8>) -> Self {
        Self {
            unread: offsets,
            has_records: true,
            journal: Journal::Inherited(journalled),
            ..Self::new(queue)
        }
    }

    /// Whether a batch in memory that has not been numbered must wait for what is on disk.
    pub fn is_ahead(&self) -> bool {
        self.has_records || !self.appending.is_empty()
    }

    pub fn takes_batches(&self) -> bool {
        self.is_following && self.refusal.is_none()
    }

    pub fn refusal(&self, now: Instant) -> Option<&Error> {
        (self.refusal.as_ref().filter(|it| now < it.1)).map(|it| &it.0)
    }

    pub fn deadline(&self) -> Option<Instant> {
        let write_at = self.refusal.as_ref().map(|it| it.1);
        match self.reading {
            Reading::PausedUntil(at) => Some(write_at.map_or(at, |it| it.min(at))),
            _ => write_at,
        }
    }

    pub fn on_acknowledged(&mut self) {
        self.is_following &= !self.unread.is_empty();
    }

    /// Keeps the queue supplied from the disk, and the disk from the queue. `false` once it is of
    /// no more use.
    pub fn advance(
        &mut self,
        queue: &mut Queue,
        leadership: &Leadership,
        scope: &mut Scope,
    ) -> bool {
        let (now, on_disk) = (scope.cx.now, queue.count_on_disk());
        self.refusal.take_if(|it| it.1 <= now);
        if matches!(self.reading, Reading::PausedUntil(at) if at <= now) {
            self.reading = Reading::Idle;
        }
        self.journal(queue, leadership, &mut scope.cx);
        // In an outage, one batch is enough to keep the sender trying.
        let limit = match leadership.is_cut_off(scope) {
            true => 1,
            false => BATCHES_PER_READ,
        };
        let is_wanted = on_disk <= limit / 2 && scope.stop.is_none();
        if is_wanted && self.reading == Reading::Idle && !self.unread.is_empty() {
            let (key, from) = (self.key.clone(), self.unread.start);
            scope.cx.ask_spool(Request::Read { key, from, limit });
            self.reading = Reading::Asked;
        }
        let may_write = self.is_following && scope.may_spool();
        if may_write && self.appending.is_empty() && self.refusal.is_none() {
            self.append(queue, &mut scope.cx);
        }
        may_write || self.is_ahead() || self.refusal.is_some() || self.reading != Reading::Idle
    }

    /// Has the spool write down the sequencer, if it has changed. Requests are carried out in
    /// order, so whatever is asked after this is done with that on disk.
    fn journal(&mut self, queue: &Queue, leadership: &Leadership, cx: &mut Context) {
        let Journal::Written(written) = &mut self.journal else {
            return;
        };
        let stamps = queue.batches.iter().map_while(|batch| match &batch.body {
            Body::Disk(on_disk) => {
                Some((on_disk.stored.span(), queue.sequencer().stamp(batch.id)?))
            }
            _ => None,
        });
        let mut latest = Journalled {
            stamps: stamps.filter(|it| it.1 != Stamp::NONE).collect(),
            covers: self.unread.end,
            sequencer: leadership.topic_id.map_or([0; 16], |id| id.0).into(),
        };
        queue.sequencer().encode(&mut latest.sequencer);
        if latest != *written {
            written.clone_from(&latest);
            cx.ask_spool(Request::Journal(self.key.clone(), latest));
        }
    }

    fn append(&mut self, queue: &mut Queue, cx: &mut Context) {
        let mut parts = Vec::new();
        for index in queue.count_on_disk()..queue.batches.len() {
            let id = queue.batches[index].id;
            let stamp = queue.sequencer().stamp(id).unwrap_or(Stamp::NONE);
            let body = &mut queue.batches[index].body;
            let Body::Memory(batch) = body else { break };
            let (header, bytes) = batch.stamp_parts(stamp);
            parts.push((BatchHeader::parse(&header).expect("we made it").0, bytes));
            *body = Body::Spooling(body.take());
            self.appending.push(id);
        }
        if !parts.is_empty() {
            cx.ask_spool(Request::Append(self.key.clone(), parts));
        }
    }

    /// Returns the batches that are now on disk, and get their result once that is synced.
    pub fn on_reply(
        &mut self,
        reply: PartitionReply,
        queue: &mut Queue,
        leadership: &mut Leadership,
        scope: &mut Scope,
    ) -> Vec<ReleasedBatch> {
        match reply {
            PartitionReply::Appended { stored, refusal } => {
                if let Some(error) = refusal {
                    self.is_following &= self.has_records || !stored.is_empty();
                    self.refusal = Some((error, scope.cx.now + REFUSAL_BACKOFF));
                }
                return self.on_appended(stored, queue, &mut scope.cx);
            }
            PartitionReply::Read(Ok((batches, next))) => {
                (self.reading, self.unread.start) = (Reading::Idle, self.unread.start.max(next));
                self.on_read(batches, queue, leadership, scope);
            }
            PartitionReply::Read(Err(_)) => {
                self.reading = Reading::PausedUntil(scope.cx.now + DISK_BACKOFF);
            }
            PartitionReply::Prepared { ticket, outcome } => {
                on_prepared(ticket, outcome, queue, leadership, scope);
            }
            PartitionReply::Drained(end) if self.has_records && end >= self.unread.end => {
                self.unread.start = self.unread.end;
                (self.has_records, self.is_following) = (false, false);
            }
            PartitionReply::Drained(_) => {}
        }
        Vec::new()
    }

    fn on_appended(
        &mut self,
        stored: Vec<StoredBatch>,
        queue: &mut Queue,
        cx: &mut Context,
    ) -> Vec<ReleasedBatch> {
        let (mut stored, mut released) = (stored.into_iter(), Vec::new());
        for id in std::mem::take(&mut self.appending) {
            let ended = queue.ended.iter_mut().find(|it| it.0.id == id);
            let is_acknowledged = ended.as_ref().is_some_and(|it| it.1.is_ok());
            let in_queue = queue.batches.iter_mut().find(|it| it.id == id);
            let batch = ended.map(|it| &mut it.0).or(in_queue);
            let batch = batch.expect("a batch waits for its write");
            let sealed = batch.body.take();
            let Some(stored) = stored.next() else {
                queue.on_returned(id, Body::Memory(sealed), cx);
                continue;
            };
            let span = stored.span();
            if self.unread.is_empty() {
                self.unread.start = span.start;
            }
            (self.unread.end, self.has_records, batch.retries) = (span.end, true, 0);
            let body = if is_acknowledged {
                // The broker was quicker than the disk.
                cx.ask_spool(Request::Acknowledge(self.key.clone(), stored));
                Body::Memory(sealed)
            } else {
                released.push(sealed.release());
                Body::on_disk(&self.key, stored)
            };
            match queue.on_returned(id, body, cx) {
                // One with no history is forgotten, and read again in its turn.
                Some(index) if queue.sequencer().stamp(id).is_none() => {
                    drop(queue.batches.remove(index))
                }
                _ if self.unread.start == span.start => self.unread.start = span.end,
                _ => {}
            }
        }
        released
    }

    fn on_read(
        &mut self,
        batches: Vec<StoredBatch>,
        queue: &mut Queue,
        leadership: &mut Leadership,
        scope: &mut Scope,
    ) {
        let (first, mut stamped) = (queue.count_on_disk(), Vec::new());
        for (index, stored) in (first..).zip(batches) {
            let id = queue.new_id();
            let stamp = stored.stamp.filter(|_| first + stamped.len() == index);
            stamped.extend(stamp.map(|stamp| Stamped {
                id,
                stamp,
                records: stored.record_count(),
                timestamp: stored.max_timestamp,
            }));
            let batch = QueuedBatch::new(id, Body::on_disk(&self.key, stored), scope.cx.now);
            queue.batches.insert(index, batch);
        }
        if let Journal::Inherited(bytes) = &self.journal {
            let (topic_id, journalled) = bytes.split_first_chunk().unwrap_or((&[0; 16], &[]));
            let on_disk = &stamped;
            // An answer about the log's end is not from before the batches that were sent earlier.
            leadership.floor = Floor::Unknown;
            queue.apply(
                Input::Restored {
                    journalled,
                    on_disk,
                },
                scope,
            );
            let topic_id = (*topic_id != [0; 16]).then_some(TopicId(*topic_id));
            leadership.topic_id = leadership.topic_id.or(topic_id);
            if topic_id.is_some() && topic_id != leadership.topic_id {
                queue.apply(Input::LogReplaced, scope);
            }
            self.journal = Journal::Written(Journalled::default());
        }
        queue.split_ahead(first..queue.count_on_disk(), scope);
    }

    /// Numbers and reads the batch whose turn it is, and those that could follow it at once.
    pub fn stage(
        &mut self,
        first: usize,
        budget: &StagingBudget,
        queue: &mut Queue,
        leadership: &Leadership,
        scope: &mut Scope,
    ) {
        let (window, mut requests) = (scope.cx.config.max_in_flight_per_partition, Vec::new());
        for index in first..queue.count_on_disk() {
            let fits = || queue.batches[index].measure().2 <= leadership.batch_bytes(scope);
            let is_turn = index == first || (queue.sequencer().may_number_ahead(window) && fits());
            let stamp = (is_turn && budget.has_room()).then(|| queue.number(index, scope));
            let Some(stamp) = stamp.flatten() else { break };
            let (batch, ticket) = (&mut queue.batches[index], scope.cx.serial());
            // Only a broker that calls it corrupt, or cannot say what is wrong, costs it a retry.
            let (verify, size) = (batch.retries > 0, batch.measure().2);
            let on_disk = batch.on_disk().expect("it is among those on disk");
            on_disk.staged = Some(Staged {
                ticket,
                outgoing: None,
                _charge: budget.charge(size),
            });
            requests.push(Action::Spool(Request::Prepare {
                key: self.key.clone(),
                ticket,
                batch: on_disk.stored.clone(),
                stamp,
                verify,
            }));
        }
        self.journal(queue, leadership, &mut scope.cx);
        scope.cx.actions.extend(requests);
    }

    /// The spool will not answer, and may have written the batches.
    pub fn abandon(&mut self, error: &Error, queue: &mut Queue, scope: &mut Scope) {
        let ids = self.appending.clone();
        self.on_appended(Vec::new(), queue, &mut scope.cx);
        for id in ids {
            if let Some(index) = queue.position(id) {
                queue.fail(index, error.clone().with_may_be_written(true), scope);
            }
        }
    }
}

fn on_prepared(
    ticket: u64,
    outcome: Prepared,
    queue: &mut Queue,
    leadership: &mut Leadership,
    scope: &mut Scope,
) {
    let has_ticket = |it: &OnDisk| it.staged.as_ref().is_some_and(|it| it.ticket == ticket);
    let on_disk = queue.batches.iter_mut().map_while(QueuedBatch::on_disk);
    let Some((index, on_disk)) = on_disk.enumerate().find(|(_, it)| has_ticket(it)) else {
        return;
    };
    match outcome {
        Prepared::Ready(outgoing) => {
            let header = BatchHeader::parse(&outgoing.header).expect("we made it").0;
            if header.max_timestamp >= on_disk.stored.max_timestamp {
                on_disk.staged.as_mut().expect("it has a ticket").outgoing = Some(outgoing);
                return;
            }
            // A piece is older than its whole, which must be journalled before it is sent.
            (on_disk.stored.max_timestamp, on_disk.staged) = (header.max_timestamp, None);
            let id = queue.batches[index].id;
            queue.apply(Input::Dated(id, header.max_timestamp), scope);
        }
        Prepared::Damaged(error) => queue.fail(index, error, scope),
        Prepared::Paused(_) => {
            queue.unstage();
            leadership.retry.at = Some(scope.cx.now + DISK_BACKOFF);
        }
    }
}
