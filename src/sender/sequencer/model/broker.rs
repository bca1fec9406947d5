//! One partition of a Kafka cluster, as far as it bears on one producer.

use crate::record::Stamp;
use crate::sender::sequencer::{Answer, Coverage, LogPosition, Stamped};

/// Timestamps: a broker may forget a producer whose last batch is old.
pub const OLD: i64 = 0;
pub const FRESH: i64 = 1;

/// A batch on the wire. It holds the records from `first`, which are numbered in the order of sending.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Request {
    pub first: u8,
    pub records: u8,
    pub producer: (i64, i16),
    pub sequence: i32,
    pub timestamp: i64,
}

impl Request {
    pub fn new(first: u8, records: u8, stamp: Stamp, timestamp: i64) -> Self {
        Self {
            first,
            records,
            producer: (stamp.producer_id, stamp.epoch),
            sequence: stamp.sequence,
            timestamp,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Logged {
    /// `None` for another writer's.
    pub record: Option<u8>,
    producer: (i64, i16),
    sequence: i32,
}

/// The batches that the broker remembers, oldest first, with their offsets.
type Memory = Vec<(Request, i64)>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Broker {
    /// Every record that was ever stored. Offsets count from `origin`, where the topic was last created.
    pub history: Vec<Logged>,
    pub origin: usize,
    pub log_start: i64,
    memory: Memory,
    /// While the log's end is not replicated, the high watermark and the memory as of there.
    unreplicated: Option<(usize, Memory)>,
    /// Up to Kafka 2.4, a producer that is not remembered must start at sequence 0.
    pub refuses_strangers: bool,
}

impl Broker {
    pub fn log(&self) -> &[Logged] {
        &self.history[self.origin..]
    }

    pub fn high_watermark(&self) -> i64 {
        let end = (self.unreplicated.as_ref()).map_or(self.history.len(), |it| it.0);
        (end - self.origin) as i64
    }

    pub fn is_replicated(&self) -> bool {
        self.unreplicated.is_none()
    }

    /// Stores the batch or recognises it, and replicates it.
    pub fn produce(&mut self, request: Request) -> Answer {
        let answer = self.append(request);
        if let Answer::Stored(_) = answer {
            self.unreplicated = None;
        }
        answer
    }

    pub fn produce_unreplicated(&mut self, request: Request) {
        let before = (self.history.len(), self.memory.clone());
        self.append(request);
        if self.history.len() > before.0 {
            self.unreplicated.get_or_insert(before);
        }
    }

    fn append(&mut self, request: Request) -> Answer {
        let stored = |offset| {
            Answer::Stored(LogPosition {
                offset: Some(offset),
                log_append_time: None,
            })
        };
        let key = |it: &Request| (it.producer, it.sequence, it.records);
        if let Some((_, offset)) = self.memory.iter().find(|it| key(&it.0) == key(&request)) {
            return stored(*offset);
        }
        let (id, epoch) = request.producer;
        let last = self.memory.iter().rfind(|it| it.0.producer.0 == id);
        let expected = match last.map(|it| it.0) {
            None if self.refuses_strangers && request.sequence != 0 => return Answer::Forgotten,
            None => request.sequence,
            Some(last) if epoch < last.producer.1 => return Answer::Refused,
            Some(last) if epoch > last.producer.1 => 0,
            Some(last) => last.sequence + i32::from(last.records),
        };
        if request.sequence != expected {
            return Answer::Refused;
        }
        let offset = self.log().len() as i64;
        (self.memory).retain(|(it, _)| it.producer.0 != id || it.producer.1 == epoch);
        self.memory.push((request, offset));
        self.history
            .extend((0..request.records).map(|index| Logged {
                record: Some(request.first + index),
                producer: request.producer,
                sequence: request.sequence + i32::from(index),
            }));
        stored(offset)
    }

    pub fn replicate(&mut self) {
        self.unreplicated = None;
    }

    /// Another replica leads, or the leader has restarted. It lacks what was not replicated, and
    /// its snapshot has only each producer's last batch.
    pub fn change_leader(&mut self) {
        if let Some((len, memory)) = self.unreplicated.take() {
            self.history.truncate(len);
            self.memory = memory;
        }
        let all = self.memory.clone();
        let is_later = |of: &(Request, i64), it: &(Request, i64)| {
            it.0.producer.0 == of.0.producer.0 && it.1 > of.1
        };
        (self.memory).retain(|of| !all.iter().any(|it| is_later(of, it)));
    }

    fn forget(&mut self, is_gone: impl Fn(&(Request, i64)) -> bool) {
        let earlier = self.unreplicated.as_mut().map(|it| &mut it.1);
        for memory in earlier.into_iter().chain([&mut self.memory]) {
            let all = memory.clone();
            let last = |id| all.iter().rfind(|it| it.0.producer.0 == id);
            memory.retain(|it| !last(it.0.producer.0).is_some_and(&is_gone));
        }
    }

    pub fn expire_producers(&mut self) {
        self.forget(|(last, _)| last.timestamp == OLD);
    }

    pub fn delete_records(&mut self, below: i64) {
        self.log_start = self.log_start.max(below);
        self.forget(|(last, offset)| offset + i64::from(last.records) <= below);
    }

    pub fn append_foreign(&mut self) {
        self.replicate();
        self.history.push(Logged {
            record: None,
            producer: (-1, -1),
            sequence: -1,
        });
    }

    /// The cluster is formatted anew, and whoever gets the identity of `next` writes such a batch.
    pub fn replace(&mut self, next: Request) {
        *self = Self {
            origin: self.history.len(),
            history: std::mem::take(&mut self.history),
            memory: vec![(next, 0)],
            refuses_strangers: self.refuses_strangers,
            ..Self::default()
        };
        self.append_foreign();
    }

    /// What a reader finds from `floor` up to the high watermark.
    pub fn search(&self, floor: i64, wanted: &[Stamped]) -> (Vec<(u64, LogPosition)>, Coverage) {
        let readable = (0..self.high_watermark()).zip(self.log());
        let readable = readable.filter(|(offset, _)| *offset >= floor.max(self.log_start));
        let found = wanted.iter().filter_map(|Stamped { id, stamp, .. }| {
            let key = ((stamp.producer_id, stamp.epoch), stamp.sequence);
            let (offset, _) =
                (readable.clone()).find(|(_, it)| (it.producer, it.sequence) == key)?;
            let place = LogPosition {
                offset: Some(offset),
                log_append_time: None,
            };
            Some((*id, place))
        });
        match self.log_start > floor {
            true => (found.collect(), Coverage::Partial),
            false => (found.collect(), Coverage::Whole),
        }
    }
}
