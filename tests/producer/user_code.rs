//! The user's code runs under none of the producer's locks, and is freed with it.

use std::pin::pin;
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Wake, Waker};

use batchwright::partitioner::{Partitioner, Partitioning};

use super::*;

/// Uses the producer from wherever it is called, and then perhaps panics.
#[derive(Default)]
struct Meddler {
    producer: Mutex<Option<Producer>>,
    panics: bool,
}

impl Meddler {
    fn meddle(&self) {
        let producer = self.producer.lock().unwrap().clone();
        if let Some(producer) = producer {
            producer.metrics();
            // It may be refused, but it must not hang.
            let _ = producer.try_enqueue("side", Record::new("x").partition(0));
        }
        assert!(!self.panics, "as this test intends");
    }
}

impl Partitioner for Meddler {
    fn partition(&self, _: &str, _: &Record<'_>, _: u32) -> Option<u32> {
        self.meddle();
        Some(0)
    }
}

impl Wake for Meddler {
    fn wake(self: Arc<Self>) {
        self.meddle();
    }
}

#[test]
fn a_partitioner_may_call_the_producer_for_parked_and_waiting_records() {
    let (broker, meddler) = (FakeCluster::start(1).unwrap(), Arc::new(Meddler::default()));
    let producer = start(config(&broker).partitioning(Partitioning::Custom(meddler.clone())));
    *meddler.producer.lock().unwrap() = Some(producer.clone());
    producer.try_enqueue("t", Record::new("parked")).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| producer.enqueue("t", Record::new("waited")).unwrap());
        wait_until(|| producer.metrics().send_waits == 1);
        broker.create_topic("side", 1);
        broker.create_topic("t", 1);
    });
    producer.enqueue("t", Record::new("warm")).unwrap();
    producer.close(PATIENCE).unwrap();
    assert_eq!(values(&broker, "t", 0), ["parked", "waited", "warm"]);
    meddler.producer.lock().unwrap().take();
}

#[test]
fn a_waker_may_call_the_producer_or_panic_in_every_kind_of_wait() {
    for panics in [false, true] {
        let broker = broker(1);
        broker.create_topic("side", 1);
        let (producer, _) = with_full_pool(&broker, config(&broker));
        let producer_for_meddler = Mutex::new(Some(producer.clone()));
        let meddler = Arc::new(Meddler {
            producer: producer_for_meddler,
            panics,
        });
        let (waker, mut flusher) = (Waker::from(meddler.clone()), producer.clone());
        let mut for_topic =
            pin!(async { producer.send_async("later", Record::new("x")).await?.await });
        let mut for_memory =
            pin!(async { producer.send_async("t", Record::new(&LARGE)).await?.await });
        let mut for_flush = pin!(flusher.flush_async());
        let mut cx = Context::from_waker(&waker);
        assert!(for_flush.as_mut().poll(&mut cx).is_pending());
        assert!(for_topic.as_mut().poll(&mut cx).is_pending());
        assert!(for_memory.as_mut().poll(&mut cx).is_pending());
        broker.create_topic("later", 1);
        broker.hold_writes(false);
        // Each waker is gone once it has been woken.
        wait_until(|| Arc::strong_count(&meddler) == 2);
        let (cold, full, flushed) =
            futures_executor::block_on(async { tokio::join!(for_topic, for_memory, for_flush) });
        assert!(cold.is_ok() && full.is_ok() && flushed.is_ok());
        meddler.producer.lock().unwrap().take();
    }
}

#[test]
fn a_dropped_producer_frees_its_partitioner_on_threads_that_live_on() {
    let (broker, partitioner) = (broker(1), Arc::new(Meddler::default()));
    let producer = start(config(&broker).partitioning(Partitioning::Custom(partitioner.clone())));
    let ((sent, has_sent), (_keep_alive, lives)) = (mpsc::channel(), mpsc::channel::<()>());
    let other = producer.clone();
    std::thread::spawn(move || {
        other.enqueue("t", Record::new("x")).unwrap();
        drop(other);
        sent.send(()).unwrap();
        let _ = lives.recv();
    });
    has_sent.recv().unwrap();
    producer.enqueue("t", Record::new("x")).unwrap();
    drop(producer);
    assert_eq!(Arc::strong_count(&partitioner), 1);
}
