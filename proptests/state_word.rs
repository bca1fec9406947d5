//! The CAS design's state word: no field spills into its neighbour, even at its limit.

#[path = "../src/accumulator/cas/state_word.rs"]
mod shipped;

use proptest::prelude::*;
use shipped::*;

/// Zero to `max`, mostly at the ends.
fn up_to(max: usize) -> impl Strategy<Value = usize> {
    prop_oneof![0..=max.min(2), max.saturating_sub(2)..=max, 0..=max]
}

/// An amount already claimed, and a claim that still fits beside it.
fn used_and_claimed(max: usize) -> impl Strategy<Value = (usize, usize)> {
    up_to(max).prop_flat_map(move |used| (Just(used), up_to(max - used)))
}

fn fields(word: StateWord) -> (bool, u32, u32, usize) {
    (word.is_sealed(), word.writers(), word.count(), word.bytes())
}

proptest! {
    #![proptest_config(crate::seeded(5000))]

    #[test]
    fn claim_seal_and_commit_change_only_their_own_fields(
        writers in up_to(MAX_WRITERS as usize - 1),
        (count, more_count) in used_and_claimed(MAX_COUNT as usize),
        (bytes, more_bytes) in used_and_claimed(MAX_BYTES),
    ) {
        let (writers, count, more_count) = (writers as u32, count as u32, more_count as u32);
        let word = StateWord(StateWord::new(count, bytes).0 + u64::from(writers) * ONE_WRITER);
        prop_assert_eq!(fields(word), (false, writers, count, bytes));
        prop_assert!(word.admits_writer());

        let (count, bytes) = (count + more_count, bytes + more_bytes);
        let claimed = word.claim(more_count, more_bytes);
        prop_assert_eq!(fields(claimed), (false, writers + 1, count, bytes));
        prop_assert_eq!(claimed.admits_writer(), writers + 1 < MAX_WRITERS);

        let committed = StateWord((claimed.0 | SEALED) - ONE_WRITER);
        prop_assert_eq!(fields(committed), (true, writers, count, bytes));
        prop_assert!(!committed.admits_writer());
    }
}

/// The batch has bytes to spare, so only the count can end it.
#[test]
fn a_batch_ends_at_the_most_records_that_the_word_can_count() {
    use batchwright::accumulator::{Accumulator, CasAccumulator, Settings};
    use batchwright::{Now, Record, pool::BufferPool};

    let size = 64 << 20;
    let settings = Settings {
        max_request_size: size,
        batch_size: size,
        min_batch_size: size,
        ..Settings::default()
    };
    let (accumulator, _drainer) = CasAccumulator::new(settings, BufferPool::new(2 * size));
    let mut writer = accumulator.add_topic("t", 1).unwrap();
    let (run, now) = (vec![Record::default(); 10_000], Now::read());
    let mut in_first_batch = 0;
    while let appended = writer.try_append_run(0, &run, &now).unwrap()
        && appended.receipt().batch == 0
    {
        assert_eq!(appended.receipt().index, in_first_batch);
        in_first_batch += appended.count() as u32;
    }
    assert_eq!(in_first_batch, MAX_COUNT);
}
