//! Taking the batches of many partitions for one request.
#![forbid(unsafe_code)]

use std::time::Instant;

use super::drainer::{Drainable, Drainer};
use super::schedule::Status;
use crate::accumulator::batch::NotTaken;
use crate::accumulator::topics::partition::TopicPartition;

#[derive(PartialEq)]
enum Fill {
    Declined,
    Served,
    NoRoom,
}

impl<A: Drainable> Drainer<A> {
    /// Gives `keep` the batches for one request. It returns each one's size.
    pub(crate) fn fill_request(
        &mut self,
        now: Instant,
        max_bytes: usize,
        mut choose: impl FnMut(&TopicPartition) -> bool,
        mut keep: impl FnMut(A::Batch) -> usize,
    ) {
        self.watch.catch_up(now);
        let mut taken_bytes = 0;
        let mut try_slot = |this: &mut Self, slot: usize, taken_bytes: &mut usize| {
            if !choose(this.watch.id(slot)) {
                return Fill::Declined;
            }
            let room = if *taken_bytes == 0 {
                usize::MAX
            } else {
                max_bytes.saturating_sub(*taken_bytes)
            };
            match this.take_front(slot, room) {
                Ok(batch) => {
                    *taken_bytes += keep(batch);
                }
                Err(NotTaken::Occupied) => {}
                Err(NotTaken::TooLarge) => return Fill::NoRoom,
            }
            this.watch.served.push(slot);
            Fill::Served
        };
        let mut outcome = Fill::Declined;
        while outcome != Fill::NoRoom
            && let Some(slot) = self.watch.schedule.next_turn()
        {
            self.watch.passed.push(slot);
            outcome = try_slot(self, slot, &mut taken_bytes);
            if outcome == Fill::Served {
                self.watch.passed.pop();
            }
        }
        self.watch.schedule.restore_turns(&mut self.watch.passed);
        if taken_bytes > 0 && outcome != Fill::NoRoom {
            let mut lingering = std::mem::take(&mut self.watch.passed);
            lingering.extend(self.watch.schedule.lingering().map(|(slot, _)| slot));
            for (at, &slot) in lingering.iter().enumerate() {
                self.watch.prefetch_ahead(&lingering[at..]);
                if try_slot(self, slot, &mut taken_bytes) == Fill::NoRoom {
                    // The take may have sealed it before finding that it had grown.
                    self.watch.examine(slot, None);
                    break;
                }
            }
            lingering.clear();
            self.watch.passed = lingering;
        }
        self.watch.reschedule();
    }

    /// Just after [`fill_request`](Self::fill_request), that means one which can grow no more.
    pub(crate) fn is_ready(&self, partition: &TopicPartition) -> bool {
        matches!(
            self.watch.schedule.status(partition.slot()),
            Status::Ready(..)
        )
    }
}
