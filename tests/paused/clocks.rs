//! The merging design under clocks that go wrong.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use crate::accumulator::{Accumulator, MergeAccumulator, Settings};
use crate::pool::BufferPool;
use crate::record::Record;
use crate::sync::clock::{self, Clock};
use crate::time::Now;

/// What a clock shows at its nth reading.
type Face = fn(u64) -> u64;

const SOUND: Face = |nth| 10 * nth;
const FAULTY: [(&str, Face); 6] = [
    ("stopped", |_| 7),
    ("stopped at its end", |_| u64::MAX),
    ("coarse", |nth| nth / 5 * 1000),
    ("coarse, and hiding its ties", |nth| {
        nth / 5 * 1000 + nth % 5
    }),
    ("running backward", |nth| u64::MAX / 2 - 10 * nth),
    ("stepping back", |nth| 10 * (nth % 101)),
];
const RECORDS: u32 = 600;

fn clock_with(face: Face) -> Clock {
    let readings: &AtomicU64 = Box::leak(Box::default());
    Box::leak(Box::new(move || {
        face(readings.fetch_add(1, Ordering::Relaxed))
    }))
}

/// Two threads send the numbers by turns. Returns them as they came out, and whether any was merged.
fn by_turns(when_tested: Face, afterwards: Face) -> (Vec<u32>, bool) {
    let settings = Settings {
        batch_size: 8192,
        min_batch_size: 8192,
        linger: Duration::from_secs(3600),
        ..Settings::default()
    };
    clock::inject(clock_with(when_tested));
    let (accumulator, mut drainer) = MergeAccumulator::new(settings, BufferPool::new(1 << 20));
    let (mut writer, now) = (accumulator.add_topic("t", 1).unwrap(), Now::read());
    let later = clock_with(afterwards);
    let mut send = |number: u32| {
        clock::inject(later);
        let value = [number.to_le_bytes(); 10];
        let appended = writer.try_append(0, &Record::new(value.as_flattened()), &now);
        appended.unwrap().delivery()
    };
    let deliveries = Vec::from_iter((0..RECORDS).map(|number| match number % 2 {
        0 => send(number),
        _ => thread::scope(|scope| scope.spawn(|| send(number)).join().unwrap()),
    }));
    accumulator.close();
    let (mut found, mut was_merged) = (Vec::new(), false);
    while let Some(batch) = drainer.next_batch() {
        was_merged |= batch.receipt_indexes().ne(0..batch.record_count());
        let base_offset = found.len() as i64;
        for record in batch.records().unwrap().iter() {
            found.push(u32::from_le_bytes(
                *record.value.unwrap().first_chunk().unwrap(),
            ));
        }
        batch.complete(Some(base_offset), None);
    }
    assert_eq!(found.len(), RECORDS as usize);
    for (delivery, number) in deliveries.into_iter().zip(0..) {
        let offset = delivery.wait().unwrap().offset().unwrap();
        assert_eq!(found[offset as usize], number);
    }
    (found, was_merged)
}

#[test]
fn a_sound_clock_is_used_and_keeps_order() {
    assert_eq!(by_turns(SOUND, SOUND), (Vec::from_iter(0..RECORDS), true));
}

#[test]
fn a_faulty_clock_is_not_used() {
    for (name, face) in FAULTY {
        let in_order_with_no_merge = (Vec::from_iter(0..RECORDS), false);
        assert_eq!(by_turns(face, face), in_order_with_no_merge, "{name}");
    }
}

/// `by_turns` checks that each record came out once, at the offset that its result gives.
#[test]
fn a_clock_that_goes_wrong_later_costs_no_record_and_no_result() {
    for (name, face) in FAULTY {
        assert!(by_turns(SOUND, face).1, "{name}");
    }
}
