//! The simulation with the spool on.

mod scenarios;
mod seeded;

use std::collections::BTreeSet;
use std::path::Path;

use super::disk::{Flaw, Spool};
use super::ledger::{RecordId, id_of};
use super::world::World;
use crate::accumulator::Accumulator;
use crate::record::DecodedBatch;
use crate::spool::{MemoryDisk, Status};

impl<A: Accumulator> World<A> {
    /// Replaces the producer with one that has a spool.
    pub(super) fn open_spool(
        &mut self,
        config: crate::Config,
        disk: MemoryDisk,
        flaw: Option<Flaw>,
    ) {
        let (spool, found) = Spool::open(disk, flaw, &config);
        self.spool = Some(spool);
        self.restart_producer(config, Some(found));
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

    pub(super) fn is_spool_idle(&self) -> bool {
        self.spool.as_ref().is_some_and(Spool::is_idle)
    }

    /// Replaces the producer with another on the same directory, with no warning.
    pub(super) fn restart_with_spool(&mut self) {
        let Spool { disk, flaw, .. } = self.spool.take().expect("the spool is on");
        disk.die_after(None);
        self.open_spool(self.client.config.clone(), disk, flaw);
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
