//! One real thread is held in the middle of an append, to see who else must wait.
//!
//! The shipped files are compiled over the shipped `src/sync/`, but for a `Shadow` that can
//! pause. It is touched just before a record is copied: between claim and commit in a shared
//! batch, and under the partition's lock in the segmented one. The clock can be replaced too.

mod clocks;
#[path = "../../loom-tests/mount.rs"]
mod mount;
mod overtaking;
mod sync;

pub use mount::*;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake, Waker};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use accumulator::{
    Accumulator, CasAccumulator, Drainer, LaneAccumulator, SegmentedAccumulator, Settings, Writer,
};
use error::ErrorKind;
use pool::{BOOKKEEPING, BufferPool};
use record::Record;
use time::Now;

const BATCH: usize = 256;
const BUDGET: usize = 100 * (BATCH + BOOKKEEPING);

/// Partition 0 holds "first", and a thread is held while appending "paused" after it.
struct Scene<A: Accumulator> {
    /// Dropped before the drainer, which waits for the held thread.
    resume: mpsc::Sender<()>,
    accumulator: A,
    drainer: Drainer<A>,
    writer: Writer<A>,
    /// Whether its append said that it made a batch ready.
    paused: JoinHandle<bool>,
}

/// How the held thread got into a shared batch.
#[derive(Clone, Copy)]
enum Way {
    /// It has never appended.
    Newcomer,
    /// On the steady path.
    Regular,
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn send<A: Accumulator>(writer: &mut Writer<A>, partition: u32, value: &str) -> error::Result<()> {
    let appended = writer.try_append(partition, &Record::new(value), &Now::read());
    appended.map(drop)
}

impl<A: Accumulator> Scene<A> {
    fn new(way: Way) -> Self {
        let settings = Settings {
            batch_size: BATCH,
            linger: Duration::ZERO,
            ..Settings::default()
        };
        let (accumulator, mut drainer) = A::new(settings, BufferPool::new(BUDGET));
        let mut writer = accumulator.add_topic("events", 2).unwrap();
        // Twice in one batch, which makes it a regular.
        (0..2).for_each(|_| send(&mut writer, 0, "earlier").unwrap());
        drop(drainer.take_ready(Instant::now()));
        send(&mut writer, 0, "first").unwrap();
        let ((arrive, arrived), (resume, resumed)) = (mpsc::channel(), mpsc::channel());
        let fresh = writer.clone();
        let (mut own, writer) = match way {
            Way::Newcomer => (fresh, writer),
            Way::Regular => (writer, fresh),
        };
        let paused = thread::spawn(move || {
            sync::before_each_touch(move || {
                arrive.send(()).unwrap();
                // A failing test drops the sender, which must free this thread too.
                let _ = resumed.recv();
                false
            });
            let appended = own.try_append(0, &Record::new("paused"), &Now::read());
            appended.unwrap().filled_batch()
        });
        arrived.recv().unwrap();
        Self {
            accumulator,
            drainer,
            writer,
            resume,
            paused,
        }
    }

    /// Lets the held thread go, and returns the values in partition 0.
    fn finish(mut self, others: Vec<JoinHandle<()>>) -> Vec<String> {
        self.resume.send(()).unwrap();
        self.paused.join().unwrap();
        others.into_iter().for_each(|thread| thread.join().unwrap());
        self.accumulator.close();
        let mut values = Vec::new();
        while let Some(batch) = self.drainer.next_batch() {
            if batch.partition().index() == 0 {
                let records = batch.records().unwrap();
                let text = |value: &[u8]| String::from_utf8(value.into()).unwrap();
                values.extend(records.iter().map(|record| text(record.value.unwrap())));
            }
        }
        assert_eq!(self.accumulator.pool().stats().in_use, 0);
        values
    }
}

#[test]
fn writers_pass_a_paused_one_while_the_pool_lasts() {
    others_pass(Scene::<CasAccumulator>::new(Way::Newcomer));
    others_pass(Scene::<CasAccumulator>::new(Way::Regular));
    others_pass(Scene::<LaneAccumulator>::new(Way::Regular));
}

#[test]
fn the_last_writer_out_of_a_sealed_batch_wakes_the_drainer_and_says_so() {
    the_last_one_out(Scene::<CasAccumulator>::new(Way::Newcomer));
    the_last_one_out(Scene::<CasAccumulator>::new(Way::Regular));
    the_last_one_out(Scene::<LaneAccumulator>::new(Way::Regular));
}

fn the_last_one_out<A: Accumulator>(mut scene: Scene<A>) {
    let now = Instant::now();
    assert!(scene.drainer.take_ready(now).is_none());
    assert!(scene.drainer.next_deadline(now).unwrap() <= now + Duration::from_millis(1));
    let woken = Arc::new(Woken::default());
    let waker = Waker::from(woken.clone());
    while (scene.drainer.poll_changed(&mut Context::from_waker(&waker))).is_ready() {}
    scene.resume.send(()).unwrap();
    assert!(scene.paused.join().unwrap() && woken.0.load(Ordering::Relaxed));
    assert_eq!(scene.drainer.take_ready(now).unwrap().record_count(), 2);
    assert_eq!(scene.drainer.next_deadline(now), None);
}

fn others_pass<A: Accumulator>(mut scene: Scene<A>) {
    // Or the others' lanes could leave before the one that is held.
    scene.writer.order_lanes();
    let others = ["a", "b", "c"].map(|name| {
        let mut writer = scene.writer.clone();
        thread::spawn(move || {
            let mut sent = Vec::new();
            loop {
                let value = format!("{name}{}", sent.len());
                match send(&mut writer, 0, &value) {
                    Ok(()) => sent.push(value),
                    Err(error) => break assert_eq!(error.kind(), ErrorKind::PoolFull),
                }
            }
            (name, sent)
        })
    });
    let sent = others.map(|thread| thread.join().unwrap());
    let batches = scene.accumulator.pool().stats().in_use / (BATCH + BOOKKEEPING);
    assert!(batches >= 75, "only {batches} batches were opened");

    // Its own partition's delivery waits for it; no other does.
    send(&mut scene.writer, 1, "elsewhere").unwrap();
    let ready = std::iter::from_fn(|| scene.drainer.take_ready(Instant::now()));
    assert!(ready.map(|batch| batch.partition().index()).eq([1]));

    let values = scene.finish(Vec::new());
    assert_eq!(values[..2], ["first", "paused"]);
    for (name, sent) in sent {
        assert!(values.iter().filter(|v| v.starts_with(name)).eq(&sent));
    }
}

#[test]
fn segmented_writers_of_the_same_partition_wait_for_a_paused_one() {
    let mut scene = Scene::<SegmentedAccumulator>::new(Way::Newcomer);
    let (mut writer, (done, is_done)) = (scene.writer.clone(), mpsc::channel());
    let other = thread::spawn(move || {
        send(&mut writer, 0, "blocked").unwrap();
        done.send(()).unwrap();
    });
    send(&mut scene.writer, 1, "elsewhere").unwrap();
    assert!(is_done.recv_timeout(Duration::from_millis(200)).is_err());
    assert_eq!(scene.finish(vec![other]), ["first", "paused", "blocked"]);
}
