//! What goes into a batch, and what an append says about it.

use batchwright::accumulator::{Accumulator, Receipt, Settings};
use batchwright::record::{BatchHeader, Stamp};
use batchwright::{ErrorKind, Header, Record};

use crate::rig::*;

on!(segmented_order: SegmentedAccumulator, [ records_of_all_writers_keep_their_order]);
on!(cas_order: CasAccumulator, [ records_of_all_writers_keep_their_order]);

on_all!([
    a_receipt_names_the_batch_and_the_index,
    an_append_says_when_it_opens_or_fills_a_batch,
    a_run_takes_what_fits_and_gives_the_bytes_of_single_appends,
    a_run_stops_before_a_bad_record,
    only_a_lone_record_passes_the_batch_size,
    null_differs_from_empty_before_and_after_a_split,
    timestamps_come_back_exactly,
    a_recycled_buffer_shows_none_of_its_old_bytes,
    an_idle_writer_sees_new_partitions,
    an_append_by_topic_name_joins_the_open_batch,
]);

fn records_of_all_writers_keep_their_order<A: Accumulator>() {
    let mut rig = Rig::<A>::with(fixed_size(256), MIB, 1);
    let mut writers = [rig.writer.clone(), rig.writer.clone(), rig.writer.clone()];
    let sent: Vec<_> = (0..1000).map(|n| n.to_string()).collect();
    for (n, value) in sent.iter().enumerate() {
        // The third writer appends so rarely that its cached batch is always stale.
        let writer = &mut writers[if n % 97 == 0 { 2 } else { n % 2 }];
        writer.try_append(0, &Record::new(value), &rig.now).unwrap();
    }
    assert_eq!(rig.accumulator.queued_records(), 1000);
    let mut batches = rig.flushed();
    assert!(batches.iter().zip(0..).all(|(b, n)| b.number() == n));
    assert_eq!(batches.iter_mut().flat_map(texts).collect::<Vec<_>>(), sent);
}

fn a_receipt_names_the_batch_and_the_index<A: Accumulator>() {
    let mut rig = Rig::<A>::with(fixed_size(256), MIB, 2);
    let mut receipts = Vec::new();
    for _ in 0..100 {
        let appended = rig.writer.try_append(1, &Record::new("value"), &rig.now);
        receipts.push(appended.unwrap().receipt());
    }
    let mut found = Vec::new();
    for batch in rig.flushed() {
        found.extend(batch.receipt_indexes().map(|index| Receipt {
            partition: batch.partition().index(),
            batch: batch.number(),
            index,
        }));
    }
    assert_eq!(found, receipts);
}

fn an_append_says_when_it_opens_or_fills_a_batch<A: Accumulator>() {
    let mut rig = Rig::<A>::with(fixed_size(256), MIB, 1);
    let edges = [(); 4].map(|()| {
        let appended = rig.writer.try_append(0, &Record::new(&[0; 70]), &rig.now);
        let appended = appended.unwrap();
        (appended.opened_batch(), appended.filled_batch())
    });
    let expected = [(true, false), (false, false), (true, true), (false, false)];
    assert_eq!(edges, expected);
    assert_eq!(rig.ready().len(), 1);
}

fn a_run_takes_what_fits_and_gives_the_bytes_of_single_appends<A: Accumulator>() {
    let mut rig = Rig::<A>::with(fixed_size(2048), MIB, 2);
    let values: Vec<_> = (0..500).map(|n| "x".repeat(n % 23)).collect();
    let records: Vec<_> = values.iter().map(Record::new).collect();
    let (mut rest, mut calls) = (&records[..], 0);
    while !rest.is_empty() {
        let appended = rig.writer.try_append_run(0, rest, &rig.now).unwrap();
        assert_eq!(appended.deliveries().count(), appended.count());
        (rest, calls) = (&rest[appended.count()..], calls + 1);
    }
    for value in &values {
        rig.put(1, value);
    }
    let mut bytes = [Vec::new(), Vec::new()];
    for mut batch in rig.flushed() {
        bytes[batch.partition().index() as usize].push(batch.stamp(Stamp::NONE));
    }
    assert_eq!(bytes[0].len(), calls);
    assert_eq!(bytes[0], bytes[1]);
}

fn a_run_stops_before_a_bad_record<A: Accumulator>() {
    let huge = vec![0; 2 * MIB];
    for (bad, kind) in [
        (Record::new("x").timestamp(-1), ErrorKind::InvalidRecord),
        (Record::new(&huge), ErrorKind::RecordTooLarge),
    ] {
        let mut rig = Rig::<A>::new(1);
        let run = [Record::new("a"), Record::new("b"), bad, Record::new("c")];
        // Once opening a batch, and once joining it.
        for _ in 0..2 {
            let appended = rig.writer.try_append_run(0, &run, &rig.now).unwrap();
            assert_eq!(appended.count(), 2);
            let refused = rig.writer.try_append_run(0, &run[2..], &rig.now);
            assert_error(refused, kind, "record");
        }
        assert_eq!(texts(&mut rig.only_batch()), ["a", "b", "a", "b"]);
    }
}

fn only_a_lone_record_passes_the_batch_size<A: Accumulator>() {
    for batch_size in [0, 1, 61, 68, 100, 1000] {
        let settings = Settings {
            batch_size,
            ..long_linger()
        };
        let mut rig = Rig::<A>::with(settings, 32 * MIB, 1);
        let sent = [0, 5, 5, 5000, 5, 0, 900, 30].map(|len| "x".repeat(len));
        for value in &sent {
            rig.put(0, value);
        }
        let mut batches = rig.flushed();
        for batch in &batches {
            assert!(batch.size() <= batch_size || batch.record_count() == 1);
        }
        assert_eq!(batches.iter_mut().flat_map(texts).collect::<Vec<_>>(), sent);
    }
}

fn null_differs_from_empty_before_and_after_a_split<A: Accumulator>() {
    const FIELDS: [Option<&[u8]>; 3] = [None, Some(b""), Some(b"x")];
    let mut rig = Rig::<A>::new(1);
    let sent: Vec<_> = (0..27)
        .map(|n| [n / 9, n / 3 % 3, n % 3].map(|at| FIELDS[at]))
        .collect();
    for &[key, value, header] in &sent {
        let record = Record {
            key,
            value,
            headers: &[Header {
                name: "",
                value: header,
            }],
            ..Record::default()
        };
        rig.writer.try_append(0, &record, &rig.now).unwrap();
    }
    let mut batch = rig.only_batch();
    let whole = decode(&mut batch);
    let mut tail = batch.split_off(|index| index >= 13).unwrap().unwrap();
    for records in [whole, [decode(&mut batch), decode(&mut tail)].concat()] {
        let found: Vec<_> = records
            .iter()
            .map(|record| [&record.key, &record.value, &record.headers[0]].map(Option::as_deref))
            .collect();
        assert_eq!(found, sent);
    }
}

fn timestamps_come_back_exactly<A: Accumulator>() {
    let mut rig = Rig::<A>::new(1);
    let t = rig.now.unix_ms;
    let in_40_days = t + 40 * 86_400_000;
    for timestamp in [None, Some(in_40_days), Some(0), Some(t - 1)] {
        let record = Record {
            timestamp,
            ..Record::default()
        };
        rig.writer.try_append(0, &record, &rig.now).unwrap();
    }
    let mut batch = rig.only_batch();
    let found: Vec<_> = decode(&mut batch).iter().map(|r| r.timestamp).collect();
    assert_eq!(found, [t, in_40_days, 0, t - 1]);
    let header = BatchHeader::verify(&batch.stamp(Stamp::NONE)).unwrap();
    assert_eq!(header.base_timestamp, t);
    assert_eq!(header.max_timestamp, in_40_days);
}

fn a_recycled_buffer_shows_none_of_its_old_bytes<A: Accumulator>() {
    let mut rig = Rig::<A>::with(fixed_size(1024), 1024, 1);
    rig.put(0, "secret".repeat(150));
    acknowledge(rig.flushed());
    assert_eq!(rig.pool.stats().cached, 1024);
    rig.put(0, "new");
    assert_eq!(rig.pool.stats().cached, 0);
    let mut batch = rig.only_batch();
    let (header, body) = batch.stamp_parts(Stamp::NONE);
    let shown = [&header[..], &body, &batch.stamp(Stamp::NONE)].concat();
    assert!(!String::from_utf8_lossy(&shown).contains("secret"));
    assert_eq!(texts(&mut batch), ["new"]);
}

fn an_idle_writer_sees_new_partitions<A: Accumulator>() {
    let mut rig = Rig::<A>::new(2);
    rig.put(1, "before");
    rig.accumulator.add_topic(TOPIC, 4).unwrap();
    rig.accumulator.add_topic(TOPIC, 3).unwrap();
    assert_eq!(rig.writer.partition_count(), 4);
    rig.put(3, "new");
    rig.put(1, "after");
    let mut found: Vec<_> = rig.flushed().iter_mut().map(texts).collect();
    found.sort();
    assert_eq!(found, [vec!["before", "after"], vec!["new"]]);
}

fn an_append_by_topic_name_joins_the_open_batch<A: Accumulator>() {
    let mut rig = Rig::<A>::new(1);
    rig.put(0, "a");
    let named = rig
        .accumulator
        .try_append(TOPIC, 0, &Record::new("b"), &rig.now);
    rig.only_batch().complete(Some(10), None);
    assert_eq!(offset_of(&named.unwrap()), Some(11));
}
