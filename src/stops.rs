//! With `stop.on.failure`: the partitions that take no more records until the caller resumes.
//!
//! Each send takes a numbered [`Ticket`] as it begins, and a stop bars a range of numbers. So a
//! refusal bars only the sends that began after it, and one that has waited through a resume is
//! still barred. A stop is recorded before anyone can hear of its failure.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::RwLock;

use crate::accumulator::TopicPartition;
use crate::accumulator::host::OnRefusal;
use crate::error::{Error, ErrorKind, Result};
use crate::sync::wait;

/// Where a stop's range ends until it is lifted.
const IN_FORCE: u64 = u64::MAX;

/// Only it and the tickets hold the state, which shows when no ticket is left.
#[derive(Default)]
pub(crate) struct Stops(Arc<State>);

#[derive(Default)]
struct State {
    /// By topic and partition. `None` is every partition.
    topics: RwLock<HashMap<String, BTreeMap<Option<u32>, Stop>>>,
    /// Relaxed: of two calls, the one that happens after the other gets the higher number.
    numbers: AtomicU64,
}

struct Stop {
    barred: Range<u64>,
    cause: Cause,
    /// A number from when it began, or its cause changed.
    changed_at: u64,
    /// The [notes](Ticket::refusal_note) of the refusals that it is for.
    unheard: Vec<Weak<()>>,
    error: Error,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Cause {
    /// The record was never in a batch, and those that are in one came before it.
    Refusal,
    /// The batches that the sender has yet to take came after it, and fail too.
    Batch,
}

/// A send's place among the sends.
#[derive(Clone)]
pub(crate) struct Ticket {
    state: Arc<State>,
    number: u64,
}

impl State {
    fn number(&self) -> u64 {
        self.numbers.fetch_add(1, Ordering::Relaxed)
    }

    /// Bars the numbers `from` on, and returns the error for them.
    fn stop(
        &self,
        topic: &str,
        partition: Option<u32>,
        from: u64,
        cause: Cause,
        failure: &Error,
    ) -> Error {
        let mut topics = self.topics.write();
        let stops = topics.entry(topic.into()).or_default();
        let new = |from| {
            let place = partition.map_or(format!("topic {topic}"), |it| format!("{topic}-{it}"));
            let message = format!(
                "{place} takes no records until it is resumed (stop.on.failure), as one has \
                 failed: {failure}"
            );
            Stop {
                barred: from..IN_FORCE,
                cause,
                changed_at: self.number(),
                unheard: Vec::new(),
                error: Error::new(ErrorKind::Stopped, message),
            }
        };
        let stop = stops.entry(partition).or_insert_with(|| new(from));
        let start = stop.barred.start.min(from);
        match cause {
            // A send that was barred has been refused, perhaps after the resume.
            Cause::Refusal if stop.barred.contains(&from) => {}
            _ if stop.barred.end != IN_FORCE || cause > stop.cause => {
                let unheard = std::mem::take(&mut stop.unheard);
                *stop = Stop {
                    unheard,
                    ..new(start)
                };
            }
            _ => stop.barred.start = start,
        }
        stop.error.clone()
    }
}

impl Stops {
    pub fn ticket(&self) -> Ticket {
        let (state, number) = (self.0.clone(), self.0.number());
        Ticket { state, number }
    }

    /// A batch has failed. Returns the error for the later ones.
    pub fn stop(&self, id: &TopicPartition, failure: &Error) -> Error {
        (self.0).stop(id.topic(), Some(id.index()), 0, Cause::Batch, failure)
    }

    /// The error for a batch that leaves the accumulator now, if one before it has failed.
    pub fn error_for_batch(&self, id: &TopicPartition) -> Option<Error> {
        let topics = self.0.topics.read();
        let stop = topics.get(id.topic())?.get(&Some(id.index()))?;
        (stop.barred.end == IN_FORCE && stop.cause == Cause::Batch).then(|| stop.error.clone())
    }

    /// Lifts the topic's stops once `flush` has given a result to every record that they bear on.
    pub async fn resume<F: Future>(&self, topic: &str, flush: impl Fn() -> F) {
        loop {
            let flushed_at = self.0.number();
            flush().await;
            if self.lift(topic, flushed_at) {
                return;
            }
        }
    }

    /// `false` if a stop is newer than the flush.
    fn lift(&self, topic: &str, flushed_at: u64) -> bool {
        let mut topics = self.0.topics.write();
        if let Some(stops) = topics.get_mut(topic) {
            if stops.values().any(|it| it.changed_at > flushed_at) {
                return false;
            }
            let now = self.0.number();
            for stop in stops.values_mut() {
                stop.unheard.retain(|note| note.strong_count() > 0);
                if stop.unheard.is_empty() {
                    stop.barred.end = stop.barred.end.min(now);
                }
            }
        }
        // A ticket is counted before it is numbered, and one numbered from now on is past these.
        if Arc::strong_count(&self.0) == 1 {
            topics.retain(|_, stops| {
                stops.retain(|_, it| it.barred.end == IN_FORCE);
                !stops.is_empty()
            });
        }
        true
    }
}

impl Ticket {
    /// Runs `append` unless the send is barred from the partition or, with `None`, from any. No
    /// stop begins meanwhile.
    #[inline(never)]
    pub fn admit<T>(
        &self,
        topic: &str,
        partition: Option<u32>,
        append: impl FnOnce() -> T,
    ) -> Result<T> {
        wait::waking_afterwards(|| {
            let topics = self.state.topics.read();
            if let Some(stops) = topics.get(topic) {
                let first = partition.map_or(Some(0), Some);
                let last = partition.map_or(Some(u32::MAX), Some);
                let own = stops.range(first..=last).map(|(_, stop)| stop);
                (stops.get(&None).into_iter().chain(own)).try_for_each(|it| self.pass(it))?;
            }
            Ok(append())
        })
    }

    /// Fails if the send is barred whatever its partition turns out to be.
    pub fn check(&self, topic: &str) -> Result<()> {
        let topics = self.state.topics.read();
        let stop = topics.get(topic).and_then(|stops| stops.get(&None));
        stop.map_or(Ok(()), |it| self.pass(it))
    }

    fn pass(&self, stop: &Stop) -> Result<()> {
        match stop.barred.contains(&self.number) {
            true => Err(stop.error.clone()),
            false => Ok(()),
        }
    }

    /// The send has failed before it reached a batch. `None` if its partition is not known.
    pub fn refuse(&self, topic: &str, partition: Option<u32>, failure: &Error) {
        // After these no record could be stored anyway, and no caller should have to resume.
        let is_final = matches!(failure.kind(), ErrorKind::InvalidTopic | ErrorKind::Closed);
        if !is_final {
            self.leave_gap(topic, partition, failure);
        }
    }

    /// [`refuse`](Self::refuse), for whoever turns a waiting future away. No resume lifts that stop
    /// while the note lives, as the future's owner has yet to hear of the gap.
    pub fn refusal_note(&self, topic: &str, partition: Option<u32>) -> OnRefusal {
        let (ticket, topic) = (self.clone(), topic.to_owned());
        let life = Arc::new(());
        Arc::new(move |failure| {
            ticket.refuse(&topic, partition, failure);
            let mut topics = ticket.state.topics.write();
            if let Some(stop) = topics.get_mut(&topic).and_then(|it| it.get_mut(&partition)) {
                stop.unheard.push(Arc::downgrade(&life));
            }
        })
    }

    /// As [`refuse`](Self::refuse), for a failure that later sends may not meet, whatever its kind.
    pub fn leave_gap(&self, topic: &str, partition: Option<u32>, failure: &Error) {
        if self.check(topic).is_ok() {
            (self.state).stop(topic, partition, self.number, Cause::Refusal, failure);
        }
    }
}
