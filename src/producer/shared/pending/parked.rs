//! Records accepted before their partitions were known.

use std::sync::Arc;
use std::time::Instant;

use super::waiting_send::append_for;
use crate::accumulator::host::{self, BOOKKEEPING, Results};
use crate::accumulator::{Accumulator, BatchBuilder, Delivery, Writer};
use crate::error::{Error, Result};
use crate::pool::BufferPool;
use crate::producer::report::ledger::Ledger;
use crate::producer::shared::routing::{Routed, Routing, Unroutable};
use crate::record::{DecodedBatch, HEADER_LEN, Record, RecordView, Stamp, encode};
use crate::stops::Ticket;
use crate::sync::wait::Wait;
use crate::time::Now;

/// Small, or a burst of new topics with a record each would use up their share.
const FIRST_CHUNK_SIZE: usize = 2 << 10;
/// Records for different partitions that a topic has yet to gain cannot share a chunk.
const FIRST_SIZE_FOR_NEW_PARTITION: usize = 256;
const CHUNK_SIZE: usize = 16 << 10;

/// A record that must go by its topic's line.
pub(crate) struct Arrival<'a> {
    pub record: &'a Record<'a>,
    /// If the topic's count is known already.
    pub routed: Option<Routed>,
    pub ticket: Option<&'a Ticket>,
    pub now: &'a Now,
    pub wait: Wait,
    pub wants_result: bool,
}

/// Records encoded in a pooled buffer, so that they are charged to the budget.
pub(super) struct Chunk {
    parked_at: Instant,
    size: usize,
    /// With what is kept beside the bytes.
    pub cost: usize,
    bytes: Encoded,
    records: Vec<ParkedRecord>,
    /// How many records have left.
    done: usize,
}

enum Encoded {
    Filling(BatchBuilder),
    /// Copied out of the pool, where its records now need the room.
    Leaving(Arc<[u8]>),
}

struct ParkedRecord {
    partition: Option<u32>,
    routed: Option<Routed>,
    result: Option<Results>,
    /// With `stop.on.failure`.
    ticket: Option<Ticket>,
}

/// How far a chunk's records have got.
pub(super) enum Unparked {
    All,
    UntilPoolWasFull,
    UntilUserMustRoute,
}

/// Parked records that will never be sent. Reported with no lock held, since that runs user code.
pub(super) struct FailedRecords {
    topic: Arc<str>,
    bytes: Arc<[u8]>,
    /// Ascending.
    indexes: Vec<u32>,
    results: Vec<Results>,
    error: Error,
}

/// A chunk's records, away from the lock, for the user's partitioner to see.
pub(super) struct UnroutedChunk {
    bytes: Arc<[u8]>,
    /// Each record's named partition, and its routing.
    records: Vec<(Option<u32>, Option<Routed>)>,
}

impl UnroutedChunk {
    pub fn route(&mut self, routing: &Routing, count: u32) {
        for (view, (partition, routed)) in decode(&self.bytes).iter().zip(&mut self.records) {
            let route = |record: &Record<'_>| routing.target_for_another(record, count);
            routed.get_or_insert_with(|| with_record(&view, *partition, route));
        }
    }
}

impl Chunk {
    /// An empty one with room for the record. `filled` is the chunk that had none.
    pub fn new(pool: &BufferPool, arrival: &Arrival<'_>, filled: Option<&Self>) -> Result<Self> {
        let first_size = match arrival.routed {
            Some(Err(_)) => FIRST_SIZE_FOR_NEW_PARTITION,
            _ => FIRST_CHUNK_SIZE,
        };
        let size = (filled.map_or(first_size, |it| 2 * it.size))
            .min(CHUNK_SIZE.min(pool.budget() / 16))
            .max(encode::lone_batch_len(arrival.record) as usize);
        let buffer = host::take_now(pool, size, arrival.wait)?;
        Ok(Self {
            parked_at: arrival.now.instant,
            size,
            cost: buffer.capacity() + BOOKKEEPING,
            bytes: Encoded::Filling(BatchBuilder::new(buffer, size)),
            records: Vec::new(),
            done: 0,
        })
    }

    pub fn records_left(&self) -> usize {
        self.records.len() - self.done
    }

    /// Returns whether it had room.
    pub fn push(&mut self, arrival: &Arrival<'_>) -> bool {
        let (record, now) = (std::slice::from_ref(arrival.record), arrival.now.unix_ms);
        let Encoded::Filling(batch) = &mut self.bytes else {
            return false;
        };
        if batch.append(record, now) == 0 {
            return false;
        }
        self.cost += size_of::<ParkedRecord>() + BOOKKEEPING * usize::from(arrival.wants_result);
        self.records.push(ParkedRecord {
            partition: arrival.record.partition,
            // One that needs more partitions is routed again once the topic has them.
            routed: arrival.routed.clone().filter(Result::is_ok),
            result: arrival.wants_result.then(Results::detached),
            ticket: arrival.ticket.cloned(),
        });
        true
    }

    pub fn last_delivery(&self) -> Option<Delivery> {
        self.records
            .last()?
            .result
            .clone()
            .map(Delivery::of_detached)
    }

    pub fn unrouted(&mut self) -> Option<UnroutedChunk> {
        let has_unrouted = self.records.iter().any(|it| it.routed.is_none());
        has_unrouted.then(|| UnroutedChunk {
            bytes: self.leave_pool(),
            records: (self.records.iter())
                .map(|it| (it.partition, it.routed.clone()))
                .collect(),
        })
    }

    pub fn accept_routes(&mut self, routed: UnroutedChunk) {
        for (record, (_, routed)) in self.records.iter_mut().zip(routed.records) {
            record.routed = routed;
        }
    }

    /// Moves its records into their partitions, in order.
    pub fn unpark<A: Accumulator>(
        &mut self,
        writer: &mut Writer<A>,
        routing: &Routing,
        failures: &mut Vec<FailedRecords>,
    ) -> Unparked {
        let (bytes, count) = (self.leave_pool(), writer.partition_count());
        // Their linger and delivery time began when they were accepted.
        let now = Now {
            instant: self.parked_at,
            unix_ms: 0,
        };
        for view in decode(&bytes).iter().skip(self.done) {
            let parked = &mut self.records[self.done];
            if parked.routed.is_none() && routing.runs_user_code() {
                return Unparked::UntilUserMustRoute;
            }
            let outcome = with_record(&view, parked.partition, |record| {
                match (parked.routed).get_or_insert_with(|| routing.target(record, count)) {
                    Ok(target) => append_for(writer, *target, record, parked.ticket.as_ref(), &now),
                    Err(Unroutable::NeedsPartitions { needed, count }) => {
                        Err(routing.too_few_partitions(*needed, *count))
                    }
                    Err(Unroutable::Refused(error)) => Err(error.clone()),
                }
            });
            match outcome {
                Ok(Some(delivery)) => {
                    if let Some(own) = parked.result.take() {
                        delivery.forward_to(own);
                    }
                    self.done += 1;
                }
                Ok(None) => {
                    // It has been accepted, so this is no refusal.
                    writer.announce_shortage();
                    return Unparked::UntilPoolWasFull;
                }
                Err(error) => self.fail(1, &routing.topic, error).add_to(failures),
            }
        }
        Unparked::All
    }

    /// Fails its next `count` records.
    pub fn fail(&mut self, count: usize, topic: &Arc<str>, error: Error) -> FailedRecords {
        let indexes = self.done..self.done + count;
        self.done = indexes.end;
        for parked in &self.records[indexes.clone()] {
            let routed = parked.routed.as_ref().and_then(|it| *it.as_ref().ok()?);
            let partition = routed.or(parked.partition);
            (parked.ticket.iter()).for_each(|it| it.refuse(topic, partition, &error));
        }
        FailedRecords {
            topic: topic.clone(),
            bytes: self.leave_pool(),
            indexes: (indexes.start as u32..indexes.end as u32).collect(),
            results: (self.records[indexes].iter_mut())
                .filter_map(|it| it.result.take())
                .collect(),
            error,
        }
    }

    fn leave_pool(&mut self) -> Arc<[u8]> {
        let bytes = match std::mem::replace(&mut self.bytes, Encoded::Leaving(Arc::default())) {
            Encoded::Filling(batch) => {
                Arc::from(&batch.finish(Stamp::NONE).expect("a chunk has a record")[..])
            }
            Encoded::Leaving(bytes) => bytes,
        };
        self.bytes = Encoded::Leaving(bytes.clone());
        bytes
    }
}

fn decode(chunk: &[u8]) -> DecodedBatch<'_> {
    DecodedBatch::parse(chunk).expect("the chunk was encoded here")
}

fn with_record<T>(
    view: &RecordView<'_>,
    partition: Option<u32>,
    using: impl FnOnce(&Record<'_>) -> T,
) -> T {
    let headers: Vec<_> = view.headers().collect();
    using(&Record {
        partition,
        ..view.to_record(&headers)
    })
}

impl FailedRecords {
    /// Records of one chunk that fail alike are reported together, as a batch's would be.
    fn add_to(mut self, failures: &mut Vec<Self>) {
        let mut of_this_chunk = failures
            .iter_mut()
            .rev()
            .take_while(|earlier| Arc::ptr_eq(&earlier.bytes, &self.bytes));
        match of_this_chunk.find(|earlier| earlier.error == self.error) {
            Some(alike) => {
                alike.indexes.append(&mut self.indexes);
                alike.results.append(&mut self.results);
            }
            None => failures.push(self),
        }
    }

    pub fn report(self, ledger: &Ledger) {
        let chunk = decode(&self.bytes);
        let (header, bytes) = chunk
            .select(|index| self.indexes.binary_search(&index).is_ok())
            .expect("a failure has a record");
        let result = Err(self.error.clone());
        let readers = ledger.record_unbatched(&self.topic, &header, &bytes[HEADER_LEN..], &result);
        for own in self.results {
            (readers.iter()).for_each(|it| own.count_readers_in(self.error.clone(), it.clone()));
            own.resolve(None, &result);
        }
    }
}
