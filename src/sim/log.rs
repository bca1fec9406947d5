//! One partition on a broker: its records, and what it remembers of each producer.

use std::collections::{BTreeMap, VecDeque};

use crate::protocol::ErrorCode;
use crate::record::Stamp;

const REMEMBERED_BATCHES: usize = 5;

#[derive(Default)]
pub struct Log {
    /// The value of the record at each offset.
    pub values: Vec<Vec<u8>>,
    producers: BTreeMap<i64, Producer>,
}

struct Producer {
    epoch: i16,
    /// First sequence, last sequence and base offset, oldest first.
    batches: VecDeque<(i32, i32, i64)>,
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
        stamp: Stamp,
        values: Vec<Vec<u8>>,
        knows_all_producers: bool,
    ) -> Result<i64, ErrorCode> {
        let offset = self.values.len() as i64;
        if stamp.producer_id >= 0 {
            self.check(stamp, knows_all_producers)?;
            let producer = self.producers.entry(stamp.producer_id).or_insert(Producer {
                epoch: stamp.epoch,
                batches: VecDeque::new(),
            });
            if std::mem::replace(&mut producer.epoch, stamp.epoch) != stamp.epoch {
                producer.batches.clear();
            }
            if producer.batches.len() == REMEMBERED_BATCHES {
                producer.batches.pop_front();
            }
            let last = advance(stamp.sequence, values.len() - 1);
            producer.batches.push_back((stamp.sequence, last, offset));
        }
        self.values.extend(values);
        Ok(offset)
    }

    fn check(&self, stamp: Stamp, knows_all_producers: bool) -> Result<(), ErrorCode> {
        let expected = match self.producers.get(&stamp.producer_id) {
            None if knows_all_producers && stamp.sequence != 0 => {
                return Err(ErrorCode::UNKNOWN_PRODUCER_ID);
            }
            None => return Ok(()),
            Some(it) if stamp.epoch < it.epoch => return Err(ErrorCode::INVALID_PRODUCER_EPOCH),
            Some(it) if stamp.epoch > it.epoch => 0,
            Some(it) => advance(it.batches.back().expect("it has written").1, 1),
        };
        (stamp.sequence == expected)
            .then_some(())
            .ok_or(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER)
    }

    /// As when the broker restarts: its snapshot has only each producer's last batch.
    pub fn reload(&mut self) {
        for producer in self.producers.values_mut() {
            producer.batches.drain(..producer.batches.len() - 1);
        }
    }

    /// As when `producer.id.expiration.ms` passes.
    pub fn forget_producers(&mut self) {
        self.producers.clear();
    }
}
