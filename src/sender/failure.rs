//! Giving up on batches, and saying why.

use super::Sender;
use super::entry::Entry;
use super::metadata::vanished;
use super::node::{Node, NodeId};
use super::partition::{Obstacle, Partition};
use crate::accumulator::Accumulator;
use crate::error::{Error, ErrorKind};

/// How many nodes' errors go into one message.
const MAX_CAUSES: usize = 3;

/// Other words for `cause`, keeping the broker's code.
pub(super) fn reworded(cause: &Error, kind: ErrorKind, message: String) -> Error {
    let error = Error::new(kind, message);
    match cause.broker_code() {
        Some(code) => error.with_broker_code(code),
        None => error,
    }
}

impl<A: Accumulator> Sender<A> {
    /// Closes the accumulator and every connection, and fails all that has no result. A batch that
    /// a writer or a compressor is still inside fails as soon as it is handed over.
    pub(crate) fn abort(&mut self, error: Error) {
        self.accumulator.close();
        let error = self.aborted.get_or_insert(error).clone();
        self.fail_partitions(&error, |_| true);
        self.for_each_node(|this, id| this.close(id, "the producer has stopped"));
        self.refuse_wants(&error);
        self.is_drained = self.drainer.is_finished();
        self.has_work = true;
    }

    /// Every failure of a queued batch goes through here.
    pub(super) fn fail_entry(&mut self, slot: usize, index: usize, error: Error) {
        self.unfinished -= 1;
        let entry = self.partitions[slot].queue.take_failed(index);
        self.fail_taken(slot, entry, error);
    }

    /// Fails an entry that is in no queue.
    pub(super) fn fail_taken(&mut self, slot: usize, entry: Entry, error: Error) {
        tracing::debug!(partition = %self.partitions[slot].id, "a batch failed: {error}");
        #[cfg(feature = "spool")]
        let Some(entry) = self.finish_spooled(slot, entry, Some(&error)) else {
            return;
        };
        entry.fail(error);
    }

    /// Fails the batches whose time is up, in flight or not.
    pub(super) fn fail_overdue(&mut self, slot: usize) {
        #[cfg(feature = "spool")]
        if self.spool_overdue(slot) {
            return;
        }
        if let Some(error) = self.aborted.clone() {
            return self.fail_entries(slot, &error, true);
        }
        let mut error = None;
        while let Some(oldest) = self.partitions[slot].queue.entries.front()
            && (oldest.deadline(self.config.delivery_timeout)).is_some_and(|at| at <= self.now)
        {
            let error = error.get_or_insert_with(|| self.expiry(slot)).clone();
            self.fail_entry(slot, 0, error);
        }
    }

    /// Has the batches that expire while still in the accumulator take the same way out.
    pub(super) fn expire_waiting(&mut self) {
        let cutoff = match (&self.aborted, self.oldest_waiting) {
            (Some(error), Some(_)) => return self.fail_partitions(&error.clone(), |_| true),
            (None, Some(oldest)) if oldest + self.config.delivery_timeout <= self.now => {
                self.now - self.config.delivery_timeout
            }
            _ => return,
        };
        let mut batches = Vec::new();
        self.drainer.take_expired(cutoff, &mut batches);
        for batch in batches {
            let slot = self.admit(batch);
            self.settle(slot);
        }
        self.survey();
    }

    pub(super) fn fail_partitions(&mut self, error: &Error, choose: impl Fn(&Partition) -> bool) {
        for slot in self.partitions.slots(choose) {
            self.fail_partition(slot, error);
        }
    }

    /// Fails what waits for the partition, in the accumulator too. Batches in flight get their own
    /// answer, and later records their own chance.
    pub(super) fn fail_partition(&mut self, slot: usize, error: &Error) {
        let id = self.partitions[slot].id.clone();
        while let Some(batch) = self.drainer.take(&id) {
            self.admit(batch);
        }
        self.fail_entries(slot, error, false);
        self.settle(slot);
    }

    fn fail_entries(&mut self, slot: usize, error: &Error, in_flight_too: bool) {
        let mut index = 0;
        #[cfg(feature = "spool")]
        match &self.spooling {
            Some(spool) if spool.is_evacuating() => return,
            // What is on disk waits for better times.
            _ => index += self.partitions[slot].entries_on_disk(),
        }
        while let Some(entry) = self.partitions[slot].queue.entries.get(index) {
            if entry.is_present() && (in_flight_too || !entry.in_flight) {
                self.fail_entry(slot, index, error.clone());
            } else {
                index += 1;
            }
        }
    }

    /// After a node has failed: if it or the whole cluster keeps rejecting us, nobody should wait.
    pub(super) fn fail_if_rejected(&mut self, id: NodeId) {
        if let Some(error) = self.nodes[&id].conclusive_rejection().cloned() {
            self.fail_partitions(&error, |partition| partition.leader == Some(id));
        }
        if let Some(error) = self.cluster_rejection() {
            self.refuse_wants(&error);
            self.fail_partitions(&error, |partition| partition.leader.is_none());
        }
    }

    fn cluster_rejection(&self) -> Option<Error> {
        if !self.candidates().all(|node| node.is_stalled_at(self.now)) {
            return None;
        }
        // Credentials and trust are the same for every broker. One port that is not Kafka's says
        // nothing about the others, which may only be restarting.
        let rejections = || self.candidates().map(Node::conclusive_rejection);
        let mut shared = rejections().flatten();
        let shared = shared.find(|error| error.kind() != ErrorKind::Protocol);
        let unanimous = || rejections().reduce(Option::and).flatten();
        shared.or_else(unanimous).cloned()
    }

    /// Why no broker can be asked, if none can.
    pub(super) fn unreachable(&self) -> Option<Error> {
        let works = |node: &Node| node.link().is_some() && !node.is_stalled_at(self.now);
        if self.nodes.values().any(works) {
            return None;
        }
        let errors = || self.candidates().filter_map(|it| it.last_error.as_ref());
        let rejection = errors().find(|error| super::node::is_rejection(error));
        let causes: Vec<_> = (self.candidates().take(MAX_CAUSES))
            .map(|node| match &node.last_error {
                Some(error) => error.message().to_owned(),
                None => format!("{node}: no answer yet"),
            })
            .collect();
        let kind = rejection.map_or(ErrorKind::Unreachable, Error::kind);
        Some(Error::new(kind, causes.join("; ")))
    }

    pub(super) fn expiry(&self, slot: usize) -> Error {
        let partition = &self.partitions[slot];
        let cause = self.why_undelivered(partition);
        let message = format!(
            "not delivered to {} within delivery.timeout.ms ({:?}): {}",
            partition.id,
            self.config.delivery_timeout,
            cause.message()
        );
        reworded(&cause, ErrorKind::TimedOut, message)
    }

    /// The best explanation there is for a partition's batches still being here.
    pub(super) fn why_undelivered(&self, partition: &Partition) -> Error {
        let waiting = |what: String| Error::new(ErrorKind::TimedOut, what);
        match partition.obstacle(&self.nodes, &self.identity) {
            Some(Obstacle::NoLeader) => (self.unreachable())
                .or_else(|| {
                    let (name, index) = (partition.id.topic(), partition.id.index());
                    let topic = self.topics.get(name)?;
                    let count = topic.count.filter(|count| *count <= index);
                    (topic.problem.clone()).or(count.map(|count| vanished(name, count, index)))
                })
                .unwrap_or_else(|| waiting("the partition has no leader".into())),
            Some(Obstacle::LeaderStalled(id)) => match &self.nodes[&id] {
                Node {
                    last_error: Some(error),
                    has_connected: false,
                    ..
                } if error.kind() == ErrorKind::Unreachable => {
                    let hint = "the cluster gave that address (advertised.listeners)";
                    reworded(error, error.kind(), format!("{}; {hint}", error.message()))
                }
                node => (node.last_error.clone())
                    .unwrap_or_else(|| waiting(format!("{node} has not answered"))),
            },
            Some(Obstacle::NoProducerId) => (self.identity.last_error.clone())
                .unwrap_or_else(|| waiting("no broker has given a producer id".into())),
            None => partition.last_error.clone().unwrap_or_else(|| {
                waiting("the leader did not acknowledge it, or earlier batches, in time".into())
            }),
        }
    }
}
