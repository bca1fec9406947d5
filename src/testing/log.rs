//! One partition on a broker: its records, and what it remembers of each producer.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::Instant;

use bytes::Bytes;

use super::batch::{self, Keep, ReceivedBatch};
use crate::protocol::{ErrorCode, Identity};
use crate::record::{BatchHeader, Codec, Stamp};

const REMEMBERED_BATCHES: usize = 5;
/// Where a batch's header has its producer id, epoch and sequence.
const STAMP_BYTES: Range<usize> = 43..57;

#[derive(Default)]
pub struct Log {
    /// The value of the record at each offset, deleted or not. Another writer's is empty.
    /// Only a cluster that keeps everything has them.
    pub values: Vec<Vec<u8>>,
    /// The offset of the next record.
    pub end: i64,
    /// Records below this have been deleted.
    pub start: i64,
    /// Those that have not been deleted or compacted away, by offset.
    batches: BTreeMap<i64, (BatchHeader, Bytes)>,
    /// The producer id and the offsets of each aborted transaction, by their end.
    aborted: Vec<(i64, Range<i64>)>,
    producers: Producers,
    unreplicated: Option<Unreplicated>,
}

type Producers = BTreeMap<i64, Producer>;

#[derive(Clone)]
struct Producer {
    epoch: i16,
    /// That of the records of its last batch.
    timestamp: i64,
    /// First sequence, last sequence and base offset, oldest first. None after a marker's new epoch.
    batches: VecDeque<(i32, i32, i64)>,
    /// The first offset of its open transaction.
    open_from: Option<i64>,
}

/// The log's end, which only the leader has.
struct Unreplicated {
    from: i64,
    until: Instant,
    /// What the followers remember.
    producers: Producers,
}

fn advance(sequence: i32, by: usize) -> i32 {
    ((i64::from(sequence) + by as i64) % (1 << 31)) as i32
}

impl Log {
    /// The offset of the batch that has this stamp and length. Contents are not compared.
    pub fn find_duplicate(&self, stamp: Stamp, records: usize) -> Option<i64> {
        let producer = self.producers.get(&stamp.producer_id)?;
        let range = (stamp.sequence, advance(stamp.sequence, records - 1));
        let found = producer.batches.iter().find(|it| (it.0, it.1) == range)?;
        (producer.epoch == stamp.epoch).then_some(found.2)
    }

    /// `knows_all_producers` before Kafka 2.5, when a stranger had to start at sequence 0.
    pub fn append(
        &mut self,
        batch: ReceivedBatch,
        knows_all_producers: bool,
    ) -> Result<i64, ErrorCode> {
        let (offset, header) = (self.end, batch.header);
        let stamp = header.stamp;
        if stamp.producer_id >= 0 {
            self.check(stamp, knows_all_producers)?;
            let known = self.producers.remove(&stamp.producer_id);
            let open_from = known.as_ref().and_then(|it| it.open_from);
            let mut batches = (known.filter(|it| it.epoch == stamp.epoch))
                .map_or_else(VecDeque::new, |it| it.batches);
            if batches.len() == REMEMBERED_BATCHES {
                batches.pop_front();
            }
            batches.push_back((
                stamp.sequence,
                advance(stamp.sequence, header.record_count as usize - 1),
                offset,
            ));
            let producer = Producer {
                epoch: stamp.epoch,
                timestamp: header.max_timestamp,
                batches,
                open_from: open_from.or(stamp.transactional.then_some(offset)),
            };
            self.producers.insert(stamp.producer_id, producer);
        }
        self.end += i64::from(header.record_count);
        self.values.extend(batch.values);
        (self.batches).extend(batch.bytes.map(|bytes| (offset, (header, bytes))));
        Ok(offset)
    }

    /// One record from another writer, which nobody will decode.
    pub fn append_foreign(&mut self, stamp: Stamp, timestamp: i64) {
        let header = BatchHeader {
            codec: Codec::None,
            record_count: 1,
            base_timestamp: timestamp,
            max_timestamp: timestamp,
            stamp,
            body_len: 0,
        };
        let batch = ReceivedBatch {
            header,
            bytes: Some(Bytes::copy_from_slice(&header.encode(&[]))),
            keyless: Vec::new(),
            mistimed: Vec::new(),
            values: vec![Vec::new()],
        };
        self.append(batch, false).unwrap();
    }

    /// Ends the producer's transaction here, if it has one. The marker takes an offset either way.
    pub fn append_marker(&mut self, identity: Identity, commit: bool, keeps: Keep) {
        self.replicate();
        let (offset, Identity { producer_id, epoch }) = (self.end, identity);
        let timestamp = (self.batches.values().last()).map_or(0, |it| it.0.max_timestamp);
        let producer = self.producers.entry(producer_id).or_insert(Producer {
            epoch,
            timestamp,
            batches: VecDeque::new(),
            open_from: None,
        });
        if epoch > producer.epoch {
            (producer.epoch, producer.batches) = (epoch, VecDeque::new());
        }
        let ended = producer
            .open_from
            .take()
            .filter(|_| !commit && keeps != Keep::Nothing);
        (self.aborted).extend(ended.map(|from| (producer_id, from..offset)));
        self.end += 1;
        self.values
            .extend((keeps == Keep::Everything).then(Vec::new));
        if keeps != Keep::Nothing {
            (self.batches).insert(offset, batch::marker(identity, commit, timestamp));
        }
    }

    /// Whether the producer has a transaction open here, in this epoch.
    pub fn is_open(&self, identity: Identity) -> bool {
        let producer = self.producers.get(&identity.producer_id);
        producer.is_some_and(|it| it.epoch == identity.epoch && it.open_from.is_some())
    }

    /// Where a reader of committed records has to stop.
    pub fn last_stable_offset(&self) -> i64 {
        let open = self.producers.values().filter_map(|it| it.open_from);
        open.fold(self.high_watermark(), i64::min)
    }

    /// The producer id and the offsets of each aborted transaction that ends at `offset` or later.
    pub fn aborted_from(&self, offset: i64) -> &[(i64, Range<i64>)] {
        &self.aborted[self.aborted.partition_point(|it| it.1.end < offset)..]
    }

    /// Each batch of records that is kept, with its first offset: all of them, replicated or not, or
    /// those that a reader of committed records sees.
    pub fn batches(
        &self,
        only_committed: bool,
    ) -> impl Iterator<Item = (i64, &BatchHeader, &Bytes)> {
        let end = if only_committed {
            self.last_stable_offset()
        } else {
            self.end
        };
        let all = self
            .batches
            .range(..end)
            .map(|(offset, it)| (*offset, &it.0, &it.1));
        all.filter(move |(offset, BatchHeader { stamp, .. }, _)| {
            let own = self
                .aborted_from(*offset)
                .iter()
                .find(|it| it.0 == stamp.producer_id);
            let is_aborted = only_committed && own.is_some_and(|it| it.1.contains(offset));
            !stamp.transactional || (stamp.sequence >= 0 && !is_aborted)
        })
    }

    fn check(&self, stamp: Stamp, knows_all_producers: bool) -> Result<(), ErrorCode> {
        let expected = match self.producers.get(&stamp.producer_id) {
            None if knows_all_producers && stamp.sequence != 0 => {
                return Err(ErrorCode::UNKNOWN_PRODUCER_ID);
            }
            None => return Ok(()),
            Some(it) if stamp.epoch < it.epoch => return Err(ErrorCode::INVALID_PRODUCER_EPOCH),
            Some(it) if stamp.epoch > it.epoch => 0,
            Some(it) => it.batches.back().map_or(0, |last| advance(last.1, 1)),
        };
        (stamp.sequence == expected)
            .then_some(())
            .ok_or(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER)
    }

    /// What is appended from now on stays above the high watermark until then.
    pub fn delay_replication(&mut self, until: Instant) {
        self.unreplicated.get_or_insert_with(|| Unreplicated {
            from: self.end,
            until,
            producers: self.producers.clone(),
        });
    }

    pub fn replicate(&mut self) {
        self.unreplicated = None;
    }

    pub fn replicate_by(&mut self, now: Instant) {
        self.unreplicated.take_if(|it| it.until <= now);
    }

    /// As when a follower takes over that lacks the log's end.
    pub fn lose_unreplicated(&mut self) {
        if let Some(Unreplicated {
            from, producers, ..
        }) = self.unreplicated.take()
        {
            self.end = from;
            self.values.truncate(from as usize);
            self.batches.split_off(&from);
            self.producers = producers;
        }
    }

    pub fn high_watermark(&self) -> i64 {
        (self.unreplicated.as_ref()).map_or(self.end, |it| it.from)
    }

    /// Among the batches below `end`.
    pub fn offset_for(&self, timestamp: i64, end: i64) -> Option<i64> {
        Some(
            *(self.batches.range(..end))
                .find(|it| it.1.0.max_timestamp >= timestamp)?
                .0
                .max(&self.start),
        )
    }

    /// The batches from the one that holds `offset`: the first whole, and the rest cut at `limit`.
    /// None is from `end` or later.
    pub fn read(
        &self,
        (offset, end): (i64, i64),
        limit: usize,
        hides_producers: bool,
    ) -> Result<Vec<u8>, ErrorCode> {
        if !(self.start..=self.end).contains(&offset) {
            return Err(ErrorCode::OFFSET_OUT_OF_RANGE);
        }
        let (mut records, mut limit) = (Vec::new(), limit);
        let replicated = self.batches.range(..end);
        for (base, (_, bytes)) in
            replicated.filter(|(base, it)| *base + i64::from(it.0.record_count) > offset)
        {
            if records.is_empty() {
                limit = limit.max(bytes.len());
            }
            let at = records.len();
            records.extend(base.to_be_bytes());
            records.extend_from_slice(&bytes[8..]);
            if hides_producers {
                records[at..][STAMP_BYTES].fill(0xff);
            }
            if records.len() >= limit {
                break;
            }
        }
        records.truncate(limit);
        Ok(records)
    }

    /// As when the broker restarts: its snapshot has only each producer's last batch.
    pub fn reload(&mut self) {
        for producer in self.producers.values_mut() {
            producer
                .batches
                .drain(..producer.batches.len().saturating_sub(1));
        }
    }

    /// As `producer.id.expiration.ms` does, which counts from the records' own timestamps.
    pub fn expire_producers(&mut self, older_than: i64) {
        self.replicate();
        self.producers
            .retain(|_, it| it.timestamp >= older_than || it.open_from.is_some());
    }

    /// A producer is forgotten with its last record.
    pub fn delete_records(&mut self, below: i64) {
        self.replicate();
        self.start = self.start.max(below);
        (self.batches).retain(|base, it| base + i64::from(it.0.record_count) > below);
        let is_kept = |&(first, last, offset): &(i32, i32, i64)| {
            offset + i64::from(last.wrapping_sub(first) & i32::MAX) >= below
        };
        (self.producers)
            .retain(|_, it| it.open_from.is_some() || it.batches.back().is_none_or(is_kept));
    }

    /// Removes every batch but the last, and the last of each producer that is remembered.
    pub fn compact(&mut self) {
        self.replicate();
        let lasts = self.producers.values().filter_map(|it| it.batches.back());
        let kept: Vec<_> = lasts
            .map(|it| it.2)
            .chain(self.batches.keys().last().copied())
            .collect();
        self.batches.retain(|base, _| kept.contains(base));
    }
}
