//! What a producer keeps beside its pool.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use batchwright::partitioner::{Partitioner, Partitioning};

use crate::*;

struct First;

impl Partitioner for First {
    fn partition(&self, _: &str, _: &Record<'_>, _: u32) -> Option<u32> {
        Some(0)
    }
}

/// Each route has a reference to the partitioner, which shows when it goes.
#[test]
fn an_idle_threads_route_goes_when_its_topic_is_forgotten() {
    let (broker, partitioner) = (broker(4), Arc::new(First));
    let config = config(&broker).partitioning(Partitioning::Custom(partitioner.clone()));
    let producer = start(config.set("metadata.max.idle.ms", "1000"));
    let (without_routes, is_over) = (Arc::strong_count(&partitioner), AtomicBool::new(false));
    // A topic with a record on its way is not forgotten.
    broker.hold_writes(true);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            producer.partitions_for("t", PATIENCE).unwrap();
            producer.enqueue("t", Record::new("x")).unwrap();
            wait_until(|| is_over.load(Ordering::Relaxed));
        });
        wait_until(|| producer.metrics().records_queued == 1);
        assert!(Arc::strong_count(&partitioner) > without_routes);
        broker.hold_writes(false);
        wait_until(|| Arc::strong_count(&partitioner) <= without_routes);
        is_over.store(true, Ordering::Relaxed);
    });
}

#[test]
fn records_that_wait_to_leave_the_park_are_no_refusals() {
    let broker = broker(1);
    broker.create_topic("new", 1);
    let producer = start(
        config(&broker)
            .buffer_memory(32 << 10)
            .set("batch.size", "1"),
    );
    broker.hold_writes(true);
    broker.set_latency(Duration::from_millis(200));
    // As batches they need more than the pool has.
    (0..100).for_each(|_| producer.try_enqueue("new", Record::new("x")).unwrap());
    broker.set_latency(Duration::ZERO);
    wait_until(|| producer.metrics().pool.in_use > 24 << 10);
    broker.hold_writes(false);
    assert_eq!(producer.flush().unwrap().acknowledged, 100);
    assert_eq!(producer.metrics().pool.refusals, 0);
}
