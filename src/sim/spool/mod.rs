//! The simulation with the spool on: the real store, on a disk in memory, in place of its thread.

mod scenarios;
mod seeded;

use std::collections::{BTreeSet, VecDeque};
use std::path::Path;
use std::time::{Duration, Instant};

use super::ledger::{RecordId, id_of};
use super::world::{World, secs};
use crate::accumulator::Accumulator;
use crate::error::{Error, ErrorKind};
use crate::record::DecodedBatch;
use crate::spool::{MemoryDisk, Options, Reply, Request, SharedStatus, Status, Store};

/// A fault planted in the spool, which the simulation must notice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    ForgetsStamps,
    SkipsSyncs,
}

pub struct Spool {
    disk: MemoryDisk,
    store: Store,
    status: SharedStatus,
    flaw: Option<Flaw>,
    requests: Vec<Request>,
    round_at: Option<Instant>,
    replies: VecDeque<(Instant, Reply)>,
}

impl Spool {
    pub fn next_time(&self) -> Option<Instant> {
        let reply_at = self.replies.front().map(|(at, _)| *at);
        self.round_at.into_iter().chain(reply_at).min()
    }

    /// Whether it has no record, and has not been asked to take one.
    pub fn is_idle(&self) -> bool {
        self.next_time().is_none() && self.status.lock().waiting_records == 0
    }

    fn run_round(&mut self, replies_at: Instant) {
        let mut requests = std::mem::take(&mut self.requests);
        let is_closing = requests.iter().any(|it| matches!(it, Request::Close));
        let is_skipped =
            |it: &mut Request| self.flaw == Some(Flaw::SkipsSyncs) && matches!(it, Request::Sync);
        let skipped = requests.extract_if(.., is_skipped).count();
        let mut replies = Vec::new();
        self.store.run(requests, |more| {
            // A dead process tells nobody anything.
            if !self.disk.is_dead() {
                replies.extend(more);
            }
        });
        replies.extend((skipped > 0).then_some(Reply::Synced(Ok(()))));
        replies.extend(is_closing.then_some(Reply::Closed));
        for mut reply in replies {
            if let (Some(Flaw::ForgetsStamps), Reply::Read(_, Ok((batches, _)))) =
                (self.flaw, &mut reply)
            {
                batches.iter_mut().for_each(|batch| batch.stamp = None);
            }
            self.replies.push_back((replies_at, reply));
        }
    }
}

impl<A: Accumulator> World<A> {
    /// Gives a producer that has just started its spool.
    fn open_spool(&mut self, disk: MemoryDisk, flaw: Option<Flaw>) {
        let options = Options {
            reserve_bytes: 8192,
            ..Options::new(&self.client.config).expect("spool.dir is set")
        };
        let (store, found) = Store::open_on(Box::new(disk.clone()), options).unwrap();
        self.spool = Some(Spool {
            disk,
            store,
            status: found.status.clone(),
            flaw,
            requests: Vec::new(),
            round_at: None,
            replies: VecDeque::new(),
        });
        self.client.sender.attach_spool(found);
    }

    /// Takes the sender's requests, after each turn.
    pub fn ask_spool(&mut self) {
        while let Some(request) = self.client.sender.next_spool_request() {
            self.trace(format_args!("{:.230}", format!("{request:?}")));
            let at = self.now + self.faults.short_time() / 2;
            let spool = self.spool.as_mut().expect("the spool is on");
            spool.requests.push(request);
            spool.round_at.get_or_insert(at);
        }
    }

    /// Does the spool's next thing, which must be due.
    pub fn step_spool(&mut self) {
        let (now, work) = (self.now, self.faults.short_time() / 2);
        let spool = self.spool.as_mut().expect("the spool is on");
        if spool.round_at.take_if(|at| *at <= now).is_some() {
            spool.run_round(now + work);
        } else if let Some((_, reply)) = spool.replies.pop_front() {
            self.trace(format_args!("{:.230}", format!("{reply:?}")));
            self.client.sender.handle_spool(reply, now);
            self.client.wake();
        }
    }

    fn disk(&self) -> &MemoryDisk {
        &self.spool.as_ref().expect("the spool is on").disk
    }

    fn spool_status(&self) -> Status {
        self.spool
            .as_ref()
            .expect("the spool is on")
            .status
            .lock()
            .clone()
    }

    fn is_spool_idle(&self) -> bool {
        self.spool.as_ref().is_some_and(Spool::is_idle)
    }

    /// Replaces the producer with another on the same directory, with no warning.
    fn restart_with_spool(&mut self) {
        let Spool { disk, flaw, .. } = self.spool.take().expect("the spool is on");
        disk.die_after(None);
        self.restart_producer(self.client.config.clone());
        self.open_spool(disk, flaw);
    }

    /// Closes as the producer does, and returns how long that took.
    fn close_with_spool(&mut self, limit: Duration) -> Duration {
        let (started, is_finished) = (self.now, |world: &Self| world.client.sender.is_finished());
        self.client.accumulator.close();
        self.client.sender.set_waiters(false, true, self.now);
        self.client.wake();
        if !self.run_until(limit, is_finished) {
            self.client.sender.spool_on_abort();
            self.client
                .sender
                .abort(Error::new(ErrorKind::Closed, "the limit passed"));
            self.client.wake();
            assert!(self.run_until(secs(1), is_finished), "the close is stuck");
        }
        assert_eq!(
            self.ledger.unresolved, 0,
            "the close left records with no result"
        );
        self.now - started
    }

    /// Flushes as the producer does, for at most `limit`. `false` if that was not enough.
    fn flush_with_spool(&mut self, limit: Duration) -> bool {
        drop(self.client.accumulator.flush());
        self.client.sender.set_waiters(true, false, self.now);
        self.client.wake();
        let is_done = self.run_until(limit, |world| world.ledger.unresolved == 0);
        self.client.sender.set_waiters(false, false, self.now);
        is_done
    }

    /// The records in the batches that the broker refused.
    fn set_aside(&self) -> BTreeSet<RecordId> {
        let is_refused =
            |path: &Path| path.starts_with("set-aside") && path.extension() == Some("log".as_ref());
        let mut ids = BTreeSet::new();
        for (_, bytes) in self
            .disk()
            .files()
            .iter()
            .filter(|(path, _)| is_refused(path))
        {
            let batch = DecodedBatch::parse(bytes).unwrap();
            ids.extend(batch.iter().map(|record| id_of(record.value.unwrap())));
        }
        ids
    }
}
