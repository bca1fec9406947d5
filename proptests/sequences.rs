//! Any sequence of calls gives the same records and results from every accumulator and from the
//! reference.

use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use batchwright::accumulator::{
    self, Accumulator, Drainer, Flush, SealedBatch, SegmentedAccumulator, Settings, Writer,
};
use batchwright::pool::BufferPool;
use batchwright::record::Stamp;
use batchwright::{Delivery, Error, ErrorKind, Now, Record};
use kafka_protocol::records::RecordBatchDecoder;
use proptest::prelude::*;
use proptest::test_runner::TestCaseResult;

use crate::reference::*;

const CASES: u32 = if cfg!(feature = "testing") { 400 } else { 256 };

struct Subject<A: Accumulator> {
    accumulator: A,
    drainer: Drainer<A>,
    writers: Vec<Writer<A>>,
    /// Each batch as it left: its partition and number.
    left: Vec<(u32, u64)>,
    now: Now,
    in_flight: Vec<SealedBatch>,
    deliveries: Vec<Delivery>,
    flushes: Vec<Flush>,
    view: View,
}

impl<A: Accumulator> Subject<A> {
    fn new(writers: usize, min_batch_size: usize, budget: usize) -> Self {
        let settings = Settings {
            max_request_size: MAX_REQUEST_SIZE,
            batch_size: BATCH_SIZE,
            min_batch_size,
            linger: Duration::from_millis(LINGER_MS as u64),
            ..Settings::default()
        };
        let (accumulator, drainer) = A::new(settings, BufferPool::new(budget));
        Self {
            writers: vec![accumulator.add_topic("t", PARTITIONS as u32).unwrap(); writers],
            left: Vec::new(),
            accumulator,
            drainer,
            now: Now {
                instant: Instant::now(),
                unix_ms: 0,
            },
            in_flight: Vec::new(),
            deliveries: Vec::new(),
            flushes: Vec::new(),
            view: View::default(),
        }
    }

    fn step(&mut self, op: &Op) -> &View {
        let count = self.in_flight.len();
        match *op {
            Op::Append {
                writer,
                partition,
                ref lens,
            } => self.append(writer, partition as u32, lens),
            Op::Pass(ms) => self.now = self.now.after(Duration::from_millis(ms as u64)),
            Op::TakeReady => {
                let ready = std::iter::from_fn(|| self.drainer.take_ready(self.now.instant));
                self.in_flight.extend(ready);
                // Stable, so the order within each partition is still checked.
                self.in_flight[count..].sort_by_key(|batch| batch.partition().index());
            }
            Op::Take(at) => {
                let partition = &self.writers[0].partitions()[at];
                self.in_flight.extend(self.drainer.take(partition));
            }
            Op::Complete(..) | Op::Fail(_) | Op::Split(..) if count == 0 => {}
            Op::Complete(pick, base) => self
                .in_flight
                .remove(pick % count)
                .complete(Some(base), None),
            Op::Fail(pick) => {
                let error = Error::new(ErrorKind::Broker, "refused");
                self.in_flight.remove(pick % count).fail(error);
            }
            Op::Split(pick, mask) => {
                let piece = self.in_flight[pick % count].split_off(|index| mask >> index & 1 == 1);
                self.in_flight.extend(piece.unwrap());
            }
            Op::Flush => self.flushes.push(self.accumulator.flush()),
            Op::Close => self.accumulator.close(),
        }
        if let Op::TakeReady | Op::Take(_) = op {
            let name = |batch: &SealedBatch| (batch.partition().index(), batch.number());
            self.left.extend(self.in_flight[count..].iter().map(name));
        }
        self.refresh_view();
        &self.view
    }

    fn append(&mut self, writer: usize, partition: u32, lens: &[usize]) {
        let serials = self.deliveries.len()..;
        let values = Vec::from_iter(serials.zip(lens).map(|(serial, len)| value(serial, *len)));
        let records = Vec::from_iter(values.iter().map(Record::new));
        let writer = writer % self.writers.len();
        let outcome = self.writers[writer]
            .try_append_run(partition, &records, &self.now)
            .map(|appended| {
                self.deliveries.extend(appended.deliveries());
                let receipt = appended.receipt();
                (receipt.batch, receipt.index as usize, appended.count())
            });
        self.view
            .appends
            .push(outcome.map_err(|error| error.kind()));
    }

    fn refresh_view(&mut self) {
        let describe = |batch: &mut SealedBatch| {
            let decoded = RecordBatchDecoder::decode(&mut batch.stamp(Stamp::NONE)).unwrap();
            let records = decoded.records.into_iter();
            Batch {
                partition: batch.partition().index() as usize,
                number: batch.number(),
                records: Vec::from_iter(records.map(|r| (r.value.unwrap().to_vec(), r.timestamp))),
                size: batch.size(),
            }
        };
        let result = |delivery: &Delivery| {
            let offset = delivery.try_result()?.map(|ok| ok.offset().unwrap());
            Some(offset.map_err(|error| error.kind()))
        };
        let mut context = Context::from_waker(Waker::noop());
        let is_done = |flush: &mut Flush| Pin::new(flush).poll(&mut context).is_ready();
        self.view.in_flight = self.in_flight.iter_mut().map(describe).collect();
        self.view.results = self.deliveries.iter().map(result).collect();
        self.view.flushes_done = self.flushes.iter_mut().map(is_done).collect();
        self.view.queued = self.accumulator.queued_records() as usize;
        self.view.finished = self.drainer.is_finished();
        let stats = self.accumulator.pool().stats();
        assert!(stats.in_use + stats.cached <= stats.budget);
    }

    /// Whatever state it is in, dropping it settles every record and frees every buffer.
    fn abandon(self) {
        drop((self.drainer, self.in_flight));
        assert!(self.deliveries.iter().all(|d| d.try_result().is_some()));
        assert_eq!(self.accumulator.pool().stats().in_use, 0);
    }
}

fn ops() -> impl Strategy<Value = Vec<Op>> {
    let len =
        prop_oneof![8 => 0..70usize, 2 => 0..340usize, 1 => 315..335usize, 1 => 520..540usize];
    let lens = prop_oneof![
        prop::collection::vec(len.clone(), 1),
        prop::collection::vec(len, 2..10)
    ];
    let partition = prop_oneof![8 => Just(0), 8 => 0..PARTITIONS, 1 => Just(PARTITIONS)];
    let append = (0..2usize, partition, lens).prop_map(|(writer, partition, lens)| Op::Append {
        writer,
        partition,
        lens,
    });
    let op = prop_oneof![
        50 => append,
        10 => prop_oneof![0..70i64, LINGER_MS - 1..=LINGER_MS].prop_map(Op::Pass),
        10 => Just(Op::TakeReady),
        4 => (0..PARTITIONS).prop_map(Op::Take),
        14 => (0..8usize, 0..1000i64).prop_map(|(pick, base)| Op::Complete(pick, base)),
        4 => (0..8usize).prop_map(Op::Fail),
        8 => (0..8usize, any::<u64>()).prop_map(|(pick, mask)| Op::Split(pick, mask)),
        4 => Just(Op::Flush),
        1 => Just(Op::Close),
    ];
    prop::collection::vec(op, 0..80)
}

/// How many writers a design can have and still keep one order.
enum Order {
    AcrossThreads = 2,
    WithinWriter = 1,
}

/// The reference knows nothing of buffers. But a run stops at the end of one, and a record that grows
/// a batch until it is full seals it at once, as one that opens it does.
fn without_what_buffers_decide(mut ops: Vec<Op>) -> Vec<Op> {
    let mut reference = Reference::default();
    let first_to_fill = ops.iter_mut().position(|op| {
        if let Op::Append { lens, .. } = op {
            lens.truncate(1);
        }
        reference.step(op);
        reference.has_full_open_batch()
    });
    ops.truncate(first_to_fill.map_or(ops.len(), |at| at + 1));
    ops
}

fn agrees_with_the_reference<A: Accumulator>(
    order: Order,
    ops: &[Op],
    min_batch_size: usize,
) -> TestCaseResult {
    let mut reference = Reference::default();
    let mut subject = Subject::<A>::new(order as usize, min_batch_size, 1 << 20);
    for op in ops {
        prop_assert_eq!(subject.step(op), reference.step(op), "at {:?}", op);
    }
    subject.abandon();
    Ok(())
}

/// The reference has no pool, so here designs are held only to one another and to the budget.
fn agrees_with_the_lock<A: Accumulator>(order: Order, ops: &[Op], budget: usize) -> TestCaseResult {
    let mut lock = Subject::<SegmentedAccumulator>::new(2, BATCH_SIZE, budget);
    let mut subject = Subject::<A>::new(order as usize, BATCH_SIZE, budget);
    for op in ops {
        prop_assert_eq!(subject.step(op), lock.step(op), "at {:?}", op);
    }
    subject.abandon();
    Ok(())
}

/// Designs differ here: a shared buffer that a record could not outgrow takes no smaller one either.
fn keeps_each_writers_order<A: Accumulator>(
    ops: &[Op],
    min_batch_size: usize,
    budget: usize,
) -> TestCaseResult {
    let mut subject = Subject::<A>::new(2, min_batch_size, budget);
    for op in ops.iter().chain(&[Op::Flush, Op::TakeReady]) {
        subject.step(op);
    }
    let appends = ops.iter().filter_map(|op| match op {
        Op::Append {
            writer, partition, ..
        } => Some((*writer, *partition)),
        _ => None,
    });
    let mut latest = [[None; PARTITIONS]; 2];
    for ((writer, partition), outcome) in appends.zip(&subject.view.appends) {
        if let Ok((batch, index, _)) = *outcome {
            let turn = subject
                .left
                .iter()
                .position(|left| *left == (partition as u32, batch));
            let place = Some((turn.expect("every batch has left"), index));
            prop_assert!(std::mem::replace(&mut latest[writer][partition], place) < place);
        }
    }
    subject.abandon();
    Ok(())
}

macro_rules! designs {
    ($($(#[$doc:meta])* pub struct $name:ident($module:ident::$queue:ident, $order:ident);)*) => {$(
        mod $module {
            use super::*;

            proptest! {
                #![proptest_config(crate::seeded(CASES))]

                #[test]
                fn it_agrees_with_the_reference(ops in ops()) {
                    agrees_with_the_reference::<accumulator::$name>(Order::$order, &ops, BATCH_SIZE)?;
                }

                #[test]
                fn growth_changes_no_batch(ops in ops().prop_map(without_what_buffers_decide)) {
                    agrees_with_the_reference::<accumulator::$name>(Order::$order, &ops, 0)?;
                }

                /// The budgets cover lanes that are apart, that share, and that go from one to the other.
                #[test]
                fn each_of_two_writers_keeps_its_order(ops in ops(), budget in 600..30_000usize, grows: bool) {
                    let min_batch_size = if grows { 0 } else { BATCH_SIZE };
                    keeps_each_writers_order::<accumulator::$name>(&ops, min_batch_size, budget)?;
                }

                #[test]
                fn it_agrees_with_the_lock_when_memory_is_short(ops in ops(), budget in 0..8000usize) {
                    agrees_with_the_lock::<accumulator::$name>(Order::$order, &ops, budget)?;
                }
            }
        }
    )*};
}

include!("../src/accumulator/designs/list.rs");
