//! Every wait ends by itself: at its limit while callbacks hold the I/O thread, or at a close.

use std::pin::pin;
use std::sync::mpsc;

use batchwright::OwnedRecord;
use futures_executor::block_on;
use futures_util::SinkExt;

use super::*;

const LIMIT: Duration = Duration::from_millis(50);

/// The I/O thread stays in a callback until the returned value is dropped.
fn hold_io_thread(broker: &FakeCluster, producer: &Producer) -> mpsc::Sender<()> {
    let ((release, released), (enter, entered)) = (mpsc::channel(), mpsc::channel());
    broker.hold_writes(true);
    producer
        .send("t", Record::new("x"))
        .unwrap()
        .on_result(move |_| {
            enter.send(()).unwrap();
            released.recv().unwrap_err();
        });
    broker.hold_writes(false);
    entered.recv().unwrap();
    release
}

#[test]
fn limits_hold_while_a_callback_keeps_the_io_thread() {
    let broker = broker(1);
    let producer = start(cramped(config(&broker)).max_block(LIMIT));
    producer.partitions_for("t", PATIENCE).unwrap();
    let release = hold_io_thread(&broker, &producer);
    while producer.try_enqueue("t", Record::new(&LARGE)).is_ok() {}
    let full = block_on(producer.enqueue_async("t", Record::new(&LARGE)));
    assert_error(&full.unwrap_err(), ErrorKind::PoolFull, "max.block.ms");
    for error in [
        producer.enqueue("new", Record::new("x")).unwrap_err(),
        producer.partitions_for("new", LIMIT).unwrap_err(),
        block_on(producer.partitions_for_async("new", LIMIT)).unwrap_err(),
        producer.check_health(&["t"], LIMIT).unwrap_err(),
        producer.close(LIMIT).unwrap_err().into(),
        block_on(producer.close_async(LIMIT)).unwrap_err().into(),
    ] {
        assert_error(&error, ErrorKind::TimedOut, "callbacks");
    }
    drop(release);
    let _ = producer.close(PATIENCE);
    assert_eq!(producer.metrics().records_queued, 0);
}

#[test]
fn a_close_ends_a_wait_for_room_in_a_result_stream() {
    let broker = broker(1);
    let producer = start(config(&broker));
    let [(mut sender, _unread), (for_sink, _also_unread)] = [(); 2].map(|()| producer.tracked(1));
    let (mut sink, item) = (for_sink.into_sink(), (OwnedRecord::new("t", "x"), ()));
    sender.enqueue("t", Record::new("x"), ()).unwrap();
    block_on(sink.send(item.clone())).unwrap();
    let (sent, sunk) = (
        sender.enqueue_async("t", Record::new("x"), ()),
        sink.send(item),
    );
    let mut both = pin!(futures_util::future::join(sent, sunk));
    let (sent, sunk) = std::thread::scope(|scope| {
        block_on(std::future::poll_fn(|cx| {
            let polled = both.as_mut().poll(cx);
            if polled.is_pending() {
                scope.spawn(|| producer.close(PATIENCE).unwrap());
            }
            polled
        }))
    });
    assert_error(&sent.unwrap_err().error, ErrorKind::Closed, "closed");
    assert_error(&sunk.unwrap_err().error, ErrorKind::Closed, "closed");
}
