//! The state word of a shared batch: claims by addition get exactly the bytes that their records
//! need, and no field spills into its neighbour, even at its limit.

#[allow(unused, reason = "the flags need no arithmetic")]
#[path = "../src/accumulator/batch/state_word.rs"]
mod shipped;

use batchwright::Record;
use batchwright::accumulator::{Accumulator, CasAccumulator, Settings};
use batchwright::pool::BufferPool;
use batchwright::record::{HEADER_LEN, MAX_BATCH_LEN, Stamp};
use proptest::prelude::*;
use shipped::{CLOSED, MAX_ADDED_COUNT, MAX_ADDED_LEN, MAX_ADDERS};

use crate::encoding::{build, canonical_size};
use crate::record::encode::{MIN_RECORD_LEN, Measured};
use crate::reference::varint_len;

type StateWord = shipped::StateWord<crate::accumulator::kafka::format::KafkaV2>;

/// The most records that the largest batch can hold: nearly all of them have a four-byte index.
const MOST_RECORDS: u32 = ((MAX_BATCH_LEN - HEADER_LEN) / (MIN_RECORD_LEN + 3)) as u32;

/// Around each index at which the varint grows, or anywhere.
fn counts() -> impl Strategy<Value = u32> {
    let step = prop::sample::select(&[3, 1 << 6, 1 << 13, 1 << 20, MOST_RECORDS - 3][..]);
    prop_oneof![4 => (step, 0..6u32).prop_map(|(step, by)| step + by - 3), 1 => 0..MOST_RECORDS]
}

/// A batch of `count` records, with `room` bytes left under the largest limit if it can have them.
fn word_of(count: u32, room: usize) -> StateWord {
    let least = HEADER_LEN + (MIN_RECORD_LEN + 3) * count as usize;
    StateWord::new(count, (MAX_BATCH_LEN - room).max(least))
}

fn fields(word: StateWord) -> (u32, u64) {
    (word.count(), word.position())
}

proptest! {
    #![proptest_config(crate::seeded(5000))]

    #[test]
    fn a_claim_by_addition_gets_its_records_true_size(
        count in counts(),
        value_len in prop_oneof![0..70usize, 8170..8200usize, 1_048_550..1_048_580usize, 0..9000usize],
        delta in prop_oneof![-70..70i64, -9000..9000i64, any::<i32>().prop_map(i64::from)],
    ) {
        let value = vec![0; value_len];
        let record = Record::new(&value).timestamp((1 << 40) + delta);
        let plan = Measured::new(&record, 0).plan(1 << 40);
        let len_at = |index: u32| {
            let varints = [0, delta, index.into(), -1, value_len as i64, 0].map(varint_len);
            let body = varints.iter().sum::<usize>() + value_len;
            varint_len(body as i64) + body
        };
        prop_assert_eq!(plan.len_at(count) as usize, len_at(count));
        match plan.nominal_len() {
            None => prop_assert!(len_at(0) + 3 < len_at(1 << 20)),
            Some(nominal_len) => {
                let before = word_of(count, 2 << 20);
                let range = before.next_range(nominal_len);
                prop_assert_eq!((range.start, range.end - range.start), (before.position(), len_at(count) as u64));
                let after = StateWord::of(before.0 + StateWord::addend(1, nominal_len));
                prop_assert_eq!(fields(after), (count + 1, range.end));
            }
        }
    }

    #[test]
    fn a_run_gets_its_true_size_wherever_its_claim_lands(count in counts(), more in 1..200u32, each in 10..100usize) {
        let before = word_of(count, 30_000);
        let len: usize = (count..count + more).map(|index| each + varint_len(index.into()) - 1).sum();
        prop_assert_eq!(more as usize * each + before.surplus_of_next(more), len);
        let after = StateWord::of(before.0 + StateWord::addend(more, more as usize * each));
        prop_assert_eq!(fields(after), (count + more, before.position() + len as u64));
        prop_assert_eq!(after.0, before.with(more, len).0);
    }

    #[test]
    fn the_most_overshoots_leave_a_word_past_its_limit(count in counts(), room in 0..7usize) {
        let mut word = word_of(count, room);
        word.0 += MAX_ADDERS as u64 * StateWord::addend(MAX_ADDED_COUNT, MAX_ADDED_LEN);
        prop_assert_eq!(word.count(), count + MAX_ADDERS as u32 * MAX_ADDED_COUNT);
        prop_assert!(word.position() > MAX_BATCH_LEN as u64);
    }

    #[test]
    fn no_number_of_claims_changes_a_flag(bits: u64, claims: u64, len in 0..MAX_ADDED_LEN) {
        let after = bits.wrapping_add(claims.wrapping_mul(StateWord::addend(1, len)));
        prop_assert_eq!(StateWord::of(after).has(CLOSED), StateWord::of(bits).has(CLOSED));
    }
}

/// Sizes around the one at which an index can lengthen the record, over every length of index.
#[test]
fn single_appends_give_the_bytes_that_one_thread_would_write() {
    let value = [b'v'; 70];
    let sizes = (0..(1 << 20) + 100).map(|index: usize| match index {
        ..9000 | 1_048_500.. => 50 + index % 11,
        _ => 0,
    });
    let records = Vec::from_iter(sizes.map(|len| Record::new(&value[..len]).timestamp(0)));
    let size = canonical_size(&records);
    let settings = Settings {
        max_request_size: size,
        batch_size: size,
        min_batch_size: size,
        ..Settings::default()
    };
    let (accumulator, mut drainer) = CasAccumulator::new(settings, BufferPool::new(2 * size));
    let (mut writer, now) = (
        accumulator.add_topic("t", 1).unwrap(),
        batchwright::Now::read(),
    );
    for (record, index) in records.iter().zip(0..) {
        assert_eq!(
            writer.try_append(0, record, &now).unwrap().receipt().index,
            index
        );
    }
    let shared = drainer
        .take(&writer.partitions()[0])
        .unwrap()
        .stamp(Stamp::NONE);
    assert!(Some(shared) == build(&records, size, Stamp::NONE).1);
}
