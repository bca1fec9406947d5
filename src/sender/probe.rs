//! The simulation's way into the sender: to plant faults, and to start near a limit.

use super::Sender;
use crate::accumulator::Accumulator;
use crate::record::Stamp;

/// A fault that a producer could have. It is planted by corrupting the sender's state before
/// each turn, so that the shipped code holds no trace of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sabotage {
    RenumberOnRetry,
    /// A partition that starts its numbering again does so in the same epoch.
    ReuseSequences,
    SwapBatches,
    /// Only the last attempt counts towards "may be written".
    ForgetAttempts,
    TrustEveryLeader,
    LoseTimers,
    /// Planted by the simulation's network, which keeps what it has written.
    LeakBuffers,
}

impl<A: Accumulator> Sender<A> {
    pub(crate) fn sabotage(&mut self, sabotage: Sabotage) {
        match sabotage {
            Sabotage::ReuseSequences => {
                self.identity.current.iter_mut().for_each(|it| it.epoch = 0);
            }
            Sabotage::LoseTimers => self.timers.clear(),
            _ => {}
        }
        for slot in self.partitions.slots(|_| true) {
            let queue = &mut self.partitions[slot].queue;
            let is_retry = queue.entries.front().is_some_and(|entry| entry.tried);
            let last = queue.entries.len().saturating_sub(1);
            match sabotage {
                Sabotage::RenumberOnRetry if is_retry && queue.in_flight == 0 => {
                    queue.restart(&mut self.identity);
                }
                Sabotage::SwapBatches
                    if last > 0 && queue.entries[last - 1].numbering.is_none() =>
                {
                    queue.entries.swap(last - 1, last);
                }
                Sabotage::ForgetAttempts => {
                    (queue.entries.iter_mut()).for_each(|entry| entry.may_be_written = false);
                }
                Sabotage::TrustEveryLeader => queue.trusted = true,
                _ => {}
            }
        }
    }

    /// As if every partition had already been sent this many records.
    pub(crate) fn skip_to_sequence(&mut self, sequence: i32) {
        let first = self.identity.current.expect("there is a producer id");
        for slot in self.partitions.slots(|_| true) {
            self.partitions[slot].queue.next_stamp = Some(Stamp { sequence, ..first });
        }
    }

    pub(crate) fn partition_visits(&self) -> usize {
        self.partitions.visits.get()
    }

    /// The number of items in all of the sender's own collections that traffic can add to.
    pub(crate) fn items_held(&self) -> usize {
        let in_nodes = self.nodes.values().map(|node| {
            1 + node.sendable.len() + node.link().map_or(0, |link| link.requests.len())
        });
        let queued = self.unfinished + self.timers.len() + self.actions.len() + self.notices.len();
        queued + self.topics.len() + in_nodes.sum::<usize>()
    }
}
