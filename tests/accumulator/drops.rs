//! Where and when users' results and errors are dropped.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use batchwright::accumulator::Accumulator;
use batchwright::accumulator::framed::{Batcher, Limits, Lines};
use batchwright::pool::BufferPool;
use batchwright::{Error, ErrorKind, Now, Record};

use crate::framed_rig::limits;
use crate::rig::*;

on_all!([
    a_result_goes_with_its_last_reader_and_never_inside_an_append,
    no_result_outlives_its_batcher,
    an_error_whose_drop_appends_or_panics_stops_nothing,
    a_panic_whose_payload_panics_stays_in_its_callback,
]);

fn a_result_goes_with_its_last_reader_and_never_inside_an_append<A: Accumulator>() {
    let (batcher, mut drainer) =
        Batcher::<_, Arc<()>>::over::<A>(Lines, limits(MIB, 1), BufferPool::new(MIB));
    let (mut writer, result) = (batcher.writer("s").unwrap(), Arc::new(()));
    let alive = || Arc::strong_count(&result) - 1;
    let delivery = writer.try_append("read").unwrap().delivery();
    drainer
        .take_ready(Instant::now())
        .unwrap()
        .complete(result.clone());
    writer.try_append("unread").unwrap();
    assert_eq!(alive(), 1);
    drop(delivery);
    assert_eq!(alive(), 0);

    // The writer could still ask for this one, until its next append.
    drainer
        .take_ready(Instant::now())
        .unwrap()
        .complete(result.clone());
    writer.try_append("next").unwrap();
    assert_eq!(alive(), 1);
    drainer
        .take_ready(Instant::now())
        .unwrap()
        .complete(result.clone());
    assert_eq!(alive(), 1);
    drop(writer);
    assert_eq!(alive(), 0);
}

fn no_result_outlives_its_batcher<A: Accumulator>() {
    let limits = Limits {
        batch_items: 30,
        ..limits(MIB, 1)
    };
    let result = Arc::new(());
    for drainer_goes_first in [false, true] {
        let (batcher, mut drainer) = Batcher::over::<A>(Lines, limits, BufferPool::new(MIB));
        let mut writers = ["a", "b", "c"].map(|stream| batcher.writer(stream).unwrap());
        for turn in 0..1000 {
            (0..30).for_each(|_| drop(writers[turn % 3].try_append([0; 20]).unwrap().delivery()));
            let batch = drainer.take_ready(Instant::now()).unwrap();
            batch.complete_each(|_| result.clone());
            assert!(Arc::strong_count(&result) <= 1 + 3 * 30);
        }
        match drainer_goes_first {
            true => drop((drainer, writers)),
            false => drop((writers, drainer)),
        }
        assert_eq!(Arc::strong_count(&result), 1);
    }
}

/// An error that runs code as it is dropped.
struct OnDrop(Box<dyn Fn() + Send + Sync>);

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0();
    }
}

impl fmt::Debug for OnDrop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a user's error")
    }
}

impl fmt::Display for OnDrop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl std::error::Error for OnDrop {}

fn an_error_whose_drop_appends_or_panics_stops_nothing<A: Accumulator>() {
    let (mut rig, dropped) = (Rig::<A>::new(1), Arc::new(AtomicUsize::new(0)));
    for round in 0..10 {
        rig.put(0, "fails");
        let (accumulator, count) = (rig.accumulator.clone(), dropped.clone());
        let source = OnDrop(Box::new(move || {
            count.fetch_add(1, Ordering::Relaxed);
            drop(accumulator.try_append(TOPIC, 0, &Record::new("from a drop"), &Now::read()));
            std::panic::resume_unwind(Box::new(()));
        }));
        let mut batches = rig.flushed();
        // The writer's own is the first in every design.
        (batches.remove(0)).fail(Error::new(ErrorKind::Broker, "refused").with_source(source));
        assert_eq!(dropped.load(Ordering::Relaxed), round);
    }
    let pool = rig.pool.clone();
    drop(rig);
    assert_eq!(
        (dropped.load(Ordering::Relaxed), pool.stats().in_use),
        (10, 0)
    );
}

fn a_panic_whose_payload_panics_stays_in_its_callback<A: Accumulator>() {
    let mut rig = Rig::<A>::new(1);
    let payload = OnDrop(Box::new(|| std::panic::resume_unwind(Box::new(()))));
    (rig.send(0, "x")).on_result(|_| std::panic::resume_unwind(Box::new(payload)));
    let (next, mut flush) = (rig.send(0, "y"), rig.accumulator.flush());
    acknowledge(rig.ready());
    assert_eq!(offset_of(&next), Some(1));
    Task::new().finish(&mut flush);
}
