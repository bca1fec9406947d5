//! Finding out what the batches in the accumulator need, at a cost that stays small when thousands
//! of partitions wait behind a busy or dead broker.

use std::time::{Duration, Instant};

use super::Sender;
use super::node::Node;
use super::partition::Obstacle;
use crate::accumulator::Accumulator;

/// A backlog of fewer partitions is looked over on every turn.
const WIDE_BACKLOG: u32 = 256;
/// The time between surveys of a wide backlog, for each of its partitions: about ten times what
/// the survey takes, and far more while no request could be sent whatever it found.
const REST_PER_PARTITION: Duration = Duration::from_micros(1);
const SATURATED_REST_PER_PARTITION: Duration = Duration::from_micros(50);
const MAX_REST: Duration = Duration::from_millis(100);
/// While no request can be sent, the ends of lingers wake the sender no more often than this.
const SATURATED_PAUSE: Duration = Duration::from_millis(10);

/// The partitions that had a batch in the accumulator at the last survey, less those served since.
pub(super) struct Backlog {
    pub partitions: u32,
    surveyed_at: Instant,
    /// A turn has gone without its survey.
    is_owed: bool,
}

impl Backlog {
    pub fn seen_at(now: Instant) -> Self {
        Self {
            partitions: 0,
            surveyed_at: now,
            is_owed: false,
        }
    }
}

impl<A: Accumulator> Sender<A> {
    pub(super) fn survey_if_due(&mut self) {
        match self.rest_ends() {
            Some(end) if self.now < end => self.backlog.is_owed = true,
            _ => self.survey(),
        }
    }

    /// When the accumulator must next be looked at, given the drainer's own deadline.
    pub(super) fn survey_deadline(&self, linger: Option<Instant>) -> Option<Instant> {
        let rest_ends = self.rest_ends();
        let pause_ends = self
            .is_saturated()
            .then(|| self.advanced_to + SATURATED_PAUSE);
        let linger = linger.and(linger.max(rest_ends).max(pause_ends));
        let owed = self.backlog.is_owed.then(|| rest_ends.unwrap_or(self.now));
        linger.into_iter().chain(owed).min()
    }

    fn rest_ends(&self) -> Option<Instant> {
        if self.backlog.partitions < WIDE_BACKLOG || self.aborted.is_some() {
            return None;
        }
        let each = match self.is_saturated() {
            true => SATURATED_REST_PER_PARTITION,
            false => REST_PER_PARTITION,
        };
        // A new batch must be seen well before it expires.
        let rest = (each * self.backlog.partitions).min(self.config.delivery_timeout / 4);
        Some(self.backlog.surveyed_at + rest.min(MAX_REST))
    }

    /// Whether no leader could take a request before something else wakes the sender.
    fn is_saturated(&self) -> bool {
        let is_held_up = |node: &Node| match node.link() {
            Some(link) => link.is_busy() && !node.can_take_request(&self.config, self.now),
            None => node.stalled,
        };
        let mut leaders = self.nodes.values().filter(|node| node.leads).peekable();
        leaders.peek().is_some() && leaders.all(is_held_up)
    }

    /// Looks at each partition that has a batch in the accumulator, and notes what it needs.
    pub(super) fn survey(&mut self) {
        for node in self.nodes.values_mut() {
            (node.needed, node.has_intake) = (false, false);
        }
        let intake = self.intake();
        self.oldest_waiting = None;
        self.backlog = Backlog::seen_at(self.now);
        for (id, opened_at, is_ready) in self.drainer.pending(self.now) {
            self.backlog.partitions += 1;
            self.oldest_waiting = Some(
                self.oldest_waiting
                    .map_or(opened_at, |it| it.min(opened_at)),
            );
            let partition = &mut self.partitions[id.slot()];
            let leader = partition.leader.and_then(|id| self.nodes.get_mut(&id));
            let lacks_id = partition.needs_producer_id(&self.identity);
            let mut is_clear = false;
            if let Some(node) = leader {
                node.needed = true;
                node.has_intake |= is_ready && !lacks_id && intake.admits(partition);
                is_clear = node.listed && !node.stalled && !lacks_id;
            }
            if is_clear {
                continue;
            }
            if partition.obstacle(&self.nodes, &self.identity) == Some(Obstacle::NoProducerId) {
                self.identity.want();
            } else if !std::mem::replace(&mut partition.awaits_metadata, true) {
                self.refresh.soon(&mut self.topics, id.topic());
            }
        }
    }
}
