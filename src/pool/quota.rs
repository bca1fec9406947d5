//! A stream's handle on the pool, which has limits that a partition's has not.
#![forbid(unsafe_code)]

use super::BufferPool;
use super::account::Account;
use super::budget::BOOKKEEPING;
use super::shared::Handle;
use crate::sync::Arc;

/// The limit that leaves a stream the least room.
#[derive(Clone, Copy)]
pub(crate) enum Obstacle {
    Budget,
    Quota,
    StalledStreams,
}

impl BufferPool {
    pub(crate) fn stream_share(&self, accumulator: u64, quota: usize) -> Self {
        Self(Arc::new(Handle {
            shared: self.0.shared.clone(),
            account: Account::of_stream(accumulator, quota),
        }))
    }

    pub(crate) fn set_quota(&self, bytes: usize) {
        self.shared().update(|state, budget| {
            self.account().set_quota(bytes);
            state.reconsider(budget, self.account());
        });
    }

    /// For a stream that has been refused.
    pub(crate) fn obstacle(&self) -> Obstacle {
        let (budget, account) = (&self.shared().budget, self.account());
        let in_quota = (account.quota()).map_or(usize::MAX, |it| it.saturating_sub(account.held()));
        let rooms = [
            (budget.available(), Obstacle::Budget),
            (in_quota, Obstacle::Quota),
            (budget.room_while_stalled(account), Obstacle::StalledStreams),
        ];
        let least = rooms.into_iter().min_by_key(|(room, _)| *room);
        least.expect("there are three").1
    }

    /// Whether a buffer of up to `size` bytes could be refused for anything but a stream's own limits.
    pub(crate) fn may_lack(&self, size: usize) -> bool {
        let budget = &self.shared().budget;
        budget.available() < budget.total / 4 + size + BOOKKEEPING
    }
}
