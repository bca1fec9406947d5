//! What an embedder can do with a sealed batch.

use batchwright::accumulator::{Accumulator, BatchBuilder, SealedBatch};
use batchwright::pool::BufferPool;
use batchwright::record::{Codec, Compressor, DecodedBatch, Stamp};
use batchwright::{Delivery, Error, ErrorKind, Record};
use kafka_protocol::records::RecordBatchDecoder;

use crate::rig::*;

on_all!([
    a_stamp_is_written_in_place_or_beside_the_body,
    stamping_again_leaves_earlier_bytes_alone,
    each_copy_for_a_stamp_is_charged_while_it_lives,
    a_released_batch_pays_for_its_bookkeeping_until_its_result,
    a_slow_socket_keeps_its_bytes_out_of_the_pool,
    pieces_of_a_split_keep_their_records_results,
    a_split_needs_no_pool_memory_and_frees_the_buffer_once,
    a_split_of_all_or_none_changes_nothing,
    compression_keeps_the_records_and_frees_memory,
    a_dropped_batch_says_whether_it_may_have_been_written,
]);

const STAMP: Stamp = Stamp {
    producer_id: 1 << 40,
    epoch: 7,
    sequence: 1000,
    transactional: true,
};

fn digits<A: Accumulator>(rig: &mut Rig<A>) -> (SealedBatch, Vec<Delivery>) {
    let deliveries = (0..10).map(|n| rig.send(0, n.to_string())).collect();
    (rig.only_batch(), deliveries)
}

fn a_stamp_is_written_in_place_or_beside_the_body<A: Accumulator>() {
    let (mut batch, _) = digits(&mut Rig::<A>::new(1));
    let (header, body) = batch.stamp_parts(STAMP);
    let (joined, body_address) = ([&header[..], &body].concat(), body.as_ptr());
    drop(body);
    let mut whole = batch.stamp(STAMP);
    assert_eq!(whole, joined);
    assert_eq!(
        whole[header.len()..].as_ptr(),
        body_address,
        "it was copied"
    );
    let last = &RecordBatchDecoder::decode(&mut whole).unwrap().records[9];
    assert_eq!((last.producer_id, last.producer_epoch), (1 << 40, 7));
    assert_eq!((last.sequence, last.transactional), (1009, true));
}

fn stamping_again_leaves_earlier_bytes_alone<A: Accumulator>() {
    let (mut batch, _) = digits(&mut Rig::<A>::new(1));
    let on_the_wire = batch.stamp(Stamp::NONE);
    let before = on_the_wire.to_vec();
    let retry = batch.stamp(STAMP);
    assert_eq!(on_the_wire, before);
    assert_ne!(retry, before);
    assert_eq!(DecodedBatch::parse(&retry).unwrap().iter().count(), 10);
}

fn each_copy_for_a_stamp_is_charged_while_it_lives<A: Accumulator>() {
    let mut rig = Rig::<A>::with(fixed_size(1024), MIB, 1);
    let (mut batch, _) = digits(&mut rig);
    let on_the_wire = [(); 4].map(|()| batch.stamp(STAMP));
    assert_eq!(rig.pool.stats().in_use, cost_of(1, 1024) + 3 * batch.size());
    drop((on_the_wire, batch));
    assert_eq!(rig.pool.stats().in_use, 0);
}

fn a_released_batch_pays_for_its_bookkeeping_until_its_result<A: Accumulator>() {
    let mut rig = Rig::<A>::with(fixed_size(1024), MIB, 1);
    let released = digits(&mut rig).0.release();
    assert_eq!(rig.pool.stats().in_use, BOOKKEEPING);
    released.spooled();
    assert_eq!(rig.pool.stats().in_use, 0);
}

#[test]
fn a_builder_with_no_room_for_a_header_takes_nothing() {
    let buffer = BufferPool::new(60).try_take(60).unwrap();
    let mut batch = BatchBuilder::new(buffer, 1024);
    assert_eq!(batch.append(&[Record::new("x")], 0), 0);
    assert!(batch.finish(Stamp::NONE).is_none());
}

fn a_slow_socket_keeps_its_bytes_out_of_the_pool<A: Accumulator>() {
    let mut rig = Rig::<A>::with(fixed_size(1024), cost_of(2, 1024), 2);
    let (mut batch, _) = digits(&mut rig);
    let (_, on_the_wire) = batch.stamp_parts(STAMP);
    let before = on_the_wire.to_vec();
    batch.fail(Error::new(ErrorKind::TimedOut, "expired"));
    assert!(rig.fill(1, b"other") > 0);
    acknowledge(rig.flushed());
    assert_eq!(on_the_wire, before);
    assert_eq!(rig.pool.stats().in_use, cost_of(1, 1024));
    drop(on_the_wire);
    assert_eq!(rig.pool.stats().in_use, 0);
}

fn pieces_of_a_split_keep_their_records_results<A: Accumulator>() {
    let (mut even, deliveries) = digits(&mut Rig::<A>::new(1));
    let mut odd = even.split_off(|index| index % 2 == 1).unwrap().unwrap();
    let mut high_odd = odd.split_off(|index| index >= 3).unwrap().unwrap();
    assert_eq!(texts(&mut even), ["0", "2", "4", "6", "8"]);
    assert_eq!(texts(&mut odd), ["1", "3", "5"]);
    assert_eq!(texts(&mut high_odd), ["7", "9"]);
    assert_eq!(high_odd.receipt_indexes().collect::<Vec<_>>(), [7, 9]);

    high_odd.complete(Some(200), None);
    let offsets: Vec<_> = deliveries.iter().filter_map(offset_of).collect();
    assert_eq!(offsets, [200, 201]);
    odd.fail(Error::new(ErrorKind::Broker, "refused"));
    even.complete(Some(100), None);
    let found: Vec<_> = deliveries
        .into_iter()
        .map(|delivery| delivery.wait().map_or(-1, |ok| ok.offset().unwrap()))
        .collect();
    assert_eq!(found, [100, -1, 101, -1, 102, -1, 103, 200, 104, 201]);
}

fn a_split_needs_no_pool_memory_and_frees_the_buffer_once<A: Accumulator>() {
    let mut rig = Rig::<A>::with(fixed_size(1024), 1024, 1);
    let (mut head, _) = digits(&mut rig);
    let tail = head.split_off(|index| index >= 5).unwrap().unwrap();
    head.complete(Some(0), None);
    assert_eq!(rig.pool.stats().in_use, 1024);
    tail.complete(Some(5), None);
    let stats = rig.pool.stats();
    assert_eq!((stats.in_use, stats.cached), (0, 1024));
    assert_eq!(rig.accumulator.queued_records(), 0);
}

fn a_split_of_all_or_none_changes_nothing<A: Accumulator>() {
    let (mut batch, deliveries) = digits(&mut Rig::<A>::new(1));
    let before = batch.stamp(STAMP).to_vec();
    assert!(batch.split_off(|_| true).unwrap().is_none());
    assert!(batch.split_off(|_| false).unwrap().is_none());
    assert_eq!(batch.stamp(STAMP), before);
    batch.complete(Some(0), None);
    assert_eq!(offset_of(&deliveries[9]), Some(9));
}

fn compression_keeps_the_records_and_frees_memory<A: Accumulator>() {
    let built_in = [
        (Codec::None, true),
        (Codec::Gzip, cfg!(feature = "gzip")),
        (Codec::Snappy, cfg!(feature = "snappy")),
        (Codec::Lz4, cfg!(feature = "lz4")),
        (Codec::Zstd, cfg!(feature = "zstd")),
    ];
    for (codec, _) in built_in.into_iter().filter(|(_, on)| *on) {
        let mut rig = Rig::<A>::with(fixed_size(16 << 10), MIB, 1);
        let sent: Vec<_> = (0..100).map(|n| format!("{n:0100}")).collect();
        for value in &sent {
            rig.put(0, value);
        }
        let mut batch = rig.only_batch();
        let mut compressor = Compressor::new(codec).unwrap();
        batch.compress(&mut compressor).unwrap();
        assert_eq!(batch.codec(), codec);
        assert_eq!(batch.size() <= 4096, codec != Codec::None);
        let bytes = batch.stamp(STAMP);
        let decoded = DecodedBatch::parse(&bytes).unwrap();
        let values = decoded.iter().map(|record| record.value.unwrap());
        assert!(values.eq(sent.iter().map(String::as_bytes)), "{codec}");

        let mut tail = batch.split_off(|index| index >= 50).unwrap().unwrap();
        assert_eq!([texts(&mut batch), texts(&mut tail)].concat(), sent);
    }
}

fn a_dropped_batch_says_whether_it_may_have_been_written<A: Accumulator>() {
    for stamped in [false, true] {
        let mut rig = Rig::<A>::new(1);
        let (mut batch, mut deliveries) = digits(&mut rig);
        if stamped {
            batch.stamp(STAMP);
        }
        drop(batch);
        let error = deliveries.remove(3).wait().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Abandoned);
        assert_eq!(error.may_be_written(), stamped);
        assert_eq!(rig.pool.stats().in_use, 0);
    }
}
