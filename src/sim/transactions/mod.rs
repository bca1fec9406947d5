//! A program that runs transactions, and the check of what it was told against what readers see.

mod known_bugs;
mod scenarios;
mod seeded;

use std::ops::Range;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use super::ledger::{RecordId, id_of};
use super::settings::secs;
use super::world::World;
use crate::accumulator::Accumulator;
use crate::producer::TransactionGuard;
use crate::sender::GroupOffsets;
use crate::transaction::{ConsumerGroup, Ending, NextOffset, TransactionError};

/// A transaction that has been ended or left, and whether the program takes it to be committed.
struct Told {
    records: Range<RecordId>,
    /// A group that no other transaction has offsets for.
    group: Option<String>,
    is_committed: Option<bool>,
}

impl<A: Accumulator> World<A> {
    /// Runs until a call is answered, which must be within `max.block.ms`.
    fn call<T>(&mut self, call: impl Future<Output = T>) -> T {
        let (mut call, mut answer) = (pin!(call), Poll::Pending);
        self.run_until(self.client.config.max_block + secs(1), |_| {
            answer = call.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            answer.is_ready()
        });
        match answer {
            Poll::Ready(answer) => answer,
            Poll::Pending => panic!("a call has outlasted max.block.ms"),
        }
    }

    fn begin(&mut self) -> Result<TransactionGuard, TransactionError> {
        let transactions = self.client.shared.transactions.clone();
        self.call(transactions.begin())
    }

    fn wait(&mut self, ending: &Ending) -> Result<(), TransactionError> {
        self.call(ending.wait_async())
    }

    /// Whether readers see each record: `None` if its transaction is open, or it is in no log. The
    /// second list has those that are in a log of a topic that is gone.
    fn visibility(&mut self) -> (Vec<Option<bool>>, Vec<RecordId>) {
        self.cluster.tend_transactions(self.now, true);
        let (mut seen, mut deleted) = (vec![None; self.ledger.records.len()], Vec::new());
        for ((topic, _, id), log) in &mut self.cluster.logs {
            log.replicate();
            let is_gone = self
                .cluster
                .view
                .topics
                .get(topic)
                .is_none_or(|it| it.id != *id);
            for (offset, value) in (0..).zip(&log.values).filter(|it| !it.1.is_empty()) {
                let is_aborted = log
                    .aborted_from(offset)
                    .iter()
                    .any(|it| it.1.contains(&offset));
                let is_decided = is_aborted || offset < log.last_stable_offset();
                seen[id_of(value)] = is_decided.then_some(!is_aborted);
                deleted.extend(is_gone.then(|| id_of(value)));
            }
        }
        (seen, deleted)
    }

    /// Returns the first breach. No transaction may still be open at the coordinator.
    fn check_transactions(&mut self, told: &[Told]) -> Result<(), String> {
        let (seen, deleted) = self.visibility();
        // A batch that is late, or from before the cluster was formatted, has then joined the next
        // transaction or opened one that no coordinator knows of. No client can prevent that.
        let may_time_out = (self.client.config.transactions.iter()).any(|it| it.timeout <= secs(2));
        let may_be_stale =
            may_time_out || self.network.late_landings > 0 || self.cluster.formatted_at > 0;
        if self.cluster.transactions.has_stray_batch && may_be_stale {
            return Ok(());
        }
        for (number, told) in told.iter().enumerate() {
            let records = told
                .records
                .clone()
                .filter(|id| seen[*id].is_some() || !deleted.contains(id));
            let offsets = &self.cluster.transactions.offsets;
            let group = (told.group.iter()).map(|group| offsets.keys().any(|it| it.0 == *group));
            let parts: Vec<_> = records
                .map(|id| seen[id] == Some(true))
                .chain(group)
                .collect();
            let breach = match told.is_committed {
                Some(true) if parts.contains(&false) => "unseen",
                Some(false) if parts.contains(&true) => "seen",
                None if parts.contains(&false) && parts.contains(&true) => "torn",
                _ => continue,
            };
            return Err(format!(
                "{breach}: transaction {number}, of records {:?}: {parts:?}",
                told.records
            ));
        }
        for ((topic, partition, id), log) in &self.cluster.logs {
            let is_there = self
                .cluster
                .view
                .topics
                .get(topic)
                .is_some_and(|it| it.id == *id);
            if is_there && log.last_stable_offset() < log.end {
                return Err(format!(
                    "hanging: {topic}-{partition} from {}",
                    log.last_stable_offset()
                ));
            }
        }
        Ok(())
    }
}

fn offsets(group: &str, topic: &str) -> GroupOffsets {
    GroupOffsets {
        group: ConsumerGroup::new(group),
        offsets: [((topic.into(), 0), NextOffset::new(topic, 0, 1))].into(),
    }
}
