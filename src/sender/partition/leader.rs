//! Where a partition's batches go, and how that has been working.

use std::time::Instant;

use super::queue::Queue;
use super::scope::Scope;
use super::search::Search;
use crate::accumulator::host;
use crate::error::{Error, ErrorKind};
use crate::protocol::{ErrorCode, TopicId};
use crate::sender::backoff::Retry;
use crate::sender::brokers::{Broker, BrokerId};
use crate::sender::sequencer::Input;

/// What a broker says of a partition that it does not lead.
const NOT_HERE: [ErrorCode; 3] = [
    ErrorCode::NOT_LEADER_OR_FOLLOWER,
    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode::UNKNOWN_TOPIC_ID,
];

/// How fresh the sequencer's floor is.
#[derive(Clone, Copy, Default)]
pub(super) enum Floor {
    #[default]
    Unknown,
    Asked {
        serial: u64,
        at: Instant,
    },
    /// Or known not to be had.
    Known {
        at: Instant,
    },
}

#[derive(Default)]
pub(in crate::sender) struct Leadership {
    pub topic_id: Option<TopicId>,
    pub leader: Option<BrokerId>,
    pub leader_epoch: Option<i32>,
    /// Rounds of failed attempts at this leader since the last success.
    pub retry: Retry,
    /// How the latest of those failed or, with no leader, why metadata gave none.
    pub last_error: Option<Error>,
    /// A search of this leader's log.
    pub(super) search: Option<Box<Search>>,
    pub(super) floor: Floor,
}

impl Leadership {
    pub fn broker<'s>(&self, scope: &'s Scope) -> Option<&'s Broker> {
        scope.brokers.listed(self.leader?)
    }

    /// It has no leader, or one that has failed or is keeping us waiting.
    pub fn is_cut_off(&self, scope: &Scope) -> bool {
        self.broker(scope).is_none_or(Broker::is_stalled)
    }

    /// The largest batch that the link to its leader is known to carry in time.
    pub fn batch_bytes(&self, scope: &Scope) -> usize {
        let channel = self.broker(scope).and_then(Broker::channel);
        channel.map_or(usize::MAX, |it| it.pace.batch_bytes())
    }

    /// Cut off, or failing.
    pub fn is_suspect(&self, scope: &Scope) -> bool {
        self.retry.failures > 0 || self.is_cut_off(scope)
    }

    /// A new leader is tried at once, with one batch.
    pub(super) fn set_leader(
        &mut self,
        leader: Option<BrokerId>,
        epoch: Option<i32>,
        queue: &mut Queue,
        scope: &mut Scope,
    ) {
        if (leader, epoch) != (self.leader, self.leader_epoch) {
            tracing::debug!(partition = %queue.id, ?leader, ?epoch, "leader changed");
            (self.leader, self.leader_epoch) = (leader, epoch);
            (self.retry, self.last_error, self.search) = (Retry::default(), None, None);
            if let Floor::Asked { .. } = self.floor {
                self.floor = Floor::Unknown;
            }
            queue.apply(Input::LeaderChanged, scope);
            self.note_rack(queue, scope);
        }
    }

    /// Has keyless records prefer the partition while its leader is in the producer's rack.
    pub(super) fn note_rack(&self, queue: &Queue, scope: &Scope) {
        if scope.cx.config.preferred_rack.is_some() {
            let is_near = self.broker(scope).is_some_and(|it| it.is_in_own_rack);
            host::set_preferred(&queue.id, is_near);
        }
    }

    /// Notes an attempt at `broker` that has failed. The batches of one pipeline fail together, and
    /// count once. A new leader is not to blame.
    pub fn fail(&mut self, broker: BrokerId, cause: Error, scope: &mut Scope) {
        if self.leader == Some(broker) {
            if self.retry.at.is_none() {
                scope.cx.back_off(&mut self.retry);
                if (cause.broker_code()).is_some_and(|it| NOT_HERE.contains(&ErrorCode(it))) {
                    (scope.brokers).on_disowned(broker, self.retry.failures, &mut scope.cx);
                }
            }
            self.last_error = Some(cause);
        }
    }

    /// The best explanation there is for batches still being here.
    pub fn trouble(&self, lacks_producer_id: bool, scope: &Scope) -> Error {
        let or = |what| (self.last_error.clone()).unwrap_or(Error::new(ErrorKind::TimedOut, what));
        match self.broker(scope) {
            None => (scope.brokers.unreachable(&scope.cx))
                .unwrap_or_else(|| or("the partition has no leader")),
            Some(broker) if broker.is_stalled() => broker.trouble(),
            Some(_) if lacks_producer_id => scope.stamp_trouble(),
            Some(_) => or("the leader did not acknowledge it, or earlier batches, in time"),
        }
    }
}
