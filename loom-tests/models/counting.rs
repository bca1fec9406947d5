//! Reference counts, and the reuse of what they guard. A use after the last reference is a data race.
#![allow(unsafe_code)]

use loom::sync::atomic::{AtomicBool, Ordering};
use loom::thread;

use super::world::*;
use crate::accumulator::Accumulator;
use crate::pool::{BufferPool, SharedBuffer};
use crate::sync::counted::{AtomicCounted, Counted, Expected, Recycled, Spares, Unique};
use crate::sync::{self, Arc};

on_all!([
    a_stale_writer_against_the_reuse_of_its_header,
    a_delivery_against_its_batchs_end
]);

/// The `Arc` shows whether it has been dropped.
struct Value(
    u8,
    #[expect(dead_code, reason = "only its drop matters")] Arc<()>,
);

type SpareValues = Spares<Value>;

sync::declare_per_thread!(mod spares: SpareValues);

// SAFETY: each thread has its own.
unsafe impl Recycled for Value {
    fn own_spares() -> Option<(&'static Spares<Self>, usize)> {
        Some((spares::own()?, 1))
    }

    fn spares_of(thread: usize) -> Option<&'static Spares<Self>> {
        spares::get(thread)
    }
}

/// Every second borrower refills it.
type Slot = AtomicCounted<Value, 3>;

fn value(number: u8, alive: &Arc<()>) -> Unique<Value> {
    Unique::new(|| Value(number, alive.clone()))
}

fn holding(number: u8, alive: &Arc<()>) -> (Arc<Slot>, Counted<Value>) {
    let slot = Arc::new(Slot::vacant(0));
    let held = slot.replace(Expected::vacant(0), value(number, alive)).ok();
    (slot, held.unwrap())
}

fn number_in(slot: &Slot) -> Result<u8, u64> {
    slot.load_unless(None).unwrap().map(|value| value.0)
}

#[test]
fn the_last_reference_on_either_thread_against_reuse() {
    check_with(COUNTS, 3, || {
        let alive = Arc::new(());
        let [own, others] = value(1, &alive).share();
        let other = thread::spawn(move || others.clone().0);
        assert_eq!(own.0, 1);
        drop(own);
        drop(value(2, &alive));
        assert_eq!((other.join().unwrap(), Arc::strong_count(&alive)), (1, 1));
    });
}

#[test]
fn borrowers_and_a_refill_against_a_replacement() {
    check_with(COUNTS, 3, || {
        let alive = Arc::new(());
        let (slot, first) = holding(1, &alive);
        let (expected, shared) = (Expected::value(&first), slot.clone());
        drop(first);
        let borrower = thread::spawn(move || [(); 2].map(|()| number_in(&shared).unwrap()));
        assert!(slot.replace(expected, value(2, &alive)).is_ok());
        assert!(borrower.join().unwrap().is_sorted());
        assert_eq!(Arc::strong_count(&alive), 2);
        drop(slot);
        assert_eq!(Arc::strong_count(&alive), 1);
    });
}

#[test]
fn two_refills_against_each_other() {
    check_with(COUNTS, 3, || {
        let alive = Arc::new(());
        let (slot, first) = holding(1, &alive);
        let shared = slot.clone();
        let borrow_twice = |slot: &Slot| assert_eq!([(); 2].map(|()| number_in(slot)), [Ok(1); 2]);
        let other = thread::spawn(move || borrow_twice(&shared));
        borrow_twice(&slot);
        other.join().unwrap();
        drop(slot);
        assert_eq!(Arc::strong_count(&alive), 2);
        drop(first);
        assert_eq!(Arc::strong_count(&alive), 1);
    });
}

/// As the next opener must find the last batch sealed.
#[test]
fn a_vacancy_shows_what_came_before_it() {
    check_with(COUNTS, 3, || {
        let (slot, first) = holding(1, &Arc::new(()));
        let is_sealed = Arc::new(AtomicBool::new(false));
        let (shared, seen) = (slot.clone(), is_sealed.clone());
        let opener = thread::spawn(move || {
            assert!(number_in(&shared) == Ok(1) || seen.load(Ordering::Relaxed));
        });
        is_sealed.store(true, Ordering::Relaxed);
        assert!(slot.vacate(Expected::value(&first), 7));
        opener.join().unwrap();
    });
}

#[test]
fn a_sockets_bytes_against_their_rewriting_and_their_return() {
    check_with(COUNTS | POOL, 3, || {
        let pool = BufferPool::new(BUFFER);
        let mut own = SharedBuffer::new(pool.try_take(BUFFER).unwrap());
        let sockets = own.share();
        let socket = thread::spawn(move || sockets.get().shadow().touch(0..1));
        own.bytes_mut();
        drop(own);
        socket.join().unwrap();
        assert_all_returned(&pool);
    });
}

#[test]
fn two_sharers_let_go_at_once() {
    check_with(COUNTS | POOL, 3, || {
        let pool = BufferPool::new(BUFFER);
        let own = SharedBuffer::new(pool.try_take(BUFFER).unwrap());
        let others = own.share();
        let other = thread::spawn(move || others.get().shadow().touch(0..1));
        own.get().shadow().touch(BUFFER - 1..BUFFER);
        drop(own);
        other.join().unwrap();
        assert_all_returned(&pool);
    });
}

/// The header may go to another partition as soon as the writer lets go of it.
fn a_stale_writer_against_the_reuse_of_its_header<A: Accumulator>() {
    check_with(COUNTS, 2, || {
        let mut world = World::<A>::with(3, 2, 16);
        world.put("ab");
        let partition = world.writer.partitions().remove(0);
        let stale = world.spawn_with_cache(|writer, now| put(writer, 0, "c", now));
        let mut batches = Vec::from_iter(world.drainer.take(&partition).map(deliver));
        put(&mut world.writer, 1, "x", world.now);
        stale.join().unwrap();
        batches.extend(world.rest());
        assert_interleaves(&batches, &["abc", "x"]);
    });
}

/// The writer asks for its result only after the append, when the batch may be over.
fn a_delivery_against_its_batchs_end<A: Accumulator>() {
    check_with(COUNTS, 2, || {
        let mut world = World::<A>::new(1);
        let writer = world.spawn(|writer, now| send(writer, 0, "a", now).unwrap().wait());
        drop(world.next_batch());
        assert!(writer.join().unwrap().is_err());
    });
}
