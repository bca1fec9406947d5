//! Everything under the lock: each topic's line, with indexes so that no step visits other topics
//! or other callers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::parked::{Arrival, Chunk, FailedRecords, Unparked, UnroutedChunk};
use super::waiting_send::WaitingSend;
use crate::accumulator::{Accumulator, Delivery, Writer};
use crate::error::{Error, ErrorKind, Result};
use crate::pool::BufferPool;
use crate::producer::owned::OwnedRecord;
use crate::producer::shared::promise::Promise;
use crate::producer::shared::routing::{Routed, Routing, Unroutable};
use crate::time::Now;

/// Parked records may cost half the budget, and one topic's a quarter, so that neither a known
/// topic nor another new one is stopped by a topic that never appears.
const ALL_PARKED_DIVISOR: usize = 2;
const TOPIC_PARKED_DIVISOR: usize = 4;

/// Entries have rising ids, which are their order.
#[derive(Default)]
pub(super) struct Lines {
    /// None is empty.
    lines: BTreeMap<Arc<str>, Line>,
    entries: BTreeMap<u64, Entry>,
    deadlines: BTreeSet<(Instant, u64)>,
    chunks: BTreeSet<u64>,
    /// The topics whose lines may be able to move.
    changed: BTreeSet<Arc<str>>,
    last_id: u64,
    last_chunk_id: u64,
    parked_cost: usize,
    parked_records: usize,
}

#[derive(Default)]
struct Line {
    /// By the partitions that each needs. One that needs more than there are holds up nobody.
    entries: BTreeSet<(u32, u64)>,
    /// Only that entry can take more records, or they would pass a later one.
    last_id: u64,
    parked_cost: usize,
    /// Its first record has found the pool full.
    is_stuck: bool,
}

pub(super) struct Entry {
    pub topic: Arc<str>,
    /// How many partitions the topic must have. A question about the count needs none.
    pub needs: u32,
    pub deadline: Instant,
    pub limit: TimeLimit,
    pub content: Content,
}

/// A time, and the setting that it is from.
#[derive(Clone, Copy)]
pub(super) struct TimeLimit(pub Duration, pub Option<&'static str>);

pub(super) enum Content {
    Count(Promise<Result<u32>>),
    Send(WaitingSend),
    Parked(Chunk),
}

/// The part of a line that the user's partitioner has yet to see.
#[derive(Default)]
pub(super) struct Unrouted {
    chunks: Vec<(u64, UnroutedChunk)>,
    sends: Vec<(u64, OwnedRecord, Option<Routed>)>,
}

impl Unrouted {
    pub fn route(&mut self, routing: &Routing, count: u32) {
        (self.chunks.iter_mut()).for_each(|(_, chunk)| chunk.route(routing, count));
        for (_, copy, routed) in &mut self.sends {
            *routed = Some(routing.target_for_another(&copy.as_record(), count));
        }
    }
}

/// How many partitions the topic must have for a record that is so routed.
pub(super) fn needs_of(routed: Option<&Routed>) -> u32 {
    match routed {
        Some(Err(Unroutable::NeedsPartitions { needed, .. })) => *needed,
        _ => 1,
    }
}

impl Lines {
    /// Whether a send to a topic of `count` partitions has earlier ones to wait for.
    pub fn is_backlogged(&self, topic: &str, count: u32) -> bool {
        self.within(topic, 1, count).next().is_some()
    }

    fn within(&self, topic: &str, least: u32, most: u32) -> impl Iterator<Item = u64> {
        let line = self.lines.get(topic).filter(|_| least <= most);
        (line.into_iter())
            .flat_map(move |line| line.entries.range((least, 0)..=(most, u64::MAX)))
            .map(|(_, id)| *id)
    }

    pub fn has_line(&self, topic: &str) -> bool {
        self.lines.contains_key(topic)
    }

    pub fn note_change(&mut self, topic: &str) {
        let known = self.lines.get_key_value(topic);
        self.changed.extend(known.map(|(topic, _)| topic.clone()));
    }

    pub fn take_changed(&mut self) -> BTreeSet<Arc<str>> {
        std::mem::take(&mut self.changed)
    }

    pub fn has_changed(&self) -> bool {
        !self.changed.is_empty()
    }

    pub fn parked_records(&self) -> u64 {
        self.parked_records as u64
    }

    /// What [`chunks_gone`](Self::chunks_gone) is once all that is parked now has left.
    pub fn chunks_so_far(&self) -> u64 {
        self.last_chunk_id
    }

    /// Every chunk up to this id has left.
    pub fn chunks_gone(&self) -> u64 {
        (self.chunks.first()).map_or(self.last_chunk_id, |oldest| oldest - 1)
    }

    pub fn add(&mut self, entry: Entry) -> u64 {
        self.last_id += 1;
        self.lines.entry(entry.topic.clone()).or_default().last_id = self.last_id;
        if let Content::Parked(_) = entry.content {
            self.last_chunk_id = self.last_id;
        }
        self.changed.insert(entry.topic.clone());
        self.insert(self.last_id, entry);
        self.last_id
    }

    fn insert(&mut self, id: u64, entry: Entry) {
        let line = self.lines.entry(entry.topic.clone()).or_default();
        line.entries.insert((entry.needs, id));
        if let Content::Parked(chunk) = &entry.content {
            self.chunks.insert(id);
            line.parked_cost += chunk.cost;
            self.parked_cost += chunk.cost;
            self.parked_records += chunk.records_left();
        }
        self.deadlines.insert((entry.deadline, id));
        self.entries.insert(id, entry);
    }

    pub fn remove(&mut self, id: u64) -> Option<Entry> {
        let entry = self.entries.remove(&id)?;
        self.deadlines.remove(&(entry.deadline, id));
        let line = self.lines.get_mut(&entry.topic).expect("it is in its line");
        line.entries.remove(&(entry.needs, id));
        if let Content::Parked(chunk) = &entry.content {
            self.chunks.remove(&id);
            line.is_stuck = false;
            line.parked_cost -= chunk.cost;
            self.parked_cost -= chunk.cost;
            self.parked_records -= chunk.records_left();
        }
        if line.entries.is_empty() {
            self.lines.remove(&entry.topic);
        }
        Some(entry)
    }

    /// Adds the record to its line's last chunk, if that has room.
    pub fn park_in_last_chunk(&mut self, topic: &str, arrival: &Arrival<'_>) -> Option<&Chunk> {
        let line = self.lines.get_mut(topic)?;
        let entry = self.entries.get_mut(&line.last_id)?;
        let Content::Parked(chunk) = &mut entry.content else {
            return None;
        };
        let cost_before = chunk.cost;
        if entry.needs != needs_of(arrival.routed.as_ref()) || !chunk.push(arrival) {
            return None;
        }
        line.parked_cost += chunk.cost - cost_before;
        self.parked_cost += chunk.cost - cost_before;
        self.parked_records += 1;
        Some(chunk)
    }

    /// A chunk that holds the record, and the record's result, unless too much is parked already.
    pub fn new_chunk(
        &self,
        pool: &BufferPool,
        topic: &str,
        arrival: &Arrival<'_>,
    ) -> Result<(Chunk, Option<Delivery>)> {
        let (budget, line) = (pool.budget(), self.lines.get(topic));
        // Or parked records could take turns with a full pool at keeping the line alive for ever.
        if line
            .is_some_and(|line| line.is_stuck || line.parked_cost >= budget / TOPIC_PARKED_DIVISOR)
            || self.parked_cost >= budget / ALL_PARKED_DIVISOR
        {
            let message = format!(
                "records that came before the metadata of {topic} or other topics fill their share of buffer.memory ({budget} bytes)"
            );
            return Err(Error::new(ErrorKind::PoolFull, message));
        }
        let last = line.and_then(|line| self.entries.get(&line.last_id));
        let filled = match last.filter(|it| it.needs == needs_of(arrival.routed.as_ref())) {
            Some(Entry {
                content: Content::Parked(chunk),
                ..
            }) => Some(chunk),
            _ => None,
        };
        let mut chunk = Chunk::new(pool, arrival, filled)?;
        assert!(chunk.push(arrival), "the chunk was sized for it");
        let delivery = chunk.last_delivery();
        Ok((chunk, delivery))
    }

    /// Moves a known topic's line to its partitions in order, until a parked record has to wait.
    /// `ask` is told of each send that turns out to need more partitions.
    pub fn serve<A: Accumulator>(
        &mut self,
        (writer, routing): (&mut Writer<A>, &Routing),
        now: &Now,
        failures: &mut Vec<FailedRecords>,
        mut ask: impl FnMut(&Entry),
    ) -> Result<(), Unrouted> {
        let (topic, count) = (&routing.topic, writer.partition_count());
        for id in Vec::from_iter(self.within(topic, 2, count)) {
            let mut entry = self.remove(id).expect("it was there a moment ago");
            if let Content::Send(send) = &mut entry.content {
                send.routed = None;
            }
            self.insert(id, Entry { needs: 1, ..entry });
        }
        loop {
            let Some(id) = self.within(topic, 0, 1).next() else {
                return Ok(());
            };
            let mut entry = self.remove(id).expect("it was there a moment ago");
            entry.content = match entry.content {
                Content::Count(promise) => {
                    promise.answer(Ok(count));
                    continue;
                }
                Content::Parked(mut chunk) => match chunk.unpark(writer, routing, failures) {
                    Unparked::All => continue,
                    Unparked::UntilUserMustRoute => Content::Parked(chunk),
                    Unparked::UntilPoolWasFull => {
                        let content = Content::Parked(chunk);
                        self.insert(id, Entry { content, ..entry });
                        self.lines.entry(topic.clone()).or_default().is_stuck = true;
                        self.note_change(topic);
                        return Ok(());
                    }
                },
                Content::Send(send) if send.routed.is_none() && routing.runs_user_code() => {
                    Content::Send(send)
                }
                Content::Send(mut send) => {
                    let route = || routing.target(&send.copy.as_record(), count);
                    match send.routed.take().unwrap_or_else(route) {
                        Ok(target) => send.serve(writer, target, (now, entry.deadline)),
                        Err(Unroutable::Refused(error)) => send.refuse(topic, error),
                        Err(Unroutable::NeedsPartitions { needed, .. }) => {
                            (entry.needs, entry.content) = (needed, Content::Send(send));
                            ask(&entry);
                            self.insert(id, entry);
                        }
                    }
                    continue;
                }
            };
            self.insert(id, entry);
            return Err(self.unrouted(topic));
        }
    }

    fn unrouted(&mut self, topic: &str) -> Unrouted {
        let mut unrouted = Unrouted::default();
        for id in Vec::from_iter(self.within(topic, 1, 1)) {
            match self.entries.get_mut(&id).map(|it| &mut it.content) {
                Some(Content::Parked(chunk)) => {
                    unrouted.chunks.extend(chunk.unrouted().map(|it| (id, it)))
                }
                Some(Content::Send(send)) if send.routed.is_none() => {
                    unrouted.sends.push((id, send.copy.clone(), None));
                }
                _ => {}
            }
        }
        unrouted
    }

    pub fn accept_routes(&mut self, unrouted: Unrouted) {
        for (id, routed) in unrouted.chunks {
            if let Some(Content::Parked(chunk)) =
                self.entries.get_mut(&id).map(|it| &mut it.content)
            {
                chunk.accept_routes(routed);
            }
        }
        for (id, _, routed) in unrouted.sends {
            if let Some(Content::Send(send)) = self.entries.get_mut(&id).map(|it| &mut it.content) {
                send.routed = routed;
            }
        }
    }

    /// Fails what is out of time, and returns when the next will be.
    pub fn expire(
        &mut self,
        now: Instant,
        explain: impl Fn(&Entry) -> Error,
        failures: &mut Vec<FailedRecords>,
    ) -> Option<Instant> {
        loop {
            let (deadline, id) = *self.deadlines.first()?;
            if deadline > now {
                return Some(deadline);
            }
            failures.extend(self.fail(id, explain(&self.entries[&id])));
        }
    }

    pub fn fail(&mut self, id: u64, error: Error) -> Option<FailedRecords> {
        let Entry { topic, content, .. } = self.remove(id)?;
        match content {
            Content::Count(promise) => promise.answer(Err(error)),
            Content::Send(send) => send.refuse(&topic, error),
            Content::Parked(mut chunk) => {
                return Some(chunk.fail(chunk.records_left(), &topic, error));
            }
        }
        None
    }

    /// Those of one topic, or of all, in their order.
    pub fn ids(&self, topic: Option<&str>) -> BTreeSet<u64> {
        match topic {
            Some(topic) => self.within(topic, 0, u32::MAX).collect(),
            None => self.entries.keys().copied().collect(),
        }
    }

    /// The entries whose callers wait.
    pub fn waits(&self) -> Vec<u64> {
        let ids = self.entries.keys().copied();
        ids.filter(|id| !self.chunks.contains(id)).collect()
    }
}

impl std::fmt::Display for TimeLimit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self(time, Some(setting)) => write!(f, "{setting} ({time:?})"),
            Self(time, None) => write!(f, "{time:?}"),
        }
    }
}
