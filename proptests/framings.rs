//! Whatever a framing does, a batch holds what it wrote and nothing else.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use batchwright::accumulator::framed::{Batcher, Envelope, Frame, Framing, Limits, Room};
use batchwright::accumulator::{self, Accumulator, Refusal};
use batchwright::pool::BufferPool;
use proptest::prelude::*;
use proptest::test_runner::TestCaseResult;

/// It keeps a different room each time that it is asked, writes what it likes, and panics in
/// every other `wrap`.
#[derive(Debug)]
struct Unruly {
    rooms: Vec<(usize, usize)>,
    asked: AtomicUsize,
    wraps: AtomicUsize,
    wrapping: (usize, usize),
}

/// An item's first byte is its length in `before`, or an order to panic or refuse.
const PANIC: u8 = 0;
const REFUSE: u8 = 1;

impl Framing for Unruly {
    const SEPARATOR: &[u8] = b"||";

    fn frame(&self, item: &[u8], frame: &mut Frame) -> Result<(), Refusal> {
        frame.before.resize(item[0].into(), b'<');
        frame.after.push(b'>');
        frame.omits_item = item[0].is_multiple_of(3);
        match item[0] {
            // Without the hook, which would print.
            PANIC => resume_unwind(Box::new(())),
            REFUSE => Err("no".into()),
            _ => Ok(()),
        }
    }

    fn room(&self, _: &str) -> Room {
        let turn = self.asked.fetch_add(1, Ordering::Relaxed);
        let (header, trailer) = self.rooms[turn % self.rooms.len()];
        Room { header, trailer }
    }

    fn wrap(&self, batch: &mut Envelope<'_>) {
        batch.header.resize(self.wrapping.0, b'[');
        if self.wraps.fetch_add(1, Ordering::Relaxed).is_multiple_of(2) {
            resume_unwind(Box::new(()));
        }
        batch.trailer.resize(self.wrapping.1, b']');
    }
}

#[derive(Debug)]
struct Case {
    framing: Unruly,
    limits: Limits,
    /// Each item, and whether a new writer appends it.
    items: Vec<(Vec<u8>, bool)>,
}

fn cases() -> impl Strategy<Value = Case> {
    let size = || prop_oneof![8 => 0..40usize, 1 => 0..700usize];
    let room = prop_oneof![20 => size(), 1 => Just(usize::MAX)];
    let item = (0..12u8, size()).prop_map(|(first, len)| [vec![first], vec![b'i'; len]].concat());
    let items = prop::collection::vec((item, prop::bool::weighted(0.2)), 0..60);
    let rooms = prop::collection::vec((room.clone(), room), 1..4);
    (rooms, (size(), size()), (0..600usize, 1..12u32), items).prop_map(
        |(rooms, wrapping, (batch_bytes, batch_items), items)| Case {
            framing: Unruly {
                rooms,
                asked: AtomicUsize::new(0),
                wraps: AtomicUsize::new(0),
                wrapping,
            },
            limits: Limits {
                batch_bytes,
                batch_items,
                linger: Duration::from_secs(3600),
                ..Limits::default()
            },
            items,
        },
    )
}

fn holds_only_what_was_written<A: Accumulator>(case: Case) -> TestCaseResult {
    let (pool, (header, trailer)) = (BufferPool::new(1 << 20), case.framing.wrapping);
    let is_truthful = (case.framing.rooms.iter()).all(|room| room.0 >= header && room.1 >= trailer)
        && case.framing.rooms.len() == 1;
    let (batcher, mut drainer) = Batcher::over::<A>(case.framing, case.limits, pool.clone());
    let (mut writer, mut accepted) = (None, std::collections::VecDeque::new());
    // Batches leave as they fill, so that later ones get their used buffers.
    for step in case.items.iter().map(Some).chain([None]) {
        if let Some((item, is_new_writer)) = step {
            if *is_new_writer || writer.is_none() {
                // Dropped first, so that a lane's successor carries on in its batch.
                drop(writer.take());
                writer = batcher.writer("s").ok();
            }
            let Some(writer) = &mut writer else { continue };
            if let Ok(true) = catch_unwind(AssertUnwindSafe(|| writer.try_append(item).is_ok())) {
                prop_assert!(item[0] > REFUSE);
                let kept = if item[0].is_multiple_of(3) {
                    &[][..]
                } else {
                    item
                };
                accepted.push_back([&vec![b'<'; item[0].into()], kept, b">"].concat());
            }
        } else {
            batcher.close();
        }
        while let Some(mut batch) = drainer.take_ready(Instant::now()) {
            prop_assert!(catch_unwind(AssertUnwindSafe(|| batch.bytes())).is_err());
            let body =
                Vec::from_iter(accepted.drain(..batch.item_count() as usize)).join(&b"||"[..]);
            prop_assert_eq!(
                batch.bytes(),
                [vec![b'['; header], body, vec![b']'; trailer]].concat()
            );
            prop_assert!(batch.item_count() <= case.limits.batch_items);
            prop_assert!(batch.bytes().len() <= case.limits.batch_bytes || !is_truthful);
            batch.complete(());
        }
    }
    prop_assert!(accepted.is_empty() && drainer.is_finished());
    prop_assert_eq!(pool.stats().in_use, 0);
    Ok(())
}

macro_rules! designs {
    ($($(#[$doc:meta])* pub struct $name:ident($module:ident::$queue:ident, $order:ident);)*) => {
        proptest! {
            #![proptest_config(crate::seeded(1000))]

            $(#[test]
            fn $module(case in cases()) {
                holds_only_what_was_written::<accumulator::$name>(case)?;
            })*
        }
    };
}

include!("../src/accumulator/designs/list.rs");
