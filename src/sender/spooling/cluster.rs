//! What the spool remembers of the cluster, and finding the partitions of what it holds.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::accumulator::Accumulator;
use crate::error::{Error, ErrorKind};
use crate::sender::Sender;
use crate::spool::Request;

/// How often the reason for a paused replay is looked for, and a missing topic asked for again.
const BACKLOG_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const MAX_REMEMBERED_REPORTS: usize = 4;

impl<A: Accumulator> Sender<A> {
    /// `false`, with the producer stopped, if this is not the cluster that the spool belongs to.
    pub(in crate::sender) fn accept_cluster(&mut self, id: Option<&str>) -> bool {
        let (Some(spool), Some(id)) = (&mut self.spooling, id.map(str::trim_end)) else {
            return true;
        };
        match &spool.cluster_id {
            Some(known) if known != id => {
                let dir = self.config.spool_dir().unwrap_or("".as_ref()).display();
                let message = format!(
                    "spool.dir: {dir} belongs to cluster {known:?}, but bootstrap.servers leads to \
                     cluster {id:?}; use another directory, or delete its file `cluster-id` to \
                     send what it holds to this cluster"
                );
                self.give_up_spool(Error::new(ErrorKind::Spool, message));
                return false;
            }
            None if !id.is_empty() => {
                spool.cluster_id = Some(id.into());
                spool
                    .requests
                    .push_back(Request::RememberCluster(id.into()));
            }
            _ => {}
        }
        true
    }

    /// Saves a topic's count, and puts what the disk has for it ahead of any new record.
    pub(in crate::sender) fn note_partition_count(&mut self, name: &Arc<str>, count: u32) {
        let Some(spool) = &mut self.spooling else {
            return;
        };
        if spool.partition_counts.insert(name.clone(), count) != Some(count) {
            spool.record(
                Request::RememberPartitionCount(name.clone(), count),
                self.now,
            );
        }
        let mut claimed = spool.unclaimed.remove(name).unwrap_or_default();
        let beyond = claimed.split_off(&count);
        if !beyond.is_empty() {
            spool.unclaimed.insert(name.clone(), beyond);
        }
        for (index, offsets) in claimed {
            let slot = self.topics[name].slots[index as usize];
            let lane = self.open_lane(slot);
            (lane.unread, lane.has_backlog, lane.is_following) = (offsets, true, true);
            self.settle(slot);
        }
    }

    /// If no broker can be asked, answers the want for `only`, or for every topic, from memory.
    pub(in crate::sender) fn recall_partition_counts(&mut self, only: Option<&str>) {
        let Some(spool) = self.spooling.as_ref().filter(|_| self.is_cluster_down()) else {
            return;
        };
        let topics: Vec<_> = match only {
            Some(name) => self.topics.get_key_value(name).into_iter().collect(),
            None => self.topics.iter().collect(),
        };
        let recalled: Vec<_> = (topics.into_iter())
            .filter(|(_, topic)| topic.count.is_none() && topic.want.is_some())
            .filter_map(|(name, _)| Some((name.clone(), *spool.partition_counts.get(name)?)))
            .collect();
        for (name, count) in recalled {
            self.topic(&name).is_recalled = true;
            // It fails only once the accumulator is closed, when the topic is of no more use.
            drop(self.set_partition_count(&name, count));
        }
    }

    pub(super) fn watch_backlog(&mut self, now: Instant) {
        self.spool()
            .backlog_check_at
            .get_or_insert(now + BACKLOG_CHECK_INTERVAL);
    }

    pub(super) fn check_backlog(&mut self) {
        let now = self.now;
        let spool = self.spool();
        spool.backlog_check_at = None;
        if spool.lanes.is_empty() && spool.unclaimed.is_empty() {
            return;
        }
        let last_index = |(name, of): (&Arc<str>, &std::collections::BTreeMap<u32, _>)| {
            Some((name.clone(), *of.last_key_value()?.0))
        };
        let missing: Vec<_> = spool.unclaimed.iter().filter_map(last_index).collect();
        self.watch_backlog(now);
        let why_missing = missing
            .iter()
            .find_map(|(name, index)| self.why_missing(name, *index));
        if let Some(cause) = why_missing.or_else(|| self.why_paused()) {
            let message = format!("replay is paused: {}", cause.message());
            self.report(crate::sender::failure::reworded(
                &cause,
                cause.kind(),
                message,
            ));
        }
        for (name, index) in missing {
            self.want_topic(
                &name,
                index.saturating_add(1),
                now + 2 * BACKLOG_CHECK_INTERVAL,
                now,
            );
        }
    }

    fn why_missing(&self, name: &str, index: u32) -> Option<Error> {
        let topic = self.topics.get(name)?;
        let no_partition = |_| {
            let message = format!("topic {name} has no partition {index}");
            Error::new(ErrorKind::UnknownPartition, message)
        };
        (self.unreachable().or_else(|| topic.problem.clone())).or(topic.count.map(no_partition))
    }

    fn why_paused(&self) -> Option<Error> {
        let mut lanes = self
            .spooling
            .as_ref()?
            .lanes
            .iter()
            .map(|slot| &self.partitions[*slot]);
        let paused = lanes.find(|it| {
            let is_blocked = it.failures > 0 || it.obstacle(&self.nodes, &self.identity).is_some();
            is_blocked && it.lane.as_ref().is_some_and(|lane| lane.has_backlog)
        });
        paused.map(|partition| self.why_undelivered(partition))
    }

    /// Makes `error` the spool's latest, and logs it unless it has been logged lately.
    pub(super) fn report(&mut self, error: Error) {
        let spool = self.spool();
        if !spool.reported.contains(&error) {
            tracing::warn!("{error}");
            spool.reported.truncate(MAX_REMEMBERED_REPORTS - 1);
            spool.reported.push_front(error.clone());
        }
        spool.status.lock().last_error = Some(error);
    }
}
