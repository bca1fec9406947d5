//! The random runs again, with outages, full disks, closes, kills, power cuts and damage to the
//! journal added. The same variables choose the seeds.

use std::collections::BTreeSet;
use std::panic::catch_unwind;

use crate::accumulator::{Accumulator, CasAccumulator, Delivered, SegmentedAccumulator};
use crate::config::Acks;
use crate::error::{Error, ErrorKind};
use crate::sim::disk::Flaw;
use crate::sim::ledger::{Sent, id_of};
use crate::sim::run::{Run, TOPICS};
use crate::sim::seeded::number_from;
use crate::sim::settings::{config, ms, secs};
use crate::spool::MemoryDisk;
use crate::testing::cluster::View;

const DEFAULT_SEEDS: u64 = 600;

struct SpooledRun<A: Accumulator> {
    run: Run<A>,
    /// The spool has been full, so a close may have had to fail records.
    was_cramped: bool,
}

/// How many records were reported as spooled, and how many were set aside.
type Tally = (usize, usize);

impl<A: Accumulator> SpooledRun<A> {
    fn new(seed: u64, flaw: Option<Flaw>, is_traced: bool) -> Self {
        let mut run = Run::<A>::new(seed, false);
        let faults = &mut run.world.faults;
        let sync = faults.pick(&["always", "5", "100"]);
        let max_bytes = faults.pick(&[1500, 1 << 20, 1 << 20, 1 << 20]);
        let segment_bytes = faults.pick(&[200, 1000]);
        run.settings += &format!(
            " spool.dir=spool spool.sync={sync} spool.max.bytes={max_bytes} spool.segment.bytes={segment_bytes}"
        );
        let world = &mut run.world;
        world.is_traced = is_traced;
        world.trace(format_args!("{:?} {}", world.cluster.release, run.settings));
        world.open_spool(
            config(&world.cluster, &run.settings),
            MemoryDisk::default(),
            flaw,
        );
        Self {
            run,
            was_cramped: max_bytes < 1 << 20,
        }
    }

    fn upset(&mut self) {
        let world = &mut self.run.world;
        let (kind, disk) = (world.faults.rng.u8(..12), world.disk().clone());
        world.trace(format_args!("spool upset {kind}"));
        match kind {
            0..3 => (0..world.cluster.view.brokers.len()).for_each(|id| world.stop_broker(id)),
            3 | 4 => self.run.repair(),
            5 => drop(world.flush(ms(300))),
            6 => {
                let limit = world.faults.pick(&[ms(0), ms(10), secs(10)]);
                world.close(limit);
                world.restart_with_spool();
            }
            7..11 => {
                // Between two rounds, or in the middle of one.
                disk.die_after(Some(world.faults.rng.u32(..6)));
                world.run_until(ms(50), |_| disk.is_dead());
                if kind == 10 {
                    disk.cut_power(&mut world.faults.rng);
                } else if kind == 9 && !disk.is_dead() && !self.was_cramped {
                    damage_journal(&disk, &mut world.faults.rng);
                }
                world.restart_with_spool();
            }
            _ if world.faults.rng.bool() => disk.set_capacity(None),
            _ => {
                let spare = world.faults.rng.usize(..2000);
                disk.set_capacity(Some(disk.used() + spare));
                self.was_cramped = true;
            }
        }
    }

    fn play(mut self) -> Result<Tally, String> {
        for _ in 0..10 {
            self.run.storm(5);
            self.upset();
        }
        self.run.world.disk().set_capacity(None);
        // Replay waits for a partition that has gone.
        self.run.repair();
        let cluster = &mut self.run.world.cluster;
        for topic in TOPICS {
            let count = |view: &View| view.topics.get(topic).map_or(0, |it| it.leaders.len());
            let most = cluster.history.iter().map(count).max().unwrap_or(0);
            cluster.add_partitions(topic, most.saturating_sub(count(&cluster.view)));
        }
        self.run.heal();
        let world = &mut self.run.world;
        if !world.run_until(secs(30), |world| world.is_spool_idle()) {
            return Err(format!("stuck: {:?}", world.spool_status()));
        }
        world.close(secs(10));
        let pool = world.client.accumulator.pool().stats();
        let is_segment = |path: &std::path::PathBuf| path.iter().count() == 3;
        if pool.in_use > 0 || world.disk().files().keys().any(is_segment) {
            return Err(format!(
                "leaked: {pool:?}, {:?}",
                world.disk().files().keys()
            ));
        }
        world.network.drop_client();
        world.run_for(secs(3));
        self.check()
    }

    fn check(mut self) -> Result<Tally, String> {
        let Run {
            world, is_gentle, ..
        } = &mut self.run;
        let set_aside = world.set_aside();
        let mut spooled = 0;
        // A batch that a power cut has torn, or that a kill took from memory, may have been sent.
        // That can leave no way to settle its neighbours.
        let is_damaged = |path: &std::path::PathBuf| path.extension() == Some("damaged".as_ref());
        let was_torn = world.disk().files().keys().any(is_damaged);
        let was_killed = |sent: &&Sent| matches!(&sent.result, Some((_, Err(error))) if error.kind() == ErrorKind::Abandoned);
        let killed = world.ledger.records.iter().filter(was_killed);
        let unknowable = BTreeSet::from_iter(
            (killed.filter(|_| self.was_cramped && !world.cluster.may_read))
                .map(|sent| (sent.topic.clone(), sent.partition)),
        );
        for (id, sent) in world.ledger.records.iter_mut().enumerate() {
            let (_, result) = sent.result.as_mut().expect("the close saw to it");
            spooled += usize::from(matches!(result, Ok(Delivered::Spooled { .. })));
            let is_excused = |error: &Error| {
                match error.kind() {
                    ErrorKind::Abandoned => true,
                    ErrorKind::Spool => self.was_cramped,
                    // Stale metadata that has fewer partitions than were remembered.
                    kind => kind == ErrorKind::UnknownPartition,
                }
            };
            // A kill can leave a batch that had no result on disk, and not yet in the journal.
            let is_set_aside = set_aside.contains(&id) && result.is_ok();
            let is_set_aside = is_set_aside
                && !(was_torn || unknowable.contains(&(sent.topic.clone(), sent.partition)));
            if *is_gentle && (is_set_aside || result.as_ref().is_err_and(|it| !is_excused(it))) {
                return Err(format!(
                    "needless: record {id} was set aside, or failed: {result:?}"
                ));
            }
            if result.as_ref().is_err_and(|it| {
                it.kind() == ErrorKind::TimedOut && !it.message().contains("retries=")
            }) {
                return Err(format!("needless: record {id} expired: {result:?}"));
            }
            if set_aside.contains(&id) && matches!(result, Ok(Delivered::Spooled { .. })) {
                *result = Err(Error::new(ErrorKind::Spool, "set aside").with_may_be_written(true));
            }
        }

        // Where records may be repeated, their first copies must still be in order.
        let config = world.client.config.clone();
        if config.acks != Acks::None
            && (config.idempotent || config.max_in_flight_per_partition == 1)
        {
            for (place, log) in &world.cluster.logs {
                let namesakes = world
                    .cluster
                    .logs
                    .keys()
                    .filter(|it| (&it.0, it.1) == (&place.0, place.1));
                let mut seen = BTreeSet::new();
                let firsts = (log
                    .values
                    .iter()
                    .filter(|it| !it.is_empty())
                    .map(|value| id_of(value)))
                .filter(|id| seen.insert(*id) && matches!(world.ledger.result(*id), Some(Ok(_))));
                if namesakes.count() == 1 && !firsts.is_sorted() {
                    return Err(format!("reordered: {place:?}"));
                }
            }
        }
        // A producer that is killed cannot say what a broker hung up on.
        world.ledger.may_be_lost = u64::MAX;
        world.ledger.check(&world.cluster, &config)?;
        Ok((spooled, set_aside.len()))
    }
}

/// Overwrites the end of what one file of the journal holds, where its latest entries are.
fn damage_journal(disk: &MemoryDisk, rng: &mut fastrand::Rng) {
    let name = format!("journal-{}{}", rng.u8(..2), ["", "-copy"][rng.usize(..2)]);
    disk.edit(name.as_ref(), |bytes| {
        let end = bytes
            .iter()
            .rposition(|byte| *byte != 0)
            .map_or(0, |at| at + 1);
        bytes[end.saturating_sub(rng.usize(1..2000))..end].fill(rng.u8(..2));
    });
}

fn run(seed: u64, flaw: Option<Flaw>, is_traced: bool) -> Result<Tally, String> {
    let play = || match seed % 2 {
        0 => SpooledRun::<SegmentedAccumulator>::new(seed, flaw, is_traced).play(),
        _ => SpooledRun::<CasAccumulator>::new(seed, flaw, is_traced).play(),
    };
    catch_unwind(play).unwrap_or_else(|_| Err("it panicked".into()))
}

#[test]
fn the_guarantee_holds_across_disk_and_restarts() {
    if let Some(seed) = number_from("BATCHWRIGHT_SIM_SEED") {
        run(seed, None, true).unwrap();
        return;
    }
    let first = number_from("BATCHWRIGHT_SIM_FIRST").unwrap_or(0);
    let count = number_from("BATCHWRIGHT_SIM_SEEDS").unwrap_or(DEFAULT_SEEDS);
    let (mut breaches, mut spooled, mut set_aside) = (Vec::new(), 0, 0);
    for seed in (first..).take(count as usize) {
        match run(seed, None, false) {
            Ok(tally) => (spooled, set_aside) = (spooled + tally.0, set_aside + tally.1),
            Err(breach) => breaches.push(format!("BATCHWRIGHT_SIM_SEED={seed}: {breach}")),
        }
    }
    println!("{count} seeds: {spooled} records spooled, {set_aside} set aside");
    let shown = breaches[..breaches.len().min(20)].join("\n");
    assert!(
        breaches.is_empty(),
        "{} seeds failed:\n{shown}",
        breaches.len()
    );
    // A run that stopped using the disk would pass too.
    assert!(count < DEFAULT_SEEDS || (spooled > 5 * count as usize && set_aside > 0));
}

#[test]
fn planted_flaws_are_caught() {
    for (flaw, breach) in [
        (Flaw::ForgetsStamps, "repeated"),
        (Flaw::SkipsSyncs, "lost"),
    ] {
        let is_caught = |seed| run(seed, Some(flaw), false).is_err_and(|it| it.starts_with(breach));
        assert!((0..DEFAULT_SEEDS).any(is_caught), "{flaw:?}");
    }
}
