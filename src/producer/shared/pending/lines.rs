//! Everything under the lock: each topic's line, with indexes so that no step visits other topics
//! or other callers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use super::parked::{Arrival, Failure, Parked, UnroutedChunk};
use super::request::{Answer, Purpose, RecordCopy, Request};
use super::{Parking, Readiness};
use crate::accumulator::{Accumulator, Writer, host};
use crate::config::Config;
use crate::error::{Error, ErrorKind, Result};
use crate::producer::shared::routing::{Routed, Routing, Unroutable};
use crate::sync::wait;

/// Parked records may cost half the budget, and one topic's a quarter, so that neither a known
/// topic nor another new one is stopped by a topic that never appears.
const ALL_PARKED_DIVISOR: usize = 2;
const TOPIC_PARKED_DIVISOR: usize = 4;

/// Requests and chunks of parked records share one rising series of ids, which is their order.
pub(super) struct Lines {
    /// None is empty.
    lines: BTreeMap<Arc<str>, Line>,
    requests: BTreeMap<u64, Request>,
    deadlines: BTreeSet<(Instant, u64)>,
    /// Until their callers collect them.
    answers: BTreeMap<u64, Result<Answer>>,
    /// The oldest chunk of each line that has one.
    oldest_chunks: BTreeMap<u64, (Arc<str>, Instant)>,
    /// The topics whose lines may be able to move.
    changed: BTreeSet<Arc<str>>,
    /// For the sender: the partitions wanted of each topic, and until when.
    asks: BTreeMap<Arc<str>, (u32, Instant)>,
    last_id: u64,
    last_chunk_id: u64,
    parked_cost: usize,
    parked_records: usize,
    /// The answer to every later send.
    closed: Option<Error>,
    max_block: Duration,
    delivery_timeout: Duration,
}

#[derive(Default)]
struct Line {
    parked: Parked,
    /// By the partitions that each needs. One that needs more than there are holds up nobody.
    senders: BTreeSet<(u32, u64)>,
    counters: BTreeSet<u64>,
}

impl Line {
    fn has_sender_within(&self, count: u32) -> bool {
        self.senders
            .first()
            .is_some_and(|(needs, _)| *needs <= count)
    }
}

/// The part of a line that the user's partitioner has yet to see.
#[derive(Default)]
pub(super) struct Unrouted {
    chunks: Vec<UnroutedChunk>,
    senders: Vec<(u64, Arc<RecordCopy>, Option<Routed>)>,
}

impl Unrouted {
    pub fn route(&mut self, routing: &Routing, count: u32) {
        (self.chunks.iter_mut()).for_each(|chunk| chunk.route(routing, count));
        for (_, copy, routed) in &mut self.senders {
            *routed = Some(copy.route(routing, count));
        }
    }
}

impl Lines {
    pub fn new(config: &Config) -> Self {
        Self {
            lines: BTreeMap::new(),
            requests: BTreeMap::new(),
            deadlines: BTreeSet::new(),
            answers: BTreeMap::new(),
            oldest_chunks: BTreeMap::new(),
            changed: BTreeSet::new(),
            asks: BTreeMap::new(),
            last_id: 0,
            last_chunk_id: 0,
            parked_cost: 0,
            parked_records: 0,
            closed: None,
            max_block: config.max_block,
            delivery_timeout: config.delivery_timeout,
        }
    }

    /// Every change to a line goes through here, which keeps the totals and the index of chunks.
    fn edit<T>(&mut self, topic: &Arc<str>, change: impl FnOnce(&mut Line) -> T) -> T {
        let line = self.lines.entry(topic.clone()).or_default();
        let before = line.parked.summary();
        let result = change(line);
        let after = line.parked.summary();
        if after.oldest.is_none() && line.senders.is_empty() && line.counters.is_empty() {
            self.lines.remove(topic);
        }
        self.parked_cost = self.parked_cost + after.cost - before.cost;
        self.parked_records = self.parked_records + after.records - before.records;
        if before.oldest != after.oldest {
            before
                .oldest
                .and_then(|(id, _)| self.oldest_chunks.remove(&id));
            (self.oldest_chunks).extend(after.oldest.map(|(id, at)| (id, (topic.clone(), at))));
        }
        result
    }

    pub fn readiness<A: Accumulator>(&self, accumulator: &A, topic: &str) -> Readiness<A> {
        let Some(writer) = host::find_writer(accumulator, topic) else {
            return Readiness::Unknown;
        };
        let count = writer.partition_count();
        match self.lines.get(topic) {
            Some(line) if !line.parked.is_empty() || line.has_sender_within(count) => {
                Readiness::Backlogged(count)
            }
            _ => Readiness::Ready((writer, count)),
        }
    }

    pub fn ask(&mut self, topic: &Arc<str>, partitions: u32, until: Instant) {
        let ask = (self.asks.entry(topic.clone())).or_insert((partitions, until));
        *ask = (ask.0.max(partitions), ask.1.max(until));
        self.note_change(topic);
    }

    pub fn has_asks(&self) -> bool {
        !self.asks.is_empty()
    }

    pub fn take_asks(&mut self) -> BTreeMap<Arc<str>, (u32, Instant)> {
        std::mem::take(&mut self.asks)
    }

    pub fn note_change(&mut self, topic: &str) {
        (self.changed).extend(
            self.lines
                .get_key_value(topic)
                .map(|(topic, _)| topic.clone()),
        );
    }

    pub fn take_changed(&mut self) -> BTreeSet<Arc<str>> {
        std::mem::take(&mut self.changed)
    }

    pub fn has_changed(&self) -> bool {
        !self.changed.is_empty()
    }

    pub fn add_request(&mut self, request: Request) -> Result<u64> {
        if let Some(error) = &self.closed {
            return Err(error.clone());
        }
        self.last_id += 1;
        let (topic, needs, deadline) = (request.topic.clone(), request.needs(), request.deadline);
        if let Purpose::Send(..) = request.purpose {
            // Records parked from now on come after it.
            self.edit(&topic, |line| line.parked.end_chunk());
        }
        self.insert(self.last_id, request);
        self.ask(&topic, needs, deadline);
        Ok(self.last_id)
    }

    fn insert(&mut self, id: u64, request: Request) {
        self.edit(&request.topic, |line| match request.purpose {
            Purpose::Count => line.counters.insert(id),
            Purpose::Send(..) => line.senders.insert((request.needs(), id)),
        });
        self.deadlines.insert((request.deadline, id));
        self.requests.insert(id, request);
    }

    fn remove(&mut self, id: u64) -> Option<Request> {
        let request = self.requests.remove(&id)?;
        self.deadlines.remove(&(request.deadline, id));
        self.edit(&request.topic, |line| {
            line.counters.remove(&id) || line.senders.remove(&(request.needs(), id))
        });
        Some(request)
    }

    fn answer(&mut self, id: u64, answer: Result<Answer>) {
        if let Some(request) = self.remove(id) {
            if let (Purpose::Send(draft, _), Err(error)) = (&request.purpose, &answer) {
                draft.note_refusal(&request.topic, error);
            }
            self.answers.insert(id, answer);
            wait::wake_all([request.waker]);
        }
    }

    /// `waker` is swapped with the one that is no longer needed.
    pub fn poll(&mut self, id: u64, waker: &mut Waker) -> Poll<Result<Answer>> {
        if let Some(request) = self.requests.get_mut(&id) {
            std::mem::swap(&mut request.waker, waker);
        }
        self.answers.remove(&id).map_or(Poll::Pending, Poll::Ready)
    }

    pub fn withdraw(&mut self, id: u64) -> impl Sized + use<> {
        (self.remove(id), self.answers.remove(&id))
    }

    pub fn park<A: Accumulator>(
        &mut self,
        accumulator: &A,
        topic: &Arc<str>,
        arrival: &Arrival<'_>,
    ) -> Result<Parking<A>> {
        if let Some(error) = &self.closed {
            return Err(error.clone());
        }
        let budget = accumulator.pool().budget();
        match self.readiness(accumulator, topic) {
            Readiness::Ready(writer) => return Ok(Parking::NotNeeded(writer)),
            // Or waiting and parked sends could take turns at keeping the line alive for ever.
            Readiness::Backlogged(count) if self.lines[topic].has_sender_within(count) => {
                return Ok(Parking::Behind);
            }
            Readiness::Backlogged(_) | Readiness::Unknown => {}
        }
        if let Some(delivery) = self.edit(topic, |line| line.parked.try_push(arrival)) {
            return Ok(Parking::Parked(delivery));
        }
        let own_cost = self
            .lines
            .get(topic)
            .map_or(0, |line| line.parked.summary().cost);
        if own_cost >= budget / TOPIC_PARKED_DIVISOR
            || self.parked_cost >= budget / ALL_PARKED_DIVISOR
        {
            let message = format!(
                "records waiting for the metadata of {topic} or other topics fill their share of buffer.memory ({budget} bytes)"
            );
            return Err(Error::new(ErrorKind::PoolFull, message));
        }
        let id = self.last_id + 1;
        let delivery = self.edit(topic, |line| {
            line.parked
                .push_in_new_chunk(id, accumulator.pool(), arrival)
        })?;
        (self.last_id, self.last_chunk_id) = (id, id);
        self.ask(topic, 1, arrival.now.instant + self.delivery_timeout);
        Ok(Parking::Parked(delivery))
    }

    pub fn parked_records(&self) -> u64 {
        self.parked_records as u64
    }

    pub fn has_line(&self, topic: &str) -> bool {
        self.lines.contains_key(topic)
    }

    /// What [`chunks_gone`](Self::chunks_gone) is once all that is parked now has left.
    pub fn chunks_so_far(&self) -> u64 {
        self.last_chunk_id
    }

    /// Every chunk up to this id has left.
    pub fn chunks_gone(&self) -> u64 {
        (self.oldest_chunks.keys().next()).map_or(self.last_chunk_id, |oldest| oldest - 1)
    }

    /// Deals a known topic's line out to its partitions, until a parked record has to wait.
    pub fn serve<A: Accumulator>(
        &mut self,
        writer: &mut Writer<A>,
        routing: &Routing,
        now: Instant,
        failures: &mut Vec<Failure>,
    ) -> Result<(), Unrouted> {
        let (topic, count) = (&routing.topic, writer.partition_count());
        let Some(line) = self.lines.get(topic) else {
            return Ok(());
        };
        let counters = Vec::from_iter(line.counters.iter().copied());
        let grown_for = Vec::from_iter(
            line.senders
                .range((2, 0)..(count + 1, 0))
                .map(|(_, id)| *id),
        );
        (counters.into_iter()).for_each(|id| self.answer(id, Ok(Answer::Count(count))));
        (grown_for.into_iter()).for_each(|id| self.set_routed(id, None));
        loop {
            let Some(line) = self.lines.get(topic) else {
                return Ok(());
            };
            let chunk = line.parked.summary().oldest.map(|(id, _)| id);
            let sender = (line.senders.first()).and_then(|&(needs, id)| (needs == 1).then_some(id));
            let has_moved = match (chunk, sender) {
                (Some(chunk), sender) if sender.is_none_or(|sender| chunk < sender) => self
                    .edit(topic, |line| {
                        line.parked.unpark_chunk(writer, routing, failures)
                    }),
                (_, Some(sender)) => self.give_place(sender, writer, routing, now),
                (_, None) => return Ok(()),
            };
            match has_moved {
                Some(true) => {}
                Some(false) => break,
                None => return Err(self.unrouted(topic)),
            }
        }
        self.note_change(topic);
        Ok(())
    }

    /// `None` if it needs the user's partitioner first.
    fn give_place<A: Accumulator>(
        &mut self,
        id: u64,
        writer: &mut Writer<A>,
        routing: &Routing,
        now: Instant,
    ) -> Option<bool> {
        let Purpose::Send(draft, patience) = &self.requests[&id].purpose else {
            unreachable!("it is among the senders");
        };
        let route = || {
            (!routing.runs_user_code()).then(|| draft.copy.route(routing, writer.partition_count()))
        };
        match (draft.routed.clone().or_else(route)?, *patience) {
            (Ok(target), patience) => {
                let request = self.remove(id).expect("it was there a moment ago");
                let waiting = writer.begin_wait(target, patience, request.waker, now);
                self.answers.insert(id, waiting.map(Answer::Place));
            }
            (Err(Unroutable::Refused(error)), _) => self.answer(id, Err(error)),
            (needs_more, _) => self.set_routed(id, Some(needs_more)),
        }
        Some(true)
    }

    fn set_routed(&mut self, id: u64, routed: Option<Routed>) {
        let Some(mut request) = self.remove(id) else {
            return;
        };
        if let Purpose::Send(draft, _) = &mut request.purpose {
            draft.routed = routed;
        }
        let (topic, needs, deadline) = (request.topic.clone(), request.needs(), request.deadline);
        self.insert(id, request);
        if needs > 1 {
            self.ask(&topic, needs, deadline);
        }
    }

    fn unrouted(&mut self, topic: &Arc<str>) -> Unrouted {
        let chunks = self.edit(topic, |line| line.parked.unrouted());
        let senders = self.lines[topic].senders.iter().filter_map(|(_, id)| {
            match &self.requests[id].purpose {
                Purpose::Send(draft, _) if draft.routed.is_none() => {
                    Some((*id, draft.copy.clone(), None))
                }
                _ => None,
            }
        });
        let senders = senders.collect();
        Unrouted { chunks, senders }
    }

    pub fn accept_routes(&mut self, topic: &Arc<str>, unrouted: Unrouted) {
        self.edit(topic, |line| line.parked.accept_routes(unrouted.chunks));
        for (id, _, routed) in unrouted.senders {
            self.set_routed(id, routed);
        }
    }

    /// Fails what is out of time, and returns when the next will be. `explain` is given a topic,
    /// the partitions needed of it, and the limit in words.
    pub fn expire(
        &mut self,
        now: Instant,
        explain: impl Fn(&str, u32, &str) -> Error,
        failures: &mut Vec<Failure>,
    ) -> Option<Instant> {
        while let Some(&(deadline, id)) = self.deadlines.first()
            && deadline <= now
        {
            let request = &self.requests[&id];
            let limit = match request.timeout {
                timeout if timeout == self.max_block => format!("max.block.ms ({timeout:?})"),
                timeout => format!("{timeout:?}"),
            };
            self.answer(id, Err(explain(&request.topic, request.needs(), &limit)));
        }
        let timeout = self.delivery_timeout;
        while let Some((topic, parked_at)) = self.oldest_chunks.values().next().cloned()
            && parked_at + timeout <= now
        {
            let error = explain(&topic, 1, &format!("delivery.timeout.ms ({timeout:?})"));
            failures.extend(self.edit(&topic, |line| line.parked.fail_chunk(&topic, error)));
        }
        let next_chunk = self
            .oldest_chunks
            .values()
            .next()
            .map(|(_, at)| *at + timeout);
        (self
            .deadlines
            .first()
            .map(|(at, _)| *at)
            .into_iter()
            .chain(next_chunk))
        .min()
    }

    pub fn fail(&mut self, topic: Option<&str>, error: &Error, failures: &mut Vec<Failure>) {
        let topics: Vec<_> = match topic {
            Some(topic) => (self.lines.get_key_value(topic).into_iter())
                .map(|(topic, _)| topic.clone())
                .collect(),
            None => self.lines.keys().cloned().collect(),
        };
        for topic in topics {
            let ids = self.edit(&topic, |line| {
                failures.extend(std::iter::from_fn(|| {
                    line.parked.fail_chunk(&topic, error.clone())
                }));
                let senders = line.senders.iter().map(|(_, id)| id);
                Vec::from_iter(senders.chain(&line.counters).copied())
            });
            (ids.into_iter()).for_each(|id| self.answer(id, Err(error.clone())));
        }
    }

    pub fn close(&mut self, error: Error) {
        // A fault that stopped the producer says more than the close that follows it.
        if (self.closed.as_ref()).is_none_or(|known| known.kind() == ErrorKind::Closed) {
            while let Some(&id) = self.requests.keys().next() {
                self.answer(id, Err(error.clone()));
            }
            self.closed = Some(error);
        }
    }

    pub fn closed(&self) -> Option<&Error> {
        self.closed.as_ref()
    }
}
