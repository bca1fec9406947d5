//! Sends that begin in order are accepted in order, whatever they wait for and however they wait.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use batchwright::Delivery;
use batchwright::accumulator::AccumulatorKind;
use batchwright::partitioner::Partitioner;
use futures_util::future::join_all;
use futures_util::{FutureExt, StreamExt, stream};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn padded_numbers(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{number:0200}")).collect()
}

async fn deliver(producer: &Producer, value: &str) {
    let accepted = producer.send_async("t", Record::new(value).key("one key"));
    accepted.await.unwrap().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn one_tasks_futures_reach_the_log_in_order() {
    let sent = padded_numbers(3000);
    for (memory, at_once) in [
        (32 << 20, None),
        (32 << 20, Some(500)),
        (256 << 10, None),
        (32 << 10, Some(500)),
    ] {
        let broker = broker(1);
        let producer = start(config(&broker).buffer_memory(memory));
        let sends = sent.iter().map(|value| deliver(&producer, value));
        match at_once {
            None => drop(join_all(sends).await),
            Some(limit) => drop(stream::iter(sends).buffered(limit).count().await),
        }
        assert!(
            values(&broker, "t", 0) == sent,
            "{memory} bytes, {at_once:?} at once"
        );
    }
}

#[test]
fn a_send_that_waited_for_a_new_partition_is_not_passed_once_it_exists() {
    let broker = broker(1);
    let producer = start(config(&broker));
    let mut writer = producer.writer("t");
    writer.enqueue(Record::new("warm")).unwrap();
    let to_new = |value| Record::new(value).partition(1);
    let first = producer.enqueue_async("t", to_new("first"));
    first.now_or_never().unwrap().unwrap();
    // It holds up nobody who can go ahead.
    producer
        .clone()
        .writer("t")
        .try_enqueue(Record::new("other"))
        .unwrap();
    broker.create_topic("t", 2);
    wait_until(|| producer.partitions_for("t", PATIENCE) == Ok(2));
    writer.enqueue(to_new("second")).unwrap();
    producer.flush().unwrap();
    assert_eq!(values(&broker, "t", 1), ["first", "second"]);
}

/// The key's first byte, but as the user's code.
struct ByFirstByte;

impl Partitioner for ByFirstByte {
    fn partition(&self, _: &str, record: &Record<'_>, _: u32) -> Option<u32> {
        Some(record.key?[0].into())
    }
}

#[derive(Clone, Copy, Debug)]
enum Op {
    Try(u8),
    Async(u8),
    /// On a thread of its own, since it may have to wait for this one's futures.
    Block(u8),
    Poll(usize),
    Cancel(usize),
    CreateTopic,
    Hold(bool),
}

type Pending<'a> = Vec<(
    usize,
    Pin<Box<dyn Future<Output = batchwright::Result<Delivery>> + 'a>>,
)>;

fn poll(pending: &mut Pending<'_>, at: usize, accepted: &mut Vec<(usize, Delivery)>) {
    let polled = (pending[at].1.as_mut()).poll(&mut Context::from_waker(Waker::noop()));
    if let Poll::Ready(delivery) = polled {
        accepted.push((pending.remove(at).0, delivery.unwrap()));
    }
}

/// A send's number is its place in `ops`.
fn run(ops: &[Op], is_custom: bool) {
    let broker = FakeCluster::start(1).unwrap();
    let config = config(&broker)
        .buffer_memory(8 << 10)
        .linger(Duration::ZERO);
    let producer = &start(if is_custom {
        config.partitioner(ByFirstByte)
    } else {
        config
    });
    let sent = Vec::from_iter((0..ops.len()).map(|number| format!("{number:0700}")));
    let record = |number: usize, partition: u8| match is_custom {
        true => Record::new(&sent[number]).key(&[b"\0", b"\x01"][usize::from(partition)][..]),
        false => Record::new(&sent[number]).partition(partition.into()),
    };
    let mut accepted = Vec::new();
    std::thread::scope(|scope| {
        let (mut pending, mut threads): (Pending<'_>, _) = Default::default();
        let threads: &mut Vec<_> = &mut threads;
        for (number, op) in ops.iter().enumerate() {
            match *op {
                Op::Try(to) => match producer.try_send("t", record(number, to)) {
                    Ok(delivery) => accepted.push((number, delivery)),
                    Err(error) => assert_eq!(error.kind(), ErrorKind::PoolFull),
                },
                Op::Async(to) => {
                    pending.push((
                        number,
                        Box::pin(producer.send_async("t", record(number, to))),
                    ));
                    let last = pending.len() - 1;
                    poll(&mut pending, last, &mut accepted);
                }
                Op::Block(to) => {
                    let (record, waits) = (record(number, to), producer.metrics().send_waits);
                    let thread = scope.spawn(move || (number, producer.send("t", record).unwrap()));
                    wait_until(|| thread.is_finished() || producer.metrics().send_waits > waits);
                    threads.push(thread);
                }
                Op::Poll(_) | Op::Cancel(_) if pending.is_empty() => {}
                Op::Poll(pick) => {
                    let at = pick % pending.len();
                    poll(&mut pending, at, &mut accepted);
                }
                Op::Cancel(pick) => drop(pending.remove(pick % pending.len())),
                Op::CreateTopic => broker.create_topic("t", 2),
                Op::Hold(hold) => broker.hold_writes(hold),
            }
        }
        broker.create_topic("t", 2);
        broker.hold_writes(false);
        wait_until(|| {
            (0..pending.len())
                .rev()
                .for_each(|at| poll(&mut pending, at, &mut accepted));
            pending.is_empty()
        });
        accepted.extend(threads.drain(..).map(|thread| thread.join().unwrap()));
    });
    assert_eq!(
        producer.flush().unwrap().acknowledged,
        accepted.len() as u64
    );

    accepted.sort_by_key(|(number, _)| *number);
    let mut expected = [Vec::new(), Vec::new()];
    for (number, delivery) in accepted {
        let (Op::Try(to) | Op::Async(to) | Op::Block(to)) = ops[number] else {
            unreachable!()
        };
        let (delivered, log) = (delivery.wait().unwrap(), &mut expected[usize::from(to)]);
        assert_eq!(
            (delivered.partition(), delivered.offset()),
            (to.into(), Some(log.len() as i64)),
            "send {number}"
        );
        log.push(sent[number].clone());
    }
    assert!([0, 1].map(|partition| values(&broker, "t", partition)) == expected);
    let pool = producer.metrics().pool;
    assert_eq!((pool.in_use, pool.waiters), (0, 0));
}

fn ops() -> impl Strategy<Value = Vec<Op>> {
    let op = prop_oneof![
        6 => (0..2u8).prop_map(Op::Try),
        8 => (0..2u8).prop_map(Op::Async),
        3 => (0..2u8).prop_map(Op::Block),
        8 => (0..8usize).prop_map(Op::Poll),
        2 => (0..8usize).prop_map(Op::Cancel),
        2 => Just(Op::CreateTopic),
        2 => any::<bool>().prop_map(Op::Hold),
    ];
    prop::collection::vec(op, 0..80)
}

proptest! {
    #![proptest_config(proptest::test_runner::contextualize_config(ProptestConfig {
        cases: 80,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }))]

    #[test]
    fn any_mix_of_sends_keeps_its_order_on_a_small_pool_and_a_cold_topic(ops in ops(), is_custom: bool) {
        run(&ops, is_custom);
    }
}

/// Two threads take turns, so the batches after the first are striped where there is a clock.
#[test]
fn merged_batches_keep_their_order_and_their_results_through_splits_and_retries() {
    let broker = broker(1);
    broker.set_max_message_bytes(2000);
    broker.inject("t", 0, Fault::LoseReply, 2);
    let merging = config(&broker).accumulator(AccumulatorKind::Merge);
    let producer = start(merging.batch_size(8192).linger(PATIENCE / 2));
    producer.partitions_for("t", PATIENCE).unwrap();
    let (mut sender, mut results) = producer.tracked(5000);
    let sent = numbers(2000);
    for (row, text) in sent.iter().enumerate() {
        let mut send = || sender.enqueue("t", Record::new(text), row).unwrap();
        match row % 2 {
            0 => send(),
            _ => std::thread::scope(|scope| scope.spawn(send).join().unwrap()),
        }
    }
    drop(sender);
    producer.flush().unwrap();
    assert!(values(&broker, "t", 0) == sent);
    let offsets = (results.blocking_iter()).map(|(row, result)| (row, result.unwrap().offset()));
    assert!(offsets.eq((0..sent.len()).map(|row| (row, Some(row as i64)))));
}
