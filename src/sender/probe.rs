//! The simulation's way into the sender: to plant faults, and to start near a limit. Faults in the
//! sequencer's own rules are planted in its model.

use super::brokers::{Channel, Pace};
pub(crate) use super::transactions::Flaw;
use super::{Notice, Sender};
use crate::accumulator::Accumulator;

/// A fault that a producer could have. It is planted from outside, before each turn, so that the
/// shipped code holds no trace of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sabotage {
    /// A partition that starts its numbering again does so in the same epoch.
    ReuseSequences,
    /// However old a batch is, the broker is trusted to recognise it.
    TrustMemory,
    /// A new connection is taken to lead to the same cluster.
    TrustConnections,
    LoseTimers,
    /// With `stop.on.failure`, a batch that fails stops nothing.
    IgnoreStops,
    Transactions(Flaw),
    /// A partition whose request to join a transaction has failed is taken to have joined.
    SkipAddingPartitions,
    /// A batch that is recent by the producer's clock is sent again without a search.
    TrustClock,
    /// Requests are as large as the settings allow, whatever the link.
    IgnorePace,
    /// A connection is never doubted, whichever broker answers on it.
    TrustAddresses,
    /// Requests go on while a broker is throttling.
    IgnoreThrottling,
    /// Planted by the simulation's network, which never says how far a request has got.
    IgnoreProgress,
    /// Planted by the simulation's network, which keeps what it has written.
    LeakBuffers,
}

impl<A: Accumulator> Sender<A> {
    pub(crate) fn sabotage(&mut self, sabotage: Sabotage) {
        let scope = &mut self.scope;
        match sabotage {
            Sabotage::ReuseSequences => {
                if let Some(id) = scope.numbering.producer_id_mut() {
                    id.edit(|it| it.epoch = it.epoch.min(0));
                }
            }
            Sabotage::TrustMemory => {
                scope.cx.config.producer_id_expiration = std::time::Duration::from_secs(1 << 30);
            }
            Sabotage::TrustConnections => {
                (scope.brokers.channels()).for_each(|it| it.is_unidentified = false);
            }
            Sabotage::LoseTimers => self.partitions.table.lose_timers(),
            Sabotage::IgnoreStops => scope.partition_stops = None,
            Sabotage::Transactions(flaw) => scope
                .numbering
                .transactions_mut()
                .into_iter()
                .for_each(|it| it.plant(flaw)),
            Sabotage::SkipAddingPartitions => {
                (scope.numbering.transactions_mut().into_iter())
                    .for_each(|it| it.take_partitions_as_added());
            }
            Sabotage::TrustClock => {
                let table = &mut self.partitions.table;
                for slot in table.slots(|it| !it.is_empty()) {
                    table.edit(slot).skip_search_if_recent(scope);
                }
            }
            Sabotage::IgnorePace => {
                (scope.brokers.channels()).for_each(|it| it.pace = Pace::UNLIMITED);
            }
            Sabotage::TrustAddresses => scope.brokers.channels().for_each(Channel::trust_address),
            Sabotage::IgnoreThrottling => {
                scope
                    .brokers
                    .channels()
                    .for_each(Channel::ignore_throttling);
            }
            Sabotage::IgnoreProgress | Sabotage::LeakBuffers => {}
        }
    }

    /// As if every partition had already been sent this many records.
    pub(crate) fn skip_to_sequence(&mut self, sequence: i32) {
        if let Some(id) = self.scope.numbering.producer_id_mut() {
            id.edit(|it| it.sequence = sequence);
        }
    }

    /// So that small batches too can be shared with the socket.
    pub(crate) fn copy_batches_up_to(&mut self, len: usize) {
        self.scope.cx.max_copied_len = len;
    }

    pub(crate) fn notices(&self) -> impl Iterator<Item = &Notice> {
        self.scope.cx.notices.iter()
    }

    pub(crate) fn partition_visits(&self) -> usize {
        self.partitions.table.visits.get()
    }

    /// The number of items in the sender's own collections that traffic can add to.
    pub(crate) fn items_held(&mut self) -> usize {
        let requests: usize = self
            .scope
            .brokers
            .channels()
            .map(|it| it.awaited().len())
            .sum();
        let cx = &self.scope.cx;
        requests
            + self.scope.stale.len()
            + cx.actions.len()
            + cx.notices.len()
            + self.partitions.table.items_held()
    }
}
