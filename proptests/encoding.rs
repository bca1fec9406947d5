//! Any batch decodes to its input under `kafka-protocol`, and its size is predicted exactly.

use batchwright::accumulator::BatchBuilder;
use batchwright::pool::BufferPool;
use batchwright::record::{BatchHeader, DecodedBatch, HEADER_LEN, Stamp};
use batchwright::{Header, Record};
use bytes::Bytes;
use kafka_protocol::records::RecordBatchDecoder;
use proptest::prelude::*;

use crate::reference::varint_len;

type Field = Option<Vec<u8>>;

#[derive(Clone, Debug)]
pub struct Input {
    key: Field,
    value: Field,
    headers: Vec<(String, Field)>,
    timestamp: i64,
}

pub fn inputs(longest_field: usize) -> impl Strategy<Value = Vec<Input>> {
    let len = prop_oneof![4 => 0..4usize, 4 => 50..70usize, 1 => 8170..8200usize];
    let bytes = (len, any::<u64>()).prop_map(move |(len, seed)| {
        let mut bytes = vec![0; len.min(longest_field)];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        bytes
    });
    let field = || prop::option::of(bytes.clone());
    // By name, since the independent decoder keeps only one header of a name.
    let name = prop::collection::vec(any::<char>(), 0..4).prop_map(String::from_iter);
    let headers = prop::collection::btree_map(name, field(), 0..3);
    let timestamp = (0..=i64::MAX, 0..64u32).prop_map(|(bits, shift)| bits >> shift);
    let input = (field(), field(), headers, timestamp).prop_map(|parts| Input {
        key: parts.0,
        value: parts.1,
        headers: parts.2.into_iter().collect(),
        timestamp: parts.3,
    });
    prop::collection::vec(input, 1..12)
}

pub fn with_records<T>(inputs: &[Input], using: impl FnOnce(&[Record<'_>]) -> T) -> T {
    let headers = Vec::from_iter(inputs.iter().map(|input| {
        Vec::from_iter(input.headers.iter().map(|(name, value)| Header {
            name,
            value: value.as_deref(),
        }))
    }));
    let records = inputs.iter().zip(&headers).map(|(input, headers)| Record {
        key: input.key.as_deref(),
        value: input.value.as_deref(),
        headers,
        timestamp: Some(input.timestamp),
        partition: None,
    });
    using(&Vec::from_iter(records))
}

/// The size with the shortest varints and no padding, worked out apart from the encoder.
pub fn canonical_size(records: &[Record<'_>]) -> usize {
    let field = |bytes: Option<&[u8]>| bytes.map_or(1, |b| varint_len(b.len() as i64) + b.len());
    let record_size = |(record, index): (&Record<'_>, i64)| {
        let delta = record.timestamp.unwrap_or(0) - records[0].timestamp.unwrap_or(0);
        let mut body = 1 + varint_len(delta) + varint_len(index);
        body += field(record.key) + field(record.value) + varint_len(record.headers.len() as i64);
        for header in record.headers {
            body += field(Some(header.name.as_bytes())) + field(header.value);
        }
        varint_len(body as i64) + body
    };
    HEADER_LEN + records.iter().zip(0..).map(record_size).sum::<usize>()
}

/// How many of the records fit `limit` bytes, and their batch.
pub fn build(records: &[Record<'_>], limit: usize, stamp: Stamp) -> (usize, Option<Bytes>) {
    // The buffer is a used one, so that a byte left unwritten cannot pass for a zero.
    let capacity = limit + 32;
    let pool = BufferPool::new(capacity);
    let mut earlier = BatchBuilder::new(pool.try_take(capacity).unwrap(), capacity);
    let filler = vec![0xff; limit.saturating_sub(HEADER_LEN)];
    assert_eq!(earlier.append(&[Record::new(&filler)], 0), 1);
    drop(earlier);
    let mut builder = BatchBuilder::new(pool.try_take(capacity).unwrap(), limit);
    (builder.append(records, 0), builder.finish(stamp))
}

/// The records fit their canonical size, and not a byte less.
fn build_exactly(records: &[Record<'_>], stamp: Stamp) -> Bytes {
    let size = canonical_size(records);
    assert_eq!(build(records, size - 1, stamp).0, records.len() - 1);
    let (count, bytes) = build(records, size, stamp);
    let bytes = bytes.unwrap();
    assert_eq!((count, bytes.len()), (records.len(), size));
    bytes
}

fn assert_round_trip(records: &[Record<'_>], stamp: Stamp) {
    let bytes = build_exactly(records, stamp);
    let max_timestamp = records.iter().map(|r| r.timestamp.unwrap_or(0)).max();
    let header = BatchHeader::verify(&bytes).unwrap();
    assert_eq!(
        (Some(header.max_timestamp), header.stamp),
        (max_timestamp, stamp)
    );

    let theirs = RecordBatchDecoder::decode(&mut bytes.clone())
        .unwrap()
        .records;
    let ours = DecodedBatch::parse(&bytes).unwrap();
    assert_eq!([theirs.len(), ours.iter().count()], [records.len(); 2]);
    for (((sent, theirs), ours), index) in records.iter().zip(theirs).zip(ours.iter()).zip(0..) {
        let sent = sent.timestamp(sent.timestamp.unwrap_or(0));
        let headers = Vec::from_iter(theirs.headers.iter().map(|(name, value)| Header {
            name,
            value: value.as_deref(),
        }));
        let read = Record {
            key: theirs.key.as_deref(),
            value: theirs.value.as_deref(),
            headers: &headers,
            timestamp: Some(theirs.timestamp),
            partition: None,
        };
        assert_eq!((read, theirs.offset), (sent, index));
        assert_eq!(theirs.producer_id, stamp.producer_id);
        assert_eq!(theirs.producer_epoch, stamp.epoch);
        assert_eq!(theirs.sequence, stamp.sequence.wrapping_add(index as i32));
        assert_eq!(theirs.transactional, stamp.transactional);
        assert_eq!(ours.to_record(&Vec::from_iter(ours.headers())), sent);
    }
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn any_batch_decodes_to_its_input(
        inputs in inputs(usize::MAX),
        (producer_id, epoch, sequence) in (0..=i64::MAX, 0..=i16::MAX, 0..i32::MAX - 12),
        transactional: bool,
    ) {
        let stamp = Stamp { producer_id, epoch, sequence, transactional };
        with_records(&inputs, |records| assert_round_trip(records, stamp));
    }
}

const STAMP: Stamp = Stamp {
    sequence: 0,
    ..Stamp::NONE
};

/// The smallest values whose varints have two, three and four bytes.
const STEPS: [usize; 3] = [1 << 6, 1 << 13, 1 << 20];

/// The record's own length crosses each step a few bytes before the field's does.
#[test]
fn field_and_record_lengths_are_exact_around_every_step() {
    let text = "x".repeat(STEPS[2] + 2);
    for len in STEPS.into_iter().flat_map(|step| step - 14..step + 2) {
        let field = &text[..len];
        for record in [
            Record::new(field),
            Record::tombstone(field),
            Record::default().headers(&[Header::new("", field)]),
            Record::default().headers(&[Header::new(field, "")]),
        ] {
            assert_round_trip(&[record], STAMP);
        }
    }
}

/// The encoder has a short way for records with no headers and a payload of moderate size.
#[test]
fn every_small_key_and_value_is_exact() {
    let noise = Vec::from_iter((0..8100u32).map(|n| (n % 251) as u8 + 1));
    let field = |len| Some(&noise[..len]);
    for key in (0..36).chain(62..66).map(field).chain([None]) {
        let around_the_limit = (7998..8002).map(|len| len - key.map_or(0, <[u8]>::len));
        for value in (0..70).chain(around_the_limit).map(field).chain([None]) {
            let record = Record {
                key,
                value,
                ..Record::default()
            };
            assert_round_trip(&[record, record.timestamp(64)], STAMP);
        }
    }
}

#[test]
fn timestamp_deltas_are_exact_around_every_step_in_both_directions() {
    let steps = (6..63).step_by(7).map(|bit| 1i64 << bit);
    for distance in steps.flat_map(|s| s - 1..=s + 1).chain([i64::MAX]) {
        for record in [Record::default(), Record::new("value")] {
            let [early, late] = [0, distance].map(|ms| record.timestamp(ms));
            assert_round_trip(&[early, late], STAMP);
            assert_round_trip(&[late, early], STAMP);
        }
    }
}

#[test]
fn indexes_and_header_counts_are_exact_around_every_step() {
    let names = Vec::from_iter((0..=STEPS[1]).map(|n| n.to_string()));
    let headers = Vec::from_iter(names.iter().map(|name| Header::new(name, "")));
    for count in STEPS[..2].iter().flat_map(|step| step - 1..=step + 1) {
        assert_round_trip(&[Record::default().headers(&headers[..count])], STAMP);
        assert_round_trip(&vec![Record::default(); count], STAMP);
        assert_round_trip(&vec![Record::new("abc"); count], STAMP);
    }
    let bytes = build_exactly(&vec![Record::new("abc"); STEPS[2] + 1], STAMP);
    DecodedBatch::parse(&bytes).unwrap();
}

#[test]
fn repeated_header_names_keep_their_order() {
    let headers = ["1", "2", "3"].map(|value| Header::new("same", value));
    let bytes = build_exactly(&[Record::default().headers(&headers)], STAMP);
    let decoded = DecodedBatch::parse(&bytes).unwrap();
    assert!(decoded.iter().next().unwrap().headers().eq(headers));
}
