//! One partition's unfinished batches, kept in step with its sequencer, and their results.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Instant;

use super::batch::{Body, QueuedBatch};
use super::scope::Scope;
use crate::accumulator::{SealedBatch, TopicPartition};
use crate::error::{Error, ErrorKind, Result};
use crate::record::{Codec, Stamp};
use crate::sender::context::Context;
use crate::sender::interface::{Action, CompressionJob};
use crate::sender::sequencer::{BatchId, Input, LogPosition, Output, Reason, Sequencer};
use crate::spool::Request;

pub(super) struct Queue {
    pub id: TopicPartition,
    /// Oldest first. Those on disk come first, and so do those that have been numbered.
    pub batches: VecDeque<QueuedBatch>,
    /// Batches that have ended while at a compressor or being spooled, and their results.
    pub ended: Vec<(QueuedBatch, Result<LogPosition>)>,
    sequencer: Sequencer,
    last_id: BatchId,
    /// The smallest batch that the leader has found too large, and until when to go by that.
    too_large: Option<(usize, Instant)>,
}

fn compresses(cx: &Context) -> bool {
    cx.config.compression.codec != Codec::None
}

impl Queue {
    pub fn new(id: TopicPartition) -> Self {
        Self {
            id,
            batches: VecDeque::new(),
            ended: Vec::new(),
            sequencer: Sequencer::default(),
            last_id: 0,
            too_large: None,
        }
    }

    pub fn sequencer(&self) -> &Sequencer {
        &self.sequencer
    }

    pub fn new_id(&mut self) -> BatchId {
        self.last_id += 1;
        self.last_id
    }

    pub fn position(&self, id: BatchId) -> Option<usize> {
        self.batches.iter().position(|batch| batch.id == id)
    }

    pub fn count_on_disk(&self) -> usize {
        (self.batches).partition_point(|batch| matches!(batch.body, Body::Disk(_)))
    }

    pub fn push(&mut self, batch: SealedBatch, scope: &mut Scope) {
        if self.batches.is_empty() {
            // Most partitions of a wide topic never hold a second. Starting at the front keeps to one place.
            self.batches.clear();
            self.batches.reserve_exact(1);
        }
        let (id, opened_at) = (self.new_id(), batch.opened_at());
        let body = Body::in_memory(batch, compresses(&scope.cx));
        self.batches
            .push_back(QueuedBatch::new(id, body, opened_at));
        let index = self.batches.len() - 1;
        match scope.stop_of(&self.id) {
            Some(stopped) => self.give_up(index, stopped, scope),
            None => self.split_ahead(index..index + 1, scope),
        }
    }

    /// Hands the batches that need it to the compressors.
    pub fn start_compression(&mut self, scope: &mut Scope) {
        if compresses(&scope.cx) {
            let is_due = |it: &&mut QueuedBatch| matches!(it.body, Body::Uncompressed(_));
            for QueuedBatch { id, body, .. } in self.batches.iter_mut().filter(is_due) {
                let (id, batch) = (*id, body.take());
                (scope.cx.actions).push_back(Action::Compress(CompressionJob { batch, id }));
                scope.compressing += 1;
            }
        }
    }

    /// Gives a batch its new body on its return, and its result if it has ended meanwhile.
    /// Returns where it is otherwise.
    pub fn on_returned(&mut self, id: BatchId, body: Body, cx: &mut Context) -> Option<usize> {
        if let Some(index) = self.position(id) {
            self.batches[index].body = body;
            return Some(index);
        }
        let index = self.ended.iter().position(|it| it.0.id == id)?;
        let (batch, result) = self.ended.remove(index);
        self.give_result(QueuedBatch { body, ..batch }, result, cx);
        None
    }

    /// Tells the sequencer, and gives the results that follow. Callbacks run here.
    pub fn apply(&mut self, input: Input<'_>, scope: &mut Scope) {
        self.apply_with(input, None, scope);
    }

    /// The same, with the reason why a search could not settle every doubt.
    pub fn apply_with(&mut self, input: Input<'_>, obstacle: Option<&Error>, scope: &mut Scope) {
        let (mut outputs, mut stopped) = (std::mem::take(&mut scope.outputs), None);
        self.sequencer.apply(input, &mut outputs);
        for output in outputs.drain(..) {
            let (id, result) = match output {
                Output::Acknowledged(id, place) => (id, Ok(place)),
                Output::Failed {
                    id,
                    may_be_written,
                    reason,
                } => {
                    let error = self
                        .explain(reason, obstacle)
                        .with_may_be_written(may_be_written);
                    stopped = self.stop(&error, scope);
                    (id, Err(error))
                }
                Output::NumberingEnded(spent) => {
                    tracing::debug!(partition = %self.id, "numbering starts again in a new epoch");
                    scope.numbering.move_past(&self.id, spent, &mut scope.cx);
                    self.unstage();
                    continue;
                }
            };
            let batch = self.position(id).and_then(|it| self.batches.remove(it));
            self.end(batch.expect("it has had no result"), result, scope);
        }
        scope.outputs = outputs;
        self.fail_from(0, stopped, scope);
    }

    fn explain(&self, reason: Reason, obstacle: Option<&Error>) -> Error {
        let id = &self.id;
        let message = match reason {
            Reason::Overtaken => format!(
                "the leader of {id} lost track of this producer and took a later batch first, so \
                 this one would be out of order"
            ),
            Reason::MayYetLand => format!(
                "the leader of {id} refuses this batch's sequence, and a lost request could still \
                 deliver it, so sending it again could repeat it"
            ),
            Reason::LogReplaced => format!(
                "the topic or the cluster of {id} was created again while this batch was in doubt"
            ),
            Reason::Unknown => {
                let cause = obstacle.expect("only a search leaves a fate unknown");
                return cause.with_message(format!(
                    "the leader of {id} cannot be relied on to recognise this batch, so sending it \
                     again could repeat it, and {}",
                    cause.message()
                ));
            }
        };
        Error::new(ErrorKind::Broker, message)
    }

    /// With `stop.on.failure`, stops the partition, and returns the error for the later batches.
    fn stop(&self, failure: &Error, scope: &mut Scope) -> Option<Error> {
        let stops = (scope.partition_stops.as_ref()).filter(|_| scope.stop.is_none())?;
        // The next turn fails what is still in the accumulator.
        scope.cx.has_work = true;
        Some(stops.stop(&self.id, failure))
    }

    fn fail_from(&mut self, index: usize, stopped: Option<Error>, scope: &mut Scope) {
        while let Some(error) = stopped.as_ref().filter(|_| index < self.batches.len()) {
            self.give_up(index, error.clone(), scope);
        }
    }

    /// Gives a batch up and, with `stop.on.failure`, all that follow it.
    pub fn fail(&mut self, index: usize, error: Error, scope: &mut Scope) {
        let stopped = self.stop(&error, scope);
        self.give_up(index, error, scope);
        self.fail_from(index, stopped, scope);
    }

    fn give_up(&mut self, index: usize, error: Error, scope: &mut Scope) {
        let batch = self.batches.remove(index).expect("the index is in range");
        let id = batch.id;
        let may_be_written = error.may_be_written() || self.sequencer.may_be_written(id);
        let error = error.with_may_be_written(may_be_written);
        self.end(batch, Err(error), scope);
        if self.sequencer.stamp(id).is_some() {
            self.apply(Input::GivenUp(id), scope);
        }
    }

    /// Fails the batches in memory that `choose` picks.
    pub fn fail_where(
        &mut self,
        error: &Error,
        scope: &mut Scope,
        choose: fn(&Self, &QueuedBatch) -> bool,
    ) {
        let is_chosen =
            |this: &Self, batch: &QueuedBatch| !batch.is_spooled() && choose(this, batch);
        while let Some(index) = self.batches.iter().position(|it| is_chosen(self, it)) {
            self.fail(index, error.clone(), scope);
        }
    }

    fn end(&mut self, batch: QueuedBatch, result: Result<LogPosition>, scope: &mut Scope) {
        if let (Err(error), Some(transactions)) = (&result, scope.numbering.transactions_mut()) {
            transactions.on_batch_failed(error, &mut scope.cx);
        }
        self.give_result(batch, result, &mut scope.cx);
    }

    fn give_result(
        &mut self,
        mut batch: QueuedBatch,
        result: Result<LogPosition>,
        cx: &mut Context,
    ) {
        match (batch.body, result) {
            (body @ (Body::AtCompressor | Body::Spooling(_)), result) => {
                self.ended.push((QueuedBatch { body, ..batch }, result));
            }
            (Body::Disk(on_disk), result) => cx.ask_spool(match result {
                Ok(_) => Request::Acknowledge(on_disk.key, on_disk.stored),
                Err(error) => Request::SetAside(on_disk.key, on_disk.stored, error),
            }),
            (body, result) => {
                // This drops our own hold on the buffer, so that it is free before callbacks run.
                batch.body = body;
                let sealed = batch.body.take();
                match result {
                    Ok(place) => sealed.complete(place.offset, place.log_append_time),
                    Err(error) => {
                        tracing::debug!(partition = %self.id, "a batch failed: {error}");
                        sealed.fail(error);
                    }
                }
            }
        }
    }

    /// The batch's stamp, which it is given if need be. `None` if that must wait for a producer id.
    pub fn number(&mut self, index: usize, scope: &mut Scope) -> Option<Stamp> {
        let id = self.batches[index].id;
        self.sequencer.stamp(id).or_else(|| {
            let next = self.sequencer.next_stamp();
            let first = scope.numbering.stamp_for(&self.id, next)?;
            if next.is_some_and(|next| next != first) {
                self.apply(Input::EpochChanged, scope);
            }
            let (records, timestamp, _) = self.batches[index].measure();
            let input = Input::Numbered {
                id,
                records,
                timestamp,
                first,
            };
            self.apply(input, scope);
            Some(first)
        })
    }

    /// Halves a batch that has been refused as too large, or fails it if it is a lone record.
    pub fn split_refused(&mut self, index: usize, refusal: &Error, scope: &mut Scope) {
        let (size, now) = (self.batches[index].measure().2, scope.cx.now);
        let known = (self.too_large).filter(|(known, until)| *known < size && now < *until);
        self.too_large = known.or(Some((size, now + scope.cx.config.metadata_max_age)));
        self.unstage();
        let error = match self.halve(index, scope) {
            Ok(true) => return,
            Ok(false) => (refusal.with_message(format!(
                "the record takes {size} bytes in a batch, which is more than the topic allows \
                 (max.message.bytes): {}",
                refusal.message()
            )))
            .with_kind(ErrorKind::RecordTooLarge),
            Err(error) => error,
        };
        self.fail(index, error, scope);
    }

    /// Cuts up batches that have not been numbered, if the leader has lately refused one as large.
    /// Otherwise each batch for a topic with a low limit would cost a refusal and its pipelining.
    pub fn split_ahead(&mut self, indexes: Range<usize>, scope: &mut Scope) {
        if let Some((too_large, _)) = self.too_large.filter(|it| scope.cx.now < it.1) {
            self.split_above(too_large - 1, indexes, scope);
        }
    }

    /// Whether the batch has more than `limit` bytes, and may be split. One that may have been
    /// sent stays whole, as the broker knows it by its first and last sequence.
    pub fn can_split_above(&self, limit: usize, index: usize) -> bool {
        let batch = &self.batches[index];
        // The size that counts is the compressed one.
        matches!(batch.body, Body::Memory(..) | Body::Disk(_))
            && matches!(batch.measure(), (2.., _, size) if size > limit)
            && index >= self.sequencer.unfinished()
    }

    pub fn split_above(&mut self, limit: usize, mut indexes: Range<usize>, scope: &mut Scope) {
        while !indexes.is_empty() {
            let is_too_large = self.can_split_above(limit, indexes.start);
            match is_too_large && self.halve(indexes.start, scope) == Ok(true) {
                true => indexes.end += 1,
                false => indexes.start += 1,
            }
        }
    }

    /// Halves a batch. `false` for a lone record.
    fn halve(&mut self, index: usize, scope: &mut Scope) -> Result<bool> {
        let (rest, first) = (self.new_id(), &mut self.batches[index]);
        let (id, kept) = (first.id, first.measure().0 / 2);
        let Some(second) = first.split_off(rest, compresses(&scope.cx), |at| at >= kept)? else {
            return Ok(false);
        };
        let timestamps = [(id, first.measure().1), (rest, second.measure().1)];
        self.batches.insert(index + 1, second);
        scope.cx.meter.lock().splits += 1;
        if self.sequencer.stamp(id).is_some() {
            self.apply(Input::Split { id, kept, rest }, scope);
            for (id, timestamp) in timestamps {
                self.apply(Input::Dated(id, timestamp), scope);
            }
        }
        Ok(true)
    }

    /// Fails the records that a broker has named, or all if it has named none. The others go again
    /// under a new stamp, unless an earlier attempt may have written them.
    pub fn fail_culprits(
        &mut self,
        index: usize,
        mut named: Vec<i32>,
        error: Error,
        scope: &mut Scope,
    ) {
        named.sort_unstable();
        let is_named = |record: u32| named.binary_search(&(record as i32)).is_ok();
        let (new_id, compress) = (self.new_id(), compresses(&scope.cx));
        let batch = &mut self.batches[index];
        let id = batch.id;
        let split = (!named.is_empty()).then(|| batch.split_off(new_id, compress, is_named));
        let Some(Ok(Some(culprits))) = split else {
            return self.fail(index, error, scope);
        };
        let may_be_written = self.sequencer.may_be_written(id);
        let innocent = error
            .with_message(format!(
                "another record got this one's batch refused, and an earlier attempt rules out \
             sending it again: {}",
                error.message()
            ))
            .with_retriable(true);
        let error = error.with_may_be_written(may_be_written);
        let stopped = self.stop(&error, scope);
        self.end(culprits, Err(error), scope);
        if may_be_written {
            return self.fail(index, innocent.with_kind(ErrorKind::Broker), scope);
        }
        self.apply(Input::Amended(id), scope);
        if let Some(stopped) = stopped {
            // Only the records before the first culprit go again.
            let (first, new_id) = ((0..).take_while(|at| !is_named(*at)).count(), self.new_id());
            let later = self.batches[index].split_off(new_id, compress, |at| at as usize >= first);
            let is_kept = first > 0 && later.is_ok();
            if let Ok(Some(later)) = later {
                self.batches.insert(index + 1, later);
            }
            self.fail_from(index + usize::from(is_kept), Some(stopped), scope);
        }
    }

    /// Lets go of the bodies that have been read from disk.
    pub fn unstage(&mut self) {
        let on_disk = self.batches.iter_mut().map_while(QueuedBatch::on_disk);
        on_disk.for_each(|it| it.staged = None);
    }
}
