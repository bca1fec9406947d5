//! Each refusal is typed, names its cause, and leaves nothing behind.

use std::time::Duration;

use batchwright::accumulator::{Accumulator, Settings};
use batchwright::{ErrorKind, Header, Record};

use crate::rig::*;

on_all!([
    a_record_too_large_names_the_limit_without_waiting,
    the_largest_record_allowed_is_accepted,
    headers_that_add_up_to_terabytes_are_refused,
    a_topics_name_is_any_text,
    unknown_topics_and_partitions_are_named,
    an_empty_run_and_a_clock_before_1970_are_refused,
    a_full_pool_names_its_settings,
    extreme_settings_work,
]);

fn assert_untouched<A: Accumulator>(rig: &mut Rig<A>) {
    assert_eq!(rig.accumulator.queued_records(), 0);
    assert_eq!(rig.pool.stats().in_use, 0);
    assert!(rig.flushed().is_empty());
}

fn a_record_too_large_names_the_limit_without_waiting<A: Accumulator>() {
    for (budget, setting) in [(32 * MIB, "max.request.size"), (4096, "buffer.memory")] {
        let mut rig = Rig::<A>::with(long_linger(), budget, 1);
        let value = vec![0; MIB];
        let record = Record::new(&value);
        let refused = rig.writer.append(0, &record, &rig.now, Duration::MAX);
        assert_error(refused, ErrorKind::RecordTooLarge, setting);
        assert_untouched(&mut rig);
    }
}

fn the_largest_record_allowed_is_accepted<A: Accumulator>() {
    // A budget that is no size class, taken whole. The header and the record's framing are 70 bytes.
    let mut rig = Rig::<A>::with(long_linger(), 5001, 1);
    let refused = rig.try_send(0, [0; 5001 - 69]);
    assert_error(refused, ErrorKind::RecordTooLarge, "5002 bytes");
    for _ in 0..2 {
        rig.put(0, [0; 5001 - 70]);
        assert_eq!(rig.only_batch().size(), 5001);
    }
}

fn headers_that_add_up_to_terabytes_are_refused<A: Accumulator>() {
    let mut rig = Rig::<A>::new(1);
    let value = vec![0; 64 * MIB];
    let headers = vec![Header::new("h", &value); 1 << 16];
    let record = Record::default().headers(&headers);
    let refused = rig.writer.try_append(0, &record, &rig.now);
    assert_error(refused, ErrorKind::RecordTooLarge, "buffer.memory");
    assert_untouched(&mut rig);
}

fn a_topics_name_is_any_text<A: Accumulator>() {
    let rig = Rig::<A>::new(1);
    for name in [
        "",
        "..",
        "user:events",
        "a/b\n",
        "caf\u{e9}",
        &"x".repeat(250),
    ] {
        assert_eq!(rig.accumulator.add_topic(name, 1).unwrap().topic(), name);
    }
}

fn unknown_topics_and_partitions_are_named<A: Accumulator>() {
    let mut rig = Rig::<A>::new(4);
    for partition in [4, u32::MAX] {
        let refused = rig.try_send(partition, "x");
        assert_error(refused, ErrorKind::UnknownPartition, "0 to 3");
    }
    for count in [0, 200_001, u32::MAX] {
        let refused = rig.accumulator.add_topic("other", count);
        assert_error(refused, ErrorKind::UnknownPartition, "1 to 200000");
    }
    let refused = rig.accumulator.writer("other");
    assert_error(refused, ErrorKind::UnknownTopic, "other");
    assert_untouched(&mut rig);
}

fn an_empty_run_and_a_clock_before_1970_are_refused<A: Accumulator>() {
    let mut rig = Rig::<A>::new(1);
    let refused = rig.writer.try_append_run(0, &[], &rig.now);
    assert_error(refused, ErrorKind::InvalidRecord, "at least one");
    rig.now.unix_ms = -5;
    assert_error(rig.try_send(0, "x"), ErrorKind::InvalidRecord, "-5");
    assert_untouched(&mut rig);
}

fn a_full_pool_names_its_settings<A: Accumulator>() {
    let mut rig = Rig::<A>::with(long_linger(), 4096, 1);
    let everything = rig.pool.try_take(4096).unwrap();
    assert_error(
        rig.try_send(0, "x"),
        ErrorKind::PoolFull,
        "the pool's budget",
    );
    for timeout in [Duration::ZERO, Duration::from_millis(5)] {
        let refused = rig.writer.append(0, &Record::new("x"), &rig.now, timeout);
        assert_error(refused, ErrorKind::PoolFull, "the time allowed");
    }
    assert_eq!(rig.pool.stats().waiters, 0);
    drop(everything);
    assert_untouched(&mut rig);
}

fn extreme_settings_work<A: Accumulator>() {
    let largest = Settings {
        max_request_size: usize::MAX,
        batch_size: usize::MAX,
        min_batch_size: usize::MAX,
        linger: Duration::MAX,
        first_keyless_partition: u32::MAX,
    };
    let smallest = Settings {
        batch_size: 0,
        min_batch_size: 0,
        linger: Duration::ZERO,
        ..Settings::default()
    };
    for (settings, budget) in [(largest, MIB), (smallest, 69), (smallest, usize::MAX)] {
        let mut rig = Rig::<A>::with(settings, budget, 3);
        rig.put(None, "x");
        assert_eq!(rig.drainer.pending(rig.now.instant).count(), 1);
        rig.drainer.next_deadline(rig.now.instant);
        assert_eq!(texts(&mut rig.only_batch()), ["x"]);
    }
    let refused = Rig::<A>::with(long_linger(), 0, 1).try_send(0, "");
    assert_error(refused, ErrorKind::RecordTooLarge, "buffer.memory");
}
