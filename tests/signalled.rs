//! A signal holds a real thread at a random instruction, to see whether anyone else must wait.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use batchwright::accumulator::{Accumulator, CasAccumulator, Settings, Writer};
use batchwright::pool::BufferPool;
use batchwright::{Now, Record};

/// Only a thread that waits for the held one takes this long.
const PATIENCE: Duration = Duration::from_secs(30);
const PAUSES: usize = 3000;
/// On a busy machine each pause takes several time slices.
const TIME_FOR_PAUSES: Duration = Duration::from_secs(15);
const FEWEST_PAUSES: usize = 200;

const RUNNING: u8 = 0;
const HELD: u8 = 1;
const RELEASED: u8 = 2;
const OUT_OF_PATIENCE: u8 = 3;

static STATE: AtomicU8 = AtomicU8::new(RUNNING);

/// It calls only what a handler may: the clock, a sleep and atomics.
extern "C" fn hold(_signal: i32) {
    let start = Instant::now();
    STATE.store(HELD, Ordering::SeqCst);
    while STATE.load(Ordering::SeqCst) == HELD && start.elapsed() < PATIENCE {
        thread::sleep(Duration::from_micros(20));
    }
    let next = if STATE.load(Ordering::SeqCst) == HELD {
        OUT_OF_PATIENCE
    } else {
        RUNNING
    };
    STATE.store(next, Ordering::SeqCst);
}

fn wait_for(state: u8) {
    while STATE.load(Ordering::SeqCst) != state {
        thread::sleep(Duration::from_micros(20));
    }
}

/// Runs `step` over and over on a thread of its own, and `meanwhile` each time that thread is held.
fn while_held(mut step: impl FnMut() + Send + 'static, mut meanwhile: impl FnMut()) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock().unwrap();
    // SAFETY: the handler is safe to run at any instruction.
    unsafe { libc::signal(libc::SIGUSR1, hold as *const () as libc::sighandler_t) };
    let (is_done, is_warm) = (
        Arc::new(AtomicBool::new(false)),
        Arc::new(AtomicBool::new(false)),
    );
    let (stop, warm) = (is_done.clone(), is_warm.clone());
    let held = thread::spawn(move || {
        (0..2000).for_each(|_| step());
        warm.store(true, Ordering::SeqCst);
        while !stop.load(Ordering::Relaxed) {
            step();
        }
    });
    while !is_warm.load(Ordering::SeqCst) {
        meanwhile();
    }
    let (start, mut random) = (Instant::now(), fastrand::Rng::with_seed(1));
    for pause in
        (0..PAUSES).take_while(|done| *done < FEWEST_PAUSES || start.elapsed() < TIME_FOR_PAUSES)
    {
        thread::sleep(Duration::from_micros(random.u64(..100)));
        // SAFETY: the thread has not been joined.
        let failure = unsafe { libc::pthread_kill(held.as_pthread_t(), libc::SIGUSR1) };
        assert_eq!(failure, 0);
        wait_for(HELD);
        meanwhile();
        assert_eq!(
            STATE.swap(RELEASED, Ordering::SeqCst),
            HELD,
            "pause {pause} held another thread up"
        );
        wait_for(RUNNING);
    }
    is_done.store(true, Ordering::Relaxed);
    held.join().unwrap();
}

/// Runs `test` with a writer for each of two topics, beside a drainer that acknowledges every batch.
fn with_drainer(budget: usize, delay: Duration, test: impl FnOnce([Writer<CasAccumulator>; 2])) {
    let settings = Settings {
        batch_size: 1024,
        linger: Duration::ZERO,
        ..Settings::default()
    };
    let (accumulator, mut drainer) = CasAccumulator::new(settings, BufferPool::new(budget));
    let drainer = thread::spawn(move || {
        while let Some(batch) = drainer.next_batch() {
            thread::sleep(delay);
            batch.complete(Some(0), None);
        }
    });
    test(["held", "other"].map(|topic| accumulator.add_topic(topic, 1).unwrap()));
    accumulator.close();
    drainer.join().unwrap();
}

#[test]
fn a_held_writer_holds_up_no_other_partitions_append_or_delivery() {
    with_drainer(256 << 10, Duration::ZERO, |[mut held, mut other]| {
        let (value, mut random) = ([b'v'; 900], fastrand::Rng::with_seed(2));
        let step = move || {
            let run = [Record::new(&value[..random.usize(..value.len())]); 3];
            // It is refused whenever the drainer is behind.
            let _ = held.try_append_run(0, &run[..random.usize(1..=3)], &Now::read());
        };
        while_held(step, || {
            let appended = other.try_append(0, &Record::new("elsewhere"), &Now::read());
            appended.unwrap().delivery().wait().unwrap();
        });
    });
}

/// The held thread keeps the pool full, and is always taking or leaving its place in the lines.
#[test]
fn a_try_append_waits_for_no_held_thread_when_the_pool_is_full() {
    with_drainer(
        64 << 10,
        Duration::from_micros(50),
        |[mut held, mut other]| {
            let (value, mut same, mut outcomes) = ([b'v'; 20_000], held.clone(), [0; 2]);
            let step =
                move || drop(held.append(0, &Record::new(&value), &Now::read(), Duration::ZERO));
            while_held(step, || {
                for writer in [&mut other, &mut same] {
                    for len in [10, value.len()] {
                        let tried = writer.try_append(0, &Record::new(&value[..len]), &Now::read());
                        outcomes[usize::from(tried.is_ok())] += 1;
                    }
                }
            });
            assert!(outcomes.iter().all(|count| *count > 0), "{outcomes:?}");
        },
    );
}
