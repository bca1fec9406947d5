//! Records accepted before their topic's partitions were known.

use std::collections::VecDeque;
use std::slice;
use std::sync::Arc;
use std::time::Instant;

use crate::accumulator::host::Results;
use crate::accumulator::{Accumulator, BatchBuilder, Delivery, Writer};
use crate::error::{Error, Result};
use crate::pool::{BOOKKEEPING, BufferPool};
use crate::producer::report::ledger::Ledger;
use crate::producer::shared::routing::{Routed, Routing, Unroutable};
use crate::record::{DecodedBatch, HEADER_LEN, Record, RecordView, Stamp, encode};
use crate::stops;
use crate::time::Now;

const FIRST_CHUNK_SIZE: usize = 2 << 10;
const CHUNK_SIZE: usize = 16 << 10;
/// What a parked record costs beside its bytes: its ticket, and its own result if it wants one.
const TICKET_SIZE: usize = size_of::<ParkedRecord>();
const RESULT_SIZE: usize = BOOKKEEPING;

/// A record to be parked.
pub(super) struct Arrival<'a> {
    pub record: &'a Record<'a>,
    /// Its partition, if the topic's count is known already.
    pub target: Option<Option<u32>>,
    pub ticket: Option<&'a stops::Ticket>,
    pub now: &'a Now,
    pub wants_result: bool,
}

/// One topic's parked records, oldest first.
#[derive(Default)]
pub(super) struct Parked {
    chunks: VecDeque<Chunk>,
    cost: usize,
    records: usize,
}

pub(super) struct Summary {
    pub cost: usize,
    pub records: usize,
    /// The oldest chunk's id, and when it began.
    pub oldest: Option<(u64, Instant)>,
}

/// Records encoded in a pooled buffer, so that they are charged to the budget.
struct Chunk {
    /// Rises across all topics, so that a flush can tell which chunks came before it.
    id: u64,
    parked_at: Instant,
    cost: usize,
    bytes: Encoded,
    tickets: Vec<ParkedRecord>,
    /// How many records have left.
    done: usize,
}

enum Encoded {
    Filling(BatchBuilder),
    /// A caller has come after it, whom later records must not pass.
    Ended(BatchBuilder),
    /// Copied out of the pool, where its records now need the room.
    Leaving(Arc<[u8]>),
}

struct ParkedRecord {
    partition: Option<u32>,
    routed: Option<Routed>,
    result: Option<Results>,
    /// With `stop.on.failure`.
    send: Option<stops::Ticket>,
}

/// Parked records that will never be sent. Reported with no lock held, since that runs user code.
pub(in crate::producer) struct Failure {
    topic: Arc<str>,
    bytes: Arc<[u8]>,
    /// Ascending.
    indexes: Vec<u32>,
    results: Vec<Results>,
    error: Error,
}

/// A chunk's records, away from the lock, for the user's partitioner to see.
pub(super) struct UnroutedChunk {
    id: u64,
    bytes: Arc<[u8]>,
    /// Each record's named partition, and its routing.
    tickets: Vec<(Option<u32>, Option<Routed>)>,
}

impl UnroutedChunk {
    pub fn route(&mut self, routing: &Routing, count: u32) {
        for (view, (partition, routed)) in decode(&self.bytes).iter().zip(&mut self.tickets) {
            let route = |record: &Record<'_>| routing.target_for_another(record, count);
            routed.get_or_insert_with(|| with_record(&view, *partition, route));
        }
    }
}

impl Parked {
    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    pub fn summary(&self) -> Summary {
        Summary {
            cost: self.cost,
            records: self.records,
            oldest: self.chunks.front().map(|chunk| (chunk.id, chunk.parked_at)),
        }
    }

    /// Adds the record to the last chunk, if that has room.
    pub fn try_push(&mut self, arrival: &Arrival<'_>) -> Option<Option<Delivery>> {
        let chunk = self.chunks.back_mut()?;
        let Encoded::Filling(batch) = &mut chunk.bytes else {
            return None;
        };
        if batch.append(std::slice::from_ref(arrival.record), arrival.now.unix_ms) == 0 {
            return None;
        }
        let result = (arrival.wants_result).then(Results::detached);
        let delivery = result.clone().map(|result| Delivery::new(result, 0));
        let cost = TICKET_SIZE + result.as_ref().map_or(0, |_| RESULT_SIZE);
        chunk.cost += cost;
        (self.cost, self.records) = (self.cost + cost, self.records + 1);
        chunk.tickets.push(ParkedRecord {
            partition: arrival.record.partition,
            routed: arrival.target.map(Ok),
            send: arrival.ticket.cloned(),
            result,
        });
        Some(delivery)
    }

    pub fn push_in_new_chunk(
        &mut self,
        id: u64,
        pool: &BufferPool,
        arrival: &Arrival<'_>,
    ) -> Result<Option<Delivery>> {
        // Small at first, or a burst of new topics with a record each would use up their share.
        let size = (self
            .cost
            .next_power_of_two()
            .clamp(FIRST_CHUNK_SIZE, CHUNK_SIZE))
        .min(pool.budget() / 16)
        .max(encode::lone_batch_len(arrival.record) as usize);
        let buffer = pool.try_take(size)?;
        self.cost += buffer.capacity();
        self.chunks.push_back(Chunk {
            id,
            parked_at: arrival.now.instant,
            cost: buffer.capacity(),
            bytes: Encoded::Filling(BatchBuilder::new(buffer, size)),
            tickets: Vec::new(),
            done: 0,
        });
        Ok(self.try_push(arrival).expect("the chunk was sized for it"))
    }

    pub fn end_chunk(&mut self) {
        if let Some(chunk) = self.chunks.back_mut() {
            chunk.bytes = match chunk.take_bytes() {
                Encoded::Filling(batch) => Encoded::Ended(batch),
                other => other,
            };
        }
    }

    pub fn unrouted(&mut self) -> Vec<UnroutedChunk> {
        let has_unrouted = |chunk: &&mut Chunk| chunk.tickets.iter().any(|it| it.routed.is_none());
        let copy = |chunk: &mut Chunk| UnroutedChunk {
            id: chunk.id,
            bytes: chunk.leave_pool(),
            tickets: (chunk.tickets.iter())
                .map(|it| (it.partition, it.routed.clone()))
                .collect(),
        };
        self.chunks
            .iter_mut()
            .filter(has_unrouted)
            .map(copy)
            .collect()
    }

    pub fn accept_routes(&mut self, routed: Vec<UnroutedChunk>) {
        for UnroutedChunk { id, tickets, .. } in routed {
            if let Ok(at) = self.chunks.binary_search_by_key(&id, |chunk| chunk.id) {
                for (ticket, (_, routed)) in self.chunks[at].tickets.iter_mut().zip(tickets) {
                    ticket.routed = routed;
                }
            }
        }
    }

    /// Moves the oldest chunk's records into their partitions, in order. Returns whether all could
    /// go, or `None` if the next needs the user's partitioner first.
    pub fn unpark_chunk<A: Accumulator>(
        &mut self,
        writer: &mut Writer<A>,
        routing: &Routing,
        failures: &mut Vec<Failure>,
    ) -> Option<bool> {
        let (chunk, count) = (
            self.chunks.front_mut().expect("there is one"),
            writer.partition_count(),
        );
        let bytes = chunk.leave_pool();
        // Their linger and delivery time began when they were accepted.
        let now = Now {
            instant: chunk.parked_at,
            unix_ms: 0,
        };
        for view in decode(&bytes).iter().skip(chunk.done) {
            let ticket = &mut chunk.tickets[chunk.done];
            if ticket.routed.is_none() && routing.runs_user_code() {
                return None;
            }
            let outcome = with_record(&view, ticket.partition, |record| {
                match ticket
                    .routed
                    .get_or_insert_with(|| routing.target(record, count))
                {
                    Ok(target) => {
                        let mut append = || {
                            let appended =
                                writer.append_if_free(*target, slice::from_ref(record), &now)?;
                            Ok((appended.count() > 0).then(|| appended.delivery()))
                        };
                        match &ticket.send {
                            Some(send) => send.admit(&routing.topic, *target, append)?,
                            None => append(),
                        }
                    }
                    Err(Unroutable::NeedsPartitions { needed, count }) => {
                        Err(routing.too_few_partitions(*needed, *count))
                    }
                    Err(Unroutable::Refused(error)) => Err(error.clone()),
                }
            });
            match outcome {
                Ok(Some(delivery)) => {
                    (ticket.result.take().into_iter().zip([delivery]))
                        .for_each(|(own, delivery)| delivery.forward_to(own));
                    chunk.done += 1;
                }
                Ok(None) => {
                    // It has been accepted, so this is no refusal.
                    writer.pool().announce_shortage();
                    return Some(false);
                }
                Err(error) => chunk.fail(1, &routing.topic, error).add_to(failures),
            }
            self.records -= 1;
        }
        self.cost -= chunk.cost;
        self.chunks.pop_front();
        Some(true)
    }

    /// Fails the oldest chunk.
    pub fn fail_chunk(&mut self, topic: &Arc<str>, error: Error) -> Option<Failure> {
        let mut chunk = self.chunks.pop_front()?;
        let left = chunk.tickets.len() - chunk.done;
        (self.cost, self.records) = (self.cost - chunk.cost, self.records - left);
        Some(chunk.fail(left, topic, error))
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

impl Chunk {
    fn take_bytes(&mut self) -> Encoded {
        std::mem::replace(&mut self.bytes, Encoded::Leaving(Arc::default()))
    }

    fn leave_pool(&mut self) -> Arc<[u8]> {
        let bytes = match self.take_bytes() {
            Encoded::Filling(batch) | Encoded::Ended(batch) => {
                Arc::from(&batch.finish(Stamp::NONE).expect("a chunk has a record")[..])
            }
            Encoded::Leaving(bytes) => bytes,
        };
        self.bytes = Encoded::Leaving(bytes.clone());
        bytes
    }

    fn fail(&mut self, count: usize, topic: &Arc<str>, error: Error) -> Failure {
        let indexes = self.done..self.done + count;
        self.done = indexes.end;
        for ticket in &self.tickets[indexes.clone()] {
            let routed = ticket.routed.as_ref().and_then(|it| *it.as_ref().ok()?);
            let partition = routed.or(ticket.partition);
            (ticket.send.iter()).for_each(|send| send.refuse(topic, partition, &error));
        }
        Failure {
            topic: topic.clone(),
            bytes: self.leave_pool(),
            indexes: (indexes.start as u32..indexes.end as u32).collect(),
            results: self.tickets[indexes]
                .iter_mut()
                .filter_map(|ticket| ticket.result.take())
                .collect(),
            error,
        }
    }
}

impl Failure {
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
