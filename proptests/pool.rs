//! The pool conserves bytes and serves its line in order.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use batchwright::ErrorKind;
use batchwright::pool::{Buffer, BufferPool, Take};
use proptest::prelude::*;
use proptest::sample::Index;

/// Sizes are thousandths of the budget.
#[derive(Clone, Debug)]
enum Op {
    TryTake(usize),
    Queue(usize),
    Return(Index),
    Cancel(Index),
    /// Lets uncollected grants lapse.
    Tick,
    Collect,
}

#[derive(Default)]
struct Holder {
    buffers: Vec<Buffer>,
    line: VecDeque<(usize, Take)>,
    /// Whether a grant may have lapsed, and so let a later waiter go first.
    lapsed: bool,
}

impl Holder {
    fn poll(&mut self, size: usize, mut take: Take) -> bool {
        match Pin::new(&mut take).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(buffer) => self.keep(size, buffer.unwrap()),
            Poll::Pending => {
                self.line.push_back((size, take));
                return false;
            }
        }
        true
    }

    fn keep(&mut self, size: usize, buffer: Buffer) {
        assert!((size..=most_for(size)).contains(&buffer.capacity()));
        self.buffers.push(buffer);
    }

    /// Polls every waiter, after which each byte in use is in one of our buffers.
    fn collect(&mut self, pool: &BufferPool) {
        let line = std::mem::take(&mut self.line).into_iter();
        let served = Vec::from_iter(line.map(|(size, take)| self.poll(size, take)));
        assert!(
            self.lapsed || served.is_sorted_by(|a, b| a >= b),
            "{served:?}"
        );
        self.lapsed = false;
        let stats = pool.stats();
        assert_eq!(
            stats.in_use,
            self.buffers.iter().map(Buffer::capacity).sum::<usize>()
        );
        assert_eq!(stats.waiters, self.line.len());
        if let Some((size, _)) = self.line.front() {
            let free = stats.budget - stats.in_use;
            assert!(free < most_for(*size), "it waits for nothing");
        }
    }
}

/// A size is rounded up by an eighth at most, and to whole cache lines.
fn most_for(size: usize) -> usize {
    (size + size / 8).next_multiple_of(64).max(128)
}

fn ops() -> impl Strategy<Value = Vec<Op>> {
    let size = prop_oneof![4 => 0..300usize, 1 => 0..=1000usize, 1 => Just(1000)];
    let op = prop_oneof![
        4 => size.clone().prop_map(Op::TryTake),
        4 => size.prop_map(Op::Queue),
        6 => any::<Index>().prop_map(Op::Return),
        2 => any::<Index>().prop_map(Op::Cancel),
        1 => Just(Op::Tick),
        3 => Just(Op::Collect),
    ];
    prop::collection::vec(op, 0..100)
}

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn no_byte_is_lost_or_lent_twice(budget in prop_oneof![0..2000usize, 0..200_000usize], ops in ops()) {
        let pool = BufferPool::with_timer(budget, Silent);
        let (mut holder, mut now) = (Holder::default(), Instant::now());
        let bytes = |thousandths: usize| budget * thousandths / 1000;
        for op in ops {
            match op {
                Op::TryTake(size) => match pool.try_take(bytes(size)) {
                    Ok(buffer) => holder.keep(bytes(size), buffer),
                    Err(error) => prop_assert_eq!(error.kind(), ErrorKind::PoolFull),
                },
                Op::Queue(size) => drop(holder.poll(bytes(size), pool.take_async(bytes(size)))),
                Op::Return(pick) if !holder.buffers.is_empty() => {
                    holder.buffers.remove(pick.index(holder.buffers.len()));
                }
                Op::Cancel(pick) if !holder.line.is_empty() => {
                    holder.line.remove(pick.index(holder.line.len()));
                }
                Op::Return(_) | Op::Cancel(_) => {}
                Op::Tick => {
                    now += Duration::from_secs(1);
                    pool.tick(now);
                    holder.lapsed = true;
                }
                Op::Collect => holder.collect(&pool),
            }
            let stats = pool.stats();
            prop_assert!(stats.in_use + stats.cached <= budget, "{stats:?}");
        }
        drop(holder);
        let stats = pool.stats();
        prop_assert_eq!((stats.in_use, stats.waiters), (0, 0));
        prop_assert_eq!(pool.try_take(budget).unwrap().capacity(), budget);
    }
}

/// Only the steps tell the pool the time.
struct Silent;

impl batchwright::pool::Timer for Silent {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn wake_at(&self, _: Instant, _: std::task::Waker) {}
}
