//! Whatever threads append by turns, a merged batch has the very bytes that one thread would write.

use std::thread;
use std::time::Duration;

use batchwright::accumulator::{Accumulator, MergeAccumulator, Receipt, Settings};
use batchwright::pool::BufferPool;
use batchwright::record::Stamp;
use batchwright::{Now, Record};
use proptest::prelude::*;

use crate::encoding::{build, inputs, with_records};

/// Runs `work` on this thread, or on one that has that many others alive beside it.
fn on_thread(depth: u8, work: &mut (impl FnMut(bool) + Send)) {
    work(depth == 0);
    if depth > 0 {
        thread::scope(|scope| _ = scope.spawn(|| on_thread(depth - 1, work)));
    }
}

/// Each turn is a thread, and the length of a run.
fn check(records: &[Record<'_>], turns: &[(u8, usize)], batch_size: usize) {
    let settings = Settings {
        batch_size,
        min_batch_size: batch_size,
        linger: Duration::from_secs(3600),
        ..Settings::default()
    };
    let (accumulator, mut drainer) = MergeAccumulator::new(settings, BufferPool::new(64 << 20));
    let (mut writer, now) = (accumulator.add_topic("t", 1).unwrap(), Now::read());
    on_thread(1, &mut |_| {
        (0..40).for_each(|_| _ = writer.try_append(0, &Record::new(""), &now).unwrap());
    });
    drop(drainer.take(&writer.partitions()[0]));

    // The first record is one that any stage has room for.
    let mut sent = vec![Record::new("").timestamp(1_700_000_000_000)];
    let first = writer.try_append(0, &sent[0], &now).unwrap();
    let mut accepted = vec![(first.receipt(), first.delivery())];
    let mut supply = records.iter().cycle();
    for &(depth, len) in turns {
        let run = Vec::from_iter(supply.by_ref().take(len).copied());
        // Each thread on the way appends one record, and so takes a seat of its own.
        on_thread(depth, &mut |is_last| {
            let run = if is_last { &run } else { &run[..1] };
            let appended = writer.try_append_run(0, run, &now).unwrap();
            let first = appended.receipt();
            let receipts = (first.index..).map(|index| Receipt { index, ..first });
            accepted.extend(receipts.zip(appended.deliveries()));
            sent.extend(&run[..appended.count()]);
        });
    }
    assert_eq!(accumulator.queued_records(), sent.len() as u64);

    drop(accumulator.flush());
    let mut offset = 0;
    while let Some(mut batch) = drainer.take_ready(now.instant) {
        let range = offset..offset + batch.record_count() as usize;
        let expected = build(&sent[range.clone()], batch.size(), Stamp::NONE);
        assert_eq!(expected, (range.len(), Some(batch.stamp(Stamp::NONE))));
        assert!(batch.size() <= batch_size || range.len() == 1);
        let receipts = accepted[range.clone()]
            .iter()
            .map(|(it, _)| (it.batch, it.index));
        assert!(receipts.eq(batch.receipt_indexes().map(|index| (batch.number(), index))));
        batch.complete(Some(offset as i64), None);
        offset = range.end;
    }
    assert_eq!(offset, sent.len());
    assert_eq!(accepted[0].0.index != 0, MergeAccumulator::uses_clock());
    for ((_, delivery), offset) in accepted.into_iter().zip(0..) {
        assert_eq!(delivery.wait().unwrap().offset(), Some(offset));
    }
    assert_eq!(accumulator.pool().stats().in_use, 0);
}

proptest! {
    #![proptest_config(crate::seeded(64))]

    #[test]
    fn a_merged_batch_is_canonical_and_its_results_reach_their_records(
        inputs in prop_oneof![inputs(70), inputs(8200)],
        has_one_timestamp: bool,
        turns in prop::collection::vec((0..3u8, prop_oneof![4 => 1..2usize, 1 => 2..200usize]), 1..80),
        batch_size in prop_oneof![1000..5000usize, 250_000..400_000usize],
    ) {
        with_records(&inputs, |records| {
            let retimed = |record: &Record<'_>| match has_one_timestamp {
                true => Some(1_700_000_000_000),
                false => record.timestamp,
            };
            let records = records.iter().map(|it| Record { timestamp: retimed(it), ..*it });
            check(&Vec::from_iter(records), &turns, batch_size);
        });
    }
}
