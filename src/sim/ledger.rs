//! Every record that was accepted, its result, and the check of both against the logs.

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::time::Instant;

use crate::accumulator::{Delivered, Delivery};
use crate::config::{Acks, Config};
use crate::error::Result;
use crate::testing::cluster::Cluster;

/// A record's place in the ledger, which is also the start of its value.
pub type RecordId = usize;

pub struct Sent {
    pub topic: String,
    pub partition: u32,
    pub len: usize,
    pub accepted_at: Instant,
    pub result: Option<(Instant, Result<Delivered>)>,
}

/// What bears on `stop.on.failure`, beside the records' results.
pub enum Turn {
    /// A send was refused: to this partition or, with `None`, to any.
    Refused(Option<u32>),
    Resumed,
}

pub struct Ledger {
    /// In order, each with the next record's id and the topic.
    turns: Vec<(RecordId, String, Turn)>,
    pub records: Vec<Sent>,
    pub unresolved: usize,
    /// With `acks=0`, how many of the records that counted as sent may be missing from the logs.
    pub may_be_lost: u64,
    results: mpsc::Receiver<(RecordId, Result<Delivered>)>,
    report: mpsc::Sender<(RecordId, Result<Delivered>)>,
}

/// The id, then bytes that depend on it and compress well.
pub fn value_of(id: RecordId, len: usize) -> Vec<u8> {
    let mut value = (id as u32).to_be_bytes().to_vec();
    value.resize(len.max(4), id as u8);
    value
}

pub fn id_of(value: &[u8]) -> RecordId {
    u32::from_be_bytes(*value.first_chunk().unwrap()) as usize
}

impl Ledger {
    pub fn new() -> Self {
        let (report, results) = mpsc::channel();
        Self {
            turns: Vec::new(),
            records: Vec::new(),
            unresolved: 0,
            may_be_lost: 0,
            results,
            report,
        }
    }

    pub fn accept(&mut self, record: Sent, delivery: Delivery) -> RecordId {
        let (id, report) = (self.records.len(), self.report.clone());
        delivery.on_result(move |result| drop(report.send((id, result))));
        self.records.push(record);
        self.unresolved += 1;
        id
    }

    pub fn note(&mut self, topic: &str, turn: Turn) {
        self.turns.push((self.records.len(), topic.into(), turn));
    }

    pub fn collect(&mut self, now: Instant) {
        while let Ok((id, result)) = self.results.try_recv() {
            self.records[id].result = Some((now, result));
            self.unresolved -= 1;
        }
    }

    pub fn result(&self, id: RecordId) -> Option<&Result<Delivered>> {
        self.records[id].result.as_ref().map(|(_, result)| result)
    }

    /// The guarantee, as far as `config` gives it. Returns the first breach.
    pub fn check(&self, cluster: &Cluster, config: &Config) -> Result<(), String> {
        let mut stored = vec![false; self.records.len()];
        let mut found_as_reported = stored.clone();
        for ((topic, partition, _), log) in &cluster.logs {
            let place = format!("{topic}-{partition}");
            // A copy at the reported offset of another log of that name can be a coincidence.
            let namesakes = (topic.clone(), *partition, 0)..=(topic.clone(), *partition, u32::MAX);
            let is_sole_log = cluster.logs.range(namesakes).count() == 1;
            let mut offsets = BTreeMap::new();
            let mut last_acknowledged = None;
            for (offset, value) in (0..).zip(&log.values).filter(|it| !it.1.is_empty()) {
                let id = id_of(value);
                let sent = &self.records[id];
                if (&sent.topic, sent.partition, &value_of(id, sent.len))
                    != (topic, *partition, value)
                {
                    return Err(format!(
                        "misplaced: record {id} is in {place}, or is damaged"
                    ));
                }
                stored[id] = true;
                let earlier = offsets.insert(id, offset);
                if let Some(earlier) = earlier.filter(|_| config.idempotent) {
                    return Err(format!(
                        "repeated: record {id} is in {place} at {earlier} and {offset}"
                    ));
                }
                let Some(Ok(delivered)) = self.result(id) else {
                    continue;
                };
                if delivered
                    .offset()
                    .is_some_and(|reported| reported != offset)
                {
                    continue;
                }
                found_as_reported[id] = true;
                // Without idempotence only the copy that was acknowledged has a promised place.
                let keeps_order = config.idempotent
                    || (config.max_in_flight_per_partition == 1 && delivered.offset().is_some());
                if keeps_order
                    && let Some(later) = last_acknowledged.replace(id).filter(|last| *last > id)
                    && (is_sole_log || config.idempotent)
                {
                    return Err(format!(
                        "reordered: record {later} is before {id} in {place}"
                    ));
                }
            }
        }
        for (id, sent) in self.records.iter().enumerate() {
            match self.result(id) {
                None => return Err(format!("stuck: record {id} has no result")),
                Some(Ok(Delivered::Acknowledged {
                    log_append_time: Some(time),
                    ..
                })) => {
                    return Err(format!("misreported: record {id} was not stamped {time}"));
                }
                Some(Ok(delivered)) if delivered.partition() != sent.partition => {
                    return Err(format!("misreported: record {id} is not in {delivered:?}"));
                }
                Some(Ok(delivered)) if !found_as_reported[id] && config.acks != Acks::None => {
                    return Err(format!("lost: record {id} is not where {delivered:?} says"));
                }
                Some(Err(error)) if stored[id] && !error.may_be_written() => {
                    return Err(format!(
                        "untruthful: record {id} was written, despite {error:?}"
                    ));
                }
                Some(_) => {}
            }
        }
        if config.stops_on_failure {
            self.check_stops(&stored)?;
        }
        let is_lost = |id: &RecordId| !stored[*id] && matches!(self.result(*id), Some(Ok(_)));
        match (0..stored.len()).filter(is_lost).count() as u64 {
            lost if lost > self.may_be_lost => Err(format!(
                "lost: {lost} records, and {} reported",
                self.may_be_lost
            )),
            _ => Ok(()),
        }
    }

    /// Until a resume, no record is stored behind one that is missing or was refused, and none is
    /// acknowledged behind one that has failed.
    fn check_stops(&self, stored: &[bool]) -> Result<(), String> {
        // By topic and partition: whether a record is missing, or has only failed.
        let mut stops = BTreeMap::<(&str, Option<u32>), bool>::new();
        let mut turns = self.turns.iter().peekable();
        for (id, sent) in self.records.iter().enumerate() {
            while let Some((_, topic, turn)) = turns.next_if(|it| it.0 == id) {
                match turn {
                    Turn::Refused(partition) => _ = stops.insert((topic, *partition), true),
                    Turn::Resumed => stops.retain(|(stopped, _), _| stopped != topic),
                }
            }
            let (topic, is_acknowledged) = (&*sent.topic, matches!(self.result(id), Some(Ok(_))));
            let own = (topic, Some(sent.partition));
            let is_behind_gap = stops.get(&(topic, None)).max(stops.get(&own)).copied();
            if (is_behind_gap == Some(true) && stored[id])
                || (is_behind_gap.is_some() && is_acknowledged)
            {
                return Err(format!("gap: record {id} is stored behind one that failed"));
            }
            if !is_acknowledged {
                *stops.entry(own).or_default() |= !stored[id];
            }
        }
        Ok(())
    }
}
