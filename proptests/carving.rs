//! Splitting and joining the pool's memory: no byte is in two blocks, and none is lost.

#[path = "../src/pool/gaps.rs"]
mod gaps;

use std::ops::Range;

use batchwright::Record;
use batchwright::accumulator::BatchBuilder;
use batchwright::pool::BufferPool;
use batchwright::record::{DecodedBatch, Stamp};
use gaps::Gaps;
use proptest::prelude::*;
use proptest::sample::Index;

#[derive(Clone, Debug)]
enum Op {
    /// This many thousandths of the whole.
    Take(usize),
    Return(Index),
    Trim,
}

fn ops() -> impl Strategy<Value = Vec<Op>> {
    let op = prop_oneof![
        20 => prop_oneof![6 => 1..20usize, 2 => 1..200usize, 1 => 1..=1000usize].prop_map(Op::Take),
        14 => any::<Index>().prop_map(Op::Return),
        1 => Just(Op::Trim),
    ];
    prop::collection::vec(op, 0..200)
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn blocks_and_gaps_tile_the_reservation(ops in ops()) {
        const LEN: usize = 1000;
        let (mut gaps, mut blocks) = (Gaps::new(LEN), Vec::<Range<usize>>::new());
        for op in ops {
            match op {
                Op::Take(len) => match gaps.split(len) {
                    Some(start) => blocks.push(start..start + len),
                    None => prop_assert!(gaps.iter().all(|gap| gap.len() < len)),
                },
                Op::Return(pick) if !blocks.is_empty() => gaps.join(blocks.swap_remove(pick.index(blocks.len()))),
                Op::Return(_) | Op::Trim => {}
            }
            let mut tiles = Vec::from_iter(gaps.iter().map(|gap| (gap, true)));
            tiles.extend(blocks.iter().map(|block| (block.clone(), false)));
            tiles.sort_by_key(|(tile, _)| tile.start);
            prop_assert_eq!((tiles[0].0.start, tiles[tiles.len() - 1].0.end), (0, LEN));
            for pair in tiles.windows(2) {
                prop_assert!(pair[0].0.end == pair[1].0.start && !(pair[0].1 && pair[1].1), "{pair:?}");
            }
        }
        blocks.into_iter().for_each(|block| gaps.join(block));
        prop_assert_eq!(gaps.split(LEN), Some(0));
    }

    /// Each buffer is filled as it is taken, and its checksum verified as it goes back. The budgets are
    /// on either side of the smallest that is mapped.
    #[test]
    fn live_buffers_keep_their_bytes_and_all_that_fits_is_given(budget in 200_000..400_000usize, ops in ops()) {
        let (pool, mut live) = (BufferPool::new(budget), Vec::new());
        for (op, serial) in ops.into_iter().zip(1..=u8::MAX) {
            match op {
                Op::Take(size) => {
                    let (size, free) = (budget * size / 1000, budget - pool.stats().in_use);
                    let Ok(buffer) = pool.try_take(size) else {
                        prop_assert!(free < size + size / 8 + 64, "{size} refused with {free} free");
                        continue;
                    };
                    let value = vec![serial; buffer.capacity() - 80];
                    let mut batch = BatchBuilder::new(buffer, usize::MAX);
                    prop_assert_eq!(batch.append(&[Record::new(&value)], 0), 1);
                    live.extend(batch.finish(Stamp::NONE));
                }
                Op::Return(pick) if !live.is_empty() => {
                    DecodedBatch::parse(&live.swap_remove(pick.index(live.len())))?;
                }
                Op::Return(_) => {}
                Op::Trim => pool.trim(),
            }
        }
        for bytes in live {
            DecodedBatch::parse(&bytes)?;
        }
        prop_assert_eq!(pool.try_take(budget)?.capacity(), budget);
    }
}
